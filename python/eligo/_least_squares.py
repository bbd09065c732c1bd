"""Linear least squares on the steps of a batch."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _stateful
from eligo._checks import Floats
from eligo.batch import Array, Batch
from eligo.features import Aggregate, OneHot, Tiles
from eligo.network import MLP

# Up to this many weights, it is solved directly.
_MOST_FOR_QR = 1024
_STEPS_AT_ONCE = 4096
# The share of the targets' variance that features which are small in the batch must explain.
_WORTH_HUGE_WEIGHTS = 1e-3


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
        reach = function._features._reach(function._home.encoding.observations)
        self._solvers = []
        for run, flags in enumerate(valid):
            steps = np.count_nonzero(flags)
            used = slice(None) if steps == len(flags) else flags
            inputs = [column[run, used] for column in columns]
            self._solvers.append((used, _solver(single, inputs, reach)) if steps else None)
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
                spread = _centre(wanted)
                weights[run] += solve(errors, spread)
                report[0, run] = errors.dot(errors) / len(errors)
                if spread:
                    report[1, run] = 1 - _centre(errors) / spread
        function.weights, function._report = weights.reshape(function._shape), report
        return report


def _centre(numbers: Floats) -> float:
    """Takes their mean from them, and gives the sum of the squares that are left."""
    numbers -= numbers.sum() / len(numbers)
    return float(numbers.dot(numbers))


def _solver(
    function: Any, inputs: list[Array], reach: Floats | None
) -> Callable[[Floats, float], Array]:
    """Gives, for some errors, the shortest change of the weights that best cancels them. It also
    takes the sum of the targets' squares about their mean."""
    features, actions, size = function._features, function._actions, math.prod(function._each)
    if isinstance(features, OneHot | Aggregate) and (actions is None or actions.single):
        # Each step has one weight, which goes to the mean of its steps.
        counts = np.maximum(function.gradient(*inputs, 1).ravel(), 1)
        return lambda errors, _: function.gradient(*inputs, errors).ravel() / counts
    if size > _MOST_FOR_QR or (isinstance(features, Tiles) and len(inputs[0]) * size**2 > 1e9):
        return _Iterative(function, inputs, reach)
    return _Direct(function, inputs, reach)


class _Solver(ABC):
    """Features in the user's units are divided by their size, or else the small ones would pass for
    rounding errors. One that is small only in this batch is left so, as a huge weight on it would
    do harm elsewhere, unless the targets need it."""

    def __init__(self, function: Any, inputs: list[Array], reach: Floats | None) -> None:
        self._function, self._inputs, self._size = function, inputs, math.prod(function._each)
        self._reach = reach
        self._precision = float(np.finfo(function._home.encoding.dtype).eps)
        self._units, self._left_small = np.ones(self._size), 0

    def __call__(self, errors: Floats, spread: float) -> Array:
        change = self._solve(errors)
        small, free = self._left_small, len(errors) - self._size
        if not small or free <= 0:
            return change
        from scipy.special import betainc

        left = errors - self._values(change)
        if (before := left.dot(left)) <= _WORTH_HUGE_WEIGHTS * spread:
            return change
        further = self._bold._solve(left)
        left -= self._values(further)
        after = left.dot(left)
        by_chance = betainc(free / 2, small / 2, min(after / before, 1))  # the F-test
        needed = before - after > _WORTH_HUGE_WEIGHTS * spread and by_chance < 1e-6
        return change + further if needed else change

    @abstractmethod
    def _solve(self, errors: Floats) -> Floats: ...

    @cached_property
    def _bold(self) -> _Solver:
        """One that knows the features' sizes only from the batch."""
        return type(self)(self._function, self._inputs, np.zeros_like(self._reach))

    @cached_property
    def _scratch(self) -> Any:
        return _stateful.of_run(self._function, 0)

    def _values(self, weights: Floats) -> Floats:
        self._scratch.weights = weights.reshape(self._scratch._each)
        return np.asarray(self._scratch(*self._inputs), np.float64)

    def _measure(self, squares: Floats) -> None:
        """Takes a power of 256 near the size of each feature, from its sum of squares."""
        if self._reach is None:
            return
        seen = (squares / len(self._inputs[0])).reshape(-1, len(self._reach))
        sizes = [seen, np.maximum(seen, np.minimum(self._reach**2, seen.max()))]
        own, powers = (np.frexp(sizes)[1].reshape(2, -1) + 8) // 16 * 8
        self._units = np.ldexp(1.0, powers)
        self._left_small = int(np.count_nonzero((own < powers) & (squares > 0)))

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Some of the steps, and a row of features for each."""
        for first in range(0, len(self._inputs[0]), _STEPS_AT_ONCE):
            part = slice(first, first + _STEPS_AT_ONCE)
            rows = self._function._slopes(*(each[part] for each in self._inputs))
            yield part, rows.reshape(-1, self._size).astype(np.float64, copy=False)


class _Direct(_Solver):
    """By the normal equations if they are exact to the weights' precision, and otherwise by QR."""

    _inverse: Floats | None = None
    _needs_qr = False

    def _solve(self, errors: Floats) -> Floats:
        if self._needs_qr:
            return self._by_qr(errors)
        gram: Any = 0
        pull: Any = 0
        with np.errstate(all="ignore"):
            for part, rows in self._blocks():
                pull += errors[part].dot(rows)
                if self._inverse is None:
                    gram += rows.T.dot(rows)
            if self._inverse is None:
                self._measure(gram.diagonal())
                self._inverse = self._invert(gram / self._units / self._units[:, None])
        if self._inverse is None:
            self._needs_qr = True
            return self._by_qr(errors)
        self._left_small = 0  # None was lost, as the equations are exact.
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

    def _by_qr(self, errors: Floats) -> Floats:
        triangle: Any = np.empty((0, self._size + 1))
        for part, rows in self._blocks():
            block = np.column_stack([rows / self._units, errors[part]])
            triangle = np.linalg.qr(np.vstack([triangle, block]), "r")
        cutoff = max(self._precision, 1e-13)
        change: Floats = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], cutoff)[0] / self._units
        return change


class _Iterative(_Solver):
    def __init__(self, function: Any, inputs: list[Array], reach: Floats | None) -> None:
        super().__init__(function, inputs, reach)
        if self._reach is not None:
            squares: Any = sum(np.einsum("ij,ij->j", rows, rows) for _, rows in self._blocks())
            self._measure(squares)

    def _solve(self, errors: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, lsmr

        units, tolerance = self._units, max(10 * self._precision, 1e-12)

        def forward(change: Floats) -> Floats:
            return self._values(change.ravel() / units)

        def backward(scale: Floats) -> Floats:
            pull: Floats = self._function.gradient(*self._inputs, scale.ravel()).ravel() / units
            return pull

        operator = LinearOperator((len(errors), self._size), forward, backward, dtype=np.float64)
        change: Floats = lsmr(
            operator, errors, atol=tolerance, btol=tolerance, conlim=0, maxiter=4 * self._size
        )[0]
        return change / units
