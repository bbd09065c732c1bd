"""Argument checks. Each error names the argument, what it got and what would work."""

from __future__ import annotations

import math
import numbers
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from eligo import _memory
from eligo._simd import core

Floats = NDArray[np.float64]
Choice = TypeVar("Choice")
show = reprlib.repr

MOST_STEPS = 2**62
MOST_THREADS = 1024
_LARGE = 2**24


def integer(name: str, value: object, least: int = 1, most: int = MOST_STEPS) -> int:
    """A whole number. One written as a float, such as 1e6, will do."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a whole number, got {show(value)}")
        if not float(value).is_integer():
            raise ValueError(f"{name} must be a whole number, got {value}")
        value = int(value)  # type: ignore[call-overload]
    assert isinstance(value, int)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}, got {show(value)}")
    return value


def optional_integer(name: str, value: object, least: int = 1) -> int | None:
    return None if value is None else integer(name, value, least)


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {show(value)}")
    return bool(value)


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be the name of a file, got {show(value)}")
    if not (text := str(os.fspath(value))) or "\0" in text:
        raise ValueError(f"{name} must be the name of a file, got {show(text)}")
    return Path(value)


def choice(name: str, value: Choice, allowed: tuple[str | None, ...], others: str = "") -> Choice:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {listed}{others}, got {show(value)}")
    return value


def either(**arguments: object) -> None:
    """Two arguments of which at most one may be given."""
    if all(value is not None for value in arguments.values()):
        given = " and ".join(f"{name}={show(value)}" for name, value in arguments.items())
        raise ValueError(f"give {' or '.join(arguments)}, never both, got {given}")


def keywords(name: str, value: object) -> dict[str, Any]:
    """A copy of a dict by names, or an empty one for None."""
    if value is None:
        return {}
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise TypeError(f"{name} must be a dict whose keys are names, got {show(value)}")
    return dict(value)


def time_limit(value: object) -> int | None:
    """As in `gymnasium.make`, −1 is no limit."""
    if isinstance(value, numbers.Real) and value == -1:
        return None
    return optional_integer("max_episode_steps", value)


def any_array(
    name: str, value: object, wanted: str = "be an array of real numbers"
) -> NDArray[Any]:
    """An array of any dtype, not copied if it is one already."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must {wanted}: {error}") from None
    if array.size > _LARGE and 0 in array.strides:  # a broadcast view can be of any size
        _memory.require(array.nbytes, f"{name} of shape {array.shape}")
    return array


def real_array(name: str, value: object) -> NDArray[Any]:
    """An array of any real dtype, not copied if it is one already."""
    array = any_array(name, value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers, got {show(value)}")
    if array.itemsize > 8 and (beyond := beyond_float64(array)).any():
        raise ValueError(f"{name} must be within the range of float64, got {array[beyond][0]!s}")
    return array


def beyond_float64(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Where a long double is finite, and would not stay so."""
    beyond: NDArray[np.bool_] = np.isfinite(array) & (abs(array) > np.finfo(np.float64).max)
    return beyond


def reals(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> Floats:
    """A float64 copy of finite numbers within [least, most]."""
    return within(name, real_array(name, value), least, most).astype(np.float64)


def within(name: str, array: NDArray[Any], least: float, most: float) -> NDArray[Any]:
    """The array itself, if all of it is finite and within [least, most]."""
    for end in (float(array.min()), float(array.max())) if array.size else ():
        if not (math.isfinite(end) and least <= end <= most):
            allowed = "finite"
            if math.isfinite(most):
                allowed = f"between {least:g} and {most:g}"
            elif math.isfinite(least):
                allowed = f"finite and at least {least:g}"
            raise ValueError(f"{name} must be {allowed}, got {end}")
    return array


def flags(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """The array itself, if it holds nothing but True and False, or 1 and 0."""
    if array.dtype != bool:
        for part in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"]):
            if (wrong := np.extract(np.not_equal(part, 0) & np.not_equal(part, 1), part)).size:
                raise ValueError(f"{name} must be True or False, or 1 or 0, got {wrong[0]}")
    return array


def real(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    array = reals(name, value, least, most)
    if array.ndim or isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be one number, got {show(value)}")
    return float(array)


def bound(name: str, value: object) -> float:
    """One number, which may be infinite."""
    return value if isinstance(value, float) and math.isinf(value) else real(name, value)


def per_run(
    name: str, value: object, runs: int | None, least: float = 0, most: float = math.inf
) -> Floats:
    """One number, or one per run, as an array with one per run."""
    if isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a number, got {value}")
    array = reals(name, value, least, most)
    if array.ndim and array.shape != (runs,):
        raise ValueError(
            f"{name} must be one number or a sequence with one per run (runs={runs}), "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(array, runs or 1)


def precision(dtype: DTypeLike) -> np.dtype[Any]:
    for allowed in (np.float32, np.float64):
        if dtype is allowed or str(dtype) == allowed.__name__:
            return np.dtype(allowed)
    if dtype is float:
        return np.dtype(float)
    raise ValueError(f"dtype must be 'float32' or 'float64', got {show(dtype)}")


class NumberedSeed(int):
    """A seed with which a learner's run i is run `numbers[i]` of the plain seed. A sweep passes it
    in place of `seed`, through any subclass, so that many cells can share one learner."""

    numbers: NDArray[np.uint64]

    def __new__(cls, seed: int, numbers: ArrayLike) -> Self:
        self = super().__new__(cls, seed)
        self.numbers = np.array(numbers, np.uint64)
        return self


def run_numbers(seed: object, runs: int | None) -> NDArray[np.uint64]:
    """Which run of its seed each run is."""
    if isinstance(seed, NumberedSeed) and len(seed.numbers) == (runs or 1):
        return seed.numbers
    return np.arange(runs or 1, dtype=np.uint64)


def seed(value: object) -> int:
    """The seed itself or, for None, fresh entropy."""
    if value is None:
        return int.from_bytes(os.urandom(8)) >> 1
    return integer("seed", value, 0, 2**128)


def key(seed: int, *purpose: int) -> int:
    """The name of a family of the core's random streams."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1, np.uint64)[0])


def threads(value: object = None) -> int:
    """The number itself or, for None, the cores that this process may use."""
    return core.usable_cores() if value is None else integer("threads", value, 1, MOST_THREADS)
