"""Parses statements, functions and whole sources."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensel.errors import CompileError
from tensel.lang import syntax as ast
from tensel.lang.declaration_parser import DeclarationParser
from tensel.lang.includes import Includes
from tensel.lang.names import resolve
from tensel.lang.preprocessor import preprocess
from tensel.lang.source import Source
from tensel.lang.tokens import Token

GROUP_SIZE, SUBGROUP_SIZE = "reqd_work_group_size", "reqd_sub_group_size"
TILE_STAGES, REGISTERS, UNORDERED_SUMS = "tile_stages", "registers", "unordered_sums"
_ATTRIBUTES = {GROUP_SIZE: 3, SUBGROUP_SIZE: 1, TILE_STAGES: 1, REGISTERS: 1, UNORDERED_SUMS: 0}
"""Each attribute's count of arguments."""

_LABELS = ("case", "default")

FRAGMENT_NAMES = ("in_value", "out_value")


def parse_kernel(source: Source, includes: Includes | None = None) -> ast.Unit:
    """A source with a `MAIN_FUNCTION`."""
    with within_stack(source):
        return _Parser(source, includes or Includes()).kernel()


def parse_fragment(source: Source) -> ast.Unit:
    """Elementwise code: the body of a function whose parameters are `FRAGMENT_NAMES`."""
    with within_stack(source):
        return _Parser(source, Includes()).fragment()


@contextmanager
def within_stack(source: Source) -> Iterator[None]:
    """Nesting within the limit can still exhaust a stack that the caller has mostly used."""
    try:
        yield
    except RecursionError:
        message = f"{source.name}: nesting is too deep for Python's stack; name some subexpressions"
        raise CompileError(message, source.name) from None


class _Parser(DeclarationParser):
    def __init__(self, source: Source, includes: Includes) -> None:
        super().__init__(preprocess(source, includes))
        self._source = source
        self._top: list[ast.Node] = []
        self._attributes: dict[str, tuple[ast.Expression, ...]] = {}

    def kernel(self) -> ast.Unit:
        main = None
        while self.token.kind != "end":
            if self.accept(";") or self._attribute():
                continue
            if self.token.text == "MAIN_FUNCTION":
                self._top.append(main := self._main())
                continue
            qualifiers, type = self.specifiers(self._top.append)
            starred = self.token.text == "*"
            if "typedef" in qualifiers:
                self._top += self.declarators(qualifiers, type)
            elif self.peek(1 + starred).text != "(":
                self._top += self.declarators(qualifiers | {"const"}, type)
            elif helper := self._helper(self.starred(type, qualifiers)):
                self._top.append(helper)
        if main is None:
            raise self.token.span.error(
                "the kernel has no MAIN_FUNCTION", "write its body as MAIN_FUNCTION($0) { ... }"
            )
        return resolve(self._source, self._top, main, self._attributes)

    def fragment(self) -> ast.Unit:
        span = self.token.span
        void = ast.TypeName(span, "void")
        parameters = tuple(ast.Declaration(span, ast.Symbol(n), void) for n in FRAGMENT_NAMES)
        body = ast.BlockStmt(span, self._statements_until(""))
        main = ast.FunctionDecl(span, "step", void, parameters, body, self.at)
        return resolve(self._source, [main], main)

    def _attribute(self) -> bool:
        if not self.accept("__attribute__"):
            return False
        self.expect("(")
        self.expect("(")
        while self.peek(-1).text == "(" or self.accept(","):
            if (name := self.token.text.removeprefix("intel_")) not in _ATTRIBUTES:
                raise self.unexpected(" or ".join(f"`{each}`" for each in _ATTRIBUTES))
            self.advance()
            sizes = []
            for before in "(,,"[: _ATTRIBUTES[name]]:
                self.expect(before)
                sizes.append(self.assignment())
            if sizes:
                self.expect(")")
            self._attributes[name] = tuple(sizes)
            self._top += sizes
        _, _ = self.expect(")"), self.expect(")")
        return True

    def _main(self) -> ast.FunctionDecl:
        name, _ = self.advance(), self.expect("(")
        self.accept("$0")
        self.expect(")")
        while self._attribute():
            pass
        with self.scope():
            return self._function(name, ast.TypeName(name.span, "void"), [])

    def _helper(self, result: ast.TypeName) -> ast.FunctionDecl | None:
        """A helper function; None for a prototype, which is not needed."""
        name, _ = self.identifier("a function's name"), self.expect("(")
        parameters: list[ast.Declaration] = []
        if self.peek(1).text == ")":
            self.accept("void")
        with self.scope():
            while not self.accept(")"):
                if parameters:
                    self.expect(",")
                parameters.append(self.parameter(f"unnamed {len(parameters)}"))
            return None if self.accept(";") else self._function(name, result, parameters)

    def _function(
        self, name: Token, result: ast.TypeName, parameters: list[ast.Declaration]
    ) -> ast.FunctionDecl:
        span, start = name.span, self.at
        body = ast.BlockStmt(self.expect("{").span, self._statements_until("}"))
        return ast.FunctionDecl(span, name.text, result, tuple(parameters), body, self.at - start)

    def _statements_until(self, closing: str) -> tuple[ast.Statement, ...]:
        body: list[ast.Statement] = []
        while not self.accept(closing):
            if self.token.kind == "end":
                raise self.unexpected("`}`")
            body += self._statement()
        return tuple(body)

    def _block(self) -> ast.BlockStmt:
        """The body of a branch or a loop, with or without braces, in a scope of its own."""
        span = self.token.span
        self.descend()
        with self.scope():
            body = self._statements_until("}") if self.accept("{") else tuple(self._statement())
        self.depth -= 1
        return ast.BlockStmt(span, body)

    def _statement(self) -> list[ast.Statement]:
        unroll = False
        while self.token.kind == "unroll":
            unroll = bool(self.advance())
        match self.token.text:
            case "{":
                return [self._block()]
            case "if":
                return [self._if()]
            case "for" | "while" | "do":
                with self.scope():
                    return [self._slice_loop() if self._at_slice_loop() else self._loop(unroll)]
            case "switch":
                return [self._switch()]
            case "break" | "continue":
                keyword, _ = self.advance(), self.expect(";")
                return [ast.JumpStmt(keyword.span, keyword.text)]
            case "return":
                span = self.advance().span
                return [ast.ReturnStmt(span, self._clause(";"))]
        return self._simple_statement()

    def _simple_statement(self) -> list[ast.Statement]:
        if self.at_declaration():
            found: list[ast.Statement] = []
            qualifiers, type = self.specifiers(found.append)
            return found + self.declarators(qualifiers, type)
        value = self._clause(";")
        return [ast.Effect(value.span, value)] if value else []

    def _clause(self, closing: str) -> ast.Expression | None:
        value = None if self.token.text == closing else self.expression()
        self.expect(closing)
        return value

    def _condition(self) -> ast.Expression:
        _, value, _ = self.expect("("), self.expression(), self.expect(")")
        return value

    def _if(self) -> ast.IfStmt:
        span = self.advance().span
        branches = [(self._condition(), self._block())]
        while self.accept("else"):
            if not self.accept("if"):
                return ast.IfStmt(span, tuple(branches), self._block())
            branches.append((self._condition(), self._block()))
        return ast.IfStmt(span, tuple(branches), None)

    def _switch(self) -> ast.SwitchStmt:
        span, value, _ = self.advance().span, self._condition(), self.expect("{")
        sections = []
        self.descend()
        while not self.accept("}"):
            first, body = self.token, []
            labels: list[ast.Expression | None] = []
            while self.token.text in _LABELS:
                labels.append(self.assignment() if self.advance().text == "case" else None)
                self.expect(":")
            if not labels:
                raise self.unexpected("`case`, `default` or `}`")
            with self.scope():
                while self.token.text not in (*_LABELS, "}", ""):
                    body += self._statement()
            sections.append(ast.Section(first.span, tuple(labels), tuple(body)))
        self.depth -= 1
        return ast.SwitchStmt(span, value, tuple(sections))

    def _at_slice_loop(self) -> bool:
        return self.token.text == "for" and (self.peek(4).text, self.peek(6).text) == (",", ":")

    def _slice_loop(self) -> ast.SliceLoop:
        span, _, kind = self.advance().span, self.expect("("), self.expect("int")
        counters = []
        for after in ",:":
            name, _ = self.identifier("a variable's name"), self.expect(after)
            self.name_type(name.text, None)
            type = ast.TypeName(kind.span, kind.text)
            counters.append(ast.Declaration(name.span, ast.Symbol(name.text), type, const=True))
        tile, _ = self.identifier("a tile's name"), self.expect(")")
        row, slice_ = counters
        return ast.SliceLoop(span, ast.Name(tile.span, tile.text), row, slice_, self._block())

    def _loop(self, unroll: bool) -> ast.LoopStmt:
        first, keyword = self.at, self.advance()
        start: list[ast.Statement] = []
        condition = step = None
        if keyword.text == "for":
            self.expect("(")
            start, condition, step = self._simple_statement(), self._clause(";"), self._clause(")")
        elif keyword.text == "while":
            condition = self._condition()
        body = self._block()
        if tests_last := keyword.text == "do":
            _, condition, _ = self.expect("while"), self._condition(), self.expect(";")
        span, size = keyword.span, self.at - first
        return ast.LoopStmt(span, tuple(start), condition, step, body, tests_last, unroll, size)
