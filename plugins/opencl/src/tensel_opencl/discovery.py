"""Which OpenCL devices there are, and why others cannot be used."""

import ctypes
import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from tensel.model import DeviceInfo
from tensel_opencl import loader
from tensel_opencl.builder import EXTRA_DRIVERS, NVIDIA_DRIVER
from tensel_opencl.capabilities import POCL, describe, is_gpu, is_pocl

_VENDORS = "OCL_ICD_VENDORS"
_LOADER_SETTINGS = (EXTRA_DRIVERS, _VENDORS, "OPENCL_VENDOR_PATH")

NO_DRIVER = (
    "no OpenCL driver is installed; install your GPU's, or one for the CPU with "
    "`pip install pocl-binary-distribution` or `apt install pocl-opencl-icd`"
)

_spare_context: dict[cl.Device, cl.Context] = {}
"""The one that described the likeliest device, until any is opened: NVIDIA's take 0.3 s to make."""


def obstacle(device: cl.Device) -> str | None:
    """Why the device cannot run our kernels, with the cure; None if it can."""
    if _version(device.version) < (1, 2):
        return f"{device.name} has {device.version}, and 1.2 is needed; update its driver"
    if not (device.available and device.compiler_available):
        return f"{device.name} is not available, or its driver has no compiler"
    if is_pocl(device) and re.search(r"x86_64\S*-generic$", device.version):
        return (
            f"PoCL {device.driver_version} is older than this processor, and compiles nothing for "
            "it; install a newer one, as with `apt install pocl-opencl-icd`"
        )
    # This is the release that the wheel holds. Without a linker it aborts at the first launch.
    runs_ld = is_pocl(device) and _version(device.driver_version) < (3, 1)
    if runs_ld and not shutil.which("ld", path=os.environ.get("PATH", "")):
        return "PoCL needs the linker `ld`, which is not on the path; `apt install binutils`"
    return None


def usable_devices() -> list[cl.Device]:
    """The devices that can run our kernels: GPUs, CPUs, then others, and no hardware twice."""
    usable = [device for device in _listed_devices() if not obstacle(device)]
    # The system's PoCL and the wheel's would each offer the same processor.
    pocl = [device for device in usable if is_pocl(device) and not is_gpu(device)]
    newest = max(pocl, key=lambda device: _version(device.driver_version), default=None)
    unique = [device for device in usable if device not in pocl or device == newest]
    return sorted(unique, key=lambda each: (not is_gpu(each), not each.type & cl.device_type.CPU))


def describe_devices(unusable: dict[str, str]) -> list[DeviceInfo]:
    """What each of `usable_devices` can do. Every other device goes into `unusable`, with why."""
    infos = []
    unusable |= {each.name.strip(): why for each in _listed_devices() if (why := obstacle(each))}
    for index, device in enumerate(usable_devices()):
        try:
            context = loader.new_context(device)
            infos.append(describe(context, device, index))
        except Exception as error:  # Whatever one driver does costs the others nothing.
            unusable[f"{device.name.strip()} (opencl:{index})"] = f"it cannot be opened: {error}"
        else:
            if index == 0:
                _spare_context[device] = context
    return infos


def idle_drivers() -> dict[str, str]:
    """The drivers that are installed and offer no device, with why."""
    serving = {device.platform.name for device in _listed_devices()}
    empty = {each.name: _why_empty(each) for each in _platforms() if each.name not in serving}
    return empty | dict(_unloadable_drivers())


def _unloadable_drivers() -> Iterator[tuple[str, str]]:
    """The loader passes over an ICD file whose library does not load, and says nothing."""
    for file in sorted(Path(os.environ.get(_VENDORS) or "/etc/OpenCL/vendors").glob("*.icd")):
        try:
            ctypes.CDLL(file.read_text("utf-8", "replace").strip())
        except (OSError, ValueError) as error:
            yield str(file), f"its library does not load: {error}"


def _why_empty(platform: cl.Platform) -> str:
    cure = "; set POCL_CACHE_DIR to a folder that it can write" if platform.name == POCL else ""
    try:
        platform.get_devices()
    except cl.Error as error:
        return f"the driver finds no device{cure} ({error})"
    return f"the driver finds no device{cure}"


def new_context(index: int) -> cl.Context:
    """A context that nobody else has, on one of `usable_devices`."""
    device = usable_devices()[index]
    context = _spare_context.pop(device, None) or loader.new_context(device)
    _spare_context.clear()
    return context


def _listed_devices() -> list[cl.Device]:
    devices: list[cl.Device] = []
    for platform in _platforms():
        try:
            devices += platform.get_devices()
        except cl.Error:
            # A driver without its hardware costs the others nothing; see `idle_drivers`.
            continue
    return list(dict.fromkeys(devices))


def _platforms() -> list[cl.Platform]:
    _start_loader()
    try:
        return list(cl.get_platforms())
    except cl.Error:
        return []


@functools.cache
def _start_loader() -> None:
    # Containers often get NVIDIA's library without the file that names it to the loader. The
    # loader reads its settings once, and passes over a library that is missing.
    if unset := not any(name in os.environ for name in _LOADER_SETTINGS):
        os.environ[EXTRA_DRIVERS] = NVIDIA_DRIVER
    loader.start()
    if unset:
        del os.environ[EXTRA_DRIVERS]


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
