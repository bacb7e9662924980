"""Softmax and layer norm: one kernel for lines that a work group can hold, else reductions."""

import math
from typing import Any

from tensel.compile.recipe import as_fragments
from tensel.errors import ArgumentError
from tensel.model import DeviceInfo, DType, Storage, TensorDescriptor
from tensel.model.limits import MAX_SIZE
from tensel.ops.plan.arguments import AXIS_NAMES, CHANNELS_LAST, axis_of, real
from tensel.ops.plan.binary import binary, with_number
from tensel.ops.plan.descriptors import around, ceil_div, float_dtype, is_contiguous, result_like
from tensel.ops.plan.kernels import is_large, load
from tensel.ops.plan.planner import Epilogue, Planner, Value
from tensel.ops.plan.pointwise import copy, renamed, through_dense
from tensel.ops.plan.reductions import reduce
from tensel.ops.plan.tiling import most_threads
from tensel.ops.plan.unary import as_dtype, unary

_GROUP = 128
_MOST_HELD = 16
"""Slices that a thread can keep in registers."""

_HELD, _SCATTERED = 4, 16
"""What it takes as long as its team can grow; the usual team for a scattered line."""

_EXP = Epilogue(as_fragments("out_value = exp(in_value);"))
_RSQRT = Epilogue(as_fragments("out_value = rsqrt(in_value);"))


def _as_lines(tensor: TensorDescriptor, axis: int) -> TensorDescriptor:
    """A contiguous tensor with the axes before and after one merged, so that slices are whole."""
    return around(tensor, axis, "hwc" if math.prod(tensor.shape[axis + 1 :]) > 1 else "wch")


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


def _teams(length: int, adjacent: bool, dtype: DType, info: DeviceInfo) -> list[tuple[int, int]]:
    """The threads of a team and of its group, the likeliest first.

    A larger team holds less of a line in each thread, and takes more turns to fold it. If a line
    is not contiguous, it is a group's teams that must read enough of memory side by side.
    """
    most, least = (
        1 << most_threads(info, 4 * _GROUP).bit_length() - 1,
        _power_of_two(length / _MOST_HELD),
    )
    scattered = max(least, _SCATTERED, min(2 * least, 2 * _SCATTERED))
    if dtype is DType.FLOAT16 and info.matrix_threads:  # It is fewer turns that count there.
        scattered = max(least, _SCATTERED)
    usual = min(_power_of_two(length / _HELD), _GROUP if adjacent else scattered)
    teams = [n for n in (usual, usual // 2, 2 * usual) if least <= n <= _GROUP]
    wide = [(n, max(_GROUP, min(each * n, most))) for each in (16, 8) for n in teams]
    return list(dict.fromkeys((n, _GROUP) for n in teams) if adjacent else dict.fromkeys(wide))


def _by_teams(
    p: Planner, name: str, x: Value, dst: Value, axis: int, args: dict[str, Any], **constants: Any
) -> Value | None:
    """A launch of a kernel on `common/lines.tsl`, unless the lines are too long for one."""
    ends, letter = [x, dst], x.axes[axis]
    merges = all(is_contiguous(each.descriptor) for each in ends) and math.prod(x.shape) <= MAX_SIZE
    if merges and not p.then:
        ends = [each.seen_as(_as_lines(each.descriptor, axis)) for each in ends]
        letter = ends[0].axes[1]
    src = ends[0].descriptor
    sizes = {a: src.sizes["slices" if a == "c" else name] for a, name in AXIS_NAMES.items()}
    dense, length, large = (
        src.storage is Storage.DENSE_BUFFER,
        sizes[letter],
        is_large(src) and not p.general,
    )
    if length > _GROUP * _MOST_HELD:
        return None
    order = "cwhdb" if dense else "bwhdc"
    adjacent = all(sizes[faster] == 1 for faster in order.partition(letter)[0])
    team, threads = min(_power_of_two(length / (_HELD if adjacent else _MOST_HELD)), _GROUP), _GROUP
    if specialize := large and p.info.kind == "gpu":
        key = f"{name} {src.fingerprint} {ends[1].descriptor.fingerprint} {letter}"
        team, threads = p.choose(key, _teams(length, adjacent, src.dtype, p.info))
    kernel = load(
        name,
        bounds="unchecked",
        specialize=specialize,
        axis=AXIS_NAMES[letter],
        group=threads,
        team=team,
        held=ceil_div(length, team) if large else _power_of_two(length / team),
        dense=dense,
        adjacent=adjacent and team > 1,
        **constants,
    )
    lines = math.prod(sizes.values()) // length
    grid, group = (lines * team, 1, 1), (threads, 1, 1)
    return p.launch(kernel, ends[0], ends[1], p.then, grid=grid, group=group, lines=lines, **args)


def _floats_like(p: Planner, x: Value) -> Value:
    return Value(
        x.descriptor.in_storage(Storage.BUFFER, DType.FLOAT32).with_fastest_storage(p.info)
    )


def softmax(p: Planner, x: Value, axis: Any) -> Value:
    """exp(x), divided by its sum along an axis."""
    axis = axis_of(axis, len(x.shape))
    dst = p.output(result_like(x.descriptor, p.info, dtype=float_dtype(x.dtype)), in_place=True)
    if written := _by_teams(p, "softmax", x, dst, axis, {}):
        return written
    x, powers = x if x.dtype.is_float else as_dtype(p, x, DType.FLOAT32), _floats_like(p, x)
    binary(p.within(powers, _EXP), x, reduce(p.within(), x, "max", axis, True), "sub")
    return binary(
        p.within(dst, p.then), powers, reduce(p.within(), powers, "sum", axis, True), "div"
    )


def layer_norm(p: Planner, x: Value, weight: Value | None, bias: Value | None, eps: Any) -> Value:
    """(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis."""
    axis, eps = axis_of(-1, len(x.shape)), real(eps, "eps")
    if eps < 0:
        raise ArgumentError(f"`eps` must not be negative, got {eps}")
    for name, each in ("weight", weight), ("bias", bias):
        if each and each.shape != x.shape[-1:]:
            raise ArgumentError(f"`{name}` must have shape {x.shape[-1:]}, got {each.shape}")
    result = result_like(x.descriptor, p.info, dtype=float_dtype(x.dtype))
    weight, bias = (each and renamed(p, each, "c") for each in (weight, bias))

    def along_channels(p: Planner, x: Value, dst: Value) -> Value:
        args = {"weight": weight or x, "bias": bias or x, "eps": eps}
        rough = dst.dtype is DType.FLOAT16 and x.dtype is DType.FLOAT16
        switches = {"weighted": bool(weight), "biased": bool(bias), "rough": rough}
        written = _by_teams(p, "layer_norm", x, dst, axis, args, **switches)
        return written or _long_norm(p, x, dst, weight, bias, eps)

    if x.axes.endswith("c"):
        return along_channels(p, x, p.output(result))
    axes = CHANNELS_LAST[len(x.shape)]
    return through_dense(
        p, result, lambda dst: along_channels(p.within(), *(renamed(p, v, axes) for v in (x, dst)))
    )


def _long_norm(
    p: Planner, x: Value, dst: Value, weight: Value | None, bias: Value | None, eps: float
) -> Value:
    part, x = p.within(), copy(p, x, _floats_like(p, x))
    x = binary(part, x, reduce(part, x, "mean", -1, True), "sub")
    variance = reduce(part, unary(part, x, "square"), "mean", -1, True)
    scale = with_number(p.within(None, _RSQRT), variance, "add", "f", False, eps)
    *steps, last = [(v, f) for v, f in ((scale, "mul"), (weight, "mul"), (bias, "add")) if v]
    for step in steps:
        x = binary(part, x, *step)
    return binary(p.within(dst, p.then), x, *last)
