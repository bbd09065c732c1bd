"""Policies and value functions as building blocks."""

import copy

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

RNG = np.random.default_rng(0)
BOX = Box(-1, 2, (3,), np.float64)
BASES = [
    (BOX, eligo.Constant()),
    (BOX, eligo.Identity()),
    (BOX, eligo.Fourier(2)),
    (BOX, eligo.Polynomial(1)),
    (BOX, eligo.RBF(3)),
    (BOX, eligo.Aggregate(2)),
    (BOX, eligo.Tiles(3, 1)),
    (Discrete(5, start=2), eligo.OneHot()),
    (Discrete(5), eligo.Table(RNG.normal(size=(5, 4)))),
]
PER_ACTION = [
    (Discrete(5), eligo.Table(RNG.normal(size=(5, 6, 4)))),
    (Box(-1, 2, (6, 18), np.float64), eligo.PerAction()),
]
SIX, TORQUES = Discrete(6, start=-1), Box(np.array([0.0, -1]), np.array([6.0, 1]), dtype=np.float64)


def randomised(function, space, count=7):
    function.weights = np.random.default_rng(1).normal(size=function.weights.shape) / 4
    space.seed(0)
    return function, np.array([space.sample() for _ in range(count)])


def finite_differences(function, quantity):
    weights, slopes = function.weights, []
    for nudge in np.eye(weights.size).reshape(-1, *weights.shape) * 1e-6:
        function.weights = weights + nudge
        up = quantity()
        function.weights = weights - nudge
        slopes.append((up - quantity()) / 2e-6)
    function.weights = weights
    return np.moveaxis(slopes, 0, -1).reshape(*np.shape(up), *weights.shape)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("space", "basis"), BASES + PER_ACTION)
def test_softmax(space, basis, masked):
    policy, obs = randomised(eligo.SoftmaxPolicy(space, SIX, basis, seed=0, dtype="float64"), space)
    mask = (np.random.default_rng(2).random((7, 6)) < 0.5) | np.eye(7, 6, dtype=bool) | (not masked)
    mask[6, 0] = True
    given = {"mask": mask} if masked else {}
    x = policy.features(obs)
    odds = mask * np.exp(x @ policy.weights.T)
    probs = odds / odds.sum(axis=1, keepdims=True)
    assert np.allclose(policy.probs(obs, **given), probs)
    assert np.allclose(policy.entropy(obs, **given), -np.sum(probs * np.log(probs + ~mask), axis=1))
    actions = policy.sample(obs, **given)
    assert np.allclose(policy.log_prob(obs, actions, **given), np.log(probs[range(7), actions + 1]))
    slopes = finite_differences(policy, lambda: policy.log_prob(obs, actions, **given))
    assert np.allclose(policy.eligibility(obs, actions, **given), slopes, atol=1e-7)
    scale = np.arange(7.0)
    assert np.allclose(policy.gradient(obs, actions, scale, **given).T, slopes.T @ scale, atol=1e-6)
    # The eligibility vector averages to zero under the policy.
    rows, allowed = np.nonzero(mask)
    given = {"mask": mask[rows]} if masked else {}
    psi = policy.eligibility(obs[rows], allowed - 1, **given)
    assert np.abs(psi.T @ (probs[rows, allowed] * (rows == 3))).max() < 1e-14


@pytest.mark.parametrize(("space", "basis"), BASES)
def test_gaussian(space, basis):
    policy = eligo.GaussianPolicy(space, TORQUES, basis, seed=0, dtype="float64")
    policy, obs = randomised(policy, space)
    outputs = policy.features(obs) @ policy.weights.T
    mean, std = [3, 0] + [3, 1] * outputs[:, :2], [3, 1] * np.exp(outputs[:, 2:])
    assert np.allclose(policy.mean(obs), mean)
    assert np.allclose(policy.std(obs), std)
    assert np.allclose(policy.entropy(obs), np.log(std * np.sqrt(2 * np.pi * np.e)).sum(axis=1))
    actions = policy.sample(obs)
    density = np.exp(-0.5 * ((actions - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    assert np.allclose(policy.log_prob(obs, actions), np.log(density).sum(axis=1))
    slopes = finite_differences(policy, lambda: policy.log_prob(obs, actions))
    assert np.allclose(policy.eligibility(obs, actions), slopes, atol=1e-6)
    assert np.allclose(policy.gradient(obs, actions, 2), 2 * slopes.sum(axis=0), atol=1e-5)
    # The eligibility vector of its own samples averages to zero, within 4 standard errors.
    same = np.repeat(obs[:1], 20_000, axis=0)
    psi = policy.eligibility(same, policy.sample(same))
    assert (np.abs(psi.mean(axis=0)) <= 4 * psi.std(axis=0) / np.sqrt(20_000)).all()


@pytest.mark.parametrize(("space", "basis"), BASES)
def test_value_function(space, basis):
    value, obs = randomised(eligo.ValueFunction(space, basis, dtype="float64"), space, 37)
    x, scale = value.features(obs), np.arange(37.0)
    assert np.allclose(value(obs), x @ value.weights)
    assert np.allclose(value.gradient(obs, scale), scale @ x)


@pytest.mark.parametrize(("space", "basis"), BASES + PER_ACTION)
def test_action_values(space, basis):
    q, obs = randomised(eligo.ActionValues(space, SIX, basis, dtype="float64"), space)
    actions, mask = np.array([0, 4, -1, 2, 2, 1, 3]), [True] * 5 + [False]
    expected = q.features(obs) @ q.weights.T
    assert np.allclose(q(obs), expected)
    assert np.allclose(q(obs, actions), expected[range(7), actions + 1])
    assert np.allclose(q(obs, mask=mask), np.where(mask, expected, -np.inf))
    slopes = finite_differences(q, lambda: q(obs, actions) @ np.arange(7))
    assert np.allclose(q.gradient(obs, actions, np.arange(7)), slopes, atol=1e-6)


def constant(preferences):
    policy = eligo.SoftmaxPolicy(Discrete(1), Discrete(len(preferences)), eligo.Constant(), seed=0)
    policy.weights = np.reshape(preferences, (-1, 1))
    return policy


def test_the_cases_with_known_answers():
    assert constant([1000, 1001]).probs(0) == pytest.approx([0.268941, 0.731059], abs=1e-6)
    assert constant([3, 3, 9]).entropy(0, mask=[1, 1, 0]) == pytest.approx(np.log(2))
    assert constant([9, 1, 2]).sample(0, mask=[0, 1, 1], deterministic=True) == 2
    assert constant([9, 1, 2]).log_prob(0, 0, mask=[0, 1, 1]) == -np.inf
    assert constant([0, -300]).log_prob(0, 1) == -300
    with pytest.raises(ValueError, match="mask"):
        constant([9, 1, 2]).sample(0, mask=[0, 0, 0], deterministic=True)


def test_samples_follow_the_masked_probabilities_within_4_standard_errors():
    policy, mask = constant([9, 1, 2, 0, 9]), [0, 1, 1, 1, 0]
    shares = np.bincount(policy.sample(np.zeros(100_000, int), mask=mask), minlength=5) / 100_000
    p = mask * np.exp([0, 1, 2, 0, 0]) / (1 + np.e + np.e**2)
    assert (np.abs(shares - p) <= 4 * np.sqrt(p * (1 - p) / 100_000)).all()


@settings(max_examples=25)
@given(st.sampled_from(BASES + PER_ACTION), st.sampled_from([(), (0,), (5,), (3, 7)]))
def test_each_run_gives_what_a_single_function_does(case, batch):
    space, basis = case
    many, obs = randomised(eligo.SoftmaxPolicy(space, SIX, basis, runs=3, seed=0), space, 63)
    obs = obs[: 3 * np.prod(batch, dtype=int)].reshape(3, *batch, *space.shape)
    actions, scale = many.sample(obs, per_run=True), np.random.default_rng(0).random((3, *batch))
    one = eligo.SoftmaxPolicy(space, SIX, basis, seed=0)
    for k in range(3):
        one.weights = many.weights[k]
        for name, arguments in {
            "probs": (obs,),
            "entropy": (obs,),
            "log_prob": (obs, actions),
            "eligibility": (obs, actions),
            "gradient": (obs, actions, scale),
        }.items():
            own = [argument[k] for argument in arguments]
            expected = getattr(one, name)(*own)
            assert np.array_equal(getattr(many, name)(*arguments, per_run=True)[k], expected)
            assert np.array_equal(getattr(many, name)(*own)[k], expected)


@pytest.mark.parametrize("basis", [eligo.Identity(), eligo.Fourier(2), eligo.Tiles(4, 3)])
def test_threads_and_strides_change_no_bits(basis):
    obs = np.random.default_rng(0).uniform(-1, 2, (3, 100_001)).T[::-1]
    results = []
    for threads, given_obs in ((1, obs.copy()), (3, obs)):
        policy, _ = randomised(eligo.SoftmaxPolicy(BOX, SIX, basis, seed=0, threads=threads), BOX)
        actions = policy.sample(given_obs)
        results.append([actions, policy.gradient(given_obs, actions, given_obs[:, 0])])
    assert all(map(np.array_equal, *results))


@pytest.mark.parametrize("runs", [None, 3])
@pytest.mark.parametrize(("space", "basis"), BASES[-2:] + PER_ACTION[:1])
def test_many_rows_of_few_states_give_what_each_gives_alone(space, basis, runs):
    policy, obs = randomised(eligo.SoftmaxPolicy(space, SIX, basis, runs=runs), space, 300)
    for read in (policy.probs, policy.entropy):
        alone = np.concatenate([read(obs[i : i + 1]) for i in range(300)], axis=1 if runs else 0)
        assert np.array_equal(read(obs), alone)
    obs[290] = space.start + space.n
    with pytest.raises(ValueError, match=rf"obs.* got {obs[290]}"):
        policy.probs(obs)


def test_a_state_with_no_distribution_matters_only_among_the_rows():
    policy = eligo.SoftmaxPolicy(Discrete(3), Discrete(2), eligo.Table([[0.0], [0], [1e18]]))
    policy.weights = [[1e30], [-1e30]]
    assert np.all(policy.probs([0, 1] * 50) == 0.5)
    with pytest.raises(ValueError, match="no distribution"):
        policy.probs([0, 2] * 50)


@pytest.mark.parametrize("count", [1, 17, 250, 1000, 1100, 5000])
def test_a_sparse_gradient_is_the_weighted_sum_of_its_features(count):
    value, obs = randomised(eligo.ValueFunction(BOX, eligo.Tiles(3, 2)), BOX, count)
    weights = np.random.default_rng(count).normal(size=count)
    for _ in range(2):
        assert value.gradient(obs, weights) == pytest.approx(
            weights @ value.features(obs), abs=1e-3
        )


def test_a_long_float32_sum_stays_accurate():
    value = eligo.ValueFunction(BOX, eligo.Identity())
    sums = value.gradient(np.full((3_000_000, 3), 0.1, np.float32), 0.1)
    assert sums == pytest.approx([30_000] * 3 + [300_000], rel=1e-5)


def test_a_learners_actor_and_critic_are_these_objects():
    agent = eligo.ActorCritic("MountainCar-v0", runs=3, seed=0, dtype="float64")
    agent.learn(777)
    space, obs = Box(np.float32([-1.2, -0.07]), np.float32([0.6, 0.07])), [[-0.5, 0.001]]
    policy = eligo.SoftmaxPolicy(space, Discrete(3), runs=3, dtype="float64")
    policy.weights = agent.actor.weights
    assert np.allclose(agent.actor.probs(obs), policy.probs(obs))
    assert np.allclose(agent.actor.eligibility(obs, [0]), policy.eligibility(obs, [0]))
    assert np.allclose(agent.critic(obs), agent.critic.weights @ policy.features(obs).T)
    assert agent.predict(obs[0], mask=[0, 0, 1]).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.probs(0, mask=[0, 0, 0]), "at least one action"),
        (lambda p: p.probs(0, mask=[1, 0.5, 1]), "only True and False"),
        (lambda p: p.probs([0, 0], mask=[1, 1]), r"mask must have shape \(2, 3\).*got \(2,\)"),
        (lambda p: p.log_prob(0, 3), "actions must be a whole number from 0 to 2, got 3"),
        (lambda p: p.log_prob(0, 0.5), "whole number"),
        (lambda p: p.log_prob([0, 0], [[0], [0]]), r"\(2,\).*got \(2, 1\)"),
        (lambda p: p.eligibility(0, 0, mask=[0, 1, 1]), "allowed by mask"),
        (lambda p: p.gradient([0], [0], [np.nan]), "scale must be finite"),
        (lambda p: p.gradient([0], [0], [[1]]), "scale must have shape"),
        (lambda p: p.probs("0"), "obs must be an array of real numbers"),
        (lambda p: p.probs(0, per_run=1), "per_run must be True or False"),
        (lambda p: eligo.SoftmaxPolicy(BOX, BOX), "action_space must be Discrete"),
        (
            lambda p: eligo.GaussianPolicy(BOX, BOX).entropy([0, 0, 0], mask=[1]),
            "only for Discrete",
        ),
        (
            lambda p: eligo.ValueFunction(BOX, eligo.Constant()).gradient(np.zeros((2, 3)), 3e38),
            "overflows",
        ),
        (lambda p: eligo.ActionValues(BOX, BOX)([0, 0, 0]), "for a Box, call"),
        (lambda p: eligo.ValueFunction(*PER_ACTION[0]), "observation alone"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(constant([0, 0, 0]))


def test_a_copy_is_a_snapshot():
    policy = constant([0, 0])
    old = copy.copy(policy)
    policy.weights = [[0], [50]]
    assert list(old.probs(0)) == [0.5, 0.5]


def test_a_result_too_large_for_memory_is_refused():
    policy = eligo.SoftmaxPolicy(Discrete(10**6), Discrete(4))
    with pytest.raises(MemoryError, match="result of shape"):
        policy.eligibility(np.zeros(10**6, int), np.zeros(10**6, int))
