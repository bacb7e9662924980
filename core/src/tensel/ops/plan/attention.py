"""`attention`, in one launch that never stores the scores."""

import math
from typing import Any

import attrs

from tensel.errors import ArgumentError, LimitError
from tensel.lower.options import Precision
from tensel.model import DeviceInfo, DType
from tensel.ops.plan import tiling
from tensel.ops.plan.arguments import real
from tensel.ops.plan.descriptors import ceil_div, float_dtype, result_like, rounded_up
from tensel.ops.plan.kernels import load
from tensel.ops.plan.matrices import as_matrices, common_batch
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import through_dense
from tensel.ops.plan.tiling import Tiling

_WIDEST = 256
_WORTH_A_COMPILE = 1 << 23
"""Scores, from which the sizes are compiled in. Below it, every length shares one program."""

_ON_UNITS = (
    (128, 128, 256, 2),
    (128, 64, 256, 3),
    (64, 128, 128, 2),
    (64, 64, 128, 3),
    (128, 64, 128, 3),
)
_IN_REGISTERS = (64, 32, 128, 1), (32, 32, 64, 1), (16, 16, 32, 1)
"""Queries, keys, threads and stages."""


@attrs.frozen
class Heads:
    """`attention.tsl`, whose tiles of queries and keys have `width` columns."""

    tiling: Tiling
    width: int

    def local_bytes(self, precision: Precision, info: DeviceInfo) -> int:
        """With room for what plain arithmetic passes through memory."""
        cut = self.tiling
        rows, keys = cut.rows, cut.depth
        values = rows * self.width + cut.stages * keys * (self.width + cut.columns)
        size = tiling.value_bytes(precision)
        if tiling.uses_unit(precision, info):
            return size * values
        return size * (values + rows * keys + 2 * (rows + keys)) + 32 * cut.threads


def _variants(
    queries: int, width: int, columns: int, precision: Precision, info: DeviceInfo
) -> list[Heads]:
    """Those that fit, first the ones that take no more than so many queries."""
    shapes = _ON_UNITS * tiling.uses_unit(precision, info) + _IN_REGISTERS
    for widest in (_WIDEST, 128, 64, 32, 16):
        sides = (min(rounded_up(size, 16), widest) for size in (width, columns))
        part, across = sides
        found = [Heads(Tiling(rows, across, *rest), part) for rows, *rest in shapes]
        found = [
            each
            for each in found
            if each.tiling.threads <= tiling.most_threads(info)
            and each.local_bytes(precision, info) <= info.max_local_bytes
            and each.tiling.rows * (across + each.tiling.depth) <= 192 * each.tiling.threads
        ]
        if found:
            return sorted(found, key=lambda each: each.tiling.rows > max(queries, 64))
    raise LimitError(f"{info.name} has too little local memory for `attention`")


def _check(q: Value, k: Value, v: Value) -> None:
    shapes = f"{q.shape}, {k.shape} and {v.shape}"
    if min(len(each.shape) for each in (q, k, v)) < 2:
        raise ArgumentError(f"`q`, `k` and `v` must be (..., length, width), got {shapes}")
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ArgumentError(
            f"shapes {shapes} not aligned: `k` must be as wide as `q`, and as long as `v`"
        )


def _masking(mask: Value | None, scores: tuple[int, ...]) -> str:
    if mask is None:
        return "none"
    pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
    if len(mask.shape) > len(scores) or any(own not in (1, size) for own, size in pairs):
        raise ArgumentError(
            f"`mask` of shape {mask.shape} does not broadcast to the scores, {scores}"
        )
    if not mask.dtype.is_float and mask.dtype is not DType.BOOL:
        raise ArgumentError(f"`mask` holds bools or floats, not {mask.dtype}")
    return "added" if mask.dtype.is_float else "boolean"


def attention(
    p: Planner,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    scale: Any,
    variant: Heads | None = None,
    spare: int = 0,
) -> Value:
    """softmax(q @ k.T * scale + mask) @ v. The mask's rows have `spare` values beyond the keys."""
    _check(q, k, v)
    batch, (queries, width), (keys, columns) = common_batch(q, k, v), q.shape[-2:], v.shape[-2:]
    masking = _masking(mask, scores := (*batch, queries, keys + spare))
    scale = real(width**-0.5 if scale is None else scale, "scale")
    precision = tiling.precision_for(Precision.F32, q.dtype, k.dtype, v.dtype)
    key = f"attention {math.prod(batch)} {queries} {keys} {width} {columns} {masking} {precision}"
    share = 1 if p.general else min(queries, math.prod(batch) * queries // tiling.units(p.info))
    chosen = variant or p.choose(key, _variants(share, width, columns, precision, p.info))
    cut = chosen.tiling
    turns = ceil_div(keys, cut.depth) * (rounded_up(width, chosen.width) + cut.depth) // 3
    if turns > (p.info.max_loop_iterations or turns):
        raise LimitError(
            f"{keys} keys of width {width} take {turns} iterations; {p.info.name} ends loops "
            f"after {p.info.max_loop_iterations}"
        )
    kernel = load(
        "attention" if width <= chosen.width else "attention_wide",
        specialize=not p.general and math.prod(batch) * queries * keys >= _WORTH_A_COMPILE,
        precision=precision,
        width=chosen.width,
        masking=masking,
        plain=mask is None and scale > 0,
        rough=precision is Precision.F32_F16,
        **cut.constants,
    )
    src, other, values = (as_matrices(p, each, (*batch, *each.shape[-2:])) for each in (q, k, v))
    given = as_matrices(p, mask, scores) if mask else src
    grid = (
        ceil_div(queries, cut.rows) * cut.threads,
        ceil_div(columns, cut.columns),
        math.prod(batch),
    )
    args = {"keys": other, "values": values, "mask": given, "scale": scale}

    def write(sums: Value) -> None:
        p.launch(kernel, src, as_matrices(p, sums, sums.shape), grid=grid, group=cut.group, **args)

    result = result_like(q.descriptor, p.info, (*batch, queries, columns), float_dtype(q.dtype))
    return through_dense(p, result, write)


def with_wide_mask(
    p: Planner, q: Value, k: Value, v: Value, mask: Value | None, scale: float
) -> Value:
    """`attention`, with a mask whose rows may go on beyond the keys."""
    return attention(p, q, k, v, mask, scale, None, mask.shape[-1] - k.shape[-2] if mask else 0)
