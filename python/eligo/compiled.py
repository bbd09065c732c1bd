"""An environment made of plain Python functions, which Numba compiles for the core."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import gymnasium
import numpy as np

from eligo import _checks, _program
from eligo._checks import Floats
from eligo._program import Program

Info = dict[str, Any]


class ResetNeeded(gymnasium.error.ResetNeeded, ValueError):
    """Gymnasium's error for a step before a reset, and a ValueError like eligo's others."""


class CompiledEnv(gymnasium.Env[Any, Any]):
    """A simulator that learners, `Collector` and `make_vec` run compiled, with no Python.

    As a `gymnasium.Env` it runs the same functions uncompiled, and gives the same episodes.

    Args:
        reset: `(state, rng)` fills `state`, a float64 array of zeros.
        step: `(state, action, rng)` changes `state`, and returns `(reward, terminated)`.
        observe: `(state, out)` fills `out`, zeros in the shape of an observation. Without it, the
            state is the observation.
        state_size: The length of `state`, where it differs from that of an observation.
        mask: `(state, out)` sets `out[a]` to True for each action that is allowed.
        params: Numbers and arrays by name. A function with one more argument gets them there, as a
            named tuple. Changing their values compiles nothing again.

    >>> from gymnasium.spaces import Box, Discrete
    >>> def reset(state, rng):
    ...     state[0] = rng.uniform(-0.05, 0.05)
    >>> def step(state, action, rng, params):
    ...     state[0] += params.speed * (action - 1)
    ...     return -1.0, state[0] > 0.9
    >>> spaces = {"observation_space": Box(-2, 2, (1,)), "action_space": Discrete(3)}
    >>> env = CompiledEnv(reset, step, **spaces, params={"speed": 1.0}, max_episode_steps=200)
    >>> obs, info = env.reset(seed=0)
    >>> env.step(2)[1:4]
    (-1.0, True, False)
    """

    def __init__(
        self,
        reset: Callable[..., None],
        step: Callable[..., tuple[float, bool]],
        *,
        observation_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        max_episode_steps: int | None = None,
        state_size: int | None = None,
        observe: Callable[..., None] | None = None,
        mask: Callable[..., None] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> None:
        extra = {"observe": observe, "mask": mask}
        functions = {"reset": reset, "step": step} | {
            k: f for k, f in extra.items() if f is not None
        }
        self.observation_space, self.action_space = observation_space, action_space
        limit, params = _checks.time_limit(max_episode_steps), _checks.keywords("params", params)
        self._begin(Program(functions, observation_space, action_space, state_size, params, limit))

    def _begin(self, program: Program) -> None:
        self._program, self.state = program, np.zeros(program.state_size)
        self._steps: int | None = None

    @property
    def params(self) -> Any:
        """The parameters, as a named tuple."""
        return self._program.params

    @property
    def max_episode_steps(self) -> int | None:
        return self._program.time_limit

    @property
    def fingerprint(self) -> str:
        """A hash of the functions, all that they read, the parameters, spaces and time limit."""
        return self._program.fingerprint

    def replace(self, **changes: object) -> Self:
        """A new environment, with other values for some `params` or for `max_episode_steps`."""
        program = self._program
        if unknown := set(changes) - program.settings.keys():
            raise TypeError(
                f"this CompiledEnv takes max_episode_steps and the params "
                f"{list(self.params._fields)}, got {sorted(unknown)}"
            )
        if changes:
            limit = _checks.time_limit(changes.pop("max_episode_steps", program.time_limit))
            program = program.changed(changes, limit)
        other = copy.deepcopy(self)
        other._np_random = other._np_random_seed = None
        other._begin(program)
        return other

    def compile(self) -> Self:
        """Compiles the functions now. Otherwise that happens when they are first needed."""
        self._program.addresses()
        return self

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        _checks.keywords("options", options)
        super().reset(seed=None if seed is None else _checks.seed(seed))
        obs, _, _, _, info = self._play(np.empty(0), 0)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """A continuous action is clipped to its space."""
        if self._steps is None:
            raise ResetNeeded("call reset before step, and after an exception")
        space, given = self._program.actions, _checks.reals("action", action)
        if given.shape != space.shape:
            raise ValueError(f"action must have shape {space.shape}, got {given.shape}")
        parts = given.ravel().clip(space.low, space.high)
        if space.choices and (parts.round() != given.ravel()).any():
            raise ValueError(f"action must be in {space.space}, got {_checks.show(action)}")
        return self._play(parts, self._steps + 1)

    def _play(self, action: Floats, step: int) -> tuple[Any, float, bool, bool, Info]:
        program, self._steps = self._program, None
        seen, reward, terminated, mask = program.play(self.state, action, self.np_random, step)
        truncated = program.time_limit is not None and step >= program.time_limit
        needed = None if terminated or truncated else mask
        program.require_usable(seen, reward, needed, _program.when(step))
        self._steps, space = step, program.observations
        obs = int(seen[0]) if space.states else seen.astype(space.space.dtype).reshape(space.shape)
        info = {} if mask is None else {"action_mask": mask.astype(np.int8)}
        return obs, reward, terminated, truncated, info
