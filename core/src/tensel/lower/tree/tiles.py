"""Tiles as values: their types, their memory, and arithmetic on each of their elements."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import attrs

from tensel import ir
from tensel.ir.units import SUBGROUP
from tensel.lang import syntax as ast
from tensel.lower.context import Context
from tensel.lower.options import Precision
from tensel.lower.tiles.local import Arrangement, Window
from tensel.lower.tiles.spread import BAND, Blocked, Plain, Spread
from tensel.lower.tree.places import Contents, Record
from tensel.lower.tree.pointers import Value, describe
from tensel.lower.tree.types import Tile

MAX_SIDE = 1024
MAX_OWN_VALUES = 1024
"""Of one tile, in each thread."""

_MAX_WORK = 1 << 16
"""Statements that all of a kernel's tiles may become."""

ROW_FOLDS = ("row_max", "row_sum")


@attrs.frozen
class LocalTile(Record):
    """A `__local` tile, some of its rows, or their transpose."""

    window: Window = attrs.field(kw_only=True)


class Surroundings(Protocol):
    """Lowers what a tile's type and its use depend on."""

    def size(self, node: ast.Expression, what: str) -> int:
        """A positive constant."""

    def predefined(self, name: str) -> ir.Expr:
        """One of a thread's ids."""

    def require_thread_names(self, name: str) -> None:
        """Raise outside a kernel's own functions."""


def tile_of(value: object) -> Tile | None:
    """The type of a value, if it is a tile."""
    return value.struct if isinstance(value, Record) and isinstance(value.struct, Tile) else None


def cells_of(tile: Record) -> list[list[ir.Expr]]:
    """A thread's cells of a tile in registers, row by row. Those of one column are scalars."""
    assert isinstance(tile.struct, Tile)
    cells = [each for each in tile.fields.values() if isinstance(each, ir.Expr)]
    count = len(cells) // len(tile.struct.spread.rows)
    return [cells[at : at + count] for at in range(0, len(cells), count)]


def from_cells(type: Tile, cells: Sequence[ir.Expr]) -> Record:
    """The reverse, from all the cells in that order."""
    return Record(type, dict(zip(type.fields, cells, strict=True)))


def stretched(build: ir.Builder, type: Tile, value: Value) -> list[ir.Expr]:
    """The cells of a value in the shape of a tile: a scalar or one column repeats."""
    if isinstance(value, LocalTile):
        hint = "it is for `matmul`, and for a loop over its slices"
        raise build.error("a `__local` tile has no value of its own", hint)
    if isinstance(value, ir.Expr) and value.type.lanes == 1:
        return [build.let(build.convert(value, ir.FLOAT))] * type.count
    given = tile_of(value)
    if not given or given.rows != type.rows or given.columns not in (1, type.columns):
        hint = "a tile goes with a scalar, one of its shape, or one column with as many rows"
        raise build.error(f"cannot use {describe(value)} with {type}", hint)
    assert isinstance(value, Record)
    return [cell for row in cells_of(value) for cell in row * (type.count // given.count)]


def contents(build: ir.Builder, type: Tile, value: Value) -> Contents:
    """What a value gives a tile that it is assigned to."""
    cells = zip(type.fields.items(), stretched(build, type, value), strict=True)
    return {
        (name,): [build.convert(cell, held)]
        for (name, held), cell in cells
        if isinstance(held, ir.Type)
    }


class KernelTiles:
    """What one kernel's tiles share.

    Attributes:
        stage: In the head of a loop: how many copies each `__local` tile has, and which is meant.
        unfinished: Where products may go on after their statements, the sums of those.
        leader: Within a loop that has worked it out beforehand, the result of `leader_of`.
    """

    def __init__(
        self, context: Context, around: Surroundings, type_of: Callable[[ast.TypeName], ir.Type]
    ) -> None:
        self._context, self._build = context, context.build
        self._around, self._type_of = around, type_of
        self.threads = math.prod(context.signature.group)
        self.stage: tuple[int, ir.Expr] = 1, context.build.expr(0)
        self.unfinished: list[ir.Var] | None = None
        self.leader: ir.Expr | None = None
        self._types: dict[tuple[ir.Kind, int, int], Tile] = {}
        self._scratch: dict[object, ir.Var] = {}
        self._work = 0

    @functools.cached_property
    def unit(self) -> ir.MatrixUnit | None:
        """The matrix unit, if it can take all of the kernel's `__local` tiles."""
        unit = self._build.traits.matrix_unit
        if not unit or self.threads % SUBGROUP or not self.factors:
            return None
        exact = self._context.definition.precision is not Precision.TF32
        return (
            unit if self.factors <= unit.factors - ({ir.Factor.TF32} if exact else set()) else None
        )

    @functools.cached_property
    def factors(self) -> set[ir.Factor]:
        """What a unit would take the kernel's `__local` tiles as."""
        local = [
            each.type.tile for each in self._context.definition.unit.declarations if each.local
        ]
        kinds = {self._element(each) for each in local if each}
        return {ir.Factor.HALF if kind is ir.Kind.HALF else ir.Factor.TF32 for kind in kinds}

    @functools.cached_property
    def _whole_rows(self) -> bool:
        unit = self._context.definition.unit
        columns = [each.sizes[1] for each in unit.tiles]
        return any(call.name in ROW_FOLDS for call in unit.builtin_calls) or any(
            isinstance(each, ast.Numeral) and each.text == "1" for each in columns
        )

    def _element(self, node: ast.TypeName) -> ir.Kind:
        assert node.element
        if (type := self._type_of(node.element)) not in (ir.HALF, ir.FLOAT):
            raise node.element.span.error(f"a tile holds half or float, not {type}")
        return type.kind

    def named(self, node: ast.TypeName) -> Tile:
        """The type that `tile<...>` stands for."""
        if not self._context.definition.unit.tiles or self._context.frame.role == "step":
            raise node.span.error("a tile cannot be used here: only a kernel's own code has one")
        rows, columns = (self._around.size(each, "a tile's size") for each in node.sizes)
        if rows % BAND or max(rows, columns) > MAX_SIDE or (columns % BAND and columns != 1):
            raise node.span.error(
                f"a tile's sizes are multiples of {BAND} up to {MAX_SIDE}, or it has one column; "
                f"got {rows} by {columns}"
            )
        if columns == 1 and not self._whole_rows:
            raise node.sizes[1].span.error("for a tile of one column, write the number 1 itself")
        return self.type(self._element(node), rows, columns)

    def type(self, element: ir.Kind, rows: int, columns: int) -> Tile:
        """The type with these sizes."""
        if (key := (element, rows, columns)) not in self._types:
            spread: Spread = Plain.of(rows, columns, self.threads, whole_rows=self._whole_rows)
            if self.unit:
                spread = Blocked.of(
                    self.unit, rows, columns, self.threads, whole_rows=self._whole_rows
                )
            count, cell = len(spread.rows) * len(spread.slices), ir.FLOAT4
            names = map(str, range(min(count, MAX_OWN_VALUES)))
            fields = dict.fromkeys(names, cell.scalar if columns == 1 else cell)
            name = f"tile<{element}, {rows}, {columns}>"
            self._types[key] = Tile(name, {**fields}, count, count, *key, spread)
        return self._types[key]

    def for_registers(self, type: Tile) -> Tile:
        """A type, which must be one that threads can hold."""
        self._around.require_thread_names("tile")
        if type.element is not ir.Kind.FLOAT:
            raise self._build.error(f"{type} must be `__local`: only floats are kept in registers")
        if 4 * type.count > MAX_OWN_VALUES:
            raise self._build.error(
                f"{type} gives each of {self.threads} threads up to {4 * type.count} values; "
                f"the limit is {MAX_OWN_VALUES}",
                "use a smaller tile, or a larger work group",
            )
        return type

    def spend(self, statements: int) -> None:
        """Count what is about to be written out."""
        self._work += statements
        if self._work > _MAX_WORK:
            raise self._build.error(
                f"this kernel's tiles come to more than the limit of {_MAX_WORK} statements",
                "use smaller tiles, a larger work group, or less unrolling",
            )

    def together(self) -> ir.Expr:
        """Require that the whole group comes here, and give the thread's number in it."""
        build, number = self._build, self._build.expr(0)
        build.effect(ir.Together(span=build.span))
        for axis in (2, 1, 0):
            own = self._around.predefined(f"LOCAL_ID_{axis}")
            number = build.multiply_add(number, self._context.signature.group[axis], own)
        return build.let(number, "thread")

    def arrangement(self, type: Tile) -> Arrangement:
        """How a `__local` tile of a type lies."""
        if type.columns == 1:
            raise self._build.error("a tile of one column cannot be `__local`")
        return Arrangement(type.rows, type.columns // 4, type.element, self.unit)

    def local(self, symbol: ast.Symbol, type: Tile) -> LocalTile:
        """A `__local` tile, whose memory is the same however often it is declared."""
        (copies, which), arranged = self.stage, self.arrangement(type)
        key = symbol, (type.name, str(copies))
        array = self._context.group_arrays.setdefault(key, arranged.array(symbol.name, copies))
        start = self._build.let(self._build.exact("*", which, arranged.length), symbol.name)
        return LocalTile(type, {}, window=Window(arranged, array, start, range(type.rows)))

    def scratch(self, type: Tile) -> Window:
        """Group memory for a tile that is needed only within one operation."""
        arranged = self.arrangement(type)
        array = self._scratch.setdefault(type, arranged.array("operand", 1))
        return Window(arranged, array, self._build.expr(0), range(type.rows))

    def parts(self, length: int) -> ir.Var:
        """The same for so many floats."""
        fresh = ir.Var(ir.FLOAT, "parts", mutable=True, space=ir.Space.GROUP, length=length)
        return self._scratch.setdefault(length, fresh)

    def mapped(self, function: Callable[..., ir.Expr], *values: Value) -> Record:
        """A function of each element of some tiles and scalars."""
        build = self._build
        type = max(filter(None, map(tile_of, values)), key=lambda each: each.columns)
        self.spend(type.count)
        operands = zip(*(stretched(build, type, each) for each in values), strict=True)
        return from_cells(type, [build.declare("t", function(*each)) for each in operands])

    def binary(self, op: str, left: Value, right: Value) -> Record:
        """An operator on each element."""
        if op not in ("+", "-", "*", "/"):
            hint = "do it in a loop over the tile's slices"
            raise self._build.error(f"`{op}` does not take a tile", hint)
        return self.mapped(functools.partial(self._build.binary, op), left, right)
