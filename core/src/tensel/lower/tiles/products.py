"""Adds the product of two tiles to a thread's sums: on a matrix unit, or in plain arithmetic."""

import itertools
from collections.abc import Sequence

import attrs

from tensel import ir
from tensel.ir.units import SUBGROUP
from tensel.lower.tensor.argument import pick_lane
from tensel.lower.tiles.local import Window, packed
from tensel.lower.tiles.spread import BAND, Blocked, Plain, gathered

Cells = Sequence[Sequence[ir.Var]]
"""A thread's part of a tile, row by row."""

_UINT4 = ir.vector(ir.Kind.UINT, 4)
_SIGN_AND_EXPONENT = ir.Const(ir.UINT, (0xFF800000,))
_MOST_CELLS = 16
"""Across one `Multiply`."""


def add_plainly(
    build: ir.Builder, thread: ir.Expr, spread: Plain, sums: Cells, left: Window, right: Window
) -> None:
    """A loop over the slices of `left`, in which a thread loads once what its sums share."""
    share, (height, depth), width = spread.share(build, thread), left.shape, right.shape[1] // 4

    def inside(first: ir.Expr, offset: int, size: int) -> tuple[ir.Expr, int]:
        """What lies beyond the tile repeats its edge."""
        at = build.exact("+", first, offset)
        fits = build.binary("<", at, size)
        if isinstance(fits, ir.Const) and fits.values[0]:
            return first, offset
        return build.let(build.math("min", at, size - 1), "inside"), 0

    def floats(name: str, tile: Window, row: ir.Expr, below: int, slice_: ir.Expr) -> ir.Expr:
        return build.declare(name, tile.floats(build, tile.at(build, row, below, slice_)))

    rows = [inside(share.row, offset, height) for offset in share.rows]
    slices = [inside(share.slice, offset, width) for offset in share.slices]
    with build.counting("k", depth // 4) as k:
        values = [build.lanes(floats("left", left, *row, k)) for row in rows]
        for column, (first, offset) in enumerate(slices):
            places: list[tuple[ir.Expr, int, ir.Expr]]
            if right.transposed:
                places = [(build.exact("*", first, 4), 4 * offset + j, k) for j in range(4)]
            else:
                own = build.exact("+", first, offset)
                places = [(build.exact("*", k, 4), j, own) for j in range(4)]
            factors = [floats("right", right, *place) for place in places]
            if right.transposed:
                lanes = zip(*map(build.lanes, factors), strict=True)
                factors = [build.declare("right", build.construct(ir.FLOAT4, *v)) for v in lanes]
            for cells, lanes_of_row in zip(sums, values, strict=True):
                total: ir.Expr = cells[column]
                for factor, value in zip(factors, lanes_of_row, strict=True):
                    total = build.math("fma", factor, value, total)
                build.assign(cells[column], total)


def finish_products(build: ir.Builder, sums: Sequence[ir.Var], pending: int = 0) -> None:
    """End a batch of products, and wait for all but the latest batches."""
    build.effect(ir.Sequencing(ir.Order.COMMIT_PRODUCTS))
    await_products(build, sums, pending)


def await_products(build: ir.Builder, sums: Sequence[ir.Var], pending: int = 0) -> None:
    """Only the waiting. The unit takes an empty batch for one more product."""
    build.effect(ir.Sequencing(ir.Order.AWAIT_PRODUCTS, pending, tuple(dict.fromkeys(sums))))


@attrs.frozen
class UnitProduct:
    """One product on a matrix unit.

    Attributes:
        leader: The first thread of the subgroup. A panel's place must be known to be common to it,
            or each product waits for a copy from a thread's registers.
        left: In group memory, or for halves in the cells of a tile with whole rows.
        adds: If not, the sums are zeros.
    """

    build: ir.Builder
    thread: ir.Expr
    leader: ir.Expr
    spread: Blocked
    sums: Cells
    left: Window | Sequence[Sequence[ir.Expr]]
    right: Window
    adds: bool

    @property
    def _factor(self) -> ir.Factor:
        return ir.Factor.HALF if self.right.arrangement.element is ir.Kind.HALF else ir.Factor.TF32

    @property
    def _steps(self) -> range:
        """The first slice of each step of the sum."""
        return range(0, self.right.shape[0] // 4, 2 * self.right.arrangement.chunk)

    def add(self, unfinished: list[ir.Var] | None) -> None:
        """Emit it. Given a list of `unfinished` sums, it may add its own and not wait for them."""
        build, unit = self.build, self.spread.unit
        cells = [each for row in self.sums for each in row]
        if not self._takes_panels:
            if unfinished is not None:
                finish_products(build, cells)
            self._by_blocks()
            return
        blocks, statements = self._by_panels()
        if unit.streams:
            settled = (*cells, *blocks) if unfinished is None else ()
            build.effect(ir.Sequencing(ir.Order.BEGIN_PRODUCTS, operands=settled))
        for statement in statements:
            build.effect(statement)
        if unfinished is not None:
            unfinished += cells
        elif unit.streams:
            finish_products(build, cells)

    @property
    def _takes_panels(self) -> bool:
        """Whether the unit can read the right operand from memory itself."""
        spread, arranged = self.spread, self.right.arrangement
        together = spread.unit.panel_threads // SUBGROUP
        if not together or spread.down % together:
            return False
        if self.right.transposed or not arranged.swizzled:
            return True
        return self._factor is ir.Factor.HALF and spread.slices.stop % arranged.pitch == 0

    def _by_panels(self) -> tuple[list[ir.Var], list[ir.Multiply]]:
        """The blocks that it has packed, and the statements that multiply."""
        build, left, right, spread = self.build, self.left, self.right, self.spread
        own, part = spread.corner(build, self.leader)
        band = build.binary("&", own, -BAND * spread.unit.panel_threads // SUBGROUP)
        blocks, made = [], []
        for step, top in itertools.product(self._steps, range(0, len(self.sums), 2)):
            if isinstance(left, Window) and self._factor is ir.Factor.HALF:
                start = left.at(build, band, spread.rows[top], build.expr(step), exact=False)
                factors: ir.Expr = left.panel(start, transposed=False)
            else:
                blocks.append(factors := self._left_blocks(own, step, top))
            for first in range(0, len(spread.slices), _MOST_CELLS):
                column = build.exact("+", part, spread.slices[first])
                place = build.expr(0), 4 * step, column
                if right.transposed:
                    place = build.exact("*", column, 4), 0, build.expr(step)
                start = right.at(build, *place, exact=False)
                panel = right.panel(start, transposed=not right.transposed)
                cells = [v for row in self.sums[top : top + 2] for v in row[first:][:_MOST_CELLS]]
                adds = self.adds or step > 0
                made.append(ir.Multiply(self._factor, tuple(cells), factors, panel, adds))
        return blocks, made

    def _by_blocks(self) -> None:
        """Load each step's blocks, and multiply them."""
        build, sums = self.build, self.sums
        band, part = self.spread.corner(build, self.thread)
        for step in self._steps:
            tops = {top: self._left_blocks(band, step, top) for top in range(0, len(sums), 2)}
            for column, offset in enumerate(self.spread.slices):
                right = build.declare(
                    "right", self._rounded(self._right_blocks(part, offset, step))
                )
                for top, left in tops.items():
                    cells = sums[top][column], sums[top + 1][column]
                    build.effect(ir.Multiply(self._factor, cells, left, right))

    def _bits(self, *bits: int) -> ir.Expr:
        return gathered(self.build, self.thread, bits)

    def _left_blocks(self, band: ir.Expr, step: int, top: int) -> ir.Var:
        build, left = self.build, self.left
        if not isinstance(left, Window):
            upper, lower = (packed(build, row[step // 4]) for row in left[top : top + 2])
            words = upper[0], lower[0], upper[1], lower[1]
            return build.declare("left", build.construct(_UINT4, *words))
        row = build.exact("+", band, self._bits(0, 1, 2, 3))
        slice_ = build.multiply_add(self._bits(4), left.arrangement.chunk, step)
        start = left.at(build, row, self.spread.rows[top], slice_)
        return build.declare("left", self._rounded(ir.LoadBlocks(_UINT4, start, transposed=False)))

    def _rounded(self, words: ir.Expr) -> ir.Expr:
        """Half a step further from zero, since a unit cuts off a float's last bits."""
        if self._factor is ir.Factor.HALF:
            return words
        build, words = self.build, self.build.declare("words", words)
        power = build.bitcast(build.binary("&", words, _SIGN_AND_EXPONENT), ir.Kind.FLOAT)
        nudged = build.math("fma", power, 2.0**-11, build.bitcast(words, ir.Kind.FLOAT))
        return build.bitcast(nudged, ir.Kind.UINT)

    def _right_blocks(self, part: ir.Expr, offset: int, step: int) -> ir.Expr:
        build, right, chunk = self.build, self.right, self.right.arrangement.chunk
        if right.transposed:
            row = build.multiply_add(part, 4, self._bits(0, 1, 2, 4))
            start = right.at(build, row, 4 * offset, build.multiply_add(self._bits(3), chunk, step))
            return ir.LoadBlocks(_UINT4, start, transposed=False)
        part = build.exact("+", part, offset)
        if self._factor is ir.Factor.HALF:
            slice_ = build.multiply_add(self._bits(4), chunk, part)
            start = right.at(build, self._bits(0, 1, 2, 3), 4 * step, slice_)
            return ir.LoadBlocks(_UINT4, start, transposed=True)
        # The unit transposes only halves, so each thread fetches its own floats.
        row, column = self._bits(*self.spread.unit.column_bits), self.spread.unit.row_bits
        part, lane = build.exact("+", part, self._bits(column[2])), self._bits(*column[:2])
        slices = [
            right.at(build, row, 4 * step + below, build.exact("+", part, beside))
            for beside, below in itertools.product((0, 2), (0, 4))
        ]
        values = [pick_lane(build, each, lane) for each in slices]
        return build.bitcast(build.construct(ir.FLOAT4, *values), ir.Kind.UINT)
