"""Closes the gaps that `boundscheck=True` leaves, where Numba would go on with a made-up number."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import extending, types
from numba.core import analysis, cgutils, compiler, compiler_machinery, errors, ir, ir_utils
from numba.core.untyped_passes import InlineClosureLikes


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Guard, InlineClosureLikes)
        passes.finalize()
        return [passes]


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Guard(compiler_machinery.FunctionPass):
    """Raises where Python would: on reading a variable that has no value yet, and on `a += b` or a
    ufunc's `out` with shapes that do not fit. Refuses `.flat`, whose indices go unchecked."""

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
    read, checks, after = [variable.name for variable in statement.list_vars()], [], []
    if isinstance(statement, ir.Assign):
        read.remove(statement.target.name)
        if statement.target.name in flags:
            after = [_assign(flags[statement.target.name], True)]
        if isinstance(statement.value, ir.Expr):
            checks = [(_require_fit, pair) for pair in _written(statement.value, function)]
    checks[:0] = [(_require_assigned, [flags[name]]) for name in read if name in flags]
    before, scope, loc = [], function.blocks[min(function.blocks)].scope, statement.loc
    for check, arguments in checks:
        callee, result = scope.make_temp(loc), scope.make_temp(loc)
        before.append(ir.Assign(ir.Global("check", check, loc), callee, loc))
        before.append(ir.Assign(ir.Expr.call(callee, arguments, (), loc), result, loc))
    return [*before, statement, *after]


def _written(expression: Any, function: Any) -> list[list[Any]]:
    """Each [destination, source] of an operation that may write element by element."""
    if expression.op == "getattr" and expression.attr == "flat":
        raise errors.TypingError(
            "Numba does not check indices into .flat: use .ravel()", expression.loc
        )
    if expression.op == "inplace_binop":
        return [[expression.lhs, expression.rhs]]
    if expression.op != "call":
        return []
    try:
        ufunc = function.infer_constant(expression.func)
    except errors.ConstantInferenceError:
        return []
    if not isinstance(ufunc, np.ufunc):
        return []
    sources, outs = expression.args[: ufunc.nin], expression.args[ufunc.nin :]
    return [[out, source] for out in outs for source in sources]


@extending.register_jitable
def _require_assigned(assigned: bool) -> None:
    if not assigned:
        raise UnboundLocalError


@extending.intrinsic
def _require_fit(typing: Any, destination: Any, source: Any) -> Any:
    """An intrinsic, so that it costs no compilation where the two are plain numbers."""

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
        return context.get_dummy_value()

    return types.none(destination, source), generate
