"""MediaPipe's models, against LiteRT's GPU accelerator.

Both sides are untuned and in float32, and checked on a photograph against LiteRT's CPU kernels.
Queued, ours is a recorded call and LiteRT's a run, each with its input on the device.
"""

import functools
import gc
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from examples.background_blur.mediapipe import model_file
from skimage import data, transform

import tensel as ts
from benchmarks.harness import Bench, BenchmarkError, Contender, Row, cold_and_warm, on_device, race
from benchmarks.peers import MODELS
from benchmarks.peers.litert import Compiled
from tensel.network.plan.memory import plan_memory

_QUEUED = {"webgpu": 0.75, "opencl": 1.0, "glsl": 1.0}
_BEST, _COLD_SECONDS, _BATCH = 0.4, 3.0, 10
_TOLERANCE = 1e-2
"""Of an output's largest value. The pose's mask magnifies rounding to a third of this."""


def _on_the_cpu(path: Path) -> tuple[Any, list[Any]]:
    """A photograph as the input, and the outputs."""
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (given,) = interpreter.get_input_details()
    x = transform.resize(data.astronaut(), given["shape"][1:]).astype(np.float32)[None]
    interpreter.set_tensor(given["index"], x)
    interpreter.invoke()
    return x, [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def _error(results: Any, expected: Sequence[Any]) -> float:
    pairs = zip(results if isinstance(results, tuple | list) else [results], expected, strict=True)
    return max(np.abs(np.asarray(a) - b).max() / np.abs(b).max() for a, b in pairs)


def _check(name: str, results: Any, expected: Sequence[Any]) -> None:
    if not (error := _error(results, expected)) < _TOLERANCE:
        raise BenchmarkError(f"{name} is off by {error:.1e} of an output's largest value")


def _recorded(model: ts.Model, x: Any, expected: Sequence[Any]) -> tuple[Contender, int]:
    """A replay, and its count of launches."""
    given = model.device.tensor(x, storage="dense_buffer")
    with model.device.record() as graph:
        results = model(given)
    graph()
    _check(model.device.info.backend, results, expected)
    return on_device(model.device, graph), len(graph)


def _memory(name: str, path: Path, dev: ts.Device, x: Any) -> Row:
    """What a second recording adds is its ends and its ops' temporaries, which count too."""
    model, given = ts.load(path, device=dev), dev.tensor(x, storage="dense_buffer")
    model(given)
    gc.collect()
    before = dev.memory.used
    with dev.record() as graph:
        model(given)
    ends = sum(4 * int(np.prod(port.shape)) for port in model.outputs.values())
    plan, temporaries = plan_memory(model._usual), dev.memory.used - before - ends  # noqa: SLF001
    del graph
    used = sum(plan.buffers) + temporaries
    return Row(f"{name}, memory", used, "live at once", plan.least, at_most=1.25, unit="bytes")


def _runs(name: str, path: Path, devices: list[ts.Device]) -> Iterator[Row]:
    x, expected = _on_the_cpu(path)
    shapes = [each.shape for each in expected]
    peer, halves = (Compiled(path.read_bytes(), shapes, each) for each in (False, True))
    _check("LiteRT", peer(x), expected)
    halved = ts.load(path, device=devices[0], precision="f16")
    errors = (f"{_error(each(x), expected):.1e}" for each in (halved, halves))
    accuracy = "in float16, ours is off by {} and LiteRT's by {}".format(*errors)
    queued, whole, tens, counts = {}, {}, {}, {}
    for dev in devices:
        model, backend = ts.load(path, device=dev), dev.info.backend
        _check(backend, model(x), expected)
        queued[backend], counts[backend] = _recorded(model, x, expected)
        whole[backend] = Contender(functools.partial(model, x))
        many = [np.repeat(each, _BATCH, 0) for each in (x, *expected)]
        tens[backend, _BATCH], _ = _recorded(model, many[0], many[1:])
    # LiteRT's wait is slow, so a sample is long enough to hide it.
    seconds = race(queued | tens | {"LiteRT": peer.contender}, rounds=3, sample_seconds=0.1)
    trips = race(whole | {"LiteRT": Contender(functools.partial(peer, x))}, rounds=7, calls=10)
    for backend in queued:
        ours, label, note = seconds[backend], f"{backend} {name}", f"{counts[backend]} launches"
        against, most = ("LiteRT", seconds["LiteRT"]), _QUEUED.get(backend)
        yield Row(f"{label}, queued", ours, *against, at_most=most, note=note)
        against = "LiteRT", trips["LiteRT"]
        yield Row(f"{label}, upload, run, read", trips[backend], *against, at_most=_BEST)
        yield Row(f"{label}, ten", seconds[backend, _BATCH], "one", ours, at_most=_BATCH)
    best = min(map(seconds.__getitem__, queued))
    yield Row(f"{name}, best", best, "LiteRT", seconds["LiteRT"], at_most=_BEST, note=accuracy)
    yield _memory(name, path, devices[0], x)


def _starts(name: str, path: Path, backends: list[str]) -> Iterator[Row]:
    x, expected = _on_the_cpu(path)
    shapes = json.dumps([each.shape for each in (x, *expected)])
    theirs = cold_and_warm("first_model", "litert", path, shapes)
    for backend in backends:
        cold, warm = cold_and_warm("first_model", backend, path, shapes)
        label = f"{backend} {name}"
        yield Row(f"{label}, cold start", cold, "the budget", _COLD_SECONDS, at_most=1)
        yield Row(f"{label}, cold start", cold, "LiteRT", theirs[0])
        yield Row(f"{label}, warm start", warm, "LiteRT", theirs[1], at_most=1)


def rows(bench: Bench) -> Iterator[Row]:
    """A rehearsal takes the first model, and needs a Vulkan driver that LiteRT accepts."""
    devices, names = bench.devices(with_cuda=True), bench.size(MODELS, MODELS[:1])
    for name in names:
        yield from _runs(name, model_file(name), devices)
    for name in names:
        yield from _starts(name, model_file(name), [dev.info.backend for dev in devices])
