"""`conv2d`, `depthwise_conv2d` and `linear`. Each takes a `variant`, in place of choosing one."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from tensel.errors import ArgumentError, LimitError
from tensel.lower.options import Precision
from tensel.model import TensorDescriptor
from tensel.model.limits import MAX_SIZE
from tensel.ops.plan.arguments import CHANNELS_LAST, count
from tensel.ops.plan.conv import variants
from tensel.ops.plan.conv.geometry import Geometry, Problem, check_bias
from tensel.ops.plan.conv.launches import Column, Operands
from tensel.ops.plan.conv.variants import Variant
from tensel.ops.plan.descriptors import float_dtype, result_like, split
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import copy, renamed, strided, through_dense
from tensel.ops.plan.tiling import precision_for

Arranged = tuple[str, Callable[[Planner, Value], Value]]
"""What makes OHWI weights of an operand, after a name for that."""

_AS_GIVEN: Arranged = "", lambda p, weights: weights


def conv2d(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value | None,
    window: tuple[Any, Any, Any],
    variant: Variant | None = None,
    groups: Any = 1,
    precision: Precision = Precision.F32,
) -> Value:
    """A convolution with OHWI weights, whose `window` is its stride, padding and dilation."""
    src, filters = x.descriptor, weights.descriptor
    geometry, groups = Geometry.of(src, filters, *window), count(groups, "groups", 1)
    check_axes(src, filters, "bhwc", "(out, height, width, in)")
    if filters.sizes["channels"] * groups != src.sizes["channels"]:
        raise mismatch(src, filters, "as many" if groups == 1 else f"1/{groups} of that")
    if (channels := filters.sizes["batch"]) % groups:
        raise ArgumentError(f"{channels} filters cannot be dealt out to {groups} groups")
    result = geometry.result(src, channels, p.info)
    allowed = precision_for(precision, x.dtype, weights.dtype)
    problem = Problem(src, result, geometry, check_bias(bias, channels), p.info, False, allowed)
    if groups > 1 and groups == src.sizes["channels"]:
        return depthwise_conv2d(p, x, weights, bias, window)
    on = Operands(x, weights, bias or weights, p.output(result))
    return (
        _in_groups(p, problem, on, variant, groups)
        if groups > 1
        else convolve(p, problem, on, variant)
    )


def convolve(
    p: Planner,
    problem: Problem,
    on: Operands,
    given: Variant | None,
    arranged: Arranged = _AS_GIVEN,
) -> Value:
    """Add the launches of a variant, by default the chosen one."""
    if problem.pixels > MAX_SIZE:
        raise LimitError(f"the result has {problem.pixels} pixels; the limit is {MAX_SIZE}")
    given = variants.for_any_pixels(problem) if p.general else given
    variant = given or p.choose(problem.key, variants.for_convolution(problem))
    how, arrange = arranged
    packed = p.packed(
        on.weights,
        f"{variant.packing} {problem.precision} {how}",
        lambda p, weights: variant.pack(p, problem, arrange(p, weights)),
    )
    bias = on.bias if problem.biased else packed
    return variant.launch(p, problem, Operands(on.src, packed, bias, on.dst))


def in_planes(p: Planner, x: Value, axis: str, count: int) -> Value:
    """A view with one axis cut into parts, which lie along the depth."""
    dense = strided(p, x)
    return dense.seen_as(split(dense.descriptor, axis, "d", count))


def _in_groups(
    p: Planner, problem: Problem, on: Operands, variant: Variant | None, groups: int
) -> Value:
    """As a convolution of planes, with one for each group."""

    planes = functools.partial(in_planes, count=groups)

    def write(sums: Value) -> None:
        src, dst = planes(p, on.src, "c"), planes(p, sums, "c")
        bias = planes(p, on.bias, "c") if problem.biased else on.bias
        convolve(
            p.within(),
            attrs.evolve(problem, src=src.descriptor, result=dst.descriptor, planar=True),
            Operands(src, on.weights, bias, dst),
            variant,
            (f"{groups} groups", lambda p, weights: planes(p, weights, "b")),
        )

    return through_dense(p, problem.result, write)


def depthwise_conv2d(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value | None,
    window: tuple[Any, Any, Any],
    variant: Column | None = None,
) -> Value:
    """A convolution of each channel with filters of its own."""
    if set(weights.axes) == set("bhwc") and weights.descriptor.sizes["channels"] == 1:
        weights = p.packed(weights, "depthwise", _batch_as_channels)
    src, filters = x.descriptor, weights.descriptor
    geometry = Geometry.of(src, filters, *window)
    form = "(height, width, channels), or (out, 1, height, width) as 'bchw'"
    check_axes(src, filters, "hwc", form)
    channels = filters.sizes["channels"]
    if channels % src.sizes["channels"]:
        raise mismatch(src, filters, "as many, or a multiple")
    result = geometry.result(src, channels, p.info)
    problem = Problem(src, result, geometry, check_bias(bias, channels), p.info)
    on = Operands(x, weights, bias or weights, p.output(result))
    variant = variant or p.choose(problem.key, variants.for_depthwise(problem, general=p.general))
    return variant.launch(p, problem, on)


def _batch_as_channels(p: Planner, weights: Value) -> Value:
    sizes = weights.descriptor.sizes
    packed = TensorDescriptor((sizes["height"], sizes["width"], sizes["batch"]), weights.dtype)
    swapped = weights.axes.translate(str.maketrans("bc", "cb"))
    return copy(p, renamed(p, weights, swapped), p.temporary(packed))


def linear(
    p: Planner,
    x: Value,
    weights: Value,
    bias: Value | None,
    variant: Variant | None = None,
    weight_axes: str = "bc",
    precision: Precision = Precision.F32,
) -> Value:
    """A 1x1 convolution along the last axis. Of the weights' axes, "b" is the output's."""
    if len(weights.shape) != 2:
        raise ArgumentError(f"`weights` must be (out, in), got shape {weights.shape}")
    features, inputs = (weights.shape[weight_axes.index(axis)] for axis in "bc")
    if x.shape[-1:] != (inputs,):
        raise ArgumentError(
            f"shapes {x.shape} and {weights.shape} not aligned: the last axis of `x` must "
            f"have size {inputs}"
        )
    result = result_like(x.descriptor, p.info, (*x.shape[:-1], features), float_dtype(x.dtype))
    biased = check_bias(bias, features)
    allowed = precision_for(precision, x.dtype, weights.dtype)
    arranged: Arranged = weight_axes, lambda p, matrix: renamed(p, matrix, weight_axes)

    def multiply(p: Planner, x: Value, result: TensorDescriptor, dst: Value) -> Value:
        problem = Problem(x.descriptor, result, Geometry(), biased, p.info, False, allowed)
        return convolve(p, problem, Operands(x, weights, bias or weights, dst), variant, arranged)

    def by_last_axis(sums: Value) -> None:
        seen = renamed(p, sums, axes := CHANNELS_LAST[len(x.shape)])
        multiply(p.within(), renamed(p, x, axes), seen.descriptor, seen)

    if result.axes.endswith("c"):
        return multiply(p, x, result, p.output(result))
    return through_dense(p, result, by_last_axis)


def check_axes(src: TensorDescriptor, weights: TensorDescriptor, axes: str, form: str) -> None:
    """Raise unless `src` is an image, and the weights have these axes, which `form` describes."""
    if not {"h", "w"} <= set(src.axes) or "d" in src.axes:
        raise ArgumentError(
            f"`x` must have a height and a width and no depth, got shape {src.shape} "
            f"with axes {src.axes!r}"
        )
    if set(weights.axes) != set(axes):
        raise ArgumentError(
            f"`weights` must be {form}, got shape {weights.shape} with axes {weights.axes!r}"
        )


def mismatch(src: TensorDescriptor, weights: TensorDescriptor, rule: str) -> ArgumentError:
    """The error for channels that do not go together."""
    return ArgumentError(
        f"shapes {src.shape} and {weights.shape} not aligned: `x` has {src.sizes['channels']} "
        f"channels, and `weights` must have {rule}, not {weights.sizes['channels']}"
    )
