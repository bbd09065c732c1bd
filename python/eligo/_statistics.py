from __future__ import annotations

import numpy as np

from eligo._checks import Floats

_RESAMPLES = 2000


def interval(values: Floats) -> tuple[Floats, Floats]:
    """The 95% percentile bootstrap interval of the mean over the first axis."""
    rng, count = np.random.default_rng(0), len(values)
    means = [
        np.bincount(rng.integers(count, size=count), minlength=count) @ values / count
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(means, [2.5, 97.5], axis=0)
    return low, high
