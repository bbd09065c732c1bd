"""Proximal policy optimisation (Schulman et al., 2017)."""

from __future__ import annotations

from typing import Unpack

from numpy.typing import ArrayLike

from eligo import _checks
from eligo._task import EnvLike
from eligo.batch import Batch
from eligo.batch_learner import BatchLearner, StepSettings
from eligo.network import MLP
from eligo.schedule import StepSize


class PPO(BatchLearner):
    """Several epochs of minibatch steps on each batch, up min(ρ·Â, clip(ρ, 1 − ε, 1 + ε)·Â).

    Args:
        lam: The λ of GAE.
        epochs: The passes over each batch.
        minibatch: The steps in a gradient step. The default is 64, or a smaller batch whole.
        clip: ε, or a `Schedule`.

    It also takes the arguments of `BatchLearner`. `features` default to `MLP(64, 64)`.

    >>> agent = PPO("CartPole-v1", num_envs=4, batch_steps=64, seed=0)
    >>> agent.learn(steps=1024).metrics["entropy"].shape
    (4,)
    """

    default_features = MLP(64, 64)
    default_batch_size = 2048

    def __init__(
        self,
        env: EnvLike,
        *,
        lam: ArrayLike = 0.95,
        epochs: int = 10,
        minibatch: int | None = None,
        clip: StepSize = 0.2,
        normalize_advantages: bool = True,
        **settings: Unpack[StepSettings],
    ) -> None:
        self.epochs = _checks.integer("epochs", epochs)
        super().__init__(env, lam=lam, normalize_advantages=normalize_advantages, **settings)
        self.minibatch = self.minibatch_size(minibatch, 64)
        self.clip = self.schedule("clip", clip)

    def update(self, batch: Batch) -> None:
        values, advantages = self.advantages(batch)
        self.critic.fit(
            batch, values + advantages, self.critic_optimizer, self.epochs, self.minibatch
        )
        if self.discount_gradient:
            advantages *= self.gamma**batch.episode_steps
        self.actor.ascend(
            batch,
            advantages,
            self.actor_optimizer,
            self.clip,
            self.entropy,
            self.epochs,
            self.minibatch,
            normalize=self.normalize_advantages,
        )
