"""Runs the parts of a sweep on an executor."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from eligo._parts import Indices, Part
from eligo._scores import Records

# An executor does not say how many workers it has. This is enough to keep a large cluster busy.
_MOST_SUBMITTED = 4096


class _Parcel:
    """A part that goes to another process by cloudpickle, whatever the executor itself uses.

    So lambdas and a notebook's classes travel. It is opened inside the task, where a failure is
    that task's exception and does not break the pool.
    """

    def __init__(self, contents: Part | bytes) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        packed = isinstance(self.contents, bytes)
        return _Parcel, (self.contents if packed else cloudpickle.dumps(self.contents),)


def sweep_part(parcel: _Parcel) -> Records:
    part = parcel.contents
    opened: Part = pickle.loads(part) if isinstance(part, bytes) else part
    return opened.run()


def run(
    executor: futures.Executor,
    parts: Iterator[tuple[Indices, Part]],
    keep: Callable[[Indices, Records], None],
) -> None:
    """Calls `keep` as each part finishes. After an error, the parts that wait are cancelled."""
    # A future is dropped once it is kept: Dask would compute it again if its worker died.
    pending: dict[futures.Future[Records], Indices] = {}
    try:
        while True:
            for indices, part in itertools.islice(parts, _MOST_SUBMITTED - len(pending)):
                pending[executor.submit(sweep_part, _Parcel(part))] = indices
            if not pending:
                return
            _keep_some(pending, keep)
    finally:
        for future in pending:
            future.cancel()


def _keep_some(
    pending: dict[futures.Future[Records], Indices], keep: Callable[[Indices, Records], None]
) -> None:
    done = futures.wait(pending, return_when=futures.FIRST_COMPLETED).done
    # Failures come last, so that what finished beside them is not lost.
    for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
        keep(pending.pop(future), future.result())
