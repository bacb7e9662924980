"""Hides from a driver's compiler the values that it would go wrong on."""

import attrs

from tensel import ir
from tensel.ir import vectors
from tensel.model import Quirk
from tensel.passes.misfolds import KeptApart
from tensel.passes.rewriter import handed_down, origin
from tensel.passes.sums import ordered_sums
from tensel.passes.target import Target
from tensel.passes.veil import Veil


def evade_compiler_faults(module: ir.Module, target: Target) -> ir.Module:
    """Keep sums in order and integer operations apart, where the device's quirks ask for it."""
    # No grid reaches beyond 2^30, so a thread's origin and its group's id both give a zero.
    entry, quirks, shift = module.entry, target.info.quirks, vectors.const(ir.UINT, 30)
    if Quirk.MISFOLDS_INTEGERS in quirks:
        # NVIDIA cannot foresee the id, and takes a microsecond for a kernel's first uniform.
        veil = Veil(zero := ir.Var(ir.UINT, "zero"))
        entry = ordered_sums(entry, veil, sparing=True) if Quirk.REORDERS_SUMS in quirks else entry
        value = ir.Binary(ir.UINT, ">>", ir.ThreadId(ir.UINT, "group", 0), shift)
        entry = KeptApart(veil).function(entry)
        entry = handed_down(entry, ir.Declare(zero, value)) if veil.is_used else entry
        return attrs.evolve(module, entry=entry)
    if Quirk.REORDERS_SUMS in quirks:
        veil = Veil(ir.Binary(ir.UINT, ">>", first := origin(module), shift))
        entry = ordered_sums(entry, veil, sparing=target.info.kind == "gpu")
        uniforms = tuple(dict.fromkeys((*module.uniforms, first)))
        return attrs.evolve(module, entry=entry, uniforms=uniforms)
    return module
