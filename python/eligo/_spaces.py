"""What the core needs to know of Gymnasium's spaces."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from eligo._checks import Floats

# The core holds an index as a float32, which counts exactly up to here.
MOST_CHOICES = 2**24
# Bounds this large are somebody's way of writing infinity.
_UNBOUNDED = 1e15


def _check(name: str, space: object) -> None:
    if not isinstance(space, Box | Discrete):
        raise TypeError(
            f"{name} must be Discrete or Box, got {space!r}; "
            "a Gymnasium wrapper such as FlattenObservation can convert it"
        )
    if isinstance(space, Discrete) and space.n > MOST_CHOICES:
        raise ValueError(f"{name} may have at most {MOST_CHOICES:,} values, got {space!r}")
    if isinstance(space, Box) and 0 in space.shape:
        raise ValueError(f"{name} must not be empty, got {space!r}")


def _bounds(space: Space[Any]) -> tuple[Floats, Floats]:
    """Flat, and infinite where the space has no real bound."""
    if isinstance(space, Discrete):
        return np.array([float(space.start)]), np.array([float(space.start) + int(space.n) - 1])
    assert isinstance(space, Box)
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    return np.where(low > -_UNBOUNDED, low, -np.inf), np.where(high < _UNBOUNDED, high, np.inf)


class Observations:
    """An observation space, as a flat row of inputs."""

    def __init__(self, space: Space[Any]) -> None:
        _check("observation_space", space)
        self.space = space
        self.shape: tuple[int, ...] = space.shape or ()
        self.size = math.prod(self.shape)
        self.states = int(space.n) if isinstance(space, Discrete) else 0
        self.low, self.high = _bounds(space)


class Actions:
    """An action space: a choice among `choices`, or else a flat row of real numbers."""

    def __init__(self, space: Space[Any]) -> None:
        _check("action_space", space)
        assert space.dtype is not None
        if isinstance(space, Box) and space.dtype.kind != "f":
            raise TypeError(f"a Box action_space must hold floats, got {space!r}; use Discrete")
        self.space = space
        self.dtype = space.dtype
        self.shape: tuple[int, ...] = space.shape or ()
        self.size = math.prod(self.shape)
        self.choices = int(space.n) if isinstance(space, Discrete) else 0
        self.first = int(space.start) if isinstance(space, Discrete) else None
        self.low, self.high = _bounds(space)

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
