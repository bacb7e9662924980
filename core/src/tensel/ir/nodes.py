"""The nodes of the IR, which says no more than WGSL can.

Control flow is structured, every conversion is explicit, and there are no pointers and no bool
vectors. An expression has no side effects, except that an `Atomic`, a `Subgroup` or a `Call` of an
impure function may be the whole value of a `Declare` or an `Evaluate`. Nodes compare by identity.
"""

import enum

import attrs

from tensel.ir.types import KIND_OF, ArrayType, Interval, Type, vector
from tensel.lang.source import Span
from tensel.model import Access, DType, ResourceKind

Number = bool | int | float

Meaning = tuple[str, str | None, int]
"""What a uniform holds: the `meaning`, `argument` and `index` of its manifest entry."""


@attrs.frozen(eq=False)
class ResourceVar:
    """A buffer or a texture that the kernel binds.

    A texture or an image buffer is either read or written; one tensor may give one of each.

    Attributes:
        tensor: The argument that it holds; None for memory of the runtime's own, such as the
            record that `bounds="raise"` keeps.
        dtype: Of one lane of a buffer element or a texel. Never bool; unorm8 only in a texel.
        lanes: In a buffer element or a texel: 1, 2 or 4.
        atomic: Whether `Atomic` is used on it. Its elements are then single 32-bit numbers.
        aliased: Whether another resource may be the same memory, which rules out `restrict`.
        words: What the runtime must fill it with, if it holds constant arrays.
        thread_bytes: What each thread of a dispatch takes of it, if it holds their arrays.
    """

    name: str
    tensor: str | None
    kind: ResourceKind
    dtype: DType
    lanes: int
    access: Access
    atomic: bool = False
    aliased: bool = False
    words: tuple[int, ...] = ()
    thread_bytes: int = 0

    @property
    def element(self) -> Type:
        """The type that a buffer is declared with, such as `uchar4`."""
        return vector(KIND_OF[self.dtype], self.lanes)


@attrs.frozen(eq=False)
class Expr:
    """A value. `interval` bounds every lane of an integer, where more than its type is known."""

    type: Type
    interval: Interval | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(eq=False)
class Const(Expr):
    """A constant, with a value for each lane. A `literal` float does not widen half arithmetic."""

    values: tuple[Number, ...]
    literal: bool = False


class Space(enum.Enum):
    """Where a variable lives."""

    PRIVATE = enum.auto()
    """In one thread: a local variable or a parameter. Parameters are never assigned."""
    UNIFORM = enum.auto()
    """In the uniform block: a 32-bit scalar."""
    GROUP = enum.auto()
    """Shared by a work group: always an array."""
    TABLE = enum.auto()
    """A constant array at the top level."""


@attrs.frozen(eq=False)
class Var(Expr):
    """A variable, or with `length` an array of them, which appears only in an `Index`.

    Attributes:
        name: A wish: the printer's namer makes it safe and unique.
        below: Sizes that the value is known to be less than.
        auxiliary: Whether it is an array that core keeps beside one of the user's.
        meaning: What it holds, if it is a uniform.
        alignment: The bytes that a group array must be aligned to, if more than its type's.
    """

    name: str
    mutable: bool = False
    space: Space = Space.PRIVATE
    length: int | None = None
    below: tuple[Expr, ...] = ()
    auxiliary: bool = False
    meaning: Meaning | None = None
    alignment: int = 0

    @property
    def declared(self) -> Type:
        """Its whole type. For an array, `type` is that of an element."""
        each = self.type
        return ArrayType(each.kind, each.lanes, each.is_float, self.length) if self.length else each


@attrs.frozen(eq=False)
class Nothing(Expr):
    """What a selector without a value gives. It is never part of a statement."""


@attrs.frozen(eq=False)
class ThreadId(Expr):
    """A uint that the API supplies, on one axis: the "global", "local" or "group" id.

    A target that lists `sub_group_reduce_add` also supplies, on axis 0, the thread's "lane" in
    its subgroup, the id of that "subgroup", and the count of "subgroups" in the work group.

    It appears only in the entry function.
    """

    which: str
    axis: int


@attrs.frozen(eq=False)
class Unary(Expr):
    """`-` on floats and signed integers, `~` on integers, `!` on a bool."""

    op: str
    value: Expr


@attrs.frozen(eq=False)
class Binary(Expr):
    """A C operator on two operands of one type, except that a shift count is always unsigned.

    Comparisons take scalar numbers, and `&&` and `||` bools. By the time of printing, `/` and
    `%` on integers have unsigned operands and no zero divisor, and shift counts are below 32.

    Attributes:
        wraps: Whether signed overflow can happen, and must then wrap.
    """

    op: str
    left: Expr
    right: Expr
    wraps: bool = False


@attrs.frozen(eq=False)
class Select(Expr):
    """`condition ? if_true : if_false` on a scalar bool. Both sides are safe to evaluate."""

    condition: Expr
    if_true: Expr
    if_false: Expr


@attrs.frozen(eq=False)
class Convert(Expr):
    """The target's own conversion between numbers, or from a bool, with as many lanes.

    A float that goes to an integer is in range. Between int and uint the bits are kept.
    """

    value: Expr


@attrs.frozen(eq=False)
class Bitcast(Expr):
    """The same bits as another type, between float and int or uint, with as many lanes."""

    value: Expr


@attrs.frozen(eq=False)
class Construct(Expr):
    """A vector from scalars and vectors of its kind; one scalar alone fills every lane."""

    parts: tuple[Expr, ...]


@attrs.frozen(eq=False)
class Swizzle(Expr):
    """Some lanes of a vector, by number."""

    value: Expr
    lanes: tuple[int, ...]


@attrs.frozen(eq=False)
class Index(Expr):
    """An element of an array, at an int."""

    array: Var
    index: Expr


@attrs.frozen(eq=False)
class Intrinsic(Expr):
    """A function of the target, named as in its `Traits.intrinsics`."""

    name: str
    args: tuple[Expr, ...]


@attrs.frozen(eq=False)
class Call(Expr):
    """A call of a function of the module."""

    function: "Function"
    args: tuple[Expr, ...]


@attrs.frozen(eq=False)
class Load(Expr):
    """A buffer element at an int, widened to float, int or uint lanes."""

    resource: ResourceVar
    index: Expr


@attrs.frozen(eq=False)
class LoadTexel(Expr):
    """Four float, int or uint lanes of a texel, at an int, int2 or int3.

    Attributes:
        may_leave: Whether the position can lie beyond the border, where the result must be
            zeros. It is set only for devices with `zero_clamp`.
    """

    resource: ResourceVar
    position: Expr
    may_leave: bool = False


@attrs.frozen(eq=False)
class Atomic(Expr):
    """An atomic "add", "min", "max", "and" or "or" on a buffer element; gives the old value.

    Only a target whose `Traits` say so meets more: "xor", "xchg", and a "cmpxchg" that never
    fails while the element is `expected`; a group array as `resource`; an "add" of floats.
    """

    op: str
    resource: ResourceVar | Var
    index: Expr
    value: Expr
    expected: Expr | None = None


@attrs.frozen(eq=False)
class Subgroup(Expr):
    """What a thread has from its subgroup. A pass rewrites it, so no printer meets one.

    Without arguments, `op` is the int "lane", "id", "size" or "count". With 32-bit lanes, it is
    "reduce_add", "reduce_min", "reduce_max", "scan_inclusive_add", or "shuffle" by an int.
    """

    op: str
    args: tuple[Expr, ...] = ()


@attrs.frozen(eq=False)
class Verbatim(Expr):
    """Text in the target's own language, around whatever the printer is to spell."""

    parts: tuple["str | Expr | Type | ResourceVar | Barrier", ...]


@attrs.frozen(eq=False)
class Stmt:
    """A statement, and where in the user's source it comes from."""

    span: Span | None = attrs.field(default=None, kw_only=True)


Block = tuple[Stmt, ...]


@attrs.frozen(eq=False)
class Declare(Stmt):
    """A variable with its value, or an array with all its `items` or, uninitialised, none."""

    var: Var
    value: Expr | None = None
    items: tuple[Expr, ...] = ()


@attrs.frozen(eq=False)
class Assign(Stmt):
    """A store to a variable or an array element, or to one lane of either."""

    target: Expr
    value: Expr


@attrs.frozen(eq=False)
class Evaluate(Stmt):
    """A `Call` or an `Atomic` for its effect alone, or `Verbatim` statements."""

    value: Expr


@attrs.frozen(eq=False)
class Store(Stmt):
    """A store of 32-bit lanes to a buffer element. Integers fit the buffer's dtype."""

    resource: ResourceVar
    index: Expr
    value: Expr


@attrs.frozen(eq=False)
class StoreTexel(Stmt):
    """A store of four 32-bit lanes to a texel. Integers fit the texture's dtype."""

    resource: ResourceVar
    position: Expr
    value: Expr


@attrs.frozen(eq=False)
class If(Stmt):
    """A two-way branch."""

    condition: Expr
    then: Block
    otherwise: Block = ()


@attrs.frozen(eq=False)
class Loop(Stmt):
    """`for (start; condition; steps) body`; each clause may be absent.

    Attributes:
        rolled: A hint that copies of its body would only make the driver's compiler slow.
    """

    start: Declare | None
    condition: Expr | None
    steps: tuple[Assign, ...]
    body: Block
    rolled: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen(eq=False)
class Jump(Stmt):
    """`break` or `continue`."""

    keyword: str


@attrs.frozen(eq=False)
class Return(Stmt):
    """Leaves the function, with its value if it has one."""

    value: Expr | None = None


@attrs.frozen(eq=False)
class Barrier(Stmt):
    """Waits for the work group, and makes its writes to group memory visible."""


@attrs.frozen(eq=False)
class Together(Stmt):
    """All the threads of the work group must come here. It is checked, and never printed."""


@attrs.frozen(eq=False)
class Function:
    """A function. One that has a result ends in a `Return` on every path.

    Attributes:
        pure: Whether a call has no effect but its value.
        ordered: Whether its own float sums must be added as they are written.
    """

    name: str
    parameters: tuple[Var, ...]
    result: Type
    body: Block
    pure: bool
    ordered: bool = True


Global = ResourceVar | Var | Space
"""What a function uses from outside: a resource, a group array, or `Space.UNIFORM`."""


@attrs.frozen(eq=False)
class Module:
    """A whole kernel. Pruning fills in all from `functions` on, and leaves nothing unused.

    Attributes:
        span: Where the kernel's source begins.
        tensors: The names of its tensor arguments, in order.
        uniforms: The members of the uniform block, in order, four bytes each. Never empty.
        group: The size of a work group.
        cooperative: Whether threads depend on that size.
        preamble: Native source that stands between the helpers and the entry function.
        uses_subgroups: Whether its source has subgroup operations.
        subgroup_size: The size that the kernel fixes. By the time of printing, the size that
            the hardware's subgroups must have, if it matters.
        registers: Those that a thread is worth, if the kernel says so.
        functions: The helpers, each before its callers.
        bodies: For each function, the statements of it that matter.
        uses: For each function, the globals that it or its callees use.
        thread_ids: The `which` of every `ThreadId` that is used.
        intrinsics: The name of every `Intrinsic` that is used.
        indexed: The arrays that are used at an index which is not a constant.
        atomic_arrays: The group arrays that `Atomic` is used on.
        size: The count of its nodes, with every call inlined.
    """

    entry: Function
    span: Span
    tensors: tuple[str, ...]
    uniforms: tuple[Var, ...]
    tables: tuple[Declare, ...]
    group: tuple[int, int, int]
    cooperative: bool
    preamble: Verbatim | None = None
    uses_subgroups: bool = False
    subgroup_size: int | None = None
    functions: tuple[Function, ...] = ()
    resources: tuple[ResourceVar, ...] = ()
    group_arrays: tuple[Var, ...] = ()
    bodies: dict[Function, Block] = attrs.Factory(dict)
    uses: dict[Function, tuple[Global, ...]] = attrs.Factory(dict)
    thread_ids: frozenset[str] = frozenset()
    intrinsics: frozenset[str] = frozenset()
    indexed: frozenset[Var] = frozenset()
    atomic_arrays: frozenset[Var] = frozenset()
    size: int = 0
    registers: int | None = None
