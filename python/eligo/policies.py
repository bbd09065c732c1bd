"""Policies, with their eligibility vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, _fitting, _stateful, schedule
from eligo._encoding import Encoding
from eligo._function import Array, Function, Obs
from eligo._simd import core
from eligo._spaces import Actions
from eligo._stateful import State
from eligo.batch import Batch
from eligo.features import Features
from eligo.optimizers import Optimizer
from eligo.schedule import StepSize


class Policy(Function):
    """The base of all policies. A `mask` is `[B, actions]` or `[actions]`: True means allowed."""

    _actions: Actions
    _kind: core.Policy

    @property
    def seed(self) -> int:
        """The seed of `sample`: the one that was given, or the one drawn in its place."""
        return self._home.seed

    def sample(
        self,
        obs: Obs,
        *,
        deterministic: bool = False,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Any:
        """An action for each observation, or the likeliest one. A Gaussian's is not clipped."""
        with self._lock:
            return self._applier.act(obs, mask, per_run, deterministic, False)

    def log_prob(
        self,
        obs: Obs,
        actions: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """ln π(actions | obs): `[B]`. It is −∞ for a masked action."""
        with self._lock:
            return self._applier.log_prob(obs, actions, mask, per_run)

    def entropy(self, obs: Obs, *, mask: ArrayLike | None = None, per_run: bool = False) -> Array:
        """`[B]`, in nats."""
        with self._lock:
            return self._applier.entropy(obs, mask, per_run)

    @classmethod
    def _suits(cls, actions: Actions | None) -> bool:
        return actions is not None and bool(actions.choices) == issubclass(cls, DiscretePolicy)

    def _memory_of(self, runs: slice) -> State:
        """What it remembers besides its weights, for a learner whose core holds those."""
        return {"calls": self._applier.calls}

    def _recall(self, memory: State) -> None:
        self._applier.calls = memory["calls"]


class DiscretePolicy(Policy):
    """A policy over `Discrete` or `MultiDiscrete` actions."""

    @property
    def counts(self) -> Array:
        """The choices in each part of an action."""
        return self._actions.counts.copy()

    def probs(self, obs: Obs, *, mask: ArrayLike | None = None, per_run: bool = False) -> Array:
        """`[B, actions]`. The parts of a `MultiDiscrete` action lie end to end, as in a mask."""
        with self._lock:
            return self._applier.parameters(obs, mask, per_run)


class ParametricPolicy(Policy):
    """A policy that has a gradient in its weights."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        features: Features | None = None,
        *,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        actions = Actions(action_space)
        if not self._suits(actions):
            raise TypeError(
                "action_space must be Discrete or MultiDiscrete for SoftmaxPolicy and a Box for "
                f"GaussianPolicy, got {action_space!r} for {type(self).__name__}"
            )
        self._create(observation_space, actions, features, runs, seed, threads, dtype)

    def eligibility(
        self,
        obs: Obs,
        actions: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """∇ ln π(actions | obs): for each of `[B]`, an array shaped like one run's `weights`."""
        with self._lock:
            return self._applier.eligibility(obs, actions, mask, per_run)

    def gradient(
        self,
        obs: Obs,
        actions: ArrayLike,
        scale: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Array:
        """Σ scale·eligibility, shaped like `weights`. `scale` is `[B]`, or one number."""
        with self._lock:
            return self._applier.gradient(obs, actions, scale, mask, per_run)

    def ascend(
        self,
        batch: Batch,
        advantages: ArrayLike,
        optimizer: Optimizer,
        clip: StepSize | None = None,
        entropy: ArrayLike = 0.0,
        epochs: int = 1,
        minibatch: int | None = None,
        *,
        normalize: bool = False,
        per_episode: bool = False,
        extra: ArrayLike | None = None,
        through: ArrayLike | None = None,
    ) -> dict[str, Any]:
        """Steps along the mean of Â·ψ + β·∇H over each minibatch of each epoch.

        Args:
            advantages: Â, shaped like `batch.rewards`.
            clip: With ε, the objective is min(ρ·Â, clip(ρ, 1 − ε, 1 + ε)·Â), where ρ is the ratio
                of this policy's probability to the batch's. It may be a `Schedule`.
            entropy: β. This and `clip` may have one value per run.
            minibatch: The default is the whole batch. Steps left over are shared among the rest.
            normalize: Whether to give Â a mean of 0 and a standard deviation of 1 first.
            per_episode: Whether to sum over each episode, and take the mean over the episodes.
            extra: A gradient to add to each step's, shaped like `weights`.
            through: For each step, the slopes of a further objective in a Gaussian's mean, or in
                a softmax's probabilities: one more axis than `advantages`. The step follows them
                through the policy, as Σ slope·∇μ or Σ slope·∇π. `normalize` scales them too,
                and with `clip` they count only while ρ is within 1 ± ε.

        Returns the first epoch's "loss" and "entropy".
        """
        _fitting.require_batch(batch)
        if per_episode := _checks.switch("per_episode", per_episode):
            batch._require_whole_episodes()
        if clip is not None:
            if batch.log_probs is None:
                raise ValueError("clip needs the batch's log_probs, and it has none")
            if isinstance(clip, np.ndarray) and clip.shape == (self.runs, 1, 1):
                clip = clip.ravel()
            clip = schedule.table("clip", clip, self.runs)
        if extra is not None:
            extra = _checks.reals("extra", extra)
            if extra.shape != self._shape:
                raise ValueError(
                    f"extra must have the weights' shape, {self._shape}, got {extra.shape}"
                )
            extra = extra.reshape(self.runs or 1, 1, -1)
        if through is not None:
            through = _checks.reals("through", through)
            each = self._actions.choices or self._actions.size
            if (
                through.shape[:-1] not in (shape := batch.rewards.shape, (self.runs, *shape[-2:]))
                or through.shape[-1] != each
            ):
                raise ValueError(f"through must have shape {(*shape, each)}, got {through.shape}")
            through = through.reshape(*through.shape[:-3], -1, each)
        report = _fitting.step(
            self,
            batch,
            ("advantages", advantages),
            optimizer,
            epochs,
            minibatch,
            normalize=_checks.switch("normalize", normalize),
            per_episode=per_episode,
            clip=clip,
            entropy=_fitting.column("entropy", entropy, self.runs),
            extra=extra,
            through=through,
        )
        return self._metrics(report, "entropy")

    def _own_kind(self) -> core.Policy:
        return policy_kind(self._home.encoding, self._features, self._actions, centre=False)


class SoftmaxPolicy(DiscretePolicy, ParametricPolicy):
    """π(a|s) ∝ exp h(s, a), with `weights` of `[actions, D]`, or `[D]` for x(s, a), starting at 0.

    >>> import eligo, gymnasium
    >>> two = gymnasium.spaces.Discrete(2)
    >>> policy = SoftmaxPolicy(two, two, eligo.Constant())
    >>> policy.probs(0), policy.eligibility(0, 1).ravel()
    (array([0.5, 0.5], dtype=float32), array([-0.5,  0.5], dtype=float32))
    """

    # An online learner stores the rows less their mean, and without the first. So that assigned
    # weights read back exactly, they are kept here, and what was learned since is added to them.
    _assigned: Array | None = None

    def _is_centred(self) -> bool:
        return self._kind.outputs < self._actions.choices

    def _expand(self, stored: Array) -> Array:
        if not self._is_centred():
            return stored
        with np.errstate(all="ignore"):  # a diverged run's weights may be infinite
            if self._assigned is not None:
                stored -= _centre(self._assigned)
            learned = np.concatenate([0 - stored.sum(axis=1, keepdims=True), stored], axis=1)
            return learned if self._assigned is None else self._assigned + learned

    def _assign(self, weights: Array) -> None:
        if self._is_centred():
            # Centring rounds each weight to the precision of the largest for its feature.
            most = 2.0 ** (np.finfo(weights.dtype).nmant - 10)
            if (spread := np.ptp(weights, axis=1).max()) > most:
                raise ValueError(
                    f"an online learner's weights for one feature may differ by at most {most:g}, "
                    f"got {spread:g}; a preference of −100 already rules an action out"
                )
            self._assigned, weights = weights, _centre(weights)
        super()._assign(weights)

    def _memory_of(self, runs: slice) -> State:
        assigned = None if self._assigned is None else self._assigned[runs]
        return super()._memory_of(runs) | {"assigned": assigned}

    def _recall(self, memory: State) -> None:
        super()._recall(memory)
        if memory["assigned"] is not None:
            dtype = self._home.encoding.dtype
            self._assigned = _stateful.array(memory, "assigned", dtype, self.runs or 1, *self._each)


def _centre(weights: Array) -> Array:
    mean = weights.mean(axis=1, keepdims=True, dtype=np.float64)
    centred: Array = (weights[:, 1:] - mean).astype(weights.dtype)
    return centred


class GaussianPolicy(ParametricPolicy):
    """Each of an action's n parts is normal, with its mean and ln σ linear in the features.

    Its `weights` are `[2n, D]`, starting at 0: the rows of the means, then those of ln σ. Both are
    in units in which a bounded part runs from −1 to 1. Actions, `mean`, `std` and densities are in
    the units of the action space.

    >>> import eligo, gymnasium
    >>> torque = gymnasium.spaces.Box(0, 4, (1,))
    >>> policy = GaussianPolicy(gymnasium.spaces.Discrete(2), torque, eligo.Constant())
    >>> policy.mean(0), policy.std(0)
    (array([2.], dtype=float32), array([2.], dtype=float32))
    """

    def mean(self, obs: Obs, *, per_run: bool = False) -> Array:
        """`[B, *action_space.shape]`"""
        return self._parameter(obs, per_run, 0)

    def std(self, obs: Obs, *, per_run: bool = False) -> Array:
        """`[B, *action_space.shape]`"""
        return self._parameter(obs, per_run, 1)

    def _parameter(self, obs: Obs, per_run: bool, which: int) -> Array:
        with self._lock:
            both = self._applier.parameters(obs, None, per_run)
        return (
            np.split(both, 2, axis=-1)[which].reshape(both.shape[:-1] + self._actions.shape).copy()
        )


def policy_kind(
    encoding: Encoding, features: Features, actions: Actions, centre: bool
) -> core.Policy:
    """With `centre`, a softmax stores one row fewer, if each action has one."""
    if not actions.choices:
        return encoding.kernels.gaussian(actions.ranges())
    if not actions.single:
        return encoding.kernels.factored(actions.counts)
    centre = centre and actions.choices > 1 and len(features._shape(encoding.observations, 2)) == 2
    return encoding.kernels.softmax(actions.choices, centre)
