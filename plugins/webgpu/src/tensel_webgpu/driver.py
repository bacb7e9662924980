"""One open `GPUDevice`."""

import functools
from collections.abc import Sequence
from typing import Any

from tensel import LimitError
from tensel.emit import Manifest
from tensel.model import Allocation
from tensel.plugins import Bytes, Command, Download, Driver, Program, Signal, Wrapped
from tensel_webgpu import adapters, native, resources
from tensel_webgpu.buffer_copy import BufferCopy
from tensel_webgpu.printer import WgslPrinter
from tensel_webgpu.program import WebGpuProgram
from tensel_webgpu.queue import STEP_LOAD, Submitter
from tensel_webgpu.resources import GpuResource
from tensel_webgpu.timer import Timer
from tensel_webgpu.transfers import Mover, encode_copy


class WebGpuDriver(Driver[GpuResource]):
    """Runs kernels on our own device or, submitting at once, on an adopted one."""

    printer = WgslPrinter
    compiles_in_threads = True

    @native.translated_errors()
    def __init__(self, device: Any, index: int, *, adopted: bool) -> None:
        native.require_alive(device)
        self.native = device
        self.info = adapters.describe_device(device, index)
        self._queue = Submitter(device, eager=adopted)
        self._transfers = Mover(self._queue)
        timed = "timestamp-query" in device.features
        self._timer = Timer(self._queue, self._transfers) if timed else None

    def allocate(self, allocation: Allocation) -> GpuResource:
        self._queue.reclaim()
        try:
            return self._create(allocation)
        except LimitError:
            # Submitted work holds on to freed memory until it is done.
            self._queue.wait()
            return self._create(allocation)

    @native.translated_errors()
    def _create(self, allocation: Allocation) -> GpuResource:
        return resources.create(self.native, allocation, self.info)

    def free(self, resource: GpuResource) -> None:
        self._queue.retire(resource)

    @native.translated_errors()
    def wrap(self, native: object) -> Wrapped[GpuResource]:
        return Wrapped(resources.wrap(self.native, native, self.info))

    @native.translated_errors()
    def upload(self, resource: GpuResource, data: Bytes) -> None:
        self._transfers.upload(resource, data)

    @native.translated_errors()
    def download(self, resource: GpuResource, out: Bytes) -> None:
        self._transfers.download(resource, out)

    @native.translated_errors()
    def download_soon(self, resource: GpuResource) -> Download | None:
        return self._transfers.download_soon(resource)

    @functools.cached_property
    def _copy_buffer(self) -> BufferCopy:
        return BufferCopy(self._queue)

    def copy(self, source: GpuResource, destination: GpuResource) -> None:
        if source.probe and not source.allocation.format:
            self._copy_buffer(source, destination)
            return
        if source.probe:
            source.require_plain_format()
            source.require("COPY_SRC", "it is copied before a launch reads and writes it")
        step = functools.partial(encode_copy, source, destination)
        self._queue.add(step, STEP_LOAD, [source] if source.probe else ())

    def clear(self, resource: GpuResource) -> None:
        self._queue.add(functools.partial(self._transfers.encode_clear, resource))

    @native.translated_errors()
    def compile(
        self, source: str, manifest: Manifest, binary: bytes | None
    ) -> Program[GpuResource]:
        return WebGpuProgram(self._queue, source, manifest)

    def batch(self, commands: Sequence[Command]) -> Command:
        return self._queue.batch(commands)

    def signal(self) -> Signal:
        return self._queue.signal()

    def share(self) -> None:
        self._queue.flush()

    def time(self, command: Command) -> float:
        if self._timer is None:
            return super().time(command)
        with native.translated_errors():
            return self._timer.time(command)

    def close(self) -> None:
        self._queue.flush()
