"""`Location`: where a tensor's values lie, so that reshapes, slices and transposes cost nothing."""

import functools
import math
from collections.abc import Sequence
from typing import Self

import attrs

from tensel.model import DType, Storage, TensorDescriptor
from tensel.model.shapes import contiguous_strides
from tensel.network.graph import MOST_AXES
from tensel.ops.plan.arguments import CHANNELS_LAST


@attrs.frozen(eq=False)
class MemoryBlock:
    """Memory for so many values."""

    count: int
    dtype: DType

    @property
    def nbytes(self) -> int:
        """Its size."""
        return self.count * self.dtype.itemsize


@attrs.frozen
class Location:
    """Values in a block. The offset and the strides count values; an axis of size 1 has none.

    Attributes:
        by_slices: Whether it is all of the block, which lies as `Storage.BUFFER` says.
    """

    block: MemoryBlock
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    by_slices: bool = False

    @classmethod
    def new(cls, shape: tuple[int, ...], dtype: DType) -> Self:
        """All of a new block, in C order."""
        whole = cls(MemoryBlock(math.prod(shape), dtype), shape, ())
        return whole.with_axes(list(zip(shape, contiguous_strides(shape, 1), strict=True)))

    @property
    def size(self) -> int:
        """The count of its values."""
        return math.prod(self.shape)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The size and the stride of each."""
        return list(zip(self.shape, self.strides, strict=True))

    def with_axes(self, axes: Sequence[tuple[int, int]], shift: int = 0) -> Self:
        """Other axes, from a first value that is `shift` further on."""
        strides = tuple(stride * (size > 1) for size, stride in axes)
        return type(self)(self.block, tuple(n for n, _ in axes), strides, self.offset + shift)

    def transposed(self, order: Sequence[int]) -> Self:
        """Its axes in another order."""
        return self.with_axes([self.axes[axis] for axis in order])

    def sliced(self, ranges: Sequence[range]) -> Self:
        """A range along each axis."""
        pairs = list(zip(ranges, self.strides, strict=True))
        shift = sum(each.start * stride for each, stride in pairs)
        return self.with_axes([(len(each), each.step * stride) for each, stride in pairs], shift)

    def broadcast(self, shape: tuple[int, ...]) -> Self:
        """Repeated along new axes, and along those of size 1."""
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return self.with_axes(list(zip(shape, strides, strict=True)))

    def reshaped(self, shape: tuple[int, ...]) -> Self | None:
        """The same values in C order, if they lie so that strides can say that."""
        runs, left, stride = merged([self])[0].axes, 1, 0
        axes: list[tuple[int, int]] = []
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            axes.append((size, stride))
            left, stride = left // size, stride * size
        return self.with_axes(axes[::-1])

    def descriptor(self, first_byte: int) -> TensorDescriptor:
        """For a block that begins there in its buffer."""
        dtype = self.block.dtype
        if self.by_slices:
            return TensorDescriptor(self.shape, dtype, offset=first_byte)
        return _descriptor(
            self.shape, self.strides, dtype, first_byte + self.offset * dtype.itemsize
        )


@functools.lru_cache(1024)
def _descriptor(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType, offset: int
) -> TensorDescriptor:
    """Layers that repeat use the same few, which are slow to make."""
    steps = zip(shape, strides, contiguous_strides(shape, dtype.itemsize), strict=True)
    return TensorDescriptor(
        shape,
        dtype,
        axes=CHANNELS_LAST[min(len(shape), MOST_AXES)],
        storage=Storage.DENSE_BUFFER,
        offset=offset,
        strides=[step * dtype.itemsize if n > 1 else usual for n, step, usual in steps],
    )


def merged(places: Sequence[Location]) -> list[Location]:
    """Places of one shape, in as few axes as they can all be given."""
    runs: list[tuple[int, tuple[int, ...]]] = []
    for size, *strides in zip(places[0].shape, *(each.strides for each in places), strict=True):
        if size > 1:
            continues = bool(runs) and runs[-1][1] == tuple(size * each for each in strides)
            runs.append((size * runs.pop()[0] if continues else size, tuple(strides)))
    return [
        place.with_axes([(size, strides[at]) for size, strides in runs])
        for at, place in enumerate(places)
    ]
