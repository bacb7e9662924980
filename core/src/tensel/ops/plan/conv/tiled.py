"""The variant of a convolution that runs on matrix units."""

import attrs

from tensel.lower.options import Precision
from tensel.model import DType, Storage, TensorDescriptor
from tensel.ops.plan import estimates
from tensel.ops.plan.arguments import AXIS_NAMES
from tensel.ops.plan.conv.geometry import Problem
from tensel.ops.plan.conv.launches import LONGEST_RUN, Operands, launch_with_geometry
from tensel.ops.plan.descriptors import ceil_div, is_sliced, rounded_up
from tensel.ops.plan.kernels import load
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import copy
from tensel.ops.plan.tiling import Tiling, units

_PARTS = 2, 3, 4, 6, 8, 12, 16
_LONGEST_HALO = 128

_FAVOUR = 0.98
"""Where the estimate can hardly tell them apart, a run of taps is up to 15% faster than one."""


def _dtype(problem: Problem) -> DType:
    return DType.FLOAT16 if problem.precision is Precision.F32_F16 else DType.FLOAT32


def source_for(problem: Problem) -> TensorDescriptor:
    """The input, or a copy if that is read often and its slices cannot be fetched as they lie."""
    src = problem.src
    steps = [value for name, value in src.metrics.items() if name.endswith("stride")]
    aligned = not any(
        each % 4 for each in (*steps[:-1], src.metrics["offset"], src.sizes["channels"])
    )
    plain = src.storage is Storage.BUFFER or (steps[-1:] == [1] and aligned)
    copied = src.in_storage(Storage.BUFFER, _dtype(problem))
    if not is_sliced(src):
        # In the order of `src`, or the copy would read a few bytes of each place in memory.
        sizes = src.sizes | {"channels": 4 * src.sizes["slices"]}
        shape = [sizes[AXIS_NAMES[axis]] for axis in "dbhwc"]
        copied = TensorDescriptor(shape, copied.dtype, axes="dbhwc", storage=src.storage)
    if problem.geometry.taps == 1 or not copied.can_create(problem.info):
        return src
    return src if plain and src.dtype is copied.dtype else copied


@attrs.frozen
class Tiled:
    """`conv_tiles.tsl`.

    Attributes:
        run: The taps that share a tile of pixels: 1, or with a stride of 1 a whole row.
        parts: Into how many the sum is cut, for more groups. Another launch adds those up.
        specialized: Whether sizes and geometry are compiled in.
    """

    tiling: Tiling
    run: int = 1
    parts: int = 1
    specialized: bool = True

    def shift(self, problem: Problem) -> int:
        """The rows of a tile from one tap of a run to the next."""
        batch = problem.src.sizes["batch"] if is_sliced(source_for(problem)) else 1
        return (self.run > 1) * problem.geometry.dilation[0] * batch

    def halo(self, problem: Problem) -> int:
        """The rows that a tile of pixels has for the later taps."""
        return rounded_up((self.run - 1) * self.shift(problem), 16)

    def pitch(self, problem: Problem) -> int:
        """A row of pixels, whose padding at the end also serves the start of the next."""
        geometry, width = problem.geometry, problem.result.sizes["width"]
        padded = problem.src.sizes["width"] + max(geometry.padding[0], geometry.overhang[0])
        return max(width, padded) if self.run > 1 else width

    def rows(self, problem: Problem) -> int:
        """Those of the whole product."""
        return problem.pixels // problem.result.sizes["width"] * self.pitch(problem)

    def product(self, problem: Problem) -> estimates.Product:
        """What the convolution is to it, whatever its tiling."""
        sizes, src = problem.result.sizes, source_for(problem)
        narrow = _dtype(problem) is DType.FLOAT16 and (
            is_sliced(src) or src.sizes["slices"] % 2 > 0
        )
        shape = sizes["depth"], self.rows(problem), sizes["channels"], 4 * problem.steps // self.run
        return estimates.Product(
            *shape, problem.precision, problem.info, self.run, self.halo(problem), narrow
        )

    @property
    def packing(self) -> str:
        """Equal for variants that `pack` alike."""
        return f"tiles {self.tiling.columns} {self.tiling.depth} {self.run}"

    def pack(self, p: Planner, problem: Problem, weights: Value) -> Value:
        """The weights in whole tiles."""
        sizes = weights.descriptor.sizes
        shape = (
            sizes["depth"],
            self.run,
            rounded_up(sizes["batch"], self.tiling.columns),
            rounded_up(4 * problem.steps // self.run, self.tiling.depth),
        )
        result = TensorDescriptor(shape, _dtype(problem), axes="dhwc", storage=Storage.DENSE_BUFFER)
        kernel = load("conv_tiles_weights", tf32=problem.precision is Precision.TF32)
        return p.launch(kernel, weights, result)

    def launch(self, p: Planner, problem: Problem, on: Operands) -> Value:
        """Add the launches."""
        if (src := source_for(problem)) is not problem.src:
            on = attrs.evolve(on, src=copy(p, on.src, p.temporary(src)))
        if self.parts == 1:
            return self._multiply(p, problem, on)
        sizes = problem.result.sizes | {"depth": self.parts}
        shape = [sizes[AXIS_NAMES[axis]] for axis in "dbhwc"]
        storage = Storage.BUFFER if is_sliced(on.dst.descriptor) else Storage.DENSE_BUFFER
        parts = TensorDescriptor(shape, axes="dbhwc", storage=storage)
        unbiased = attrs.evolve(problem, result=parts, biased=False)
        sums = self._multiply(p.within(), unbiased, attrs.evolve(on, dst=p.temporary(parts)))
        kernel = load("conv_parts", bounds="unchecked", parts=self.parts, biased=problem.biased)
        return p.launch(kernel, sums, on.dst, p.then, bias=on.bias)

    def _multiply(self, p: Planner, problem: Problem, on: Operands) -> Value:
        tiling, sizes, src = self.tiling, problem.result.sizes, on.src.descriptor
        rounds = ceil_div(4 * on.weights.descriptor.sizes["slices"], tiling.depth)
        span = ceil_div(rounds, self.parts) * tiling.depth // 4
        return launch_with_geometry(
            "conv_tiles",
            p,
            problem,
            on,
            tiling.grid(self.rows(problem), sizes["channels"], sizes["depth"]),
            tiling.group,
            specialized=self.specialized,
            varying={"pitch": self.pitch(problem), "span": span},
            precision=problem.precision,
            run=self.run,
            halo=self.halo(problem),
            shift=self.shift(problem),
            planar=problem.planar,
            split=self.parts > 1,
            sliced=is_sliced(src),
            whole=4 * src.sizes["slices"] % tiling.depth == 0,
            **tiling.constants,
            **self.product(problem).bands(tiling) if self.specialized else {},
        )


def ranked(problem: Problem) -> list[Tiled]:
    """All variants on matrix units, the likeliest first."""
    geometry, sizes, found = problem.geometry, problem.result.sizes, {}
    shares_rows = geometry.stride[0] == 1 and geometry.size[0] <= LONGEST_RUN
    for run in {1, geometry.size[0] if shares_rows else 1}:
        product = Tiled(Tiling(0, 0, 0, 0), run).product(problem)
        for cut in estimates.on_units(product) if product.halo <= _LONGEST_HALO else ():
            groups, rounds = product.groups(cut), ceil_div(product.depth, cut.depth)
            idle = units(problem.info) // groups if sizes["depth"] == 1 else 0
            for parts in (1, *(n for n in _PARTS if n <= min(2 * idle, rounds // 2))):
                variant = Tiled(cut, run, parts, product.is_worth_a_compile)
                found[variant] = estimates.cost(product, cut, parts) * (_FAVOUR if run > 1 else 1)
    return sorted(found, key=found.__getitem__)
