"""Chooses how to run a convolution, from its sizes and the device's.

The tiles, thresholds and costs were fitted to measurements on an H100, through all three APIs.
"""

import itertools
import math
from collections.abc import Iterator

from tensel.errors import LimitError
from tensel.model import DeviceInfo, DType, Quirk, Storage
from tensel.ops.plan import estimates
from tensel.ops.plan.conv import tiled
from tensel.ops.plan.conv.geometry import Problem
from tensel.ops.plan.conv.launches import LONGEST_RUN, Column, Direct, Staged
from tensel.ops.plan.conv.tiled import Tiled
from tensel.ops.plan.conv.winograd import PLANES, TILE, Winograd, planes_of, tiles_of
from tensel.ops.plan.descriptors import ceil_div, rounded_up
from tensel.ops.plan.tiling import Tiling, units, uses_unit

Variant = Direct | Staged | Winograd | Tiled

_SLICE_BYTES = 16

_WORTH_A_COMPILE = 1 << 18
"""Products of two slices, from which a GPU gets a kernel with the sizes compiled in."""

_WORTH_WINOGRAD = 1 << 25
"""The same, from which Winograd saves more than its two further launches cost."""

_WORTH_UNITS = 1 << 14
"""The same, from which tiles on matrix units are the faster."""

_WORTH_WIDE = 1 << 21
"""Slices of output, from which a depthwise thread takes two columns of halves."""

_ROOMY_BYTES, _RESIDENT_WIDE = 48 << 10, 3
"""The local memory of a GPU with registers for 64 sums a thread; such groups on each unit."""

_TRIED_DIRECTS = 6

_PLANES_BYTES = 320 << 20
"""The most for each of Winograd's two temporaries. A larger output takes several passes."""

_SMALL_TILES = (1, 1), (2, 2), (4, 1)
"""The pixels and slices that a thread of the direct kernel may have, short of a full tile."""

_THREADS = 512
"""In a group of the direct kernel: many, to hide the wait for weights that no cache holds."""

_MOST_UNROLLED_TAPS = 256

_FILLING_THREADS, _WORTH_SPLITTING = 256, 32
"""A program for any sizes splits a sum of so many steps, if a unit would have fewer threads."""


def for_convolution(problem: Problem) -> list[Variant]:
    """The variants for `conv2d` or `linear`, the likeliest first."""
    if problem.info.kind != "gpu" or problem.info.max_loop_iterations:
        return [_for_cpu(problem, few=problem.pixels <= 4)]
    directs = sorted(_directs(problem), key=lambda each: _cost(each, problem))
    if uses_unit(problem.precision, problem.info) and _suits_units(problem):
        return [*tiled.ranked(problem)[: estimates.TRIED], directs[0]]
    return [*filter(None, [_winograd(problem)]), *_staged(problem), *directs[:_TRIED_DIRECTS]]


def for_any_pixels(problem: Problem) -> Variant:
    """One of a few programs, which serve images of all sizes."""
    info = problem.info
    if info.kind != "gpu" or info.max_loop_iterations:
        return _for_cpu(problem, few=False)
    if uses_unit(problem.precision, info) and min(problem.slices, problem.steps) >= 2:
        product = Tiled(Tiling(0, 0, 0, 0)).product(problem)
        return Tiled(estimates.for_any_rows(product), specialized=False)
    branchless, tiles = (
        Quirk.SERIAL_GUARDED_READS in info.quirks,
        problem.pixels * problem.slices // 8,
    )
    if tiles >= _FILLING_THREADS * units(info) or problem.steps < _WORTH_SPLITTING:
        return Direct(4, 2, (16, 4, 1), branchless=branchless)
    splits = max(min(info.max_group_threads // 64, info.max_group_size[2], 4), 1)
    return Direct(2, 2, (8, 4, splits), branchless=branchless)


def for_depthwise(problem: Problem, *, general: bool = False) -> list[Column]:
    """The variants for `depthwise_conv2d`, the likeliest first; if `general`, for any sizes."""
    geometry = problem.geometry
    large = problem.pixels * problem.slices >= 1.5 * _FILLING_THREADS * units(problem.info)
    shares_rows = geometry.stride[1] < geometry.size[1] and geometry.dilation[1] == 1
    if problem.info.kind == "gpu" and max(geometry.size) <= LONGEST_RUN:
        if general or not large:
            return [Column(1, geometry.taps, specialized=False)]
        narrow, wide = [Column(4), Column(8), Column(2)], Column(4, columns=2, group=(32, 4, 1))
        blocks = [wide, *narrow] if _suits_two_columns(problem) else [*narrow, wide]
        blocks.append(Column(8, columns=2))
        return [*blocks * shares_rows, Column(1, geometry.taps)]
    run = _parts_of_loop(geometry.taps, _MOST_UNROLLED_TAPS, problem.info)
    return [Column(1, run, specialized=False)]


def _suits_two_columns(problem: Problem) -> bool:
    """Halves leave a fast GPU's memory idle, so what counts is to convert fewer of them."""
    halves = problem.src.dtype is DType.FLOAT16 and bool(problem.info.matrix_threads)
    return halves and problem.geometry.taps == 9 and problem.pixels * problem.slices >= _WORTH_WIDE


def _parts_of_loop(turns: int, most: int, info: DeviceInfo) -> int:
    """Into how many parts a loop must be cut, so that the driver does not end it early."""
    # Half the limit is left for the kernel's other loops, and for fused code.
    allowed = (info.max_loop_iterations or 2 * turns) // 2
    parts = 1 << (ceil_div(turns, allowed) - 1).bit_length()
    if parts > most:
        raise LimitError(
            f"each output is a sum of {turns} slices; {info.name} ends loops after "
            f"{info.max_loop_iterations} iterations, so the limit is {most * allowed}"
        )
    return parts


def _for_cpu(problem: Problem, *, few: bool) -> Direct:
    """One kernel for all sizes, since a compile takes a CPU driver longer than most launches."""
    info = problem.info
    threads = min(info.max_group_threads, info.max_group_size[2], _THREADS)
    splits = _parts_of_loop(problem.steps, threads, info)
    if splits > 1:
        return Direct(1, 1, (1, 1, splits))
    return Direct(1, 1, (1, 8, 1)) if few else Direct(4, 2, (8, 1, 1))


def _work(problem: Problem) -> int:
    return problem.pixels * problem.result.sizes["depth"] * problem.slices * problem.steps


def _suits_units(problem: Problem) -> bool:
    """Whether tiles would be more than padding."""
    sides = problem.pixels, 4 * problem.slices, 4 * problem.steps
    return min(sides) >= 8 and _work(problem) >= _WORTH_UNITS


def _winograd(problem: Problem) -> Winograd | None:
    """Only with channels enough to pay for the transforms, and tiles enough for the weights."""
    geometry, info, tiles = problem.geometry, problem.info, tiles_of(problem)
    narrow, wide = sorted((problem.src.sizes["slices"], problem.slices))
    room = min(_PLANES_BYTES, info.max_binding_bytes, info.max_allocation_bytes)
    tile_bytes = PLANES * wide * _SLICE_BYTES
    suits = (geometry.size, geometry.stride, geometry.dilation) == ((3, 3), (1, 1), (1, 1))
    pays = _work(problem) >= _WORTH_WINOGRAD and narrow >= 12 and tiles >= 64
    mostly_inside = tiles * TILE * TILE <= 1.5 * problem.pixels
    weights_fit = tile_bytes * 4 * wide <= room
    if problem.planar or not (suits and pays and mostly_inside and weights_fit):
        return None
    tiles = ceil_div(tiles, ceil_div(tiles, room // tile_bytes))
    return Winograd(_in_one_launch(planes_of(problem, tiles)), tiles)


def _in_one_launch(problem: Problem) -> Direct | Staged:
    staged = _staged(problem)
    return staged[0] if staged else min(_directs(problem), key=lambda each: _cost(each, problem))


def _staged(problem: Problem) -> list[Staged]:
    """Only where their large tiles are mostly used, and fill the device."""
    stage = next((n for n in (4, 7, 5, 3, 2) if problem.steps % n == 0), 1)
    by_steps, info = stage > 1 and _steps_are_adjacent(problem), problem.info
    usual = Staged(4, 2, 16, 8 if problem.slices > 8 else 4, stage, by_steps)
    fills = usual.groups(problem) * problem.result.sizes["depth"] >= 1.25 * units(info)
    if not (fills and problem.slices > 4 and 2 * problem.pixels > usual.span):
        return []
    wide = Staged(8, 2, 8, 16, stage, by_steps)
    if problem.planar or problem.slices < wide.block or info.max_local_bytes < _ROOMY_BYTES:
        return [usual]
    groups, wave = wide.groups(problem), _RESIDENT_WIDE * units(info)
    pays = 2 * groups <= 1.1 * usual.groups(problem) and groups >= 0.7 * rounded_up(groups, wave)
    return [wide, usual] if pays else [usual, wide]


def _steps_are_adjacent(problem: Problem) -> bool:
    src = problem.src
    channels_last = src.storage is Storage.DENSE_BUFFER and src.metrics["channels_stride"] == 1
    return channels_last and problem.geometry.taps == 1


def _directs(problem: Problem) -> Iterator[Direct]:
    info = problem.info
    specialized = _work(problem) >= _WORTH_A_COMPILE
    branchless = Quirk.SERIAL_GUARDED_READS in info.quirks
    # Half the limit, since a driver lowers it for a kernel with many registers.
    threads = min(_THREADS, info.max_group_threads // 2, info.max_group_size[0])
    tiles: tuple[tuple[int, int], ...] = _SMALL_TILES[:1]
    if specialized:
        # A filter with several taps has work enough for full tiles, which read the least.
        tiles = (*(_SMALL_TILES if problem.geometry.taps == 1 else ()), (info.accumulators // 2, 2))
    for (pixels, slices), across, down in itertools.product(
        tiles, (1, 2, 4, 8, 32, threads), (1, 2, 4, 8)
    ):
        group = across, down, min(threads // (across * down), info.max_group_size[2])
        if group[2] and pixels * math.prod(group) * _SLICE_BYTES <= info.max_local_bytes:
            yield Direct(pixels, slices, group, specialized, branchless)


def _cost(variant: Direct, problem: Problem) -> tuple[int, int]:
    """The busiest unit's time in multiply-adds, a read being 16; then all groups' traffic."""
    pixels, slices, (across, _, splits) = variant.pixels, variant.slices, variant.group
    groups = ceil_div(problem.pixels, across * pixels) * ceil_div(problem.slices, variant.block)
    waves = ceil_div(groups * problem.result.sizes["depth"], units(problem.info))
    run = variant.run(problem)
    steps = ceil_div(problem.steps // run, splits) * run
    products, reads = 16 * pixels * slices, pixels + 4 * slices
    addressing = 100 * pixels
    merging = slices * (32 * pixels + 8 * splits) if splits > 1 else 0
    time = waves * (steps * (products + 16 * reads) + addressing + merging)
    return time, groups * (across * pixels + 4 * variant.block)
