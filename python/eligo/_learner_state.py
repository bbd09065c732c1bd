"""A learner's whole state, and how a learner is made again from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from eligo import _checks, _encoding, _memory, _stateful
from eligo._stateful import State

if TYPE_CHECKING:
    from eligo.learner import Learner

# The attributes that the constructors make again from a state. The others are saved as they are.
_REMADE = frozenset(
    """actor critic history num_envs batch_steps batch_episodes _algorithm _automatic _backup
    _by_episodes _continuing _copies _core _critic_features _discount_gradient _encoding
    _evaluations _exploration _features _given_threads _in_chunk _interrupts _learning _lock _n_step
    _numbers _optimizer _reported _runs _seed _settings _shaped _sizes _supply _task _threads
    """.split()  # noqa: SIM905
)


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
        "attributes": {
            name: None if name in agent.not_saved else value
            for name, value in vars(agent).items()
            if name not in _REMADE
        },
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
    base: Any = next(cls for cls in type(agent).__mro__ if "_remakes" in vars(cls))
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
        private = name.startswith("_") and hasattr(base, name)
        _stateful.require(name not in _REMADE and not private, f"attribute {name!r}")
    vars(agent).update(state["attributes"])


def _between_episodes(fields: State, unused: State) -> State:
    """A core's state with the environments of an unused one, which are about to start."""
    own = (".environment.", ".between_episodes")
    kept = {name: value for name, value in fields.items() if not any(x in name for x in own)}
    return kept | {name: value for name, value in unused.items() if any(x in name for x in own)}
