"""What a target language can say. Core writes out whatever it cannot."""

import attrs

from tensel.ir.types import Kind, Type
from tensel.ir.units import MatrixUnit
from tensel.model import DType
from tensel.model.enums import STORED_AS

BUFFER_DTYPES = frozenset(DType) - frozenset(STORED_AS)
"""Every dtype that a buffer resource can have."""

REQUIRED_INTRINSICS = frozenset(
    "abs min max floor ceil trunc rint sqrt rsqrt exp exp2 log log2 dot".split()
)
"""Every target has these, on floats; `min` and `max` also on integers."""

OPTIONAL_INTRINSICS = frozenset(
    """
    fmin fmax fma round fmod pow expm1 log1p sin cos tan asin acos atan atan2 sinh cosh tanh
    erf erfc cross length normalize saturate pack_half unpack_half
    native_sqrt native_rsqrt native_exp native_exp2 native_log native_log2 native_pow
    native_sin native_cos native_tan agreed popcount clz mul_hi sub_group_shuffle
    sub_group_reduce_add sub_group_reduce_min sub_group_reduce_max sub_group_scan_inclusive_add
    """.split()
)
"""A target lists one of these only if its own has C's domain, range and ties.

`saturate` converts floats to the int or uint of its type, truncating and saturating; it is never
given NaN. `pack_half` makes a uint of a float2, and `unpack_half` is its reverse. The `native_`
forms may be rough. `agreed` gives each thread of a group the bool that its first thread has: a
target lists it if its compiler lets no value from writable memory decide on a barrier.

`popcount`, `clz`, `mul_hi` and `sub_group_shuffle` take and give uints, and the other `sub_group_`
forms one float, int or uint. Those are used on a device that has `subgroup_sizes`, and a target
lists all or none of them; with `sub_group_shuffle` alone, subgroups must be consecutive threads.
"""


@attrs.frozen(kw_only=True)
class Traits:
    """The facts about a target language that decide which code core generates for it.

    Attributes:
        intrinsics: The functions that it has; core supplies the other optional ones.
        buffer_dtypes: The dtypes that a buffer can be declared with. Narrower ones that are
            left out are packed into uint32 words.
        stores_small_pieces: Whether it can even so declare a buffer of single uint8s or uint16s.
            Core asks for one to write less than a word, which otherwise takes two atomics.
        half_arithmetic: Whether it has a half type to compute in.
        half_functions: Whether its intrinsics take that type. If not, they are given floats.
        rounds_half_buffers: Whether a float that is stored to a float16 buffer, or passed to
            `pack_half`, rounds to nearest even and overflows to infinity.
        rounds_half_texels: The same for a store to a float16 texel.
        rounds_half_conversions: The same for `Convert` from float to half.
        zero_border: Whether it can read zeros beyond a texture's border, on a device that
            promises them.
        predicates_reads: Whether a read under a condition costs no more than one without. If
            not, a guarded read of a buffer always reads, somewhere safe, and then picks zeros.
        signed_overflow_wraps: If not, arithmetic that may overflow goes through unsigned.
        has_infinite_literals: If not, infinity and NaN are made from their bits at run time.
        max_private_bytes: What it promises for the arrays of one thread.
        max_private_elements: The elements of those that its drivers can be relied on to take.
        max_table_bytes: The constant arrays that its drivers can be relied on to take.
        limits_loops: Whether the device ends a thread's loops after some count of iterations.
            The code that core adds then has none, unless it has to wait for other threads.
        all_atomics: Whether it has every integer `Atomic`, on group arrays too. If not, core
            makes the others of the first five, under a lock.
        float_atomics: Whether it can add to a float in a buffer atomically.
        sets_subgroup_size: Whether it can ask for any of a device's `subgroup_sizes`, and does
            so for `Module.subgroup_size`.
        matrix_unit: What multiplies tiles, if not plain arithmetic. It needs the intrinsics
            `sub_group_shuffle` and `pack_half`, and subgroups of 32 consecutive threads.
    """

    intrinsics: frozenset[str] = REQUIRED_INTRINSICS
    buffer_dtypes: frozenset[DType] = frozenset({DType.FLOAT32, DType.INT32, DType.UINT32})
    stores_small_pieces: bool = False
    half_arithmetic: bool = False
    half_functions: bool = True
    rounds_half_buffers: bool = False
    rounds_half_texels: bool = False
    rounds_half_conversions: bool = False
    zero_border: bool = False
    predicates_reads: bool = True
    signed_overflow_wraps: bool = False
    has_infinite_literals: bool = False
    max_private_bytes: int = 16 << 10
    max_private_elements: int = 8 << 10
    max_table_bytes: int = 32 << 10
    limits_loops: bool = False
    all_atomics: bool = False
    float_atomics: bool = False
    sets_subgroup_size: bool = False
    matrix_unit: MatrixUnit | None = None

    def carrier(self, type: Type) -> Type:
        """The type of the target that holds values of `type`."""
        if type.kind is Kind.HALF and not self.half_arithmetic:
            return type.with_kind(Kind.FLOAT)
        return type.with_kind(_CARRIERS[type.kind]) if type.kind in _CARRIERS else type


_CARRIERS = {
    Kind.FLAG: Kind.INT,
    Kind.CHAR: Kind.INT,
    Kind.SHORT: Kind.INT,
    Kind.UCHAR: Kind.UINT,
    Kind.USHORT: Kind.UINT,
}
