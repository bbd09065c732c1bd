"""Intervals and tests over runs.

SciPy is imported where it is used, since it would double the time of `import eligo`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eligo._checks import Floats

_RESAMPLES, _PLENTY = 2000, 5000
_DRAWS_AT_ONCE = 2**18
# No resample leaves the range of the data, which a few values often do not spread over the mean.
_FEW = 30


class Mean(NamedTuple):
    """A mean over runs, and its 95% interval, which is NaN where there is only one run."""

    value: float
    low: float
    high: float


def interval(values: Floats, log_weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The 95% bootstrap interval of the mean, or weighted mean, over the first axis.

    Where thousands of values carry the weight, it is the normal interval, which that tends to.
    With few unweighted values, it is at least Student's t interval.
    """
    count = len(values)
    if log_weights is None and count <= _PLENTY:
        ends = _ends(_resampled_means(values, seed=0), count)
        return _at_least_t(ends, values.sum(axis=0) / count, values)
    weights = np.ones(count)
    if log_weights is not None:
        weights = np.exp(np.maximum(log_weights - log_weights.max(), -700))
    if weights.sum() ** 2 / np.sum(weights**2) > _PLENTY:
        mean = weights @ values / weights.sum()
        error = 1.96 * np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum()
        return mean - error, mean + error
    return _ends(_resampled_means(values, 0, weights), count)


def mean(scores: Floats) -> Mean:
    low, high = interval(scores) if len(scores) > 1 else (math.nan, math.nan)
    return Mean(float(scores.mean()), float(low), float(high))


def difference(first: Floats, second: Floats) -> Mean:
    """The mean of `first` less that of `second`.

    Equally many runs are resampled in pairs, which is right whether or not they share a seed.
    """
    if len(first) == len(second):
        return mean(first - second)
    value, fewest = float(first.mean() - second.mean()), min(len(first), len(second))
    if fewest == 1:
        return Mean(value, math.nan, math.nan)
    ours, theirs = (_resampled_means(scores, seed) for seed, scores in enumerate((first, second)))
    ends = _at_least_t(_ends(ours - theirs, fewest), value, first, second)
    return Mean(value, *map(float, ends))


def tied_with(scores: Floats, best: int) -> NDArray[np.bool_]:
    """Which rows of `[cells, runs]` cannot be told from row `best` at 5%, by a paired t-test or
    by a sign-flip test. Heavy tails defeat the first, and a few runs the second.

    That row was picked for beating all the others, so they share the 5% (Bonferroni).
    """
    from scipy.special import stdtrit

    cells, runs = scores.shape
    if runs == 1 or cells == 1 or np.isnan(scores).any():
        return np.ones(cells, bool)
    gaps, level = scores[best] - scores, 0.025 / (cells - 1)
    margin = -stdtrit(runs - 1, level) * gaps.std(axis=1, ddof=1) / math.sqrt(runs)
    told_apart: NDArray[np.bool_] = gaps.mean(axis=1) > margin
    told_apart |= _sign_flip_bound(gaps) < level
    return ~told_apart


def _sign_flip_bound(gaps: Floats) -> Floats:
    """For each row, Chernoff's bound on the chance that random signs give so high a sum.

    It is the least over t of Π cosh(t·gap) / exp(t·gap). Unlike resampling, it reaches the small
    levels of a large grid.
    """
    size = np.abs(gaps).mean(axis=1, keepdims=True)
    scaled, least = gaps / np.where(size > 0, size, 1), np.zeros(len(gaps))
    for t in np.geomspace(0.01, 1e8, 60):
        logs = np.logaddexp(0, -2 * t * scaled) - math.log(2)
        least = np.fmin(least, logs.sum(axis=1))
    return np.exp(least)


def _at_least_t(
    ends: tuple[Floats, Floats], centre: Floats | float, *samples: Floats
) -> tuple[Floats, Floats]:
    """Widens the interval of a sample's mean, or of the difference between two samples' means."""
    from scipy.special import stdtrit

    fewest = min(map(len, samples))
    if not 1 < fewest < _FEW:
        return ends
    terms = [(x - x.sum(axis=0) / len(x)) / math.sqrt(len(x) * (len(x) - 1)) for x in samples]
    # Squares could overflow.
    margin = stdtrit(fewest - 1, 0.975) * np.hypot.reduce(np.concatenate(terms), axis=0)
    return np.minimum(ends[0], centre - margin), np.maximum(ends[1], centre + margin)


def _resampled_means(values: Floats, seed: int, weights: Floats | None = None) -> Floats:
    count = len(values)
    drawn = (_kept_times if count * _RESAMPLES <= _DRAWS_AT_ONCE else _times_drawn)(count, seed)
    if weights is None:
        return np.concatenate([times @ values for times in drawn]) / count
    weighted = (weights * times for times in drawn)
    return np.concatenate([((each @ values).T / each.sum(axis=1)).T for each in weighted])


@functools.lru_cache(4)
def _kept_times(count: int, seed: int) -> list[Floats]:
    """Every sample of one size is resampled alike, and the drawing takes longer than the rest."""
    return list(_times_drawn(count, seed))


def _times_drawn(count: int, seed: int) -> Iterator[Floats]:
    """How often each of `count` values is in each resample, some resamples at a time."""
    rng, most = np.random.default_rng(seed), max(1, _DRAWS_AT_ONCE // count)
    for first in range(0, _RESAMPLES, most):
        rows = min(most, _RESAMPLES - first)
        picks = rng.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


def _ends(means: Floats, count: int) -> tuple[Floats, Floats]:
    """The expanded percentile interval: the plain one is too narrow by about z/t·√((n − 1)/n)."""
    from scipy.special import ndtr, stdtrit

    freedom = max(count - 1, 1)
    tail = ndtr(math.sqrt(count / freedom) * stdtrit(freedom, 0.025))
    ordered = np.sort(means, axis=0)

    def quantile(share: float) -> Floats:
        below = int(place := share * (len(ordered) - 1))
        first, second = ordered[below], ordered[min(below + 1, len(ordered) - 1)]
        between: Floats = first + (second - first) * (place - below)
        return between

    return quantile(tail), quantile(1 - tail)
