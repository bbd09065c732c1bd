"""A finite model's equations, and the Markov chain that a policy makes of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from eligo import _linear
from eligo._checks import Floats
from eligo._finite import Flags, Outcomes

LongRun: TypeAlias = tuple[float, Floats, Callable[[], Floats]]
"""The reward per step, differential values, and a function that gives the stationary shares."""

# A dense matrix with no more cells multiplies in less time than a sparse one takes to start.
_MOST_CELLS_DENSE = 2**14


class Model:
    """Lists the moves that end nothing. `rewards` and `ends` are the expected reward and the chance
    of an end, `[S, A]`."""

    def __init__(self, outcomes: Outcomes, terminal: Flags) -> None:
        self.first, self.states, self.actions = outcomes.first, len(terminal), outcomes.actions
        starts = outcomes.starts
        pairs = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
        sources = pairs // self.actions
        p = outcomes.probabilities * ~terminal[sources]
        self.rewards, ends = (
            np.add.reduceat(p * x, starts[:-1]).reshape(self.states, -1)
            for x in (outcomes.rewards, outcomes.terminated)
        )
        self.ends = ends + terminal[:, None]
        kept = (p > 0) & ~outcomes.terminated
        self.pairs, self.sources, self.chances = pairs[kept], sources[kept], p[kept]
        self.targets = outcomes.next_states[kept]

    def backup(self, values: Floats, gamma: float) -> Floats:
        """q = r + γP·v as `[A, S]`, since NumPy is slow to reduce over a short last axis."""
        moves, rewards = self._by_action
        q: Floats = moves.dot(values)
        q *= gamma
        q += rewards
        return q.reshape(self.actions, -1)

    def evaluate(
        self, pi: Floats, gamma: float, everywhere: bool = False
    ) -> tuple[Callable[[], Floats], Callable[[], Floats]]:
        """Functions that give v and η. Unless `everywhere`, v may be 0 where η is."""
        if gamma == 1 and not (paths := self.paths(pi)).ending.all():
            used = np.ones(self.states, bool) if everywhere else paths.reached
            if (endless := used & ~paths.ending).any():
                raise ValueError(
                    f"with gamma=1 every episode must end, but from state {endless.argmax()} it "
                    "never does: use a gamma below 1, or average_reward"
                )
            pi = pi * used[:, None]
        system = self._pattern.system(gamma * self.moves(pi))
        if gamma == 1:
            # Rounding errors grow with the length of an episode, and past this swamp the answer.
            lengths = system.solve(np.ones(self.states))
            if not 0.5 < lengths.min() <= lengths.max() < 1e12:
                raise ValueError(_linear.TOO_SLOW)
        visits = partial(system.solve, self.first, transposed=True)
        return lambda: system.solve(np.vecdot(pi, self.rewards)), visits

    def long_run(self, pi: Floats) -> LongRun:
        """Where an end leads back to the start."""
        paths = self.paths(pi)
        if paths.closed_sets > 1:
            raise ValueError(
                "the policy can settle in several sets of states that it never leaves, so it has "
                "no single average reward"
            )
        pi, durations = pi * paths.reached[:, None], paths.reached.astype(float)
        if not (paths.closed_sets or self._bordered.banded):
            with contextlib.suppress(ValueError):
                return self._by_episodes(pi, durations)
        entries = np.concatenate([self.moves(pi), -durations, self.first, [1]])
        system = self._bordered.system(entries)
        solution = system.solve(np.concatenate([np.vecdot(pi, self.rewards), [0]]))

        def shares() -> Floats:
            return system.solve(np.append(np.zeros(self.states), 1), transposed=True)[:-1]

        return float(solution[-1]), solution[:-1], shares

    def nearness(self, allowed: Flags) -> Floats:
        """`[S, A]`: the chance that an action ends the episode, or leads to a state from which
        `allowed` ones can end it sooner."""
        steps = self.paths(allowed.astype(float)).steps_left
        nearer = self.chances * (steps[self.targets] < steps[self.sources])
        chances: Floats = (
            np.bincount(self.pairs, nearer, allowed.size).reshape(allowed.shape) + self.ends
        )
        return chances

    def moves(self, pi: Floats) -> Floats:
        """The chance of each move under a policy."""
        return pi.take(self.pairs) * self.chances

    def paths(self, pi: Floats) -> Paths:
        return self.all_paths if pi.all() else Paths(self, pi)

    @cached_property
    def least_reward(self) -> float:
        """In size, of those that are not 0."""
        sizes = abs(self.rewards[self.rewards != 0])
        return float(sizes.min()) if len(sizes) else 0.0

    @cached_property
    def all_paths(self) -> Paths:
        """Those of every policy that rules out no action."""
        return Paths(self, np.ones(self.rewards.shape))

    def _by_episodes(self, pi: Floats, durations: Floats) -> LongRun:
        """An episode's reward over its length. The border would cost the matrix its band, but
        without it the rounding errors grow with that length."""
        system = self._pattern.system(self.moves(pi))
        lengths = system.solve(durations)
        if not abs(lengths).max() < 1e5:
            raise ValueError(_linear.TOO_SLOW)
        values, length = system.solve(np.vecdot(pi, self.rewards)), self.first.dot(lengths)
        rate = float(self.first.dot(values) / length)
        return rate, values - rate * lengths, partial(system.solve, self.first / length, True)

    @cached_property
    def _by_action(self) -> tuple[Any, Floats]:
        """P as `[A·S, S]`, and r."""
        rows = self.pairs % self.actions * self.states + self.sources
        moves = sparse.csr_array(
            (self.chances, (rows, self.targets)), (self.rewards.size, self.states)
        )
        dense = self.rewards.size * self.states <= max(_MOST_CELLS_DENSE, 2 * moves.nnz)
        return moves.toarray() if dense else moves, self.rewards.T.ravel()

    @cached_property
    def _pattern(self) -> _linear.Pattern:
        return _linear.Pattern(self.sources, self.targets, self.states)

    @cached_property
    def _bordered(self) -> _linear.Pattern:
        """With one more state, which takes no time and stands for the return to the start. Its
        value is set at 0, and the reward per step takes that place among the unknowns."""
        each, extra = np.arange(self.states + 1), np.full(self.states + 1, self.states)
        rows = np.concatenate([self.sources, each[:-1], extra])
        columns = np.concatenate([self.targets, extra[:-1], each])
        return _linear.Pattern(rows, columns, self.states + 1)


class Paths:
    """Where a policy can lead, which depends only on the actions that it rules out."""

    def __init__(self, model: Model, pi: Floats) -> None:
        self.graph = _linear.matrix(model.moves(pi), model.sources, model.targets, model.states)
        self._first, self._last = model.first > 0, np.vecdot(pi, model.ends) > 0

    @cached_property
    def reached(self) -> Flags:
        """The states that an episode can be under way in."""
        return np.isfinite(_steps(self.graph, self._first))

    @cached_property
    def steps_left(self) -> Floats:
        """The fewest from each state before one that can end the episode."""
        return _steps(self.graph.T, self._last)

    @cached_property
    def ending(self) -> Flags:
        """The states from which it can end."""
        return np.isfinite(self.steps_left)

    @cached_property
    def closed_sets(self) -> int:
        """How many sets of states it can settle in for ever, with no end."""
        labels = csgraph.connected_components(self.graph, connection="strong")[1]
        sources, targets = labels.repeat(np.diff(self.graph.indptr)), labels[self.graph.indices]
        leaky = np.append(sources[sources != targets], labels[self._last])
        return len(np.setdiff1d(labels[self.reached], leaky))


def _steps(graph: Any, sources: Flags) -> Floats:
    """The fewest moves from any of the sources to each state."""
    if sources.all() or not sources.any():
        return np.where(sources, 0, np.inf)
    steps: Floats = csgraph.dijkstra(
        graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True
    )
    return steps
