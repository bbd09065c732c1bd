"""What the learners that update at every step or episode share."""

from __future__ import annotations

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from eligo import _checks, _memory, schedule
from eligo._function import Home, held
from eligo._simd import core
from eligo._spaces import Observations
from eligo._stateful import State
from eligo.features import Features, Tiles
from eligo.learner import Learner
from eligo.network import MLP
from eligo.schedule import StepSize

_REWARD_LR = 0.001


class OnlineLearner(Learner):
    """A learner whose whole loop runs in the core."""

    critic = held()

    _algorithm: str
    _n_step: int | None = None
    _discount_gradient = False

    def _default_features(self, observations: Observations) -> Features:
        features = super()._default_features(observations)
        # Tiles would cover only a few of this many inputs at a time.
        return MLP(64, 64) if isinstance(features, Tiles) and observations.size > 8 else features

    def _take_objective(
        self,
        runs: int | None,
        gamma: ArrayLike | None,
        average_reward: bool = False,
        reward_lr: StepSize | None = None,
    ) -> None:
        self._continuing = _checks.switch("average_reward", average_reward)
        self._settings = {}
        if average_reward:
            _checks.either(average_reward=True, gamma=gamma)
            gamma, reward_lr = 1.0, _REWARD_LR if reward_lr is None else reward_lr
            self._settings["reward_lr"] = schedule.table("reward_lr", reward_lr, runs)
        elif reward_lr is not None:
            raise ValueError(f"reward_lr={_checks.show(reward_lr)} needs average_reward=True")
        gammas = _checks.per_run("gamma", 0.99 if gamma is None else gamma, runs, 0, 1)
        self._settings = {"gamma": gammas, **self._settings}

    def _take_step_size(
        self, name: str, given: StepSize | None, share: StepSize, runs: int | None
    ) -> None:
        if self._saved and given is None:
            share = self._saved["parts"]["shares"][name]
        self._settings[name] = schedule.table(name, share if given is None else given, runs)
        if given is None:
            self._automatic = [*self._automatic, name]

    def _arguments(self, runs: slice) -> dict[str, Any]:
        left_out = [*self._automatic, *["gamma"] * self._continuing]
        given = {
            name: self._argument(name, runs) for name in self._settings if name not in left_out
        }
        return given | ({"average_reward": True} if self._continuing else {})

    def _parts(self, runs: slice) -> State:
        shares = {name: self._argument(name, runs) for name in self._automatic}
        return super()._parts(runs) | {"shares": shares}

    def _make_core(self, home: Home, kind: core.Policy, **own: object) -> core.Learner:
        encoding, critic_features = self._encoding, self._critic_features
        switches = {"automatic": self._automatic, "discount_gradient": self._discount_gradient}
        self._core = runs = encoding.kernels.Learner(
            self._algorithm,
            self._task.for_core(encoding.kernels, encoding.inputs, self._supply),
            kind,
            encoding.bases[self._features],
            None if critic_features is None else encoding.bases[critic_features],
            {"lam": [], "n_step": self._n_step or 0, **switches, **self._settings, **own},
            home.streams(0),
            self._threads,
            partial(_memory.require, what=f"runs={self._runs} with features={self._features!r}"),
        )
        return runs
