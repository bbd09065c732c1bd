"""CompiledEnv: beside its own plain functions, in every learner, and when it goes wrong."""

import collections
import copy
import math
import pickle
import subprocess
import sys
import traceback
import types

import eligo
import gymnasium
import numba
import numpy as np
import pytest
from eligo import _jit
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

LINE = Box(-50, 50, (1,))


def start_at_zero(state, rng):
    pass


def of_step(step, **changes):
    spaces = {"observation_space": LINE, "action_space": Discrete(2), "max_episode_steps": 10}
    return eligo.CompiledEnv(start_at_zero, step, **spaces | changes)


def walk_reset(state, rng, params):
    state[0] = rng.integers(params.starts)


def within(x, most):
    return min(max(x, 0), most)


def walk_step(state, action, rng, params):
    state[1] += rng.normal()
    state[0] = within(state[0] + action + (rng.integers(0, 5) == 0), 6)
    return params.pay[int(state[0])] + 0.01 * state[1], state[0] == 6


def walk_observe(state, out):
    out[0] = state[0] + 10


def walk_mask(state, out):
    if state[0] < 6:
        out[0], out[1], out[2] = state[0] > 0, state[0] % 2 == 1, True


# Hidden state, parameters, masks that are empty at the end, and spaces that do not start at 0.
WALK = eligo.CompiledEnv(
    walk_reset,
    walk_step,
    observation_space=Discrete(7, start=10),
    action_space=Discrete(3, start=-1),
    max_episode_steps=12,
    state_size=2,
    observe=walk_observe,
    mask=walk_mask,
    params={"starts": 3, "pay": [-1.0] * 6 + [5.0]},
)


def push(state, action, rng):
    state[0] += action.sum() + rng.random()
    state[1] = action.ravel()[-1]
    return state[1] - state[0], abs(state[0]) > 4


def pushed(action_space, dtype=np.float32):
    return of_step(push, observation_space=Box(-20, 20, (2, 1), dtype), action_space=action_space)


ENVS = {
    "walk": WALK,
    "box": pushed(Box(-1, 0.5, (2, 2)), np.float64),
    "multi-discrete": pushed(MultiDiscrete([3, 2], start=[-2, 0])),
    "multi-binary": pushed(MultiBinary(2)),
}
LEARNERS = {
    "traces": (eligo.ActorCritic, {}),
    "n-step": (eligo.ActorCritic, {"n_step": 3}),
    "reinforce": (eligo.Reinforce, {}),
    "all-actions": (eligo.AllActions, {}),
    "batch-reinforce": (eligo.BatchReinforce, {"batch_steps": 200}),
    "batch-actor-critic": (eligo.BatchActorCritic, {}),
}


def explanation(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_it_is_an_ordinary_gymnasium_environment(name):
    check_env(copy.deepcopy(ENVS[name]), skip_render_check=True)


@pytest.mark.parametrize("name", ENVS)
@given(st.sampled_from(AutoresetMode), st.integers(1, 19), st.integers(0, 2**40))
def test_make_vec_gives_the_episodes_of_the_plain_functions(name, mode, count, seed):
    ours = eligo.make_vec(ENVS[name], count, autoreset_mode=mode)
    theirs = SyncVectorEnv([ENVS[name].replace] * count, autoreset_mode=mode)
    assert data_equivalence(ours.reset(seed=seed), theirs.reset(seed=seed), exact=True)
    ours.action_space.seed(seed)
    for _ in range(14):
        actions = ours.action_space.sample()
        actions = 2 * actions if name == "box" else actions
        result = ours.step(actions)
        assert data_equivalence(result, theirs.step(actions), exact=True)
        if mode == AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            both = [envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)]
            assert data_equivalence(*both, exact=True)


def test_rng_gives_numpys_numbers():
    def step(state, action, rng):
        state[0], state[1], state[2] = rng.random(), rng.uniform(2, 5), rng.normal(1, scale=2.0)
        state[3], state[4], state[5] = rng.integers(-3, 4), rng.integers(2**40), rng.poisson(3)
        state[6], state[7], state[8] = rng.poisson(40.5), rng.exponential(2), rng.gamma(0.5, 2)
        state[9], state[10], state[11] = rng.beta(2, 3), rng.lognormal(), rng.standard_normal()
        return rng.integers(9, size=3)[2] + rng.normal(size=(2, 2))[1, 0], False

    env = of_step(step, observation_space=Box(-np.inf, np.inf, (12,), np.float64))
    envs = eligo.make_vec(env, max_episode_steps=-1)
    envs.reset(seed=7)
    rng, state = np.random.default_rng(7), np.zeros(12)
    for _ in range(200):
        obs, rewards, *_ = envs.step([0])
        assert (rewards[0], obs[0].tolist()) == (step(state, 0, rng)[0], state.tolist())


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_learns_it_with_the_same_bits_however_it_is_run(name):
    learner, settings = LEARNERS[name]
    whole = learner(WALK, masked=True, runs=19, seed=0, threads=2, **settings)
    cut = learner(WALK, masked=True, runs=3, seed=0, threads=1, **settings)
    before = whole.evaluate().mean()
    whole.learn(6000), cut.learn(1337)
    single = cut[2]
    single.learn(4663)
    assert whole.native
    assert whole.evaluate().mean() > before + 1
    assert np.array_equal(single.actor.weights, whole.actor.weights[2])
    assert np.array_equal(single.history.returns, whole.history.returns[2])


@pytest.mark.parametrize("name", ["box", "multi-discrete", "multi-binary"])
def test_other_action_spaces_are_learned(name):
    agent = eligo.ActorCritic(ENVS[name], seed=0)
    before = agent.evaluate().mean()
    agent.learn(20_000)
    assert agent.evaluate().mean() > before + 2


def test_a_collector_gets_its_masks_and_parameters():
    policy = eligo.SoftmaxPolicy(WALK.observation_space, WALK.action_space)
    changes = {"starts": 1, "max_episode_steps": 3}
    batch = eligo.Collector(WALK, policy, env_kwargs=changes, masked=True).collect(episodes=200)
    at = batch.obs.ravel() - 10
    assert np.array_equal(batch.masks[:, 0], np.stack([at > 0, at % 2 == 1, at >= 0], 1))
    assert batch.masks[np.arange(len(at)), 0, batch.actions.ravel() + 1].all()
    assert not at[batch.episode_steps.ravel() == 0].any()
    assert batch.episode_steps.max() == 2


def test_a_narrow_range_far_from_zero_survives_float32():
    def reset(state, rng):
        state[0] = 1e6 + rng.uniform(-1e-3, 1e-3)

    def step(state, action, rng):
        return action == (state[0] > 1e6), True

    space = Box(1e6 - 1e-3, 1e6 + 1e-3, (1,), np.float64)
    env = eligo.CompiledEnv(reset, step, observation_space=space, action_space=Discrete(2))
    agent = eligo.ActorCritic(env, seed=0)
    agent.learn(5000)
    assert agent.evaluate(500, deterministic=True).mean() > 0.95


def test_a_subclass_with_its_own_step_runs_in_python():
    class Generous(eligo.CompiledEnv):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 7.0, *rest

    spaces = {"observation_space": LINE, "action_space": Discrete(2)}
    agent = eligo.ActorCritic(Generous(start_at_zero, lambda s, a, r: (0, True), **spaces))
    assert not agent.native
    assert agent.evaluate(3).tolist() == [7, 7, 7]


TABLE = np.arange(3.0)


@numba.njit
def look_up(i):
    return TABLE[i]


def faulty_step(state, action, rng, params):
    state[0] += 1
    reward, fault = 1.0, params.fault if state[0] == 4 and rng.random() < params.chance else 0
    if fault == 1:
        state[fault] = 1
    elif fault == 2:
        reward = look_up(fault + 1)
    elif fault == 3:
        raise KeyError("no such shelf", state[0])
    elif fault == 4:
        reward = 1 / (state[0] - 4)
    elif fault == 5:
        reward = rng.poisson(-1.0)
    elif fault == 6:
        reward = math.nan
    elif fault == 7:
        state[0] = 8.5
    elif fault == 8:
        state[0] = 11
    elif fault == 9:
        state[0] = 9
    elif fault == 10:
        reward = 1e300
    elif fault == 12:
        state += TABLE
    elif fault == 13:
        np.add(TABLE[:2], 1.0, np.empty(3))
    if fault != 11:
        bonus = 0.0
    return reward + bonus, state[0] == 6


def faulty_mask(state, out):
    out[action_of(state)] = state[0] != 9


def action_of(state):
    return int(state[0]) % 2


FAULTY = of_step(
    faulty_step,
    observation_space=Discrete(10),
    mask=faulty_mask,
    params={"fault": 0, "chance": 1.0},
)
FAULTS = [
    (1, IndexError, "state[fault] = 1"),
    (2, IndexError, "return TABLE[i]"),
    (3, KeyError, "no such shelf"),
    (4, FloatingPointError, "divide by zero"),
    (5, ValueError, "lam < 0"),
    (6, ValueError, "reward must be finite in float"),
    (7, ValueError, "observation must be a whole number from 0 to 9, got 8.5"),
    (8, ValueError, "observation must be a whole number from 0 to 9, got 11"),
    (9, ValueError, "mask is empty"),
    (11, UnboundLocalError, "bonus"),
    (12, ValueError, "non-broadcastable"),
    (13, ValueError, "could not be broadcast"),
]


@pytest.mark.parametrize(("fault", "error", "cause"), FAULTS)
def test_a_fault_is_an_error_that_names_its_cause_and_step(fault, error, cause):
    env = FAULTY.replace(fault=fault)
    envs = eligo.make_vec(env, 3)
    envs.reset(), env.reset()
    for job in (
        lambda: eligo.ActorCritic(env, masked=True, runs=20, threads=2).learn(100),
        lambda: eligo.BatchReinforce(env, masked=True).evaluate(),
        lambda: [envs.step([0, 0, 0]) for _ in range(4)],
        lambda: [env.step(0) for _ in range(4)],
    ):
        with np.errstate(divide="raise"), pytest.raises(error) as caught:
            job()
        assert cause in explanation(caught)
        assert "at step 4 of an episode" in explanation(caught)


def test_numbers_too_large_for_the_learner_are_errors():
    with pytest.raises(
        ValueError, match=r"reward must be finite in float32, got 1e\+300 at step 4"
    ):
        eligo.ActorCritic(FAULTY.replace(fault=10)).learn(100)

    def step(state, action, rng, params):
        state[0] = params.value
        return 0, False

    for value in (math.nan, math.inf, 1e39):
        with pytest.raises(ValueError, match=r"observation must be finite .* input 0 at step 1"):
            eligo.ActorCritic(of_step(step, params={"value": value})).learn(100)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_failure_costs_only_the_episode_that_failed(name):
    learner, settings = LEARNERS[name]
    # Failures on two threads at once are raised as one, and would be counted as one.
    agent = learner(FAULTY.replace(fault=3, chance=0.02), runs=5, seed=0, threads=1, **settings)
    failures = 0
    while agent.history.steps.min() < 2000:
        try:
            agent.learn(100)
        except KeyError:
            failures += 1
    assert failures > 10
    assert not agent.history.diverged.any()
    assert set(np.concatenate(agent.history.returns)) == {6}
    assert set(np.concatenate(agent.history.lengths)) == {6}
    # A failed episode had taken 3 steps, and one under way has taken 5 at most.
    unaccounted = agent.history.steps.sum() - 6 * agent.history.episodes.sum()
    assert unaccounted <= 3 * failures + 5 * 5 * agent._copies


def test_what_was_learned_before_a_failure_is_kept():
    failing, sound = (eligo.ActorCritic(FAULTY.replace(fault=f), seed=0) for f in (6, 0))
    with pytest.raises(ValueError, match="reward"):
        failing.learn(100)
    sound.learn(3)
    assert failing.actor.weights.any()
    assert np.array_equal(failing.actor.weights, sound.actor.weights)


def test_a_batch_cuts_the_episode_that_failed():
    policy = eligo.SoftmaxPolicy(FAULTY.observation_space, FAULTY.action_space)
    collector = eligo.Collector(FAULTY.replace(fault=3, chance=0.2), policy, num_envs=5, seed=0)
    batch, failures = None, 0
    while batch is None:
        try:
            batch = collector.collect(steps=60)
        except KeyError:
            failures += 1
    going_on = ~(batch.terminated | batch.truncated)[:-1]
    assert np.array_equal(batch.next_obs[:-1][going_on], batch.obs[1:][going_on])
    assert batch.truncated.sum() == failures > 0


def test_a_failed_step_of_make_vec_moves_no_environment():
    def step(state, action, rng):
        state[0] += rng.random() + TABLE[3 * action]
        return 0, False

    failed, sound = (eligo.make_vec(of_step(step), 20, max_episode_steps=2) for _ in range(2))
    failed.reset(seed=0), sound.reset(seed=0)
    with pytest.raises(IndexError, match="environment 19"):
        failed.step([0] * 19 + [1])
    for _ in range(4):
        assert data_equivalence(failed.step([0] * 20), sound.step([0] * 20), exact=True)


def test_an_exception_in_reset_is_raised_from_the_same_stream():
    def reset(state, rng):
        drawn = rng.integers(1000)
        if drawn > 900:
            raise OverflowError(drawn)

    env = eligo.CompiledEnv(reset, faulty_step, **SPACES, params=FAULTY.params._asdict())
    first = next(n for s in range(99) if (n := np.random.default_rng(s).integers(1000)) > 900)
    with pytest.raises(OverflowError, match="from reset") as caught:
        eligo.make_vec(env, 99).reset(seed=0)
    assert caught.value.args == (first,)


@given(st.floats(), st.lists(st.integers(-(2**63), 2**63 - 1), min_size=5, max_size=5))
def test_any_loaded_state_is_played_or_is_an_error(position, stream):
    def step(state, action, rng):
        return TABLE[int(state[0])] + rng.integers(3), False

    agent = eligo.ActorCritic(of_step(step), seed=0)
    agent.learn(1)
    state = agent._core.get_state(0)
    state["rollout.environment.state"][0] = position
    state["rollout.environment.random"][:] = stream
    agent._core.set_state(0, state)
    if -4 < position < 3:
        assert agent.learn(20).steps == 21
    else:
        with pytest.raises((IndexError, ValueError, OverflowError)):
            agent.learn(20)
    state["rollout.environment.state"] = np.zeros(2)
    with pytest.raises(ValueError, match="does not fit"):
        agent._core.set_state(0, state)


PRICES = {"tea": 1.0}
SPACES = {"observation_space": LINE, "action_space": Discrete(2)}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, action, rng: (PRICES["tea"], False), "(?s)compile env's step.*PRICES"),
        (lambda state, action, rng: (rng.zipf(2.0), False), "(?s)rng has random, .*zipf"),
        (lambda state, action, rng: (state.flat[3], False), r"use \.ravel"),
        (lambda state, action, rng: (np.exp(np.eye(1), state)[0], False), "too many axes"),
        (lambda state, action, rng: 1.0, r"must return \(reward, terminated\)"),
        (lambda state, action, rng: (False, 1.0), r"must return \(reward, terminated\)"),
        (lambda state, action, rng: (state, 1.0, False, 0), r"must return \(reward, term"),
    ],
)
def test_a_function_that_cannot_be_compiled_says_why(step, message):
    with pytest.raises(TypeError, match=message):
        eligo.ActorCritic(of_step(step))


def test_a_function_that_returns_what_it_should_fill_in_is_refused():
    env = eligo.CompiledEnv(lambda state, rng: state + 1, push, **SPACES)
    for job in (env.reset, env.compile):
        with pytest.raises(TypeError, match="reset must fill its array and return nothing"):
            job()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"step": 3}, TypeError, r"step must be a Python function of \(state, action, rng\)"),
        ({"step": walk_step}, TypeError, "constants go in params="),
        ({"step": lambda s, a, r: (np.random.rand(), 0)}, ValueError, "np.random, which"),  # noqa: NPY002
        ({"state_size": 2}, ValueError, "needs observe="),
        ({"observation_space": Dict(a=LINE)}, TypeError, "observation_space must be Box"),
        ({"action_space": LINE, "mask": walk_mask}, ValueError, "mask needs discrete"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        ({"params": [1]}, TypeError, "params must be a dict"),
        ({"params": {"n": 2**63}}, ValueError, r"params\['n'\] must fit in int64"),
        ({"params": {"a b": 1}}, ValueError, "'a b'"),
        ({"params": {"name": "tea"}}, TypeError, r"params\['name'\] must be real"),
    ],
)
def test_a_wrong_argument_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        eligo.CompiledEnv(**{"reset": start_at_zero, "step": push, **SPACES, **changes})


def test_wrong_use_is_refused():
    env = WALK.replace()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in (2, 0.5, [0], math.nan):
        with pytest.raises(ValueError, match="action must"):
            env.step(action)
    with pytest.raises(TypeError, match=r"\['starts', 'pay'\], got \['start'\]"):
        eligo.ActorCritic(WALK, env_kwargs={"start": 1})
    with pytest.raises(ValueError, match="masked=True needs action masks"):
        eligo.ActorCritic(ENVS["multi-binary"], masked=True)
    envs = eligo.make_vec(ENVS["multi-discrete"], 2)
    envs.reset()
    with pytest.raises(ValueError, match="from -2 to 0, got 1 for environment 1"):
        envs.step([[0, 0], [1, 1]])


def priced(price=1.0, table=(1, 2), rate=0.5, **changes):
    settings = types.ModuleType("settings")
    settings.rate, settings.unread = rate, object()
    costs = collections.namedtuple("Costs", "fixed table")(price, np.array(table))

    def cost(n):
        return costs.fixed + costs.table[1] * settings.rate if n == 0 else cost(n - 1)

    return of_step(lambda state, action, rng: (cost(2), True), **changes), costs, settings


def test_the_fingerprint_tells_apart_all_that_matters():
    others = [{"price": 2.0}, {"table": (1, 3)}, {"rate": 0.25}, {"max_episode_steps": 11}]
    others += [{"params": {"a": a}} for a in (1, 2, 1.0, [1])]
    others += [{"action_space": Discrete(2, start=1)}, {"observation_space": Box(-50, 51, (1,))}]
    prints = [priced(**changes)[0].fingerprint for changes in [{}, *others]]
    assert len(set(prints)) == len(prints)
    assert priced()[0].fingerprint == prints[0]
    one, other = of_step(lambda s, a, r: (a + 1, True)), of_step(lambda s, a, r: (a - 1, True))
    assert one.fingerprint != other.fingerprint


def test_what_the_functions_read_is_fixed_when_it_is_made():
    env, costs, settings = priced()
    costs.table[1], settings.rate = 100, 100
    env.reset()
    assert env.step(0)[1] == eligo.ActorCritic(env).evaluate(1)[0] == 2


def test_copies_and_new_parameters_compile_nothing_again(monkeypatch):
    WALK.compile()
    monkeypatch.setattr(_jit, "_compile", None)
    env = pickle.loads(pickle.dumps(WALK)).replace(pay=np.ones(7), max_episode_steps=1)
    assert eligo.ActorCritic(env).evaluate().mean() == pytest.approx(1, abs=0.01)


def test_it_reaches_another_process_by_value():
    code = """
import pickle, sys, eligo
env = pickle.load(sys.stdin.buffer)
env.reset()
print(env.step(0)[1], env.fingerprint, "numba" in sys.modules)
"""
    spaces = {"params": {"pay": [1.0, 2.0]}}
    env = of_step(lambda s, a, r, p: (look_up(within(5, 2)) + p.pay[1] + math.e, True), **spaces)
    for sent, reward in ((env, 4 + math.e), (priced()[0], 2.0)):
        result = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(sent))
        assert result.decode().split() == [str(reward), sent.fingerprint, "False"]
