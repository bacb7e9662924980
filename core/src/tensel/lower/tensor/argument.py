"""`TensorArg`: a tensor argument, as selectors see it."""

from collections.abc import Callable, Sequence

from tensel import ir
from tensel.errors import CompileError
from tensel.ir.types import KIND_OF
from tensel.lower.context import Context
from tensel.lower.signature import TensorType
from tensel.lower.tensor import codec
from tensel.lower.tensor.guards import Accessors
from tensel.lower.tensor.storage import Place, Stored
from tensel.model import DType, Layout, ResourceKind
from tensel.model.limits import clamped_axes

Fused = Callable[[ir.Expr, Place], ir.Expr]
"""Elementwise code: from a value and the place that it is written to, to the value to write."""


class TensorArg:
    """A tensor argument: its type, its sizes, and guarded access to it.

    A place is a dict of int expressions by coordinate letter, as `place` makes it. Every access
    follows the kernel's bounds mode, and evaluates each coordinate once.

    Attributes:
        vector_type: The type of a slice.
        flt: The kind that `FLT` stands for in this kernel.
        selector: The name of the selector that is being lowered, for messages.
    """

    def __init__(self, context: Context, name: str, type: TensorType) -> None:
        self.name = name
        self.dtype, self.layout, self.storage = type.dtype, type.layout, type.storage
        self.vector_type = ir.vector(KIND_OF[type.dtype], 4)
        self.scalar_type = ir.vector(KIND_OF[type.dtype])
        self.flt = context.types["FLT"].kind
        self.selector = ""
        self.stored = Stored(context, name, type)
        self.accessors = Accessors(context, name, in_buffer=self.stored.in_buffer)
        self.fused: Fused | None = None
        self._context, self._build = context, context.build

    def size(self, coordinate: str) -> ir.Expr:
        """The size along "x", "y", "z", "s", "b", or "c" for channels; 1 for an absent axis."""
        return self.stored.size(coordinate)

    def sizes(self, place: Place) -> Place:
        """The size along each coordinate of a place."""
        return {coordinate: self.size(coordinate) for coordinate in place}

    def is_indexed(self, given: Sequence[object]) -> bool:
        """Whether a selector's coordinates are the one index of a tensor of scalars."""
        return self.layout is Layout.SCALAR and len(given) == 1

    def place(self, given: Sequence[ir.Expr], *, channel: bool = False, floats: str = "") -> Place:
        """The coordinates of a selector, by letter.

        Args:
            given: Its arguments, in the order x, y, [z], s, [b].
            channel: Whether it takes a channel "c" in the place of the slice.
            floats: The coordinates to convert to float; the others become ints.
        """
        own = self.layout.coordinates
        if self.is_indexed(given):
            given = (*given, *[self._build.expr(0)] * 2)
        if channel and "s" not in own:
            own += "s"
        short = own.removesuffix("b")
        forms = {len(form): form for form in (short, short + "b", "xyzsb")}
        if "s" not in own:
            forms |= {3: "xys", 4: "xysb"}
        elif own == "s":
            del forms[2]
        place = dict(zip(forms.get(len(given), ""), given, strict=False))
        if (
            place
            and "b" in own
            and "b" not in place
            and (batch := self._context.frame.capture(self.name))
        ):
            place["b"] = batch
        if not place.keys() >= set(own):
            raise self._miscounted(own.replace("s", "c") if channel else own, len(given))
        return {
            ("c" if channel and c == "s" else c): self._build.convert(
                place[c], ir.FLOAT if c in floats else ir.INT
            )
            for c in own
        }

    def _miscounted(self, own: str, count: int) -> CompileError:
        hint = "every layout also takes all five: x, y, z, s, b"
        if own.endswith("b") and count == len(own) - 1:
            hint = f"pass the batch index, or call args.{self.name}.SetBatchRef(b) first"
        return self._build.error(
            f"`{self.selector}` on `{self.name}` (layout {self.layout.name}) takes "
            f"{', '.join(own)}; got {count} coordinate{'s' * (count != 1)}",
            hint,
        )

    def set_batch(self, batch: ir.Expr) -> None:
        """Give the selectors from here on in the source a batch coordinate.

        They work it out anew, for as long as its variables are in scope.
        """
        build, frame = self._build, self._context.frame
        batch = frame.followed[self.name] = build.convert(batch, ir.INT)
        if frame.holds_throughout(batch):
            frame.batches[self.name] = batch
        elif build.depth == frame.top:
            frame.batches[self.name] = build.declare(f"{self.name}_batch", batch)
        else:
            var = frame.batches[self.name] = ir.Var(ir.INT, f"{self.name}_batch", mutable=True)
            frame.prologue.append(ir.Declare(var, build.expr(0)))
            build.assign(var, batch)

    def load(self, place: Place, may_leave: bool = False) -> ir.Expr:
        """The slice at a place that is known to be inside, and is made of variables."""
        s = place.get("s", self._build.expr(0))
        return self.stored.load(s, self.stored.position(place), place, may_leave)

    def read(self, place: Place) -> ir.Expr:
        """The slice at a place."""
        # The border helps only a coordinate that has its storage axis to itself: one that is
        # multiplied could overflow back inside.
        clamped = len(clamped_axes(self.storage)) if self._context.zero_clamp else 0
        bordered = "".join(c for c in "xyz"[:clamped] if c in self.stored.axes)
        return self.accessors.call(
            "read", place, self.sizes(place), self.load, self.vector_type, bordered=bordered
        )

    def read_channel(self, place: Place) -> ir.Expr:
        """One value, at a place with a channel."""
        sizes = self.sizes(place)
        return self.accessors.call("read_channel", place, sizes, self._channel, self.scalar_type)

    def _channel(self, inside: Place) -> ir.Expr:
        build, stored, c = self._build, self.stored, inside.pop("c")
        if self.storage.resource_kind is ResourceKind.BUFFER and stored.buffer.lanes == 1:
            wide = stored.buffer.load(stored.value_index(inside, c))
            return codec.decode(build, wide, self.dtype)
        slice_ = self.load(inside | {"s": build.let(build.binary(">>", c, 2), "s")})
        return pick_lane(build, slice_, build.binary("&", c, 3))

    def _by_index(self, index: ir.Expr) -> tuple[Place, Place]:
        """The place and the size for an index of scalars, which no bounds mode folds."""
        return {"i": self._build.convert(index, ir.INT)}, {"i": self.size("x")}

    def read_scalar(self, index: ir.Expr) -> ir.Expr:
        """One value of a tensor of scalars."""

        def body(inside: Place) -> ir.Expr:
            return self._channel(self.place([inside["i"]], channel=True))

        return self.accessors.call("read_scalar", *self._by_index(index), body, self.scalar_type)

    def write(self, value: ir.Expr, place: Place) -> None:
        """Store a slice, or a scalar in all its lanes, converted to the tensor's dtype."""
        self._write("write", value, place, self.sizes(place))

    def write_scalar(self, value: ir.Expr, index: ir.Expr) -> None:
        """Store one value of a tensor of scalars."""
        value = self._build.convert(value, self._build.expr(value).type.scalar)
        self._write("write_scalar", value, *self._by_index(index))

    def _write(self, verb: str, value: ir.Expr, place: Place, sizes: Place) -> None:
        fused = self.fused if self._context.frame.role != "step" else None

        def body(inside: Place, value: ir.Expr) -> None:
            inside = self.place([inside["i"]]) if "i" in inside else inside
            value = fused(value, inside) if fused else value
            s = inside.get("s", self._build.expr(0))
            self.stored.store(value, s, self.stored.position(inside), inside)

        verb += "_fused" if fused else ""
        self.accessors.call(verb, place, sizes, body, ir.VOID, self._slice(value))

    def write_channel(self, value: ir.Expr, place: Place) -> None:
        """Store one value in a buffer, at a place with a channel, and touch no other."""
        build, stored = self._build, self.stored
        self.refuse_fusion(f"`{self.selector}`")

        def body(inside: Place, value: ir.Expr) -> None:
            index = stored.value_index(inside, inside.pop("c"))
            stored.buffer.store(index, codec.encode(build, value, self.dtype, texel=False))

        values = {"value": build.convert(value, build.expr(value).type.scalar)}
        self.accessors.call("write_channel", place, self.sizes(place), body, ir.VOID, values)

    def refuse_fusion(self, what: str) -> None:
        """Raise if elementwise code is waiting for the tensor's writes."""
        if self.fused:
            raise self._build.error(
                f"elementwise code cannot be fused into {what}: it needs coordinates of slices",
                f"write `{self.name}` with Write, or run the elementwise code on its own",
            )

    def _slice(self, value: ir.Expr) -> dict[str, ir.Expr]:
        return {
            "value": self._build.convert(value, ir.vector(self._build.expr(value).type.kind, 4))
        }

    def _physical(self, position: Sequence[ir.Expr]) -> tuple[Place, Place]:
        names = ["address"] if len(position) == 1 else ["u", "v"]
        place = {n: self._build.convert(at, ir.INT) for n, at in zip(names, position, strict=True)}
        return place, dict(zip(names, map(self.stored.volume, self.stored.axes), strict=True))

    def read_at(self, position: Sequence[ir.Expr]) -> ir.Expr:
        """The slice at a linear address or a texel."""

        def body(inside: Place) -> ir.Expr:
            at = list(inside.values())
            return self.stored.load(self.stored.slice_at(at), at, None)

        return self.accessors.call("read_at", *self._physical(position), body, self.vector_type)

    def write_at(self, value: ir.Expr, position: Sequence[ir.Expr]) -> None:
        """Store a slice at a linear address or a texel."""
        self.refuse_fusion(f"`{self.selector}`")

        def body(inside: Place, value: ir.Expr) -> None:
            at = list(inside.values())
            self.stored.store(value, self.stored.slice_at(at), at, None)

        self.accessors.call(
            "write_at", *self._physical(position), body, ir.VOID, self._slice(value)
        )

    def require_atomic(self, what: str, *, floats: bool) -> None:
        """Raise unless the tensor holds 32-bit integers or, if they will do, floats."""
        if self.dtype not in (DType.INT32, DType.UINT32, *[DType.FLOAT32] * floats):
            wanted = "a float32, int32 or uint32" if floats else "an int32 or uint32"
            raise self._build.error(f"{what} needs {wanted} tensor; `{self.name}` is {self.dtype}")

    def atomic(self, op: str, value: ir.Expr, place: Place) -> ir.Expr:
        """An atomic "add", "min" or "max" at a place with a channel; gives the old value."""
        build, type = self._build, self.scalar_type
        self.require_atomic(f"`{self.selector}`", floats=op == "add")

        def body(inside: Place, value: ir.Expr) -> ir.Expr:
            index = self.stored.value_index(inside, inside.pop("c"))
            return self.stored.buffer.atomic(op, index, value)

        values = {"value": build.convert(value, type)}
        return self.accessors.call(f"atomic_{op}", place, self.sizes(place), body, type, values)


def pick_lane(build: ir.Builder, value: ir.Expr, index: ir.Expr) -> ir.Expr:
    """The lane of a vector at a run-time index; the nearest lane if the index is outside."""
    index = build.let(build.convert(index, ir.INT), "lane")
    if isinstance(index, ir.Const):
        return build.swizzle(value, [min(max(int(index.values[0]), 0), value.type.lanes - 1)])
    *lanes, picked = build.lanes(value)
    for at in reversed(range(len(lanes))):
        picked = build.select(build.binary("<=", index, at), lanes[at], picked)
    return picked
