"""A GL context that is safe to use beside others, with the work and deletions that wait for it."""

import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tensel import ArgumentError, DeviceError, UnsupportedError
from tensel_glsl.gl import enums as e
from tensel_glsl.gl.api import GlApi, delete
from tensel_glsl.gl.current import Current, current, switch
from tensel_glsl.gl.dispatch import Dispatch, Dispatcher

# All are core in OpenGL 4.5, and drivers of 4.3 have them as extensions.
_REQUIRED = {
    "GL_ARB_compute_shader": (4, 3),
    "GL_ARB_buffer_storage": (4, 4),
    "GL_ARB_multi_bind": (4, 4),
    "GL_ARB_clear_texture": (4, 4),
    "GL_ARB_direct_state_access": (4, 5),
    "GL_ARB_get_texture_sub_image": (4, 5),
}

_BATCH = 256
"""Launches that wait for one make-current, which costs as much as many of them."""

_RELEASED = "InvalidObject"
"""The class of a moderngl object's insides once `release` has been called on it."""

ATTRIBUTE = "_tensel_context"
"""Where a context lives on its moderngl object, so that queued deletions outlast their owners."""


@attrs.frozen
class _SureExit:
    """`GlContext.__exit__`, which leaves the context even if Ctrl-C strikes as it is called.

    A `with` statement looks `__exit__` up first, and holds what it gets until the block is over,
    however that comes about. So that object's end is the block's, and a weak reference tells of it.
    """

    leave: Callable[..., None]
    depth: Callable[[Any], int]
    abandon: Callable[[Any, int], None]

    def __get__(self, context: object, owner: type) -> Callable[..., None]:
        if context is None:
            return self.leave
        watch: list[object] = []
        depth, held = self.depth(context), functools.partial(self._exit, context, watch)
        watch.append(weakref.ref(held, lambda _: self.abandon(context, depth)))
        return held

    def _exit(self, context: object, watch: list[object], *details: object) -> None:
        self.leave(context, *details)
        watch.clear()


class GlContext:
    """The way into one GL context: `with context as gl:` makes it current and gives its functions.

    Entering issues the launches that wait. Leaving raises any GL error, and makes current again
    whichever context was before, or none. Get one from `GlContext.of`.

    Attributes:
        native: The `moderngl.Context`.
        handle: The window system's context, with its display.
        shared: Whether the user has had their hands on it, so that its state is theirs.
        staging: What transfers keep between calls.
    """

    native: Any
    shared: bool
    staging: object = None

    def __init__(self, handle: Current, address_of: Callable[[str], int]) -> None:
        self.handle = handle
        self.gl = GlApi()
        self.lock = threading.RLock()
        self._process = os.getpid()
        self._found: list[Current | None] = []
        self._waiting: deque[Dispatch] = deque()
        self._garbage: deque[Callable[[], object]] = deque()
        self._dispatcher: Dispatcher | None = None
        self._defers = False
        self._address_of: Callable[[str], int] | None = address_of
        with self as gl:
            self.extensions = gl.extensions()
            version = gl.integer(e.MAJOR_VERSION), gl.integer(e.MINOR_VERSION)
        lacks = [n for n, core in _REQUIRED.items() if version < core and n not in self.extensions]
        if lacks:
            raise UnsupportedError(
                f"the context is OpenGL {version[0]}.{version[1]} and lacks {', '.join(lacks)}; "
                "make it with require=430 or later"
            )

    @staticmethod
    def of(owner: object) -> "GlContext":
        """The context of a GL `Device` or of a `moderngl.Context`."""
        import moderngl

        if isinstance(owner, GlContext):
            return owner
        native = getattr(owner, "native", owner)
        if not isinstance(native, moderngl.Context):
            raise ArgumentError(f"expected a glsl Device or a moderngl.Context, got {owner!r}")
        if not hasattr(native, ATTRIBUTE):
            setattr(native, ATTRIBUTE, AdoptedContext(native))
        context: GlContext = getattr(native, ATTRIBUTE)
        return context

    def _require_usable(self, is_current: bool) -> None:
        raise NotImplementedError

    def _found_current(self) -> Current | None:
        """What to leave current, when this context is current already."""
        return self.handle

    def require_process(self) -> None:
        """Refuse a forked child, where the driver's threads are gone."""
        if os.getpid() != self._process:
            raise DeviceError("a GL context cannot be used after fork; start processes with spawn")

    def _depth(self) -> int:
        """How many times this thread is inside."""
        return len(self._found) if self.lock._is_owned() else 0  # type: ignore[attr-defined]  # noqa: SLF001

    def __enter__(self) -> GlApi:
        self.require_process()
        with self.lock:
            is_current = self.handle.system.get_context() == self.handle.context
            self._require_usable(is_current)
            found, depth = self._found_current() if is_current else current(), len(self._found)
            try:
                # No call comes between these two, so Ctrl-C cannot either.
                self._found += (found,)
                self.lock.acquire()
                if not is_current:
                    switch(found, self.handle)
                if self._address_of:
                    self.gl.load(self._address_of)
                    self._address_of = None
                self._catch_up()
            except BaseException:
                self._leave_to(depth)
                raise
        return self.gl

    def _leave_to(self, depth: int) -> None:
        """Undo the entries beyond a depth. If Ctrl-C cuts this short, it can be done again."""
        while len(self._found) > depth:
            try:
                if (found := self._found[-1]) is not self.handle:
                    switch(current(), found)
            except DeviceError:
                self._found[-1] = None
                self._leave_to(depth)
                raise
            del self._found[-1]
            self.lock.release()

    def _exit(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.gl.check()
            else:
                self.gl.take_errors()
        finally:
            self._leave_to(len(self._found) - 1)

    def _abandon(self, depth: int) -> None:
        """Leave a `with` block whose exit was cut short, or never began."""
        if self._depth() > depth:
            self._leave_to(depth)

    __exit__ = _SureExit(_exit, _depth, _abandon)

    def _catch_up(self) -> None:
        if self.shared:
            self.gl.take_errors()
        # Counted first: what is discarded from here on may be in use by a later launch.
        deletions = len(self._garbage)
        if self._waiting:
            self._issue(self._waiting)
        for _ in range(deletions):
            self._garbage.popleft()()

    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        """Run these in order: at once where the user may look next, else with the next batch."""
        for dispatch in dispatches:
            if dispatch.foreign or self.shared:
                for check in dispatch.checks:
                    check()
        if self._defers:
            self._waiting += dispatches
            if len(self._waiting) >= _BATCH:
                self.flush()
        else:
            with self:
                self._issue(dispatches)

    def _issue(self, dispatches: Sequence[Dispatch]) -> None:
        dispatcher = self._dispatcher = self._dispatcher or Dispatcher(self.gl)
        if dispatches is self._waiting:
            (dispatcher.issue_shared if self.shared else dispatcher.issue)(self._waiting)
        else:
            dispatcher.issue_shared(deque(dispatches))
        self.gl.check("a launch")

    def flush(self) -> None:
        """Issue the launches that wait."""
        if self._waiting:
            with self:
                pass

    def discard(self, deletion: Callable[[], object]) -> None:
        """Have a deletion run when the context is next current. Any thread or finaliser may."""
        self._garbage.append(deletion)

    def close(self) -> None:
        """Run the queued deletions, and delete what the context holds for its own use."""
        self.staging = None
        with self as gl:
            if self._dispatcher:
                delete(gl.DeleteBuffers, self._dispatcher.buffer)
            self._dispatcher = None


class AdoptedContext(GlContext):
    """The user's context. Only the thread that it was adopted on may make it current."""

    shared = True

    def __init__(self, native: Any) -> None:
        self.native = native
        self._thread = threading.current_thread()
        self._require_usable(is_current=True)
        loader = native.mglo._context  # noqa: SLF001
        super().__init__(
            _handle_of(loader), getattr(loader, "load_opengl_function", None) or loader.load
        )
        self._get_context, self._address = self.handle.system.get_context, self.handle.context

    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        """Entering costs as much as a launch, so it is left out if it would do nothing."""
        is_ready = type(self.native.mglo).__name__ != _RELEASED and not self._garbage
        if not (is_ready and self._dispatcher and self._get_context() == self._address):
            super().submit(dispatches)
            return
        for dispatch in dispatches:
            for check in dispatch.checks:
                check()
        get_error = self.gl.GetError
        if get_error():
            self.gl.take_errors()
        if len(dispatches) == 1 and dispatch.plain:
            self._dispatcher.issue_plain(dispatch)
        else:
            self._dispatcher.issue_shared(deque(dispatches))
        if first := get_error():
            self.gl.fail(first, "a launch")

    def _require_usable(self, is_current: bool) -> None:
        if type(self.native.mglo).__name__ == _RELEASED:
            raise DeviceError("the adopted moderngl.Context has been released")
        if not is_current and threading.current_thread() is not self._thread:
            raise DeviceError(
                f"an adopted GL context works only on its own thread, {self._thread.name}; "
                'call from there, or use tensel.device("glsl"), which any thread may call'
            )


def _handle_of(loader: Any) -> Current:
    """The context behind a moderngl loader: glcontext's know theirs, and others use the current."""
    handle = found = current()
    if hasattr(loader, "standalone"):
        # glcontext ignores a failure to make its context current, so start from none.
        switch(found, None)
        try:
            with loader:
                handle = current()
        finally:
            switch(current(), found)
    if handle is None:
        raise DeviceError(
            "the moderngl.Context cannot be made current here; use it on its own thread"
        )
    return handle


def require_alive(native: Any, size: int = 0) -> None:
    """A moderngl object must still exist, and a buffer must still have `size` bytes."""
    if type(native.mglo).__name__ == _RELEASED:
        raise ArgumentError(f"the moderngl.{type(native).__name__} has been released by its owner")
    if size and native.size < size:
        raise ArgumentError(f"the moderngl.Buffer has shrunk from {size} to {native.size} bytes")
