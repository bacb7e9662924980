"""The half of the C-family printer that spells expressions."""

import abc
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NoReturn

import numpy as np

from tensel import ir
from tensel.errors import CompileError

_PRECEDENCE = {
    op: level
    for level, ops in enumerate(
        ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"], start=2
    )
    for op in ops.split()
}
_TERNARY, _ADDITIVE, _PREFIX, _POSTFIX = 1, _PRECEDENCE["+"], 20, 21
_COMPARISONS = frozenset("== != < <= > >=".split())


class ExpressionPrinter(abc.ABC):
    """Spells expressions, with the parentheses that precedence needs and no others.

    Each `spell_` method gives the text of one kind of node. That text must bind as tightly as
    the node does in C: a call, a cast or a subscript, except for operators and `spell_select`.
    """

    INTRINSICS: ClassVar[Mapping[str, str]]
    """The target's name for each intrinsic that it has."""

    LITERAL_SUFFIXES: ClassVar[Mapping[ir.Kind, str]] = {
        ir.Kind.UINT: "u",
        ir.Kind.FLOAT: "f",
        ir.Kind.HALF: "h",
    }

    HAS_TERNARY: ClassVar[bool] = True
    """Whether `spell_select` gives `?:`, and not a call."""

    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        """The identifier of each variable, resource and function, and of `Space.UNIFORM`."""
        self.__spellers: dict[type, Callable[[Any], str]] = {
            ir.Const: self.spell_const,
            ir.Var: self.spell_var,
            ir.ThreadId: self.spell_thread_id,
            ir.Unary: self.spell_unary,
            ir.Binary: self.spell_binary,
            ir.Select: self.spell_select,
            ir.Convert: self.spell_convert,
            ir.Bitcast: self.spell_bitcast,
            ir.Construct: self.spell_construct,
            ir.Swizzle: self.spell_swizzle,
            ir.Index: self.spell_index,
            ir.Intrinsic: self.spell_intrinsic,
            ir.Call: self.spell_call,
            ir.Load: self.spell_load,
            ir.LoadTexel: self.spell_load_texel,
            ir.Atomic: self.spell_atomic,
            ir.Verbatim: self.spell_verbatim,
            ir.LoadBlocks: self.spell_for_unit,
            ir.Panel: self.spell_for_unit,
        }

    def expr(self, node: ir.Expr) -> str:
        """The text of an expression that stands alone, or between commas or brackets."""
        return self.__spellers.get(type(node), unknown)(node)

    def exprs(self, nodes: Iterable[ir.Expr]) -> str:
        """A list of arguments."""
        return ", ".join([self.expr(node) for node in nodes])

    def operand(self, node: ir.Expr, binding: int = _PREFIX) -> str:
        """The text of an operand of a cast or a prefix operator, or one that binds as given."""
        text = self.expr(node)
        if isinstance(node, ir.Binary):
            level = _PRECEDENCE[node.op]
        elif isinstance(node, ir.Select) and self.HAS_TERNARY:
            level = _TERNARY
        else:
            # A leading parenthesis is a C cast.
            level = _PREFIX if text.startswith(("-", "~", "!", "(")) else _POSTFIX
        return f"({text})" if level < binding else text

    def type_name(self, type: ir.Type) -> str:
        """The name of a scalar or vector type; by default `float`, `float4` and so on."""
        return str(type)

    def vector(self, type: ir.Type, parts: str) -> str:
        """A vector made of a list of parts."""
        return f"{self.type_name(type)}({parts})"

    def literal(self, kind: ir.Kind, value: ir.Number) -> str:
        """One number."""
        if kind is ir.Kind.BOOL:
            return "true" if value else "false"
        suffix = self.LITERAL_SUFFIXES.get(kind, "")
        if kind is ir.Kind.INT and value == -(1 << 31):
            return f"(-2147483647{suffix} - 1{suffix})"
        if not isinstance(value, float):
            return (
                f"{value:#x}{suffix}"
                if kind is ir.Kind.UINT and value > 9999
                else f"{value}{suffix}"
            )
        if math.isfinite(value):
            whole = value.is_integer() and abs(value) <= 1 << 32
            return f"{value if whole else np.float32(value)!s}{suffix}"
        return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"

    def spell_const(self, node: ir.Const) -> str:
        """A literal scalar or vector."""
        lanes = [self.literal(node.type.kind, value) for value in node.values]
        if len(lanes) == 1:
            return lanes[0]
        return self.vector(node.type, ", ".join(lanes if len(set(lanes)) > 1 else lanes[:1]))

    def spell_var(self, node: ir.Var) -> str:
        """A variable, or a member of the uniform block."""
        if node.space is ir.Space.UNIFORM:
            return f"{self.names[ir.Space.UNIFORM]}.{self.names[node]}"
        return self.names[node]

    def spell_unary(self, node: ir.Unary) -> str:
        """A prefix operator."""
        text = self.operand(node.value)
        return f"{node.op}({text})" if text[0] == "-" else node.op + text

    def spell_binary(self, node: ir.Binary) -> str:
        """An infix operator."""
        level = _PRECEDENCE[node.op]
        left, right = node.left, node.right
        if level >= _ADDITIVE:
            # Every target lets a scalar stand for a vector in arithmetic.
            right = unsplat(right)
            left = unsplat(left) if right is node.right else left
            binds = level, level + 1
        elif node.op in _COMPARISONS:
            binds = _ADDITIVE, _ADDITIVE
        else:
            # WGSL refuses to mix these operators without parentheses, and C compilers warn.
            tight = _PRECEDENCE["=="] if node.op in ("&&", "||") else _PREFIX
            chains = isinstance(left, ir.Binary) and left.op == node.op and node.op[0] not in "<>"
            binds = level if chains else tight, tight
        return f"{self.operand(left, binds[0])} {node.op} {self.operand(right, binds[1])}"

    def spell_select(self, node: ir.Select) -> str:
        """A choice between two values."""
        condition, if_true = (self.operand(n, _TERNARY + 1) for n in (node.condition, node.if_true))
        return f"{condition} ? {if_true} : {self.expr(node.if_false)}"

    def spell_convert(self, node: ir.Convert) -> str:
        """A conversion."""
        return f"{self.type_name(node.type)}({self.expr(node.value)})"

    def spell_construct(self, node: ir.Construct) -> str:
        """A vector from its parts."""
        return self.vector(node.type, self.exprs(node.parts))

    def spell_swizzle(self, node: ir.Swizzle) -> str:
        """Lanes of a vector."""
        return f"{self.operand(node.value, _POSTFIX)}.{''.join(['xyzw'[i] for i in node.lanes])}"

    def spell_index(self, node: ir.Index) -> str:
        """An element of an array."""
        return f"{self.expr(node.array)}[{self.expr(node.index)}]"

    def spell_intrinsic(self, node: ir.Intrinsic) -> str:
        """A call of one of `INTRINSICS`."""
        return f"{self.INTRINSICS[node.name]}({self.exprs(node.args)})"

    def spell_load(self, node: ir.Load) -> str:
        """A buffer element. Override it if `Traits` allow buffers of narrow ones."""
        return f"{self.names[node.resource]}[{self.expr(node.index)}]"

    @abc.abstractmethod
    def spell_thread_id(self, node: ir.ThreadId) -> str:
        """A thread's or a group's id."""

    @abc.abstractmethod
    def spell_bitcast(self, node: ir.Bitcast) -> str:
        """The same bits as another type."""

    def spell_load_texel(self, node: ir.LoadTexel) -> str:
        """A texel. A target without textures meets none."""
        unknown(node)

    def spell_for_unit(self, node: ir.Expr | ir.Stmt) -> str:
        """A node of `ir.units`, without any semicolon. A target without a unit meets none."""
        unknown(node)

    @abc.abstractmethod
    def spell_atomic(self, node: ir.Atomic) -> str:
        """An atomic operation, as an expression for the old value."""

    @abc.abstractmethod
    def spell_call(self, node: ir.Call) -> str:
        """A call of a helper function."""

    @abc.abstractmethod
    def spell_verbatim(self, node: ir.Verbatim) -> str:
        """Native source."""


def unknown(node: ir.Expr | ir.Stmt) -> NoReturn:
    """Raise for a node that no printer knows."""
    raise CompileError(f"a `{type(node).__name__}` is not a node that can be printed")


def unsplat(node: ir.Expr) -> ir.Expr:
    """The scalar that fills every lane of `node`; `node` itself if there is none."""
    if isinstance(node, ir.Construct) and len(node.parts) == 1:
        return node.parts[0]
    if isinstance(node, ir.Const) and node.type.lanes > 1 and len(set(map(repr, node.values))) == 1:
        return ir.Const(node.type.scalar, node.values[:1])
    return node
