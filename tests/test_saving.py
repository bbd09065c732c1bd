"""A learner that is saved, pickled or copied goes on as the original does."""

import copy
import errno
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import eligo
import gymnasium
import numpy as np
import pytest
import subjects
from eligo import _online_learner, dqn, online, optimizers, sarsa
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from subjects import Mine, Sampled, bits, learn_more, trained

NAMES = [*subjects.LEARNERS, *subjects.VARIANTS]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saving") / "agent.npz"


def uncut(name):
    agent = subjects.make(name)
    agent.learn(1000)
    return agent


def python(code, *arguments, **how):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **how)


@pytest.mark.processes
def test_going_on_in_a_new_process_gives_the_bits_of_the_uncut_run(tmp_path):
    for name in NAMES:
        agent = trained(name)
        agent.save(tmp_path / name)
        agent[1].save(tmp_path / f"{name}.1")
    code = """
import json, pathlib, sys, subjects as s
files = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({f.name: s.bits(s.learn_more(s.load(f.stem, f))) for f in files}))
"""
    with python(code, tmp_path) as child:
        wholes = {name: uncut(name) for name in NAMES}
        there = json.load(child.stdout)
    for name, whole in wholes.items():
        assert there[name] == bits(whole), name
        assert there[f"{name}.1"] == bits(whole[1]), name


@pytest.mark.parametrize("name", NAMES)
def test_pickles_and_deep_copies_go_on_alike_and_apart(name):
    agent = trained(name)
    before, copies = bits(agent), [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    after = [bits(learn_more(each)) for each in copies]
    assert bits(agent) == before
    assert after == [bits(learn_more(agent))] * 2 == [bits(uncut(name))] * 2


@given(st.sampled_from(NAMES), st.lists(st.integers(0, 150), min_size=1, max_size=3))
def test_saves_at_any_steps_change_nothing(path, name, cuts):
    whole, cut = subjects.make(name), subjects.make(name)
    whole.learn(sum(cuts) + 40)
    for steps in cuts:
        cut.learn(steps)
        cut.save(path)
        cut = subjects.load(name, path, threads=2)
    cut.learn(40)
    assert bits(cut) == bits(whole)


def test_the_streams_of_predict_and_evaluate_go_on(path):
    agent, obs = trained("actor-critic"), np.zeros((50, 4))
    agent.actor.weights = np.random.default_rng(0).normal(size=agent.actor.weights.shape)
    agent.predict(obs), agent.evaluate(3)
    agent.save(path)
    loaded = eligo.load(path)
    assert np.array_equal(loaded.actor.weights, agent.actor.weights)
    assert np.array_equal(loaded.predict(obs), agent.predict(obs))
    assert np.array_equal(loaded.evaluate(3), agent.evaluate(3))


@pytest.mark.parametrize("name", ["actor-critic", "sarsa", "dqn", "ppo", "batch-actor-critic"])
def test_the_defaults_that_were_in_force_are_kept(name, path, monkeypatch):
    trained(name).save(path)
    expected = bits(uncut(name))
    monkeypatch.setitem(online._SHARES, "actor_critic", (0.011, 0.012))
    for module, constant in [
        (_online_learner, "_REWARD_LR"),
        (sarsa, "_SHARE"),
        (sarsa, "_EPSILON"),
        (dqn, "_PART"),
        (dqn, "_EPSILON"),
        (optimizers, "_RELATIVE_EPSILON"),
    ]:
        monkeypatch.setattr(module, constant, 0.0123)
    monkeypatch.setattr(eligo.Adam, "_shares", (0.011,) * 3)
    monkeypatch.setattr(eligo.Adam, "_network_shares", (0.011,) * 3)
    monkeypatch.setattr(eligo._task, "WALKS", 1)
    assert bits(learn_more(eligo.load(path))) == expected != bits(uncut(name))


@pytest.mark.parametrize("name", ["actor-critic", "n-step", "reinforce", "q-learning", "dqn"])
def test_the_cores_own_learners_keep_nothing_that_is_not_checked(name):
    assert trained(name).__getstate__()["attributes"] == {}


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (eligo.ActorCritic, {"critic_lr": [0.01, 100]}),
        (eligo.ActorCritic, {"critic_lr": [0.01, 100], "n_step": 5}),
        (eligo.Sarsa, {"lr": [0.01, 100]}),
        (eligo.BatchActorCritic, {"critic_lr": [0.01, 1e9], "optimizer": "sgd", **subjects.SMALL}),
    ],
)
def test_a_diverged_run_stays_so_and_is_not_reported_again(path, learner, settings):
    agent = learner("CartPole-v1", runs=2, seed=0, **settings)
    with pytest.warns(eligo.DivergenceWarning):
        agent.learn(1000)
    agent.save(path)
    loaded = learn_more(eligo.load(path))
    assert loaded.history.diverged.tolist() == [False, True]
    assert bits(loaded) == bits(learn_more(agent))


@pytest.mark.parametrize(
    ("learner", "spaces", "settings"),
    [
        (eligo.ActorCritic, (subjects.NESTED, MultiDiscrete([2, 3], start=[1, -1])), {}),
        (eligo.PPO, (subjects.NESTED, Box(-1, 2, (2, 1))), {"num_envs": 1, "batch_steps": 30}),
        (eligo.Sarsa, (Box(-1, 1, (2, 3)), Discrete(2, start=5)), {"features": eligo.PerAction()}),
        (eligo.Reinforce, (MultiDiscrete([2, 3]), gymnasium.spaces.MultiBinary(2)), {}),
    ],
)
def test_it_predicts_with_no_environment_and_learns_with_one(path, learner, spaces, settings):
    agent = learner(lambda: Sampled(*spaces), seed=0, **settings)
    agent.learn(100)
    agent.save(path)
    loaded, obs = eligo.load(path), [agent.observation_space.sample() for _ in range(9)]
    assert (loaded.observation_space, loaded.action_space, loaded.env_spec) == (*spaces, None)
    assert np.array_equal(loaded.predict(obs), agent.predict(obs))
    for needs_one in (loaded.learn, loaded.evaluate):
        with pytest.raises(ValueError, match=r"Sampled, which a file cannot name.*env="):
            needs_one(5)
    instance, twin = Sampled(*spaces), pickle.loads(pickle.dumps(agent))
    again = [eligo.load(path, instance), eligo.load(path, lambda: Sampled(*spaces)), twin]
    weights = {learn_more(each).actor.weights.tobytes() for each in again}
    assert len(weights) == 1
    assert agent.actor.weights.tobytes() not in weights
    assert instance._np_random is not None


def test_saving_again_without_the_compiled_environment_loses_nothing(path):
    trained("compiled").save(path)
    without = eligo.load(path)
    with pytest.raises(ValueError, match="CompiledEnv, which a file cannot name"):
        without.learn(1)
    pickle.loads(pickle.dumps(without))[2].save(path)
    assert bits(learn_more(subjects.load("compiled", path))) == bits(uncut("compiled")[2])


@pytest.mark.parametrize("name", ["n-step", "reinforce", "dqn", "batch-reinforce", "ppo"])
def test_it_moves_between_native_and_python_environments(path, name):
    env = subjects.LEARNERS[name][1]
    trained(name).save(path)
    in_python = eligo.load(path, lambda: gymnasium.make(env))
    in_python.learn(62)
    in_python.save(path)
    native = eligo.load(path, env)
    assert (in_python.native, native.native) == (False, True)
    assert native.learn(600).steps.tolist() == [999] * 3


def test_an_episode_past_a_new_time_limit_is_dropped(path):
    trained("all-actions").save(path)
    history = eligo.load(path, env_kwargs={"max_episode_steps": 10}).learn(30)
    assert history.lengths[0].tolist() == [200, 10, 10, 10]


def test_the_wrong_environment_or_class_is_refused(path):
    trained("ppo").save(path)
    with pytest.raises(ValueError, match=r"is for the spaces.*but env has"):
        eligo.load(path, "CartPole-v1")
    with pytest.raises(ValueError, match="one environment, but 9 are needed"):
        eligo.load(path, gymnasium.make("Acrobot-v1"))
    for other in (eligo.DQN, Mine):
        with pytest.raises(ValueError, match=r"holds a eligo\.PPO"):
            other.load(path)
    assert type(eligo.BatchLearner.load(path)) is eligo.PPO
    trained("mine").save(path)
    with pytest.raises(ValueError, match=r"open it with Mine\.load"):
        eligo.load(path)


def test_a_registered_environment_is_made_only_when_needed_and_gets_no_text(path, monkeypatch):
    made = []
    spec = EnvSpec("Counted-v0", lambda **keywords: made.append(keywords) or Sampled())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    eligo.Sarsa(spec.id, env_kwargs={"size": [3, 0.5]}).save(path)
    made.clear()
    agent = eligo.load(path)
    agent.predict(0), repr(agent), copy.deepcopy(agent), agent.save(path), agent.close()
    assert made == []
    agent.learn(5)
    assert made == [{"size": [3, 0.5]}]

    for value, message in (("os:system", "text from a file"), (print, "cannot hold")):
        eligo.Sarsa(spec.id, env_kwargs={"size": 3, "model": value}).save(path)
        made.clear()
        with pytest.raises(ValueError, match=message):
            eligo.load(path).learn(5)
        with pytest.raises(ValueError, match=message):
            eligo.load(path, spec.id)
        eligo.load(path, env_kwargs={"model": "mine"}).learn(5)
        assert made == [{"size": 3, "model": "mine"}]

    monkeypatch.delitem(gymnasium.registry, spec.id)
    with pytest.raises(ValueError, match="'Counted-v0', which is not registered here"):
        eligo.load(path).learn(5)


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.complex_numbers()
    | st.sampled_from([np.float32(0.1), np.True_, np.dtype("int8"), Path("a/b"), eligo.RBF(3)])
    | arrays.arrays(
        st.sampled_from("?BhiQefdD"), arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
    ).map(np.transpose),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.sets(st.integers(), max_size=1)
        | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=8,
)


@given(PLAIN)
def test_plain_attributes_come_back_as_they_were(path, value):
    agent = subjects.make("sarsa")
    agent.note = agent.alias = [value, agent]
    agent.save(path)
    loaded = eligo.load(path)
    assert repr(loaded.note[0]) == repr(value)
    assert loaded.alias is loaded.note
    assert loaded.note[1] is loaded


def test_attributes_keep_their_ties_or_are_left_out(path):
    trained("mine").save(path)
    agent = Mine.load(path)
    assert agent.functions["live"] is agent.critic
    assert (agent.log, agent.recent.maxlen, agent.updates) == (None, 3, 5)


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("value", "what"),
    [
        ({"deep": [lambda: 0]}, "a function"),
        (np.array([None]), "an array of object"),
        (LOOP, "a list that holds itself"),
        (np.random.Generator(np.random.MT19937(0)), "a Generator on MT19937"),
    ],
)
def test_an_attribute_that_no_file_can_hold_is_named_and_the_old_file_kept(tmp_path, value, what):
    agent, path = trained("mine"), tmp_path / "agent.npz"
    agent.save(path)
    old, agent.odd = path.read_bytes(), value
    with pytest.raises(TypeError, match=f"cannot hold {what}.*attribute 'odd'.*Mine.not_saved"):
        agent.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [old]


def test_a_full_disk_is_an_error_and_leaves_the_old_file(tmp_path):
    path, large = tmp_path / "agent.npz", trained("masked")
    trained("ppo").save(path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # Writes past this size fail in the kernel, as they do when the disk is full.
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [old]


@pytest.mark.processes
def test_a_kill_during_a_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "agent.npz"
    trained("ppo").save(path)
    code = """
import sys, time, eligo, eligo._archive as archive
write = archive._write_member
def stall(*arguments):
    write(*arguments)
    if arguments[1] == "float32":
        print("half way", flush=True), time.sleep(60)
archive._write_member = stall
eligo.Sarsa("Taxi-v4").save(sys.argv[1])
"""
    with python(code, path) as child:
        assert child.stdout.readline() == "half way\n"
        child.send_signal(signal.SIGKILL)
    assert [draft.stat().st_size > 0 for draft in tmp_path.glob(".*.tmp")] == [True]
    assert bits(eligo.load(path)) == bits(trained("ppo"))


def test_a_save_keeps_links_and_permissions_and_refuses_what_is_no_file(tmp_path):
    agent, path, link = trained("sarsa"), tmp_path / "agent", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    agent.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert bits(eligo.load(path)) == bits(agent)
    with pytest.raises(ValueError, match="is a folder"):
        agent.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        agent.save(tmp_path / "missing" / "agent")
    with pytest.raises(TypeError, match="path must be"):
        agent.save(3)


def test_functions_and_their_optimisers_pickle_together():
    envs = eligo.make_vec("MountainCar-v0")
    spaces = envs.single_observation_space, envs.single_action_space
    policy, q = eligo.SoftmaxPolicy(*spaces, seed=0), eligo.ActionValues(*spaces, subjects.NET)
    batch = eligo.Collector("MountainCar-v0", policy, seed=0).collect(steps=50)

    def step(policy, q, greedy, optimizer):
        policy.ascend(batch, batch.obs[..., 0], optimizer), q.fit(batch, batch.rewards, optimizer)
        shown = policy.weights, q.weights, greedy.probs(batch.obs), policy.sample(batch.obs)
        return [array.tobytes() for array in shown]

    parts = policy, q, eligo.GreedyPolicy(q, temperature=0.01), eligo.Adam(betas=(0.5, 0.9))
    first = step(*parts)
    assert step(*pickle.loads(pickle.dumps(parts))) == step(*parts) != first


def test_an_online_learners_actor_pickles_alone():
    actor, obs = trained("actor-critic").actor, np.eye(4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(actor)).probs(obs), actor.probs(obs), 1e-5)


@pytest.mark.parametrize("name", subjects.LEARNERS)
def test_an_attribute_is_kept_though_another_kind_of_learner_has_its_name(path, name):
    agent = trained(name)
    assert not [each for each in agent._state_of(None)["attributes"] if each.startswith("_")]
    names = ["_optimizer", "_sizes", "_n_step", "_backup", "_shaped", "_algorithm", "num_envs"]
    own = {each: each for each in names if not hasattr(agent, each)}
    vars(agent).update(own)
    agent.save(path)
    for twin in (type(agent).load(path), copy.deepcopy(agent)):
        assert {each: getattr(twin, each) for each in own} == own != {}


def test_an_attribute_that_hides_one_of_eligos_is_refused(path):
    agent = trained("ppo")
    agent._automatic = True
    with pytest.raises(TypeError, match=r"'_automatic' hides.*rename it"):
        agent.save(path)


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.BatchReinforce, eligo.PPO, eligo.DQN])
@pytest.mark.parametrize("env", ["CliffWalking-v1", lambda: gymnasium.make("CliffWalking-v1")])
def test_a_curve_keeps_the_return_of_an_unfinished_episode(path, learner, env):
    agent = learner(env, runs=2, seed=0)
    curve = agent.learn(96).curve(2)
    assert not agent.history.episodes.any()
    assert curve.max() <= -6
    for _ in range(2):
        agent.save(path)
        agent = eligo.load(path, env)
        assert np.array_equal(agent.history.curve(2), curve)
        assert np.array_equal(agent[1].history.curve(2), curve[1])


def test_a_compiled_environment_with_other_parameters_keeps_them(path):
    def step(state, action, rng, params):
        return params.pay * params.rates[50], True

    spaces = {"observation_space": Discrete(1), "action_space": Discrete(2)}
    params = {"pay": 1.0, "rates": np.ones(100)}
    env = eligo.CompiledEnv(lambda state, rng: None, step, **spaces, params=params)
    other = eligo.CompiledEnv(lambda state, rng: None, lambda s, a, rng: (7.0, True), **spaces)
    eligo.ActorCritic(env, env_kwargs={"pay": 2.0}).save(path)
    eligo.load(path).save(path)
    for given_env, pay in ((env, 2), (env.replace(pay=5.0), 5), (other, 7)):
        assert eligo.load(path, given_env).evaluate(1) == pay
    assert eligo.load(path, env, env_kwargs={"pay": 1.0}).evaluate(1) == 1

    def notes(**changes):
        agents = eligo.load(path, env), eligo.ActorCritic(env.replace(**changes))
        return " ".join(eligo.compare({str(i): a.learn(9) for i, a in enumerate(agents)}).notes)

    assert "tasks differ" in notes(pay=5.0)
    assert "tasks differ" in notes(pay=2.0, rates=1.0 + (np.arange(100) == 50))
    assert "tasks differ" not in notes(pay=2.0)
