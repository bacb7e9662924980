"""Small layers, and runs of them, each in one launch whose chain of reads is short.

They are for networks whose time goes to launching and to waiting for memory.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensel.model import DeviceInfo, Storage, TensorDescriptor
from tensel.model.host import Array
from tensel.ops.plan.conv import mixes
from tensel.ops.plan.conv.geometry import Geometry
from tensel.ops.plan.descriptors import ceil_div, float_dtype, reshaped, result_like, rounded_up
from tensel.ops.plan.kernels import load
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import contiguous
from tensel.ops.plan.reductions import reduce, sum_images
from tensel.ops.plan.tiling import most_threads

_SQUEEZING_THREADS = 512

_MOST_SUMMED, _MOST_PARTS = 1 << 15, 64
"""The values that one group sums; the parts that a pass before it cuts an image into."""

RESIZE_TAPS = 4
"""The pixels that a bilinear resize reads for each of its own."""


class Clamp(NamedTuple):
    """The activation between two layers."""

    low: float = -math.inf
    high: float = math.inf


def in_slices(*rows: Array) -> Array:
    """Vectors, or the rows of matrices, one after another with zeros to fill each one's slices."""
    matrices = map(np.atleast_2d, rows)
    return np.concat([np.pad(m, ((0, 0), (0, -m.shape[1] % 4))).ravel() for m in matrices])


def dense_weights(*matrices: Array) -> Array:
    """Those of shape (out, in), as `common/dense.tsl` takes them."""
    return in_slices(*(np.pad(m.T, ((0, -m.shape[1] % 4), (0, 0))) for m in matrices))


def mix(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value,
    gate: Value | None,
    addend: Value | None,
    channels: int,
) -> Value:
    """`mix.tsl`, with so many channels in its result."""
    dst = p.output(Geometry().result(x.descriptor, channels, p.info))
    args = {"weights": weights, "bias": bias, "gate": gate or x, "addend": addend or x}
    return _mix(p, "mix", x, dst, 0, args, gated=bool(gate), added=bool(addend))


def separable(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value,
    channels: int,
    geometry: Geometry,
    clamp: Clamp,
) -> Value:
    """`separable.tsl`, likewise."""
    dst = p.output(geometry.result(x.descriptor, channels, p.info))
    window = {"stride": geometry.stride, "padding": geometry.padding, "dilation": geometry.dilation}
    args = {"weights": weights, "bias": bias} | window | clamp._asdict()
    return _mix(p, "separable", x, dst, geometry.taps, args, size=geometry.size)


def resized_mix(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value,
    shape: tuple[int, ...],
    scale: Sequence[float],
    shift: Sequence[float],
) -> Value:
    """`resized_mix.tsl`, to a result of some shape. Its maps are for the height and the width."""
    dst = p.output(result_like(x.descriptor, p.info, shape, float_dtype(x.dtype)))
    args = {"weights": weights, "bias": bias, "scale": (*scale[::-1],), "shift": (*shift[::-1],)}
    return _mix(p, "resized_mix", x, dst, RESIZE_TAPS, args)


def _mix(
    p: Planner, name: str, x: Value, dst: Value, taps: int, args: dict[str, Any], **constants: Any
) -> Value:
    layer = mixes.Layer.of(x.shape, dst.shape, taps)
    cut = p.choose(f"mix {layer} {x.dtype}", mixes.likeliest(layer, p.info))
    kernel = load(name, bounds="unchecked", group=cut.threads, **constants)
    across, down, deep = cut.groups(layer)
    args |= {"across": cut.across, "parts": cut.parts, "tiles": cut.tiles}
    grid, group = (across * cut.threads, down, deep), (cut.threads, 1, 1)
    return p.launch(kernel, x, dst, p.then, grid=grid, group=group, **args)


def can_squeeze(info: DeviceInfo, channels: Sequence[int]) -> bool:
    """Whether a group has a thread for each slice of layers with so many channels."""
    return rounded_up(max(channels), 4) <= 4 * most_threads(info, _SQUEEZING_THREADS)


def can_add(shape: Sequence[int]) -> bool:
    """Whether images of this shape are summed in one pass, which can add another to each."""
    return math.prod(shape[1:]) <= _MOST_SUMMED * _parts(shape[1] * shape[2])


def _parts(pixels: int) -> int:
    """Equal ones, so that the mean of their means is the mean."""
    return max(n for n in range(1, _MOST_PARTS + 1) if pixels % n == 0 and n < max(pixels, 2))


def squeeze(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value,
    addend: Value | None,
    channels: int,
    hidden: int,
    clamp: Clamp,
) -> Value:
    """`squeeze.tsl` of `x + addend`, after passes of a mean that leave one group little to sum."""
    batch = x.shape[0]
    dst = p.output(result_like(x.descriptor, p.info, (batch, 1, 1, channels)))
    while math.prod(x.shape[1:]) > _MOST_SUMMED:
        x, addend = _means_of_parts(p, x, addend), None
    threads = most_threads(p.info, _SQUEEZING_THREADS)
    kernel = load("squeeze", bounds="unchecked", group=threads, ADDED=bool(addend))
    args: dict[str, Any] = {"weights": weights, "bias": bias, "hidden": ceil_div(hidden, 4)}
    args |= {"grid": (batch * threads, 1, 1), "group": (threads, 1, 1)} | clamp._asdict()
    if addend:
        args["addend"] = addend
    return p.launch(kernel, x, dst, p.then, **args)


def _means_of_parts(p: Planner, x: Value, addend: Value | None) -> Value:
    """Each image of `x + addend` as one row, with a pixel for the mean of each of its parts."""
    batch, height, width, depth = x.shape
    parts = _parts(height * width)
    count = height * width // parts

    def in_rows(image: Value) -> Value:
        image = contiguous(p, image)
        return image.seen_as(reshaped(image.descriptor, (batch * parts, 1, count, depth), "bhwc"))

    means = p.temporary(
        TensorDescriptor((batch * parts, 1, 1, depth), storage=Storage.DENSE_BUFFER)
    )
    if addend:
        sum_images(p.within(), in_rows(x), means, count, in_rows(addend))
    else:
        reduce(p.within(means), in_rows(x), "mean", (1, 2), True)
    return means.seen_as(reshaped(means.descriptor, (batch, 1, parts, depth), "bhwc"))
