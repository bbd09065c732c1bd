"""What policies and value functions share: the weights, and the features that they apply to."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike, NDArray

from eligo import _checks, _encoding, _memory, _stateful
from eligo._encoding import Encoding
from eligo._locks import Lock
from eligo._simd import core
from eligo._spaces import Actions, Observations
from eligo._stateful import State, Stateful
from eligo.features import Features, default_features

Array = NDArray[Any]
Obs: TypeAlias = ArrayLike | Mapping[str, Any] | Sequence[Any]
"""One observation as its environment gives it, or a batch of them."""


@dataclass(frozen=True)
class Home:
    """What a function shares with the others whose weights live in the same place."""

    encoding: Encoding
    runs: int | None
    seed: int
    numbers: NDArray[np.uint64]
    """Which run of the seed each run is."""
    threads: int
    lock: Lock
    of_learner: bool = False

    def streams(self, *purpose: int, seed: int | None = None) -> tuple[int, NDArray[np.uint64]]:
        """The core's name for one random stream per run."""
        return _checks.key(self.seed if seed is None else seed, *purpose), self.numbers


class Function(Stateful):
    """With `runs=R`, every result gains a first axis of R. Inputs are shared by the runs unless
    `per_run=True`, when all of them start with that axis too. `[B]` stands for any batch shape.
    """

    _report: Array | None = None
    """Of the last `ascend` or `fit`."""

    def _create(
        self,
        observation_space: Space[Any],
        actions: Actions | None,
        features: Features | None,
        runs: int | None,
        seed: int | None,
        threads: int | None,
        dtype: DTypeLike,
    ) -> None:
        """Makes this a function with weights of its own."""
        runs = _checks.optional_integer("runs", runs)
        observations = Observations(observation_space)
        features = default_features(observations) if features is None else features
        _encoding.checked("features", features, observations, actions.single if actions else 0)
        encoding = Encoding(
            observations,
            [features],
            _checks.precision(dtype),
            lambda: features._declared_ranges(observations),
            recentre=True,
        )
        _memory.require(64 * (runs or 1), f"runs={runs}")
        numbers = _checks.run_numbers(seed, runs)
        seed, threads = _checks.seed(seed), _checks.threads(threads)
        home = Home(encoding, runs, seed, numbers, threads, Lock())
        self._settle(home, features, actions)
        self._initialise()

    @classmethod
    def _at(
        cls,
        home: Home,
        features: Features,
        actions: Actions | None,
        function: core.Function | None = None,
        kind: core.Policy | None = None,
    ) -> Self:
        """A learner's function: over the given weights, or else with its own."""
        self = object.__new__(cls)
        self._settle(home, features, actions, function, kind)
        self._initialise()
        return self

    def _initialise(self) -> None:
        """Draws a network's first weights. They differ between the kinds of function."""
        role = 0 if self._kind else 2 if self._actions else 1
        self._function.initialise(self._home.streams(5, role))

    def _settle(
        self,
        home: Home,
        features: Features,
        actions: Actions | None,
        function: core.Function | None = None,
        kind: core.Policy | None = None,
    ) -> None:
        encoding, runs = home.encoding, home.runs or 1
        self._home, self._lock, self._features, self._actions = home, home.lock, features, actions
        self._kind = kind or self._own_kind()
        outputs = (actions.choices or 2 * actions.size + (not self._kind)) if actions else 1
        self._each = features._shape(encoding.observations, outputs)[0 if actions else -1 :]
        self._size = self._each[-1]
        self._shape = (home.runs, *self._each) if home.runs else self._each
        if function is None:
            basis = encoding.bases[features]
            size = encoding.kernels.function_bytes(basis, outputs, runs)
            _memory.require(size, f"runs={runs} with features={features!r}")
            function = encoding.kernels.Function(basis, outputs, runs)
        self._function = function
        low, high = actions.bounds() if actions else (np.empty(0), np.empty(0))
        origin = low.ravel() if actions and actions.choices else np.zeros(low.size)
        self._applier = encoding.kernels.Applier(
            function,
            self._kind,
            encoding.inputs,
            core.Inputs(origin, actions.counts if actions else []),
            home.runs,
            encoding.observations.shape,
            encoding.observations.flatten if encoding.observations.nested else None,
            self._each,
            low,
            high,
            actions.ranges() if actions else np.empty(0),
            home.streams(1),
            home.threads,
        )

    def _join(self, home: Home) -> None:
        """Makes a copy one of a learner's functions."""
        calls = self._applier.calls
        self._settle(home, self._features, self._actions, self._function, self._kind)
        self._applier.calls = calls

    def _state_of(self, run: int | None) -> State:
        """A copy is a snapshot: it has weights of its own."""
        home, (runs, which) = self._home, _stateful.chosen(self.runs, run)
        with self._lock:
            weights, calls = self._expand(self._function.get_weights()), self._applier.calls
        return {
            "encoding": home.encoding,
            "features": self._features,
            "action_space": self._actions and self._actions.space,
            "runs": runs,
            "seed": home.seed,
            "numbers": home.numbers[which],
            "threads": home.threads,
            "weights": weights.reshape(self.runs or 1, -1)[which],
            "calls": calls,
        }

    def __setstate__(self, state: State) -> None:
        encoding, features, space = state["encoding"], state["features"], state["action_space"]
        actions = None if space is None else Actions(space)
        _stateful.require(isinstance(encoding, Encoding) and self._suits(actions), "function")
        _memory.require(1024 * actions.choices if actions else 0, "its actions")
        _encoding.checked(
            "features", features, encoding.observations, actions.single if actions else 0
        )
        runs = _checks.optional_integer("runs", state["runs"])
        numbers = _stateful.array(state, "numbers", np.uint64, runs or 1)
        seed, threads = _checks.seed(state["seed"]), _checks.threads(state["threads"])
        self._settle(Home(encoding, runs, seed, numbers, threads, Lock()), features, actions)
        weights = _stateful.array(
            state, "weights", encoding.dtype, runs or 1, math.prod(self._each)
        )
        self._assign(weights.reshape(runs or 1, -1, self._size))
        self._applier.calls = state["calls"]

    @classmethod
    @abstractmethod
    def _suits(cls, actions: Actions | None) -> bool:
        """Whether this kind of function can have such actions."""

    def _metrics(self, report: Array, other: str) -> dict[str, Any]:
        return (
            {"loss": report[0], other: report[1]}
            if self.runs
            else {"loss": report[0, 0], other: report[1, 0]}
        )

    def _own_kind(self) -> core.Policy | None:
        """The core's policy, for a function that is one."""
        return None

    @property
    def runs(self) -> int | None:
        """The number of runs, or None if results have no axis of runs."""
        return self._home.runs

    @property
    def weights(self) -> Array:
        """A read-only copy. To change the weights, assign them whole; the value broadcasts."""
        with self._lock:
            weights = self._expand(self._function.get_weights()).reshape(self._shape)
        weights.flags.writeable = False
        return weights

    @weights.setter
    def weights(self, value: ArrayLike) -> None:
        dtype = self._home.encoding.dtype
        largest = float(np.finfo(dtype).max) / 4
        given = _checks.within("weights", _checks.real_array("weights", value), -largest, largest)
        weights = given.astype(dtype)
        try:
            weights = (
                weights if given.shape == self._shape else np.broadcast_to(weights, self._shape)
            )
        except ValueError:
            raise ValueError(
                f"weights must broadcast to {self._shape}, got {given.shape}"
            ) from None
        with self._lock:
            self._assign(weights.reshape(self.runs or 1, -1, self._size))

    def features(self, obs: Obs, *, per_run: bool = False) -> Array:
        """x(s) as `[B, D]`, or x(s, a) as `[B, actions, D]`. All runs have the same features, so
        the result has an axis of runs only with `per_run=True`. A network's are its last hidden
        layer, which each run has its own of."""
        with self._lock:
            return self._applier.features(obs, per_run)

    def move_toward(self, other: Self, share: ArrayLike) -> None:
        """weights += share·(other's weights − weights), as a target network follows its source.

        `share` is between 0 and 1, and may have one value per run.
        """
        if not isinstance(other, Function) or other._shape != self._shape:
            raise ValueError(f"other must have weights like {self!r}, got {_checks.show(other)}")
        shares = _checks.per_run("share", share, self.runs, 0, 1)
        shares = shares.reshape(-1, *[1] * len(self._each)) if self.runs else shares[0]
        self.weights = (1 - shares) * self.weights + shares * other.weights

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._features!r}, with weights {self._shape}>"

    def _expand(self, stored: Array) -> Array:
        return stored

    def _assign(self, weights: Array) -> None:
        self._function.set_weights(weights)


class _Held:
    """It keeps the function as `_held_<name>`, as a call of `vars` would slow all attributes."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._place = name, f"_held_{name}"

    def __get__(self, learner: object, owner: type | None = None) -> Any:
        return self if learner is None else getattr(learner, self._place)

    def __set__(self, learner: object, function: object) -> None:
        name = self._name
        if getattr(learner, self._place, function) is not function:
            raise AttributeError(
                f"a learner's {name} cannot be replaced, as learning would go on with the old one: "
                f"assign agent.{name}.weights"
            )
        setattr(learner, self._place, function)


def held() -> Any:
    """Declares a learner's function that the core holds too, and that can be set only once."""
    return _Held()
