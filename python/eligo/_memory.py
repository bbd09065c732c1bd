"""Refuses a request that cannot fit in memory, before any of it is allocated."""

from __future__ import annotations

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


def require(size: float, what: str) -> None:
    """Raises MemoryError if `size` bytes are more than this process could ever have."""
    if size < 2**24:
        return
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = _installed() if cap == resource.RLIM_INFINITY else min(cap, _installed())
    if size > limit:
        raise MemoryError(
            f"{what} would take {min(size, 1e300) / 2**30:.3g} GiB of memory, "
            f"and this process can have {limit / 2**30:.3g} GiB"
        )
