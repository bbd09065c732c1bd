"""A learner's whole state, and how a learner is made again from it."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from eligo import _checks, _encoding, _memory, _stateful
from eligo._stateful import State

if TYPE_CHECKING:
    from eligo.learner import Learner

# The attributes that every learner's constructor makes again from a state.
_REMADE = frozenset(
    """actor critic history _core _critic_features _encoding _evaluations _features _given_threads
    _held_actor _held_critic _in_chunk _lock _numbers _reported _runs _seed _settings _supply _task
    _threads""".split()  # noqa: SIM905
)


def _base(agent: Learner) -> Any:
    """The class of eligo's whose constructor makes it again."""
    return next(cls for cls in type(agent).__mro__ if "_remakes" in vars(cls))


def is_fixed(agent: Learner, name: str) -> bool:
    """Whether it names an argument of one of eligo's learners that is made. A user's subclass may
    have a use of its own for such an attribute."""
    made = "history" in vars(agent) and type(agent).__module__.startswith("eligo.")
    return made and name in inspect.signature(_base(agent)).parameters


def _is_reserved(base: type, name: str) -> bool:
    return name.startswith("_") and hasattr(base, name)


def _attributes(agent: Learner) -> State:
    """Those that no constructor of eligo's makes again, which are saved as they are."""
    base = _base(agent)
    remade = _REMADE.union(base._remakes)
    own = {name: value for name, value in vars(agent).items() if name not in remade}
    for name in own:
        if _is_reserved(base, name):
            raise TypeError(
                f"this learner's attribute {name!r} hides one of {base.__name__}'s own, so it "
                "cannot be saved or copied: rename it"
            )
    return {name: None if name in agent.not_saved else value for name, value in own.items()}


def describe(agent: Learner, run: int | None) -> State:
    """The caller holds the lock."""
    if agent._in_chunk:
        raise RuntimeError(
            "a learner cannot be saved or copied from within its update or its environment: "
            "do that in a callback of learn"
        )
    runs, which = _stateful.chosen(agent._runs, run)
    critic = {"critic_features": agent._critic_features} if agent._critic_features else {}
    return {
        "task": agent._task,
        "encoding": agent._encoding,
        "runs": runs,
        "seed": agent._seed,
        "numbers": agent._numbers[which],
        "threads": agent._given_threads,
        "arguments": {"features": agent._features, **critic, **agent._arguments(which)},
        "parts": agent._parts(which),
        "core": agent._core.get_state(which.start, runs or 1),
        "history": agent.history._state_of(which),
        "evaluations": agent._evaluations,
        "attributes": _attributes(agent),
    }


def restore(agent: Learner, state: State, same_env: bool) -> None:
    """By way of the constructor of eligo's own class, which checks what it is given."""
    task, encoding, runs = state["task"], state["encoding"], agent._checked_runs(state["runs"])
    _stateful.require(isinstance(encoding, _encoding.Encoding), "encoding")
    _stateful.require(task.observations.space == encoding.observations.space, "encoding")
    # Each block of runs has two states of a CompiledEnv for each of up to 16 lanes.
    copies = (runs or 1) * -(-state["arguments"].get("num_envs", 1) // 4)
    _memory.require(256 * (task.state_size or 0) * copies, "the environments' states")
    numbers = _stateful.array(state, "numbers", np.uint64, runs or 1)
    seed = _checks.NumberedSeed(_checks.seed(state["seed"]), numbers)
    base = _base(agent)
    agent._saved = state
    base.__init__(agent, None, runs=runs, seed=seed, threads=state["threads"], **state["arguments"])
    del agent._saved
    fields = state["core"]
    if not same_env:
        fields = _between_episodes(fields, agent._core.get_state(0, runs or 1))
    agent._core.set_state(0, fields, runs or 1)
    agent._take_parts(state["parts"])
    agent.history._restore(state["history"])
    agent._evaluations = _checks.integer("evaluations", state["evaluations"], 0)
    agent._reported = int(np.count_nonzero(agent._core.diverged()))
    for name in state["attributes"]:
        remade = name in _REMADE or name in base._remakes
        _stateful.require(not remade and not _is_reserved(base, name), f"attribute {name!r}")
    vars(agent).update(state["attributes"])


def _between_episodes(fields: State, unused: State) -> State:
    """A core's state with the environments of an unused one, which are about to start."""
    own = (".environment.", ".between_episodes")
    kept = {name: value for name, value in fields.items() if not any(x in name for x in own)}
    return kept | {name: value for name, value in unused.items() if any(x in name for x in own)}
