"""The variants on tiles, which only GPUs are given, on every device."""

import numpy as np
import pytest
from tests.ops import convolutions
from tests.ops.cases import ROUNDS, Cases
from tests.ops.convolutions import RESIDUAL, assert_close, by_variant, normal, random_geometry

from tensel.lower.options import Precision
from tensel.ops.eager.call import run
from tensel.ops.plan import estimates
from tensel.ops.plan.conv import layers
from tensel.ops.plan.conv.tiled import Tiled
from tensel.ops.plan.matmul import matmul
from tensel.ops.plan.tiling import Tiling

TOLERANCES = {"float16": 1e-3, "float32": 2e-3}

CONVOLUTIONS = {
    "taps": (Tiled(Tiling(64, 32, 32, 128, 3)), 32, {"stride": 2, "padding": 1}),
    "ragged": (Tiled(Tiling(32, 16, 32, 64, 2)), 7, {"padding": (0, 2), "dilation": (2, 1)}),
    "runs": (Tiled(Tiling(64, 16, 16, 128, 3), run=3), 24, {"padding": 1}),
    "dilated runs": (Tiled(Tiling(64, 16, 32, 128, 2), run=3), 32, {"padding": 1, "dilation": 2}),
    "parts": (Tiled(Tiling(64, 16, 32, 128, 4), parts=4), 12, {"padding": 1}),
    "one round": (Tiled(Tiling(64, 32, 48, 128, 3)), 4, {}),
    "any size": (Tiled(Tiling(64, 32, 32, 128, 3), parts=2, specialized=False), 16, {"padding": 2}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize(("dtype", "storage"), [("float16", None), ("float16", "dense_buffer")])
def test_convolutions(dev, name, dtype, storage):
    variant, channels, options = CONVOLUTIONS[name]
    x, w, b = (a.astype(dtype) for a in normal(0, (2, 7, 9, channels), (22, 3, 3, channels), 22))
    expected = convolutions.conv2d(x, w, b, **options)
    (shortcut,) = normal(1, expected.shape)
    then = RESIDUAL.with_args(src2=dev.tensor(shortcut))
    tensors = dev.tensor(x, storage=storage), dev.tensor(w), dev.tensor(b)
    actual = by_variant(variant, *tensors, **options, then=then)
    assert_close(actual, np.maximum(expected + shortcut, 0), TOLERANCES[dtype])


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_random_tilings_on_matrix_units(cuda, seed):
    cases = Cases(cuda, str(seed))
    size, taps, options = random_geometry(cases.rng)
    dtype, inputs, outputs = cases.pick(list(TOLERANCES)), *cases.rng.integers(1, 70, 2).tolist()
    inputs = cases.pick([inputs, 32, 40])
    x, w = cases.values((2, *size, inputs), dtype), cases.values((outputs, *taps, inputs), dtype)
    rows, threads = cases.pick([(64, 128), (128, 128), (128, 256), (32, 128), (256, 256)])
    columns, stages = cases.pick([16, 32, 48, 64, 96]), cases.pick([2, 3, 4])
    run = cases.pick([1, taps[1]]) if options["stride"][1] == 1 else 1
    depth = cases.pick([16, 32, 64] if run == 1 else [16, 32]) * 2 // max(x.itemsize, 2)
    variant = Tiled(Tiling(rows, columns, max(depth, 16), threads, stages), run, cases.pick([1, 3]))
    actual = by_variant(
        variant, cases.upload(x), cuda.tensor(w), **options, more=(1, Precision.TF32)
    )
    assert_close(actual, convolutions.conv2d(x, w, **options), TOLERANCES[dtype])


@pytest.mark.parametrize("threads", [64, 128])
def test_tf32_does_not_shrink_sums(cuda, threads):
    """Cutting off the last bits of both factors would take 7e-4 off each."""
    x, w = map(np.abs, normal(0, (1, 8, 8, 256), (16, 1, 1, 256)))
    x[0, 0, :2, 0] = np.inf, np.uint32(0x7FFFFFFF).view("f")
    variant = Tiled(Tiling(64, 16, 32, threads, 3))
    actual = by_variant(variant, cuda.tensor(x), cuda.tensor(w), more=(1, Precision.TF32))
    np.testing.assert_allclose(actual, x.astype(float) @ w[:, 0, 0].T, 2e-4)


def test_groups_in_tf32(dev):
    x, w, b = normal(0, (1, 6, 9, 32), (12, 3, 3, 16), 12)
    variant = Tiled(Tiling(64, 16, 16, 128, 3), run=3)
    actual = by_variant(variant, *map(dev.tensor, (x, w, b)), padding=1, more=(2, Precision.TF32))
    expected = convolutions.grouped_conv2d(x, w, 2, padding=1) + b
    assert_close(actual, expected, TOLERANCES["float32"])


def test_a_value_that_is_not_finite_stays_in_its_windows(dev):
    x, w = (a.astype("e") for a in normal(0, (1, 8, 8, 12), (4, 3, 3, 12)))
    x[0, 4, 7] = np.inf
    for variant in CONVOLUTIONS["runs"][0], CONVOLUTIONS["parts"][0]:
        actual = by_variant(variant, dev.tensor(x), dev.tensor(w), padding=1).numpy()
        touched = np.zeros(actual.shape, bool)
        touched[0, 3:6, 6:] = True
        assert np.array_equal(~np.isfinite(actual), touched)


def test_linear_with_five_axes(dev):
    x, w, b = (a.astype("e") for a in normal(0, (2, 3, 2, 3, 20), (9, 20), 9))
    operands = dict(zip(("x", "weights", "bias"), map(dev.tensor, (x, w, b)), strict=True))
    actual = run(layers.linear, operands, (Tiled(Tiling(16, 16, 16, 32, 2)),), None, None)
    assert_close(actual, x.astype(float) @ w.T + b, TOLERANCES["float16"])


@pytest.mark.parametrize("rows", [40, 256, 300])
def test_groups_in_bands(cuda, monkeypatch, rows):
    """Less than a band, whole ones, and a short last one."""
    used, bands = [], estimates.Product.bands
    monkeypatch.setattr(estimates, "_CROWDS_CACHE", 0)
    monkeypatch.setattr(estimates, "_WORTH_A_COMPILE", 0)
    monkeypatch.setattr(estimates.Product, "bands", lambda *a: used.append(bands(*a)) or used[-1])
    a, b = (each.astype("e") for each in normal(0, (rows, 24), (24, 44)))
    operands = {"a": cuda.tensor(a, axes="wc"), "b": cuda.tensor(b, axes="wc")}
    tiling = Tiling(16, 16, 16, 32, 2)
    product = run(matmul, operands, (Precision.F32, tiling), None, None)
    layer = by_variant(Tiled(tiling), cuda.tensor(a[None, None]), cuda.tensor(b.T[:, None, None]))
    assert len(used) >= 2
    assert all(used)
    assert_close(product, a.astype(float) @ b, TOLERANCES["float16"])
    assert_close(layer, a[None, None].astype(float) @ b, TOLERANCES["float16"])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("rows", "inner", "columns"), [(70, 96, 72), (33, 45, 19)])
@pytest.mark.parametrize("flipped", [False, True])
def test_matmul(dev, dtype, rows, inner, columns, flipped):
    a, b = (each.astype(dtype) for each in normal(0, (2, 1, rows, inner), (3, inner, columns)))
    lying = np.ascontiguousarray(b.mT).mT if flipped else b
    operands = {"a": dev.tensor(a, storage="dense_buffer"), "b": lying}
    actual = run(matmul, operands, (Precision.TF32, Tiling(64, 64, 16, 128, 3)), None, None)
    assert_close(actual, a.astype(float) @ b, TOLERANCES[dtype])
