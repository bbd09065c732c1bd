"""How a function is fitted to the targets of one iteration."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from eligo import _ranges
from eligo._least_squares import LeastSquares
from eligo._spaces import Actions
from eligo.batch import Array, Batch
from eligo.features import Tiles, _Scaled
from eligo.network import MLP
from eligo.optimizers import Adam

Fit: TypeAlias = Callable[[Array], object]

_NETWORK_STEPS, _MINIBATCH, _TILE_ROUNDS = 256, 64, 4


def choose(function: Any, batch: Batch, inputs: tuple[Array, ...]) -> Fit:
    if isinstance(function._features, _Scaled) and function._features.low is None:
        _require_scaled(function, batch)
    if isinstance(function._features, MLP):
        return _by_adam(function, batch)
    if isinstance(function._features, Tiles):
        return _by_tiles(function, batch, inputs)
    return LeastSquares(function, batch)


def _require_scaled(function: Any, batch: Batch) -> None:
    """Features cannot tell apart inputs that fill a sliver of bounds that are far too wide. A
    network takes an input with no bounds as it is, and cannot learn from one far from ±1."""
    encoding, features = function._home.encoding, function._features
    observations, ranges = encoding.observations, encoding.ranges[features]
    seen = batch.obs[batch.valid].reshape(-1, observations.size).astype(np.float64)
    if not seen.size:
        return
    least, most = seen.min(axis=0), seen.max(axis=0)
    span, size = most - least, np.maximum(-least, most)
    unbounded = np.isinf(observations.high - observations.low)
    sliver = (span > 1e-9 * size) & (span < (ranges.high - ranges.low) / 100)
    sliver &= (_ranges.reach(observations) == 0) & (observations.counts == 0)
    if (unsuited := (sliver | (unbounded & (size > 50))) & ~ranges.soft).any():
        i = unsuited.argmax()
        bounds = f"the bounds {ranges.low[i]:g} and {ranges.high[i]:g}"
        raise ValueError(
            f"input {i} has {'no bounds' if unbounded[i] else bounds}, and runs from {least[i]:g} "
            f"to {most[i]:g} in the batch: give {features!r} low= and high=, such as each input's "
            "least and greatest"
        )


def _by_adam(function: Any, batch: Batch) -> Fit:
    """Each run takes as many whole epochs as give it enough steps."""
    counts, optimizer = batch.valid.sum(axis=(-2, -1), keepdims=True), Adam()
    epochs = -(-_NETWORK_STEPS // np.maximum(counts // _MINIBATCH, 1))
    fields = {field.name: getattr(batch, field.name) for field in dataclasses.fields(batch)}
    groups = {
        count: Batch._trusted(**fields | {"valid": batch.valid & (epochs == count)})
        for count in np.unique(epochs).tolist()
    }
    minibatch = min(batch.valid.shape[-2] * batch.valid.shape[-1], _MINIBATCH)
    return lambda targets: [
        function.fit(some, targets, optimizer, count, minibatch) for count, some in groups.items()
    ]


def _by_tiles(function: Any, batch: Batch, inputs: tuple[Array, ...]) -> Fit:
    """Exact least squares gives a tile that few steps touch a huge weight, and the maximum finds
    it. Moving each tile by the mean error of its steps tends to the same fit, but gently."""
    per_run, actions = bool(function.runs), function._actions
    each = [function.runs] if per_run and not batch.runs else []
    *given, valid = (np.broadcast_to(x, (*each, *x.shape)) for x in (*inputs, batch.valid))

    def summed(scale: Array) -> Array:
        sums: Array = function.gradient(*given, scale, per_run=per_run)
        return sums

    tilings = function._features.tilings
    if actions and not actions.choices:
        step = _quadratic_step(summed, valid, actions, given[1], tilings)
    else:
        counts = np.maximum(summed(valid).astype(np.float64), 1)
        step = partial(np.multiply, 1 / (tilings * (actions.size if actions else 1) * counts))

    def fit(targets: Array) -> None:
        for _ in range(_TILE_ROUNDS):
            errors = np.where(valid, targets - function(*given, per_run=per_run), 0)
            function.weights = function.weights + step(summed(errors))

    return fit


def _quadratic_step(
    summed: Callable[[Array], Array], valid: Array, actions: Actions, taken: Array, tilings: int
) -> Callable[[Array], Array]:
    """From each weight's Σ error·x to its change. The terms in the action move about their means in
    the tile. They then leave its level alone, which can take a whole step however many they are."""
    # Each weight's Σ x² over the steps, which for an x of 1 is their count.
    squares = summed(valid).astype(np.float64)
    totals = squares[..., 1:, :].copy()
    means = totals / np.maximum(squares[..., :1, :], 1)
    centre, radius, low, high = actions.ranges().T
    u = (taken.reshape(*valid.shape, -1).clip(low, high) - centre) / radius
    for i in range(parts := actions.size):
        sums = summed(valid * u[..., i] ** 2)
        squares[..., [1 + i, 1 + parts + i], :] = sums[..., [0, 1 + parts + i], :]
    plain = squares[..., 1:, :]
    # A spread far below the sum of squares is lost in its rounding.
    plain[:] = 2 * parts * np.maximum(plain - means * totals, 1 + 1e-4 * plain)
    share = 1 / (tilings * np.maximum(squares, 1))

    def step(sums: Array) -> Array:
        sums[..., 1:, :] -= means * sums[..., :1, :]
        change: Array = share * sums
        change[..., 0, :] -= (means * change[..., 1:, :]).sum(axis=-2)
        return change

    return step
