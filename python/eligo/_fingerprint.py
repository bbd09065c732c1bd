"""A digest of a setting that is the same in every process, and changes when the setting does."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from eligo._finite import FiniteSource

_PLAIN = (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes)


def of(value: object) -> str:
    """An object with a `fingerprint` string is known by that. Installed functions and classes are
    known by name, and the user's own by their code and the values that it refers to."""
    return _digest(value, {})


def _digest(value: object, seen: dict[int, tuple[object, str]]) -> str:
    # `seen` holds on to each object, so that its id is not used again.
    if id(value) not in seen:
        seen[id(value)] = value, "a cycle"
        kind, contents = _split(value)
        parts = [_digest(each, seen) for each in contents]
        if isinstance(value, set | frozenset):
            parts.sort()
        seen[id(value)] = value, hashlib.sha256(repr((kind, parts)).encode()).hexdigest()
    return seen[id(value)][1]


def _split(value: Any) -> tuple[str, list[Any]]:
    """What kind of thing it is, and the things that it is made of."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) in _PLAIN or isinstance(value, np.generic):
        return repr(value), []
    if isinstance(value, types.ModuleType):
        return f"module {value.__name__}", []
    if isinstance(stated := getattr(value, "fingerprint", None), str):
        return "stated", [stated]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}", []
    if type(value) in (list, tuple, set, frozenset):
        return "collection", list(value)
    if type(value) is dict or isinstance(value, types.MappingProxyType):
        return "mapping", sorted(value.items(), key=lambda item: of(item[0]))
    if isinstance(value, FiniteSource):
        return "model", [value.outcomes]
    if isinstance(value, gymnasium.Space):
        return "space", [type(value), {**vars(value), "_np_random": None}]
    return _split_code(value) or _split_object(value)


def _split_code(value: Any) -> tuple[str, list[Any]] | None:
    if isinstance(value, type | types.FunctionType) and _is_installed(value.__module__):
        # A function that a library has made to order holds what it was made from.
        held = list(_captured(value)) if "<locals>" in value.__qualname__ else []
        return f"{value.__module__}.{value.__qualname__}", held
    if isinstance(value, type):
        own = {
            k: v for k, v in vars(value).items() if callable(v) or not k.startswith(("__", "_abc"))
        }
        return "class", [value.__bases__, own]
    if isinstance(value, types.FunctionType):
        names = set(_names(value.__code__)) & set(value.__globals__)
        used = {name: value.__globals__[name] for name in names}
        defaults = value.__defaults__, value.__kwdefaults__
        return "function", [value.__code__, defaults, used, *_captured(value)]
    if isinstance(value, types.CodeType):
        return "code", [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, property):
        return "property", [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return "property", [value.func]
    if isinstance(value, types.MethodType):
        return "method", [value.__func__, value.__self__]
    if hasattr(value, "__wrapped__"):
        return "wrapper", [type(value), value.__wrapped__]
    return None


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


def _names(code: types.CodeType) -> Iterator[str]:
    """The globals that it reads. `co_names` has the names of attributes too."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in loads)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _captured(function: object) -> Iterator[object]:
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            yield cell.cell_contents
