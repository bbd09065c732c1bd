from __future__ import annotations

import numpy as np

from eligo._checks import Floats

_RESAMPLES, _PLENTY = 2000, 5000


def interval(values: Floats, log_weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The 95% bootstrap interval of the mean, or weighted mean, over the first axis.

    Where thousands of values carry the weight, it is the normal interval, which that tends to.
    """
    count = len(values)
    logs = (
        np.zeros(count)
        if log_weights is None
        else np.maximum(log_weights - log_weights.max(), -700)
    )
    weights = np.exp(logs)
    if weights.sum() ** 2 / np.sum(weights**2) > _PLENTY:
        mean = weights @ values / weights.sum()
        error = 1.96 * np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum()
        return mean - error, mean + error
    rng, means = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        drawn = weights * np.bincount(rng.integers(count, size=count), minlength=count)
        means.append(drawn @ values / drawn.sum())
    low, high = np.percentile(means, [2.5, 97.5], axis=0)
    return low, high
