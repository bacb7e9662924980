"""Ops that sample an image at other places: resize, preprocess and warp."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensel.errors import ArgumentError
from tensel.model import DType, TensorDescriptor
from tensel.model.addressing import SIZE_OF
from tensel.ops.plan import taps
from tensel.ops.plan.arguments import AXIS_NAMES, choice, counts, reals, resized, spatial
from tensel.ops.plan.descriptors import is_contiguous, result_like
from tensel.ops.plan.kernels import fragment, is_large, load, prefixed
from tensel.ops.plan.planner import Epilogue, Late, Planner, Value
from tensel.ops.plan.tiling import most_threads
from tensel.ops.plan.wide_integers import keeping_wide_integers
from tensel.ops.plan.windows import require_window

_ROWS, _ROWS_OF_BYTES = 4, 2
"""Rows that a thread takes in a large image."""

_SHARED_ROWS, _SHARING = 8, 0.75
"""The same if they share rows of the source, which they do up to that step along it."""

_RGB_THREADS = 128
"""In a group of `resize_rgb.tsl`."""

_STEADY_SIZES = ("batch", "slices", "width_stride")
"""These seldom change between calls, and compiled in they save divisions and guards."""

_WHOLE_FLOATS = 1 << 23


def _output(p: Planner, x: Value, size: Any, dtype: DType | None = None) -> Value:
    sizes = spatial(counts(size, "size", 1), "size", x.descriptor)
    return p.output(result_like(x.descriptor, p.info, resized(x.descriptor, sizes), dtype))


def _spans(src: Value, dst: Value) -> list[tuple[int, int]]:
    """The sizes before and after, along x, y and z."""
    return [(src.descriptor.sizes[SIZE_OF[c]], dst.descriptor.sizes[SIZE_OF[c]]) for c in "xyz"]


def _as_words(frames: TensorDescriptor) -> TensorDescriptor | None:
    """The view that `resize_rgb.tsl` reads, if these are frames that it can take."""
    sizes, count = frames.sizes, math.prod(frames.shape)
    rgb = frames.dtype is DType.UINT8 and frames.axes in ("hwc", "bhwc") and sizes["channels"] == 3
    whole_words = is_contiguous(frames) and frames.offset % 4 == count % 4 == 0
    if not (
        rgb and whole_words and all(2 <= sizes[n] <= _WHOLE_FLOATS for n in ("width", "height"))
    ):
        return None
    return TensorDescriptor(
        count // 4, DType.UINT32, axes="w", storage=frames.storage, offset=frames.offset
    )


def _is_a_plain_image(spans: list[tuple[int, int]]) -> bool:
    """Without depth, and so small that floats hold its places to an eighth of a pixel."""
    return spans[2] == (1, 1) and max(*spans[0], *spans[1]) <= _WHOLE_FLOATS // 8


def _bilinear(p: Planner, x: Value, dst: Value, corners: bool, then: Epilogue | None) -> Value:
    spans = _spans(x, dst)
    scale = tuple((old - 1) / max(new - 1, 1) if corners else old / new for old, new in spans)
    shift = tuple(0.0 if corners else (each - 1) / 2 for each in scale)
    return _sample(p, x, dst, scale, shift, then)


def sample(
    p: Planner, x: Value, size: Any, scale: Sequence[float], shift: Sequence[float]
) -> Value:
    """A bilinear resize, whose row or column p shows `p * scale + shift`."""
    return _sample(p, x, _output(p, x, size), (*scale[::-1], 1.0), (*shift[::-1], 0.0), p.then)


def _sample(
    p: Planner,
    x: Value,
    dst: Value,
    scale: tuple[float, ...],
    shift: tuple[float, ...],
    then: Epilogue | None,
) -> Value:
    spans, scalars = _spans(x, dst), dict[str, Any](scale=scale, shift=shift)
    if p.general or not is_large(dst.descriptor):
        kernel = load("resize", bounds="unchecked", rows=1)
        return p.launch(kernel, x, dst, then, rounds=True, **scalars)
    constants: dict[str, Any] = {}
    name, rows = "resize", _ROWS_OF_BYTES if x.dtype.itemsize == 1 else _ROWS
    narrow = dst.dtype.itemsize < 4  # Wider values are bound by memory, and not by instructions.
    # A CPU loads bytes faster than it cuts them out of words.
    if p.info.kind == "gpu" and (words := _as_words(x.descriptor)):
        name, rows, x = "resize_rgb", _ROWS, x.seen_as(words)
        constants["WHOLE"] = spans[0][0] % 4 == 0
        scalars["size"] = spans[0][0], spans[1][0]
        scalars["group"] = most_threads(p.info, _RGB_THREADS), 1, 1
    elif p.info.kind == "gpu" and scale[1] <= _SHARING and narrow and _is_a_plain_image(spans):
        name, rows = "enlarge", _SHARED_ROWS
    kernel = load(
        name, bounds="unchecked", specialize=_STEADY_SIZES, tile=(1, rows), rows=rows, **constants
    )
    return p.launch(kernel, x, dst, then, rounds=True, **scalars)


@keeping_wide_integers
def _interpolate(p: Planner, x: Value, size: Any, corners: bool) -> Value:
    return _bilinear(p, x, _output(p, x, size), corners, p.then)


@keeping_wide_integers
def _by_axes(p: Planner, x: Value, size: Any, weigh: Callable[[int, int], taps.Taps]) -> Value:
    """A pass for each axis that changes, with float32 between them; first what shrinks most."""
    dst = _output(p, x, size)
    spans = dict(zip("whd", _spans(x, dst), strict=True))
    changed = [axis for axis, (old, new) in spans.items() if old != new] or ["w"]
    changed.sort(key=lambda axis: spans[axis][1] / spans[axis][0])
    for axis in changed:
        old, new = spans[axis]
        require_window(4 * old / new + 1, p.info)
        first, weights = weigh(old, new)
        table = p.table(np.column_stack([first >> 16, first & 0xFFFF, weights]))
        target, then = dst, p.then
        if axis != changed[-1]:
            shape = resized(x.descriptor, {axis: new})
            target, then = (
                p.temporary(result_like(x.descriptor, p.info, shape, DType.FLOAT32)),
                None,
            )
        kernel = load("resample", bounds="clamp", axis=AXIS_NAMES[axis])
        x = p.launch(kernel, x, target, then, rounds=True, weights=table)
    return x


def resize(
    p: Planner, x: Value, size: Any, mode: Any, corners: bool, antialias: bool = False
) -> Value:
    """An image or a volume in another size."""
    mode = choice(mode, "mode", ("bilinear", "trilinear", "bicubic", "area", "nearest"))
    for name, given in ("align_corners", corners), ("antialias", antialias):
        if given and mode in ("area", "nearest"):
            raise ArgumentError(f"`{name}` can only be set with mode 'bilinear' or 'bicubic'")
    if antialias:
        return _by_axes(
            p, x, size, partial(taps.antialiased, corners=corners, cubic=mode == "bicubic")
        )
    if mode in ("area", "bicubic"):
        return _by_axes(
            p, x, size, taps.area if mode == "area" else partial(taps.bicubic, corners=corners)
        )
    if mode != "nearest":
        return _interpolate(p, x, size, corners)
    dst = _output(p, x, size)
    scale = tuple(old / new for old, new in _spans(x, dst))
    return p.launch(load("resize_nearest"), x, dst, p.then, scale=scale)


def preprocess(p: Planner, x: Value, size: Any, mean: Any, std: Any, dtype: Any) -> Value:
    """A bilinear resize, with the normalisation fused into it."""
    if not (wanted := DType.parse(dtype)).is_float:
        raise ArgumentError(f"`preprocess` gives floats, not {wanted}")
    dst, channels = _output(p, x, size, wanted), x.descriptor.sizes["channels"]
    mean, std = reals(mean, "mean"), reals(std, "std")
    for name, values in ("mean", mean), ("std", std):
        if len(values) not in (1, channels):
            raise ArgumentError(f"`{name}` has {len(values)} values for {channels} channel(s)")
    if not all(std):
        raise ArgumentError(f"`std` must not be zero, got {std}")
    gain = 1 / np.array(std) / (255 if x.dtype is DType.UINT8 else 1)
    columns = [np.resize(each, channels + -channels % 4) for each in (gain, -np.array(mean) / std)]
    if channels <= 4:
        gains, biases = (tuple(column.tolist()) for column in columns)
        code = Epilogue(fragment("normalize_slice"), prefixed(gain=gains, bias=biases))
    else:
        code = Epilogue(fragment("normalize"), prefixed(table=p.table(np.stack(columns)[None])))
    return _bilinear(p, x, dst, False, code.then(p.then))


@keeping_wide_integers
def warp(p: Planner, x: Value, size: Any) -> Value:
    """An image under a map, whose rows are the `Late` scalars "op_to_x", "_y" and "_w"."""
    if len(counts(size, "size", 1)) != 2:
        raise ArgumentError(f"`size` must be a height and a width, got {size!r}")
    rows: dict[str, Any] = {f"to_{c}": Late(f"op_to_{c}") for c in "xyw"}
    return p.launch(load("warp"), x, _output(p, x, size), p.then, rounds=True, **rows)


def grid_sample(p: Planner, x: Value, grid: Value, mode: str, padding: str, corners: bool) -> Value:
    """An image or a volume, at the places that a grid of as many axes holds."""
    dst = p.output(result_like(x.descriptor, p.info, (*grid.shape[:-1], x.shape[-1])))
    kernel = load("grid_sample", taps=mode, padding=padding, corners=corners, volume="d" in x.axes)
    return p.launch(kernel, x, dst, p.then, places=grid)
