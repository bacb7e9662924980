"""`Request`: a launch as far as it is known without a device, and the source for it."""

import functools
import json
import math
from collections.abc import Mapping
from typing import Any, Self

import attrs

from tensel import ir
from tensel.compile import cache, groups, scalars
from tensel.compile.compiler import Compiler
from tensel.compile.pipeline import Emission
from tensel.emit import Printer, Uniform
from tensel.errors import ArgumentError, LimitError, one_of
from tensel.lang.tokens import read_source
from tensel.lower.definition import SECOND_INPUT, TensorUse
from tensel.lower.signature import Signature, TensorType
from tensel.lower.tensor.grid import AXIS_OF, tile_of, walk_of
from tensel.model import DeviceInfo, ResourceKind, TensorDescriptor
from tensel.model.addressing import SIZE_OF
from tensel.model.limits import MAX_ADDRESS
from tensel.model.order import is_channels_last, ordered_like
from tensel.plugins import Triple

Grid = str | Triple | None
"""The name of a tensor, counts of threads, or None for the default."""


@attrs.frozen(eq=False, slots=False)
class Request:
    """A kernel with all that is known of a launch, short of memory and scalar values.

    Attributes:
        aliased: The tensors that share memory with another, one of the two being written.
        overlaps: For each (read, written) pair of those that have bytes in common, whether they
            are the very same values.
        relayed: The scalars that the runtime gives in buffers.
    """

    compiler: Compiler
    descriptors: Mapping[str, TensorDescriptor]
    scalars: Mapping[str, ir.Type]
    grid: Grid
    group: Triple | None
    aliased: frozenset[str] = frozenset()
    overlaps: Mapping[tuple[str, str], bool] = attrs.Factory(dict)
    relayed: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        compiler: Compiler,
        args: Mapping[str, Any],
        grid: Grid,
        group: Triple | None,
        info: DeviceInfo,
    ) -> Self:
        """What a call asks for, whose tensors are descriptors or have one.

        An output that is left out is like the first input.
        """
        compiler.check_names(args)
        tensors = compiler.interface.tensors
        given = {n: getattr(args[n], "descriptor", args[n]) for n in tensors if n in args}
        first = next((given[name] for name in compiler.interface.models if name in given), None)
        if first is None and tensors:
            raise ArgumentError(
                f"kernel `{compiler.recipe.name}` is missing the tensor `{next(iter(tensors))}`, "
                "and has no input to allocate it like"
            )
        descriptors = {
            name: given.get(name) or _output_like(first, use, info)
            for name, use in tensors.items()
            if first
        }
        types = {
            name: compiler.pinned.get(name) or scalars.type_of(name, args[name])
            for name in compiler.interface.scalars
            if name in args
        }
        return cls(compiler, descriptors, types, grid, group)

    def __attrs_post_init__(self) -> None:
        interface, name = self.compiler.interface, self.compiler.recipe.name
        required = interface.group
        if isinstance(self.grid, str) and self.grid not in self.descriptors:
            raise ArgumentError(
                f"grid={self.grid!r} names no tensor: {one_of(self.grid, self.descriptors)}"
            )
        if not self.grid and not interface.default_grid:
            raise ArgumentError(
                f"kernel `{name}` writes no tensor other than atomically, so it has no "
                "default grid; use kernel.bind(args, grid=...) with a tensor's name or counts"
            )
        if required and self.group not in (None, required):
            raise ArgumentError(f"group={self.group} differs from reqd_work_group_size{required}")
        if interface.cooperative and not self.fixed_group:
            raise ArgumentError(
                f"kernel `{name}` depends on its work group, so it needs one: use "
                "kernel.bind(args, group=...), or __attribute__((reqd_work_group_size(x, y, z)))"
            )
        if interface.broadcasts:
            self._check_broadcast(interface.outputs[0])
        for tensor, use in interface.tensors.items():
            if use.pointed or use.per_channel:
                _check_values(tensor, self.descriptors[tensor], pointed=use.pointed)

    def _check_broadcast(self, name: str) -> None:
        second, output = self.descriptors[SECOND_INPUT], self.descriptors[name]
        for size, count in second.sizes.items():
            if count not in (1, output.sizes[size]):
                raise ArgumentError(
                    f"`{SECOND_INPUT}` of shape {second.shape} does not broadcast to `{name}` of "
                    "shape "
                    f"{output.shape}: its {size} is {count}, and must be 1 or as many as there "
                    f"({output.sizes[size]})"
                )

    @property
    def fixed_group(self) -> Triple | None:
        """The group that the caller or the source asks for."""
        required = self.compiler.interface.group
        return self.group or (groups.triple(required, "group") if required else None)

    @property
    def grid_tensor(self) -> str | None:
        """The tensor that gives the grid; None if the caller gives counts."""
        if isinstance(self.grid, tuple):
            return None
        return self.grid or self.compiler.interface.default_grid

    @functools.cached_property
    def _types(self) -> dict[str, TensorType]:
        chosen, widest = self.compiler.specialized, 8 if self.compiler.interface.has_tiles else 4
        return {
            name: TensorType.of(
                each,
                each.metrics if name in chosen else chosen,
                name in self.aliased,
                widest=widest,
            )
            for name, each in self.descriptors.items()
        }

    @functools.cached_property
    def counts(self) -> Triple:
        """The threads on each axis."""
        if isinstance(self.grid, tuple):
            return self.grid
        name, recipe = str(self.grid_tensor), self.compiler.recipe
        literal = self.compiler.interface.sees_walk
        sizes, walk = self.descriptors[name].sizes, walk_of(self._types[name], literal=literal)
        tiles = {c: -(-sizes[n] // tile_of(recipe.tile, c)) for c, n in SIZE_OF.items()}
        x, y, z = (math.prod(tiles[c] for c in axis) for axis in walk)
        return x, y, z

    def default_group(self, info: DeviceInfo, most_threads: int | None = None) -> Triple:
        """The group to use when nothing says otherwise."""
        kinds = {each.storage.resource_kind for each in self.descriptors.values()}
        textured = bool(kinds - {ResourceKind.BUFFER, ResourceKind.IMAGE_BUFFER})
        return groups.default_group(
            self.counts, textured, info, most_threads or info.max_group_threads
        )

    def usual_group(self, info: DeviceInfo) -> Triple:
        """The group that was asked for, else the tuned one, else the default."""
        tuned = self.fixed_group or next(iter(self.load_timings(info)), None)
        return tuned or self.default_group(info)

    def _spread(self, group: Triple) -> str:
        """The coordinates along which there are several threads."""
        cooperative = self.compiler.interface.cooperative
        if self.grid_tensor and not cooperative:
            sizes = self.descriptors[self.grid_tensor].sizes
            return "".join(c for c, size in SIZE_OF.items() if sizes[size] > 1)
        long = [
            n > 1 or (cooperative and size > 1) for n, size in zip(self.counts, group, strict=True)
        ]
        name = self.grid_tensor or self.compiler.interface.default_grid
        present = "xys" + (self.descriptors[name].layout.coordinates if name else "")
        return "".join(c for c, axis in AXIS_OF.items() if long[axis] and c in present)

    def emit(
        self, printer: type[Printer], info: DeviceInfo, group: Triple, *, hosted: bool
    ) -> Emission:
        """Source and manifest for one group; if `hosted`, for our own runtime and not to export."""
        groups.check_group(group, info)
        signature = Signature(
            tuple(self._types.items()),
            tuple(self.scalars.items()),
            group,
            self.grid_tensor,
            self.counts if "grid" in self.compiler.specialized else None,
            hosted,
            self._spread(group) if self.aliased else "",
            self.relayed,
        )
        return self.compiler.emit(signature, printer, info)

    def size_for(self, uniform: Uniform, origin: Triple) -> int:
        """What a uniform says of a tensor or of the grid, in a dispatch from a first thread."""
        if uniform.argument:
            return self.descriptors[uniform.argument].metrics[uniform.meaning]
        return (origin if uniform.meaning == "origin" else self.counts)[uniform.index]

    def tuning_key(self, info: DeviceInfo) -> str:
        """Made of what the user gave, so that a tuning outlives changes in generated code."""
        compiler, recipe = self.compiler, self.compiler.recipe
        return cache.device_key(
            info,
            [read_source(*each).text for each in recipe.texts],
            [recipe.precision.value, recipe.bounds.value],
            sorted((name, value.values) for name, value in compiler.constants.items()),
            [
                (name, d.shape, d.axes, d.dtype.value, d.storage.value)
                for name, d in self.descriptors.items()
            ],
            self.counts,
            *sorted(compiler.specialized),
        )

    def load_timings(self, info: DeviceInfo) -> dict[Triple, float]:
        """The seconds that tuning measured for each group, fastest first; none if it never ran."""
        rows = json.loads(cache.load("tunings", self.tuning_key(info)) or "[]")
        return {(x, y, z): seconds for x, y, z, seconds in rows}

    def store_timings(self, info: DeviceInfo, timings: Mapping[Triple, float]) -> None:
        """Keep what tuning measured, as JSON rows of `[x, y, z, seconds]`."""
        rows = [[*group, seconds] for group, seconds in timings.items()]
        cache.store("tunings", self.tuning_key(info), json.dumps(rows).encode())


def _output_like(first: TensorDescriptor, use: TensorUse, info: DeviceInfo) -> TensorDescriptor:
    output = first.in_storage(use.suited(first.storage)).as_output(info)
    return ordered_like(output, first) if is_channels_last(first) and not use.pointed else output


def _check_values(name: str, descriptor: TensorDescriptor, *, pointed: bool) -> None:
    """Raise unless a kernel can reach a tensor's single values, or go through them in order."""
    if pointed and descriptor.strides:
        raise ArgumentError(
            f"`GetPtr` needs values that lie side by side, but `{name}` has the strides "
            f"{descriptor.strides}; pass a copy, or use Read"
        )
    if (values := descriptor.nbytes // descriptor.dtype.itemsize) > MAX_ADDRESS:
        raise LimitError(
            f"`{name}` has {values} values; a pointer or a channel's address reaches {MAX_ADDRESS}"
        )
