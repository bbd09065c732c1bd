"""A store of past steps."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _fitting, _memory, _stateful
from eligo._stateful import State, Stateful
from eligo.batch import Array, Batch

Kinds: TypeAlias = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
"""The shape and dtype of one step, by column."""

_KEPT = ("obs", "actions", "rewards", "next_obs", "terminated", "masks", "next_masks")


class ReplayBuffer(Stateful):
    """Keeps each run's latest `capacity` steps, in the dtypes that they came in.

    Run k's samples depend only on its own steps, `seed` and k.

    >>> replay = ReplayBuffer(1000, seed=0)
    >>> replay.add(Batch([[0], [1]], actions=[[1], [0]], rewards=[[0], [1]], next_obs=[[1], [2]]))
    >>> int(replay.size), replay.sample(5)
    (2, <Batch of 5 steps × 1 environments>)
    """

    def __init__(self, capacity: int, *, runs: int | None = None, seed: int | None = None) -> None:
        self.capacity = _checks.integer("capacity", capacity)
        self.runs, self.seed = _checks.optional_integer("runs", runs), _checks.seed(seed)
        require_room(self.capacity, self.runs, 16)
        self._numbers = _checks.run_numbers(seed, self.runs)
        self._added, self._draws = np.zeros((2, len(self._numbers)), np.int64)
        self._columns: dict[str, Array] = {}
        # The latest that the columns were made to hold.
        self._kinds: Kinds = {}

    @property
    def size(self) -> Any:
        """The steps that each run has in it: `[R]`."""
        sizes = np.minimum(self._added, self.capacity)
        return sizes if self.runs else sizes[0]

    def add(self, batch: Batch) -> None:
        """Adds the batch's valid steps, in place of the oldest."""
        _fitting.require_batch(batch)
        if batch.runs != self.runs:
            raise ValueError(f"batch must have runs={self.runs}, as the buffer has, got {batch!r}")
        if batch.next_obs is None:
            raise ValueError("a replay buffer needs the batch's next_obs, and it has none")
        given = {name: a for name in _KEPT if (a := getattr(batch, name)) is not None}
        axes, capacity = batch.valid.ndim, self.capacity
        kinds = {name: (array.shape[axes:], array.dtype) for name, array in given.items()}
        if kinds != self._kinds:
            self._make_room(kinds)
        for run, added in enumerate(self._added.tolist()):
            valid = batch.valid[run] if self.runs else batch.valid
            count = int(np.count_nonzero(valid))
            self._added[run] = added + count
            kept = min(count, capacity)
            start = (added + count - kept) % capacity
            fits = min(kept, capacity - start)
            for name, array in given.items():
                column, steps = self._columns[name], array[run] if self.runs else array
                steps = (
                    steps[valid] if count < valid.size else steps.reshape(count, *kinds[name][0])
                )
                column[run, start : start + fits] = steps[count - kept : count - kept + fits]
                if fits < kept:
                    column[run, : kept - fits] = steps[fits - kept :]

    def sample(self, steps: int, *, only: ArrayLike = True) -> Batch:
        """That many of each run's steps, drawn with replacement, as a batch with N = 1.

        A run that is false in `only`, which is `[R]`, draws nothing and has no valid step. Neither
        has one whose buffer is empty.
        """
        steps, sizes = _checks.integer("steps", steps), np.minimum(self._added, self.capacity)
        chosen = sizes > 0
        if only is not True:
            chosen &= _checks.per_run("only", _checks.reals("only", only), self.runs, 0, 1) > 0
        if not sizes[fullest := sizes.argmax()]:
            raise ValueError("the buffer has no steps to sample: add a batch first")
        each = sum(column.nbytes for column in self._columns.values()) / len(sizes) / self.capacity
        _memory.require(len(sizes) * steps * (each + 16), f"a sample of steps={steps:,}")
        rows = np.empty((len(sizes), steps), np.int64)
        for run, draws in enumerate(self._draws.tolist()):
            if chosen[run]:
                key = (6, int(self._numbers[run]), draws)
                rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))
                rows[run] = rng.integers(start := run * self.capacity, start + sizes[run], steps)
            else:
                # Padding is a step of a run that has one, so that any function can take it.
                rows[run] = fullest * self.capacity
        self._draws += chosen
        rows = rows[..., None] if self.runs else rows.T
        fields: dict[str, Any] = dict.fromkeys(_KEPT) | {
            name: column.reshape(-1, *column.shape[2:]).take(rows, axis=0)
            for name, column in self._columns.items()
        }
        return Batch._trusted(
            **fields,
            truncated=~fields["terminated"],
            log_probs=None,
            valid=chosen.repeat(steps).reshape(rows.shape),
            start_steps=np.zeros((*rows.shape[:-2], 1, 1), np.int64),
            whole_episodes=False,
        )

    def _make_room(self, kinds: Kinds) -> None:
        """Makes the columns, or widens their dtypes if these steps need it."""
        held = {name: column.shape[2:] for name, column in self._columns.items()}
        if held and held != (shapes := {name: shape for name, (shape, _) in kinds.items()}):
            raise ValueError(f"the buffer's steps have the shapes {held}, got a batch of {shapes}")
        each = sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in kinds.values())
        require_room(self.capacity, self.runs, each)
        for name, (shape, dtype) in kinds.items():
            if not held:
                self._columns[name] = np.zeros((len(self._added), self.capacity, *shape), dtype)
            column = self._columns[name]
            self._columns[name] = column.astype(np.promote_types(column.dtype, dtype), copy=False)
        self._kinds = kinds

    def _state_of(self, run: int | None) -> State:
        runs, which = _stateful.chosen(self.runs, run)
        filled = self._added[which].max()
        return {
            "capacity": self.capacity,
            "runs": runs,
            "seed": self.seed,
            "numbers": self._numbers[which],
            "added": self._added[which],
            "draws": self._draws[which],
            "columns": {name: column[which, :filled] for name, column in self._columns.items()},
        }

    def __setstate__(self, state: State) -> None:
        ReplayBuffer.__init__(self, state["capacity"], runs=state["runs"], seed=state["seed"])
        count, columns = len(self._numbers), state["columns"]
        self._numbers = _stateful.array(state, "numbers", np.uint64, count)
        for name, counts in (("added", self._added), ("draws", self._draws)):
            counts[:] = _checks.within(
                name, _stateful.array(state, name, np.int64, count), 0, 2**60
            )
        self._make_room({name: (each.shape[2:], each.dtype) for name, each in columns.items()})
        for name, column in self._columns.items():
            column[:, : self._added.max()] = columns[name]

    def __repr__(self) -> str:
        return f"<ReplayBuffer with {np.max(self.size):,} of {self.capacity:,} steps>"


def require_room(capacity: int, runs: int | None, each: int) -> None:
    """Raises MemoryError if that many steps of `each` bytes cannot fit in memory."""
    what = f"a buffer of {capacity:,} steps for each of {runs or 1:,} runs"
    _memory.require(capacity * (runs or 1) * each, what)
