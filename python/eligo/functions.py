"""Policies and value functions: a learner's `actor` and `critic`."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks
from eligo._encoding import Encoding
from eligo._simd import core
from eligo._spaces import Actions
from eligo.features import Features


@dataclass(frozen=True)
class Home:
    """Where a function's weights live, and what it shares with the others that live there."""

    encoding: Encoding
    runs: int | None
    seed: int
    first_run: int
    threads: int
    lock: AbstractContextManager[Any]


class _Linear:
    """Weights that multiply features."""

    def __init__(self, home: Home, features: Features, function: core.Function) -> None:
        self._home, self._features, self._function = home, features, function
        self._runs_shape = (home.runs,) if home.runs else ()
        self._size = features._size(home.encoding.observations)

    @property
    def weights(self) -> NDArray[Any]:
        """A read-only copy. To change the weights, assign them whole; the value broadcasts."""
        with self._home.lock:
            weights = self._expand(self._function.get_weights())
        weights = weights.reshape(self._runs_shape + self._shape())
        weights.flags.writeable = False
        return weights

    @weights.setter
    def weights(self, value: ArrayLike) -> None:
        dtype, shape = self._home.encoding.dtype, self._runs_shape + self._shape()
        largest = float(np.finfo(dtype).max) / 4
        given = _checks.reals("weights", value, -largest, largest).astype(dtype)
        try:
            weights = np.broadcast_to(given, shape)
        except ValueError:
            raise ValueError(f"weights must broadcast to {shape}, got {given.shape}") from None
        with self._home.lock:
            self._assign(weights.reshape(self._home.runs or 1, -1, self._size))

    def __repr__(self) -> str:
        shape = self._runs_shape + self._shape()
        return f"<{type(self).__name__} on {self._features!r}, with weights {shape}>"

    def _shape(self) -> tuple[int, ...]:
        """Of one run's weights."""
        return (self._size,)

    def _expand(self, stored: NDArray[Any]) -> NDArray[Any]:
        return stored

    def _assign(self, weights: NDArray[Any]) -> None:
        self._function.set_weights(weights)


class ValueFunction(_Linear):
    """v(s) = w·x(s). Its `weights` are `[D]`."""


class Policy(_Linear):
    def __init__(
        self,
        home: Home,
        features: Features,
        function: core.Function,
        actions: Actions,
        kind: core.Policy,
    ) -> None:
        super().__init__(home, features, function)
        self._actions, self._kind = actions, kind
        encoding, key = home.encoding, _checks.key(home.seed, 1)
        self._reader = encoding.kernels.Reader(function, kind, encoding.inputs, key, home.first_run)

    def _act(self, obs: ArrayLike, deterministic: bool, per_run: bool) -> Any:
        home, actions = self._home, self._actions
        rows, batch = home.encoding.observations.rows(obs, home.runs, per_run)
        deterministic = _checks.switch("deterministic", deterministic)
        with home.lock:
            chosen = self._reader.act(rows, deterministic, home.threads, actions.size)
        shape = self._runs_shape + batch + actions.shape
        if actions.first is not None:
            return (chosen.astype(np.int64) + actions.first).reshape(shape)[()]
        return chosen.clip(actions.low, actions.high).astype(actions.dtype).reshape(shape)

    def _copy_run(self, source: Any, run: int) -> None:
        self._reader.calls = source._reader.calls


class SoftmaxPolicy(Policy):
    """π(a|s) ∝ exp h(s, a). Its `weights` are `[actions, D]`, or `[D]` for x(s, a)."""

    # The core keeps the rows less their mean, and without the first. So that assigned weights
    # read back exactly, they are kept here, and what was learned since is added to them.
    _assigned: NDArray[Any] | None = None

    @staticmethod
    def _is_centred(choices: int, per_action: bool) -> bool:
        return choices > 1 and not per_action

    def _per_action(self) -> bool:
        return bool(self._features._actions(self._home.encoding.observations))

    def _shape(self) -> tuple[int, ...]:
        return (self._size,) if self._per_action() else (self._actions.choices, self._size)

    def _expand(self, stored: NDArray[Any]) -> NDArray[Any]:
        if not self._is_centred(self._actions.choices, self._per_action()):
            return stored
        with np.errstate(all="ignore"):  # a diverged run's weights may be infinite
            if self._assigned is not None:
                stored -= _centre(self._assigned)
            learned = np.concatenate([0 - stored.sum(axis=1, keepdims=True), stored], axis=1)
            return learned if self._assigned is None else self._assigned + learned

    def _assign(self, weights: NDArray[Any]) -> None:
        if self._is_centred(self._actions.choices, self._per_action()):
            self._assigned, weights = weights, _centre(weights)
        super()._assign(weights)

    def _copy_run(self, source: Any, run: int) -> None:
        super()._copy_run(source, run)
        if source._assigned is not None:
            self._assigned = source._assigned[run : run + 1].copy()


def _centre(weights: NDArray[Any]) -> NDArray[Any]:
    mean = weights.mean(axis=1, keepdims=True, dtype=np.float64)
    centred: NDArray[Any] = (weights[:, 1:] - mean).astype(weights.dtype)
    return centred


class GaussianPolicy(Policy):
    """Each of an action's n parts is normal, with its mean and ln σ linear in the features.

    Its `weights` are `[2n, D]`: the rows of the means, then those of ln σ. Both are in units in
    which a bounded part runs from −1 to 1.
    """

    def _shape(self) -> tuple[int, ...]:
        return (2 * self._actions.size, self._size)


def policy_kind(encoding: Encoding, features: Features, actions: Actions) -> core.Policy:
    if not actions.choices:
        return encoding.kernels.gaussian(actions.ranges())
    per_action = bool(features._actions(encoding.observations))
    return encoding.kernels.softmax(
        actions.choices, SoftmaxPolicy._is_centred(actions.choices, per_action)
    )
