"""What the learners that act on action values share."""

from __future__ import annotations

import threading

from eligo import schedule
from eligo._checks import Floats
from eligo._function import held
from eligo._learning import Limits
from eligo._progress import Progress
from eligo.greedy import GreedyPolicy
from eligo.learner import Learner
from eligo.values import ActionValues


class ValueLearner(Learner):
    actor: GreedyPolicy
    critic: ActionValues = held()

    _only_discrete = True
    _exploration: Floats
    """The schedule of ε, or of the temperature."""

    def _show_exploration(self) -> None:
        """Lets `actor` explore as each run would at its next step."""
        with self._lock:
            self.actor._kind.exploration = schedule.at(self._exploration, self._core.steps())

    def _assemble(self) -> None:
        super()._assemble()
        self._show_exploration()

    def _advance(self, limits: Limits, ticks: int, threads: int) -> bool:
        more = super()._advance(limits, ticks, threads)
        if (
            more and threading.active_count() > 1
        ):  # only another thread can use `actor` between chunks
            self._show_exploration()
        return more

    def _work(self, limits: Limits, bar: Progress | None) -> None:
        try:
            super()._work(limits, bar)
        finally:
            self._show_exploration()
