"""The value methods that update at every step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, schedule
from eligo._function import Home
from eligo._online_learner import OnlineLearner
from eligo._task import EnvLike
from eligo._value_learner import ValueLearner
from eligo.features import Features
from eligo.greedy import GreedyPolicy
from eligo.schedule import Schedule, StepSize
from eligo.values import ActionValues

# Where the step size is left out, the share of an error that it corrects.
_SHARE: StepSize = Schedule.inverse(0.2, 100_000)
_EPSILON = Schedule.inverse(0.1, 20_000)
# In the order of the core's `Backup`.
_BACKUPS = ("sampled", "expected", "greatest")

_REMADE = "_algorithm", "_automatic", "_backup", "_continuing", "_exploration"


class _Control(OnlineLearner, ValueLearner):
    def _take_control(
        self,
        backup: str,
        runs: int | None,
        lam: ArrayLike,
        lr: StepSize | None,
        epsilon: StepSize | None,
        temperature: StepSize | None,
    ) -> None:
        _checks.either(epsilon=epsilon, temperature=temperature)
        self._algorithm, self._backup = "sarsa", backup
        self._settings["lam"] = _checks.per_run("lam", lam, runs, 0, 1)
        self._take_step_size("lr", lr, _SHARE, runs)
        if temperature is None:
            epsilon = _EPSILON if epsilon is None else epsilon
            self._settings["epsilon"] = schedule.table("epsilon", epsilon, runs, 1)
        else:
            self._settings["temperature"] = schedule.table("temperature", temperature, runs, 1e30)

    def _build(self, home: Home) -> None:
        settings, actions = self._settings, self._task.actions
        soft = "temperature" in settings
        self._exploration = settings["temperature" if soft else "epsilon"]
        kind = self._encoding.kernels.greedy(actions.single, soft, home.runs or 1)
        runs = self._make_core(
            home,
            kind,
            # The values are the core's critic, and it has no actor to step.
            automatic=["critic_lr"] * len(self._automatic),
            critic_lr=settings["lr"],
            actor_lr=settings["lr"],
            entropy=0 * settings["gamma"],
            exploration=self._exploration,
            backup=_BACKUPS.index(self._backup),
        )
        self.critic = ActionValues._at(home, self._features, actions, runs.critic())
        self.actor = GreedyPolicy._over(self.critic, kind, soft)

    def _describe_settings(self) -> list[str]:
        return super()._describe_settings() + ["expected=True"] * (self._backup == "expected")


class Sarsa(_Control):
    """Semi-gradient Sarsa(λ), or Expected Sarsa (Sutton and Barto, sections 6.4, 6.6 and 12.7).

    Args:
        lam: The decay λ of its accumulating traces.
        lr: The step size α, or a `Schedule`. Left out, it follows an automatic rule.
        epsilon: The ε of its ε-greedy `actor`. The default falls from 0.1 as it learns.
        temperature: In place of `epsilon`, it acts by a softmax of q / temperature.
        expected: Whether the target has the mean of q(S′, ·) under the policy, and not q(S′, A′).

    It needs `Discrete` actions. The other arguments are those of `ActorCritic`.

    >>> agent = Sarsa("CliffWalking-v1", epsilon=0.1, seed=0)
    >>> agent.actor.probs(36)
    array([0.25, 0.25, 0.25, 0.25], dtype=float32)
    """

    _remakes = _REMADE

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        gamma: ArrayLike | None = None,
        lam: ArrayLike = 0.9,
        lr: StepSize | None = None,
        epsilon: StepSize | None = None,
        temperature: StepSize | None = None,
        expected: bool = False,
        average_reward: bool = False,
        reward_lr: StepSize | None = None,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        self._take_objective(runs, gamma, average_reward, reward_lr)
        backup = "expected" if _checks.switch("expected", expected) else "sampled"
        self._take_control(backup, runs, lam, lr, epsilon, temperature)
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

    def _arguments(self, runs: slice) -> dict[str, Any]:
        return super()._arguments(runs) | {"expected": self._backup == "expected"}


class QLearning(_Control):
    """Q-learning, with Watkins's traces: an exploring action cuts them (sections 6.5 and 12.10).

    The arguments are those of `Sarsa`.

    >>> agent = QLearning("CliffWalking-v1", gamma=1, seed=0)
    >>> _ = agent.learn(steps=100_000)
    >>> agent.evaluate(episodes=1, deterministic=True)
    array([-13.])
    """

    _remakes = _REMADE

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        gamma: ArrayLike = 0.99,
        lam: ArrayLike = 0.9,
        lr: StepSize | None = None,
        epsilon: StepSize | None = None,
        temperature: StepSize | None = None,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        self._take_objective(runs, gamma)
        self._take_control("greatest", runs, lam, lr, epsilon, temperature)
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
