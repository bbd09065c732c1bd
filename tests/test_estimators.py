"""The Monte Carlo estimators, against their formulas and against exact gradients."""

import copy
import dataclasses

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.batch import episode_terms
from toys import random_mdp

GAMMA = 0.8


def setting(seed, runs=None, off_policy=False, episodes=3, features=None):
    """A model, a policy, and a batch from that policy or from one near it."""
    mdp, rng = eligo.FiniteMDP(*random_mdp(seed)), np.random.default_rng(seed)
    spaces = mdp.observation_space, mdp.action_space
    policy = eligo.SoftmaxPolicy(*spaces, features, dtype="float64")
    behaviour = eligo.SoftmaxPolicy(*spaces, features, runs=runs, dtype="float64")
    policy.weights = rng.normal(size=policy.weights.shape) / 2
    behaviour.weights = policy.weights + off_policy * rng.normal(size=policy.weights.shape) / 3
    batch = eligo.Collector(mdp, behaviour, seed=seed).collect(episodes=episodes)
    behaviour.weights = policy.weights
    return mdp, policy, behaviour, batch


def by_reference(policy, batch, run=(), values=None, **how):
    valid = batch.valid[run]
    obs, actions = batch.obs[run][valid], batch.actions[run][valid]
    cuts = np.flatnonzero(batch.terminated[run][valid])[:-1] + 1
    ratios = np.exp(policy.log_prob(obs, actions) - batch.log_probs[run][valid])
    columns = (
        policy.eligibility(obs, actions).reshape(len(obs), -1),
        batch.rewards[run][valid],
        ratios,
    )
    if values is not None:
        how["baseline"] = np.split(values[run][valid], cuts)
    return episode_terms(*(np.split(column, cuts) for column in columns), GAMMA, **how)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    episodes=st.sampled_from([1, 2, 9]),
    form=st.sampled_from(
        [(False, None), (True, None), (True, "trajectory"), (True, "per-decision")]
    ),
    baseline=st.sampled_from([None, "mean", "optimal", "value"]),
    discounted=st.booleans(),
    basis=st.integers(0, 3),
)
def test_each_estimator_is_its_formula(seed, episodes, form, baseline, discounted, basis):
    table = eligo.Table(np.random.default_rng(0).normal(size=(4, 3, 5)))
    features = [eligo.OneHot(), eligo.Identity(), eligo.RBF(17), table][basis]
    mdp, policy, _, batch = setting(seed, None, True, episodes, features)
    value = eligo.ValueFunction(mdp.observation_space, dtype="float64")
    value.weights = [3, -1, 2, 0]
    how = {"causal": form[0], "importance": form[1], "baseline": baseline}
    values = value(batch.obs) if baseline == "value" else None
    expected = by_reference(policy, batch, values=values, discounted=discounted, **how)
    how |= {"gamma": GAMMA, "discount_gradient": discounted} | (
        {} if values is None else {"baseline": value}
    )
    each = eligo.policy_gradient(policy, batch, per_episode=True, **how)
    assert np.allclose(each.reshape(episodes, -1), expected, rtol=0, atol=1e-9)
    assert np.allclose(
        eligo.policy_gradient(policy, batch, **how), each.mean(axis=0), rtol=0, atol=1e-12
    )


def standard_errors_off(estimates, truth):
    estimates, truth = estimates.reshape(len(estimates), -1), truth.ravel()
    errors = estimates.std(axis=0) / np.sqrt(len(estimates))
    return np.max(np.abs(estimates.mean(axis=0) - truth) / np.maximum(errors, 1e-12))


FORMS = [{"causal": False}, {}, {"importance": "trajectory"}, {"importance": "per-decision"}]


@pytest.mark.parametrize("baseline", [None, "mean", "optimal", "value"])
@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize(("seed", "episodes"), [(0, 2), (1, 3)])
def test_unbiased_within_4_standard_errors(seed, episodes, form, baseline):
    mdp, policy, many, batch = setting(seed, 20_000, "importance" in form, episodes)
    if baseline == "value":
        baseline = eligo.ValueFunction(mdp.observation_space)
        baseline.weights = mdp.state_values(policy, GAMMA) + 1
    how = {"gamma": GAMMA, "baseline": baseline, "discount_gradient": True, **form}
    assert (
        standard_errors_off(eligo.policy_gradient(many, batch, **how), mdp.gradient(policy, GAMMA))
        < 4
    )


@pytest.mark.parametrize(
    "slip",
    [
        {"causal": False, "slip": "sum"},
        {"baseline": "mean", "slip": "itself"},
        {"baseline": "optimal", "slip": "itself"},
        {"importance": "per-decision", "slip": "twice"},
        {"discounted": False},
        {"fitted_to_the_batch": True},
    ],
    ids=str,
)
def test_the_same_check_fails_for_each_common_slip(slip):
    mdp, policy, many, batch = setting(0, 20_000, "importance" in slip, 2)
    how, values = {"discounted": True, **slip}, None
    if how.pop("fitted_to_the_batch", False):
        returns = eligo.discounted_returns(
            batch.rewards, gamma=GAMMA, terminated=batch.terminated, axis=1
        )
        visits = (batch.obs[..., None] == np.arange(4)) & batch.valid[..., None]
        means = (visits * returns[..., None]).sum(1, keepdims=True) / np.maximum(
            visits.sum(1, keepdims=True), 1
        )
        values = (visits * means).sum(-1)
    estimates = [
        by_reference(policy, batch, k, values, **how).mean(axis=0) for k in range(many.runs)
    ]
    assert standard_errors_off(np.array(estimates), mdp.gradient(policy, GAMMA)) > 4


@pytest.mark.parametrize("importance", ["trajectory", "per-decision", "weighted"])
def test_off_policy_values_are_within_4_standard_errors(importance):
    mdp, policy, _, batch = setting(3, None, True, 50_000)
    estimate = eligo.off_policy_value(policy, batch, gamma=GAMMA, importance=importance)
    low, high = estimate.interval
    assert abs(estimate.value - mdp.performance(policy, GAMMA)) < 4 * (high - low) / 3.92
    assert 1000 < estimate.ess < 50_000


def test_the_runs_of_a_policy_can_share_one_batch():
    mdp, one, _, batch = setting(0, None, True, 50)
    many = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, runs=19, dtype="float64")
    many.weights = one.weights
    for call in (
        lambda p: eligo.policy_gradient(p, batch, gamma=1, baseline="mean"),
        lambda p: eligo.off_policy_value(p, batch, gamma=1).value,
        lambda p: p.ascend(batch, batch.rewards, eligo.SGD(1), clip=0.2) and p.weights,
    ):
        assert (call(many) == call(one)).all()


def test_padded_episodes_may_lie_in_columns():
    policy = eligo.SoftmaxPolicy(Discrete(2, start=1), Discrete(2), dtype="float64")
    ends, valid = [[1, 0], [0, 1]], [[1, 1], [0, 1]]
    batch = eligo.Batch(
        [[1, 1], [0, 2]], [[1, 1], [9, 0]], [[2, 1], [np.nan, 3]], None, ends, valid=valid
    )
    advantages = eligo.monte_carlo_advantages(batch, gamma=1, baseline=[[1, 1], [np.nan, 1]])
    assert advantages.tolist() == [[1, 3], [0, 2]]
    value = eligo.ValueFunction(Discrete(2, start=1))
    gradient = eligo.policy_gradient(policy, batch, gamma=1, baseline=value)
    assert gradient.tolist() == [[-1.5, 0.75], [1.5, -0.75]]
    with pytest.raises(ValueError, match="cut off"):
        policy.ascend(dataclasses.replace(batch, start_steps=7), 1, eligo.SGD(1), per_episode=True)


def bandit(steps, probability, preferences=(0, 0)):
    policy = eligo.SoftmaxPolicy(Discrete(1), Discrete(2), dtype="float64")
    policy.weights = np.reshape(preferences, (2, 1))
    zeros, ends = (
        np.zeros((steps, 1), int),
        np.arange(steps)[:, None] % (steps // 2) == steps // 2 - 1,
    )
    with np.errstate(divide="ignore"):
        log_probs = np.log(zeros + probability)
    return policy, eligo.Batch(zeros, zeros, ends * [[5.0]], terminated=ends, log_probs=log_probs)


def test_weights_that_overflow_give_a_finite_weighted_estimate_or_an_error():
    policy, batch = bandit(2000, 1 / 6)
    estimate = eligo.off_policy_value(policy, batch, gamma=1, importance="weighted")
    assert (estimate.value, estimate.ess, *estimate.interval) == pytest.approx([5, 2, 5, 5])
    for call in (eligo.off_policy_value, eligo.policy_gradient):
        for importance in ("trajectory", "per-decision"):
            with pytest.raises(ValueError, match="importance weights overflow"):
                call(policy, batch, gamma=1, importance=importance)


@pytest.mark.parametrize("call", [eligo.off_policy_value, eligo.policy_gradient])
def test_a_wrong_batch_is_told_why(call):
    policy, batch = bandit(4, 0.5)
    collector = eligo.Collector(
        "eligo/ShortCorridor-v0", eligo.SoftmaxPolicy(Discrete(4), Discrete(2))
    )
    for given_policy, wrong, message in [
        (policy, bandit(4, 0)[1], "behaviour probability"),
        (policy, dataclasses.replace(batch, log_probs=None), "log_probs"),
        (policy, dataclasses.replace(batch, terminated=[[0], [1], [0], [0]]), "cut off"),
        (collector.policy, collector.collect(steps=2), "cut off"),
        (policy, dataclasses.replace(batch, obs=np.zeros((4, 1, 2))), r"batch.obs must have shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(given_policy, wrong, gamma=1, importance="trajectory")


def test_whole_episodes_may_also_lie_side_by_side():
    policy = eligo.ActorCritic("MountainCar-v0", features=eligo.Identity(), dtype="float64").actor
    limit = {"max_episode_steps": 3}
    batch = eligo.Collector(
        "MountainCar-v0", copy.copy(policy), num_envs=4, env_kwargs=limit
    ).collect(6)
    baseline = np.arange(24.0).reshape(6, 4)
    advantages = eligo.monte_carlo_advantages(batch, gamma=1, baseline=baseline)
    assert np.array_equal(advantages, batch.episode_steps - 3 - baseline)
    gradient = eligo.policy_gradient(policy, batch, gamma=1, baseline=baseline)
    assert np.allclose(gradient, policy.gradient(batch.obs, batch.actions, advantages) / 8)
