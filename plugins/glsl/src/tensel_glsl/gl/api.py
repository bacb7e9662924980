"""The GL entry points that we call, through ctypes, and GL's errors as tensel's."""

import ctypes
from collections.abc import Callable
from typing import Any, NoReturn

from tensel import DeviceError, LimitError, UnsupportedError
from tensel_glsl.gl import enums as e

_TYPES: dict[str, Any] = {
    "v": None,
    "b": ctypes.c_ubyte,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "n": ctypes.c_ssize_t,
    "q": ctypes.c_uint64,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
}

_SIGNATURES = dict(
    entry.split("=")
    for entry in """
    GetError=u! GetIntegerv=v! GetIntegeri_v=v! GetInteger64v=v! GetInteger64i_v=v! IsProgram=b!
    UseProgram=v! BindBuffersBase=v! BindBuffersRange=v! MemoryBarrier=v: DispatchCompute=v:

    GetString=s:u GetStringi=s:uu Flush=v: Finish=v: PixelStorei=v:ui

    CreateBuffers=v:ip DeleteBuffers=v:ip IsBuffer=b:u NamedBufferStorage=v:unpu
    NamedBufferData=v:unpu NamedBufferSubData=v:unnp
    GetNamedBufferSubData=v:unnp
    CopyNamedBufferSubData=v:uunnn ClearNamedBufferData=v:uuuup MapNamedBufferRange=p:unnu
    GetNamedBufferParameteri64v=v:uup NamedBufferPageCommitmentARB=v:unnb BindBuffer=v:uu
    BindBufferRange=v:uuunn CreateMemoryObjectsEXT=v:ip
    DeleteMemoryObjectsEXT=v:ip ImportMemoryFdEXT=v:uqui NamedBufferStorageMemEXT=v:unuq
    MemoryObjectParameterivEXT=v:uup GetUnsignedBytei_vEXT=v:uup TextureStorageMem2DEXT=v:uiuiiuq

    CreateTextures=v:uip DeleteTextures=v:ip IsTexture=b:u TextureBuffer=v:uuu
    TextureSubImage2D=v:uiiiiiuup TextureSubImage3D=v:uiiiiiiiuup
    GetTextureSubImage=v:uiiiiiiiuuip GetTextureImage=v:uiuuip
    ClearTexImage=v:uiuup CopyImageSubData=v:uuiiiiuuiiiiiii GetTextureParameteriv=v:uup
    TextureParameteri=v:uui GetTextureLevelParameteriv=v:uiup ActiveTexture=v:u BindTexture=v:uu
    BindTextureUnit=v:uu BindSampler=v:uu BindImageTexture=v:uuibiuu

    CreateShader=u:u ShaderSource=v:uipp CompileShader=v:u GetShaderiv=v:uup
    GetShaderInfoLog=v:uipp DeleteShader=v:u CreateProgram=u: AttachShader=v:uu
    MaxShaderCompilerThreadsARB=v:u
    LinkProgram=v:u ProgramParameteri=v:uui GetProgramiv=v:uup GetProgramInfoLog=v:uipp
    GetProgramBinary=v:uippp ProgramBinary=v:uupi DeleteProgram=v:u GetUniformLocation=i:us
    Uniform1iv=v:iip Uniform2iv=v:iip Uniform3iv=v:iip Uniform4iv=v:iip
    Uniform1fv=v:iip Uniform2fv=v:iip Uniform3fv=v:iip Uniform4fv=v:iip

    FenceSync=p:uu DeleteSync=v:p ClientWaitSync=u:puq GenQueries=v:ip DeleteQueries=v:ip
    QueryCounter=v:uu GetQueryObjectui64v=v:uup
    """.split()
)

_ERRORS = {
    e.INVALID_ENUM: "GL_INVALID_ENUM",
    e.INVALID_VALUE: "GL_INVALID_VALUE",
    e.INVALID_OPERATION: "GL_INVALID_OPERATION",
    e.CONTEXT_LOST: "GL_CONTEXT_LOST: the device was reset; start the process again",
}

# GL keeps a flag for each kind of error, and a lost context may set one again and again.
_ERROR_FLAGS = 8


def function(address: int, signature: str) -> Any:
    """The C function at an address. `signature` is "result:arguments", in letters of `_TYPES`.

    With no arguments listed it takes ints, bytes and ctypes objects, in half the time. With "!" for
    the colon it also keeps the GIL, which suits only a function that never waits.
    """
    prototype = ctypes.PYFUNCTYPE if "!" in signature else ctypes.CFUNCTYPE
    return prototype(*[_TYPES[letter] for letter in signature if letter.isalpha()])(address)


class GlApi:
    """One context's entry points, without their `gl` prefix."""

    def __init__(self) -> None:
        self._addresses: dict[str, int | None] = {}
        self._result = (ctypes.c_int * 1)()

    def load(self, address_of: Callable[[str], int | None]) -> None:
        """Look them all up. The context must be current: WGL finds none otherwise."""
        self._addresses = {name: address_of(f"gl{name}") for name in _SIGNATURES}

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        if not (address := self._addresses.get(name)):
            raise UnsupportedError(f"the OpenGL driver has no gl{name}")
        setattr(self, name, function(address, _SIGNATURES[name]))
        return getattr(self, name)

    def take_errors(self) -> list[int]:
        """Clear the error flags, and give those that were set."""
        errors: list[int] = []
        while len(errors) < _ERROR_FLAGS and (error := self.GetError()):
            errors.append(error)
        return errors

    def check(self, doing: str = "a call") -> None:
        """Raise for any error since the last check."""
        if first := self.GetError():
            self.fail(first, doing)

    def fail(self, first: int, doing: str) -> NoReturn:
        """Raise for an error that was taken, and clear any others."""
        if e.OUT_OF_MEMORY in [first, *self.take_errors()]:
            raise LimitError(f"the OpenGL device ran out of memory in {doing}")
        raise DeviceError(f"OpenGL failed in {doing}: {_ERRORS.get(first, hex(first))}")

    def integer(self, name: int, index: int | None = None) -> int:
        """One integer of the context's state."""
        if index is None:
            self.GetIntegerv(name, self._result)
        else:
            self.GetIntegeri_v(name, index, self._result)
        return int(self._result[0])

    def extensions(self) -> frozenset[str]:
        """The extensions of the context. A non-null address proves nothing under EGL."""
        count = self.integer(e.NUM_EXTENSIONS)
        return frozenset(self.GetStringi(e.EXTENSIONS, i).decode() for i in range(count))


def query(getter: Any, *arguments: int, of: Any = ctypes.c_int) -> int:
    """The integer that a function writes through its last argument."""
    result = of()
    getter(*arguments, ctypes.byref(result))
    return int(result.value)


def delete(deleter: Any, name: int) -> None:
    """Delete one object, with a function that takes an array of them."""
    deleter(1, ctypes.byref(ctypes.c_uint(name)))
