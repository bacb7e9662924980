"""Calls that pyopencl lacks, makes slowly or keeps the GIL for, through the loader that it uses."""

import ctypes
import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyopencl as cl

_IMAGE_PITCH_ALIGNMENT = 0x104A
_SUB_GROUP_SIZES_INTEL = 0x4108

# The wheel brings a loader of its own, and a look-up in its module reaches that one.
_LIBRARY = "OpenCL" if sys.platform == "win32" else str(cl._cl.__file__)


@functools.cache
def library() -> ctypes.CDLL:
    """The OpenCL loader."""
    return ctypes.CDLL(_LIBRARY)


def builder(device: cl.Device) -> list[str]:
    """The command for a process that builds programs for a device, through the same loader."""
    script = str(Path(__file__).with_name("builder.py"))
    return [sys.executable, "-I", "-S", script, _LIBRARY, device.name, device.driver_version]


def _ask(function: str, handle: int, parameter: int, answer: Any) -> Any:
    """`answer`, which a `clGet...Info` function has filled in; still zeros if that fails."""
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    getter = getattr(library(), function)
    getter(ctypes.c_void_p(handle), parameter, size, ctypes.byref(answer), None)
    return answer


def start() -> None:
    """Load the drivers, while other threads run."""
    library().clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))


def new_context(device: cl.Device) -> cl.Context:
    """Make one while other threads run. If that fails, pyopencl's own attempt raises."""
    create = library().clCreateContext
    create.restype = ctypes.c_void_p
    handle = create(None, 1, ctypes.byref(ctypes.c_void_p(device.int_ptr)), None, None, None)
    return cl.Context.from_int_ptr(handle, retain=False) if handle else cl.Context([device])


def new_kernel(program: int, name: str, arguments: Mapping[int, bytes]) -> ctypes.c_void_p:
    """A kernel object, with the bytes of its arguments by slot; null if the driver refuses."""
    create = library().clCreateKernel
    create.restype = ctypes.c_void_p
    kernel = ctypes.c_void_p(create(ctypes.c_void_p(program), name.encode(), None))
    for slot, value in arguments.items():
        if kernel and library().clSetKernelArg(kernel, slot, ctypes.c_size_t(len(value)), value):
            library().clReleaseKernel(kernel)
            kernel.value = None
    return kernel


def intel_subgroup_sizes(device: cl.Device) -> tuple[int, ...]:
    """The sizes that a kernel can ask for."""
    room = (ctypes.c_size_t * 16)()
    return tuple(
        filter(None, _ask("clGetDeviceInfo", device.int_ptr, _SUB_GROUP_SIZES_INTEL, room))
    )


def image_pitch_alignment(device: cl.Device) -> int:
    """Texels that the rows of an image over a buffer are aligned to; 0 if there is no answer."""
    return int(
        _ask("clGetDeviceInfo", device.int_ptr, _IMAGE_PITCH_ALIGNMENT, ctypes.c_uint()).value
    )


def related_handle(memory: int, parameter: int) -> int:
    """The context or the parent of a memory object, as a bare handle; 0 if it has none.

    pyopencl would retain it, which Intel's driver refuses once its owner has let go of it.
    """
    return int(_ask("clGetMemObjectInfo", memory, parameter, ctypes.c_size_t()).value)
