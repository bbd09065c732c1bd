"""The observations over which a policy or a value function is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _memory
from eligo._checks import Floats
from eligo._encoding import Encoding
from eligo._spaces import Observations


@dataclass(frozen=True)
class Plane:
    observations: NDArray[Any]
    """`[columns, ...]` along a line, or `[rows, columns, ...]`."""
    axes: list[NDArray[Any]]
    """The places along x and, unless it is a line, along y."""
    names: list[str]
    is_grid: bool = False


def of_states(observations: Observations, grid: ArrayLike | None) -> Plane:
    first, count = int(observations.low[0]), observations.states
    states = first + np.arange(count)
    if grid is None:
        return Plane(states, [states], ["State"])
    given = _checks.real_array("grid", grid)
    whole = given.dtype.kind in "iu" and given.size
    if whole and given.shape == (2,) and given.min() > 0 and given.prod() == count:
        given = states.reshape(given)
    elif not (whole and given.ndim == 2 and np.isin(given, states).all()):
        raise ValueError(
            f"grid must be (rows, columns) for all {count:,} states, or a matrix of states from "
            f"{first} to {states[-1]}, got {_checks.show(grid)}"
        )
    return Plane(given, [np.arange(size) for size in given.shape[::-1]], ["Column", "Row"], True)


def of_inputs(
    encoding: Encoding,
    inputs: Sequence[int] | None,
    at: ArrayLike | None,
    low: ArrayLike | None,
    high: ArrayLike | None,
    points: int,
) -> Plane:
    space, points = encoding.observations, _checks.integer("points", points, 2)
    given: Any = range(min(space.size, 2)) if inputs is None else inputs
    if np.shape(given) not in ((1,), (2,)) or len(set(given)) < len(given):
        raise ValueError(f"inputs must be one or two different indices, got {_checks.show(inputs)}")
    chosen = [_checks.integer("inputs", index, 0, space.size - 1) for index in given]
    ranges = next(iter(encoding.ranges.values()), None) or space
    bounded = np.isfinite(ranges.low) & np.isfinite(ranges.high)
    if at is None:
        ends = np.where(bounded, [ranges.low, ranges.high], 0)
        at = np.clip(ends.mean(axis=0), space.low, space.high).reshape(space.shape)
    held = _checks.reals("at", at)
    if held.shape != space.shape:
        raise ValueError(f"at must be an observation of shape {space.shape}, got {held.shape}")
    least, most = _ends("low", low, ranges.low[chosen]), _ends("high", high, ranges.high[chosen])
    if not (least < most).all():
        raise ValueError(f"low must be less than high, got low={least} and high={most}")
    _memory.require(16 * points ** len(chosen) * space.size, f"a picture of points={points:,}")
    axes = list(np.linspace(least, most, points).T)
    rows = np.tile(held.ravel(), (points,) * len(chosen) + (1,))
    rows[..., chosen] = np.stack(np.meshgrid(*axes), axis=-1)
    return Plane(rows.reshape(rows.shape[:-1] + space.shape), axes, [f"Input {k}" for k in chosen])


def _ends(name: str, given: ArrayLike | None, known: Floats) -> Floats:
    if given is None and not np.isfinite(known).all():
        raise ValueError(
            f"an input has no bound, so give {name}=, with a number for each one drawn"
        )
    ends = _checks.reals(name, known if given is None else given)
    if ends.shape not in ((), known.shape):
        raise ValueError(
            f"{name} must be a number, or one for each of the {len(known)} inputs drawn, "
            f"got shape {ends.shape}"
        )
    return np.broadcast_to(ends, known.shape)
