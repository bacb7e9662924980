"""Lowers `for (int i, s : tile)`, whose body each thread runs for its own share of the slices."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs

from tensel import ir
from tensel.ir import walk
from tensel.lang import syntax as ast
from tensel.lower.options import Bounds
from tensel.lower.tensor.argument import TensorArg
from tensel.lower.tensor.storage import Place
from tensel.lower.tiles.local import Window, await_stores, commit_stores
from tensel.lower.tiles.offsets import with_constant_last
from tensel.lower.tiles.spread import Share, for_filling
from tensel.lower.tiles.strides import Strides
from tensel.lower.tree.declarations import Declarations
from tensel.lower.tree.places import Record
from tensel.lower.tree.pointers import describe
from tensel.lower.tree.tiles import LocalTile, cells_of, tile_of
from tensel.lower.tree.types import Tile
from tensel.lower.tree.uses import assigned, only_declares, symbols
from tensel.model import DType, Layout

_COPIED = {ir.Kind.HALF: DType.FLOAT16, ir.Kind.FLOAT: DType.FLOAT32}


@attrs.frozen
class _Turn:
    """One of a thread's slices: its place in the share and in the tile, and whether it exists."""

    cell: tuple[int, int]
    below: int
    row: ir.Expr
    slice: ir.Expr
    in_rows: ir.Expr
    in_columns: ir.Expr

    def exists(self, build: ir.Builder) -> ir.Expr:
        """Whether the thread has it."""
        return build.binary("&&", self.in_rows, self.in_columns)

    def cell_of(self, tile: Record) -> ir.Expr:
        """A tile's cell for it; of one column, the value for its row."""
        cells = cells_of(tile)[self.cell[0]]
        return cells[min(self.cell[1], len(cells) - 1)]


def _turns(build: ir.Builder, share: Share, type: Tile) -> Iterator[_Turn]:
    for (r, below), (c, beside) in itertools.product(
        enumerate(share.rows), enumerate(share.slices)
    ):
        row, slice_ = build.exact("+", share.row, below), build.exact("+", share.slice, beside)
        in_rows = build.binary("&&", share.active, build.binary("<", row, type.rows))
        in_columns = build.binary("<", slice_, type.columns // 4)
        yield _Turn((r, c), below, row, slice_, in_rows, in_columns)


def copy_to_memory(build: ir.Builder, thread: ir.Expr, tile: Record, window: Window) -> None:
    """Store a tile that is in registers."""
    type = tile_of(tile)
    assert type
    share = type.spread.share(build, thread)
    for turn in _turns(build, share, type):
        value = build.let(type.spread.exchanged(build, thread, turn.cell_of(tile)))
        with build.when(turn.exists(build)):
            window.store(build, window.at(build, share.row, turn.below, turn.slice), value)


@attrs.frozen
class _Visit:
    """A tile that a loop's body reaches, and the expressions that do."""

    tile: Record
    uses: list[ast.Subscript]
    written: bool


@attrs.frozen
class _Copy:
    """A body that ends by putting a slice of a tensor in the tile, if a condition holds."""

    before: tuple[ast.Statement, ...]
    condition: ast.Expression | None
    read: ast.SelectorExpr
    tensor: TensorArg


class SliceWalk:
    """One such loop."""

    def __init__(
        self,
        declarations: Declarations,
        lower: Callable[[ast.Statement], None],
        node: ast.SliceLoop,
    ) -> None:
        self._declarations, self._lower, self._node = declarations, lower, node
        self._values, self._build = declarations.values, declarations.build
        self._tiles, self._bindings = self._values.tiles, self._values.references.bindings
        tile = self._values.value(node.tile)
        type = tile_of(tile)
        if not type or not isinstance(tile, Record) or type.columns == 1:
            raise node.tile.span.error(f"this loop takes a tile with slices, not {describe(tile)}")
        self._tile, self._type, self._visits = tile, type, self._find_visits(type)

    def _find_visits(self, type: Tile) -> list[_Visit]:
        node, uses = self._node, dict[ast.Symbol, list[ast.Subscript]]()
        nodes, seen = list(ast.within(node.body)), set[ast.Node]()
        for each in nodes:
            if isinstance(each, ast.Subscript) and (found := self._named_by(each, type)):
                assert found.symbol
                seen.add(found)
                uses.setdefault(found.symbol, []).append(each)
            elif isinstance(each, ast.Name) and each not in seen and self._tile_named(each):
                row, slice_ = node.row.symbol.name, node.slice.symbol.name
                raise each.span.error(
                    f"a loop over {type} cannot use the tile `{each.name}` in this way",
                    f"it reaches a tile of that shape as t[{row}][{slice_}], "
                    f"and one column of as many rows as t[{row}]",
                )
        changed = assigned(node.body)
        return [
            _Visit(tile, found, symbol in changed or self._declarations.is_result(symbol))
            for symbol, found in uses.items()
            if isinstance(tile := self._bindings[symbol], Record)
        ]

    def _tile_named(self, name: ast.Name) -> Tile | None:
        return tile_of(self._bindings.get(name.symbol)) if name.symbol else None

    def _named_by(self, node: ast.Subscript, type: Tile) -> ast.Name | None:
        """The tile of `t[i][s]`, or the column of `t[i]`."""
        counters: list[ast.Symbol | None] = []
        root: ast.Expression = node
        while isinstance(root, ast.Subscript) and isinstance(root.index, ast.Name):
            counters.insert(0, root.index.symbol)
            root = root.value
        if not isinstance(root, ast.Name) or not (found := self._tile_named(root)):
            return None
        wanted = [self._node.row.symbol, self._node.slice.symbol][: min(found.columns, 2)]
        fits = found.rows == type.rows and found.columns in (1, type.columns)
        return root if fits and counters == wanted else None

    def lower(self, *, ordered: bool = True) -> None:
        """Emit it; if `ordered`, with all that lets the group share what it stores."""
        build, unit = self._build, self._tiles.unit
        thread = self._tiles.together()
        ordered &= any(isinstance(each.tile, LocalTile) and each.written for each in self._visits)
        if ordered:
            build.effect(ir.Barrier(span=self._node.span))
        in_registers = any(not isinstance(each.tile, LocalTile) for each in self._visits)
        if in_registers or not isinstance(self._tile, LocalTile):
            self._run(
                thread, self._tiles.for_registers(self._float_type).spread.share(build, thread)
            )
        elif (copy := self._as_copy(self._tile.window)) and (step := self._copy_step(copy)):
            self._copy(self._share(thread, self._tile.window, step), self._tile.window, copy, step)
        else:
            self._run(thread, self._share(thread, self._tile.window, 1))
        build.span = self._node.span
        if ordered:
            commit_stores(build, unit)
            await_stores(build, unit)

    @property
    def _float_type(self) -> Tile:
        return self._tiles.type(ir.Kind.FLOAT, self._type.rows, self._type.columns)

    def _share(self, thread: ir.Expr, window: Window, step: int) -> Share:
        """Neighbouring threads get what are likely neighbours in the first tensor that is read."""
        tensors, arranged = self._values.calls.tensors, window.arrangement
        selectors = [n for n in ast.within(self._node.body) if isinstance(n, ast.SelectorExpr)]
        read = [tensors[each.tensor] for each in selectors if each.name.startswith("Read")]
        along_rows = not read or read[0].stored.has_slices_side_by_side
        run = arranged.chunk
        if along_rows:
            # Within one line of memory, so that a thread's further slices are near the first, and
            # take no address of their own.
            run = arranged.pitch // step if arranged.swizzled else arranged.slices
        shape = arranged.rows, arranged.slices
        return for_filling(self._build, thread, self._tiles.threads, shape, step, run)

    def _bind(self, row: ir.Expr, slice_: ir.Expr) -> ir.Var:
        """Declare the counters, and give the second."""
        self._bind_counter(self._node.row, row)
        return self._bind_counter(self._node.slice, slice_)

    def _bind_counter(self, node: ast.Declaration, value: ir.Expr) -> ir.Var:
        """It is known to be inside the tile."""
        size = self._type.rows if node is self._node.row else self._type.columns // 4
        var = ir.Var(ir.INT, node.symbol.name, interval=(0, size - 1))
        self._build.emit(ir.Declare(var, value))
        self._bindings[node.symbol], self._values.context.frame.live[var] = var, None
        self._values.references.read_only.add(node.symbol)
        return var

    def _run(self, thread: ir.Expr, share: Share) -> None:
        """All turns, with nothing between them, so that a compiler can overlap their reads."""
        build, turns = self._build, list(_turns(self._build, share, self._type))
        self._tiles.spend(len(turns) * len([*ast.within(self._node.body)]) // 8)
        held = [[self._stand_in(thread, turn, each) for each in self._visits] for turn in turns]
        before, condition, inner = self._split_by_row()
        pairs, scope = list(zip(turns, held, strict=True)), self._values.context.frame.scope
        for _, (*row,) in itertools.groupby(pairs, lambda pair: pair[0].cell[0]):
            with build.block() as whole, scope():
                self._bind_counter(self._node.row, row[0][0].row)
                for statement in before:
                    self._lower(statement)
                with build.when(self._values.expr(condition) if condition else build.expr(True)):
                    for turn, values in row:
                        with build.when(turn.in_columns), scope():
                            self._bind_counter(self._node.slice, turn.slice)
                            self._body(share, turn, values, inner)
            self._require_own_work(whole)
            build.branch(row[0][0].in_rows, whole, [])
        for turn, values in zip(turns, held, strict=True):
            for visit, value in zip(self._visits, values, strict=True):
                if visit.written and not isinstance(visit.tile, LocalTile):
                    cell = self._float_type.spread.exchanged(build, thread, value)
                    build.assign(turn.cell_of(visit.tile), cell)

    def _split_by_row(self) -> tuple[Sequence[ast.Statement], ast.Expression | None, ast.Statement]:
        """Declarations and a condition that are the same all along a row, and what they guard.

        With one branch for a row and not one for each slice, the reads of its turns can overlap.
        """
        node, unsplit = self._node, ((), None, self._node.body)
        match node.body.body:
            case (*before, ast.IfStmt(branches=((condition, inner),), otherwise=None)):
                declared = [each for each in before if isinstance(each, ast.Declaration)]
            case _:
                return unsplit
        used = symbols(condition, *before) | {each.symbol for each in declared}
        varying = assigned(node.body) | {node.slice.symbol}
        if len(declared) < len(before) or used & varying:
            return unsplit
        for each in used:
            if each.is_pointer or self._declarations.is_result(each):
                return unsplit
            if tile_of(self._bindings.get(each)):
                return unsplit
        with self._build.block() as trial, self._values.context.frame.scope():
            self._bind_counter(node.row, ir.Var(ir.INT, "any"))
            for statement in before:
                self._lower(statement)
            self._build.declare("condition", self._values.expr(condition))
        return (before, condition, inner) if only_declares(trial) else unsplit

    def _stand_in(self, thread: ir.Expr, turn: _Turn, visit: _Visit) -> ir.Expr:
        """The variable that stands for a tile's slice in the body."""
        build, type = self._build, tile_of(visit.tile)
        assert type
        if isinstance(visit.tile, LocalTile):
            return build.variable(build.const(ir.vector(type.element, 4), 0), "slice")
        cell = turn.cell_of(visit.tile)
        if visit.written and (type.columns == 1 or not getattr(cell, "mutable", False)):
            what = "has one column" if type.columns == 1 else "is const"
            raise visit.uses[0].span.error(f"this tile {what}, and cannot be assigned here")
        if type.columns == 1:
            return cell
        return build.variable(type.spread.exchanged(build, thread, cell), "slice")

    def _body(self, share: Share, turn: _Turn, values: list[ir.Expr], body: ast.Statement) -> None:
        build, stores = self._build, []
        for visit, value in zip(self._visits, values, strict=True):
            self._values.references.slices |= dict.fromkeys(visit.uses, value)
            if isinstance(visit.tile, LocalTile):
                window = visit.tile.window
                place = window.at(build, share.row, turn.below, turn.slice)
                stores += [(window, place, value)] * visit.written
                if not self._only_fills(visit):
                    build.assign(value, window.load(build, place))
        with self._values.references.pointers.region(repeats=True):
            self._lower(body)
        for window, place, value in stores:
            window.store(build, place, value)

    def _only_fills(self, visit: _Visit) -> bool:
        """Whether the body's one use of a tile is its last statement, which assigns the slice."""
        match self._node.body.body:
            case (*_, ast.Effect(value=ast.Assignment(op="", target=target))):
                return visit.uses == [target]
        return False

    def _require_own_work(self, body: list[ir.Stmt]) -> None:
        pending, seen = [tuple(body)], set[ir.Function]()
        for block in pending:
            for node in walk.statements(block):
                meets = isinstance(node, ir.Declare) and isinstance(node.value, ir.Subgroup)
                leaves = isinstance(node, ir.Return) and block is pending[0]
                if meets or leaves or isinstance(node, ir.Barrier | ir.Together):
                    raise (node.span or self._node.span).error(
                        "a loop over a tile cannot return, wait, or work with other threads"
                    )
                called = {c.function for c in walk.calls(node) if not c.function.pure} - seen
                seen |= called
                pending += [function.body for function in called]

    def _as_copy(self, window: Window) -> _Copy | None:
        """The body as one that the hardware can do in the background, if it has that form."""
        *before, last = self._node.body.body or [self._node]
        if not window.arrangement.swizzled or self._values.context.frame.bounds is Bounds.RAISE:
            return None
        if [each.tile for each in self._visits if self._only_fills(each)] != [self._tile]:
            return None
        assert isinstance(last, ast.Effect)
        assert isinstance(last.value, ast.Assignment)
        condition, read = None, last.value.value
        if isinstance(read, ast.Conditional) and self._is_zero(read.if_false):
            condition, read = read.condition, read.if_true
        if not isinstance(read, ast.SelectorExpr) or read.name != "Read" or read.type:
            return None
        tensor = self._values.calls.tensors[read.tensor]
        suits = tensor.dtype is _COPIED[self._type.element] and tensor.stored.holds_plain_slices
        by_place = len(read.args or ()) > 1 or tensor.layout is Layout.LINEAR
        plain = len(self._visits) == 1 and all(isinstance(n, ast.Declaration) for n in before)
        return (
            _Copy(tuple(before), condition, read, tensor) if suits and by_place and plain else None
        )

    def _is_zero(self, node: ast.Expression) -> bool:
        if any(isinstance(each, ast.Name) for each in ast.within(node)):
            return False
        with self._build.block():
            value = self._values.value(node)
        return isinstance(value, ir.Const) and all(
            str(each) in ("0", "0.0") for each in value.values
        )

    def _source(self, copy: _Copy) -> tuple[Place, ir.Expr]:
        """The place that is read, and whether the read counts."""
        build, values = self._build, self._values
        for node in copy.before:
            self._lower(node)
        wanted = values.expr(copy.condition) if copy.condition else build.expr(True)
        given = [build.let(values.expr(each), "at") for each in copy.read.args or ()]
        build.span, copy.tensor.selector = copy.read.span, copy.read.name
        return copy.tensor.place(given), wanted

    def _copy_step(self, copy: _Copy) -> int:
        """How many slices one copy can take; 0 if working out their place has any effect."""
        build, unknown = self._build, ir.Var(ir.INT, "any")
        with build.block() as trial, self._values.context.frame.scope():
            slice_ = self._bind(unknown, unknown)
            place, wanted = self._source(copy)
        declared = [each for each in trial if isinstance(each, ir.Declare) and each.value]
        if len(declared) < len(trial) or not only_declares(trial) or wanted.type.lanes > 1:
            return 0
        if self._type.element is not ir.Kind.HALF or not copy.tensor.stored.is_paired:
            return 1
        own = {each.var: each.value for each in declared if each.value and each.var is not slice_}
        strides = Strides(build.declared | own, slice_)
        others = [wanted, *(value for name, value in place.items() if name != "s")]
        return 1 + (strides.is_even_and_next(place["s"]) and all(map(strides.is_steady, others)))

    def _copy(self, share: Share, window: Window, copy: _Copy, step: int) -> None:
        build, tensor = self._build, copy.tensor
        self._tiles.spend(len(share.rows) * len(share.slices) * (1 + len(copy.before)))
        for turn in _turns(build, share, self._type):
            with build.when(turn.exists(build)), self._values.context.frame.scope():
                with build.block() as own:
                    self._bind(turn.row, turn.slice)
                    place, wanted = self._source(copy)
                build.extend(own)
                inside = build.unary("!", tensor.accessors.guard(place, tensor.sizes(place)))
                target = window.at(build, share.row, turn.below, turn.slice)
                source, counts = (
                    tensor.stored.plain_slice(place),
                    build.binary("&&", wanted, inside),
                )
                source = attrs.evolve(source, index=with_constant_last(build, source.index, own))
                build.effect(ir.CopyAsync(target, source, counts, step * target.type.nbytes))
