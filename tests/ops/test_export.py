"""Every op is planned for a phone with no device. glslang checks the shaders as the run ends."""

import pytest
from tests.ops.plans import emitted, planned

import tensel as ts
from tensel import ops
from tensel.model import preset
from tensel.ops.plan import (
    along,
    attention,
    binary,
    concat,
    gather,
    lines,
    matmul,
    pad,
    reductions,
    resampling,
    ternary,
    unary,
    windows,
)
from tensel.ops.plan.conv import blocks, layers, transposed
from tensel.ops.plan.conv.geometry import Geometry
from tensel.ops.plan.conv.launches import Column, Direct, Staged
from tensel.ops.plan.conv.tiled import Tiled
from tensel.ops.plan.conv.winograd import Winograd
from tensel.ops.plan.tiling import Tiling


def every_op(x):
    wide, filters = x.in_storage(x.storage, "int32"), ts.TensorDescriptor((5, 3, 3, 7))
    frames = ts.TensorDescriptor((9, 16, 3), "uint8", storage="dense_buffer")
    yield unary.unary, [x], "gelu"
    yield binary.binary, [x, x], "maximum"
    yield binary.with_number, [x], "div", "i", True
    yield lines.softmax, [x], 1
    yield reductions.reduce, [x], "max", (1, 3), False
    yield gather.transpose, [x], None
    yield matmul.matmul, [x, ts.TensorDescriptor((1, 7, 3))]
    yield pad.pad, [x], 1, "reflect"
    yield concat.concat, [x, x], 0, 0
    yield resampling.preprocess, [x], (3, 3), 0.5, 0.25, "float32"
    yield resampling.preprocess, [frames], (720, 1280), 0.5, 0.25, "float32"
    yield resampling.resize, [x], (3, 3), "nearest", False
    yield resampling.warp, [x], (3, 3)
    yield (
        resampling.grid_sample,
        [x, ts.TensorDescriptor((2, 3, 3, 2))],
        "cubic",
        "reflection",
        True,
    )
    yield windows.gaussian_blur, [x], 1, "reflect"
    yield windows.pool, [x], "max_pool", 2, None, 0
    yield windows.exact_pool, [wide], "avg_pool", 2, None, 0
    for column in None, Column(2, columns=2):
        yield layers.depthwise_conv2d, [x, ts.TensorDescriptor((3, 3, 7)), None], (1, 0, 1), column
    yield lines.layer_norm, [x, None, None], 1e-5
    yield ternary.ternary, [x, x, x], "clip", ("", "")
    yield along.first, [x], True, 1, False
    yield along.top_places, [x], 2, 1, True
    yield along.values_at, [x, wide], 1
    yield along.cumsum, [x], 1
    yield along.take, [x, ts.TensorDescriptor(3, "int32")], 1
    yield resampling.resize, [x], (3, 3), "area", False
    yield (
        resampling.resize,
        [ts.TensorDescriptor((9, 9, 4), "float16")],
        (400, 400),
        "bilinear",
        False,
    )
    yield windows.pool, [x], "avg_pool", 2, None, 0, True
    yield attention.attention, [x, x, x, None], None
    yield attention.attention, [ts.TensorDescriptor((2, 300))] * 3 + [None], None
    yield matmul.matmul, [x, ts.TensorDescriptor((1, 7, 3))], None, Tiling(32, 32, 16, 64)
    yield transposed.conv_transpose2d, [x, filters, ts.TensorDescriptor(5)], (2, 0, 0)
    yield transposed.conv_transpose2d, [x, ts.TensorDescriptor((2, 3, 3, 7)), None], (2, 0, 0)
    yield layers.conv2d, [x, filters, None], (1, 1, 1), Tiled(Tiling(32, 32, 16, 64), parts=2)
    packed = [x, ts.TensorDescriptor(64), ts.TensorDescriptor(88)]
    yield blocks.mix, [*packed, None, None], 5
    yield blocks.separable, packed, 5, Geometry((3, 3)), blocks.Clamp(0.0)
    yield blocks.resized_mix, packed, (2, 9, 9, 5), (0.5, 0.5), (0.0, 0.0)
    yield blocks.squeeze, [*packed, None], 7, 3, blocks.Clamp()
    yield reductions.reduce, [x], "mean", (1, 2), True
    for variant in Direct(2, 2, (4, 2, 4), True, True), Winograd(Staged(2, 2, 8, 2, 2), 18):
        yield layers.conv2d, [x, filters, None], (1, 1, 1), variant


@pytest.mark.parametrize(("target", "device"), [("metal", "apple"), ("glsl-es", "gles")])
@pytest.mark.parametrize(("dtype", "storage"), [("float32", "buffer"), ("float16", "texture_2d")])
def test_every_kernel_exports(target, device, dtype, storage):
    manifests = {}
    for op, operands, *rest in every_op(ts.TensorDescriptor((2, 40, 5, 7), dtype, storage=storage)):
        manifests |= emitted(planned(op, preset(device), operands, *rest), target, device)
    files = {path.stem for path in ops.KERNELS.glob("*.tsl")}
    assert set(manifests) == files - {"normalize", "normalize_slice"}
    assert "op_gain" in {
        each["argument"] for each in manifests["resize_rgb"]["uniforms"]["members"]
    }
    assert "op_table" in manifests["resize"]["tensors"]
