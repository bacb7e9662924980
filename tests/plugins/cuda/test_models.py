"""Models on other libraries' arrays."""

import pytest
from tests.network.test_model import IMAGE, agree, classifier
from tests.plugins.tflite.sketch import Sketch, floats

import tensel as ts


def test_results_are_of_the_inputs_library(peer, dev):
    model, x = ts.load(classifier(), device=dev), peer.put(IMAGE)
    first, second = model(x), model({"image": peer.put(-IMAGE)})
    assert {type(each) for each in first} == {type(x)}
    agree(map(peer.get, first), IMAGE)
    agree(map(peer.get, second), -IMAGE)


@pytest.mark.parametrize("warmed_up", [False, True])
def test_a_model_is_captured(streaming, dev, warmed_up):
    model, x = ts.load(classifier(), device=dev), streaming.put(IMAGE)
    if warmed_up:
        model(x)
    ts.ops.neg(x)
    results, replay = streaming.capture(lambda: model(x))
    agree(model(-IMAGE), -IMAGE)
    replay()
    agree(map(streaming.get, results), IMAGE)


def test_halves_on_the_matrix_units(dev):
    m = Sketch()
    x = m.conv(m.input(floats(1, 24, 24, 3)), floats(16, 3, 3, 3))
    y = m.op("CONCATENATION", m.op("ADD", m.conv(x, floats(16, 3, 3, 16) / 8), x), x, axis=3)
    rows = m.agrees(dev, y, precision="f16", share=3e-3).profile().rows
    assert [row.kernel for row in rows].count("conv_tiles") == 2
    m.agrees(dev, y, precision="tf32", share=3e-3)
