"""Holds Ctrl-C back while an update is half made."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Deferral:
    """Within it, the first Ctrl-C waits until its end. A second one does not."""

    def __init__(self) -> None:
        self.active = self.waiting = False

    def __enter__(self) -> None:
        self.active = True

    def __exit__(self, *exception: object) -> None:
        self.active = False
        if self.waiting:
            self.waiting = False
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def deferrable() -> Iterator[Deferral]:
    """Gives a `Deferral`, which costs next to nothing to enter."""
    deferral, handler = Deferral(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield deferral
        return

    def handle(number: int, frame: FrameType | None) -> None:
        deferral.waiting = deferral.active and not deferral.waiting
        if not deferral.waiting:
            handler(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield deferral
    finally:
        signal.signal(signal.SIGINT, handler)
