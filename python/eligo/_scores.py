"""One number for each run of a history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from eligo import _checks
from eligo._checks import Floats

if TYPE_CHECKING:
    from eligo.history import Curves, History

Score: TypeAlias = Literal["area", "final"]
Records: TypeAlias = NDArray[Any]

RECORD = np.dtype(
    [("score", np.float64), ("diverged", np.bool_), ("episodes", np.int64), ("stuck", np.bool_)]
)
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


def records(history: History, curves: Curves, score: Score) -> Records:
    """A `RECORD` for each run, from its curve by steps."""
    made = np.empty(len(curves.values), RECORD)
    made["score"] = curves.values[:, _FIRST_POINT[score] :].mean(axis=1)
    made["diverged"], made["episodes"] = history.diverged, history.episodes
    made["stuck"] = curves.stuck
    return made


def unscored(runs: Records) -> NDArray[np.bool_]:
    """The runs that finished no episode, and either diverged, or are at a loss beside one that did
    finish. Where every step costs, their few steps would look better than any whole episode."""
    flattered = (runs["score"] < 0) & runs["episodes"].any()
    early: NDArray[np.bool_] = (runs["episodes"] == 0) & (runs["diverged"] | flattered)
    return early


def or_lowest(values: Floats, missing: NDArray[np.bool_]) -> Floats:
    """Scores `[runs]` or curves `[runs, points]`, with each that is `missing` no higher than
    the lowest value of the other runs. If all are, NaN."""
    filled = values.copy()
    if missing.any():
        filled[missing] = (
            np.nan if missing.all() else np.fmin(values[missing], values[~missing].min())
        )
    return filled


def counted(runs: Records) -> Floats:
    """The scores that means and intervals are made of."""
    return or_lowest(runs["score"].ravel(), unscored(runs).ravel()).reshape(runs.shape)


def notes(runs: Records) -> list[str]:
    """On the runs whose scores are not what they seem."""
    if unscored(runs).all():
        return ["There is no score: every run diverged before it finished an episode."]
    found = []
    if lost := np.count_nonzero(runs["diverged"]):
        found.append(
            f"{lost:,} of {runs.size:,} runs diverged. Each counts as its worst from then on."
        )
    if early := np.count_nonzero(unscored(runs)):
        found.append(
            f"{early:,} of {runs.size:,} runs finished no episode, and count as no more than the "
            "lowest score of the rest."
        )
    if not runs["episodes"].any():
        found.append(
            "No run finished an episode. The scores are returns so far, which depend on the steps "
            "that each environment has taken: learn for longer or, if the task has no time limit, "
            "give it max_episode_steps."
        )
    elif stuck := np.count_nonzero(runs["stuck"] & ~unscored(runs)):
        found.append(
            f"{stuck:,} of {runs.size:,} runs spent over a tenth of their steps in an episode that "
            "did not end. Those steps count as its return so far, or that of the last finished "
            "episode if it is lower: learn for longer or, if the task has no time limit, give it "
            "max_episode_steps."
        )
    return found
