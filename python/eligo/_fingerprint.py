"""A digest of code or data that is the same in every process, and changes when they do."""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator

from eligo import _snapshot
from eligo._finite import FiniteSource

_PLAIN = (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes)
# Each process seeds these anew. A SciPy distribution holds the first, even if it never draws on it.
_GLOBAL_STREAMS = [vars(module)["random"].__self__ for module in (np.random, random)]


def of(value: object, exact: bool = False) -> str:
    """An object with a `fingerprint` string is known by that. Installed functions and classes are
    known by name, and the user's own by their code and the values that it refers to.

    `exact` is for a snapshot that is to be compiled, where 1 is not 1.0, and an object of an
    unknown kind equals only itself.
    """
    # It holds on to each object, so that its id is not used again.
    seen: dict[int, tuple[object, str]] = {}

    def digest(value: object, depth: int) -> str:
        if id(value) not in seen:
            seen[id(value)] = value, f"a cycle to depth {depth}"
            kind, contents = _split_exactly(value) if exact else _split(value)
            parts = [digest(each, depth + 1) for each in contents]
            if isinstance(value, set | frozenset):
                parts.sort()
            seen[id(value)] = value, hashlib.sha256(repr((kind, *parts)).encode()).hexdigest()
        return seen[id(value)][1]

    return digest(value, 0)


def _split_exactly(value: Any) -> tuple[str, list[Any]]:
    if _snapshot.in_library(value):
        return f"{getattr(value, '__module__', None)}.{value.__name__}", []
    if isinstance(value, np.ndarray | np.generic):
        return _split_array(value)
    if isinstance(value, (*_PLAIN, slice, enum.Enum, np.dtype, np.ufunc)):
        return repr(value), []
    if isinstance(value, tuple | frozenset):
        return f"collection {getattr(value, '_fields', ())}", list(value)
    if isinstance(value, enum.EnumType):
        return "enumeration", list(value.__members__.items())
    if isinstance(value, type):
        fields = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        return f"class {value.__name__} {fields}", []
    return _split_function(value) or (f"{type(value).__name__} {id(value)}", [])


def _split(value: Any) -> tuple[str, list[Any]]:
    """What kind of thing it is, and the things that it is made of."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is str and value in gymnasium.registry:
        return "id", [gymnasium.registry[value]]
    if type(value) in _PLAIN or isinstance(value, np.generic):
        return repr(value), []
    if isinstance(value, EnvSpec | WrapperSpec):
        return "spec", [{**vars(value), "entry_point": _loaded(value.entry_point)}]
    if any(value is stream for stream in _GLOBAL_STREAMS):
        return "global stream", []
    if isinstance(value, types.ModuleType):
        return f"module {value.__name__}", []
    if isinstance(stated := getattr(value, "fingerprint", None), str):
        return "stated", [stated]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return _split_array(value)
    if type(value) in (list, tuple, set, frozenset):
        return "collection", list(value)
    if type(value) is dict or isinstance(value, types.MappingProxyType):
        return "mapping", sorted(value.items(), key=lambda item: of(item[0]))
    if isinstance(value, FiniteSource):
        return "model", [value.outcomes]
    if isinstance(value, gymnasium.Space):
        return "space", [type(value), {**vars(value), "_np_random": None}]
    return _split_code(value) or _split_object(value)


def _split_array(value: Any) -> tuple[str, list[Any]]:
    return f"{value.dtype.descr} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}", []


def _loaded(entry_point: object) -> object:
    """What "module:name" stands for. If that is nothing, making the environment will say why."""
    if isinstance(entry_point, str):
        with contextlib.suppress(ImportError, AttributeError, ValueError, gymnasium.error.Error):
            return load_env_creator(entry_point)
    return entry_point


def _split_function(value: Any) -> tuple[str, list[Any]] | None:
    if isinstance(value, types.FunctionType):
        keywords = tuple((value.__kwdefaults__ or {}).items())
        used = _through_modules(_snapshot.reads(value))
        return "function", [value.__code__, value.__defaults__, keywords, *used]
    if isinstance(value, types.CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
        return f"code {names}", [value.co_code, value.co_exceptiontable, value.co_consts]
    return None


def _through_modules(reads: Iterator[tuple[str, Any, _snapshot.Names]]) -> Iterator[object]:
    """A module of the user's counts as those of its attributes that are read."""
    for name, value, attributes in reads:
        if isinstance(value, types.ModuleType) and not _is_installed(value.__name__):
            value = tuple(_through_modules(_snapshot.attributes_of(value, attributes)))
        yield name, value


def _split_code(value: Any) -> tuple[str, list[Any]] | None:
    if hasattr(value, "__wrapped__") and not isinstance(value, type | types.MethodType):
        # It has taken the name and the module of what it wraps, whoever wrote it.
        function = isinstance(value, types.FunctionType)
        if not _is_installed(
            value.__globals__.get("__name__") if function else type(value).__module__
        ):
            return _split_function(value)
        if not (function and _is_installed(value.__module__)):
            return "wrapper", [type(value), value.__wrapped__]
    if isinstance(value, type | types.FunctionType) and _is_installed(value.__module__):
        # A function that a library has made to order holds what it was made from.
        held = list(_captured(value)) if "<locals>" in value.__qualname__ else []
        return f"{value.__module__}.{value.__qualname__}", held
    if isinstance(value, type):
        own = {
            k: v for k, v in vars(value).items() if callable(v) or not k.startswith(("__", "_abc"))
        }
        return "class", [value.__bases__, own]
    if isinstance(value, property):
        return "property", [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return "property", [value.func]
    if isinstance(value, types.MethodType):
        return "method", [value.__func__, value.__self__]
    return _split_function(value)


def _split_object(value: Any) -> tuple[str, list[Any]]:
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock, a file or a queue, each with its own error; none is a setting
        return "opaque", [type(value)]
    if isinstance(reduced, str):
        return f"global {reduced}", []
    return "object", [list(each) if isinstance(each, Iterator) else each for each in reduced]


def _is_installed(module: str | None) -> bool:
    if (module or "").partition(".")[0] in {"eligo", *sys.stdlib_module_names}:
        return True
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return "site-packages" in file or "dist-packages" in file


def _captured(function: object) -> Iterator[object]:
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            yield cell.cell_contents
