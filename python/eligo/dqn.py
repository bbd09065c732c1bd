"""Deep Q-learning (CS285, lecture 8)."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, _memory, _stateful, schedule
from eligo._function import Home
from eligo._spaces import Observations
from eligo._stateful import State
from eligo._task import EnvLike
from eligo._value_learner import ValueLearner
from eligo.features import Features
from eligo.greedy import GreedyPolicy
from eligo.network import MLP
from eligo.optimizers import Adam
from eligo.schedule import Schedule, StepSize
from eligo.values import ActionValues

_EPSILON = Schedule(1.0, 0.01, 50_000)
# Where `lr` is left out, it is this part of a batch learner's automatic rate.
_PART: StepSize = Schedule.inverse(0.2, 100_000)


class DQN(ValueLearner):
    """Q-learning from replayed steps, toward a target network (Mnih et al., 2015).

    Args:
        buffer: How many of its latest steps a run keeps.
        minibatch: The steps that are drawn for each gradient step, with replacement.
        warmup: Learning starts after this many steps.
        train_every: After every so many steps, it takes `gradient_steps` gradient steps.
        target_every: After every so many steps, the target network becomes a copy of `critic`.
        double: Whether `critic` chooses the action that the target network values.
        n_step: The rewards in a target.
        epsilon: The ε of its ε-greedy `actor`. The default falls from 1 to 0.01 in 50,000 steps.
        lr: Adam's rate, or a `Schedule`. Left out, it follows an automatic rule.
        max_grad_norm: A longer gradient is shortened to this.

    It needs `Discrete` actions. The other arguments are those of `ActorCritic`.

    >>> agent = DQN("CartPole-v1", buffer=10_000, n_step=1, double=False, seed=0)
    >>> int(agent.learn(steps=2000).steps)
    2000
    """

    _remakes = "_automatic", "_exploration", "_optimizer", "_sizes"

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        gamma: ArrayLike = 0.99,
        buffer: int = 100_000,
        minibatch: int = 64,
        warmup: int = 1000,
        train_every: int = 4,
        gradient_steps: int = 1,
        target_every: int = 500,
        double: bool = True,
        n_step: int = 4,
        epsilon: StepSize | None = None,
        lr: StepSize | None = None,
        max_grad_norm: ArrayLike | None = None,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        self._sizes = {
            "buffer": _checks.integer("buffer", buffer),
            "minibatch": _checks.integer("minibatch", minibatch, 1, 2**20),
            "warmup": _checks.integer("warmup", warmup, 0),
            "train_every": _checks.integer("train_every", train_every),
            "gradient_steps": _checks.integer("gradient_steps", gradient_steps, 1, 2**16),
            "target_every": _checks.integer("target_every", target_every),
            "double": _checks.switch("double", double),
            "n_step": _checks.integer("n_step", n_step),
        }
        if minibatch > buffer:
            raise ValueError(f"minibatch must be at most buffer={buffer:,}, got {minibatch:,}")
        self._settings = {
            "gamma": _checks.per_run("gamma", gamma, runs, 0, 1),
            "epsilon": schedule.table("epsilon", _EPSILON if epsilon is None else epsilon, runs, 1),
        }
        if lr is None:
            self._automatic = ["lr"]
        part = self._saved["parts"]["lr"] if self._saved else _PART
        self._settings["lr"] = schedule.table("lr", part if lr is None else lr, runs)
        if max_grad_norm is not None:
            self._settings["max_grad_norm"] = _checks.per_run("max_grad_norm", max_grad_norm, runs)
        self._optimizer = Adam(lr, max_grad_norm=max_grad_norm)
        if self._saved:
            self._optimizer = self._saved["parts"]["optimizer"]
            _stateful.require(isinstance(self._optimizer, Adam), "optimizer")
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            masked=masked,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )

    def _default_features(self, observations: Observations) -> Features:
        return MLP(64, 64, activation="relu")

    def _build(self, home: Home) -> None:
        encoding, task, settings = self._encoding, self._task, self._settings
        kernels, runs, buffer = encoding.kernels, home.runs or 1, self._sizes["buffer"]
        size = task.observations.size + task.masked * task.actions.single
        _memory.require(
            runs * (kernels.replay_bytes(buffer, size) + 32 * self._sizes["minibatch"]),
            f"buffer={buffer:,} for each of {runs:,} runs",
        )
        self.critic = ActionValues._at(home, self._features, task.actions)
        self.actor = GreedyPolicy(self.critic)
        self._exploration = settings["epsilon"]
        self._core = kernels.dqn(
            self.actor._applier,
            copy.copy(self.critic)._function,
            self._optimizer._new_state(self.critic, schedule.of_table(settings["lr"])),
            task.for_core(kernels, encoding.inputs, self._supply),
            home.streams(0),
            self._sizes | settings,
        )

    def _arguments(self, runs: slice) -> dict[str, Any]:
        given = (name for name in self._settings if name not in self._automatic)
        return self._sizes | {name: self._argument(name, runs) for name in given}

    def _parts(self, runs: slice) -> State:
        own = {"optimizer": self._optimizer, "lr": self._argument("lr", runs)}
        return super()._parts(runs) | own

    def _describe_settings(self) -> list[str]:
        return super()._describe_settings() + [f"{k}={v}" for k, v in self._sizes.items()]
