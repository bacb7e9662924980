"""The built-ins on tiles."""

import math
from functools import partial

import attrs

from tensel import ir
from tensel.lang import syntax as ast
from tensel.lower.tiles import products, rows
from tensel.lower.tiles.local import Window, await_stores
from tensel.lower.tiles.spread import BAND, Blocked, Plain, leader_of
from tensel.lower.tree import builtins, matrices
from tensel.lower.tree.calls import require_count
from tensel.lower.tree.expressions import Expressions
from tensel.lower.tree.forms import Forms
from tensel.lower.tree.places import Record
from tensel.lower.tree.pointers import Value, describe
from tensel.lower.tree.slice_loops import copy_to_memory
from tensel.lower.tree.tiles import ROW_FOLDS, LocalTile, cells_of, from_cells, tile_of

_PRODUCT = "matmul"
_ANY_COPIES = 32
"""More batches than can be pending, for a wait that is only for plain stores."""


def _in_registers(value: Value) -> bool:
    return bool(tile_of(value)) and not isinstance(value, LocalTile)


def _seen(values: Expressions, window: Window) -> LocalTile:
    return LocalTile(
        values.tiles.type(window.arrangement.element, *window.shape), {}, window=window
    )


def _transpose(values: Expressions, node: ast.CallExpr) -> Value:
    require_count(node, 1)
    if isinstance(value := values.value(node.args[0]), LocalTile):
        return _seen(values, attrs.evolve(value.window, transposed=not value.window.transposed))
    if tile_of(value):
        raise node.span.error("only a `__local` tile can be transposed")
    return matrices.transposed(values.build, value)


def _some_rows(values: Expressions, node: ast.CallExpr) -> Value:
    require_count(node, 3)
    tile = values.value(node.args[0])
    if not isinstance(tile, LocalTile) or tile.window.transposed:
        raise node.span.error(f"`{node.name}` takes a `__local` tile that is not transposed")
    first, count = (values.constant(each, "a row or a count of rows") for each in node.args[1:])
    if first < 0 or count < 1 or count % BAND or first + count > len(tile.window.rows):
        if values.speculative and 0 < count <= len(tile.window.rows) and count % BAND == 0:
            return _seen(values, attrs.evolve(tile.window, rows=tile.window.rows[:count]))
        raise node.span.error(
            f"`{node.name}` takes a multiple of {BAND} of the rows of {describe(tile)}; "
            f"got {count} from row {first}"
        )
    return _seen(values, attrs.evolve(tile.window, rows=tile.window.rows[first : first + count]))


def _fold_rows(values: Expressions, node: ast.CallExpr) -> Value:
    require_count(node, 1)
    build, tiles, value = values.build, values.tiles, values.value(node.args[0])
    if not (isinstance(value, Record) and _in_registers(value) and (type := tile_of(value))):
        raise node.span.error(f"`{node.name}` takes a tile in registers, not {describe(value)}")
    if type.columns == 1:
        return value
    tiles.spend(type.count)
    fold, neutral = partial(build.binary, "+"), 0.0
    if node.name == "row_max":
        fold, neutral = partial(build.math, "max"), -math.inf
    thread, spread, cells = tiles.together(), type.spread, cells_of(value)
    if isinstance(spread, Blocked):
        folded = rows.in_subgroups(build, thread, spread, fold, cells)
    else:
        folded = rows.through_memory(build, thread, spread, fold, cells, neutral, tiles.parts)
    return from_cells(tiles.type(ir.Kind.FLOAT, type.rows, 1), folded)


def _on_elements(values: Expressions, node: ast.CallExpr) -> Value:
    count, function = builtins.functions(values.context.definition.precision)[node.name]
    require_count(node, count)
    given = [values.value(each) for each in node.args]
    if any(map(tile_of, given)):
        return values.tiles.mapped(partial(function, values.build), *given)
    return function(values.build, *map(values.plain, node.args, given))


def accumulation(values: Expressions, node: ast.Statement) -> ast.CallExpr | None:
    """The product in a statement `sums += matmul(left, right)`."""
    unit = values.context.frame.unit
    match node:
        case ast.Effect(
            value=ast.Assignment(op="+", target=ast.Name(), value=ast.CallExpr() as call)
        ):
            if call.name == _PRODUCT and unit.tiles and _PRODUCT not in unit.helpers:
                return call
    return None


def accumulate(values: Expressions, node: ast.Effect, call: ast.CallExpr) -> None:
    """Lower such a statement, in the registers of the sums."""
    assert isinstance(node.value, ast.Assignment)
    _product(values, call, values.references.target(node.value.target))


def _product(values: Expressions, node: ast.CallExpr, sums: object = None) -> Value:
    require_count(node, 2)
    build, tiles, (left, right) = values.build, values.tiles, map(values.value, node.args)
    build.span, a, b = node.span, tile_of(left), tile_of(right)
    if not (a and b and isinstance(left, Record) and isinstance(right, LocalTile)):
        raise build.error(
            f"`{_PRODUCT}` takes two tiles, of which the second is `__local`; "
            f"got {describe(left)} and {describe(right)}"
        )
    if a.columns != b.rows or (isinstance(left, LocalTile) and a.element is not b.element):
        hint = "the first has a column for each row of the second, and two `__local` tiles one type"
        raise build.error(f"cannot multiply {a} by {b}", hint)
    if isinstance(left, LocalTile) and left.window.transposed:
        raise build.error(f"only the second tile of `{_PRODUCT}` can be transposed")
    type, adds = tiles.for_registers(tiles.type(ir.Kind.FLOAT, a.rows, b.columns)), bool(sums)
    sums = sums or values.variables.private("product", type, {}, mutable=True)
    if not isinstance(sums, Record) or not _in_registers(sums) or sums.struct is not type:
        raise build.error(f"this product is added to a {type} that is not `__local`")
    tiles.spend(type.count * (b.rows // BAND if tiles.unit else 1))
    thread, spread = tiles.together(), type.spread
    cells = [[each for each in row if isinstance(each, ir.Var)] for row in cells_of(sums)]
    factors: Window | list[list[ir.Expr]]
    if isinstance(left, LocalTile):
        factors = left.window
    elif _feeds_unit(a.spread, spread) and b.element is ir.Kind.HALF:
        factors = cells_of(left)
        if left is sums:
            factors = [[build.declare("copy", each) for each in row] for row in factors]
    else:
        factors = tiles.scratch(tiles.type(b.element, a.rows, a.columns))
        build.effect(ir.Barrier(span=node.span))
        copy_to_memory(build, thread, left, factors)
        await_stores(build, tiles.unit, _ANY_COPIES)
    if isinstance(spread, Blocked):
        threads = thread, tiles.leader or leader_of(build, thread)
        product = products.UnitProduct(build, *threads, spread, cells, factors, right.window, adds)
        product.add(tiles.unfinished)
    else:
        assert isinstance(factors, Window)
        products.add_plainly(build, thread, spread, cells, factors, right.window)
    return sums


def _feeds_unit(left: Blocked | Plain, sums: Blocked | Plain) -> bool:
    """Whether each subgroup has in its registers all of the rows that it multiplies."""
    return isinstance(left, Blocked) and left.across == 1 and left.down == sums.down


FORMS: Forms = {
    **dict.fromkeys(builtins.ON_EACH_LANE, _on_elements),
    **dict.fromkeys(ROW_FOLDS, _fold_rows),
    _PRODUCT: _product,
    "tile_rows": _some_rows,
    "transpose": _transpose,
}
"""For a kernel that has tiles."""
