"""Takes some scalar arguments out of the uniform block, and reads each from a buffer of its own."""

import attrs

from tensel import ir
from tensel.ir import vectors
from tensel.model import Access, DType, ResourceKind
from tensel.passes.rewriter import Rewriter
from tensel.passes.target import Target


def buffer_name(scalar: str) -> str:
    """The name of the resource that holds a scalar: a word for each lane."""
    return f"relayed_{scalar}"


def relay_scalars(module: ir.Module, target: Target) -> ir.Module:
    """Read from memory the scalars that the target names."""
    return _Relaying(target.relayed).module(module) if target.relayed else module


class _Relaying(Rewriter):
    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        buffer = ir.ResourceVar("", None, ResourceKind.BUFFER, DType.UINT32, 1, Access.READ)
        self._buffers = {name: attrs.evolve(buffer, name=buffer_name(name)) for name in names}

    def expr(self, node: ir.Expr) -> ir.Expr:
        if type(node) is not ir.Var or not node.meaning or node.meaning[0] != "scalar":
            return super().expr(node)
        _, name, lane = node.meaning
        if name not in self._buffers:
            return node
        word = ir.Load(ir.UINT, self._buffers[name], vectors.const(ir.INT, lane))
        if node.type is ir.UINT:
            return word
        return (ir.Bitcast if node.type.is_float else ir.Convert)(node.type, word)
