"""One GL buffer object and its lifetime, shared by the `GlBuffer`s that are ranges of it."""

import contextlib
import ctypes
import functools
import os
import weakref
from typing import Any, Self

from tensel import ArgumentError, UnsupportedError
from tensel.plugins import Bytes
from tensel_glsl.gl import enums as e
from tensel_glsl.gl.api import delete, query
from tensel_glsl.gl.context import GlContext, require_alive
from tensel_glsl.gl.sync import GlFence

_MAPPED = e.MAP_READ_BIT | e.MAP_WRITE_BIT | e.MAP_PERSISTENT_BIT | e.MAP_COHERENT_BIT


class _OwnStorage:
    """The GL object is deleted with this. NumPy arrays over its map have it as their base."""

    def __init__(self, context: GlContext) -> None:
        gl = context.gl
        self.name = query(gl.CreateBuffers, 1)
        self.__array_interface__: dict[str, Any] | None = None
        # A map would go with the GL context, so a context of ours must outlast it.
        self._headless = getattr(context, "headless", None)
        deletion = functools.partial(delete, gl.DeleteBuffers, self.name)
        weakref.finalize(self, context.discard, deletion)


class BufferObject:
    """A buffer object: ours if it has `storage`, else the user's, perhaps through `moderngl`."""

    def __init__(self, context: GlContext, name: int, size: int) -> None:
        self.context, self.name, self.size = context, name, size
        self.storage: _OwnStorage | None = None
        self.moderngl: Any = None
        self.released = False

    @classmethod
    def _fresh(cls, context: GlContext, size: int) -> Self:
        storage = _OwnStorage(context)
        made = cls(context, storage.name, size)
        made.storage = storage
        return made

    @classmethod
    def create(
        cls, context: GlContext, size: int, data: Bytes | None, persistent: bool, zeros: bool = True
    ) -> Self:
        """Make immutable storage that holds `data`, else `zeros`, else anything."""
        with context as gl:
            made = cls._fresh(context, size)
            flags = e.DYNAMIC_STORAGE_BIT | (_MAPPED if persistent else 0)
            gl.NamedBufferStorage(
                made.name, size, None if data is None else data.ctypes.data, flags
            )
            gl.check(f"making a buffer of {size} bytes")
            if data is None and zeros:
                clear_buffer(context, made.name, wait=persistent or context.shared)
            if persistent:
                assert made.storage
                address = gl.MapNamedBufferRange(made.name, 0, size, _MAPPED)
                interface = {"version": 3, "typestr": "|u1", "shape": (size,)}
                made.storage.__array_interface__ = interface | {"data": (address, False)}
        return made

    @classmethod
    def imported(cls, context: GlContext, fd: int, size: int, total: int, dedicated: bool) -> Self:
        """Make storage from the start of `total` bytes that another API exported."""
        memory = import_memory(context, fd, total, dedicated)
        with context as gl:
            made = cls._fresh(context, size)
            deletion = functools.partial(delete, gl.DeleteMemoryObjectsEXT, memory)
            weakref.finalize(made.storage, context.discard, deletion)
            gl.NamedBufferStorageMemEXT(made.name, size, memory, 0)
            gl.check("making a buffer on imported memory")
        return made

    @classmethod
    def borrow(cls, context: GlContext, name: int, moderngl: Any) -> Self:
        """Stand for the user's buffer."""
        made = cls(context, name, 0)
        made.moderngl = moderngl
        made.size = made._ask_size()
        if moderngl is not None:
            # Sparse storage is rounded up to pages, which moderngl does not know.
            made.size = min(made.size, moderngl.size)
        return made

    def _ask_size(self) -> int:
        with self.context as gl:
            if not gl.IsBuffer(self.name):
                raise ArgumentError(f"the context has no buffer {self.name}; was it deleted?")
            getter = gl.GetNamedBufferParameteri64v
            return query(getter, self.name, e.BUFFER_SIZE, of=ctypes.c_int64)

    def require_alive(self) -> None:
        """It must still exist, with all its bytes."""
        if self.released:
            raise ArgumentError("the GlBuffer has been released")
        if self.moderngl is not None:
            require_alive(self.moderngl, self.size)
        elif not self.storage and (size := self._ask_size()) < self.size:
            raise ArgumentError(f"the buffer has shrunk from {self.size} to {size} bytes")

    def release(self) -> None:
        """Refuse further use. It is deleted once no array maps it."""
        self.released, self.storage = True, None


def clear_buffer(context: GlContext, name: int, *, wait: bool) -> None:
    """Fill a buffer with zeros; `wait` if the host may write it next, other than by a GPU copy.

    On NVIDIA (driver 580) the zeros can land after a later `glBufferSubData`, barrier or not.
    """
    context.gl.ClearNamedBufferData(name, e.R8UI, e.RED_INTEGER, e.UNSIGNED_BYTE, None)
    context.gl.check("clearing a buffer")
    if wait:
        GlFence(context).wait()


def import_memory(context: GlContext, fd: int, total: int, dedicated: bool) -> int:
    """A memory object, for the caller to delete, from an opaque fd. That is closed in any case."""
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(_close, fd)
        if "GL_EXT_memory_object_fd" not in context.extensions:
            raise UnsupportedError("the GL context lacks GL_EXT_memory_object_fd")
        with context as gl:
            memory = query(gl.CreateMemoryObjectsEXT, 1)
            deletion = functools.partial(delete, gl.DeleteMemoryObjectsEXT, memory)
            on_failure.callback(context.discard, deletion)
            flag = ctypes.byref(ctypes.c_int(dedicated))
            gl.MemoryObjectParameterivEXT(memory, e.DEDICATED_MEMORY_OBJECT_EXT, flag)
            gl.ImportMemoryFdEXT(memory, total, e.HANDLE_TYPE_OPAQUE_FD_EXT, fd)
            gl.check("importing memory")
            on_failure.pop_all()
    return memory


def _close(fd: int) -> None:
    # GL takes an fd only when the import succeeds. It may have failed because the fd is bad.
    with contextlib.suppress(OSError):
        os.close(fd)
