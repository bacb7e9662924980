"""Seeded random programs in the dialect's other words: spellings, directives and built-ins."""

import attrs
import numpy as np
from tests.conformance import terms as t
from tests.conformance.expressions import THREAD
from tests.conformance.indirect import Indirect
from tests.conformance.terms import Term, call, cast


def _dot(a, b):
    return (a * b).sum(1, keepdims=True)


# Of small integers. What is not exact is rounded, far from any tie.
BUILT_INS = {
    "fract({0} / 4.0f)": lambda a, _: a / 4 % 1,
    "copysign({0}, {1} + 0.5f)": lambda a, b: np.copysign(a, b + 0.5),
    "reflect({0}, {1})": lambda a, b: a - 2 * _dot(a, b) * b,
    "rint(hypot({0}, {1}))": lambda a, b: np.rint(np.hypot(a, b)),
    "rint(distance({0}, {1}))": lambda a, b: np.rint(_dot(a - b, a - b) ** 0.5),
    "rint(log10(fabs({0}) + 1.0f))": lambda a, _: np.rint(np.log10(abs(a) + 1)),
    "rint(powr(fabs({0}) + 1.0f, 2.0f))": lambda a, _: (abs(a) + 1) ** 2,
    "rint(ucl::Exp<{float}>({0} / 4.0f))": lambda a, _: np.rint(np.exp(a / 4)),
}
THREAD_IDS = (
    "(int)get_global_id(0)",
    "ucl::GetGlobalId<0>()",
    "(ucl::GetGroupId<0>() * ucl::GetGroupSize<0>() + ucl::GetLocalId<0>())",
    "(int)(get_group_id(0) * get_local_size(0) + get_local_id(0))",
)
GLSL_VECTORS = {"float32": "vec", "int32": "ivec", "uint32": "uvec"}


class Spelled(Indirect):
    """`files` has the text of what the program includes, by name."""

    def __init__(self, seed):
        super().__init__(seed)
        self.files = {}

    def forms(self, lanes):
        return [*super().forms(lanes), *[self.built_in, self.respelled] * 3, self.thread]

    def statement(self, depth):
        if self.chance(0.7):
            return super().statement(depth)
        self.may_count = False
        return self.pick([self.conditional, self.included, self.in_deep_array])(depth - 1)

    def built_in(self, lanes, depth):
        form = self.pick(list(BUILT_INS))
        integers = [self.integer(lanes, depth) for _ in range(1 + ("{1}" in form))]
        terms = [cast(self.fitted(each, "float32"), "float32") for each in integers]
        text = form.format(*(each.text for each in terms), float=t.type_name("float32", lanes))
        width = 1 if "distance" in form else lanes
        result = call(text, lambda *v: BUILT_INS[form](v[0], v[-1]), terms, "float32", width)
        return self.resized(result, lanes)

    def respelled(self, lanes, depth):
        dtype = self.pick(list(GLSL_VECTORS))
        value, name = self.fitted(self.expression(lanes, depth), dtype), t.type_name(dtype, lanes)
        forms = [f"ucl::Init<{name}>({value.text})", f"ucl::Convert<{name}>({value.text})"]
        forms += [f"{GLSL_VECTORS[dtype]}{lanes}({value.text})"] * (lanes > 1)
        if dtype == "uint32" and self.chance(0.5):
            signed = cast(value, "int32")
            forms = [f"ucl::Reinterpret<{t.type_name('int32', lanes)}, {name}>({signed.text})"]
            value = signed
        return attrs.evolve(cast(value, dtype), text=self.pick(forms), level=t.POSTFIX)

    def thread(self, lanes, _):
        term = attrs.evolve(THREAD, text=self.pick(THREAD_IDS), level=t.PREFIX)
        return self.resized(term, lanes)

    def conditional(self, depth):
        """One of three statements, as the preprocessor chooses."""
        macro, value = self.name("M"), self.pick([None, 0, 1, 2])
        parts = [self.statement(depth) for _ in range(3)]
        first = self.pick([f"#ifndef {macro}", f"#if !defined({macro})"])
        text = (
            f"\n#define {macro} {value}" * (value is not None)
            + f"\n{first}\n{parts[0].text}\n#elif {macro} > 1\n{parts[1].text}"
            + f"\n#else\n{parts[2].text}\n#endif\n"
        )
        return Term(text, parts[0 if value is None else 1 if value > 1 else 2].run)

    def included(self, _):
        """The file's text is not renamed with a probe's, so it holds no argument."""
        statement = self.assignment(0)
        if "args." in statement.text:
            return statement
        self.files[name := f"{self.name('part')}.h"] = statement.text
        return Term(f'\n#include "{name}"\n', statement.run)

    def in_deep_array(self, depth):
        """A variable is copied into an array of four dimensions, and back."""
        var, d, index = self.target(), self.name("d"), self.index(6, 0)
        cell = f"{d}[{d}_at % 2][1][{d}_at / 2][0]"
        with self.changed(in_loop=False, may_leave=False):
            other, body = self.under_name(var, cell, depth)
        before = (
            f"highp {t.type_name(var.dtype, var.lanes)} {d}[2][2][3][1]; "
            f"int {d}_at = {index.text}; {cell} = {var.text};"
        )
        whole = self.aliased(var, other, body, before, f"{var.text} = {cell};")
        return attrs.evolve(whole, run=t.block([index, whole]).run)
