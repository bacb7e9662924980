"""`ts.load` and `Model`."""

import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tests.conftest import described_as, settled
from tests.plugins.tflite.sketch import RELU, VALID, Sketch, floats, interpret, interpreter_for

import tensel as ts
from tensel import ops
from tensel.network import progress

IMAGE = floats(1, 6, 8, 3, low=0)


def classifier(**fields):
    """An image to its features and their mean."""
    m = Sketch()
    x = m.input(IMAGE, name="image", **fields)
    y = m.conv(
        x, floats(5, 3, 3, 3), padding=VALID, fused_activation_function=RELU, out={"name": "stem"}
    )
    features = m.conv(y, floats(4, 1, 1, 5), out={"name": "features"})
    mean = m.op("MEAN", features, [1, 2], keep_dims=True, out={"name": "pool"})
    return m.file(
        m.op("RESHAPE", mean, [1, 4] if not fields else [-1, 4], out={"name": "mean"}), features
    )


def agree(results, x):
    wanted = interpret(interpreter_for(classifier(shapeSignature=[-1, -1, -1, 3])), [x])
    for got, expected in zip(results, wanted, strict=True):
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.fixture
def model(quick_dev):
    return ts.load(classifier(), device=quick_dev)


def test_a_path_or_bytes_whatever_the_suffix(quick_dev, tmp_path):
    (path := tmp_path / "net.bin").write_bytes(classifier())
    for source in path, str(path), bytearray(classifier()):
        model = ts.load(source, device=quick_dev.info.spec)
        assert model.device is quick_dev
        assert model.inputs == {"image": ((1, 6, 8, 3), np.float32)}
        assert model.outputs == {
            "mean": ((1, 4), np.float32),
            "features": ((1, 4, 6, 4), np.float32),
        }
    agree(model({"image": IMAGE.astype("float64")}), IMAGE)
    agree(model(IMAGE[0]), IMAGE)


@pytest.mark.parametrize("storage", ["buffer", "texture_2d", "dense_buffer"])
def test_tensors_give_tensors_that_outlast_the_next_call(dev, storage):
    model, other = ts.load(classifier(), device=dev), IMAGE[:, ::-1]
    first = model(dev.tensor(IMAGE, storage=storage))
    second = model(dev.tensor(other[0], storage=storage))
    assert all(isinstance(each, ts.Tensor) for each in first)
    agree(first, IMAGE)
    agree(second, other)


def test_a_texture_may_have_alpha(dev):
    rgba = np.random.default_rng(0).integers(0, 256, (6, 8, 4), "uint8")
    own = dev.tensor(rgba, dtype="unorm8", storage="texture_2d")
    results = ts.load(classifier(), device=dev)(dev.wrap(own.native))
    agree(results, np.float32(rgba[None, ..., :3] / 255))


def test_it_records_with_kernels_and_ops(dev):
    model, scale = (
        ts.load(classifier(), device=dev),
        ts.Elementwise("out_value = in_value * args.gain;"),
    )
    x = dev.tensor(IMAGE, storage="dense_buffer")
    with dev.record() as graph:
        first = model(scale(src=x, gain=2.0))
        second = model(ops.neg(x))
    assert len(graph) == 2 * (1 + 3)
    del model
    x.write(other := IMAGE[:, ::-1])
    graph.set(gain=3.0)()
    agree(first, 3 * other)
    agree(second, -other)


def test_a_dynamic_model_plans_each_shape_once_and_holds_its_weights_once(cpu_dev):
    m, calls, weights = Sketch(), [], floats(64, 64, 1, 3)
    x = m.op("Counted", m.input(floats(1, 64, 1, 3), shapeSignature=[-1, 64, -1, 3]))
    y = m.conv(
        x,
        weights,
        np.zeros(64, "float32"),
        padding=VALID,
        out={"shape": [1, 1, 1, 64], "shapeSignature": [-1, 1, -1, 64]},
    )
    model = ts.load(
        m.file(y), device=cpu_dev, custom={"Counted": lambda x: calls.append(x.shape) or x}
    )
    assert (model.inputs["t0"].shape, model.outputs[f"t{y}"].shape) == (
        (None, 64, None, 3),
        (None, 1, None, 64),
    )
    for number, shape in enumerate([(1, 64, 5, 3), (2, 64, 6, 3)] * 2):
        used, before, x = settled(cpu_dev).used, len(calls), floats(*shape)
        np.testing.assert_allclose(
            model(x)[:, 0], np.einsum("bhwc,ohc->bwo", x, weights[:, :, 0]), atol=1e-4
        )
        assert (len(calls) > before) == (number < 2)
        assert (cpu_dev.memory.used - used > weights.nbytes) == (number == 0)


def test_a_batch_where_the_samples_stay_apart(model, quick_dev):
    agree(model(batch := floats(3, 6, 8, 3)), batch)
    for mixing in (
        lambda m, x: m.op("TRANSPOSE", x, [1, 0, 2, 3]),
        lambda m, x: m.op("CONCATENATION", x, x, axis=0),
        lambda m, x: m.op("SUM", x, [0, 1], keep_dims=True),
    ):
        m = Sketch()
        with pytest.raises(ts.ArgumentError, match="does not allow a batch"):
            ts.load(m.file(mixing(m, m.input(IMAGE))), device=quick_dev)(batch)


def test_threads_get_their_own_results(model):
    images = [floats(1, 6, 8, 3, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for results, x in zip(pool.map(model, images), images, strict=True):
            agree(results, x)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), "takes 1 input.s., not 0: image"),
        (({"imag": IMAGE},), "did you mean `image`"),
        (({},), "`image` is missing"),
        ((IMAGE[:, 1:],), r"must have shape \(1, 6, 8, 3\), not \(1, 5, 8, 3\)"),
        ((IMAGE[:0],), "must have shape"),
        ((IMAGE.astype("uint8"),), "must hold float32, not uint8; ops.preprocess"),
        (("text",), "must hold real numbers"),
    ],
)
def test_wrong_inputs(model, inputs, message):
    with pytest.raises(ts.ArgumentError, match=message):
        model(*inputs)
    agree(model(IMAGE), IMAGE)


def test_other_wrong_arguments(model, one_dev, tmp_path):
    with pytest.raises(ts.ArgumentError, match=r"use \.to"):
        model(one_dev.tensor(IMAGE))
    with pytest.raises(ts.DeviceError, match="recording"), model.device.record():
        model(IMAGE)
    with pytest.raises(ts.ArgumentError, match="unknown precision 'f64'"):
        ts.load(classifier(), precision="f64")
    with pytest.raises(ts.ArgumentError, match="a function for 'Mine'"):
        ts.load(classifier(), custom={"Mine": 3})
    with pytest.raises(ts.ModelError, match=r"\(onnx, tflite\): it begins with b'GIF89a'"):
        ts.load(b"GIF89a")
    with pytest.raises(ts.ModelError, match="is not a file"):
        ts.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        ts.load(tmp_path / "absent.tflite")
    with pytest.raises(ts.ArgumentError, match=r"cannot take inputs of shape .*does not fit"):
        ts.load(classifier(shapeSignature=[-1, -1, -1, 3]))(IMAGE[:, :2])


def test_an_int64_input_must_fit(quick_dev):
    m = Sketch()
    model = m.agrees(quick_dev, m.op("NEG", m.input(np.int64([1, -2]))))
    with pytest.raises(ts.ArgumentError, match="4294967296 does not fit"):
        model(np.int64([0, 1 << 32]))


def test_custom_operators(dev):
    m, weights, seen = Sketch(), floats(3), []
    options = flexbuffers.Dumps({"gain": 2.5, "sizes": [3, 4], "mode": "near"})
    big, _, mean = m.op("Both", m.op("NEG", m.input(IMAGE)), weights, outputs=3, data=options)
    raw = m.op("Raw", mean, data=struct.pack("<f", 0.25))
    pooled = m.op("ABS", big)

    def both(x, w, gain, **rest):
        seen.append(rest)
        scaled = ops.mul(ops.mul(x, w), gain, out=dev.empty(x.shape, storage="texture_2d"))
        return scaled, x, ops.mean(x, (1, 2))

    custom = {
        "Both": both,
        "Raw": lambda x, data: x + struct.unpack("<f", data)[0],
        "ABS": ops.square,
    }
    first, second = ts.load(m.file(pooled, raw), device=dev, custom=custom)(IMAGE)
    np.testing.assert_allclose(first, (IMAGE * weights * 2.5) ** 2, atol=1e-5)
    np.testing.assert_allclose(second, 0.25 - IMAGE.mean((1, 2)), atol=1e-5)
    assert seen[0] == {"sizes": [3, 4], "mode": "near"}


def test_a_custom_operators_own_error_reaches_the_user(quick_dev):
    m = Sketch()
    data = m.file(m.op("Mine", m.input(IMAGE)))
    with pytest.raises(ZeroDivisionError) as caught:
        ts.load(data, device=quick_dev, custom={"Mine": lambda x: 1 / 0})
    assert caught.value.__notes__ == ["in the custom operator Mine `t1`"]
    with pytest.raises(ts.ArgumentError, match="not ndarray"):
        ts.load(data, device=quick_dev, custom={"Mine": lambda x: IMAGE})


def test_a_profile_has_the_names_of_layers_as_text(model, quick_dev, empty_cache):
    assert [row.name for row in model.profile(IMAGE).rows] == ["stem", "features", "pool"]
    steps = []
    assert model.tune(progress=lambda done, total: steps.append(done / total)) is model
    assert steps[-1] == 1
    assert [row.name for row in model.profile().rows] == ["stem", "features", "pool"]
    agree(model(IMAGE), IMAGE)
    m, name = Sketch(), "<b>*/ #error\n\x1b[2J"
    profile = m.agrees(quick_dev, m.op("ABS", m.input(IMAGE), out={"name": name})).profile()
    assert profile.rows[0].name == name
    assert "\x1b" not in repr(profile)
    assert "<b>" not in profile._repr_html_()


def test_names_that_repeat_or_are_empty_become_distinct(quick_dev):
    m = Sketch()
    a, b = (m.input(floats(2, seed=seed), name="") for seed in (0, 1))
    total = m.op("SUB", a, b, out={"name": "y"})
    model = m.agrees(quick_dev, total, total, a)
    assert (list(model.inputs), list(model.outputs)) == (["_0", "_1"], ["y", "y_1", "_2"])


def test_progress_shows_only_when_work_is_slow(monkeypatch, capsys):
    assert list(progress.slowly("abc", "Compiling")) == list("abc")
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0.01)
    assert [time.sleep(0.02) or each for each in progress.slowly("abc", "Compiling")] == list("abc")
    assert "Compiling" in capsys.readouterr().err


def test_a_texture_of_bytes_feeds_a_quantised_model(quick_dev):
    m, pixels = Sketch(), np.random.default_rng(0).integers(0, 256, (1, 4, 4, 3), "uint8")
    y = m.op("DEQUANTIZE", m.input(pixels, steps=(0.5, 128)), out={"dtype": "float32"})
    model = m.agrees(quick_dev, y)
    texture = quick_dev.tensor(pixels, dtype="unorm8", storage="texture_2d")
    np.testing.assert_array_equal(model(texture), (pixels - 128.0) / 2)
    with pytest.raises(ts.ArgumentError, match="must hold uint8, not int32"):
        model(quick_dev.tensor(pixels, dtype="int32"))


def test_a_custom_operator_gets_its_values_in_c_order(quick_dev):
    m, x = Sketch(), floats(3, 4)
    data = m.file(m.op("Copy", m.op("TRANSPOSE", m.op("NEG", m.input(x)), [1, 0])))
    flat = ts.Kernel(
        "MAIN_FUNCTION($0) { args.dst.GetPtr()[GLOBAL_ID_0] = args.src.GetPtr()[GLOBAL_ID_0]; }"
    )

    def copy(x):
        return flat.bind({"src": x, "dst": x.device.empty_like(x)}, grid=x.size)()

    np.testing.assert_array_equal(ts.load(data, device=quick_dev, custom={"Copy": copy})(x), -x.T)


def test_a_model_beyond_the_device_is_refused_before_anything_is_allocated():
    m = Sketch()
    wide = m.op("TILE", m.input(floats(1, 4)), [1000, 100], out={"name": "wide"})
    data = m.file(m.op("SUM", m.op("SOFTMAX", wide, beta=1.0), [1], keep_dims=False))
    with described_as("glsl", max_allocation_bytes=1 << 20) as small:
        with pytest.raises(ts.ModelError, match=r"1600000 is beyond the limit") as caught:
            ts.load(data, device=small)
        assert isinstance(caught.value, ts.LimitError)
    with described_as("glsl", memory_bytes=1 << 21) as small:
        with pytest.raises(ts.LimitError, match="the model needs 32"):
            ts.load(data, device=small)(floats(1, 4))
        assert small.memory.peak == 0


def test_a_files_fault_is_told_before_a_devices():
    with pytest.raises(ts.ModelError, match="not a model"):
        ts.load(b"nothing of the kind", device="absent")
    with pytest.raises(ts.DeviceError, match="absent"):
        ts.load(classifier(), device="absent")
