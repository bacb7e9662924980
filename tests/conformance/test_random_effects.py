"""Random kernels in the dialect's other spellings, with what they store and what they print."""

import os
from collections import namedtuple

import numpy as np
import pytest
from tests.conformance.effects import BATCHES, LINE, Effects
from tests.conformance.expressions import PICTURE, UNIFORM
from tests.conformance.terms import GROUP, THREADS, Machine

from tensel.testing.probes import check, probe

PROGRAMS_IN_A_KERNEL = 4
USES_ALL = (
    "int unused = args.src.Width() + args.line.Length() + args.batches.Width() "
    "+ args.dst.Width() + args.uniform;"
)
"""So that a kernel has the same arguments whatever the preprocessor leaves of it."""

Case = namedtuple("Case", "probe stored lines")
"""A program, what it must leave in `dst`, and what it must print, thread after thread."""


def made(dev, seed, args, folder):
    generator = Effects(seed)
    statements, result = generator.program(length=4)
    stored = generator.stored
    machine = Machine(generator.inputs | {stored: np.zeros((THREADS, 1), stored.dtype)})
    values = machine.run(statements, result)
    known = machine.known
    for name, text in generator.files.items():
        (folder / name).write_text(text)
    text, top = " ".join(each.text for each in statements), "\n".join(generator.helpers)
    shape, layout = ((THREADS,), "scalar") if generator.adds else ((1, THREADS // 4, 4), "hwc")
    dst = dev.zeros(shape, stored.dtype, layout=layout, storage="buffer")
    given = {var.text: array for var, array in generator.inputs.items()} | args
    code = f"{USES_ALL} {text} => known ? {result.text} : (uint4)(0)"
    return Case(
        probe(code, values * known[:, None], top=top, known=known, dst=dst, **given),
        (machine.values[stored][:, 0] * known).reshape(shape),
        [line for thread in np.flatnonzero(known) for line in generator.printed[thread]],
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSEL_SEEDS", 6))))
def test_random_effects(dev, seed, tmp_path, capsys):
    args = {
        "src": dev.tensor(PICTURE),
        "line": dev.tensor(LINE, layout="scalar"),
        "batches": dev.tensor(BATCHES),
        "uniform": UNIFORM,
    }
    seeds = range(seed * PROGRAMS_IN_A_KERNEL, (seed + 1) * PROGRAMS_IN_A_KERNEL)
    cases = [made(dev, each, args, tmp_path) for each in seeds]
    probes = [case.probe for case in cases]
    assert np.mean([p.operands["known"] for p in probes]) > 0.25, "too many are unspecified"
    check(dev, probes, GROUP, include=[tmp_path])
    for case in cases:
        np.testing.assert_array_equal(case.probe.args["dst"].numpy(), case.stored)
    printed = capsys.readouterr().out.splitlines()
    printed.sort(key=lambda line: [int(word) for word in line.split()[:2]])
    assert printed == [line for case in cases for line in case.lines]
