"""Which thread of a work group has which slices of a tile."""

import math
from collections.abc import Sequence
from functools import reduce

import attrs

from tensel import ir
from tensel.ir.intervals import interval
from tensel.ir.units import SUBGROUP

BAND = 16
"""A tile's rows and columns come in multiples of this, which is what a matrix unit takes."""


@attrs.frozen
class Share:
    """One thread's slices: each of `rows` past `row`, by each of `slices` past `slice`.

    Attributes:
        active: If not, it is left over, and repeats another thread's work or has none.
    """

    row: ir.Expr
    rows: Sequence[int]
    slice: ir.Expr
    slices: Sequence[int]
    active: ir.Expr


def _digits(build: ir.Builder, number: ir.Expr, *bases: int) -> tuple[list[ir.Expr], ir.Expr]:
    """A number's digits, lowest first, and whether it has no more."""
    digits = [
        build.binary("%", build.binary("/", number, math.prod(bases[:at])), base)
        for at, base in enumerate(bases)
    ]
    return digits, build.binary("<", number, math.prod(bases))


def _divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


def for_filling(
    build: ir.Builder, thread: ir.Expr, threads: int, shape: tuple[int, int], step: int, run: int
) -> Share:
    """A share of rows by slices, `step` slices at once, with `run` neighbours along each row."""
    rows, columns = shape[0], shape[1] // step
    inner = math.gcd(run, columns, threads)
    down = min(threads // inner, rows)
    outer = min(threads // (inner * down), columns // inner)
    (first, row, second), active = _digits(build, thread, inner, down, outer)
    column = build.exact("*", build.multiply_add(second, inner, first), step)
    return Share(
        build.let(row, "row"),
        range(0, rows, down),
        build.let(column, "slice"),
        range(0, shape[1], inner * outer * step),
        active,
    )


@attrs.frozen
class Plain:
    """Threads in a grid, whose cells are slices. The last of them may lie beyond the tile."""

    down: int
    across: int
    rows: range
    slices: range

    @classmethod
    def of(cls, rows: int, columns: int, threads: int, *, whole_rows: bool) -> "Plain":
        """With `whole_rows`, tiles that have as many rows give a thread the same ones."""
        slices = -(-columns // 4)

        def cost(across: int) -> tuple[int, int]:
            """A thread's multiplications, and its loads."""
            own = -(-rows // (threads // across)), -(-slices // across)
            return own[0] * own[1], own[0] + 4 * own[1]

        across = min(_divisors(threads), key=cost)
        if whole_rows:
            across = max(each for each in _divisors(threads) if each <= max(4 * threads // rows, 1))
        down = threads // across
        return cls(down, across, range(0, rows, down), range(0, slices, across))

    def share(self, build: ir.Builder, thread: ir.Expr) -> Share:
        """A thread's."""
        (column, row), active = _digits(build, thread, self.across, self.down)
        return Share(
            build.let(row, "row"), self.rows, build.let(column, "slice"), self.slices, active
        )

    def exchanged(self, build: ir.Builder, thread: ir.Expr, cell: ir.Expr) -> ir.Expr:
        """The slice for a cell, or the cell for a slice."""
        return cell


@attrs.frozen
class Blocked:
    """Subgroups in a grid, whose threads have cells as the unit lays them out.

    The bands of 16 rows go round the subgroups, and each has its columns in one piece.
    """

    unit: ir.MatrixUnit
    down: int
    across: int
    rows: tuple[int, ...]
    slices: range

    @classmethod
    def of(
        cls, unit: ir.MatrixUnit, rows: int, columns: int, threads: int, *, whole_rows: bool
    ) -> "Blocked":
        """With `whole_rows`, one subgroup has all of a row."""
        subgroups, bands, cells = threads // SUBGROUP, rows // BAND, -(-columns // BAND)
        grids = [
            (down, 1 if whole_rows else math.gcd(subgroups // down, cells))
            for down in _divisors(math.gcd(subgroups, bands))
        ]
        down, across = grids[-1]
        together = unit.panel_threads // SUBGROUP
        if together < 2 or down % together:
            # As many as can be, each with a square, which has the least to load.
            down, across = min(grids, key=lambda g: (-g[0] * g[1], bands // g[0] + cells // g[1]))
        own = tuple(first + half for first in range(0, rows, BAND * down) for half in (0, 8))
        return cls(unit, down, across, own, range(0, 4 * cells // across, 4))

    def corner(self, build: ir.Builder, thread: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """The first row and the first slice of a thread's subgroup."""
        (_, band, part), _ = _digits(build, thread, SUBGROUP, self.down, self.across)
        return (
            build.let(build.exact("*", band, BAND), "band"),
            build.let(build.exact("*", part, self.slices.stop), "part"),
        )

    def share(self, build: ir.Builder, thread: ir.Expr) -> Share:
        """A thread's, once its cells are exchanged for slices."""
        row, first = self.corner(build, thread)
        row = build.exact("+", row, gathered(build, thread, self.unit.row_bits))
        first = build.exact("+", first, gathered(build, thread, self.unit.column_bits[::-1]))
        active = build.binary("<", thread, SUBGROUP * self.down * self.across)
        return Share(
            build.let(row, "row"), self.rows, build.let(first, "slice"), self.slices, active
        )

    def exchanged(self, build: ir.Builder, thread: ir.Expr, cell: ir.Expr) -> ir.Expr:
        """The slice for a cell, or the cell for a slice: two neighbours swap a half each."""
        bit, cell = 1 << self.unit.column_bits[0], build.let(cell)
        odd = build.let(build.binary("!=", build.binary("&", thread, bit), 0), "odd")
        low, high = build.swizzle(cell, (0, 1)), build.swizzle(cell, (2, 3))
        got = from_partner(build, thread, build.select(odd, low, high), bit)
        return build.construct(ir.FLOAT4, build.select(odd, got, low), build.select(odd, high, got))


Spread = Plain | Blocked


def gathered(build: ir.Builder, number: ir.Expr, bits: Sequence[int]) -> ir.Expr:
    """The number that some bits of another make, lowest first."""
    if list(bits) == list(range(bits[0], bits[0] + len(bits))):
        return build.binary("&", build.binary(">>", number, bits[0]), (1 << len(bits)) - 1)
    parts = [
        build.exact("*", gathered(build, number, [bit]), 1 << at) for at, bit in enumerate(bits)
    ]
    return reduce(lambda a, b: build.exact("+", a, b), parts)


def leader_of(build: ir.Builder, thread: ir.Expr) -> ir.Expr:
    """The first thread of a thread's subgroup, in a way that shows a compiler that all agree."""
    number, lane = build.convert(thread, ir.UINT), build.const(ir.UINT, 0)
    first = ir.Intrinsic(ir.UINT, "sub_group_shuffle", (number, lane), interval=interval(thread))
    return build.declare("leader", build.convert(first, ir.INT))


def from_partner(build: ir.Builder, thread: ir.Expr, value: ir.Expr, mask: int) -> ir.Expr:
    """The floats that the thread has whose lane differs from ours by a mask."""
    lane = build.convert(build.binary("&", build.binary("^", thread, mask), SUBGROUP - 1), ir.UINT)

    def shuffled(each: ir.Expr) -> ir.Expr:
        word = ir.Intrinsic(ir.UINT, "sub_group_shuffle", (build.bitcast(each, ir.Kind.UINT), lane))
        return build.bitcast(word, ir.Kind.FLOAT)

    return build.declare("theirs", build.lanewise(value.type, shuffled, value))
