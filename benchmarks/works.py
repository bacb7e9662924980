"""What the suite `precisions` measures, each for both sides."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import torch
from examples.resnet18 import first_result, network, reference
from torch.nn import functional

import tensel as ts
from benchmarks.harness import Bench, random
from benchmarks.layers import planar
from tensel import ops

Run = Callable[[], torch.Tensor]
Place = Callable[[Any], torch.Tensor]

_ALL = "strict float32", "defaults", "TF32", "float16"
_BEST = "strict float32", "TF32", "float16"
_WITHOUT_TF32 = "strict float32", "float16"
_SMALL_CALLS = 20


@attrs.frozen
class Work:
    """The same work for both sides.

    Attributes:
        ours: From a device, a dtype, a storage and a `precision=` to the call.
        theirs: From a function that places an array to the forms of the call, the plainest first.
        planar: Whether PyTorch has the channels before the height.
        calls: In one graph, so that the cost of its launch does not count.
    """

    name: str
    ours: Callable[[ts.Device, str, str, str], Callable[[], ts.Tensor]]
    theirs: Callable[[Place], list[Run]]
    settings: tuple[str, ...] = _BEST
    planar: bool = True
    calls: int = 1


@functools.lru_cache(4)
def _signed(*shape: int, seed: int = 0) -> Any:
    return random(shape, seed=seed) - 0.5


def _convolution(
    name: str, shape: tuple[int, ...], channels: int, size: int, stride: int = 1, **options: Any
) -> Work:
    images, weights = _signed(*shape), _signed(channels, size, size, shape[3], seed=1) / size
    padding = size // 2 * (size > stride)

    def ours(dev: ts.Device, dtype: str, storage: str, precision: str) -> Callable[[], ts.Tensor]:
        x, w = dev.tensor(images, dtype=dtype, storage=storage), dev.tensor(weights, dtype=dtype)
        return lambda: ops.conv2d(x, w, None, stride, padding, precision=precision)

    def theirs(place: Place) -> list[Run]:
        x, w = place(planar(images)), place(planar(weights))
        forms: list[Run] = [lambda: functional.conv2d(x, w, None, stride, padding)]
        if size == 1:
            forms.append(lambda: (x.permute(0, 2, 3, 1) @ w[:, :, 0, 0].T).permute(0, 3, 1, 2))
        return forms

    return Work(name, ours, theirs, **options)


def _transposed(name: str, shape: tuple[int, ...], channels: int, **options: Any) -> Work:
    images, weights = _signed(*shape), _signed(channels, 2, 2, shape[3], seed=1)

    def ours(dev: ts.Device, dtype: str, storage: str, precision: str) -> Callable[[], ts.Tensor]:
        x, w = dev.tensor(images, dtype=dtype, storage=storage), dev.tensor(weights, dtype=dtype)
        return lambda: ops.conv_transpose2d(x, w, None, 2, precision=precision)

    def theirs(place: Place) -> list[Run]:
        x, w = place(planar(images)), place(weights.transpose(3, 0, 1, 2))
        return [lambda: functional.conv_transpose2d(x, w, None, 2)]

    return Work(name, ours, theirs, **options)


def _shifted_products(x: torch.Tensor, taps: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A depthwise 3x3 convolution, in the form that `torch.compile` makes the most of."""
    padded, (height, width) = functional.pad(x, (1, 1, 1, 1)), x.shape[2:]
    total = bias[:, None, None]
    for i, j in ((i, j) for i in range(3) for j in range(3)):
        total = total + padded[..., i : i + height, j : j + width] * taps[i, j, :, None, None]
    return total.relu()


def _depthwise(
    name: str,
    shape: tuple[int, ...],
    size: int,
    stride: int,
    compiled: bool = False,
    calls: int = 1,
) -> Work:
    arrays = _signed(*shape), _signed(size, size, shape[3], seed=1), _signed(shape[3], seed=2)

    def ours(dev: ts.Device, dtype: str, storage: str, precision: str) -> Callable[[], ts.Tensor]:
        x = dev.tensor(arrays[0], dtype=dtype, storage=storage)
        w, b = (dev.tensor(each, dtype=dtype) for each in arrays[1:])
        return lambda: ops.depthwise_conv2d(x, w, b, stride, size // 2, then=network.RELU)

    def theirs(place: Place) -> list[Run]:
        x, w, b = (place(planar(each)) for each in arrays)
        forms: list[Run] = [lambda: functional.conv2d(x, w, b, stride, size // 2, 1, len(b)).relu()]
        if x.is_cuda:
            geometry = [stride] * 2, [size // 2] * 2, [1, 1], len(b)
            forms.append(lambda: torch.cudnn_convolution_relu(x, w, b, *geometry))
        if compiled and x.is_cuda and not x.is_contiguous():
            taps = w[:, 0].permute(1, 2, 0).contiguous()
            for options in {}, {"coordinate_descent_tuning": True}:
                form = torch.compile(_shifted_products, dynamic=False, options=options)
                forms.append(functools.partial(form, x, taps, b))
        return forms

    return Work(name, ours, theirs, _WITHOUT_TF32, calls=calls)


def _dense(name: str, op: Any, peer: Any, *shapes: tuple[int, ...], **options: Any) -> Work:
    arrays = [_signed(*shape, seed=seed) for seed, shape in enumerate(shapes)]

    def ours(dev: ts.Device, dtype: str, storage: str, precision: str) -> Callable[[], ts.Tensor]:
        tensors = [dev.tensor(each, dtype=dtype, storage=storage) for each in arrays]
        return functools.partial(
            op, *tensors, **{"precision": precision} if precision != "f32" else {}
        )

    def theirs(place: Place) -> list[Run]:
        return [functools.partial(peer, *map(place, arrays))]

    return Work(name, ours, theirs, planar=False, **options)


def _fused_resnet(x: torch.Tensor, tensors: Mapping[str, list[torch.Tensor]]) -> torch.Tensor:
    def convolve(name: str, x: torch.Tensor, stride: int, shortcut: Any = None) -> torch.Tensor:
        weights, bias = tensors[name]
        geometry = [stride] * 2, [weights.shape[-1] // 2] * 2, [1, 1], 1
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, weights, bias, *geometry)
        return torch.cudnn_convolution_add_relu(x, weights, shortcut, 1, bias, *geometry)

    x = functional.max_pool2d(convolve("conv1", x, 2), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        down = tensors.get(f"{name}.downsample.0")
        shortcut = functional.conv2d(x, *down, 2) if down else x
        x = convolve(f"{name}.conv2", convolve(f"{name}.conv1", x, 2 if down else 1), 1, shortcut)
    return functional.linear(x.mean((2, 3)), *tensors["fc"])


def _resnet(images: Any) -> Work:
    layers = first_result.random_layers()

    def ours(dev: ts.Device, dtype: str, storage: str, precision: str) -> Callable[[], ts.Tensor]:
        model = network.ResNet18(dev, layers, dtype, precision)
        return functools.partial(model, dev.tensor(images, dtype=dtype, storage=storage))

    def theirs(place: Place) -> list[Run]:
        tensors = {name: list(map(place, pair)) for name, pair in layers.items()}
        x = place(planar(images))
        forms: list[Run] = [lambda: reference.folded(x, tensors)[..., None, None]]
        return forms + [lambda: _fused_resnet(x, tensors)[..., None, None]] * x.is_cuda

    return Work(f"ResNet-18, batch {len(images)}", ours, theirs, _ALL)


def main(bench: Bench) -> Iterator[Work]:
    """The large works."""
    features, size = bench.size((8, 256, 256, 64), (2, 16, 16, 8)), bench.size(224, 32)
    square, heads = (
        bench.size((4096, 4096), (32, 32)),
        bench.size((8, 16, 2048, 64), (1, 2, 32, 16)),
    )
    yield _dense("matmul 4096³", ops.matmul, torch.matmul, square, square)
    attention = functional.scaled_dot_product_attention
    yield _dense("attention", ops.attention, attention, *[heads] * 3, settings=_WITHOUT_TF32)
    yield _convolution("conv 3x3", features, features[3], 3, settings=_ALL)
    yield _convolution("conv 1x1", features, features[3], 1, settings=_ALL)
    yield _depthwise("depthwise 3x3", features, 3, 1, compiled=True)
    for batch in bench.size((1, 32), (1,)):
        yield _resnet(random((batch, size, size, 3)))


def layers(bench: Bench) -> dict[str, Iterator[Work]]:
    """Odd and small layers; and layers of real networks, which no estimate may be fitted to."""

    def sized(*shape: int) -> tuple[int, ...]:
        return bench.size(shape, (1, min(shape[1], 16), min(shape[2], 16), min(shape[3], 12)))

    def convolution(name: str, shape: tuple[int, ...], *rest: int) -> Work:
        label = f"{name} {rest[1]}x{rest[1]}, {'x'.join(map(str, shape))} to {rest[0]}".strip()
        return _convolution(label, sized(*shape), *rest, calls=_SMALL_CALLS)

    def depthwise(name: str, shape: tuple[int, ...], size: int, stride: int) -> Work:
        label = f"{name} depthwise {size}x{size}, stride {stride}, {'x'.join(map(str, shape))}"
        return _depthwise(label.strip(), sized(*shape), size, stride, calls=_SMALL_CALLS)

    def linear(inputs: int, outputs: int) -> Work:
        shapes = bench.size(
            [(8, 197, inputs), (outputs, inputs), (outputs,)], [(1, 9, 8), (4, 8), (4,)]
        )
        name = f"ViT linear, 8x197x{inputs} to {outputs}"
        return _dense(name, ops.linear, functional.linear, *shapes, calls=_SMALL_CALLS)

    def other() -> Iterator[Work]:
        yield convolution("", (1, 14, 14, 96), 576, 1)
        yield convolution("", (8, 7, 7, 960), 160, 1)
        yield depthwise("", (8, 56, 56, 144), 5, 2)
        yield convolution("", (8, 7, 7, 512), 512, 3)
        yield convolution("", (8, 57, 43, 37), 53, 3)
        yield convolution("", (8, 64, 64, 96), 96, 5)

    def unseen() -> Iterator[Work]:
        yield convolution("MobileNetV2", (8, 56, 56, 24), 144, 1)
        yield depthwise("MobileNetV2", (8, 112, 112, 96), 3, 2)
        yield convolution("MobileNetV2", (8, 14, 14, 384), 64, 1)
        yield convolution("MobileNetV2", (8, 7, 7, 320), 1280, 1)
        yield convolution("U-Net", (2, 128, 128, 128), 128, 3)
        yield convolution("U-Net", (2, 32, 32, 1024), 512, 3)
        name = "U-Net transposed 2x2, 2x64x64x256 to 128"
        yield _transposed(name, sized(2, 64, 64, 256), 128, calls=_SMALL_CALLS)
        yield convolution("ViT", (8, 224, 224, 3), 768, 16, 16)
        yield linear(768, 3072)
        yield linear(3072, 768)

    return {"other shapes": other(), "unseen shapes": unseen()}
