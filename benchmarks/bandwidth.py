"""Ops that memory bounds, against a copy of as many bytes, and against PyTorch.

Ours are replays of a recorded call, so that the host's cost, which has a suite of its own, hides no
kernel. "default" is the storage that `dev.tensor(x)` picks. It pads three channels to four,
and its copy moves that padding too. Outputs are checked on a lattice.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
import torch
from torch.nn import functional

import tensel as ts
from benchmarks.harness import Bench, Contender, Row, check, on_device, on_torch, race, random
from benchmarks.peers.preprocess import MEAN, STD, torch_preprocess
from tensel import ops

LATTICE = np.s_[::7, ::13, ::11]
_STORAGES = {"default": None, "dense": "dense_buffer"}
_TOLERANCES = {"float32": 1e-3, "float16": 4e-3}


@attrs.frozen
class Work:
    """One op on random values of some shape, in tensel and in PyTorch, both channels last."""

    name: str
    shape: tuple[int, ...]
    ours: Callable[[ts.Tensor], ts.Tensor]
    theirs: Callable[[torch.Tensor], torch.Tensor]

    def input_from(self, values: Any) -> Any:
        """The first of some values, in its shape."""
        return values[: np.prod(self.shape)].reshape(self.shape)


def as_planar(function: Callable[..., Any], *args: Any, **options: Any) -> Callable[[Any], Any]:
    """A function of planar images, as one of channels-last ones."""
    return lambda x: function(x.permute(0, 3, 1, 2), *args, **options).permute(0, 2, 3, 1)


def replay(name: str, op: Callable[[ts.Tensor], Any], x: ts.Tensor, expected: Any) -> Contender:
    """A recorded call, whose result is checked against PyTorch's."""
    with x.device.record() as graph:
        result = op(x)
    graph()
    atol = _TOLERANCES[result.dtype]
    check(name, ops.slice(result, LATTICE), expected[LATTICE].cpu(), atol=atol)
    return on_device(x.device, graph)


def on_all(
    bench: Bench, name: str, op: Callable[[ts.Tensor], Any], array: Any, expected: torch.Tensor
) -> dict[str, Contender]:
    """An op on each backend and storage."""
    contenders = {}
    for dev in bench.devices(with_cuda=True):
        dense = dev.tensor(array, storage="dense_buffer")
        for label, storage in _STORAGES.items():
            x = dense if storage else ops.cast(dense, dense.dtype, out=dev.empty_like(array))
            row = f"{dev.info.backend} {name}, {label}"
            contenders[row] = replay(row, op, x, expected)
    return contenders


def _copy_of(nbytes: int, device: torch.device) -> Contender:
    """A plain copy that reads and writes this many bytes in all."""
    return on_torch(torch.rand(nbytes // 8, device=device).clone)


def _rows(bench: Bench, name: str, op: Any, array: Any, theirs: Any, dtype: str) -> Iterator[Row]:
    x = torch.tensor(array, device=bench.torch_device())
    expected = theirs(x.float() if x.is_floating_point() else x)
    ends = (array.shape, array.dtype), (tuple(expected.shape), dtype)
    stored = {
        label: sum(ts.TensorDescriptor(*end, storage=storage or "buffer").nbytes for end in ends)
        for label, storage in _STORAGES.items()
    }
    ours = on_all(bench, f"{name} {dtype}", op, array, expected)
    copies = {str(nbytes): _copy_of(nbytes, x.device) for nbytes in set(stored.values())}
    peers = copies | {"PyTorch": on_torch(lambda: theirs(x))}
    seconds = race(ours | peers, rounds=3, sample_seconds=5e-3)
    for row in ours:
        nbytes = stored[row.rpartition(", ")[2]]
        yield Row(row, seconds[row], "copy", seconds[str(nbytes)], at_least=0.85, nbytes=nbytes)
    best = min(ours, key=seconds.__getitem__)
    yield Row(best, seconds[best], "PyTorch", seconds["PyTorch"])


def works(bench: Bench) -> list[Work]:
    """A pool, a softmax, a layer norm and a resize."""
    features = bench.size((8, 256, 256, 64), (2, 16, 16, 64))
    tokens = bench.size((1, 64, 512, 1024), (1, 2, 3, 1024))
    pictures = bench.size((8, 1080, 1920, 4), (2, 54, 96, 4))
    doubled = 2 * pictures[1], 2 * pictures[2]
    gains = random(tokens[3:], seed=1)
    kinds = itertools.product(bench.devices(with_cuda=True), _TOLERANCES)
    ours = {(dev, dtype): [dev.tensor(gains, dtype=dtype)] * 2 for dev, dtype in kinds}
    single = torch.tensor(gains, device=bench.torch_device())
    theirs = {each.dtype: [each] * 2 for each in (single, single.half())}
    return [
        Work(
            "max pool", features, lambda x: ops.max_pool(x, 2), as_planar(functional.max_pool2d, 2)
        ),
        Work("softmax", features, ops.softmax, lambda x: x.softmax(-1)),
        Work(
            "layer norm",
            tokens,
            lambda x: ops.layer_norm(x, *ours[x.device, x.dtype]),
            lambda x: functional.layer_norm(x, tokens[3:], *theirs[x.dtype]),
        ),
        Work(
            "bilinear resize",
            pictures,
            lambda x: ops.resize(x, doubled),
            as_planar(functional.interpolate, doubled, mode="bilinear"),
        ),
    ]


def rows(bench: Bench) -> Iterator[Row]:
    """Each in float32 and in float16."""
    found = works(bench)
    values = random((max(np.prod(each.shape) for each in found),))
    frames = random(bench.size((8, 1080, 1920, 3), (2, 54, 96, 3)), "uint8")
    size = frames.shape[1] * 2 // 3, frames.shape[2] * 2 // 3
    eager, _ = torch_preprocess(size, torch.device(bench.torch_device()))
    for dtype in "float32", "float16":
        typed = values.astype(dtype)
        for work in found:
            yield from _rows(
                bench, work.name, work.ours, work.input_from(typed), work.theirs, dtype
            )
        op = functools.partial(ops.preprocess, size=size, mean=MEAN, std=STD, dtype=dtype)
        yield from _rows(bench, "preprocess", op, frames, eager, dtype)
