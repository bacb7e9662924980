"""One GL context as a tensel device."""

import contextlib
import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Sequence

import numpy as np

from tensel import DeviceError
from tensel.emit import Manifest
from tensel.model import Access, Allocation, DeviceInfo
from tensel.plugins import Bytes, Command, Download, Driver, Signal, Wrapped
from tensel_glsl.device import resources, transfers, wrapping
from tensel_glsl.device.program import GlProgram, Submission
from tensel_glsl.device.resources import GlResource
from tensel_glsl.gl import enums as e
from tensel_glsl.gl import state
from tensel_glsl.gl.api import delete, query
from tensel_glsl.gl.buffer_object import BufferObject
from tensel_glsl.gl.context import GlContext
from tensel_glsl.gl.dispatch import Dispatch, Slot
from tensel_glsl.gl.staging import PIECE, Staging
from tensel_glsl.gl.sync import EglFence, GlFence, SyncObject
from tensel_glsl.source.printer import GlslPrinter

# On NVIDIA, ordinary buffers lose over a third of their speed once a kernel's working set
# passes 512 MiB. Sparse ones that are committed whole do not, but are slow to make.
_SPARSE_FROM = 128 << 20

_UNIFORM_ALIGNMENT = 256
"""The most that a driver may ask of an offset into a uniform buffer."""


class _FenceSignal(Signal):
    def __init__(self, fence: SyncObject) -> None:
        self.native = fence

    def poll(self) -> bool:
        return bool(self.native.done)


class GlDriver(Driver[GlResource]):
    """A driver on a context of our own, which it `owns`, or on the user's."""

    printer = GlslPrinter

    def __init__(self, context: GlContext, info: DeviceInfo, *, owns: bool) -> None:
        self.context, self.info, self._owns = context, info, owns
        self.native = context.native
        self.lock = context.lock
        # Sparse buffers cannot be mapped, which moderngl does to read one.
        self._sparse = (
            owns and "NVIDIA" in info.driver and "GL_ARB_sparse_buffer" in context.extensions
        )
        if owns and "GL_ARB_parallel_shader_compile" in context.extensions:
            with context as gl:
                gl.MaxShaderCompilerThreadsARB(os.cpu_count() or 1)
        # An EGL fence is polled without making the context current.
        self._fence = EglFence if owns and EglFence.is_supported(context) else GlFence

    def allocate(self, allocation: Allocation) -> GlResource:
        sparse = self._sparse and allocation.nbytes >= _SPARSE_FROM
        with self.context:
            return resources.allocate(self.context, allocation, sparse)

    def free(self, resource: GlResource) -> None:
        for deletion in resource.deletions:
            self.context.discard(deletion)

    def _transfer(self, move: Callable[..., None], *arguments: GlResource | Bytes) -> None:
        with self.context as gl:
            gl.MemoryBarrier(e.ALL_BARRIER_BITS)
            for argument in arguments:
                if isinstance(argument, GlResource):
                    argument.memory.check()
            move(self.context, *arguments)

    def upload(self, resource: GlResource, data: Bytes) -> None:
        self._transfer(transfers.upload, resource, data)

    def download(self, resource: GlResource, out: Bytes) -> None:
        self._transfer(transfers.download, resource, out)

    def download_soon(self, resource: GlResource) -> Download | None:
        memory, size = resource.memory, resource.allocation.nbytes
        if not memory.buffer or size > PIECE:
            return None
        with self.context as gl:
            gl.MemoryBarrier(e.ALL_BARRIER_BITS)
            memory.check()
            staging = Staging.of(self.context)
            return staging.fetch_soon(memory.buffer, memory.offset, size, self._fence)

    def copy(self, source: GlResource, destination: GlResource) -> None:
        self._transfer(transfers.copy, source, destination)

    def clear(self, resource: GlResource) -> None:
        self._transfer(transfers.clear, resource)

    def wrap(self, native: object) -> Wrapped[GlResource]:
        return wrapping.wrap(self.context, native)

    def compile(self, source: str, manifest: Manifest, binary: bytes | None) -> GlProgram:
        return self.compile_soon(source, manifest, binary)()

    def compile_soon(
        self, source: str, manifest: Manifest, binary: bytes | None
    ) -> Callable[[], GlProgram]:
        slots = [
            Slot(each.tensor or each.name, each.space, each.slot, Access.WRITE in each.access)
            for each in manifest.bindings
        ]
        return GlProgram(self.context, source, slots, binary).checked

    def batch(self, commands: Sequence[Command]) -> Command:
        steps: list[Command] = []
        for joinable, run in itertools.groupby(commands, lambda c: isinstance(c, Submission)):
            if joinable:
                dispatches = [
                    d for each in run if isinstance(each, Submission) for d in each.args[0]
                ]
                steps.append(Submission(self.context.submit, self._with_fixed_uniforms(dispatches)))
            else:
                steps += run
        return steps[0] if len(steps) == 1 else functools.partial(self._replay, steps)

    def _with_fixed_uniforms(self, dispatches: list[Dispatch]) -> list[Dispatch]:
        """Upload all their uniforms once: a write between two dispatches costs NVIDIA 3 us."""
        distinct = dict.fromkeys(dispatches)
        if len(distinct) == 1:
            return dispatches
        blocks = [d.uniforms + bytes(-len(d.uniforms) % _UNIFORM_ALIGNMENT) for d in distinct]
        data = np.frombuffer(b"".join(blocks), np.uint8)
        held = BufferObject.create(self.context, data.size, data, persistent=False)
        offsets = itertools.accumulate(map(len, blocks), initial=0)
        fixed = {
            each: each.with_uniforms_in(self.context.gl, held.name, offset, held)
            for each, offset in zip(distinct, offsets, strict=False)
        }
        return [fixed[each] for each in dispatches]

    def _replay(self, steps: Sequence[Command]) -> None:
        with self.context:
            for step in steps:
                step()

    def signal(self) -> Signal:
        return _FenceSignal(self._fence(self.context))

    def share(self) -> None:
        self.context.flush()

    def time(self, command: Command) -> float:
        # Timestamps, since a query of elapsed time cannot nest in one of the user's.
        with self.context as gl, state.Undo() as undo:
            start, end = (query(gl.GenQueries, 1) for _ in range(2))
            for name in (start, end):
                undo.add(delete, gl.DeleteQueries, name)
            if "GL_ARB_query_buffer_object" in self.context.extensions:
                state.unbind_buffer(gl, undo, e.QUERY_BUFFER)
            gl.QueryCounter(start, e.TIMESTAMP)
            command()
            self.context.flush()
            gl.QueryCounter(end, e.TIMESTAMP)
            GlFence(self.context).wait()
            began, ended = (
                query(gl.GetQueryObjectui64v, name, e.QUERY_RESULT, of=ctypes.c_uint64)
                for name in (start, end)
            )
        return (ended - began) * 1e-9

    def close(self) -> None:
        # The user's context may be gone already, or another thread's.
        with contextlib.suppress(DeviceError):
            self.context.close()
        if self._owns:
            self.native.release()
