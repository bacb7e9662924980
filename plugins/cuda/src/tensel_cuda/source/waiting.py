"""Which kernels may start before the one before them has ended, and then wait for it themselves.

That hides part of a launch. But a load through `const __restrict__` may be moved above the wait, so
such a kernel does without, and then each of its loads must follow the stores before it.
"""

import functools

from tensel import ir
from tensel.model import DeviceInfo, ResourceKind
from tensel_cuda.source.preset import EARLY_LAUNCH

WAIT = 'asm volatile("griddepcontrol.wait;" ::: "memory");'

_MOST_STORES = 8


def waits_itself(module: ir.Module, info: DeviceInfo) -> bool:
    """Only with buffers alone: nothing promises that the wait makes textures current too."""

    @functools.cache
    def stores(function: ir.Function) -> int:
        return count(module.bodies[function])

    def count(block: ir.Block) -> int:
        total = 0
        for node in block:
            if isinstance(node, ir.If):
                total += max(count(node.then), count(node.otherwise))
            elif isinstance(node, ir.Loop):
                total += count(node.body)
            elif isinstance(node, ir.Evaluate) and isinstance(node.value, ir.Call):
                total += stores(node.value.function)
            total += isinstance(node, ir.Store)
        return total

    buffers = all(each.kind is ResourceKind.BUFFER for each in module.resources)
    suits = EARLY_LAUNCH in info.features and buffers and not module.preamble
    return suits and stores(module.entry) <= _MOST_STORES
