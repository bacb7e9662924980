"""A user's own kernel on tiles, and what the first call of a new shape takes."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import tensel as ts
from benchmarks.harness import Bench, Row, check, empty_cache, on_device, on_torch, race, random
from tensel import ops

_SOURCE = Path(__file__).parents[1] / "examples" / "dense_gelu.tsl"
_SIZE = 4096
_LATTICE = np.s_[::61, ::67]


def _dense_gelu(dev: ts.Device) -> Iterator[Row]:
    from benchmarks.peers.triton_dense import dense_gelu

    shapes = (_SIZE, _SIZE), (_SIZE, _SIZE), (_SIZE,)
    arrays = [(random(shape, "float16", seed) - 0.5) / 2 for seed, shape in enumerate(shapes)]
    a, b = (dev.tensor(each, axes="wc", storage="dense_buffer") for each in arrays[:2])
    args = {"a": a, "b": b, "bias": dev.tensor(arrays[2]), "dst": dev.empty_like(a)}
    kernel = ts.Kernel.from_file(_SOURCE, specialize=True)
    launch = kernel.bind(args, grid=(_SIZE, _SIZE // 128))
    with dev.record() as plain:
        ops.matmul(a, b)
    theirs = [torch.from_numpy(each).cuda() for each in (*arrays, 0 * arrays[0])]
    dense_gelu(*theirs)
    sums = torch.addmm(theirs[2].float(), theirs[0].float(), theirs[1].float())
    expected = torch.nn.functional.gelu(sums)[_LATTICE].cpu()
    check("ours", launch().numpy()[_LATTICE], expected, atol=1e-2)
    check("Triton", theirs[3][_LATTICE].cpu(), expected, atol=1e-2)
    contenders = {"ours": on_device(dev, launch), "`ops.matmul`": on_device(dev, plain)}
    contenders["Triton"] = on_torch(lambda: dense_gelu(*theirs))
    # At the GPU's power limit, a short sample runs at the clock that the one before it left.
    seconds = race(contenders, sample_seconds=0.2)
    for peer, most in ("`ops.matmul`", 1.15), ("Triton", 1.0):
        yield Row("matmul, bias and GELU", seconds["ours"], peer, seconds[peer], at_most=most)


def _first_calls(dev: ts.Device) -> Iterator[Row]:
    """The worst of some shapes that differ in every size, after one that does not count."""
    rng = np.random.default_rng()
    for dtype in "float16", "float32":
        seconds = []
        for channels, size in (40, 3), (72, 3), (24, 1), (136, 3), (200, 1), (52, 5):
            shape = 4, *rng.integers(20, 90, 2), channels
            x = dev.tensor(random(shape, dtype))
            weights = dev.tensor(random((channels + 8, size, size, channels), dtype))
            dev.synchronize()
            start = time.perf_counter()
            ops.conv2d(x, weights, padding="same")
            dev.synchronize()
            seconds.append(time.perf_counter() - start)
        name = f"{dev.info.backend} first call of a new convolution, {dtype}"
        note = ", ".join(f"{each:.2f} s" for each in seconds)
        yield Row(name, max(seconds[1:]), "the budget", 0.5, at_most=1, note=note)


def rows(bench: Bench) -> Iterator[Row]:
    """The first needs CUDA."""
    if bench.torch_device() == "cuda":
        yield from _dense_gelu(bench.device("cuda"))
    with empty_cache():
        for dev in bench.devices(with_cuda=True):
            yield from _first_calls(dev)
