"""Closes the gaps that `boundscheck=True` leaves, where Numba would go on with a made-up number."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import (
    analysis,
    cgutils,
    compiler,
    compiler_machinery,
    errors,
    imputils,
    ir,
    ir_utils,
)
from numba.core.untyped_passes import InlineClosureLikes

_POWERS = operator.pow, operator.ipow, pow, np.power


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Guard, InlineClosureLikes)
        passes.finalize()
        return [passes]


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Guard(compiler_machinery.FunctionPass):
    """Raises where Python would: on reading a variable that has no value yet, and on `a += b` or a
    ufunc's `out` with shapes that do not fit. These read copies, as they may overlap what they
    write. Raises on an integer to a negative power, which would be 0. Refuses `.flat`, whose
    indices go unchecked."""

    _name = "eligo_guard"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        blocks, entry = function.blocks, function.blocks[min(function.blocks)]
        flags = {
            name: entry.scope.define(f"$assigned_{name}", entry.loc)
            for name in sorted(_doubtful(blocks))
            if not name.startswith("$")
        }
        function._definitions = ir_utils.build_definitions(blocks)
        for block in blocks.values():
            block.body = [new for old in block.body for new in _guarded(old, flags, function)]
        entry.body[:0] = [_assign(flag, False) for flag in flags.values()]
        function._definitions = ir_utils.build_definitions(blocks)
        return True


def _doubtful(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path reads before it assigns them."""
    live, assigned = analysis.compute_use_defs(blocks)
    count = -1
    while count < (count := sum(map(len, live.values()))):
        for label, block in blocks.items():
            for target in block.terminator.get_targets():
                live[label] |= live[target] - assigned[label]
    return set(live[min(blocks)])


def _assign(flag: Any, value: bool) -> Any:
    return ir.Assign(ir.Const(value, flag.loc), flag, flag.loc)


def _guarded(statement: Any, flags: dict[str, Any], function: Any) -> list[Any]:
    """The statement, after the checks that it needs."""
    read, before, after = [variable.name for variable in statement.list_vars()], [], []
    scope, loc = function.blocks[min(function.blocks)].scope, statement.loc

    def call(check: Any, *arguments: Any) -> Any:
        callee, result = scope.make_temp(loc), scope.make_temp(loc)
        before.append(ir.Assign(ir.Global("check", check, loc), callee, loc))
        before.append(ir.Assign(ir.Expr.call(callee, list(arguments), (), loc), result, loc))
        return result

    if isinstance(statement, ir.Assign):
        read.remove(statement.target.name)
        if statement.target.name in flags:
            after = [_assign(flags[statement.target.name], True)]
    for name in read:
        if name in flags:
            call(_require_assigned, flags[name])
    if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
        _guard_expression(statement.value, function, call)
    return [*before, statement, *after]


def _guard_expression(expression: Any, function: Any, call: Callable[..., Any]) -> None:
    if expression.op == "getattr" and expression.attr == "flat":
        raise errors.TypingError(
            "Numba does not check indices into .flat: use .ravel()", expression.loc
        )
    if expression.op in ("binop", "inplace_binop") and expression.fn in _POWERS:
        call(_require_whole_power, expression.lhs, expression.rhs)
    if expression.op == "inplace_binop":
        expression.rhs = call(_fitting_copy, expression.lhs, expression.rhs)
    if expression.op != "call":
        return
    try:
        callee, given = function.infer_constant(expression.func), list(expression.args)
    except errors.ConstantInferenceError:
        return
    if any(callee is power for power in _POWERS) and len(given) > 1:
        call(_require_whole_power, *given[:2])
    if isinstance(callee, np.ufunc):
        for out in given[callee.nin :]:
            given[: callee.nin] = [call(_fitting_copy, out, x) for x in given[: callee.nin]]
        expression.args = given


@extending.register_jitable
def _require_assigned(assigned: bool) -> None:
    if not assigned:
        raise UnboundLocalError


@extending.intrinsic
def _require_whole_power(typing: Any, base: Any, exponent: Any) -> Any:
    """An intrinsic, so that it costs no compilation where it does not apply."""
    whole = all(isinstance(getattr(x, "dtype", x), types.Integer) for x in (base, exponent))

    def check(bases: Any, powers: Any) -> None:
        if np.any(powers < 0) and np.any(np.abs(bases) != 1):
            raise ValueError

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if whole:
            context.compile_internal(builder, check, signature, given)
        return context.get_dummy_value()

    return types.none(base, exponent), generate


@extending.intrinsic
def _fitting_copy(typing: Any, destination: Any, source: Any) -> Any:
    """The source, copied if both are arrays."""

    arrays = isinstance(destination, types.Array) and isinstance(source, types.Array)
    if arrays and source.ndim > destination.ndim:
        raise errors.TypingError(f"{source} has too many axes to be written into {destination}")

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if arrays:
            room, sizes = (
                cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, x).shape)
                for kind, x in zip(signature.args, given, strict=True)
            )
            for own, size in zip(reversed(room), reversed(sizes), strict=False):
                differs = [builder.icmp_signed("!=", size, n) for n in (own, size.type(1))]
                with cgutils.if_unlikely(builder, builder.and_(*differs)):
                    context.call_conv.return_user_exc(builder, ValueError)
            return context.compile_internal(builder, lambda x: x.copy(), result(source), given[1:])
        return imputils.impl_ret_borrowed(context, builder, source, given[1])

    result = source.copy(layout="C", readonly=False) if arrays else source
    return result(destination, source), generate
