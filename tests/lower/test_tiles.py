"""What tiles become on each kind of device, and their errors. The kit tests their values."""

import types
from pathlib import Path

import numpy as np
import pytest
from scipy import special
from tests.support import compiled, emit, main, modules, nodes

import tensel as ts
from tensel import ir

DENSE_GELU = ts.Kernel.from_file(Path(__file__).parents[2] / "examples" / "dense_gelu.tsl")
A = "__local tile<half, 16, 32> a;"


def lowered(target, info, storage="dense_buffer"):
    matrix = ts.TensorDescriptor((256, 256), "float16", axes="wc", storage=storage)
    args = dict.fromkeys(("a", "b", "dst"), matrix) | {"bias": ts.TensorDescriptor(256)}
    with modules() as seen:
        ts.Kernel(DENSE_GELU.source).emit(target, args, info=info, grid=(256, 2))
    return seen[-1]


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(
    ("info", "storage", "right", "nbytes"),
    [
        ("cuda-sm90a", "dense_buffer", ir.Panel, 16),
        ("cuda-sm90a", "buffer", ir.Panel, 8),
        ("cuda-sm80", "dense_buffer", ir.Var, 16),
    ],
)
def test_tensor_cores_are_fed_in_the_background(info, storage, right, nbytes):
    module = lowered("cuda", info, storage)
    assert {type(each.right) for each in nodes(module, ir.Multiply)} == {right}
    assert {each.nbytes for each in nodes(module, ir.CopyAsync)} == {nbytes}


@pytest.mark.usefixtures("empty_cache")
def test_a_threads_copies_lie_constants_apart():
    matrix = ts.TensorDescriptor((512, 512), "float16", axes="wc", storage="dense_buffer")
    args = dict.fromkeys(("a", "b", "dst"), matrix) | {"bias": ts.TensorDescriptor(512)}
    with modules() as seen:
        kernel = ts.Kernel(DENSE_GELU.source, specialize=True)
        kernel.emit("cuda", args, info="cuda-sm90a", grid=(512, 4))
    sources = [each.source for each in nodes(seen[-1], ir.CopyAsync)]
    ends = [each.index.right for each in sources if each.resource.name == "b"]
    # In slices: 256 threads take 128 bytes of 32 rows at once, of a tile of 64 rows of 512 bytes.
    apart = {32 * 128 * down + 16 * across for down in range(2) for across in range(4)}
    assert {each.values[0] if isinstance(each, ir.Const) else 0 for each in ends} == apart


@pytest.mark.parametrize(
    ("row", "slice_"),
    [
        ("i + 3", "s + 2"),
        ("i - 3", "s - 2"),
        ("2 * (i + 5) - 20", "6 + s * 1"),
        ("40 - i", "-2 * (s + 1) + 14"),
        ("i + 100 + args.back", "s + 4 + args.back / 25"),
        ("(i + 2147483647) + args.far", "s"),
        ("(i + 4) * 1073741824 + i", "s"),
    ],
)
def test_a_copy_takes_the_place_that_is_written(cuda, row, slice_):
    kernel = ts.Kernel(
        f"""__attribute__((reqd_work_group_size(32, 1, 1))) MAIN_FUNCTION($0) {{
          __local tile<half, 32, 32> a;
          for (int i, s : a) a[i][s] = args.src.Read({row}, 0, {slice_});
          for (int i, s : a) args.dst.Write(a[i][s], i, 0, s);
        }}""",
        specialize=True,
    )
    values = np.random.default_rng(0).normal(size=(40, 48)).astype("e")
    scalars = {name: value for name, value in (("back", -100), ("far", 1 - 2**31)) if name in row}
    src = cuda.tensor(values, axes="wc", storage="dense_buffer")
    dst = cuda.empty((32, 32), "float16", axes="wc")
    kernel.bind({"src": src, "dst": dst, **scalars}, grid=32)()
    i, s = np.mgrid[:32, :8].astype("i")
    names = {"i": i, "s": s, "args": types.SimpleNamespace(**scalars)}
    rows, slices = (eval(each.replace("/", "//"), names) for each in (row, slice_))
    inside = (rows >= 0) & (rows < 40) & (slices >= 0) & (slices < 12)
    expected = values.reshape(40, 12, 4)[rows * inside, slices * inside] * inside[..., None]
    np.testing.assert_array_equal(dst, expected.reshape(32, 32))


@pytest.mark.parametrize(("rows", "columns", "grid"), [(130, 40, (256, 2)), (1160, 264, (512, 10))])
def test_a_users_fused_product(cuda, rows, columns, grid):
    rng, shapes = np.random.default_rng(0), [(rows, 72), (72, columns), columns]
    a, b, bias = (rng.normal(0, 0.3, shape).astype("e") for shape in shapes)
    dst = cuda.empty((rows, columns), "float16", axes="wc")
    args = {
        "a": cuda.tensor(a, axes="wc"),
        "b": cuda.tensor(b, axes="wc"),
        "bias": bias,
        "dst": dst,
    }
    DENSE_GELU.bind(args, grid=grid)()
    sums = a.astype(float) @ b + bias
    np.testing.assert_allclose(dst, sums * special.ndtr(sums), atol=2e-3)


@pytest.mark.parametrize(("condition", "branches"), [("i < args.n", 1), ("i + s < args.n", 4)])
def test_a_row_has_one_branch_for_a_condition_that_its_slices_share(condition, branches):
    body = f"tile<float, 16, 16> t; for (int i, s : t) {{ if ({condition}) v += t[i][s]; }}"
    module = compiled(main(body), args={"n": 3}, group=(1, 1, 1), bounds="unchecked")
    assert len(nodes(module, ir.If)) == 16 * branches


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tile<float, 20, 16> t;", "multiples of 16 up to 1024"),
        ("tile<float, 16, 2048> t;", "multiples of 16 up to 1024"),
        ("tile<int, 16, 16> t;", "holds half or float, not int"),
        ("tile<half, 16, 16> t;", "must be `__local`"),
        ("tile<float, 1024, 1024> t;", "the limit is 1024"),
        ("__local tile<float, 16, 1> t;", "one column cannot be `__local`"),
        (f"{A} tile<float, 16, 32> t = a;", "has no value of its own"),
        (f"{A} tile<float, 16, 32> t = matmul(a, a);", "cannot multiply"),
        (f"{A} tile<float, 32, 32> t = matmul(transpose(a), a);", "only the second tile"),
        (
            f"{A} tile<float, 16, 32> t; t += matmul(a, transpose(a));",
            "is added to a tile<float, 16, 16>",
        ),
        (f"{A} tile<float, 16, 16> t = matmul(tile_rows(a, 1, 16), a);", "got 16 from row 1"),
        (f"{A} for (int i, s : a) a[0][s] = 1;", "cannot use the tile `a` in this way"),
        (f"{A} for (int i, s : a) return;", "cannot return, wait"),
        (f"{A} for (int i, s : a) LOCAL_MEM_BARRIER;", "cannot return, wait"),
        (f"{A} if (LOCAL_ID_0) for (int i, s : a) a[i][s] = 1;", "threads"),
        ("for (int i, s : v) {}", "takes a tile with slices"),
        ("tile<float, 16, 16> t; t = t % 2;", "does not take a tile"),
        ("tile<float, 16, 16> t; tile<float, 32, 16> u = t;", "cannot use"),
    ],
)
def test_errors_are_at_the_users_line(body, message):
    with pytest.raises(ts.CompileError, match=message) as caught:
        emit(main(body), group=(32, 1, 1))
    assert ":4:" in str(caught.value).splitlines()[0]
