"""A learning curve in plain text."""

from __future__ import annotations

import numpy as np

from eligo._checks import Floats

_ROWS = 13


def chart(curve: Floats, steps: int) -> str:
    """One column for each point of the curve. It is ASCII, which every terminal shows."""
    if np.isnan(curve).all():
        return "No curve: every run diverged before it finished an episode"
    low, high = float(curve.min()), float(curve.max())
    if np.isclose(low, high, rtol=1e-9, atol=0):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    levels = np.rint((curve - low) / (high - low) * (_ROWS - 1))
    before = np.append(levels[0], levels[:-1])
    lines = [f"{'return':>9}"]
    for row in reversed(range(_ROWS)):
        label = f"{low + (high - low) * row / (_ROWS - 1):.4g}" if row % 3 == 0 else ""
        passed = (np.minimum(before, levels) < row) & (row < np.maximum(before, levels))
        marks = "".join(np.where((levels == row) | passed, "*", " "))
        lines.append(f"{label:>9} |{marks}".rstrip())
    lines.append(" " * 10 + "+" + "-" * len(curve))
    lines.append(" " * 11 + "0" + f"{steps:,} steps".rjust(len(curve) - 1))
    return "\n".join(lines)
