"""The standard's own cases: each passes, or is refused by name."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper
from tests.plugins.onnx import standard

from tensel_onnx import backend
from tensel_onnx.operators import OPERATORS

PARTS = 8
PROMISED = """ArgMax ArgMin AveragePool BatchNormalization Cast Clip Concat ConstantOfShape Conv
ConvTranspose CumSum DepthToSpace DequantizeLinear Expand Flatten Gather Gemm GlobalAveragePool
GlobalMaxPool GridSample GroupNormalization Identity InstanceNormalization LayerNormalization
LogSoftmax MatMul MaxPool Pad Range Reshape Resize Shape Slice Softmax SpaceToDepth Split Squeeze
Tile TopK Transpose Unsqueeze Where"""


@pytest.mark.parametrize("part", range(PARTS))
def test_cases(quick_dev, part):
    """Outside the full run, a fifth of them."""
    names = sorted(standard.cases())
    size, wrong = -(-len(names) // PARTS), []
    for name in names[part * size :][: size : 1 if os.environ.get("TENSEL_FULL") else 5]:
        case = standard.cases()[name]
        try:
            error = standard.refusal(case, quick_dev)
        except AssertionError as mismatch:
            wrong.append(str(mismatch))
            continue
        assert (error is None) == standard.should_pass(case), (name, error)
        words = [node.op_type for node in case.model.graph.node] + ["outputs of", "constants of"]
        assert error is None or any(word in str(error) for word in words), (name, error)
    assert not wrong, "\n".join(wrong)


def test_the_manual_has_the_counts():
    assert standard.page_with(standard.table(standard.should_pass)) == standard.PAGE.read_text(
        "utf-8"
    )


def test_the_usual_operators_are_there():
    reductions = [s.name for s in onnx.defs.get_all_schemas() if s.name.startswith("Reduce")]
    assert {*PROMISED.split(), *reductions} <= OPERATORS.keys()


def test_the_backend_runs_a_node_and_a_model(quick_dev):
    assert issubclass(backend.OnnxBackend, onnx.backend.base.Backend)
    node, x = helper.make_node("TopK", ["x", "k"], ["values", "places"]), np.float32([[1, 7, 3]])
    results = backend.run_node(node, [x, np.int64([2])], quick_dev.info.spec)
    assert (results[0].tolist(), results["places"].tolist()) == ([[7, 3]], [[1, 2]])
    relu, loop = (standard.cases()[name].model for name in ("test_relu", "test_loop11"))
    x = np.linspace(-1, 1, 60, dtype="float32").reshape(3, 4, 5)
    for inputs in x, [x], {"x": x}:
        np.testing.assert_array_equal(backend.run_model(relu, inputs)[0], x.clip(0))
    assert [backend.is_compatible(each) for each in (relu, loop)] == [True, False]
    assert [backend.supports_device(each) for each in ("CPU", "abacus")] == [True, False]
