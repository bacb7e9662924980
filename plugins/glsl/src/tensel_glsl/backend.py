"""The OpenGL backend: its devices, and drivers for them and for the user's contexts."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from tensel import DeviceError, TenselError
from tensel.model import DeviceInfo, Quirk
from tensel.plugins import Backend, CRunner
from tensel_glsl.device.driver import GlDriver
from tensel_glsl.device.limits import describe
from tensel_glsl.gl import headless
from tensel_glsl.gl.context import GlContext
from tensel_glsl.gl.egl import INSTALL
from tensel_glsl.gl.own_context import OwnContext
from tensel_glsl.source.printer import GlslEsPrinter, GlslPrinter

_RUNNER = Path(__file__).with_name("runner")
_QUIRKS = Quirk.REORDERS_SUMS, Quirk.MISFOLDS_INTEGERS, Quirk.LEAKY_LOOPS


class GlBackend(Backend):
    """Runs desktop GLSL, and exports it and GLSL ES."""

    name = "glsl"
    printers = (GlslPrinter, GlslEsPrinter)
    runners = (
        CRunner([GlslPrinter.TARGET], _RUNNER, _QUIRKS),
        CRunner([GlslEsPrinter.TARGET], _RUNNER, [*_QUIRKS, Quirk.NO_READONLY_BUFFERS]),
    )
    priority = 10
    late_imports = ("moderngl",)

    def __init__(self) -> None:
        self._found: list[tuple[DeviceInfo, Callable[[], headless.Headless]]] = []
        self._unusable: dict[str, str] = {}

    def devices(self) -> Sequence[DeviceInfo]:
        self._found = self._found or _discover(self._unusable)
        return [attrs.evolve(info, index=index) for index, (info, _) in enumerate(self._found)]

    def unusable_devices(self) -> Mapping[str, str]:
        return self._unusable

    def open(self, info: DeviceInfo) -> GlDriver:
        self.devices()
        _, make = self._found[info.index]
        context = OwnContext(make())
        context.start_moderngl()
        return GlDriver(context, info, owns=True)

    def adopt(self, native: object) -> GlDriver | None:
        moderngl = sys.modules.get("moderngl")
        if moderngl is None or not isinstance(native, moderngl.Context):
            return None
        context = GlContext.of(native)
        return GlDriver(context, describe(context), owns=False)


def _discover(unusable: dict[str, str]) -> list[tuple[DeviceInfo, Callable[[], headless.Headless]]]:
    found = []
    for name, make in headless.makers().items():
        try:
            found.append((describe(OwnContext(make())), make))
        except TenselError as error:
            unusable[name] = str(error)
    if not found:
        cause = "; ".join(dict.fromkeys(unusable.values())) or "EGL lists no device"
        cure = INSTALL if sys.platform == "linux" else "install your GPU's driver"
        raise DeviceError(f"no OpenGL 4.3 driver: {cause}; {cure}")
    return sorted(found, key=lambda pair: pair[0].kind != "gpu")
