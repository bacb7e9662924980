"""How a `__local` tile lies in a group array of slices."""

import math

import attrs

from tensel import ir
from tensel.lower.tensor import codec
from tensel.model import DType

_CHUNK, _WIDEST, _PATTERN = 16, 128, 1024
"""Bytes: of what a swizzle moves, of a panel's row at most, and after which a swizzle repeats."""


@attrs.frozen
class Arrangement:
    """The place of each slice of a tile.

    Attributes:
        element: The kind of its values.
        unit: What reads it; None for plain arithmetic.
    """

    rows: int
    slices: int
    element: ir.Kind
    unit: ir.MatrixUnit | None

    @property
    def type(self) -> ir.Type:
        """What holds a slice."""
        packed = self.element is ir.Kind.HALF
        return ir.vector(ir.Kind.UINT, 2) if packed else ir.FLOAT4

    @property
    def swizzled(self) -> bool:
        """Whether it is cut into panels, as `ir.Panel` says."""
        return bool(self.unit and self.unit.streams)

    @property
    def chunk(self) -> int:
        """The slices in a row of a unit's block."""
        return _CHUNK // self.type.nbytes

    @property
    def pitch(self) -> int:
        """The slices in a row of a panel."""
        return math.gcd(self.slices, _WIDEST // self.type.nbytes) if self.swizzled else self.slices

    @property
    def length(self) -> int:
        """The slices of memory that it takes."""
        return self.rows * self.slices + (0 if self.unit else self.rows // 4)

    def array(self, name: str, copies: int) -> ir.Var:
        """A group array for so many such tiles."""
        alignment = _PATTERN if self.swizzled else _CHUNK * bool(self.unit)
        length = copies * self.length
        return ir.Var(self.type, name, True, ir.Space.GROUP, length, alignment=alignment)


@attrs.frozen
class Window:
    """Rows of a tile that begins at `start` in `array`."""

    arrangement: Arrangement
    array: ir.Var
    start: ir.Expr
    rows: range
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        rows, columns = len(self.rows), 4 * self.arrangement.slices
        return (columns, rows) if self.transposed else (rows, columns)

    def at(
        self, build: ir.Builder, row: ir.Expr, below: int, slice_: ir.Expr, *, exact: bool = True
    ) -> ir.Index:
        """A slice of the row `row + below`; unless `exact`, where it would be with no swizzle."""
        arranged, below = self.arrangement, below + self.rows.start
        pitch, period = arranged.pitch, 8 if arranged.unit else 4
        # All but the constant is then common to a thread's rows, and is worked out once.
        row, below = build.exact("+", row, below % period), below - below % period
        within, rest = slice_, build.expr(below * pitch)
        if not arranged.unit:
            # One slice of padding after every fourth row keeps threads on different banks.
            within = build.exact("+", slice_, build.binary(">>", row, 2))
            rest = build.exact("+", rest, below // 4)
        elif arranged.swizzled:
            within, chunks = build.binary("%", slice_, pitch), pitch // arranged.chunk
            rest = build.multiply_add(build.binary("/", slice_, pitch), arranged.rows * pitch, rest)
            if exact:
                turn = build.binary("%", build.binary("/", row, 8 // chunks), chunks)
                within = build.binary("^", within, build.exact("*", turn, arranged.chunk))
        index = build.exact("+", self.start, build.multiply_add(row, pitch, within))
        return ir.Index(self.array.type, self.array, build.exact("+", index, rest))

    def panel(self, start: ir.Index, *, transposed: bool) -> ir.Panel:
        """A unit's operand."""
        pitch = self.arrangement.pitch * self.array.type.nbytes
        return ir.Panel(start.type, start, pitch, pitch * self.arrangement.rows, transposed)

    def floats(self, build: ir.Builder, element: ir.Index) -> ir.Expr:
        """A slice's values, widened if they are halves."""
        if element.type.is_float:
            return element
        return codec.unpack(build, build.lanes(element), DType.FLOAT16, 4)

    def load(self, build: ir.Builder, element: ir.Index) -> ir.Expr:
        """A slice's values."""
        floats = self.floats(build, element)
        return floats if floats is element else codec.decode(build, floats, DType.FLOAT16)

    def store(self, build: ir.Builder, element: ir.Index, value: ir.Expr) -> None:
        """Store a slice, as halves if the tile has those."""
        if element.type.is_float:
            build.assign(element, build.convert(value, ir.FLOAT4))
        else:
            build.assign(element, build.construct(element.type, *packed(build, value)))


def packed(build: ir.Builder, value: ir.Expr) -> list[ir.Expr]:
    """Four values as halves, in two words."""
    return codec.pack(build, codec.encode(build, value, DType.FLOAT16, texel=False), DType.FLOAT16)


def await_stores(build: ir.Builder, unit: ir.MatrixUnit | None, pending: int = 0) -> None:
    """Let the group read what it has put in its tiles, but for the latest batches of copies."""
    if unit and unit.streams:
        build.effect(ir.Sequencing(ir.Order.AWAIT_COPIES, pending))
    build.effect(ir.Barrier(span=build.span))


def commit_stores(build: ir.Builder, unit: ir.MatrixUnit | None) -> None:
    """End a batch of copies."""
    if unit and unit.streams:
        build.effect(ir.Sequencing(ir.Order.COMMIT_COPIES))
