"""From a file's records to a network."""

import functools
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from tensel import ModelError
from tensel.network import Blueprint, Network, OpNode
from tensel_onnx import reader
from tensel_onnx.operators import OPERATORS
from tensel_onnx.operators.node import OnnxNode
from tensel_onnx.records import GraphRecord, NodeRecord


def blueprint(data: bytes, folder: Path | None) -> Blueprint:
    """That of a file."""
    graph = reader.read(data, folder, OPERATORS)
    operators = Counter([*(each.operator for each in graph.nodes), *graph.lacking])
    lacking = operators.keys() - OPERATORS.keys()
    build = functools.partial(_build, graph, {})
    return Blueprint(graph.inputs, graph.outputs, operators, lacking, build, graph.other_bytes)


def _build(
    graph: GraphRecord,
    constants: dict[str, OpNode],
    net: Network,
    inputs: Sequence[OpNode],
    custom: Collection[str],
) -> list[OpNode]:
    """Networks for all shapes share the nodes in `constants`."""
    for name in graph.constants.keys() - constants.keys():
        with net.layer(name, "the constant"):
            constants[name] = net.constant(graph.constants[name])
    nodes = constants | dict(zip((name for name, _ in graph.inputs), inputs, strict=True))
    doubles = {name for name, port in graph.inputs if port.dtype == "float64"}

    def find(name: str) -> OpNode:
        if name not in nodes:
            raise ModelError(f"the tensor {name[:200]!r} is read, and was not written")
        return nodes[name]

    for record in graph.nodes:
        with net.layer(record.name, record.operator):
            if record.operator == "Log1p" and "Log1p" not in custom and doubles & {*record.inputs}:
                raise ModelError("a float64 input is held as float32, which may round it to -1")
            operands = [find(name) if name else None for name in record.inputs]
            results = _translated(net, record, operands, is_users=record.operator in custom)
            if any(record.outputs[len(results) :]):
                raise ModelError(f"it gives {len(results)} tensor(s), not {len(record.outputs)}")
            nodes.update(zip(record.outputs, results, strict=False))
    return [find(name) for name, _ in graph.outputs]


def _translated(
    net: Network, record: NodeRecord, operands: list[OpNode | None], *, is_users: bool
) -> Sequence[OpNode]:
    if is_users:
        return net.custom(record.operator, list(filter(None, operands)), record.attributes)
    made = OPERATORS[record.operator](net, OnnxNode(record, operands))
    return [made] if isinstance(made, OpNode) else made
