"""Value functions."""

from __future__ import annotations

from typing import Any

from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike

from eligo import _fitting
from eligo._function import Array, Function
from eligo._spaces import Actions
from eligo.batch import Batch
from eligo.features import Features
from eligo.optimizers import Optimizer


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
        minibatch of each epoch. Without one it solves least squares, and changes the weights no
        more than that needs. Returns the first epoch's "loss" and "explained_variance".
        """
        _fitting.require_batch(batch)
        if optimizer is not None:
            for_policy = (False, False, None, None, None)
            report = _fitting.step(
                self, batch, ("targets", targets), optimizer, epochs, minibatch, *for_policy
            )
        elif epochs != 1 or minibatch is not None:
            raise ValueError(f"{epochs=} and {minibatch=} need an optimizer")
        else:
            report = _fitting.least_squares(self, batch, targets)
        return self._metrics(report, "explained_variance")


class ValueFunction(_Values):
    """v(s) = w·x(s), with `weights` of shape `[D]` that start at 0.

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

    def __call__(self, obs: ArrayLike, *, per_run: bool = False) -> Array:
        """`[B]`"""
        with self._lock:
            return self._applier.values(obs, None, None, per_run)

    def gradient(self, obs: ArrayLike, scale: ArrayLike, *, per_run: bool = False) -> Array:
        """Σ scale·∇v(obs), shaped like `weights`. `scale` is `[B]`, or one number."""
        with self._lock:
            return self._applier.gradient(obs, None, scale, None, per_run)

    def _slopes(self, obs: Array) -> Array:
        return self.features(obs)


class ActionValues(_Values):
    """q(s, a) for `Discrete` actions, with `weights` of `[actions, D]`, or `[D]` for x(s, a).

    >>> import eligo, gymnasium
    >>> two = gymnasium.spaces.Discrete(2)
    >>> q = ActionValues(two, two, eligo.OneHot())
    >>> q.weights = [[1, 2], [3, 4]]
    >>> q(0), q([0, 1], actions=[1, 0])
    (array([1., 3.], dtype=float32), array([3., 2.], dtype=float32))
    """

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
        actions = Actions(action_space)
        if not actions.choices:
            raise TypeError(f"action_space must be Discrete for ActionValues, got {action_space!r}")
        self._create(observation_space, actions, features, runs, seed, threads, dtype)

    def __call__(
        self,
        obs: ArrayLike,
        actions: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """`[B, actions]`, or `[B]` for the given `actions`. A masked action's value is −∞."""
        with self._lock:
            return self._applier.values(obs, actions, mask, per_run)

    def gradient(
        self,
        obs: ArrayLike,
        actions: ArrayLike,
        scale: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """Σ scale·∇q(obs, actions), shaped like `weights`."""
        with self._lock:
            return self._applier.gradient(obs, actions, scale, mask, per_run)

    def _slopes(self, obs: Array, actions: Array) -> Array:
        return self._applier.eligibility(obs, actions, None, False)
