"""Kernels on PyTorch's own tensors, through CUDA."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch

import tensel as ts
from benchmarks.harness import Bench, Contender, Row, check, on_torch, race, random
from benchmarks.peers import AFFINE, hand_written
from tensel import ops
from tensel_glsl.gl.enums import TEXTURE_2D

_MOST_SECONDS = 25e-6
_LAUNCHES = 100
_SCALE = ts.Elementwise("out_value = in_value * args.gain;").kernel


def rows(bench: Bench) -> Iterator[Row]:
    """There is no rehearsal without CUDA."""
    if bench.torch_device() != "cuda":
        return
    dev = bench.device("cuda")
    yield from _calls()
    yield from _graphs(dev)
    yield from _elementwise(bench)
    yield from _convolution(bench, dev)
    if "glsl" in bench.backends:
        renderer = hand_written(bench.device("glsl"))(random((1, 64, 4)), texture=False)
        with renderer.scope:
            gl = ts.adopt(renderer.native)
            yield from _texture(gl, dev, ts.DType.UNORM8, torch.bitwise_not)
            yield from _texture(gl, dev, ts.DType.FLOAT32, torch.neg)


def _on_gpu(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).cuda()


def _race(runs: dict[str, Callable[[], object]], **options: int) -> dict[str, float]:
    return race({name: on_torch(run) for name, run in runs.items()}, **options)


def _calls() -> Iterator[Row]:
    """A hundred calls of a kernel too small to matter, and one wait."""
    from benchmarks.peers import triton_affine

    data = random((1, 64, 4))
    src, outputs = _on_gpu(data), [_on_gpu(0 * data) for _ in range(4)]
    runs = {
        "call": lambda: AFFINE(src=src, dst=outputs[0], gain=2.0, bias=1.0),
        "bound": AFFINE.bind({"src": src, "dst": outputs[1], "gain": 2.0, "bias": 1.0}),
        "Triton": triton_affine.caller(src, outputs[2]),
        "add": lambda: torch.add(src, src),
        "add out": lambda: torch.add(src, src, out=outputs[3]),
        "allocating": lambda: AFFINE(src=src, gain=2.0, bias=1.0),
        "op": lambda: ops.add(src, src),
    }
    seconds = _race(runs, rounds=15, calls=_LAUNCHES)
    for output in (*outputs[:3], runs["allocating"](), runs["op"]() + 1):
        check("a call", output.cpu(), data * 2 + 1)
    name = "a kernel called on two tensors"
    yield Row(name, seconds["call"], "Triton", seconds["Triton"], at_most=1.5)
    yield Row(name, seconds["call"], "25 µs", _MOST_SECONDS, at_most=1)
    yield Row("a bound launch", seconds["bound"], "`torch.add`", seconds["add"], at_most=1)
    yield Row("a bound launch", seconds["bound"], "`torch.add` with `out=`", seconds["add out"])
    yield Row("a call that allocates", seconds["allocating"], "`torch.add`", seconds["add"])
    yield Row("`ops.add`", seconds["op"], "`torch.add`", seconds["add"])


def _graphs(dev: ts.Device) -> Iterator[Row]:
    """Each replay is waited for, and the changed ones include their `set`."""
    data, last = random((1, 64, 4)), ts.Elementwise("out_value = in_value + args.shift;")
    src, dst = dev.tensor(data), dev.zeros(data.shape)

    def recorded() -> ts.Graph:
        with dev.record() as graph:
            for _ in range(_LAUNCHES - 1):
                AFFINE(src=src, dst=dst, gain=2.0, bias=1.0)
            last(src=dst, dst=dst, shift=0.0)
        return graph

    values, other, graph = itertools.cycle([1.0, 2.0, 3.0]), recorded(), recorded()
    runs = {
        "same": recorded(),
        "one launch": lambda: other.set(shift=next(values))(),
        "all launches": lambda: graph.set(gain=next(values))(),
    }
    seconds = _race(runs, rounds=101, calls=1)
    graph.set(gain=5.0, shift=7.0)()
    check("the graph", dst, data * 5 + 8)
    for which in ("one launch", "all launches"):
        name = f"a graph of {_LAUNCHES}, with a scalar of {which} changed"
        yield Row(name, seconds[which], "unchanged", seconds["same"], at_most=1.2)


def _elementwise(bench: Bench) -> Iterator[Row]:
    data = _on_gpu(random(bench.size((32, 64, 256, 256), (2, 8, 16, 16))))
    for name, form in (("NCHW", torch.contiguous_format), ("channels-last", torch.channels_last)):
        x = data.contiguous(memory_format=form)
        runs = {
            "a user's kernel": functools.partial(_SCALE, src=x, gain=2.0),
            "`ops.mul`": functools.partial(ops.mul, x, 2.0),
        }
        for which, run in runs.items():
            check(which, torch.equal(run(), x * 2), True)
        seconds = _race(runs | {"copy": functools.partial(torch.empty_like(x).copy_, x)})
        for which in runs:
            peer = "PyTorch's copy", seconds["copy"]
            yield Row(f"{which}, {name}", seconds[which], *peer, at_least=0.98, nbytes=2 * x.nbytes)


def _convolution(bench: Bench, dev: ts.Device) -> Iterator[Row]:
    data, filters = random(bench.size((8, 256, 256, 64), (1, 8, 8, 64))), random((64, 3, 3, 64))
    x, weights = _on_gpu(data), dev.tensor(filters - 0.5)
    runs = {
        name: functools.partial(ops.conv2d, given, weights, padding=1)
        for name, given in (("in place", x), ("ours", dev.tensor(data)))
    }
    planar = (each.permute(0, 3, 1, 2) for each in (x, _on_gpu(filters - 0.5)))
    expected = torch.nn.functional.conv2d(*planar, padding=1).permute(0, 2, 3, 1).cpu()
    check("in place", runs["in place"]().cpu(), expected, atol=1e-3)
    check("ours", runs["ours"](), expected, atol=1e-3)
    seconds = _race(runs)
    name = "`ops.conv2d`, channels-last"
    yield Row(name, seconds["in place"], "on our own storage", seconds["ours"], at_most=1.1)


def _texture(
    gl: ts.Device, dev: ts.Device, dtype: ts.DType, invert: Callable[..., torch.Tensor]
) -> Iterator[Row]:
    """PyTorch inverts a renderer's RGBA frame, and GL has it back. Each trip is waited for."""
    data = random((1080, 1920, 4), dtype.numpy.name)
    textures = [gl.tensor(data, dtype=dtype, storage="texture_2d") for _ in range(2)]
    fabric = ts.Fabric(gl, dev, route="cuda-graphics")
    frame = fabric.register(textures[0])
    pinned = torch.from_numpy(data).pin_memory()

    def shared() -> None:
        with fabric:
            frame.write(invert(torch.from_dlpack(frame)))
        gl.synchronize()

    def through_the_host() -> None:
        textures[1].numpy(pinned.numpy())
        pinned.copy_(invert(pinned.cuda(non_blocking=True)))
        textures[1].write(pinned.numpy())
        gl.synchronize()

    runs = {"shared": shared, "host": through_the_host}
    for texture, (name, run) in zip(textures, runs.items(), strict=True):
        run()
        check(name, texture, invert(torch.from_numpy(data)), rtol=0)
    contenders = {name: Contender(run) for name, run in runs.items()}
    with _only_switching(gl, textures[1]) as switches:
        seconds = race(contenders | {"switches": Contender(switches)}, calls=10)
    fabric.unregister(frame)
    name = f"a 1080p GL texture of {dtype} to PyTorch and back"
    yield Row(name, seconds["shared"], "through pinned host memory", seconds["host"], at_least=10)
    yield Row(name, seconds["shared"], "a bare map and unmap", seconds["switches"])


@contextlib.contextmanager
def _only_switching(gl: ts.Device, like: ts.Tensor) -> Iterator[Callable[[], None]]:
    """The least that a trip can take: CUDA's own calls, around a kernel of one thread."""
    from cuda.bindings import driver

    texture, tiny = gl.empty_like(like), torch.zeros(1, device="cuda")
    code, mapped = driver.cuGraphicsGLRegisterImage(texture.native.glo, TEXTURE_2D, 0)
    check("the registration", code, 0)

    def trip() -> None:
        driver.cuGraphicsMapResources(1, mapped, 0)
        tiny.neg_()
        driver.cuGraphicsUnmapResources(1, mapped, 0)
        gl.native.finish()

    yield trip
    driver.cuGraphicsUnregisterResource(mapped)
