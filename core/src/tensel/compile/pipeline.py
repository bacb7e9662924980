"""The whole way from a definition to source text and a manifest."""

import functools
from collections.abc import Callable

import attrs

from tensel import ir
from tensel.emit import Binding, Manifest, Printer, Uniform
from tensel.lang import syntax as ast
from tensel.lang.parser import within_stack
from tensel.lower import library
from tensel.lower.definition import Definition
from tensel.lower.kernel import lower_kernel
from tensel.lower.reports import Site
from tensel.lower.signature import Signature
from tensel.lower.tensor.aliasing import clashes
from tensel.lower.tensor.grid import walk_of
from tensel.lower.tensor.selectors import BUILTIN
from tensel.model import DeviceInfo
from tensel.model.addressing import SIZE_OF
from tensel.passes import PASSES
from tensel.passes.target import Target

observers: list[Callable[[str, ir.Module], object]] = []
"""Each is given every new module, with the name of the stage that made it."""


@attrs.frozen
class Emission:
    """A compiled kernel, with what the runtime must know beyond its manifest.

    Attributes:
        sites: The places that its reports can name.
        tables: What the buffer of constant arrays must hold, if there is one.
        spill_bytes: What each thread of a dispatch takes of the buffer for their own arrays.
        own_memory: For each binding, its name if it is memory of the runtime's own; else None.
        clashes: Of its aliased tensors, the (read, written) pairs whose accesses may meet.
    """

    source: str
    manifest: Manifest
    sites: tuple[Site, ...]
    tables: tuple[int, ...]
    spill_bytes: int
    own_memory: tuple[str | None, ...]
    clashes: frozenset[tuple[str, str]]


def compile_kernel(
    definition: Definition, signature: Signature, printer: type[Printer], info: DeviceInfo
) -> Emission:
    """Lower a kernel, run the passes over it, and print it."""
    traits = printer.traits(info)
    if definition.target and not traits.half_functions:
        # Native source would give halves to built-in functions, which such a driver refuses.
        traits = attrs.evolve(traits, half_arithmetic=False, rounds_half_conversions=False)
    find = functools.partial(library.function, traits)
    target = Target(info, traits, signature.hosted, find, signature.relayed)
    with within_stack(definition.unit.source):
        lowered, context = lower_kernel(definition, signature, traits, info.zero_clamp)
        if _has_foreign_selectors(definition):
            ir.verify(lowered)
        module = _observed("lowering", lowered)
        for each in PASSES:
            if (changed := each(module, target)) is not module:
                module = _observed(each.__name__, changed)
        spill_bytes = sum(each.thread_bytes for each in module.resources)
        if spill_bytes and signature.counts:
            # Its grid may be cut anywhere, which counts that are compiled in would rule out.
            return compile_kernel(definition, attrs.evolve(signature, counts=None), printer, info)
        printing = printer(module, info)
        return Emission(
            printing.print(),
            _manifest(definition, signature, printing),
            tuple(context.reports.sites),
            tuple(word for each in module.resources for word in each.words),
            spill_bytes,
            tuple(None if each.tensor else each.name for each in module.resources),
            clashes(lowered.entry, context)
            if any(t.aliased for _, t in signature.tensors)
            else frozenset(),
        )


def _observed(stage: str, module: ir.Module) -> ir.Module:
    for observer in observers:
        observer(stage, module)
    return module


def _has_foreign_selectors(definition: Definition) -> bool:
    nodes = (node for unit in (definition.unit, *definition.steps) for node in unit.arguments)
    used = {node.name for node in nodes if isinstance(node, ast.SelectorExpr)}
    return bool(used - {each.name for each in BUILTIN})


def _manifest(definition: Definition, signature: Signature, printer: Printer) -> Manifest:
    module, tensors, grid = printer.module, dict(signature.tensors), signature.grid_tensor
    walk = walk_of(tensors[grid], literal=definition.interface.sees_walk) if grid else ()
    return Manifest(
        printer.TARGET,
        printer.entry_point,
        tuple(
            Binding(
                printer.names[r], r.tensor, *printer.slots[r], r.kind, r.dtype, r.lanes, r.access
            )
            for r in module.resources
        ),
        tuple(
            Uniform(printer.names[var], 4 * at, str(var.type), *var.meaning)
            for at, var in enumerate(module.uniforms)
            if var.meaning
        ),
        *printer.slots[ir.Space.UNIFORM],
        uniform_bytes=-(-len(module.uniforms) // 4) * 16,
        group=module.group,
        cooperative=module.cooperative,
        grid_tensor=grid,
        grid_factors=tuple(tuple(SIZE_OF[c] for c in axis) for axis in walk),
        grid_tile=definition.tile,
        tensors={name: type.assumptions() for name, type in tensors.items()},
        dynamic_local_bytes=printer.dynamic_local_bytes,
    )
