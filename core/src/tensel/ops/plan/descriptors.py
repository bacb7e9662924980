"""Descriptors for results, and other ways to see the memory of a dense one."""

import math
from collections.abc import Sequence

from tensel.model import DeviceInfo, DType, Layout, Storage, TensorDescriptor


def result_like(
    source: TensorDescriptor,
    info: DeviceInfo,
    shape: tuple[int, ...] | None = None,
    dtype: DType | None = None,
    axes: str | None = None,
) -> TensorDescriptor:
    """A descriptor for a result: like `source` unless told, in its storage if it fits there."""
    shape = source.shape if shape is None else shape
    if axes is None and len(shape) == len(source.shape):
        axes = source.axes
    keeps_layout = axes == source.axes and (source.layout is not Layout.HW or shape == source.shape)
    result = TensorDescriptor(
        shape,
        dtype or source.dtype,
        layout=source.layout if keeps_layout else None,
        axes=axes,
        storage=source.storage,
    )
    return result.as_output(info)


def remaining_axes(source: TensorDescriptor, kept: Sequence[int]) -> str | None:
    """The names for a result that keeps some axes; None for the default ones, as `source` has."""
    if len(kept) < len(source.axes) and source.axes == TensorDescriptor(source.shape).axes:
        return None
    return "".join(source.axes[axis] for axis in kept)


def float_dtype(dtype: DType) -> DType:
    """The dtype of a result that may be any real number."""
    return dtype if dtype in (DType.FLOAT16, DType.BFLOAT16) else DType.FLOAT32


def relabelled(dense: TensorDescriptor, axes: str) -> TensorDescriptor:
    """A dense buffer's bytes, with other names for its axes."""
    return TensorDescriptor(
        dense.shape,
        dense.dtype,
        axes=axes,
        storage=dense.storage,
        offset=dense.offset,
        strides=dense.strides,
    )


def restrided(
    dense: TensorDescriptor, axes: str, steps: Sequence[tuple[int, int]]
) -> TensorDescriptor:
    """A dense buffer's bytes, with a size and a stride for each new axis."""
    return TensorDescriptor(
        [size for size, _ in steps],
        dense.dtype,
        axes=axes,
        storage=dense.storage,
        offset=dense.offset,
        strides=[stride for _, stride in steps],
    )


def split(dense: TensorDescriptor, axis: str, outer: str, parts: int) -> TensorDescriptor:
    """The same, with one axis cut into parts, which lie along a new one."""
    steps, at = list(zip(dense.shape, dense.byte_strides, strict=True)), dense.axes.index(axis)
    size, stride = steps[at]
    steps[at : at + 1] = (parts, size // parts * stride), (size // parts, stride)
    return restrided(dense, dense.axes.replace(axis, outer + axis), steps)


def is_contiguous(descriptor: TensorDescriptor) -> bool:
    """Whether a tensor is a dense buffer in C order, which can be seen in any shape."""
    return descriptor.storage is Storage.DENSE_BUFFER and descriptor.strides is None


def is_sliced(descriptor: TensorDescriptor) -> bool:
    """Whether each slice of a tensor is an image of its own, as in all but a dense buffer."""
    return descriptor.storage is not Storage.DENSE_BUFFER


def reshaped(contiguous: TensorDescriptor, shape: tuple[int, ...], axes: str) -> TensorDescriptor:
    """A contiguous tensor's bytes, in another shape."""
    return TensorDescriptor(
        shape, contiguous.dtype, axes=axes, storage=contiguous.storage, offset=contiguous.offset
    )


def around(contiguous: TensorDescriptor, axis: int, axes: str) -> TensorDescriptor:
    """A contiguous tensor in three axes: all before one of its own, that one, and all after."""
    shape = contiguous.shape
    merged = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return reshaped(contiguous, merged, axes)


def ceil_div(count: int, size: int) -> int:
    """How many parts of a size it takes to hold a count."""
    return -(-count // size)


def rounded_up(count: int, size: int) -> int:
    """The count that those parts hold."""
    return ceil_div(count, size) * size
