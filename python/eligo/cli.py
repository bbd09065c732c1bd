"""The `eligo` command."""

from __future__ import annotations

import argparse
import platform
import shutil
import sys
import time
import warnings
from collections.abc import Callable, Sequence

import gymnasium
import numpy as np

import eligo
from eligo import _checks, _simd, _statistics
from eligo._chart import chart
from eligo._task import Task

_LEARNERS: dict[str, Callable[..., eligo.Learner]] = {
    "actor-critic": eligo.ActorCritic,
    "reinforce": eligo.Reinforce,
    "all-actions": eligo.AllActions,
    "batch-actor-critic": eligo.BatchActorCritic,
    "batch-reinforce": eligo.BatchReinforce,
    "ppo": eligo.PPO,
    "q-prop": eligo.QProp,
    "sarsa": eligo.Sarsa,
    "q-learning": eligo.QLearning,
    "dqn": eligo.DQN,
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (ValueError, TypeError, MemoryError, ImportError, gymnasium.error.Error) as error:
        print(f"eligo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("eligo: interrupted", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="eligo", description=eligo.__doc__)
    parser.add_argument("--version", action="version", version=eligo.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    train = commands.add_parser("train", help="learn a task, and show the score and the curve")
    train.add_argument("env", help="a Gymnasium id, such as CartPole-v1")
    train.add_argument("--learner", choices=_LEARNERS, default="actor-critic")
    train.add_argument("--steps", type=float, default=300_000, help="per run (default 300000)")
    train.add_argument("--runs", type=int, help="default 30, or 3 for a task that runs in Python")
    train.add_argument("--max-episode-steps", type=int, help="default: the task's own time limit")
    train.add_argument("--seed", type=int, help="default: a new one, which is printed")
    train.add_argument("--threads", type=int, help="default: every core")
    train.set_defaults(run=_train)
    info = commands.add_parser("info", help="show versions, instruction set and threads")
    info.set_defaults(run=_info)
    return parser


def _train(arguments: argparse.Namespace) -> int:
    steps, runs = _checks.integer("--steps", arguments.steps), arguments.runs
    if runs is None:
        task = Task(arguments.env, None)
        task.first.close()
        runs = 30 if task.twin else 3
    agent = _LEARNERS[arguments.learner](
        arguments.env,
        env_kwargs={"max_episode_steps": arguments.max_episode_steps},
        runs=runs,
        seed=arguments.seed,
        threads=arguments.threads,
    )
    print(agent, flush=True)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=eligo.DivergenceWarning):
        history = agent.learn(steps, progress=sys.stderr.isatty())
    seconds = time.perf_counter() - start
    curves = history.curve(points=max(20, min(shutil.get_terminal_size().columns, 100) - 12))
    print(f"\n{chart(curves.mean(axis=0), steps)}\n", flush=True)

    scores = agent.evaluate(episodes=100).mean(axis=1)
    # A run with no policy left to play counts as its worst.
    scores = np.where(np.isnan(scores), curves.min(axis=1), scores)
    interval = "95% interval {:.5g} to {:.5g}; ".format(*_statistics.interval(scores))
    sample = f"{runs} runs" if runs > 1 else "1 run"
    print(f"Score   {scores.mean():.5g}  ({interval * (runs > 1)}{sample} x 100 episodes)")
    if (threshold := agent.env_spec and agent.env_spec.reward_threshold) is not None:
        print(f"Solved  {np.sum(scores >= threshold)} of {sample} reach {threshold:g}")
    total = int(history.steps.sum())
    where = "native" if agent.native else "environment in Python"
    print(f"Speed   {total / seconds:,.0f} steps/s  ({total:,} steps in {seconds:.2f} s, {where})")
    if lost := int(history.diverged.sum()):
        print(f"{lost} of {sample} diverged, and count in the figures above")
    agent.close()
    return 0


def _info(arguments: argparse.Namespace) -> int:
    builds = ", ".join(_simd.available())
    rows = {
        "eligo": eligo.__version__,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "Gymnasium": gymnasium.__version__,
        "Compiler": _simd.core.compiler,
        "Instruction set": f"{_simd.instruction_set} (this processor runs {builds})",
        "Lanes": f"{_simd.core.float32.lanes} float32, {_simd.core.float64.lanes} float64",
        "Threads": _checks.threads(),
    }
    for name, value in rows.items():
        print(f"{name:<17}{value}")
    return 0
