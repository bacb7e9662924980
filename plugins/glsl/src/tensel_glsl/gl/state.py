"""The user's GL state, set aside while we work. Each function leaves its undoing on a stack."""

import ctypes
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self

from tensel_glsl.gl import enums as e
from tensel_glsl.gl.api import GlApi, query

_BINDING = {
    e.ARRAY_BUFFER: e.ARRAY_BUFFER_BINDING,
    e.UNIFORM_BUFFER: e.UNIFORM_BUFFER_BINDING,
    e.SHADER_STORAGE_BUFFER: e.SHADER_STORAGE_BUFFER_BINDING,
    e.PIXEL_PACK_BUFFER: e.PIXEL_PACK_BUFFER_BINDING,
    e.PIXEL_UNPACK_BUFFER: e.PIXEL_UNPACK_BUFFER_BINDING,
    e.QUERY_BUFFER: e.QUERY_BUFFER_BINDING,
    e.TEXTURE_2D: e.TEXTURE_BINDING_2D,
    e.TEXTURE_3D: e.TEXTURE_BINDING_3D,
    e.TEXTURE_2D_ARRAY: e.TEXTURE_BINDING_2D_ARRAY,
    e.TEXTURE_BUFFER: e.TEXTURE_BINDING_BUFFER,
}
_RANGE = {
    e.UNIFORM_BUFFER: (e.UNIFORM_BUFFER_START, e.UNIFORM_BUFFER_SIZE),
    e.SHADER_STORAGE_BUFFER: (e.SHADER_STORAGE_BUFFER_START, e.SHADER_STORAGE_BUFFER_SIZE),
}
_IMAGE_UNIT = (
    e.IMAGE_BINDING_NAME,
    e.IMAGE_BINDING_LEVEL,
    e.IMAGE_BINDING_LAYERED,
    e.IMAGE_BINDING_LAYER,
    e.IMAGE_BINDING_ACCESS,
    e.IMAGE_BINDING_FORMAT,
)
_TIGHT_PIXELS = {
    e.PACK_ALIGNMENT: 1,
    e.PACK_ROW_LENGTH: 0,
    e.PACK_IMAGE_HEIGHT: 0,
    e.PACK_SKIP_PIXELS: 0,
    e.PACK_SKIP_ROWS: 0,
    e.PACK_SKIP_IMAGES: 0,
    e.PACK_SWAP_BYTES: 0,
    e.UNPACK_ALIGNMENT: 1,
    e.UNPACK_ROW_LENGTH: 0,
    e.UNPACK_IMAGE_HEIGHT: 0,
    e.UNPACK_SKIP_PIXELS: 0,
    e.UNPACK_SKIP_ROWS: 0,
    e.UNPACK_SKIP_IMAGES: 0,
    e.UNPACK_SWAP_BYTES: 0,
}
_PLAIN_TEXELS = {
    e.TEXTURE_MIN_FILTER: e.NEAREST,
    e.TEXTURE_MAG_FILTER: e.NEAREST,
    e.TEXTURE_BASE_LEVEL: 0,
    e.TEXTURE_COMPARE_MODE: 0,
    e.TEXTURE_SWIZZLE_R: e.RED,
    e.TEXTURE_SWIZZLE_G: e.GREEN,
    e.TEXTURE_SWIZZLE_B: e.BLUE,
    e.TEXTURE_SWIZZLE_A: e.ALPHA,
}


class Undo:
    """Calls to make, last first, at the end of a `with` block: a lighter `ExitStack`."""

    def __init__(self) -> None:
        self._calls: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def add(self, function: Callable[..., object], *arguments: Any) -> None:
        """Add a call, which must not raise."""
        self._calls.append((function, arguments))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for function, arguments in reversed(self._calls):
            function(*arguments)


class _Known(NamedTuple):
    """What was last found bound, with the calls that ask whether it still is, and that bind it."""

    found: bytes
    asks: list[Callable[[], object]]
    rebindings: list[Callable[[], object]]
    program: int


class ShaderBindings:
    """Sets aside the program, uniform buffer 0 and so many storage buffers, in the fewest calls.

    It binds with the multi-bind calls, which leave the general binding points alone.
    """

    def __init__(self, gl: GlApi, buffers: int) -> None:
        self._gl, self._is_program, self._use_program = gl, gl.IsProgram, gl.UseProgram
        self._slots = {e.UNIFORM_BUFFER: range(1), e.SHADER_STORAGE_BUFFER: range(buffers)}
        # A name, a start and a size for each slot, and then the program.
        count = 3 * (1 + buffers) + 1
        self._bytes = bytearray(8 * count)
        self._found = (ctypes.c_int64 * count).from_buffer(self._bytes)
        places = (ctypes.byref(self._found, 8 * at) for at in range(len(self._found)))
        self._asks: list[Callable[[], object]] = [
            partial(gl.GetInteger64i_v, name, index, next(places))
            for target, slots in self._slots.items()
            for index in slots
            for name in (_BINDING[target], *_RANGE[target])
        ]
        self._asks.append(partial(gl.GetInteger64v, e.CURRENT_PROGRAM, next(places)))
        self._known = _Known(b"", self._asks, [], 0)

    def _learn(self) -> _Known:
        for call in self._asks:
            call()
        found, (*asks, program) = self._found, self._asks
        needed = [program]
        for at in range(0, len(asks), 3):
            # A slot without a buffer has no size, and one without a size no start.
            name, start, size = asks[at : at + 3]
            needed += [name, *[size] * bool(found[at]), *[start] * bool(found[at + 2])]
        return _Known(bytes(found), needed, self._rebindings(), found[-1])

    def _rebindings(self) -> list[Callable[[], object]]:
        gl, values, calls = self._gl, iter(self._found), list[Callable[[], object]]()
        for target, slots in self._slots.items():
            bound = [(next(values), next(values), next(values)) for _ in slots]
            # In runs, of slots with a range and of those with a whole buffer or none.
            for ranged, run in groupby(zip(slots, bound, strict=True), _has_range):
                (first, *_), ranges = zip(*run, strict=True)
                arguments = buffer_ranges(target, first, ranges)
                calls.append(
                    partial(gl.BindBuffersRange, *arguments)
                    if ranged
                    else partial(gl.BindBuffersBase, *arguments[:4])
                )
        return calls

    def around(self, calls: Iterable[Callable[[], object]]) -> None:
        """Note what is bound, make some calls, and bind it again."""
        found, asks, rebindings, program = self._known
        for call in asks:
            call()
        if self._bytes != found:
            _, _, rebindings, program = self._known = self._learn()
        try:
            for call in calls:
                call()
        finally:
            # A program that was deleted while in use lasts only until another takes its place.
            self._use_program(program if program and self._is_program(program) else 0)
            for call in rebindings:
                call()


def _has_range(slot: tuple[int, tuple[int, int, int]]) -> bool:
    _, (name, _, size) = slot
    return bool(name and size)


def buffer_ranges(target: int, first: int, ranges: Sequence[tuple[int, ...]]) -> tuple[Any, ...]:
    """The arguments of `glBindBuffersRange`, from the name, offset and size for each slot."""
    names, offsets, sizes = zip(*ranges, strict=True)
    return (
        target,
        first,
        len(names),
        bytes(array("I", names)),
        bytes(array("q", offsets)),
        bytes(array("q", sizes)),
    )


def unbind_buffer(gl: GlApi, undo: Undo, target: int) -> None:
    """Leave no buffer bound to a target."""
    undo.add(gl.BindBuffer, target, gl.integer(_BINDING[target]))
    gl.BindBuffer(target, 0)


def keep_texture_units(gl: GlApi, undo: Undo, units: Collection[tuple[int, int]]) -> None:
    """Keep the texture of each (unit, target), and take the sampler object off those units."""
    if units:
        undo.add(gl.ActiveTexture, gl.integer(e.ACTIVE_TEXTURE))
    for unit, target in units:
        gl.ActiveTexture(e.TEXTURE0 + unit)
        undo.add(gl.BindTexture, target, gl.integer(_BINDING[target]))
        undo.add(gl.ActiveTexture, e.TEXTURE0 + unit)
        if sampler := gl.integer(e.SAMPLER_BINDING):
            undo.add(gl.BindSampler, unit, sampler)
            gl.BindSampler(unit, 0)


def keep_image_units(gl: GlApi, undo: Undo, units: Collection[int]) -> None:
    """Keep what is bound to these image units."""
    for unit in units:
        undo.add(gl.BindImageTexture, unit, *[gl.integer(part, unit) for part in _IMAGE_UNIT])


def use_tight_pixels(gl: GlApi, undo: Undo) -> None:
    """Make texture transfers use host memory, with rows that have no gaps."""
    unbind_buffer(gl, undo, e.PIXEL_PACK_BUFFER)
    unbind_buffer(gl, undo, e.PIXEL_UNPACK_BUFFER)
    for name, tight in _TIGHT_PIXELS.items():
        if (found := gl.integer(name)) != tight:
            undo.add(gl.PixelStorei, name, found)
            gl.PixelStorei(name, tight)


def use_plain_texels(gl: GlApi, undo: Undo, texture: int, is_float: bool) -> None:
    """Make a texture give the texels of its first level as they are stored.

    A texture that is incomplete reads as zeros and drops writes: one of integers with linear
    filtering, or one with a mipmap filter and no mipmaps.
    """
    for name, plain in _PLAIN_TEXELS.items():
        found = query(gl.GetTextureParameteriv, texture, name)
        if found != plain and not (is_float and found == e.LINEAR):
            undo.add(gl.TextureParameteri, texture, name, found)
            gl.TextureParameteri(texture, name, plain)
