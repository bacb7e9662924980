"""Moving bytes: to and from the host, between resources, and clearing."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from tensel import DeviceError
from tensel.model import Allocation
from tensel.plugins import Bytes, Download
from tensel_webgpu import native
from tensel_webgpu.native import Handle, checked, ffi, lib
from tensel_webgpu.queue import Submitter, carry_writes
from tensel_webgpu.resources import GpuResource

_PIECE_BYTES = 8 << 20
"""The most that is staged at once, so that a large transfer needs no second copy of it all."""

_HELD_BYTES = 1 << 20
"""The largest upload that waits for the next submission, which costs more than it does."""

_ROW_ALIGNMENT = 256


class _Piece(NamedTuple):
    """Rows of a resource, which are `pitch` bytes apart in staging. A buffer's piece is one row."""

    start: int
    rows: int
    row_bytes: int
    pitch: int
    origin: tuple[int, int, int] = (0, 0, 0)
    extent: tuple[int, int, int] = (1, 1, 1)

    def within(self, data: Bytes) -> Bytes:
        """Its rows in the host's array."""
        return data[self.start : self.start + self.rows * self.row_bytes].reshape(self.rows, -1)


def _pieces(allocation: Allocation) -> Iterator[_Piece]:
    if not allocation.format:
        for start in range(0, allocation.nbytes, _PIECE_BYTES):
            size = min(_PIECE_BYTES, allocation.nbytes - start)
            yield _Piece(start, 1, size, -(-size // 4) * 4)
        return
    width, height, depth = allocation.extent
    row_bytes = width * allocation.format.nbytes
    pitch = -(-row_bytes // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    rows = _PIECE_BYTES // pitch
    layers = max(1, rows // height)
    for z in range(0, depth, layers):
        for y in range(0, height, rows):
            extent = width, min(rows, height - y), min(layers, depth - z)
            start = (z * height + y) * row_bytes
            yield _Piece(start, extent[1] * extent[2], row_bytes, pitch, (0, y, z), extent)


def _in_texture(texture: GpuResource, origin: tuple[int, int, int] = (0, 0, 0)) -> Handle:
    return ffi.new("WGPUTexelCopyTextureInfo *", (native.handle(texture.native), 0, origin))


def _in_buffer(buffer: Any, piece: _Piece) -> Handle:
    layout = 0, piece.pitch, piece.extent[1]
    return ffi.new("WGPUTexelCopyBufferInfo *", (layout, native.handle(buffer)))


def _extent(extent: tuple[int, int, int]) -> Handle:
    return ffi.new("WGPUExtent3D *", extent)


def encode_copy(source: GpuResource, destination: GpuResource, encoder: Handle) -> None:
    """Copy all of one resource to another."""
    if source.allocation.format:
        extent = _extent(source.allocation.extent)
        lib.wgpuCommandEncoderCopyTextureToTexture(
            encoder, _in_texture(source), _in_texture(destination), extent
        )
    else:
        first, second = source.entry, destination.entry
        size = min(first["size"], second["size"])
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            encoder, first["buffer"], 0, second["buffer"], 0, size
        )


class _Stage:
    """A buffer for the host to read, and the status of its mapping once that is known."""

    def __init__(self, device: Any, size: int) -> None:
        self.device = native.handle(device)
        self.buffer = device.create_buffer(
            size=1 << (size - 1).bit_length(), usage="MAP_READ|COPY_DST"
        )
        self.handle, self.status = native.handle(self.buffer), deque[int](maxlen=1)
        self.on_mapped = native.callback_info(device, "BufferMap", self.status.append)


@attrs.frozen
class _Mapping(Download):
    stage: _Stage
    piece: _Piece
    spare: deque[_Stage]

    def poll(self) -> bool:
        if not self.stage.status:
            lib.wgpuDevicePoll(self.stage.device, False, ffi.NULL)
        return bool(self.stage.status)

    def finish(self, out: Bytes) -> None:
        stage, piece = self.stage, self.piece
        if stage.status.pop() != lib.WGPUMapAsyncStatus_Success:
            raise DeviceError("wgpu cannot read the device's memory; the device may be lost")
        size = piece.rows * piece.pitch
        mapped = ffi.buffer(lib.wgpuBufferGetConstMappedRange(stage.handle, 0, size), size)
        rows = np.frombuffer(mapped, np.uint8).reshape(piece.rows, piece.pitch)
        piece.within(out)[...] = rows[:, : piece.row_bytes]
        lib.wgpuBufferUnmap(stage.handle)
        self.spare.append(stage)


class Mover:
    """Transfers that need staging memory."""

    def __init__(self, queue: Submitter) -> None:
        self._queue = queue
        self._device = queue.device
        # One for each thread that has waited at the same time.
        self._spare: deque[_Stage] = deque()

    @functools.cached_property
    def _zeros(self) -> Any:
        return self._device.create_buffer(size=_PIECE_BYTES, usage="COPY_SRC")

    def encode_clear(self, resource: GpuResource, encoder: Handle) -> None:
        """Set all of a resource to zero."""
        if not resource.allocation.format:
            entry = resource.entry
            lib.wgpuCommandEncoderClearBuffer(encoder, entry["buffer"], 0, entry["size"])
            return
        # Clearing a texture is an extension, which the user's device may lack.
        for piece in _pieces(resource.allocation):
            source, target = _in_buffer(self._zeros, piece), _in_texture(resource, piece.origin)
            lib.wgpuCommandEncoderCopyBufferToTexture(
                encoder, source, target, _extent(piece.extent)
            )

    def upload(self, resource: GpuResource, data: Bytes) -> None:
        """Replace the contents."""
        # wgpu runs its queue's writes before the commands of the same submission.
        self._queue.flush()
        for piece in _pieces(resource.allocation):
            self._write(resource, piece, piece.within(data))
            if piece.start:
                self._queue.wait()
            if resource.allocation.nbytes > _HELD_BYTES:
                self._queue.submit()
            else:
                self._queue.add(carry_writes)

    def _write(self, resource: GpuResource, piece: _Piece, rows: Bytes) -> None:
        queue = native.handle(self._device.queue)
        if resource.allocation.format:
            target, extent = _in_texture(resource, piece.origin), _extent(piece.extent)
            layout = ffi.new("WGPUTexelCopyBufferLayout *", (0, piece.row_bytes, piece.extent[1]))
            data = ffi.from_buffer(rows)
            checked.wgpuQueueWriteTexture(queue, target, data, rows.size, layout, extent)
        else:
            words = rows if piece.pitch == rows.size else rows.tobytes().ljust(piece.pitch, b"\0")
            buffer, data = resource.entry["buffer"], ffi.from_buffer(words)
            checked.wgpuQueueWriteBuffer(queue, buffer, piece.start, data, piece.pitch)

    def download(self, resource: GpuResource, out: Bytes) -> None:
        """Fill `out` with the contents."""
        for piece in _pieces(resource.allocation):
            begun = self._begin_read(resource, piece)
            self._queue.wait()
            while not begun.poll():  # A thread of the user's may have polled, and be calling back.
                self._queue.wait()
            begun.finish(out)

    def download_soon(self, resource: GpuResource) -> Download | None:
        """Begin to read a resource, if it is one piece."""
        first, *more = itertools.islice(_pieces(resource.allocation), 2)
        return None if more else self._begin_read(resource, first)

    def _begin_read(self, resource: GpuResource, piece: _Piece) -> Download:
        size = piece.rows * piece.pitch
        # Taken, so that an interrupted download leaves no mapped buffer for the next to submit.
        stage = self._spare.pop() if self._spare else None
        if stage is None or stage.buffer.size < size:
            stage = _Stage(self._device, size)
        self._queue.add(functools.partial(_encode_read, resource, piece, stage.buffer))
        self._queue.flush_to_wait()
        lib.wgpuBufferMapAsync(stage.handle, lib.WGPUMapMode_Read, 0, size, stage.on_mapped)
        return _Mapping(stage, piece, self._spare)


def _encode_read(resource: GpuResource, piece: _Piece, staging: Any, encoder: Handle) -> None:
    if resource.allocation.format:
        source, target = _in_texture(resource, piece.origin), _in_buffer(staging, piece)
        lib.wgpuCommandEncoderCopyTextureToBuffer(encoder, source, target, _extent(piece.extent))
    else:
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            encoder, resource.entry["buffer"], piece.start, native.handle(staging), 0, piece.pitch
        )
