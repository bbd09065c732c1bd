"""Value iteration with a fitted function in place of a table (CS285, lecture 7)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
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
    ended = batch.terminated.reshape(
        batch.terminated.shape + (1,) * (batch.obs.ndim - batch.valid.ndim)
    )
    next_obs = np.where(ended, batch.obs, batch.next_obs)
    if batch.next_masks is not None:
        how["mask"] = batch.next_masks | batch.terminated[..., None]
    rewards = np.where(batch.valid, batch.rewards, 0.0)
    least, most = (
        sign * _most_return((sign * rewards).max(axis=(-2, -1), keepdims=True), gammas)
        for sign in (-1, 1)
    )

    def targets() -> Array:
        if policy is None:
            parts = np.split(q(next_obs, **how), np.cumsum(q._actions.counts)[:-1], axis=-1)
            ahead = np.sum([part.max(axis=-1) for part in parts], axis=0)
        else:
            ahead = q.under(policy, next_obs, **how)
        return batch.rewards + gammas * np.where(batch.terminated, 0, ahead.clip(least, most))

    return iterate(q, batch, targets, iterations)


def _most_return(reward: Array, gamma: Array) -> Array:
    """What steps that each pay at most this reward can add up to."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(reward > 0, reward / (1 - gamma), 0)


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

    def largest(numbers: Array) -> Array:
        return np.asarray(np.where(batch.valid, abs(numbers), 0).max(axis=(-2, -1), initial=0))

    values = function(*inputs, per_run=bool(batch.runs))
    changes: list[Array] = []
    limit = None
    diverged = np.zeros(values.shape[:-2], bool)
    while len(changes) < iterations and not diverged.all():
        wanted = targets()
        limit = _RUNAWAY * largest(wanted) if limit is None else limit
        diverged |= ~(largest(wanted) <= limit)
        fit(np.where(diverged[..., None, None], values, wanted))
        values, before = function(*inputs, per_run=bool(batch.runs)), values
        changes.append(np.where(diverged, np.nan, largest(values - before)))
    if diverged.any():
        message = "the fitted values diverged and were stopped: try other features, or other data"
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    changes += [np.full(diverged.shape, np.nan)] * (iterations - len(changes))
    return Iterations(np.stack(changes, axis=-1).astype(np.float64), diverged[()])
