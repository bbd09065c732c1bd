"""`ascend` and `fit`: their arguments, and their call of the core."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _chunks
from eligo._checks import Floats
from eligo.batch import Batch
from eligo.optimizers import Optimizer

if TYPE_CHECKING:
    from eligo._function import Function


class DivergenceWarning(RuntimeWarning):
    """A run's numbers were no longer finite, so it was stopped."""


def require_batch(batch: object) -> None:
    if not isinstance(batch, Batch):
        raise TypeError(f"batch must be an eligo.Batch, got {_checks.show(batch)}")


def column(name: str, value: ArrayLike, runs: int | None, most: float = math.inf) -> Floats:
    """A number, or one per run (flat, or shaped to broadcast over a batch), as a matrix."""
    if (type(value) is float or type(value) is int) and 0 <= value <= min(most, 1e18):
        return np.array(value, float, ndmin=2)
    if (array := _checks.real_array(name, value)).shape == (runs, 1, 1):
        value = array.ravel()
    return _checks.per_run(name, value, runs, 0, most).reshape(-1, 1, 1)


def _later_epochs(fit: Callable[[int, int], None], epochs: int) -> None:
    """All but the first, in chunks."""
    done = 1

    def some(count: int, threads: int) -> bool:
        nonlocal done
        first, done = done, min(done + count, epochs)
        fit(first, done)
        return done < epochs

    _chunks.drive(some, 1)


def step(
    function: Function,
    batch: Batch,
    targets: tuple[str, ArrayLike],
    optimizer: Optimizer,
    epochs: int,
    minibatch: int | None,
    **ascent: object,
) -> Floats:
    """Runs the epochs, and gives the core's report: [loss, other, diverged] by run."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be eligo.Adam() or eligo.SGD(), got {_checks.show(optimizer)}"
        )
    views, matrix = batch._views_for(function), batch._per_step(*targets, function.runs)
    rows = matrix.shape[-2]
    epochs = _checks.integer("epochs", epochs)
    size = rows if minibatch is None else _checks.integer("minibatch", minibatch)
    # How many steps whole episodes have is chance, so there a short batch is one minibatch.
    if size > rows and not batch.whole_episodes:
        raise ValueError(f"minibatch must be at most the batch's {rows:,} steps, got {size:,}")
    fit = function._home.encoding.kernels.fit
    with function._lock:
        state = optimizer._state(function)
        given = function._applier, state, views, matrix
        fit(*given, 0, 1, epochs, size, ascent)
        if epochs > 1:
            _later_epochs(
                lambda first, last: fit(*given, first, last, epochs, size, ascent), epochs
            )
        report = function._report = state.report()
    if not function._home.of_learner and report[2].any():
        runs = np.flatnonzero(report[2]).tolist()
        message = f"runs {runs} diverged, and {optimizer!r} no longer steps them: try a smaller lr"
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return report
