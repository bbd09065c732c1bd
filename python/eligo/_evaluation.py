"""Plays a learner's policy without learning, on copies of its environment."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import numpy as np

from eligo import _checks, _chunks, _memory, _task
from eligo._checks import Floats

if TYPE_CHECKING:
    from eligo.learner import Learner

# In a continuing task, the steps that stand for an episode.
_TRIAL_STEPS = 10_000


def evaluate(
    agent: Learner, episodes: int, steps: int | None, deterministic: bool, seed: int | None
) -> Floats:
    episodes = _checks.integer("episodes", episodes)
    steps = _checks.optional_integer("steps", steps)
    deterministic = _checks.switch("deterministic", deterministic)
    task, runs = agent._task, agent._runs
    shape, one_trial = (runs or 1, 1 if steps else episodes), steps is not None
    task.require_env()
    if agent._continuing:
        steps = steps or _TRIAL_STEPS
    elif steps is None:
        task.require_an_end("evaluate(episodes)")
    _memory.require(8 * shape[0] * shape[1], f"the returns of episodes={episodes:,}")
    key, totals, kernels = _key(agent, seed), np.empty(shape), agent._encoding.kernels
    with contextlib.closing(_task.Supply(task)) as supply, agent._lock:
        evaluation = kernels.Evaluation(
            task.for_core(kernels, agent._encoding.inputs, supply),
            agent.actor._function,
            agent.actor._kind,
            steps,
            deterministic,
            (key, agent._numbers),
            agent._threads,
            totals,
        )
        _chunks.drive(evaluation.work, agent._threads)
    _task.require_ends([run] if (run := evaluation.endless_run()) >= 0 else [], runs)
    scores = (totals[:, 0] if one_trial else totals) / (steps or 1)
    return scores if runs else scores[0]


def _key(agent: Learner, seed: int | None) -> int:
    """With no seed, the next of those that follow from the learner's."""
    if seed is not None:
        return _checks.key(_checks.seed(seed), 3)
    with agent._lock:
        agent._evaluations += 1
        return _checks.key(agent._seed, 2, agent._evaluations - 1)
