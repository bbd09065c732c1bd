"""The learners of Sutton and Barto's chapter 13, which update at every step or episode."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks
from eligo._function import Home
from eligo._online_learner import OnlineLearner
from eligo._spaces import Observations
from eligo._task import EnvLike
from eligo.features import Features, Fourier
from eligo.policies import GaussianPolicy, SoftmaxPolicy, policy_kind
from eligo.schedule import Schedule, StepSize
from eligo.values import ActionValues, ValueFunction

# Where the actor's or the critic's step size is left out: the share of an error that it corrects.
_SHARES: dict[str, tuple[StepSize, StepSize]] = {
    "actor_critic": (0.08, 0.1),
    "all_actions": (0.1, 0.3),
    "n_step_actor_critic": (0.05, 0.1),
    "reinforce": (Schedule.inverse(0.03, 500_000), 0.01),
}

_REMADE = "_algorithm", "_automatic", "_continuing", "_discount_gradient"


class _PolicyGradient(OnlineLearner):
    actor: SoftmaxPolicy | GaussianPolicy

    def _take_settings(
        self,
        algorithm: str,
        runs: int | None,
        actor_lr: StepSize | None,
        critic_lr: StepSize | None,
        entropy: ArrayLike,
        discount_gradient: bool,
    ) -> None:
        self._algorithm = algorithm
        self._discount_gradient = _checks.switch("discount_gradient", discount_gradient)
        self._settings["entropy"] = _checks.per_run("entropy", entropy, runs)
        self._take_step_size("actor_lr", actor_lr, _SHARES[algorithm][0], runs)
        self._take_step_size("critic_lr", critic_lr, _SHARES[algorithm][1], runs)

    def _arguments(self, runs: slice) -> dict[str, Any]:
        own = {"n_step": self._n_step} if self._n_step else {}
        return super()._arguments(runs) | own | {"discount_gradient": self._discount_gradient}

    def _describe_settings(self) -> list[str]:
        parts = super()._describe_settings() + [f"n_step={self._n_step}"] * bool(self._n_step)
        return parts + ["discount_gradient=True"] * self._discount_gradient

    def _build(self, home: Home) -> None:
        actions, critic_features = self._task.actions, self._critic_features
        kind = policy_kind(self._encoding, self._features, actions, centre=True)
        runs = self._make_core(home, kind)
        self.actor = self._policy_class()._at(home, self._features, actions, runs.actor(), kind)
        if critic_features is None:
            self.critic = None
        elif self._algorithm == "all_actions":
            self.critic = ActionValues._at(home, critic_features, actions, runs.critic())
        else:
            self.critic = ValueFunction._at(home, critic_features, None, runs.critic())


class ActorCritic(_PolicyGradient):
    """Actor-critic: one-step, with eligibility traces, or n-step (Sutton and Barto, 13.5 and 13.6).

    Args:
        env: A Gymnasium id, a `FiniteMDP`, a function that returns a `gymnasium.Env`, or one such
            environment.
        env_kwargs: With an id, the keywords of `gymnasium.make`.
        features: The actor's features. The default suits the observation space.
        critic_features: The critic's. The default is `features`, unless those are x(s, a).
        gamma: The discount γ. The default is 0.99.
        lam: The trace decay λ. 0 is one-step actor-critic. The default is 0.9.
        n_step: In place of `lam`, makes each update n steps late, toward the n-step return.
        average_reward: In place of `gamma`, maximises the reward per step of a continuing task.
        reward_lr: With `average_reward`, the step size α_R of its estimate. The default is 0.001.
        actor_lr: The step size α_θ, or a `Schedule`. Left out, it follows an automatic rule.
        critic_lr: The same for α_w.
        entropy: The weight β of an entropy bonus.
        discount_gradient: Whether to weight step t by γ^t, as the book's boxed algorithm does.
        masked: Whether to keep to the actions that the environment's mask allows.
        runs: The number of independent runs. Left out, there is one, and no axis of runs.
        seed: Run k depends only on its settings, the seed and k. Left out, one is drawn.
        threads: The default is every core that the process may use.
        dtype: "float32" or "float64".

    `gamma`, `lam`, `entropy` and the step sizes may have one value per run.

    >>> agent = ActorCritic("CartPole-v1", runs=4, lam=[0, 0.5, 0.8, 0.9], seed=0)
    >>> agent.learn(steps=10_000).steps
    array([10000, 10000, 10000, 10000])
    """

    critic: ValueFunction
    _remakes = (*_REMADE, "_n_step")

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        critic_features: Features | None = None,
        gamma: ArrayLike | None = None,
        lam: ArrayLike | None = None,
        n_step: int | None = None,
        average_reward: bool = False,
        reward_lr: StepSize | None = None,
        actor_lr: StepSize | None = None,
        critic_lr: StepSize | None = None,
        entropy: ArrayLike = 0.0,
        discount_gradient: bool = False,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        _checks.either(lam=lam, n_step=n_step)
        self._take_objective(runs, gamma, average_reward, reward_lr)
        if average_reward:
            _checks.either(average_reward=True, discount_gradient=discount_gradient or None)
        if n_step is None:
            self._settings["lam"] = _checks.per_run("lam", 0.9 if lam is None else lam, runs, 0, 1)
        else:
            self._n_step = _checks.integer("n_step", n_step, 1, 2**22)
        algorithm = "actor_critic" if n_step is None else "n_step_actor_critic"
        self._take_settings(algorithm, runs, actor_lr, critic_lr, entropy, discount_gradient)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            critic_features=critic_features,
            critic="values",
            critic_lr=critic_lr,
            masked=masked,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )


class AllActions(_PolicyGradient):
    """The all-actions policy gradient, Σ_a q(S, a)·∇π(a|S), with q learned by Expected Sarsa.

    It needs `Discrete` actions, and its `critic` is `ActionValues`. The arguments are those of
    `ActorCritic`.

    >>> AllActions("CartPole-v1", seed=0).critic([0, 0, 0, 0])
    array([0., 0.], dtype=float32)
    """

    critic: ActionValues
    _only_discrete = True
    _remakes = _REMADE

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        critic_features: Features | None = None,
        gamma: ArrayLike = 0.99,
        actor_lr: StepSize | None = None,
        critic_lr: StepSize | None = None,
        entropy: ArrayLike = 0.0,
        discount_gradient: bool = False,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        runs = self._checked_runs(runs)
        self._take_objective(runs, gamma)
        self._take_settings("all_actions", runs, actor_lr, critic_lr, entropy, discount_gradient)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            critic_features=critic_features,
            critic="action values",
            critic_lr=critic_lr,
            masked=masked,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )

    def _default_features(self, observations: Observations) -> Features:
        # Its gradient is only as good as the differences between action values, which the edges
        # of tiles would swamp.
        orders = {1: 15, 2: 9, 3: 5, 4: 3, 5: 2, 6: 2}
        if observations.discrete or observations.size not in orders:
            return super()._default_features(observations)
        return Fourier(orders[observations.size])


class Reinforce(_PolicyGradient):
    """REINFORCE, the Monte Carlo policy gradient (Sutton and Barto, sections 13.3 and 13.4).

    `baseline="value"` subtracts a learned v(s) from each return. With `baseline=None` there is no
    critic. The other arguments are those of `ActorCritic`.

    >>> agent = Reinforce("CartPole-v1", baseline=None, seed=0)
    >>> len(agent.learn(episodes=20).returns)
    20
    """

    critic: ValueFunction | None
    _remakes = _REMADE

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
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        _checks.choice("baseline", baseline, ("value", None))
        runs = self._checked_runs(runs)
        self._take_objective(runs, gamma)
        self._take_settings("reinforce", runs, actor_lr, critic_lr, entropy, discount_gradient)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=features,
            critic_features=critic_features,
            critic="values" if baseline else None,
            critic_lr=critic_lr,
            masked=masked,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )
        self._task.require_an_end("Reinforce")

    def _arguments(self, runs: slice) -> dict[str, Any]:
        return super()._arguments(runs) | {"baseline": None if self.critic is None else "value"}

    def _describe_settings(self) -> list[str]:
        return super()._describe_settings() + ["baseline=None"] * (self.critic is None)
