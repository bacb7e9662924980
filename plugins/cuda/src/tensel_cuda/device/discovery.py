"""Finds the GPUs, and asks each for what sets it apart from the preset."""

from concurrent.futures import ThreadPoolExecutor

import attrs

from tensel import DeviceError
from tensel.model import DeviceInfo
from tensel_cuda.device import nvrtc
from tensel_cuda.device.api import call, cu
from tensel_cuda.source.preset import EARLY_LAUNCH, HOPPER, of_capability


def _attribute(index: int, name: str) -> int:
    which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, which, call(cu.cuDeviceGet, index)))


def capability(index: int) -> int:
    """A GPU's compute capability, such as 90 for 9.0."""
    major, minor = (_attribute(index, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return 10 * major + minor


def describe_devices(unusable: dict[str, str]) -> list[DeviceInfo]:
    """Each GPU, under CUDA's own number for it. Those that are left out go into `unusable`."""
    try:
        _, driver = cu.cuDriverGetVersion()
    except RuntimeError:
        raise DeviceError("NVIDIA's driver is missing; install version 580 or later") from None
    with ThreadPoolExecutor(1) as beside:
        loading = beside.submit(nvrtc.version)
        (code,) = cu.cuInit(0)
    if code:
        raise DeviceError(f"NVIDIA's driver finds no GPU that it can use ({code.name})")
    compiler = loading.result()
    if driver // 1000 < compiler[0]:
        raise DeviceError(
            f"NVIDIA's driver is for CUDA {driver // 1000}, and NVRTC for {compiler[0]}; update it"
        )
    infos = []
    for index in range(call(cu.cuDeviceGetCount)):
        device = call(cu.cuDeviceGet, index)
        name = call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        if not (target := nvrtc.architecture(capability(index))):
            unusable[name] = f"NVRTC {compiler[0]} does not compile for a GPU of this age"
            continue
        memory = call(cu.cuDeviceTotalMem, device)
        shared = _attribute(index, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        infos.append(
            attrs.evolve(
                of_capability(capability(index), shared),
                name=name,
                index=index,
                driver=f"CUDA {driver // 1000}.{driver % 1000 // 10}, "
                f"NVRTC {compiler[0]}.{compiler[1]} for {target}",
                features=frozenset([EARLY_LAUNCH] * (capability(index) >= HOPPER)),
                memory_bytes=memory,
                compute_units=_attribute(index, "MULTIPROCESSOR_COUNT"),
                max_allocation_bytes=memory,
                max_binding_bytes=memory,
            )
        )
    return infos
