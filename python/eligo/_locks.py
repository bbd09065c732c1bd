"""The lock on a learner or a function, and what becomes of it in a forked child."""

from __future__ import annotations

import _thread
import os
import weakref
from typing import NoReturn


class Lock(_thread.RLock):  # type: ignore[misc]
    """Held while the core reads or changes what it guards. `with` runs no Python code on it."""

    def __init__(self) -> None:
        self._learning = _thread.allocate_lock()
        self._learning_thread: int | None = None
        _LIVE.add(self)

    def begin_learning(self) -> None:
        """`learn` lets go of the lock between chunks, but only one call may be under way."""
        if not self._learning.acquire(False):
            raise RuntimeError("this learner is already learning, in a callback or another thread")
        self._learning_thread = _thread.get_ident()

    def end_learning(self) -> None:
        self._learning_thread = None
        self._learning.release()

    def _is_another_threads(self) -> bool:
        if not self.acquire(False):
            return True
        self.release()
        return self._learning.locked() and self._learning_thread != _thread.get_ident()


class _Abandoned(Lock):  # type: ignore[misc]
    """Its thread does not exist in this process, and may have left a step half made."""

    def __enter__(self, *_: object) -> NoReturn:
        raise RuntimeError(
            "another thread was using this learner or function when the process forked, so the "
            "child's copy may be half updated: fork while it is idle, or give the child a "
            "copy.deepcopy that was made before the fork"
        )

    begin_learning = __enter__


_LIVE: weakref.WeakSet[Lock] = weakref.WeakSet()


def _abandon_those_in_use() -> None:
    """Waiting for them before the fork could deadlock, as an environment or a callback that holds
    one may itself be waiting for the thread that forks."""
    for lock in _LIVE:
        if lock._is_another_threads():
            lock.__class__ = _Abandoned


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_those_in_use)
