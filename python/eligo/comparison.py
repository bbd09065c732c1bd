"""Whether one learner did better than another."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from eligo import _checks, _drawing, _scores, _statistics, _tables
from eligo._checks import Floats
from eligo._scores import Score
from eligo._statistics import Mean
from eligo._tables import Table, Tabulated
from eligo.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def compare(histories: Mapping[str, History], *, score: Score = "area") -> Comparison:
    """The differences between the mean scores of some histories, with 95% intervals.

    `score` is as for `sweep`, over as many steps as the shortest history has.

    >>> import eligo
    >>> def learn(**settings):
    ...     return eligo.ActorCritic("CartPole-v1", runs=30, seed=0, **settings).learn(5000)
    >>> result = compare({"learning": learn(), "frozen": learn(actor_lr=0)})
    >>> result.differences["learning", "frozen"].low > 0
    True
    """
    if not isinstance(histories, Mapping):
        raise TypeError(
            f"histories must be a dict from names to histories, got {_checks.show(histories)}"
        )
    if len(histories) < 2:
        raise ValueError(f"histories must have at least two entries, got {len(histories)}")
    for name, history in histories.items():
        if not isinstance(history, History):
            raise TypeError(
                f"histories[{name!r}] must be a learner's history, got {_checks.show(history)}"
            )
        if not history._end("steps"):
            raise ValueError(f"histories[{name!r}] has no steps: call learn first")
    units = {name: history._unit for name, history in histories.items()}
    if len(set(units.values())) > 1:
        raise ValueError(f"histories must all measure the same thing, got {units}")
    return Comparison(histories, _scores.checked(score))


class Comparison(Tabulated):
    """What `compare` found. It prints as tables, and further learning does not change it.

    Attributes:
        scores: By name, `[R]`.
        diverged: By name, `[R]`.
        means: By name, the mean score and its interval: `value`, `low` and `high`.
        differences: The same for each pair of names, in either order: the first less the second.
        steps: The steps that the scores cover.
    """

    def __init__(self, histories: Mapping[str, History], score: Score) -> None:
        ends = [history._end("steps") for history in histories.values()]
        self.score, self.steps, self._longest = score, min(ends), max(ends)
        self._curves: dict[str, Floats] = {}
        records = {}
        for name, history in histories.items():
            found = history._curves(_scores.POINTS, "steps", self.steps)
            self._middles, self._curves[name], _ = found
            records[name] = _scores.records(history, found, score)
            self._unit = history._unit
        self._tasks = list(dict.fromkeys(history._task for history in histories.values()))
        self._stopped = sum(
            np.count_nonzero((history.steps < self.steps) & ~history.diverged)
            for history in histories.values()
        )
        self._all = np.concatenate(list(records.values()), dtype=_scores.RECORD)
        self.scores = {name: runs["score"].copy() for name, runs in records.items()}
        self.diverged = {name: runs["diverged"].copy() for name, runs in records.items()}
        cuts = itertools.pairwise([0, *itertools.accumulate(map(len, records.values()))])
        parts = {name: slice(*cut) for name, cut in zip(records, cuts, strict=True)}
        scores, unscored = _scores.counted(self._all), _scores.unscored(self._all)
        curves = _scores.or_lowest(np.concatenate([*self._curves.values()]), unscored)
        counted = {name: scores[part] for name, part in parts.items()}
        self._curves = {name: curves[part] for name, part in parts.items()}
        self.means = {name: _statistics.mean(scores) for name, scores in counted.items()}
        self._pairs = list(itertools.combinations(histories, 2))
        self.differences: dict[tuple[str, str], Mean] = {}
        for first, second in self._pairs:
            gap = _statistics.difference(counted[first], counted[second])
            self.differences[first, second] = gap
            self.differences[second, first] = Mean(-gap.value, -gap.high, -gap.low)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before believing the figures."""
        notes = _scores.notes(self._all)
        if len(self._tasks) > 1:
            tasks = ", ".join(map(_tables.label, self._tasks))
            notes.append(f"The tasks differ, so their scores may not be comparable: {tasks}.")
        if self._stopped:
            notes.append(
                f"{self._stopped:,} of {self._all.size:,} runs stopped before {self.steps:,} "
                "steps, at a target or a count of episodes. Each counts as its last episode from "
                "then on."
            )
        if self._longest > self.steps:
            notes.append(f"Only the first {self.steps:,} steps count: the shortest ends there.")
        if (fewest := min(map(len, self.scores.values()))) < 10:
            notes.append(f"With as few runs as {fewest}, an interval may miss a rare failure.")
        if len(self._pairs) > 1:
            notes.append(
                f"Each interval is 95% on its own. Among {len(self._pairs)}, a miss is likelier."
            )
        return notes

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the learning curves, with their intervals."""
        ax = _drawing.axes(ax, fresh=True)
        for name, curves in self._curves.items():
            lost = int(self.diverged[name].sum())
            _drawing.learning_curve(ax, self._middles, curves, _tables.label(name), lost)
        ax.set(xlabel="Steps", ylabel=self._unit)
        return ax

    def plot_differences(self, ax: Axes | None = None) -> Axes:
        """Draws each difference and its interval, beside a line at zero."""
        ax = _drawing.axes(ax, fresh=True)
        values, low, high = np.array([self.differences[pair] for pair in self._pairs]).T
        rows = np.arange(len(values))
        ax.axvline(0, color="grey", linestyle=":")
        ax.hlines(rows, low, high, color=_drawing.COLOURS[0])
        ax.scatter(values, rows, color=_drawing.COLOURS[0])
        ax.set_yticks(rows, [" − ".join(map(_tables.label, pair)) for pair in self._pairs])
        ax.set(xlabel=f"Difference in {self._measure}", ylabel="Pair", ylim=(len(rows) - 0.5, -0.5))
        return ax

    def to_dict(self) -> dict[str, Any]:
        """The whole result, ready for `json.dumps`."""
        histories = [
            {"name": name, **_tables.for_json(mean)}
            | {"scores": self.scores[name].tolist(), "diverged": self.diverged[name].tolist()}
            for name, mean in self.means.items()
        ]
        gaps = [{"names": pair, **_tables.for_json(self.differences[pair])} for pair in self._pairs]
        whole = {"score": self.score, "steps": self.steps, "histories": histories}
        return dict(_tables.for_json(whole | {"differences": gaps, "notes": self.notes}))

    @property
    def _measure(self) -> str:
        return _scores.describe(self.score, self._unit, self.steps)

    def _tables(self) -> list[Table]:
        each = [
            [
                _tables.label(name),
                *_tables.mean_and_interval(mean),
                str(len(self.scores[name])),
                str(self.diverged[name].sum()),
            ]
            for name, mean in self.means.items()
        ]
        gaps = []
        for pair in self._pairs:
            (first, second), gap = map(_tables.label, pair), self.differences[pair]
            better = first if gap.low > 0 else second if gap.high < 0 else "cannot tell"
            gaps.append([f"{first} - {second}", *_tables.mean_and_interval(gap), better])
        return [
            Table(
                f"Scores: {self._measure}",
                ["name", "mean", "95% interval", "runs", "diverged"],
                each,
            ),
            Table("Differences", ["pair", "difference", "95% interval", "better"], gaps),
        ]
