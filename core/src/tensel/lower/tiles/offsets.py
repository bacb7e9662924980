"""Moves the constants of an index to its end, so that a thread's copies share one address.

A driver's compiler works out each of them in full, in registers that it must then wait to reuse.
"""

from collections.abc import Sequence

from tensel import ir

_FARTHEST = 1 << 24
"""For a constant. What is left of an index, which is not negative, then cannot overflow."""


def with_constant_last(build: ir.Builder, index: ir.Expr, before: Sequence[ir.Stmt]) -> ir.Expr:
    """The same int as a sum of a constant and the rest, seen through the declarations `before`."""
    declared = {each.var: each.value for each in before if isinstance(each, ir.Declare)}

    def split(node: ir.Expr) -> tuple[ir.Expr, int]:
        match node:
            case ir.Const(values=(int(value),)):
                rest, constant = build.expr(0), value
            case ir.Var() if value_ := declared.get(node):
                rest, constant = split(value_)
            case ir.Binary(op="+"):
                (left, first), (right, second) = split(node.left), split(node.right)
                rest, constant = again(node, left, right), first + second
            case ir.Binary(op="*", right=ir.Const(values=(int(factor),))):
                left, first = split(node.left)
                rest, constant = again(node, left, node.right), first * factor
            case _:
                return node, 0
        return (rest, constant) if 0 < constant < _FARTHEST else (node, 0)

    def again(node: ir.Binary, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return (build.binary if node.wraps else build.exact)(node.op, left, right)

    return build.exact("+", *split(index))
