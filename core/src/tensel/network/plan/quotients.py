"""A rule that rounds a quotient as IEEE does, where a step follows that its last bit can decide.

A GPU's division may be off by two in that bit, so the floor of 6 / 3 might be 1.
"""

from tensel.network.builder import Network
from tensel.network.graph import OpNode
from tensel.network.plan.rewriting import RuleContext

STEPS = "floor", "ceil", "rint", "round", "cast"


def _in_two(net: Network, x: OpNode) -> tuple[OpNode, OpNode]:
    """Parts of twelve bits each, so that a product of two parts is exact."""
    return (upper := net.apply("upper_bits", x)), net.apply("sub", x, upper)


def before_a_step(node: OpNode, context: RuleContext) -> OpNode | None:
    """The quotient is corrected by its exact remainder."""
    net, (rough,) = context.net, node.operands
    steps = node.kind != "cast" or not node.dtype.is_float
    if not (steps and rough.kind == "div" and rough.dtype.is_float):
        return None
    rest, divisor = rough.operands
    parts = _in_two(net, divisor)
    for first in _in_two(net, rough):
        for second in parts:
            rest = net.apply("sub", rest, net.apply("mul", first, second))
    exact = net.apply("add", rough, net.apply("div", rest, divisor))
    return node.on(net.where(net.apply("isnan", exact), rough, exact))
