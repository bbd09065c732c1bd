"""What a CompiledEnv is made of, apart from the episode that it is in."""

from __future__ import annotations

import collections
import functools
import inspect
import keyword
import math
from collections.abc import Mapping
from types import FunctionType
from typing import Any, Self

import cloudpickle
import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from eligo import _checks, _fingerprint, _memory, _snapshot
from eligo._checks import Floats
from eligo._simd import core
from eligo._spaces import Actions, Observations

_SIGNATURES = {
    "reset": ("state", "rng"),
    "step": ("state", "action", "rng"),
    "observe": ("state", "out"),
    "mask": ("state", "out"),
}
_FLOAT64 = np.dtype(np.float64)


class Program:
    """Functions, parameters and spaces, none of which changes. It plays them in Python too."""

    def __init__(
        self,
        functions: Mapping[str, object],
        observation_space: Space[Any],
        action_space: Space[Any],
        state_size: int | None,
        params: Mapping[str, object],
        time_limit: int | None,
    ) -> None:
        self.observations, self.actions = Observations(observation_space), Actions(action_space)
        if self.observations.nested:
            raise TypeError(
                "a CompiledEnv's observation_space must be Box, Discrete, MultiDiscrete or "
                f"MultiBinary, got {observation_space!r}; spaces.flatten_space gives a Box"
            )
        self.time_limit = time_limit
        self.action_dtype = np.dtype(np.int64) if self.actions.choices else _FLOAT64
        self.record = _record(params)
        values = (self.record[name] for name in params)
        self.params = _params_type(tuple(params))(*(v if v.ndim else v.item() for v in values))
        self.functions = {role: _function(role, f, bool(params)) for role, f in functions.items()}
        if "mask" in functions and not self.actions.choices:
            raise ValueError(f"mask needs discrete actions, got {action_space!r}")
        inputs = self.observations.size
        self.state_size = _checks.optional_integer("state_size", state_size) or inputs
        _memory.require(8 * self.state_size, f"state_size={self.state_size:,}")
        if self.state_size != inputs and "observe" not in functions:
            raise ValueError(
                f"state_size={state_size} needs observe=, as observation_space has {inputs} numbers"
            )
        self._bounds = _bounds(self.observations)

    @property
    def settings(self) -> dict[str, Any]:
        """What `CompiledEnv.replace` can change."""
        return {**self.params._asdict(), "max_episode_steps": self.time_limit}

    def changed(self, params: Mapping[str, object], time_limit: int | None) -> Program:
        spaces = self.observations.space, self.actions.space
        params = {**self.params._asdict(), **params}
        return Program(self.functions, *spaces, self.state_size, params, time_limit)

    def __reduce__(self) -> tuple[Any, ...]:
        spaces = self.observations.space, self.actions.space
        functions, params = cloudpickle.dumps(self.functions), self.params._asdict()
        return _unpickle, (functions, *spaces, self.state_size, params, self.time_limit)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @functools.cached_property
    def fingerprint(self) -> str:
        spaces = [
            (type(each.space).__name__, str(each.space.dtype), each.shape, each.low, each.high)
            for each in (self.observations, self.actions)
        ]
        functions, params = self.functions.items(), sorted(self.params._asdict().items())
        return _fingerprint.of(
            (*functions, *params, *spaces, self.state_size, self.time_limit), exact=True
        )

    def takes_params(self, role: str) -> bool:
        return bool(self.params) and self.functions[role].__code__.co_argcount > len(
            _SIGNATURES[role]
        )

    def addresses(self) -> dict[str, int]:
        """Of the compiled functions. This is where Numba is first needed."""
        from eligo import _jit

        return {role: _jit.address(self, role) for role in self.functions}

    def for_core(
        self, masked: bool, dtype: np.dtype[Any] = _FLOAT64, numbered: bool = False
    ) -> core.CompiledTask:
        """For a core that computes in `dtype`. If `numbered`, an error names the copy at fault."""
        addresses, actions = self.addresses(), self.actions
        if not masked:
            addresses.pop("mask", None)
        return core.CompiledTask(
            [addresses.get(role, 0) for role in _SIGNATURES],
            np.frombuffer(self.record.tobytes(), np.int64),
            self.state_size,
            *self._limits(dtype),
            self._whole,
            float(np.finfo(dtype).max),
            actions.low,
            actions.high,
            bool(actions.choices),
            actions.counts if masked else [],
            self.time_limit,
            functools.partial(self._explain, dtype, numbered),
        )

    def play(
        self, state: Floats, action: Floats, rng: np.random.Generator, step: int
    ) -> tuple[Floats, float, bool, NDArray[np.bool_] | None]:
        """Step `step` of an episode, or for 0 its reset, by the plain functions.

        Returns the flat observation, the reward, whether it has terminated, and the mask.
        """
        reward, terminated, seen, mask = 0.0, False, state, None
        if step:
            given = action.astype(self.action_dtype).reshape(self.actions.shape)
            reward, terminated = _outcome(
                self._call("step", step, state, given if given.ndim else given.item(), rng)
            )
        else:
            state.fill(0)
            self._call("reset", step, state, rng)
        if "observe" in self.functions:
            seen = np.zeros(self.observations.shape or 1)
            self._call("observe", step, state, seen)
        if "mask" in self.functions:
            mask = np.zeros(self.actions.choices, bool)
            self._call("mask", step, state, mask)
        return seen.ravel(), reward, terminated, mask

    def require_usable(
        self,
        observation: Floats,
        reward: float,
        mask: NDArray[Any] | None,
        when: str,
        dtype: np.dtype[Any] = _FLOAT64,
    ) -> None:
        if not abs(reward) <= float(np.finfo(dtype).max):
            raise ValueError(f"env's reward must be finite in {dtype}, got {reward} {when}")
        least, most = self._limits(dtype)
        fine = (least <= observation) & (observation <= most)
        if self._whole:
            fine &= observation == np.floor(observation)
        if not fine.all():
            i = int(fine.argmin())
            wanted = f"finite in {'float32' if most[i] < 1e39 else 'float64'}"
            if self._whole:
                wanted = f"a whole number from {least[i]:.0f} to {most[i]:.0f}"
            raise ValueError(
                f"env's observation must be {wanted}, got {observation[i]} for input {i} {when}"
            )
        counts = self.actions.counts
        if mask is not None and not np.logical_or.reduceat(mask, counts.cumsum() - counts).all():
            raise ValueError(f"env's action mask is empty: it allows no action {when}")

    @property
    def _whole(self) -> bool:
        return np.dtype(self.observations.space.dtype).kind != "f"

    def _limits(self, dtype: np.dtype[Any]) -> tuple[Floats, Floats]:
        # Halved, so that an input stays finite once its origin is taken off.
        largest = float(np.finfo(dtype).max) / 2
        return np.maximum(self._bounds[0], -largest), np.minimum(self._bounds[1], largest)

    def _call(self, role: str, step: int, *arguments: object) -> object:
        try:
            result = self.functions[role](*arguments, *[self.params] * self.takes_params(role))
        except Exception as error:
            error.add_note(f"in env's {role}, {when(step)}")
            raise
        if role != "step" and result is not None:
            raise TypeError(
                f"env's {role} must fill its array and return nothing, got {_checks.show(result)}"
            )
        return result

    def _explain(
        self,
        dtype: np.dtype[Any],
        numbered: bool,
        copy: int,
        step: int,
        raised: bool,
        stream: list[int],
        state: Floats,
        action: Floats,
        reward: float,
        observation: Floats,
        mask: Floats,
    ) -> BaseException:
        """The exception for the core's `CompiledFailure`."""
        cause = f"Its state was {state} and its action {action}. " if step else ""
        cause += f"It is environment {copy}." if numbered else ""
        try:
            if not raised:
                flags = mask if mask.size else None
                self.require_usable(observation, reward, flags, when(step), dtype)
            # Compiled code raises on a division by zero, of which NumPy would only warn.
            with np.errstate(divide="raise", invalid="raise"):
                self.play(state, action, _generator(stream), step)
            raise RuntimeError(
                f"env raised an exception {when(step)} when compiled, but not as plain Python: "
                "look for an integer to a negative power (write 2.0**-n), a NaN passed to rng, or "
                "an integer that overflows 64 bits"
            )
        except BaseException as error:
            if cause:
                error.add_note(cause.strip())
            return error


def when(step: int) -> str:
    return f"at step {step} of an episode" if step else "from reset"


def _unpickle(functions: bytes, *rest: Any) -> Program:
    return Program(cloudpickle.loads(functions), *rest)


def _function(role: str, given: object, has_params: bool) -> FunctionType:
    function, names = _snapshot.plain(given), _SIGNATURES[role]
    wanted = f"{role} must be a Python function of ({', '.join(names)})"
    wanted += ", and then params if it needs them" if has_params else ""
    if not isinstance(function, FunctionType):
        raise TypeError(f"{wanted}, got {_checks.show(given)}")
    signature = inspect.signature(function, follow_wrapped=False)
    count = len(signature.parameters)
    if count != function.__code__.co_argcount or not 0 <= count - len(names) <= has_params:
        raise TypeError(f"{wanted}, got {function.__name__}{signature}; constants go in params=")
    copy: FunctionType = _snapshot.take(function)
    return copy


@functools.cache
def _params_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Params", names)


def _record(params: Mapping[str, object]) -> NDArray[np.void]:
    """The parameters end to end, each at a multiple of 8 bytes."""
    arrays, offsets = [], [0]
    for name, value in params.items():
        named = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not named or name.startswith("_") or name == "max_episode_steps":
            raise ValueError(
                "params must be named like public variables, and not max_episode_steps, "
                f"got {name!r}"
            )
        array = _checks.real_array(f"params[{name!r}]", value)
        if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
            raise ValueError(f"params[{name!r}] must fit in int64, or be floats, got {array.max()}")
        arrays.append(array.astype({"b": bool, "f": np.float64}.get(array.dtype.kind, np.int64)))
        offsets.append(offsets[-1] + 8 * math.ceil(arrays[-1].nbytes / 8))
    formats = [(array.dtype, array.shape) for array in arrays]
    size = offsets.pop()
    layout: Any = {"names": list(params), "formats": formats, "offsets": offsets, "itemsize": size}
    record: NDArray[np.void] = np.zeros((), layout)
    for name, array in zip(params, arrays, strict=True):
        record[name] = array
    record.flags.writeable = False
    return record


def _bounds(observations: Observations) -> tuple[Floats, Floats]:
    """What each input may be. As in any Gymnasium environment, a real one may leave its Box."""
    dtype, low, high = np.dtype(observations.space.dtype), observations.low, observations.high
    if dtype.kind != "f":
        return np.maximum(low, -(2.0**53)), np.minimum(high, 2.0**53)
    largest = np.full(observations.size, float(np.finfo(dtype).max))
    return -largest, largest


def _outcome(result: object) -> tuple[float, bool]:
    flag = int | np.integer | np.bool_
    match result:
        case tuple([reward, terminated]) if isinstance(reward, flag | float | np.floating):
            if isinstance(terminated, flag):
                return float(reward), bool(terminated)
    raise TypeError(
        "env's step must return (reward, terminated), a number and a bool, "
        f"got {_checks.show(result)}"
    )


def _generator(words: list[int]) -> np.random.Generator:
    """From the core's `Generator::Words`."""
    stream = np.random.PCG64(0)
    stream.state = {
        "bit_generator": "PCG64",
        "state": {"state": words[0] << 64 | words[1], "inc": words[2] << 64 | words[3]},
        "has_uint32": int(words[4] > 0),
        "uinteger": words[4] >> 32,
    }
    return np.random.Generator(stream)
