"""Keeps apart the integer operations that NVIDIA's compiler folds into one wrongly."""

from collections.abc import Iterable

import attrs

from tensel import ir
from tensel.ir import walk
from tensel.passes.loops import with_steps_in_body
from tensel.passes.rewriter import Rewriter
from tensel.passes.veil import Veil

_MISFOLDED = ir.LoadTexel, ir.Intrinsic, ir.Binary


class KeptApart(Rewriter):
    """Reshapes four patterns that go wrong on driver 580, the first three by hiding a value.

    - A texel at `3 - x` reads as zeros.
    - `max(max(x, -x), y)` loses its minus.
    - A number of 16 bits, divided by 65535, gives -1.
    - A short loop takes its steps even after a `break`.
    """

    def __init__(self, veil: Veil) -> None:
        super().__init__()
        self._veil = veil

    def expand(self, node: ir.Stmt) -> Iterable[ir.Stmt]:
        """A statement; a loop whose `break` must skip steps has them in its body."""
        node = self.statement(node)
        if isinstance(node, ir.Loop) and _break_skips_lasting_steps(node):
            return (with_steps_in_body(node),)
        return (node,)

    def expr(self, node: ir.Expr) -> ir.Expr:
        """An expression without those patterns."""
        if type(node := super().expr(node)) not in _MISFOLDED:
            return node
        match node:
            case ir.LoadTexel():
                return attrs.evolve(node, position=self._veil(node.position))
            case ir.Intrinsic(name="min" | "max") if any(map(_negates_integer, node.args)):
                return self._veil(node)
            case ir.Binary(op="/" | "%", right=ir.Const(values=by)) if not node.type.is_float:
                if any(1 << 15 < each < 1 << 16 for each in by):
                    return attrs.evolve(node, left=self._veil(node.left))
        return node


def _break_skips_lasting_steps(loop: ir.Loop) -> bool:
    counter = loop.start and loop.start.var
    return any(walk.variable_of(step.target) is not counter for step in loop.steps) and any(
        isinstance(node, ir.Jump) and node.keyword == "break" for node in walk.statements(loop.body)
    )


def _negates_integer(node: ir.Expr) -> bool:
    match node:
        case ir.Binary(op="-", left=ir.Const(values=values)):
            return not node.type.is_float and not any(values)
        case ir.Unary(op="-"):
            return not node.type.is_float
    return False
