"""NVIDIA's matrix units in inline PTX, which CUDA C++ and NVIDIA's OpenCL C both take."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from tensel import ir
from tensel.emit.expressions import unknown
from tensel.emit.printer import Printer
from tensel.model import DeviceInfo

_WARP_GROUP = 128
_LANES = "xyzw"
_TYPES = {ir.Factor.HALF: "k16.{}f32.f16.f16", ir.Factor.TF32: "k8.{}f32.tf32.tf32"}
_SWIZZLES = {128: 1, 64: 2, 32: 3}
_ORDERS = {
    ir.Order.COMMIT_COPIES: "cp.async.commit_group;",
    ir.Order.AWAIT_COPIES: "cp.async.wait_group {};",
    ir.Order.BEGIN_PRODUCTS: "wgmma.fence.sync.aligned;",
    ir.Order.COMMIT_PRODUCTS: "wgmma.commit_group.sync.aligned;",
    ir.Order.AWAIT_PRODUCTS: "wgmma.wait_group.sync.aligned {};",
}


@attrs.frozen
class Ptx:
    """Spells the nodes of `ir.units`, each as a call of a function with one instruction.

    Attributes:
        function: What stands before a function's result.
        wide: The type of 64 bits with no sign.
        shared_address: The 32-bit address of an element of a group array, which is `{}`.
        global_space: What stands before a pointer into a buffer.
    """

    NAMES: ClassVar[str] = (
        r"copy_async\d+ | load_blocks(_t)? | multiply_(half|tf32)\w* | describe_panel | pin_\w+4"
    )
    """A pattern for those of the functions here, which a printer must reserve."""

    printer: Printer
    function: str
    wide: str
    shared_address: str
    global_space: str = ""

    @staticmethod
    def matrix_unit(info: DeviceInfo) -> ir.MatrixUnit | None:
        """Tensor cores from compute capability 8.0 on, with `wgmma` if warp groups can use them."""
        if not info.matrix_threads:
            return None
        return ir.MatrixUnit(
            factors=frozenset(ir.Factor),
            row_bits=(2, 3, 4),
            column_bits=(0, 1),
            local_bytes=info.max_local_bytes,
            streams=True,
            panel_threads=_WARP_GROUP * (_WARP_GROUP in info.matrix_threads),
        )

    def spell(self, node: ir.Expr | ir.Stmt) -> str:
        """An expression, or a statement without its semicolon."""
        self.printer.type_name(ir.UINT)
        match node:
            case ir.CopyAsync():
                return self._copy(node)
            case ir.LoadBlocks():
                return self._load(node)
            case ir.Panel():
                return self._describe(node)
            case ir.Multiply():
                return (
                    self._by_panels(node) if type(node.right) is ir.Panel else self._by_blocks(node)
                )
            case ir.Sequencing():
                return self._ordering(node)
        return unknown(node)

    def _address(self, element: ir.Index) -> str:
        array = self.shared_address.format(self.printer.names[element.array])
        return f"{array} + {element.type.nbytes} * {self.printer.operand(element.index)}"

    def _call(self, signature: str, body: Sequence[str], *arguments: str) -> str:
        lines = "".join(f"  {line}\n" for line in body)
        self.printer.require(f"{self.function}{signature} {{\n{lines}}}")
        return f"{signature.partition('(')[0].split()[-1]}({', '.join(arguments)})"

    def _copy(self, node: ir.CopyAsync) -> str:
        size, space, source = node.nbytes, self.global_space, node.source
        # Only a copy of 16 bytes can go past the first cache.
        instruction = (
            f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [%0], [%1], {size}, %2;"
        )
        inputs = ['"r"(to)', f'"l"(({self.wide})from)', f'"r"(counts ? {size} : 0)']
        slice_ = f"float{node.target.type.nbytes // 4}"
        first = f"({space}const {slice_}*){self.printer.names[source.resource]}"
        # A constant is added to the pointer, where it can become part of the instruction.
        match source.index:
            case ir.Binary(op="+", left=rest, right=ir.Const() as constant, wraps=False):
                terms = [rest, constant]
            case whole:
                terms = [whole]
        return self._call(
            f"void copy_async{size}(uint to, {space}const void* from, bool counts)",
            [_assembly(instruction, [], inputs)],
            self._address(node.target),
            " + ".join([first, *map(self.printer.operand, terms)]),
            self.printer.expr(node.condition),
        )

    def _load(self, node: ir.LoadBlocks) -> str:
        form = f"m8n8.x4{'.trans' * node.transposed}.shared.b16"
        instruction = f"ldmatrix.sync.aligned.{form} {_registers(0, 4)}, [%4];"
        outputs = [f'"=r"({lane})' for lane in _LANES]
        return self._call(
            f"uint4 load_blocks{'_t' * node.transposed}(uint from)",
            [
                "uint x, y, z, w;",
                _assembly(instruction, outputs, ['"r"(from)']),
                f"return {self.printer.vector(node.type, 'x, y, z, w')};",
            ],
            self._address(node.start),
        )

    def _sums(self, node: ir.Multiply) -> tuple[str, list[list[str]], list[str]]:
        """Parameters for the cells, the operands for each 8 columns, and the arguments."""
        count = len(node.sums) // 2
        parameters = ", ".join(f"float4* {row}{at}" for row in "ul" for at in range(count))
        columns = [
            [f'"+f"((*{row}{at}).{lane})' for row in "ul" for lane in pair]
            for at in range(count)
            for pair in ("xy", "zw")
        ]
        return parameters, columns, [f"&{self.printer.expr(each)}" for each in node.sums]

    def _by_blocks(self, node: ir.Multiply) -> str:
        parameters, columns, sums = self._sums(node)
        form = f"m16n8{_TYPES[node.factor].format('row.col.')}.f32"
        operands = _registers(0, 4), _registers(4, 4), _registers(8, 2), _registers(0, 4)
        instruction = f"mma.sync.aligned.{form} {', '.join(operands)};"
        body = [
            _assembly(
                instruction, outputs, [*_words("a", _LANES), *_words("b", pair)], memory=False
            )
            for outputs, pair in zip(columns, ("xy", "zw"), strict=True)
        ]
        signature = f"void multiply_{node.factor}({parameters}, uint4 a, uint4 b)"
        return self._call(signature, body, *sums, self.printer.exprs([node.left, node.right]))

    def _describe(self, node: ir.Panel) -> str:
        """The descriptor's fields count 16 bytes. Its second is unused along the rows."""
        beside = node.stride // 16 if node.transposed else 1
        high = _SWIZZLES[node.pitch] << 30 | 8 * node.pitch // 16
        return self._call(
            f"{self.wide} describe_panel(uint start, uint beside, uint high)",
            [f"return ({self.wide})high << 32 | beside << 16 | start >> 4;"],
            self._address(node.start),
            f"{beside}u",
            f"{high:#x}u",
        )

    def _by_panels(self, node: ir.Multiply) -> str:
        assert isinstance(node.right, ir.Panel)
        parameters, columns, sums = self._sums(node)
        count, in_memory, transposed = (
            4 * len(columns),
            type(node.left) is ir.Panel,
            node.right.transposed,
        )
        left = ['"l"(a)'] if in_memory else _words("a", _LANES)
        operands = [
            _registers(0, count),
            f"%{count}" if in_memory else _registers(count, 4),
            f"%{count + len(left)}",
            f"{node.adds:d}, 1, 1",
        ]
        if node.factor is ir.Factor.HALF:
            operands += ["0"] * in_memory + [f"{transposed:d}"]
        form = f"m64n{2 * count}{_TYPES[node.factor].format('')}"
        instruction = f"wgmma.mma_async.sync.aligned.{form} {', '.join(operands)};"
        outputs = [each for column in columns for each in column]
        marks = "_r" * (not in_memory) + "_t" * transposed + "_anew" * (not node.adds)
        return self._call(
            f"void multiply_{node.factor}_{2 * count}{marks}"
            f"({parameters}, {self.wide if in_memory else 'uint4'} a, {self.wide} b)",
            [_assembly(instruction, outputs, [*left, '"l"(b)'])],
            *sums,
            self.printer.exprs([node.left, node.right]),
        )

    def _ordering(self, node: ir.Sequencing) -> str:
        instruction = _ORDERS[node.step].format(node.pending)
        if node.step is ir.Order.AWAIT_COPIES and _WARP_GROUP in self.printer.info.matrix_threads:
            instruction += " fence.proxy.async.shared::cta;"
        statements = [self._pin(each) for each in node.operands]
        at = len(statements) if node.step is ir.Order.BEGIN_PRODUCTS else 0
        statements.insert(at, _assembly(instruction, [], []).removesuffix(";"))
        return "; ".join(statements)

    def _pin(self, var: ir.Var) -> str:
        """Keeps the compiler from moving a variable's uses past the assembly beside it."""
        letter = "f" if var.type.is_float else "r"
        outputs = [f'"+{letter}"((*v).{lane})' for lane in _LANES]
        signature = f"void pin_{var.type}({var.type}* v)"
        return self._call(signature, [_assembly("", outputs, [])], f"&{self.printer.expr(var)}")


def _registers(first: int, count: int) -> str:
    return f"{{{', '.join(f'%{first + at}' for at in range(count))}}}"


def _words(name: str, lanes: str) -> list[str]:
    return [f'"r"({name}.{lane})' for lane in lanes]


def _assembly(
    instruction: str, outputs: Sequence[str], inputs: Sequence[str], *, memory: bool = True
) -> str:
    parts = [f'"{instruction}"', ", ".join(outputs), ", ".join(inputs), *['"memory"'] * memory]
    return f"asm volatile({' : '.join(parts)});".replace("  ", " ")
