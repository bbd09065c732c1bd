"""Which Gymnasium environments the core has a native twin of."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

_CLASSIC = "gymnasium.envs.classic_control"
# For each entry point, the name of its dynamics and the keywords that they follow.
_DYNAMICS = {
    f"{_CLASSIC}.acrobot:AcrobotEnv": ("Acrobot", ()),
    f"{_CLASSIC}.cartpole:CartPoleEnv": ("CartPole", ("sutton_barto_reward",)),
    f"{_CLASSIC}.continuous_mountain_car:Continuous_MountainCarEnv": (
        "MountainCarContinuous",
        ("goal_velocity",),
    ),
    f"{_CLASSIC}.mountain_car:MountainCarEnv": ("MountainCar", ("goal_velocity",)),
    f"{_CLASSIC}.pendulum:PendulumEnv": ("Pendulum", ("g",)),
    "eligo.book:ShortCorridor": ("ShortCorridor", ()),
}


@dataclass(frozen=True)
class Twin:
    dynamics: str
    arguments: dict[str, float]
    time_limit: int | None


def find(env: gymnasium.Env[Any, Any]) -> Twin | None:
    """The twin of an environment fresh from `gymnasium.make`, if it has one in every respect."""
    spec = env.spec
    if spec is None or spec.additional_wrappers or spec.entry_point not in _DYNAMICS:
        return None
    dynamics, keywords = _DYNAMICS[str(spec.entry_point)]
    arguments = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if env.render_mode == "human" or not set(arguments) <= set(keywords):
        return None
    for name, value in arguments.items():
        if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
            raise ValueError(f"{spec.id}'s {name} must be a finite number, got {value!r}")
    return Twin(dynamics, {k: float(v) for k, v in arguments.items()}, spec.max_episode_steps)
