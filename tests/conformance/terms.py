"""Pieces of the dialect that know both their text and their value: an evaluator of its own.

A value is an array with a row for each thread and a column for each lane. Threads run in step,
under a mask. APIs may fuse and reorder float arithmetic, so only small binary fractions, on which
every order is exact, have a specified result; a thread that meets any other is marked unknown.
"""

import operator
from collections.abc import Callable

import attrs
import numpy as np

from tensel.testing import reference as ref
from tensel.testing.probes import TYPE_NAMES

THREADS, GROUP = 64, 16
LEVELS = {
    op: level
    for level, ops in enumerate("?: || && | ^ & ==,!= <,<=,>,>= <<,>> +,- *,/,%".split())
    for op in ops.split(",")
}
PREFIX, POSTFIX = 20, 21


def truncated(a, b):
    return abs(a) // np.maximum(abs(b), 1) * np.sign(a) * np.sign(b)


OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if a.dtype.kind == "f" else truncated(a, b),
    "%": lambda a, b: a - truncated(a, b) * b,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << (b & 31),
    ">>": lambda a, b: a >> (b & 31),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
COMPARISONS = "< <= > >= == !=".split()


class Machine:
    """The variables of all threads, and which of them are running."""

    def __init__(self, values):
        self.values = values
        self.active = np.ones((THREADS, 1), bool)
        self.known = np.ones(THREADS, bool)
        self.jumps = {}

    def run(self, statements, result):
        """The value of `result` after a program's statements."""
        with np.errstate(all="ignore"):
            block(statements).run(self)
            return result.run(self)

    def settle(self, exact, dtype):
        """`exact` as a value of `dtype`."""
        value = ref.convert(exact, dtype)
        if is_float(dtype):
            self.unknown((value != exact) | (abs(exact) > 2**14) | (exact * 256.0 % 1 != 0))
            value = np.where(np.isfinite(value), value, 0)
        return np.broadcast_to(value, (THREADS, value.shape[1]))

    def unknown(self, where):
        self.known &= ~(where & self.active).any(axis=1)

    def under(self, mask, run):
        """Run only those threads; the others carry on afterwards."""
        others = self.active & ~mask
        self.active = self.active & mask
        result = run(self)
        self.active = self.active | others
        return result

    def jump(self, keyword):
        self.jumps[keyword] = self.jumps[keyword] | self.active
        self.active = np.zeros_like(self.active)

    def catching(self, keyword, run):
        """Run a block that `keyword` leaves."""
        outer, self.jumps[keyword] = self.jumps.get(keyword), False
        run(self)
        self.active = self.active | self.jumps[keyword]
        self.jumps[keyword] = outer

    def store(self, variable, value, where=True):
        value = self.settle(value, variable.dtype)
        self.values[variable] = np.where(self.active & where, value, self.values[variable])


@attrs.frozen(eq=False)
class Term:
    """An expression, or with no dtype a statement."""

    text: str
    run: Callable
    dtype: str | None = None
    lanes: int = 1
    level: int = POSTFIX

    def at(self, level):
        """The text, in parentheses only if C's precedence needs them."""
        return f"({self.text})" if self.level < level else self.text

    def wide(self, machine, dtype=None):
        """The value, converted to `dtype` and then widened so that arithmetic is exact."""
        dtype = dtype or self.dtype
        value = machine.settle(self.run(machine), dtype)
        return value.astype(np.float64 if is_float(dtype) else np.int64)


def is_float(dtype):
    return dtype.startswith("float")


def type_name(dtype, lanes):
    return TYPE_NAMES[dtype] + str(lanes).strip("1")


def common(*terms):
    """C's usual arithmetic conversions, but for half, which is the stricter to be exact in."""
    dtypes = {term.dtype for term in terms}
    return next((d for d in ("float16", "float32", "uint32") if d in dtypes), "int32")


def variable(name, dtype, lanes=1):
    term = Term(name, lambda machine: machine.values[term], dtype, lanes)
    return term


def literal(value, dtype="int32"):
    text = f"{value}{'u' * (dtype == 'uint32')}"
    level = PREFIX if value < 0 else POSTFIX
    return Term(text, lambda _: np.full((THREADS, 1), value, dtype), dtype, 1, level)


def cast(term, dtype, lanes=None):
    lanes = lanes or term.lanes

    def run(machine):
        return np.broadcast_to(machine.settle(term.run(machine), dtype), (THREADS, lanes))

    # `(int2)(a).xy` could be a cast of a swizzle, or a swizzle of a vector literal.
    operand = f"({term.text})" if term.text.startswith("(") else term.at(POSTFIX)
    return Term(f"({type_name(dtype, lanes)}){operand}", run, dtype, lanes, PREFIX)


def call(text, function, terms, dtype, lanes=None, level=POSTFIX, operands=None):
    """`function` of the terms, which are first converted to `operands` if that is given."""

    def run(machine):
        return machine.settle(function(*(t.wide(machine, operands) for t in terms)), dtype)

    return Term(text, run, dtype, lanes or max(term.lanes for term in terms), level)


def binary(op, a, b):
    level = LEVELS[op]
    dtype = common(a) if op in ("<<", ">>") else common(a, b)
    text = f"{a.at(level)} {op} {b.at(level + 1)}"
    result = "bool" if op in COMPARISONS else dtype
    return call(text, OPERATIONS[op], (a, b), result, level=level, operands=dtype)


def choice(condition, a, b):
    dtype = common(a, b)

    def run(machine):
        mask = condition.run(machine) != 0
        first = machine.under(mask, lambda m: a.wide(m, dtype))
        second = machine.under(~mask, lambda m: b.wide(m, dtype))
        return machine.settle(np.where(mask, first, second), dtype)

    return Term(f"{condition.at(1)} ? {a.text} : {b.text}", run, dtype, a.lanes, 0)


def lazy(op, a, b):
    def run(machine):
        first = a.run(machine) != 0
        second = machine.under(first == (op == "&&"), b.run) != 0
        return first & second if op == "&&" else first | second

    return Term(f"{a.at(LEVELS[op])} {op} {b.at(LEVELS[op] + 1)}", run, "bool", 1, LEVELS[op])


def swizzle(term, lanes):
    text = f"{term.at(POSTFIX)}.{''.join('xyzw'[lane] for lane in lanes)}"
    return Term(text, lambda machine: term.run(machine)[:, lanes], term.dtype, len(lanes))


def element(term, index):
    """A lane of a vector, or an element of an array, which is held as if it were a vector."""

    def run(machine):
        inside = index.wide(machine).clip(0, term.lanes - 1)
        return np.take_along_axis(term.run(machine), inside, axis=1)

    return Term(f"{term.at(POSTFIX)}[{index.text}]", run, term.dtype)


def block(statements):
    def run(machine):
        for statement in statements:
            statement.run(machine)

    return Term("{ " + " ".join(statement.text for statement in statements) + " }", run)


def branch(condition, then, otherwise=None):
    def run(machine):
        mask = condition.run(machine) != 0
        machine.under(mask, then.run)
        if otherwise:
            machine.under(~mask, otherwise.run)

    tail = f" else {otherwise.text}" if otherwise else ""
    return Term(f"if ({condition.text}) {then.text}{tail}", run)


def loop(text, condition, body, step=None, tests_first=True):
    def iterate(machine):
        tests = tests_first
        while True:
            if tests:
                machine.under(condition.run(machine) == 0, lambda m: m.jump("break"))
            if not machine.active.any():
                return
            machine.catching("continue", body.run)
            if step:
                step.run(machine)
            tests = True

    return Term(text, lambda machine: machine.catching("break", iterate))
