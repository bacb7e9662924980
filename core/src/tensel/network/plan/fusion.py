"""Gathers elementwise nodes into code, which is fused into the op that stands before them."""

import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tensel.compile.recipe import PLACE
from tensel.model import DType, host
from tensel.network.graph import OpNode, in_order, users_of

FUSING = frozenset(
    """conv2d depthwise conv_transpose2d mix resized_mix separable squeeze linear pool bilinear
    nearest reduce softmax pad layer_norm grid_sample""".split()
)
"""The ops whose last launch takes fused code."""

_MOST_TENSORS, _MOST_FUNCTIONS, _MOST_TAPS = 4, 32, 4
"""With the first, a convolution binds seven buffers; a device may have no more than eight."""

_TYPES = {
    DType.FLOAT32: "float4",
    DType.INT32: "int4",
    DType.INT16: "short4",
    DType.INT8: "char4",
    DType.UINT32: "uint4",
    DType.UINT16: "ushort4",
    DType.UINT8: "uchar4",
    DType.BOOL: "bool4",
}

Users = Mapping[OpNode, Sequence[OpNode | None]]


@attrs.frozen
class Fused:
    """Elementwise code, whose `in_value` is that of `first`.

    Attributes:
        computes: Whether it is fused into the op of `first`, which is then never stored.
        repeated: The tensors that it reads, by name, as they broadcast to its result.
        whole: Those that it reads as they are, with zeros beyond them.
        scalars: Numbers are not in the code, so that layers share programs.
    """

    first: OpNode
    computes: bool
    code: str
    repeated: Mapping[str, OpNode]
    whole: Mapping[str, OpNode]
    scalars: Mapping[str, Any]

    @property
    def operands(self) -> tuple[OpNode, ...]:
        """What must be stored before it runs."""
        own = self.first.operands if self.computes else (self.first,)
        return *own, *self.repeated.values(), *self.whole.values()


def fuse(results: Sequence[OpNode], max_buffers: int) -> dict[OpNode, Fused | None]:
    """The nodes that remain, in order; each elementwise one with the code that ends in it."""
    nodes, needed, found = in_order(results), set(results), dict[OpNode, Fused | None]()
    users, most = users_of(results, nodes), min(_MOST_TENSORS, max_buffers - 1)
    for node in reversed(nodes):
        if node in needed:
            found[node] = fused = _code(node, users, most) if node.op == "function" else None
            needed.update((fused or node).operands)
    return dict(reversed(found.items()))


def _is_number(node: OpNode) -> bool:
    return node.value is not None and node.size == 1


def _tensors(group: Sequence[OpNode]) -> list[OpNode]:
    """What some functions read from outside."""
    operands = dict.fromkeys(each for node in group for each in node.operands)
    return [each for each in operands if each not in group and not _is_number(each)]


def _serves_only(node: OpNode, group: Sequence[OpNode], users: Users) -> bool:
    return node.shape == group[0].shape and all(each in group for each in users[node])


def _group(last: OpNode, users: Users, most: int) -> list[OpNode]:
    """A function, then those before it that nothing else needs and that read so many tensors."""
    group, pending = [last], [(-each.number, id(each), each) for each in last.operands]
    heapq.heapify(pending)
    while pending and len(group) < _MOST_FUNCTIONS:
        *_, node = heapq.heappop(pending)
        joins = node.op == "function" and node not in group and _serves_only(node, group, users)
        if joins and len(_tensors([*group, node])) <= most:
            group.append(node)
            for each in node.operands:
                heapq.heappush(pending, (-each.number, id(each), each))
    return group


def _unpadded(node: OpNode) -> OpNode:
    """What a pad with zeros at the ends pads: a read beyond that gives zeros too."""
    options = node.options
    zeros = node.op == "pad" and options["mode"] == "constant" and options["value"] == 0
    return node.operands[0] if zeros and not any(a for a, _ in options["widths"]) else node


def _is_small_pool(node: OpNode, users: Users) -> bool:
    """Whether it is cheaper to read its windows where they are needed than to launch it."""
    if node.op != "pool" or node.options["name"] != "max" or len(users[node]) > 1:
        return False
    unpadded = not any(map(any, node.options["padding"]))
    return unpadded and math.prod(node.options["size"]) <= _MOST_TAPS


def _greatest(tensor: str, pool: OpNode) -> str:
    (height, width), (down, across) = pool.options["size"], pool.options["stride"]
    reads = [
        f"args.{tensor}.Read({across} * X_COORD + {x}, {down} * Y_COORD + {y}, S_COORD, B_COORD)"
        for y, x in itertools.product(range(height), range(width))
    ]
    return "max(" * len(reads[1:]) + reads[0] + "".join(f", {each})" for each in reads[1:])


def _code(last: OpNode, users: Users, most: int) -> Fused:
    group = _group(last, users, most)
    tensors = _tensors(group) or [last.operands[0]]

    def source(node: OpNode) -> tuple[OpNode, OpNode | None]:
        """The tensor to read in its place, and the pool to take of that."""
        if node.shape != last.shape:
            return node, None
        inner = _unpadded(node)
        pools = _is_small_pool(inner, users) and inner.shape[:-1] == node.shape[:-1]
        return (inner.operands[0], inner) if pools else (inner, None)

    def computes(node: OpNode) -> bool:
        floats = node.dtype.is_float and last.dtype.is_float
        return floats and node.op in FUSING and _serves_only(node, group, users)

    first = max(tensors, key=lambda x: (source(x)[0] is x, computes(x), x.size, x.number))
    names, lines = dict[OpNode, str](), list[str]()
    repeated, whole, scalars = dict[str, OpNode](), dict[str, OpNode](), dict[str, Any]()

    def define(node: OpNode, value: str) -> None:
        names[node] = f"v{len(names)}"
        lines.append(f"{_TYPES[node.dtype]} {names[node]} = {value};")

    define(first, "in_value")
    for node in reversed(group):
        for operand in itertools.filterfalse(names.__contains__, node.operands):
            argument, (read, pool) = f"op_fused{len(names)}", source(operand)
            if _is_number(operand):
                scalars[argument] = _scalar(operand)
                define(operand, f"args.{argument}")
            else:
                (repeated if read is operand else whole)[argument] = read
                own = f"args.{argument}.Read({PLACE})"
                define(operand, _greatest(argument, pool) if pool else own)
        formula, variables = node.options["formula"], list(map(names.get, node.operands))
        lines += [formula.check.format(*variables)] * bool(formula.check)
        define(node, formula.code.format(*variables))
    code = "\n".join([*lines, f"out_value = {names[last]};"])
    return Fused(first, computes(first), code, repeated, whole, scalars)


def _scalar(number: OpNode) -> Any:
    assert number.value is not None
    value = host.convert(number.value, number.dtype).item()
    return np.uint32(value) if number.dtype is DType.UINT32 else value
