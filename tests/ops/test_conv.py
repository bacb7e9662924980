import numpy as np
import pytest
from tests.conftest import missing
from tests.ops import convolutions
from tests.ops.cases import FLOATS, ROUNDS
from tests.ops.convolutions import RESIDUAL, assert_close, by_variant, normal, random_geometry

import tensel as ts
from tensel import ops
from tensel.ops.plan.conv.launches import Direct, Staged
from tensel.ops.plan.conv.winograd import Winograd


def test_random_geometries(cases):
    for _ in range(12 * ROUNDS):
        size, taps, options = random_geometry(cases.rng)
        batch, inputs, outputs = cases.size("b"), cases.pick((4, 8)), cases.pick((4, 8, 20))
        x, w, b = map(cases.values, ((batch, *size, inputs), (outputs, *taps, inputs), (outputs,)))
        actual = ops.conv2d(*map(cases.dev.tensor, (x, w, b)), **options)
        assert_close(actual, convolutions.conv2d(x, w, b, **options))


def test_random_storages_channels_and_dtypes(cases):
    for x, tensor in cases.draw(3, ("hwc", "bhwc")):
        w = cases.values((cases.size("c"), 2, 3, x.shape[-1]), x.dtype)
        b = cases.values(len(w), x.dtype)
        actual = ops.conv2d(tensor, cases.upload(w), cases.upload(b), padding=1)
        assert actual.dtype is tensor.dtype
        assert actual.storage is tensor.storage or tensor.storage is ts.Storage.SINGLE_TEXTURE_2D
        assert_close(actual, convolutions.conv2d(x, w, b, padding=1), 8 * np.finfo(x.dtype).eps)


def test_same_padding_puts_the_odd_row_and_column_last(dev):
    x, w = dev.tensor(np.ones((4, 4, 1))), np.ones((1, 3, 3, 1))
    for result in ops.conv2d(x, w, None, 2, "same"), ops.depthwise_conv2d(x, w[0], None, 2, "same"):
        assert result.numpy()[..., 0].tolist() == [[9, 6], [6, 4]]


def test_random_uneven_paddings(cases):
    for _ in range(6 * ROUNDS):
        size, taps, options = random_geometry(cases.rng)
        x, w = cases.values((*size, 4)), cases.values((4, *taps, 4))
        stride, reach = np.array(options["stride"]), (np.array(taps) - 1) * options["dilation"] + 1
        # TensorFlow's rule.
        total = np.maximum((-(-np.array(size) // stride) - 1) * stride + reach - size, 0)
        same = np.stack([total // 2, total - total // 2], 1)
        given = (same + cases.rng.integers(0, 3, (2, 2))).tolist()
        for padding, widths in ("same", same), (given, given):
            actual = ops.conv2d(cases.dev.tensor(x), w, **options | {"padding": padding})
            padded = np.pad(x, [*widths, (0, 0)])
            assert_close(actual, convolutions.conv2d(padded, w, **options | {"padding": 0}))


VARIANTS = {
    "tiled": (Direct(2, 2, (4, 2, 1), specialized=True), {"stride": (2, 1), "dilation": (1, 2)}),
    "split": (Direct(3, 2, (4, 2, 2), True, branchless=True), {"stride": 2, "padding": (1, 2)}),
    "staged": (Staged(3, 2, 8, 4, 3), {"stride": (1, 2), "padding": 1, "dilation": (2, 1)}),
    "wide": (Staged(8, 2, 8, 16, 3), {"padding": 1}),
    "by steps": (Staged(3, 2, 8, 4, 3, by_steps=True), {"padding": 1}),
    "winograd": (Winograd(Direct(2, 1, (8, 1, 1)), 10), {"padding": (1, 2)}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_with_padding_only_at_the_end(one_dev, name):
    variant, options = VARIANTS[name]
    x, w = normal(1, (2, 9, 11, 7), (19, 3, 3, 7))
    padded = np.pad(x, [(0, 0), (0, 2), (0, 1), (0, 0)])
    actual = by_variant(variant, one_dev.tensor(x), w, **options | {"padding": ((0, 2), (0, 1))})
    assert_close(actual, convolutions.conv2d(padded, w, **options | {"padding": 0}), 2e-5)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_with_ragged_edges_and_a_residual(dev, name):
    variant, options = VARIANTS[name]
    x, w, b = normal(1, (2, 9, 11, 7), (19, 3, 3, 7), 19)
    expected = convolutions.conv2d(x, w, b, **options)
    (residual,) = normal(2, expected.shape)
    out = dev.tensor(np.full(expected.shape, np.nan))
    then = RESIDUAL.with_args(src2=dev.tensor(residual))
    assert by_variant(variant, *map(dev.tensor, (x, w, b)), **options, out=out, then=then) is out
    assert_close(out, np.maximum(expected + residual, 0), 1e-5)


def test_winograd_on_arrays():
    x, w = normal(7, (7, 10, 6), (5, 3, 3, 6))
    assert_close(
        by_variant(Winograd(Direct(2, 1, (8, 1, 1)), 4), x, w), convolutions.conv2d(x, w), 1e-5
    )


def test_float16_is_summed_in_float32(dev):
    x = dev.tensor(np.ones((1, 3, 3, 512), "float16"))
    # In float16, a sum of ones stops growing at 2048.
    assert ops.conv2d(x, np.ones((4, 3, 3, 512), "float16")).numpy().tolist() == [[[[4608] * 4]]]


def test_a_long_axis(dev):
    x, w, b = normal(3, (1, 1, 70_001, 4), (4, 1, 3, 4), 4)
    assert_close(ops.conv2d(*map(dev.tensor, (x, w, b))), convolutions.conv2d(x, w, b))


def test_arrays_and_an_image_without_channels():
    image, sobel = normal(4, (6, 7))[0], np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
    bank = np.stack([sobel, sobel.T])[..., None]
    expected = convolutions.conv2d(image[..., None], bank)
    actual = ops.conv2d(image, bank)
    assert isinstance(actual, np.ndarray)
    assert_close(actual, expected)
    assert_close(ops.conv2d(image, bank[:1]), expected[..., 0])


def test_in_place(one_dev):
    x, w, b = normal(5, (1, 9, 9, 4), (4, 3, 3, 4), 4)
    tensor = one_dev.tensor(x)
    ops.conv2d(tensor, one_dev.tensor(w), one_dev.tensor(b), padding=1, out=tensor)
    assert_close(tensor, convolutions.conv2d(x, w, b, padding=1))


def test_definitions_are_pytorchs(one_dev):
    try:
        import torch
    except ImportError:
        missing("PyTorch is not installed")
    functional = torch.nn.functional
    options = {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2)}
    x, w, b, filters, matrix = normal(6, (2, 4, 9, 8), (8, 4, 3, 2), 8, (8, 1, 3, 2), (8, 8))
    images, bias = one_dev.tensor(x, axes="bchw"), one_dev.tensor(b)
    tx, tw, tb, t_filters, t_matrix = map(torch.from_numpy, (x, w, b, filters, matrix))
    assert_close(
        ops.conv2d(images, one_dev.tensor(w, axes="bchw"), bias, **options),
        functional.conv2d(tx, tw, tb, **options).numpy(),
    )
    assert_close(
        ops.depthwise_conv2d(images, filters[:, 0].transpose(1, 2, 0), bias, **options),
        functional.conv2d(tx, t_filters, tb, groups=4, **options).numpy(),
    )
    assert_close(ops.linear(images, matrix, bias), functional.linear(tx, t_matrix, tb).numpy())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": (5,)}, "must have a height and a width"),
        ({"x": (1, 5, 5, 2, 3)}, "no depth"),
        ({"x": (5, 5, 4)}, r"shapes \(5, 5, 4\) and \(2, 3, 3, 3\) not aligned"),
        ({"x": (2, 5, 3)}, "span 3 along the height"),
        ({"weights": (3, 3, 3)}, r"must be \(out, height, width, in\)"),
        ({"bias": (3,)}, r"`bias` must have shape \(2,\)"),
        ({"out": (5, 5, 2)}, r"must have shape \(3, 3, 2\)"),
        ({"stride": 0}, "`stride` must be from 1"),
        ({"stride": [1, 1, 1]}, r"one integer or \(height, width\)"),
        ({"padding": -1}, "`padding` must be from 0"),
        ({"padding": "full"}, "same"),
        ({"padding": [(1, 2, 3), 0]}, "before, after"),
        ({"dilation": 1.5}, "`dilation` must be integers"),
        ({"dilation": 3}, "span 7 along the width"),
    ],
)
def test_bad_arguments(changes, message):
    args = {"x": (5, 5, 3), "weights": (2, 3, 3, 3)} | changes
    args = {k: np.ones(v, "float32") if isinstance(v, tuple) else v for k, v in args.items()}
    with pytest.raises(ts.ArgumentError, match=message):
        ops.conv2d(**args)


@pytest.mark.parametrize("padding", [1 << 20, 1 << 30])
def test_a_result_beyond_the_limits(padding):
    with pytest.raises(ts.LimitError, match=r"2147483647|1073741824"):
        ops.conv2d(np.ones((5, 5, 3)), np.ones((2, 3, 3, 3)), padding=padding)


def test_groups(cases):
    for groups, inputs, outputs in (2, 8, 4), (3, 3, 5), (5, 1, 2):
        size, taps, options = random_geometry(cases.rng)
        shapes = (2, *size, groups * inputs), (groups * outputs, *taps, inputs), groups * outputs
        x, w, b = map(cases.values, shapes)
        actual = ops.conv2d(cases.upload(x), cases.dev.tensor(w), b, groups=groups, **options)
        assert_close(actual, convolutions.grouped_conv2d(x, w, groups, **options) + b)


def test_transposed(cases):
    for inputs, outputs in ((6, 5), (6, 5), (6, 5), (66, 1)) * ROUNDS:
        taps, stride = cases.rng.integers(1, 6, 2), cases.rng.integers(1, 4, 2)
        window = [each.tolist() for each in (stride, (taps - 1) // 2, cases.rng.integers(stride))]
        x, w, b = map(cases.values, ((2, 5, 7, inputs), (outputs, *taps, inputs), outputs))
        actual = ops.conv_transpose2d(*map(cases.dev.tensor, (x, w, b)), *window)
        assert_close(actual, convolutions.conv_transpose2d(x, w, *window) + b)


@pytest.mark.parametrize("outputs", [1, 3, 4])
def test_transposed_to_one_slice_takes_one_launch(cases, outputs):
    for _ in range(3 * ROUNDS):
        stride = cases.rng.integers(1, 4, 2)
        taps = cases.rng.integers(1, 2 * stride + 1)
        window = [each.tolist() for each in (stride, (taps - 1) // 2, cases.rng.integers(stride))]
        dtype, shapes = cases.pick(FLOATS), ((2, 5, 7, 14), (outputs, *taps, 14), outputs)
        x, w, b = (cases.values(shape, dtype) for shape in shapes)
        tensors = list(map(cases.upload, (x, w, b)))
        with cases.dev.record() as graph:
            actual = ops.conv_transpose2d(*tensors, *window)
        graph()
        expected = convolutions.conv_transpose2d(x, w, *window) + b
        assert_close(actual, expected, 8 * np.finfo(dtype).eps)
        assert len(graph) == 1


def test_transposed_with_same_padding_and_pytorchs_weights(one_dev):
    x, w = normal(0, (1, 5, 3, 2), (3, 3, 3, 2))
    theirs = one_dev.tensor(w.transpose(3, 0, 1, 2), axes="cbhw")
    actual = ops.conv_transpose2d(one_dev.tensor(x), theirs, None, 2, "same")
    assert_close(actual, convolutions.conv_transpose2d(x, w, (2, 2), (0, 0), (0, 0))[:, :10, :6])


@pytest.mark.parametrize(
    ("op", "weights", "options", "message"),
    [
        (ops.conv2d, (4, 1, 1, 4), {"groups": 2}, "must have 1/2 of that, not 4"),
        (ops.conv2d, (4, 1, 1, 2), {"groups": 3}, "4 filters cannot be dealt out to 3 groups"),
        (ops.conv2d, (4, 1, 1, 6), {"groups": 0}, "`groups` must be from 1"),
        (ops.conv2d, (4, 1, 1, 6), {"precision": "low"}, "unknown precision 'low'"),
        (ops.conv_transpose2d, (4, 1, 1, 6), {"output_padding": 1}, "must be less than `stride`"),
        (ops.conv_transpose2d, (4, 1, 1, 6), {"padding": 2}, "leaves nothing"),
    ],
)
def test_bad_options(one_dev, op, weights, options, message):
    with pytest.raises(ts.ArgumentError, match=message):
        op(one_dev.zeros((3, 3, 6)), one_dev.zeros(weights), **options)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_transposed_blocks_of_a_dense_image_take_one_launch(gpu_cases, dtype):
    x, w, b = (gpu_cases.values(shape, dtype) for shape in ((2, 9, 7, 40), (24, 3, 2, 40), 24))
    tensors = [gpu_cases.dev.tensor(each, storage="dense_buffer") for each in (x, w, b)]
    with gpu_cases.dev.record() as graph:
        actual = ops.conv_transpose2d(*tensors, (3, 2))
    graph()
    expected = convolutions.conv_transpose2d(x, w, (3, 2), (0, 0), (0, 0)) + b
    assert_close(actual, expected, 4 * np.finfo(dtype).eps)
    assert len(graph) == 1
