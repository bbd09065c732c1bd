"""Finite models, and the exact answers that they give.

SciPy is imported where it is used, since it would double the time of `import eligo`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from eligo import _checks, _task, fitted
from eligo._checks import Floats
from eligo._finite import FiniteSource, Flags, Outcomes
from eligo.batch import Batch
from eligo.features import Features
from eligo.policies import DiscretePolicy, SoftmaxPolicy
from eligo.values import ValueFunction

if TYPE_CHECKING:
    from eligo._chain import Model

PolicyLike: TypeAlias = DiscretePolicy | ArrayLike

_HARMLESS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)
# Value iteration looks for a settled sweep among so many at once, as looking costs as much as one.
_SWEEPS_AT_ONCE = 10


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
        # A state that an ending enters is terminal, unless an episode can be under way there.
        entered = np.zeros(len(outcomes.first), bool)
        under_way = _chain.Model(outcomes, entered).all_paths.reached
        entered[outcomes.next_states[outcomes.terminated]] = True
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
        return self._each_run(policy, lambda pi: self._values(pi, gamma))

    def action_values(self, policy: PolicyLike, gamma: float) -> Floats:
        """q = r + γP·v: `[S, A]`."""
        return self._each_run(
            policy, lambda pi: self._model.backup(self._values(pi, gamma), gamma).T.copy()
        )

    def performance(self, policy: PolicyLike, gamma: float) -> Any:
        """J: the expected discounted return from the start."""
        return self._each_run(
            policy, lambda pi: float(self.outcomes.first @ self._evaluate(pi, gamma)[0]())
        )

    def occupancy(self, policy: PolicyLike, gamma: float) -> Floats:
        """η: the expected discounted number of steps taken from each state, `[S]`."""
        return self._each_run(policy, lambda pi: self._evaluate(pi, gamma)[1]())

    def average_reward(self, policy: PolicyLike) -> Any:
        """The reward per step in the long run. The end of an episode leads back to the start."""
        return self._each_run(policy, lambda pi: self._model.long_run(pi)[0])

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
                _, values, visits = self._model.long_run(pi)
            else:
                find_values, visits = self._evaluate(pi, gamma)
                values = find_values()
            q = self._model.backup(values, 1 if gamma is None else gamma).T
            advantages: Floats = q - np.vecdot(pi, q)[:, None]
            return visits()[:, None] * pi * advantages

        scales = self._each_run(policy, scale)
        states, actions = (
            np.broadcast_to(index, scales.shape) for index in np.indices(self._shape)
        )
        return np.asarray(policy.gradient(states, actions, scales, per_run=True), np.float64)

    def value_iteration(
        self, gamma: float, *, tolerance: float = 1e-12, sweeps: int = 100_000
    ) -> Solution:
        """Sweeps until no value moves by more than `tolerance` times the largest. If some are so
        much smaller that they are still far from settled, policy iteration finishes the work."""
        gamma, sweeps = _discount(gamma), _checks.integer("sweeps", sweeps)
        tolerance = _checks.real("tolerance", tolerance, 0, 1)
        rows, backup = np.zeros((_SWEEPS_AT_ONCE + 1, self._shape[0])), self._model.backup
        if gamma == 1:
            # Starting from a policy that ends keeps a cycle of no reward from looking best.
            rows[-1] = self._first_values(1)
        for done in range(0, sweeps, _SWEEPS_AT_ONCE):
            rows[0] = rows[-1]
            rows = rows[: sweeps - done + 1]
            for before, values in itertools.pairwise(rows):
                np.maximum.reduce(backup(before, gamma), out=values)
            settled = abs(rows[1:] - rows[:-1]).max(axis=1) <= tolerance * abs(rows[1:]).max(axis=1)
            if settled.any():
                before, values = rows[settled.argmax() :][:2].copy()
                if (abs(values - before) > 1000 * tolerance * self._sizes(values)).any():
                    return self._improve(values, gamma)
                return Solution(values, self._greedy(values, gamma))
        raise ValueError(
            f"the values have not settled after sweeps={sweeps:,}: with gamma={gamma}, either a "
            "policy can earn without end, or policy_iteration is the quicker way"
        )

    def policy_iteration(self, gamma: float) -> Solution:
        """Evaluates exactly and improves greedily, from the uniform policy on."""
        gamma = _discount(gamma)
        return self._improve(self._first_values(gamma), gamma)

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
            best: Floats = self._model.backup(values(), gamma).max(axis=0)[states]
            return best

        changes, diverged = fitted.iterate(
            value, Batch(states, states, states), targets, iterations
        )
        policy = self._greedy(values(), gamma)
        return FittedSolution(values(), policy, value.weights, changes, bool(diverged))

    @cached_property
    def _model(self) -> Model:
        from eligo import _chain

        return _chain.Model(self.outcomes, self._terminal)

    def _sizes(self, values: Floats) -> Floats:
        """What each value's changes are measured against. One size for all would let a huge
        penalty, as on a forbidden action, hide the differences that matter."""
        return abs(values) + self._model.least_reward

    def _first_values(self, gamma: float) -> Floats:
        """The uniform policy's or, if it is too slow to end, those of one that heads for an end."""
        try:
            return self._values(np.full(self._shape, 1 / self._shape[1]), gamma)
        except ValueError:
            return self._values(_choosing(self._model.nearness(np.ones(self._shape, bool))), gamma)

    def _improve(self, values: Floats, gamma: float) -> Solution:
        # The first values may be no policy's, and so cannot be compared with the next.
        seen, values = set(), self._values(self._greedy(values, gamma), gamma)
        while True:
            policy = self._greedy(values, gamma)
            values, before = self._values(policy, gamma), values
            changes = (values - before)[abs(values - before) > 1e-11 * self._sizes(values)]
            # No value can truly fall, so one that does shows the size of the rounding errors.
            noise, name = -changes.min(initial=0), hash(policy.tobytes())
            if changes.max(initial=0) <= 4 * noise or name in seen:
                return Solution(values, policy)
            seen.add(name)

    def _evaluate(self, pi: Floats, gamma: float) -> tuple[Callable[[], Floats], ...]:
        return self._model.evaluate(pi, _discount(gamma))

    def _values(self, pi: Floats, gamma: float) -> Floats:
        return self._model.evaluate(pi, _discount(gamma), everywhere=True)[0]()

    def _greedy(self, values: Floats, gamma: float) -> Floats:
        """With γ = 1, a tie goes to an action that leads toward an end, and not round a cycle."""
        model = self._model
        q = model.backup(values, gamma).T
        if gamma == 1:
            top = q.max(axis=1, keepdims=True)
            best = q >= top - 1e-12 * self._sizes(top)
            if not (ending := model.paths(best.astype(float)).ending).all():
                # There, the rounding errors of larger values have hidden a tie.
                best[~ending] = (q >= top - 1e-9 * abs(values).max())[~ending]
            if (best & (model.ends > 0)).any():
                q = np.where(best, model.nearness(best), -1)
        return _choosing(q)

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
        sums = pi.dot(np.ones(self._shape[1]))
        if np.count_nonzero(wrong := abs(sums - 1) > 1e-5):
            raise ValueError(
                f"each row of policy must sum to 1, but that of state {np.argwhere(wrong)[0, -1]} "
                f"sums to {sums[wrong][0]:.9g}"
            )
        pi /= sums[..., None]
        answers: Floats = answer(pi) if pi.ndim == 2 else np.array([answer(each) for each in pi])
        return answers


def _choosing(merits: Floats) -> Floats:
    """The policy that takes each state's best action."""
    policy = np.zeros(merits.shape)
    policy[np.arange(len(policy)), merits.argmax(axis=1)] = 1
    return policy


def _discount(gamma: float) -> float:
    return gamma if type(gamma) is float and 0 <= gamma <= 1 else _checks.real("gamma", gamma, 0, 1)


def _spread(numbers: Floats, used: Flags) -> Floats:
    whole = np.zeros(len(used))
    whole[used] = numbers
    return whole
