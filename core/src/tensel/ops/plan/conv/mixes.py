"""The ways to share out a small 1x1 convolution, and an estimate of the time that each takes.

The estimate's weights were fitted to 1,300 timings of 56 layers on an H200, by least squares on
their relative errors. Its first choice there takes 2% longer than the best.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from tensel.compile import cache
from tensel.model import DeviceInfo
from tensel.ops.plan.descriptors import ceil_div
from tensel.ops.plan.estimates import TRIED
from tensel.ops.plan.tiling import most_threads, units
from tensel.plugins import Triple

_THREADS, _RESIDENT_THREADS = 256, 512
_PIXELS, _TOGETHER = 4, 2
"""As in `mix.tsl`."""

_MOST_PRODUCTS, _MOST_JOINED, _MOST_TAPS = 1 << 21, 1 << 11, 25
"""Products of two slices in a layer; slices by slices of weights, after a depthwise filter."""


def _threads(info: DeviceInfo) -> int:
    """Those of a group, each of which holds a tile of slices in local memory."""
    return most_threads(info, min(_THREADS, info.max_local_bytes // (16 * _PIXELS)))


class Layer(NamedTuple):
    """Its sizes. `inputs` and `outputs` count slices; `taps` are those of a filter before it."""

    batch: int
    pixels: int
    inputs: int
    outputs: int
    taps: int

    @classmethod
    def of(cls, src: Sequence[int], dst: Sequence[int], taps: int = 0) -> Self:
        """From two shapes with the axes "bhwc"."""
        return cls(dst[0], dst[1] * dst[2], ceil_div(src[3], 4), ceil_div(dst[3], 4), taps)

    def suits(self, info: DeviceInfo) -> bool:
        """Whether `mix.tsl` is the faster for it."""
        weights = self.inputs * self.outputs
        joins = self.taps <= _MOST_TAPS and self.inputs <= _threads(info)
        small = self.batch * max(self.pixels, _PIXELS) * weights <= _MOST_PRODUCTS
        return (
            small and _threads(info) > 0 and (not self.taps or (joins and weights <= _MOST_JOINED))
        )


class Cut(NamedTuple):
    """The arguments of `mix.tsl` that have these names, and the threads of a group."""

    threads: int
    across: int
    parts: int
    tiles: int

    def groups(self, layer: Layer) -> Triple:
        """Those that cover a layer."""
        spans = ceil_div(layer.pixels, self.tiles * _PIXELS)
        return spans, ceil_div(layer.outputs, self.across), layer.batch


def _shares(size: int, most: int) -> list[int]:
    """Sizes of even parts of something, about two for each power of two."""
    wishes = (base << power for power in range(9) for base in (1, 3))
    return sorted({ceil_div(size, ceil_div(size, each)) for each in wishes if each <= most})


def cuts(layer: Layer, threads: int) -> Iterator[Cut]:
    """All that are worth a thought."""
    held = threads // layer.inputs if layer.taps else threads
    for across in _shares(layer.outputs, min(threads, 32)):
        for parts in _shares(layer.inputs, min(threads // across, 64)):
            most = min(threads // (across * parts), held)
            for tiles in _shares(ceil_div(layer.pixels, _PIXELS), most)[-3:]:
                yield Cut(threads, across, parts, tiles)


def terms(layer: Layer, cut: Cut, info: DeviceInfo) -> dict[str, float]:
    """What the busiest multiprocessor does: in turn, for each wave, and side by side."""
    groups = ceil_div(math.prod(cut.groups(layer)), units(info))
    waves, span = ceil_div(groups * cut.threads, _RESIDENT_THREADS), cut.tiles * _PIXELS
    turns, filters = ceil_div(layer.inputs, _TOGETHER * cut.parts), span * layer.inputs
    warps = ceil_div(cut.across * cut.parts * cut.tiles, 32)
    return {
        "waves": waves,
        "groups": groups,
        "rounds of taps": waves * ceil_div(filters, cut.threads) * layer.taps,
        "taps": groups * ceil_div(filters, 32) * layer.taps,
        "turns": waves * turns,
        "products": groups * turns * warps,
        "weights": groups * layer.inputs * max(cut.across, 2),
        "inputs": groups * filters * (not layer.taps),
        "parts": waves * cut.parts,
        "rounds of results": waves * ceil_div(span * cut.across, cut.threads),
        "results": groups * span * max(cut.across, 2),
    }


_WEIGHTS = {
    "waves": 430.0,
    "groups": 260.0,
    "rounds of taps": 37.0,
    "taps": 4.8,
    "turns": 230.0,
    "products": 29.0,
    "weights": 0.16,
    "inputs": 0.42,
    "parts": 9.1,
    "rounds of results": 160.0,
    "results": 0.26,
}
"""About the nanoseconds for each term."""


@functools.lru_cache(256)
def likeliest(layer: Layer, info: DeviceInfo) -> list[Cut]:
    """The cuts to try, the likeliest first."""

    def cost(cut: Cut) -> float:
        return sum(_WEIGHTS[name] * count for name, count in terms(layer, cut, info).items())

    def ranked() -> list[Cut]:
        return sorted(cuts(layer, _threads(info)), key=cost)[:TRIED]

    key = cache.key(cache.code_key("tensel"), cache.info_key(info), layer)
    return [Cut(*each) for each in cache.remembered("rankings", key, list[list[int]], ranked)]
