"""Source and manifest alone run a kernel, at other sizes than it was emitted for."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.conftest import open_device
from tests.export.kernels import BRIGHTEN, EDGES, HISTOGRAM, MIRROR, TILED_HISTOGRAM
from tests.support import main

import tensel as ts

HOST = Path(__file__).with_name("hosts") / "host.py"

# For each API: the backend whose driver it needs, and the target.
APIS = {
    "opencl": ("opencl", "opencl"),
    "moderngl": ("glsl", "glsl"),
    "gles": ("glsl", "glsl-es"),
    "wgpu": ("webgpu", "wgsl"),
}
WITH_IMAGE_BUFFERS = ("opencl", "gles")


def random(shape, dtype):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype.replace("unorm", "uint"))


def edges(src, dst, channels):
    """Two images of 9 by 21, where the source was emitted for one of 2 by 2, with fewer slices."""
    (src, src_dtype), (dst, dst_dtype) = src.split(), dst.split()
    few = channels if "single" in src else (channels - 1) % 4 + 1
    image, bias = (
        random((2, 9, 21, 1, channels), src_dtype),
        random((1, 1, 1, 1, channels), "float32"),
    )
    seen = image / (255 if src_dtype == "unorm8" else 1)
    padded = np.pad(seen, [(0, 0), (1, 0), (0, 2), (0, 0), (0, 0)])
    result = (padded[:, 1:, 2:] - padded[:, :-1, :-2]) * 0.5 + bias
    emitted_for = {
        "src": ts.TensorDescriptor((1, 2, 2, few), src_dtype, storage=src),
        "dst": ts.TensorDescriptor((1, 2, 2, few), dst_dtype, storage=dst),
        "bias": ts.TensorDescriptor(few),
    }
    expected = (result.clip(0, 255) if dst_dtype == "uint8" else result).astype(dst_dtype)
    tensors = {"src": image, "bias": bias, "dst": np.ones_like(expected)}
    return (
        EDGES,
        emitted_for | {"gain": 1.0, "reach": 0},
        {"gain": 0.5, "reach": 2},
        tensors,
        expected,
    )


def mirror():
    image, small = random((1, 3, 24, 1, 8), "float32"), ts.TensorDescriptor((1, 8, 4))
    expected = image.reshape(3, 3, 8, 8)[:, :, ::-1].reshape(image.shape)
    return MIRROR, {"src": small, "dst": small}, {}, {"src": image, "dst": image * 0}, expected


def histogram(kernel, padding):
    image = random((1, 37, 41, 1, 1), "uint8")
    counted = np.pad(image.squeeze(), (0, padding), "edge")
    expected = np.bincount(counted.ravel() // 16).astype("int32").reshape(1, 1, 1, 1, 16)
    emitted_for = {
        "src": ts.TensorDescriptor((2, 3), "uint8", storage="dense_buffer"),
        "counts": ts.TensorDescriptor(4, "int32"),
    }
    return kernel, emitted_for, {}, {"src": image, "counts": expected * 0}, expected


def half_precision():
    image = random((1, 5, 7, 1, 4), "float16")
    emitted_for = {
        "src": ts.TensorDescriptor((1, 1, 4), "float16", storage="texture_2d"),
        "dst": ts.TensorDescriptor((1, 1, 4), "float16"),
    }
    tensors = {"src": image, "dst": image * 0}
    return BRIGHTEN, emitted_for | {"gain": 1.0}, {"gain": 1.5}, tensors, image * 1.5


CASES = {
    "buffers": edges("buffer float32", "buffer float32", 7),
    "dense bytes in": edges("dense_buffer uint8", "dense_buffer float32", 3),
    "dense bytes out": edges("dense_buffer float32", "dense_buffer uint8", 5),
    "dense and aligned": edges("dense_buffer float32", "dense_buffer float16", 8),
    "2D textures": edges("texture_2d uint8", "texture_2d float16", 6),
    "3D to array": edges("texture_3d float16", "texture_array float32", 9),
    "array to 3D": edges("texture_array float32", "texture_3d float32", 5),
    "single texture": edges("single_texture_2d unorm8", "buffer float32", 4),
    "image buffers": edges("image_buffer float32", "image_buffer float32", 7),
    "barrier": mirror(),
    "atomics": histogram(HISTOGRAM, 0),
    "tiles": histogram(TILED_HISTOGRAM, 1),
    "half precision": half_precision(),
}


def provoking(body, given, expected):
    """Code that some driver gets wrong, with a group for each row of texels."""
    wanted = np.float32(expected)[None, :, :, None, None].repeat(4, -1)
    image = np.float32(np.broadcast_to(np.reshape(given, (-1, 1, 4)), wanted.shape))
    group = f"__attribute__((reqd_work_group_size({image.shape[2]}, 1, 1)))"
    emitted_for = dict.fromkeys(("src", "dst"), ts.TensorDescriptor((1, 2, 4)))
    return ts.Kernel(main(body, group)), emitted_for, {}, {"src": image, "dst": image * 0}, wanted


FAULTS = {
    "a sum": provoking(
        "v = ((v.x * v.y - v.z * v.z) + v.w) * 1e8f;", [40000, 0.25, 100, 1e-8], [[1, 1]]
    ),
    "a loop": provoking(
        "int n = v.x, a = v.y, b = a, c; for (;;) { c = ++b; if (++b >= a + n) break; } v = c - a;",
        np.repeat([1, 2, 7, 0, 3, 5, 4, 6], 4),
        [[1, 1, 7, 1, 3, 5, 3, 5]],
    ),
    "a barrier": provoking(
        "int x = LOCAL_ID_0, y = GROUP_ID_1; if (y == 3) return;"
        "if (y > 0) { LOCAL_MEM_BARRIER; if (x > 3) args.dst.Write(1, x, y, 0); }"
        "LOCAL_MEM_BARRIER; if (x < 2) args.dst.Write(2, x, y, 0); return;",
        np.zeros(4),
        [[2, 2, 0, 0, 0, 0, 0, 0], *[[2, 2, 0, 0, 1, 1, 1, 1]] * 2, [0] * 8],
    ),
}


def check(api, cases, folder, info=None):
    backend, target = APIS[api]
    open_device(backend)
    for name, (kernel, emitted_for, scalars, tensors, _) in cases.items():
        grid = "src" if "counts" in tensors else None
        emitted = kernel.emit(target, emitted_for, info=info, grid=grid)
        (own := folder / name).mkdir()
        (own / "source.txt").write_text(emitted.source)
        (own / "manifest.json").write_text(json.dumps(emitted.manifest))
        (own / "scalars.json").write_text(json.dumps(scalars))
        np.savez(own / "tensors.npz", **tensors)

    subprocess.run([sys.executable, HOST, api, *cases], cwd=folder, check=True)

    for name, (*_, expected) in cases.items():
        with np.load(folder / name / "results.npz") as results:
            (result,) = results.values()
        np.testing.assert_allclose(result, expected, 1e-6, 1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize("api", APIS)
def test_runs_without_tensel(api, tmp_path):
    cases = {n: c for n, c in CASES.items() if n != "image buffers" or api in WITH_IMAGE_BUFFERS}
    check(api, cases, tmp_path, "adreno" if api == "gles" else None)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("api", APIS)
def test_source_for_a_preset_is_guarded_against_any_driver(api, fault, tmp_path):
    check(api, {fault: FAULTS[fault]}, tmp_path)


def test_a_manifest_has_version_2_only_if_a_reader_of_version_1_would_go_wrong():
    for name, version in ("atomics", 1), ("tiles", 2):
        kernel, emitted_for, *_ = CASES[name]
        assert kernel.emit("wgsl", emitted_for, grid="src").manifest["version"] == version
