"""The IR as text for people to read, with the type of every variable and conversion."""

from collections import Counter
from collections.abc import Iterator

import attrs

from tensel.ir import nodes as n
from tensel.ir import walk

_UNSHOWN = "type interval span wraps then otherwise start steps body rolled".split()


def dump(node: n.Module | n.Stmt | n.Expr) -> str:
    """A module, a statement or an expression. Variables of one name are told apart by `#`."""
    dumper = _Dumper()
    if isinstance(node, n.Module):
        return "\n".join(dumper.module(node))
    return dumper.text(node) if isinstance(node, n.Expr) else "\n".join(dumper.block((node,), ""))


class _Dumper:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._taken: Counter[str] = Counter()

    def module(self, module: n.Module) -> Iterator[str]:
        yield from (f"uniform {self.text(var)}: {var.type}" for var in module.uniforms)
        yield from self.block(module.tables, "")
        for function, body in walk.functions(module).items():
            parameters = ", ".join(f"{self.text(var)}: {var.type}" for var in function.parameters)
            yield f"\nfunction {self.text(function)}({parameters}) -> {function.result}"
            yield from self.block(body, "  ")

    def block(self, block: n.Block, indent: str) -> Iterator[str]:
        for node in block:
            yield indent + self.text(node)
            parts: dict[str, n.Block] = {}
            if isinstance(node, n.If):
                parts = {"then": node.then, "else": node.otherwise}
            elif isinstance(node, n.Loop):
                parts = {"start": (node.start,) if node.start else (), "body": node.body}
                parts["steps"] = node.steps
            for label, inner in parts.items():
                yield from [f"{indent}{label}:"] * bool(inner)
                yield from self.block(inner, indent + "  ")

    def text(self, node: object) -> str:
        match node:
            case n.Var() | n.Function() | n.ResourceVar():
                if node not in self._names:
                    self._taken[node.name] += 1
                    self._names[node] = f"{node.name}#{self._taken[node.name]}".removesuffix("#1")
                return self._names[node]
            case n.Const():
                return f"{node.type}({self.text(node.values)})"
            case n.Binary():
                return f"({self.text(node.left)} {node.op} {self.text(node.right)})"
            case n.Assign():
                return f"{self.text(node.target)} = {self.text(node.value)}"
            case n.Declare():
                head = f"{'var' if node.var.mutable else 'let'} {self.text(node.var)}"
                value = self.text(node.value or node.items)
                return f"{head}: {node.var.declared} = {value}".removesuffix(" = ")
            case n.Expr() | n.Stmt():
                shown = [
                    v for k, v in attrs.asdict(node, recurse=False).items() if k not in _UNSHOWN
                ]
                typed = f"<{node.type}>" if isinstance(node, n.Expr) else ""
                return f"{type(node).__name__}{typed}({self.text(tuple(shown))})"
            case tuple():
                return ", ".join(map(self.text, node))
        return "" if node is None else str(node)
