"""The tilings that are worth a thought for a product, and an estimate of the time that each takes.

The estimate adds up what a multiprocessor does, from the counts in `DeviceInfo`. Its weights were
fitted to about 1,000 timings of 51 products on an H200, by least squares on their logarithms. They
only rank the variants, and `Graph.tune` measures the best.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import attrs

from tensel.lower.options import Precision
from tensel.model import DeviceInfo
from tensel.ops.plan.descriptors import ceil_div, rounded_up
from tensel.ops.plan.tiling import Tiling, most_threads, units, uses_unit, value_bytes

TRIED = 8
"""The variants that tuning measures."""

_WORTH_A_COMPILE = 1 << 22
_CROWDS_CACHE = 16 << 20
"""The bytes of a right operand that no longer stay in a cache from one row of tiles to the next."""

_REGISTERS, _THREADS, _OTHER_REGISTERS = 1 << 16, 2048, 48
_WARP_GROUP, _TYPICAL_ROWS = 128, 2048

_ROWS_AND_THREADS = (64, 128), (128, 128), (128, 256), (256, 256)
_IN_REGISTERS = (128, 128, 16, 256), (64, 64, 16, 128), (32, 32, 16, 64), (16, 16, 16, 32)


@attrs.frozen
class Product:
    """A batch of matrix products, each with rows by columns sums of `run` times `depth` terms.

    Attributes:
        run: The products that share the rows of a round, which has `halo` more for that.
        narrow: Whether the rows are fetched 8 bytes at a time, and not 16.
    """

    batch: int
    rows: int
    columns: int
    depth: int
    precision: Precision
    info: DeviceInfo
    run: int = 1
    halo: int = 0
    narrow: bool = False

    @property
    def is_worth_a_compile(self) -> bool:
        """Whether it gets a program with its sizes compiled in."""
        return self.batch * self.rows * self.columns * self.depth * self.run >= _WORTH_A_COMPILE

    def groups(self, cut: Tiling) -> int:
        """Those that cover its sums."""
        return self.batch * ceil_div(self.rows, cut.rows) * ceil_div(self.columns, cut.columns)

    def bands(self, cut: Tiling) -> dict[str, Any]:
        """The macros of `common/bands.tsl`, for a program with its sizes compiled in.

        Only halves are multiplied so fast that they gain.
        """
        right = self.columns * self.depth * self.run * value_bytes(self.precision)
        across, down = ceil_div(self.columns, cut.columns), ceil_div(self.rows, cut.rows)
        halves = self.precision is Precision.F32_F16
        banded = halves and right >= _CROWDS_CACHE and min(across, down) > 1
        return {"GROUPS_ACROSS": across, "GROUPS_DOWN": down} if banded else {}

    def round_bytes(self, cut: Tiling) -> int:
        """What a group fetches in a round."""
        rows = cut.rows + self.halo + self.run * cut.columns
        return rows * cut.depth * value_bytes(self.precision)

    def fits(self, cut: Tiling) -> bool:
        """Whether the device can run it, with a little room for padding."""
        info, padded = self.info, 1 if uses_unit(self.precision, self.info) else 1.1
        threads = most_threads(info)
        room = padded * cut.stages * self.round_bytes(cut) <= info.max_local_bytes
        return room and cut.threads <= threads


def in_registers(product: Product) -> list[Tiling]:
    """For plain arithmetic: first the largest that fills the device."""
    found = [cut for cut in itertools.starmap(Tiling, _IN_REGISTERS) if product.fits(cut)]

    def suits(cut: Tiling) -> bool:
        inside = cut.rows <= 1.5 * product.rows and cut.columns <= 1.5 * product.columns
        return inside and product.groups(cut) >= units(product.info)

    return found[next((at for at, cut in enumerate(found) if suits(cut)), -2) :]


def on_units(product: Product) -> Iterator[Tiling]:
    """For matrix units."""
    whole, size = rounded_up(product.columns, 16), value_bytes(product.precision)
    widths = {each for each in (16, 32, 64, 96, 128, 256, whole) if each <= min(whole, 256)}
    for (rows, threads), columns, row_bytes, stages in itertools.product(
        _ROWS_AND_THREADS, sorted(widths), (64, 128, 256), (2, 3, 4, 6)
    ):
        cut = Tiling(rows, columns, row_bytes // size, threads, stages)
        needed = stages <= max(2, ceil_div(product.depth, cut.depth))
        # With one round there is nothing to overlap, but other groups.
        needed &= rows < _ROWS_AND_THREADS[-1][0] or product.run * product.depth * size > 128
        if needed and rows * columns <= 128 * threads and product.fits(cut):
            yield cut


def terms(product: Product, cut: Tiling, parts: int = 1) -> dict[str, float]:
    """What the busiest multiprocessor does, if each sum is cut into parts."""
    info, size = product.info, value_bytes(product.precision)
    rounds = ceil_div(ceil_div(product.depth, cut.depth), parts)
    stages, fetched = min(cut.stages, rounds), product.round_bytes(cut)
    groups = ceil_div(parts * product.groups(cut), units(info))
    registers = cut.threads * (cut.rows * cut.columns // cut.threads + _OTHER_REGISTERS)
    room = min(info.max_local_bytes // (stages * fetched), _REGISTERS // registers)
    resident = max(1, min(room, _THREADS // cut.threads, groups))
    waves, panels = ceil_div(groups, resident), _WARP_GROUP in info.matrix_threads
    overlaps = panels and stages > 2 and size == 2
    ahead = stages if stages == rounds else stages - 1 - overlaps
    steps, copies = product.run * cut.depth * size / 32, rounds * fetched / cut.threads / 16
    is_alone = resident == 1 and not overlaps
    rows_bytes = (cut.rows + product.halo) * cut.depth * size
    return {
        "products": groups * rounds * steps * cut.rows * cut.columns / 1024,
        "left operands": groups * rounds * steps * cut.rows / 64,
        "bytes": groups * rounds * fetched / 1024,
        "narrow bytes": groups * rounds * rows_bytes * product.narrow / 1024,
        "results": groups * cut.rows * cut.columns / 1024,
        "waves": waves,
        "rounds": waves * rounds,
        "waits": waves * rounds / ahead,
        "copies": waves * copies,
        "copies beside no product": groups * (copies + 12 * rounds) * is_alone,
        "own results": waves * cut.rows * cut.columns / cut.threads,
        "second launch": parts > 1,
        "parts": (parts > 1) * parts * product.rows * product.columns / units(info) / 1024,
    }


_WEIGHTS = {
    "products": 3.8,
    "left operands": 9.2,
    "bytes": 4.9,
    "narrow bytes": 4.0,
    "results": 94.0,
    "waves": 530.0,
    "rounds": 72.0,
    "waits": 90.0,
    "copies": 2.3,
    "copies beside no product": 4.8,
    "own results": 5.0,
    "second launch": 1320.0,
    "parts": 130.0,
}
"""About the nanoseconds for each term."""


def cost(product: Product, cut: Tiling, parts: int = 1) -> float:
    """The estimate."""
    return math.fsum(_WEIGHTS[name] * count for name, count in terms(product, cut, parts).items())


def for_any_rows(product: Product) -> Tiling:
    """One that does not depend on the rows and the batch, or much on the rest."""
    sides = (min(1 << (n - 1).bit_length(), 512) for n in (product.columns, product.depth))
    return _typical(*sides, product.precision, product.info)


@functools.lru_cache(64)
def _typical(columns: int, depth: int, precision: Precision, info: DeviceInfo) -> Tiling:
    return likeliest(Product(1, _TYPICAL_ROWS, columns, depth, precision, info))[0]


def likeliest(product: Product) -> list[Tiling]:
    """The tilings to try for a product in one launch, the likeliest first."""
    if not uses_unit(product.precision, product.info):
        return in_registers(product)
    return sorted(on_units(product), key=lambda cut: cost(product, cut))[:TRIED]
