"""Fusion, views and shared memory on random networks, against LiteRT's interpreter."""

import os
import random
from contextlib import nullcontext

import numpy as np
import pytest
from tests.network.test_plan import as_gpu
from tests.plugins.tflite.sketch import RELU6, SAME, VALID, Sketch, floats

SEEDS = range(int(os.environ.get("TENSEL_SEEDS", "8")))


class Grower:
    """Adds operators on images whose shapes it keeps track of."""

    def __init__(self, seed):
        self.rng, self.m = random.Random(seed), Sketch()
        shape = self.rng.choice([1, 2]), 6, 4, self.rng.choice([3, 4, 8])
        self.shapes = {self.m.input(self.values(*shape)): shape for _ in range(2)}

    def values(self, *shape):
        return floats(*shape, seed=self.rng.getrandbits(32))

    def like(self, shape):
        return self.rng.choice([x for x, own in self.shapes.items() if own == shape])

    def conv(self, x, b, h, w, c):
        size, out = self.rng.choice([1, 3]), self.rng.choice([c, c, 4, 5])
        weights, activation = self.values(out, size, size, c) / size, self.rng.choice([0, 0, RELU6])
        return self.m.conv(x, weights, padding=SAME, fused_activation_function=activation), (
            b,
            h,
            w,
            out,
        )

    def padded_depthwise(self, x, b, h, w, c):
        padded = self.m.op("PAD", x, [[0, 0], [2, 0], [1, 1], [0, 0]])
        options = {"operator": "DEPTHWISE_CONV_2D", "depth_multiplier": 1, "padding": VALID}
        return self.m.conv(padded, self.values(1, 3, 3, c), **options), (b, h, w, c)

    def separable(self, x, *shape):
        inner, _ = self.padded_depthwise(x, *shape)
        inner = self.m.op("RELU6", inner) if self.rng.random() < 0.5 else inner
        self.shapes[inner] = shape
        return self.m.conv(inner, self.values(5, 1, 1, shape[3])), (*shape[:3], 5)

    def affine(self, x, *shape):
        constant = self.values(*self.rng.choice([(), shape[3:], shape[3:], (shape[2], 1)]))
        operands = self.rng.sample([x, constant], 2)
        return self.m.op(self.rng.choice(["ADD", "SUB", "MUL"]), *operands), shape

    def unary(self, x, *shape):
        return self.m.op(self.rng.choice(["RELU", "TANH", "NEG", "HARD_SWISH"]), x), shape

    def binary(self, x, *shape):
        return self.m.op(self.rng.choice(["ADD", "SUB", "MAXIMUM"]), x, self.like(shape)), shape

    def gate(self, x, *shape):
        mean = self.m.op("MEAN", self.like(shape), [1, 2], keep_dims=True)
        return self.m.op("MUL", x, self.m.op("LOGISTIC", mean)), shape

    def pointwise(self, x, inputs, outputs, activation=0):
        weights = self.values(outputs, 1, 1, inputs) / inputs**0.5
        return self.m.conv(x, weights, fused_activation_function=activation)

    def squeezed_sum(self, x, *shape):
        other = self.rng.choice([self.like(shape)] * 3 + [self.values(*shape)])
        total = self.m.op("ADD", *self.rng.sample([x, other], 2))
        self.shapes[total] = shape
        mean = self.m.op("MEAN", total, [1, 2], keep_dims=True)
        gains = self.pointwise(self.pointwise(mean, shape[3], 5, RELU6), 5, shape[3])
        return self.m.op("MUL", x, self.m.op("LOGISTIC", gains)), shape

    def resized(self, x, b, h, w, c):
        size = [self.rng.randint(1, 9) for _ in "hw"]
        corners = self.rng.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
        inner = self.m.op("RESIZE_BILINEAR", x, size, **corners)
        self.shapes[inner] = b, *size, c
        return self.pointwise(inner, c, 5), (b, *size, 5)

    def upsampled(self, x, b, h, w, c):
        down, across, out = (self.rng.randint(1, most) for most in (2, 2, 5))
        weights = self.values(out, self.rng.randint(1, 4), self.rng.randint(1, 4), c) / c**0.5
        shape = b, h * down, w * across, out
        window = {"padding": SAME, "stride_h": down, "stride_w": across}
        operands = shape, weights, x, self.values(out)
        return self.m.op("TRANSPOSE_CONV", *operands, out={"dtype": "float32"}, **window), shape

    def shortcut(self, x, b, h, w, c):
        size, more = 1 + (min(h, w) > 1 and self.rng.random() < 0.6), self.rng.choice([1, 4])
        pooled = self.m.pool(
            "MAX_POOL_2D", self.like((b, h, w, c)), (size,) * 2, (size,) * 2, padding=VALID
        )
        padded = self.m.op(
            "PAD", pooled, [[0, 0]] * 3 + [self.rng.choice([[0, more], [0, more], [more, 0]])]
        )
        main = self.m.conv(
            x, self.values(c + more, size, size, c), stride=(size,) * 2, padding=VALID
        )
        return self.m.op("ADD", padded, main), (b, h // size, w // size, c + more)

    def concat(self, x, *shape):
        axis = self.rng.choice([0, 1, 3, 3])
        joined = self.m.op("CONCATENATION", x, self.unary(self.like(shape), *shape)[0], axis=axis)
        return joined, tuple(n * (1 + (at == axis)) for at, n in enumerate(shape))

    def transpose(self, x, *shape):
        order = self.rng.choice([[0, 2, 1, 3], [0, 3, 2, 1], [1, 0, 2, 3]])
        return self.m.op("TRANSPOSE", x, order), tuple(shape[at] for at in order)

    def reshape(self, x, b, h, w, c):
        shape = self.rng.choice([(b, w, h, c), (b, h * w, 1, c), (b, h, c, w)])
        return self.m.op("RESHAPE", x, shape), shape

    def slice(self, x, *shape):
        steps = [self.rng.choice([1, 1, 2, -1]) for _ in shape]
        sliced = self.m.op("STRIDED_SLICE", x, [0] * 4, [0] * 4, steps, begin_mask=15, end_mask=15)
        return sliced, tuple(len(range(n)[::step]) for n, step in zip(shape, steps, strict=True))

    def grow(self):
        steps = [self.conv, self.affine, self.binary] * 2 + [self.separable, self.unary]
        steps += [self.gate, self.shortcut, self.concat, self.transpose, self.reshape, self.slice]
        steps += [self.squeezed_sum, self.resized, self.upsampled]
        small = [x for x, shape in self.shapes.items() if np.prod(shape) < 2000]
        x = small[-1] if self.rng.random() < 0.7 else self.rng.choice(small)
        y, shape = self.rng.choice(steps)(x, *self.shapes[x])
        self.shapes[y] = shape


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network(quick_dev, seed):
    grower = Grower(seed)
    for _ in range(18):
        grower.grow()
    *others, last = grower.shapes
    options = {"precision": "f16", "share": 3e-2} if seed % 4 == 3 else {"share": 2e-5}
    with as_gpu(quick_dev.info.spec) if seed % 3 == 0 else nullcontext(quick_dev) as dev:
        grower.m.agrees(dev, last, *grower.rng.sample(others, 2), **options)
