"""Gives intermediate tensors shared buffers, by the tasks between which they are live."""

import heapq
import random
from collections.abc import Mapping, Sequence

import attrs

from tensel.compile import cache
from tensel.network.plan.places import MemoryBlock
from tensel.network.plan.schedule import Schedule
from tensel.ops.plan.descriptors import rounded_up

_ALIGNMENT = 256
_SHARED_BYTES = 128 << 20
"""What every device can bind. Only a single block makes a buffer larger."""

_SMALL = 32
"""A block is small if so many of it would fit in the least memory."""

_GOOD_ENOUGH, _MOST_PLACINGS = 1.25, 10_000
"""The search ends at so many times the least memory, or after placing so many blocks."""

_Placing = tuple[list[int], dict[MemoryBlock, tuple[int, int]]]
"""The `buffers` and the `homes` of a plan."""


@attrs.frozen
class MemoryPlan:
    """No task writes a buffer that it reads: WebGPU forbids it, and compilers gain from it.

    Attributes:
        buffers: The size of each.
        homes: For each block, its buffer and its first byte there.
        least: The most bytes that are live at once, which no plan can go below.
    """

    buffers: list[int]
    homes: dict[MemoryBlock, tuple[int, int]]
    least: int


def plan_memory(schedule: Schedule) -> MemoryPlan:
    """What the search finds, which is kept on disk."""
    spans, apart = _lifetimes(schedule)
    sizes = {block: rounded_up(block.nbytes, _ALIGNMENT) for block in spans}
    beside, least = _overlaps(spans, sizes)
    numbers = {block: at for at, block in enumerate(spans)}
    problem = [(sizes[b], spans[b], sorted(map(numbers.__getitem__, apart[b]))) for b in spans]

    def search() -> list[Sequence[int]]:
        buffers, homes = _search(sizes, beside, apart, least)
        return [buffers, *map(homes.__getitem__, spans)]

    key = cache.key(cache.code_key("tensel"), problem)
    buffers, *homes = cache.remembered("placings", key, list[list[int]], search)
    places = {block: (at, start) for block, (at, start) in zip(spans, homes, strict=True)}
    return MemoryPlan(list(buffers), places, least)


def _search(
    sizes: Mapping[MemoryBlock, int],
    beside: Mapping[MemoryBlock, Sequence[MemoryBlock]],
    apart: Mapping[MemoryBlock, set[MemoryBlock]],
    least: int,
) -> _Placing:
    """The best of some greedy plans, which take the large blocks first, but in varied orders."""
    rng, found = random.Random(0), []
    for attempt in range(1 + min(_MOST_PLACINGS // (1 + len(sizes)), 4 * len(sizes))):
        # Small blocks that keep the order of their tasks take turns in the large ones' buffers.
        small = least // _SMALL * (attempt % 2)
        ranks = {
            b: n * (n > small) * (1 + attempt // 2 % 4 * rng.random()) for b, n in sizes.items()
        }
        found.append(_place(sorted(sizes, key=lambda each: -ranks[each]), sizes, beside, apart))
        if sum(found[-1][0]) <= _GOOD_ENOUGH * least:
            break
    return min(found, key=lambda each: sum(each[0]))


def _place(
    order: Sequence[MemoryBlock],
    sizes: Mapping[MemoryBlock, int],
    beside: Mapping[MemoryBlock, Sequence[MemoryBlock]],
    apart: Mapping[MemoryBlock, set[MemoryBlock]],
) -> _Placing:
    """Each block goes where memory grows least. Kernels share programs best at an offset of 0."""
    buffers, homes = list[int](), dict[MemoryBlock, tuple[int, int]]()
    for block in order:
        size, starts = sizes[block], [0] * len(buffers)
        for (at, start), taken in sorted((homes[b], sizes[b]) for b in beside[block] if b in homes):
            if start < starts[at] + size:
                starts[at] = max(starts[at], start + taken)
        barred = {homes[each][0] for each in apart[block] if each in homes}
        choices = [
            (max(start + size - buffers[at], 0), start, at)
            for at, start in enumerate(starts)
            if at not in barred and start + size <= max(buffers[at], _SHARED_BYTES)
        ]
        growth, start, at = min(choices, default=(size, 0, len(buffers)))
        buffers[at : at + 1] = [sum(buffers[at : at + 1]) + growth]
        homes[block] = at, start
    return buffers, homes


def _overlaps(
    spans: Mapping[MemoryBlock, tuple[int, int]], sizes: Mapping[MemoryBlock, int]
) -> tuple[dict[MemoryBlock, list[MemoryBlock]], int]:
    """For each block those that are live with it, and the most bytes that are live at once."""
    beside, live, most = (
        dict[MemoryBlock, list[MemoryBlock]](),
        list[tuple[int, int, MemoryBlock]](),
        0,
    )
    for number, (block, (first, last)) in enumerate(spans.items()):
        while live and live[0][0] < first:
            heapq.heappop(live)
        beside[block] = [other for *_, other in live]
        for other in beside[block]:
            beside[other].append(block)
        heapq.heappush(live, (last, number, block))
        most = max(most, sum(sizes[other] for *_, other in live))
    return beside, most


def _lifetimes(
    schedule: Schedule,
) -> tuple[dict[MemoryBlock, tuple[int, int]], dict[MemoryBlock, set[MemoryBlock]]]:
    """Each block's first and last task, and the blocks that it must not share a buffer with."""
    ports = {place.block for place in (*schedule.inputs, *schedule.outputs)}
    outside = ports.union(schedule.constants, schedule.states)
    spans, apart = dict[MemoryBlock, tuple[int, int]](), dict[MemoryBlock, set[MemoryBlock]]()
    for at, task in enumerate(schedule.tasks):
        written, read = (
            [each.block for each in places if each.block not in outside]
            for places in (task.written, task.read)
        )
        for blocks, others in (written, read), (read, written):
            for block in blocks:
                spans[block] = spans.get(block, (at,))[0], at
                apart.setdefault(block, set()).update(others)
    return spans, apart
