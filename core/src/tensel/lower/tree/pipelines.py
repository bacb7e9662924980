"""Lowers a counted loop that begins by filling `__local` tiles, so that it fills them ahead.

The *head* of such a loop is all up to its last fill: declarations, and loops that each fill one of
the tiles that it declares. It depends on nothing that the loop changes but the counter, so it can
run some rounds early, into other copies of the tiles, while the rest works on this round's.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tensel import ir
from tensel.ir import intervals
from tensel.lang import syntax as ast
from tensel.lang.parser import TILE_STAGES
from tensel.lower.tiles.local import await_stores, commit_stores
from tensel.lower.tiles.products import await_products, finish_products
from tensel.lower.tiles.spread import leader_of
from tensel.lower.tree.counters import Counter, counter_of
from tensel.lower.tree.declarations import Declarations
from tensel.lower.tree.slice_loops import SliceWalk
from tensel.lower.tree.tile_forms import accumulation
from tensel.lower.tree.tiles import LocalTile, tile_of
from tensel.lower.tree.uses import assigned, only_declares, symbols

_USUAL_STAGES, MAX_STAGES = 4, 16
_OVERLAPS_FROM = 3
"""The stages from which one can be spared for products that go on into the next round."""


def _is_local_tile(node: ast.Statement) -> bool:
    return isinstance(node, ast.Declaration) and node.local and bool(node.type.tile)


class Pipeline:
    """One loop."""

    def __init__(
        self, declarations: Declarations, lower: Callable[[ast.Statement], None], node: ast.LoopStmt
    ) -> None:
        self._declarations, self._lower, self._node = declarations, lower, node
        self._values, self._build = declarations.values, declarations.build
        self._tiles, self._context = self._values.tiles, declarations.context
        body = node.body.body if isinstance(node.body, ast.BlockStmt) else ()
        count = self._head_length(body)
        self._head, self._rest = body[:count], body[count:]

    def _head_length(self, body: Sequence[ast.Statement]) -> int:
        unfilled, length = set[ast.Symbol](), 0
        tiles = {n.symbol for n in self._context.frame.unit.declarations if n.type.tile}
        for at, node in enumerate(body):
            used = symbols(node)
            if isinstance(node, ast.Declaration) and not used & tiles:
                if _is_local_tile(node):
                    unfilled.add(node.symbol)
                elif node.local or node.type.tile:
                    break
            elif isinstance(node, ast.SliceLoop) and used & tiles == {node.tile.symbol} & unfilled:
                unfilled -= used
                length = at + 1
            else:
                break
        return length

    def _can_run_ahead(self, counter: Counter) -> bool:
        """Whether the head and the limit depend on the counter alone, and change only tiles."""
        node, nodes = self._node, list(ast.within(*self._head))
        assert node.condition
        declared = {each.symbol for each in nodes if isinstance(each, ast.Declaration)}
        outside = symbols(node.condition, *self._head) - declared - {counter.symbol}
        local = {each.symbol for each in self._context.frame.unit.declarations if each.local}
        if outside & (assigned(node.body) | local) or any(each.is_pointer for each in outside):
            return False
        if any(map(self._declarations.is_result, outside)):
            return False
        kept = {each.symbol for each in self._head if isinstance(each, ast.Declaration)}
        if assigned(*self._head) & (kept - local):
            return False
        with (
            self._build.block() as trial,
            self._round(counter, self._build.expr(0), 1, fills=False),
        ):
            pass
        return only_declares(trial)

    def lower(self) -> bool:
        """Emit the loop, if it is of that kind."""
        node, build, unit = self._node, self._build, self._tiles.unit
        if not self._head or node.has_jump:
            return False
        counter = counter_of(self._declarations, node, may_overflow=True)
        if not counter or counter.step < 0 or not self._can_run_ahead(counter):
            return False
        build.span = node.span
        first, limit = (build.declare("bound", each) for each in (counter.first, counter.limit))
        rounds = _rounds(build, counter)
        counter = Counter(counter.symbol, first, counter.op, limit, counter.step)
        most = intervals.interval(rounds)[1]
        stages = min(self._stages(), max(most, 1))
        overlaps = stages >= _OVERLAPS_FROM and self._only_accumulates(self._rest)
        ahead = stages if stages == most else stages - 1 - overlaps
        if ahead:
            build.effect(ir.Barrier(span=node.span))
            with build.counting("round", ahead, rolled=True) as early:
                self._fill(counter, early, rounds, stages)
        unfinished: list[ir.Var] = []
        leader = leader_of(build, self._tiles.together()) if unit else None
        with (
            self._values.references.pointers.region(repeats=True),
            build.counting("round", rounds) as now,
        ):
            if not ahead:
                build.effect(ir.Barrier(span=node.span))
                self._fill(counter, now, rounds, stages)
            await_stores(build, unit, max(ahead - 1, 0))
            if ahead:
                self._fill(counter, build.binary("+", now, ahead), rounds, stages)
            with self._round(counter, now, stages, fills=False):
                self._lower_rest(unfinished if overlaps else None, leader)
            if overlaps:
                finish_products(build, (), pending=1)
        if overlaps:
            await_products(build, unfinished)
        return True

    def _lower_rest(self, unfinished: list[ir.Var] | None, leader: ir.Expr | None) -> None:
        tiles = self._tiles
        outer = tiles.unfinished, tiles.leader
        tiles.unfinished, tiles.leader = unfinished, leader
        for statement in self._rest:
            self._lower(statement)
        tiles.unfinished, tiles.leader = outer

    def _fill(self, counter: Counter, round_: ir.Expr, rounds: ir.Expr, stages: int) -> None:
        build = self._build
        build.span = self._node.span
        with build.when(build.binary("<", round_, rounds)):
            last = max(intervals.interval(rounds)[1] - 1, 0)
            inside = ir.Var(ir.INT, "round", interval=(0, last))
            build.emit(ir.Declare(inside, round_))
            with self._round(counter, inside, stages, fills=True):
                pass
        build.span = self._node.span
        commit_stores(build, self._tiles.unit)

    @contextmanager
    def _round(
        self, counter: Counter, round_: ir.Expr, stages: int, *, fills: bool
    ) -> Iterator[None]:
        """Lower the head for a round, and keep its variables for what is lowered inside."""
        build, tiles = self._build, self._tiles
        with self._context.frame.scope():
            value = build.binary("+", counter.first, build.binary("*", round_, counter.step))
            low = intervals.interval(counter.first)[0]
            high = min(counter.last, intervals.interval(value)[1])
            var = ir.Var(ir.INT, counter.symbol.name, interval=(low, max(low, high)))
            build.emit(ir.Declare(var, value))
            build.declared[var] = value
            self._values.references.bindings[counter.symbol] = var
            self._context.frame.live[var] = None
            outer, tiles.stage = tiles.stage, (stages, build.binary("%", round_, stages))
            for node in self._head:
                if not isinstance(node, ast.SliceLoop):
                    self._lower(node)
                elif fills:
                    build.span = node.span
                    SliceWalk(self._declarations, self._lower, node).lower(ordered=False)
            tiles.stage = outer
            yield

    def _stages(self) -> int:
        """As many as are asked for, or usual, and fit; by default, twice if that leaves three."""
        unit, asked = self._tiles.unit, self._context.definition.unit.attributes.get(TILE_STAGES)
        wish = self._values.size(asked[0], "the count of stages") if asked else _USUAL_STAGES
        if not unit or not unit.streams:
            return 1
        own = {each.symbol for each in self._head if isinstance(each, ast.Declaration)}
        sizes = {True: 0, False: 0}
        for (symbol, _), array in self._context.group_arrays.items():
            sizes[symbol in own] += array.declared.nbytes
        room = unit.local_bytes - sizes[False]
        fit, twice = room // sizes[True], (room - sizes[False]) // 2 // sizes[True]
        return max(1, min(wish, MAX_STAGES, twice if twice > 2 and not asked else fit))

    def _only_accumulates(self, statements: Sequence[ast.Statement]) -> bool:
        """Whether a round's products can go on while the next round begins."""
        unit = self._tiles.unit
        if not unit or not unit.panel_threads or self._tiles.threads % unit.panel_threads:
            return False
        if ir.Factor.TF32 in self._tiles.factors:
            return False  # Those are rounded in registers, which the next round needs.
        for node in statements:
            if isinstance(node, ast.LoopStmt) and isinstance(node.body, ast.BlockStmt):
                clauses = filter(None, [*node.start, node.condition, node.step])
                if self._in_registers(*clauses) or not self._only_accumulates(node.body.body):
                    return False
            elif not (call := accumulation(self._values, node)) or self._in_registers(*call.args):
                return False
        return True

    def _in_registers(self, *nodes: ast.Node) -> bool:
        """Whether they use a tile that is not `__local`, or might make one."""
        bound = [self._values.references.bindings.get(symbol) for symbol in symbols(*nodes)]
        calls = {each.name for each in ast.within(*nodes) if isinstance(each, ast.CallExpr)}
        held = any(tile_of(each) and not isinstance(each, LocalTile) for each in bound)
        return held or not calls <= {"transpose", "tile_rows"}


def _rounds(build: ir.Builder, counter: Counter) -> ir.Expr:
    """How many rounds a rising counter makes, but for any beyond the greatest int."""
    span = build.convert(build.binary("-", counter.limit, counter.first), ir.UINT)
    steps = build.binary("/", build.binary("-", span, int(counter.op == "<")), counter.step)
    count = build.convert(build.math("min", steps, (1 << 31) - 2 - MAX_STAGES), ir.INT)
    runs = build.binary(counter.op, counter.first, counter.limit)
    return build.let(build.select(runs, build.binary("+", count, 1), 0), "rounds")
