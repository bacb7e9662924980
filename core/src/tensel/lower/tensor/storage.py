"""Unguarded loads and stores of slices: the only code that knows how a storage is addressed."""

from functools import cached_property, reduce

from tensel import ir
from tensel.ir import Kind
from tensel.lower.context import Context
from tensel.lower.signature import TensorType
from tensel.lower.tensor import codec
from tensel.lower.tensor.buffers import Buffer
from tensel.model import Access, DType, Layout, ResourceKind, Storage
from tensel.model.addressing import SIZE_OF, interleaving
from tensel.model.limits import MAX_ADDRESS, MAX_SIZE

Place = dict[str, ir.Expr]
"""Coordinates by their letters. Those that the layout lacks are left out."""


class Stored:
    """A tensor's memory. Coordinates must be inside it, and be variables or constants."""

    def __init__(self, context: Context, name: str, type: TensorType) -> None:
        self._context, self._build = context, context.build
        self._name, self._type = name, type
        self.use = context.definition.interface.tensors[name]
        self._dense = type.storage is Storage.DENSE_BUFFER
        self._fixed = dict(type.fixed)
        self._fixed |= {size: 1 for c, size in SIZE_OF.items() if c not in type.layout.coordinates}
        if type.layout is Layout.HW:
            self._fixed["channels"] = 4
        if type.layout is Layout.SCALAR:
            self._fixed |= {"height": 1, "channels": 1, "slices": 1}
        if type.storage.resource_kind is not ResourceKind.BUFFER:
            self._fixed["offset"] = 0
        if type.adjacent:
            self._fixed["channels_stride"] = 1
        self.in_buffer = type.storage.resource_kind is ResourceKind.BUFFER or (
            type.write_through_buffer and self.use.access is Access.WRITE and not type.aliased
        )

    def metric(self, name: str) -> ir.Expr:
        """A size, a stride, the offset or the row pitch: a constant if it is fixed."""
        if name in self._fixed:
            return self._build.const(ir.INT, self._fixed[name])
        known = {"slices": (1, MAX_SIZE // 4), "offset": (0, MAX_ADDRESS)}.get(name, (1, MAX_SIZE))
        return self._context.uniform(
            f"{self._name}_{name}", (name, self._name, 0), known=None if "stride" in name else known
        )

    def size(self, coordinate: str) -> ir.Expr:
        """The size that bounds a coordinate."""
        return self.metric(SIZE_OF.get(coordinate, "channels"))

    def volume(self, coordinates: str) -> ir.Expr:
        """The product of the sizes of some coordinates."""
        sizes = map(self.size, coordinates)
        return reduce(lambda a, b: self._build.exact("*", a, b), sizes, self._build.expr(1))

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """For each storage axis, the coordinates that move along it, slowest first."""
        if self._dense:
            return ()
        axes = interleaving(self._type.storage, self._type.layout)
        return tuple("".join(c for c in axis if self._fixed.get(SIZE_OF[c]) != 1) for axis in axes)

    @cached_property
    def buffer(self) -> Buffer:
        """The buffer that holds the tensor, or lies under it."""
        return Buffer(self._build, self._name, self._type, self.use)

    @cached_property
    def textures(self) -> dict[Access, ir.ResourceVar]:
        """The texture, once to be read and once to be written."""
        type, both = self._type, self.use.access is Access.READ_WRITE
        dtype = DType.UINT8 if type.dtype is DType.BOOL else type.dtype
        return {
            access: ir.ResourceVar(
                self._name + (suffix if both else ""),
                self._name,
                type.storage.resource_kind,
                dtype,
                type.lanes,
                access,
                aliased=type.aliased,
            )
            for access, suffix in ((Access.READ, "_in"), (Access.WRITE, "_out"))
        }

    def position(self, place: Place, *, inside: bool = True) -> list[ir.Expr]:
        """Where a slice lies, on each storage axis. Unless it is `inside`, that may overflow."""
        build, position = self._build, []
        for axis in self.axes:
            at = build.expr(0)
            for coordinate in axis:
                size, inner = self.size(coordinate), place[coordinate]
                if inside:
                    at = build.multiply_add(at, size, inner)
                else:
                    at = build.binary("+", build.binary("*", at, size), inner)
            position.append(at)
        return position

    def slice_at(self, position: list[ir.Expr]) -> ir.Expr:
        """The slice coordinate of a position: the reverse of `position`, for that one."""
        build = self._build
        for axis, at in zip(self.axes, position, strict=True):
            if "s" in axis:
                outer, _, inner = axis.partition("s")
                s = build.binary("/", at, self.volume(inner))
                return build.binary("%", s, self.size("s")) if outer else s
        return build.expr(0)

    def value_index(self, place: Place, channel: ir.Expr) -> ir.Expr:
        """Where one value lies in a plain buffer, counted in values."""
        build = self._build
        if not self._dense:
            slice_ = self._slice_index(self.position(place | {"s": build.binary(">>", channel, 2)}))
            return build.multiply_add(slice_, 4, build.binary("&", channel, 3))
        return self._dense_index(place, channel, 1)

    def _dense_index(self, place: Place, piece: ir.Expr, lanes: int) -> ir.Expr:
        """Where one of a place's pieces of so many channels lies, counted in such pieces.

        It scales the strides and not the sum, so that a compiler sees which are a constant apart.
        """
        build = self._build
        at = build.binary(">>", self.metric("offset"), lanes // 2)
        for coordinate in "byxz":
            if coordinate in place:
                stride = build.binary(
                    ">>", self.metric(f"{SIZE_OF[coordinate]}_stride"), lanes // 2
                )
                at = build.exact("+", at, build.exact("*", place[coordinate], stride))
        return build.exact("+", at, build.exact("*", piece, self.metric("channels_stride")))

    def _slice_index(self, position: list[ir.Expr]) -> ir.Expr:
        if len(position) == 2:
            return self._build.multiply_add(position[1], self.metric("row_pitch"), position[0])
        return self._build.exact("+", position[0], self.metric("offset"))

    def _is_whole(self, s: ir.Expr) -> ir.Expr:
        """Whether a slice has four real channels, given that the last one has not."""
        return self._build.binary("<", s, self._build.binary("-", self.size("s"), 1))

    def is_channel(self, index: ir.Expr) -> ir.Expr:
        """Whether a value of a sliced buffer, counted from its first, is no padding."""
        build = self._build
        if not self._type.tail:
            return build.expr(True)
        early = build.binary("<", build.binary("&", index, 3), self._type.tail)
        s = self.slice_at([build.binary(">>", index, 2)])
        return build.binary("||", early, self._is_whole(s))

    def without_padding(self, value: ir.Expr, s: ir.Expr) -> ir.Expr:
        """Four lanes of slice `s`, with zeros beyond the last channel."""
        build, tail = self._build, self._type.tail
        if not tail:
            return value
        lanes, whole = build.lanes(value), build.let(self._is_whole(s), "whole")
        zero = build.const(lanes[0].type, 0)
        padded = [build.select(whole, lane, zero) for lane in lanes[tail:]]
        return build.construct(value.type, *lanes[:tail], *padded)

    def _pieces(self, place: Place | None, position: list[ir.Expr]) -> list[ir.Expr]:
        """The index of each piece of the buffer that a slice is made of."""
        build, lanes = self._build, self.buffer.lanes
        step = build.expr(1)
        if self._dense and place is not None:
            first = self._dense_index(place, build.exact("*", place.get("s", 0), 4 // lanes), lanes)
            step = self.metric("channels_stride")
        else:
            first = build.exact("*", self._slice_index(position), 4 // lanes)
        first = first if lanes == 4 else build.let(first, "at")
        return [build.exact("+", first, build.exact("*", i, step)) for i in range(4 // lanes)]

    @property
    def holds_plain_slices(self) -> bool:
        """Whether each slice is one element of a buffer, just as a read gives it, and stays so."""
        type = self._type
        if type.storage.resource_kind is not ResourceKind.BUFFER or self.buffer.packed:
            return False
        unmasked = type.zero_padded or not type.tail
        return self.buffer.lanes == 4 and unmasked and self.buffer.resource.access is Access.READ

    @property
    def has_slices_side_by_side(self) -> bool:
        """Whether the slices of one place are neighbours in memory, and not its places."""
        return self._dense and self._type.adjacent

    @property
    def is_paired(self) -> bool:
        """Whether an even slice and the next can be loaded as one."""
        return self._type.paired

    def plain_slice(self, place: Place) -> ir.Load:
        """That element."""
        return ir.Load(ir.FLOAT4, self.buffer.resource, *self._pieces(place, self.position(place)))

    def _sure_pieces(self) -> int:
        """How many pieces of every slice exist in memory."""
        return ((self._dense and self._type.tail) or 4) // self.buffer.lanes

    def _texel(self, position: list[ir.Expr]) -> ir.Expr:
        return self._build.construct(ir.vector(Kind.INT, len(position)), *position)

    def load(
        self, s: ir.Expr, position: list[ir.Expr], place: Place | None, may_leave: bool = False
    ) -> ir.Expr:
        """Slice `s`, which lies at `position`, or in a dense buffer at `place`."""
        build, type = self._build, self._type
        if self.in_buffer:
            wide = self._gather(self._pieces(place, position), s)
        else:
            texture = self.textures[Access.READ]
            lanes = ir.vector(codec.wide_kind(texture.dtype), 4)
            wide = ir.LoadTexel(lanes, texture, self._texel(position), may_leave)
        if not self._dense and (type.lanes < 4 or not type.zero_padded):
            wide = self.without_padding(wide, s)
        return codec.decode(build, wide, type.dtype)

    def _gather(self, pieces: list[ir.Expr], s: ir.Expr) -> ir.Expr:
        build, buffer, sure = self._build, self.buffer, self._sure_pieces()
        type = ir.vector(codec.wide_kind(buffer.stored), 4)
        if buffer.shares_words and buffer.stored.itemsize == 1 and self._type.adjacent and sure > 2:
            last = (
                build.select(self._is_whole(s), pieces[3], pieces[sure - 1])
                if sure < 4
                else pieces[3]
            )
            return self.without_padding(buffer.load_bytes(pieces[0], last), s)
        parts = [buffer.load(index) for index in pieces[:sure]]
        if sure < len(pieces):
            rest = build.variable(
                build.const(ir.vector(type.kind, 4 - self._type.tail), 0), "xyzw"[self._type.tail :]
            )
            with build.when(self._is_whole(s)):
                build.assign(rest, build.construct(rest.type, *map(buffer.load, pieces[sure:])))
            parts.append(rest)
        return build.construct(type, *parts)

    def store(
        self, value: ir.Expr, s: ir.Expr, position: list[ir.Expr], place: Place | None
    ) -> None:
        """Store slice `s`, converted to the tensor's dtype."""
        build = self._build
        wide = codec.encode(build, value, self._type.dtype, texel=not self.in_buffer)
        if not self._dense:
            wide = self.without_padding(wide, s)
        if not self.in_buffer:
            build.effect(ir.StoreTexel(self.textures[Access.WRITE], self._texel(position), wide))
            return
        pieces, lanes, sure = self._pieces(place, position), self.buffer.lanes, self._sure_pieces()
        wide = wide if lanes == 4 else build.let(wide, "stored")
        parts = [build.swizzle(wide, range(i, i + lanes)) for i in range(0, 4, lanes)]
        for index, part in zip(pieces[:sure], parts, strict=False):
            self.buffer.store(index, part)
        if sure < len(pieces):
            with build.when(self._is_whole(s)):
                for index, part in zip(pieces[sure:], parts[sure:], strict=True):
                    self.buffer.store(index, part)

    def handle(self) -> ir.ResourceVar:
        """The resource itself. A texture that is also read is given for reading."""
        if self.in_buffer:
            return self.buffer.resource
        return self.textures[Access.READ if Access.READ in self.use.access else Access.WRITE]
