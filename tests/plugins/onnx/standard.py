"""Runs the standard's own tests of single operators.

`python -m tests.plugins.onnx.standard` writes the table in docs/onnx.md.
"""

import functools
import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import tensel as ts
from tensel_onnx import backend
from tensel_onnx.operators import OPERATORS

PAGE = Path(__file__).parents[3] / "docs" / "onnx.md"


@functools.cache
def cases():
    """By name. Making them takes some seconds."""
    from onnx.backend.test.loader import load_model_tests

    state = np.random.get_state()
    with warnings.catch_warnings(action="ignore"):
        found = {case.name: case for case in load_model_tests(kind="node")}
    np.random.set_state(state)
    return found


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def refusal(case, device):
    """The error with which a case is refused, or None if it passes. A wrong result raises."""
    for inputs, outputs in case.data_sets:
        try:
            results = backend.prepare(case.model, device).run(list(map(_array, inputs)))
        except (ts.ModelError, ts.ArgumentError) as error:
            return error
        except AssertionError as error:
            if "does not fit" not in str(error):
                raise
            return error
        for got, wanted in zip(results, map(np.asarray, map(_array, outputs)), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted, case.name)
                continue
            # The standard's runner allows this much for bfloat16.
            rtol = max(case.rtol, 2**-6 * (wanted.dtype.name == "bfloat16"))
            pair = got.astype(float), wanted.astype(float)
            np.testing.assert_allclose(*pair, rtol, case.atol, err_msg=case.name)
    return None


_HELD = {"bool", "bfloat16", "float16", "float", "double"}
_HELD |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}

REFUSED_FORMS = (
    r"test_(training_dropout(_default)?(_mask)?|einsum_batch_diagonal"
    r"|scatternd_.*(add|multiply|max|min|mean).*|log1p.*_float64)$"
)
"""Cases of operators that we have, in forms that we lack."""


def should_pass(case):
    graph = case.model.graph
    codes = [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)]
    options = [each for node in graph.node for each in node.attribute]
    codes += [each.i for each in options if each.name == "to"]
    codes += [each.t.data_type for each in options if each.type == each.TENSOR]
    held = {onnx.TensorProto.DataType.Name(code).lower() for code in codes} <= _HELD
    known = all(node.op_type in (*OPERATORS, "Constant") for node in graph.node)
    return held and known and not re.match(REFUSED_FORMS, case.name)


def table(passes):
    """For a function that says whether a case passes."""
    counts = defaultdict(Counter)
    for case in cases().values():
        first, *others = case.model.graph.node
        name = first.op_type if first.op_type in (*OPERATORS, "Constant") else "any other"
        name = "several" if others or "_expanded" in case.name else name
        kind = "passed" if passes(case) else "refused"
        for row in name, "**all**":
            counts[row].update([kind, "total"])
    names = sorted(counts, key=lambda name: (name.startswith("*"), name.islower(), name))
    cells = [[name, *(counts[name][k] for k in ("passed", "refused", "total"))] for name in names]
    height = -(-len(cells) // 3)
    rows = [[cell for row in cells[at::height] for cell in row] for at in range(height)]
    head = [["operator", "passed", "refused", "total"] * 3, ["---", "--:", "--:", "--:"] * 3]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in head + rows)


def page_with(table):
    text = PAGE.read_text("utf-8")
    return re.sub(r"(?s)(<!-- cases -->\n).*(<!-- /cases -->)", lambda m: m[1] + table + m[2], text)


if __name__ == "__main__":
    PAGE.write_text(page_with(table(lambda case: not refusal(case, ts.device()))), "utf-8")
