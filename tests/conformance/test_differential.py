"""Random kernels on every backend, against an evaluator that shares no code with the compiler.

To try 3,000 of them: `TENSEL_SEEDS=340 pytest tests/conformance/test_differential.py`.
"""

import functools
import os

import numpy as np
import pytest
from tests.conformance.cooperative import Collective, Cooperative
from tests.conformance.expressions import PICTURE, UNIFORM
from tests.conformance.generator import Generator
from tests.conformance.indirect import Indirect
from tests.conformance.terms import GROUP, Machine
from tests.conftest import thorough

from tensel.ir import intervals
from tensel.lower import library
from tensel.lower.tree import counters
from tensel.testing.probes import check, probe

PROGRAMS_IN_A_KERNEL = 12


def generator_of(seed):
    """What makes the programs of one kernel."""
    collective = functools.partial(Collective, size=2 << seed // 6 % 4)
    return (Generator, Cooperative, Indirect, collective, Generator, Indirect)[seed % 6]


@functools.cache
def evaluated(kernel, seed):
    """A program's text, helpers and inputs, its results, and the threads where they are known."""
    generator = generator_of(kernel)(seed)
    statements, result = generator.program(length=3)
    machine = Machine(dict(generator.inputs))
    values = machine.run(statements, result)
    text = " ".join(statement.text for statement in statements)
    inputs = {var.text: array for var, array in generator.inputs.items()}
    code = f"{text} => known ? {result.text} : (uint4)(0)"
    return code, "\n".join(generator.helpers), inputs, values, machine.known


def run_kernel(dev, seed):
    cooperative, first = seed % 6 in (1, 3), seed * PROGRAMS_IN_A_KERNEL
    # Barriers are slow to compile, and their arrays share the group's memory.
    count = 3 if cooperative else PROGRAMS_IN_A_KERNEL
    args = {
        "src": dev.tensor(PICTURE, storage=("buffer", "texture_2d")[seed % 5 % 2]),
        "uniform": UNIFORM,
    }
    programs = [evaluated(seed, first + i) for i in range(count)]
    if np.mean([known for *_, known in programs]) <= (0 if cooperative else 0.5):
        pytest.fail("too many results are unspecified")
    probes = []
    for code, top, inputs, values, known in programs:
        used = {name: value for name, value in args.items() if f"args.{name}" in top + code}
        probes.append(probe(code, values * known[:, None], top=top, known=known, **inputs, **used))
    check(dev, probes, GROUP if cooperative else None, specialize=seed % 7 % 3 == 2)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSEL_SEEDS", 4))))
def test_random_kernels(dev, seed):
    run_kernel(dev, seed)


def one_short(faulty, low, high, of_binary=intervals.of_binary):
    """The range analysis, but with one end of one operator's range too close."""

    def planted(op, left, right):
        known = of_binary(op, left, right)
        wrong = op == faulty and known and known[0] < known[1]
        return (known[0] + low, known[1] - high) if wrong else known

    return planted


FAULTS = {
    "the top of a sum": lambda patch: patch.setattr(intervals, "of_binary", one_short("+", 0, 1)),
    "the foot of a remainder": lambda patch: patch.setattr(
        intervals, "of_binary", one_short("%", 1, 0)
    ),
    "a counter's last value": lambda patch: patch.setitem(counters._SLACK, "<=", -1),
}


@thorough
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_range_analysis_is_caught(one_dev, monkeypatch, empty_cache, fault):
    FAULTS[fault](monkeypatch)
    # So that no later test gets a function that was compiled with the fault.
    monkeypatch.setattr(library, "function", functools.cache(library.function.__wrapped__))
    with pytest.raises(AssertionError, match=r"gives .*, not"):
        for seed in (0, 4, 6, 10):
            run_kernel(one_dev, seed)
