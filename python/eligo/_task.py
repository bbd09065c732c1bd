"""Turns whatever was given as `env` into copies of it that the core can step."""

from __future__ import annotations

import copy
import functools
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self, TypeAlias, TypeGuard

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from eligo import _checks, _fingerprint, _ranges, _twins
from eligo._finite import FiniteSource, FiniteTask
from eligo._program import Program
from eligo._simd import core
from eligo._spaces import Actions, Observations
from eligo.compiled import CompiledEnv

Env: TypeAlias = gymnasium.Env[Any, Any]
Recipe: TypeAlias = str | EnvSpec | FiniteSource | CompiledEnv
EnvLike: TypeAlias = Recipe | Env | Callable[[], Env]

# The random walks that find the ranges of the inputs.
WALKS, WALK_STEPS = 8, 256
_LIMIT = "give env a time limit, by max_episode_steps or gymnasium.wrappers.TimeLimit"


def is_recipe(env: object) -> TypeGuard[Recipe]:
    """Whether `make` takes it. A CompiledEnv with methods of its own is like any other Env."""
    if isinstance(env, CompiledEnv):
        return type(env).step is CompiledEnv.step and type(env).reset is CompiledEnv.reset
    return isinstance(env, str | EnvSpec | FiniteSource)


def is_one_env(env: object) -> bool:
    """Whether it is an environment of which no more can be made."""
    return isinstance(env, gymnasium.Env) and not is_recipe(env)


def make(env_id: Recipe, keywords: Mapping[str, Any]) -> Env:
    """`gymnasium.make`, with a wrong id or time limit reported as a wrong argument."""
    keywords = dict(keywords)
    if (limit := keywords.get("max_episode_steps")) is not None:
        keywords["max_episode_steps"] = _checks.time_limit(limit) or -1
    if isinstance(env_id, CompiledEnv):
        if keywords.get("max_episode_steps", -1) is None:
            del keywords["max_episode_steps"]
        return env_id.replace(**keywords)
    if isinstance(env_id, FiniteSource):
        limit, env = keywords.pop("max_episode_steps", None), FiniteTask(env_id.outcomes)
        if keywords:
            raise TypeError(f"a FiniteMDP takes only max_episode_steps, got {sorted(keywords)}")
        return env if limit in (None, -1) else gymnasium.wrappers.TimeLimit(env, limit)
    try:
        return gymnasium.make(env_id, **keywords)
    except gymnasium.error.DependencyNotInstalled:
        raise
    except gymnasium.error.Error as error:
        raise ValueError(
            f"env must be a registered Gymnasium id, got {env_id!r}: {error}"
        ) from None


def find_twin(source: object, env: Env) -> _twins.Twin | str:
    """The twin of what `make` has made of `source`, or else why it has none."""
    if isinstance(source, FiniteSource):
        return _twins.of_model(source.outcomes, getattr(env, "_max_episode_steps", None))
    if isinstance(source, CompiledEnv) and isinstance(env, CompiledEnv):
        return _twins.of_program(env._program)
    return _twins.find(env)


def _shown(value: object) -> str:
    """An array may be shortened or rounded, so a digest tells it from others."""
    digest = f" #{_fingerprint.of(value)[:6]}" if isinstance(value, np.ndarray) else ""
    return _checks.show(value) + digest


def require_ends(endless: list[int], runs: int | None) -> None:
    """Raises if there are runs whose episode has no end in sight."""
    if endless:
        whose = f" of runs {_checks.show(endless)}" if runs else ""
        raise ValueError(
            f"whole episodes are needed, but one{whose} has not ended after 1,000,000 steps: "
            + _LIMIT
        )


class Task:
    """An environment's spaces, and a source of copies of it. Copies of a learner share it."""

    twin: _twins.Twin | None = None
    state_size: int | None = None
    """That of a CompiledEnv."""
    claimed = False
    """Whether a `Supply` has `first`."""
    lost_keywords: Sequence[str] = ()
    """Those that it was made with, and that a file could not hold."""
    overridden: Mapping[str, Any] = MappingProxyType({})
    """A CompiledEnv's own values of the settings that `keywords` change."""
    _program: Program | None = None
    _masks: NDArray[Any] | None = None

    def __init__(
        self,
        env: EnvLike,
        env_kwargs: Mapping[str, Any] | None,
        runs: int = 1,
        masked: bool = False,
    ) -> None:
        by_id = is_recipe(env)
        self.keywords = _checks.keywords("env_kwargs", env_kwargs)
        if self.keywords and not by_id:
            raise ValueError(f"env_kwargs go with a Gymnasium id, but env is {env!r}")
        if is_one_env(env) and runs > 1:
            raise ValueError(
                f"env is one environment, but {runs} are needed: "
                "pass a function that makes one, such as lambda: gymnasium.make(...)"
            )
        if not (by_id or isinstance(env, gymnasium.Env | type)):
            _refuse_lookalike(env)
        if not (by_id or isinstance(env, gymnasium.Env) or callable(env)):
            raise TypeError(
                "env must be a Gymnasium id, a FiniteMDP, a gymnasium.Env or a function for one, "
                f"got {_checks.show(env)}"
            )
        self._source: Any = env
        _require_a_seed(self.first)
        self.observations = Observations(self.first.observation_space)
        self.actions = Actions(self.first.action_space)
        twin = find_twin(env, self.first) if by_id else None
        self.twin = twin if isinstance(twin, _twins.Twin) else None
        self._program = self.twin.program if self.twin else None
        self.state_size = self._program.state_size if self._program else None
        if isinstance(env, CompiledEnv):
            self.overridden = {name: env._program.settings[name] for name in self.keywords}
        self.has_time_limit = _has_time_limit(self.first)
        spec = self.first.spec
        named = isinstance(env, str) or (spec and env == gymnasium.registry.get(spec.id))
        self.id = spec.id if spec and named else None
        """That by which Gymnasium's registry makes it again, given `keywords`."""
        self.recentres = not self.twin or self._program is not None
        """Whether its observations can reach the core relative to an origin."""
        self.masked = _checks.switch("masked", masked)
        self.name = (
            self.first.spec.id
            if self.first.spec
            else type(env if by_id else self.first.unwrapped).__name__
        )
        if masked and not self.actions.choices:
            raise ValueError(f"masked=True needs discrete actions, got {self.actions.space!r}")
        self._masks = _twins.action_masks(self.first) if masked and self.twin else None
        has_masks = "mask" in self._program.functions if self._program else self._masks is not None
        if masked and self.twin and not has_masks:
            raise ValueError(f"masked=True needs action masks, and {self.name} has none")

    @functools.cached_property
    def first(self) -> Env:
        """The copy that shows the spaces. It goes on to find the ranges, and then serves a run."""
        return self._source if is_one_env(self._source) else self.another()

    @functools.cached_property
    def _made(self) -> weakref.WeakValueDictionary[int, Env]:
        return weakref.WeakValueDictionary()

    @property
    def example(self) -> Env | None:
        """`first`, unless the task was loaded and cannot make one."""
        try:
            return self.first
        except ValueError:
            return None

    @property
    def form(self) -> tuple[str | None, int | None]:
        """Tasks of one form can take over each other's episodes."""
        return self.twin.kind.dynamics if self.twin else None, self.state_size

    @functools.cached_property
    def label(self) -> str:
        """Its name, with the settings that may change what it pays."""
        settings = self._program.settings if self._program else self.keywords
        given = sorted(settings.keys() - {"render_mode"}, key=str)
        shown = ", ".join(f"{name}={_shown(settings[name])}" for name in given)
        return self.name.removeprefix("eligo/") + f"({shown})" * bool(shown)

    def recipe(self) -> tuple[Any, Mapping[str, Any]]:
        """What was given as `env` and `env_kwargs`."""
        return self._source, self.keywords

    def require_env(self) -> None:
        """Raises if the task was loaded, and cannot be stepped."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from eligo import _saved_task

        # Another process has not seen this one's calls of gymnasium.register.
        source = self._source
        source = gymnasium.registry.get(source, source) if isinstance(source, str) else source
        return _saved_task.unpickle, (
            _saved_task.describe(self),
            cloudpickle.dumps((source, self.keywords)),
        )

    def another(self) -> Env:
        """A new copy of the environment."""
        source, keywords = self.recipe()
        if is_recipe(source):
            return make(source, keywords)
        if isinstance(source, gymnasium.Env):
            try:
                return copy.deepcopy(source)
            except Exception as error:
                raise ValueError(
                    f"a second copy of env is needed, and it cannot be copied ({error}): "
                    "pass a function that makes one, such as lambda: gymnasium.make(...)"
                ) from error
        assert callable(source)
        env = source()
        if not isinstance(env, gymnasium.Env):
            _refuse_lookalike(env)
            raise TypeError(f"the env function must return a gymnasium.Env, got {env!r}")
        if id(env.unwrapped) in self._made:
            raise ValueError(
                "the env function must make a new environment each time, but gave the same again"
            )
        self._made[id(env.unwrapped)] = env.unwrapped
        return env

    def for_core(
        self, kernels: core.Kernels, inputs: core.Inputs, supply: Callable[[], Env]
    ) -> core.Environment:
        """The core's environment. Unless it is native, it calls `supply` for each copy."""
        if self._program:
            dtype = np.dtype(np.float32 if kernels is core.float32 else np.float64)
            return kernels.compiled_environment(self._program.for_core(self.masked, dtype), inputs)
        if self.twin:
            twin = self.twin
            native = kernels.native_environment(
                twin.kind.dynamics, twin.arguments(), twin.time_limit
            )
            return native if self._masks is None else kernels.masked(native, self._masks)
        low, high = self.actions.bounds()
        limited = self.has_time_limit
        return kernels.python_environment(
            supply, inputs, self.observations.leaves, low, high, self.masked, limited
        )

    def find_ranges(self) -> _ranges.Ranges:
        """The ranges of the inputs, from a few random walks that are the same for every seed."""
        observations, actions = self.observations, self.actions
        if actions.choices:
            low, high = np.zeros(actions.size), actions.counts.astype(np.float64)
        else:
            centre, radius, least, most = actions.ranges().T
            low, high = np.maximum(centre - radius, least), np.minimum(centre + radius, most)
        inputs = core.Inputs(np.zeros(observations.size), np.zeros(observations.size))
        environment = self.for_core(core.float64, inputs, lambda: self.first)
        seen = core.float64.explore(
            environment, low, high, bool(actions.choices), WALKS, WALK_STEPS
        )
        return _ranges.found(observations, seen.reshape(-1, observations.size))

    def require_an_end(self, who: str) -> None:
        """Raises at once where it is known that no episode can end."""
        if self.twin and not (self.twin.terminates or self.twin.time_limit):
            raise ValueError(
                f"{who} needs whole episodes, but those of {self.name} never end: {_LIMIT}"
            )

    def is_given(self, env: Env) -> bool:
        """Whether it is the caller's own object, and so the caller's to close."""
        return env is self._source


def _require_a_seed(env: Env) -> None:
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0)
    except TypeError:
        raise TypeError(
            "env.reset must take seed= and options=, as Gymnasium's does and the old Gym's did not"
        ) from None


def _refuse_lookalike(env: object) -> None:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TypeError(
            "env must be one environment, not a VectorEnv: pass its id or a function that makes "
            "one, and ask for copies by runs= or num_envs="
        )
    if hasattr(env, "step") and hasattr(env, "reset"):
        raise TypeError(
            f"env must be a gymnasium.Env, but {_checks.show(env)} is not: subclass that or, if it "
            "has the old Gym interface, wrap it with the shimmy package"
        )


def _has_time_limit(env: Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return True
        env = env.env
    return isinstance(env, CompiledEnv) and env.max_episode_steps is not None


class Supply:
    """Hands copies of a task to the core, and closes them afterwards. A task's first supply begins
    with its `first`."""

    def __init__(self, task: Task) -> None:
        self._task, self._has_first, task.claimed = task, not task.claimed, True
        self._first_is_spare = self._has_first
        self._envs: list[Env] = []

    def __call__(self) -> Env:
        if self._first_is_spare:
            env, self._first_is_spare = self._task.first, False
            return env
        self._envs.append(self._task.another())
        return self._envs[-1]

    def close(self) -> None:
        first = [self._task.first] if self._has_first and "first" in vars(self._task) else []
        for env in first + self._envs:
            if not self._task.is_given(env):
                env.close()
