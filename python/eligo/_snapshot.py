"""Copies a function together with all that it reads.

Numba reads a function's globals once, when it compiles. Working on a copy keeps the plain function,
the compiled one and the one in another process in agreement, whatever becomes of the originals.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

Names: TypeAlias = dict[str, "Names"]
"""Names that are read, each with those of its attributes that are."""

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba"}
# cloudpickle sends a module by value only if no import leads to it.
_MODULE = "<snapshot>"
_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME"
_FREE_LOADS = "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"


def plain(function: object) -> object:
    """The Python function behind one that Numba has decorated, or else the object itself."""
    return getattr(function, "py_func", function) if callable(function) else function


def take(function: FunctionType, wrap: Callable[[FunctionType], Any] = lambda copy: copy) -> Any:
    """A copy that shares no array with the original. `wrap` decorates it and all that it calls."""
    copies: dict[FunctionType, Any] = {}

    def of_function(original: FunctionType) -> Any:
        if original not in copies:
            code = original.__code__
            scope: dict[str, Any] = {}
            cells = {name: CellType() for name in code.co_freevars}
            copy = FunctionType(code, scope, closure=tuple(cells.values()))
            copy.__defaults__ = of(original.__defaults__, {})
            copy.__kwdefaults__ = original.__kwdefaults__
            copies[original] = wrap(copy)
            for name, value, attributes in reads(original):
                _refuse_other_streams(code.co_name, name, value, attributes)
                if name in cells:
                    cells[name].cell_contents = of(value, attributes)
                else:
                    scope[name] = of(value, attributes)
        return copies[original]

    def of(value: Any, attributes: Names) -> Any:
        value = plain(value)
        if in_library(value):
            return value
        if isinstance(value, FunctionType):
            return of_function(value)
        if isinstance(value, ModuleType):
            module = ModuleType(_MODULE)
            vars(module).update((n, of(v, a)) for n, v, a in attributes_of(value, attributes))
            return module
        if isinstance(value, np.ndarray):
            return read_only(value)
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(of(item, {}) for item in value)
        return value

    return of_function(function)


def read_only(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def in_library(value: object) -> bool:
    if isinstance(value, ModuleType):
        home = value.__name__
    elif isinstance(value, FunctionType):
        home = value.__globals__.get("__name__", "")
    else:
        home = getattr(value, "__module__", None) or "" if hasattr(value, "__name__") else ""
    return home.partition(".")[0] in _LIBRARIES


def attributes_of(module: ModuleType, names: Names) -> Iterator[tuple[str, Any, Names]]:
    for name, attributes in names.items():
        if hasattr(module, name):
            yield name, getattr(module, name), attributes


def reads(function: FunctionType) -> Iterator[tuple[str, Any, Names]]:
    """The globals and the variables of enclosing functions that it reads."""
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for name, attributes in _names(code, code.co_freevars, {}).items():
        if name in cells or name in function.__globals__:
            try:
                value = cells[name].cell_contents if name in cells else function.__globals__[name]
            except ValueError:  # not yet assigned
                continue
            yield name, value, attributes


def _names(code: CodeType, free: tuple[str, ...], found: Names) -> Names:
    latest: Names = {}
    for step in dis.get_instructions(code):
        if step.opname in _GLOBAL_LOADS or (step.opname in _FREE_LOADS and step.argval in free):
            latest = found.setdefault(step.argval, {})
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            latest = latest.setdefault(step.argval, {})
        elif step.opname != "EXTENDED_ARG":
            latest = {}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _names(inner, tuple(name for name in inner.co_freevars if name in free), found)
    return found


def _refuse_other_streams(reader: str, name: str, value: object, attributes: Names) -> None:
    """Numba compiles these too, with a stream per thread that no seed of eligo's reaches."""
    source = getattr(value, "__self__", value)
    home = source.__name__ if isinstance(source, ModuleType) else type(source).__module__
    if home == "random" or home.startswith("numpy.random"):
        raise ValueError(
            f"{reader} draws from {name}, which cannot be seeded: draw from the argument rng"
        )
    if isinstance(value, ModuleType):
        for attribute, inner, rest in attributes_of(value, attributes):
            _refuse_other_streams(reader, f"{name}.{attribute}", inner, rest)
