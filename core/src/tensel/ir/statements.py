"""The half of the builder that collects statements."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tensel.errors import CompileError
from tensel.ir import nodes as n
from tensel.ir import walk
from tensel.ir.intervals import interval
from tensel.ir.traits import Traits
from tensel.ir.types import VOID, Type
from tensel.lang.source import Span

_DEEPEST = 16


class StatementBuilder:
    """Appends statements to the block under construction.

    Attributes:
        traits: What the target can say.
        span: The source that is being lowered, which statements and errors point at.
        depth: How many blocks are under construction.
        declared: The value of each variable that `declare` has made.
    """

    def __init__(self, traits: Traits, span: Span) -> None:
        self.traits = traits
        self.span = span
        self._block: list[n.Stmt] = []
        self._effects = 0
        self.depth = 0
        self.declared: dict[n.Expr, n.Expr] = {}

    def error(self, message: str, hint: str = "") -> CompileError:
        """The error to raise for a fault in the source that is being lowered."""
        return self.span.error(message, hint)

    def emit(self, statement: n.Stmt) -> None:
        """Append a statement, unless nothing can reach it."""
        if not (self._block and isinstance(self._block[-1], n.Return | n.Jump)):
            self._block.append(statement)

    def extend(self, statements: Iterable[n.Stmt]) -> None:
        """Append statements that were collected in a `block`."""
        for statement in statements:
            self.emit(statement)

    def effect(self, statement: n.Stmt) -> None:
        """Append a statement that changes more than the function's own variables."""
        self._effects += 1
        self.emit(statement)

    @contextmanager
    def block(self) -> Iterator[list[n.Stmt]]:
        """Collect the statements made inside in a list of their own."""
        outer, self._block = self._block, []
        self.depth += 1
        try:
            yield self._block
        finally:
            self._block = outer
            self.depth -= 1

    def branch(self, condition: n.Expr, then: list[n.Stmt], otherwise: list[n.Stmt]) -> None:
        """Append an `if`, or the side that a constant condition picks."""
        if isinstance(condition, n.Const):
            self.extend(then if condition.values[0] else otherwise)
        elif then or otherwise:
            self.emit(n.If(condition, tuple(then), tuple(otherwise), span=self.span))

    @contextmanager
    def when(self, condition: n.Expr) -> Iterator[None]:
        """The statements made inside run only if a bool holds."""
        with self.block() as then:
            yield
        self.branch(condition, then, [])

    def declare(self, name: str, value: n.Expr, below: tuple[n.Expr, ...] = ()) -> n.Var:
        """A variable that is never assigned, and so keeps all that is known of `value`."""
        known = None if value.type.is_float else interval(value)
        below += value.below if isinstance(value, n.Var) else ()
        var = n.Var(value.type, name, below=below, interval=known)
        self.declared[var] = value
        self.emit(n.Declare(var, value, span=self.span))
        return var

    def let(self, value: n.Expr, name: str = "t") -> n.Expr:
        """`value` in a form that can be used many times, and is computed once."""
        if isinstance(value, n.Const | n.Var):
            return value
        if isinstance(value, n.Swizzle) and isinstance(value.value, n.Var):
            return value
        return self.declare(name, value)

    def shallow(self, value: n.Expr) -> n.Expr:
        """`value`, in a variable if it is nested deeply: compilers recurse over expressions."""
        return self.let(value) if walk.is_deeper(value, _DEEPEST) else value

    def variable(self, value: n.Expr, name: str = "t") -> n.Var:
        """A variable that may be assigned, starting as `value`."""
        var = n.Var(value.type, name, mutable=True)
        self.emit(n.Declare(var, value, span=self.span))
        return var

    def assign(self, target: n.Expr, value: n.Expr) -> None:
        """Store a value of the target's own type."""
        statement = n.Assign(target, value, span=self.span)
        shared = walk.variable_of(target).space is n.Space.GROUP
        (self.effect if shared else self.emit)(statement)

    def sequence(self, value: n.Expr, name: str = "t") -> n.Expr:
        """Give a call or an atomic that has an effect a statement of its own, here."""
        if not walk.has_effect(value):
            return value
        self._effects += 1
        if value.type is not VOID:
            return self.declare(name, value)
        self.emit(n.Evaluate(value, span=self.span))
        return value

    @contextmanager
    def function(
        self, name: str, parameters: list[n.Var], result: Type, *, ordered: bool = True
    ) -> Iterator[list[n.Function]]:
        """Collect a function; afterwards, the list that this gives holds it."""
        outer, self._effects = self._effects, 0
        made: list[n.Function] = []
        try:
            with self.block() as body:
                yield made
            pure = not self._effects
            made.append(n.Function(name, tuple(parameters), result, tuple(body), pure, ordered))
        finally:
            self._effects = outer
