"""Actor-critic on batches of steps (CS285, lecture 6)."""

from __future__ import annotations

from typing import Any, Unpack

from numpy.typing import ArrayLike

from eligo import _checks
from eligo._task import EnvLike
from eligo.batch import Array, Batch
from eligo.batch_learner import BatchLearner, StepSettings
from eligo.network import MLP
from eligo.returns import n_step_returns


class BatchActorCritic(BatchLearner):
    """Collects steps, estimates their advantages, fits v, and steps θ along the mean of ψ·Â.

    Args:
        lam: The λ of GAE. 0 gives the one-step advantage. The default is 0.9.
        n_step: In place of `lam`, n-step advantages.
        critic_first: Whether v is fitted before the advantages are computed, as in the lectures.
        critic_epochs: The steps that the critic takes on each batch: by default 1, or 4 for a
            network, which would otherwise fall behind its actor.

    It also takes the arguments of `BatchLearner`.

    >>> agent = BatchActorCritic("CartPole-v1", num_envs=8, batch_steps=32, n_step=5, seed=0)
    >>> int(agent.learn(steps=1001).steps)
    1000
    """

    def __init__(
        self,
        env: EnvLike,
        *,
        lam: ArrayLike | None = None,
        n_step: int | None = None,
        critic_first: bool = False,
        critic_epochs: int | None = None,
        normalize_advantages: bool = True,
        **settings: Unpack[StepSettings],
    ) -> None:
        _checks.either(lam=lam, n_step=n_step)
        self.n_step = _checks.optional_integer("n_step", n_step)
        self.critic_first = _checks.switch("critic_first", critic_first)
        if critic_epochs is None:
            given = settings.get("critic_features"), settings.get("features"), self.default_features
            features = next((each for each in given if each is not None), None)
            critic_epochs = 4 if isinstance(features, MLP) else 1
        self.critic_epochs = _checks.integer("critic_epochs", critic_epochs)
        super().__init__(
            env,
            lam=0.9 if lam is None else lam,
            normalize_advantages=normalize_advantages,
            **settings,
        )

    def update(self, batch: Batch) -> None:
        values, advantages = self._estimate(batch)
        self.critic.fit(batch, values + advantages, self.critic_optimizer, self.critic_epochs)
        if self.critic_first:
            advantages = self._estimate(batch)[1]
        if self.discount_gradient:
            advantages *= self.gamma**batch.episode_steps
        self.actor.ascend(
            batch,
            advantages,
            self.actor_optimizer,
            entropy=self.entropy,
            normalize=self.normalize_advantages,
        )

    def _estimate(self, batch: Batch) -> tuple[Array, Array]:
        """The critic's values, and the advantages that they give."""
        if not self.n_step:
            return self.advantages(batch)
        values, ahead = (self.critic(obs, per_run=True) for obs in (batch.obs, batch.next_obs))
        ends: dict[str, Any] = {"terminated": batch.terminated, "truncated": batch.truncated}
        returns = n_step_returns(
            batch.rewards, ahead, n=self.n_step, gamma=self.gamma, axis=-2, **ends
        )
        return values, returns - values
