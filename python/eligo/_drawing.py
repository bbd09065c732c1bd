"""What all the pictures share. Matplotlib is an extra, and is imported on first use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from eligo import _checks, _statistics
from eligo._checks import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

# Okabe and Ito's palette, which stays distinct under the common kinds of colour-blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_DASHES = ("-", "--", "-.", ":")
# Its lightness rises steadily, so it also reads in grey.
SHADES = "viridis"


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError("pictures need Matplotlib: pip install 'eligo[plot]'") from error


def figure() -> Figure:
    """One for a file, which needs no display."""
    with _importing():
        from matplotlib.figure import Figure
    return Figure(layout="constrained")


def axes(ax: Axes | None, fresh: bool = False) -> Axes:
    """The given axes, or else pyplot's current ones. With `fresh`, those must be empty."""
    with _importing():
        from matplotlib import pyplot
        from matplotlib.axes import Axes
    if ax is None:
        ax = pyplot.gca()
        return pyplot.subplots()[1] if fresh and ax.has_data() else ax
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one of Matplotlib's Axes, got {_checks.show(ax)}")
    return ax


def style(index: int) -> dict[str, Any]:
    """Lines differ in their dashes as well as in colour."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def learning_curve(
    ax: Axes, x: Floats, curves: Floats, label: str | None, diverged: int, **line: Any
) -> None:
    """The mean of `[runs, points]`, and its interval."""
    from matplotlib import cbook, lines

    label = None if label is None else str(label)
    if diverged:
        note = f"{diverged} of {len(curves)} diverged" + ", no score" * bool(np.isnan(curves).all())
        label = f"{label} ({note})" if label else note
    line = style(len(ax.lines)) | cbook.normalize_kwargs(line, lines.Line2D)
    (drawn,) = ax.plot(x, curves.mean(axis=0), label=label, **line)
    if len(curves) > 1:
        low, high = _statistics.interval(curves)
        ax.fill_between(x, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
    if label:
        ax.legend()


def write(ax: Axes, image: AxesImage, row: int, column: int, text: str, **font: Any) -> None:
    """Writes on one square of an image, in whichever of black and white stands out."""
    values: Any = image.get_array()
    red, green, blue, alpha = image.to_rgba(values[row : row + 1, column : column + 1])[0, 0]
    dark = alpha and 0.3 * red + 0.59 * green + 0.11 * blue < 0.5
    ax.text(column, row, text, ha="center", va="center", color="w" if dark else "k", **font)
