"""The learners of Sutton and Barto's chapter 13, which update at every step or episode."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, _memory, schedule
from eligo._simd import core
from eligo._task import EnvLike
from eligo.features import Features
from eligo.learner import Learner
from eligo.schedule import Schedule, StepSize
from eligo.values import ValueFunction


class _Online(Learner):
    """A learner whose whole loop runs in the core."""

    _algorithm: ClassVar[str]
    _traced: ClassVar[bool]
    # Where a step size is left out: the share of an error that one update corrects.
    _actor_share: ClassVar[StepSize]
    _critic_share: ClassVar[StepSize]

    def _take_settings(
        self,
        runs: int | None,
        gamma: ArrayLike,
        lam: ArrayLike,
        entropy: ArrayLike,
        actor_lr: StepSize | None,
        critic_lr: StepSize | None,
        discount_gradient: bool,
    ) -> None:
        self._automatic = {"actor_lr": actor_lr is None, "critic_lr": critic_lr is None}
        self._discount_gradient = _checks.switch("discount_gradient", discount_gradient)
        self._settings = {
            "gamma": _checks.per_run("gamma", gamma, runs, 0, 1),
            "lam": _checks.per_run("lam", lam, runs, 0, 1),
            "entropy": _checks.per_run("entropy", entropy, runs),
            "actor_lr": schedule.table(
                "actor_lr", self._actor_share if actor_lr is None else actor_lr, runs
            ),
            "critic_lr": schedule.table(
                "critic_lr", self._critic_share if critic_lr is None else critic_lr, runs
            ),
        }

    def _keep_settings_of(self, run: int) -> None:
        self._settings = {name: value[run : run + 1] for name, value in self._settings.items()}

    def _describe_settings(self) -> list[str]:
        parts = []
        for name, values in self._settings.items():
            if self._automatic.get(name) or (name == "lam" and not self._traced):
                continue
            if (values != values[0]).any():
                parts.append(f"{name}=<per run>")
            elif values.ndim == 2:
                parts.append(f"{name}={schedule.describe(values[0])}")
            elif name != "entropy" or values[0]:
                parts.append(f"{name}={values[0]:g}")
        return parts + ["discount_gradient=True"] * self._discount_gradient

    def _make_core(
        self,
        environment: core.Environment,
        policy: core.Policy,
        actor_basis: core.Basis,
        critic_basis: core.Basis | None,
    ) -> core.Learner:
        kernels, settings, runs = self._encoding.kernels, self._settings, self._runs or 1
        each = kernels.run_bytes(environment, policy, actor_basis, critic_basis, self._traced)
        _memory.require(runs * each, f"runs={runs} with features={self._features!r}")
        return kernels.Learner(
            self._algorithm,
            environment,
            policy,
            actor_basis,
            critic_basis,
            settings["gamma"],
            settings["lam"],
            settings["entropy"],
            settings["actor_lr"],
            self._automatic["actor_lr"],
            settings["critic_lr"],
            self._automatic["critic_lr"],
            self._discount_gradient,
            _checks.key(self._seed, 0),
            self._threads,
        )


class ActorCritic(_Online):
    """Actor-critic with eligibility traces (Sutton and Barto, sections 13.5 and 13.6).

    Args:
        env: A Gymnasium id, a function that returns a `gymnasium.Env`, or one such environment.
        env_kwargs: With an id, the keywords of `gymnasium.make`.
        features: The actor's features. The default suits the observation space.
        critic_features: The critic's. The default is `features`, unless those are x(s, a).
        gamma: The discount γ.
        lam: The trace decay λ. 0 is one-step actor-critic.
        actor_lr: The step size α_θ, or a `Schedule`. Left out, it follows an automatic rule.
        critic_lr: The same for α_w.
        entropy: The weight β of an entropy bonus.
        discount_gradient: Whether to weight step t by γ^t, as the book's boxed algorithm does.
        runs: The number of independent runs. Left out, there is one, and no axis of runs.
        seed: Run k depends only on its settings, the seed and k. Left out, one is drawn.
        threads: The default is every core that the process may use.
        dtype: "float32" or "float64".

    `gamma`, `lam`, `actor_lr`, `critic_lr` and `entropy` may have one value per run.

    >>> agent = ActorCritic("CartPole-v1", runs=4, lam=[0, 0.5, 0.8, 0.9], seed=0)
    >>> agent.learn(steps=10_000).steps
    array([10000, 10000, 10000, 10000])
    """

    critic: ValueFunction

    _algorithm, _traced = "actor_critic", True
    _actor_share, _critic_share = 0.08, 0.1

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        critic_features: Features | None = None,
        gamma: ArrayLike = 0.99,
        lam: ArrayLike = 0.9,
        actor_lr: StepSize | None = None,
        critic_lr: StepSize | None = None,
        entropy: ArrayLike = 0.0,
        discount_gradient: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        self._take_settings(runs, gamma, lam, entropy, actor_lr, critic_lr, discount_gradient)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            critic_features=critic_features,
            has_critic=True,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )


class Reinforce(_Online):
    """REINFORCE, the Monte Carlo policy gradient (Sutton and Barto, sections 13.3 and 13.4).

    `baseline="value"` subtracts a learned v(s) from each return. With `baseline=None` there is no
    critic. The other arguments are those of `ActorCritic`.

    >>> agent = Reinforce("CartPole-v1", baseline=None, seed=0)
    >>> len(agent.learn(episodes=20).returns)
    20
    """

    _algorithm, _traced = "reinforce", False
    _actor_share, _critic_share = Schedule.inverse(0.03, 500_000), 0.01

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        critic_features: Features | None = None,
        gamma: ArrayLike = 0.99,
        baseline: Literal["value"] | None = "value",
        actor_lr: StepSize | None = None,
        critic_lr: StepSize | None = None,
        entropy: ArrayLike = 0.0,
        discount_gradient: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        if baseline is not None and not (isinstance(baseline, str) and baseline == "value"):
            raise ValueError(f"baseline must be 'value' or None, got {_checks.show(baseline)}")
        for name, value in (("critic_features", critic_features), ("critic_lr", critic_lr)):
            if baseline is None and value is not None:
                raise ValueError(f"{name} needs baseline='value': with None there is no critic")
        runs = self._checked_runs(runs)
        self._take_settings(runs, gamma, 0, entropy, actor_lr, critic_lr, discount_gradient)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            critic_features=critic_features,
            has_critic=baseline is not None,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )

    def _describe_settings(self) -> list[str]:
        return super()._describe_settings() + ["baseline=None"] * (self.critic is None)
