"""`conv_transpose2d`, as a plain convolution with filters for each place within a stride."""

from collections.abc import Callable
from typing import Any

import attrs

from tensel.errors import ArgumentError
from tensel.lower.options import Precision
from tensel.model import DType, Storage, TensorDescriptor
from tensel.ops.plan.arguments import resized
from tensel.ops.plan.conv.geometry import Geometry, Pair, Problem, check_bias, pair
from tensel.ops.plan.conv.launches import Operands
from tensel.ops.plan.conv.layers import check_axes, convolve, in_planes, mismatch
from tensel.ops.plan.descriptors import (
    ceil_div,
    float_dtype,
    is_contiguous,
    reshaped,
    restrided,
    result_like,
    rounded_up,
)
from tensel.ops.plan.kernels import is_large, load
from tensel.ops.plan.margins import paddings
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.tiling import precision_for

_SIDES = "width", "height"

_MOST_THIN_STEPS = 16
"""The slices that a thread reads in turn, where one plain launch costs less than two."""


def _cuts(padding: Any, size: Pair, stride: Pair) -> list[Pair]:
    """What goes before and after the result, along x and y. Less than nothing adds to it."""
    if len(given := paddings(padding)) > 2:
        raise ArgumentError(f"`padding` is for both axes or (height, width), got {padding!r}")
    cuts = []
    for each, taps, step in zip((given[-1], given[0]), size, stride, strict=True):
        before = max(taps - step, 0) // 2
        cuts.append((before, taps - step - before) if each is None else each)
    return cuts


def conv_transpose2d(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value | None,
    window: tuple[Any, Any, Any],
    precision: Precision = Precision.F32,
) -> Value:
    """With OHWI weights. `window` is the stride, the padding and the output's padding."""
    src, filters = x.descriptor, weights.descriptor
    check_axes(src, filters, "bhwc", "(out, height, width, in)")
    if filters.sizes["channels"] != src.sizes["channels"]:
        raise mismatch(src, filters, "as many")
    size, channels = (filters.sizes["width"], filters.sizes["height"]), filters.sizes["batch"]
    stride, extra = pair(window[0], "stride", 1), pair(window[2], "output_padding", 0)
    if extra[0] >= stride[0] or extra[1] >= stride[1]:
        raise ArgumentError(
            f"`output_padding` {window[2]!r} must be less than `stride` {window[0]!r}"
        )
    cuts = _cuts(window[1], size, stride)
    width, height = (
        (src.sizes[name] - 1) * stride[at] + size[at] - sum(cuts[at]) + extra[at]
        for at, name in enumerate(_SIDES)
    )
    if min(width, height) < 1:
        raise ArgumentError(f"`padding` {window[1]!r} leaves nothing of the result")
    shape, axes = resized(src, {"w": width, "h": height, "c": channels}), src.axes
    if "c" not in axes and channels > 1:
        shape, axes = (*shape, channels), axes + "c"
    dst = p.output(result_like(src, p.info, shape, float_dtype(src.dtype), axes))

    taps = ceil_div(size[0], stride[0]), ceil_div(size[1], stride[1])
    biased, cut = check_bias(bias, channels), (cuts[0][0], cuts[1][0])
    short = taps[0] * taps[1] * src.sizes["slices"] <= _MOST_THIN_STEPS
    if channels <= 4 and short and not is_large(dst.descriptor):
        kernel = load("conv_transposed_thin", bounds="unchecked", outputs=channels, biased=biased)
        given: dict[str, Any] = {"weights": weights, "bias": bias or weights}
        return p.launch(kernel, x, dst, p.then, stride=stride, cut=cut, **given)
    margin = taps[0] - 1, taps[1] - 1
    right, bottom = (
        max(ceil_div(cuts[at][0] + length, stride[at]) - src.sizes[_SIDES[at]], 0)
        for at, length in enumerate((width, height))
    )
    geometry = Geometry(taps, padding=margin, overhang=(right, bottom))
    phases = stride[0] * stride[1] * (rounded_up(channels, 4) if channels > 1 else 1)

    def by_phase(p: Planner, weights: Value) -> Value:
        dtype = DType.FLOAT16 if weights.dtype is DType.FLOAT16 else DType.FLOAT32
        result = TensorDescriptor((phases, *taps[::-1], src.sizes["channels"]), dtype)
        return p.launch(load("conv_transposed_weights"), weights, result, stride=stride)

    def repeated(p: Planner, bias: Value) -> Value:
        result = TensorDescriptor(phases, storage=Storage.DENSE_BUFFER)
        return p.launch(load("conv_transposed_bias"), bias, result)

    allowed = precision_for(precision, x.dtype, weights.dtype)
    on = Operands(
        x, weights, p.packed(bias, f"{phases} phases", repeated) if bias else weights, dst
    )
    problem = Problem(
        src, geometry.result(src, phases, p.info), geometry, biased, p.info, False, allowed
    )
    in_blocks = size == stride and not any((*cuts[0], *cuts[1], *extra, channels % 4, p.then))
    if in_blocks and src.storage is Storage.DENSE_BUFFER and _has_whole_rows(dst.descriptor):
        return _in_place(p, problem, on, stride, by_phase)
    dtype = dst.dtype if p.keeps(problem.result.dtype) else DType.FLOAT32
    sums = p.temporary(result_like(problem.result, p.info, dtype=dtype))
    problem, on = attrs.evolve(problem, result=sums.descriptor), attrs.evolve(on, dst=sums)
    convolve(p.within(), problem, on, None, (f"{stride}", by_phase))
    return p.launch(load("conv_transposed"), sums, dst, p.then, stride=stride, cut=cut)


def _has_whole_rows(tensor: TensorDescriptor) -> bool:
    return is_contiguous(tensor) and tensor.axes.endswith("hwc")


def _in_place(
    p: Planner,
    problem: Problem,
    on: Operands,
    stride: Pair,
    by_phase: Callable[[Planner, Value], Value],
) -> Value:
    """Where each pixel makes a block of its own: a plane for each of the block's rows."""
    src, dst, (across, down) = problem.src, on.dst.descriptor, stride
    *batch, height, width, channels = dst.shape
    rows = reshaped(
        dst,
        (*batch, height // down, down, width // across, across * channels),
        dst.axes.replace("h", "hd"),
    )
    seen = restrided(
        src, "d" + src.axes, [(down, 0), *zip(src.shape, src.byte_strides, strict=True)]
    )
    bias = in_planes(p, on.bias, "c", down) if problem.biased else on.bias
    return convolve(
        p,
        attrs.evolve(problem, src=seen, result=rows, planar=True),
        Operands(on.src.seen_as(seen), on.weights, bias, on.dst.seen_as(rows)),
        None,
        (f"{stride} by rows", lambda p, weights: in_planes(p, by_phase(p, weights), "b", down)),
    )
