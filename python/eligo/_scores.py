"""One number for each run of a history."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from eligo import _checks
from eligo._checks import Floats
from eligo.history import History

Score: TypeAlias = Literal["area", "final"]
Records: TypeAlias = NDArray[Any]

RECORD = np.dtype([("score", np.float64), ("diverged", np.bool_), ("episodes", np.int64)])
POINTS = 100
_FIRST_POINT = {"area": 0, "final": 90}
_WORDS = {
    "area": "mean {unit} over {steps:,} steps",
    "final": "{unit} in the last tenth of {steps:,} steps",
}


def checked(score: Score) -> Score:
    return _checks.choice("score", score, tuple(_FIRST_POINT))


def describe(score: Score, unit: str, steps: int) -> str:
    return _WORDS[score].format(unit=unit.lower(), steps=steps)


def records(history: History, curves: Floats, score: Score) -> Records:
    """A `RECORD` for each run, from its curve by steps."""
    made = np.empty(len(curves), RECORD)
    made["score"] = curves[:, _FIRST_POINT[score] :].mean(axis=1)
    made["diverged"], made["episodes"] = history.diverged, history.episodes
    return made


def unscored(runs: Records) -> NDArray[np.bool_]:
    """The runs that diverged before they had a return. Where every step costs, their few steps
    would look better than any whole episode."""
    early: NDArray[np.bool_] = runs["diverged"] & (runs["episodes"] == 0)
    return early


def counted(runs: Records, lowest: float) -> Floats:
    """The scores that means and intervals are made of."""
    return np.where(unscored(runs), lowest, runs["score"])


def divergence_notes(runs: Records) -> list[str]:
    notes = []
    if lost := np.count_nonzero(runs["diverged"]):
        notes.append(
            f"{lost:,} of {runs.size:,} runs diverged. Each counts as its worst from then on."
        )
    if early := np.count_nonzero(unscored(runs)):
        notes.append(
            f"{early:,} of those finished no episode, and count as the lowest score of any run."
        )
    return notes
