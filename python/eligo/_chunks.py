"""Cuts long work in the core into chunks, between which Python notices Ctrl-C."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

_CHUNK_SECONDS = 0.03
_WORTH_THREADS_SECONDS = 0.0005


def drive(
    work: Callable[[int, int], bool], threads: int, between: Callable[[], None] | None = None
) -> None:
    """Calls `work(ticks, threads)` until it returns False. The cuts change no result."""
    ticks, used = 1, 1
    while True:
        start = perf_counter()
        if not work(ticks, used):
            return
        seconds = max(perf_counter() - start, 1e-7)
        growth = min(_CHUNK_SECONDS / seconds, 16)
        ticks = max(1, min(int(ticks * growth), 2**40))
        if seconds * max(growth, 1) > _WORTH_THREADS_SECONDS:
            used = threads
        if between:
            between()
