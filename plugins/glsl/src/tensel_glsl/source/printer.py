"""The printers for desktop GLSL 4.3 and for GLSL ES 3.1."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import attrs

from tensel import UnsupportedError, ir
from tensel.emit import Printer
from tensel.model import Access, DeviceInfo, DType, Quirk, ResourceKind, TexelFormat, preset
from tensel_glsl.gl.formats import FORMATS, type_prefix
from tensel_glsl.source import keywords

_SAME_NAME = "abs min max floor ceil trunc sqrt exp exp2 log log2 dot cross".split()
_ROUGH = "sqrt exp exp2 log log2 pow sin cos tan".split()
_TYPES = {
    ir.Kind.VOID: ("void", ""),
    ir.Kind.BOOL: ("bool", "bvec"),
    ir.Kind.INT: ("int", "ivec"),
    ir.Kind.UINT: ("uint", "uvec"),
    ir.Kind.HALF: ("float", "vec"),
    ir.Kind.FLOAT: ("float", "vec"),
}
_THREAD_IDS = {
    "global": "gl_GlobalInvocationID",
    "local": "gl_LocalInvocationID",
    "group": "gl_WorkGroupID",
}
_SUBGROUP_IDS = {
    "lane": "gl_SubgroupInvocationID",
    "subgroup": "gl_SubgroupID",
    "subgroups": "gl_NumSubgroups",
}
_ATOMICS = {"xchg": "Exchange", "cmpxchg": "CompSwap"}

FLOAT_ATOMICS = "GL_NV_shader_atomic_float"

NEAREST_HALVES = "GL_NV_gpu_shader5"
"""With NVIDIA's own halves, `packHalf2x16` rounds to nearest even. GLSL leaves that open."""

_SMALL = {DType.UINT8: "uint8_t", DType.UINT16: "uint16_t"}
"""The same extension's types for less than a word."""

# Core supplies `mul_hi`: Mesa 22 gets `umulExtended` wrong where it knows the operands.
_ON_BITS = {
    "popcount": "uint tsl_popcount(uint x) { return uint(bitCount(x)); }",
    "clz": "uint tsl_clz(uint x) { return uint(31 - findMSB(x)); }",
}
_BITCASTS = {
    (ir.Kind.FLOAT, ir.Kind.INT): "floatBitsToInt",
    (ir.Kind.FLOAT, ir.Kind.UINT): "floatBitsToUint",
    (ir.Kind.INT, ir.Kind.FLOAT): "intBitsToFloat",
    (ir.Kind.UINT, ir.Kind.FLOAT): "uintBitsToFloat",
}
_DIMENSIONS = {
    ResourceKind.IMAGE_BUFFER: "Buffer",
    ResourceKind.TEXTURE_2D: "2D",
    ResourceKind.TEXTURE_3D: "3D",
    ResourceKind.TEXTURE_ARRAY: "2DArray",
}


class GlslPrinter(Printer):
    """Desktop GLSL 4.3. Its slots are in the spaces "buffer", "texture", "image" and "uniform"."""

    TARGET = "glsl"
    PRESET = "gl"
    # NVIDIA's compiler gives each element a register of four lanes, and has 4,096 in all.
    TRAITS = ir.Traits(
        signed_overflow_wraps=True,
        max_private_elements=2048,
        max_table_bytes=4 << 10,
        all_atomics=True,
    )
    RESERVED = keywords.RESERVED
    RESERVED_PATTERN = keywords.RESERVED_PATTERN
    BARRIER = "memoryBarrierShared(); barrier()"
    GROUP_WORDS = frozenset(
        """
        barrier shared gl_LocalInvocationID gl_LocalInvocationIndex gl_WorkGroupID
        gl_WorkGroupSize gl_NumWorkGroups
        """.split()
    )
    LITERAL_SUFFIXES: ClassVar[Mapping[ir.Kind, str]] = {ir.Kind.UINT: "u"}
    INTRINSICS: ClassVar[Mapping[str, str]] = {
        **{name: name for name in _SAME_NAME},
        **{f"native_{name}": name for name in _ROUGH},
        "rint": "roundEven",
        "rsqrt": "inversesqrt",
        "native_rsqrt": "inversesqrt",
        "pack_half": "packHalf2x16",
        "unpack_half": "unpackHalf2x16",
        **{name: f"tsl_{name}" for name in _ON_BITS},
        "sub_group_shuffle": "subgroupShuffle",
        "sub_group_reduce_add": "subgroupAdd",
        "sub_group_reduce_min": "subgroupMin",
        "sub_group_reduce_max": "subgroupMax",
        "sub_group_scan_inclusive_add": "subgroupInclusiveAdd",
    }
    _VERSION: ClassVar = "#version 430 core"

    @classmethod
    def traits(cls, info: DeviceInfo) -> ir.Traits:
        atomics = cls._is_desktop() and FLOAT_ATOMICS in info.features
        rounds = NEAREST_HALVES in info.features
        return attrs.evolve(
            super().traits(info),
            float_atomics=atomics,
            rounds_half_buffers=rounds,
            stores_small_pieces=rounds and cls._is_desktop(),
        )

    def slot_space(self, resource: ir.ResourceVar | None) -> str:
        if resource is None:
            return "uniform"
        if resource.kind is ResourceKind.BUFFER:
            return "buffer"
        return "texture" if resource.access is Access.READ else "image"

    @property
    def entry_point(self) -> str:
        return "main"

    def header(self) -> Iterable[str]:
        x, y, z = self.module.group
        yield f"\nlayout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;\n"
        yield f"layout(std140, binding = {self.slots[ir.Space.UNIFORM][1]}) uniform Args {{"
        yield from (f"  {self.parameter(uniform)};" for uniform in self.module.uniforms)
        yield f"}} {self.names[ir.Space.UNIFORM]};\n"
        for resource in self.module.resources:
            is_buffer = resource.kind is ResourceKind.BUFFER
            yield self._buffer(resource) if is_buffer else self._texture(resource)
        yield from (f"shared {self.declaration(var, None)};" for var in self.module.group_arrays)

    def before_preludes(self) -> Iterable[str]:
        module, extensions = self.module, []
        operations = {name for name in module.intrinsics if name.startswith("sub_group")}
        if operations or module.thread_ids & _SUBGROUP_IDS.keys():
            parts = {"shuffle" if name.endswith("shuffle") else "arithmetic" for name in operations}
            extensions += [f"GL_KHR_shader_subgroup_{part}" for part in sorted({"basic", *parts})]
        if any(each.atomic and each.dtype.is_float for each in module.resources):
            extensions.append(FLOAT_ATOMICS)
        if any(
            each.kind is ResourceKind.BUFFER and each.dtype in _SMALL for each in module.resources
        ):
            extensions.append(NEAREST_HALVES)
        yield self._VERSION
        yield from (f"#extension {name} : require" for name in extensions)

    def _buffer(self, resource: ir.ResourceVar) -> str:
        slot = self.slots[resource][1]
        qualifiers = "" if resource.aliased else "restrict "
        if resource.access is Access.READ and Quirk.NO_READONLY_BUFFERS not in self.info.quirks:
            qualifiers += "readonly "
        elif resource.access is Access.WRITE and not resource.atomic:
            qualifiers += "writeonly "
        element = _SMALL.get(resource.dtype) or self.type_name(resource.element)
        block = f"Buffer{slot} {{ {element} {self.names[resource]}[]; }}"
        return f"layout(std430, binding = {slot}) {qualifiers}buffer {block};"

    def _texture(self, resource: ir.ResourceVar) -> str:
        space, slot = self.slots[resource]
        prefix = self._precision(resource) + type_prefix(resource.dtype)
        rest = f"{_DIMENSIONS[resource.kind]} {self.names[resource]};"
        if space == "texture":
            return f"layout(binding = {slot}) uniform {prefix}sampler{rest}"
        qualifier = FORMATS[TexelFormat(resource.dtype, resource.lanes)].qualifier
        return f"layout({qualifier}, binding = {slot}) writeonly uniform {prefix}image{rest}"

    def _precision(self, resource: ir.ResourceVar) -> str:
        return ""

    def entry_signature(self) -> str:
        return "void main()"

    def type_name(self, type: ir.Type) -> str:
        scalar, vector = _TYPES[type.kind]
        return scalar if type.lanes <= 1 else f"{vector}{type.lanes}"

    @classmethod
    def _is_desktop(cls) -> bool:
        return cls._VERSION.endswith("core")

    def array(self, var: ir.Var, items: str) -> str:
        return f"{self.type_name(var.type)}[]({items})"

    def spell_thread_id(self, node: ir.ThreadId) -> str:
        return _SUBGROUP_IDS.get(node.which) or f"{_THREAD_IDS[node.which]}.{'xyz'[node.axis]}"

    def spell_intrinsic(self, node: ir.Intrinsic) -> str:
        if node.name in _ON_BITS:
            self.require(_ON_BITS[node.name])
        return super().spell_intrinsic(node)

    def spell_bitcast(self, node: ir.Bitcast) -> str:
        return f"{_BITCASTS[node.value.type.kind, node.type.kind]}({self.expr(node.value)})"

    def spell_load(self, node: ir.Load) -> str:
        element = super().spell_load(node)
        return f"uint({element})" if node.resource.dtype in _SMALL else element

    def store(self, node: ir.Store) -> str:
        if small := _SMALL.get(node.resource.dtype):
            element = f"{self.names[node.resource]}[{self.expr(node.index)}]"
            return f"{element} = {small}({self.expr(node.value)})"
        return super().store(node)

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        level = "" if node.resource.kind is ResourceKind.IMAGE_BUFFER else ", 0"
        return f"texelFetch({self.names[node.resource]}, {self.expr(node.position)}{level})"

    def spell_atomic(self, node: ir.Atomic) -> str:
        element, operands = self.atomic_operands(node)
        return f"atomic{_ATOMICS.get(node.op, node.op.title())}({element}, {operands})"

    def store_texel(self, node: ir.StoreTexel) -> str:
        return f"imageStore({self.names[node.resource]}, {self.exprs((node.position, node.value))})"


class GlslEsPrinter(GlslPrinter):
    """GLSL ES 3.1, where `half` is `mediump float`.

    An ES operation is only as precise as its operands, and a constructor does not raise that. So
    a `mediump` value that goes on as a float passes through `widen`, which compiles to nothing.
    """

    TARGET = "glsl-es"
    PRESET = "gles"
    TRAITS = attrs.evolve(GlslPrinter.TRAITS, half_arithmetic=True)
    _VERSION: ClassVar = "#version 310 es"

    def before_preludes(self) -> Iterable[str]:
        yield from super().before_preludes()
        if any(each.kind is ResourceKind.IMAGE_BUFFER for each in self.module.resources):
            yield "#extension GL_EXT_texture_buffer : require"
        yield "precision highp float;"
        yield "precision highp int;"

    def _texture(self, resource: ir.ResourceVar) -> str:
        # A phone's preset lists what its OpenCL can write, which is more.
        texel = TexelFormat(resource.dtype, resource.lanes)
        if resource.access is Access.WRITE and texel not in preset(self.PRESET).writable_formats:
            raise UnsupportedError(
                f"GLSL ES cannot write `{resource.tensor}`: it has no {FORMATS[texel].qualifier} "
                "images. It writes texels of four channels, or of one 32-bit channel; "
                "a texture_2d or a buffer holds any count"
            )
        return super()._texture(resource)

    def _precision(self, resource: ir.ResourceVar) -> str:
        return "mediump " if resource.dtype is DType.FLOAT16 else "highp "

    def parameter(self, var: ir.Var) -> str:
        return _mediump(var.type) + super().parameter(var)

    def signature(self, function: ir.Function, parameters: str) -> str:
        return _mediump(function.result) + super().signature(function, parameters)

    def _widen(self, type: ir.Type, text: str) -> str:
        name = self.type_name(type)
        self.require(f"{name} widen({name} v) {{ return v; }}")
        return f"widen({text})"

    def spell_convert(self, node: ir.Convert) -> str:
        value = node.value
        if value.type.kind is ir.Kind.HALF:
            text = self._widen(value.type, self.expr(value))
            return text if node.type.is_float else f"{self.type_name(node.type)}({text})"
        if node.type.kind is ir.Kind.HALF and _is_half_texel(value):
            assert isinstance(value, ir.LoadTexel)
            return super().spell_load_texel(value)
        return super().spell_convert(node)

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        text = super().spell_load_texel(node)
        return self._widen(node.type, text) if _is_half_texel(node) else text

    def spell_intrinsic(self, node: ir.Intrinsic) -> str:
        text = super().spell_intrinsic(node)
        return self._widen(node.type, text) if node.name == "unpack_half" else text


def _mediump(type: ir.Type) -> str:
    return "mediump " if type.kind is ir.Kind.HALF else ""


def _is_half_texel(node: ir.Expr) -> bool:
    return isinstance(node, ir.LoadTexel) and node.resource.dtype is DType.FLOAT16
