"""Q-Prop (Gu et al., 2017)."""

from __future__ import annotations

import copy
from typing import Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks
from eligo._task import EnvLike
from eligo.batch import Array, Batch
from eligo.batch_learner import BatchLearner, StepSettings
from eligo.network import MLP
from eligo.policies import GaussianPolicy
from eligo.schedule import StepSize

Variant = Literal["standard", "adaptive", "conservative", "aggressive"]


class QProp(BatchLearner):
    """Batch actor-critic with action values `q`, learned from replay, as a control variate.

    Args:
        variant: How η is chosen. "standard" is η = 1, and "adaptive" is fitted to each batch.
            "conservative" and "aggressive" depend on the step's own action, which adds bias.
        lam: The λ of GAE.
        epochs, minibatch, clip: As for `PPO`. They stand in for the paper's trust region.
        buffer: How many of its latest steps a run keeps for `q`.
        replay_ratio: The steps that `q` is fitted to after a batch, for each step in the batch.
        target_rate: The share of the way to `q` that its slow copy moves after each batch.

    It also takes the arguments of `BatchLearner`. `features` default to `MLP(64, 64)`.

    >>> agent = QProp("Pendulum-v1", variant="conservative", seed=0)
    >>> agent.learn(steps=8192).metrics["q_loss"].shape
    (4,)
    """

    default_features = MLP(64, 64)
    default_batch_size = 2048

    def __init__(
        self,
        env: EnvLike,
        *,
        variant: Variant = "standard",
        lam: ArrayLike = 0.95,
        epochs: int = 10,
        minibatch: int | None = None,
        clip: StepSize | None = 0.2,
        buffer: int = 20_000,
        replay_ratio: int = 4,
        target_rate: ArrayLike = 0.5,
        normalize_advantages: bool = True,
        **settings: Unpack[StepSettings],
    ) -> None:
        variants = ("standard", "adaptive", "conservative", "aggressive")
        self.variant = _checks.choice("variant", variant, variants)
        self.epochs = _checks.integer("epochs", epochs)
        replay_ratio = _checks.integer("replay_ratio", replay_ratio, 1, 1024)
        super().__init__(env, lam=lam, normalize_advantages=normalize_advantages, **settings)
        self.target_rate = self.setting("target_rate", target_rate, 0, 1)
        self.minibatch = self.minibatch_size(minibatch, 64)
        self.clip = None if clip is None else self.schedule("clip", clip)
        self.replay_size = replay_ratio * (
            self.num_envs * (self.batch_steps or 0) or self.default_batch_size
        )
        self.replay = self.make_replay_buffer(buffer)
        self.q = self.make_action_values()
        self.slow_q = copy.copy(self.q)
        # An optimiser's schedule counts the steps that it is given, and q is given more.
        rate, kind = self.critic_optimizer.lr, type(self.critic_optimizer)
        rate = None if rate is None else self.schedule("critic_lr", rate).stretched(replay_ratio)
        self.q_optimizer = kind(rate, max_grad_norm=self.critic_optimizer.max_grad_norm)

    def update(self, batch: Batch) -> dict[str, ArrayLike]:
        values, advantages = self.advantages(batch)
        self.critic.fit(
            batch, values + advantages, self.critic_optimizer, self.epochs, self.minibatch
        )
        control, variance, slopes = self._control_variate(batch)
        agreement = advantages * control
        eta = {
            "standard": np.ones_like(control),
            "adaptive": _ratio_of_sums(agreement, variance, batch.valid),
            "conservative": 1.0 * (agreement > 0),
            "aggressive": np.sign(agreement),
        }[self.variant]
        weight = self.gamma**batch.episode_steps if self.discount_gradient else 1
        self.actor.ascend(
            batch,
            weight * (advantages - eta * control),
            self.actor_optimizer,
            self.clip,
            self.entropy,
            self.epochs,
            self.minibatch,
            normalize=self.normalize_advantages,
            through=(weight * eta)[..., None] * slopes,
        )
        # q learns afterwards: one fitted to this batch would bias its gradient.
        return {"q_loss": self._fit_q(batch)}

    def _control_variate(self, batch: Batch) -> tuple[Array, Array, Array]:
        """Ā, its variance under the policy, and q's slopes in the mean or the probabilities."""
        obs, each = batch.obs, (*batch.rewards.shape, -1)
        if isinstance(self.actor, GaussianPolicy):
            mean, std = self.actor.mean(obs, per_run=True), self.actor.std(obs, per_run=True)
            slopes = self.q.action_gradient(obs, mean, per_run=True)
            terms = (slopes * (batch.actions - mean), (slopes * std) ** 2)
            control, variance = (term.reshape(each).sum(-1) for term in terms)
            return control, variance, slopes.reshape(each)
        q, probs = self.q(obs, per_run=True), self.actor.probs(obs, mask=batch.masks, per_run=True)
        control = self.q(obs, batch.actions, per_run=True) - np.sum(probs * q, -1)
        means = np.add.reduceat(probs * q, np.cumsum(self.actor.counts) - self.actor.counts, -1)
        centred = q - np.repeat(means, self.actor.counts, -1)
        return control, np.sum(probs * centred**2, -1), q

    def _fit_q(self, batch: Batch) -> Array:
        learning = batch.valid.any(axis=(-2, -1))
        self.replay.add(batch)
        steps = self.replay.sample(self.replay_size, only=learning)
        ahead = self.slow_q.under(self.actor, steps.next_obs, mask=steps.next_masks, per_run=True)
        targets = steps.rewards + self.gamma * ~steps.terminated * ahead
        minibatch = min(self.minibatch, self.replay_size)
        report = self.q.fit(steps, targets, self.q_optimizer, minibatch=minibatch)
        self.slow_q.move_toward(self.q, learning * np.squeeze(self.target_rate))
        return np.asarray(report["loss"])


def _ratio_of_sums(above: Array, below: Array, valid: Array) -> Array:
    """Over each run's steps. They are added in order, so that padding changes no bit."""
    terms = np.where(valid, [above, below], 0).reshape(2, *valid.shape[:-2], -1)
    top, bottom = terms.cumsum(-1, np.float64)[..., -1:, None]
    return np.divide(top, bottom, np.zeros(valid.shape, above.dtype), where=bottom > 0)
