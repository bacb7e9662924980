"""The function in `ops.plan` that runs each kind of node, and its parameters."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from tensel.compile.compiler import writer
from tensel.lower.options import Precision
from tensel.network.graph import OpNode
from tensel.ops.plan import along, attention, lines, resampling, windows
from tensel.ops.plan.conv import blocks, layers, transposed
from tensel.ops.plan.matmul import matmul
from tensel.ops.plan.pad import pad
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.reductions import reduce

PlanFunction = Callable[..., Value]

WEIGHTED = frozenset({"conv2d", "depthwise", "conv_transpose2d", "linear"})
"""The ops whose operands are `x`, weights, and perhaps a bias."""

OPERANDS = dict.fromkeys([*WEIGHTED, "layer_norm"], 3) | {"attention": 4, "squeeze": 4, "mix": 5}
"""How many there are, for the ops whose last may be left out."""


def passing(p: Planner, x: Value) -> Value:
    """The values as they are, through any fused code, into `out`."""
    assert p.out
    return p.launch(writer("elementwise"), x, p.out, p.then)


@functools.cache
def for_any_sizes(op: PlanFunction) -> PlanFunction:
    """The same op, in programs that serve other sizes too."""
    return lambda p, *arguments: op(attrs.evolve(p, general=True), *arguments)


def call_of(node: OpNode, precision: Precision) -> tuple[PlanFunction, tuple[Any, ...]]:
    """`precision` is what matrix units may round its factors to."""
    o = node.options
    match node.op:
        case "conv2d":
            window = o["stride"], o["padding"], o["dilation"]
            return layers.conv2d, (window, None, o["groups"], precision)
        case "depthwise":
            return layers.depthwise_conv2d, ((o["stride"], o["padding"], o["dilation"]),)
        case "conv_transpose2d":
            padding = tuple((before, max(after, 0)) for before, after in o["cuts"])
            extra = tuple(max(-after, 0) for _, after in o["cuts"])
            return transposed.conv_transpose2d, ((o["stride"], padding, extra), precision)
        case "mix":
            return blocks.mix, (node.shape[3],)
        case "separable":
            return blocks.separable, (node.shape[3], o["geometry"], o["clamp"])
        case "resized_mix":
            return blocks.resized_mix, (node.shape, o["scale"], o["shift"])
        case "squeeze":
            return blocks.squeeze, (node.shape[3], o["hidden"], o["clamp"])
        case "linear":
            return layers.linear, (None, "bc", precision)
        case "matmul":
            return matmul, (precision,)
        case "pool":
            name = "max_pool" if o["name"] == "max" else "avg_pool"
            return windows.pool, (name, o["size"], o["stride"], o["padding"])
        case "bilinear":
            return resampling.sample, (node.shape[1:3], o["scale"], o["shift"])
        case "nearest":
            return resampling.resize, (node.shape[1:3], "nearest", False)
        case "pad":
            return pad, (o["widths"], o["mode"], o["value"])
        case "reduce":
            return reduce, (o["name"], o["axes"], True)
        case "softmax":
            return lines.softmax, o["axes"]
        case "argmax":
            return along.first, (o["largest"], 1, True)
        case "cumsum":
            return along.cumsum, (1,)
        case "top":
            return along.top_places, (node.shape[1], 1, o["largest"])
        case "pick":
            return along.values_at, (1,)
        case "layer_norm":
            return lines.layer_norm, (o["eps"],)
        case "attention":
            return attention.with_wide_mask, (o["scale"],)
        case "grid_sample":
            return resampling.grid_sample, o["how"]
        case "take":
            return along.take, (1,)
    raise AssertionError(node.op)
