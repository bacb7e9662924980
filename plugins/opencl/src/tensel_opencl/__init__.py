"""The OpenCL backend of tensel: it emits OpenCL C 1.2, and runs it through pyopencl."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensel
from tensel.model import DeviceInfo, Quirk
from tensel.plugins import Backend, Bridge, CRunner, Driver
from tensel_opencl.bridges import BRIDGES
from tensel_opencl.printer import OpenClPrinter

__all__ = ["tensel_backends", "tensel_bridges"]

_QUIRKS = Quirk.MISFOLDS_INTEGERS, Quirk.MISBRANCHES_AT_BARRIERS, Quirk.MISVECTORIZES_LOOPS


class OpenClBackend(Backend):
    """Finds and opens OpenCL devices. Each method imports what needs pyopencl."""

    name = "opencl"
    printers = (OpenClPrinter,)
    runners = (CRunner([OpenClPrinter.TARGET], Path(__file__).with_name("runner"), _QUIRKS),)
    late_imports = ("tensel_opencl.driver",)

    def __init__(self) -> None:
        self._unusable: dict[str, str] = {}

    @property
    def priority(self) -> int:  # type: ignore[override]
        """First, except on macOS: Apple has deprecated its OpenCL, and WebGPU runs on Metal."""
        return 15 if sys.platform == "darwin" else 30

    def devices(self) -> Sequence[DeviceInfo]:
        from tensel_opencl import discovery

        infos = discovery.describe_devices(self._unusable)
        if not infos and not self.unusable_devices():
            raise tensel.DeviceError(discovery.NO_DRIVER)
        return infos

    def unusable_devices(self) -> Mapping[str, str]:
        from tensel_opencl import discovery

        return self._unusable | discovery.idle_drivers()

    def open(self, info: DeviceInfo) -> Driver[Any]:
        from tensel_opencl.driver import OpenClDriver

        return OpenClDriver.open(info)

    def adopt(self, native: object) -> Driver[Any] | None:
        pyopencl = sys.modules.get("pyopencl")
        if pyopencl is None or not isinstance(native, pyopencl.CommandQueue):
            return None
        from tensel_opencl.driver import OpenClDriver

        return OpenClDriver.adopt(native)


@tensel.hookimpl
def tensel_backends() -> list[Backend]:
    """The one backend of this plugin."""
    return [OpenClBackend()]


@tensel.hookimpl
def tensel_bridges() -> list[Bridge]:
    """The ways to share memory with an OpenGL device."""
    return list(BRIDGES)
