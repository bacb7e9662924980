"""`Driver`, which runs one device of a backend, with its resources, programs and signals."""

import abc
import functools
import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import attrs
import numpy as np
import numpy.typing as npt

from tensel.emit import Manifest, Printer
from tensel.errors import UnsupportedError
from tensel.model import Allocation, DeviceInfo, DType

Bytes = npt.NDArray[np.uint8]
"""A flat, contiguous array of bytes."""

Triple = tuple[int, int, int]

Command = Callable[[], object]
"""Queues work that was prepared once. It may be called any number of times."""

_compilers = ThreadPoolExecutor(os.cpu_count(), "tensel-compile")


@attrs.define(eq=False)
class Resource:
    """A buffer or a texture of a driver, which subclasses it to keep what else it needs.

    Attributes:
        native: The API's own object, which `Tensor.native` gives.
        identity: Equal for resources that may be the same memory.
        first_byte: Where it starts in that memory.
        held_elsewhere: Set by a driver once work that it does not order may use the memory, such
            as another library's graph. Core then frees it and never reuses it.
    """

    allocation: Allocation
    native: Any
    identity: Hashable
    first_byte: int = attrs.field(default=0, kw_only=True)
    held_elsewhere: bool = attrs.field(default=False, kw_only=True)


R = TypeVar("R", bound=Resource)


@attrs.frozen
class Wrapped(Generic[R]):
    """A user's object, with whatever it tells about the array in it. Places count bytes."""

    resource: R
    shape: tuple[int, ...] | None = None
    dtype: DType | None = None
    offset: int = 0
    strides: tuple[int, ...] | None = None


class Signal(abc.ABC):
    """A point in a driver's queue. Core does the waiting, so that it can be interrupted."""

    native: Any = None

    @abc.abstractmethod
    def poll(self) -> bool:
        """Whether all work before this point is done. It never blocks."""


class Download(Signal):
    """The point in a queue at which a resource's contents have reached the host."""

    @abc.abstractmethod
    def finish(self, out: Bytes) -> None:
        """Fill `out` with them. It is called once at most, after `poll` was true."""


class Program(abc.ABC, Generic[R]):
    """A compiled kernel. Its native objects go when it, and its commands, are collected.

    `resources` come in the order of the manifest's bindings, `uniforms` is the whole block, and
    `groups` counts work groups of the size `group`, within `DeviceInfo.max_groups`.
    """

    max_group_threads: int | None = None
    """The largest group that this program can run in, if less than the device's."""

    @abc.abstractmethod
    def run(self, resources: Sequence[R], uniforms: bytes, groups: Triple, group: Triple) -> None:
        """Queue one dispatch, which sees all that earlier work wrote."""

    def bind(
        self, resources: Sequence[R], uniforms: bytes, groups: Triple, group: Triple
    ) -> Command:
        """A command that does what `run` does, at the least cost for each call."""
        return functools.partial(self.run, resources, uniforms, groups, group)

    def binary(self) -> bytes | None:
        """What `Driver.compile` can make this program from faster, to keep in the disk cache."""
        return None


class Driver(abc.ABC, Generic[R]):
    """One open device: an in-order queue, with its resources and programs.

    Core holds `lock` around every call of a driver, its programs, commands and signals, but
    calls from any thread. It checks sizes against `info` first, and never uses a resource after
    freeing it. A driver raises tensel's errors: `LimitError` when out of memory, `ArgumentError`
    for a user's object that is destroyed or lacks a usage flag, `DeviceError` for the rest.
    """

    info: DeviceInfo

    native: Any
    """The API's own queue, context or device."""

    printer: type[Printer]
    """The printer whose source `compile` takes."""

    compiles_in_threads = False
    """Whether `compile` may also be called without the lock, beside any other call."""

    builder: Sequence[str] = ()
    """If threads gain nothing there, the command for a process that makes a graph's binaries.

    It answers each source on its standard input with a binary, or with nothing if it cannot, and
    begins with such an empty answer once it is ready. Each of them follows a line with its length.
    """

    dlpack_device: tuple[int, int] | None = None
    """DLPack's type and number for the device, if the driver has `export`."""

    @functools.cached_property
    def lock(self) -> "threading.RLock":
        """The lock that core holds. A driver that also locks outside core assigns its own."""
        return threading.RLock()

    @abc.abstractmethod
    def allocate(self, allocation: Allocation) -> R:
        """Make a buffer or a texture. Its contents are undefined.

        Kernels may touch the whole 32-bit word that holds a buffer's last byte.
        """

    @abc.abstractmethod
    def free(self, resource: R) -> None:
        """Let go of a resource, once the work that is queued on it is done.

        A wrapped object stays the user's. This is called from finalisers, so it never raises.
        """

    @abc.abstractmethod
    def upload(self, resource: R, data: Bytes) -> None:
        """Replace all the contents, rows without gaps. `data` may change after the return."""

    @abc.abstractmethod
    def download(self, resource: R, out: Bytes) -> None:
        """Fill `out` with all the contents, as earlier work left them."""

    def download_soon(self, resource: R) -> Download | None:
        """Submit all work so far, and behind it a copy of the contents to memory of its own.

        That saves a second wait for the device. With None, core waits and then calls `download`.
        """
        return None

    @abc.abstractmethod
    def copy(self, source: R, destination: R) -> None:
        """Queue a copy between two resources of equal `Allocation`."""

    def clear(self, resource: R) -> None:
        """Set all the contents to zero."""
        self.upload(resource, np.zeros(resource.allocation.nbytes, np.uint8))

    def wrap(self, native: object) -> Wrapped[R]:
        """A resource over a user's object, which must suit this device.

        Core moves data in and out of it with kernels, and uses it only as a source of `copy`.
        """
        raise UnsupportedError(f"the {self.info.backend} backend cannot wrap objects")

    def export(self, resource: R, stream: Any) -> tuple[int, object] | None:
        """A buffer's address for DLPack, and an object that keeps it valid even past `close`.

        Work on `stream`, which is as the consumer gave it, must come after all work so far.
        Core neither frees nor reuses the resource until the consumer is done. With None,
        core exports a copy.
        """
        raise NotImplementedError

    def is_captured(self) -> bool:
        """Whether launches now go into another library's graph, and may run later or never."""
        return False

    @abc.abstractmethod
    def compile(self, source: str, manifest: Manifest, binary: bytes | None) -> Program[R]:
        """Build a program, from `binary` if that is given and still serves, else from source.

        Raises:
            CompileError: With the compiler's log alone, if it rejects the source.
        """

    def compile_soon(
        self, source: str, manifest: Manifest, binary: bytes | None
    ) -> Callable[[], Program[R]]:
        """Begin what `compile` does, for a launch that is being recorded; the result ends it."""
        build = functools.partial(self.compile, source, manifest, binary)
        return _compilers.submit(build).result if self.compiles_in_threads else build

    def batch(self, commands: Sequence[Command]) -> Command:
        """One command, and if the API has them one submission, for these in order.

        Each came from `Program.bind`, or calls `copy` or `clear`.
        """

        def replay() -> None:
            for command in commands:
                command()

        return replay

    def amend(self, command: Command, uniforms: bytes) -> bool:
        """Give a command from `Program.bind` other uniforms from now on, in every batch too.

        Whether it was done. If not, core binds the launch anew, and makes a new batch.
        """
        return False

    @abc.abstractmethod
    def signal(self) -> Signal:
        """Submit all work so far, and mark its end."""

    def share(self) -> None:
        """Submit all work so far: the user has taken a native object, and may use it at once."""

    def time(self, command: Command) -> float:
        """Run a command and wait; the seconds that it took, by the device's timer if it has one."""
        self._drain()
        start = time.perf_counter()
        command()
        self._drain()
        return time.perf_counter() - start

    def _drain(self) -> None:
        signal = self.signal()
        while not signal.poll():
            time.sleep(0)

    def close(self) -> None:
        """Release what the driver itself holds. Core has freed every resource by then."""
