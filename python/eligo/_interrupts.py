"""Holds Ctrl-C, or a SIGTERM that has a handler, back while an update is half made."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

Handler = Callable[[int, FrameType | None], object]


class Terminated(KeyboardInterrupt):
    """A command has been sent SIGTERM."""


class Deferral:
    """Within it, the first signal waits until its end. A second one does not."""

    def __init__(self) -> None:
        self.active, self.waiting = False, 0

    def __enter__(self) -> None:
        self.active = True

    def __exit__(self, *exception: object) -> None:
        self.active = False
        if number := self.waiting:
            self.waiting = 0
            signal.raise_signal(number)


@contextlib.contextmanager
def deferrable() -> Iterator[Deferral]:
    """Gives a `Deferral`, which costs next to nothing to enter."""
    deferral = Deferral()
    handlers: dict[int, Handler] = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if callable(handler := signal.getsignal(number))
    }

    def handle(number: int, frame: FrameType | None) -> None:
        deferral.waiting = number if deferral.active and not deferral.waiting else 0
        if not deferral.waiting:
            handlers[number](number, frame)

    with _handling(handlers, handle):
        yield deferral


def terminable() -> contextlib.AbstractContextManager[None]:
    """Within it, SIGTERM raises `Terminated`."""

    def handle(number: int, frame: FrameType | None) -> None:
        raise Terminated

    return _handling([signal.SIGTERM], handle)


@contextlib.contextmanager
def _handling(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in numbers if is_main}
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
