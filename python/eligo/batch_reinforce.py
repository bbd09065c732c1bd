"""REINFORCE on batches of whole episodes (CS285, lecture 5)."""

from __future__ import annotations

from typing import Any, Literal, Unpack

from eligo import _checks
from eligo._task import EnvLike
from eligo.batch import Batch
from eligo.batch_learner import BatchLearner, Settings
from eligo.estimators import monte_carlo_advantages, policy_gradient
from eligo.returns import discounted_returns


class BatchReinforce(BatchLearner):
    """Collects whole episodes, and takes one step along `policy_gradient`.

    Args:
        batch_episodes: The episodes in a batch.
        batch_steps: Or its steps; the last episode is finished.
        causal: Whether ψ_t multiplies the return from step t, and not that of its whole episode.
        baseline: None, "mean", "optimal" or "value". Only the last has a critic.

    It also takes the arguments of `BatchLearner`, but for `lam` and `num_envs`.

    >>> agent = BatchReinforce("CartPole-v1", batch_episodes=10, baseline="mean", seed=0)
    >>> len(agent.learn(episodes=30).metrics["entropy"])
    3
    """

    whole_episodes = True

    def __init__(
        self,
        env: EnvLike,
        *,
        causal: bool = True,
        baseline: Literal["mean", "optimal", "value"] | None = "value",
        normalize_advantages: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        self.causal = _checks.switch("causal", causal)
        self.baseline = _checks.choice("baseline", baseline, (None, "mean", "optimal", "value"))
        if "lam" in settings:
            raise TypeError("BatchReinforce is a Monte Carlo method, and takes no lam")
        if baseline == "optimal" and normalize_advantages:
            raise ValueError(
                "baseline='optimal' has no advantages for normalize_advantages to scale"
            )
        super().__init__(
            env, critic=baseline == "value", normalize_advantages=normalize_advantages, **settings
        )

    def update(self, batch: Batch) -> None:
        how: dict[str, Any] = {"gamma": self.gamma, "causal": self.causal}
        how["discount_gradient"] = self.discount_gradient
        how["baseline"] = self.critic if self.baseline == "value" else self.baseline
        optimal = self.baseline == "optimal"
        self.actor.ascend(
            batch,
            0.0 if optimal else monte_carlo_advantages(batch, **how),
            self.actor_optimizer,
            entropy=self.entropy,
            normalize=self.normalize_advantages,
            per_episode=True,
            extra=policy_gradient(self.actor, batch, **how) if optimal else None,
        )
        # The critic learns afterwards: a baseline fitted to this batch would bias its gradient.
        if self.baseline == "value":
            ends = {"terminated": batch.terminated, "truncated": batch.truncated}
            returns = discounted_returns(batch.rewards, gamma=self.gamma, axis=-2, **ends)
            self.critic.fit(batch, returns, self.critic_optimizer)

    def _describe_settings(self) -> list[str]:
        return [*super()._describe_settings(), f"baseline={self.baseline!r}"]
