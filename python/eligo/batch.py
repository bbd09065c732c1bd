"""A batch of steps."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _logs

if TYPE_CHECKING:
    from eligo._function import Function

Array = NDArray[Any]
# In the order of the core's `BatchView`.
_READ = ("obs", "actions", "masks", "rewards", "terminated", "truncated", "log_probs", "valid")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Batch:
    """T steps of N environments. Each array is `[T, N, ...]`, or `[R, T, N, ...]` for R runs.

    Whole episodes lie end to end along T, with N = 1. A run with fewer steps than the others is
    padded, and `valid` is false there.

    Attributes:
        next_obs: The observation that the step reached, before any reset.
        actions: As they were sampled: a Gaussian's are not clipped.
        log_probs: Of the actions, under the policy that took them.
        masks, next_masks: The actions that were allowed at `obs` and at `next_obs`, or None.
        start_steps: How far each environment was into its episode at first: `[..., 1, N]`.
        whole_episodes: False if an episode is known to reach beyond either end of the batch.

    >>> batch = Batch(obs=[[0], [1]], actions=[[1], [0]], rewards=[[0], [1]], terminated=[[0], [1]])
    >>> batch
    <Batch of 2 steps × 1 environments>
    """

    obs: Array
    actions: Array
    rewards: Array
    next_obs: Array
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    log_probs: Array
    masks: NDArray[np.bool_] | None
    next_masks: NDArray[np.bool_] | None
    valid: NDArray[np.bool_]
    start_steps: NDArray[np.int64]
    whole_episodes: bool

    def __init__(
        self,
        obs: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_obs: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        log_probs: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        valid: ArrayLike | None = None,
        start_steps: ArrayLike = 0,
        whole_episodes: bool = True,
        next_masks: ArrayLike | None = None,
    ) -> None:
        shape = _checks.real_array("rewards", rewards).shape
        if len(shape) not in (2, 3):
            raise ValueError(f"rewards must be [T, N] or [R, T, N], got shape {shape}")

        def take(name: str, value: ArrayLike | None, trailing: bool = False) -> Array:
            array = np.array(_checks.real_array(name, value), order="C")
            if (array.shape[: len(shape)] if trailing else array.shape) != shape:
                verb = "start with" if trailing else "have"
                raise ValueError(f"{name} must {verb} rewards' shape, {shape}, got {array.shape}")
            return array

        def flags(name: str, value: ArrayLike | None, default: bool = False) -> Array:
            if value is None:
                return np.full(shape, default)
            return _checks.flags(name, take(name, value, name.endswith("masks"))).astype(
                bool, copy=False
            )

        starts = _checks.reals("start_steps", start_steps, 0, _checks.MOST_STEPS)
        first_row = (*shape[:-2], 1, shape[-1])
        if starts.ndim and starts.shape != first_row:
            raise ValueError(f"start_steps must have shape {first_row}, got {starts.shape}")
        vars(self).update(
            obs=take("obs", obs, True),
            actions=take("actions", actions, True),
            rewards=take("rewards", rewards),
            next_obs=None if next_obs is None else take("next_obs", next_obs, True),
            terminated=flags("terminated", terminated),
            truncated=flags("truncated", truncated),
            log_probs=None if log_probs is None else take("log_probs", log_probs),
            masks=None if masks is None else flags("masks", masks),
            next_masks=None if next_masks is None else flags("next_masks", next_masks),
            valid=flags("valid", valid, True),
            start_steps=np.full(first_row, starts, np.int64),
        )
        valid = self.valid
        for name in ("rewards", "obs", "actions", "next_obs"):
            given = getattr(self, name)
            if given is not None and given.dtype.kind == "f" and not np.isfinite(given).all():
                used = valid & ~self.terminated if name == "next_obs" else valid
                _checks.within(name, given[used], -math.inf, math.inf)
        if not valid.all():
            self.rewards[~valid] = 0
            for array in (self.obs, self.next_obs, self.actions, self.masks, self.next_masks):
                if array is not None and valid.any():
                    array[~valid] = array[np.unravel_index(valid.argmax(), shape)]
        unfinished = valid & ~(self.terminated | self.truncated)
        unfinished[..., :-1, :] &= ~valid[..., 1:, :]
        cut = np.count_nonzero(starts) or np.count_nonzero(unfinished)
        vars(self)["whole_episodes"] = _checks.switch("whole_episodes", whole_episodes) and not cut

    @classmethod
    def from_rows(
        cls,
        *,
        episode: ArrayLike,
        obs: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        probs: ArrayLike | None = None,
        log_probs: ArrayLike | None = None,
        step: ArrayLike | None = None,
        next_obs: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        next_masks: ArrayLike | None = None,
        drop_last: bool = False,
        observation_space: Space[Any] | None = None,
    ) -> Batch:
        """A log with a row for each step, as whole episodes in the order of their first rows.

        Each argument is a column, or a frame of them, from NumPy, pandas or Polars.

        Args:
            episode: Ids of any type. The rows of different episodes may be interleaved.
            probs, log_probs: Of each action, under the policy that took it. Give at most one.
            step: Numbers or times that order each episode's rows, if they are not in order.
            next_obs, next_masks: By default, those of the episode's following row.
            terminated, truncated: Columns, or one bool for all episodes. A last row terminates
                unless one of them says otherwise. If one does not, and `next_obs` is not given,
                what it led to is unknown, and the batch's `next_obs` is None.
            drop_last: Leaves out such rows instead, so that the rest have a `next_obs`.
            observation_space: With a nested one, `obs` may be a column of its observations or, for
                a `Dict`, a frame whose columns are matched to its keys by name.

        >>> batch = Batch.from_rows(
        ...     episode=["b", "a", "b"], obs=[0, 5, 1], actions=[1, 0, 0], rewards=[0.0, 2.0, 1.0]
        ... )
        >>> batch.obs.ravel(), batch.terminated.ravel()
        (array([0, 1, 5]), array([False,  True,  True]))
        """
        if observation_space is not None:
            obs = _logs.as_rows("obs", obs, observation_space)
            next_obs = _logs.as_rows("next_obs", next_obs, observation_space)
        columns = episode, obs, actions, rewards, probs, log_probs, step, next_obs
        ends = terminated, truncated
        return cls._trusted(**_logs.fields(*columns, *ends, masks, next_masks, drop_last))

    def __deepcopy__(self, memo: dict[Any, Any]) -> Batch:
        """A copy or, within `agent[k]`, one of run k."""
        run = memo.get("run") if self.runs else None
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        arrays = ((name, value) for name, value in fields.items() if isinstance(value, np.ndarray))
        return self._trusted(
            **fields | {k: (a if run is None else a[run]).copy() for k, a in arrays}
        )

    @classmethod
    def _trusted(cls, **fields: object) -> Batch:
        batch = object.__new__(cls)
        vars(batch).update(fields)
        return batch

    @property
    def runs(self) -> int | None:
        """The length of the axis of runs, or None if there is none."""
        return len(self.rewards) if self.rewards.ndim == 3 else None

    @cached_property
    def episode_steps(self) -> NDArray[np.int64]:
        """The t of each step: how many steps of its episode came before it."""
        rows = np.arange(self.rewards.shape[-2])[:, None]
        starts = np.where(self.terminated | self.truncated, rows + 1, -self.start_steps)[
            ..., :-1, :
        ]
        latest = np.maximum.accumulate(np.concatenate([-self.start_steps, starts], -2), -2)
        return rows - latest

    def __repr__(self) -> str:
        steps, envs = self.rewards.shape[-2:]
        runs = f"{self.runs} runs × " if self.runs else ""
        return f"<Batch of {runs}{steps:,} steps × {envs} environments>"

    def _matrix(self, array: Array) -> Array:
        """As [rows, columns], or [runs, rows, columns]."""
        shape = self.rewards.shape
        return array.reshape(
            *shape[:-2], shape[-2] * shape[-1], math.prod(array.shape[len(shape) :])
        )

    @cached_property
    def _views(self) -> tuple[Array | None, ...]:
        return tuple(
            None if (a := getattr(self, name)) is None else self._matrix(a) for name in _READ
        )

    def _views_for(self, function: Function) -> tuple[Array | None, ...]:
        """What the core reads, once the batch is known to suit the function."""
        actions = function._actions
        if self.rewards.ndim == 3 and len(self.rewards) != function.runs:
            raise ValueError(
                f"batch has {self.runs} runs, but {function!r} has runs={function.runs}"
            )
        self._require_each("obs", function._home.encoding.observations.shape, function)
        if actions:
            self._require_each("actions", actions.shape, function)
            if self.masks is not None:
                self._require_each("masks", (actions.choices,), function)
        return self._views if actions else (self._views[0], None, None, *self._views[3:])

    def _require_each(self, name: str, each: tuple[int, ...], function: Function) -> None:
        if (shape := getattr(self, name).shape) != self.rewards.shape + each:
            raise ValueError(
                f"batch.{name} must have shape {self.rewards.shape + each} for {function!r}, "
                f"got {shape}"
            )

    def _per_step(self, name: str, value: ArrayLike, runs: int | None) -> Array:
        """One number, or one for each step, as a matrix. Each run may have its own."""
        array, shape = _checks.real_array(name, value), self.rewards.shape
        given, rows = array.shape, shape[-2] * shape[-1]
        if not given:
            return np.broadcast_to(array, (rows, 1))
        if given != shape and given != (runs, *shape[-2:]):
            raise ValueError(f"{name} must have the batch's shape, {shape}, got {given}")
        return array.reshape(*given[:-2], rows, 1)

    def _require_whole_episodes(self) -> None:
        if not self.whole_episodes:
            raise ValueError(
                "whole episodes are needed, but the batch has one that is cut off: "
                "collect(episodes=...) gives whole ones"
            )

    def _end_to_end(self) -> Batch:
        """The same whole episodes, with N = 1."""
        self._require_whole_episodes()
        if self.rewards.shape[-1] == 1:
            return self
        fields = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        return Batch._trusted(
            **{k: self._chained(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}
        )

    def _chained(self, array: Array) -> Array:
        """One of the batch's arrays, its environments' steps laid end to end."""
        time, shape = self.rewards.ndim - 2, array.shape
        return array.swapaxes(time, time + 1).reshape(*shape[:time], -1, 1, *shape[time + 2 :])
