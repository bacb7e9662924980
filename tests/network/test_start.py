"""What `ts.load` does while a driver starts."""

import importlib.util
import sys
import threading

import attrs
import pytest
from tests.conftest import described_as
from tests.network.test_model import IMAGE, agree, classifier

import tensel as ts
from tensel.compile.compiler import Compiler
from tensel.network import reading, start
from tensel.network.design import Design
from tensel.plugins.registry import registry
from tensel.runtime import discovery


@pytest.fixture
def load_slowly(monkeypatch, tmp_path):
    """Loads on a device that was listed with some info, and opens once the model is planned."""
    planned, plan = threading.Event(), start._plan

    def noting(*arguments):
        try:
            return plan(*arguments)
        finally:
            planned.set()

    def load(dev, listed):
        planned.clear()
        monkeypatch.setenv("TENSEL_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(start, "_plan", noting)
        monkeypatch.setattr(discovery, "candidates", lambda spec: [listed])
        monkeypatch.setattr(discovery, "device", lambda spec: planned.wait(60) and dev)
        return ts.load(classifier(), device=dev.info.spec)

    return load


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_the_first_call_needs_only_sources_that_were_made_meanwhile(
    some_dev, load_slowly, monkeypatch, kind
):
    asked, emit = [], Compiler.emit
    monkeypatch.setattr(Compiler, "emit", lambda *given: asked.append(given) or emit(*given))
    with described_as(some_dev.info.spec, kind=kind) as dev:
        model = load_slowly(dev, dev.info)
        ahead, asked[:] = set(asked), []
        agree(model(IMAGE), IMAGE)
    assert ahead == set(asked) != set()


def test_a_device_that_opens_unlike_its_listing_gets_a_plan_of_its_own(cpu_dev, load_slowly):
    model = load_slowly(cpu_dev, attrs.evolve(cpu_dev.info, kind="gpu"))
    agree(model(IMAGE), IMAGE)
    usual = ts.load(classifier(), device=cpu_dev)._usual
    assert [task.op for task in model._usual.tasks] == [task.op for task in usual.tasks]


def test_the_guess_is_the_device_that_was_opened_last(cpu_dev, load_slowly, monkeypatch):
    planned_for, usual = [], Design.usual
    monkeypatch.setattr(
        Design, "usual", lambda *given: planned_for.append(given[1]) or usual(*given)
    )
    for _ in range(2):
        load_slowly(cpu_dev, listed := attrs.evolve(cpu_dev.info, name="another"))
    assert planned_for == [listed, cpu_dev.info, cpu_dev.info]


def test_a_backends_late_imports_come_before_the_reading(
    cpu_dev, load_slowly, monkeypatch, tmp_path
):
    (tmp_path / "late_driver.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    backend, imported, read = registry().backends[cpu_dev.info.backend], [], reading.read
    monkeypatch.setattr(backend, "late_imports", ("late_driver", "no_such_driver"))
    monkeypatch.setattr(
        reading, "read", lambda data: imported.append("late_driver" in sys.modules) or read(data)
    )
    for _ in range(2):
        model = load_slowly(cpu_dev, cpu_dev.info)
    agree(model(IMAGE), IMAGE)
    assert imported == [False, True]
    del sys.modules["late_driver"]


def test_our_backends_late_imports_exist():
    names = [name for each in registry().backends.values() for name in each.late_imports]
    assert len(names) >= 4
    assert all(map(importlib.util.find_spec, names))
