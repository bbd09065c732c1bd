"""The `eligo` command."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor

import gymnasium
import numpy as np

import eligo
from eligo import _checks, _commands, _interrupts, _options, _simd
from eligo._commands import Report

_MISTAKES = (ValueError, TypeError, MemoryError, ImportError, OSError)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with _interrupts.terminable(), _aside() if arguments.json else contextlib.nullcontext():
            report = arguments.command(arguments)
    except (*_MISTAKES, BrokenExecutor, gymnasium.error.Error) as error:
        print(f"eligo: {error}", file=sys.stderr)
        return 2
    except _interrupts.Terminated:
        print("eligo: terminated", file=sys.stderr)
        return 143
    except KeyboardInterrupt:
        print("eligo: interrupted", file=sys.stderr)
        return 130
    if arguments.json:
        # JSON has no NaN.
        _commands.show(json.dumps(json.loads(json.dumps(report), parse_constant=lambda name: None)))
    return 0


@contextlib.contextmanager
def _aside() -> Iterator[None]:
    """Sends what an environment prints to the standard error, from C and other processes too."""
    with open(os.dup(1), "wb") as output, contextlib.redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield
        finally:
            if sys.__stdout__:
                sys.__stdout__.flush()
            ctypes.CDLL(None).fflush(None)
            os.dup2(output.fileno(), 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="eligo", description=eligo.__doc__)
    parser.add_argument("--version", action="version", version=eligo.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., Report], text: str, usage: str = "") -> argparse.ArgumentParser:
        usage = f"%(prog)s {usage}[options]"
        own = commands.add_parser(command.__name__, help=text, description=text, usage=usage)
        own.add_argument("--json", action="store_true", help="print one JSON object, and no more")
        own.set_defaults(command=command)
        return own

    train = add(_commands.train, "learn a task, and show the score and the curve", "ENV ")
    train.add_argument("env", nargs="?", help="a Gymnasium id, such as CartPole-v1")
    train.add_argument("--runs", type=int, help="default 30, or 3 for a task that runs in Python")
    train.add_argument(
        "--save", metavar="FILE", help="at the end, or after Ctrl-C, SIGTERM or an error"
    )
    train.add_argument("--resume", metavar="FILE", help="take --steps more, from a saved learner")

    evaluate = add(_commands.evaluate, "score a saved learner, or record an episode", "FILE ")
    evaluate.add_argument("file", help="from eligo train --save, or agent.save")
    evaluate.add_argument("--episodes", type=int, default=100, help="per run (default 100)")
    evaluate.add_argument("--deterministic", action="store_true", help="take the likeliest actions")
    evaluate.add_argument("--run", type=int, help="only this one, counted from 0")
    evaluate.add_argument("--seed", type=int, help="default: it follows from the learner's")
    evaluate.add_argument("--gif", metavar="FILE", help="record an episode of --run, or of run 0")
    evaluate.add_argument("--gif-steps", type=int, default=1000, help="at most (default 1000)")
    evaluate.add_argument("--env", help="a Gymnasium id, in place of the one that was saved")

    sweep = add(_commands.sweep, "try every combination of some settings", "ENV --grid NAME=A,B ")
    sweep.add_argument("env", help="a Gymnasium id, such as CartPole-v1")
    sweep.add_argument(
        "--grid", action="append", required=True, metavar="NAME=A,B", help="once for each setting"
    )
    sweep.add_argument("--runs", type=int, help="per cell (default 30)")
    sweep.add_argument("--score", choices=("area", "final"), default="area", help="default area")
    sweep.add_argument("--path", metavar="FOLDER", help="keep finished parts, and skip them later")
    sweep.add_argument("--processes", type=int, help="for a task that runs in Python")

    for own in (train, sweep):
        own.add_argument("--learner", choices=_options.LEARNERS, help="default actor-critic")
        own.add_argument("--steps", type=float, default=300_000, help="per run (default 300000)")
        own.add_argument("--seed", type=int, help="default: a new one, which is printed")
        own.add_argument("--plot", metavar="FILE", help="draw the result: .png, .svg or .pdf")
        own.add_argument("--csv", metavar="FILE", help="a row per episode or, in a sweep, per run")
        _options.add_settings(own)
    for own in (train, evaluate, sweep):
        own.add_argument("--max-episode-steps", type=int, help="default: the task's own time limit")
        own.add_argument(
            "--env-kwarg", action="append", default=[], metavar="NAME=VALUE", help="for the task"
        )
        own.add_argument("--threads", type=int, help="default: every core")
    for own in (train, evaluate):
        own.add_argument("--max-bytes", type=float, help="the memory that loading a file may take")
    add(info, "show versions, instruction set and threads")
    return parser


def info(arguments: argparse.Namespace) -> Report:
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
    if not arguments.json:
        _commands.show("\n".join(f"{name:<17}{value}" for name, value in rows.items()))
    report = {name.lower().replace(" ", "_"): value for name, value in rows.items()}
    return report | {"instruction_set": _simd.instruction_set}
