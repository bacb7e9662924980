"""Print the seconds that an API takes to give a context, through its usual package and no more."""

import os
import sys
import time


def _cuda() -> None:
    from cuda.bindings import driver

    driver.cuInit(0)
    code, _ = driver.cuDevicePrimaryCtxRetain(driver.cuDeviceGet(0)[1])
    assert not code


def _opencl() -> None:
    os.environ.setdefault("OCL_ICD_FILENAMES", "libnvidia-opencl.so.1")
    import pyopencl

    pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])


def _glsl() -> None:
    import moderngl

    moderngl.create_context(430, standalone=True, backend="egl")


def _webgpu() -> None:
    import wgpu
    from wgpu.backends.wgpu_native import extras

    extras.set_instance_extras(backends=["Primary"])
    wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()


if __name__ == "__main__":
    start = time.perf_counter()
    {"cuda": _cuda, "opencl": _opencl, "glsl": _glsl, "webgpu": _webgpu}[sys.argv[1]]()
    print(time.perf_counter() - start)
