"""A finite Markov decision process as flat lists of outcomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike, NDArray

from eligo import _stateful
from eligo._checks import Floats
from eligo._simd import core

Flags: TypeAlias = NDArray[np.bool_]
Outcome: TypeAlias = tuple[float, int, float, bool]
"""Probability, next state, reward, terminated."""


@dataclass(frozen=True)
class Outcomes:
    """What action a can do in state s lies from `starts[s * actions + a]` to the next start."""

    actions: int
    starts: NDArray[np.int64]
    probabilities: Floats
    next_states: NDArray[np.int64]
    rewards: Floats
    terminated: NDArray[np.bool_]
    first: Floats
    """The probability of starting in each state."""

    @staticmethod
    def offered_by(env: object) -> bool:
        return isinstance(env, FiniteTask) or all(
            hasattr(env, n) for n in ("P", "initial_state_distrib")
        )

    @classmethod
    def of_toy_text(cls, env: Any) -> Outcomes:
        """From the `P` and `initial_state_distrib` that Gymnasium's toy-text tasks have."""
        if isinstance(env, FiniteTask):
            return env.outcomes
        return cls.of_lists(
            env.initial_state_distrib, int(env.action_space.n), lambda s, a: env.P[s][a]
        )

    @classmethod
    def of_lists(
        cls, start: ArrayLike, actions: int, outcomes: Callable[[int, int], list[Outcome]]
    ) -> Outcomes:
        first = np.asarray(start, np.float64)
        lists = [
            outcomes(state, action) for state in range(len(first)) for action in range(actions)
        ]
        columns = np.array([outcome for each in lists for outcome in each], np.float64).T
        starts = np.cumsum([0, *map(len, lists)])
        p, next_states, rewards, terminated = columns
        return cls(
            actions, starts, p, next_states.astype(np.int64), rewards, terminated != 0, first
        )

    @classmethod
    def checked(cls, fields: _stateful.State, states: int, actions: int) -> Outcomes:
        """From the fields of a saved one."""
        starts = _stateful.array(fields, "starts", np.int64, states * actions + 1)
        _stateful.require(starts[0] == 0 == starts.min() and starts[-1] > 0, "starts")
        outcomes = cls(
            actions,
            starts,
            _stateful.array(fields, "probabilities", np.float64, starts[-1]),
            _stateful.array(fields, "next_states", np.int64, starts[-1]),
            _stateful.array(fields, "rewards", np.float64, starts[-1]),
            _stateful.array(fields, "terminated", bool, starts[-1]),
            _stateful.array(fields, "first", np.float64, states),
        )
        outcomes.require_sound("the model")
        return outcomes

    def fields(self) -> _stateful.State:
        """In the types that `checked` asks for."""
        names = ("starts", "probabilities", "next_states", "rewards", "terminated", "first")
        types = (np.int64, np.float64, np.int64, np.float64, bool, np.float64)
        return {n: np.asarray(getattr(self, n), t) for n, t in zip(names, types, strict=True)}

    def require_sound(self, name: str) -> None:
        if not self._is_sound():
            raise ValueError(
                f"the probabilities of {name} must add up to 1, and its rewards be finite"
            )

    def _is_sound(self) -> bool:
        """Whether all the lists are distributions over the states, with finite rewards."""
        if not ((np.diff(self.starts) > 0).all() and np.isfinite(self.probabilities).all()):
            return False
        sums = np.append(np.add.reduceat(self.probabilities, self.starts[:-1]), self.first.sum())
        return bool(
            abs(sums - 1).max() <= 1e-6
            and min(self.probabilities.min(), self.first.min(), self.next_states.min()) >= 0
            and self.next_states.max() < len(self.first)
            and np.isfinite(self.rewards).all()
        )

    def for_core(self) -> core.FiniteModel:
        (first_states,) = np.nonzero(self.first)
        zeros = np.zeros(len(first_states))
        return core.FiniteModel(
            len(self.first),
            self.actions,
            np.append(self.starts, self.starts[-1] + len(first_states)),
            np.append(self.probabilities, self.first[first_states]),
            np.append(self.next_states, first_states),
            np.append(self.rewards, zeros),
            np.append(self.terminated, zeros),
        )


class FiniteSource:
    """Something that is not a `gymnasium.Env`, but has a model that can be run as one."""

    outcomes: Outcomes


class FiniteTask(gymnasium.Env[Any, Any]):
    """A model as a Gymnasium environment. It draws its outcomes as the core does."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self.observation_space = Discrete(len(outcomes.first))
        self.action_space = Discrete(outcomes.actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = self._draw(self.outcomes.first)
        return self.s, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise ValueError(f"action must be in {self.action_space}, got {action!r}")
        model = self.outcomes
        first, last = model.starts[self.s * model.actions + int(action) :][:2]
        i = first + self._draw(model.probabilities[first:last])
        self.s = int(model.next_states[i])
        return self.s, float(model.rewards[i]), bool(model.terminated[i]), False, {}

    def _draw(self, probabilities: Floats) -> int:
        return int(np.searchsorted(np.cumsum(probabilities)[:-1], self.np_random.random(), "right"))
