"""A task as plain data, from which a learner can be made with no environment at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from eligo import _checks, _fingerprint, _memory, _stateful, _task, _twins
from eligo._finite import Outcomes
from eligo._simd import core
from eligo._spaces import Actions, Observations
from eligo._stateful import State
from eligo._task import Env, EnvLike, Task
from eligo.compiled import CompiledEnv

_NO_ENV = "pass it as env= when loading"


def describe(task: Task) -> State:
    twin, masks = task.twin, task._masks
    kept = {name: value for name, value in task.keywords.items() if _is_plain(value, text=True)}
    return {
        "name": task.name,
        "id": task.id,
        "label": task.label,
        "env_kwargs": kept,
        "overridden": dict(task.overridden),
        "lost_env_kwargs": [*task.lost_keywords, *(k for k in task.keywords if k not in kept)],
        "observation_space": task.observations.space,
        "action_space": task.actions.space,
        "masked": task.masked,
        "has_time_limit": task.has_time_limit,
        "twin": twin
        and {
            "dynamics": twin.kind.dynamics,
            "values": dict(twin.values),
            "time_limit": twin.time_limit,
            "outcomes": twin.outcomes and twin.outcomes.fields(),
            "masks": None if masks is None else masks.astype(bool),
            "state_size": task.state_size,
        },
    }


def unpickle(description: State, source: bytes) -> Task:
    task, (env, keywords) = SavedTask(description), cloudpickle.loads(source)
    if env is not None:
        task._source, task.keywords, task.lost_keywords = env, keywords, ()
    if isinstance(env, CompiledEnv) and task.twin:
        return Task(env, keywords, masked=task.masked)
    return task


class SavedTask(Task):
    """A native twin is whole in the description. Any other environment is made on first use, if
    this process has registered its id."""

    def __init__(self, saved: State) -> None:
        self._source, self.keywords = None, dict(saved["env_kwargs"])
        self.lost_keywords = list(saved["lost_env_kwargs"])
        self.name, self.id = saved["name"], saved["id"]
        _stateful.require(isinstance(self.name, str) and isinstance(self.id, str | None), "name")
        self.label, self.overridden = saved["label"], dict(saved["overridden"])
        _stateful.require(isinstance(self.label, str), "label")
        self.observations = Observations(saved["observation_space"])
        self.actions = Actions(saved["action_space"])
        _memory.require(1024 * self.actions.choices, f"{self.actions.choices:,} actions")
        self.masked = _checks.switch("masked", saved["masked"])
        _stateful.require(self.actions.choices or not self.masked, "masked")
        self.has_time_limit = _checks.switch("has_time_limit", saved["has_time_limit"])
        if saved["twin"] is not None:
            self._take_twin(saved["twin"])
        self.recentres = not self.twin or self.state_size is not None

    def _take_twin(self, saved: State) -> None:
        kind = _twins.Kind(saved["dynamics"])
        limit = _checks.optional_integer("time_limit", saved["time_limit"])
        if kind.dynamics == "Compiled":
            self.state_size = _checks.integer("state_size", saved["state_size"])
            _memory.require(256 * self.state_size, "a state")
            self.twin = _twins.Twin(kind, {}, None, limit, True)
            return
        states = self.observations.states
        if kind.dynamics == "Finite":
            outcomes = Outcomes.checked(saved["outcomes"], states, self.actions.single)
            self.twin = _twins.of_model(outcomes, limit)
        else:
            values = {name: _checks.real(name, value) for name, value in saved["values"].items()}
            self.twin = _twins.of_dynamics(kind, values, limit)
        if self.masked:
            self._masks = _stateful.array(saved, "masks", bool, states, self.actions.single)
            _stateful.require(self._masks.size, "masks")
        nothing: Any = None
        size = self.for_core(core.float32, nothing, nothing).observation_size
        masks = self.masked * self.actions.single
        _stateful.require(size == self.observations.size + masks, "observation_space")

    def on(self, env: EnvLike | None, env_kwargs: Mapping[str, Any] | None, copies: int) -> Task:
        """The task that the caller of `load` has given in its place."""
        env = self._registered() if env is None else env
        name = env.id if isinstance(env, EnvSpec) else env
        name = name.rpartition(":")[2] if isinstance(name, str) else type(env).__name__
        if _task.is_recipe(env) and name == self.name:
            given = _checks.keywords("env_kwargs", env_kwargs)
            env_kwargs = self._keywords_with(given)
            if isinstance(env, CompiledEnv):
                # All have one name. A setting that the caller has changed since is meant as it is.
                own, was, digest = env._program.settings, self.overridden, _fingerprint.of
                same = {k for k in own.keys() & was.keys() if digest(own[k]) == digest(was[k])}
                env_kwargs = {k: v for k, v in env_kwargs.items() if k in given or k in same}
        task = Task(env, env_kwargs, copies, self.masked)
        self._require_spaces(task.first)
        if task._program:
            task._program.addresses()  # so that an error in compiling is not blamed on the file
        # The order of a Dict's parts, and of a Text's characters, is the one that was learned.
        task.observations = self.observations
        return task

    def recipe(self) -> tuple[Any, Mapping[str, Any]]:
        if self._source is not None:
            return super().recipe()
        return self._registered(), self._keywords_with({})

    def another(self) -> Env:
        env = super().another()
        self._require_spaces(env)
        return env

    def require_env(self) -> None:
        if not self.twin or self.state_size:
            self.first  # noqa: B018

    def for_core(self, kernels: core.Kernels, inputs: core.Inputs, supply: Any) -> core.Environment:
        if not (self.twin and self.state_size):
            return super().for_core(kernels, inputs, supply)
        # With no functions it cannot step, but it holds the episodes' states for another save.
        actions, bounds = self.actions, np.zeros(self.observations.size)
        task = core.CompiledTask(
            [0] * 4,
            np.empty(0, np.int64),
            self.state_size,
            bounds,
            bounds,
            False,
            0,
            actions.low,
            actions.high,
            bool(actions.choices),
            actions.counts if self.masked else [],
            self.twin.time_limit,
            lambda *failure: self._unnamed(),
        )
        return kernels.compiled_environment(task, inputs)

    def _registered(self) -> EnvSpec:
        """A spec, since `gymnasium.make` imports the module that a string names."""
        if self.id is None:
            raise self._unnamed()
        if self.id not in gymnasium.registry:
            raise ValueError(
                f"this learner was saved on {self.id!r}, which is not registered here: import the "
                f"module that registers it, or {_NO_ENV}"
            )
        return gymnasium.registry[self.id]

    def _unnamed(self) -> ValueError:
        return ValueError(
            f"this learner was saved on a {self.name}, which a file cannot name: {_NO_ENV}"
        )

    def _keywords_with(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The saved ones, under those given. To an unknown constructor, text could be a path, a
        module or code, so the caller must give it."""
        remedy = "pass it in env_kwargs= when loading"
        if lost := [name for name in self.lost_keywords if name not in given]:
            raise ValueError(f"a file cannot hold this learner's env_kwargs[{lost[0]!r}]: {remedy}")
        spec = gymnasium.registry.get(self.id or "")
        kind = _twins.KINDS.get(str(spec and spec.entry_point))
        for name, value in self.keywords.items():
            draws = name == "render_mode" and isinstance(value, str) and value == "rgb_array"
            known = draws or bool(kind and name in kind.keywords)
            if name not in given and not _is_plain(value, text=known):
                raise ValueError(
                    f"this learner's env_kwargs[{name!r}] is {_checks.show(value)}, and text from "
                    f"a file is not handed to an environment: if you trust it, {remedy}"
                )
        return {**self.keywords, **given}

    def _require_spaces(self, env: Env) -> None:
        own = self.observations.space, self.actions.space
        if own != (env.observation_space, env.action_space):
            raise ValueError(
                f"this learner is for the spaces {own[0]} and {own[1]}, "
                f"but env has {env.observation_space} and {env.action_space}"
            )


def _is_plain(value: object, text: bool) -> bool:
    if type(value) is dict:
        return all(type(k) is str and _is_plain(v, text) for k, v in value.items())
    if type(value) in (list, tuple):
        return all(_is_plain(item, text) for item in value)  # type: ignore[attr-defined]
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biuf"
    return value is None or type(value) in (bool, int, float, *[str] * text)
