"""Convolutions, `linear`, `matmul` and `attention`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from tensel.lower.options import Precision
from tensel.model.host import Array
from tensel.ops.eager.call import Operand, Output, Result, op, run
from tensel.ops.eager.elementwise import Then
from tensel.ops.plan.arguments import choice
from tensel.ops.plan.attention import attention as attended
from tensel.ops.plan.conv import layers, transposed
from tensel.ops.plan.margins import PaddingLike
from tensel.ops.plan.matmul import matmul as product
from tensel.runtime import Elementwise, Tensor

Counts = int | Sequence[int]

_PRECISIONS = {"f32": Precision.F32, "tf32": Precision.TF32}


def _allowed(precision: object) -> Precision:
    return _PRECISIONS[choice(precision, "precision", _PRECISIONS)]


@op
def conv2d(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    stride: Counts = 1,
    padding: PaddingLike = 0,
    dilation: Counts = 1,
    groups: int = 1,
    *,
    precision: str = "f32",
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """Cross-correlate an image, or a batch of them, with a bank of filters.

    Sums are in float32. The result is float16 if `x` is, and otherwise float32.

    Args:
        x: (H, W, C) or (B, H, W, C).
        weights: (O, H, W, C / groups). A `Tensor` is repacked on first use, and again once written.
        bias: (O,).
        stride: One integer or (height, width), as are the next two.
        padding: The zeros on each side; or ((top, bottom), (left, right)); or "same", for as
            many as give an output for each stride, with any odd one at the end.
        dilation: The distance between taps.
        groups: Into how many parts the channels are cut, each with filters of its own.
        precision: With "tf32", matrix units may round float32 operands to 10 bits.
        out: Where to put the result.
        then: Code to fuse, which runs after the bias is added.
    """
    operands = {"x": x, "weights": weights, "bias": bias}
    window = stride, padding, dilation
    return run(layers.conv2d, operands, (window, None, groups, _allowed(precision)), out, then)


@op
def conv_transpose2d(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    stride: Counts = 1,
    padding: PaddingLike = 0,
    output_padding: Counts = 0,
    *,
    precision: str = "f32",
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """Add up a copy of the filters for each pixel, `stride` apart; otherwise as `conv2d`.

    Args:
        x: (H, W, C) or (B, H, W, C).
        weights: (O, H, W, C). PyTorch's (C, O, H, W) serves too, in a tensor with `axes="cbhw"`.
        bias: (O,).
        stride: One integer or (height, width), as are the next two.
        padding: What is cut from each side of the result; or ((top, bottom), (left, right)); or
            "same", for a result of `stride` times the size.
        output_padding: What is added to its bottom and its right, less than the stride.
        precision: As for `conv2d`.
        out: Where to put the result.
        then: Code to fuse, which runs after the bias is added.
    """
    operands = {"x": x, "weights": weights, "bias": bias}
    window = stride, padding, output_padding
    return run(transposed.conv_transpose2d, operands, (window, _allowed(precision)), out, then)


@op
def depthwise_conv2d(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    stride: Counts = 1,
    padding: PaddingLike = 0,
    dilation: Counts = 1,
    *,
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """Cross-correlate each channel with a filter of its own; otherwise as `conv2d`.

    `weights` is (H, W, C), or (H, W, C * M) for M neighbouring outputs from each channel.
    PyTorch's (C * M, 1, H, W) serves too, in a tensor with `axes="bchw"`.
    """
    operands = {"x": x, "weights": weights, "bias": bias}
    return run(layers.depthwise_conv2d, operands, ((stride, padding, dilation),), out, then)


@op
def linear(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    precision: str = "f32",
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """`x @ weights.T + bias`.

    Sums are in float32. The result is float16 if `x` is, and otherwise float32.

    Args:
        x: (..., in).
        weights: (out, in). A `Tensor` is repacked on first use, and again once written.
        bias: (out,).
        precision: As for `conv2d`.
        out: Where to put the result.
        then: Code to fuse. If the last axis of `x` is not its channels, as in a matrix that was
            not given `axes="bc"`, this is a launch of its own.
    """
    operands = {"x": x, "weights": weights, "bias": bias}
    return run(layers.linear, operands, (None, "bc", _allowed(precision)), out, then)


@overload
def matmul(  # type: ignore[overload-overlap]
    a: Tensor, b: Operand, *, precision: str = ..., out: Output = ..., then: Then = ...
) -> Tensor: ...
@overload
def matmul(  # type: ignore[overload-overlap]
    a: Operand, b: Tensor, *, precision: str = ..., out: Output = ..., then: Then = ...
) -> Tensor: ...
@overload
def matmul(
    a: Operand, b: Operand, *, precision: str = ..., out: Output = ..., then: Then = ...
) -> Array: ...
def matmul(
    a: Operand,
    b: Operand,
    *,
    precision: str = "f32",
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """`a @ b` over the last two axes; the others broadcast. Floats are summed in float32.

    With `precision="tf32"`, matrix units may round float32 operands to 10 bits.
    """
    return run(product, {"a": a, "b": b}, (_allowed(precision),), out, then)


@op
def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = None,
    scale: float | None = None,
    *,
    out: Output = None,
    then: Elementwise | None = None,
) -> Result:
    """`softmax(q @ k.T * scale + mask) @ v`, without ever storing the scores.

    Args:
        q: (..., queries, width). The axes before the last two broadcast, as in `matmul`.
        k: (..., keys, width).
        v: (..., keys, any width).
        mask: Broadcasts to (..., queries, keys): floats to add, or whether a query sees a key.
            A query that sees none gives zeros.
        scale: By default 1 / sqrt(width).
        out: Where to put the result.
        then: Code to fuse.
    """
    return run(attended, {"q": q, "k": k, "v": v, "mask": mask}, (scale,), out, then)
