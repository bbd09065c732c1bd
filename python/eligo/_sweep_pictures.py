"""A sweep's sensitivity curves and heat map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eligo import _checks, _drawing, _tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from eligo.sweep_result import SweepResult

_MARKERS = "osD^vP<>"
_MOST_TICKS, _MOST_WRITTEN = 16, 120


class _Slice:
    """The cells over two settings, `[rows, columns]`, with the rest held at their best."""

    def __init__(self, result: SweepResult, across: str | None, **down: str | None) -> None:
        grid = self.grid = result._grid.shown
        ((argument, other),) = down.items()
        for name, given in (("x", across), (argument, other)):
            if given is not None:
                _checks.choice(name, given, tuple(grid.names))
        if across is not None and across == other:
            raise ValueError(f"x and {argument} must be two settings, got {across!r} for both")
        free = [name for name in grid.names if name not in (across, other)]
        free.sort(key=lambda name: len(grid.values[name]) == 1)
        if across is None and not free:
            raise ValueError(f"{argument}={other!r} needs a second setting in the grid, for x")
        self.x = across or free.pop(0)
        self.y = other or (free.pop(0) if free else None)
        self.x_values, columns = self._along(self.x, result._best)
        self.y_values, rows = self._along(self.y, result._best)
        self.cells = result._best + np.add.outer(rows, columns)
        self.best = tuple(np.argwhere(self.cells == result._best)[0].tolist())
        self.means = self.of(result.means)
        self.lost = self.of(result.diverged).sum(axis=-1)
        held = grid.describe(result._best, self.x, self.y or "")
        self.title = result._subject + f", at {held}" * bool(held)
        self.measure = result._measure[0].upper() + result._measure[1:]

    def of(self, array: NDArray[Any]) -> Any:
        return array.reshape(self.grid.size, *array.shape[len(self.grid.shape) :])[self.cells]

    def _along(self, name: str | None, best: int) -> tuple[list[Any], NDArray[np.int64]]:
        """A setting's values, numbers first, and how far each one's cell is from the best."""
        if name is None:
            return [None], np.zeros(1, np.int64)
        grid, axis = self.grid, self.grid.names.index(name)
        order = list(dict.fromkeys([*grid.ascending(name), *range(grid.shape[axis])]))
        stride = np.prod(grid.shape[axis + 1 :], dtype=int)
        offsets = (np.array(order) - grid.place(best)[axis]) * stride
        return [grid.values[name][at] for at in order], offsets


def curves(result: SweepResult, ax: Axes | None, x: str | None, by: str | None) -> Axes:
    view = _Slice(result, x, by=by)
    ax = _drawing.axes(ax, fresh=True)
    places, numbers = _lay_out_x(ax, view.x_values, len(view.grid.ascending(view.x)))
    ends = view.of(result.intervals)
    # Where no line joins the points, those of one choice go side by side.
    rows = len(view.y_values)
    shifts = (np.arange(rows) - (rows - 1) / 2) * min(0.1, 0.6 / rows)
    spots = places + np.outer(shifts, np.arange(len(places)) >= numbers)
    for row, value in enumerate(view.y_values):
        style = _drawing.style(row)
        style.update(marker=_MARKERS[row % len(_MARKERS)], markersize=4)
        label = view.y and f"{_tables.label(view.y)}={_tables.label(value)}"
        # Only numbers have anything between them, for a line to pass through.
        joined = numbers or len(places)
        style["linestyle"] = style["linestyle"] if numbers else "none"
        ax.plot(spots[row, :joined], view.means[row, :joined], label=label, **style)
        if joined < len(places):
            style["linestyle"] = "none"
            ax.plot(spots[row, joined:], view.means[row, joined:], **style)
        ax.vlines(spots[row], *ends[row].T, color=style["color"], linewidth=1.2)
    if np.isnan(view.means).all():
        ax.text(0.5, 0.5, "no score", ha="center", transform=ax.transAxes)
    if view.lost.any():
        label = f"some diverged (up to {view.lost.max()} of {result.runs})"
        heights = view.means[view.lost > 0]
        ax.scatter(spots[view.lost > 0], heights, 70, "k", marker="x", label=label, zorder=3)
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": "k", "zorder": 3}
    ax.scatter(spots[view.best], view.means[view.best], 170, label="best", **ring)
    ax.set(xlabel=_tables.label(view.x), ylabel=view.measure, title=view.title)
    ax.legend(fontsize="small")
    return ax


def heatmap(result: SweepResult, ax: Axes | None, x: str | None, y: str | None) -> Axes:
    view = _Slice(result, x, y=y)
    if view.y is None:
        raise ValueError(f"a heat map needs two settings, and the grid has only {view.x}: use plot")
    ax = _drawing.axes(ax, fresh=True)
    from matplotlib.patches import Rectangle

    image = ax.imshow(view.means, _drawing.SHADES, aspect="auto", origin="lower")
    ax.figure.colorbar(image, ax=ax, label=view.measure)
    for (row, column), mean in np.ndenumerate(view.means):
        lines = [_tables.score(mean, 4)] * (view.means.size <= _MOST_WRITTEN)
        lines += [f"†{view.lost[row, column]}"] * bool(view.lost[row, column])
        if lines:
            _drawing.write(ax, image, row, column, "\n".join(lines), fontsize="x-small")
    corner = view.best[1] - 0.5, view.best[0] - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=2, clip_on=False))
    ax.set_xticks(*_ticks(view.x_values), rotation=30, ha="right", rotation_mode="anchor")
    ax.set_yticks(*_ticks(view.y_values))
    key = "boxed: best" + f"; †n: n of {result.runs} runs diverged" * bool(view.lost.any())
    ax.set(xlabel=_tables.label(view.x), ylabel=_tables.label(view.y), title=f"{view.title}\n{key}")
    return ax


def _lay_out_x(ax: Axes, values: list[Any], numbers: int) -> tuple[NDArray[Any], int]:
    """Where each value goes, and how many a line joins. Numbers that grow by a factor get a
    logarithmic axis. Choices, and numbers that neither axis would spread out, go in even steps."""
    if numbers == len(values) > 1 and np.isfinite(values).all():
        places = np.array(values, float)
        linear = _evenness(places)
        logarithmic = _evenness(np.log(places)) if places[0] > 0 else 0
        if max(linear, logarithmic) > 0.1:
            ax.set_xscale("log" if logarithmic > linear else "linear")
            return places, numbers
    ax.set_xticks(*_ticks(values), rotation=30, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(values) - 0.5)
    return np.arange(len(values)), numbers


def _evenness(places: NDArray[Any]) -> float:
    return float(np.diff(places).min() / np.diff(places).max())


def _ticks(values: list[Any]) -> tuple[range, list[str]]:
    places = range(0, len(values), -(-len(values) // _MOST_TICKS))
    return places, [_tables.label(values[at]) for at in places]
