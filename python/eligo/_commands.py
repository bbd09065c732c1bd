"""What `eligo train`, `evaluate` and `sweep` do. Each returns its report, for `--json`."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import eligo
from eligo import (
    _atomic,
    _checks,
    _drawing,
    _interrupts,
    _options,
    _recording,
    _scores,
    _statistics,
    _tables,
)
from eligo._chart import chart
from eligo._task import Task

Report: TypeAlias = dict[str, Any]


def train(arguments: Namespace) -> Report:
    steps = _checks.integer("--steps", arguments.steps)
    _check_outputs(arguments, "plot", "csv", "save", keep=arguments.resume)
    with contextlib.closing(_resumed(arguments) if arguments.resume else _new(arguments)) as agent:
        if not agent._continuing:
            agent._task.require_an_end("train without --average-reward")
        _say(arguments, agent)
        history, before, start = agent.history, np.sum(agent.history.steps), time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=eligo.DivergenceWarning):
                agent.learn(steps, progress=sys.stderr.isatty())
            seconds = time.perf_counter() - start
        except BaseException:
            if np.sum(history.steps) > before:
                _save(agent, arguments.save)
            raise
        _save(agent, arguments.save)
        if arguments.csv:
            history.to_csv(arguments.csv)
        if not (end := history._end("steps")):
            raise ValueError(f"--steps must be at least num_envs={agent._copies}, got {steps}")
        _plot(arguments.plot, history.plot)
        columns = max(20, min(shutil.get_terminal_size().columns, 100) - 12)
        _say(arguments, f"\n{chart(history._counted_curves(columns)[1].mean(axis=0), end)}\n")
        report = _score(arguments, agent, episodes=100)
    total = int(np.sum(history.steps) - before)
    where = "native" if agent.native else "environment in Python"
    speed = f"{total / seconds:,.0f} steps/s  ({total:,} steps in {seconds:.2f} s, {where})"
    _say(arguments, f"Speed   {speed}")
    curve = history._counted_curves(_scores.POINTS)[1].mean(axis=0).tolist()
    return report | {"curve": curve, "seconds": seconds, "steps_per_second": total / seconds}


def evaluate(arguments: Namespace) -> Report:
    _check_outputs(arguments, "gif", keep=arguments.file)
    episodes = _checks.integer("--episodes", arguments.episodes)
    most_steps = _checks.integer("--gif-steps", arguments.gif_steps)
    with contextlib.closing(_load(arguments.file, arguments)) as whole:
        agent = whole
        if arguments.run is not None:
            run = _checks.integer("--run", arguments.run, 0, (whole.runs or 1) - 1)
            agent = whole[run] if whole.runs else whole
        _say(arguments, agent)
        how = {"deterministic": arguments.deterministic, "seed": arguments.seed}
        report = _score(arguments, agent, episodes, **how)
        if arguments.gif:
            single, path = agent[0] if agent.runs else agent, Path(arguments.gif).resolve()
            report["gif"] = shown = _recording.record(single, path, most_steps, **how)
            episode = f"{shown['steps']:,} steps, return {shown['return']:.5g}"
            _say(arguments, f"GIF     {arguments.gif}  ({episode})")
    return report


def sweep(arguments: Namespace) -> Report:
    _check_outputs(arguments, "plot", "csv", folder=arguments.path)
    grid, settings = _options.grid(arguments), _options.given_settings(arguments)
    learner = _options.learner(arguments, *grid, *settings)
    if keywords := _options.env_kwargs(arguments):
        settings["env_kwargs"] = keywords
    with contextlib.ExitStack() as stack:
        executor = None
        if arguments.processes is not None:
            count = _checks.integer("--processes", arguments.processes, 1, _checks.MOST_THREADS)
            executor = stack.enter_context(_pool(count))
        result = eligo.sweep(
            learner,
            arguments.env,
            grid,
            steps=_checks.integer("--steps", arguments.steps),
            runs=30 if arguments.runs is None else arguments.runs,
            seed=arguments.seed,
            score=arguments.score,
            executor=executor,
            path=arguments.path,
            threads=arguments.threads,
            **settings,
        )
    if arguments.csv:
        result.to_csv(arguments.csv)
    _plot(arguments.plot, result.plot)
    _say(arguments, result)
    return result.to_dict()


@contextlib.contextmanager
def _pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """Its workers end at once after an exception, or with this process, however that ends."""
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ours:
        pool = ProcessPoolExecutor(count, context, _serve_while_open, (theirs,))
        try:
            yield pool
        except BaseException:
            # Before Python 3.12, a pool that breaks while it holds cancelled parts prints an error.
            # A second shutdown, as by `with`, could undo this one before it has dropped them.
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown()


def _serve_while_open(pipe: Connection) -> None:
    def watch() -> None:
        pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _say(arguments: Namespace, text: object) -> None:
    if not arguments.json:
        show(text)


def show(text: object) -> None:
    """Prints. The work goes on if the reader has left, as `head` does."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _check_outputs(
    arguments: Namespace, *options: str, keep: str | None = None, folder: str | None = None
) -> None:
    """Finds now what would otherwise fail after the work. Only `--save` may replace `keep`. The
    work makes `folder`."""
    taken = {Path(keep).resolve()} if keep else set()
    made = [Path(folder).resolve(), *Path(folder).resolve().parents] if folder else []
    outputs: set[Path] = set()
    for option in options:
        if (given := vars(arguments)[option]) is None:
            continue
        path = Path(given).resolve()
        if path in made:
            raise ValueError(f"--{option} must be a file, but --path makes {given!r} a folder")
        if path.parent.exists() or path.parent not in made:
            path = _atomic.writable(f"--{option}", given)
        if path in outputs or (path in taken and option != "save"):
            raise ValueError(f"--{option} must be a file of its own, got {given!r} twice")
        outputs.add(path)
        if option == "plot":
            formats = _drawing.figure().canvas.get_supported_filetypes()
            if Path(given).suffix[1:].lower() not in formats:
                raise ValueError(f"--plot must end in one of {', '.join(formats)}, got {given!r}")


def _new(arguments: Namespace) -> eligo.Learner:
    if arguments.env is None:
        raise ValueError("train needs a Gymnasium id, such as CartPole-v1, or --resume FILE")
    settings, keywords = _options.given_settings(arguments), _options.env_kwargs(arguments)
    learner, runs = _options.learner(arguments, *settings), arguments.runs
    if runs is None:
        task = Task(arguments.env, keywords)
        task.first.close()
        runs = 30 if task.twin else 3
    settings |= {"runs": runs, "seed": arguments.seed, "threads": arguments.threads}
    return learner(arguments.env, env_kwargs=keywords, **settings)


def _resumed(arguments: Namespace) -> eligo.Learner:
    fixed = [name for name in ("learner", "runs", "seed") if vars(arguments)[name] is not None]
    if fixed := [*fixed, *_options.given_settings(arguments)]:
        raise ValueError(
            f"--resume goes on with the settings that were saved, so {_options.flag(fixed[0])} "
            "cannot be given"
        )
    return _load(arguments.resume, arguments)


def _load(path: str, arguments: Namespace) -> eligo.Learner:
    """Its errors name this command's options, in place of the arguments of `load`."""
    try:
        return _load_with_env(path, arguments)
    except ValueError as error:
        option = "--env MODULE:ID" if arguments.command is evaluate else "MODULE:ID before --resume"
        text = str(error).replace("as env= when loading", f"as {option}")
        raise ValueError(text.replace("in env_kwargs= when loading", "as --env-kwarg")) from error


def _load_with_env(path: str, arguments: Namespace) -> eligo.Learner:
    agent = eligo.load(
        path,
        arguments.env,
        env_kwargs=_options.env_kwargs(arguments) or None,
        threads=arguments.threads,
        max_bytes=arguments.max_bytes,
    )
    agent._task.require_env()
    return agent


def _save(agent: eligo.Learner, path: str | None) -> None:
    if path is not None:
        with _interrupts.deferrable() as deferral, deferral:
            agent.save(path)
            print(f"Saved {np.max(agent.history.steps):,} steps to {path}", file=sys.stderr)


def _plot(path: str | None, draw: Callable[[Any], object]) -> None:
    if path is not None:
        figure = _drawing.figure()
        draw(figure.subplots())
        with _atomic.replacing(_atomic.writable("--plot", path)) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150)


def _score(arguments: Namespace, agent: eligo.Learner, episodes: int, **how: Any) -> Report:
    history, runs = agent.history, agent.runs or 1
    scores = np.atleast_2d(agent.evaluate(episodes, **how)).mean(axis=1)
    if np.isnan(scores).any() and history._end("steps"):
        # A run with no policy left to play counts as its worst.
        scores = np.where(np.isnan(scores), np.atleast_2d(history.curve()).min(axis=1), scores)
    scores = _scores.or_lowest(scores, history._unscored())
    mean = _statistics.mean(scores)
    shown, span = _tables.mean_and_interval(mean)
    ends = None if np.isnan(mean.low) else [mean.low, mean.high]
    interval = f"95% interval {span}; " if ends else ""
    sample = f"{runs} runs" if runs > 1 else "1 run"
    trials = "trials, in reward per step" if agent._continuing else "episodes"
    _say(arguments, f"Score   {shown}  ({interval}{sample} x {episodes} {trials})")
    solved = None
    if (threshold := spec.reward_threshold if (spec := agent.env_spec) else None) is not None:
        solved = int(np.sum(scores >= threshold))
        _say(arguments, f"Solved  {solved} of {sample} reach {threshold:g}")
    if lost := int(np.sum(history.diverged)):
        _say(arguments, f"{lost} of {sample} diverged, and count in these figures")
    return {
        "learner": repr(agent),
        "env": agent._task.name,
        "seed": agent.seed,
        "runs": runs,
        "steps": np.atleast_1d(history.steps).tolist(),
        "diverged": np.atleast_1d(history.diverged).tolist(),
        "score": mean.value,
        "interval": ends,
        "scores": scores.tolist(),
        "threshold": threshold,
        "solved": solved,
    }
