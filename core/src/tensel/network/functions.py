"""A network's elementwise functions: each in the dialect, and in NumPy to fold constants."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from tensel.model import DType

FLOATS, INTEGERS, NUMBERS, BOOLS, ANY = "f", "iu", "fiu", "b", "fiub"


@attrs.frozen
class Formula:
    """A row of the table of functions.

    Attributes:
        code: An expression of the variables {0}, {1} and so on, which have four lanes.
        kinds: NumPy's letters for the dtypes that it takes. All operands have the same.
        compares: Whether it gives bools.
        check: A statement about the same variables, which comes first.
    """

    code: str
    fold: Callable[..., Any]
    kinds: str = FLOATS
    compares: bool = False
    check: str = ""

    @functools.cached_property
    def arity(self) -> int:
        """The count of its operands."""
        return sum(f"{{{at}}}" in self.code for at in range(4))


def _comparison(sign: str, fold: Callable[..., Any]) -> Formula:
    return Formula(f"{{0}} {sign} {{1}}", fold, ANY, compares=True)


def _away_from_zero(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x, dtype=np.float64))


def _quotient(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_TAIL = functools.reduce(
    lambda higher, term: f"({higher}) * fabs({{0}}) + {term}f",
    (4.953318e-5, -8.3703204e-4, 8.175738e-3, -5.3402916e-2, -0.4588767, -1.1511436, -1.0),
    "-1.2587236e-6f",
)
"""A fit of log2 of the normal distribution's tail. With it a GELU is within 5e-7, in a quarter of
the time that `erfc` takes, which after a product on matrix units is most of a layer's."""


def _gelu(x: Any) -> Any:
    return 0.5 * x * np.vectorize(math.erfc, "f")(x * -math.sqrt(0.5))


def _to_bfloat16(x: Any) -> Any:
    return x.astype(DType.BFLOAT16.numpy)


def _whole_power(base: Any, exponent: Any) -> Any:
    power = base ** np.where(exponent < 0, exponent % 2, exponent)
    return np.where((exponent < 0) & (abs(base) != 1), 0, power)


def _tanh_gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _floored(remainder: str) -> tuple[str, str]:
    """The quotient's correction and the remainder, if the division rounds down."""
    wraps = f"{remainder} != 0 && ({remainder} < 0) != ({{1}} < 0)"
    return f"convert_int4({wraps})", f"select({remainder}, {remainder} + {{1}}, {wraps})"


_FLOAT_STEP, _FLOAT_REST = _floored("fmod({0}, {1})")
_WHOLE_STEP, _WHOLE_REST = _floored("{0} % {1}")
# A GPU's division is inexact, so the floor of 6 / 3 might be 1.
_FLOAT_QUOTIENT = "select(rint(({0} - fmod({0}, {1})) / {1}), {0} / {1}, {1} == 0 || isinf({0}))"

_HALF_STEP = "max(as_float4(as_uint4({0}) & 0x7f800000u) / 1024, 5.9604645e-8f)"
_NEAREST_HALF = f"rint({{0}} / {_HALF_STEP}) * {_HALF_STEP}"
_NEAREST_BFLOAT = "as_float4((as_uint4({0}) + 0x7fffu + (as_uint4({0}) >> 16 & 1u)) & 0xffff0000u)"

# From 32 on, only the powers of 0, 1 and -1 fit.
_WHOLE_POWER = " * ".join(
    [f"select(1, {' * '.join(['{0}'] * n)}, ({{1}} & {n}) != 0)" for n in (1, 2, 4, 8, 16)]
    + ["select(1, {0} * {0}, {1} >= 32) * convert_int4({1} >= 0 || abs({0}) == 1)"]
)
_ASINH = "log1p(fabs({0}) + {0} * ({0} / (1.0f + hypot(1.0f, {0}))))"

FUNCTIONS = {
    "abs": Formula("abs({0})", np.abs, NUMBERS),
    "neg": Formula("-{0}", np.negative, NUMBERS),
    "sign": Formula("convert_int4({0} > 0) - convert_int4({0} < 0)", np.sign, NUMBERS),
    "floor": Formula("floor({0})", np.floor),
    "ceil": Formula("ceil({0})", np.ceil),
    "rint": Formula("rint({0})", np.rint),
    "round": Formula("round({0})", _away_from_zero),
    "to_bfloat16": Formula(f"select({_NEAREST_BFLOAT}, {{0}}, isnan({{0}}))", _to_bfloat16),
    "to_float16": Formula(
        f"select({_NEAREST_HALF}, copysign(INFINITY, {{0}}), fabs({{0}}) >= 65520)", np.float16
    ),
    "upper_bits": Formula(
        "as_float4(as_uint4({0}) & 0xfffff000u)",
        lambda x: (np.asarray(x, np.float32).view(np.uint32) & 0xFFFFF000).view(np.float32),
    ),
    "sqrt": Formula("sqrt({0})", np.sqrt),
    "rsqrt": Formula("rsqrt({0})", lambda x: 1 / np.sqrt(x)),
    "exp": Formula("exp({0})", np.exp),
    "log": Formula("log({0})", np.log),
    "sin": Formula("sin({0})", np.sin),
    "cos": Formula("cos({0})", np.cos),
    "tan": Formula("tan({0})", np.tan),
    "asin": Formula("asin({0})", np.arcsin),
    "acos": Formula("acos({0})", np.arccos),
    "atan": Formula("atan({0})", np.arctan),
    "sinh": Formula("sinh({0})", np.sinh),
    "cosh": Formula("cosh({0})", np.cosh),
    "tanh": Formula("tanh({0})", np.tanh),
    "asinh": Formula(f"copysign({_ASINH}, {{0}})", np.arcsinh),
    "acosh": Formula("log1p({0} - 1.0f + sqrt({0} - 1.0f) * sqrt({0} + 1.0f))", np.arccosh),
    "atanh": Formula("0.5f * (log1p({0}) - log1p(-{0}))", np.arctanh),
    "expm1": Formula("expm1({0})", np.expm1),
    "log1p": Formula("log1p({0})", np.log1p),
    "erf": Formula("erf({0})", np.vectorize(math.erf, "f")),
    "softplus": Formula("max({0}, 0.0f) + log1p(exp(-fabs({0})))", lambda x: np.logaddexp(x, 0)),
    "isnan": Formula("isnan({0})", np.isnan, compares=True),
    "sigmoid": Formula("1.0f / (1.0f + exp(-{0}))", lambda x: 1 / (1 + np.exp(-x))),
    "elu": Formula("select({0}, expm1({0}), {0} < 0)", lambda x: np.where(x < 0, np.expm1(x), x)),
    "gelu": Formula(f"{{0}} * fabs(step(0.0f, {{0}}) - native_exp2({_TAIL}))", _gelu),
    "tanh_gelu": Formula(
        "{0} / (1.0f + exp({0} * (-1.5957691f - 0.071354816f * {0} * {0})))", _tanh_gelu
    ),
    "hardswish": Formula(
        "{0} * clamp({0} * (1.0f / 6) + 0.5f, 0.0f, 1.0f)", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)
    ),
    "add": Formula("{0} + {1}", np.add, NUMBERS),
    "sub": Formula("{0} - {1}", np.subtract, NUMBERS),
    "mul": Formula("{0} * {1}", np.multiply, NUMBERS),
    "div": Formula("{0} / {1}", _quotient, NUMBERS),
    "floor_div": Formula(f"{_FLOAT_QUOTIENT} - {_FLOAT_STEP}", np.floor_divide),
    "floor_mod": Formula(_FLOAT_REST, np.mod),
    "fmod": Formula("fmod({0}, {1})", np.fmod),
    "pow": Formula("select(pow({0}, {1}), {0} * {0}, {1} == 2.0f)", np.power),
    "maximum": Formula("max({0}, {1})", np.maximum, NUMBERS),
    "minimum": Formula("min({0}, {1})", np.minimum, NUMBERS),
    "prelu": Formula(
        "select({0}, {0} * {1}, {0} < 0)", lambda x, a: np.where(x < 0, x * a, x), NUMBERS
    ),
    "clip": Formula("min(max({0}, {1}), {2})", np.clip, NUMBERS),
    "equal": _comparison("==", np.equal),
    "not_equal": _comparison("!=", np.not_equal),
    "less": _comparison("<", np.less),
    "less_equal": _comparison("<=", np.less_equal),
    "greater": _comparison(">", np.greater),
    "greater_equal": _comparison(">=", np.greater_equal),
    "not": Formula("!{0}", np.logical_not, BOOLS),
    "and": Formula("{0} && {1}", np.logical_and, BOOLS),
    "or": Formula("{0} || {1}", np.logical_or, BOOLS),
    "shift_left": Formula("select({0} << {1}, 0, {1} > 31)", np.left_shift, INTEGERS),
    "shift_right": Formula(
        "select({0} >> {1}, {0} >> 31 >> 1, {1} > 31)", np.right_shift, INTEGERS
    ),
    "bitwise_not": Formula("~{0}", np.invert, INTEGERS),
    "bitwise_and": Formula("{0} & {1}", np.bitwise_and, INTEGERS),
    "bitwise_or": Formula("{0} | {1}", np.bitwise_or, INTEGERS),
    "bitwise_xor": Formula("{0} ^ {1}", np.bitwise_xor, INTEGERS),
}

_FOR_INTEGERS = {
    "floor_div": Formula(f"{{0}} / {{1}} - {_WHOLE_STEP}", np.floor_divide, INTEGERS),
    "floor_mod": Formula(_WHOLE_REST, np.mod, INTEGERS),
    "fmod": Formula("{0} % {1}", np.fmod, INTEGERS),
    "pow": Formula(_WHOLE_POWER, _whole_power, INTEGERS),
}
"""Where their code differs."""

GROWING = frozenset({"add", "sub", "mul", "pow"})
"""Those whose results may not fit 32 bits."""

# The operands of these have other dtypes than the result.
CAST = Formula("{0}", np.asarray)
WHERE = Formula("select({2}, {1}, {0})", np.where)
CHECKED = Formula(
    "{0}",
    lambda x, rough: x,
    check="bool4 fits_{0} = fabs(convert_float4({0}) - {1}) < 1e9f\n"
    "  || 4 * S_COORD + int4(0, 1, 2, 3) >= args.dst.Channels();\n"
    "assert(all(fits_{0})); // An int64 is held as an int32, and this result does not fit.",
)


def formula_for(name: str, dtype: DType) -> Formula:
    """That of one of `FUNCTIONS`."""
    return FUNCTIONS[name] if dtype.is_float else _FOR_INTEGERS.get(name, FUNCTIONS[name])
