"""What happened while a learner learned."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eligo import _atomic, _checks, _drawing, _locks, _memory, _scores, _stateful
from eligo._checks import Floats
from eligo._simd import core
from eligo._stateful import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Axis = Literal["steps", "episodes"]
_MOST_UPDATES = 100_000
_NAN = np.float64(np.nan).tobytes()


class Curves(NamedTuple):
    middles: Floats
    """Of each part."""
    values: Floats
    """`[runs, points]`"""
    stuck: NDArray[np.bool_]
    """By steps, the runs with over a tenth of theirs in unfinished episodes, which are longer than
    the last finished one or, with N environments, than each of the last N."""


class History:
    """The record of a learner's runs. It is live: further learning adds to it.

    A pickle or a copy of it is frozen.

    With `runs=R`, each member has a first axis of R, or is a list of R arrays.

    >>> import eligo
    >>> history = eligo.ActorCritic("CartPole-v1", runs=3, seed=0).learn(episodes=50)
    >>> history.episodes, history.returns[0].shape, history.curve(points=10).shape
    (array([50, 50, 50]), (50,), (3, 10))
    """

    def __init__(
        self,
        learner: core.Runs,
        runs: int | None,
        lock: AbstractContextManager[Any],
        unit: str,
        task: str,
    ) -> None:
        self._learner: core.Runs | _Frozen = learner
        self._runs, self._lock, self._unit = runs, lock, unit
        self._task = task
        # The steps that were asked for, where every run diverged before taking them.
        self._steps_due = 0
        # Each is [updates, runs]: whether the run took part, and its figures as float64.
        self._made = bytearray()
        self._figures: dict[str, bytearray] = {}
        # Each run's steps and unfinished episodes when it was loaded: the core may not have those.
        self._loaded: tuple[list[int], Floats] | None = None

    @property
    def returns(self) -> Any:
        """The undiscounted return of each run's latest million finished episodes."""
        return self._each_run("returns")

    @property
    def lengths(self) -> Any:
        """The steps in each of those episodes."""
        return self._each_run("lengths")

    @property
    def steps(self) -> Any:
        """The steps that each run has taken."""
        return self._per_run(self._learner.steps)

    @property
    def episodes(self) -> Any:
        """The episodes that each run has finished."""
        return self._per_run(self._learner.episodes)

    @property
    def diverged(self) -> Any:
        """Whether each run was stopped because its numbers were no longer finite."""
        return self._per_run(self._learner.diverged)

    @property
    def metrics(self) -> dict[str, Floats]:
        """A batch learner's figures for its latest 100,000 updates, by name: `[R, updates]`.

        A run with fewer updates than another is padded with NaN.
        """
        state = self._state_of(slice(None))
        made, metrics = state["made"].T, {}
        order = np.argsort(~made, axis=1, kind="stable")[:, : made.sum(axis=1).max()]
        for name, figures in state["figures"].items():
            values = np.take_along_axis(np.where(made, figures.T, np.nan), order, axis=1)
            metrics[name] = values if self._runs else values[0]
        return metrics

    def curve(self, points: int = 100, by: Axis = "steps") -> Floats:
        """The mean return in each of `points` equal parts of the longest run: `[R, points]`.

        By steps, each step counts as the return of its episode. Where a run has no finished
        episode to show, it counts as its last one (with none, as its return so far) or, after it
        has diverged, as its worst. An episode that goes on for over a tenth of the steps, and for
        longer than the last, counts as its return so far if that is lower.
        """
        curves = self._curves(points, by).values
        return curves if self._runs else curves[0]

    def plot(
        self, ax: Axes | None = None, by: Axis = "steps", label: str | None = None, **line: Any
    ) -> Axes:
        """Draws the mean curve, with a 95% bootstrap interval over runs. Needs Matplotlib.

        Other keywords, such as `color`, go to the line.
        """
        middles, curves = self._counted_curves(100, by)
        ax = _drawing.axes(ax)
        _drawing.learning_curve(ax, middles, curves, label, int(np.sum(self.diverged)), **line)
        ax.set(xlabel=by.capitalize(), ylabel=self._unit)
        return ax

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each episode in `returns`: run, episode, length, return."""

        # Most tasks have few different lengths and returns, and a float is slow to format.
        ending = functools.lru_cache(4096)(",{},{!r}\r\n".format)
        with self._lock, _atomic.writing(path) as file:
            file.write(b"run,episode,length,return\r\n")
            for run in range(self._runs or 1):
                log = self._learner.log(run)
                count, kept = int(log["count"][0]), len(log["returns"])
                cells: list[object] = [None] * (2 * kept)
                cells[::2] = range(count - kept, count)
                cells[1::2] = map(ending, log["lengths"].tolist(), log["returns"].tolist())
                file.write((f"{run},%d%s" * kept % tuple(cells)).encode())

    def __repr__(self) -> str:
        with self._lock:
            recent, lost = self._learner.recent_returns(), int(np.sum(self.diverged))
            parts = [f"{_span(self.steps)} steps", f"{_span(self.episodes)} episodes"]
        if self._runs:
            parts.insert(0, f"{self._runs} runs")
        if np.isfinite(recent).any():
            parts.append(f"recent return {np.nanmean(recent):.4g}")
        if lost:
            parts.append(f"{lost} diverged" if self._runs else "diverged")
        return f"<History: {', '.join(parts)}>"

    def __getstate__(self) -> State:
        with self._lock:
            plain = {k: v for k, v in vars(self).items() if k not in ("_learner", "_lock")}
            return copy.deepcopy(plain) | {"_learner": _Frozen(self._learner)}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, _lock=_locks.Lock())

    def _add_metrics(self, made: NDArray[np.bool_], figures: dict[str, Floats]) -> None:
        """Of one update, which the runs in `made` took part in."""
        for name in figures:
            if name not in self._figures:
                self._figures[name] = bytearray(_NAN * len(self._made))
        self._made += made.tobytes()
        for name, column in self._figures.items():
            column += figures[name].tobytes() if name in figures else _NAN * len(made)
        if (extra := len(self._made) - _MOST_UPDATES * len(made)) > 0:
            del self._made[:extra]
            for column in self._figures.values():
                del column[: 8 * extra]

    def _state_of(self, runs: slice) -> State:
        """What the core does not keep."""

        def table(column: bytearray, dtype: type) -> NDArray[Any]:
            return np.frombuffer(bytes(column), dtype).reshape(-1, self._runs or 1)[:, runs]

        with self._lock:
            made = table(self._made, bool)
            figures = {name: table(column, float) for name, column in self._figures.items()}
            steps = [*enumerate(self._learner.steps().tolist())][runs]
            unfinished = np.array([self._unfinished(*each) for each in steps])
        return {
            "unfinished": unfinished,
            "steps_due": self._steps_due,
            "made": made,
            "figures": figures if made.any() else {},
        }

    def _restore(self, state: State) -> None:
        self._steps_due = _checks.integer("steps_due", state["steps_due"], 0, 2**64)
        made, figures = _stateful.array(state, "made", bool, -1, self._runs or 1), state["figures"]
        kept = made.any(axis=1)
        self._made = bytearray(made[kept].tobytes())
        for name in figures:
            column = _stateful.array(figures, name, float, *made.shape)
            self._figures[name] = bytearray(column[kept].tobytes())
        shape = self._runs or 1, *self._learner.unfinished(0).shape
        unfinished, steps = (
            _stateful.array(state, "unfinished", float, *shape),
            self._learner.steps(),
        )
        lengths = unfinished[:, 0]
        _stateful.require(((lengths >= 0) & (lengths < 2.0**64)).all(), "unfinished")
        self._loaded = steps.tolist(), unfinished.copy()

    def _unfinished(self, run: int, steps: int) -> Floats:
        """`[2, environments]`: each episode's steps and return so far, in a run of those steps."""
        loaded = self._loaded
        return (
            loaded[1][run] if loaded and loaded[0][run] == steps else self._learner.unfinished(run)
        )

    def _per_run(self, read: Callable[[], NDArray[Any]]) -> Any:
        with self._lock:
            values = read()
        return values if self._runs else values[0]

    def _each_run(self, name: str) -> Any:
        with self._lock:
            arrays = [self._learner.log(run)[name] for run in range(self._runs or 1)]
        return arrays if self._runs else arrays[0]

    def _end(self, by: Axis) -> int:
        """Where the curves end."""
        if by == "steps":
            return max(int(self.steps.max()), self._steps_due)
        return int(self.episodes.max())

    def _unscored(self) -> NDArray[np.bool_]:
        return np.atleast_1d(self.diverged & (self.episodes == 0))

    def _counted_curves(self, points: int, by: Axis = "steps") -> tuple[Floats, Floats]:
        """As pictures show them: a run with no score counts as the lowest of the others."""
        with self._lock:
            middles, curves, _ = self._curves(points, by)
            return middles, _scores.or_lowest(curves, self._unscored())

    def _curves(self, points: int, by: Axis, end: int | None = None) -> Curves:
        """They may be given another `end`."""
        points, runs = _checks.integer("points", points), self._runs or 1
        _checks.choice("by", by, ("steps", "episodes"))
        _memory.require(8 * (runs + 4) * points, f"a curve of points={points:,}")
        with self._lock:
            learner = self._learner
            counts = learner.steps() if by == "steps" else learner.episodes()
            end = self._end(by) if end is None else end
            if end == 0:
                raise ValueError(
                    f"there is no curve by {by}, as no run has finished any: learn more first"
                )
            edges: Floats = np.arange(points + 1, dtype=np.float64) * (end / points)
            edges[-1] = end
            areas, stuck = np.empty((runs, points)), np.zeros(runs, bool)
            states = counts.tolist(), learner.steps().tolist(), learner.diverged().tolist()
            for run, (count, steps, diverged) in enumerate(zip(*states, strict=True)):
                log = learner.log(run)
                x, levels = _finished(log, by)
                if finished := len(log["returns"]):
                    last, worst = levels[-3], log["worst"][0]
                else:
                    last = worst = self._unfinished(run, steps)[1].mean()
                if min(count, end) - x[-3] > end / 10 and not diverged and self._unit == "Return":
                    lengths, so_far = self._unfinished(run, steps)
                    long = lengths > log["lengths"][-len(lengths) :].max(initial=0)
                    stuck[run] = lengths[long].sum() > end / 10
                    if stuck[run] and finished:
                        lower = np.where(long, np.minimum(so_far, last), last)
                        last = lower.dot(lengths / lengths.sum())
                x[-2:], levels[-2:] = (count, max(end, count)), (last, worst if diverged else last)
                areas[run] = _areas(x, levels, edges)
        return Curves((edges[:-1] + edges[1:]) / 2, areas / (edges[1:] - edges[:-1]), stuck)


class _Frozen:
    """What a history reads from the core, at one moment. Like the core, it hands out copies."""

    def __init__(self, learner: core.Runs | _Frozen) -> None:
        self.steps: Callable[[], NDArray[np.int64]] = learner.steps().copy
        self.episodes: Callable[[], NDArray[np.int64]] = learner.episodes().copy
        self.diverged: Callable[[], NDArray[np.bool_]] = learner.diverged().copy
        self.recent_returns: Callable[[], Floats] = learner.recent_returns().copy
        runs = range(len(learner.steps()))
        self._logs = [learner.log(run) for run in runs]
        self._unfinished: list[Floats] = [learner.unfinished(run) for run in runs]

    def unfinished(self, run: int) -> Floats:
        return self._unfinished[run].copy()

    def log(self, run: int) -> dict[str, NDArray[Any]]:
        return {name: array.copy() for name, array in self._logs[run].items()}


def _finished(log: dict[str, NDArray[Any]], by: Axis) -> tuple[Floats, Floats]:
    """One run's return as a staircase, at levels[i] from x[i] to x[i + 1]: a stair for each span of
    older episodes and each kept episode, and room for two more."""
    returns, spans = log["returns"], log["spans"].reshape(-1, 4)
    x, levels = np.zeros(len(spans) + len(returns) + 3), np.empty(len(spans) + len(returns) + 2)
    if len(spans):
        sizes, areas = spans.T[[1, 3] if by == "steps" else [0, 2]]
        x[1 : 1 + len(spans)], levels[: len(spans)] = sizes, areas / np.maximum(sizes, 1)
    x[1 + len(spans) : -2] = log["lengths"] if by == "steps" else 1
    levels[len(spans) : -2] = returns
    return np.add.accumulate(x, out=x), levels


def _areas(x: Floats, levels: Floats, edges: Floats) -> Floats:
    """Under a staircase, between each edge and the next. Each is summed on its own, since in a
    running total the huge returns of early episodes could swamp the later ones."""
    at = x[1:-1].searchsorted(edges, "right")
    whole = levels * (x[1:] - x[:-1])
    whole[at] = 0
    first, last = at[:-1], at[1:]
    head = np.minimum(x[first + 1], edges[1:]) - edges[:-1]
    tail = (edges[1:] - x[last]) * (last > first)
    areas: Floats = np.add.reduceat(whole, at)[:-1] + levels[first] * head + levels[last] * tail
    return areas


def _span(counts: NDArray[np.int64]) -> str:
    least, most = int(np.min(counts)), int(np.max(counts))
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
