"""What a network costs in launches and in memory. Each is also checked against the interpreter."""

import random

import pytest
from tests.conftest import described_as, settled
from tests.plugins.tflite.sketch import RELU, RELU6, SAME, VALID, Sketch, floats

from tensel.ops.plan.conv import mixes

DEPTHWISE = {"operator": "DEPTHWISE_CONV_2D", "depth_multiplier": 1}
LAUNCHES = {}


def as_gpu(spec):
    return described_as(spec, kind="gpu", max_loop_iterations=None, compute_units=4)


def takes(count):
    return lambda function: LAUNCHES.setdefault(function.__name__, (function, count))


@takes(1)
def pad_batch_norm_and_swish(m, x):
    y = m.conv(m.op("PAD", x, [[0, 0], [1, 2], [0, 1], [0, 0]]), floats(8, 3, 3, 8), padding=VALID)
    for seed, name in enumerate(["SUB", "MUL", "MUL", "ADD"]):
        y = m.op(name, y, floats(8, seed=seed))
    return m.op("MUL", y, m.op("LOGISTIC", y))


@takes(1)
def shortcut_through_a_pool_and_a_pad(m, x):
    pooled = m.pool("MAX_POOL_2D", x, (2, 2), (2, 2))
    main = m.conv(x, floats(11, 3, 3, 8), stride=(2, 2), padding=SAME)
    total = m.op("ADD", m.op("PAD", pooled, [[0, 0]] * 3 + [[0, 3]]), main)
    return m.op("PRELU", total, floats(1, 1, 11))


@takes(2)
def heads_that_are_reshaped_and_joined(m, x):
    heads = [m.op("RESHAPE", m.conv(x, floats(count, 1, 1, 8)), [1, -1, 2]) for count in (4, 6)]
    return m.op("CONCATENATION", m.op("LOGISTIC", heads[0]), heads[1], axis=1)


@takes(1)
def a_number_after_a_reshape(m, x):
    return m.op("MAXIMUM", m.op("RESHAPE", m.conv(x, floats(4, 1, 1, 8)), [1, -1]), 0.25)


@takes(2)
def halves_of_the_channels(m, x):
    halves = m.op("SPLIT", 3, x, outputs=2, num_splits=2, out={"dtype": "float32"})
    return m.op(
        "CONCATENATION", *(m.conv(h, floats(1, 3, 3, 4), **DEPTHWISE) for h in halves), axis=3
    )


@takes(1)
def a_chain_beside_what_nothing_needs(m, x):
    m.conv(x, floats(8, 3, 3, 8))
    return m.op("SQRT", m.op("ADD", m.op("SQUARE", x), m.op("EXP", m.op("NEG", floats(8)))))


@takes(2)
def a_convolution_that_is_needed_twice(m, x):
    y = m.conv(x, floats(8, 1, 1, 8))
    return [y, m.op("MUL", y, floats(8))]


@pytest.mark.parametrize("name", LAUNCHES)
def test_launches(quick_dev, name):
    (build, count), m = LAUNCHES[name], Sketch()
    outputs = build(m, m.input(floats(1, 6, 4, 8)))
    model = m.agrees(quick_dev, *outputs if isinstance(outputs, list) else [outputs])
    assert len(model.profile().rows) == count


def test_a_long_chain_takes_two_tensors_of_memory(cpu_dev):
    m = Sketch()
    y = m.input(x := floats(1, 64, 64, 8))
    for seed in range(12):
        y = m.conv(y, floats(8, 1, 1, 8, seed=seed))
    before = settled(cpu_dev).used
    model = m.agrees(cpu_dev, y)
    ends, weights = 2 * x.nbytes, 12 * 1024
    assert cpu_dev.memory.used - before <= 2 * x.nbytes + ends + weights
    del model
    assert cpu_dev.memory.used <= before


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_the_variants_for_a_gpu_read_and_write_shared_memory(precision):
    m = Sketch()
    x = m.conv(m.input(floats(1, 40, 36, 3)), floats(24, 3, 3, 3))
    deep = m.conv(m.conv(x, floats(1, 3, 3, 24), **DEPTHWISE), floats(24, 3, 3, 24) / 8)
    y = m.op("CONCATENATION", m.op("ADD", deep, x), m.conv(x, floats(6, 1, 1, 24)), axis=3)
    with as_gpu("glsl") as gpu:
        model = m.agrees(gpu, y, precision=precision, share={"f32": 1e-5, "f16": 3e-3}[precision])
        assert len(model.profile().rows) == 4


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_gpu_keeps_images_in_slices_between_convolutions(some_dev, batch, precision):
    m = Sketch()
    stem = m.conv(m.input(floats(batch, 30, 26, 3)), floats(24, 3, 3, 3))
    x = m.pool("MAX_POOL_2D", stem, (2, 2), (2, 2))
    inner = m.conv(x, floats(8, 3, 3, 24) / 8)
    summed = m.op("ADD", m.conv(inner, floats(24, 3, 3, 8) / 4), x)
    odd = m.conv(summed, floats(6, 3, 3, 24) / 8)
    viewed = m.conv(odd, floats(8, 3, 3, 6) / 4)
    last = m.conv(m.op("RESHAPE", viewed, [batch, 13, 15, 8]), floats(4, 3, 3, 8) / 4)
    as_small = {"kind": "gpu", "matrix_threads": (), "compute_units": 2}
    with described_as(some_dev.info.spec, max_loop_iterations=None, **as_small) as gpu:
        model = m.agrees(
            gpu, last, precision=precision, share={"f32": 1e-5, "f16": 3e-3}[precision]
        )
    assert [task.out.by_slices for task in model._usual.tasks] == [True] * 4 + [False] * 3


def separable(m, x, channels, outputs, activation=0, size=(3, 3), **window):
    filters = floats(1, *size, channels)
    inner = m.conv(x, filters, fused_activation_function=activation, **DEPTHWISE, **window)
    return m.conv(inner, floats(outputs, 1, 1, channels))


def gate(m, x, channels, hidden, activation=RELU):
    mean = m.op("MEAN", x, [1, 2], keep_dims=True)
    inner = m.conv(mean, floats(hidden, 1, 1, channels), fused_activation_function=activation)
    return m.op("LOGISTIC", m.conv(inner, floats(channels, 1, 1, hidden) / hidden))


def test_a_gpu_takes_a_separable_convolution_in_one_launch(dev):
    m = Sketch()
    x, wide = m.input(floats(2, 9, 7, 6, low=-4, high=4)), m.input(floats(1, 2, 3, 300))
    outputs = [
        m.op("ADD", separable(m, x, 6, 6, RELU6), x),
        separable(m, x, 6, 21, RELU, (2, 5), stride=(2, 1), dilation_h_factor=3),
        separable(m, wide, 300, 9, padding=SAME, stride=(2, 2)),
    ]
    with as_gpu(dev.info.spec) as gpu:
        assert len(m.agrees(gpu, *outputs).profile().rows) == 3


def test_a_gpu_takes_a_resize_into_the_layer_after_it(dev):
    m = Sketch()
    x = m.input(floats(2, 5, 7, 22))
    cases = ([10, 9], {"half_pixel_centers": True}), ([3, 13], {"align_corners": True})
    resized = [m.op("RESIZE_BILINEAR", x, size, **options) for size, options in cases]
    outputs = [m.op("RELU", m.conv(each, floats(9, 1, 1, 22))) for each in resized]
    with as_gpu(dev.info.spec) as gpu:
        assert [row.kernel for row in m.agrees(gpu, *outputs).profile().rows] == ["resized_mix"] * 2
        assert len(m.agrees(gpu, *outputs, resized[0]).profile().rows) == 3


@pytest.mark.parametrize(
    ("shape", "other", "kernels"),
    [
        ((2, 5, 7, 22), (2, 5, 7, 22), ["squeeze"]),
        ((2, 48, 60, 14), (2, 48, 60, 14), ["image_sum", "squeeze"]),
        ((2, 5, 7, 22), (2, 1, 7, 22), ["elementwise", "squeeze"]),
    ],
)
def test_a_gpu_takes_a_sum_of_images_into_a_gate(some_dev, shape, other, kernels):
    m = Sketch()
    terms = [m.input(floats(*each, low=0, seed=at)) for at, each in enumerate((shape, other))]
    with as_gpu(some_dev.info.spec) as gpu:
        model = m.agrees(gpu, gate(m, m.op("ADD", *terms), shape[3], 6))
        assert [row.kernel for row in model.profile().rows] == kernels


def test_a_gpu_takes_a_gate_in_one_launch_or_after_a_pass_of_its_mean(dev):
    m = Sketch()
    cases = [((2, 5, 7, 22), 6, RELU), ((1, 1, 3, 4), 70, 0), ((2, 48, 60, 12), 5, RELU6)]
    outputs = [gate(m, m.input(floats(*s, low=0)), s[3], *rest) for s, *rest in cases]
    with as_gpu(dev.info.spec) as gpu:
        assert len(m.agrees(gpu, *outputs).profile().rows) == 4
        m = Sketch()
        m.agrees(gpu, gate(m, m.input(floats(1, 97, 97, 4, low=0)), 4, 4))


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_gpu_takes_a_gate_into_the_layer_after_it(some_dev, precision):
    m = Sketch()
    x, other = (m.input(floats(2, 5, 7, 22, seed=seed)) for seed in range(2))
    gains = m.input(floats(2, 1, 1, 22))
    gated = m.op("MUL", gains, x), m.op("ADD", other, m.op("MUL", x, gains))
    outputs = [m.conv(each, floats(9, 1, 1, 22)) for each in gated]
    with described_as(some_dev.info.spec, kind="gpu", matrix_threads=()) as gpu:
        share = {"f32": 1e-5, "f16": 3e-3}[precision]
        model = m.agrees(gpu, *outputs, precision=precision, share=share)
        assert [row.kernel for row in model.profile().rows] == ["mix"] * 2


@pytest.mark.parametrize("taps", [0, 9])
def test_any_cut_of_a_small_layer_gives_its_values(quick_dev, monkeypatch, taps):
    cuts = list(mixes.cuts(mixes.Layer(2, 35, 19, 7, taps), 256))
    with as_gpu(quick_dev.info.spec) as gpu:
        for cut in random.Random(0).sample(cuts, 12):
            monkeypatch.setattr(mixes, "likeliest", lambda *_, cut=cut: [cut])
            gpu.engine.routines.clear()
            m = Sketch()
            x = m.input(floats(2, 5, 7, 76))
            y = separable(m, x, 76, 28) if taps else m.conv(x, floats(28, 1, 1, 76))
            assert len(m.agrees(gpu, y).profile().rows) == 1


def test_a_gpu_sums_a_small_image_in_one_launch(some_dev):
    m = Sketch()
    images = [m.input(floats(*shape, low=0)) for shape in ((3, 9, 11, 150), (1, 60, 61, 3))]
    outputs = [m.op("MEAN", images[0], [1, 2]), m.op("SUM", images[1], [1, 2], keep_dims=True)]
    with as_gpu(some_dev.info.spec) as gpu:
        assert [row.kernel for row in m.agrees(gpu, *outputs).profile().rows] == ["image_sum"] * 2


def test_layers_stay_apart_where_they_cannot_be_joined():
    m = Sketch()
    x = m.input(floats(1, 5, 4, 4))
    shared = m.conv(x, floats(1, 3, 3, 4), **DEPTHWISE)
    doubled = m.conv(x, floats(1, 3, 3, 8), **DEPTHWISE | {"depth_multiplier": 2})
    curved = m.op("TANH", m.conv(x, floats(1, 3, 3, 4), **DEPTHWISE))
    outputs = [m.conv(y, floats(3, 1, 1, n)) for y, n in ((shared, 4), (doubled, 8), (curved, 4))]
    strided = m.conv(m.conv(x, floats(1, 2, 2, 4), **DEPTHWISE), floats(3, 1, 1, 4), stride=(2, 2))
    with as_gpu("glsl") as gpu:
        assert len(m.agrees(gpu, shared, *outputs, strided).profile().rows) == 8
