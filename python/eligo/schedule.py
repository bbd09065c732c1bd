"""Step sizes that change as a run learns."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _stateful
from eligo._checks import Floats
from eligo._stateful import State, Stateful

_LARGEST = float(np.finfo(np.float32).max)


class Schedule(Stateful):
    """A value that goes in a straight line from `start` to `end` over `steps` steps, then stays.

    Time is the number of steps that a run has learned from, over all calls of `learn`. Each
    argument may also be a sequence with one value per run.

    >>> Schedule(1.0, 0.5, 100)(50)
    0.75
    >>> Schedule.inverse(1.0, 100)(300)
    0.25
    """

    def __init__(self, start: ArrayLike, end: ArrayLike, steps: ArrayLike) -> None:
        self._terms = _Terms.of(
            start=_checks.reals("start", start, 0, _LARGEST),
            end=_checks.reals("end", end, 0, _LARGEST),
            steps=_checks.reals("steps", steps, 1),
            scale=math.inf,
        )

    @classmethod
    def inverse(cls, start: ArrayLike, scale: ArrayLike) -> Schedule:
        """start / (1 + t / scale)"""
        schedule = cls(start, start, 1)
        first = schedule._terms.start
        scale = _checks.reals("scale", scale, 1 / _LARGEST)
        schedule._terms = _Terms.of(start=first, end=first, steps=math.inf, scale=scale)
        return schedule

    def stretched(self, factor: float) -> Schedule:
        """The same values over `factor` times as many steps."""
        factor, terms = (
            _checks.real("factor", _checks.reals("factor", factor, 1e-9, 1e9)),
            self._terms,
        )
        longer = copy.copy(self)
        longer._terms = _Terms.of(
            **vars(terms)
            | {"steps": np.maximum(terms.steps * factor, 1), "scale": terms.scale * factor}
        )
        return longer

    def __call__(self, t: ArrayLike) -> float | Floats:
        """The value after `t` steps."""
        value = self._terms.at(_checks.reals("t", t, 0))
        return value if value.ndim else float(value)

    def _state_of(self, run: int | None) -> State:
        terms = vars(self._terms).items()
        return {k: (v[run] if v.ndim and run is not None else v).tolist() for k, v in terms}

    def __setstate__(self, state: State) -> None:
        self._terms = terms = _Terms.of(**state)
        _checks.reals("start", terms.start, 0, _LARGEST)
        _checks.reals("end", terms.end, 0, _LARGEST)
        _checks.reals("steps", np.minimum(terms.steps, _LARGEST), 1)
        _checks.reals("scale", np.minimum(terms.scale, _LARGEST), 1 / _LARGEST)

    def __repr__(self) -> str:
        start, end, steps, scale = (x.tolist() for x in vars(self._terms).values())
        if np.isfinite(scale).all():
            return f"Schedule.inverse({start}, {scale})"
        return f"Schedule({start}, {end}, {steps})"


@dataclass(frozen=True)
class _Terms:
    start: Floats
    end: Floats
    steps: Floats
    scale: Floats

    def at(self, time: Floats) -> Floats:
        line = self.start + (self.end - self.start) * np.minimum(time / self.steps, 1)
        return line / (1 + time / self.scale)

    @classmethod
    def of(cls, **terms: ArrayLike) -> _Terms:
        shapes = {name: np.shape(term) for name, term in terms.items() if np.ndim(term)}
        if len(set(shapes.values())) > 1 or any(len(s) > 1 or 0 in s for s in shapes.values()):
            raise ValueError(f"a Schedule takes numbers or one per run, got shapes {shapes}")
        return cls(**{name: np.asarray(term, np.float64) for name, term in terms.items()})


StepSize: TypeAlias = ArrayLike | Schedule | Sequence[float | Schedule]


def table(name: str, value: StepSize, runs: int | None, most: float = _LARGEST) -> Floats:
    """[runs, 4]: each run's start, end, steps and scale, as the core takes them."""
    if isinstance(value, Schedule):
        terms = np.stack(np.broadcast_arrays(*vars(value._terms).values()), axis=-1)
        _checks.per_run(name, terms[..., :2].max(axis=-1), runs, 0, most)
        return np.broadcast_to(terms, (runs or 1, 4))
    if isinstance(value, Sequence) and any(isinstance(item, Schedule) for item in value):
        _checks.per_run(name, np.zeros(len(value)), runs)
        return np.concatenate([table(name, item, None, most) for item in value])
    if callable(value):
        raise TypeError(f"{name} must be a number or an eligo.Schedule, got {value!r}")
    constant = _checks.per_run(name, value, runs, 0, most)
    never = np.full_like(constant, math.inf)
    return np.stack([constant, constant, never, never], axis=1)


def of_table(rows: Floats) -> Schedule:
    """The inverse of `table`."""
    schedule, terms = Schedule(0, 0, 1), rows[0] if (rows == rows[0]).all() else rows.T
    schedule._terms = _Terms(*map(np.asarray, terms))
    return schedule


def at(rows: Floats, t: ArrayLike) -> Floats:
    """The value of each row of a `table`."""
    return _Terms(*rows.T).at(np.asarray(t))


def count(value: StepSize) -> int | None:
    """The number of runs that a step size is for, or None if it suits any."""
    if isinstance(value, Schedule):
        return max(vars(value._terms).values(), key=np.ndim).size if _varies(value) else None
    return len(value) if isinstance(value, Sequence) or np.ndim(value) else None  # type: ignore[arg-type]


def of_run(value: StepSize | None, run: int) -> StepSize | None:
    if value is None or count(value) is None:
        return value
    if not isinstance(value, Schedule):
        return value[run]  # type: ignore[index]
    single: Schedule = _stateful.of_run(value, run)
    return single


def _varies(schedule: Schedule) -> bool:
    return any(term.ndim for term in vars(schedule._terms).values())


def describe(row: Floats) -> str:
    """A row of `table`, as it would be written."""
    start, end, steps, scale = row
    if math.isfinite(scale):
        return f"Schedule.inverse({start:g}, {scale:g})"
    return f"Schedule({start:g}, {end:g}, {steps:g})" if math.isfinite(steps) else f"{start:g}"
