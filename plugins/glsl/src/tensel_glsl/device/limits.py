"""What a GL context can do, as a `DeviceInfo`."""

import ctypes
import functools

from tensel.model import DeviceInfo, Family, Quirk
from tensel_glsl.gl import enums as e
from tensel_glsl.gl.api import query
from tensel_glsl.gl.context import GlContext
from tensel_glsl.gl.formats import FORMATS
from tensel_glsl.source.printer import FLOAT_ATOMICS, NEAREST_HALVES

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "basic render")
_FAMILIES = {
    "adreno": Family.ADRENO,
    "mali": Family.MALI,
    "radeon": Family.AMD,
    "apple": Family.APPLE,
}

# GL tells no limit for one object, and counts a texture's bytes in a 32-bit GLsizei.
_MAX_ALLOCATION = (1 << 31) - 4

# llvmpipe's guard against endless loops (LP_MAX_TGSI_LOOP_ITERATIONS).
_LLVMPIPE_LOOPS = 65535

# Each further level doubles the time that Mesa's and NVIDIA's compilers take: here a second or two.
_LOOP_DEPTH = 16

_SUBGROUP_FEATURES = (
    e.SUBGROUP_FEATURE_BASIC_BIT_KHR
    | e.SUBGROUP_FEATURE_ARITHMETIC_BIT_KHR
    | e.SUBGROUP_FEATURE_SHUFFLE_BIT_KHR
)


def describe(context: GlContext) -> DeviceInfo:
    """Ask a context for its identity and limits."""
    with context as gl:
        name, version = (gl.GetString(n).decode(errors="replace") for n in (e.RENDERER, e.VERSION))
        family = next((f for word, f in _FAMILIES.items() if word in name.lower()), Family.OTHER)
        llvmpipe, nvidia = "llvmpipe" in name, b"NVIDIA" in gl.GetString(e.VENDOR)
        quirks = {
            Quirk.NO_READONLY_BUFFERS: family is Family.MALI,
            Quirk.SERIAL_GUARDED_READS: nvidia,
            Quirk.MISFOLDS_INTEGERS: nvidia,
            Quirk.REORDERS_SUMS: True,
            Quirk.LEAKY_LOOPS: llvmpipe,
            Quirk.SLOW_LARGE_ARRAYS: llvmpipe,
        }
        limit = gl.integer

        def per_axis(which: int) -> tuple[int, int, int]:
            return limit(which, 0), limit(which, 1), limit(which, 2)

        def extended(extension: str, which: int) -> int:
            return limit(which) if extension in context.extensions else 0

        block = query(gl.GetInteger64v, e.MAX_SHADER_STORAGE_BLOCK_SIZE, of=ctypes.c_int64)
        memory = extended("GL_NVX_gpu_memory_info", e.GPU_MEMORY_INFO_DEDICATED_VIDMEM_NVX)
        subgroups = functools.partial(extended, "GL_KHR_shader_subgroup")
        in_compute = subgroups(e.SUBGROUP_SUPPORTED_STAGES_KHR) & e.COMPUTE_SHADER_BIT
        complete = not _SUBGROUP_FEATURES & ~subgroups(e.SUBGROUP_SUPPORTED_FEATURES_KHR)
        # Other drivers may leave part of every subgroup empty.
        widest = subgroups(e.SUBGROUP_SIZE_KHR) if in_compute and complete else 0
        sizes = tuple(1 << power for power in range(2, widest.bit_length()))
        features = frozenset([FLOAT_ATOMICS, *[NEAREST_HALVES] * nvidia]) & context.extensions
        return DeviceInfo(
            backend="glsl",
            name=name,
            kind="cpu" if any(word in name.lower() for word in _SOFTWARE) else "gpu",
            driver=version,
            family=family,
            quirks=frozenset(quirk for quirk, applies in quirks.items() if applies),
            readable_formats=frozenset(FORMATS),
            writable_formats=frozenset(FORMATS),
            subgroup_sizes=sizes[-1:] if nvidia or llvmpipe else sizes,
            features=features,
            memory_bytes=memory << 10,
            compute_units=extended("GL_NV_shader_thread_group", e.SM_COUNT_NV),
            max_allocation_bytes=_MAX_ALLOCATION,
            max_binding_bytes=min(block, _MAX_ALLOCATION),
            max_image_buffer_width=limit(e.MAX_TEXTURE_BUFFER_SIZE),
            max_texture_2d=(limit(e.MAX_TEXTURE_SIZE),) * 2,
            max_texture_3d=(limit(e.MAX_3D_TEXTURE_SIZE),) * 3,
            max_array_layers=limit(e.MAX_ARRAY_TEXTURE_LAYERS),
            max_group_size=per_axis(e.MAX_COMPUTE_WORK_GROUP_SIZE),
            max_group_threads=limit(e.MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
            max_groups=per_axis(e.MAX_COMPUTE_WORK_GROUP_COUNT),
            max_local_bytes=limit(e.MAX_COMPUTE_SHARED_MEMORY_SIZE),
            max_buffers=limit(e.MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
            max_read_textures=limit(e.MAX_COMPUTE_TEXTURE_IMAGE_UNITS),
            max_write_textures=min(limit(e.MAX_COMPUTE_IMAGE_UNIFORMS), limit(e.MAX_IMAGE_UNITS)),
            max_loop_iterations=_LLVMPIPE_LOOPS if llvmpipe else None,
            max_loop_depth=_LOOP_DEPTH,
        )
