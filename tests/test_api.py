"""The names, arguments and shapes that programs are written against."""

import inspect
import pickle
import typing
from concurrent.futures import ThreadPoolExecutor

import calls
import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from matplotlib.figure import Figure
from toys import Drift, Recorder

ONLINE = {"actor_lr": 0.01, "critic_lr": 0.02, "discount_gradient": True}
BATCH = ONLINE | {"optimizer": "sgd", "entropy": 0.01, "normalize_advantages": False}
BATCH |= {"max_grad_norm": 0.5, "batch_steps": 16}
STEPS = BATCH | {"num_envs": 2}
REPLAY = {"buffer": 200, "minibatch": 8, "train_every": 2, "gradient_steps": 2, "warmup": 10}
LEARNERS = [
    (eligo.Reinforce, ONLINE | {"baseline": "value", "critic_features": eligo.Fourier(1)}),
    (eligo.Reinforce, {"baseline": None, "actor_lr": 0.01}),
    (eligo.ActorCritic, ONLINE | {"lam": 0.5, "entropy": 0.01}),
    (eligo.ActorCritic, ONLINE | {"n_step": 3}),
    (eligo.ActorCritic, {"average_reward": True, "reward_lr": 0.01}),
    (eligo.AllActions, ONLINE),
    (eligo.Sarsa, {"lam": 0.5, "lr": 0.01, "epsilon": 0.2, "expected": True}),
    (eligo.Sarsa, {"temperature": 0.5, "average_reward": True, "reward_lr": 0.01}),
    (eligo.QLearning, {"lam": 0.5, "lr": 0.01, "epsilon": 0.2}),
    (eligo.QLearning, {"temperature": 0.5}),
    (eligo.BatchReinforce, BATCH | {"causal": False, "baseline": "value"}),
    *[
        (eligo.BatchReinforce, {"batch_episodes": 2, "baseline": b})
        for b in (None, "mean", "optimal")
    ],
    (eligo.BatchActorCritic, STEPS | {"lam": 0.5, "critic_first": True}),
    (eligo.BatchActorCritic, STEPS | {"n_step": 3}),
    (eligo.PPO, STEPS | {"lam": 0.5, "epochs": 2, "minibatch": 8, "clip": 0.1}),
    (eligo.QProp, STEPS | {"lam": 0.5, "variant": "conservative"}),
    (
        eligo.DQN,
        REPLAY | {"target_every": 9, "double": False, "n_step": 2, "epsilon": 0.2, "lr": 0.01},
    ),
    (calls.Own, STEPS | {"lam": 0.5}),
]
each_learner = pytest.mark.parametrize(("learner", "settings"), LEARNERS)


def make(learner, settings, **more):
    shared = {"env_kwargs": {"max_episode_steps": 12}, "masked": False, "threads": 1, "seed": 0}
    shared |= {} if "average_reward" in settings else {"gamma": 0.9}
    return learner("CartPole-v1", **shared | settings | more, dtype="float64")


def weights(learner, settings, **more):
    agent = make(learner, settings, **more)
    agent.learn(100)
    return agent.actor.weights


@each_learner
@pytest.mark.parametrize("runs", [None, 1, 3])
def test_a_learners_members_have_their_shapes(learner, settings, runs, tmp_path):
    agent, axis = make(learner, settings, runs=runs), (runs,) if runs else ()
    history = agent.learn(steps=64, callback=lambda agent: True, callback_every=32, progress=False)
    assert history is agent.learn(episodes=1, target=1e9) is agent.history
    assert (agent.native, agent.seed) == (True, 0)
    assert {np.shape(x) for x in (history.steps, history.episodes, history.diverged)} == {axis}
    assert len(history.returns) == len(history.lengths) == (runs or history.episodes)
    assert history.curve(points=7, by="episodes").shape == (*axis, 7)
    assert history.curve().shape == (*axis, 100)
    assert ("entropy" in history.metrics) == isinstance(agent, eligo.BatchLearner)
    assert agent.evaluate(episodes=2, deterministic=True, seed=1).shape == (*axis, 2)
    assert np.shape(agent.evaluate(steps=5)) == axis
    obs = np.zeros((5, 4))
    assert np.shape(agent.predict(obs[0], deterministic=True)) == axis
    assert (agent.predict(obs, mask=[False, True]) == np.ones((*axis, 5))).all()
    assert agent.predict(np.zeros((*axis, 5, 4)), per_run=True).shape == (*axis, 5)
    assert agent.actor.probs(obs).shape == (*axis, 5, 2)
    assert agent.actor.sample(obs).shape == (*axis, 5)
    assert not agent.actor.weights.flags.writeable
    agent.save(tmp_path / "agent.npz")
    for copy in (learner.load(tmp_path / "agent.npz", env=None), pickle.loads(pickle.dumps(agent))):
        assert np.array_equal(copy.actor.weights, agent.actor.weights)


@each_learner
def test_any_real_hyperparameter_may_have_a_value_per_run(learner, settings):
    names = [name for name, value in settings.items() if isinstance(value, float)]
    settings = settings | ({} if "average_reward" in settings else {"gamma": 0.9})
    for name in names + ["gamma"] * ("gamma" in settings):
        values = [settings[name], settings[name] / 2]
        mixed = weights(learner, settings | {name: values}, runs=2)
        for k, value in enumerate(values):
            alike = weights(learner, settings | {name: value}, runs=2)
            assert np.allclose(mixed[k], alike[k], rtol=1e-9, atol=0), name


@each_learner
def test_integers_and_switches_may_not(learner, settings):
    for name in (name for name, value in settings.items() if isinstance(value, int)):
        with pytest.raises(TypeError, match=name):
            make(learner, settings | {name: [settings[name]] * 2}, runs=2)


@each_learner
@pytest.mark.parametrize("runs", [None, 2])
def test_a_schedule_stands_for_a_step_size_epsilon_or_clip(learner, settings, runs):
    fixed = weights(learner, settings, runs=runs)
    for name in (name for name in settings if name.endswith("lr") or name in ("epsilon", "clip")):
        start = settings[name]
        level = weights(learner, settings | {name: eligo.Schedule(start, start, 50)}, runs=runs)
        assert np.allclose(level, fixed, rtol=1e-9, atol=0), name
        for falling in (eligo.Schedule(start, 0, 50), eligo.Schedule.inverse(start, 0.01)):
            assert (weights(learner, settings | {name: falling}, runs=runs) != fixed).any(), name


@pytest.mark.parametrize(
    "env_id",
    [
        *("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1", "Pendulum-v1"),
        *("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"),
        *("eligo/ShortCorridor-v0", "eligo/AccessControl-v0", "eligo/RandomWalk-v0"),
    ],
)
def test_each_named_task_is_native(env_id):
    assert eligo.ActorCritic(env_id).native
    envs = gymnasium.make_vec(f"eligo:eligo/{env_id.removeprefix('eligo/')}", num_envs=3)
    assert isinstance(envs, eligo.VectorEnv)


@pytest.mark.parametrize("runs", [None, 2])
def test_the_building_blocks_have_their_shapes(runs):
    env, axis = gymnasium.make("CartPole-v1"), (runs,) if runs else ()
    spaces, obs, scale = (env.observation_space, env.action_space), np.zeros((3, 4)), np.ones(3)
    how = {"runs": runs, "seed": 0, "dtype": "float64"}
    policy = eligo.SoftmaxPolicy(*spaces, eligo.Identity(), **how)
    value = eligo.ValueFunction(spaces[0], eligo.Identity(), **how)
    q = eligo.ActionValues(*spaces, eligo.Identity(), **how)
    actions = [0, 1, 0]
    steps = eligo.Collector("CartPole-v1", policy, num_envs=8, seed=0).collect(steps=6)
    whole = eligo.Collector("CartPole-v1", policy, seed=0).collect(episodes=4)
    gradients = [
        eligo.policy_gradient(
            policy, whole, gamma=0.9, causal=True, baseline=b, importance=i, discount_gradient=True
        )
        for b in (None, "mean", "optimal", value, np.ones(whole.rewards.shape))
        for i in (None, "trajectory", "per-decision")
    ]
    estimates = [
        eligo.off_policy_value(policy, whole, gamma=0.9, importance=importance)
        for importance in ("trajectory", "per-decision", "weighted")
    ]
    flags = (steps.terminated, steps.truncated, steps.valid)
    shapes = {
        (): [x for each in estimates for x in (each.value, each.ess)],
        (2,): [each.interval for each in estimates],
        (3,): [policy.sample(obs), policy.log_prob(obs, actions), policy.entropy(obs), value(obs)],
        (5,): [value.weights, value.gradient(obs, scale)],
        (2, 5): [policy.weights, policy.gradient(obs, actions, scale), q.weights, *gradients],
        (3, 2): [policy.probs(obs), q(obs)],
        (3, 2, 5): [policy.eligibility(obs, actions)],
        (4, 2, 5): [eligo.policy_gradient(policy, whole, gamma=1, per_episode=True)],
        (6, 8): [steps.actions, steps.rewards, steps.log_probs, *flags],
        (6, 8, 4): [steps.obs, steps.next_obs],
    }
    for shape, results in shapes.items():
        assert {np.shape(result) for result in results} == {axis + shape}
    assert policy.features(obs).shape[-2:] == (3, 5)

    clip = eligo.Schedule(0.2, 0.1, 100)
    policy.ascend(
        steps, steps.rewards, eligo.Adam(clip), clip=clip, entropy=0.1, epochs=2, minibatch=8
    )
    value.fit(steps, steps.rewards, optimizer=eligo.SGD(clip), epochs=2, minibatch=8)
    eligo.fitted_q_iteration(q, whole, gamma=0.9, iterations=2, policy=policy)
    assert all(function.weights.any() for function in (policy, value, q))


def test_features_of_a_state_and_action_share_their_weights():
    table = eligo.SoftmaxPolicy(Discrete(4), Discrete(3), eligo.Table(np.ones((4, 3, 5))))
    matrix = eligo.SoftmaxPolicy(Box(0, 1, (3, 5)), Discrete(3), eligo.PerAction())
    network = eligo.SoftmaxPolicy(calls.PLANE, Discrete(3), eligo.MLP(4, 4, activation="tanh"))
    assert table.weights.shape == matrix.weights.shape == (5,)
    assert network.weights.ndim == 1


def test_a_sweep_and_a_comparison_have_their_members(tmp_path):
    grid = {"actor_lr": 2.0 ** np.arange(-10, -8), "lam": [0, 0.8, 0.9]}
    how = {"runs": 4, "steps": 100, "seed": 0, "score": "final", "path": tmp_path / "parts"}
    with ThreadPoolExecutor(1) as executor:
        result = eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid=grid, executor=executor, **how)
    assert result.scores.shape == result.diverged.shape == (2, 3, 4)
    assert list(result.best) == list(grid)
    assert "lam" in str(result)
    result.to_csv(tmp_path / "sweep.csv")
    (history := calls.history()).to_csv(tmp_path / "history.csv")
    assert len(list(tmp_path.glob("*.csv"))) == 2
    ax = Figure().subplots()
    assert result.plot(ax) is history.plot(ax=ax, by="steps", label="one") is ax
    assert "one-step" in str(eligo.compare({"traces": history, "one-step": history}))


@each_learner
def test_a_learner_does_not_follow_later_edits_of_its_arguments(learner, settings):
    arrays = {name: np.full(2, x) for name, x in settings.items() if isinstance(x, float)}
    agent = make(learner, settings | arrays, runs=2)
    expected = weights(learner, settings | arrays, runs=2)
    for array in arrays.values():
        array /= 2
    for each in (agent, pickle.loads(pickle.dumps(agent))):
        each.learn(100)
        assert np.array_equal(each.actor.weights, expected)


def test_every_argument_of_a_constructor_has_a_name_and_a_type():
    shared = typing.get_type_hints(eligo.BatchLearner.__init__)
    for public in (getattr(eligo, name) for name in eligo.__all__):
        if not (inspect.isclass(public) and inspect.isfunction(public.__init__)):
            continue
        parameters = inspect.signature(public).parameters
        for parameter in parameters.values():
            assert parameter.annotation is not parameter.empty, (public, parameter)
            if parameter.kind == parameter.VAR_KEYWORD:
                (keywords,) = typing.get_args(
                    typing.get_type_hints(public.__init__)[parameter.name]
                )
                passed_on = typing.get_type_hints(keywords)
                assert passed_on.items() <= shared.items()
                unused = {"lam", "num_envs"} if public.whole_episodes else set()
                assert shared.keys() - {*parameters, *passed_on} == {"critic", "return", *unused}


@pytest.mark.parametrize("runs", [None, 2])
def test_the_blocks_for_continuous_actions_have_the_same_forms(runs):
    axis, obs, actions = (runs,) if runs else (), calls.OBS, calls.TORQUES
    made = calls.PLANE, calls.LINE, eligo.Identity()
    policy, q = eligo.GaussianPolicy(*made, runs=runs), eligo.ActionValues(*made, runs=runs)
    shapes = {
        (3,): [policy.log_prob(obs, actions), policy.entropy(obs), q(obs, actions)],
        (3, 1): [policy.sample(obs)],
        (2, 3): [policy.weights, policy.gradient(obs, actions, calls.ONES)],
        (3, 3): [q.weights, q.gradient(obs, actions, calls.ONES)],
        (3, 2, 3): [policy.eligibility(obs, actions)],
    }
    for shape, results in shapes.items():
        assert {np.shape(result) for result in results} == {axis + shape}


@each_learner
def test_every_learner_keeps_the_offsets_of_discrete_spaces(learner, settings):
    space = Discrete(3, start=-1)
    envs = []

    def env():
        envs.append(Recorder(Drift(space, space, length=12)))
        return envs[-1]

    agent = learner(env, **settings | {"features": eligo.OneHot()}, seed=0)
    agent.learn(200)
    assert {step.action for each in envs for step in each.steps} == {-1, 0, 1}
    agent.actor.weights = np.eye(3)
    assert agent.predict([-1, 0, 1], deterministic=True).tolist() == [-1, 0, 1]
