import functools

import numpy as np
import pytest
from scipy.special import softmax
from tests.ops import reference
from tests.ops.cases import NUMBERS, assert_matches

import tensel as ts
from tensel import ops


def expected_of(name, x, axis, keepdims=False):
    """The exact result, and the dtype to give it in."""
    exact = getattr(np, name)(x.astype("d"), axis, keepdims=keepdims)
    if name == "max" or x.dtype.kind == "f" or (name == "sum" and x.dtype == "uint32"):
        return exact, x.dtype
    return exact, "int32" if name == "sum" else "float32"


@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_reductions(cases, name):
    for x, tensor in cases.draw(2, dtypes=NUMBERS):
        some = cases.rng.permutation(x.ndim)[: cases.rng.integers(x.ndim) + 1]
        axis, keepdims = cases.pick((None, -1, tuple(some), tuple(some))), cases.pick((False, True))
        result = getattr(ops, name)(tensor, axis, keepdims)
        assert_matches(result, *expected_of(name, x, axis, keepdims), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "axis", "storage"),
    [
        ("sum", (3, 1_000_003), 1, "dense_buffer"),
        ("mean", (200_003, 3, 2), (0, 2), "dense_buffer"),
        ("max", (300_001,), 0, "buffer"),
        ("sum", (3, 150, 151, 9), 3, "buffer"),
    ],
)
def test_very_long_axes(cases, name, shape, axis, storage):
    x = cases.values(shape) - 100
    x.flat[-1] = -50
    result = np.asarray(getattr(ops, name)(cases.dev.tensor(x, storage=storage), axis))
    np.testing.assert_allclose(result, expected_of(name, x, axis)[0], rtol=1e-6)


def test_half_accumulates_in_float(dev):
    assert ops.mean(dev.tensor(np.full((70, 70, 4), 1000, "float16"))).numpy() == 1000


def test_padding_lanes_join_no_reduction(dev):
    on = functools.partial(dev.tensor, dtype="float32", storage="buffer")
    assert ops.max(on([-3, -2, -1])).numpy() == -1
    assert np.isnan(ops.max(on([-3, np.nan, -1])).numpy())
    assert_matches(ops.softmax(on([1, 2, 3])), [0.090031, 0.244728, 0.665241], "float32")


def test_axes_of_a_result(one_dev):
    x = np.ones((2, 3, 4, 5), "f")
    assert ops.mean(one_dev.tensor(x), (1, 2)).descriptor.axes == "hw"
    assert ops.mean(one_dev.tensor(x, axes="bchw"), 1).descriptor.axes == "bhw"


def test_fused_code_sees_the_place_in_the_result(one_dev):
    x = np.arange(24, dtype="f").reshape(2, 3, 4)
    then = ts.Elementwise("out_value = in_value + 1000 * X_COORD;")
    assert_matches(ops.sum(one_dev.tensor(x), 0, then=then), x.sum(0) + 1000 * np.arange(4), "f")


def test_softmax(cases):
    for x, tensor in cases.draw(3):
        axis = int(cases.rng.integers(x.ndim))
        assert_matches(ops.softmax(tensor, axis), softmax(x.astype("d"), axis), x.dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "storage"),
    [((5, 1001), -1, "dense_buffer"), ((150, 7, 5), 0, "buffer"), ((2, 70_001), 1, "dense_buffer")],
)
def test_softmax_of_long_lines_with_large_and_masked_values(cases, shape, axis, storage):
    x = 5 * cases.values(shape) + 1000
    x[cases.rng.random(shape) < 0.7] = -np.inf
    tensor = cases.dev.tensor(x, storage=storage)
    result = ops.softmax(tensor, axis, out=tensor).numpy()
    np.testing.assert_allclose(result, softmax(x.astype("d"), axis), rtol=2e-5, atol=1e-30)


def test_layer_norm(cases):
    for x, tensor in cases.draw(2):
        weight, bias = (cases.values(x.shape[-1], x.dtype) for _ in range(2))
        actual = ops.layer_norm(tensor, weight, cases.upload(bias), 0.01)
        assert_matches(actual, reference.layer_norm(x, weight, bias, 0.01), x.dtype, atol=2e-5)


@pytest.mark.parametrize("shape", [(3, 765), (2, 3, 765), (2, 9001)])
def test_layer_norm_of_long_lines_far_from_zero(cases, shape):
    x, bias = cases.values(shape) + 100, cases.values(shape[-1])
    actual = ops.layer_norm(cases.dev.tensor(x), bias=bias)
    assert_matches(actual, reference.layer_norm(x, bias=bias), x.dtype, atol=1e-4)


@pytest.mark.parametrize("first", [1000, 0, 60000])
def test_layer_norm_of_halves_far_from_zero_or_from_their_first(cases, first):
    x = (1000 + cases.rng.normal(size=(3, 4096))).astype(np.float16)
    x[:, 0] = first
    actual = ops.layer_norm(cases.dev.tensor(x))
    np.testing.assert_allclose(actual.numpy(), reference.layer_norm(x), rtol=2e-3, atol=1e-3)


def test_layer_norm_refuses_a_weight_of_another_shape():
    with pytest.raises(ts.ArgumentError, match=r"`weight` must have shape \(3,\), got \(2,\)"):
        ops.layer_norm(np.ones((2, 3)), np.ones(2))
