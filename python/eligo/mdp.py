"""Finite models, and the exact answers that they give.

SciPy is imported where it is used, since it would double the time of `import eligo`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _task, fitted
from eligo._checks import Floats
from eligo._finite import FiniteSource, Outcomes
from eligo.batch import Batch
from eligo.features import Features
from eligo.policies import DiscretePolicy, SoftmaxPolicy
from eligo.values import ValueFunction

PolicyLike: TypeAlias = DiscretePolicy | ArrayLike
Flags: TypeAlias = NDArray[np.bool_]

_HARMLESS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)


class Solution(NamedTuple):
    """What value iteration and policy iteration find."""

    values: Floats
    """The optimal state values, `[S]`."""
    policy: Floats
    """A deterministic optimal policy, as probabilities `[S, A]`."""


class FittedSolution(NamedTuple):
    """Where fitted value iteration ended, and how it went."""

    values: Floats
    """The fitted state values, `[S]`."""
    policy: Floats
    """The policy that is greedy in them, as probabilities `[S, A]`."""
    weights: Floats
    changes: Floats
    """The most that each iteration moved a value. NaN once diverged."""
    diverged: bool


class FiniteMDP(FiniteSource):
    """A finite Markov decision process. It is also a native environment, with no time limit.

    Args:
        transitions: `[S, A, S]`. Or SciPy sparse: `[S·A, S]` with row s·A + a, or a list with an
            `[S, S]` matrix for each action.
        rewards: `[S, A]`, or in any form of `transitions`.
        start: The probability of starting in each state, `[S]`.
        terminal: Bools `[S]`. Entering such a state ends the episode; its own rows are ignored.

    A `policy` is a `SoftmaxPolicy`, a `GreedyPolicy` or probabilities `[S, A]`. With runs, results
    start with `[R]`.

    >>> mdp = FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
    >>> round(mdp.performance([[0.5, 0.5]] * 4, gamma=1), 9)
    -12.0
    >>> mdp.value_iteration(gamma=1).values
    array([-3., -2., -1.,  0.])
    """

    def __init__(
        self, transitions: Any, rewards: Any, start: ArrayLike, terminal: ArrayLike | None = None
    ) -> None:
        from eligo import _mdp_arrays

        self._settle(*_mdp_arrays.outcomes(transitions, rewards, start, terminal))

    @classmethod
    def from_gymnasium(cls, env: str | gymnasium.Env[Any, Any], **env_kwargs: Any) -> FiniteMDP:
        """The model of a toy-text task or of one of the book's, by id or as an object."""
        from eligo import _chain

        made = _task.make(env, env_kwargs) if isinstance(env, str) else env
        if env_kwargs and made is env:
            raise ValueError(f"keywords go with a Gymnasium id, but env is {env!r}")
        inner = made
        while isinstance(inner, _HARMLESS):
            inner = inner.env
        if not Outcomes.offered_by(inner) or getattr(inner, "fickle_passenger", False):
            raise ValueError(
                f"env must have its whole model in P, as FrozenLake has, and no wrapper that could "
                f"change it, got {env!r}"
            )
        outcomes = Outcomes.of_toy_text(inner)
        outcomes.require_sound(str(env))
        mdp = object.__new__(cls)
        mdp._settle(outcomes, np.zeros(len(outcomes.first), bool))
        # A state that an ending enters is terminal, unless an episode can be under way there.
        under_way = _chain.reached(mdp._moves_under(mdp._uniform()), outcomes.first > 0)
        entered = np.isin(np.arange(len(under_way)), outcomes.next_states[outcomes.terminated])
        mdp = object.__new__(cls)
        mdp._settle(outcomes, entered & ~under_way)
        return mdp

    def _settle(self, outcomes: Outcomes, terminal: Flags) -> None:
        self.outcomes, self._terminal = outcomes, terminal
        self._shape = (len(terminal), outcomes.actions)
        self.observation_space: Discrete[Any] = Discrete(len(terminal))
        self.action_space: Discrete[Any] = Discrete(outcomes.actions)

    def __repr__(self) -> str:
        return "<FiniteMDP of {:,} states and {:,} actions>".format(*self._shape)

    def state_values(self, policy: PolicyLike, gamma: float) -> Floats:
        """v = (I − γP_π)⁻¹·r_π: `[S]`. Terminal states have value 0."""
        return self._each_run(policy, lambda pi: self._evaluate(pi, gamma, everywhere=True)[0])

    def action_values(self, policy: PolicyLike, gamma: float) -> Floats:
        """q = r + γP·v: `[S, A]`."""
        return self._each_run(policy, lambda pi: self._backup(self.state_values(pi, gamma), gamma))

    def performance(self, policy: PolicyLike, gamma: float) -> Any:
        """J: the expected discounted return from the start."""
        return self._each_run(
            policy, lambda pi: float(self.outcomes.first @ self._evaluate(pi, gamma)[0])
        )

    def occupancy(self, policy: PolicyLike, gamma: float) -> Floats:
        """η: the expected discounted number of steps taken from each state, `[S]`."""
        return self._each_run(policy, lambda pi: self._evaluate(pi, gamma)[1]())

    def average_reward(self, policy: PolicyLike) -> Any:
        """The reward per step in the long run. The end of an episode leads back to the start."""
        return self._each_run(policy, lambda pi: self._long_run(pi)[0])

    def gradient(
        self, policy: SoftmaxPolicy, gamma: float | None = None, *, average_reward: bool = False
    ) -> Floats:
        """The gradient of `performance`, or of `average_reward`, shaped like `policy.weights`.

        It is the policy gradient theorem's Σ_s η(s)·Σ_a q(s, a)·∇π(a|s).
        """
        if not isinstance(policy, SoftmaxPolicy):
            raise TypeError(
                f"policy must be a SoftmaxPolicy to have a gradient, got {_checks.show(policy)}"
            )
        if _checks.switch("average_reward", average_reward) == (gamma is not None):
            raise ValueError(
                f"gradient needs either gamma or average_reward=True, got gamma={gamma}"
            )

        def scale(pi: Floats) -> Floats:
            if gamma is None:
                _, values, visits = self._long_run(pi)
            else:
                values, find_visits = self._evaluate(pi, gamma)
                visits = find_visits()
            q = self._backup(values, 1 if gamma is None else gamma)
            advantages: Floats = q - np.sum(pi * q, axis=1, keepdims=True)
            return visits[:, None] * pi * advantages

        scales = self._each_run(policy, scale)
        states, actions = (
            np.broadcast_to(index, scales.shape) for index in np.indices(self._shape)
        )
        return np.asarray(policy.gradient(states, actions, scales, per_run=True), np.float64)

    def value_iteration(
        self, gamma: float, *, tolerance: float = 1e-12, sweeps: int = 100_000
    ) -> Solution:
        """Sweeps until no value moves by more than `tolerance` times the largest."""
        gamma, sweeps = _discount(gamma), _checks.integer("sweeps", sweeps)
        tolerance = _checks.real("tolerance", tolerance, 0, 1)
        # With γ = 1, starting from a policy that ends keeps a cycle of no reward from looking best.
        values = self.state_values(self._uniform(), 1) if gamma == 1 else np.zeros(self._shape[0])
        for _ in range(sweeps):
            values, before = self._backup(values, gamma).max(axis=1), values
            if np.abs(values - before).max() <= tolerance * np.abs(values).max():
                return Solution(values, self._greedy(values, gamma))
        raise ValueError(
            f"the values have not settled after sweeps={sweeps:,}: with gamma={gamma}, either a "
            "policy can earn without end, or policy_iteration is the quicker way"
        )

    def policy_iteration(self, gamma: float) -> Solution:
        """Evaluates exactly and improves greedily, from the uniform policy on."""
        values = self.state_values(self._uniform(), gamma)
        while True:
            policy = self._greedy(values, gamma)
            values, before = self.state_values(policy, gamma), values
            if (values - before).max() <= 1e-11 * np.abs(values).max():
                return Solution(values, policy)

    def fitted_value_iteration(
        self,
        features: Features,
        gamma: float,
        *,
        iterations: int = 1000,
        weights: ArrayLike | None = None,
        seed: int = 0,
    ) -> FittedSolution:
        """Fits v, over and over, to max_a (r + γP·v) on all states that are not terminal.

        It starts from `weights` if they are given, and a network from `seed`. With features other
        than a table's it may diverge: it then stops, with a `DivergenceWarning`.
        """
        gamma = _discount(gamma)
        value = ValueFunction(self.observation_space, features, seed=seed, dtype="float64")
        if weights is not None:
            value.weights = weights
        states = np.flatnonzero(~self._terminal)[:, None]

        def values() -> Floats:
            return _spread(value(states[:, 0]), ~self._terminal)

        def targets() -> Floats:
            best: Floats = self._backup(values(), gamma).max(axis=1)[states]
            return best

        changes, diverged = fitted.iterate(
            value, Batch(states, states, states), targets, iterations
        )
        policy = self._greedy(values(), gamma)
        return FittedSolution(values(), policy, value.weights, changes, bool(diverged))

    @cached_property
    def _model(self) -> tuple[Any, Floats, Floats]:
        """The moves that end nothing, [S·A, S]; the expected reward; the chance of an end."""
        from scipy import sparse

        model, (states, actions) = self.outcomes, self._shape
        p = model.probabilities * np.repeat(~self._terminal, np.diff(model.starts[::actions]))
        moves = sparse.csr_array(
            (p * ~model.terminated, model.next_states.copy(), model.starts.copy()),
            (states * actions, states),
        )
        moves.sum_duplicates()
        moves.eliminate_zeros()
        rewards, ends = (
            np.add.reduceat(p * x, model.starts[:-1]).reshape(self._shape)
            for x in (model.rewards, model.terminated)
        )
        return moves, rewards, ends + self._terminal[:, None]

    def _uniform(self) -> Floats:
        return np.full(self._shape, 1 / self._shape[1])

    def _backup(self, values: Floats, gamma: float) -> Floats:
        moves, rewards, _ = self._model
        q: Floats = rewards + gamma * (moves @ values).reshape(self._shape)
        return q

    def _moves_under(self, pi: Floats) -> Any:
        from scipy import sparse

        choices = (pi.ravel(), np.arange(pi.size), np.arange(0, pi.size + 1, pi.shape[1]))
        return sparse.csr_array(choices, (len(pi), pi.size)) @ self._model[0]

    def _evaluate(
        self, pi: Floats, gamma: float, everywhere: bool = False
    ) -> tuple[Floats, Callable[[], Floats]]:
        """v, and a function that gives η. Unless `everywhere`, v may be 0 where η is."""
        from eligo import _chain

        gamma, moves, first = _discount(gamma), self._moves_under(pi), self.outcomes.first
        rewards, ends = (np.sum(pi * x, axis=1) for x in self._model[1:])
        used = np.ones(len(pi), bool)
        if gamma == 1 and not (ending := _chain.reached(moves.T, ends > 0)).all():
            used = used if everywhere else _chain.reached(moves, first > 0)
            if (used & ~ending).any():
                state = np.argmax(used & ~ending)
                raise ValueError(
                    f"with gamma=1 every episode must end, but from state {state} it never does: "
                    "use a gamma below 1, or average_reward"
                )
            moves = moves[used][:, used]
        system = _chain.discounted(moves, gamma)
        if gamma == 1:
            # Rounding errors grow with the length of an episode, and past this swamp the answer.
            lengths = system.solve(np.ones(moves.shape[0]))
            if not 0.5 < lengths.min() <= lengths.max() < 1e12:
                raise ValueError(_chain.TOO_SLOW)
        values = _spread(system.solve(rewards[used]), used)
        return values, lambda: _spread(system.solve(first[used], transposed=True), used)

    def _long_run(self, pi: Floats) -> tuple[float, Floats, Floats]:
        from eligo import _chain

        moves, first = self._moves_under(pi), self.outcomes.first
        used = _chain.reached(moves, first > 0)
        rewards, ends = (np.sum(pi * x, axis=1)[used] for x in self._model[1:])
        rate, values, shares = _chain.long_run(moves[used][:, used], ends, first[used], rewards)
        return rate, _spread(values, used), _spread(shares, used)

    def _greedy(self, values: Floats, gamma: float) -> Floats:
        """With γ = 1, a tie goes to an action that leads toward an end, and not round a cycle."""
        q = self._backup(values, gamma)
        choices = q.argmax(axis=1)
        if gamma == 1:
            from scipy.sparse import csgraph

            moves, _, ends = self._model
            best = q >= q.max(axis=1, keepdims=True) - 1e-9 * np.abs(q).max()
            if (last := (best & (ends > 0)).any(axis=1)).any():
                graph = self._moves_under(1.0 * best).T
                steps = csgraph.dijkstra(
                    graph, indices=np.flatnonzero(last), unweighted=True, min_only=True
                )
                nearness = (
                    moves.sign().multiply(1 / (1 + steps)).max(axis=1).toarray().reshape(q.shape)
                )
                choices = np.where(best, nearness + 2 * (ends > 0), -1).argmax(axis=1)
        policy = np.zeros(self._shape)
        policy[np.arange(len(policy)), choices] = 1
        return policy

    def _each_run(self, policy: PolicyLike, answer: Callable[[Floats], Any]) -> Floats:
        if isinstance(policy, DiscretePolicy):
            spaces = policy._home.encoding.observations.space, policy._actions.space
            if spaces != (self.observation_space, self.action_space):
                raise ValueError(f"policy must be for the spaces of {self!r}, got {spaces}")
            policy = policy.probs(np.arange(self._shape[0]))
        pi = _checks.reals("policy", policy, 0, 1 + 1e-5)
        if pi.ndim > 3 or pi.shape[-2:] != self._shape:
            raise ValueError(f"policy must be probabilities of shape {self._shape}, got {pi.shape}")
        pi[..., self._terminal, :] = 1 / self._shape[1]
        sums = pi.sum(axis=-1, keepdims=True)
        if (wrong := np.argwhere(abs(sums - 1) > 1e-5)).size:
            raise ValueError(
                f"each row of policy must sum to 1, but that of state {wrong[0][-2]} sums to "
                f"{sums[tuple(wrong[0])]:.9g}"
            )
        pi /= sums
        answers: Floats = answer(pi) if pi.ndim == 2 else np.array([answer(each) for each in pi])
        return answers


def _discount(gamma: float) -> float:
    return _checks.real("gamma", gamma, 0, 1)


def _spread(numbers: Floats, used: Flags) -> Floats:
    whole = np.zeros(len(used))
    whole[used] = numbers
    return whole
