"""What an exported network costs in launches and programs. Each is checked against ONNX Runtime."""

import os
import random

import numpy as np
import pytest
from tests.conftest import described_as, settled
from tests.plugins.onnx.text import agrees, compare, file, floats, launches, reference

import tensel as ts

WEIGHTS = {"w": floats(8, 8, 3, 3) / 4, "gain": floats(8) + 2, "shift": floats(8, seed=1)}

NORM = """mean = ReduceMean(x, last)  d = Sub(x, mean)  square = {}  var = ReduceMean(square, last)
    sum = Add(var, eps)  root = Sqrt(sum)  {}  scaled = Mul(n, gain)  out = Add(shift, scaled)"""

ATTENTION = """
    q0 = MatMul(x, wq)  k0 = MatMul(x, wk)  v0 = MatMul(x, wv)
    q1 = Add(q0, shift)  k1 = Add(k0, gain)  v1 = Add(v0, shift)
    q2 = Reshape(q1, heads)  k2 = Reshape(k1, heads)  v2 = Reshape(v1, heads)
    q = Transpose<perm=[0, 2, 1, 3]>(q2)  k = Transpose<perm=[0, 2, 3, 1]>(k2)
    v = Transpose<perm=[0, 2, 1, 3]>(v2)
    {}
    mixed = MatMul(p, v)  back = Transpose<perm=[0, 2, 1, 3]>(mixed)  joined = Reshape(back, rows)
    y = MatMul(joined, wq)  out = Add(y, x)"""
SCORES = {
    "scaled": "s = MatMul(q, k)  t = Div(s, two)  p = Softmax(t)",
    "as PyTorch writes it": """a = Mul(q, half)  b = Mul(k, half)  s = MatMul(a, b)
        m = Where(shown, zero, never)  t = Add(s, m)  u = Softmax(t)  nan = IsNaN(u)
        p = Where(nan, zero, u)""",
    "filled": "s = MatMul(q, k)  t = Where(shown, s, least)  p = Softmax(t)",
}
CONSTANTS = WEIGHTS | {f"w{name}": floats(8, 8, seed=at) for at, name in enumerate("qkv")}
CONSTANTS |= {"heads": [0, 0, 2, 4], "rows": [0, 0, 8], "last": [-1], "eps": 1e-3, "zero": 0.0}
CONSTANTS |= {"one": 1.0, "two": 2.0, "three": 3.0, "half": 0.5, "sqrt2": 2**0.5}
CONSTANTS |= {"never": -np.inf, "least": -3.4e38, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}


def tokens(batch, length):
    shown = np.arange(length) < np.arange(length, length - batch, -1).reshape(-1, 1, 1, 1)
    return {"x": floats(batch, length, 8), "shown": shown}


@pytest.mark.parametrize(
    "steps",
    [("Pow(d, two)", "n = Div(d, root)"), ("Mul(d, d)", "r = Reciprocal(root)  n = Mul(r, d)")],
)
def test_a_layer_norm_is_one_launch(quick_dev, steps):
    model = agrees(quick_dev, NORM.format(*steps), {"x": floats(2, 5, 8)}, **CONSTANTS)
    assert launches(model) == ["layer_norm"]


def test_layers_share_a_mask_that_each_makes_anew(quick_dev):
    layer = """k{0} = Transpose<perm=[0, 1, 3, 2]>({1})  s{0} = MatMul({1}, k{0})
        m{0} = Where(shown, zero, never)  t{0} = Add(s{0}, m{0})  p{0} = Softmax(t{0})
        out{0} = MatMul(p{0}, {1}) """
    inputs = tokens(2, 8) | {"x": floats(2, 1, 8, 4)}
    model = agrees(quick_dev, layer.format(0, "x") + layer.format(1, "out0"), inputs, **CONSTANTS)
    assert sorted(launches(model)) == ["attention", "attention", "elementwise"]


def test_a_quotient_before_a_step_is_rounded_as_ieee_does(dev):
    """Each is within a bit or two of a whole or a half."""
    b = floats(4000) * 9
    a = np.append((np.arange(3996, dtype="f") - 2000) / 2 * b[:-4], [0, 1, np.inf, 1]).astype("f")
    b[-3:] = 0, 2, np.inf
    body = "q = Div(a, b)  out0 = Floor(q)  r = Div(a, b)  out1 = Round(r)"
    floors, nearest = ts.load(file(body, {"a": a, "b": b}), device=dev)(a, b)
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal([floors, nearest], [np.floor(a / b), np.rint(a / b)])


def test_a_norm_along_channels_that_come_first(quick_dev):
    body = NORM.format("Pow(d, two)", "n = Div(d, root)")
    model = agrees(quick_dev, body, {"x": floats(2, 5, 3, 8)}, **CONSTANTS | {"last": [1]})
    assert launches(model) == ["layer_norm", "elementwise"]


def test_what_only_resembles_one_stays_apart(quick_dev):
    body = NORM.format("Pow(d, two)", "n = Div(d, root)")
    for other in body.replace("Pow(d,", "Pow(x,"), body.replace("(square, last)", "(square)"):
        assert "layer_norm" not in launches(agrees(quick_dev, other, tokens(2, 5), **CONSTANTS))


@pytest.mark.parametrize(
    "curve",
    [
        "u = Div(y, sqrt2)  c = Erf(u)",
        "p = Pow(y, three)  q = Mul(p, cubic)  s = Add(y, q)  u = Mul(s, slope)  c = Tanh(u)",
        "u = Div(y, two)  c = Erf(u)",
    ],
)
def test_a_gelu_goes_into_the_layer_before_it(quick_dev, curve):
    body = f"y = MatMul(x, wq)  {curve}  g = Add(c, one)  h = Mul(y, g)  out = Mul(half, h)"
    assert len(launches(agrees(quick_dev, body, {"x": 3 * floats(5, 8)}, **CONSTANTS))) == 1


@pytest.mark.parametrize("scores", SCORES)
def test_attention_is_one_launch_between_two_products(quick_dev, scores):
    inputs = tokens(3, 2 if scores != "scaled" else 7)  # With a sample that may see no key.
    names = launches(agrees(quick_dev, ATTENTION.format(SCORES[scores]), inputs, **CONSTANTS))
    assert (names.count("attention"), len(names)) == (1, 3 if scores == "scaled" else 4)


def test_channels_stay_last_between_layers(quick_dev):
    body = """a = Conv<pads=[1, 1, 1, 1]>(x, w)  b = BatchNormalization(a, gain, shift, shift, gain)
        c = Relu(b)  p = Pad(c, margins)  d = Conv(p, w)  e = Add(d, c)
        top = Slice(e, zeros, fours, ones)  f = Concat<axis=1>(top, top)
        g = MaxPool<kernel_shape=[2, 2]>(f)  out = Conv(g, w)"""
    given = {"margins": [0, 0, 1, 1] * 2, "zeros": [0], "ones": [1], "fours": [4]}
    model = agrees(quick_dev, body, {"x": floats(2, 8, 7, 6)}, **WEIGHTS, **given)
    assert launches(model) == [
        "conv",
        "conv",
        *["elementwise"] * 2,
        "max_pool",
        "conv",
        "elementwise",
    ]


@pytest.fixture(params=["as it is", "as a GPU", "with matrix units"])
def kind_of_device(request):
    if request.param == "with matrix units":
        yield request.getfixturevalue("cuda"), "f16"
        return
    changes = {"kind": "gpu", "max_loop_iterations": None} if request.param == "as a GPU" else {}
    with described_as("glsl", **changes) as device:
        yield device, "f32"


def test_new_lengths_share_programs_and_weights(kind_of_device):
    (device, precision), wide = kind_of_device, floats(8, 1 << 12)
    body = ATTENTION.format(SCORES["filled"]).replace("out =", "z =")
    body += "  big = MatMul(z, wide)  scaled = Mul(big, two)  out = Slice(scaled, at, end, last)"
    data = file(body, tokens(1, 1), dynamic=True, wide=wide, at=[0], end=[8], **CONSTANTS)
    model, session = ts.load(data, device=device, precision=precision), reference(data)
    for length in 16, 12, 9:
        compare(model, session, tokens(1, length), 5e-3)
    programs, used = len(device.engine.programs), settled(device).used
    compare(model, session, tokens(1, 2), 5e-3)
    assert settled(device).used - used < wide.nbytes // 2
    for length in 11, 67:
        compare(model, session, tokens(1, length), 5e-3)
    assert len(device.engine.programs) == programs


def test_plans_are_bounded_and_keyed_by_the_values_that_give_sizes(quick_dev):
    x, body = floats(1, 4096), "y = Neg(x)  end = Add(n, n)  out = Slice(y, at, end, last)"
    data = file(body, {"x": x, "n": np.int64([1])}, at=[0], last=[-1])
    model, used = ts.load(data, device=quick_dev), []
    for n in [*range(1, 41), 3, 1 << 40]:
        np.testing.assert_array_equal(model(x, [n]), -x[:, : 2 * n])
        used.append(settled(quick_dev).used if n in (20, 40) else 0)
    assert used[39] < used[19] + x.nbytes
    on_device = model(quick_dev.tensor(x), quick_dev.tensor([2]))
    np.testing.assert_array_equal(on_device, -x[:, :4])


def test_halves_do_not_overflow_in_a_norm(quick_dev):
    body = "y = Neg(x)  out = InstanceNormalization(y, gain, shift)"
    agrees(quick_dev, body, {"x": 900 * floats(2, 8, 5, 6)}, 3e-3, "f16", **WEIGHTS)


def step(rng, x, y, shape):
    """The text of a random operator from `x` to `y`, and its constants."""
    ndim, axis = len(shape), rng.randrange(len(shape))
    order, own = rng.sample(range(ndim), ndim), f"{y}_c"
    split = [n for size in shape for n in ((2, size // 2) if size % 2 == 0 else (size,))]
    merged = [*shape[:axis], -1, *shape[axis + 2 :]]
    other = floats(*[n if rng.random() < 0.5 else 1 for n in shape[rng.randrange(ndim) :]])
    steps = [
        (f"Transpose<perm={order}>({x})", 0),
        (f"Transpose<perm={order}>({x})", 0),
        (f"Reshape({x}, {own})", split if len(split) <= 8 else [-1]),
        (f"Reshape({x}, {own})", merged),
        (f"Reshape({x}, {own})", [n for n in shape if n > 1] or [1]),
        (f"Unsqueeze({x}, {own})", [axis]) if ndim < 8 else (f"Abs({x})", 0),
        (f"{rng.choice(['Add', 'Mul', 'Max'])}({x}, {own})", other),
        (f"Concat<axis={axis}>({x}, {x})", 0),
        (f"Softmax<axis={axis}>({x})", 0),
        (f"Reduce{rng.choice(['Mean', 'Max'])}({x}, {own})", [axis]),
        (f"Pad({x}, {own})", [rng.choice([0, 0, 0, 1]) for _ in range(2 * ndim)]),
        (f"Gather<axis={axis}>({x}, {own})", [-1, 0]),
        (f"CumSum({x}, {own})", axis),
        (f"MatMul({x}, {own})", floats(shape[-1], 4)),
    ]
    if 3 <= ndim <= 5:
        window = f"pads={[1] * 2 * (ndim - 2)}"
        steps += [(f"Conv<{window}>({x}, {own})", floats(4, shape[1], *[2] * (ndim - 2)))] * 3
        steps += [(f"AveragePool<{window}, kernel_shape={[2] * (ndim - 2)}>({x})", 0)]
    text, constant = rng.choice(steps)
    return f"{y} = {text}", {own: constant}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSEL_SEEDS", 12))))
def test_random_chains_of_views_and_layers(quick_dev, seed):
    rng = random.Random(seed)
    inputs = {"t0": floats(*(rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(2, 6))))}
    body, constants, shape = "", {}, inputs["t0"].shape
    for at in range(8):
        text, more = step(rng, f"t{at}", f"t{at + 1}", shape)
        body, constants = f"{body}\n{text}", constants | more
        whole = f"{body}  out = Identity(t{at + 1})"
        (shape,) = (y.shape for y in reference(file(whole, inputs, **constants)).run(None, inputs))
        if np.prod(shape) > 50_000:
            break
    agrees(quick_dev, whole + f"  out2 = Neg(t{at // 2})", inputs, 1e-4, **constants)
