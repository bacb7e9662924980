"""Sums, means and extremes along axes, in as many passes as keep each thread's share short."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from tensel.model import DType, Storage, TensorDescriptor
from tensel.model.addressing import SIZE_OF
from tensel.model.limits import MAX_SIZE
from tensel.ops.plan.arguments import axes_of, resized
from tensel.ops.plan.descriptors import (
    ceil_div,
    float_dtype,
    is_contiguous,
    remaining_axes,
    reshaped,
    result_like,
)
from tensel.ops.plan.kernels import is_large, load
from tensel.ops.plan.planner import Epilogue, Planner, Value
from tensel.ops.plan.pointwise import pour
from tensel.ops.plan.tiling import most_threads, units

_FOLDED_BITS = 6
"""A thread folds up to 64 slices in one pass. Short sums are also accurate ones."""

_TOGETHER = 8
_IMAGE_THREADS, _IMAGE_PIXELS = 256, range(16, 4097)
_EXTREMES = "max", "min"


def result_dtype(function: str, dtype: DType) -> DType:
    """What a reduction of some dtype gives."""
    if function in _EXTREMES:
        return dtype
    if function == "mean" or dtype.is_float:
        return float_dtype(dtype)
    return dtype if dtype is DType.UINT32 else DType.INT32


def _merged(source: TensorDescriptor, axes: tuple[int, ...]) -> tuple[TensorDescriptor, str]:
    """A tensor and the letters of the axes to reduce.

    In a large contiguous one, adjacent axes that fare alike become one, and the last is read in
    whole slices.
    """
    runs = itertools.groupby(
        [(axis in axes, n) for axis, n in enumerate(source.shape) if n > 1], lambda each: each[0]
    )
    merged = [(reduced, math.prod(n for _, n in run)) for reduced, run in runs]
    shape = tuple(n for _, n in merged)
    if not (is_contiguous(source) and is_large(source)) or max(shape) > MAX_SIZE:
        return source, "".join(source.axes[axis] for axis in axes)
    letters = "bdhwc"[-len(shape) :]
    reduced = [letter for letter, (folds, _) in zip(letters, merged, strict=True) if folds]
    return reshaped(source, shape, letters), "".join(reduced)


def _bits(before: int, after: int) -> int:
    """The bits that count the places which fold onto one."""
    return (-(-before // after) - 1).bit_length()


def _partial_shapes(source: TensorDescriptor, letters: str) -> Iterator[tuple[int, ...]]:
    """The shape after each pass but the last. Axes that are slow in memory shrink first."""
    sizes = dict(zip(source.axes, source.shape, strict=True))
    order = source.axes if source.storage is Storage.DENSE_BUFFER else "dchwb"
    left = {a: source.sizes["slices"] if a == "c" else sizes[a] for a in order if a in letters}
    while sum(_bits(size, 1) for size in left.values()) > _FOLDED_BITS:
        budget = _FOLDED_BITS
        for axis, size in left.items():
            left[axis] = -(-size // (1 << budget))
            budget -= _bits(size, left[axis])
        channels = {"c": min(4 * left["c"], sizes["c"])} if "c" in left else {}
        yield resized(source, left | channels)


def _fold(
    p: Planner, function: str, src: Value, dst: Value, count: int = 1, then: Epilogue | None = None
) -> Value:
    before, after = src.descriptor.sizes, dst.descriptor.sizes
    bits = [_bits(before[SIZE_OF[c]], after[SIZE_OF[c]]) for c in "sxyzb"]
    *shifts, all_bits = itertools.accumulate(bits)
    slice_mask, *masks = ((1 << each) - 1 for each in bits)
    return p.launch(
        load("reduce", bounds="unchecked", function=function, together=_TOGETHER),
        src,
        dst,
        then,
        terms=1 << all_bits,
        slice_mask=slice_mask,
        shift=tuple(shifts),
        mask=tuple(masks),
        count=float(count),
    )


def _pools_small_images(
    p: Planner, src: TensorDescriptor, axes: tuple[int, ...], dst: TensorDescriptor
) -> bool:
    """Whether a thread for each result would leave a GPU idle, and a group for each would not."""
    sizes, on_gpu = src.sizes, p.info.kind == "gpu" and not p.info.max_loop_iterations
    pools = {src.axes[axis] for axis in axes} == {"h", "w"} and sizes["depth"] == 1
    pools &= src.dtype.is_float and dst.sizes == sizes | {"height": 1, "width": 1}
    few = sizes["batch"] * sizes["slices"] <= _IMAGE_THREADS * units(p.info)
    return on_gpu and pools and few and sizes["height"] * sizes["width"] in _IMAGE_PIXELS


def sum_images(p: Planner, x: Value, dst: Value, count: int, addend: Value | None = None) -> Value:
    """`image_sum.tsl` of `x + addend`."""
    sizes, threads = x.descriptor.sizes, most_threads(p.info, _IMAGE_THREADS)
    rows = min(ceil_div(sizes["height"] * sizes["width"], _TOGETHER), threads // 2)
    across = min(threads // rows, sizes["slices"])
    grid = ceil_div(sizes["slices"], across) * threads, 1, sizes["batch"]
    kernel = load("image_sum", bounds="unchecked", group=threads, ADDED=bool(addend))
    args: dict[str, Any] = {"across": across, "count": float(count)}
    if addend:
        args["addend"] = addend
    return p.launch(kernel, x, dst, p.then, grid=grid, group=(threads, 1, 1), **args)


def reduce(p: Planner, x: Value, function: str, axis: Any, keepdims: bool) -> Value:
    """The "sum", "mean", "prod", "max" or "min" along an axis, several, or with None all."""
    source, ndim, dtype = x.descriptor, len(x.shape), result_dtype(function, x.dtype)
    axes = tuple(range(ndim)) if axis is None else axes_of(axis, ndim)
    kept = [axis for axis in range(ndim) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else x.shape[axis] for axis in kept)
    dst = p.output(result_like(source, p.info, shape, dtype, remaining_axes(source, kept)))
    count = math.prod(x.shape[axis] for axis in axes) if function == "mean" else 1
    if function in ("sum", "mean") and _pools_small_images(p, source, axes, dst.descriptor):
        return sum_images(p, x, dst, count)
    seen, letters = _merged(source, axes)
    wide = DType.FLOAT32 if dtype.is_float else dtype
    joining = "integer_" * (not dtype.is_float) + ("product" if function == "prod" else "sum")
    folding = function if function in _EXTREMES else joining
    dense = source.storage is Storage.DENSE_BUFFER or seen.sizes["channels"] < 3
    storage = Storage.DENSE_BUFFER if dense else Storage.BUFFER
    partial = x.seen_as(seen)
    for shape in _partial_shapes(seen, letters):
        smaller = p.temporary(TensorDescriptor(shape, wide, axes=seen.axes, storage=storage))
        partial = _fold(p, folding, partial, smaller)
    shape = resized(seen, dict.fromkeys(letters, 1))
    # Threads follow the order of what they write, which in a large pass must be that of `src`.
    storage = storage if is_large(partial.descriptor) else Storage.DENSE_BUFFER
    folded = TensorDescriptor(shape, wide, axes=seen.axes, storage=storage)
    if folded.sizes == dst.descriptor.sizes and _order(folded) == _order(dst.descriptor):
        return _fold(p, folding, partial, dst, count, p.then)
    if is_contiguous(dst.descriptor) and not p.then:
        return _fold(
            p, folding, partial, dst.seen_as(reshaped(dst.descriptor, shape, seen.axes)), count
        )
    return pour(p, _fold(p, folding, partial, p.temporary(folded), count), dst)


def _order(descriptor: TensorDescriptor) -> list[str]:
    return [a for a, n in zip(descriptor.axes, descriptor.shape, strict=True) if n > 1]
