"""A helper process that builds programs: see `Driver.builder`. Any error ends it.

It runs as a script, with neither tensel nor pyopencl, whose imports would double its start.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p

# The rest of the plugin takes these from here, so that a helper finds and builds as it does.
BUILD_OPTIONS = b"-w"
EXTRA_DRIVERS, NVIDIA_DRIVER = "OCL_ICD_FILENAMES", "libnvidia-opencl.so.1"

_ALL_DEVICES, _DEVICE_NAME, _DRIVER_VERSION = c_uint64(0xFFFFFFFF), 0x102B, 0x102D
_BINARY_SIZES, _BINARIES = 0x1165, 0x1166
_MOST_LISTED, _LONGEST_TEXT = 64, 1024


def _devices(cl: ctypes.CDLL) -> Iterator[c_void_p]:
    def listed(function: str, *arguments: object) -> Iterator[c_void_p]:
        handles = (c_void_p * _MOST_LISTED)()
        cl[function](*arguments, len(handles), handles, byref(c_uint()))
        return map(c_void_p, filter(None, handles))

    for platform in listed("clGetPlatformIDs"):
        yield from listed("clGetDeviceIDs", platform, _ALL_DEVICES)


def _identity(cl: ctypes.CDLL, device: c_void_p) -> Iterator[str]:
    for parameter in _DEVICE_NAME, _DRIVER_VERSION:
        text = ctypes.create_string_buffer(_LONGEST_TEXT)
        cl.clGetDeviceInfo(device, parameter, c_size_t(len(text)), text, None)
        yield text.value.decode(errors="replace")


def _binary(cl: ctypes.CDLL, context: c_void_p, source: bytes) -> bytes:
    """Empty if the driver refuses the source."""
    sources, size = (c_char_p * 1)(source), c_size_t()
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, sources, None, None))
    if not cl.clBuildProgram(program, 0, None, BUILD_OPTIONS, None, None):
        cl.clGetProgramInfo(
            program, _BINARY_SIZES, c_size_t(ctypes.sizeof(size)), byref(size), None
        )
    binary = ctypes.create_string_buffer(size.value)
    places = (c_void_p * 1)(ctypes.addressof(binary))
    failed = not size or cl.clGetProgramInfo(
        program, _BINARIES, c_size_t(ctypes.sizeof(places)), places, None
    )
    cl.clReleaseProgram(program)
    return b"" if failed else binary.raw


def _serve(library: str, *identity: str) -> None:
    questions, answers, answer = sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), b""
    os.dup2(2, 1)  # Drivers print.
    os.environ.setdefault(EXTRA_DRIVERS, NVIDIA_DRIVER)
    cl = ctypes.CDLL(library)
    cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p
    device = next(each for each in _devices(cl) if tuple(_identity(cl, each)) == identity)
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    while context:
        answers.write(b"%d\n%b" % (len(answer), answer))
        answers.flush()
        answer = _binary(cl, context, questions.read(int(questions.readline())))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
