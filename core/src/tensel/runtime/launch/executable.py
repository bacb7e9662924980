"""`Executable`: a compiled kernel, with all of a launch worked out but memory and scalar values."""

import functools
import itertools
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tensel import ir
from tensel.compile import groups, scalars
from tensel.compile.compiler import Compiler, kept
from tensel.compile.request import Grid, Request
from tensel.compile.scalars import kind_key
from tensel.emit import Binding, Uniform
from tensel.model import Access, Allocation, ResourceKind
from tensel.plugins import Program, Triple
from tensel.runtime.engine import Engine
from tensel.runtime.lazy import lazy
from tensel.runtime.memory.heap import Memory

_CODES = {"int": "i", "uint": "I", "float": "f"}
_KEPT_EXECUTABLES = 1024

_SPILL_BYTES = 128 << 20
"""The most that a launch takes for the large arrays of its threads."""


class Executable:
    """One request, compiled for one device and one work group.

    Before its first launch, the driver may still be at work on its program: see `settled`.

    Attributes:
        tag: What tells its entries in the device's log from those of others.
        names: The tensor arguments; launches give their memory in this order.
        bound: For each binding, its place in `names`; None for memory of the runtime's own.
        written: The places in `names` of the outputs.
        copied: The bindings whose reads must come from a copy, as the launch writes their memory.
        spill_bytes: The memory that the threads of one dispatch need for their large arrays.
        dispatches: For each, the uniforms after the scalars, and the count of groups.
    """

    def __init__(self, engine: Engine, request: Request, group: Triple) -> None:
        self.engine, self.request, self.group = engine, request, group
        self.tag = engine.log.new_tag()
        info, counts = engine.info, request.counts
        cuts = groups.dispatches(counts, group, info.max_groups)
        self.emission = request.emit(engine.queue.driver.printer, info, group, hosted=True)
        self.spill_bytes = 0
        if each := self.emission.spill_bytes:
            threads = min(_SPILL_BYTES, info.max_binding_bytes) // each
            box = groups.at_most(threads, counts, group, info)
            cuts = groups.dispatches(counts, group, box)
            self.spill_bytes = each * math.prod(box + group)
        manifest = self.emission.manifest
        self.names = list(request.descriptors)
        self.bound = [self.names.index(b.tensor) if b.tensor else None for b in manifest.bindings]
        self.written = [self.names.index(name) for name in request.compiler.interface.outputs]
        self.copied = [at for at, each in enumerate(manifest.bindings) if self._needs_copy(each)]
        self._scalars = [u for u in manifest.uniforms if u.meaning == "scalar"]
        self._pack = struct.Struct("<" + "".join(_CODES[u.type] for u in self._scalars)).pack
        self._lanes = [
            (str(u.argument), u.index if request.scalars[str(u.argument)].lanes > 1 else None)
            for u in self._scalars
        ]
        # Packing checks a value's range and kind; only a pinned type can differ in other ways.
        pinned = request.compiler.pinned.values()
        self._packing_checks = all(type in (ir.INT, ir.UINT, ir.FLOAT) for type in pinned)
        rest = manifest.uniforms[len(self._scalars) :]
        pack = struct.Struct(
            f"<{len(rest)}i{manifest.uniform_bytes - 4 * len(manifest.uniforms)}x"
        ).pack
        self.dispatches = [(pack(*(self._value(u, *cut) for u in rest)), cut[1]) for cut in cuts]
        self._direct: list[int] | None = None
        self._smaller: Executable | None = None
        self._sharing: dict[object, Executable] = {}

    @lazy
    def program(self) -> Program[Any]:
        """The driver's program."""
        native = bool(self.request.compiler.recipe.target)
        return self.engine.programs.get(self.emission, native=native)

    @property
    def most_threads(self) -> int:
        """The largest group that the program runs in."""
        return self.program.max_group_threads or self.engine.info.max_group_threads

    def settled(self) -> "Executable":
        """This one once its program is built or, if that needs a smaller group, one with such."""
        info, request, most = self.engine.info, self.request, self.most_threads
        if math.prod(self.group) <= most:
            if len(self.dispatches) == 1 and not self.copied and None not in self.bound:
                self._direct = [at for at in self.bound if at is not None]
            return self
        if request.fixed_group:
            groups.check_group(self.group, info, most)
        if not self._smaller:
            self._smaller = Executable(self.engine, request, request.default_group(info, most))
        return self._smaller.settled()

    def run_directly(self, memories: Sequence[Memory], values: Mapping[str, Any]) -> bool:
        """Queue a launch, if it is one dispatch and needs no more care. Whether it was."""
        queue, direct = self.engine.queue, self._direct
        if direct is None or queue.recorders:
            return False
        rest, count = self.dispatches[0]
        uniforms = self.pack_scalars(values) + rest if values else rest
        with queue.lock:
            identities = [memory.resource.identity for memory in memories if not memory.blocked]
            if len(identities) < len(memories) or queue.failure:
                return False
            for at in self.written:
                if identities.count(identities[at]) > 1:
                    return False
            for at in self.written:
                memories[at].version += 1
            self.program.run([memories[at].resource for at in direct], uniforms, count, self.group)
        return True

    def sharing(self, memories: Sequence[Memory]) -> "Executable":
        """This one or, if an output shares memory with another tensor, one that allows it."""
        identities = [memory.resource.identity for memory in memories]
        shared = {identities[at] for at in self.written if identities.count(identities[at]) > 1}
        if not shared:
            return self

        def make() -> Executable:
            aliased = frozenset(
                itertools.compress(self.names, map(shared.__contains__, identities))
            )
            request = attrs.evolve(self.request, aliased=aliased, overlaps=self._overlaps(memories))
            return _chosen(self.engine, request)

        starts = [memory.resource.first_byte for memory in memories]
        firsts = map(identities.index, identities)
        places = [
            (first, start - starts[first]) for first, start in zip(firsts, starts, strict=True)
        ]
        return kept(self._sharing, tuple(places), _KEPT_EXECUTABLES, make)

    def _overlaps(self, memories: Sequence[Memory]) -> dict[tuple[str, str], bool]:
        """The tensors that have bytes in common with an output, as `Request.overlaps` has them."""
        found = {}
        for at, written in itertools.product(range(len(memories)), self.written):
            a, b = memories[at].resource, memories[written].resource
            if at != written and a.identity == b.identity:
                pair = self.names[at], self.names[written]
                first, second = (self.request.descriptors[name] for name in pair)
                shift = b.first_byte - a.first_byte
                ours, theirs = first.byte_range, second.byte_range
                apart = ours.stop <= theirs.start + shift or theirs.stop + shift <= ours.start
                if second.texel_format or not apart:
                    alike = first == attrs.evolve(second, zero_padded=first.zero_padded)
                    found[pair] = not shift and alike
        return found

    def _needs_copy(self, binding: Binding) -> bool:
        request, name = self.request, binding.tensor
        if name is None:
            return False
        written = Access.WRITE in request.compiler.interface.tensors[name].access
        if binding.kind is not ResourceKind.BUFFER:
            # No API lets a launch read a texture that it writes.
            return binding.access is Access.READ and (written or name in request.aliased)
        return not written and any(
            not same or request.compiler.recipe.target or pair in self.emission.clashes
            for pair, same in request.overlaps.items()
            if pair[0] == name
        )

    @lazy
    def tables(self) -> Memory:
        """The constant arrays that are too large for the source."""
        queue, data = self.engine.queue, np.array(self.emission.tables, "<u4").view(np.uint8)
        memory = self.engine.heap.scratch(Allocation(ResourceKind.BUFFER, data.size))
        queue.call(queue.driver.upload, memory.resource, data)
        return memory

    def _value(self, uniform: Uniform, origin: Triple, count: Triple) -> int:
        if uniform.meaning == "tag":
            return self.tag
        if uniform.meaning == "span":
            return count[uniform.index] * self.group[uniform.index]
        return self.request.size_for(uniform, origin)

    def pack_scalars(self, values: Mapping[str, Any]) -> bytes:
        """The start of the uniform block."""
        if self._packing_checks:
            try:
                return self._pack(
                    *[values[n] if i is None else values[n][i] for n, i in self._lanes]
                )
            except (struct.error, OverflowError, TypeError, IndexError):
                pass
        lanes = {
            name: scalars.coerce(name, values[name], t) for name, t in self.request.scalars.items()
        }
        return self._pack(*[lanes[str(u.argument)][u.index] for u in self._scalars])


def find(
    engine: Engine,
    compiler: Compiler,
    args: Mapping[str, Any],
    grid: Grid = None,
    group: Triple | None = None,
    soon: bool = False,
) -> Executable:
    """The executable for these arguments, most often by one lookup. Tensors have a `descriptor`.

    With `soon`, it does not wait for a new program, so that the driver can build several at once.
    """
    tensors = compiler.interface.tensors
    kinds = [v.descriptor.fingerprint if n in tensors else kind_key(v) for n, v in args.items()]
    key = grid, group, *args, *kinds
    if (found := compiler.built.get(engine.number, {}).get(key)) is None:
        request, store = (
            Request.of(compiler, args, grid, group, engine.info),
            engine.built_from(compiler),
        )
        make = functools.partial(_chosen, engine, request, soon)
        found = kept(store, key, _KEPT_EXECUTABLES, make)
    return found  # type: ignore[no-any-return]


def _chosen(engine: Engine, request: Request, soon: bool = False) -> Executable:
    executable = Executable(engine, request, request.usual_group(engine.info))
    if (soon or engine.queue.recorder) and not request.compiler.recipe.target:
        engine.programs.begin(executable.emission)
        return executable
    return executable.settled()
