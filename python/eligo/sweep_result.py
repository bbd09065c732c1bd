"""What a sweep found."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eligo import _atomic, _scores, _statistics, _sweep_pictures, _tables
from eligo._checks import Floats
from eligo._grid import Grid
from eligo._scores import Records, Score
from eligo._statistics import Mean
from eligo._tables import Table, Tabulated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_NAMED = 60, 4


def best_cell(records: Records) -> int:
    """The highest mean of `[cells, runs]`. Among equals, the first with the fewest runs that
    diverged or have no score."""
    lost = (records["diverged"] | _scores.unscored(records)).sum(axis=1)
    return int(np.lexsort((lost, -_scores.counted(records).mean(axis=1)))[0])


class SweepResult(Tabulated):
    """The scores of a sweep. It prints as a table. `[G]` stands for one axis per setting of `grid`.

    Attributes:
        seed: The seed of every cell.
        fresh_seed: The seed on which the best cell was scored again.
        steps, runs, score: As they were given.
    """

    def __init__(
        self,
        subject: str,
        grid: Grid,
        records: Records,
        fresh: Records,
        seeds: tuple[int, int],
        steps: int,
        score: Score,
        unit: str,
    ) -> None:
        self._subject, self._grid, self._records, self._fresh = subject, grid, records, fresh
        self.seed, self.fresh_seed = seeds
        self.steps, self.runs, self.score = steps, len(fresh), score
        self._measure = _scores.describe(score, unit, steps)
        self._best = best_cell(records)

    @property
    def grid(self) -> dict[str, list[Any]]:
        """For each setting, the values that were tried."""
        return {name: list(values) for name, values in self._grid.values.items()}

    @property
    def scores(self) -> Floats:
        """`[G, runs]`"""
        return self._shaped(self._records["score"])

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """`[G, runs]`"""
        return self._shaped(self._records["diverged"])

    @property
    def means(self) -> Floats:
        """`[G]`. A run that finished no episode, and diverged or is at a loss, counts as no more
        than the lowest score of the rest. If all diverged before finishing one, NaN."""
        return self._shaped(_scores.counted(self._records).mean(axis=1))

    @property
    def intervals(self) -> Floats:
        """`[G, 2]`: the 95% bootstrap interval of each mean. With one run, NaN."""
        return self._shaped(np.array(self._means)[:, 1:])

    @property
    def best(self) -> dict[str, Any]:
        """The settings of the cell with the highest mean."""
        return self._grid.settings(self._best)

    @property
    def edges(self) -> dict[str, str]:
        """The settings whose best value is the "lowest" or the "highest" that was tried."""
        return self._grid.edges(self._best)

    @property
    def tied(self) -> NDArray[np.bool_]:
        """`[G]`: the cells that cannot be told from the best, itself included."""
        return self._shaped(_statistics.tied_with(_scores.counted(self._records), self._best))

    @property
    def fresh_scores(self) -> Floats:
        """`[runs]`: the best cell's scores on `fresh_seed`."""
        return np.array(self._fresh["score"])

    @property
    def fresh_diverged(self) -> NDArray[np.bool_]:
        """`[runs]`"""
        return np.array(self._fresh["diverged"])

    @property
    def fresh(self) -> Mean:
        """Their mean and its interval. The best cell's first mean was picked for being high, so
        this is the one to report."""
        both = _scores.counted(np.vstack([self._records, self._fresh]))
        return _statistics.mean(both[-1])

    @property
    def notes(self) -> list[str]:
        """What a reader should know before believing the figures."""
        if not self._has_score:
            return _scores.notes(self._records)
        first = _tables.mean_and_interval(self._means[self._best])[0]
        mean, interval = _tables.mean_and_interval(self.fresh)
        caveats = "".join(
            f"; {count} of {self.runs} {name}"
            for name in ("diverged", "stuck")
            if (count := np.count_nonzero(self._fresh[name]))
        )
        notes = [
            f"Best: {self._grid.describe(self._best)}, with a mean of {first}.",
            f"On fresh seeds it scores {mean} (95% interval {interval}{caveats}). "
            "Report this figure.",
        ]
        if edges := self.edges:
            where = " and ".join(f"the {end} {_tables.label(name)}" for name, end in edges.items())
            notes.append(f"It is at the grid's edge, with {where}. A better cell may lie beyond.")
        return notes + self._tie_notes() + _scores.notes(self._records)

    def plot(self, ax: Axes | None = None, *, x: str | None = None, by: str | None = None) -> Axes:
        """Sensitivity curves: the mean score against setting `x`, with a line for each value of
        `by`. They default to the first two of `grid`. The rest are held at their best."""
        return _sweep_pictures.curves(self, ax, x, by)

    def plot_heatmap(
        self, ax: Axes | None = None, *, x: str | None = None, y: str | None = None
    ) -> Axes:
        """The mean score over two settings, chosen as in `plot`."""
        return _sweep_pictures.heatmap(self, ax, x, y)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each run of the grid: its settings, run, score, diverged, episodes,
        stuck, and the score that is counted in the means."""

        def rows() -> Iterator[list[object]]:
            for cell, counted in enumerate(_scores.counted(self._records)):
                settings = [_tables.for_csv(v) for v in self._grid.shown.settings(cell).values()]
                for run, record in enumerate(self._records[cell].tolist()):
                    yield [*settings, run, *record, float(counted[run])]

        columns = ["run", "score", "diverged", "episodes", "stuck", "counted"]
        _atomic.write_csv(path, [*map(_tables.for_csv, self._grid.names), *columns], rows())

    def to_dict(self) -> dict[str, Any]:
        """The whole result, ready for `json.dumps`. Settings that JSON lacks become text."""

        def summary(mean: Mean, records: Records) -> dict[str, Any]:
            runs = {"scores": records["score"].tolist(), "diverged": records["diverged"].tolist()}
            return {**_tables.for_json(mean), **runs}

        cells = [
            {"settings": self._grid.settings(cell), "tied": tied}
            | summary(self._means[cell], self._records[cell])
            for cell, tied in enumerate(self.tied.ravel().tolist())
        ]
        whole = {name: getattr(self, name) for name in ("grid", "runs", "steps", "seed", "score")}
        whole |= {"cells": cells, "best": self.best, "edges": self.edges}
        whole["fresh"] = {"seed": self.fresh_seed} | summary(self.fresh, self._fresh)
        return dict(_tables.for_json(whole | {"notes": self.notes}))

    @property
    def _has_score(self) -> bool:
        return not _scores.unscored(self._records).all()

    @cached_property
    def _means(self) -> list[Mean]:
        return [_statistics.mean(scores) for scores in _scores.counted(self._records)]

    def _shaped(self, by_cell: NDArray[Any]) -> NDArray[Any]:
        return by_cell.reshape(self._grid.shape + by_cell.shape[1:]).copy()

    def _tie_notes(self) -> list[str]:
        tied = self.tied.ravel()
        near = [cell for cell in self._grid.neighbours(self._best) if tied[cell]]
        far, notes = np.count_nonzero(tied) - len(near) - 1, []
        if near:
            named = [f"({self._grid.describe(cell)})" for cell in near[:_MOST_NAMED]]
            named += ["..."] * (len(near) > _MOST_NAMED)
            notes.append(
                f"It cannot be told from {len(near)} of its neighbours: {', '.join(named)}."
            )
        if far:
            notes.append(f"It cannot be told from {far:,} of the cells further away.")
        return notes

    def _tables(self) -> list[Table]:
        grid = self._grid
        ranks = np.where(self.tied.ravel(), "tied", "")
        ranks[self._best] = "best"
        cells = list(range(grid.size))
        runs = f"{self.runs:,} runs" if self.runs > 1 else "1 run"
        caption = f"{self._subject}: {self._measure}; {runs} of seed {self.seed}"
        if grid.size > _MOST_ROWS:
            cells.sort(key=lambda cell: (cell != self._best, -self._means[cell].value))
            caption += f"; the best {_MOST_ROWS} of {grid.size:,} cells"
        rows = [
            [
                *map(_tables.label, grid.shown.settings(cell).values()),
                *_tables.mean_and_interval(self._means[cell]),
                str(np.count_nonzero(self._records[cell]["diverged"])),
                str(ranks[cell]) if self._has_score else "",
            ]
            for cell in cells[:_MOST_ROWS]
        ]
        header = [*map(_tables.label, grid.names), "mean", "95% interval", "diverged", "rank"]
        return [Table(caption, header, rows)]
