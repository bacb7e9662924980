"""The variants of a convolution that are one launch, and how each is launched."""

import abc
from collections.abc import Mapping
from typing import Any

import attrs

from tensel.model import DType, Quirk, Storage, TensorDescriptor
from tensel.ops.plan.conv.geometry import Problem
from tensel.ops.plan.descriptors import ceil_div, is_sliced
from tensel.ops.plan.kernels import load
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import copy
from tensel.plugins import Triple

LONGEST_RUN = 7
"""The widest row of taps to unroll."""


@attrs.frozen
class Operands:
    """The tensors of a convolution. A kernel without a bias still names one, and never reads it."""

    src: Value
    weights: Value
    bias: Value
    dst: Value


def launch_with_geometry(
    name: str,
    p: Planner,
    problem: Problem,
    on: Operands,
    grid: Triple | None = None,
    group: Triple | None = None,
    *,
    specialized: bool,
    varying: Mapping[str, int] | None = None,
    sized: bool = False,
    **options: Any,
) -> Value:
    """A launch of a kernel that takes a geometry: compiled in with all sizes, or at run time.

    If it is `sized`, the filter's size is compiled in either way.
    """
    geometry = attrs.asdict(problem.geometry, recurse=False) | dict(varying or {})
    del geometry["overhang"]  # The result's sizes imply it.
    fixed, scalars = (geometry, {}) if specialized else ({}, geometry)
    if sized and not specialized:
        fixed["size"] = scalars.pop("size")
    kernel = load(name, specialize=specialized, biased=problem.biased, **options, **fixed)
    args: dict[str, Any] = {"weights": on.weights, "bias": on.bias, **scalars}
    return p.launch(kernel, on.src, on.dst, p.then, grid=grid, group=group, **args)


class InBlocks(abc.ABC):
    """A variant whose weights are in the order of `conv_weights.tsl`."""

    @property
    @abc.abstractmethod
    def block(self) -> int:
        """The output slices whose weights lie together."""

    @property
    def packing(self) -> str:
        """Equal for variants that `pack` alike."""
        return f"blocks {self.block}"

    def pack(self, p: Planner, problem: Problem, weights: Value) -> Value:
        """The weights in blocks of output slices. Halves stay halves."""
        sizes, lanes = weights.descriptor.sizes, 4 * self.block
        steps = sizes["slices"] * sizes["height"] * sizes["width"]
        grid = lanes, steps, sizes["depth"] * ceil_div(sizes["batch"], lanes)
        dtype = DType.FLOAT16 if weights.dtype is DType.FLOAT16 else DType.FLOAT32
        result = TensorDescriptor(4 * grid[0] * grid[1] * grid[2], dtype)
        return p.launch(load("conv_weights"), weights, result, grid=grid, block=self.block)


@attrs.frozen
class Direct(InBlocks):
    """`conv.tsl`, which suits small outputs and devices without fast local memory.

    Attributes:
        pixels: In each thread's tile.
        slices: In each thread's tile.
        group: Threads along the pixels, along the slices, and along the sum.
        specialized: Whether sizes and geometry are compiled in.
        branchless: Whether a tap in the padding is read from inside and masked, and not skipped.
    """

    pixels: int
    slices: int
    group: Triple
    specialized: bool = False
    branchless: bool = False

    @property
    def block(self) -> int:
        """The output slices whose weights lie together."""
        return self.group[1] * self.slices

    def run(self, problem: Problem) -> int:
        """The steps in one turn of the kernel's loop."""
        width = problem.geometry.size[0]
        return width if self.specialized and width <= LONGEST_RUN else 1

    def launch(self, p: Planner, problem: Problem, on: Operands) -> Value:
        """Add the launch."""
        across, down, splits = self.group
        grid = (
            ceil_div(problem.pixels, across * self.pixels) * across,
            ceil_div(problem.slices, self.slices),
            problem.result.sizes["depth"] * splits,
        )
        return launch_with_geometry(
            "conv",
            p,
            problem,
            on,
            grid,
            self.group,
            specialized=self.specialized,
            bounds="unchecked",
            planar=problem.planar,
            SLICED=is_sliced(on.dst.descriptor),
            pixels=self.pixels,
            slices=self.slices,
            across=across,
            down=down,
            splits=splits,
            run=self.run(problem),
            branchless=self.branchless,
            padded=not self.specialized or problem.geometry.is_padded,
        )


@attrs.frozen
class Staged(InBlocks):
    """`conv_staged.tsl`, which suits outputs that fill a GPU many times over.

    Attributes:
        pixels: In each thread's tile.
        slices: In each thread's tile.
        across: A group's threads along the pixels.
        down: A group's threads along the slices.
        stage: The steps of the sum that local memory holds.
        by_steps: Whether neighbouring threads fetch neighbouring steps, and not pixels.
    """

    pixels: int
    slices: int
    across: int
    down: int
    stage: int
    by_steps: bool = False

    @property
    def span(self) -> int:
        """The pixels of a group."""
        return self.across * self.pixels

    @property
    def block(self) -> int:
        """The output slices whose weights lie together."""
        return self.down * self.slices

    def groups(self, problem: Problem) -> int:
        """Those that cover one plane."""
        return ceil_div(problem.pixels, self.span) * ceil_div(problem.slices, self.block)

    def launch(self, p: Planner, problem: Problem, on: Operands) -> Value:
        """Add the launch."""
        threads, src = self.across * self.down, on.src.descriptor
        # The images of a batch take turns in dst, so reads of a dense src would lie far apart.
        apart = is_sliced(on.dst.descriptor) and not is_sliced(src) and src.sizes["batch"] > 1
        if apart and problem.geometry.taps > 1:
            copied = src.in_storage(Storage.BUFFER)
            if copied.can_create(p.info):
                on = attrs.evolve(on, src=copy(p, on.src, p.temporary(copied)))
        grid = (
            ceil_div(problem.pixels, self.span) * threads,
            ceil_div(problem.slices, self.block),
            problem.result.sizes["depth"],
        )
        return launch_with_geometry(
            "conv_staged",
            p,
            problem,
            on,
            grid,
            (threads, 1, 1),
            specialized=True,
            bounds="unchecked",
            planar=problem.planar,
            SLICED=is_sliced(on.dst.descriptor),
            padded=problem.geometry.is_padded,
            BRANCHLESS=Quirk.SERIAL_GUARDED_READS in p.info.quirks,
            REFETCHES=problem.geometry.is_padded or DType.FLOAT16 in (src.dtype, on.weights.dtype),
            BY_STEPS=self.by_steps,
            pixels=self.pixels,
            slices=self.slices,
            across=self.across,
            down=self.down,
            stage=self.stage,
        )


@attrs.frozen
class Column:
    """`depthwise.tsl`.

    Attributes:
        rows: With `columns`, the outputs of a thread. More than one must be specialized.
        run: The taps in one turn of the loop that a single output takes.
        specialized: Whether sizes and geometry are compiled in.
    """

    rows: int
    run: int = 1
    specialized: bool = True
    columns: int = 1
    group: Triple | None = None

    def launch(self, p: Planner, problem: Problem, on: Operands) -> Value:
        """Add the launch."""
        wide: dict[str, Any] = {"columns": self.columns} if self.columns > 1 else {}
        return launch_with_geometry(
            "depthwise_wide" if wide else "depthwise",
            p,
            problem,
            on,
            group=self.group,
            specialized=self.specialized,
            sized=self.run == problem.geometry.taps,
            bounds="clamp" if self.rows > 1 and not wide else "unchecked",
            tile=(self.columns, self.rows),
            **wide,
            rows=self.rows,
            run=self.run,
            multiplier=problem.result.sizes["channels"] // problem.src.sizes["channels"],
        )
