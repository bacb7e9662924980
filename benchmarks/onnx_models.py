"""ONNX files in float16, against the same networks in PyTorch, and written out in ops.

The files are exported from PyTorch with random weights; the encoder has the sizes of
all-MiniLM-L6-v2. PyTorch replays a CUDA graph, of its own kernels or of `torch.compile`'s,
whichever is faster. Ours is untuned, and takes its inputs as the file has them.
"""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from examples.resnet18 import first_result, network, reference

import tensel as ts
from benchmarks.harness import Bench, Contender, Row, check, on_device, race, random
from benchmarks.layers import as_cuda_graph
from benchmarks.peers.transformers import Encoder, exported

_TOLERANCE, _NEW_LENGTH_SECONDS = 2e-2, 0.05
_TARGETS = {1: 0.8, 64: 1.3}


def _check(name: str, values: Any, expected: Any) -> None:
    values = np.reshape(values, expected.shape)
    check(name, values, expected, atol=_TOLERANCE * np.abs(expected).max())


def _recorded(dev: ts.Device, run: Callable[[], ts.Tensor], expected: Any) -> Contender:
    with dev.record() as graph:
        result = run()
    graph()
    _check(dev.info.backend, result.numpy(), expected)
    return on_device(dev, graph)


def _from_file(dev: ts.Device, data: bytes, inputs: list[Any], expected: Any) -> Contender:
    model = ts.load(data, device=dev, precision="f16")
    given = [dev.tensor(each, storage="dense_buffer") for each in inputs]
    return _recorded(dev, functools.partial(model, *given), expected)


def resnet_in_torch(layers: first_result.Layers) -> torch.nn.Module:
    """ResNet-18 with these layers."""
    return reference.Folded({name: list(map(torch.tensor, pair)) for name, pair in layers.items()})


def _resnet(bench: Bench, devices: list[ts.Device]) -> Iterator[Row]:
    layers, size = first_result.random_layers(), bench.size(224, 32)
    module = resnet_in_torch(layers)
    for batch in bench.size((1, 32), (1,)):
        images = random((batch, 3, size, size))
        data, expected = exported(module, x := torch.tensor(images)), module(x).numpy()
        for dev in devices:
            written = network.ResNet18(dev, layers, "float16")
            entries = {"file": _from_file(dev, data, [images], expected)}
            for storage in "dense_buffer", "buffer":
                halves = dev.tensor(images.transpose(0, 2, 3, 1), dtype="float16", storage=storage)
                entries[storage] = _recorded(dev, functools.partial(written, halves), expected)
            ours = (seconds := race(entries, rounds=3)).pop("file")
            name = f"{dev.info.backend} ResNet-18, batch {batch}"
            yield Row(name, ours, "in ops", min(seconds.values()), at_most=1.05)


def _tokens(batch: int, length: int) -> list[Any]:
    shown = np.arange(length) < length - np.arange(batch)[:, None]
    return [
        random((batch, length), "uint8").astype(int),
        shown.astype(int),
        np.zeros_like(shown, int),
    ]


def _new_lengths(dev: ts.Device, data: bytes) -> Row:
    model = ts.load(data, device=dev, precision="f16")

    def seconds(length: int) -> float:
        inputs, start = _tokens(1, length), time.perf_counter()
        model(*inputs)
        return time.perf_counter() - start

    extra = [seconds(length) - seconds(length) for length in range(8, 48, 3)][4:]
    name, note = f"{dev.info.backend} encoder, a new length", f"at worst {1e3 * max(extra):.0f} ms"
    return Row(
        name, statistics.median(extra), "the budget", _NEW_LENGTH_SECONDS, at_most=1, note=note
    )


def _encoder(bench: Bench, devices: list[ts.Device]) -> Iterator[Row]:
    torch.manual_seed(0)
    where, sizes = bench.torch_device(), bench.size((), (256, 32, 2, 2))
    module = Encoder(*sizes).requires_grad_(False)
    data = exported(module, *map(torch.tensor, _tokens(2, 8)), dynamic=(0, 1))
    halved = Encoder(*sizes).requires_grad_(False).to(where, torch.float16)
    halved.load_state_dict(module.state_dict())
    for batch in bench.size((1, 64), (1,)):
        inputs, entries = _tokens(batch, 128), dict[Any, Contender]()
        expected = module(*map(torch.tensor, inputs)).numpy()
        given = [torch.tensor(each, device=where) for each in inputs]
        forms = [halved] if bench.small else [halved, torch.compile(halved, dynamic=False)]
        for at, form in enumerate(forms):
            entries[at], result = as_cuda_graph(functools.partial(form, *given))
            _check("PyTorch", result.float().cpu().numpy(), expected)
        entries |= {dev.info.backend: _from_file(dev, data, inputs, expected) for dev in devices}
        seconds = race(entries, rounds=3)
        theirs = min(seconds[at] for at in range(len(forms)))
        for backend in (dev.info.backend for dev in devices):
            name = f"{backend} encoder, {batch}x128"
            most = _TARGETS[batch] if backend == devices[0].info.backend else None
            yield Row(name, seconds[backend], "PyTorch", theirs, at_most=most)
    yield from (_new_lengths(dev, data) for dev in devices)


def rows(bench: Bench) -> Iterator[Row]:
    """On every backend. The targets against PyTorch are for the first, which is CUDA."""
    devices = bench.devices(with_cuda=True)
    yield from _resnet(bench, devices)
    yield from _encoder(bench, devices)
