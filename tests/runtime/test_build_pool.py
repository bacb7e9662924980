"""Helper processes. Only NVIDIA's OpenCL asks for them, but any OpenCL driver can do."""

import time

import numpy as np
import psutil
import pytest
from tests.conftest import described_as

import tensel as ts
from tensel.runtime.build_pool import BuildPool
from tensel_opencl import loader, program

X = np.arange(24, dtype="float32").reshape(2, 3, 4)
COUNT = 8


@pytest.fixture
def serial(empty_cache, monkeypatch):
    """A device, with a list of whether each program that it made came from a binary."""
    monkeypatch.setenv("TENSEL_BUILD_PROCESSES", "1")
    with described_as("opencl") as dev:
        driver, made = dev.engine.queue.driver, []
        driver.builder, build = loader.builder(dev.native.device), program._build

        def from_either(context, device, source, binary):
            """With a binary, the source is withheld: a bad one would otherwise go unseen."""
            made.append(bool(binary))
            return build(context, device, "withheld" if binary else source, binary)

        monkeypatch.setattr(program, "_build", from_either)
        yield dev, made


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run_a_graph(dev, meanwhile):
    """`meanwhile` gets a function that gives the processes which the recording has started."""
    src, before = dev.tensor(X), set(psutil.Process().children())
    with dev.record() as graph:
        results = [ts.Elementwise(f"out_value = in_value * {n};")(src=src) for n in range(COUNT)]
        meanwhile(lambda: set(psutil.Process().children()) - before)
    graph()
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result.numpy(), X * n)


def test_a_helper_builds_all_but_the_first_few_and_then_ends(serial):
    dev, from_binaries = serial
    run_a_graph(dev, lambda helpers: (until(helpers), until(lambda: not helpers())))
    assert from_binaries == [False] * 4 + [True] * (COUNT - 4)


def test_a_helper_that_dies_costs_only_time(serial):
    def kill(helpers):
        until(helpers)
        for each in helpers():
            each.kill()

    run_a_graph(serial[0], kill)


@pytest.mark.parametrize("lacking", [0, -1], ids=["program", "device"])
def test_so_does_one_that_cannot_start(serial, tmp_path, lacking):
    dev, from_binaries = serial
    dev.engine.queue.driver.builder[lacking] = str(tmp_path / "missing")
    run_a_graph(dev, lambda helpers: None)
    assert from_binaries == [False] * COUNT


def test_a_helper_goes_on_after_a_source_that_is_refused(serial):
    pool, command = BuildPool(), serial[0].engine.queue.driver.builder
    results = [pool.add(each, command, 1) for each in ("kernel void k() {}", "no C: é")]
    until(lambda: not pool._jobs)
    assert [bool(each()) for each in results] == [True, False]


def test_the_setting_can_forbid_them(serial, monkeypatch):
    dev, from_binaries = serial
    monkeypatch.setenv("TENSEL_BUILD_PROCESSES", "0")

    def once_all_have_begun(helpers):
        until(lambda: len(from_binaries) == COUNT)
        from_binaries.append("recorded")

    run_a_graph(dev, once_all_have_begun)
    assert from_binaries == [False] * COUNT + ["recorded"]


def test_the_setting_must_be_a_count(serial, monkeypatch):
    monkeypatch.setenv("TENSEL_BUILD_PROCESSES", "many")
    with pytest.raises(ts.ArgumentError, match="TENSEL_BUILD_PROCESSES must be a count"):
        run_a_graph(serial[0], lambda helpers: None)
