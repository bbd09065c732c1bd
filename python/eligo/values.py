"""Value functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, _fitting
from eligo._function import Array, Function, Obs
from eligo._least_squares import LeastSquares
from eligo._spaces import Actions
from eligo.batch import Batch
from eligo.features import Features
from eligo.optimizers import Optimizer
from eligo.policies import DiscretePolicy, Policy


class _Values(Function):
    def fit(
        self,
        batch: Batch,
        targets: ArrayLike,
        optimizer: Optimizer | None = None,
        epochs: int = 1,
        minibatch: int | None = None,
    ) -> dict[str, Any]:
        """Lowers the mean squared error between the values of the batch's steps and `targets`.

        With an optimiser, it takes a step along the mean of (target − value)·∇value for each
        minibatch of each epoch. Without one it solves least squares, which needs linear features,
        and changes the weights no more than that needs.

        Returns the first epoch's "loss" and "explained_variance".
        """
        _fitting.require_batch(batch)
        if optimizer is not None:
            report = _fitting.step(self, batch, ("targets", targets), optimizer, epochs, minibatch)
        elif epochs != 1 or minibatch is not None:
            raise ValueError(f"{epochs=} and {minibatch=} need an optimizer")
        else:
            report = LeastSquares(self, batch)(targets)
        return self._metrics(report, "explained_variance")


class ValueFunction(_Values):
    """v(s) = w·x(s), with `weights` of shape `[D]` that start at 0, or a network's.

    >>> import eligo, gymnasium
    >>> value = ValueFunction(gymnasium.spaces.Discrete(3), eligo.OneHot())
    >>> value.weights = value.weights + value.gradient([0, 2, 2], [1.0, 0.5, 0.25])
    >>> value([2, 1])
    array([0.75, 0.  ], dtype=float32)
    """

    def __init__(
        self,
        observation_space: Space[Any],
        features: Features | None = None,
        *,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._create(observation_space, None, features, runs, seed, threads, dtype)

    @classmethod
    def _suits(cls, actions: Actions | None) -> bool:
        return actions is None

    def __call__(self, obs: Obs, *, per_run: bool = False) -> Array:
        """`[B]`"""
        with self._lock:
            return self._applier.values(obs, None, None, per_run)

    def gradient(self, obs: Obs, scale: ArrayLike, *, per_run: bool = False) -> Array:
        """Σ scale·∇v(obs), shaped like `weights`. `scale` is `[B]`, or one number."""
        with self._lock:
            return self._applier.gradient(obs, None, scale, None, per_run)

    def _slopes(self, obs: Array) -> Array:
        return self.features(obs)


class ActionValues(_Values):
    """q(s, a) for `Discrete` actions, with `weights` of `[actions, D]`, or `[D]` for x(s, a).

    `MultiDiscrete` actions have a row for each choice of each part, and q sums over the parts.
    For `Box` actions of n parts, q is quadratic in each: with u the clipped action in a
    `GaussianPolicy`'s units, the 2n + 1 rows are the coefficients of 1, of each u and of each u².

    >>> import eligo, gymnasium
    >>> two = gymnasium.spaces.Discrete(2)
    >>> q = ActionValues(two, two, eligo.OneHot())
    >>> q.weights = [[1, 2], [3, 4]]
    >>> q(0), q([0, 1], actions=[1, 0])
    (array([1., 3.], dtype=float32), array([3., 2.], dtype=float32))
    """

    _actions: Actions

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        features: Features | None = None,
        *,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._create(observation_space, Actions(action_space), features, runs, seed, threads, dtype)

    @classmethod
    def _suits(cls, actions: Actions | None) -> bool:
        return actions is not None

    def __call__(
        self,
        obs: Obs,
        actions: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """`[B, actions]`, or `[B]` for the given `actions`. A masked action's value is −∞."""
        if actions is None and not self._actions.choices:
            raise ValueError("q(obs) is for discrete actions; for a Box, call q(obs, actions)")
        with self._lock:
            return self._applier.values(obs, actions, mask, per_run)

    def gradient(
        self,
        obs: Obs,
        actions: ArrayLike,
        scale: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """Σ scale·∇q(obs, actions), shaped like `weights`."""
        with self._lock:
            return self._applier.gradient(obs, actions, scale, mask, per_run)

    def action_gradient(self, obs: Obs, actions: ArrayLike, *, per_run: bool = False) -> Array:
        """∇_a q(obs, actions), for `Box` actions: `[B, *action_space.shape]`."""
        if self._actions.choices:
            raise TypeError(f"action_gradient needs Box actions, got {self._actions.space!r}")
        with self._lock:
            return self._applier.action_gradient(obs, actions, per_run)

    def under(
        self, policy: Policy, obs: Obs, *, mask: ArrayLike | None = None, per_run: bool = False
    ) -> Array:
        """Σ_a π(a|obs)·q(obs, a) or, for a Gaussian, q at its mean: `[B]`."""
        if not isinstance(policy, Policy) or policy._actions.space != self._actions.space:
            raise ValueError(
                f"policy must be one for {self._actions.space!r}, got {_checks.show(policy)}"
            )
        if policy.runs not in (None, self.runs):
            raise ValueError(f"policy must have runs={self.runs} or None, got {policy!r}")
        if isinstance(policy, DiscretePolicy):
            probs = policy.probs(obs, mask=mask, per_run=per_run)
            return np.asarray(np.einsum("...a,...a", probs, self(obs, per_run=per_run)))
        means = policy.sample(obs, deterministic=True, mask=mask, per_run=per_run)
        if policy.runs and not per_run:
            observations = self._home.encoding.observations
            rows = np.asarray(observations.flatten(obs) if observations.nested else obs)
            obs, per_run = np.broadcast_to(rows, (policy.runs, *rows.shape)), True
        return self(obs, means, per_run=per_run)

    def _slopes(self, obs: Array, actions: Array) -> Array:
        return self._applier.eligibility(obs, actions, None, False)
