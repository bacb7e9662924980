"""Building OpenCL programs, and launching them."""

import contextlib
import ctypes
import sqlite3
from collections.abc import Sequence
from typing import Any, cast

import attrs
import pyopencl as cl

from tensel import ArgumentError, CompileError
from tensel.emit import Binding, Manifest
from tensel.model import Access, ResourceKind
from tensel.plugins import Command, Program, Triple
from tensel_opencl import loader
from tensel_opencl.builder import BUILD_OPTIONS
from tensel_opencl.capabilities import is_pocl
from tensel_opencl.errors import translate, translated
from tensel_opencl.memory import ClResource
from tensel_opencl.stream import Stream

_enqueue = cl.enqueue_nd_range_kernel
_READ_WRITE = Access.READ_WRITE


class OpenClProgram(Program[ClResource]):
    """One kernel object, which keeps the arguments of whichever command ran last.

    One of pyopencl's for each command would cost 300 microseconds a `bind`, and setting all the
    arguments again costs about one.
    """

    def __init__(
        self, stream: Stream, source: str, manifest: Manifest, binary: bytes | None
    ) -> None:
        self._stream = stream
        self._device = stream.queue.device
        self._program = _build(stream.queue.context, self._device, source, binary)
        self._kernel: Any = _kernel(self._program, manifest.entry_point)
        self._bindings = [(each, each.kind is ResourceKind.BUFFER) for each in manifest.bindings]
        self._uniform_slot, self._entry_point = manifest.uniform_slot, manifest.entry_point
        self._set_by: object = None
        if not manifest.cooperative:
            limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
            self.max_group_threads = cast(
                int, self._kernel.get_work_group_info(limit, self._device)
            )

    def run(
        self, resources: Sequence[ClResource], uniforms: bytes, groups: Triple, group: Triple
    ) -> None:
        stream, threads = self._stream, _threads(groups, group)
        try:
            self._set_arguments(resources, uniforms)
            if stream.bare:
                _enqueue(stream.queue, self._kernel, threads, group)
            else:
                stream.submit(resources, _enqueue, self._kernel, threads, group)
        except cl.Error as error:
            raise translate(error) from error

    def bind(
        self, resources: Sequence[ClResource], uniforms: bytes, groups: Triple, group: Triple
    ) -> Command:
        return BoundLaunch(self, resources, uniforms, _threads(groups, group), group)

    def launch(self, bound: "BoundLaunch") -> None:
        """Queue a launch of this program."""
        stream = self._stream
        try:
            if self._set_by is not bound.token:
                self._set_arguments(bound.resources, bound.uniforms)
                self._set_by = bound.token
            if stream.bare:
                _enqueue(stream.queue, self._kernel, bound.threads, bound.group)
            else:
                stream.submit(bound.resources, _enqueue, self._kernel, bound.threads, bound.group)
        except cl.Error as error:
            raise translate(error) from error

    def _set_arguments(self, resources: Sequence[ClResource], uniforms: bytes) -> None:
        self._set_by = None
        kernel = self._kernel
        for (binding, as_buffer), memory in zip(self._bindings, resources, strict=True):
            if memory.access is not _READ_WRITE:
                _require_access(binding, memory)
            kernel.set_arg(binding.slot, memory.buffer if as_buffer else memory.image)
        # What pyopencl's own invokers call. `set_arg` gets there through failed casts, in 20 µs.
        kernel._set_arg_buf(self._uniform_slot, uniforms)

    def new_kernel(self, bound: "BoundLaunch") -> ctypes.c_void_p:
        """A kernel object with a launch's arguments, for the caller to release; or else null."""
        values = {self._uniform_slot: bound.uniforms}
        for (binding, as_buffer), memory in zip(self._bindings, bound.resources, strict=True):
            _require_access(binding, memory)
            handle = (memory.buffer if as_buffer else memory.image).int_ptr
            values[binding.slot] = bytes(ctypes.c_void_p(handle))
        return loader.new_kernel(self._program.int_ptr, self._entry_point, values)

    def binary(self) -> bytes | None:
        # PoCL keeps a cache of its own, and compiles the kernel once more to make a binary.
        if is_pocl(self._device):
            return None
        with translated():
            devices = self._program.get_info(cl.program_info.DEVICES)
            binaries = self._program.get_info(cl.program_info.BINARIES)
        return bytes(binaries[devices.index(self._device)])


@attrs.frozen(eq=False)
class BoundLaunch:
    """A launch.

    Attributes:
        token: What its program knows it by, which unlike itself keeps no resource alive.
    """

    program: OpenClProgram
    resources: Sequence[ClResource]
    uniforms: bytes
    threads: Triple
    group: Triple
    token: object = attrs.Factory(object)

    def __call__(self) -> None:
        self.program.launch(self)


def _threads(groups: Triple, group: Triple) -> Triple:
    return groups[0] * group[0], groups[1] * group[1], groups[2] * group[2]


def _require_access(binding: Binding, memory: ClResource) -> None:
    if binding.access not in memory.access:
        verb, flag = ("writes", "READ") if memory.access is Access.READ else ("reads", "WRITE")
        raise ArgumentError(
            f"the kernel {verb} `{binding.tensor}`, whose memory was made with "
            f"mem_flags.{flag}_ONLY; it needs mem_flags.READ_WRITE"
        )


def _kernel(program: Any, name: str) -> cl.Kernel:
    try:
        return cl.Kernel(program, name)
    except (OSError, sqlite3.Error):
        # pyopencl keeps each kernel's calling code in the user's cache folder, and can make no
        # kernel while that is read-only or damaged.
        cl._PYOPENCL_NO_CACHE = True
        return cl.Kernel(program, name)


def _build(context: cl.Context, device: cl.Device, source: str, binary: bytes | None) -> Any:
    # `cl.Program` would add a second disk cache, turn compilers' remarks into Python warnings,
    # and leave rejected sources in the temporary folder.
    program: Any
    if binary:
        with contextlib.suppress(cl.Error):
            program = cl._cl._Program(context, [device], [binary])
            program._build(b"", [device])
            return program
    program = cl._cl._Program(context, source)
    try:
        program._build(BUILD_OPTIONS, [device])
    except cl.Error as error:
        if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
            raise
        raise CompileError(program.get_build_info(device, cl.program_build_info.LOG)) from None
    return program
