"""Rules that know a layer norm, a GELU and the like by the steps that exporters write out."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from tensel.model import DType
from tensel.network import layers, layouts
from tensel.network.graph import MOST_AXES, OpNode
from tensel.network.plan.rewriting import RuleContext
from tensel.ops.plan.descriptors import rounded_up

_ONE = np.ones((), np.float32)
_VIEWS = "reshape", "transpose", "slice", "broadcast"
_DEEPEST = 4

_ABSORBING = -1e30
"""From here down, a masked score is the same whether this is added to it or replaces it."""

_WIDEST_LOAD = 8

_LONGEST_STRIDED = 2048
"""Of a norm along an axis that is not the last. A longer one is an image's, not its channels."""

_Masking = tuple[OpNode, float | None, bool]
"""What to add; or a condition, what fills the hidden scores, and whether true shows a score."""


def _factors(x: OpNode, depth: int = _DEEPEST) -> tuple[float, list[OpNode]]:
    """A node as a number times other nodes."""
    if (number := x.scalar) is not None:
        return number, []
    if depth and x.dtype.is_float and (kind := x.kind) in ("mul", "div", "pow"):
        first, second = x.operands
        if kind == "mul":
            (a, these), (b, those) = (_factors(each, depth - 1) for each in x.operands)
            return a * b, these + those
        if kind == "div" and second.scalar:
            number, nodes = _factors(first, depth - 1)
            return number / second.scalar, nodes
        if kind == "pow" and second.scalar in (2, 3):
            return 1, [first] * int(second.scalar)
    return 1, [x]


def _is(x: OpNode, number: float, *nodes: OpNode) -> bool:
    """Whether it is this product."""
    own, factors = _factors(x)
    return math.isclose(own, number, rel_tol=1e-6) and factors == list(nodes)


def _plus_number(x: OpNode) -> tuple[OpNode, float] | None:
    for a, b in (x.operands, x.operands[::-1]) if x.kind == "add" else ():
        if b.scalar is not None and a.shape == x.shape:
            return a, b.scalar
    return None


def gelu(node: OpNode, context: RuleContext) -> OpNode | None:
    """x (1 + erf(x / sqrt 2)) / 2 in any order, or its form with tanh."""
    half, factors = _factors(node)
    for x, gate in (factors, factors[::-1]) if half == 0.5 and len(factors) == 2 else ():
        curve, one = _plus_number(gate) or (gate, 0)
        if one != 1 or curve.kind not in ("erf", "tanh") or x.shape != node.shape:
            continue
        if curve.kind == "erf" and _is(curve.operands[0], math.sqrt(0.5), x):
            return context.net.apply("gelu", x)
        sums = _factors(curve.operands[0])[1]
        if curve.kind == "tanh" and len(sums) == 1 and x in (terms := sums[0].operands):
            cubic = sums[0].kind == "add" and any(_is(t, 0.044715, x, x, x) for t in terms)
            if cubic and _is(curve.operands[0], math.sqrt(2 / math.pi), *sums):
                return context.net.apply("tanh_gelu", x)
    return None


def _mean_of(x: OpNode) -> tuple[OpNode, frozenset[int]] | None:
    is_mean = x.op == "reduce" and x.options["name"] == "mean"
    return (x.operands[0], frozenset(x.options["axes"])) if is_mean else None


def _centred(x: OpNode) -> tuple[OpNode, frozenset[int]] | None:
    """What it is less its mean of, and along which axes."""
    found = _mean_of(x.operands[1]) if x.kind == "sub" else None
    return found if found and found[0] is x.operands[0] else None


def _under_root(x: OpNode, *, inverse: bool) -> OpNode | None:
    if inverse and x.kind == "div" and x.operands[0].scalar == 1:
        return _under_root(x.operands[1], inverse=False)
    return x.operands[0] if x.kind == ("rsqrt" if inverse else "sqrt") else None


def layer_norm(node: OpNode, context: RuleContext) -> OpNode | None:
    """(x - mean) / sqrt(variance + eps) along one axis, or the last. A weight may join it later."""
    net, inverse = context.net, node.kind == "mul"
    for deviation, root in [node.operands, node.operands[::-1]][: 1 + inverse]:
        centred, total = _centred(deviation), _under_root(root, inverse=inverse)
        if not (centred and total and (terms := _plus_number(total))):
            continue
        (x, axes), (variance, eps) = centred, terms
        squares, along = _mean_of(variance) or (variance, None)
        one, factors = _factors(squares)
        is_variance = (along, one, list(map(_centred, factors))) == (axes, 1, [centred] * 2)
        last = all(axis in axes or x.shape[axis] == 1 for axis in range(min(axes), x.ndim))
        short = len(axes) == 1 and x.shape[min(axes)] <= _LONGEST_STRIDED
        if is_variance and (last or short) and 0 <= eps < math.inf and x.shape == node.shape:
            order = sorted(range(x.ndim), key=lambda axis: not last and axis in axes)
            seen = net.transpose(x, order)
            rows = net.reshape(seen, (*seen.shape[: min(axes) if last else -1], -1))
            ones = net.constant(np.broadcast_to(_ONE, rows.shape[-1:]))
            made = net.node("layer_norm", [rows, ones], rows.shape, eps=eps)
            return net.transpose(net.reshape(made, seen.shape), layouts.inverse(order))
    return None


def log_of_powers(node: OpNode, context: RuleContext) -> OpNode | None:
    """In log(sum(exp(x - max x))), one term is 1, beside which small ones would be lost."""
    net, (total,) = context.net, node.operands
    if total.op != "reduce" or total.options["name"] != "sum":
        return None
    (powers,), axes = total.operands, total.options["axes"]
    powers = powers.operands[0] if powers.options.get("to") == np.float32 else powers
    if powers.kind != "exp" or (lowered := powers.operands[0]).kind != "sub":
        return None
    x, top = lowered.operands
    top = top.operands[0] if top.kind == "clip" else top
    if top.op != "reduce" or (top.operands, top.options) != ((x,), {"name": "max", "axes": axes}):
        return None
    ties = net.apply("equal", lowered, 0)
    count = net.reduce("sum", net.cast(ties, np.int32), axes, keepdims=True)
    rest = net.reduce("sum", net.where(ties, 0, powers), axes, keepdims=True)
    return net.apply("log1p", net.apply("add", rest, net.cast(net.apply("sub", count, 1), "f")))


def _under_views(x: OpNode, context: RuleContext) -> tuple[OpNode, list[OpNode]]:
    """What a node is a view of, and the views, the last first."""
    views = []
    while x.op in _VIEWS and x in context.private:
        views.append(x)
        x = x.operands[0]
    return x, views


def _through(x: OpNode, views: Sequence[OpNode]) -> OpNode:
    return functools.reduce(lambda inner, view: view.on(inner), reversed(views), x)


def _unscaled(x: OpNode, context: RuleContext) -> tuple[float, OpNode]:
    inner, views = _under_views(x, context)
    number, factors = _factors(inner)
    if [each.shape for each in factors] != [inner.shape] or factors[0] is inner:
        return 1, x
    return number, _through(factors[0], views)


def _as_condition(mask: OpNode) -> _Masking:
    """Exporters make the same added mask anew for each layer, from one condition."""
    sides = [each.scalar for each in mask.operands[1:]] if mask.kind == "where" else [None]
    if None in sides or 0 not in sides:
        return mask, None, False
    return mask.operands[0], sides[sides[0] == 0], sides[0] == 0


def _unmasked(x: OpNode, context: RuleContext) -> tuple[OpNode, _Masking] | None:
    """The scores under a mask, and that mask."""
    if x.kind == "add":
        for scores, mask in x.operands, x.operands[::-1]:
            if scores.shape == x.shape and _are_scores(scores, context):
                return scores, _as_condition(mask)
    for at in (1, 2) if x.kind == "where" else ():
        scores, fill = x.operands[at], x.operands[3 - at].scalar
        if scores.shape == x.shape and (fill or 0) <= _ABSORBING and _are_scores(scores, context):
            return scores, (x.operands[0], fill, at == 1)
    return None


def _are_scores(x: OpNode, context: RuleContext) -> bool:
    pending = [x]
    for _ in range(_DEEPEST):
        pending = [each for each in pending if each in context.private]
        if any(each.op == "matmul" for each in pending):
            return True
        pending = [inner for each in pending if each.op == "function" for inner in each.operands]
    return False


def _mask(masks: Sequence[_Masking], keys: int, context: RuleContext) -> OpNode:
    """What to add to the scores, in rows of whole loads. Layers share it, and lengths a program."""
    if (key := (*masks, keys)) not in context.made:
        net, terms = context.net, []
        for mask, fill, shows in masks:
            mask = mask.operands[0] if mask.op == "broadcast" else mask
            sides = (net.constant(0.0), fill or 0)[:: 1 if shows else -1]
            terms.append(mask if fill is None else net.where(mask, *sides))
        total = functools.reduce(functools.partial(net.apply, "add"), terms)
        total = net.broadcast(total, (*total.shape[:-1], keys))
        shape, last = (*total.shape[:-1], rounded_up(keys, _WIDEST_LOAD)), total.ndim - 1
        context.made[key] = (
            OpNode("widened", (total,), shape, DType.FLOAT32, {"axis": last}, total.layer)
            if total.value is None
            else net.pad(total, [*[(0, 0)] * last, (0, shape[-1] - keys)])
        )
    return context.made[key]


def _projected_together(operands: Sequence[OpNode], context: RuleContext) -> list[OpNode]:
    """Queries, keys and values that are linear in the same tensor come from one layer."""
    net, found = context.net, [_under_views(each, context) for each in operands]
    last = found[-1][0]

    def joins(layer: OpNode) -> bool:
        alike = layer.op == "linear" and len(layer.operands) == len(last.operands)
        known = alike and all(each.value is not None for each in layer.operands[1:])
        return known and layer.operands[0] is last.operands[0] and layer in context.private

    if len(joined := [layer for layer, _ in found if joins(layer)]) < 2:
        return list(operands)
    x, *rest = zip(*(layer.operands for layer in joined), strict=True)
    whole = layers.linear(net, x[0], *(net.concat(each, 0) for each in rest))
    whole = attrs.evolve(whole, layer=" + ".join(layer.layer for layer in joined))
    start, parts = 0, {}
    for layer in joined:
        parts[layer] = net.part(whole, -1, start, start := start + layer.shape[-1])
    return [_through(parts.get(layer, layer), views) for layer, views in found]


def attention(node: OpNode, context: RuleContext) -> OpNode | None:
    """softmax(q k^T, scaled and masked) v."""
    net, (shares, v), masks = context.net, node.operands, list[_Masking]()
    if shares.kind == "where" and shares in context.private:
        # PyTorch gives zeros to a query that may see no key, and so does the op.
        hidden, zero, kept = shares.operands
        if (hidden.kind, hidden.operands, zero.scalar) == ("isnan", (kept,), 0):
            context.private.add(shares := kept)
    if shares.op != "softmax" or shares not in context.private or node.ndim > MOST_AXES:
        return None
    scores = shares.operands[0]
    while scores in context.private and (found := _unmasked(scores, context)):
        scores, masks = found[0], [*masks, found[1]]
    scale, factors = _factors(scores)
    if [(each.op, each.shape) for each in factors] != [("matmul", shares.shape)]:
        return None
    if shares.options["axes"] != (node.ndim - 1,) or not {scores, *factors} <= context.private:
        return None
    (a, q), (b, keys) = (_unscaled(each, context) for each in factors[0].operands)
    bindings = 5 if masks else 4
    if not abs(scale := scale * a * b) < -_ABSORBING or bindings > context.info.max_buffers:
        return None
    q, keys, v = _projected_together([q, keys, v], context)
    k = net.transpose(keys, (*range(node.ndim - 2), -1, -2))
    mask = [_mask(masks, shares.shape[-1], context)] if masks else []
    return net.node("attention", [q, k, v, *mask], node.shape, scale=scale)
