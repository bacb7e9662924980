"""WGSL."""

import math
from collections.abc import Iterable, Iterator
from typing import ClassVar

import attrs
import numpy as np

from tensel import UnsupportedError, ir
from tensel.emit import Printer
from tensel.model import Access, DeviceInfo, DType, ResourceKind, TexelFormat
from tensel_webgpu import words
from tensel_webgpu.formats import FORMAT_NAMES, VIEW_DIMENSIONS

_SCALARS = {
    ir.Kind.BOOL: "bool",
    ir.Kind.INT: "i32",
    ir.Kind.UINT: "u32",
    ir.Kind.HALF: "f16",
    ir.Kind.FLOAT: "f32",
}
_SAMPLED_TYPES = {"i": "i32", "u": "u32"}
_BUILTINS = {
    "global": "global_invocation_id",
    "local": "local_invocation_id",
    "group": "workgroup_id",
}
_SUBGROUP_BUILTINS = {
    "lane": "subgroup_invocation_id",
    "subgroup": "subgroup_id",
    "subgroups": "num_subgroups",
}

FLOAT_ATOMICS = "shader-float32-atomic"
WGPU_SUBGROUPS = "subgroup"
"""wgpu's own feature, which unlike the specification's "subgroups" takes no directive."""

NEAREST_HALVES = "nearest-halves"
"""Ours, for a driver that rounds a stored half to nearest even. WGSL leaves that open."""

# Core has checked who reaches them, and knows of more values that a subgroup shares.
ENABLE_SUBGROUPS = "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n"

# The only comparing exchange may fail even though the element is as expected.
_EXCHANGE = """
fn tsl_exchange_{name}(at: i32, expected: {type}, value: {type}) -> {type} {{
  var result = atomicCompareExchangeWeak(&{name}[at], expected, value);
  while (!result.exchanged && result.old_value == expected) {{
    result = atomicCompareExchangeWeak(&{name}[at], expected, value);
  }}
  return result.old_value;
}}"""
_SAME_NAME = "abs min max floor ceil trunc sqrt exp exp2 log log2 dot fma cross".split()
_ROUGH = "sqrt exp exp2 log log2 pow sin cos tan".split()
ENABLE_HALF = "enable f16;\n"
_FLOAT_MAX = float(np.finfo(np.float32).max)

# WGSL takes a value from writable memory to be uniform only if `workgroupUniformLoad` gave it.
_AGREED = """var<workgroup> agreement: bool;
var<private> is_first_thread: bool;

fn agreed(condition: bool) -> bool {
  if (is_first_thread) {
    agreement = condition;
  }
  return workgroupUniformLoad(&agreement);
}"""


class WgslPrinter(Printer):
    """Prints WGSL as the specification has it, which is stricter than wgpu's compiler."""

    TARGET = "wgsl"
    PRESET = "webgpu"
    # The specification promises 8,192 bytes in a function, and 2,047 elements in a constructor.
    TRAITS = ir.Traits(
        half_arithmetic=True,
        signed_overflow_wraps=True,
        max_private_bytes=8 << 10,
        max_table_bytes=4 * 2047,
        all_atomics=True,
    )
    RESERVED = words.WORDS | {
        *"Args agreement is_first_thread thread_index widest_subgroup".split(),
        *(f"{which}_id" for which in _BUILTINS | _SUBGROUP_BUILTINS),
    }
    RESERVED_PATTERN = words.FAMILIES
    GROUP_WORDS = frozenset(
        "workgroup workgroupBarrier workgroupUniformLoad storageBarrier textureBarrier".split()
    )
    BARRIER = "workgroupBarrier()"
    HAS_TERNARY = False
    LITERAL_SUFFIXES: ClassVar = {**Printer.LITERAL_SUFFIXES, ir.Kind.INT: "i"}

    # The specification allows the other functions errors of thousands of ulps, or bounds them
    # only on a short interval, so core supplies those.
    INTRINSICS: ClassVar = {
        **{name: name for name in _SAME_NAME},
        **{f"native_{name}": name for name in _ROUGH},
        "rint": "round",
        "rsqrt": "inverseSqrt",
        "native_rsqrt": "inverseSqrt",
        "agreed": "agreed",
        "pack_half": "pack2x16float",
        "unpack_half": "unpack2x16float",
        "popcount": "countOneBits",
        "clz": "countLeadingZeros",
        "sub_group_shuffle": "subgroupShuffle",
        "sub_group_reduce_add": "subgroupAdd",
        "sub_group_reduce_min": "subgroupMin",
        "sub_group_reduce_max": "subgroupMax",
        "sub_group_scan_inclusive_add": "subgroupInclusiveAdd",
    }

    @classmethod
    def traits(cls, info: DeviceInfo) -> ir.Traits:
        traits = attrs.evolve(
            super().traits(info),
            float_atomics=FLOAT_ATOMICS in info.features,
            rounds_half_buffers=NEAREST_HALVES in info.features,
        )
        if not traits.half_arithmetic:
            return traits
        return attrs.evolve(traits, buffer_dtypes=traits.buffer_dtypes | {DType.FLOAT16})

    def __init__(self, module: ir.Module, info: DeviceInfo) -> None:
        super().__init__(module, info)
        self._exchanges: dict[str, None] = {}

    def before_preludes(self) -> Iterator[str]:
        operates = any(name.startswith("sub_group") for name in self.module.intrinsics)
        uses = operates or self.module.thread_ids & _SUBGROUP_BUILTINS.keys()
        if uses and WGPU_SUBGROUPS not in self.info.features:
            yield ENABLE_SUBGROUPS

    def footer(self) -> Iterable[str]:
        return self._exchanges

    def header(self) -> Iterator[str]:
        if self.module.preamble and self.info.half_arithmetic:
            self.require(ENABLE_HALF)  # Native source may use halves anywhere.
        yield "struct Args {"
        yield from (f"  {self.parameter(uniform)}," for uniform in self.module.uniforms)
        yield "}\n"
        for resource in self.module.resources:
            yield f"{self._slot(resource)} {self._resource(resource)};"
        yield f"{self._slot(ir.Space.UNIFORM)} var<uniform> {self.names[ir.Space.UNIFORM]}: Args;"
        for array in self.module.group_arrays:
            yield f"var<workgroup> {self.parameter(array)};"
        if "agreed" in self.module.intrinsics:
            yield _AGREED

    def _slot(self, bound: ir.Global) -> str:
        return f"@group(0) @binding({self.slots[bound][1]})"

    def _resource(self, resource: ir.ResourceVar) -> str:
        name, written = self.names[resource], Access.WRITE in resource.access
        if resource.kind is ResourceKind.BUFFER:
            element = self._element(resource)
            element = f"atomic<{element}>" if resource.atomic else element
            return f"var<storage, {'read_write' if written else 'read'}> {name}: array<{element}>"
        if resource.kind not in VIEW_DIMENSIONS:
            raise UnsupportedError(
                f"WGSL has no {resource.kind}; put `{resource.tensor}` in a buffer"
            )
        dimension = VIEW_DIMENSIONS[resource.kind].replace("-", "_")
        if written:
            texel = FORMAT_NAMES[TexelFormat(resource.dtype, resource.lanes)]
            return f"var {name}: texture_storage_{dimension}<{texel}, write>"
        sampled = "f32" if resource.dtype.is_float else _SAMPLED_TYPES[resource.dtype.numpy.kind]
        return f"var {name}: texture_{dimension}<{sampled}>"

    def _element(self, buffer: ir.ResourceVar) -> str:
        return self.type_name(buffer.element)

    def entry_signature(self) -> str:
        used = [which for which in _BUILTINS if which in self.module.thread_ids]
        used = ["group"] if self._is_flattened else used
        ids = [f"@builtin({_BUILTINS[which]}) {which}_id: vec3u" for which in used]
        ids += [
            f"@builtin({builtin}) {which}_id: u32"
            for which, builtin in _SUBGROUP_BUILTINS.items()
            if which in self.module.thread_ids
        ]
        if "subgroups" in self.module.thread_ids:
            ids.append("@builtin(subgroup_size) widest_subgroup: u32")
        if self._is_flattened or "agreed" in self.module.intrinsics:
            ids.append("@builtin(local_invocation_index) thread_index: u32")
        group = self.module.group
        size = math.prod(group) if self._is_flattened else ", ".join(map(str, group))
        return f"@compute @workgroup_size({size})\nfn {self.entry_point}({', '.join(ids)})"

    @property
    def _is_flattened(self) -> bool:
        """Whether the group is declared as one row: wgpu has subgroups' ids in no other."""
        has_ids = self.module.thread_ids & _SUBGROUP_BUILTINS.keys()
        return bool(has_ids) and self.module.group[1:] != (1, 1)

    def entry_prologue(self) -> Iterator[str]:
        if self._is_flattened:
            x, y, z = self.module.group
            size = f"vec3u({x}, {y}, {z})"
            yield f"let local_id = thread_index / vec3u(1, {x}, {x * y}) % {size};"
            if "global" in self.module.thread_ids:
                yield f"let global_id = group_id * {size} + local_id;"
        if "agreed" in self.module.intrinsics:
            yield "is_first_thread = thread_index == 0u;"

    def type_name(self, type: ir.Type) -> str:
        if type.kind is ir.Kind.HALF:
            self.require(ENABLE_HALF)
        if type.lanes == 1:
            return _SCALARS[type.kind]
        return f"vec{type.lanes}{self.LITERAL_SUFFIXES[type.kind]}"

    def _type_of(self, var: ir.Var) -> str:
        name = self.type_name(var.type)
        name = f"atomic<{name}>" if var in self.module.atomic_arrays else name
        return f"array<{name}, {var.length}>" if var.length else name

    def parameter(self, var: ir.Var) -> str:
        return f"{self.names[var]}: {self._type_of(var)}"

    def signature(self, function: ir.Function, parameters: str) -> str:
        result = "" if function.result is ir.VOID else f" -> {self.type_name(function.result)}"
        return f"fn {self.names[function]}({parameters}){result}"

    def declaration(self, var: ir.Var, value: str | None) -> str:
        if value is None:
            return f"var {self.parameter(var)}"
        return f"{'var' if var.mutable or var.length else 'let'} {self.names[var]} = {value}"

    def table(self, var: ir.Var, value: str) -> str:
        return f"const {self.names[var]} = {value}"

    def array(self, var: ir.Var, items: str) -> str:
        return f"{self._type_of(var)}({items})"

    def loop(self, node: ir.Loop, indent: str) -> None:
        if len(node.steps) < 2:
            super().loop(node, indent)
            return
        # WGSL has no comma operator. The outer braces end the counter's scope.
        outer, inner = indent + "  ", indent + "    "
        self.line(indent + "{")
        if node.start:
            self.line(f"{outer}{self.declare(node.start)};")
        self.line(outer + "loop {")
        if node.condition:
            self.line(f"{inner}if (!{self.operand(node.condition)}) {{ break; }}")
        self.block(node.body, inner)
        self.line(inner + "continuing {")
        self.block(node.steps, inner + "  ")
        for depth in (inner, outer, indent):
            self.line(depth + "}")

    def store(self, node: ir.Store) -> str:
        element = f"{self.names[node.resource]}[{self.expr(node.index)}]"
        if node.resource.atomic:
            return f"atomicStore(&{element}, {self.expr(node.value)})"
        if node.resource.dtype is DType.FLOAT16:
            return f"{element} = {self._element(node.resource)}({self.expr(node.value)})"
        return super().store(node)

    def assignment(self, node: ir.Assign) -> str:
        if isinstance(node.target, ir.Index) and node.target.array in self.module.atomic_arrays:
            return f"atomicStore(&{super().spell_index(node.target)}, {self.expr(node.value)})"
        return super().assignment(node)

    def store_texel(self, node: ir.StoreTexel) -> str:
        return f"textureStore({self._texel(node.resource, node.position)}, {self.expr(node.value)})"

    def _texel(self, texture: ir.ResourceVar, position: ir.Expr) -> str:
        if texture.kind is not ResourceKind.TEXTURE_ARRAY:
            return f"{self.names[texture]}, {self.expr(position)}"
        if isinstance(position, ir.Construct) and len(position.parts) == 3:
            x, y, layer = map(self.expr, position.parts)
            return f"{self.names[texture]}, vec2i({x}, {y}), {layer}"
        whole = self.operand(position)
        return f"{self.names[texture]}, {whole}.xy, {whole}.z"

    def exprs(self, nodes: Iterable[ir.Expr]) -> str:
        # Without parentheses, `a < b, c > d` is the name `a` with a template list.
        listed = list(nodes)
        first = [self.operand(n) if n.type is ir.BOOL else self.expr(n) for n in listed[:-1]]
        return ", ".join([*first, *map(self.expr, listed[-1:])])

    def literal(self, kind: ir.Kind, value: ir.Number) -> str:
        if kind is ir.Kind.HALF:
            self.require(ENABLE_HALF)
        if abs(value) == _FLOAT_MAX:
            # Its shortest decimal form lies above it, which WGSL counts as an overflow.
            return f"{'-' * (value < 0)}3.4028234e+38f"
        return super().literal(kind, value)

    def spell_thread_id(self, node: ir.ThreadId) -> str:
        if node.which == "subgroups":
            # Mesa 22 does not count a last one that is not full.
            return f"max(subgroups_id, {math.prod(self.module.group) - 1}u / widest_subgroup + 1u)"
        return f"{node.which}_id" + f".{'xyz'[node.axis]}" * (node.which in _BUILTINS)

    def spell_index(self, node: ir.Index) -> str:
        element = super().spell_index(node)
        return f"atomicLoad(&{element})" if node.array in self.module.atomic_arrays else element

    def spell_binary(self, node: ir.Binary) -> str:
        if node.op == "!=" and node.left.type.is_float:
            # wgpu's compiler makes `!=` false for NaN.
            return f"!({super().spell_binary(attrs.evolve(node, op='=='))})"
        return super().spell_binary(node)

    def spell_select(self, node: ir.Select) -> str:
        return f"select({self.exprs((node.if_false, node.if_true, node.condition))})"

    def spell_call(self, node: ir.Call) -> str:
        return f"{self.names[node.function]}({self.exprs(node.args)})"

    def spell_bitcast(self, node: ir.Bitcast) -> str:
        return f"bitcast<{self.type_name(node.type)}>({self.expr(node.value)})"

    def spell_load(self, node: ir.Load) -> str:
        element = super().spell_load(node)
        if node.resource.atomic:
            return f"atomicLoad(&{element})"
        widened = node.resource.dtype is DType.FLOAT16
        return f"{self.type_name(node.type)}({element})" if widened else element

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        return f"textureLoad({self._texel(node.resource, node.position)}, 0)"

    def spell_atomic(self, node: ir.Atomic) -> str:
        element, operands = self.atomic_operands(node)
        if node.op != "cmpxchg":
            op = "Exchange" if node.op == "xchg" else node.op.title()
            return f"atomic{op}(&{element}, {operands})"
        name = self.names[node.resource]
        self._exchanges[_EXCHANGE.format(name=name, type=self.type_name(node.type))] = None
        return f"tsl_exchange_{name}({self.expr(node.index)}, {operands})"
