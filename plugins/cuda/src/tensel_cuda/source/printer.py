"""CUDA C++ that needs no header, for NVRTC and for nvcc."""

import functools
import math
import re
from collections.abc import Iterable

import attrs

from tensel import ir
from tensel.emit import Ptx
from tensel.model import Access, DeviceInfo, DType, ResourceKind
from tensel_cuda.source import halves
from tensel_cuda.source.vectors import LANES, VectorPrinter, spread
from tensel_cuda.source.waiting import WAIT, waits_itself

# Core supplies `erf`, in half the instructions of CUDA's.
_LIBM = """
    floor ceil trunc rint sqrt rsqrt exp exp2 log log2 fmin fmax fma round fmod pow expm1 log1p
    sin cos tan asin acos atan atan2 sinh cosh tanh erfc
    """.split()
_INTRINSICS = (
    {name: f"{name}f" for name in _LIBM}
    | {f"native_{name}": f"__{name}f" for name in "exp log log2 pow sin cos tan".split()}
    | {name: name for name in ("min", "max", "dot", "saturate")}
    | {"abs": "fabsf", "popcount": "__popc", "clz": "__clz", "mul_hi": "__umulhi"}
    | {"sub_group_shuffle": "__shfl_sync"}
    | {name: name for name in ("pack_half", "native_exp2")}
)

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor break case catch class compl concept const
    const_cast consteval constexpr constinit continue decltype default defined delete do double
    dynamic_cast else enum explicit export extern false for friend goto if inline main mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename typeof union unsigned using
    virtual void volatile while xor xor_eq co_await co_return co_yield assert offsetof linux unix
    alloca NOMINMAX STD THROWBADALLOC
    va_arg va_copy va_end va_start threadIdx blockIdx blockDim gridDim warpSize Args local_memory
    """.split()

# Everything stands in a namespace, so the only other names to avoid are those that we call.
_FAMILIES = rf"""
    (bool|[su]?char|u?short|u?int|u?long|u?longlong|half|float|double)\d? | (w?char\d*|size)_t
    | (to|as|new|from)_(u?char|u?short|u?int|half|unorm|float)\d? | pick_[xyzw]+
    | ({"|".join(_INTRINSICS)})[1-4] | (tex|surf)[123]D\w* | (atomic|cuda)[A-Z]\w* | (CUDART|NV_)\w*
    | {Ptx.NAMES}
    """

_IN_ASSEMBLY = {
    "pack_half": """__device__ uint pack_half(float2 pair) {
  uint bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair.y), "f"(pair.x));
#else
  bits = to_half(pair.x) | uint(to_half(pair.y)) << 16;
#endif
  return bits;
}""",
    "native_exp2": """__device__ float native_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}""",
}

_REGISTERS, _WARP_GROUP = 1 << 16, 128
"""Those of a multiprocessor, which its four quarters deal out to whole warps, eight at a time."""

MOST_STATIC_BYTES = 48 << 10
"""Of shared memory. For more, a kernel declares none of its size, and its launch asks for it."""

_FETCHES = {
    ResourceKind.IMAGE_BUFFER: "tex1Dfetch",
    ResourceKind.TEXTURE_2D: "tex2D",
    ResourceKind.TEXTURE_3D: "tex3D",
    ResourceKind.TEXTURE_ARRAY: "tex2DLayered",
}
_SURFACE_WRITES = {
    ResourceKind.TEXTURE_2D: "surf2Dwrite",
    ResourceKind.TEXTURE_3D: "surf3Dwrite",
    ResourceKind.TEXTURE_ARRAY: "surf2DLayeredwrite",
}
_ATOMICS = {"xchg": "Exch", "cmpxchg": "CAS"}
_BITS = {DType.FLOAT16: ir.Kind.USHORT, DType.UNORM8: ir.Kind.UCHAR}


class CudaPrinter(VectorPrinter):
    """Resources are the kernel's parameters, followed by the uniform block as one struct.

    A texture that is read is a texture object, and one that is written a surface object. A buffer
    is a pointer, and so is an image buffer that is written.
    """

    TARGET = "cuda"
    PRESET = "cuda"
    TRAITS = ir.Traits(
        zero_border=True,
        buffer_dtypes=ir.BUFFER_DTYPES,
        half_arithmetic=True,
        half_functions=False,
        rounds_half_conversions=True,
        rounds_half_buffers=True,
        rounds_half_texels=True,
        all_atomics=True,
        float_atomics=True,
    )
    INTRINSICS = _INTRINSICS
    RESERVED = frozenset(_WORDS)
    RESERVED_PATTERN = re.compile(_FAMILIES, re.VERBOSE)
    PASSES_GLOBALS = True
    GROUP_WORDS = frozenset("__syncthreads __shared__ threadIdx blockIdx blockDim gridDim".split())
    BARRIER = "__syncthreads()"

    @classmethod
    def traits(cls, info: DeviceInfo) -> ir.Traits:
        return attrs.evolve(super().traits(info), matrix_unit=Ptx.matrix_unit(info))

    @property
    def dynamic_local_bytes(self) -> int:
        total = sum(each.declared.nbytes for each in self.module.group_arrays)
        return total * (total > MOST_STATIC_BYTES)

    def slot_space(self, resource: ir.ResourceVar | None) -> str:
        return "argument"

    def loop(self, node: ir.Loop, indent: str) -> None:
        if node.rolled:
            self.line(f"{indent}#pragma unroll 1")
        super().loop(node, indent)

    def before_preludes(self) -> Iterable[str]:
        # An application links its kernels together, where the names of their helpers would meet.
        yield f"namespace {self.entry_point}_scope {{\n"

    def header(self) -> Iterable[str]:
        yield "\nstruct Args {"
        yield from (f"  {self.parameter(uniform)};" for uniform in self.module.uniforms)
        yield "};"

    def entry_signature(self) -> str:
        module = self.module
        parameters = [
            self._resource(each, not (each.aliased or (self._waits and each.access is Access.READ)))
            for each in module.resources
        ]
        listed = ",\n    ".join([*parameters, f"const Args {self.names[ir.Space.UNIFORM]}"])
        # Without it, register use may leave the kernel with a limit below the group's size.
        threads = math.prod(module.group)
        bounds = f"__launch_bounds__({threads}) " * module.cooperative
        if module.registers:
            room = _REGISTERS // (threads + -threads % _WARP_GROUP) // 8 * 8
            bounds = f"__maxnreg__({max(min(module.registers, room, 255), 32)}) "
        return f'extern "C" __global__ void {bounds}{self.entry_point}(\n    {listed})'

    @functools.cached_property
    def _waits(self) -> bool:
        return waits_itself(self.module, self.info)

    def entry_prologue(self) -> Iterable[str]:
        if self._waits:
            yield WAIT
        # The strictest come first, so that none needs padding.
        arrays = sorted(self.module.group_arrays, key=lambda v: -max(v.alignment, v.type.nbytes))
        if not self.dynamic_local_bytes:
            for each in arrays:
                aligned = f"__align__({each.alignment}) " * bool(each.alignment)
                yield f"__shared__ {aligned}{self.declaration(each, None)};"
            return
        yield f"extern __shared__ __align__({arrays[0].alignment or 16}) char local_memory[];"
        offset = 0
        for each in arrays:
            pointer = f"{self.type_name(each.type)}*"
            yield f"{pointer} const {self.names[each]} = ({pointer})(local_memory + {offset});"
            offset += each.declared.nbytes

    def footer(self) -> Iterable[str]:
        return ["\n}"]

    def global_parameter(self, used: ir.Global) -> str:
        if isinstance(used, ir.Space):
            return f"const Args& {self.names[used]}"
        if isinstance(used, ir.Var):
            return f"{self.type_name(used.type)}* {self.names[used]}"
        # Helpers are inlined, and so share the kernel's `__restrict__`.
        return self._resource(used, restrict=False)

    def _resource(self, used: ir.ResourceVar, restrict: bool) -> str:
        name, reads_only = self.names[used], used.access is Access.READ
        if used.kind in (_FETCHES if reads_only else _SURFACE_WRITES):
            return f"cuda{'Texture' if reads_only else 'Surface'}Object_t {name}"
        pointer = "* __restrict__" if restrict else "*"
        return f"{'const ' * reads_only}{self.type_name(_stored(used))}{pointer} {name}"

    def signature(self, function: ir.Function, parameters: str) -> str:
        return f"__device__ __forceinline__ {super().signature(function, parameters)}"

    def table(self, var: ir.Var, value: str) -> str:
        return f"__device__ {super().table(var, value)}"

    def spell_thread_id(self, node: ir.ThreadId) -> str:
        text = _thread_id(node)
        return f"({text})" if node.which == "global" else text

    def spell_binary(self, node: ir.Binary) -> str:
        if node.op == "+" and isinstance(node.left, ir.ThreadId):
            return f"{_thread_id(node.left)} + {self.operand(node.right)}"
        if node.type.kind is ir.Kind.HALF:
            self.type_name(ir.UINT)
            self.type_name(node.type)
            self.require(halves.operator(node.op, node.type))
            return f"({self.operand(node.left)} {node.op} {self.operand(node.right)})"
        return super().spell_binary(node)

    def type_name(self, type: ir.Type) -> str:
        if type.kind is ir.Kind.HALF:
            for each in halves.definitions(type):
                self._half("", each)
        return super().type_name(type)

    def literal(self, kind: ir.Kind, value: ir.Number) -> str:
        if kind is ir.Kind.HALF:
            self.type_name(ir.HALF)
            return halves.literal(value)
        return super().literal(kind, value)

    def spell_unary(self, node: ir.Unary) -> str:
        text = super().spell_unary(node)
        return f"half({text})" if node.type is ir.HALF else text

    def assignment(self, node: ir.Assign) -> str:
        if node.target.type is ir.HALF:
            return f"{self.expr(node.target)} = {self.expr(node.value)}"
        return super().assignment(node)

    def spell_convert(self, node: ir.Convert) -> str:
        if isinstance(node.value, ir.ThreadId):
            return f"{self.type_name(node.type)}({_thread_id(node.value)})"
        if node.type.kind is ir.Kind.HALF and _is_of_halves(node.value):
            assert isinstance(node.value, ir.Load)
            return self._retyped(
                super().spell_load(node.value), _stored(node.value.resource), node.type
            )
        return super().spell_convert(node)

    def spell_intrinsic(self, node: ir.Intrinsic) -> str:
        name, args, type = node.name, node.args, node.type
        scalar = self.INTRINSICS[name]
        if name == "dot":
            each = args[0].type
            products = " + ".join(f"a.{lane} * b.{lane}" for lane in LANES[: each.lanes])
            self.define(name, type, [each, each], products if each.lanes > 1 else "a * b")
        elif name == "sub_group_shuffle":
            return f"{scalar}(0xffffffffu, {self.exprs(args)})"
        elif name in _IN_ASSEMBLY:
            if name == "pack_half":
                self._half("to_half", halves.TO_HALF)
                self.type_name(ir.UINT)
            self.require(_IN_ASSEMBLY[name])
        elif name == "saturate":
            scalar = f"__float2{type.kind}_rz"
        elif name in ("min", "max") and type.is_float:
            scalar = f"f{name}f"
        elif name in ("popcount", "clz"):
            # CUDA's own give ints.
            value = f"{self.type_name(ir.UINT)}({scalar}({{}}))"
            function = self.lanewise(f"{name}{type.lanes}", type, [type], value)
            return f"{function}({self.exprs(args)})"
        return self.mapped(f"{name}{type.lanes}", type, scalar, args)

    def spell_for_unit(self, node: ir.Expr | ir.Stmt) -> str:
        address = "uint(__cvta_generic_to_shared({}))"
        return Ptx(self, "__device__ __forceinline__ ", "unsigned long long", address).spell(node)

    def spell_load(self, node: ir.Load) -> str:
        element, stored, type = super().spell_load(node), _stored(node.resource), node.type
        if stored is type:
            return element
        name, scalar = f"to_{type}", self.type_name(type.scalar)
        if node.resource.dtype is DType.FLOAT16:
            name, scalar = f"from_half{type.lanes}", self._half("from_half", halves.FROM_HALF)
        if type.lanes > 1:
            scalar = self.lanewise(name, type, [stored], f"{scalar}({{}})")
        return f"{scalar}({element})"

    def _retyped(self, text: str, old: ir.Type, new: ir.Type) -> str:
        """Halves as their bits, or the reverse."""
        return f"{self.define(f'as_{new}', new, [old], f'*({new}*)&a')}({text})"

    def _half(self, name: str, definition: str) -> str:
        self.type_name(ir.vector(ir.Kind.USHORT))
        self.require(definition)
        return name

    def _narrowed(self, value: ir.Expr, resource: ir.ResourceVar) -> str:
        """The first lanes of a value, as a resource holds them. Surfaces convert nothing."""
        stored, text = _stored(resource), self.expr(value)
        if stored is value.type:
            return text
        name, lane = f"to_{stored}", f"{self.type_name(stored.scalar)}({{}})"
        if resource.dtype is DType.FLOAT16:
            name, lane = f"to_half{stored.lanes}", f"{self._half('to_half', halves.TO_HALF)}({{}})"
        elif resource.dtype is DType.UNORM8:
            name, lane = f"to_unorm{stored.lanes}", lane.format("__float2uint_rn({} * 255.0f)")
        if value.type.lanes == 1:
            return lane.format(text)
        return f"{self.lanewise(name, stored, [value.type], lane)}({text})"

    def store(self, node: ir.Store) -> str:
        element = f"{self.names[node.resource]}[{self.expr(node.index)}]"
        value = node.value.value if isinstance(node.value, ir.Convert) else node.value
        if value.type.kind is ir.Kind.HALF and node.resource.dtype is DType.FLOAT16:
            return (
                f"{element} = {self._retyped(self.expr(value), value.type, _stored(node.resource))}"
            )
        return f"{element} = {self._narrowed(node.value, node.resource)}"

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        # The texture object has point filtering and a border of zeros, whatever `may_leave` says.
        where = f"{self.names[node.resource]}, {self.exprs(spread(node.position))}"
        return f"{_FETCHES[node.resource.kind]}<{node.type}>({where})"

    def store_texel(self, node: ir.StoreTexel) -> str:
        resource, (x, *rest) = node.resource, spread(node.position)
        name, texel = self.names[resource], self._narrowed(node.value, resource)
        if resource.kind is ResourceKind.IMAGE_BUFFER:
            return f"{name}[{self.expr(x)}] = {texel}"
        width = ir.Const(ir.INT, (resource.lanes * resource.dtype.itemsize,))
        where = f"{name}, {self.exprs([ir.Binary(ir.INT, '*', x, width), *rest])}"
        return f"{_SURFACE_WRITES[resource.kind]}({texel}, {where}, cudaBoundaryModeZero)"

    def spell_atomic(self, node: ir.Atomic) -> str:
        element, operands = self.atomic_operands(node)
        return f"atomic{_ATOMICS.get(node.op, node.op.title())}(&{element}, {operands})"


def _is_of_halves(node: ir.Expr) -> bool:
    return isinstance(node, ir.Load) and node.resource.dtype is DType.FLOAT16


def _stored(resource: ir.ResourceVar) -> ir.Type:
    """The type of a buffer's element or a texel in memory."""
    return ir.vector(_BITS.get(resource.dtype, resource.element.kind), resource.lanes)


def _thread_id(node: ir.ThreadId) -> str:
    axis = LANES[node.axis]
    if node.which == "global":
        return f"blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}"
    return f"{'threadIdx' if node.which == 'local' else 'blockIdx'}.{axis}"
