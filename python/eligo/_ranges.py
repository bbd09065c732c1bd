"""The range of each input, for the bases that scale theirs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eligo._checks import Floats
from eligo._spaces import Observations

# The share of the unit interval, at each end, that is kept for values beyond a found range.
TAIL = 0.1
# Declared bounds are believed unless they are this many times wider than what random actions reach.
FAR_TOO_WIDE = 4.0
# An input that never moved says nothing of its scale. Its bounds are believed if they are of an
# everyday width. Otherwise it gets a logarithmic scale, from this far off its value to the inverse.
_EVERYDAY, _FINEST = 1000.0, 1e-6


@dataclass(frozen=True)
class Ranges:
    low: Floats
    high: Floats
    soft: NDArray[np.bool_]
    """Where values beyond the range are squeezed in at its ends, and not clipped. A soft range of
    no width stands for the logarithmic scale."""

    @property
    def middle(self) -> Floats:
        return self.low / 2 + self.high / 2

    def for_core(self, origin: Floats) -> Floats:
        """For each input: middle, gain, tail. An input with no range has no gain, and one on the
        logarithmic scale has a negative tail."""
        tail = np.where(self.soft, TAIL, 0.0)
        radius = self.high / 2 - self.low / 2
        if ((radius > 1e30) | ((radius > 0) & (radius < 1e-30))).any():
            raise ValueError(
                "each input's range must be 0, or between 1e-30 and 1e30 wide, "
                f"got low={self.low}, high={self.high}"
            )
        gain = np.divide(0.5 - tail, radius, out=np.zeros_like(radius), where=radius > 0)
        unknown = self.soft & (radius == 0)
        gain[unknown], tail[unknown] = 1 / _FINEST, 0.25 / np.log(_FINEST)
        return np.stack([self.middle - origin, gain, tail], axis=1)


def declared(observations: Observations) -> Ranges:
    if not np.isfinite(observations.high - observations.low).all():
        raise ValueError(
            f"these features need low= and high=, since {observations.space!r} "
            "has a bound beyond ±1e15, or none"
        )
    return Ranges(observations.low, observations.high, np.zeros(observations.size, bool))


def reach(observations: Observations) -> Floats:
    """The size that each input can have, or 0 where its bounds are too wide to believe."""
    low, high = observations.low, observations.high
    return np.where(high - low <= _EVERYDAY, np.maximum(-low, high), 0)


def found(observations: Observations, seen: Floats) -> Ranges:
    """The declared bounds where they suit the observations `seen`, and elsewhere a soft range."""
    least, most = seen.min(axis=0), seen.max(axis=0)
    span, declared_span = most - least, observations.high - observations.low
    slack = 1e-6 * np.where(np.isfinite(declared_span), declared_span, 0)
    kept = (observations.low - slack <= least) & (most <= observations.high + slack)
    widest = np.where(span > 0, FAR_TOO_WIDE * span, _EVERYDAY)
    believed = kept & ((declared_span <= widest) | (observations.counts > 0))
    return Ranges(
        low=np.where(believed, observations.low, least),
        high=np.where(believed, observations.high, most),
        soft=~believed,
    )
