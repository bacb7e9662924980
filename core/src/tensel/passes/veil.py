"""Hides a value from a driver's compiler, which then cannot fold it into what takes it."""

import attrs

from tensel import ir
from tensel.ir import Kind, intervals, vectors


@attrs.define
class Veil:
    """Combines the bits of a value with `zero`, a uint that only the host knows to be 0."""

    zero: ir.Expr
    is_used: bool = False

    def __call__(self, value: ir.Expr) -> ir.Expr:
        """The same number."""
        type, self.is_used = value.type, True
        zeros = vectors.splat(self.zero, type.lanes)
        if not type.is_float:
            zeros = zeros if zeros.type is type else ir.Convert(type, zeros)
            return ir.Binary(type, "^", value, zeros, interval=intervals.interval(value))
        floats = type.with_kind(Kind.FLOAT)
        bits = ir.Bitcast(zeros.type, value if type is floats else ir.Convert(floats, value))
        same = ir.Bitcast(floats, ir.Binary(zeros.type, "^", bits, zeros))
        return same if type is floats else ir.Convert(type, same)
