"""The tasks of Sutton and Barto's book, as Gymnasium environments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

Outcome: TypeAlias = tuple[float, int, float, bool]
"""Probability, next state, reward, terminated."""


class FiniteTask(gymnasium.Env[int, Any]):
    """An environment given by its model, in the form of Gymnasium's toy-text tasks."""

    def __init__(
        self, first: ArrayLike, actions: int, outcomes: Callable[[int, int], list[Outcome]]
    ) -> None:
        self.initial_state_distrib = np.asarray(first, np.float64)
        states = len(self.initial_state_distrib)
        self.P = {s: {a: outcomes(s, a) for a in range(actions)} for s in range(states)}
        self.observation_space = Discrete(states)  # type: ignore[assignment]
        self.action_space = Discrete(actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = self._draw(self.initial_state_distrib)
        return self.s, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise ValueError(f"action must be in {self.action_space}, got {action!r}")
        outcomes = self.P[self.s][int(action)]
        _, self.s, reward, terminated = outcomes[self._draw([each[0] for each in outcomes])]
        return self.s, reward, terminated, False, {}

    def _draw(self, probabilities: ArrayLike) -> int:
        return int(np.searchsorted(np.cumsum(probabilities)[:-1], self.np_random.random(), "right"))


class ShortCorridor(FiniteTask):
    """Example 13.1: states 0, 1 and 2 and then the goal, 3, at a reward of −1 a step.

    Action 0 goes left and 1 right, except in state 1, where they are switched.
    """

    def __init__(self) -> None:
        def outcomes(state: int, action: int) -> list[Outcome]:
            if state == 3:
                return [(1.0, 3, 0.0, True)]
            reached = state + 1 if action != (state == 1) else max(state - 1, 0)
            return [(1.0, reached, -1.0, reached == 3)]

        super().__init__([1, 0, 0, 0], 2, outcomes)
