"""`matmul`: products of matrices and vectors, in batches that broadcast."""

import math

from tensel.errors import ArgumentError, LimitError
from tensel.lower.options import Precision
from tensel.model import DType, Storage
from tensel.ops.plan import estimates, tiling
from tensel.ops.plan.binary import binary, promoted
from tensel.ops.plan.conv.layers import linear
from tensel.ops.plan.descriptors import float_dtype, result_like
from tensel.ops.plan.kernels import load
from tensel.ops.plan.matrices import as_matrices, common_batch, transposed
from tensel.ops.plan.planner import Planner, Value
from tensel.ops.plan.pointwise import through_dense
from tensel.ops.plan.reductions import reduce
from tensel.ops.plan.unary import as_dtype

_ROWS = 4
_LEAST_SIDE = 8
"""Of a product on tiles, which would otherwise be mostly padding."""


def matmul(
    p: Planner,
    a: Value,
    b: Value,
    precision: Precision = Precision.F32,
    variant: tiling.Tiling | None = None,
) -> Value:
    """`a @ b`. A vector is one row on the left and one column on the right, and that axis goes."""
    if not a.shape or not b.shape:
        raise ArgumentError(f"`matmul` needs an axis on each side, got {a.shape} and {b.shape}")
    batch, allowed = common_batch(a, b), tiling.precision_for(precision, a.dtype, b.dtype)
    if a.shape[-1] != (inner := b.shape[-2:][0]):
        raise ArgumentError(f"shapes {a.shape} and {b.shape} not aligned: {a.shape[-1]} != {inner}")
    dtype = promoted(a.dtype, b.dtype)
    dtype = float_dtype(dtype) if dtype.is_float else dtype
    if dtype is DType.BOOL:
        raise ArgumentError("`matmul` does not take two bool operands; cast one")
    row, column = len(a.shape) == 1, len(b.shape) == 1
    rows, columns = 1 if row else a.shape[-2], 1 if column else b.shape[-1]
    on_gpu = p.info.kind == "gpu" and not p.info.max_loop_iterations
    in_tiles = bool(variant) or (on_gpu and dtype.is_float and min(rows, columns) >= _LEAST_SIDE)
    as_it_lies = in_tiles and allowed is Precision.F32_F16 and bool(p.info.matrix_threads)
    as_it_lies &= len(a.shape) == 2 and not (p.then and a.axes.endswith("c"))
    as_it_lies &= a.descriptor.storage is b.descriptor.storage is Storage.DENSE_BUFFER
    if len(b.shape) == 2 and dtype is float_dtype(a.dtype) and not (as_it_lies or variant):
        return linear(p, a, b, None, None, "cb", precision)
    result = result_like(a.descriptor, p.info, (*batch, *a.shape[-2:-1], *b.shape[1:][-1:]), dtype)
    if row and column and dtype.is_float:
        products = p.temporary(a.descriptor.in_storage(Storage.DENSE_BUFFER, "float32"))
        binary(p.within(products), a, b, "mul")
        return reduce(p.within(p.output(result), p.then), products, "sum", None, False)
    if not dtype.is_float:
        a, b = as_dtype(p, a, dtype), as_dtype(p, b, dtype)
    left = as_matrices(p, a, (*batch, rows, inner), row=row)
    right = as_matrices(p, b, (*batch, inner, columns), column=column)

    def write(sums: Value) -> Value:
        dst = as_matrices(p, sums, (*batch, rows, columns), row=row, column=column)
        if in_tiles:
            return _in_tiles(p, left, right, dst, allowed, variant)
        return _by_rows(p, left, right, dst, integer=not dtype.is_float)

    return through_dense(p, result, write)


def _in_tiles(
    p: Planner, a: Value, b: Value, dst: Value, precision: Precision, given: tiling.Tiling | None
) -> Value:
    *batch, rows, columns = dst.shape
    # Plain arithmetic would widen each half many times over.
    precision = precision if p.info.matrix_threads else Precision.F32
    product = estimates.Product(math.prod(batch), rows, columns, a.shape[-1], precision, p.info)
    down, along = b.descriptor.byte_strides[-2:]
    b = transposed(b) if (flipped := abs(down) < abs(along)) else b
    key = f"matmul {a.descriptor.fingerprint} {b.descriptor.fingerprint} {flipped} {precision}"
    given = estimates.for_any_rows(product) if p.general else given
    chosen = given or p.choose(key, estimates.likeliest(product))
    specialized = product.is_worth_a_compile and not p.general
    kernel = load(
        "matmul_tiles",
        specialize=specialized,
        precision=precision,
        transposed=flipped,
        **chosen.constants,
        **product.bands(chosen) if specialized else {},
    )
    grid = chosen.grid(rows, columns, product.batch)
    return p.launch(kernel, a, dst, grid=grid, group=chosen.group, other=b)


def _by_rows(p: Planner, a: Value, b: Value, dst: Value, *, integer: bool) -> Value:
    # A step takes four terms, and a turn of the inner loop for each row.
    most = (p.info.max_loop_iterations or 1 << 32) // (_ROWS + 2) * 4
    if a.shape[-1] > most:
        raise LimitError(
            f"each output is a sum of {a.shape[-1]} products; {p.info.name} ends loops after "
            f"{p.info.max_loop_iterations} iterations, so the limit is {most}"
        )
    return p.launch(load("matmul", tile=(_ROWS, 1), run=_ROWS, integer=integer), a, dst, other=b)
