"""The tasks of Sutton and Barto's book, as Gymnasium environments."""

from __future__ import annotations

import math

import numpy as np

from eligo import _checks, _memory
from eligo._finite import FiniteTask, Outcome, Outcomes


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

        super().__init__(Outcomes.of_lists([1, 0, 0, 0], 2, outcomes))


class AccessControl(FiniteTask):
    """Example 10.2, a continuing task: accept (1) or reject (0) each customer in a queue.

    The state is 4·(free servers) + k, for a customer who pays 2^k if accepted. At each step, each
    busy server is freed with probability `free_probability`, the one just given out included.
    """

    def __init__(self, servers: int = 10, free_probability: float = 0.06) -> None:
        servers = _checks.integer("servers", servers, 1, 200)
        p = _checks.real(
            "free_probability", _checks.reals("free_probability", free_probability, 0, 1)
        )

        def outcomes(state: int, action: int) -> list[Outcome]:
            free, priority = divmod(state, 4)
            served = action == 1 and free > 0
            busy = servers - free + served
            return [
                (chance / 4, 4 * (free - served + freed) + k, served * 2.0**priority, False)
                for freed in range(busy + 1)
                for chance in [math.comb(busy, freed) * p**freed * (1 - p) ** (busy - freed)]
                for k in range(4)
            ]

        super().__init__(Outcomes.of_lists([0] * 4 * servers + [0.25] * 4, 2, outcomes))


class RandomWalk(FiniteTask):
    """Example 9.1: from the middle of `states` states, jump up to `jump` states either way.

    There is one action. Leaving on the left pays −1 and on the right 1; either ends the episode,
    with the outermost state as its last observation.
    """

    def __init__(self, states: int = 1000, jump: int = 100) -> None:
        states, jump = _checks.integer("states", states, 1, 2**24), _checks.integer("jump", jump)
        _memory.require(200 * states * jump, f"a walk of states={states:,} and jump={jump:,}")
        moves = np.delete(np.arange(-jump, jump + 1), jump)
        reached = (np.arange(states)[:, None] + moves).ravel()
        rewards = 1.0 * (reached >= states) - (reached < 0)
        super().__init__(
            Outcomes(
                actions=1,
                starts=np.arange(states + 1) * len(moves),
                probabilities=np.full(len(reached), 1 / len(moves)),
                next_states=reached.clip(0, states - 1),
                rewards=rewards,
                terminated=rewards != 0,
                first=1.0 * (np.arange(states) == (states - 1) // 2),
            )
        )
