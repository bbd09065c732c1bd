"""Collects batches with a policy."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from eligo import _checks, _chunks, _memory, _task
from eligo._simd import core
from eligo._task import EnvLike, Supply, Task
from eligo.batch import Batch
from eligo.policies import Policy

NO_LIMIT = 2**63


class Collector:
    """Plays the live `policy` in `num_envs` copies of `env` for each of its runs.

    Run k's batches depend only on its policy, `seed` and k.

    >>> import eligo
    >>> envs = eligo.make_vec("CartPole-v1")
    >>> spaces = envs.single_observation_space, envs.single_action_space
    >>> policy = eligo.SoftmaxPolicy(*spaces, eligo.Identity())
    >>> Collector("CartPole-v1", policy, num_envs=8, seed=0).collect(steps=128).obs.shape
    (128, 8, 4)
    """

    def __init__(
        self,
        env: EnvLike,
        policy: Policy,
        *,
        num_envs: int = 1,
        env_kwargs: Mapping[str, Any] | None = None,
        masked: bool = False,
        seed: int | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                f"policy must be a SoftmaxPolicy, GaussianPolicy or GreedyPolicy, "
                f"got {_checks.show(policy)}"
            )
        self.policy, self.seed = policy, _checks.seed(seed)
        self.num_envs = _checks.integer("num_envs", num_envs)
        self._task = task = Task(env, env_kwargs, (policy.runs or 1) * self.num_envs, masked)
        own, theirs = policy._home.encoding.observations, task.observations
        if (
            (own.shape, own.space.dtype) != (theirs.shape, theirs.space.dtype)
            or ((own.nested or own.discrete or theirs.discrete) and own.space != theirs.space)
            or policy._actions.space != task.actions.space
        ):
            raise ValueError(
                f"policy is for the spaces {own.space} and {policy._actions.space}, "
                f"but env has {theirs.space} and {task.actions.space}"
            )
        self._supply = Supply(task)
        self._by_steps: core.StepCollector | None = None
        self._by_episodes: core.EpisodeCollector | None = None

    def collect(self, steps: int | None = None, *, episodes: int | None = None) -> Batch:
        """`steps` of each environment, whose episodes go on across calls, or whole `episodes`."""
        if (steps is None) == (episodes is None):
            raise ValueError(f"collect needs either steps or episodes, got {steps=}, {episodes=}")
        policy = self.policy
        runs: core.Collector
        with policy._lock:
            if steps is not None:
                steps = _checks.integer("steps", steps)
                require_room(policy, self.num_envs, steps * self.num_envs)
                runs = self._by_steps = self._by_steps or by_steps(
                    self._task, self._supply, policy, _checks.key(self.seed, 4, 0), self.num_envs
                )
                self._by_steps.resize(steps)
            else:
                episodes = _checks.integer("episodes", episodes)
                self._task.require_an_end("collect(episodes=...)")
                require_room(policy, 1, 2 * episodes)
                runs = self._by_episodes = self._by_episodes or by_episodes(
                    self._task, self._supply, policy, _checks.key(self.seed, 4, 1)
                )
                self._by_episodes.resize(episodes, NO_LIMIT)
            runs.start()
            _chunks.drive(partial(runs.work, _checks.MOST_STEPS, None, None), policy._home.threads)
            _task.require_ends(runs.endless().nonzero()[0].tolist(), policy.runs)
            if diverged := runs.diverged().nonzero()[0].tolist():
                self._by_steps = self._by_episodes = None
                raise ValueError(
                    f"the policy of runs {diverged} gives no "
                    "distribution: its weights are too large"
                )
            batch = take(runs, policy, self.num_envs if steps else 1)
        assert batch is not None
        return batch

    def close(self) -> None:
        """Closes the environments that the collector has made."""
        self._supply.close()


def require_room(policy: Policy, num_envs: int, rows: int) -> None:
    """Refuses batches of this many rows per run if they cannot fit in memory."""
    numbers = 2 * policy._home.encoding.observations.size + policy._actions.size + 3
    size = (policy.runs or 1) * (
        rows * numbers * 3 * policy._home.encoding.dtype.itemsize + 400 * num_envs
    )
    _memory.require(size, f"a batch of {rows:,} steps for each of {policy.runs or 1:,} runs")


def by_steps(
    task: Task, supply: Supply, policy: Policy, key: int, num_envs: int
) -> core.StepCollector:
    encoding = policy._home.encoding
    environment = task.for_core(encoding.kernels, encoding.inputs, supply)
    return encoding.kernels.StepCollector(
        policy._applier, environment, (key, policy._home.numbers), num_envs
    )


def by_episodes(task: Task, supply: Supply, policy: Policy, key: int) -> core.EpisodeCollector:
    encoding = policy._home.encoding
    environment = task.for_core(encoding.kernels, encoding.inputs, supply)
    return encoding.kernels.EpisodeCollector(
        policy._applier, environment, (key, policy._home.numbers)
    )


def take(runs: core.Collector, policy: Policy, num_envs: int) -> Batch | None:
    """The batches that are full. The other runs have no valid step in it."""
    if (taken := runs.take()) is None:
        return None
    obs, actions, rewards, next_obs, terminated, truncated, log_probs, valid, starts, whole = taken
    encoding, space = policy._home.encoding, policy._actions
    shape: tuple[int, ...] = (len(obs), -1, num_envs) if policy.runs else (-1, num_envs)
    inputs, masks, next_masks = encoding.observations.size, None, None
    if obs.shape[-1] > inputs:
        masks, next_masks = ((each[..., inputs:] != 0) | ~valid for each in (obs, next_obs))
        obs, next_obs = obs[..., :inputs].copy(), next_obs[..., :inputs].copy()
    if space.choices:
        actions = actions.astype(np.int64)
        if space.first is not None:
            actions += space.first
    obs, next_obs = encoding.decode(obs), encoding.decode(next_obs)
    obs_shape = shape + encoding.observations.shape
    return Batch._trusted(
        obs=obs.reshape(obs_shape),
        actions=actions.reshape(shape + space.shape),
        rewards=rewards.reshape(shape),
        next_obs=next_obs.reshape(obs_shape),
        terminated=terminated.reshape(shape),
        truncated=truncated.reshape(shape),
        log_probs=log_probs.reshape(shape),
        masks=None if masks is None else masks.reshape(*shape, space.choices),
        next_masks=None if next_masks is None else next_masks.reshape(*shape, space.choices),
        valid=valid.reshape(shape),
        start_steps=starts if policy.runs else starts[0],
        whole_episodes=whole,
        _views=(obs, actions, masks, rewards, terminated, truncated, log_probs, valid),
    )
