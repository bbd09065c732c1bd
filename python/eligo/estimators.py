"""Monte Carlo estimators from whole episodes: the policy gradient, and a policy's value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _fitting, _memory, _simd, _statistics
from eligo._checks import Floats
from eligo.batch import Array, Batch
from eligo.policies import ParametricPolicy, Policy
from eligo.values import ValueFunction

Baseline: TypeAlias = Literal["mean", "optimal"] | ValueFunction | ArrayLike | None

# In the orders of the core's enums.
_BASELINES = (None, "mean", "optimal", "given")
_IMPORTANCE = (None, "trajectory", "per-decision")


def policy_gradient(
    policy: Policy,
    batch: Batch,
    *,
    gamma: ArrayLike,
    causal: bool = True,
    baseline: Baseline = None,
    importance: Literal["trajectory", "per-decision"] | None = None,
    discount_gradient: bool = False,
    per_episode: bool = False,
) -> Array:
    """An estimate of ∇J from whole episodes, shaped like `policy.weights`.

    It is 0 for a run with no valid step, such as a stopped one.

    Args:
        causal: Whether ψ_t multiplies the return from step t, and not that of its whole episode.
        baseline: "mean" or "optimal", both from the other episodes; a `ValueFunction` that was
            fitted before this batch; or a number for each step.
        importance: For a batch made by another policy. "trajectory" is never causal.
        discount_gradient: Whether a causal estimate weights step t by γ^t, which makes it unbiased.
        per_episode: Gives each episode's term, on an axis after that of runs, and not their mean.
            A run with fewer episodes than another is padded with NaN.

    >>> import eligo
    >>> mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
    >>> policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, eligo.Constant())
    >>> batch = eligo.Collector(mdp, policy, seed=0).collect(episodes=400_000)
    >>> policy_gradient(policy, batch, gamma=1, baseline="mean").round().ravel()
    array([-2.,  2.], dtype=float32)
    >>> mdp.gradient(policy, gamma=1).ravel()
    array([-2.,  2.])
    """
    if isinstance(policy, Policy) and not isinstance(policy, ParametricPolicy):
        raise TypeError(f"policy must have a gradient, as a SoftmaxPolicy has, got {policy!r}")
    _checks.choice("importance", importance, _IMPORTANCE)
    causal = _checks.switch("causal", causal)
    if importance == "per-decision" and not causal:
        raise ValueError("importance='per-decision' is causal; with causal=False, use 'trajectory'")
    episodes = _whole(policy, batch, importance is not None)
    causal = causal and importance != "trajectory"
    how = _estimator(batch, policy.runs, gamma, causal, discount_gradient, importance, baseline)
    most = 0
    if _checks.switch("per_episode", per_episode):
        ends = (episodes.terminated | episodes.truncated) & episodes.valid
        most = max(1, int(ends.sum(axis=(-2, -1)).max()))
        _memory.require(8 * most * math.prod(policy._shape), f"the gradients of {most:,} episodes")
    views = episodes._views_for(policy)
    with policy._lock:
        terms = policy._home.encoding.kernels.policy_gradient(policy._applier, views, how, most)
    return terms.reshape(policy._shape[: bool(policy.runs)] + (most,) * per_episode + policy._each)


def monte_carlo_advantages(
    batch: Batch,
    *,
    gamma: ArrayLike,
    causal: bool = True,
    baseline: Baseline = None,
    discount_gradient: bool = False,
) -> Array:
    """The number that multiplies each step's ψ in `policy_gradient`, shaped like `batch.rewards`.

    The optimal baseline differs from weight to weight, and so has no such number.

    >>> batch = Batch([[0]] * 3, [[0]] * 3, rewards=[[1], [2], [7]], terminated=[[0], [1], [1]])
    >>> monte_carlo_advantages(batch, gamma=1, baseline="mean").ravel()
    array([-4.,  2.,  4.])
    """
    _fitting.require_batch(batch)
    if isinstance(baseline, str) and baseline == "optimal":
        raise ValueError("baseline='optimal' has one value per weight: use policy_gradient")
    episodes, runs = batch._end_to_end(), batch.runs
    causal = _checks.switch("causal", causal)
    how = _estimator(batch, runs, gamma, causal, discount_gradient, None, baseline)
    advantages = _simd.kernels(batch.rewards.dtype).advantages(episodes._views, how, runs or 1)
    *first, steps, envs = batch.rewards.shape
    return advantages.reshape(*first, envs, steps).swapaxes(-2, -1)


@dataclass(frozen=True)
class Estimate:
    """With runs, each field starts with an axis of them."""

    value: Any
    interval: Floats
    """The low and high ends of a 95% bootstrap interval over the episodes."""
    ess: Any
    """The effective sample size of the episodes' weights w: (Σ w)² / Σ w²."""


def off_policy_value(
    policy: Policy,
    batch: Batch,
    *,
    gamma: ArrayLike,
    importance: Literal["trajectory", "per-decision", "weighted"] = "per-decision",
) -> Estimate:
    """The expected discounted return of `policy`, from whole episodes of another policy.

    "trajectory" and "per-decision" are unbiased. "weighted" divides by the sum of the weights, and
    so stays among the returns that were seen. A run with no valid step, such as a stopped one, has
    a value of NaN.
    """
    _checks.choice("importance", importance, (*_IMPORTANCE[1:], "weighted"))
    views = _whole(policy, batch, True)._views_for(policy)
    gammas = _fitting.column("gamma", gamma, policy.runs, 1)
    with policy._lock:
        each_run = policy._home.encoding.kernels.weigh_episodes(policy._applier, views, gammas)
    rows = np.array([_estimate(each.reshape(-1, 3), importance) for each in each_run])
    rows = rows if policy.runs else rows[0]
    return Estimate(rows[..., 0][()], rows[..., 1:3], rows[..., 3][()])


def _estimate(episodes: Floats, importance: str) -> list[Any]:
    log_weights, returns, by_decision = episodes.T
    if not len(returns):
        return [np.nan, np.nan, np.nan, 0.0]
    top = log_weights.max()
    if top == -np.inf and importance == "weighted":
        raise ValueError("every episode of batch has an action that policy never takes")
    weights = np.exp(log_weights - top) if top > -np.inf else np.zeros(len(returns))
    ess = weights.sum() ** 2 / np.sum(weights**2) if weights.any() else 0.0
    if importance == "weighted":
        low, high = _statistics.interval(returns, log_weights)
        return [np.average(returns, weights=weights), low, high, ess]
    with np.errstate(all="ignore"):
        terms = by_decision if importance == "per-decision" else np.exp(log_weights) * returns
        if not np.isfinite(np.abs(terms).sum() * len(terms)):
            raise ValueError(
                "the importance weights overflow, as policy is too far from the one that made the "
                "batch: importance='weighted' stays finite"
            )
    return [terms.mean(), *_statistics.interval(terms), ess]


def _whole(policy: Policy, batch: Batch, off_policy: bool) -> Batch:
    if not isinstance(policy, Policy):
        raise TypeError(
            f"policy must be a SoftmaxPolicy or GaussianPolicy, got {_checks.show(policy)}"
        )
    _fitting.require_batch(batch)
    if off_policy and batch.log_probs is None:
        raise ValueError(
            "importance sampling needs the batch's log_probs, and it has none: "
            "Batch.from_rows takes probs="
        )
    if not batch.valid.any():
        raise ValueError("batch must have at least one episode, and has none")
    return batch._end_to_end()


def _estimator(
    batch: Batch,
    runs: int | None,
    gamma: ArrayLike,
    causal: bool,
    discount_gradient: bool,
    importance: str | None,
    baseline: Baseline,
) -> tuple[object, ...]:
    """The core's `EstimatorSettings`."""
    kind, given = baseline, None
    if isinstance(baseline, ValueFunction):
        if baseline.runs not in (None, runs):
            raise ValueError(f"baseline must have runs={runs} or None, got {baseline!r}")
        baseline = baseline(batch.obs, per_run=bool(batch.runs))
    if isinstance(baseline, str):
        _checks.choice("baseline", baseline, _BASELINES[1:3], ", a ValueFunction or an array")
    elif baseline is not None:
        given = batch._per_step("baseline", baseline, runs)
        if not isinstance(kind, ValueFunction):
            _checks.reals("baseline", np.where(batch._matrix(batch.valid), given, 0))
        kind = "given"
        if (envs := batch.rewards.shape[-1]) > 1:
            given = given.reshape(*given.shape[:-2], -1, envs).swapaxes(-2, -1).reshape(given.shape)
    return (
        _fitting.column("gamma", gamma, runs, 1),
        causal,
        _checks.switch("discount_gradient", discount_gradient),
        _IMPORTANCE.index(importance),
        _BASELINES.index(kind),
        given,
    )
