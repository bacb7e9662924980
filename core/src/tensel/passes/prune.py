"""Drops what cannot affect the result, and lists what is left."""

import math
from collections import defaultdict

import attrs

from tensel import ir
from tensel.ir import walk
from tensel.passes.rewriter import origin
from tensel.passes.target import Target


def prune(module: ir.Module, target: Target) -> ir.Module:
    """The module without its dead code, and with the lists of what it uses."""
    pruner, entry = _Pruner(), module.entry
    used = pruner.prune(entry, (ir.Evaluate(module.preamble),) if module.preamble else ())
    order = {name: at for at, name in enumerate(module.tensors)}
    resources = [each for each in used if isinstance(each, ir.ResourceVar)]
    resources.sort(key=lambda each: (order.get(each.tensor or "", math.inf), each.access.value))
    uniforms = sorted(filter(pruner.variables.__contains__, module.uniforms), key=_place_in_block)
    return attrs.evolve(
        module,
        # No target allows an empty block.
        uniforms=tuple(uniforms) or (origin(module),),
        tables=tuple(table for table in module.tables if table.var in pruner.variables),
        functions=tuple(function for function in pruner.uses if function is not entry),
        resources=tuple(resources),
        group_arrays=tuple(var for var in pruner.variables if var.space is ir.Space.GROUP),
        bodies=pruner.bodies,
        uses=pruner.uses,
        thread_ids=frozenset(pruner.thread_ids),
        intrinsics=frozenset(pruner.intrinsics),
        indexed=frozenset(pruner.indexed),
        atomic_arrays=frozenset(pruner.atomic_arrays),
        size=pruner.sizes[entry],
    )


def _place_in_block(uniform: ir.Var) -> tuple[bool, str]:
    """Scalars come first, so that a launch packs them and appends the rest as it is."""
    assert uniform.meaning
    return uniform.meaning[0] != "scalar", uniform.meaning[1] or ""


def _assigned(node: ir.Stmt) -> ir.Var | None:
    """The thread's own variable that a statement gives a value to."""
    if isinstance(node, ir.Declare):
        return node.var
    if not isinstance(node, ir.Assign):
        return None
    var = walk.variable_of(node.target)
    return var if var.space is ir.Space.PRIVATE else None


def _only_assigned(choice: ir.If) -> list[ir.Var] | None:
    """The variables that an `if` may set; None if it can do anything else."""
    found = []
    for node in walk.statements((choice,)):
        var = _assigned(node)
        if not (var or type(node) is ir.If) or any(map(walk.has_effect, walk.operands(node))):
            return None
        found += [var] if var else []
    return found


class _Pruner:
    """Prunes functions, and gathers what `Module` lists.

    Attributes:
        variables: The uniforms, tables and group arrays that are used.
    """

    def __init__(self) -> None:
        self.uses: dict[ir.Function, tuple[ir.Global, ...]] = {}
        self.variables: dict[ir.Var, None] = {}
        self.indexed: set[ir.Var] = set()
        self.atomic_arrays: set[ir.Var] = set()
        self.thread_ids: set[str] = set()
        self.intrinsics: set[str] = set()
        self.sizes: dict[ir.Function, int] = {}
        self.bodies: dict[ir.Function, ir.Block] = {}

    def prune(self, function: ir.Function, also: ir.Block = ()) -> tuple[ir.Global, ...]:
        """Prune a function and its callees, and give its globals. `also` counts as part of it."""
        if function not in self.uses:
            used: dict[ir.Global, None] = {}
            live, self.sizes[function] = self._mark(function.body + also, used)
            self.bodies[function] = self._sweep(function.body, live)
            self.uses[function] = tuple(sorted(used, key=lambda each: each is ir.Space.UNIFORM))
        return self.uses[function]

    def _mark(self, body: ir.Block, used: dict[ir.Global, None]) -> tuple[set[ir.Var], int]:
        """The variables that matter, and the size of what uses them."""
        sources: dict[ir.Var, list[ir.Stmt]] = defaultdict(list)
        pending: list[ir.Expr | ir.Stmt] = []
        for node in walk.statements(body):
            if type(node) is ir.If and (decided := _only_assigned(node)) is not None:
                for each_var in decided:
                    sources[each_var].append(node)
            elif (var := _assigned(node)) is None:
                pending.append(node)
            elif isinstance(node, ir.Declare) and node.value and walk.has_effect(node.value):
                pending.append(node.value)
            else:
                sources[var].append(node)
        live: set[ir.Var] = set()
        pending.reverse()
        size, choices = 0, set[ir.If]()
        while pending:
            each = pending.pop()
            if type(each) is ir.If:
                if each in choices:
                    continue
                choices.add(each)
            if type(each) is not ir.Var:
                pending += walk.operands(each)
                self._note(each, used)
                size += self.sizes[each.function] if type(each) is ir.Call else 1
            elif each.space is not ir.Space.PRIVATE:
                self.variables[each] = None
                if each.space is not ir.Space.TABLE:
                    used[each if each.space is ir.Space.GROUP else ir.Space.UNIFORM] = None
            elif each not in live:
                live.add(each)
                pending += sources[each]
        return live, size

    def _note(self, node: ir.Expr | ir.Stmt, used: dict[ir.Global, None]) -> None:
        if type(node) is ir.Call:
            used |= dict.fromkeys(self.prune(node.function))
        elif type(node) is ir.ThreadId:
            self.thread_ids.add(node.which)
        elif type(node) is ir.Intrinsic:
            self.intrinsics.add(node.name)
        elif type(node) is ir.Index and type(node.index) is not ir.Const:
            self.indexed.add(node.array)
        elif type(node) is ir.Verbatim:
            used |= {part: None for part in node.parts if isinstance(part, ir.ResourceVar)}
        elif resource := getattr(node, "resource", None):
            used[resource] = None
            if isinstance(resource, ir.Var):
                self.variables[resource] = None
                self.atomic_arrays.add(resource)

    def _sweep(self, block: ir.Block, live: set[ir.Var]) -> ir.Block:
        kept: list[ir.Stmt] = []
        for node in block:
            if (var := _assigned(node)) and var not in live:
                if isinstance(node, ir.Declare) and node.value and walk.has_effect(node.value):
                    kept.append(ir.Evaluate(node.value, span=node.span))
            elif isinstance(node, ir.If):
                then, otherwise = self._sweep(node.then, live), self._sweep(node.otherwise, live)
                if then or otherwise or walk.has_effect(node.condition):
                    kept.append(ir.If(node.condition, then, otherwise, span=node.span))
            elif isinstance(node, ir.Loop):
                start = node.start if node.start and node.start.var in live else None
                kept += self._sweep((node.start,), live) if node.start and not start else ()
                steps = tuple(s for s in node.steps if _assigned(s) in live or not _assigned(s))
                kept.append(
                    attrs.evolve(node, start=start, steps=steps, body=self._sweep(node.body, live))
                )
            elif not isinstance(node, ir.Together):
                kept.append(node)
        return tuple(kept)
