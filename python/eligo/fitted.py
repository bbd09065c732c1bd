"""Value iteration with a fitted function in place of a table (CS285, lecture 7)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _fitting
from eligo._checks import Floats
from eligo._fitting import DivergenceWarning
from eligo.batch import Array, Batch
from eligo.features import Tiles
from eligo.network import MLP
from eligo.optimizers import Adam
from eligo.policies import Policy
from eligo.values import ActionValues, ValueFunction

# A network takes at least this many steps toward each iteration's targets.
_NETWORK_STEPS = 256
_TILE_ROUNDS = 4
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
    maximum. Linear features are fitted by least squares, tiles by a few rounds toward it, and a
    network by Adam.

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
    if batch.next_masks is not None:
        how["mask"] = batch.next_masks | batch.terminated[..., None]

    def targets() -> Array:
        if policy is None:
            starts = np.cumsum(q._actions.counts) - q._actions.counts
            ahead = np.maximum.reduceat(q(batch.next_obs, **how), starts, axis=-1).sum(axis=-1)
        else:
            ahead = q.under(policy, batch.next_obs, **how)
        return batch.rewards + gammas * np.where(batch.terminated, 0, ahead)

    return iterate(q, batch, targets, iterations)


def _regression(
    function: Any, batch: Batch, inputs: tuple[Array, ...]
) -> Callable[[Array], object]:
    """How the function is fitted to one iteration's targets."""
    features, rows = function._features, batch.valid.shape[-2] * batch.valid.shape[-1]
    if isinstance(features, MLP):
        minibatch = min(rows, 64)
        epochs, optimizer = -(-_NETWORK_STEPS // max(1, rows // minibatch)), Adam()
        return lambda targets: function.fit(batch, targets, optimizer, epochs, minibatch)
    if not isinstance(features, Tiles) or not (
        function._actions is None or function._actions.single
    ):
        return lambda targets: function.fit(batch, targets)

    # Exact least squares gives a tile that few steps touch a huge weight, and the maximum finds it.
    # Moving each tile by the mean error of its steps tends to the same fit, but gently.
    per_run = bool(function.runs)
    each = [function.runs] if per_run and not batch.runs else []
    every: Any = [np.broadcast_to(x, (*each, *x.shape)) for x in (*inputs, batch.valid)]
    share = 1 / (features.tilings * np.maximum(function.gradient(*every, per_run=per_run), 1))

    def by_tiles(targets: Array) -> None:
        for _ in range(_TILE_ROUNDS):
            errors = np.where(every[-1], targets - function(*every[:-1], per_run=per_run), 0)
            sums = function.gradient(*every[:-1], errors, per_run=per_run)
            function.weights = function.weights + share * sums

    return by_tiles


def iterate(
    function: ValueFunction | ActionValues,
    batch: Batch,
    targets: Callable[[], Array],
    iterations: int,
) -> Iterations:
    """Fits the function to `targets()` so many times. A run that diverges stays as it then is."""
    iterations = _checks.integer("iterations", iterations, 1, 10**7)
    inputs = (batch.obs, batch.actions) if isinstance(function, ActionValues) else (batch.obs,)
    fit = _regression(function, batch, inputs)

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
