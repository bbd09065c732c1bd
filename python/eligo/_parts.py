"""Cuts a sweep's runs into parts, each of which is one learner."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eligo import _checks, _scores, schedule
from eligo._grid import Grid, is_number
from eligo._scores import Records, Score
from eligo.learner import Learner

Indices = NDArray[np.int64]
"""Run k of cell c has the index c·runs + k."""


@dataclass(frozen=True)
class Part:
    """All that a worker needs for some runs."""

    learner: type[Learner]
    env: Any
    settings: dict[str, Any]
    seed: int
    numbers: Indices
    """Which run of the seed each run is."""
    steps: int
    score: Score

    def make(self) -> contextlib.closing[Learner]:
        seed = _checks.NumberedSeed(self.seed, self.numbers)
        agent = self.learner(self.env, runs=len(self.numbers), seed=seed, **self.settings)
        return contextlib.closing(agent)

    def run(self, report: Callable[[float], None] | None = None) -> Records:
        """`report` is told now and then how many runs' worth is done."""

        def callback(agent: Learner) -> None:
            assert report is not None
            report(len(self.numbers) * agent.history.steps.max() / self.steps)

        with self.make() as agent:
            # The result reports divergence. A filter for the warning would affect every thread.
            agent._reported = len(self.numbers)
            watch: dict[str, Any] = {"callback": callback}
            watch["callback_every"] = max(self.steps // 20, 10_000)
            history = agent.learn(self.steps, progress=False, **(watch if report else {}))
            # Where a surviving run ends, so that a curve is the same with or without one beside it.
            end = self.steps - self.steps % agent._copies
            curves = history._curves(_scores.POINTS, "steps", end)
            return _scores.records(history, curves, self.score)


def keywords(learner: type[Learner]) -> dict[str, str]:
    """The annotations of a constructor's arguments, and of those that it passes to its bases."""
    found: dict[str, str] = {}
    for cls in learner.__mro__:
        if "__init__" in vars(cls):
            arguments = inspect.signature(vars(cls)["__init__"]).parameters
            found = {name: str(each.annotation) for name, each in arguments.items()} | found
            if not any(each.kind is each.VAR_KEYWORD for each in arguments.values()):
                break
    return found


class Plan:
    """Which cells of a grid may share a learner.

    Only eligo's own learners are known to keep their runs apart in every respect. A subclass might
    average over its runs, or seed a generator of its own, so each of its cells is one whole part.
    """

    def __init__(
        self,
        learner: type[Learner],
        env: Any,
        grid: Grid,
        settings: Mapping[str, Any],
        runs: int,
        steps: int,
        score: Score,
    ) -> None:
        self.grid, self.runs = grid, runs
        self._learner, self._env, self._settings = learner, env, settings
        self._steps, self._score = steps, score
        self._is_own = learner.__module__.startswith("eligo.")
        self._per_run = {
            name: annotation
            for name, annotation in keywords(learner).items()
            if "ArrayLike" in annotation or "StepSize" in annotation
        }

    def groups(self, cells: range) -> list[list[int]]:
        """The cells, in lists that differ only in settings that may have a value per run."""
        found: dict[object, list[int]] = {}
        for cell in cells:
            settings = zip(self.grid.settings(cell).items(), self.grid.place(cell), strict=True)
            key = tuple(None if self._is_one_value(*item) else at for item, at in settings)
            found.setdefault(key if self._is_divisible(cell) else cell, []).append(cell)
        return list(found.values())

    def trials(self, group: list[int], seed: int, size: int) -> Iterator[Part]:
        """A few parts that have each value of a group among them, for the learner to check."""
        examples = {at: cell for cell in group for at in enumerate(self.grid.place(cell))}
        first_runs = np.unique(list(examples.values())) * self.runs
        return (part for _, part in self._cut(first_runs, seed, size))

    def parts(
        self, group: list[int], seed: int, finished: NDArray[np.bool_], size: int
    ) -> Iterator[tuple[Indices, Part]]:
        """The runs of a group that are not `finished`, `size` at a time where that is allowed."""
        indices = np.add.outer(np.multiply(group, self.runs), np.arange(self.runs)).ravel()
        return self._cut(indices[~finished[indices]], seed, size)

    def _cut(self, indices: Indices, seed: int, size: int) -> Iterator[tuple[Indices, Part]]:
        if len(indices) and not self._is_divisible(cell := indices[0] // self.runs):
            indices, size = cell * self.runs + np.arange(self.runs), self.runs
        for first in range(0, len(indices), size):
            some = indices[first : first + size]
            yield some, self._part(some, seed)

    def _part(self, indices: Indices, seed: int) -> Part:
        cells, numbers = np.divmod(indices, self.runs)
        each = {cell: self.grid.settings(cell) for cell in set(cells.tolist())}
        settings = {**self._settings, **each[cells[0]]}
        for name in self.grid.names:
            if any(other[name] is not settings[name] for other in each.values()):
                settings[name] = [each[cell][name] for cell in cells]
        return Part(self._learner, self._env, settings, seed, numbers, self._steps, self._score)

    def _is_one_value(self, name: str, value: object) -> bool:
        """Whether it could be an item in a setting's sequence of values per run."""
        if isinstance(value, schedule.Schedule):
            return "StepSize" in self._per_run.get(name, "") and schedule.count(value) is None
        return name in self._per_run and (is_number(value) or isinstance(value, np.number))

    def _is_divisible(self, cell: int) -> bool:
        """A cell that already has a value per run must stay whole."""
        settings = {**self._settings, **self.grid.settings(cell)}
        return self._is_own and all(
            value is None or name not in self._per_run or self._is_one_value(name, value)
            for name, value in settings.items()
        )
