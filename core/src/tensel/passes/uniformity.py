"""Refuses a barrier or a subgroup operation that only some threads can reach."""

import math

import attrs

from tensel import ir
from tensel.ir import walk
from tensel.model import Access
from tensel.passes.rewriter import AnyStmt, Rewriter
from tensel.passes.target import Target

Cause = ir.If | ir.Loop | None
"""The statement that sent threads different ways; None while they all go the same way."""


@attrs.define
class _Flow:
    """What is known at a point of a function.

    Attributes:
        varying: The variables that may differ between the threads of a group.
        returned: Why only some threads have left the function.
        jumped: Why only some have left, or gone on to repeat, the innermost loop.
    """

    varying: set[ir.Var]
    returned: Cause = None
    jumped: Cause = None
    result_varies: bool = False
    at_jumps: set[ir.Var] = attrs.Factory(set)


def check_barriers(module: ir.Module, target: Target) -> ir.Module:
    """Raise a `CompileError` at the first one in control flow that is not uniform.

    Subgroups of a fixed size may have to meet at barriers, so the whole work group must agree.
    """
    if module.cooperative and not module.preamble:
        _Analysis(module, None).call(module.entry, (), None)
        if module.uses_subgroups and not module.subgroup_size:
            _Analysis(module, None, in_subgroup=True).call(module.entry, (), None)
    return module


def agree_on_conditions(module: ir.Module, target: Target) -> ir.Module:
    """Pass through `agreed` each condition that decides on a barrier by what memory holds.

    `check_barriers` must have passed, which takes all threads to read one value from one place.
    """
    if not module.cooperative or module.preamble or "agreed" not in target.traits.intrinsics:
        return module
    conditions: set[Cause] = set()
    found = -1
    while found < (found := len(conditions)):
        _Analysis(module, conditions).call(module.entry, (), None)
    return _Agreement(conditions).module(module) if conditions else module


class _Agreement(Rewriter):
    def __init__(self, conditions: set[Cause]) -> None:
        super().__init__()
        self._conditions = conditions

    def statement(self, node: AnyStmt) -> AnyStmt:
        new = super().statement(node)
        if node in self._conditions and isinstance(new, ir.If | ir.Loop) and new.condition:
            return attrs.evolve(new, condition=ir.Intrinsic(ir.BOOL, "agreed", (new.condition,)))
        return new


class _Analysis:
    """Follows which values and which paths may differ between threads.

    With `agreed`, all that is read from writable memory may, and a condition that would keep
    threads from a barrier is added to that set, and is no error. With `in_subgroup`, the
    threads are those of one subgroup, and barriers are not looked at.
    """

    def __init__(
        self, module: ir.Module, agreed: set[Cause] | None, *, in_subgroup: bool = False
    ) -> None:
        self._group, self._agreed, self._in_subgroup = module.group, agreed, in_subgroup
        threads, fixed = math.prod(module.group), module.subgroup_size
        self._checks_subgroups = in_subgroup or bool(fixed)
        self._one_subgroup = in_subgroup or threads <= (fixed or 1)
        # Whatever their size, which is a power of two up to 128, they then fill the group evenly.
        self._equal_subgroups = not fixed and (
            threads.bit_count() == 1 or self._group[0] % 128 == 0
        )
        self._results: dict[tuple[ir.Function, tuple[bool, ...], bool], bool] = {}
        self._loop_heads: dict[ir.Loop, set[ir.Var]] = {}

    def call(self, function: ir.Function, varying: tuple[bool, ...], cause: Cause) -> bool:
        """Check a function for arguments that vary as given; whether its result varies."""
        if function.pure and any(varying):
            return True
        key = function, varying, cause is None
        if key not in self._results:
            flow = _Flow(
                {p for p, varies in zip(function.parameters, varying, strict=True) if varies}
            )
            outer, self._loop_heads = self._loop_heads, {}
            self._block(function.body, flow, cause)
            self._loop_heads, self._results[key] = outer, flow.result_varies
        return self._results[key]

    def _varies(self, node: ir.Expr, flow: _Flow, cause: Cause) -> bool:
        if type(node) is ir.Var or type(node) is ir.Const:
            return node in flow.varying
        if isinstance(node, ir.ThreadId):
            along_axis = node.which in ("global", "local")
            return self._group[node.axis] > 1 if along_axis else node.which != "group"
        if self._agreed is not None and _is_from_other_threads(node):
            return True
        operands = tuple([self._varies(each, flow, cause) for each in walk.operands(node)])
        if isinstance(node, ir.Call):
            return self.call(node.function, operands, cause)
        if isinstance(node, ir.Subgroup):
            return self._varies_by_subgroup(node.op, operands)
        return any(operands) or isinstance(node, ir.Atomic)

    def _varies_by_subgroup(self, op: str, operands: tuple[bool, ...]) -> bool:
        if op == "shuffle":
            return operands[0] and (operands[1] or not self._one_subgroup)
        if op == "count" or (op == "size" and self._equal_subgroups):
            return False
        return op in ("lane", "scan_inclusive_add") or not self._one_subgroup

    def _block(self, block: ir.Block, flow: _Flow, outer: Cause) -> None:
        for node in block:
            if self._agreed:
                outer, flow.returned, flow.jumped = (
                    None if each in self._agreed else each
                    for each in (outer, flow.returned, flow.jumped)
                )
            if _changes_nothing(node, flow):
                continue
            cause = outer or flow.returned or flow.jumped
            # Threads that have returned hold no values that matter.
            apart = outer or flow.jumped
            varies = any([self._varies(each, flow, cause) for each in _inputs(node)])  # noqa: C419
            if cause and (what := self._meeting(node)):
                self._divergent(node, what, cause)
            match node:
                case ir.Declare():
                    (flow.varying.add if varies else flow.varying.discard)(node.var)
                case ir.Assign():
                    self._assign(node, flow, varies or bool(apart))
                case ir.If():
                    self._branch(node, flow, outer or self._cause(node, varies))
                case ir.Loop():
                    self._loop(node, flow, outer)
                case ir.Jump():
                    flow.jumped = flow.jumped or outer
                    flow.at_jumps |= flow.varying
                case ir.Return():
                    flow.result_varies |= varies or bool(cause)
                    flow.returned = cause

    def _cause(self, node: ir.If | ir.Loop, varies: bool) -> Cause:
        return node if varies and node not in (self._agreed or ()) else None

    def _meeting(self, node: ir.Stmt) -> str | None:
        """What a statement is, if all the threads must come to it."""
        match node:
            case ir.Barrier() if not self._in_subgroup:
                return "barrier"
            case ir.Together() if not self._in_subgroup:
                return "operation on a tile"
            case ir.Declare(value=ir.Subgroup(args=(_, *_))) if self._checks_subgroups:
                return "subgroup operation"
        return None

    def _divergent(self, node: ir.Stmt, what: str, cause: ir.If | ir.Loop) -> None:
        if self._agreed is not None:
            self._agreed.add(cause)
        elif node.span and cause.span:
            whole = "subgroup" if self._in_subgroup else "work group"
            raise node.span.error(
                f"only some threads of a {whole} can reach this {what}",
                f"the condition on line {cause.span.line} differs between them; let every "
                f"thread reach the {what}, and guard the work around it instead",
            )

    def _assign(self, node: ir.Assign, flow: _Flow, varies: bool) -> None:
        if isinstance(node.target, ir.Var):
            (flow.varying.add if varies else flow.varying.discard)(node.target)
            return
        var = walk.variable_of(node.target)
        # All threads read the same value from one place in group memory, whoever wrote it.
        if varies and var.space is ir.Space.PRIVATE:
            flow.varying.add(var)

    def _branch(self, node: ir.If, flow: _Flow, cause: Cause) -> None:
        before = set(flow.varying)
        self._block(node.then, flow, cause)
        after, flow.varying = flow.varying, before
        self._block(node.otherwise, flow, cause)
        flow.varying |= after

    def _loop(self, node: ir.Loop, flow: _Flow, outer: Cause) -> None:
        self._block((node.start,) if node.start else (), flow, outer)
        saved = flow.jumped, flow.at_jumps
        # Starting from what an earlier visit found keeps nested loops from costing 2^depth.
        head = self._loop_heads.setdefault(node, set())
        head |= flow.varying
        cause, state = outer or flow.jumped, None
        while state != (state := (len(head), cause, flow.returned)):
            flow.varying, flow.jumped, flow.at_jumps = set(head), None, set()
            if node.condition:
                varies = self._varies(node.condition, flow, cause)
                cause = cause or self._cause(node, varies)
            self._block(node.body, flow, cause)
            flow.varying |= flow.at_jumps
            cause = cause or flow.jumped
            self._block(node.steps, flow, cause)
            head |= flow.varying
        flow.varying = set(head)
        flow.jumped, flow.at_jumps = saved


def _changes_nothing(node: ir.Stmt, flow: _Flow) -> bool:
    """Whether it assigns to an array that varies already, as most of an unrolled product does."""
    element = node.target if type(node) is ir.Assign else None
    return type(element) is ir.Index and element.array in flow.varying


def _is_from_other_threads(node: ir.Expr) -> bool:
    if isinstance(node, ir.Index):
        return node.array.space is ir.Space.GROUP
    if isinstance(node, ir.Intrinsic):
        return node.name.startswith("sub_group_")
    return isinstance(node, ir.Load) and Access.WRITE in node.resource.access


def _inputs(node: ir.Stmt) -> list[ir.Expr]:
    """The expressions that decide what a statement does."""
    if isinstance(node, ir.Loop):
        return []
    whole = isinstance(node, ir.Declare) or (
        isinstance(node, ir.Assign) and isinstance(node.target, ir.Var)
    )
    return list(walk.operands(node))[whole:]
