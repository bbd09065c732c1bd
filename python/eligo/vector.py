"""The native environments as Gymnasium vector environments."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _memory, _task, _twins
from eligo._renderer import Renderer
from eligo._simd import core
from eligo._spaces import Actions
from eligo.compiled import ResetNeeded

Array = NDArray[Any]
Info = dict[str, Any]

# In the order of the core's `Autoreset`.
_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED)
# In the order of its `Form`.
_FORMS = ("state", "float32", "float64")
_MOST_SEED = 2**128 - 2**64
_BYTES_EACH = 400


def make_vec(
    env: _task.Recipe,
    num_envs: int = 1,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    threads: int | None = None,
    **env_kwargs: Any,
) -> VectorEnv:
    """`num_envs` native copies of an environment, which give the episodes of Gymnasium's own.

    `env_kwargs` are those of `gymnasium.make`, `max_episode_steps` among them, or a CompiledEnv's
    `params`. An environment with no native twin is a ValueError.

    >>> envs = make_vec("CartPole-v1", num_envs=4096)
    >>> obs, info = envs.reset(seed=0)
    >>> obs, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
    >>> obs.shape, rewards.shape
    ((4096, 4), (4096,))
    """
    num_envs = _checks.integer("num_envs", num_envs)
    _memory.require(num_envs * _BYTES_EACH, f"num_envs={num_envs:,}")
    modes = [*_MODES, *(mode.value for mode in _MODES)]
    if not isinstance(autoreset_mode, AutoresetMode | str) or autoreset_mode not in modes:
        raise ValueError(
            "autoreset_mode must be a gymnasium.vector.AutoresetMode, or one of "
            f"{[mode.value for mode in _MODES]}, got {_checks.show(autoreset_mode)}"
        )
    if not _task.is_recipe(env):
        raise TypeError(
            f"env must be a Gymnasium id, a FiniteMDP or a CompiledEnv, got {_checks.show(env)}"
        )
    model = _task.make(env, env_kwargs)
    twin = _task.find_twin(env, model)
    if isinstance(twin, str):
        model.close()
        raise ValueError(
            f"env {env!r} has no native twin: {twin}. "
            "gymnasium.make_vec(..., vectorization_mode='sync') runs it in Python"
        )
    return VectorEnv(model, twin, num_envs, AutoresetMode(autoreset_mode), _checks.threads(threads))


class VectorEnv(gymnasium.vector.VectorEnv[Array, Array, Array]):
    """What `make_vec` returns. Every array that it gives is new, and the caller's."""

    def __init__(
        self, model: _task.Env, twin: _twins.Twin, num_envs: int, mode: AutoresetMode, threads: int
    ) -> None:
        self.num_envs, self.autoreset_mode = num_envs, mode
        self.spec, self.render_mode = model.spec, model.render_mode
        self.metadata = {**model.metadata, "autoreset_mode": mode}
        self.single_observation_space = model.observation_space
        self.single_action_space = model.action_space
        self.observation_space = batch_space(model.observation_space, num_envs)
        self.action_space = batch_space(model.action_space, num_envs)
        self._model, self._twin, self._ready = model, twin, False
        self._discrete = isinstance(model.observation_space, gymnasium.spaces.Discrete)
        self._program = program = twin.program
        actions = Actions(model.action_space)
        settings = core.VectorSettings(
            num_envs,
            core.Inputs(np.where(actions.counts, actions.low, 0), actions.counts),
            actions.shape,
            _FORMS.index("float64" if program else "state" if self._discrete else "float32"),
            twin.time_limit,
            _MODES.index(mode),
            threads,
        )
        if program:
            numbers = program.state_size + program.observations.size + actions.size
            _memory.require(
                num_envs * (_BYTES_EACH + 40 * numbers + 20 * actions.choices), f"{num_envs=:,}"
            )
            self._reports = "mask" in program.functions
            self._core = core.Vector(program.for_core(self._reports, numbered=True), settings)
        else:
            self._reports = twin.kind.first_prob is not None
            self._core = core.Vector(twin.kind.dynamics, twin.arguments(), settings)
        self._seed(int.from_bytes(os.urandom(15)), np.arange(num_envs))
        self._all = np.ones(num_envs, bool)
        self._action_masks = _twins.action_masks(model)
        self._renderer = Renderer(model, num_envs, mode)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Info]:
        """Environment i gets `seed + i`, or `seed[i]`.

        `options` may hold the environment's own, and a `reset_mask` of the environments to reset.
        """
        options = _checks.keywords("options", options)
        chosen = self._checked_mask(options.pop("reset_mask")) if "reset_mask" in options else None
        own = {k: _checks.real(k, v) for k, v in options.items() if k in self._twin.kind.options}
        if own:
            self._model.reset(options=own)  # Gymnasium checks them against its defaults
        envs = np.arange(self.num_envs) if chosen is None else np.flatnonzero(chosen)
        if isinstance(seed, Sequence) or (isinstance(seed, np.ndarray) and seed.ndim):
            if len(seed) != self.num_envs:
                raise ValueError(f"seed must be one number or {self.num_envs}, got {len(seed)}")
            seeds = {
                env: _checked_seed(seed[env]) for env in envs.tolist() if seed[env] is not None
            }
            for env, each in seeds.items():
                self._seed(each, np.array([env]), env)
        elif seed is not None:
            seed = _checked_seed(seed)
            super().reset(seed=seed)
            self._seed(seed, envs)
        obs, detail = self._core.reset(chosen, self._twin.arguments(**own), self._reports)
        self._ready = True
        self._renderer.note_reset(envs)
        if self._program:
            return self._typed(obs), self._info(obs, detail, True, chosen) if self._reports else {}
        if not self._reports:
            return obs, {}
        return obs, self._info(obs, np.ones(self.num_envs), True, chosen)

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, Info]:
        """A wrong action, or an exception in a CompiledEnv, leaves every environment as it was."""
        if not self._ready:
            raise ResetNeeded("call reset before step")
        reports = self._reports
        first_resets = reports and self._core.ended(0)
        obs, rewards, terminated, truncated, detail, hidden = self._core.step(actions, reports)
        if self.render_mode:
            self._renderer.note_step(actions, terminated | truncated)
        if self._program:
            obs = self._typed(obs)
        if hidden is None:
            info = self._info(obs, detail, first_resets) if reports else {}
            return obs, rewards, terminated, truncated, info
        ended = terminated | truncated
        last = self._typed(hidden[0][ended]) if self._program else hidden[0][ended]
        final = np.empty(self.num_envs, object)
        final[ended] = np.fromiter(last.tolist() if self._discrete else last, object, len(last))
        info = {
            "final_obs": final,
            "_final_obs": ended,
            "final_info": self._info(hidden[0], hidden[1], False, ended) if reports else {},
            "_final_info": ended.copy(),
        }
        if reports:
            info |= self._info(obs, detail, ended[0])
        return obs, rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        """Each environment's state and last action, as Gymnasium's own renderer draws it."""
        if not self._ready:
            raise ResetNeeded("call reset before render")
        if self._program:
            raise TypeError("a CompiledEnv has nothing to render")
        return self._renderer.frames(self._core)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a native vector environment cannot be copied or pickled")

    def close_extras(self, **kwargs: Any) -> None:
        self._model.close()

    def _seed(self, seed: int, envs: Array, first: int = 0) -> None:
        self._core.seed(*divmod(seed, 2**64), envs, first)

    def _checked_mask(self, mask: object) -> Array:
        chosen = _checks.any_array("reset_mask", mask, "be an array of bools")
        if chosen.dtype != bool:
            raise TypeError(f"reset_mask must be an array of bools, got dtype {chosen.dtype}")
        if chosen.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must have shape ({self.num_envs},), got {chosen.shape}")
        if not (self._ready or chosen.all()):
            raise ResetNeeded("the first reset must be of all environments, with no reset_mask")
        return chosen

    def _typed(self, rows: Array) -> Array:
        """A CompiledEnv's observations, in the shape and dtype of their space."""
        space = self.single_observation_space
        return rows.astype(space.dtype, copy=False).reshape(len(rows), *space.shape or ())

    def _info(
        self, obs: Array, detail: Array, first_reset: bool, only: Array | None = None
    ) -> Info:
        """For all environments or `only` some. The core's `detail` is a CompiledEnv's masks, or a
        toy-text task's probabilities."""
        present = self._all if only is None else only
        info: Info = {}
        if self._program:
            masks = (detail != 0).view(np.int8).reshape(self.num_envs, -1)
        else:
            prob = detail if only is None else np.where(only, detail, 0)
            # Gymnasium gives the whole array the type of its first entry, and a reset's may be int.
            if first_reset:
                prob = prob.astype(type(self._twin.kind.first_prob))
            info = {"prob": prob, "_prob": present.copy()}
            if self._action_masks is None:
                return info
            masks = self._action_masks.take(obs if only is None else np.where(only, obs, 0), 0)
        info["action_mask"] = masks if only is None else masks * only[:, None]
        info["_action_mask"] = present.copy()
        return info


def _checked_seed(seed: object) -> int:
    return _checks.integer("seed", seed, 0, _MOST_SEED)
