"""Keeps float sums in their written order, on a driver that would regroup them.

Such a driver turns `(a - b) + eps` into `a + (eps - b)`, and `(a + b) - a` into `b`. So a sum that
goes on into more arithmetic is first hidden from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import attrs

from tensel import ir
from tensel.ir import walk
from tensel.passes.rewriter import Rewriter
from tensel.passes.veil import Veil

_PASSED_THROUGH = (ir.Unary, ir.Swizzle, ir.Construct, ir.Select, ir.Convert)

Holder = ir.Var | ir.Function | None
"""What a value comes from: a variable, the result of a function, or, as None, a sum itself."""


def ordered_sums(entry: ir.Function, veil: Veil, *, sparing: bool) -> ir.Function:
    """The kernel, with every sum hidden from the operator that takes it.

    Args:
        entry: Its entry function.
        veil: What hides a value.
        sparing: Whether to leave alone what costs a GPU most and no driver is known to regroup:
            `total += a * b`, and the product of a sum with anything but a constant.
    """
    return _Hiding(_holders_of_sums(entry), veil, sparing).function(entry)


def _adds(node: ir.Expr) -> bool:
    if isinstance(node, ir.Binary):
        return node.op in "+-"
    return isinstance(node, ir.Intrinsic) and node.name in ("fma", "dot")


def _sources(node: ir.Expr) -> Iterator[Holder]:
    """Where a compiler may see that a float comes from."""
    if not node.type.is_float:
        return
    if _adds(node):
        yield None
    elif isinstance(node, ir.Var | ir.Index):
        var = walk.variable_of(node)
        yield from [var] * (var.space is ir.Space.PRIVATE)
    elif isinstance(node, ir.Call):
        yield node.function
    elif isinstance(node, _PASSED_THROUGH):
        for operand in walk.operands(node):
            yield from _sources(operand)


def _moves(entry: ir.Function) -> Iterator[tuple[Holder, ir.Expr]]:
    """Every value that the kernel puts somewhere, with where."""
    met, pending = {entry}, [entry]
    while pending:
        function = pending.pop()
        for node in walk.statements(function.body):
            if isinstance(node, ir.Declare):
                yield from ((node.var, value) for value in walk.operands(node))
            elif isinstance(node, ir.Assign):
                yield walk.variable_of(node.target), node.value
            elif isinstance(node, ir.Return) and node.value:
                yield function, node.value
            for call in walk.calls(node):
                yield from zip(call.function.parameters, call.args, strict=True)
                pending += {call.function} - met
                met.add(call.function)


def _holders_of_sums(entry: ir.Function) -> set[Holder]:
    takers: dict[Holder, list[Holder]] = defaultdict(list)
    for taker, value in _moves(entry):
        for source in _sources(value):
            takers[source].append(taker)
    holders: set[Holder] = set()
    pending: list[Holder] = [None]
    while pending:
        holders.add(holder := pending.pop())
        pending += takers.pop(holder, ())
    return holders


class _Hiding(Rewriter):
    def __init__(self, holders: set[Holder], veil: Veil, sparing: bool) -> None:
        super().__init__()
        self._holders, self._veil, self._sparing = holders, veil, sparing
        self._ordered = True

    def rebuild(self, old: ir.Function) -> ir.Function:
        outer, self._ordered = self._ordered, old.ordered
        new, self._ordered = super().rebuild(old), outer
        return new

    def expand(self, node: ir.Stmt) -> Iterable[ir.Stmt]:
        if isinstance(node, ir.Assign) and self._sparing and _accumulates(node):
            return (attrs.evolve(node, value=walk.with_operands(node.value, self.expr)),)
        return (self.statement(node),)

    def expr(self, node: ir.Expr) -> ir.Expr:
        takes_sums = self._ordered and (type(node) is ir.Binary or _adds(node))
        if takes_sums and not (self._sparing and _multiplies_variables(node)):
            return walk.with_operands(node, self._hidden)
        return super().expr(node)

    def _hidden(self, old: ir.Expr) -> ir.Expr:
        node = self.expr(old)
        return node if self._holders.isdisjoint(_sources(old)) else self._veil(node)


def _multiplies_variables(node: ir.Expr) -> bool:
    constant = any(isinstance(each, ir.Const) for each in walk.operands(node))
    return isinstance(node, ir.Binary) and node.op in "*/" and not constant


def _accumulates(node: ir.Assign) -> bool:
    """Whether a statement is `total += a * b`, or the same with `dot` or `fma`."""
    match node.value:
        case (
            ir.Binary(op="+", left=total, right=ir.Binary(op="*") | ir.Intrinsic(name="dot"))
            | ir.Intrinsic(name="fma", args=(_, _, total))
        ):
            total = total.value if isinstance(total, ir.Swizzle) else total
            total = total.array if isinstance(total, ir.Index) else total
            return total is walk.variable_of(node.target)
    return False
