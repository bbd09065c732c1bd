"""Saves a learner to a file, and loads it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import eligo
from eligo import _archive, _atomic, _checks, _learner_state, _memory, _stateful, _tree
from eligo._saved_task import SavedTask
from eligo._task import EnvLike
from eligo.learner import Learner

# Unless told otherwise, loading may allocate this much, plus so many times the file's size.
_BASE_BYTES, _TIMES_THE_FILE = 2**31, 16
_ALTERED = "has been altered"
_LEARNERS: dict[str, type[Learner]] = {
    f"eligo.{cls.__name__}": cls
    for cls in (
        *(eligo.ActorCritic, eligo.AllActions, eligo.Reinforce, eligo.Sarsa, eligo.QLearning),
        *(eligo.BatchActorCritic, eligo.BatchReinforce, eligo.PPO, eligo.QProp, eligo.DQN),
    )
}


def save(agent: Learner, path: str | os.PathLike[str]) -> None:
    target, packer = _atomic.writable("path", path), _tree.Packer(agent)
    with agent._lock:
        try:
            state = packer.pack(agent._state_of(None))
        except _tree.Unsaveable as error:
            part, name, *_ = *error.path[::-1], ""
            remedy = f": name it in {type(agent).__name__}.not_saved, or keep it as plain data"
            raise TypeError(
                f"a file cannot hold {error}, which is in this learner's "
                + (f"attribute {name!r}{remedy}" if part == "attributes" else name or part)
            ) from None
        header = {"eligo": eligo.__version__, "learner": _name(type(agent)), "state": state}
        _archive.write(target, header, packer.arrays)


def load(
    wanted: type[Learner],
    path: str | os.PathLike[str],
    env: EnvLike | None,
    env_kwargs: Mapping[str, Any] | None,
    threads: int | None,
    max_bytes: int | None,
) -> Any:
    path, most = _checks.path("path", path), _checks.optional_integer("max_bytes", max_bytes)
    threads = None if threads is None else _checks.threads(threads)
    with path.open("rb") as file:
        budget = _memory.Budget(most or _BASE_BYTES + _TIMES_THE_FILE * path.stat().st_size)
        with _reading(path, budget):
            header, arrays = _archive.read(file)
    with _reading(path, budget):
        agent = object.__new__(_class_of(header["learner"], wanted))
        state = _tree.Unpacker(agent, arrays).unpack(header["state"])
        saved, runs = state["task"], _checks.optional_integer("runs", state["runs"])
        _stateful.require(isinstance(saved, SavedTask), "task")
        copies = (runs or 1) * _checks.integer("num_envs", state["arguments"].get("num_envs", 1))
    del arrays
    fault = _ALTERED
    if env is not None or env_kwargs is not None:
        state["task"], fault = saved.on(env, env_kwargs, copies), f"does not suit env, or {fault}"
    state["threads"] = threads or state.get("threads")
    with _reading(path, budget, fault):
        _learner_state.restore(agent, state, same_env=state["task"].form == saved.form)
    return agent


def _name(cls: type[Learner]) -> str:
    return f"eligo.{cls.__name__}" if cls in _LEARNERS.values() else cls.__name__


def _class_of(name: str, wanted: type[Learner]) -> type[Learner]:
    """A file picks among eligo's own classes, and the one that the caller has named."""
    found = _LEARNERS.get(name, wanted)
    if _name(found) != name or not issubclass(found, wanted):
        raise _archive.Refusal(f"holds a {name:.80}: open it with {name:.80}.load")
    return found


@contextlib.contextmanager
def _reading(
    path: os.PathLike[str], budget: _memory.Budget, fault: str = _ALTERED
) -> Iterator[None]:
    name = repr(os.fspath(path))
    try:
        with budget:
            yield
    except _archive.Refusal as error:
        raise ValueError(f"{name} {error}") from None
    except _memory.OverBudget:
        raise ValueError(
            f"{name} asks for more memory than max_bytes={budget.limit:,}: "
            "if you trust it, load it with a larger max_bytes"
        ) from None
    except MemoryError:
        raise
    # A wrong value can come to light as any exception, in zipfile or in a constructor.
    except Exception as error:
        detail = " ".join(a if isinstance(a, str) else _checks.show(a) for a in error.args)
        raise ValueError(f"{name} {fault}: {type(error).__name__}: {detail:.400}") from error
