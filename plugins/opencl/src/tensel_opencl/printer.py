"""OpenCL C 1.2."""

import math
import re
from collections.abc import Iterable

import attrs

from tensel import ir
from tensel.emit import Printer, Ptx
from tensel.model import Access, DeviceInfo, DType, Quirk, ResourceKind

_SAME_NAME = """
    min max floor ceil trunc rint sqrt rsqrt exp exp2 log log2 dot fmin fmax fma round fmod pow
    expm1 log1p sin cos tan asin acos atan atan2 sinh cosh tanh erf erfc cross length
    native_sqrt native_rsqrt native_exp native_exp2 native_log native_log2 native_sin native_cos
    native_tan popcount clz mul_hi
    """.split()

_KEYWORDS = """
    asm auto break case const constant continue default defined do else enum extern false for
    generic global goto if inline kernel local main pipe private read_only read_write register
    restrict return signed sizeof static struct switch true typedef typeof union unsigned uniform
    vec_step void volatile while write_only complex imaginary linux unix MAXFLOAT
    Args zero_border load_half4 store_half4 warp_shuffle add_float pack_half
    """.split()

# OpenCL C declares these at the top level, and drivers define many of them as macros.
_FUNCTIONS = """
    abs abs_diff acosh acospi add_sat all any asinh asinpi atan2pi atanh atanpi barrier bitselect
    cbrt clamp clz copysign cospi ctz degrees distance exp10 fdim fract frexp hadd hypot ilogb
    isequal isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal
    isnotequal isordered isunordered kernel_exec ldexp lgamma lgamma_r log10 logb mad mad24 mad_hi
    mad_sat maxmag mem_fence minmag mix modf mul24 mul_hi nan nextafter normalize popcount pown
    powr prefetch printf radians read_mem_fence remainder remquo rhadd rootn rotate select shuffle
    shuffle2 sign signbit sincos sinpi smoothstep step sub_sat tanpi tgamma to_global to_local
    to_private upsample wait_group_events write_mem_fence bit_reverse capture_event_profiling_info
    clk_profiling_info create_user_event enqueue_kernel enqueue_marker is_valid_event
    is_valid_reserve_id memory_order memory_scope nullptr release_event retain_event
    set_user_event_status
    """.split()

_FAMILIES = r"""
    (bool|u?(char|short|int|long)|half|float|double|quad)(\d+(x\d+)?)?
    | \w+_t | [A-Z][A-Z0-9]{3,}
    | (amd|arm|img|intel|nv|pocl|qcom|bitfield|dot_acc|dot_4x8packed|ndrange)_\w+ | \w+_pipe
    | (as|convert)_(u?(char|short|int|long)|half|float|double|size_t)\w*
    | (get|native|half|fast|atomic|atom|async|work_group|sub_group|memory_order|memory_scope)_\w+
    | (vload|vstore|read_image|write_image|cl_|cles_|CLK_|LLVM_)\w*
    """


_IMAGES = {
    ResourceKind.IMAGE_BUFFER: "image1d_buffer_t",
    ResourceKind.TEXTURE_2D: "image2d_t",
    ResourceKind.TEXTURE_3D: "image3d_t",
    ResourceKind.TEXTURE_ARRAY: "image2d_array_t",
}

_HALF_LOADS = {1: "vload_half", 2: "vloada_half2", 4: "load_half4"}
_HALF_STORES = {1: "vstore_half_rte", 2: "vstorea_half2_rte", 4: "store_half4"}

_TEXEL_SUFFIXES = {ir.Kind.FLOAT: "f", ir.Kind.INT: "i", ir.Kind.UINT: "ui"}

_HALF_PRAGMA = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
_3D_PRAGMA = "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable\n"
_ZERO_BORDER = """__constant sampler_t zero_border =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
"""
# NVIDIA splits vloada_half4 and vstorea_half4 on global memory into narrow accesses.
_LOAD_HALF4 = """float4 load_half4(int i, __global const half* p) {
  uint2 bits = ((__global const uint2*)p)[i];
  return vload_half4(0, (const half*)&bits);
}
"""
_STORE_HALF4 = """void store_half4(float4 value, int i, __global half* p) {
  uint2 bits;
  vstore_half4_rte(value, 0, (half*)&bits);
  ((__global uint2*)p)[i] = bits;
}
"""
_PACK_HALF = """uint pack_half(float2 pair) {
  uint bits;
  vstore_half2_rte(pair, 0, (half*)&bits);
  return bits;
}
"""

PTX = "cl_nv_compiler_options"
"""The extension that shows NVIDIA's compiler, which has no subgroups but takes its own assembly."""

_WARP_SHUFFLE = """uint warp_shuffle(uint value, uint lane) {
  uint result;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, 0x1f, 0xffffffff;"
               : "=r"(result) : "r"(value), "r"(lane));
  return result;
}
"""
_ADD_FLOAT = """float add_float(__global float* p, float value) {
  float old;
  asm volatile("atom.global.add.f32 %0, [%1], %2;"
               : "=f"(old) : "l"(p), "f"(value) : "memory");
  return old;
}
"""
_SUBGROUP_FOLDS = frozenset(
    f"sub_group_{op}" for op in ("reduce_add", "reduce_min", "reduce_max", "scan_inclusive_add")
)
_SUBGROUP_IDS = {
    "lane": "get_sub_group_local_id()",
    "subgroup": "get_sub_group_id()",
    "subgroups": "get_num_sub_groups()",
}


class OpenClPrinter(Printer):
    """Resources are the kernel's arguments, followed by the uniform block as one struct."""

    TARGET = "opencl"
    PRESET = "opencl"
    TRAITS = ir.Traits(
        zero_border=True,
        buffer_dtypes=ir.BUFFER_DTYPES,
        half_arithmetic=True,
        rounds_half_buffers=True,
        rounds_half_conversions=True,
        has_infinite_literals=True,
        all_atomics=True,
        sets_subgroup_size=True,
    )
    INTRINSICS = {name: name for name in (*_SAME_NAME, *_SUBGROUP_FOLDS)} | {
        "abs": "fabs",
        "pack_half": "pack_half",
        "native_pow": "native_powr",
        "saturate": "convert_{}_sat",
        "sub_group_shuffle": "intel_sub_group_shuffle",
    }
    RESERVED = frozenset(_KEYWORDS + _FUNCTIONS)
    RESERVED_PATTERN = re.compile(f"{_FAMILIES} | {Ptx.NAMES}", re.VERBOSE)
    PASSES_GLOBALS = True
    GROUP_WORDS = frozenset(
        "barrier __local local get_local_id get_local_size get_group_id get_num_groups".split()
    )
    BARRIER = "barrier(CLK_LOCAL_MEM_FENCE)"

    @classmethod
    def traits(cls, info: DeviceInfo) -> ir.Traits:
        traits = super().traits(info)
        if PTX not in info.features:
            return traits
        intrinsics = traits.intrinsics - _SUBGROUP_FOLDS
        return attrs.evolve(
            traits,
            intrinsics=intrinsics,
            float_atomics=True,
            matrix_unit=Ptx.matrix_unit(info),
        )

    def slot_space(self, resource: ir.ResourceVar | None) -> str:
        return "argument"

    def type_name(self, type: ir.Type) -> str:
        if type.kind is ir.Kind.HALF:
            self.require(_HALF_PRAGMA)
        return str(type)

    def header(self) -> Iterable[str]:
        if self.module.preamble and self.info.half_arithmetic:
            self.require(_HALF_PRAGMA)  # Native source may use halves anywhere.
        yield "typedef struct {"
        yield from (f"  {self.parameter(uniform)};" for uniform in self.module.uniforms)
        # clSetKernelArg wants the struct's exact size, and the block is a multiple of 16 bytes.
        if spare := -len(self.module.uniforms) % 4:
            yield f"  int padding_[{spare}];"
        yield "} Args;"

    def entry_signature(self) -> str:
        resources = [self._resource(each, not each.aliased) for each in self.module.resources]
        parameters = ",\n    ".join([*resources, self.global_parameter(ir.Space.UNIFORM)])
        fixed = f"__attribute__((reqd_work_group_size{self.module.group}))\n"
        if self.module.subgroup_size and PTX not in self.info.features:
            fixed += f"__attribute__((intel_reqd_sub_group_size({self.module.subgroup_size})))\n"
        signature = f"__kernel void {self.entry_point}(\n    {parameters})"
        return fixed + signature if self.module.cooperative else signature

    def entry_prologue(self) -> Iterable[str]:
        for array in self.module.group_arrays:
            # Without `wgmma`, a swizzle need only begin at the first bank.
            aligned = f" __attribute__((aligned({min(array.alignment, 128)})))"
            yield f"__local {self.declaration(array, None)}{aligned * bool(array.alignment)};"

    def global_parameter(self, used: ir.Global) -> str:
        name = self.names[used]
        if isinstance(used, ir.Space):
            return f"const Args {name}"
        if isinstance(used, ir.Var):
            return f"__local {self.type_name(used.type)}* {name}"
        # Helpers are inlined, and so share the kernel's `restrict`.
        return self._resource(used, restrict=False)

    def _resource(self, used: ir.ResourceVar, restrict: bool) -> str:
        name, read_only = self.names[used], used.access is Access.READ
        if used.kind is ResourceKind.TEXTURE_3D and not read_only:
            self.require(_3D_PRAGMA)
        if used.kind is not ResourceKind.BUFFER:
            return f"{'__read_only' if read_only else '__write_only'} {_IMAGES[used.kind]} {name}"
        # Without cl_khr_fp16, `half` exists only as what a pointer points to, and has no vectors.
        element = "half" if used.dtype is DType.FLOAT16 else used.element
        pointer = "* restrict" if restrict else "*"
        return f"__global {'const ' if read_only else ''}{element}{pointer} {name}"

    def table(self, var: ir.Var, value: str) -> str:
        return f"__constant {self.declaration(var, value)}"

    def loop(self, node: ir.Loop, indent: str) -> None:
        if Quirk.MISVECTORIZES_LOOPS in self.info.quirks:
            self.line(f"{indent}#pragma clang loop vectorize(disable)")
        if node.rolled:
            self.line(f"{indent}#pragma unroll 1")
        super().loop(node, indent)

    def vector(self, type: ir.Type, parts: str) -> str:
        return f"({self.type_name(type)})({parts})"

    def literal(self, kind: ir.Kind, value: ir.Number) -> str:
        text = super().literal(kind, value)
        if kind is not ir.Kind.HALF:
            return text
        self.require(_HALF_PRAGMA)
        return text if math.isfinite(value) else f"(half){text}"

    def spell_convert(self, node: ir.Convert) -> str:
        if isinstance(node.value, ir.ThreadId):
            return _thread_id(node.value, node.type)
        type, value = node.type, node.value
        if (
            type.kind is ir.Kind.HALF
            and isinstance(value, ir.Load)
            and value.resource.dtype is DType.FLOAT16
        ):
            return self._as_halves(value, type)
        return self._convert(value, self.type_name(type))

    def _as_halves(self, access: ir.Load | ir.Store, type: ir.Type) -> str:
        """An element of a float16 buffer, with no conversion."""
        pointer = f"__global {'const ' * isinstance(access, ir.Load)}{self.type_name(type)}*"
        return f"(({pointer}){self.names[access.resource]})[{self.expr(access.index)}]"

    def _convert(self, value: ir.Expr, type_name: str) -> str:
        if value.type.lanes == 1:
            return f"({type_name}){self.operand(value)}"
        return f"convert_{type_name}({self.expr(value)})"

    def spell_bitcast(self, node: ir.Bitcast) -> str:
        return f"as_{node.type}({self.expr(node.value)})"

    def spell_thread_id(self, node: ir.ThreadId) -> str:
        return _thread_id(node, node.type)

    def spell_intrinsic(self, node: ir.Intrinsic) -> str:
        name = self.INTRINSICS[node.name].format(node.type)
        if node.name == "sub_group_shuffle" and PTX in self.info.features:
            self.require(_WARP_SHUFFLE)
            name = "warp_shuffle"
        if node.name == "pack_half":
            self.require(_PACK_HALF)
        if node.type.is_float and name in ("min", "max"):
            # OpenCL leaves these undefined for infinity and NaN.
            name = f"f{name}"
        if node.type.kind is ir.Kind.HALF:
            # The native functions exist only for float.
            name = name.removeprefix("native_")
        return f"{name}({self.exprs(node.args)})"

    def spell_for_unit(self, node: ir.Expr | ir.Stmt) -> str:
        return Ptx(self, "", "ulong", "(uint)(size_t){}", "__global ").spell(node)

    def spell_load(self, node: ir.Load) -> str:
        resource = node.resource
        if resource.dtype is DType.FLOAT16:
            if resource.lanes == 4:
                self.require(_LOAD_HALF4)
            return f"{_HALF_LOADS[resource.lanes]}({self.expr(node.index)}, {self.names[resource]})"
        element = super().spell_load(node)
        return element if resource.dtype.itemsize == 4 else f"convert_{node.type}({element})"

    def store(self, node: ir.Store) -> str:
        resource, name = node.resource, self.names[node.resource]
        if resource.dtype is DType.FLOAT16:
            if isinstance(node.value, ir.Convert) and node.value.value.type.kind is ir.Kind.HALF:
                halves = node.value.value
                return f"{self._as_halves(node, halves.type)} = {self.expr(halves)}"
            if resource.lanes == 4:
                self.require(_STORE_HALF4)
            return f"{_HALF_STORES[resource.lanes]}({self.exprs([node.value, node.index])}, {name})"
        if resource.dtype.itemsize == 4:
            return super().store(node)
        narrow = self._convert(node.value, str(resource.element))
        return f"{name}[{self.expr(node.index)}] = {narrow}"

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        image = self.names[node.resource]
        if node.may_leave:
            self.require(_ZERO_BORDER)
            image += ", zero_border"
        suffix = _TEXEL_SUFFIXES[node.type.kind]
        return f"read_image{suffix}({image}, {self._position(node.position)})"

    def store_texel(self, node: ir.StoreTexel) -> str:
        place = f"{self.names[node.resource]}, {self._position(node.position)}"
        suffix = _TEXEL_SUFFIXES[node.value.type.kind]
        return f"write_image{suffix}({place}, {self.expr(node.value)})"

    def _position(self, position: ir.Expr) -> str:
        """Three coordinates go in an int4."""
        if position.type.lanes < 3:
            return self.expr(position)
        listed = isinstance(position, ir.Construct) and len(position.parts) > 1 and position.parts
        return f"(int4)({self.exprs(listed or [position])}, 0)"

    def spell_atomic(self, node: ir.Atomic) -> str:
        element, operands = self.atomic_operands(node)
        if node.type.is_float:
            self.require(_ADD_FLOAT)
            return f"add_float(&{element}, {operands})"
        return f"atomic_{node.op}(&{element}, {operands})"


def _thread_id(node: ir.ThreadId, type: ir.Type) -> str:
    return f"({type})" + _SUBGROUP_IDS.get(node.which, f"get_{node.which}_id({node.axis})")
