"""`cuda-graphics`: GL's buffers and textures, registered with CUDA and mapped inside each block."""

import ctypes
import functools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensel import UnsupportedError
from tensel.model import Access, Allocation, ResourceKind
from tensel.plugins import Link, Resource, Route
from tensel_cuda.device.api import call, cu
from tensel_cuda.device.context import PrimaryContext
from tensel_cuda.device.driver import CudaDriver
from tensel_cuda.device.memory import Block
from tensel_glsl.interop import GlDriver, attach_new, attachable, require_homes_alive

_MOST_DEVICES = 8
_SURFACE = cu.CUgraphicsRegisterFlags.CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST


class _Registered(Block):
    """A GL object. Its address or array may be another each time that it is mapped."""

    handle: Any

    def refresh(self, stream: Any) -> bool:
        """Find the mapped memory. Whether that has moved."""
        if self.allocation.kind is ResourceKind.BUFFER:
            address, array = int(call(cu.cuGraphicsResourceGetMappedPointer, self.handle)[0]), None
        else:
            address, array = 0, call(cu.cuGraphicsSubResourceGetMappedArray, self.handle, 0, 0)
        moved = (address, int(array or 0)) != (self.address, int(self.array or 0))
        if moved:
            call(cu.cuStreamSynchronize, stream)  # The last block's work uses these objects.
            while self._destructors:
                call(*self._destructors.pop())
            self.show(address, array)
        return moved


class GraphicsRoute(Route):
    """Mapping orders CUDA's stream after GL's work, and unmapping GL's after the stream's."""

    orders_home = True

    def __init__(self, gl: GlDriver, cuda: CudaDriver) -> None:
        self._gl, self._cuda = gl, cuda
        with self._both():
            all_of_them = cu.CUGLDeviceList.CU_GL_DEVICE_LIST_ALL
            code, count, devices = cu.cuGLGetDevices(_MOST_DEVICES, all_of_them)
        if code or cuda.info.index not in map(int, devices[:count]):
            raise UnsupportedError(f"the GL context does not run on {cuda.info.spec}")

    @contextmanager
    def _both(self) -> Iterator[None]:
        with self._gl.context, self._cuda.context.current():
            yield

    def allocate(self, allocation: Allocation, access: Access) -> Link:
        return attach_new(self, self._gl, allocation, access)

    def attach(self, resource: Resource, access: Access) -> Link:
        kind, names = resource.allocation.kind, attachable(resource, access).memory
        if kind in (ResourceKind.IMAGE_BUFFER, ResourceKind.TEXTURE_ARRAY):
            raise UnsupportedError(f"CUDA does not map a {kind} as a whole")
        block = _Registered(self._cuda.context, resource.allocation)
        with self._both():
            if names.buffer:
                block.handle = call(cu.cuGraphicsGLRegisterBuffer, names.buffer, 0)
            else:
                block.handle = call(
                    cu.cuGraphicsGLRegisterImage, names.texture, names.target, _SURFACE
                )
        unregister = functools.partial(_unregister, self._cuda.context, block.handle)
        weakref.finalize(block, self._gl.context.discard, unregister).atexit = False
        guest = block.resource()
        guest.is_mapped = True
        return Link(resource, guest, access, names.offset)

    def wait(self, links: Sequence[Link]) -> None:
        require_homes_alive(links)

    def acquire(self, links: Sequence[Link]) -> None:
        streams = self._cuda.streams
        with self._both():
            _for_all(cu.cuGraphicsMapResources, links, stream := streams.for_waiting())
            try:
                for link in links:
                    if link.native.refresh(stream):
                        link.native.place(link.guest)
                        streams.moves += 1
            except BaseException:
                self.release(links)
                raise

    def release(self, links: Sequence[Link]) -> None:
        with self._both():
            _for_all(cu.cuGraphicsUnmapResources, links, self._cuda.streams.for_waiting())


def _for_all(function: Any, links: Sequence[Link], stream: Any) -> None:
    handles = (ctypes.c_void_p * len(links))(*(int(link.native.handle) for link in links))
    call(function, len(links), ctypes.addressof(handles), stream)


def _unregister(context: PrimaryContext, handle: Any) -> None:
    with context.current():
        cu.cuGraphicsUnregisterResource(handle)
