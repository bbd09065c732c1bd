"""The progress bars of `learn` and `sweep`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from eligo._simd import core

if TYPE_CHECKING:
    from tqdm import tqdm

_LONG_SECONDS = 0.5
_REFRESH_SECONDS = 0.1


def has_audience() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def of_sweep(total: int, done: int, progress: bool | None) -> Iterator[Callable[[float], None]]:
    """Gives a function that moves a bar to so many finished runs."""
    from tqdm.auto import tqdm

    delay = 0 if progress else _LONG_SECONDS
    with tqdm(total=total, initial=done, unit=" runs", delay=delay, miniters=0) as bar:

        def move(runs: float) -> None:
            bar.update(int(runs) - bar.n)

        yield move


class Progress:
    """Counts the steps or episodes of the furthest run, and shows the runs' recent return."""

    def __init__(self, runs: core.Runs, unit: str, total: int | None, at_once: bool) -> None:
        self._runs, self._unit, self._total = runs, unit, total
        self._count = runs.steps if unit == "steps" else runs.episodes
        self._start = self._count()
        self._due = perf_counter() + _LONG_SECONDS
        self._bar: tqdm[Any] | None = None
        if at_once:
            self._show()

    def refresh(self) -> None:
        if perf_counter() >= self._due:
            self._show()

    def close(self) -> None:
        if self._bar is not None:
            self._show()
            self._bar.close()

    def _show(self) -> None:
        done = int((self._count() - self._start).max())
        if self._bar is None:
            from tqdm.auto import tqdm  # slow to import, and most calls never need it

            self._bar = tqdm(
                total=self._total,
                initial=done,
                unit=f" {self._unit}",
                unit_scale=True,
                mininterval=0,
            )
        recent = self._runs.recent_returns()
        if np.isfinite(recent).any():
            self._bar.set_postfix_str(f"return {np.nanmean(recent):.4g}", refresh=False)
        self._bar.update(done - self._bar.n)
        self._due = perf_counter() + _REFRESH_SECONDS
