"""The backend and the bridge. They import NVIDIA's libraries only once a device is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensel import DeviceError, UnsupportedError
from tensel.model import DeviceInfo
from tensel.plugins import ArrayLibrary, Backend, Bridge, Driver, Route
from tensel_cuda.arrays.libraries import library_of
from tensel_cuda.source.printer import CudaPrinter


class CudaBackend(Backend):
    """Finds and opens NVIDIA's GPUs."""

    name = "cuda"
    printers = (CudaPrinter,)
    last_resort = True
    late_imports = ("tensel_cuda.device.driver",)

    def __init__(self) -> None:
        self._unusable: dict[str, str] = {}

    def devices(self) -> Sequence[DeviceInfo]:
        try:
            from tensel_cuda.device import discovery
        except ImportError:
            raise DeviceError(
                "NVIDIA's libraries are missing; run: pip install cuda-bindings nvidia-cuda-nvrtc"
            ) from None
        return discovery.describe_devices(self._unusable)

    def unusable_devices(self) -> Mapping[str, str]:
        return self._unusable

    def open(self, info: DeviceInfo) -> Driver[Any]:
        from tensel_cuda.device.driver import CudaDriver

        return CudaDriver(info)

    def array_library(self, kind: type) -> ArrayLibrary | None:
        return library_of(kind)


class GlBridge(Bridge):
    """From OpenGL to CUDA, on one GPU."""

    name = "cuda-graphics"
    priority = 30

    def connect(self, home: Driver[Any], guest: Driver[Any]) -> Route:
        if (home.info.backend, guest.info.backend) != ("glsl", "cuda"):
            raise UnsupportedError("it leads from a glsl device to a cuda one")
        from tensel_cuda.gl_route import GraphicsRoute

        return GraphicsRoute(home, guest)  # type: ignore[arg-type]
