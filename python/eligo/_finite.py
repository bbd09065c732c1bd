"""A finite Markov decision process as flat lists of outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eligo._checks import Floats
from eligo._simd import core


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

    @classmethod
    def of_toy_text(cls, env: Any) -> Outcomes:
        """From the `P` and `initial_state_distrib` that Gymnasium's toy-text tasks have."""
        first, actions = np.asarray(env.initial_state_distrib, np.float64), int(env.action_space.n)
        lists = [env.P[state][action] for state in range(len(first)) for action in range(actions)]
        columns = np.array([outcome for each in lists for outcome in each], np.float64).T
        starts = np.cumsum([0, *map(len, lists)])
        p, next_states, rewards, terminated = columns
        return cls(
            actions, starts, p, next_states.astype(np.int64), rewards, terminated != 0, first
        )

    def is_sound(self) -> bool:
        """Whether all the lists are distributions over the states, with finite rewards."""
        if not (np.diff(self.starts) > 0).all():
            return False
        sums = np.append(np.add.reduceat(self.probabilities, self.starts[:-1]), self.first.sum())
        return bool(
            np.allclose(sums, 1, rtol=0, atol=1e-6)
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
