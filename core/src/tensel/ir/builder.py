"""`Builder`: typed IR from operands, by the dialect's rules, folded as it is made."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensel.ir import fold, intervals, vectors
from tensel.ir import nodes as n
from tensel.ir.intervals import interval, within
from tensel.ir.statements import StatementBuilder
from tensel.ir.types import BOOL, FLOAT, INT, LIMITS, UINT, VOID, Kind, Type, vector
from tensel.ir.vectors import const

Operand = n.Expr | n.Number
"""An expression, or a Python number, which takes the type of the other operands."""

COMPARISONS = frozenset("== != < <= > >=".split())
_RANKS = (Kind.INT, Kind.UINT, Kind.HALF, Kind.FLOAT)
_RANK = {kind: _RANKS.index(kind) if kind in _RANKS else 0 for kind in Kind}
_WIDE = frozenset(vector(kind, lanes) for kind in _RANKS for lanes in (1, 2, 3, 4))
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_IDENTITY = {"+": 0, "-": 0, "|": 0, "^": 0, "<<": 0, ">>": 0, "*": 1, "/": 1}


def _is(node: n.Expr, value: int | None) -> bool:
    return isinstance(node, n.Const) and all(lane == value for lane in node.values)


def _literal(node: n.Const) -> n.Const:
    return n.Const(node.type, node.values, literal=True)


@functools.lru_cache(1024, typed=True)
def _whole(value: int) -> n.Const:
    return const(BOOL if isinstance(value, bool) else INT if value < 1 << 31 else UINT, value)


def _is_literal(node: n.Expr) -> bool:
    return isinstance(node, n.Const) and (node.literal or not node.type.is_float)


class Builder(StatementBuilder):
    """Makes expressions with C's implicit conversions, and the statements that they need.

    An expression that is used twice is computed twice: pass it through `let` first.
    """

    const = staticmethod(const)
    swizzle = staticmethod(vectors.swizzle)

    def expr(self, value: Operand) -> n.Expr:
        """An expression for an operand."""
        if not isinstance(value, n.Expr):
            if isinstance(value, float):
                return _literal(const(FLOAT, value))
            return _whole(value)
        if value.type is VOID:
            raise self.error("this gives no value")
        return value

    def branch(self, condition: n.Expr, then: list[n.Stmt], otherwise: list[n.Stmt]) -> None:
        """Append an `if` on any number, or the side that a constant one picks."""
        super().branch(self.convert(condition, BOOL), then, otherwise)

    @contextmanager
    def counting(self, name: str, count: Operand, *, rolled: bool = False) -> Iterator[n.Var]:
        """The statements made inside run for each int from 0 up to a count that stays as it is."""
        count = self.expr(count)
        at = n.Var(INT, name, mutable=True, interval=(0, max(interval(count)[1] - 1, 0)))
        with self.block() as body:
            yield at
        # Built by hand: they would be folded away by the very facts that they ensure.
        within, step = n.Binary(BOOL, "<", at, count), n.Binary(INT, "+", at, _whole(1))
        start, steps = n.Declare(at, _whole(0)), (n.Assign(at, step),)
        self.emit(n.Loop(start, within, steps, tuple(body), rolled=rolled, span=self.span))

    def common_type(self, *operands: Operand) -> Type:
        """The type that operands meet in. A literal does not widen half arithmetic."""
        types = {each.type if isinstance(each, n.Expr) else VOID for each in operands}
        if len(types) == 1 and types <= _WIDE:
            return types.pop()
        rank = constant_rank = 0
        lanes = 1
        for operand in operands:
            type = (value := self.expr(operand)).type
            if type.lanes > 1:
                if lanes not in (1, type.lanes):
                    shown = " and ".join(str(self.expr(each).type) for each in operands)
                    raise self.error(f"cannot combine {shown}: their lengths differ")
                lanes = type.lanes
            if type is FLOAT and _is_literal(value):
                constant_rank = _RANK[Kind.FLOAT]
            else:
                rank = max(rank, _RANK[type.kind])
        return vector(
            _RANKS[rank if _RANKS[rank] is Kind.HALF else max(rank, constant_rank)], lanes
        )

    def convert(self, operand: Operand, type: Type) -> n.Expr:
        """An operand as another type; a scalar widens to a vector."""
        value = self.expr(operand)
        if value.type is type:
            return value
        if value.type.lanes not in (1, type.lanes):
            hint = "pick lanes with a swizzle such as .x, or reduce them with dot, any or all"
            raise self.error(f"cannot convert {value.type} to {type}", hint)
        return vectors.splat(self._convert_lanes(value, type.kind), type.lanes)

    def _convert_lanes(self, value: n.Expr, kind: Kind) -> n.Expr:
        source, type = value.type, value.type.with_kind(kind)
        if source is type:
            return value
        if isinstance(value, n.Const):
            if kind is Kind.HALF and not self.traits.half_arithmetic:
                return n.Const(type, const(source.with_kind(Kind.FLOAT), *value.values).values)
            return const(type, *value.values)
        if type is BOOL:
            if isinstance(value, n.Convert) and value.value.type is BOOL:
                return value.value
            return self.binary("!=", value, 0)
        if kind is Kind.FLAG:
            truth = value if source is BOOL else self.binary("!=", value, 0)
            return truth if truth.type is type else n.Convert(type, truth)
        if type.is_float:
            if (
                kind is Kind.HALF
                and self.traits.half_arithmetic
                and not self.traits.rounds_half_conversions
            ):
                value = self._convert_lanes(value, Kind.FLOAT)
                value = n.Intrinsic(value.type, "round_half", (value,))
            return n.Convert(type, value)
        low, high = LIMITS[kind]
        if source.is_float:
            wide = type.with_kind(Kind.UINT if kind is Kind.UINT else Kind.INT)
            value = n.Intrinsic(wide, "saturate", (self._convert_lanes(value, Kind.FLOAT),))
            return value if wide is type else n.Convert(type, self.clamp(value, low, high))
        if within(interval(value), (low, high)):
            return n.Convert(type, value, interval=interval(value))
        if isinstance(value, n.Convert) and value.value.type is type and source.kind in _RANKS:
            return value.value
        if kind not in _RANKS:
            value = self.binary("&", self._convert_lanes(value, Kind.INT), high - low)
            value = self.binary("+", self.binary("^", value, -low), low)
        return n.Convert(type, value)

    def bitcast(self, value: n.Expr, kind: Kind) -> n.Expr:
        """The bits of a float, an int or a uint as another of these."""
        type = value.type.with_kind(kind)
        if type.is_float == value.type.is_float:
            return self.convert(value, type)
        return fold.bitcast(type, value) if isinstance(value, n.Const) else n.Bitcast(type, value)

    def construct(self, type: Type, *operands: Operand) -> n.Expr:
        """A vector of scalars and vectors, each converted; one scalar fills every lane."""
        parts = [self._convert_lanes(self.expr(operand), type.kind) for operand in operands]
        given = sum(part.type.lanes for part in parts)
        if given not in (1, type.lanes):
            raise self.error(f"{type} takes {type.lanes} value(s), got {given}")
        return vectors.construct(type, parts)

    def lanes(self, value: n.Expr) -> list[n.Expr]:
        """Each lane of a value, which is computed once."""
        if isinstance(value, n.Construct) and len(value.parts) == value.type.lanes:
            return list(value.parts)
        if isinstance(value, n.Construct) and len(value.parts) == 1:
            return [self.let(value.parts[0])] * value.type.lanes
        if value.type.lanes > 1:
            value = self.let(value)
        return [vectors.swizzle(value, [lane]) for lane in range(value.type.lanes)]

    def lanewise(self, type: Type, function: Callable[..., n.Expr], *values: n.Expr) -> n.Expr:
        """A vector of `function` applied to each lane of `values`, which are as long."""
        return self.construct(type, *map(function, *map(self.lanes, values)))

    def unary(self, op: str, operand: Operand) -> n.Expr:
        """`+`, `-`, `~` or `!`."""
        value = self.expr(operand)
        if op == "!":
            if value.type is not BOOL:
                return self.binary("==", value, 0)
            if isinstance(value, n.Const):
                return const(BOOL, not value.values[0])
            if (
                isinstance(value, n.Binary)
                and value.op in COMPARISONS
                and not value.left.type.is_float
            ):
                return n.Binary(BOOL, _OPPOSITES[value.op], value.left, value.right)
            return value.value if isinstance(value, n.Unary) else n.Unary(BOOL, op, value)
        value = self.convert(value, type := self.common_type(value))
        if op == "+":
            return value
        if op == "~" and type.is_float:
            raise self.error(f"`~` takes an integer, not {type}")
        if isinstance(value, n.Const):
            folded = const(type, *(-v if op == "-" else ~int(v) for v in value.values))
            return _literal(folded) if value.literal else folded
        if op == "~" or type.is_float:
            return n.Unary(type, op, value)
        low, high = interval(value)
        if type.kind is Kind.UINT or low == LIMITS[Kind.INT][0]:
            return self.binary("-", 0, value)
        return n.Unary(type, op, value, interval=(-high, -low))

    def binary(self, op: str, left: Operand, right: Operand) -> n.Expr:
        """One of C's binary operators. Both sides of `&&` and `||` must be safe to evaluate."""
        if op in ("&&", "||"):
            return self._logical(op, self.expr(left), self.expr(right))
        type = self.common_type(left, right)
        if type.is_float and op not in COMPARISONS and op not in "+-*/":
            hint = "for the remainder of floats, use fmod" if op == "%" else ""
            raise self.error(f"`{op}` takes integers, not {type}", hint)
        if op in ("<<", ">>"):
            type = vector(self.common_type(left).kind, type.lanes)
            count = self.expr(right)
            if not within(interval(count), (0, 31)):
                count = self.binary("&", count, 31)
            a, b = self.convert(left, type), self.convert(count, type.with_kind(Kind.UINT))
        else:
            a, b = self.convert(left, type), self.convert(right, type)
        if op in COMPARISONS:
            return self._compare(op, a, b)
        if isinstance(a, n.Const) and isinstance(b, n.Const):
            folded = fold.binary(op, type, a, b)
            literal = type is FLOAT and all(_is_literal(self.expr(v)) for v in (left, right))
            return _literal(folded) if literal else folded
        if _is(b, _IDENTITY.get(op)) and (op != "+" or not type.is_float):
            return a
        return n.Binary(type, op, a, b) if type.is_float else self._integer(op, a, b)

    def _integer(self, op: str, a: n.Expr, b: n.Expr) -> n.Expr:
        type, limits = a.type, LIMITS[a.type.kind]
        if op in "+*|^" and _is(a, _IDENTITY[op]):
            return b
        known = intervals.of_binary(op, interval(a), interval(b))
        if known and known[0] == known[1]:
            return const(type, known[0])
        if known and within(known, limits):
            return n.Binary(type, op, a, b, interval=known)
        return n.Binary(type, op, a, b, wraps=type.kind is Kind.INT and op in ("+", "-", "*", "<<"))

    def _compare(self, op: str, a: n.Expr, b: n.Expr) -> n.Expr:
        if a.type.lanes > 1:
            return self.lanewise(
                a.type.with_kind(Kind.BOOL), lambda x, y: self._compare(op, x, y), a, b
            )
        if isinstance(a, n.Const) and isinstance(b, n.Const):
            return fold.binary(op, BOOL, a, b)
        known = None if a.type.is_float else intervals.decide(op, a, b)
        return n.Binary(BOOL, op, a, b) if known is None else const(BOOL, known)

    def _logical(self, op: str, a: n.Expr, b: n.Expr) -> n.Expr:
        type = self.common_type(a, b).with_kind(Kind.BOOL)
        a, b = self.convert(a, type), self.convert(b, type)
        if type is not BOOL:
            return n.Binary(type, op[0], a, b)
        for known, other in ((a, b), (b, a)):
            if isinstance(known, n.Const):
                return other if known.values[0] == (op == "&&") else known
        return n.Binary(BOOL, op, a, b)

    def exact(self, op: str, left: Operand, right: Operand) -> n.Expr:
        """`binary`, for a part of an address, which is known not to overflow."""
        node = self.binary(op, left, right)
        if isinstance(node, n.Binary) and node.wraps and node is not left and node is not right:
            return n.Binary(node.type, op, node.left, node.right)
        return node

    def multiply_add(self, index: n.Expr, size: Operand, inner: Operand) -> n.Expr:
        """`index * size + inner` on ints, for an address that is known not to overflow."""
        return self.exact("+", self.exact("*", index, size), inner)

    def choice_type(self, if_true: Operand, if_false: Operand) -> Type:
        """The type of a choice between two values."""
        type = self.expr(if_true).type
        return type if type is self.expr(if_false).type else self.common_type(if_true, if_false)

    def select(self, condition: n.Expr, if_true: Operand, if_false: Operand) -> n.Expr:
        """A choice, lane by lane if the condition is a vector. Both sides are evaluated."""
        type = self.choice_type(if_true, if_false)
        if condition.type.lanes > 1:
            type = vector(type.kind, self.common_type(condition, if_true, if_false).lanes)
        a, b = self.convert(if_true, type), self.convert(if_false, type)
        if condition.type.lanes > 1:
            return self.lanewise(type, self.select, condition, a, b)
        condition = self.convert(condition, BOOL)
        if isinstance(condition, n.Const):
            return a if condition.values[0] else b
        known = None if type.is_float else intervals.union(interval(a), interval(b))
        return n.Select(type, condition, a, b, interval=known)

    def math(self, name: str, *operands: Operand) -> n.Expr:
        """An intrinsic, on operands of their common type: floats, except for min and max."""
        type = self.common_type(*operands)
        if not type.is_float and name not in ("min", "max"):
            type = type.with_kind(Kind.FLOAT)
        args = tuple(self.convert(operand, type) for operand in operands)
        result = type.scalar if name in ("dot", "length") else type
        constants = [arg for arg in args if isinstance(arg, n.Const)]
        if len(constants) == len(args):
            return fold.intrinsic(name, result, constants)
        if type.is_float:
            return n.Intrinsic(result, name, args)
        pick = min if name == "min" else max
        (a, b), (c, d) = map(interval, args)
        if b <= c or d <= a:
            return args[(b <= c) == (name == "max")]
        return n.Intrinsic(result, name, args, interval=(pick(a, c), pick(b, d)))

    def clamp(self, value: Operand, low: Operand, high: Operand) -> n.Expr:
        """`min(max(value, low), high)`."""
        return self.math("min", self.math("max", value, low), high)

    def call(self, function: n.Function, *operands: Operand) -> n.Expr:
        """A call, with each operand converted to its parameter's type."""
        pairs = zip(operands, function.parameters, strict=True)
        args = tuple([self.convert(operand, parameter.type) for operand, parameter in pairs])
        return self.sequence(n.Call(function.result, function, args))
