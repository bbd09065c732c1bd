"""The observations over which a policy or a value function is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _memory
from eligo._checks import Floats
from eligo._ranges import Ranges
from eligo._spaces import Observations


@dataclass(frozen=True)
class Plane:
    observations: NDArray[Any]
    """`[columns, ...]` along a line, or `[rows, columns, ...]`."""
    axes: list[NDArray[Any]]
    """The places along x and, unless it is a line, along y."""
    names: list[str]
    is_grid: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes[::-1]))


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
    space: Observations,
    covered: Ranges | None,
    inputs: Sequence[int] | None,
    at: Any,
    low: ArrayLike | None,
    high: ArrayLike | None,
    points: int,
) -> Plane:
    points = _checks.integer("points", points, 2)
    given: Any = range(min(space.size, 2)) if inputs is None else inputs
    if _checks.any_array("inputs", given).shape not in ((1,), (2,)) or len(set(given)) < len(given):
        raise ValueError(f"inputs must be one or two different indices, got {_checks.show(inputs)}")
    chosen = [_checks.integer("inputs", index, 0, space.size - 1) for index in given]
    whole, ranges = space.counts > 0, covered or space
    least, most = np.where(whole, [space.low, space.high], [ranges.low, ranges.high])
    if at is None:
        middle = np.where(np.isfinite(least) & np.isfinite(most), [least, most], 0).mean(axis=0)
        at = np.clip(np.where(whole, np.floor(middle), middle), space.low, space.high)
        at = at.reshape(space.shape)
    held = _checks.reals("at", space.flatten(at) if space.nested else at)
    if held.shape != space.shape:
        raise ValueError(f"at must be an observation of shape {space.shape}, got {held.shape}")
    least, most = _ends("low", low, least[chosen]), _ends("high", high, most[chosen])
    if not (least < most).all():
        raise ValueError(f"low must be less than high, got low={least} and high={most}")
    counts = np.where(whole[chosen], most - least + 1, points)
    _memory.require(16 * counts.prod() * space.size, f"a picture of points={points:,}")
    axes: list[NDArray[Any]] = list(map(np.linspace, least, most, counts.astype(int)))
    rows = np.tile(held.ravel(), (*map(len, axes[::-1]), 1))
    rows[..., chosen] = np.stack(np.meshgrid(*axes), axis=-1)
    axes = [axis.astype(int) if whole[k] else axis for k, axis in zip(chosen, axes, strict=True)]
    names = [_name(space, index) for index in chosen]
    return Plane(rows.reshape(rows.shape[:-1] + space.shape), axes, names)


def _name(space: Observations, index: int) -> str:
    if not space.nested:
        return f"Input {index}"
    for leaf in space.leaves:
        if index < math.prod(leaf.shape):
            break
        index -= math.prod(leaf.shape)
    return f"obs{leaf.name}" + "".join(f"[{k}]" for k in np.unravel_index(index, leaf.shape))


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
