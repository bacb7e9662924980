"""`Outputs`: where a model's own graph leaves its results."""

from collections.abc import Sequence

import attrs

from tensel.model import DType, TensorDescriptor
from tensel.model.host import Array
from tensel.ops.plan.descriptors import rounded_up
from tensel.runtime import Device, Tensor

_ALIGNMENT, _MOST_SHARED_BYTES = 256, 4 << 20


class Outputs:
    """Small ones share a buffer, since each download costs a wait for the device.

    Args:
        wanted: For each, a contiguous descriptor, and whether a launch reads it, which would then
            have to be kept from writing its neighbours.
    """

    def __init__(self, device: Device, wanted: Sequence[tuple[TensorDescriptor, bool]]) -> None:
        self._starts, end = dict[int, int](), 0
        for at, (each, is_read) in enumerate(wanted if len(wanted) > 1 else ()):
            if not is_read and end + each.nbytes <= _MOST_SHARED_BYTES:
                self._starts[at], end = end, end + rounded_up(each.nbytes, _ALIGNMENT)
        self._shared = device.empty(end // 4, DType.UINT32, storage="dense_buffer") if end else None
        self.tensors = [
            Tensor(device, attrs.evolve(each, offset=self._starts[at]), self._shared.memory)
            if self._shared is not None and at in self._starts
            else Tensor(device, each)
            for at, (each, _) in enumerate(wanted)
        ]

    def numpy(self) -> list[Array]:
        """The values of each, flat or in its shape."""
        words = None if self._shared is None else self._shared.numpy()
        return [
            words[self._starts[at] // 4 :].view(each.dtype.numpy)[: each.size].copy()
            if words is not None and at in self._starts
            else each.numpy()
            for at, each in enumerate(self.tensors)
        ]
