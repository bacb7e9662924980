"""Tensors that are made from another's values, such as repacked weights, and kept up to date."""

import functools
from collections.abc import Callable, Hashable

from tensel.model import TensorDescriptor
from tensel.runtime.device import Tensor
from tensel.runtime.memory.heap import Guest

_NEVER = -1
"""The version of one that has not been made yet."""


def derived(
    source: Tensor,
    key: Hashable,
    result: TensorDescriptor,
    make: Callable[[Tensor, Tensor], object],
) -> Tensor:
    """The tensor that `make` fills from `source`, made again only once that has been written.

    It stays in one place, since graphs are bound to it. A graph that writes the source makes it
    itself; any other calls this once it is recorded, and before each replay.
    """
    memory, queue = source.memory, source.engine.queue
    if type(memory) is Guest and memory.passing:
        make(source, once := Tensor(source.device, result))
        return once
    with queue.lock:
        if key not in memory.derived:
            with queue.recording(None):
                memory.derived[key] = _NEVER, Tensor(source.device, result)
        entry: tuple[int, Tensor] = memory.derived[key]
        version, made = entry
        if recorder := queue.recorder:
            if recorder.writes(memory):
                make(source, made)
                return made
            update = functools.partial(derived, source, key, result, make)
            if not memory.constant or memory.exposed or queue.driver.is_captured():
                recorder.prerequisites[memory, key] = update
            # To make it now would be to wait for its program, while others could be lowered.
            recorder.postponed[memory, key] = update
            return made
        # Another library's graph must make it at each replay. The source is exposed from then on.
        if version != memory.version or memory.exposed or queue.driver.is_captured():
            with queue.recording(None):
                version = memory.version
                make(source, made)
                memory.derived[key] = version, made
    return made
