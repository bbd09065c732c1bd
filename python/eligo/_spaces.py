"""What the core needs to know of Gymnasium's spaces."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from numpy.typing import NDArray

from eligo import _checks
from eligo._checks import Floats

# The core holds an index as a float32, which counts exactly up to here.
MOST_CHOICES = 2**24
# A discrete value reaches the core as a float64, which is exact up to twice this.
_MOST_START = 2**52
# Bounds this large are somebody's way of writing infinity.
_UNBOUNDED = 1e15


_ARRAYS = (Box, Discrete, MultiDiscrete, MultiBinary)


def _describe(name: str, space: Space[Any]) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """For each number of an array: its bounds, infinite where it has no real one, and the count of
    its values, or 0 if it is real."""
    if 0 in (space.shape or ()):
        raise ValueError(f"{name} must not be empty, got {space!r}")
    if isinstance(space, Box):
        with np.errstate(over="ignore"):  # a long double's largest is no bound either
            low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
        low[low <= -_UNBOUNDED], high[high >= _UNBOUNDED] = -np.inf, np.inf
        return low, high, np.zeros(len(low), np.int64)
    if isinstance(space, MultiBinary):
        space = MultiDiscrete(np.full(space.shape, 2))
    assert isinstance(space, Discrete | MultiDiscrete)
    counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).astype(np.int64)
    if counts.max() > MOST_CHOICES:
        raise ValueError(f"{name} may have at most {MOST_CHOICES:,} values, got {space!r}")
    low = np.ravel(space.start).astype(np.float64)
    if abs(low).max() > _MOST_START:
        raise ValueError(f"{name} must start within ±2**52, got {space!r}")
    return low, low + counts - 1, counts


@dataclass(frozen=True)
class Leaf:
    """One array within an observation. Each step of the path to it is a key, or a function."""

    space: Space[Any]
    path: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()

    @property
    def name(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path if not callable(key))


def _leaves(space: object, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, _ARRAYS):
        yield Leaf(space, path)
    elif isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _leaves(space[key], (*path, key))  # type: ignore[index]
    elif isinstance(space, spaces.Text | spaces.OneOf) and space.is_np_flattenable:
        yield Leaf(spaces.flatten_space(space), (*path, partial(spaces.flatten, space)))
    else:
        raise TypeError(
            "observation_space must be a Gymnasium space that can be flattened to a fixed number "
            f"of inputs, but {space!r} cannot; an ObservationWrapper can convert it"
        )


class Observations:
    """An observation space, as a flat row of inputs. A discrete input is one number, its value."""

    def __init__(self, space: Space[Any]) -> None:
        self.space, self.leaves = space, list(_leaves(space))
        described = [_describe("observation_space", leaf.space) for leaf in self.leaves]
        self.low, self.high, self.counts = map(np.concatenate, zip(*described, strict=True))
        self.size = len(self.low)
        binary = [
            np.full(len(low), isinstance(leaf.space, MultiBinary))
            for leaf, (low, _, _) in zip(self.leaves, described, strict=True)
        ]
        self.categories = np.where(np.concatenate(binary), 0, self.counts)
        """The same as `counts`, for the inputs that Gymnasium flattens to a 1 among zeros."""
        self.nested = not isinstance(space, _ARRAYS)
        self.shape = (self.size,) if self.nested else self.leaves[0].shape
        self.discrete = bool(self.counts.all())
        self.states = int(space.n) if isinstance(space, Discrete) else 0
        boxes = [leaf.space for leaf in self.leaves if isinstance(leaf.space, Box)]
        self.finer_than_float32 = any(box.dtype != np.float32 for box in boxes)

    def flatten(self, obs: Any) -> Any:
        """A nested observation as a row. A batch is a list of them, or one whose arrays have more
        axes in front, as a vector environment gives. Rows stay as they are."""
        keyed = isinstance(self.space, spaces.Dict)
        if isinstance(obs, list) and obs and (keyed or isinstance(obs[0], tuple | str)):
            return [self.flatten(each) for each in obs]
        if not isinstance(obs, Mapping | tuple | str):
            return obs
        arrays = [self._part(obs, leaf) for leaf in self.leaves]
        if len(batches := {array.shape[:-1] for array in arrays}) > 1:
            raise ValueError(f"the parts of obs must have one batch shape, got {sorted(batches)}")
        return np.concatenate(arrays, axis=-1)

    def _part(self, obs: Any, leaf: Leaf) -> NDArray[Any]:
        part = obs
        try:
            for key in leaf.path:
                part = key(part) if callable(key) else part[key]
        except (LookupError, TypeError):
            raise ValueError(f"obs must have a part {leaf.name}, got {_checks.show(obs)}") from None
        array = _checks.real_array(f"obs{leaf.name}", part)
        batch = array.shape[: max(0, array.ndim - len(leaf.shape))]
        if array.shape != batch + leaf.shape:
            raise ValueError(f"obs{leaf.name} must end in shape {leaf.shape}, got {array.shape}")
        return array.reshape(*batch, math.prod(leaf.shape))


class Actions:
    """An action space, as a flat row of parts: either all real, or each a choice among `counts`."""

    def __init__(self, space: Space[Any]) -> None:
        if not isinstance(space, _ARRAYS):
            raise TypeError(
                f"action_space must be Discrete, MultiDiscrete, MultiBinary or Box, got {space!r}; "
                "an ActionWrapper can convert it"
            )
        assert space.dtype is not None
        if isinstance(space, Box) and space.dtype.kind != "f":
            raise TypeError(
                f"a Box action_space must hold floats, got {space!r}; use Discrete or MultiDiscrete"
            )
        self.space: Space[Any] = space
        self.dtype = space.dtype
        self.shape: tuple[int, ...] = space.shape or ()
        self.size = math.prod(self.shape)
        self.low, self.high, self.counts = _describe("action_space", space)
        self.choices = int(self.counts.sum())
        """Of all the parts together."""
        self.single = self.choices if isinstance(space, Discrete) else 0
        """The same if the space is `Discrete`, and otherwise 0."""
        self.first = self.low.astype(np.int64) if self.choices and self.low.any() else None
        """Each part's first choice, unless all are 0."""

    def bounds(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """In the shape and dtype of an action."""
        return (
            self.low.reshape(self.shape).astype(self.dtype),
            self.high.reshape(self.shape).astype(self.dtype),
        )

    def ranges(self) -> Floats:
        """For each part: centre, radius, low, high. Bounded parts are scaled to ±1."""
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        centre = np.clip((low + high) / 2, self.low, self.high)
        radius = np.where(high > low, (high - low) / 2, 1)
        return np.stack([centre, radius, self.low, self.high], axis=1)
