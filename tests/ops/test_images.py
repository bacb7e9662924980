import numpy as np
import pytest
from tests.ops import reference
from tests.ops.cases import FLOATS, IMAGE_AXES, NUMBERS, assert_matches, spatial_axes

import tensel as ts
from tensel import ops

PIXELS = (*FLOATS, "uint8")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sizes_for(cases, tensor):
    """Random sizes, with their axes in the order that the ops take them."""
    axes, letters = spatial_axes(tensor), tensor.descriptor.axes
    if len(axes) == 2:
        axes = [letters.index("h"), letters.index("w")]
    return axes, [cases.size("h") for _ in axes]


def test_resize_bilinear(cases):
    for x, tensor in cases.draw(3, IMAGE_AXES, PIXELS):
        (axes, size), corners = sizes_for(cases, tensor), cases.pick((False, True))
        expected = reference.resize(x, axes, size, align_corners=corners)
        assert_matches(ops.resize(tensor, size, align_corners=corners), expected, x.dtype)


def test_resize_nearest(cases):
    for x, tensor in cases.draw(2, IMAGE_AXES, NUMBERS):
        axes, size = sizes_for(cases, tensor)
        expected = reference.resize(x, axes, size, "nearest")
        assert_matches(ops.resize(tensor, size, "nearest"), expected)


def test_nearest_copies_integers_that_no_float_holds(one_dev):
    labels = np.array([[2**31 - 1, 2**24 + 1]], "int32")
    result = ops.resize(one_dev.tensor(labels), (1, 4), "nearest")
    assert_matches(result, labels.repeat(2, 1))


def test_preprocess(cases):
    for x, tensor in cases.draw(2, ("hwc", "bhwc"), ("uint8", "uint8", "float32")):
        (axes, size), dtype = sizes_for(cases, tensor), cases.pick(FLOATS)
        mean, std = cases.rng.uniform(0.2, 0.8, (2, x.shape[-1]))
        unit = reference.resize(x, axes, size) / (255 if x.dtype == "uint8" else 1)
        result = ops.preprocess(tensor, size, mean, std, dtype)
        assert_matches(result, (unit - mean) / std, dtype, atol=3e-5)


@pytest.mark.parametrize(
    ("storage", "batch", "width"),
    [
        ("buffer", 2, 457),
        ("dense_buffer", 3, 457),
        ("dense_buffer", 4, 457),
        ("dense_buffer", 2, 456),
    ],
)
def test_preprocess_of_large_frames(gpu_cases, storage, batch, width):
    """Four frames of an odd width end on a whole word, and three do not; of 456, each row does."""
    x = gpu_cases.values((batch, 211, width, 3), "uint8")
    result = ops.preprocess(gpu_cases.dev.tensor(x, storage=storage), (295, 301), MEAN, STD)
    expected = (reference.resize(x, (1, 2), (295, 301)) / 255 - MEAN) / STD
    assert_matches(result, expected, "float32", atol=5e-4)


@pytest.mark.parametrize("shape", [(97, 61), (2, 62, 3), (3, 60, 3), (1, 64, 3)])
def test_resize_to_a_large_image(gpu_cases, shape):
    x = gpu_cases.values(shape, "uint8")
    expected = reference.resize(x, (0, 1), (727, 733), align_corners=True)
    tensor = gpu_cases.dev.tensor(x, storage="dense_buffer")
    assert_matches(ops.resize(tensor, (727, 733), align_corners=True), expected, "uint8")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_enlarged_rows_keep_nan_where_it_has_weight(gpu_cases, dtype):
    x = gpu_cases.values((2, 101, 90, 4), dtype)
    x[1, 50, 40] = np.nan
    actual = ops.resize(gpu_cases.dev.tensor(x), (401, 179), align_corners=True).numpy()
    expected = reference.resize(np.nan_to_num(x), (1, 2), (401, 179), align_corners=True)
    expected[1, 197:204, 79:82] = np.nan
    assert_matches(actual, expected, dtype)


def test_warp(cases):
    for x, tensor in cases.draw(2, IMAGE_AXES, PIXELS):
        spread = np.array([[0.3, 0.3, 2], [0.3, 0.3, 2], [0.01, 0.01, 0.1]])
        matrix = (np.eye(3) + spread * cases.rng.uniform(-1, 1, (3, 3)))[: cases.pick((2, 3))]
        axes, size = [tensor.descriptor.axes.index(letter) for letter in "hw"], (9, 11)
        expected = reference.warp(x, axes, matrix, size)
        assert_matches(ops.warp(tensor, matrix, size), expected, x.dtype, atol=2e-5)


def test_warp_far_outside_is_zero(one_dev):
    x = one_dev.tensor(np.ones((3, 3), "f"))
    for matrix in [[1, 0, 1e30], [0, 1, -1e30]], np.zeros((3, 3)):
        assert not ops.warp(x, matrix, (3, 3)).numpy().any()


def test_gaussian_blur(cases):
    for x, tensor in cases.draw(2, IMAGE_AXES, PIXELS):
        axes, _ = sizes_for(cases, tensor)
        sigma = [cases.pick((0, 0.6, 1.5, 4)) for _ in axes]
        mode = cases.pick(("reflect", "edge", "wrap", "constant"))
        expected = reference.gaussian_blur(x, axes, sigma, mode)
        assert_matches(ops.gaussian_blur(tensor, sigma, mode), expected, x.dtype)


def test_blur_of_a_large_image(cases):
    x = cases.values((419, 421, 3))
    expected = reference.gaussian_blur(x, (0, 1), 2)
    assert_matches(ops.gaussian_blur(cases.dev.tensor(x), 2), expected, "float32")


@pytest.mark.parametrize(("name", "dtypes"), [("max_pool", NUMBERS), ("avg_pool", PIXELS)])
def test_pools(cases, name, dtypes):
    for x, tensor in cases.draw(2, IMAGE_AXES, dtypes):
        axes, _ = sizes_for(cases, tensor)
        size = [min(cases.pick((2, 3, 7)), x.shape[axis]) for axis in axes]
        window = (
            size,
            [cases.pick((1, 2, 3)) for _ in axes],
            [cases.pick((0, n // 2)) for n in size],
        )
        expected = getattr(reference, name)(x, axes, *window)
        assert_matches(getattr(ops, name)(tensor, *window), expected, x.dtype)


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_windows_beyond_the_loop_limit(cases, name):
    x = cases.values((300, 601))
    x[-1, -2] = 9
    expected = getattr(reference, name)(x, (0, 1), (300, 300), (300, 300), (0, 0))
    assert_matches(getattr(ops, name)(cases.dev.tensor(x), 300), expected, "float32")


def test_max_pool_ignores_padding_and_keeps_nan(dev):
    x = np.array([[-3, -2, -4, np.nan], [-5, -6, -7, -8]], "f")
    expected = reference.max_pool(x, (0, 1), (2, 2), (1, 1), (1, 1))
    assert_matches(ops.max_pool(dev.tensor(x), 2, 1, 1), expected, "float32")


def test_a_window_too_long_for_the_driver_is_refused(dev):
    with pytest.raises(ts.LimitError, match="window"):
        ops.gaussian_blur(dev.zeros((2, 2)), 1e9)


IDENTITIES = {
    "warp": lambda x: ops.warp(x, np.eye(3)[:2], (4, 4)),
    "resize": lambda x: ops.resize(x, (4, 4)),
    "resize with corners": lambda x: ops.resize(x, (4, 4), align_corners=True),
    "avg_pool": lambda x: ops.avg_pool(x, 1),
    "blur": lambda x: ops.gaussian_blur(x, 0),
}


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_a_filter_that_moves_nothing_changes_nothing(dev, dtype):
    if dtype == "float32":
        x = np.arange(48, dtype=dtype).reshape(4, 4, 3)
        x[1, 2] = np.nan, np.inf, -np.inf
    else:
        limits = np.iinfo(dtype)
        x = np.random.default_rng(0).integers(limits.min, limits.max, (4, 4, 3), dtype)
        x[1, 2] = limits.min, limits.max, 2**24 + 1
    for name, identity in IDENTITIES.items():
        np.testing.assert_array_equal(identity(dev.tensor(x)).numpy(), x, name, strict=True)


def test_filters_of_wide_integers_keep_small_differences(one_dev):
    x = 2**31 - 1000 + np.random.default_rng(0).integers(0, 999, (6, 8)).astype("int32")
    tensor, window = one_dev.tensor(x), [(2, 2), (2, 2), (0, 0)]
    assert_matches(ops.avg_pool(tensor, 2), reference.avg_pool(x, (0, 1), *window), "int32")
    assert_matches(ops.resize(tensor, (12, 16)), reference.resize(x, (0, 1), (12, 16)), "int32")


@pytest.mark.parametrize(("name", "fill"), [("max_pool", -np.inf), ("avg_pool", 0)])
@pytest.mark.parametrize("padding", ["same", ((0, 1), (1, 1))])
def test_pools_with_uneven_padding(cases, name, fill, padding):
    x = cases.values((6, 7, 3))
    padded = np.pad(x, [(0, 1), (1, 1), (0, 0)], constant_values=fill)
    expected = getattr(reference, name)(padded, (0, 1), (3, 3), (2, 2), (0, 0))
    assert_matches(getattr(ops, name)(cases.dev.tensor(x), 3, 2, padding), expected, "float32")
