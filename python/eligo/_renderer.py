"""Draws native environments with Gymnasium's own renderers."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from eligo._simd import core
from eligo._task import Env


class Renderer:
    """Keeps what a picture shows besides the state, and lends all of it to one `model` in turn."""

    def __init__(self, model: Env, num_envs: int, mode: AutoresetMode) -> None:
        self._model, self._mode = model, mode
        self._actions = np.empty(0)
        self._acted, self._ended = np.zeros((2, num_envs), bool)
        # Taxi faces the way of its last move that was drawn.
        self._facing = np.zeros(num_envs, int)

    def note_reset(self, envs: NDArray[Any]) -> None:
        self._acted[envs], self._ended[envs], self._facing[envs] = False, False, 0

    def note_step(self, actions: ArrayLike, ended: NDArray[np.bool_]) -> None:
        before, self._ended, self._actions = self._ended, ended, np.array(actions)
        self._acted[:] = True
        if self._mode != AutoresetMode.DISABLED:
            self.note_reset(
                np.flatnonzero(before if self._mode == AutoresetMode.NEXT_STEP else ended)
            )

    def frames(self, states: core.Vector) -> tuple[Any, ...]:
        self._model.reset()
        return tuple(self._frame(env, states.state(env)) for env in range(len(self._acted)))

    def _frame(self, env: int, state: Any) -> Any:
        model: Any = self._model.unwrapped
        space, action = model.action_space, self._actions[env] if self._acted[env] else None
        if isinstance(model.observation_space, Discrete):
            model.s, model.lastaction = int(state[0]), None if action is None else int(action)
        else:
            model.state = np.array(state)
        if isinstance(space, Box):
            model.last_u = None if action is None else action.clip(space.low, space.high)[0]
        model.taxi_orientation = self._facing[env]
        frame = self._model.render()
        self._facing[env] = model.taxi_orientation
        return frame
