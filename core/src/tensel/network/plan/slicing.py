"""Lays the tensors between convolutions out in slices, which plain arithmetic reads the fastest."""

from collections.abc import Sequence
from typing import Any

import attrs

from tensel.network.plan.places import Location, MemoryBlock
from tensel.network.plan.schedule import CustomTask, Task
from tensel.ops.plan import windows
from tensel.ops.plan.conv import layers


def in_slices(
    tasks: Sequence[Task | CustomTask], outside: Sequence[MemoryBlock]
) -> list[Task | CustomTask]:
    """The same, with each block `by_slices` that is one image, and that only such layers touch."""
    dense, shapes = set(outside), dict[MemoryBlock, tuple[int, ...]]()
    for task in tasks:
        for place in *task.read, *task.written:
            alike = shapes.setdefault(place.block, place.shape) == place.shape
            if not (alike and _is_a_whole_image(place) and _likes_slices(task)):
                dense.add(place.block)

    def laid(place: Any) -> Any:
        return attrs.evolve(place, by_slices=True) if place and place.block not in dense else place

    return [
        attrs.evolve(
            task,
            operands=list(map(laid, task.operands)),
            out=laid(task.out),
            tensors={name: laid(each) for name, each in task.tensors.items()},
        )
        if isinstance(task, Task) and _likes_slices(task)
        else task
        for task in tasks
    ]


def _is_a_whole_image(place: Location) -> bool:
    """In whole slices too, so that it takes the same memory either way."""
    shape, block = place.shape, place.block
    whole = attrs.evolve(Location.new(shape, block.dtype), block=block)
    return len(shape) == 4 and shape[3] % 4 == 0 and place.size == block.count and place == whole


def _likes_slices(task: Task | CustomTask) -> bool:
    """Whether it is a pool, or a convolution without groups."""
    if isinstance(task, CustomTask):
        return False
    x, *rest = task.read
    return task.op is windows.pool or (task.op is layers.conv2d and x.shape[3] == rest[0].shape[3])
