"""Value iteration with a fitted function in place of a table (CS285, lecture 7)."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _fitting, _regression
from eligo._checks import Floats
from eligo._fitting import DivergenceWarning
from eligo.batch import Array, Batch
from eligo.policies import Policy
from eligo.values import ActionValues, ValueFunction

# Values this many times the first targets have diverged: no discount short of 1 could give them.
_RUNAWAY = 1e12


class Iterations(NamedTuple):
    """How a fitted iteration went. With runs, each field starts with an axis of them."""

    changes: Floats
    """The most that each iteration moved a value of the data, `[iterations]`. NaN once diverged."""
    diverged: Any
    """Whether the values grew without bound, and were stopped."""


def fitted_q_iteration(
    q: ActionValues,
    batch: Batch,
    *,
    gamma: ArrayLike,
    iterations: int,
    policy: Policy | None = None,
) -> Iterations:
    """Fits `q`, in place and over and over, to r + γ·max q(S′, ·) on the batch's steps.

    With a `policy` it evaluates that one: the target has `q.under(policy, S′)` in place of the
    maximum. Either is clipped to what the batch's rewards could add up to, so that errors cannot
    feed on each other without bound. Linear features are fitted by least squares, tiles by a few
    rounds toward it, and a network by Adam.

    >>> import eligo, gymnasium
    >>> two = gymnasium.spaces.Discrete(2)
    >>> q = ActionValues(two, two)
    >>> steps = Batch([[0], [1]], [[1], [0]], [[0], [8]], [[1], [0]], terminated=[[0], [1]])
    >>> fitted_q_iteration(q, steps, gamma=0.5, iterations=3).changes
    array([8., 4., 0.])
    >>> q(0)
    array([0., 4.], dtype=float32)
    """
    if not isinstance(q, ActionValues):
        raise TypeError(f"q must be eligo.ActionValues, got {_checks.show(q)}")
    if policy is None and not q._actions.choices:
        raise TypeError(
            f"the maximum over actions needs discrete ones, got {q._actions.space!r}; "
            "with policy=, it evaluates that policy"
        )
    _fitting.require_batch(batch)
    if batch.next_obs is None:
        raise ValueError(
            "fitted_q_iteration needs the batch's next_obs, and it has none: "
            "give Batch.from_rows next_obs=, or drop_last=True"
        )
    if batch.masks is not None and batch.next_masks is None:
        raise ValueError("the batch has masks, so its targets need next_masks too")
    batch._views_for(q)
    gammas = _checks.per_run("gamma", gamma, q.runs, 0, 1).reshape((-1, 1, 1) if q.runs else ())
    how: dict[str, Any] = {"mask": batch.next_masks, "per_run": bool(batch.runs)}
    # What follows a termination is never used, and so may be anything.
    next_obs = batch.next_obs.astype(np.result_type(batch.obs, batch.next_obs), order="C")
    ended = np.flatnonzero(batch.terminated)
    rows = -1, *batch.obs.shape[batch.valid.ndim :]
    next_obs.reshape(rows)[ended] = batch.obs.reshape(rows).take(ended, axis=0)
    if batch.next_masks is not None:
        how["mask"] = batch.next_masks | batch.terminated[..., None]
    rewards = np.where(batch.valid, batch.rewards, 0.0)
    over: dict[str, Any] = {"axis": (-2, -1), "keepdims": True, "initial": 0}
    # What steps that each pay the least, or the most, can add up to.
    extremes = rewards.min(**over), rewards.max(**over)
    with np.errstate(divide="ignore", invalid="ignore"):
        least, most = (np.where(reward, reward / (1 - gammas), 0) for reward in extremes)

    def targets() -> Array:
        if policy is None:
            # NumPy is slow to reduce over a short last axis.
            values = np.moveaxis(q(next_obs, **how), -1, 0).copy()
            cuts = itertools.pairwise([0, *itertools.accumulate(q._actions.counts.tolist())])
            ahead = reduce(np.add, (values[first:last].max(axis=0) for first, last in cuts))
        else:
            ahead = q.under(policy, next_obs, **how)
        wanted: Array = ahead.clip(least, most)
        np.copyto(wanted, 0, where=batch.terminated)
        wanted *= gammas
        wanted += batch.rewards
        return wanted

    return iterate(q, batch, targets, iterations)


def iterate(
    function: ValueFunction | ActionValues,
    batch: Batch,
    targets: Callable[[], Array],
    iterations: int,
) -> Iterations:
    """Fits the function to `targets()` so many times. A run that diverges stays as it then is."""
    iterations = _checks.integer("iterations", iterations, 1, 10**7)
    inputs = (batch.obs, batch.actions) if isinstance(function, ActionValues) else (batch.obs,)
    fit = _regression.choose(function, batch, inputs)
    valid = True if batch.valid.all() else batch.valid

    def largest(numbers: Array) -> Array:
        return np.asarray(np.maximum.reduce(abs(numbers), (-2, -1), initial=0, where=valid))

    values = function(*inputs, per_run=bool(batch.runs))
    changes, limit = np.full((*values.shape[:-2], iterations), np.nan), None
    diverged = np.zeros(values.shape[:-2], bool)
    for iteration in range(iterations):
        wanted = targets()
        size = largest(wanted)
        limit = _RUNAWAY * size if limit is None else limit
        diverged |= ~(size <= limit)
        stopped = np.count_nonzero(diverged)
        fit(np.where(diverged[..., None, None], values, wanted) if stopped else wanted)
        if stopped == diverged.size:
            break
        values, before = function(*inputs, per_run=bool(batch.runs)), values
        changes[..., iteration] = np.where(diverged, np.nan, largest(values - before))
    if stopped:
        message = "the fitted values diverged and were stopped: try other features, or other data"
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return Iterations(changes, diverged[()])
