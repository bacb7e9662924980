"""Rules that make one node of a run of small layers, where a launch costs more than they do."""

import attrs
import numpy as np

from tensel.model import TensorDescriptor
from tensel.model.host import Array
from tensel.network.graph import OpNode
from tensel.network.plan.fusion import FUSING
from tensel.network.plan.rewriting import RuleContext
from tensel.ops.plan.conv import blocks
from tensel.ops.plan.conv.geometry import Geometry
from tensel.ops.plan.conv.mixes import Layer

_ZERO = np.zeros((), np.float32)

_MOST_SQUEEZED = 1 << 15
"""The weights of a layer in a gate, which one group reads."""


def _weights(layer: OpNode) -> list[Array]:
    """Its weights and its bias, if they are constants."""
    zeros = np.broadcast_to(_ZERO, layer.shape[-1:])
    values = [each.value for each in layer.operands[1:] if each.value is not None]
    return [*values, zeros][:2] if len(values) == len(layer.operands) - 1 else []


def _pointwise(node: OpNode) -> list[Array]:
    """The same for a plain 1x1 convolution, with its weights as (out, in)."""
    if node.op != "conv2d" or not (known := _weights(node)):
        return []
    (x, weights, *_), options = node.operands, node.options
    plain = options["stride"] == (1, 1) and weights.shape[1:] == (1, 1, x.shape[3])
    return [known[0][:, 0, 0], known[1]] if plain and x.shape[:3] == node.shape[:3] else []


def _before_clamp(node: OpNode, context: RuleContext) -> tuple[OpNode, blocks.Clamp]:
    """What a relu or the like works on, and its bounds; for any other node, itself and none."""
    if node.op == "function" and node.options["name"] in ("maximum", "clip"):
        x, *limits = node.operands
        bounds = [each.value.item() for each in limits if each.value is not None and not each.ndim]
        if len(bounds) == len(limits) and node in context.private:
            return x, blocks.Clamp(*bounds)
    return node, blocks.Clamp()


def _joined(
    op: str,
    run: list[OpNode],
    operands: list[OpNode],
    matrices: list[Array],
    rows: list[Array],
    context: RuleContext,
    **options: object,
) -> OpNode | None:
    """A node for a run of them. Its weights and its bias, packed, follow the first operand."""
    if not (net := context.net).budget.affords(sum(each.size for each in matrices + rows)):
        return None
    weights = net.constant(net.derivations.of("dense", blocks.dense_weights, *matrices))
    bias = net.constant(net.derivations.of("in slices", blocks.in_slices, *rows))
    given = operands[0], weights, bias, *operands[1:]
    layer = " + ".join(each.layer for each in run)
    return attrs.evolve(run[-1], op=op, operands=given, options=options, layer=layer)


def separable(node: OpNode, context: RuleContext) -> OpNode | None:
    """A depthwise convolution, perhaps a clamp, and a 1x1 one."""
    if not (dense := _pointwise(node)):
        return None
    first, clamp = _before_clamp(node.operands[0], context)
    if first.op != "depthwise" or first not in context.private or not (known := _weights(first)):
        return None
    (height, width, channels), options, x = known[0].shape, first.options, first.operands[0]
    suits = Layer.of(first.shape, node.shape, height * width).suits(context.info)
    if not (suits and channels == x.shape[3]):
        return None
    src, taps = (TensorDescriptor(each.shape) for each in first.operands[:2])
    geometry = Geometry.of(src, taps, options["stride"], options["padding"], options["dilation"])
    rows = [dense[1], known[1], known[0].reshape(-1, channels)]
    return _joined(
        "separable", [first, node], [x], dense[:1], rows, context, geometry=geometry, clamp=clamp
    )


def resized(node: OpNode, context: RuleContext) -> OpNode | None:
    """A bilinear resize and a 1x1 convolution."""
    first = node.operands[0]
    if first.op != "bilinear" or first not in context.private or not (dense := _pointwise(node)):
        return None
    if not Layer.of(first.shape, node.shape, blocks.RESIZE_TAPS).suits(context.info):
        return None
    run, x = [first, node], first.operands[0]
    return _joined("resized_mix", run, [x], dense[:1], dense[1:], context, **first.options)


def _is_a_lone_sum(image: OpNode, context: RuleContext) -> bool:
    """Whether it adds two images, and would have a launch of its own for that."""
    if image.kind != "add" or image not in context.private or context.info.max_buffers < 5:
        return False
    fused = any(x.op in (*FUSING, "function") and x in context.private for x in image.operands)
    alike = all(x.shape == image.shape for x in image.operands)
    return alike and not fused and blocks.can_add(image.shape)


def squeeze(node: OpNode, context: RuleContext) -> OpNode | None:
    """The mean of an image or of a sum, and two 1x1 convolutions, perhaps clamped between."""
    if not (second := _pointwise(node)):
        return None
    hidden, clamp = _before_clamp(node.operands[0], context)
    if not (first := _pointwise(hidden)) or (mean := hidden.operands[0]).op != "reduce":
        return None
    pools = (mean.options["name"], set(mean.options["axes"])) == ("mean", {1, 2})
    matrices, rows = map(list, zip(first, second, strict=True))
    suits = blocks.can_squeeze(context.info, [each.shape[3] for each in (mean, hidden, node)])
    suits &= max(each.size for each in matrices) <= _MOST_SQUEEZED
    if not (pools and suits and {hidden, mean} <= context.private):
        return None
    options = {"hidden": hidden.shape[3], "clamp": clamp}
    image = mean.operands[0]
    run = [image, mean, node] if _is_a_lone_sum(image, context) else [mean, node]
    return _joined("squeeze", run, [*run[0].operands], matrices, rows, context, **options)


def _gated(node: OpNode, context: RuleContext) -> list[OpNode]:
    """An image, what scales each of its channels, and perhaps an image that is added to that."""
    if node.kind not in ("add", "mul") or node not in context.private:
        return []
    by_channel = node.shape[0], 1, 1, node.shape[3]
    for a, b in node.operands, node.operands[::-1]:
        if node.kind == "mul" and (a.shape, b.shape) == (node.shape, by_channel):
            return [a, b]
        adds = (node.kind, a.kind) == ("add", "mul") and a.shape == b.shape
        if adds and (product := _gated(a, context)):
            return [*product, b]
    return []


def mix(node: OpNode, context: RuleContext) -> OpNode | None:
    """A 1x1 convolution, with any gate before it."""
    x = node.operands[0]
    if not (dense := _pointwise(node)) or not Layer.of(x.shape, node.shape).suits(context.info):
        return None
    gated = _gated(x, context) if context.info.max_buffers >= 6 else []
    run = [x, node] if gated else [node]
    return _joined("mix", run, gated or [x], dense[:1], dense[1:], context)
