"""Compiles a CompiledEnv's functions, with Numba, into C functions that the core can call."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np import arrayobj

from eligo import _fingerprint, _jit_guards, _jit_random, _snapshot

if TYPE_CHECKING:
    from eligo._program import Program

# By function and arguments, so that neither new values of parameters nor copies compile again.
_COMPILED: dict[tuple[str, str, str], Any] = {}
_BYTES = ir.IntType(8).as_pointer()


class Slot(enum.IntEnum):
    """The pointers of the core's `CompiledTask::Frame`."""

    STATE = 0
    ACTION = 1
    RANDOM = 2
    OBSERVATION = 3
    MASK = 4
    PARAMETERS = 5
    RESULT = 6


@dataclass(frozen=True)
class _Value:
    """A number or an array, `offset` bytes beyond one of the frame's pointers."""

    slot: Slot
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int = 0

    @property
    def type(self) -> Any:
        item, fixed = numba.from_dtype(self.dtype), self.slot == Slot.PARAMETERS
        return types.Array(item, len(self.shape), "C", fixed) if self.shape else item

    def load(self, context: Any, builder: Any, frame: Any) -> Any:
        item = numba.from_dtype(self.dtype)
        start = cgutils.gep(builder, _pointer(builder, frame, self.slot), self.offset)
        data = builder.bitcast(start, context.get_data_type(item).as_pointer())
        if not self.shape:
            return context.unpack_value(builder, item, data)
        array = context.make_array(self.type)(context, builder)
        shape, strides = (
            [context.get_constant(types.intp, n) for n in sizes]
            for sizes in (self.shape, np.empty(self.shape, self.dtype).strides)
        )
        arrayobj.populate_array(array, data, shape, strides, self.dtype.itemsize, meminfo=None)
        return array._getvalue()


@dataclass(frozen=True)
class _Rng:
    type = _jit_random.RNG

    def load(self, context: Any, builder: Any, frame: Any) -> Any:
        return _pointer(builder, frame, Slot.RANDOM)


@dataclass(frozen=True)
class _Tuple:
    items: tuple[Any, ...]
    kind: type = tuple

    @property
    def type(self) -> Any:
        return types.BaseTuple.from_types([item.type for item in self.items], self.kind)

    def load(self, context: Any, builder: Any, frame: Any) -> Any:
        items = [item.load(context, builder, frame) for item in self.items]
        return context.make_tuple(builder, self.type, items)


def _pointer(builder: Any, frame: Any, slot: Slot) -> Any:
    return builder.load(cgutils.gep(builder, builder.bitcast(frame, _BYTES.as_pointer()), slot))


def address(program: Program, role: str) -> int:
    """That of the `CompiledTask::Call` for "reset", "step", "observe" or "mask"."""
    function, arguments = program.functions[role], _arguments(program, role)
    key = role, _fingerprint.of(function, exact=True), repr((arguments, program.params._fields))
    if key not in _COMPILED:
        _COMPILED[key] = _compile(role, function, arguments)
    return int(_COMPILED[key].address)


def _arguments(program: Program, role: str) -> _Tuple:
    real, actions = np.dtype(np.float64), program.actions
    own: dict[str, list[Any]] = {
        "reset": [_Rng()],
        "step": [_Value(Slot.ACTION, program.action_dtype, actions.shape), _Rng()],
        "observe": [_Value(Slot.OBSERVATION, real, program.observations.shape or (1,))],
        "mask": [_Value(Slot.MASK, np.dtype(bool), (actions.choices,))],
    }
    items = [_Value(Slot.STATE, real, (program.state_size,)), *own[role]]
    if program.takes_params(role):
        fields = (program.record.dtype.fields or {}).values()
        values = [_Value(Slot.PARAMETERS, f[0].base, f[0].shape, f[1]) for f in fields]
        items.append(_Tuple(tuple(values), type(program.params)))
    return _Tuple(tuple(items))


def _compile(role: str, function: FunctionType, arguments: _Tuple) -> Any:
    jit = numba.njit(
        boundscheck=True,
        forceinline=True,  # so that checks of indices against the known shapes fold away
        pipeline_class=_jit_guards.Compiler,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    compiled = _snapshot.take(function, jit)
    signature = tuple(arguments.type)
    try:
        compiled.compile(signature)
    except Exception as error:  # Numba's own errors have no common class
        raise TypeError(
            f"Numba cannot compile env's {role}, {function.__name__}. It takes numbers, tuples "
            f"and NumPy arrays, and rng has {', '.join(_jit_random.METHODS)}. To run it in "
            f"Python instead, pass a function that makes the CompiledEnv.\n{error}"
        ) from None
    _require_result(role, compiled.overloads[signature].signature.return_type)

    @extending.intrinsic
    def load(typing: Any, frame: Any) -> Any:
        return arguments.type(frame), lambda c, b, _, given: arguments.load(c, b, given[0])

    def call(frame: Any) -> bool:
        try:
            _store(frame, compiled(*load(frame)))
        except Exception:
            return True
        return False

    return numba.cfunc(types.uint8(types.voidptr))(call)


def _require_result(role: str, result: Any) -> None:
    if role != "step":
        if result != types.none:
            raise TypeError(f"env's {role} must fill its array and return nothing, got {result}")
        return
    pair = tuple(result) if isinstance(result, types.BaseTuple) else ()
    flag = types.Boolean | types.Integer
    if len(pair) != 2 or not (
        isinstance(pair[0], flag | types.Float) and isinstance(pair[1], flag)
    ):
        raise TypeError(
            f"env's step must return (reward, terminated), a number and a bool, got {result}"
        )


@extending.intrinsic
def _store(typing: Any, frame: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        out = builder.bitcast(
            _pointer(builder, given[0], Slot.RESULT), ir.DoubleType().as_pointer()
        )
        for i, kind in enumerate(result if isinstance(result, types.BaseTuple) else ()):
            number = context.cast(builder, builder.extract_value(given[1], i), kind, types.float64)
            builder.store(number, cgutils.gep(builder, out, i))
        return context.get_dummy_value()

    return types.none(frame, result), generate
