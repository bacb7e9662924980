"""Rules that round a quotient as IEEE does, where its last bit can decide a step.

A GPU's division may be off by two in that bit, so the floor of 6 / 3 might be 1.
"""

from tensel.network.builder import Network
from tensel.network.graph import OpNode
from tensel.network.plan.rewriting import RuleContext

STEPS = "floor", "ceil", "rint", "round", "cast"


def _in_two(net: Network, x: OpNode) -> tuple[OpNode, OpNode]:
    """Parts of twelve bits each, so that a product of two parts is exact."""
    return (upper := net.apply("upper_bits", x)), net.apply("sub", x, upper)


def _exact(net: Network, rough: OpNode) -> OpNode:
    """A quotient, corrected by its exact remainder."""
    rest, divisor = rough.operands
    parts = _in_two(net, divisor)
    for first in _in_two(net, rough):
        for second in parts:
            rest = net.apply("sub", rest, net.apply("mul", first, second))
    exact = net.apply("add", rough, net.apply("div", rest, divisor))
    return net.where(net.apply("isnan", exact), rough, exact)


def before_a_step(node: OpNode, context: RuleContext) -> OpNode | None:
    """A rounding, or a cast to an integer, of a quotient."""
    (rough,), steps = node.operands, node.kind != "cast" or not node.dtype.is_float
    suits = steps and rough.kind == "div" and rough.dtype.is_float
    return node.on(_exact(context.net, rough)) if suits else None


def of_a_scale(node: OpNode, context: RuleContext) -> OpNode | None:
    """One of no axes, such as the scale of a quantisation, costs nothing to make exact."""
    return _exact(context.net, node) if node.dtype.is_float and not node.ndim else None
