"""Which Gymnasium environments the core has a native twin of."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from eligo import _checks
from eligo._finite import Outcomes
from eligo._program import Program
from eligo._simd import core


@dataclass(frozen=True)
class Kind:
    dynamics: str
    keywords: tuple[str, ...] = ()
    """Those of the constructor that the twin follows."""
    options: tuple[str, ...] = ()
    """Those of `reset`."""
    first_prob: float | None = None
    """The `info["prob"]` of a reset, for the tasks that report one."""


_CLASSIC, _TOY = "gymnasium.envs.classic_control", "gymnasium.envs.toy_text"
_MODEL = Kind("Finite")
_BOUNDS = ("low", "high")
_LAKE = ("desc", "map_name", "is_slippery", "success_rate", "reward_schedule")
_TAXI = ("is_rainy", "rainy_probability", "fickle_passenger", "fickle_probability")
KINDS = {
    f"{_CLASSIC}.acrobot:AcrobotEnv": Kind("Acrobot", (), _BOUNDS),
    f"{_CLASSIC}.cartpole:CartPoleEnv": Kind("CartPole", ("sutton_barto_reward",), _BOUNDS),
    f"{_CLASSIC}.continuous_mountain_car:Continuous_MountainCarEnv": Kind(
        "MountainCarContinuous", ("goal_velocity",), _BOUNDS
    ),
    f"{_CLASSIC}.mountain_car:MountainCarEnv": Kind("MountainCar", ("goal_velocity",), _BOUNDS),
    f"{_CLASSIC}.pendulum:PendulumEnv": Kind("Pendulum", ("g",), ("x_init", "y_init")),
    f"{_TOY}.cliffwalking:CliffWalkingEnv": Kind("Finite", ("is_slippery",), first_prob=1),
    f"{_TOY}.frozen_lake:FrozenLakeEnv": Kind("Finite", _LAKE, first_prob=1),
    f"{_TOY}.taxi:TaxiEnv": Kind("Finite", _TAXI, first_prob=1.0),
    "eligo.book:AccessControl": Kind("Finite", ("servers", "free_probability")),
    "eligo.book:RandomWalk": Kind("Finite", ("states", "jump")),
    "eligo.book:ShortCorridor": Kind("ShortCorridor"),
}


@dataclass(frozen=True)
class Twin:
    kind: Kind
    values: Mapping[str, float]
    model: core.FiniteModel | None
    time_limit: int | None
    terminates: bool
    """Whether any step can end an episode."""
    program: Program | None = None
    """The functions of a CompiledEnv, which stand in for the core's own dynamics."""
    outcomes: Outcomes | None = None
    """What `model` was made from."""

    def arguments(self, **options: float) -> core.Arguments:
        return core.Arguments({**self.values, **options}, self.model)


def find(env: gymnasium.Env[Any, Any]) -> Twin | str:
    """The twin of an environment fresh from `gymnasium.make`, or else why it has none."""
    spec = env.spec
    if spec is None or spec.entry_point not in KINDS:
        return "its entry point is not one of the native environments"
    kind = KINDS[str(spec.entry_point)]
    given = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if spec.additional_wrappers or env.render_mode == "human":
        return "it has wrappers, or draws to a window"
    if unknown := set(given) - set(kind.keywords):
        return f"it is given {sorted(unknown)}"
    if kind.dynamics != "Finite":
        values = {name: _number(spec.id, name, value) for name, value in given.items()}
        return of_dynamics(kind, values, spec.max_episode_steps)
    if given.get("fickle_passenger"):
        return "with fickle_passenger, its observation is not its whole state"
    if given.get("desc") is None and given.get("map_name", "") is None:
        return "each copy of it draws its own map; pass one as desc"
    outcomes = Outcomes.of_toy_text(env.unwrapped)
    outcomes.require_sound(f"{spec.id} with {given}")
    return of_model(outcomes, spec.max_episode_steps, kind)


def of_dynamics(kind: Kind, values: Mapping[str, float], time_limit: int | None) -> Twin:
    return Twin(kind, values, None, time_limit, kind.dynamics != "Pendulum")


def of_model(outcomes: Outcomes, time_limit: int | None, kind: Kind = _MODEL) -> Twin:
    terminates = bool(outcomes.terminated.any())
    return Twin(kind, {}, outcomes.for_core(), time_limit, terminates, outcomes=outcomes)


def of_program(program: Program) -> Twin:
    return Twin(Kind("Compiled"), {}, None, program.time_limit, True, program)


def action_masks(env: gymnasium.Env[Any, Any]) -> NDArray[np.int8] | None:
    """`[states, actions]`, for a twin that has masks."""
    if not (mask_of := getattr(env.unwrapped, "action_mask", None)):
        return None
    states = range(int(env.observation_space.n))  # type: ignore[attr-defined]
    return np.array([mask_of(state) for state in states])


def _number(env_id: str, name: str, value: Any) -> float:
    is_real = isinstance(value, numbers.Real | np.bool_)
    if not (is_real and (abs(value) < 2**1023 if type(value) is int else math.isfinite(value))):
        raise ValueError(f"{env_id}'s {name} must be a finite number, got {_checks.show(value)}")
    return float(value)
