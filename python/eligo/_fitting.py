"""`ascend` and `fit`: their arguments, their call of the core, and least squares."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _chunks, _stateful
from eligo._checks import Floats
from eligo.batch import Array, Batch
from eligo.features import Aggregate, OneHot, Tiles
from eligo.network import MLP
from eligo.optimizers import Optimizer

if TYPE_CHECKING:
    from eligo._function import Function

# Up to this many weights, least squares is solved directly.
_MOST_FOR_QR = 1024


class DivergenceWarning(RuntimeWarning):
    """A run's numbers were no longer finite, so it was stopped."""


def require_batch(batch: object) -> None:
    if not isinstance(batch, Batch):
        raise TypeError(f"batch must be an eligo.Batch, got {_checks.show(batch)}")


def column(name: str, value: ArrayLike, runs: int | None, most: float = math.inf) -> Floats:
    """A number, or one per run (flat, or shaped to broadcast over a batch), as a matrix."""
    if type(value) is float and 0 <= value <= min(most, 1e300):
        return np.array(value, ndmin=2)
    if (array := _checks.real_array(name, value)).shape == (runs, 1, 1):
        value = array.ravel()
    return _checks.per_run(name, value, runs, 0, most).reshape(-1, 1, 1)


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
    fit, done = function._home.encoding.kernels.fit, 0

    def some_epochs(count: int, threads: int) -> bool:
        nonlocal done
        first, done = done, min(done + count, epochs)
        fit(function._applier, state, views, matrix, first, done, epochs, size, ascent)
        return done < epochs

    with function._lock:
        state = optimizer._state(function)
        _chunks.drive(some_epochs, 1)
        report = function._report = state.report()
    if not function._home.of_learner and report[2].any():
        runs = np.flatnonzero(report[2]).tolist()
        message = f"runs {runs} diverged, and {optimizer!r} no longer steps them: try a smaller lr"
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return report


def least_squares(function: Any, batch: Batch, targets: ArrayLike) -> Floats:
    """Moves the weights to the nearest ones with the least squared error. Gives a report too."""
    if isinstance(function._features, MLP):
        raise ValueError("least squares is for linear features: a network needs optimizer=Adam()")
    runs = function.runs or 1
    obs, actions, *_, valid = (
        None if view is None else np.broadcast_to(view, (runs, *view.shape[-2:]))
        for view in batch._views_for(function)
    )
    assert obs is not None
    assert valid is not None
    goals = np.broadcast_to(batch._per_step("targets", targets, function.runs), valid.shape)
    weights = function.weights.reshape(runs, *function._each).copy()
    report = np.zeros((3, runs))
    report[:2] = np.nan
    single, shape = _stateful.of_run(function, 0), function._home.encoding.observations.shape
    for run, used in enumerate(valid[..., 0]):
        if not used.any():
            continue
        inputs = [obs[run][used].reshape(-1, *shape)]
        inputs += (
            [] if actions is None else [actions[run][used].reshape(-1, *function._actions.shape)]
        )
        wanted = _checks.reals("targets", goals[run][used, 0])
        single.weights = weights[run]
        errors = wanted - single(*inputs)
        report[:2, run] = (
            np.mean(errors**2),
            1 - errors.var() / wanted.var() if wanted.var() else np.nan,
        )
        weights[run] += _solve(single, inputs, errors).reshape(function._each)
    function.weights = weights if function.runs else weights[0]
    function._report = report
    return report


def _solve(function: Any, inputs: list[Array], errors: Floats) -> Floats:
    """The shortest change of the weights that best cancels the errors."""
    size, precision = math.prod(function._each), np.finfo(function.weights.dtype).eps
    features, actions = function._features, function._actions
    if isinstance(features, OneHot | Aggregate) and (actions is None or actions.single):
        # Each step has one weight, which goes to the mean of its steps.
        sums, counts = (function.gradient(*inputs, scale).ravel() for scale in (errors, 1))
        return np.asarray(sums / np.maximum(counts, 1), np.float64)
    if size <= _MOST_FOR_QR and not (isinstance(features, Tiles) and len(errors) * size**2 > 1e9):
        triangle = np.empty((0, size + 1))
        for first in range(0, len(errors), 4096):
            part = slice(first, first + 4096)
            rows = function._slopes(*(each[part] for each in inputs)).reshape(-1, size)
            triangle = np.linalg.qr(  # type: ignore[assignment]
                np.vstack([triangle, np.column_stack([rows, errors[part]])]), "r"
            )
        cutoff = max(precision, 1e-13)
        return np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], cutoff)[0].astype(np.float64)

    from scipy.sparse.linalg import LinearOperator, lsmr

    def forward(change: Array) -> Array:
        function.weights = change.reshape(function._each)
        return np.asarray(function(*inputs), np.float64)

    def backward(scale: Array) -> Array:
        return np.asarray(function.gradient(*inputs, scale.ravel()), np.float64).ravel()

    operator = LinearOperator((len(errors), size), forward, backward, dtype=np.float64)
    tolerance = max(10 * precision, 1e-12)
    change: Floats = lsmr(
        operator, errors, atol=tolerance, btol=tolerance, conlim=0, maxiter=4 * size
    )[0]
    return change
