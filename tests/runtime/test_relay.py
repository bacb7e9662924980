"""Scalars that many launches of a graph take, and that keep changing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.conftest import described_as

import tensel as ts


def repeated(dev, code, times=8, **given):
    """A graph that adds something to zeros, so many times, and their tensor."""
    total = dev.zeros((2, 3, 4))
    step = ts.Kernel(
        f"""MAIN_FUNCTION($0) {{
          FLT4 was = args.total.Read(X_COORD, Y_COORD, S_COORD);
          args.total.Write(was + {code}, X_COORD, Y_COORD, S_COORD);
        }}""",
        scalars=given.pop("scalars", None),
    )
    with dev.record() as graph:
        for _ in range(times):
            step(total=total, **given)
    return graph, total


@pytest.mark.parametrize(
    ("pinned", "values"),
    [
        ("float", [0.5, -1.25, 3.0, 2.0**-20]),
        ("half", [0.5, -1.25, 3.0, 8.0]),
        ("int", [1, -2, 3, -70_000]),
        ("uint", [1, 2, 3, 2**31]),
        ("bool", [True, False, False, True]),
        ("float4", [(1, 2, 3, 4), (0, 0, 0, 0), (5, -6, 7, 8), 0.25]),
        ("int4", [(1, 2, 3, 4), (0, 0, 0, 0), (5, -6, 7, 8), (-1, 0, 1, 2)]),
    ],
)
def test_each_type_arrives(dev, pinned, values):
    graph, total = repeated(dev, "(float4)(args.by)", by=values[0], scalars={"by": pinned})
    for value in values:
        total.write(np.zeros(total.shape, np.float32))
        graph.set(by=value)()
        assert_array_equal(total, np.broadcast_to(8 * np.float32(value), total.shape))


def test_other_scalars_and_other_uses_of_the_graph_follow(dev):
    graph, total = repeated(dev, "args.by * args.words", by=1.0, words=1.0)
    graph.set(by=2.0).set(by=3.0).set(by=4.0).set(words=0.5)()
    assert_array_equal(total, 16)
    assert len(graph) == len(graph.profile().rows) == 8
    with dev.record() as outer:
        graph.set(by=10.0)()
    graph.set(by=1.0, words=2.0)()
    outer()
    assert_array_equal(total, 16 + 16 + 40)
    graph.set(by=3.0).tune()()
    assert_array_equal(total, 72 + 48)


def test_a_refused_value_changes_nothing(dev):
    graph, total = repeated(dev, "args.by + args.more", by=1, more=0)
    graph.set(by=2).set(by=3)
    with pytest.raises(ts.ArgumentError, match="`more` is of type int"):
        graph.set(by=9, more=0.5)
    graph()
    assert_array_equal(total, 24)


def test_a_launch_with_no_binding_to_spare_keeps_its_uniform():
    with described_as("glsl", max_buffers=1) as dev:
        graph, total = repeated(dev, "args.by", by=1.0)
        graph.set(by=2.0).set(by=3.0).set(by=4.0)()
        assert_array_equal(total, 32)
