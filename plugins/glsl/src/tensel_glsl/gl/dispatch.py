"""Dispatches, worked out once as lists of GL calls, and how a run of them is issued."""

import copy
import ctypes
import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from tensel import ArgumentError, UnsupportedError
from tensel_glsl.gl import enums as e
from tensel_glsl.gl import state
from tensel_glsl.gl.api import GlApi, query
from tensel_glsl.gl.formats import Format

GlCall = tuple[Any, tuple[Any, ...]]

_SHADER_BARRIERS = (
    e.SHADER_STORAGE_BARRIER_BIT | e.TEXTURE_FETCH_BARRIER_BIT | e.SHADER_IMAGE_ACCESS_BARRIER_BIT
)


@attrs.frozen(kw_only=True)
class GlNames:
    """The GL names of something that a shader binds.

    Attributes:
        buffer: A buffer object, of which `size` bytes from `offset` are bound; or 0.
        texture: A texture object, with its `target` and `format`; or 0.
        padded: A buffer that is bound in place of one that ends inside a word, where a shader
            could not reach its last bytes; or 0.
        foreign: Whether the user made it.
        check: Raises if it has been destroyed, or no longer fits.
    """

    buffer: int = 0
    offset: int = 0
    size: int = 0
    padded: int = 0
    texture: int = 0
    target: int = 0
    format: Format | None = None
    read_only: bool = False
    foreign: bool = False
    check: Callable[[], None]


@attrs.frozen
class Slot:
    """Where a shader expects something: `space` is "buffer", "texture" or "image"."""

    name: str
    space: str
    index: int
    writes: bool


class Dispatch:
    """One dispatch of a linked program. `owner` is kept alive until it has been issued."""

    def __init__(
        self,
        gl: GlApi,
        program: int,
        bound: Sequence[tuple[Slot, GlNames]],
        uniforms: bytes,
        groups: tuple[int, int, int],
        owner: object,
    ) -> None:
        self.bound, self.owner, self.uniforms = bound, owner, uniforms
        self._gl, self.groups = gl, groups
        self.setup: list[GlCall] = [(gl.UseProgram, (program,))]
        self.streams = True
        """Whether it writes its uniforms into the context's one buffer for them."""
        self.before: list[GlCall] = []
        self.after: list[GlCall] = []
        self.prepared: Callable[[], object] | None = None
        """The calls of a `plain` one, inside those that keep the user's state."""
        self.foreign = False
        self.checks = [memory.check for _, memory in bound]
        ranges = {}
        for slot, memory in bound:
            if slot.writes and memory.read_only:
                raise ArgumentError(f"`{slot.name}` is written, but its GlBuffer is read-only")
            self.foreign |= memory.foreign
            if slot.space == "buffer":
                name, offset = (
                    (memory.padded, 0) if memory.padded else (memory.buffer, memory.offset)
                )
                ranges[slot.index] = name, offset, whole_words(memory.size)
            else:
                self.setup.append(_texture_binding(gl, slot, memory))
        self.buffers = max(ranges, default=-1) + 1
        """The count of storage slots that it binds. Those that it has no use for get no buffer."""
        if ranges:
            listed = [ranges.get(index, (0, 0, 1)) for index in range(self.buffers)]
            self.setup.append(
                (gl.BindBuffersRange, state.buffer_ranges(e.SHADER_STORAGE_BUFFER, 0, listed))
            )
        if self.foreign:
            self._pad(gl)

    @functools.cached_property
    def plain(self) -> list[Callable[[], object]]:
        """All its calls, if it has no texture and no padded buffer; else none."""
        if any(m.texture or m.padded for _, m in self.bound):
            return []
        calls = *self.setup, (self._gl.DispatchCompute, self.groups)
        return [functools.partial(function, *arguments) for function, arguments in calls]

    def _pad(self, gl: GlApi) -> None:
        barrier = gl.MemoryBarrier, (e.BUFFER_UPDATE_BARRIER_BIT,)
        move = gl.CopyNamedBufferSubData
        for slot, m in self.bound:
            if m.padded:
                self.before += barrier, (move, (m.buffer, m.padded, m.offset, 0, m.size))
            if m.padded and slot.writes:
                self.after += barrier, (move, (m.padded, m.buffer, 0, m.offset, m.size))

    def with_uniforms_in(self, gl: GlApi, buffer: int, offset: int, owner: object) -> "Dispatch":
        """The same dispatch, reading its uniforms where they already lie."""
        fixed = copy.copy(self)
        place = state.buffer_ranges(e.UNIFORM_BUFFER, 0, [(buffer, offset, len(self.uniforms))])
        fixed.setup = [*self.setup, (gl.BindBuffersRange, place)]
        fixed.streams, fixed.plain, fixed.owner = False, [], (self.owner, owner)
        return fixed


def _texture_binding(gl: GlApi, slot: Slot, memory: GlNames) -> GlCall:
    if slot.space == "texture":
        return gl.BindTextureUnit, (slot.index, memory.texture)
    assert memory.format
    if not memory.format.qualifier:
        raise UnsupportedError(
            f"`{slot.name}` is a depth, sRGB or three-component texture, which GL can only fetch "
            "from; write to a texture of 1, 2 or 4 plain components"
        )
    layered = memory.target in (e.TEXTURE_3D, e.TEXTURE_2D_ARRAY)
    view = 0, layered, 0, e.READ_WRITE, memory.format.internal
    return gl.BindImageTexture, (slot.index, memory.texture, *view)


def whole_words(size: int) -> int:
    """A count of bytes, rounded up to 32-bit words."""
    return size + -size % 4


class Dispatcher:
    """Issues dispatches in the current context, with a buffer of its own for their uniforms."""

    def __init__(self, gl: GlApi) -> None:
        self._gl, self.buffer = gl, query(gl.CreateBuffers, 1)
        # Some drivers allow blocks of gigabytes.
        size = min(gl.integer(e.MAX_UNIFORM_BLOCK_SIZE), 1 << 16)
        gl.NamedBufferData(self.buffer, size, None, e.DYNAMIC_DRAW)
        self._uniforms, names = b"", (ctypes.c_uint * 1)(self.buffer)
        self._stream = functools.partial(gl.BindBuffersBase, e.UNIFORM_BUFFER, 0, 1, names)
        self._barrier = functools.partial(gl.MemoryBarrier, e.ALL_BARRIER_BITS)
        self._bindings = functools.cache(functools.partial(state.ShaderBindings, gl))

    def issue_shared(self, dispatches: deque[Dispatch]) -> None:
        """`issue`, after the user's shaders, and with no change to the user's state."""
        bindings = self._bindings(max((dispatch.buffers for dispatch in dispatches), default=0))
        with state.Undo() as undo:
            _set_textures_aside(self._gl, dispatches, undo)
            bindings.around((self._barrier, functools.partial(self.issue, dispatches)))

    def issue_plain(self, dispatch: Dispatch) -> None:
        """The same for one dispatch that is `plain`, in half the time."""
        if dispatch.uniforms != self._uniforms:
            self._write_uniforms(dispatch.uniforms)
        if not dispatch.prepared:
            calls: list[Callable[[], object]] = [self._barrier, self._stream, *dispatch.plain]
            dispatch.prepared = functools.partial(self._bindings(dispatch.buffers).around, calls)
        try:
            dispatch.prepared()
        finally:
            self._barrier()

    def _write_uniforms(self, uniforms: bytes) -> None:
        self._uniforms = b""
        self._gl.NamedBufferSubData(self.buffer, 0, len(uniforms), uniforms)
        self._uniforms = uniforms

    def issue(self, dispatches: deque[Dispatch]) -> None:
        """Run dispatches in order, each behind a barrier.

        Each is taken off as it goes to the driver, so that after Ctrl-C none is lost or run twice.
        """
        gl, setup, streaming = self._gl, None, False
        try:
            while dispatches:
                dispatch = dispatches[0]
                if setup:
                    gl.MemoryBarrier(_SHADER_BARRIERS)
                if dispatch.streams:
                    if not streaming:
                        self._stream()
                    if dispatch.uniforms != self._uniforms:
                        self._write_uniforms(dispatch.uniforms)
                if dispatch.setup != setup:
                    for function, arguments in dispatch.setup:
                        function(*arguments)
                setup, streaming = dispatch.setup, dispatch.streams
                for function, arguments in dispatch.before:
                    function(*arguments)
                del dispatches[0]
                try:
                    gl.DispatchCompute(*dispatch.groups)
                finally:
                    for function, arguments in dispatch.after:
                        function(*arguments)
        finally:
            self._barrier()


def _set_textures_aside(gl: GlApi, dispatches: Iterable[Dispatch], undo: state.Undo) -> None:
    bound = [pair for dispatch in set(dispatches) for pair in dispatch.bound]
    units = {(slot.index, memory.target) for slot, memory in bound if slot.space == "texture"}
    state.keep_texture_units(gl, undo, units)
    state.keep_image_units(gl, undo, {slot.index for slot, _ in bound if slot.space == "image"})
    textures = {m.texture: m.format for _, m in bound if m.format and m.target != e.TEXTURE_BUFFER}
    for texture, format in textures.items():
        state.use_plain_texels(gl, undo, texture, format.texel.dtype.is_float)
