"""wgpu-native's C API, and every other use of wgpu's and cffi's private parts.

wgpu's Python classes cost several times what the calls under them do, and reach neither trusted
shaders nor a fence that can be polled. This is why the plugin pins their versions.

A call through `checked` raises the error that it causes; one through `lib` only logs it. Errors
in recording commands wait for the encoder's finish. An error in a submission aborts the process.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import _api, _helpers

from tensel import DeviceError, LimitError

ffi: Any = _api.ffi
lib: Any = _api.lib
checked: Any = _api.libf

# Vulkan, Metal and Direct3D 12. cffi cannot evaluate the header's own WGPUInstanceBackend_Primary.
_PRIMARY_BACKENDS = 0b1101

Handle = Any
"""A pointer to an object or a structure of the C API."""


def _learn_types() -> None:
    """Fill cffi's cache of types by their text, with one parse.

    It parses all 432 of wgpu's typedefs again for each new text, which would add up to half a
    second before the first result.
    """
    typedefs, structs, _ = map(set, ffi.list_types())
    texts = {f"{name} *": f"{name} **" for name in [*typedefs & structs, "uint32_t"]}
    listed = "Adapter FeatureName BindGroupLayout BindGroupLayoutEntry BindGroupEntry".split()
    texts |= {f"WGPU{name}[]": f"WGPU{name}(*)[]" for name in listed}
    pointers = ffi.typeof(f"void(*)({', '.join(texts.values())})").args
    for text, pointer in zip(texts, pointers, strict=True):
        ffi._parsed_types.setdefault(text, (pointer.item, False))


_learn_types()

destruction = threading.RLock()
"""Held from the check that objects are alive until their submission, and while one is destroyed."""


def _excluding_submissions(destroy: Callable[[Handle], None]) -> Callable[[Handle], None]:
    def guarded(doomed: Handle) -> None:
        with destruction:
            destroy(doomed)

    return guarded


for _name in ("wgpuBufferDestroy", "wgpuTextureDestroy", "wgpuDeviceDestroy"):
    setattr(checked, _name, _excluding_submissions(getattr(checked, _name)))


def handle(wrapper: Any) -> Handle:
    """The C object under one of wgpu's Python objects."""
    return wrapper._internal


def device_of(wrapper: Any) -> Any:
    """The `GPUDevice` that made a buffer or a texture."""
    return wrapper._device


def require_alive(device: Any) -> None:
    """The device must not have been destroyed."""
    if device._poller is None:
        raise DeviceError("the wgpu.GPUDevice was destroyed; request a new one, and adopt that")


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise tensel's errors in place of wgpu's."""
    try:
        yield
    except wgpu.GPUError as error:
        cause = error.message.strip().splitlines()[-1].strip()
        # wgpu-native reports most failed allocations as validation errors.
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "Not enough memory" in cause:
            raise LimitError("the device is out of memory; release tensors or split them") from None
        raise DeviceError(f"wgpu failed: {cause}") from error


def callback_info(device: Any, kind: str, append: Callable[[int], None]) -> Handle:
    """A `WGPU{kind}CallbackInfo` whose callback gives its status, alone, to a built-in method.

    A Python function would not do: Ctrl-C would be raised inside it, and both would be lost.
    """
    callback = ffi.callback("void(uint32_t)", append)
    # wgpu may call it for as long as the device lives.
    vars(device).setdefault("_tensel_callbacks", []).append(callback)
    fields = {
        "mode": lib.WGPUCallbackMode_AllowProcessEvents,
        "callback": ffi.cast(f"WGPU{kind}Callback", callback),
    }
    return ffi.new(f"WGPU{kind}CallbackInfo *", fields)[0]


def trusted_shader(device: Any, source: str, *, count_loops: bool) -> Any:
    """A `GPUShaderModule` without wgpu's index clamps and, unless asked for, its loop counters.

    Core has guarded every access already, and a counter stops drivers from unrolling a loop.
    """
    text = source.encode(errors="replace")
    characters = ffi.from_buffer(text)
    wgsl = ffi.new(
        "WGPUShaderSourceWGSL *",
        {"chain": {"sType": lib.WGPUSType_ShaderSourceWGSL}, "code": (characters, len(text))},
    )
    chain = ffi.addressof(wgsl, "chain")
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": chain})
    checks = lib.WGPUShaderRuntimeChecks_ForceLoopBounding if count_loops else 0
    module = checked.wgpuDeviceCreateShaderModuleTrusted(handle(device), descriptor, checks)
    return _api.GPUShaderModule("", module, device)


@functools.cache
def _instance_without_gl() -> Handle:
    # Starting wgpu's GL backend makes an EGL context current, in place of the user's.
    fields = {
        "chain": {"sType": lib.WGPUSType_InstanceExtras},
        "backends": _PRIMARY_BACKENDS,
    }
    extras = ffi.new("WGPUInstanceExtras *", fields)
    chain = ffi.addressof(extras, "chain")
    return lib.wgpuCreateInstance(ffi.new("WGPUInstanceDescriptor *", {"nextInChain": chain}))


def _instance() -> Handle:
    return _helpers._the_instance or _instance_without_gl()


def publish_instance() -> None:
    """Make wgpu use our instance, unless it has one: objects of two instances must never meet."""
    _helpers._the_instance = _instance()


@contextmanager
def _quiet_wayland() -> Iterator[None]:
    # Mesa's device-select layer tries Wayland, which prints an error if this is not set.
    name = "XDG_RUNTIME_DIR"
    borrowed = os.environ.setdefault(name, os.devnull) == os.devnull
    try:
        yield
    finally:
        if borrowed:
            os.environ.pop(name, None)


def enumerate_adapters() -> list[Any]:
    """Every `GPUAdapter` on Vulkan, Metal and Direct3D 12."""
    options = ffi.new("WGPUInstanceEnumerateAdapterOptions *")
    options.backends = _PRIMARY_BACKENDS
    fill = functools.partial(lib.wgpuInstanceEnumerateAdapters, _instance(), options)
    with _quiet_wayland():
        found = ffi.new("WGPUAdapter[]", fill(ffi.NULL))
        fill(found)
    return [_api.gpu._create_adapter(adapter) for adapter in found]
