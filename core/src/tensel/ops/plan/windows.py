"""Ops that slide a window over an image or a volume: blur and pools."""

import math
from typing import Any

import numpy as np

from tensel.errors import ArgumentError, LimitError
from tensel.model import DeviceInfo, DType
from tensel.model.limits import MAX_SIZE
from tensel.ops.plan.arguments import AXIS_NAMES, choice, counts, reals, resized, spatial
from tensel.ops.plan.descriptors import around, is_contiguous, result_like
from tensel.ops.plan.kernels import is_large, load
from tensel.ops.plan.margins import Sides, paddings, sides
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.wide_integers import keeping_wide_integers

_BLUR_BOUNDS = {"reflect": "reflect", "edge": "clamp", "wrap": "wrap", "constant": "zero"}
_TRUNCATE = 4
"""Standard deviations at which the Gaussian ends."""

_RUN = 4
"""Neighbours that a thread blurs in a large tensor."""

_LONGEST_WINDOW = 1 << 20
_UNROLLED_WINDOW = 32
_SEPARATED_WINDOW = 256
"""Places in a window above which a pool takes one axis at a time."""


def require_window(length: float, info: DeviceInfo) -> None:
    """Raise if a loop over so many places is too long."""
    # A pool's three nested loops count together on some drivers, hence the margin.
    limit = info.max_loop_iterations // 4 if info.max_loop_iterations else _LONGEST_WINDOW
    if length > limit:
        raise LimitError(
            f"a window of {length:.0f} places on one axis is beyond the limit of {limit} on "
            f"{info.name}; resize first, or reduce a whole axis with ops.mean or ops.max"
        )


def _blur(p: Planner, src: Value, dst: Value, axis: str, sigma: float, bounds: str) -> Value:
    require_window(2 * _TRUNCATE * sigma + 2, p.info)
    radius = int(_TRUNCATE * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2)
    run = _RUN if is_large(dst.descriptor) and axis != "d" else 1
    tile = (run, 1) if axis == "w" else (1, run)
    kernel = load("blur", bounds=bounds, tile=tile, axis=AXIS_NAMES[axis], run=run)
    table = p.table(weights[None] / weights.sum())
    return p.launch(kernel, src, dst, p.then, rounds=True, weights=table)


@keeping_wide_integers
def gaussian_blur(p: Planner, x: Value, sigma: Any, mode: Any) -> Value:
    """A pass for each axis, with float32 between them."""
    source = x.descriptor
    sigmas = spatial(reals(sigma, "sigma"), "sigma", source)
    if min(sigmas.values()) < 0:
        raise ArgumentError(f"`sigma` must not be negative, got {sigma!r}")
    *axes, last = [axis for axis in x.axes if sigmas.get(axis)] or ["w"]
    bounds = _BLUR_BOUNDS[choice(mode, "mode", _BLUR_BOUNDS)]
    # With all later axes as channels, slices are whole however small a pixel is.
    merges = is_contiguous(source) and math.prod(x.shape) <= MAX_SIZE
    for axis in axes:
        ends = [x, p.temporary(result_like(source, p.info, dtype=DType.FLOAT32))]
        if merges:
            ends = [v.seen_as(around(v.descriptor, x.axes.index(axis), "bhc")) for v in ends]
        x = _blur(p.within(), ends[0], ends[1], "h" if merges else axis, sigmas[axis], bounds)
    return _blur(p, x, p.output(result_like(source, p.info)), last, sigmas[last], bounds)


_Window = dict[str, tuple[int, int, Sides, int]]
"""The size, the stride, the padding and the count of outputs on some axes."""

_NO_WINDOW = 1, 1, (0, 0), 1


def _pool_once(p: Planner, x: Value, name: str, window: _Window, dtype: DType) -> Value:
    source, averages = x.descriptor, name == "avg_pool"
    sizes = {axis: outputs for axis, (*_, outputs) in window.items()}
    size, stride, padding, _ = zip(*(window.get(axis, _NO_WINDOW) for axis in "whd"), strict=True)
    scalars: dict[str, Any] = {"stride": stride, "padding": tuple(before for before, _ in padding)}
    constants: dict[str, Any] = {}
    if averages and any(
        (outputs - 1) * step + length > source.sizes[AXIS_NAMES[axis]] + sum(margins)
        for axis, (length, step, margins, outputs) in window.items()
    ):
        constants["CEIL_MODE"], scalars["overhang"] = True, tuple(after for _, after in padding)
    (constants if math.prod(size) <= _UNROLLED_WINDOW else scalars)["size"] = size
    kernel = load(name, bounds="zero" if averages else "unchecked", **constants)
    dst = p.output(result_like(source, p.info, resized(source, sizes), dtype))
    return p.launch(kernel, x, dst, p.then, rounds=averages, **scalars)


def pool(
    p: Planner, x: Value, name: str, size: Any, stride: Any, padding: Any, ceil_mode: bool = False
) -> Value:
    """A "max_pool" or an "avg_pool"."""
    source, size, dtype = x.descriptor, counts(size, "size", 1), x.dtype
    sizes = spatial(size, "size", source)
    strides = spatial(size if stride is None else counts(stride, "stride", 1), "stride", source)
    given, window = spatial(paddings(padding), "padding", source), {}
    for axis, length in sizes.items():
        require_window(length, p.info)
        extent, step = source.sizes[AXIS_NAMES[axis]], strides.get(axis, 1)
        margins = sides(given.get(axis, (0, 0)), extent, length, step)
        if 2 * max(margins) > length:
            raise ArgumentError(f"padding {margins} must be at most half of the size {size}")
        outputs = (extent + sum(margins) - length + (step - 1) * ceil_mode) // step + 1
        # A last window must begin before the padding at the end.
        outputs -= (outputs - 1) * step >= extent + margins[0]
        if outputs < 1:
            raise ArgumentError(
                f"a window of {size} with padding {margins} does not fit shape {source.shape}"
            )
        window[axis] = length, step, margins, outputs
    if math.prod(sizes.values()) > _SEPARATED_WINDOW:
        for axis in list(window)[:0:-1]:
            between = DType.FLOAT32 if name == "avg_pool" else dtype
            x = _pool_once(p.within(), x, name, {axis: window.pop(axis)}, between)
    return _pool_once(p, x, name, window, dtype)


exact_pool = keeping_wide_integers(pool)
