"""Refuses a request that cannot fit in memory, before any of it is allocated."""

from __future__ import annotations

import contextvars
import functools
import os
import resource
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _installed() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min(limits + [int(text) for text in texts if text.isdigit()])


class OverBudget(MemoryError):
    """More was asked for than a `Budget` allows."""


class Budget:
    """Within it, all that is required counts toward one limit."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0.0

    def __enter__(self) -> None:
        self._token = _budget.set(self)

    def __exit__(self, *exception: object) -> None:
        _budget.reset(self._token)


_budget: contextvars.ContextVar[Budget | None] = contextvars.ContextVar("budget", default=None)


def require(size: float, what: str) -> None:
    """Raises MemoryError if `size` bytes are more than this process could ever have."""
    if budget := _budget.get():
        budget.used += min(size, 1e300)
        if budget.used > budget.limit:
            raise OverBudget(what)
    if size < 2**24:
        return
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = _installed() if cap == resource.RLIM_INFINITY else min(cap, _installed())
    if size > limit:
        raise MemoryError(
            f"{what} would take {min(size, 1e300) / 2**30:.3g} GiB of memory, "
            f"and this process can have {limit / 2**30:.3g} GiB"
        )
