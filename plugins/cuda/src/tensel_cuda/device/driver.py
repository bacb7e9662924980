"""One open GPU."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, cast

from tensel import ArgumentError, TenselError
from tensel.emit import Manifest
from tensel.model import Allocation, DeviceInfo
from tensel.plugins import Bytes, Command, Driver, Signal, Wrapped
from tensel_cuda.arrays.libraries import DEFAULT_STREAM, DLPACK_CUDA, MET, WITH_STREAMS, library_of
from tensel_cuda.arrays.resource import CudaResource
from tensel_cuda.device import discovery, memory, nvrtc
from tensel_cuda.device.api import call, cu
from tensel_cuda.device.context import PrimaryContext
from tensel_cuda.device.graph import CudaGraph
from tensel_cuda.device.memory import Block
from tensel_cuda.device.program import BoundKernel, CudaProgram
from tensel_cuda.device.streams import Event, Streams
from tensel_cuda.source.printer import CudaPrinter

_UNORDERED = -1
"""The stream of a DLPack consumer that wants no ordering."""


class CudaDriver(Driver[CudaResource]):
    """Runs in the GPU's primary context, which is its `native`."""

    printer = CudaPrinter
    compiles_in_threads = True

    def __init__(self, info: DeviceInfo) -> None:
        self.info, self.dlpack_device = info, (DLPACK_CUDA, info.index)
        self.context = PrimaryContext(info.index)
        self.native, self.streams = self.context.handle, Streams(self.context)
        self._target = str(nvrtc.architecture(discovery.capability(info.index)))

    def allocate(self, allocation: Allocation) -> CudaResource:
        self.streams.collect()
        block = Block(self.context, allocation)
        with self.context.current():
            block.allocate()
        return block.resource()

    def free(self, resource: CudaResource) -> None:
        resource.native = resource.block = resource.capsule = None
        with contextlib.suppress(TenselError):
            self.streams.collect()

    def upload(self, resource: CudaResource, data: Bytes) -> None:
        with self.streams.at_once(resource) as stream:
            memory.copy(data, resource, stream)
            # The copy has read `data` by now, unless that is page-locked.
            call(cu.cuStreamSynchronize, stream)

    def download(self, resource: CudaResource, out: Bytes) -> None:
        self.streams.for_waiting()
        with self.streams.at_once(resource) as stream:
            memory.copy(resource, out, stream)
            call(cu.cuStreamSynchronize, stream)

    def copy(self, source: CudaResource, destination: CudaResource) -> None:
        stream = self.streams.begin([source, destination])
        with self.context.current():
            memory.copy(source, destination, stream)
        self.streams.end([source, destination])

    def clear(self, resource: CudaResource) -> None:
        if not resource.address:
            super().clear(resource)
            return
        with self.streams.at_once(resource) as stream:
            call(cu.cuMemsetD8Async, resource.address, 0, resource.allocation.nbytes, stream)

    def wrap(self, native: object) -> Wrapped[CudaResource]:
        library = library_of(type(native))
        if isinstance(native, Block):
            where: str | None = f"cuda:{native.device_index}"
        else:
            where = library.locate(native) if library else None
        if where != self.info.spec:
            raise ArgumentError(
                f"{self.info.spec} wraps its own arrays, of a library that speaks DLPack, and what "
                f"Tensor.native gives; got a {type(native).__name__} on {where or 'the host'}"
            )
        return library.borrow(self, native) if library else Wrapped(cast(Block, native).resource())

    def export(self, resource: CudaResource, stream: Any) -> tuple[int, object] | None:
        if resource.is_mapped:
            return None
        streams, index = self.streams, self.info.index
        handle = int(stream or DEFAULT_STREAM)
        consumers = [
            library
            for library in WITH_STREAMS.values()
            if library.is_started() and library.current_stream(index) == handle
        ]
        for library in sorted(consumers, key=lambda each: each is MET.latest):
            library.meet()
        if gained := [each for each in consumers if each not in resource.libraries]:
            resource.libraries += tuple(gained)
            streams.loans += 1
        streams.begin([resource])
        streams.end([resource])
        if not consumers:
            # Nothing tells when its work ends, but freeing waits for all of the GPU's.
            resource.held_elsewhere = True
            if handle != _UNORDERED:
                streams.order_before(cu.CUstream(handle))
        return resource.address, resource.native

    def is_captured(self) -> bool:
        return self.streams.is_captured()

    def compile(self, source: str, manifest: Manifest, binary: bytes | None) -> CudaProgram:
        return CudaProgram(self.streams, self._target, source, manifest, binary)

    def batch(self, commands: Sequence[Command]) -> Command:
        self.streams.collect()
        steps: list[Command] = []
        for are_launches, run in itertools.groupby(
            commands, lambda each: type(each) is BoundKernel
        ):
            group: list[Any] = list(run)
            joined = are_launches and len(group) > 1
            steps += [CudaGraph(self.streams, group)] if joined else group
        return steps[0] if len(steps) == 1 else super().batch(steps)

    def amend(self, command: Command, uniforms: bytes) -> bool:
        command.amend(uniforms)  # type: ignore[attr-defined]
        return True

    def signal(self) -> Signal:
        stream = self.streams.for_waiting()
        with self.context.current():
            return Event(self.context, stream)

    def time(self, command: Command) -> float:
        with self.context.current():
            start = Event(self.context, self.streams.for_waiting(), 0)
            command()
            end = Event(self.context, self.streams.for_waiting(), 0)
            call(cu.cuEventSynchronize, end.native)
            return float(call(cu.cuEventElapsedTime, start.native, end.native)) * 1e-3

    def close(self) -> None:
        with contextlib.suppress(TenselError):
            self.streams.collect()
        self.context.closed = True
