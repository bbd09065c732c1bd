"""Binds features to an observation space: their sizes, their ranges and their form in the core."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eligo import _checks, _memory, _simd, _stateful
from eligo._ranges import Ranges
from eligo._simd import core
from eligo._spaces import Observations
from eligo._stateful import State, Stateful
from eligo.features import MOST_FEATURES, Features, _Scaled, _Setting


def checked(name: str, features: object, observations: Observations, choices: int) -> Features:
    """Features that suit the observations, and that many actions (0: they must be x(s))."""
    if not isinstance(features, Features):
        raise TypeError(
            f"{name} must be features such as eligo.Tiles(8, 8) or eligo.Identity(), "
            f"got {_checks.show(features)}"
        )
    size = features._size(observations)
    _memory.require(16 * size, f"{name}={features!r} on {observations.size:,} inputs")
    if size > MOST_FEATURES:
        raise ValueError(f"{name} may be at most {MOST_FEATURES:,}, and {features!r} has {size:,}")
    actions = features._actions(observations)
    if actions and actions != choices:
        wanted = f"are for {choices} actions" if choices else "depend on the observation alone"
        raise ValueError(
            f"{name} must be features that {wanted}, got x(s, a) for {actions} actions"
        )
    return features


class Encoding(Stateful):
    """Some features over one observation space.

    `find` gives the ranges of the inputs, and is called at most once, if any features need it.
    With `recentre`, observations finer than float32 reach the core relative to the middle of their
    range.
    """

    def __init__(
        self,
        observations: Observations,
        all_features: Sequence[Features],
        dtype: np.dtype[Any],
        find: Callable[[], Ranges],
        recentre: bool,
    ) -> None:
        self.observations = observations
        self.dtype, self._recentre = dtype, recentre
        self.kernels = _simd.kernels(dtype)
        given = {f: f._given_ranges(observations) for f in all_features if isinstance(f, _Scaled)}
        self.found = find() if None in given.values() else None
        self.ranges: dict[Features, Ranges | None] = {f: r or self.found for f, r in given.items()}
        first = next(iter(self.ranges.values()), None)
        origin = np.zeros(observations.size)
        if recentre and first and observations.finer_than_float32:
            origin = first.middle
        origin = np.where(observations.counts, observations.low, origin)
        self._origin = origin if origin.any() else None
        self.inputs = core.Inputs(origin, observations.counts)
        self.bases = {
            f: f._build(_Setting(self.kernels, observations, origin, self.ranges.get(f)))
            for f in dict.fromkeys(all_features)
        }

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """Itself, as it never changes."""
        return self

    def _state_of(self, run: int | None) -> State:
        return {
            "observation_space": self.observations.space,
            "features": list(self.bases),
            "dtype": self.dtype.name,
            "found": self.found and dict(vars(self.found)),
            "recentre": self._recentre,
        }

    def __setstate__(self, state: State) -> None:
        observations, found = Observations(state["observation_space"]), state["found"]
        for features in state["features"]:
            checked("features", features, observations, features._actions(observations))

        def find() -> Ranges:
            low, high = (
                _checks.reals(end, _stateful.array(found, end, np.float64, observations.size))
                for end in ("low", "high")
            )
            return Ranges(low, high, _stateful.array(found, "soft", bool, observations.size))

        dtype = _checks.precision(state["dtype"])
        Encoding.__init__(self, observations, state["features"], dtype, find, state["recentre"])

    def decode(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """From rows of the core's inputs to rows of observations."""
        observations = inputs.astype(np.int64) if self.observations.discrete else inputs
        if self._origin is None:
            return observations
        return observations + self._origin.astype(
            np.int64 if self.observations.discrete else np.float64
        )
