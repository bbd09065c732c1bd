"""Features that are learned."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks
from eligo._ranges import Ranges
from eligo._simd import core
from eligo._spaces import Observations
from eligo.features import _Scaled, _Setting

_MOST_LAYERS, _MOST_UNITS = 256, 2**16


@dataclass(frozen=True, init=False, repr=False, eq=False)
class MLP(_Scaled):
    """A multilayer perceptron with hidden layers of these sizes. The last one is the features.

    Each input's range is scaled to ±1, and is not clipped. Without `low` and `high`, a learner
    finds the ranges. A `Discrete` or `MultiDiscrete` number becomes a 1 among zeros.

    `weights` are flat: for each layer, a matrix of `[inputs + 1, outputs]` whose last row is the
    bias. Hidden layers start orthogonal, and the last one at 0.

    >>> MLP(64, 64, activation="relu")
    MLP(64, 64, activation='relu')
    """

    sizes: tuple[int, ...] = ()
    activation: str = field(default="tanh", kw_only=True)

    def __init__(
        self,
        *sizes: int,
        activation: Literal["tanh", "relu"] = "tanh",
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        if not 1 <= len(sizes) <= _MOST_LAYERS:
            raise ValueError(
                f"MLP needs the sizes of 1 to {_MOST_LAYERS} hidden layers, such as MLP(64, 64), "
                f"got {len(sizes)}"
            )
        self._set(
            sizes=tuple(_checks.integer("a layer's size", size, 1, _MOST_UNITS) for size in sizes),
            activation=_checks.choice("activation", activation, ("tanh", "relu")),
            low=low,
            high=high,
        )
        self.__post_init__()

    def _arguments(self) -> tuple[list[object], dict[str, object]]:
        return list(self.sizes), super()._arguments()[1]

    def _size(self, observations: Observations) -> int:
        return self._shape(observations, 1)[0]

    def _shape(self, observations: Observations, outputs: int) -> tuple[int, ...]:
        inputs = int(np.maximum(observations.categories, 1).sum())
        layers = itertools.pairwise((inputs, *self.sizes, outputs))
        return (sum((before + 1) * after for before, after in layers),)

    def _declared_ranges(self, observations: Observations) -> Ranges:
        """An input with no bounds is taken as it is."""
        bounded = np.isfinite(observations.high - observations.low)
        low, high = np.where(bounded, observations.low, -1), np.where(bounded, observations.high, 1)
        return Ranges(low, high, np.zeros(observations.size, bool))

    def _build(self, setting: _Setting) -> core.Basis:
        middle, gain, tail = setting.scaler().T
        return setting.kernels.flattened(
            np.stack([middle, np.where(tail < 0, gain, gain / (0.5 - tail)), tail], axis=1),
            setting.observations.categories,
            self.sizes,
            self.activation == "relu",
        )
