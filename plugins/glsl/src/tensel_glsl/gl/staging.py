"""Transfers between the host and the device, through a small persistent buffer.

On NVIDIA, GL's own transfers from ordinary memory run at a tenth of this speed.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np

from tensel.plugins import Bytes, Download
from tensel_glsl.gl.buffer_object import BufferObject
from tensel_glsl.gl.context import GlContext
from tensel_glsl.gl.sync import GlFence, SyncObject

PIECE = 16 << 20
_ALIGNMENT = 256
_THREADS, _THREADED_FROM = 8, 4 << 20
_helpers = ThreadPoolExecutor(_THREADS - 1, "tensel-copy")

Piece = tuple[Bytes, Callable[[int], object]]
"""At most `PIECE` bytes of the host, and the GPU's copy from or to an offset in the buffer."""


def _move(source: Bytes, destination: Bytes) -> None:
    """Copy on the host. One core reads what the GPU has just written at half the bus's speed."""
    size = source.size if source.size < _THREADED_FROM else -(-source.size // _THREADS)
    ours, *rest = [
        (destination[i : i + size], source[i : i + size]) for i in range(0, source.size, size)
    ]
    others = [_helpers.submit(np.copyto, *pair) for pair in rest]
    np.copyto(*ours)
    for each in others:
        each.result()


@attrs.frozen
class _Arrival(Download):
    fence: SyncObject
    buffer: BufferObject
    spare: deque[BufferObject]

    def poll(self) -> bool:
        return self.fence.done

    def finish(self, out: Bytes) -> None:
        _move(np.asarray(self.buffer.storage)[: out.size], out)
        self.spare.append(self.buffer)


class Staging:
    """Two halves, so that the host works on one while the GPU works on the other.

    Its context must be current.
    """

    def __init__(self, context: GlContext) -> None:
        self._context = context
        whole = BufferObject.create(context, 2 * PIECE, None, persistent=True, zeros=False)
        self.name, self._bytes = whole.name, np.asarray(whole.storage)
        self._half, self._used = 0, 0
        self._other_is_free: GlFence | None = None
        self._all_is_free: SyncObject | None = None
        self._spare: deque[BufferObject] = deque(maxlen=1)

    @classmethod
    def of(cls, context: GlContext) -> "Staging":
        """The context's own, made on first use."""
        if not isinstance(context.staging, cls):
            context.staging = cls(context)
        return context.staging

    def _reserve(self, size: int) -> int:
        if self._all_is_free and self._all_is_free.done:
            self._used = 0  # The host's cache still holds the start.
        self._all_is_free = None
        if self._used + size > PIECE:
            filled = GlFence(self._context)
            if self._other_is_free:
                self._other_is_free.wait()
            self._half, self._used, self._other_is_free = 1 - self._half, 0, filled
        offset = self._half * PIECE + self._used
        self._used += size + -size % _ALIGNMENT
        return offset

    def send(self, pieces: Iterable[Piece]) -> None:
        """Queue the copy of each piece to the device."""
        for data, copy in pieces:
            offset = self._reserve(data.size)
            _move(data, self._bytes[offset : offset + data.size])
            copy(offset)
            self._context.gl.check("an upload")

    def fetch(self, pieces: Iterable[Piece]) -> None:
        """Fill each piece from the device, with the next one already on its way."""
        earlier = None
        for out, copy in pieces:
            offset = self._reserve(out.size)
            copy(offset)
            self._context.gl.check("a download")
            latest = GlFence(self._context), offset, out
            if earlier:
                self._receive(*earlier)
            earlier = latest
        if earlier:
            self._receive(*earlier)

    def fetch_soon(self, name: int, offset: int, size: int, fence: type[SyncObject]) -> Download:
        """Begin to read from a buffer object, into memory that no other transfer will touch."""
        context, buffer = self._context, self._spare.pop() if self._spare else None
        if buffer is None or buffer.size < size:
            room = 1 << (size - 1).bit_length()
            buffer = BufferObject.create(context, room, None, persistent=True, zeros=False)
        context.gl.CopyNamedBufferSubData(name, buffer.name, offset, 0, size)
        context.gl.check("a download")
        self._all_is_free = fence(context)
        return _Arrival(self._all_is_free, buffer, self._spare)

    def _receive(self, arrived: GlFence, offset: int, out: Bytes) -> None:
        arrived.wait()
        _move(self._bytes[offset : offset + out.size], out)


def write_buffer(context: GlContext, name: int, offset: int, data: Bytes) -> None:
    """Write bytes into a buffer object."""
    staging, copy = Staging.of(context), context.gl.CopyNamedBufferSubData

    def piece(start: int) -> Piece:
        part = data[start : start + PIECE]
        return part, lambda at: copy(staging.name, name, at, offset + start, part.size)

    staging.send(map(piece, range(0, data.size, PIECE)))


def read_buffer(context: GlContext, name: int, offset: int, out: Bytes) -> None:
    """Read bytes from a buffer object."""
    staging, copy = Staging.of(context), context.gl.CopyNamedBufferSubData

    def piece(start: int) -> Piece:
        part = out[start : start + PIECE]
        return part, lambda at: copy(name, staging.name, offset + start, at, part.size)

    staging.fetch(map(piece, range(0, out.size, PIECE)))
