"""Lowers a whole kernel."""

import contextlib
import functools

from tensel import ir
from tensel.errors import CompileError
from tensel.lang import syntax as ast
from tensel.lang.parser import GROUP_SIZE, REGISTERS, SUBGROUP_SIZE, UNORDERED_SUMS
from tensel.lower import library
from tensel.lower.context import Context, Frame
from tensel.lower.definition import Definition
from tensel.lower.ended_loops import watch_loops
from tensel.lower.fusion import Fusion
from tensel.lower.native import NativeLowerer
from tensel.lower.options import Bounds
from tensel.lower.signature import Signature
from tensel.lower.tensor.grid import begin_kernel
from tensel.lower.tree.functions import Functions, helpers_in_order
from tensel.lower.tree.literals import number

MAX_SUBGROUP = 1024


def lower_kernel(
    definition: Definition, signature: Signature, traits: ir.Traits, zero_clamp: bool
) -> tuple[ir.Module, Context]:
    """The IR of a kernel for arguments of these types, and what was learnt on the way."""
    find = functools.partial(library.function, traits)
    context = Context(definition, signature, traits, find, zero_clamp)
    functions, unit, interface = Functions(context), definition.unit, definition.interface
    tensors, preamble = functions.calls.tensors, None
    if definition.steps:
        output = tensors[interface.outputs[0]]
        output.fused = Fusion(functions, output)
    for node in unit.constants:
        functions.constant(node)
    context.subgroup_size = _subgroup_size(functions)
    asked = unit.attributes.get(REGISTERS)
    registers = functions.values.size(asked[0], "a count of registers") if asked else None
    ordered = UNORDERED_SUMS not in unit.attributes
    with context.build.function(definition.name, [], ir.VOID, ordered=ordered) as made:
        context.frame.names = context.thread_names = begin_kernel(context, tensors)
        for helper in helpers_in_order(unit):
            functions.helper(helper)
        if definition.target:
            native = NativeLowerer(functions.values)
            outside, inside = (s.value for s in unit.main.body.body if isinstance(s, ast.Effect))
            with context.inside(Frame("native", unit, definition.bounds)):
                preamble = native.text(outside)
            body = native.text(inside)
            context.build.extend([*context.frame.prologue, ir.Evaluate(body)])
        else:
            functions.body(unit.main.body)
    watched = definition.bounds is Bounds.RAISE and traits.limits_loops and not definition.target
    entry = watch_loops(context, made[0]) if watched else made[0]
    module = ir.Module(
        entry,
        unit.main.span,
        tuple(interface.tensors),
        tuple(context.uniforms.values()),
        tuple(context.tables.values()),
        signature.group,
        interface.cooperative,
        preamble,
        definition.uses_subgroups,
        context.subgroup_size if definition.uses_subgroups else None,
        registers=registers,
    )
    return module, context


def _subgroup_size(functions: Functions) -> int | None:
    unit = functions.context.definition.unit
    for node in unit.attributes.get(SUBGROUP_SIZE, ()):
        if (size := functions.values.size(node, "a subgroup's size")) > MAX_SUBGROUP:
            raise node.span.error(f"a subgroup has at most {MAX_SUBGROUP} threads, not {size}")
        return size
    # Upstream's macro is written for hardware whose subgroups have the lanes that it names.
    lanes = [
        number(functions.build, call.args[1].text)
        for call in unit.builtin_calls
        if call.name == "SUB_GROUP_BROADCAST" and len(call.args) == 2
        if isinstance(call.args[1], ast.Numeral)
    ]
    last = max((int(lane.values[0]) for lane in lanes if not lane.type.is_float), default=None)
    return None if last is None else min(1 << last.bit_length(), MAX_SUBGROUP)


def required_group(definition: Definition) -> tuple[int, ...]:
    """The sizes that a kernel's `reqd_work_group_size` asks for, if it has that."""
    if GROUP_SIZE not in definition.unit.attributes:
        return ()
    functions = Functions(Context(definition, Signature(), ir.Traits()))
    for node in definition.unit.constants:
        # One that depends on a tensor is not known yet, and is an error only if it is needed.
        with contextlib.suppress(CompileError):
            if not getattr(node, "sizes", ()):
                functions.constant(node)
    sizes = definition.unit.attributes[GROUP_SIZE]
    return tuple(functions.values.size(node, "a work group's size") for node in sizes)
