"""Loads and stores of pieces of a buffer, also where the target has only 32-bit words."""

from tensel import ir
from tensel.ir import Builder, Kind
from tensel.lower.definition import TensorUse
from tensel.lower.signature import TensorType
from tensel.lower.tensor import codec
from tensel.model import Access, DType, ResourceKind
from tensel.model.enums import STORED_AS

_UNSIGNED = {1: DType.UINT8, 2: DType.UINT16}


class Buffer:
    """A tensor's buffer, as an array of pieces of `lanes` values.

    Attributes:
        packed: Whether the values lie in unsigned integers, for want of their own type.
        shares_words: Whether several pieces then lie in each.
    """

    def __init__(self, build: Builder, name: str, type: TensorType, use: TensorUse) -> None:
        self._build = build
        self.stored = STORED_AS.get(type.dtype, type.dtype)
        self.lanes = 1 if use.per_channel else type.lanes
        # A pointer may be cast, and then does an integer's atomics on a float's bits.
        own_atomics = not self.stored.is_float or (build.traits.float_atomics and not use.pointed)
        self.packed = self.stored not in build.traits.buffer_dtypes or (
            use.atomic and not own_atomics
        )
        self._bytes = self.lanes * self.stored.itemsize
        small, written = self.packed and self._bytes < 4, Access.WRITE in use.access
        apart = small and written and build.traits.stores_small_pieces
        self.shares_words = small and not apart
        merges = self.shares_words and written
        words = _UNSIGNED[self._bytes] if apart else DType.UINT32
        self.resource = ir.ResourceVar(
            name,
            name,
            ResourceKind.BUFFER,
            words if self.packed else self.stored,
            max(1, self._bytes // 4) if self.packed else self.lanes,
            Access.READ_WRITE if type.aliased or merges else use.access,
            atomic=use.atomic or merges,
            aliased=type.aliased,
        )

    def _element(self, index: ir.Expr) -> ir.Expr:
        type = ir.vector(codec.wide_kind(self.resource.dtype), self.resource.lanes)
        return ir.Load(type, self.resource, index)

    def _within_word(self, index: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """The word that holds a piece smaller than a word, and the piece's first bit in it."""
        build, count = self._build, 4 // self._bytes
        index = build.let(index, "at")
        place = build.binary("&", index, count - 1)
        return build.binary(">>", index, count // 2), build.binary("*", place, 8 * self._bytes)

    def load(self, index: ir.Expr) -> ir.Expr:
        """A piece, in 32-bit lanes."""
        build = self._build
        if not self.packed:
            return self._element(index)
        if not self.shares_words:
            words = build.lanes(self._element(index))
        else:
            word, shift = self._within_word(index)
            words = [build.binary(">>", self._element(word), shift)]
        return codec.unpack(build, words, self.stored, self.lanes)

    def load_bytes(self, first: ir.Expr, last: ir.Expr) -> ir.Expr:
        """Four packed bytes from any place, in two loads. Those after `last` are arbitrary."""
        build = self._build
        word, shift = self._within_word(first)
        shift = build.let(shift, "shift")
        low = build.binary(">>", self._element(word), shift)
        # In two steps, because a shift by 32 would shift by nothing.
        high = build.binary("<<", self._element(build.binary(">>", last, 2)), 1)
        high = build.binary("<<", high, build.binary("-", 31, shift))
        return codec.unpack(build, [build.binary("|", low, high)], self.stored, 4)

    def store(self, index: ir.Expr, wide: ir.Expr) -> None:
        """Store a piece, leaving the bytes of other threads in the same word alone."""
        build = self._build
        if self.packed:
            words = codec.pack(build, wide, self.stored)
            wide = build.construct(ir.vector(Kind.UINT, len(words)), *words)
        if not self.shares_words:
            build.effect(ir.Store(self.resource, index, wide))
            return
        word, shift = (build.let(part) for part in self._within_word(index))
        mask = build.binary("<<", build.const(ir.UINT, (1 << 8 * self._bytes) - 1), shift)
        for op, bits in (("and", build.unary("~", mask)), ("or", build.binary("<<", wide, shift))):
            build.effect(ir.Evaluate(ir.Atomic(ir.UINT, op, self.resource, word, bits)))

    def atomic(self, op: str, index: ir.Expr, value: ir.Expr, *expected: ir.Expr) -> ir.Expr:
        """An atomic on a 32-bit value, taken to be of the type of `value`; gives the old one."""
        build, type = self._build, self.resource.element
        if value.type.is_float and op == "add" and not type.is_float:
            return self._add_by_exchange(index, value)
        if op in ("min", "max") and value.type is not type:
            raise build.error(f"an atomic {op} of {value.type} needs a tensor of that type")
        bits = [build.bitcast(each, type.kind) for each in (value, *expected)]
        old = build.sequence(ir.Atomic(type, op, self.resource, index, *bits), "old")
        return build.bitcast(old, value.type.kind)

    def _add_by_exchange(self, index: ir.Expr, value: ir.Expr) -> ir.Expr:
        build = self._build
        index = build.let(index, "at")
        old = build.variable(self._element(index), "old")
        with build.block() as body:
            total = build.binary("+", build.bitcast(old, Kind.FLOAT), value)
            found = self.atomic("cmpxchg", index, build.bitcast(total, old.type.kind), old)
            with build.when(build.binary("==", found, old)):
                build.emit(ir.Jump("break"))
            build.assign(old, found)
        build.emit(ir.Loop(None, None, (), tuple(body)))
        return build.bitcast(old, Kind.FLOAT)
