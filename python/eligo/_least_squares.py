"""Linear least squares on the steps of a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _stateful
from eligo._checks import Floats
from eligo.batch import Array, Batch
from eligo.features import Aggregate, OneHot, Tiles, _Scaled
from eligo.network import MLP

# Up to this many weights, it is solved directly.
_MOST_FOR_QR = 1024
_STEPS_AT_ONCE = 4096


class LeastSquares:
    """Fits a function to one set of targets after another. What depends only on the steps is
    worked out once."""

    def __init__(self, function: Any, batch: Batch) -> None:
        if isinstance(function._features, MLP):
            raise ValueError(
                "least squares is for linear features: a network needs optimizer=Adam()"
            )
        batch._views_for(function)
        self._function, self._batch = function, batch
        self._inputs = (batch.obs, batch.actions) if function._actions else (batch.obs,)
        single = _stateful.of_run(function, 0) if function.runs else function
        count, axes = batch.runs or 1, batch.valid.ndim
        valid = batch.valid.reshape(count, -1)
        columns = [x.reshape(*valid.shape, *x.shape[axes:]) for x in self._inputs]
        self._solvers = []
        for run, flags in enumerate(valid):
            steps = np.count_nonzero(flags)
            used = slice(None) if steps == len(flags) else flags
            inputs = [column[run, used] for column in columns]
            self._solvers.append((used, _solver(single, inputs)) if steps else None)
        self._solvers *= (function.runs or 1) // count

    def __call__(self, targets: ArrayLike) -> Floats:
        """Moves the weights to the nearest ones with the least squared error. Gives a report."""
        function, batch, runs = self._function, self._batch, len(self._solvers)
        goals = batch._per_step("targets", targets, function.runs)[..., 0]
        weights, report = function.weights.reshape(runs, -1).copy(), np.zeros((3, runs))
        report[:2] = np.nan
        if any(self._solvers):
            values = function(*self._inputs, per_run=bool(batch.runs)).reshape(runs, -1)
        for run, solver in enumerate(self._solvers):
            if solver:
                used, solve = solver
                wanted = _checks.reals(
                    "targets", goals[run, used] if goals.ndim > 1 else goals[used]
                )
                errors = wanted - values[run, used]
                weights[run] += solve(errors)
                report[0, run] = errors.dot(errors) / len(errors)
                if spread := _centre(wanted):
                    report[1, run] = 1 - _centre(errors) / spread
        function.weights, function._report = weights.reshape(function._shape), report
        return report


def _centre(numbers: Floats) -> float:
    """Takes their mean from them, and gives the sum of the squares that are left."""
    numbers -= numbers.sum() / len(numbers)
    return float(numbers.dot(numbers))


def _solver(function: Any, inputs: list[Array]) -> Callable[[Floats], Array]:
    """Gives, for some errors, the shortest change of the weights that best cancels them."""
    features, actions, size = function._features, function._actions, math.prod(function._each)
    if isinstance(features, OneHot | Aggregate) and (actions is None or actions.single):
        # Each step has one weight, which goes to the mean of its steps.
        counts = np.maximum(function.gradient(*inputs, 1).ravel(), 1)
        return lambda errors: function.gradient(*inputs, errors).ravel() / counts
    if size > _MOST_FOR_QR or (isinstance(features, Tiles) and len(inputs[0]) * size**2 > 1e9):
        squares: Any = 0
        for _, rows in () if isinstance(features, _Scaled) else _blocks(function, inputs):
            squares += np.einsum("ij,ij->j", rows, rows)
        return partial(_by_iteration, function, inputs, _units(function, inputs, squares))
    return _Direct(function, inputs)


def _units(function: Any, inputs: list[Array], squares: Floats) -> Floats:
    """A power of 256 near the size of each feature, from its sum of squares. Features that have the
    user's units are divided by it, or else the small ones would pass for rounding errors."""
    reach = function._features._reach(function._home.encoding.observations)
    if reach is None:
        return np.ones(math.prod(function._each))
    seen = (squares / len(inputs[0])).reshape(-1, len(reach))
    # One that is small only in this batch is not enlarged: its weight would be huge elsewhere.
    sizes = np.maximum(seen, np.minimum(reach**2, seen.max()))
    units: Floats = np.ldexp(1.0, (np.frexp(sizes.ravel())[1] + 8) // 16 * 8)
    return units


def _blocks(function: Any, inputs: list[Array]) -> Iterator[tuple[slice, Floats]]:
    """Some of the steps, and a row of features for each."""
    for first in range(0, len(inputs[0]), _STEPS_AT_ONCE):
        part = slice(first, first + _STEPS_AT_ONCE)
        rows = function._slopes(*(each[part] for each in inputs))
        yield part, rows.reshape(-1, math.prod(function._each)).astype(np.float64, copy=False)


class _Direct:
    """By the normal equations if they are exact to the weights' precision, and otherwise by QR."""

    def __init__(self, function: Any, inputs: list[Array]) -> None:
        self._function, self._inputs, self._size = function, inputs, math.prod(function._each)
        self._precision = float(np.finfo(function._home.encoding.dtype).eps)
        self._inverse: Floats | None = None
        self._needs_qr = False

    def __call__(self, errors: Floats) -> Array:
        if self._needs_qr:
            return self._by_qr(errors)
        gram: Any = 0
        pull: Any = 0
        with np.errstate(all="ignore"):
            for part, rows in _blocks(self._function, self._inputs):
                pull += errors[part].dot(rows)
                if self._inverse is None:
                    gram += rows.T.dot(rows)
            if self._inverse is None:
                self._units = _units(self._function, self._inputs, gram.diagonal())
                self._inverse = self._invert(gram / self._units / self._units[:, None])
        if self._inverse is None:
            self._needs_qr = True
            return self._by_qr(errors)
        change: Floats = self._inverse.dot(pull / self._units) / self._units
        return change

    def _invert(self, gram: Floats) -> Floats | None:
        """None if float64's rounding, times the condition number, would show in the weights."""
        try:
            inverse: Array = np.linalg.inv(gram)
        except np.linalg.LinAlgError:
            return None
        condition = math.sqrt(np.vdot(gram, gram) * np.vdot(inverse, inverse))
        return inverse if 0 < condition * 2**-52 < max(self._precision, 1e-12) else None

    def _by_qr(self, errors: Floats) -> Array:
        triangle: Any = np.empty((0, self._size + 1))
        for part, rows in _blocks(self._function, self._inputs):
            block = np.column_stack([rows / self._units, errors[part]])
            triangle = np.linalg.qr(np.vstack([triangle, block]), "r")
        cutoff = max(self._precision, 1e-13)
        change: Array = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], cutoff)[0] / self._units
        return change


def _by_iteration(function: Any, inputs: list[Array], units: Floats, errors: Floats) -> Floats:
    from scipy.sparse.linalg import LinearOperator, lsmr

    scratch = _stateful.of_run(function, 0)

    def forward(change: Array) -> Array:
        scratch.weights = (change.ravel() / units).reshape(scratch._each)
        return np.asarray(scratch(*inputs), np.float64)

    def backward(scale: Array) -> Array:
        return np.asarray(scratch.gradient(*inputs, scale.ravel()), np.float64).ravel() / units

    size, tolerance = scratch.weights.size, max(10 * np.finfo(scratch.weights.dtype).eps, 1e-12)
    operator = LinearOperator((len(errors), size), forward, backward, dtype=np.float64)
    change: Floats = lsmr(
        operator, errors, atol=tolerance, btol=tolerance, conlim=0, maxiter=4 * size
    )[0]
    return change / units
