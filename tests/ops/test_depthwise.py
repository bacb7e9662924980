import numpy as np
import pytest
from tests.ops import convolutions
from tests.ops.cases import ROUNDS
from tests.ops.convolutions import RESIDUAL, assert_close, by_variant, normal, random_geometry
from tests.ops.plans import emitted, planned
from tests.support import modules, nodes

import tensel as ts
from tensel import ir, ops
from tensel.model import preset
from tensel.ops.plan.conv import layers
from tensel.ops.plan.conv.launches import Column


def test_random_geometries(cases):
    for _ in range(12 * ROUNDS):
        size, taps, options = random_geometry(cases.rng)
        batch, channels = cases.size("b"), cases.pick((4, 8, 12))
        x, w, b = map(cases.values, ((batch, *size, channels), (*taps, channels), (channels,)))
        actual = ops.depthwise_conv2d(*map(cases.dev.tensor, (x, w, b)), **options)
        assert_close(actual, convolutions.depthwise_conv2d(x, w, b, **options))


def test_random_storages_channels_dtypes_and_multipliers(cases):
    for x, tensor in cases.draw(4, ("hwc", "bhwc")):
        w = cases.values((3, 2, x.shape[-1] * cases.pick((1, 1, 2, 3))), x.dtype)
        actual = ops.depthwise_conv2d(tensor, cases.upload(w), padding=1)
        assert actual.dtype is tensor.dtype
        expected = convolutions.depthwise_conv2d(x, w, padding=1)
        assert_close(actual, expected, 8 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("options", [{"padding": 1}, {"stride": (2, 1), "dilation": (3, 2)}])
def test_several_rows_in_a_thread_with_a_residual(dev, options):
    x, w, b = normal(1, (2, 15, 9, 7), (3, 2, 7), 7)
    expected = convolutions.depthwise_conv2d(x, w, b, **options)
    (residual,) = normal(2, expected.shape)
    then = RESIDUAL.with_args(src2=dev.tensor(residual))
    actual = by_variant(
        Column(4, columns=len(options)), *map(dev.tensor, (x, w, b)), **options, then=then
    )
    assert_close(actual, np.maximum(expected + residual, 0))


@pytest.mark.parametrize(("height", "checked"), [(16, False), (18, True)])
def test_only_a_ragged_column_checks_its_writes(height, checked):
    operands = [ts.TensorDescriptor((2, height, 64, 8)), ts.TensorDescriptor((3, 3, 8)), None]
    plan = planned(layers.depthwise_conv2d, preset("gl"), operands, (1, 1, 1), Column(4))
    with modules() as seen:
        emitted(plan, "glsl", "gl")
    assert bool(nodes(seen[-1], ir.If, "dst_write")) is checked


@pytest.mark.parametrize(("channels", "multiplier"), [(1, 1), (3, 1), (8, 1), (5, 2)])
def test_pytorchs_filters(cases, channels, multiplier):
    x, w = normal(4, (2, channels, 6, 7), (channels * multiplier, 1, 3, 2))
    expected = convolutions.depthwise_conv2d(x.transpose(0, 2, 3, 1), w[:, 0].transpose(1, 2, 0))
    actual = ops.depthwise_conv2d(cases.upload(x, "bchw"), cases.upload(w, "bchw"))
    assert_close(actual, expected.transpose(0, 3, 1, 2))


def test_more_taps_than_a_driver_loops_over(dev):
    x, w = normal(3, (1, 1, 70_003, 4), (1, 70_001, 4))
    actual = ops.depthwise_conv2d(dev.tensor(x), dev.tensor(w))
    assert_close(actual, convolutions.depthwise_conv2d(x, w), 5e-5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [((3, 3, 4), "not aligned"), ((1, 3, 3, 3), r"must be \(height, width, channels\)")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ts.ArgumentError, match=message):
        ops.depthwise_conv2d(np.ones((5, 5, 3)), np.ones(weights))
