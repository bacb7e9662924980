"""Going over the IR: the operands of a node, and a node with others in their place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import attrs

from tensel.errors import CompileError
from tensel.ir import nodes as n
from tensel.ir import units

Node = TypeVar("Node", bound=n.Expr | n.Stmt)


class _Fields(dict[type, tuple[str, ...]]):
    def __missing__(self, kind: type) -> NoReturn:
        raise CompileError(f"`{kind.__name__}` is not a node of tensel's IR")


_OPERAND_FIELDS = _Fields(
    dict.fromkeys((n.Const, n.Var, n.ThreadId, n.Nothing, n.Jump, n.Barrier, n.Together), ())
)
_OPERAND_FIELDS |= {
    n.Unary: ("value",),
    n.Binary: ("left", "right"),
    n.Select: ("condition", "if_true", "if_false"),
    n.Convert: ("value",),
    n.Bitcast: ("value",),
    n.Construct: ("parts",),
    n.Swizzle: ("value",),
    n.Index: ("array", "index"),
    n.Intrinsic: ("args",),
    n.Call: ("args",),
    n.Load: ("index",),
    n.LoadTexel: ("position",),
    n.Atomic: ("index", "value", "expected"),
    n.Subgroup: ("args",),
    n.Verbatim: ("parts",),
    n.Declare: ("var", "value", "items"),
    n.Assign: ("target", "value"),
    n.Evaluate: ("value",),
    n.Store: ("index", "value"),
    n.StoreTexel: ("position", "value"),
    n.If: ("condition",),
    n.Loop: ("condition",),
    n.Return: ("value",),
    units.LoadBlocks: ("start",),
    units.Panel: ("start",),
    units.Multiply: ("sums", "left", "right"),
    units.CopyAsync: ("target", "source", "condition"),
    units.Sequencing: ("operands",),
}


def operands(node: n.Expr | n.Stmt) -> Sequence[n.Expr]:
    """The expressions directly in a node; not those in its blocks."""
    found: list[n.Expr] = []
    for field in _OPERAND_FIELDS[type(node)]:
        value = getattr(node, field)
        if type(value) is tuple:
            mixed = type(node) is n.Verbatim
            found += [part for part in value if isinstance(part, n.Expr)] if mixed else value
        elif value is not None:
            found.append(value)
    return found


def with_operands(node: Node, rewrite: Callable[[n.Expr], n.Expr]) -> Node:
    """The node with each operand rewritten; the node itself if none changes."""
    kind: Any = type(node)
    changes: dict[str, Any] = {}
    for field in _OPERAND_FIELDS[kind]:
        old = getattr(node, field)
        if type(old) is tuple:
            new: Any = tuple([rewrite(part) if isinstance(part, n.Expr) else part for part in old])
            if new != old:
                changes[field] = new
        elif old is not None and (new := rewrite(old)) is not old:
            changes[field] = new
    return attrs.evolve(node, **changes) if changes else node


def statements(block: n.Block) -> Iterator[n.Stmt]:
    """Every statement in a block, at any depth, in order."""
    pending = list(reversed(block))
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, n.If):
            pending += reversed(node.then + node.otherwise)
        elif isinstance(node, n.Loop):
            pending += reversed((*filter(None, [node.start]), *node.body, *node.steps))


def calls(node: n.Expr | n.Stmt) -> Iterator[n.Call]:
    """The calls in a node's own expressions, each after those in its arguments."""
    for operand in operands(node):
        yield from calls(operand)
    if isinstance(node, n.Call):
        yield node


def functions(module: n.Module) -> dict[n.Function, n.Block]:
    """The entry function and all that it may call, each before its callers, with its body."""
    if module.bodies:
        return module.bodies
    found: dict[n.Function, n.Block] = {}

    def visit(function: n.Function, *also: n.Expr) -> None:
        nodes: list[n.Expr | n.Stmt] = [*also, *statements(function.body)]
        for node in nodes:
            for call in calls(node):
                if call.function not in found:
                    visit(call.function)
        found[function] = function.body

    visit(module.entry, *filter(None, [module.preamble]))
    return found


def roots(module: n.Module) -> Iterator[n.Expr]:
    """The operands of every statement, among which are all the expressions with an effect."""
    for body in functions(module).values():
        for node in statements(body):
            yield from operands(node)


def variable_of(target: n.Expr) -> n.Var:
    """The variable or the array that an assignment to `target` changes."""
    place = target.value if isinstance(target, n.Swizzle) else target
    var = place.array if isinstance(place, n.Index) else place
    assert isinstance(var, n.Var)
    return var


def is_deeper(node: n.Expr, depth: int) -> bool:
    """Whether an expression is nested more than `depth` deep."""
    level = [node]
    for _ in range(depth):
        level = [operand for each in level for operand in operands(each)]
        if not level:
            return False
    return True


def has_effect(node: n.Expr) -> bool:
    """Whether evaluating the root of a statement's expression changes anything."""
    if isinstance(node, n.Subgroup):
        return bool(node.args)
    return isinstance(node, n.Atomic | n.Verbatim) or (
        isinstance(node, n.Call) and not node.function.pure
    )


def is_safe(node: n.Expr) -> bool:
    """Whether an expression is cheap and harmless to evaluate where its value is not wanted."""
    if isinstance(node, n.Load | n.LoadTexel | n.Call | n.Verbatim):
        return False
    if isinstance(node, n.Index):
        return isinstance(node.index, n.Const)
    return all(map(is_safe, operands(node)))
