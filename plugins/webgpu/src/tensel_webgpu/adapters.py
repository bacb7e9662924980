"""Finding adapters, opening them, and describing them to core."""

import re
from typing import Any

import attrs
import wgpu

from tensel import DeviceError
from tensel.model import DeviceInfo, Family, Quirk, Storage, TexelFormat, preset
from tensel_webgpu import native
from tensel_webgpu.formats import FORMAT_NAMES
from tensel_webgpu.printer import FLOAT_ATOMICS, NEAREST_HALVES, WGPU_SUBGROUPS

_MORE_FORMATS = "texture-adapter-specific-format-features"
_PRINTED_FEATURES = frozenset({FLOAT_ATOMICS, WGPU_SUBGROUPS})
_WANTED_FEATURES = {"shader-f16", "timestamp-query", _MORE_FORMATS, *_PRINTED_FEATURES}
_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_NVIDIA, _APPLE = 0x10DE, 0x106B
_FAMILIES = {0x1002: Family.AMD, _APPLE: Family.APPLE, 0x13B5: Family.MALI, 0x5143: Family.ADRENO}
_DEFAULTS = preset("webgpu")


def _adapters() -> list[Any]:
    """One adapter for each GPU, the fastest kind first."""
    found = native.enumerate_adapters()
    # Windows offers a GPU through two APIs. Equal ids within one API are equal cards.
    apis: dict[tuple[int, int], str] = {}
    distinct = []
    for adapter in found:
        info, api = adapter.info, adapter.info["backend_type"]
        if apis.setdefault((info["vendor_id"], info["device_id"]), api) == api:
            distinct.append(adapter)
    return sorted(distinct, key=lambda adapter: _RANKS.get(adapter.info["adapter_type"], 2))


def discover() -> list[DeviceInfo]:
    """A description of each adapter, with none of them opened."""
    if adapters := _adapters():
        return [_describe(each.info, each, index) for index, each in enumerate(adapters)]
    raise DeviceError(
        "wgpu finds no Vulkan, Metal or Direct3D 12 adapter; install your GPU's driver, or on "
        "Debian and Ubuntu run `apt-get install mesa-vulkan-drivers libvulkan1`"
    )


def request_device(index: int) -> Any:
    """A `GPUDevice` with all that the adapter's limits allow."""
    native.publish_instance()
    adapter = _adapters()[index]
    try:
        return adapter.request_device_sync(
            label="tensel",
            required_features=sorted(_WANTED_FEATURES & adapter.features),
            required_limits=adapter.limits,
        )
    except RuntimeError as error:
        raise DeviceError(f"wgpu cannot open {adapter.info['device']}: {error}") from error


def describe_device(device: Any, index: int) -> DeviceInfo:
    """A device by its own limits and features, which may be less than its adapter's."""
    info = _describe(device.adapter_info, device, index)
    optional = info.writable_formats - _DEFAULTS.writable_formats
    refused = {texel for texel in optional if not _is_writable(device, texel)}
    return attrs.evolve(info, writable_formats=info.writable_formats - refused)


def _is_writable(device: Any, texel: TexelFormat) -> bool:
    # wgpu-native has no query for the features of a format.
    try:
        device.create_texture(size=(1, 1, 1), format=FORMAT_NAMES[texel], usage="STORAGE_BINDING")
    except wgpu.GPUValidationError:
        return False
    return True


def is_lavapipe(identity: Any) -> bool:
    """Whether a `GPUAdapterInfo` is that of Mesa's CPU driver."""
    return bool(identity["device"].startswith("llvmpipe"))


def _subgroup_sizes(identity: Any) -> tuple[int, ...]:
    # wgpu-py does not pass on the adapter's own figures.
    if bits := is_lavapipe(identity) and re.search(r"(\d+) bits", identity["device"]):
        return (int(bits[1]) // 32,)
    fixed = identity["vendor_id"] in (_NVIDIA, _APPLE)
    return (32,) if fixed else preset("webgpu-subgroups").subgroup_sizes


def _describe(identity: Any, source: Any, index: int) -> DeviceInfo:
    """`source` is an adapter or a device."""
    limits, features = source.limits, source.features
    all_writable = _MORE_FORMATS in features
    # Our buffers are whole 16-byte elements.
    allocation_bytes = limits["max-buffer-size"] // 16 * 16
    rounds = (identity["vendor_id"], identity["backend_type"]) == (_NVIDIA, "Vulkan")
    quirks = {
        Quirk.REORDERS_SUMS: True,
        Quirk.MISFOLDS_INTEGERS: identity["vendor_id"] == _NVIDIA,
        Quirk.LEAKY_LOOPS: is_lavapipe(identity),
        Quirk.SLOW_LARGE_ARRAYS: is_lavapipe(identity),
    }
    return attrs.evolve(
        _DEFAULTS,
        name=identity["device"],
        kind="cpu" if identity["adapter_type"] == "CPU" else "gpu",
        index=index,
        driver=f"{identity['description']}, {identity['backend_type']}, wgpu {wgpu.__version__}",
        family=_FAMILIES.get(identity["vendor_id"], Family.OTHER),
        quirks=frozenset(quirk for quirk, applies in quirks.items() if applies),
        fallback_storages=(Storage.BUFFER,),
        writable_formats=frozenset(FORMAT_NAMES) if all_writable else _DEFAULTS.writable_formats,
        half_arithmetic="shader-f16" in features,
        subgroup_sizes=_subgroup_sizes(identity) if WGPU_SUBGROUPS in features else (),
        features=_PRINTED_FEATURES & features | frozenset([NEAREST_HALVES] * rounds),
        max_allocation_bytes=allocation_bytes,
        max_binding_bytes=min(
            limits["max-storage-buffer-binding-size"] // 16 * 16, allocation_bytes
        ),
        max_texture_2d=(limits["max-texture-dimension-2d"],) * 2,
        max_texture_3d=(limits["max-texture-dimension-3d"],) * 3,
        max_array_layers=limits["max-texture-array-layers"],
        max_group_size=tuple(limits[f"max-compute-workgroup-size-{axis}"] for axis in "xyz"),
        max_group_threads=limits["max-compute-invocations-per-workgroup"],
        max_groups=(limits["max-compute-workgroups-per-dimension"],) * 3,
        max_local_bytes=limits["max-compute-workgroup-storage-size"],
        max_buffers=limits["max-storage-buffers-per-shader-stage"],
        max_read_textures=limits["max-sampled-textures-per-shader-stage"],
        max_write_textures=limits["max-storage-textures-per-shader-stage"],
        max_loop_iterations=65535 if is_lavapipe(identity) else None,
    )
