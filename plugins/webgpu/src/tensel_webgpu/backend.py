"""The backend's front door, which leaves wgpu unimported until a device is wanted."""

import sys
from collections.abc import Sequence
from typing import Any

from tensel import DeviceError
from tensel.model import DeviceInfo
from tensel.plugins import Backend, Driver
from tensel_webgpu.printer import WgslPrinter
from tensel_webgpu.runner import WebRunner


class WebGpuBackend(Backend):
    """Emits WGSL, and runs it on Vulkan, Metal or Direct3D 12 through wgpu."""

    name = "webgpu"
    printers = (WgslPrinter,)
    runners = (WebRunner(),)
    priority = 20
    late_imports = ("tensel_webgpu.driver",)

    def devices(self) -> Sequence[DeviceInfo]:
        try:
            from tensel_webgpu import adapters
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(
                f"wgpu does not load ({error}); run `pip install --force-reinstall wgpu~=0.33.0`"
            ) from error
        return adapters.discover()

    def open(self, info: DeviceInfo) -> Driver[Any]:
        from tensel_webgpu import adapters, driver

        return driver.WebGpuDriver(adapters.request_device(info.index), info.index, adopted=False)

    def adopt(self, native: object) -> Driver[Any] | None:
        wgpu = sys.modules.get("wgpu")
        if wgpu is None or not isinstance(native, wgpu.GPUDevice):
            return None
        from tensel_webgpu import driver

        return driver.WebGpuDriver(native, 0, adopted=True)
