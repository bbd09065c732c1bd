"""Trying every combination of some settings."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

import eligo
from eligo import _checks, _memory, _parts, _progress, _scores, _tables, _task
from eligo._folder import Folder
from eligo._grid import Grid
from eligo._parts import Indices, Part, Plan
from eligo._scores import Records, Score
from eligo._task import EnvLike
from eligo.learner import Learner
from eligo.sweep_result import SweepResult, best_cell

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The runs in a part, for each thread. Both fill the widest lanes. Larger parts spend less on making
# learners, and smaller ones spread over more workers.
_RUNS_HERE, _RUNS_ON_A_WORKER = 32, 16
# An environment written in Python gains nothing from lanes or threads.
_RUNS_IN_PYTHON = 4
# The purpose of the fresh seed, as `_checks.key` takes it.
_FRESH = 100


def sweep(
    learner: type[Learner],
    env: EnvLike,
    grid: Mapping[str, Any],
    *,
    steps: int,
    runs: int = 30,
    seed: int | None = None,
    score: Score = "area",
    executor: Executor | None = None,
    path: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    part_runs: int | None = None,
    **settings: Any,
) -> SweepResult:
    """Scores each cell of a grid of settings, and then the best cell again on a fresh seed.

    A cell holds the very runs of `learner(env, runs=runs, seed=seed, **cell, **settings)`.

    Args:
        learner: A class, such as `ActorCritic` or a subclass of `BatchLearner`.
        env: As for a learner, but not a single `gymnasium.Env`.
        grid: For each setting, the values to try.
        steps: The steps of each run.
        runs: The runs of each cell.
        seed: Left out, it is the one kept in `path`, or else one is drawn.
        score: "area" is the mean of a run's curve by steps, and "final" of its last tenth.
        executor: Any `concurrent.futures.Executor`, such as a Dask client's `get_executor()`.
        path: A folder. Finished parts are kept there, and skipped next time.
        progress: Whether to show a bar. By default, a long sweep shows one on a terminal or in a
            notebook.
        threads: For each part. The default is every core, or 1 with an `executor`.
        part_runs: The most runs in a part, where cells can be divided. It changes no result.
        settings: These go to the learner.

    >>> grid = {"actor_lr": [0.0001, 0.01], "lam": [0, 0.5, 0.9]}
    >>> result = sweep(eligo.ActorCritic, "CartPole-v1", grid, runs=5, steps=2000, seed=0)
    >>> result.scores.shape, list(result.best)
    ((2, 3, 5), ['actor_lr', 'lam'])
    """
    cells = Grid(grid)
    _check_subject(learner, env, cells, settings)
    _check_executor(executor)
    steps, runs = _checks.integer("steps", steps), _checks.integer("runs", runs)
    score, part_runs = _scores.checked(score), _checks.optional_integer("part_runs", part_runs)
    shown = _progress.has_audience() if progress is None else _checks.switch("progress", progress)
    threads = 1 if executor and threads is None else threads
    cores = _checks.threads(threads)
    _memory.require((64 * runs + 256) * cells.size, f"a grid of {cells.size:,} cells, runs={runs},")

    # A worker has not seen this process's calls of gymnasium.register.
    source = _spec(env)
    folder = None
    if path is not None:
        identity: dict[str, object] = {"learner": learner, "env": source, "grid": cells.names}
        identity |= {f"grid[{name!r}]": values for name, values in cells.values.items()}
        identity |= {"runs": runs, "steps": steps, "score": score, **settings}
        folder = Folder(path, identity | {"eligo's version": eligo.__version__}, seed)
    seed = folder.seed if folder else _checks.seed(seed)
    if threads is not None and "threads" in _parts.keywords(learner):
        settings["threads"] = threads
    plan = Plan(learner, source, cells, settings, runs, steps, score)

    # A wrong setting in any cell is found now, and not hours from now.
    groups, native = plan.groups(range(cells.size)), True
    for trial in (each for group in groups for each in plan.trials(group, seed, _RUNS_ON_A_WORKER)):
        with trial.make() as agent:
            native &= agent.native
            name, unit = agent._task.name, agent.history._unit
            spec = agent._task.first.unwrapped.spec
            if steps < agent._copies:
                raise ValueError(f"steps must be at least num_envs={agent._copies}, got {steps}")
    del agent
    if executor and callable(source) and spec and spec.id in gymnasium.registry:
        source = functools.partial(_after_registering, gymnasium.registry[spec.id], source)
        plan = Plan(learner, source, cells, settings, runs, steps, score)
    each_thread = _RUNS_ON_A_WORKER if executor else _RUNS_HERE
    size = part_runs or (each_thread * cores if native else _RUNS_IN_PYTHON)

    main = _Stage("part", plan, seed, folder)
    if folder:
        folder.claim()
    total, fresh_seed = (cells.size + 1) * runs, _checks.key(seed, _FRESH) >> 1
    with (
        _progress.of_sweep(total, main.done, progress) if shown else contextlib.nullcontext() as bar
    ):
        main.finish(groups, size, executor, bar)
        best = best_cell(main.records)
        fresh = _Stage(f"fresh{best}", plan, fresh_seed, folder, main.done)
        fresh.finish([[best]], size, executor, bar)
    return SweepResult(
        f"{_tables.label(learner)} on {_tables.label(name)}",
        cells,
        main.records,
        fresh.records[best].copy(),
        (seed, fresh_seed),
        steps,
        score,
        unit,
    )


class _Stage:
    """The runs of one seed: those that are kept already, and those still to make."""

    def __init__(
        self, name: str, plan: Plan, seed: int, folder: Folder | None, before: int = 0
    ) -> None:
        self._name, self._plan, self._seed, self._folder = name, plan, seed, folder
        self.records = np.zeros((plan.grid.size, plan.runs), _scores.RECORD)
        self._finished = np.zeros(self.records.size, bool)
        self.done = before
        for indices, records in folder.parts(name) if folder else ():
            self._add(indices, records)

    def finish(
        self,
        groups: list[list[int]],
        size: int,
        executor: Executor | None,
        bar: Callable[[float], None] | None,
    ) -> None:
        def report(under_way: float = 0) -> None:
            if bar:
                bar(self.done + under_way)

        def keep(indices: Indices, records: Records) -> None:
            if self._folder:
                self._folder.keep(self._name, indices, records)
            self._add(indices, records)
            report()

        report()
        if executor:
            from eligo import _dispatch

            _dispatch.run(executor, self._parts(groups, size), keep)
        else:
            for indices, part in self._parts(groups, size):
                keep(indices, part.run(report if bar else None))

    def _parts(self, groups: list[list[int]], size: int) -> Iterator[tuple[Indices, Part]]:
        for group in groups:
            yield from self._plan.parts(group, self._seed, self._finished, size)

    def _add(self, indices: Indices, records: Records) -> None:
        self.done += int(np.count_nonzero(~self._finished[indices]))
        self.records.reshape(-1)[indices], self._finished[indices] = records, True


def _spec(env: EnvLike) -> object:
    """What `gymnasium.make` would find for an id, which may name a module or lack a version."""
    if not isinstance(env, str):
        return env
    module, _, name = env.rpartition(":")
    if module:
        importlib.import_module(module)
    with contextlib.suppress(gymnasium.error.Error):  # the learner reports a wrong id
        space, stem, version = parse_env_id(name)
        if version is None:
            name = get_env_id(space, stem, find_highest_version(space, stem))
    return gymnasium.registry.get(name, env)


def _after_registering(spec: EnvSpec, make: Callable[[], Any]) -> Any:
    """Calls a function that makes an environment by an id, which a worker may not know."""
    gymnasium.registry[spec.id] = spec
    return make()


def _check_subject(learner: object, env: object, grid: Grid, settings: Mapping[str, Any]) -> None:
    if not (isinstance(learner, type) and issubclass(learner, Learner)):
        raise TypeError(
            f"learner must be a class, such as eligo.ActorCritic, got {_checks.show(learner)}"
        )
    if _task.is_one_env(env):
        raise ValueError(
            "env is one environment, but a sweep needs many: "
            "pass a function that makes one, such as lambda: gymnasium.make(...)"
        )
    for name in grid.names:
        if name in ("env", "runs", "seed", "steps", "threads"):
            raise ValueError(
                f"grid cannot vary {name}, which all cells share: pass {name}= to sweep"
            )
        if name in settings:
            raise ValueError(f"{name} must be in grid or a keyword of sweep, got it in both")


def _check_executor(executor: object) -> None:
    from concurrent.futures import Executor

    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's "
            f"get_executor(), got {_checks.show(executor)}"
        )
