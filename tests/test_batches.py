"""Collecting batches, and stepping on them."""

import dataclasses

import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference.batch import Optimizer
from toys import Drift, Recorder, episodes_of


def cartpole_policy(**more):
    env = gymnasium.make("CartPole-v1")
    policy = eligo.SoftmaxPolicy(env.observation_space, env.action_space, eligo.Identity(), **more)
    policy.weights = np.random.default_rng(0).normal(size=(2, 5))
    return policy


@pytest.mark.parametrize("name", ["obs", "actions", "next_obs"])
def test_a_batch_refuses_a_nan_unless_it_is_never_read(name):
    fields = dict.fromkeys(("obs", "actions", "rewards", "next_obs"), np.zeros((2, 1)))
    fields[name] = [[0], [np.nan]]
    with pytest.raises(ValueError, match=f"{name} must be finite"):
        eligo.Batch(**fields)
    assert eligo.Batch(**fields, valid=[[True], [False]]).valid.sum() == 1


def test_a_log_probability_of_nan_is_refused_where_it_is_read():
    batch = eligo.Batch(*np.zeros((3, 2, 1)), log_probs=[[0], [np.nan]])
    with pytest.raises(ValueError, match="log_probs"):
        eligo.SoftmaxPolicy(Discrete(2), Discrete(2)).ascend(batch, 1, eligo.SGD(1), clip=0.2)


@pytest.mark.parametrize("how", [{"steps": 300}, {"episodes": 5}])
@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (Discrete(4, start=3), Discrete(3, start=-1)),
        (Box(-2, 2, (2, 2), np.float64), Box(-99, 99, (2,), np.float64)),
    ],
)
def test_a_batch_is_what_the_environment_saw(space, actions, how):
    env = Recorder(Drift(space, actions, length=40))
    kind = eligo.SoftmaxPolicy if isinstance(actions, Discrete) else eligo.GaussianPolicy
    policy = kind(space, actions, eligo.Fourier(1, low=1, high=2), dtype="float64")
    policy.weights = -0.2
    policy.weights = policy.weights * np.arange(1, len(policy.weights) + 1)[:, None]
    batch = eligo.Collector(env, policy, seed=0).collect(**how)
    names = ("obs", "actions", "rewards", "next_obs", "terminated", "truncated")
    for name, column in zip(names, zip(*env.steps, strict=True), strict=True):
        ours = getattr(batch, name)[:, 0]
        assert np.allclose(ours.clip(-99, 99) if name == "actions" else ours, column)
    assert np.allclose(batch.log_probs, policy.log_prob(batch.obs, batch.actions))
    assert batch.valid.all()


def test_episodes_go_on_across_calls():
    def collector():
        limit = {"max_episode_steps": 11}
        return eligo.Collector(
            "CartPole-v1", cartpole_policy(runs=2), num_envs=19, env_kwargs=limit, seed=0
        )

    whole, cut = collector().collect(steps=50), collector()
    parts = [cut.collect(steps=n) for n in (7, 30, 13)]
    assert whole.obs.shape == (2, 50, 19, 4)
    for name in ("obs", "next_obs", "truncated", "episode_steps"):
        assert np.array_equal(
            getattr(whole, name), np.concatenate([getattr(p, name) for p in parts], 1)
        )
    assert np.array_equal(whole.truncated, whole.episode_steps == 10)
    goes_on = ~(whole.terminated | whole.truncated)[:, :-1]
    assert np.array_equal((whole.next_obs[:, :-1] == whole.obs[:, 1:]).all(-1), goes_on)


def test_runs_with_fewer_steps_are_padded():
    batch = eligo.Collector("CartPole-v1", cartpole_policy(runs=3), seed=0).collect(episodes=40)
    assert [len(episodes_of(batch, k)) for k in range(3)] == [40] * 3
    assert len(set(batch.valid.sum(axis=(1, 2)))) == 3
    alone = eligo.Collector("CartPole-v1", cartpole_policy(), seed=0).collect(episodes=40)
    assert np.array_equal(alone.obs[:, 0], batch.obs[0][batch.valid[0]])


def stepped(runs=None, steps=30):
    policy = cartpole_policy(runs=runs, seed=0, dtype="float64")
    batch = eligo.Collector("CartPole-v1", policy, num_envs=3, seed=0).collect(steps)
    return policy, batch, np.random.default_rng(0).normal(size=batch.rewards.shape)


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_ascend_follows_the_clipped_objective(name):
    policy, batch, advantages = stepped()
    twin, reference, clipped = cartpole_policy(dtype="float64"), Optimizer(name, 0.3, 0.1), 0
    for _ in range(12):
        ratio = np.exp(twin.log_prob(batch.obs, batch.actions) - batch.log_probs)
        free = ratio * advantages <= ratio.clip(0.99, 1.01) * advantages
        clipped += np.sum(~free)
        gradient = twin.gradient(batch.obs, batch.actions, free * ratio * advantages) / ratio.size
        twin.weights = twin.weights + reference.step(gradient)
    optimizer = {"adam": eligo.Adam, "sgd": eligo.SGD}[name](0.3, max_grad_norm=0.1)
    entropy = policy.entropy(batch.obs).mean()
    metrics = policy.ascend(batch, advantages, optimizer, clip=0.01, epochs=12)
    assert clipped > 0
    assert np.allclose(policy.weights, twin.weights, rtol=0, atol=1e-9)
    assert metrics == pytest.approx({"loss": -advantages.mean(), "entropy": entropy})


def test_an_epoch_of_minibatches_uses_each_step_once():
    value = eligo.ValueFunction(Discrete(100), dtype="float64")
    batch = eligo.Batch(np.arange(100)[:, None], np.zeros((100, 1)), np.zeros((100, 1)))
    value.fit(batch, 1, eligo.SGD(5), epochs=2, minibatch=10)
    assert value.weights == pytest.approx([0.75] * 100)
    with pytest.raises(ValueError, match="minibatch must be at most the batch's 100"):
        value.fit(batch, 1, eligo.SGD(1), minibatch=101)


def test_a_run_with_no_valid_step_is_left_untouched_with_its_optimiser():
    policy, batch, advantages = stepped(runs=2)
    idle = dataclasses.replace(batch, valid=batch.valid & [[[True]], [[False]]])
    optimizer, before = eligo.Adam(eligo.Schedule(0.1, 0, 200)), policy.weights
    policy.ascend(idle, advantages, optimizer, minibatch=16)
    assert np.array_equal(policy.weights[1], before[1])
    policy.ascend(batch, advantages, optimizer, minibatch=16)
    fresh = stepped(runs=2)[0]
    fresh.ascend(batch, advantages, eligo.Adam(eligo.Schedule(0.1, 0, 200)), minibatch=16)
    assert np.array_equal(policy.weights[1], fresh.weights[1])
    assert not np.array_equal(policy.weights[0], fresh.weights[0])


@pytest.mark.parametrize("optimizer", [eligo.Adam(), eligo.SGD(), eligo.Adam(0.1)])
def test_normalising_equal_advantages_or_minibatches_of_one_keeps_the_weights_finite(optimizer):
    policy, batch, advantages = stepped()
    before = policy.weights
    policy.ascend(batch, 0.1, optimizer, normalize=True)
    assert np.array_equal(policy.weights, before)
    policy.ascend(batch, advantages, optimizer, normalize=True, minibatch=1)
    assert np.isfinite(policy.weights).all()


@pytest.mark.parametrize(
    "features", [eligo.Fourier(1, low=-2, high=2), eligo.Tiles(2, 5, low=-2, high=2)]
)
def test_fit_without_an_optimiser_is_least_squares(features):
    _, batch, targets = stepped(runs=2, steps=200)
    value = eligo.ValueFunction(Box(-9, 9, (4,)), features, runs=2, dtype="float64")
    value.weights = 0.5
    value.fit(batch, targets)
    x = value.features(batch.obs[1]).reshape(600, -1)
    change = np.linalg.lstsq(x, targets[1].ravel() - 0.5 * x.sum(axis=1))[0]
    assert np.allclose(value.weights[1], 0.5 + change, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("dtype", "gap"), [("float32", 1), ("float32", 1e-3), ("float64", 1e-7), ("float64", 0)]
)
def test_least_squares_stays_exact_as_two_features_draw_together(dtype, gap):
    a, b, targets = np.random.default_rng(0).normal(size=(3, 5000))
    obs, zeros = np.column_stack([a, a + gap * b]).astype(dtype), np.zeros((5000, 1))
    value = eligo.ValueFunction(Box(-9, 9, (2,), dtype), eligo.Identity(), dtype=dtype)
    value.fit(eligo.Batch(obs[:, None], zeros, zeros), targets[:, None])
    expected = np.linalg.lstsq(value.features(obs).astype(float), targets)[0]
    assert value.weights == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("optimizer", [None, eligo.SGD(2)])
def test_action_values_fit_the_actions_that_were_taken(optimizer):
    q = eligo.ActionValues(Discrete(2), Discrete(2))
    q.fit(eligo.Batch([[0], [1]], [[1], [0]], [[0], [0]]), [[3], [5]], optimizer)
    assert q.weights == pytest.approx(np.array([[0, 5], [3, 0]]))


def test_a_diverging_fit_warns_and_keeps_finite_weights():
    _, batch, targets = stepped()
    value = eligo.ValueFunction(Box(-9, 9, (4,)), eligo.Identity())
    with pytest.warns(eligo.DivergenceWarning):
        value.fit(batch, targets, eligo.SGD(100), epochs=200)
    assert np.isfinite(value.weights).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, b, a: p.ascend(b, a[:, :1], eligo.SGD(1)), r"advantages must have.*\(30, 3\)"),
        (lambda p, b, a: p.ascend(b, a * np.nan, eligo.SGD(1)), "advantages must be finite"),
        (
            lambda p, b, a: p.ascend(
                b, np.where(a == a[1, 0], np.inf, a), eligo.SGD(1), minibatch=1
            ),
            "row 3",
        ),
        (lambda p, b, a: p.ascend(b, a, "adam"), "optimizer must be"),
        (lambda p, b, a: p.ascend(b, a, eligo.SGD([1, 2])), "one per run"),
        (lambda p, b, a: p.ascend(stepped(2)[1], 0, eligo.SGD(1)), "batch has 2 runs"),
        (lambda p, b, a: eligo.Adam(-1), "lr must be"),
        (lambda p, b, a: eligo.Collector("Acrobot-v1", p), "policy is for the spaces"),
        (lambda p, b, a: eligo.Collector("CartPole-v1", p).collect(), "either steps or episodes"),
        (lambda p, b, a: dataclasses.replace(b, rewards=a * np.inf), "rewards must be finite"),
        (lambda p, b, a: dataclasses.replace(b, actions=a.T), "actions must start with"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(call, message):
    policy, batch, advantages = stepped()
    before = policy.weights
    with pytest.raises((ValueError, TypeError), match=message):
        call(policy, batch, advantages)
    assert np.array_equal(policy.weights, before)


@pytest.mark.parametrize("spare", [0, 2, 1100])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("units", [(1e6, 0.1), (1e-9, 1e-9), (1e12, 1e-12)])
def test_least_squares_does_not_depend_on_the_units_of_the_inputs(units, dtype, spare):
    plain = np.random.default_rng(0).uniform(0, 1, (600, 1, 2))
    obs = np.concatenate([plain * units, np.zeros((600, 1, spare))], axis=-1)
    targets = plain @ [3, -10] + 1
    space = Box(-np.inf, np.inf, obs.shape[-1:], np.float64)
    value = eligo.ValueFunction(space, eligo.Identity(), dtype=dtype)
    value.fit(eligo.Batch(obs, np.zeros((600, 1), int), targets), targets)
    assert value(obs) == pytest.approx(targets, abs=2e-3)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("kind", ["table", "identity", "per action"])
def test_features_that_the_batch_hardly_reaches_get_no_huge_weights(kind, unit):
    rng = np.random.default_rng(0)
    bumps = np.exp(-0.5 * ((np.arange(100)[:, None] - np.linspace(0, 99, 10)) / 8) ** 2)
    states = rng.integers(40, size=(2000, 1))
    targets = states / 40 + 0.1 * rng.normal(size=states.shape)
    if kind == "table":
        everywhere, space = np.arange(100), Discrete(100)
        value = eligo.ValueFunction(space, eligo.Table(bumps * unit))
    elif kind == "identity":
        everywhere = bumps * min(unit, 100)
        space = Box(0, min(unit, 100), (10,), np.float64)
        value = eligo.ValueFunction(space, eligo.Identity())
    else:
        everywhere = bumps[:, None].repeat(2, axis=1) * min(unit, 100)
        space = Box(0, min(unit, 100), (2, 10), np.float64)
        value = eligo.ActionValues(space, Discrete(2), eligo.PerAction())
    value.fit(eligo.Batch(everywhere[states], 0 * states, targets), targets)
    values = value(everywhere).reshape(100, -1)[:, 0]
    assert values[:40] == pytest.approx(np.arange(40) / 40, abs=0.05)
    assert np.abs(values).max() < 1e5


def test_least_squares_makes_the_shortest_change():
    value = eligo.ValueFunction(Discrete(2), eligo.Table([[1, 0.01], [0, 1]]))
    value.fit(eligo.Batch([[0]], [[0]], [[0]]), [[1.0]])
    assert value.weights == pytest.approx(np.array([1, 0.01]) / 1.0001)


@pytest.mark.parametrize(("actions", "small"), [(2, 1e-5), (2, 1e-12), (40, 1e-2), (40, 1e-6)])
def test_least_squares_uses_an_input_that_is_tiny_beside_its_bounds(actions, small):
    rng = np.random.default_rng(0)
    plain, taken = rng.random((4000, 1, 30)), rng.integers(actions, size=(4000, 1))
    obs, targets = plain * np.r_[1e4, small, [1] * 28], plain[..., 0] + plain[..., 1]
    space = Box(0, np.r_[np.inf, 1000, [1] * 28], dtype=np.float64)
    q = eligo.ActionValues(space, Discrete(actions), eligo.Identity())
    q.fit(eligo.Batch(obs, taken, targets), targets)
    assert np.std(q(obs, taken) - targets) < 1e-3


def test_a_tiny_input_gets_no_huge_weight_for_fitting_noise():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        obs = rng.uniform(-1, 1, (100, 1, 3)) * [1, 1e-9, 1]
        targets = obs[..., 0] + 0.3 * rng.normal(size=(100, 1))
        value = eligo.ValueFunction(Box(-1, 1, (3,)), eligo.Identity())
        value.fit(eligo.Batch(obs, np.zeros((100, 1), int), targets), targets)
        assert abs(value([0, 1, 0])) < 0.2
