"""IR to IR. Each pass takes a valid module and its target, and gives a valid module."""

from collections.abc import Callable

from tensel import ir
from tensel.passes.locks import lock_atomics
from tensel.passes.loops import seal_loops
from tensel.passes.portable import make_portable
from tensel.passes.predication import predicate_barriers
from tensel.passes.prune import prune
from tensel.passes.quirks import evade_compiler_faults
from tensel.passes.relay import relay_scalars
from tensel.passes.requirements import check_device_limits, check_dialect_limits
from tensel.passes.spill import spill_arrays
from tensel.passes.subgroups import rewrite_subgroups
from tensel.passes.target import Target
from tensel.passes.uniformity import agree_on_conditions, check_barriers

PASSES: tuple[Callable[[ir.Module, Target], ir.Module], ...] = (
    check_barriers,
    rewrite_subgroups,
    agree_on_conditions,
    lock_atomics,
    predicate_barriers,
    evade_compiler_faults,
    make_portable,
    seal_loops,
    relay_scalars,
    prune,
    check_dialect_limits,
    spill_arrays,
    check_device_limits,
)
"""All of them, in order. One that has nothing to do gives back the module that it got."""
