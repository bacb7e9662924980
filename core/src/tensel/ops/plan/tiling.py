"""`Tiling`: how a kernel on tiles cuts up a product."""

from typing import Any

import attrs

from tensel.lower.options import Precision
from tensel.model import DeviceInfo, DType
from tensel.ops.plan.descriptors import ceil_div
from tensel.plugins import Triple

_ASSUMED_UNITS = 128
"""For a GPU whose API does not tell. Too many costs a few splits; too few, idle units."""


def units(info: DeviceInfo) -> int:
    """The multiprocessors or cores to plan for."""
    return info.compute_units or _ASSUMED_UNITS


def most_threads(info: DeviceInfo, wanted: int | None = None) -> int:
    """In a group of one axis, and no more than are wanted."""
    most = min(info.max_group_threads, info.max_group_size[0])
    return most if wanted is None else min(wanted, most)


def precision_for(allowed: Precision, *dtypes: DType) -> Precision:
    """What a kernel on tiles may do with operands. Halves lose nothing by being taken as halves."""
    return Precision.F32_F16 if all(each is DType.FLOAT16 for each in dtypes) else allowed


def uses_unit(precision: Precision, info: DeviceInfo) -> bool:
    """Whether tiles go to matrix units."""
    return bool(info.matrix_threads) and precision is not Precision.F32


def value_bytes(precision: Precision) -> int:
    """What a value takes in a `__local` tile."""
    return 2 if precision is Precision.F32_F16 else 4


@attrs.frozen
class Tiling:
    """The constants of `common/tiling.tsl`, and the threads of a group."""

    rows: int
    columns: int
    depth: int
    threads: int
    stages: int = 1

    @property
    def constants(self) -> dict[str, Any]:
        """For `load`."""
        return {name: getattr(self, name) for name in ("rows", "columns", "depth", "stages")}

    @property
    def group(self) -> Triple:
        """The work group."""
        return self.threads, 1, 1

    def grid(self, rows: int, columns: int, batch: int) -> Triple:
        """Groups that share rows come one after another, so that the cache still has those."""
        return ceil_div(columns, self.columns) * self.threads, ceil_div(rows, self.rows), batch
