"""Turns a state into JSON and a list of arrays, and back. docs/saving.md has the format.

Only the types in `_KINDS` can be made, and each by way of its own checks.
"""

from __future__ import annotations

import collections
import dataclasses
import math
import pathlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import eligo
from eligo import _checks, _memory, _saved_task
from eligo._encoding import Encoding
from eligo._saved_task import SavedTask
from eligo._stateful import Stateful
from eligo._task import Task

DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("bool", "float16", "float32", "float64", "complex64", "complex128"),
    )
}
_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in DTYPES.items()}
_STREAMS = {cls.__name__: cls for cls in (np.random.PCG64, np.random.PCG64DXSM, np.random.SFC64)}
# What a value may cost once it has been unfolded, in bytes.
_NODE_BYTES = 1024


class Unsaveable(TypeError):
    """`path` leads to the value, from the inside out."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.path: list[str] = []


class _Kind(NamedTuple):
    cls: type
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def _stateful(cls: Any) -> _Kind:
    def join(state: Any) -> Stateful:
        made: Stateful = object.__new__(cls)
        made.__setstate__(state)
        return made

    return _Kind(cls, lambda value: [value._state_of(None)], join)


def _features(cls: Any) -> _Kind:
    names = [field.name for field in dataclasses.fields(cls) if field.kw_only]
    return _Kind(
        cls,
        lambda value: [{name: getattr(value, name) for name in names}, *value._arguments()[0]],
        lambda keywords, *positional: cls(*positional, **keywords),
    )


def _space(cls: type, split: Callable[[Any], Iterable[Any]], join: Callable[..., Any]) -> _Kind:
    """For a space that a few numbers can make vast."""

    def bounded(*parts: Any) -> Any:
        space = join(*parts)
        size = math.prod(space.shape) if space.shape else spaces.flatdim(space)
        _memory.require(128 * size, f"a space of {size:,} numbers")
        return space

    return _Kind(cls, split, bounded)


def _dtype_name(dtype: np.dtype[Any]) -> str:
    if (dtype.kind, dtype.itemsize) not in _NAMES:
        raise Unsaveable(f"an array of {dtype}")
    return _NAMES[dtype.kind, dtype.itemsize]


def _split_generator(generator: np.random.Generator) -> list[Any]:
    if type(generator.bit_generator) not in _STREAMS.values():
        raise Unsaveable(f"a Generator on {type(generator.bit_generator).__name__}")
    return [generator.bit_generator.state]


def _join_generator(state: dict[str, Any]) -> np.random.Generator:
    stream: Any = _STREAMS[state["bit_generator"]](0)
    stream.state = state
    # With an even increment a stream can stand still, and sampling never end.
    if state["state"].get("inc", 1) % 2 == 0:
        raise ValueError("a Generator's increment must be odd")
    return np.random.Generator(stream)


def _items(cls: type) -> _Kind:
    return _Kind(cls, iter, lambda *items: cls(items))


_KINDS: dict[str, _Kind] = {
    kind.cls.__name__: kind
    for kind in (
        *map(_items, (list, tuple, set, frozenset)),
        _Kind(dict, dict.items, lambda *pairs: dict(pairs)),
        _Kind(collections.deque, lambda d: [list(d), d.maxlen], collections.deque),
        _Kind(float, lambda x: [repr(x)], float),
        _Kind(complex, lambda z: [z.real, z.imag], complex),
        _Kind(bytes, lambda b: [np.frombuffer(b, np.uint8)], np.ndarray.tobytes),
        _Kind(pathlib.PosixPath, lambda path: [str(path)], pathlib.PosixPath),
        _Kind(np.generic, lambda x: [np.asarray(x)], lambda array: array[()]),
        _Kind(
            np.dtype, lambda dtype: [_dtype_name(dtype)], lambda name: np.dtype(DTYPES[name].name)
        ),
        _Kind(np.random.Generator, _split_generator, _join_generator),
        _Kind(
            spaces.Box,
            lambda box: [box.low, box.high],
            lambda low, high: spaces.Box(low, high, dtype=low.dtype),
        ),
        _Kind(
            spaces.Discrete,
            lambda space: [int(space.n), int(space.start), space.dtype],
            lambda n, start, dtype: spaces.Discrete(n, start=start, dtype=dtype),
        ),
        _Kind(
            spaces.MultiDiscrete,
            lambda space: [space.nvec, space.start],
            lambda counts, start: spaces.MultiDiscrete(counts, counts.dtype, start=start),
        ),
        _Kind(spaces.Tuple, lambda space: space.spaces, lambda *parts: spaces.Tuple(parts)),
        _Kind(
            spaces.Dict,
            lambda space: space.spaces.items(),
            lambda *pairs: spaces.Dict(list(pairs), sort_keys=False),
        ),
        _space(spaces.MultiBinary, lambda space: [space.n], spaces.MultiBinary),
        _space(spaces.OneOf, lambda space: space.spaces, lambda *parts: spaces.OneOf(parts)),
        _space(
            spaces.Text,
            lambda text: [text.max_length, text.min_length, "".join(text.character_list)],
            lambda most, least, letters: spaces.Text(most, min_length=least, charset=letters),
        ),
        _Kind(Task, lambda task: [_saved_task.describe(task)], SavedTask),
        _Kind(
            eligo.Batch,
            lambda batch: [{f.name: getattr(batch, f.name) for f in dataclasses.fields(batch)}],
            lambda fields: eligo.Batch(**fields),
        ),
        *map(_features, (eligo.Aggregate, eligo.Constant, eligo.Fourier, eligo.Identity)),
        *map(_features, (eligo.MLP, eligo.OneHot, eligo.PerAction, eligo.Polynomial)),
        *map(_features, (eligo.RBF, eligo.Table, eligo.Tiles)),
        *map(_stateful, (Encoding, eligo.Schedule, eligo.ReplayBuffer, eligo.Adam, eligo.SGD)),
        *map(_stateful, (eligo.SoftmaxPolicy, eligo.GaussianPolicy, eligo.GreedyPolicy)),
        *map(_stateful, (eligo.ValueFunction, eligo.ActionValues)),
    )
}
_PLAIN = {type(None), bool, int, str}
_TAGS = {kind.cls: tag for tag, kind in _KINDS.items()}
# A subclass of any other type may hold more than its base does.
_FAMILIES = (np.generic, np.dtype, spaces.Space, Task)


class Packer:
    """Numbers each object as it is finished, from 1, so that it is written once. `root` is 0."""

    def __init__(self, root: object) -> None:
        self.arrays: dict[str, list[NDArray[Any]]] = collections.defaultdict(list)
        self._numbers: dict[int, int | None] = {id(root): 0}
        # They are held so that no id is used again.
        self._finished = [root]

    def pack(self, value: Any) -> Any:
        cls = type(value)
        if cls in _PLAIN or (cls is float and math.isfinite(value)):
            return value
        numbers, key = self._numbers, id(value)
        if key in numbers:
            if numbers[key] is None:
                raise Unsaveable(f"a {cls.__name__} that holds itself")
            return ["same", numbers[key]]
        numbers[key] = None
        node = self._node(value, cls)
        numbers[key] = len(self._finished)
        self._finished.append(value)
        return node

    def _node(self, value: Any, cls: type) -> Any:
        if cls is np.ndarray:
            name = _dtype_name(value.dtype)
            self.arrays[name].append(value)
            return ["array", name, *value.shape]
        if cls is dict and all(type(key) is str for key in value):
            node = {}
            try:
                for key, item in value.items():
                    node[key] = self.pack(item)
            except Unsaveable as error:
                error.path.append(key)
                raise
            return node
        if not (tag := _TAGS.get(cls)) and isinstance(value, _FAMILIES):
            tag = next((_TAGS[base] for base in cls.__mro__ if base in _TAGS), None)
        if not tag:
            raise Unsaveable(f"a {cls.__name__}")
        return [tag, *map(self.pack, _KINDS[tag].split(value))]


class Unpacker:
    """Takes each array from where the last of its type ended, so no byte is used twice."""

    def __init__(self, root: object, arrays: dict[str, NDArray[Any]]) -> None:
        self._arrays = dict(arrays)
        self._finished: list[tuple[object, int]] = [(root, 0)]
        self._unfolded = 0

    def unpack(self, node: Any) -> Any:
        start = self._unfolded
        self._unfolded += _NODE_BYTES
        match node:
            case dict():
                value: Any = {key: self.unpack(item) for key, item in node.items()}
            case ["same", number]:
                value, size = self._finished[_checks.integer("a reference", number, 0)]
                # Lists of references to lists could stand for exponentially many values.
                _memory.require(size, "a value that is used again")
                self._unfolded += size
                return value
            case ["array", name, *shape]:
                size = math.prod(_checks.integer("an array's size", n, 0) for n in shape)
                rest = self._arrays[name]
                value, self._arrays[name] = rest[:size].reshape(shape).astype(name), rest[size:]
                self._unfolded += value.nbytes
            case [tag, *parts]:
                if tag not in _KINDS:
                    raise ValueError(f"there is no kind of value called {_checks.show(tag)}")
                value = _KINDS[tag].join(*map(self.unpack, parts))
            case _:
                return node
        if isinstance(value, Stateful):
            self._unfolded = start + _NODE_BYTES
        self._finished.append((value, self._unfolded - start))
        return value
