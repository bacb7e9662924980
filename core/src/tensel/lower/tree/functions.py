"""Lowers the top level of a source: constants and functions."""

import functools
import graphlib

from tensel import ir
from tensel.lang import syntax as ast
from tensel.lang.parser import UNORDERED_SUMS
from tensel.lang.tokens import MAX_NESTING, MAX_SOURCE
from tensel.lower.context import Context, Frame
from tensel.lower.tree import atomics, debugging, forms, threads, tile_forms
from tensel.lower.tree.declarations import Declarations
from tensel.lower.tree.expansion import expand
from tensel.lower.tree.expressions import Expressions
from tensel.lower.tree.statements import Statements

_FORMS = forms.FORMS | threads.FORMS | atomics.FORMS | debugging.FORMS


class Functions:
    """Makes the IR functions of a kernel, with one lowerer for each kind of node in them."""

    def __init__(self, context: Context) -> None:
        self.context, self.build = context, context.build
        self.values = Expressions(context)
        self.calls = self.values.calls
        self.declarations = Declarations(self.values)
        self._statements = Statements(self.declarations)
        known = _FORMS | tile_forms.FORMS if context.definition.unit.tiles else _FORMS
        self.calls.forms = {
            name: functools.partial(form, self.values) for name, form in known.items()
        }

    def constant(self, node: ast.Statement) -> None:
        """Lower a declaration at the top level."""
        with self.build.block() as statements:
            self._statements.statement(node)
        if isinstance(node, ast.Declaration) and (statements or node.local or node.type.pointer):
            raise node.span.error(
                f"`{node.symbol.name}` is outside any function, so it must be a constant",
                "declare it inside MAIN_FUNCTION, or fix the scalars it uses with constants={...}",
            )

    def body(self, node: ast.BlockStmt) -> None:
        """Lower a function's statements, after whatever they need declared first."""
        with self.build.block() as statements:
            self.context.frame.top = self.build.depth
            self._statements.statement(node)
        self.build.extend(self.context.frame.prologue + statements)

    def helper(self, node: ast.FunctionDecl) -> None:
        """Take in a helper, after its own callees.

        The IR passes only scalars and vectors, so any other helper is expanded at each call.
        """
        result = self.calls.type(node.result)
        if result is not ir.VOID and not has_return(node.body):
            raise node.span.error(f"`{node.name}` never returns its {result}")
        self.calls.inlined[node.name] = node.size + self.calls.tokens_called(node.calls)
        types = [result, *map(self.declarations.type_of, node.parameters)]
        points = node.result.pointer or any(each.symbol.is_pointer for each in node.parameters)
        if points or not all(isinstance(each, ir.Type) for each in types):
            self.calls.expanded[node.name] = functools.partial(
                expand, self.declarations, self._statements, node
            )
        else:
            self.function(node)

    def function(self, node: ast.FunctionDecl) -> ir.Function:
        """Lower a helper of scalars and vectors."""
        build, outer, type = self.build, self.context.frame, self.calls.simple_type
        frame = Frame("helper", outer.unit, outer.bounds, outer.names, type(node.result))
        frame.parameters += [ir.Var(type(p.type), p.symbol.name) for p in node.parameters]
        ordered = UNORDERED_SUMS not in outer.unit.attributes
        with (
            self.context.inside(frame),
            build.function(node.name, frame.parameters, frame.result, ordered=ordered) as made,
        ):
            for declaration, var in zip(node.parameters, frame.parameters, strict=True):
                if declaration.const:
                    self.values.references.read_only.add(declaration.symbol)
                self.take(declaration.symbol, var)
            self.body(node.body)
            if frame.result is not ir.VOID:
                build.emit(ir.Return(build.const(frame.result, 0)))
        self.calls.helpers[node.name] = made[0], tuple(frame.captures)
        # A batch that every function can see holds for the rest of the source.
        outer.batches |= {
            tensor: batch
            for tensor, batch in frame.batches.items()
            if isinstance(batch, ir.Const) or batch in outer.names.values()
        }
        return made[0]

    def take(self, symbol: ast.Symbol, parameter: ir.Var) -> None:
        """Bind a parameter."""
        bindings = self.values.references.bindings
        if self.declarations.is_assigned(symbol):
            bindings[symbol] = self.values.variables.single(symbol.name, parameter, mutable=True)
        else:
            bindings[symbol] = parameter
            self.context.frame.steady.add(parameter)


def has_return(node: ast.Statement | None) -> bool:
    """Whether a statement is a `return`, or holds one."""
    match node:
        case ast.BlockStmt():
            return any(map(has_return, node.body))
        case ast.IfStmt():
            return has_return(node.otherwise) or any(has_return(body) for _, body in node.branches)
        case ast.LoopStmt():
            return has_return(node.body)
        case ast.SwitchStmt():
            return any(has_return(each) for section in node.sections for each in section.body)
    return isinstance(node, ast.ReturnStmt)


def helpers_in_order(unit: ast.Unit) -> list[ast.FunctionDecl]:
    """A source's helpers, each after those that it calls.

    Drivers inline every call, so a source is also refused if that would pass the limits.
    """
    functions = unit.helpers | {"": unit.main}
    callees = {
        name: [c.name for c in f.calls if c.name in functions] for name, f in functions.items()
    }
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as cycle:
        name = cycle.args[1][0]
        raise functions[name].span.error(
            f"`{name}` calls itself; recursion is not supported"
        ) from None
    size: dict[str, int] = {}
    depth: dict[str, int] = {}
    for name in order:
        size[name] = functions[name].size + sum(size[callee] for callee in callees[name])
        depth[name] = max((depth[callee] + 1 for callee in callees[name]), default=0)
        if depth[name] > MAX_NESTING:
            raise functions[name].span.error(f"calls are nested more than {MAX_NESTING} deep")
        if size[name] > MAX_SOURCE:
            raise functions[name].span.error(
                f"with its calls inlined, this is beyond the limit of {MAX_SOURCE} tokens"
            )
    return [functions[name] for name in order if name]
