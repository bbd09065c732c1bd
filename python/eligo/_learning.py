"""One call of `learn`: its limits, its callback, its bar, and what it reports at the end."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from eligo import _checks, _chunks, _progress, _task
from eligo._fitting import DivergenceWarning
from eligo._progress import Progress

if TYPE_CHECKING:
    from eligo.learner import Learner

Limits: TypeAlias = tuple[int | None, int | None, float | None]
"""The steps and the episodes since the call began, and the target, at which a run stops."""


def learn(
    agent: Learner,
    steps: int | None,
    episodes: int | None,
    target: float | None,
    callback: Callable[[Any], object] | None,
    callback_every: int | None,
    progress: bool | None,
) -> None:
    steps = _checks.optional_integer("steps", steps, 0)
    episodes = _checks.optional_integer("episodes", episodes, 0)
    target = None if target is None else _checks.real("target", target)
    if steps is None and episodes is None and target is None:
        raise ValueError("learn needs steps, episodes or target, such as learn(steps=100_000)")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {_checks.show(callback)}")
    if callback is None and callback_every is not None:
        raise ValueError(f"callback_every={callback_every} needs a callback")
    every = _checks.optional_integer("callback_every", callback_every)
    agent._task.require_env()
    if steps is None and not agent._continuing:
        agent._task.require_an_end("learn without steps")
    shown = _progress.has_audience() if progress is None else _checks.switch("progress", progress)

    limits, bar = (steps, episodes, target), None
    agent._lock.begin_learning()
    try:
        with agent._lock:
            agent._core.start()
            if shown:
                bar = Progress(agent._core, *_measure(limits), at_once=bool(progress))
        if callback is None:
            agent._work(limits, bar)
        else:
            _work_and_call(agent, limits, bar, callback, every)
    finally:
        agent._lock.end_learning()
        if bar:
            bar.close()
    _report_divergence(agent, steps)
    _task.require_ends(agent._core.endless().nonzero()[0].tolist(), agent._runs)


def work(agent: Learner, limits: Limits, bar: Progress | None) -> None:
    _chunks.drive(partial(_chunk, agent, limits), agent._threads, bar.refresh if bar else None)
    if bar:
        bar.refresh()


def _chunk(agent: Learner, limits: Limits, ticks: int, threads: int) -> bool:
    with agent._lock:
        try:
            agent._in_chunk = True
            return agent._advance(limits, ticks, threads)
        finally:
            agent._in_chunk = False


def _measure(limits: Limits) -> tuple[str, int | None]:
    """What the bar and the callback count, and how many of those the call is for."""
    steps, episodes, _ = limits
    return ("episodes", episodes) if steps is None and episodes is not None else ("steps", steps)


def _work_and_call(
    agent: Learner,
    limits: Limits,
    bar: Progress | None,
    callback: Callable[[Any], object],
    every: int | None,
) -> None:
    (unit, total), (_, episodes, target) = _measure(limits), limits
    by_steps = unit == "steps"
    every = every or (10_000 if total is None else max(1, total // 100))
    every = max(every, agent._copies) if by_steps else every
    count, done = agent._core.steps if by_steps else agent._core.episodes, 0
    start = count()
    while done != total:
        before = count()
        done = done + every if total is None else min(done + every, total)
        agent._work((done, episodes, target) if by_steps else (None, done, target), bar)
        if (count() == before).all():
            # Several environments may already have ended more episodes than this.
            if (before - start >= done).any():
                continue
            return
        answer = callback(agent)
        if isinstance(answer, bool | np.bool_) and not answer:
            return


def _report_divergence(agent: Learner, steps: int | None) -> None:
    diverged = agent._core.diverged()
    count = int(np.count_nonzero(diverged))
    if count == len(diverged) and steps:
        due = max(agent.history._steps_due, int(agent._core.steps_at_start().max()))
        agent.history._steps_due = (due + steps) // agent._copies * agent._copies
    if count > agent._reported:
        agent._reported = count
        runs = _checks.show(np.flatnonzero(diverged).tolist())
        who = f"{count} of {agent._runs} runs, {runs}," if agent._runs else "the run"
        message = f"{who} diverged and stopped: try smaller step sizes, or smaller rewards"
        warnings.warn(message, DivergenceWarning, stacklevel=4)
