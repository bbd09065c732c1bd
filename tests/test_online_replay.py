"""The online learners make the book's updates: replaying their steps gives their weights."""

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from reference import features as ref
from reference import online
from reference.online import Automatic, Given, Step
from reference.policies import Gaussian, Softmax
from toys import Drift, Recorder, Script

TABLE = np.random.default_rng(0).normal(size=(6, 19)) / 4


def box(inputs):
    return Box(-2, 2, (inputs,), np.float64)


def fourier(order, inputs):
    low, high = -np.ones(inputs), np.linspace(1, 2, inputs)
    return box(inputs), eligo.Fourier(order, low=low, high=high), ref.fourier(order, low, high)


def tiles(tilings, bins, inputs):
    low, high = -np.ones(inputs), np.linspace(1, 2, inputs)
    ours = eligo.Tiles(tilings, bins, low=low, high=high)
    return box(inputs), ours, ref.tiles(tilings, bins, low, high)


# Between them: runs across lanes, rows, and sparse features.
BASES = {
    "constant": (box(2), eligo.Constant(), ref.constant()),
    "identity": (box(3), eligo.Identity(), ref.identity()),
    "wide identity": (box(21), eligo.Identity(), ref.identity()),
    "one-hot": (Discrete(6, start=-2), eligo.OneHot(), ref.table(np.eye(6), -2)),
    "table": (Discrete(6), eligo.Table(TABLE), ref.table(TABLE)),
    "fourier": fourier(2, 2),
    "split fourier": fourier(4, 4),
    "wide fourier": fourier(1, 7),
    "rbf": (box(2), eligo.RBF(5, low=-1, high=1), ref.rbf(5, [-1, -1], [1, 1])),
    "tiles": tiles(8, 5, 2),
    "odd tiles": tiles(19, (2, 4, 3), 3),
}
ACTIONS = {
    "2 actions": Discrete(2),
    "3 actions": Discrete(3),
    "7 actions": Discrete(7),
    "gaussian": Box(-np.inf, np.inf, (2,), np.float64),
}


def twin_of(agent, x, y=None, guided=False, run=(), **settings):
    """The reference learner with the weights that `agent` has now."""
    policy = Softmax() if isinstance(agent.actor, eligo.SoftmaxPolicy) else Gaussian(guided)
    for name in ("actor_lr", "critic_lr"):
        if not isinstance(settings.get(name), Given):
            settings[name] = Given(settings.get(name))
    w = None if agent.critic is None else agent.critic.weights[run]
    return online.Learner(policy, x, y or x, agent.actor.weights[run], w, **settings)


def assert_replayed(agent, twin, run=()):
    assert np.abs(twin.theta).max() > 1e-4
    assert np.allclose(agent.actor.weights[run], twin.theta, rtol=0, atol=1e-9)
    if twin.w is not None:
        assert np.abs(twin.w).max() > 1e-4
        assert np.allclose(agent.critic.weights[run], twin.w, rtol=0, atol=1e-9)


def learn(agent, env, steps=600):
    agent.learn(steps)
    assert {(s.terminated, s.truncated) for s in env.steps} >= {(True, False), (False, True)}
    return env.steps


def rates(x, space):
    space.seed(0)
    norm = np.sum(x(space.sample()) ** 2)
    return {"actor_lr": 0.001 / norm, "critic_lr": 0.01 / norm, "gamma": 0.97}


@pytest.mark.parametrize("lam", [0, 0.8, 1])
@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("basis", BASES)
def test_actor_critic(basis, actions, lam):
    space, features, x = BASES[basis]
    env, settings = Recorder(Drift(space, ACTIONS[actions])), rates(x, space)
    agent = eligo.ActorCritic(env, features=features, lam=lam, seed=3, dtype="float64", **settings)
    twin = twin_of(agent, x, **settings)
    online.actor_critic(twin, learn(agent, env), lam)
    assert_replayed(agent, twin)


@pytest.mark.parametrize("baseline", ["value", None])
@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("basis", BASES)
def test_reinforce(basis, actions, baseline):
    space, features, x = BASES[basis]
    env, settings = Recorder(Drift(space, ACTIONS[actions])), rates(x, space)
    if baseline is None:
        del settings["critic_lr"]
    agent = eligo.Reinforce(
        env, features=features, baseline=baseline, seed=3, dtype="float64", **settings
    )
    twin = twin_of(agent, x, **settings)
    online.reinforce(twin, learn(agent, env))
    assert_replayed(agent, twin)


@pytest.mark.parametrize("n", [1, 2, 7, 500])
@pytest.mark.parametrize("actions", ["3 actions", "gaussian"])
@pytest.mark.parametrize("basis", ["identity", "fourier", "tiles"])
def test_n_step_actor_critic(basis, actions, n):
    space, features, x = BASES[basis]
    env, settings = Recorder(Drift(space, ACTIONS[actions])), rates(x, space)
    settings |= {"entropy": 0.1, "discount_gradient": n % 2 == 0}
    agent = eligo.ActorCritic(env, features=features, n_step=n, seed=3, dtype="float64", **settings)
    twin = twin_of(agent, x, **settings)
    online.n_step_actor_critic(twin, learn(agent, env), n)
    assert_replayed(agent, twin)


@pytest.mark.parametrize("actions", ["2 actions", "3 actions", "7 actions"])
@pytest.mark.parametrize("basis", ["identity", "fourier", "tiles", "per action"])
def test_all_actions(basis, actions):
    per_action = np.random.default_rng(0).normal(size=(6, ACTIONS[actions].n, 5))
    bases = BASES | {"per action": (Discrete(6), eligo.Table(per_action), ref.table(per_action))}
    space, features, x = bases[basis]
    env, settings = Recorder(Drift(space, ACTIONS[actions])), rates(x, space)
    settings |= {"entropy": 0.1, "discount_gradient": True, "actor_lr": 50 * settings["actor_lr"]}
    agent = eligo.AllActions(env, features=features, seed=3, dtype="float64", **settings)
    twin = twin_of(agent, x, **settings)
    online.all_actions(twin, learn(agent, env))
    assert_replayed(agent, twin)


@pytest.mark.parametrize("form", [{"lam": 0}, {"lam": 0.7}, {"n_step": 4}])
@pytest.mark.parametrize("basis", ["identity", "fourier", "tiles"])
def test_average_reward(basis, form):
    space, features, x = BASES[basis]
    env, settings = Recorder(Drift(space, Discrete(3))), rates(x, space)
    del settings["gamma"]
    given = {"average_reward": True, "reward_lr": 0.02, "seed": 3, "dtype": "float64"}
    agent = eligo.ActorCritic(env, features=features, **given, **form, **settings)
    twin, steps = twin_of(agent, x, gamma=1, **settings), learn(agent, env)
    # A termination leads on to the first state of the next episode.
    for t, step in enumerate(steps[:-1]):
        if step.terminated:
            steps[t] = step._replace(next_obs=steps[t + 1].obs, terminated=False, truncated=False)
    learner = online.actor_critic if "lam" in form else online.n_step_actor_critic
    learner(twin, steps, *form.values(), reward_lr=0.02)
    assert_replayed(agent, twin)
    rewards = np.reshape([step.reward for step in steps], (-1, 100))
    assert agent.history.returns == pytest.approx(rewards.mean(axis=1))


def replay(learner, twin, steps, lam):
    if learner is eligo.Reinforce:
        online.reinforce(twin, steps)
    else:
        online.actor_critic(twin, steps, lam)


@given(
    learner=st.sampled_from([eligo.ActorCritic, eligo.Reinforce]),
    actor=st.sampled_from(["constant", "one-hot", "table", "per action"]),
    critic=st.sampled_from(["constant", "one-hot", "table"]),
    actions=st.sampled_from([*ACTIONS]),
    gamma=st.floats(0, 1),
    lam=st.floats(0, 1),
    entropy=st.sampled_from([0, 0.3]),
    discount_gradient=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_mix_of_settings(learner, actor, critic, actions, lam, seed, **settings):
    rng = np.random.default_rng(seed)
    actions = ACTIONS["3 actions" if actor == "per action" else actions]
    per_action = rng.normal(size=(6, 3, 11)) / 3
    bases = {
        "constant": BASES["constant"][1:],
        "one-hot": (eligo.OneHot(), ref.table(np.eye(6))),
        "table": BASES["table"][1:],
        "per action": (eligo.Table(per_action), ref.table(per_action)),
    }
    env = Recorder(Drift(Discrete(6), actions, length=40))
    given = {"features": bases[actor][0], "critic_features": bases[critic][0], "seed": seed}
    given |= {"lam": lam} if learner is eligo.ActorCritic else {}
    given["actor_lr"] = eligo.Schedule(0.002, 0.0005, 150)
    given["critic_lr"] = eligo.Schedule.inverse(0.02, 70)
    agent = learner(env, dtype="float64", **given, **settings)
    agent.actor.weights = rng.normal(size=agent.actor.weights.shape) / 10
    agent.critic.weights = rng.normal(size=agent.critic.weights.shape)
    settings["actor_lr"] = lambda t: 0.002 - 0.0015 * min(t / 150, 1)
    settings["critic_lr"] = lambda t: 0.02 / (1 + t / 70)
    twin = twin_of(agent, bases[actor][1], bases[critic][1], **settings)
    agent.learn(300)
    replay(learner, twin, env.steps, lam)
    assert_replayed(agent, twin)


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])
@pytest.mark.parametrize("actions", ["3 actions", "gaussian"])
@pytest.mark.parametrize(("basis", "norm"), [("identity", None), ("fourier", 5), ("tiles", None)])
def test_the_automatic_step_sizes_follow_their_documented_rule(learner, actions, basis, norm):
    space, features, x = BASES[basis]
    env = Recorder(Drift(space, ACTIONS[actions]))
    given = {"lam": 0.97} if learner is eligo.ActorCritic else {}
    agent = learner(env, features=features, entropy=0.1, seed=3, dtype="float64", **given)
    shares = (0.08, 0.1) if given else (lambda t: 0.03 / (1 + t / 500_000), 0.01)
    actor_lr, critic_lr = (Automatic(share, norm) for share in shares)
    settings = {"actor_lr": actor_lr, "critic_lr": critic_lr, "gamma": 0.99, "entropy": 0.1}
    twin = twin_of(agent, x, guided=True, **settings)
    replay(learner, twin, learn(agent, env, 1200), 0.97)
    assert_replayed(agent, twin)


def states_after_each_step(agent, count):
    states = []
    for _ in range(count):
        agent.learn(1)
        states.append([agent._core.get_state(run) for run in range(agent.runs)])
    return zip(*states, strict=True)


CORRIDOR_BASES = {
    "constant": BASES["constant"][1:],
    "fourier": (eligo.Fourier(3), ref.fourier(3, [0], [3])),
    "tiles": (eligo.Tiles(4, 2), ref.tiles(4, 2, [0], [3])),
}


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])
@pytest.mark.parametrize("basis", CORRIDOR_BASES)
def test_each_run_of_a_native_block_with_its_own_settings(learner, basis):
    (features, x), runs = CORRIDOR_BASES[basis], 11
    lam = np.linspace(0, 1, runs)
    settings = {"gamma": lam[::-1], "entropy": lam / 2}
    settings |= {"actor_lr": 0.001 + lam / 500, "critic_lr": 0.02 - lam / 100}
    given = {"env_kwargs": {"max_episode_steps": 9}, "features": features, "dtype": "float64"}
    given |= {"lam": lam} if learner is eligo.ActorCritic else {}
    agent = learner("eligo/ShortCorridor-v0", runs=runs, seed=0, **given, **settings)
    twins = [
        twin_of(agent, x, run=k, **{name: value[k] for name, value in settings.items()})
        for k in range(runs)
    ]
    for run, states in enumerate(states_after_each_step(agent, 200)):
        steps, s, t = [], 0, 0
        for state in states:
            reached, t = int(state["rollout.observation"][0]), t + 1
            steps.append(Step(s, int((reached > s) != (s == 1)), -1, reached, reached == 3, t == 9))
            s, t = (0, 0) if reached == 3 or t == 9 else (reached, t)
        replay(learner, twins[run], steps, lam[run])
        assert_replayed(agent, twins[run], run)


def test_a_gaussian_learns_from_its_sample_and_the_environment_gets_it_clipped():
    low, high = [-1, -1, -8], [1, 1, 8]
    settings = {"actor_lr": 1e-5, "critic_lr": 0.01, "gamma": 0.9}
    features = eligo.Tiles(4, 3, low=low, high=high)
    given = {"features": features, "env_kwargs": {"max_episode_steps": 12}, "dtype": "float64"}
    agent = eligo.ActorCritic("Pendulum-v1", runs=3, seed=0, **given, **settings)
    twins = [twin_of(agent, ref.tiles(4, 3, low, high), run=k, **settings) for k in range(3)]
    for run, states in enumerate(states_after_each_step(agent, 60)):
        steps = []
        for t, state in enumerate(states):
            # Pendulum's step, backwards. Speeds stay below their limit in so short an episode.
            (angle, spin), action = state["rollout.environment.state"], state["action"]
            torque = 2 * np.clip(action[0], -1, 1)
            angle = (angle - 0.05 * spin + np.pi) % (2 * np.pi) - np.pi
            spin -= 0.05 * (15 * np.sin(angle) + 3 * torque)
            reward = -(angle**2 + 0.1 * spin**2 + 0.001 * torque**2)
            obs = [np.cos(angle), np.sin(angle), spin]
            steps.append(
                Step(obs, action, reward, state["rollout.observation"], False, t % 12 == 11)
            )
        assert any(abs(step.action[0]) > 1 for step in steps)
        online.actor_critic(twins[run], steps, 0.9)
        assert_replayed(agent, twins[run], run)


def tabular(env, **settings):
    settings = {"gamma": 1, "lam": 0.5, "actor_lr": 0, "critic_lr": 0.1} | settings
    return eligo.ActorCritic(env, seed=0, dtype="float64", **settings)


def test_traces_are_cleared_after_the_last_update():
    agent = tabular(Script(2, [(0, 0), (1, 1), "terminated"]))
    agent.learn(episodes=1)
    assert agent.critic.weights == pytest.approx([0.05, 0.1])


def test_traces_do_not_survive_a_truncation():
    agent = tabular(Script(4, [(0, 1), (1, 1), "truncated"], [(2, 1), (3, 1), "terminated"]))
    agent.learn(episodes=1)
    before = agent.critic.weights
    agent.learn(episodes=1)
    assert agent.critic.weights == pytest.approx([*before[:2], 0.15, 0.1], abs=1e-15)


@pytest.mark.parametrize(("end", "target"), [("truncated", 6), ("terminated", 1), ("both", 1)])
def test_a_time_limit_is_not_terminal(end, target):
    agent = tabular(Script(1, [(0, 1), end]), gamma=0.5, critic_lr=1)
    agent.critic.weights = 10
    agent.learn(1)
    assert agent.critic.weights == [target]


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])
@pytest.mark.parametrize(("discount_gradient", "size"), [(False, 0.5), (True, 0.25)])
def test_the_gradient_at_step_one_is_discounted_only_if_asked(learner, discount_gradient, size):
    env = Script(2, [(0, 0), (1, 1), "terminated"])
    agent = learner(env, gamma=0.5, actor_lr=1, critic_lr=0, discount_gradient=discount_gradient)
    agent.learn(episodes=1)
    assert abs(agent.actor.weights[:, 1]) == pytest.approx([size, size])


def test_lazy_traces_stay_accurate_in_float32():
    space, features, x = BASES["tiles"]
    env, settings = Recorder(Drift(space, Discrete(3), length=2000)), rates(x, space)
    agent = eligo.ActorCritic(env, features=features, lam=0.9, seed=1, **settings)
    twin = twin_of(agent, x, **settings)
    agent.learn(3000)
    online.actor_critic(twin, env.steps, 0.9)
    assert np.abs(agent.critic.weights - twin.w).max() < 1e-3 * np.abs(twin.w).max()
