"""One open OpenCL device."""

from collections.abc import Sequence
from typing import Self

import pyopencl as cl

from tensel import ArgumentError, DeviceError, LimitError
from tensel.emit import Manifest
from tensel.model import Allocation, DeviceInfo
from tensel.plugins import Bytes, Command, Driver, Signal, Wrapped
from tensel_opencl import capabilities, discovery, loader, memory, wrapping
from tensel_opencl.batch import Batch
from tensel_opencl.errors import translated
from tensel_opencl.memory import ClResource
from tensel_opencl.printer import PTX, OpenClPrinter
from tensel_opencl.program import BoundLaunch, OpenClProgram
from tensel_opencl.stream import Stream


class OpenClDriver(Driver[ClResource]):
    """Runs on a queue of its own, or on the user's."""

    printer = OpenClPrinter
    compiles_in_threads = True

    def __init__(self, queue: cl.CommandQueue, info: DeviceInfo, adopted: bool) -> None:
        self.info = info
        self.native = queue
        self.builder = loader.builder(queue.device) if PTX in info.features else ()
        # On Intel's driver a queue does not keep its context valid, so we do.
        self._context = queue.context
        self.stream = Stream(queue, adopted)
        self._owned: set[ClResource] = set()
        self._room = info.memory_bytes

    @classmethod
    def open(cls, info: DeviceInfo) -> Self:
        """A driver in a new context."""
        with translated():
            context = discovery.new_context(info.index)
            return cls(cl.CommandQueue(context), info, adopted=False)

    @classmethod
    def adopt(cls, queue: cl.CommandQueue) -> Self:
        """A driver on the user's queue."""
        with translated():
            if reason := discovery.obstacle(queue.device):
                raise DeviceError(reason)
            try:
                context = queue.context
            except cl.LogicError:
                raise ArgumentError(
                    "the queue's Context was released, and this driver then refuses it; "
                    "keep the Context in a variable until the queue is adopted"
                ) from None
            known = discovery.usable_devices()
            index = known.index(queue.device) if queue.device in known else 0
            info = capabilities.describe(context, queue.device, index)
            return cls(queue, info, adopted=True)

    def allocate(self, allocation: Allocation) -> ClResource:
        # A CPU driver promises any amount, and the system kills the process that then uses it.
        if allocation.nbytes > self._room:
            raise LimitError(
                f"{self.info.name} is out of memory: {allocation.nbytes} bytes were asked for, and "
                f"{self._room} of its {self.info.memory_bytes} are left; release tensors"
            )
        writable = allocation.format is None or allocation.format in self.info.writable_formats
        with translated():
            resource = memory.create(self._context, allocation, writable)
        self.stream.submit((), memory.commit, resource)
        self._owned.add(resource)
        self._room -= allocation.nbytes
        return resource

    def free(self, resource: ClResource) -> None:
        if resource in self._owned:
            self._owned.remove(resource)
            self._room += resource.allocation.nbytes
        resource.drop()

    def upload(self, resource: ClResource, data: Bytes) -> None:
        self.stream.submit([resource], memory.upload, resource, data)

    def download(self, resource: ClResource, out: Bytes) -> None:
        self.stream.submit([resource], memory.download, resource, out)

    def copy(self, source: ClResource, destination: ClResource) -> None:
        self.stream.submit([source, destination], memory.copy, source, destination)

    def clear(self, resource: ClResource) -> None:
        self.stream.submit([resource], memory.clear, resource)

    def wrap(self, native: object) -> Wrapped[ClResource]:
        with translated():
            wrapped = wrapping.wrap(self._context, native)
        if wrapped.resource.array is not None:
            self.stream.bare = False
        return wrapped

    def compile(self, source: str, manifest: Manifest, binary: bytes | None) -> OpenClProgram:
        with translated():
            return OpenClProgram(self.stream, source, manifest, binary)

    def batch(self, commands: Sequence[Command]) -> Command:
        launches = [each for each in commands if isinstance(each, BoundLaunch)]
        if self.stream.bare and len(launches) == len(commands) > 1:
            return Batch(self.stream, launches)
        return super().batch(commands)

    def signal(self) -> Signal:
        return self.stream.signal()

    def share(self) -> None:
        with translated():
            self.native.flush()

    def time(self, command: Command) -> float:
        with translated():
            with self.stream.profiling() as events:
                command()
            self._drain()
            return (events[-1].profile.end - events[0].profile.start) * 1e-9 if events else 0.0
