"""What every GPU that CUDA 13 supports can do, and what later ones add."""

import attrs

from tensel.model import DeviceInfo, Quirk, texel_formats

AMPERE, HOPPER = 80, 90
"""Compute capabilities: the first with the tensor cores that we use, and the one with `wgmma`."""

EARLY_LAUNCH = "programmatic-dependent-launch"
"""From Hopper on, a kernel may start before the one before it ends, if it then waits for that."""

_FORMATS = texel_formats(1, 2, 4)

PRESET = DeviceInfo(
    backend="cuda",
    name="NVIDIA, compute capability 7.5 or later",
    quirks=frozenset({Quirk.MISFOLDS_INTEGERS}),
    readable_formats=_FORMATS,
    writable_formats=_FORMATS,
    zero_clamp=True,
    half_arithmetic=True,
    accumulators=12,
    max_allocation_bytes=2 << 30,
    max_binding_bytes=2 << 30,
    max_image_buffer_width=1 << 27,
    # The least of the limits for textures and surfaces, with layers and without.
    max_texture_2d=(32768, 32768),
    max_texture_3d=(16384, 16384, 16384),
    max_array_layers=2048,
    max_group_size=(1024, 1024, 64),
    max_group_threads=1024,
    max_groups=((1 << 31) - 1, 65535, 65535),
    max_local_bytes=48 << 10,
    # Together, these leave 512 of the 4,096 bytes of parameters to the uniform block.
    max_buffers=256,
    max_read_textures=128,
    max_write_textures=64,
    subgroup_sizes=(32,),
)


def of_capability(capability: int, local_bytes: int) -> DeviceInfo:
    """The preset for a compute capability, such as 90, with so much shared memory for a block."""
    return attrs.evolve(
        PRESET,
        name=f"NVIDIA, compute capability {capability / 10}",
        matrix_threads=(32,) * (capability >= AMPERE) + (128,) * (capability == HOPPER),
        max_local_bytes=local_bytes,
    )


PRESETS = {
    "cuda": PRESET,
    "cuda-sm80": of_capability(AMPERE, 99 << 10),
    "cuda-sm90a": of_capability(HOPPER, 227 << 10),
}
