"""What only NVIDIA's OpenCL gets. Where that driver is, the kit and the op tests run it too."""

import subprocess

import attrs
import pytest
from tests.conftest import require_tool
from tests.ops.plans import planned
from tests.passes.test_subgroups import NVIDIA

import tensel as ts
from tensel.compile import export
from tensel.ops.plan.attention import attention
from tensel.ops.plan.conv.layers import conv2d
from tensel.ops.plan.matmul import matmul

AMPERE = attrs.evolve(
    NVIDIA,
    matrix_threads=(32,),
    max_local_bytes=48 << 10,
    max_group_threads=1024,
    max_group_size=(1024, 1024, 64),
)
IMAGES = (2, 30, 30, 32), (48, 3, 3, 32), None


@pytest.mark.parametrize(
    ("op", "shapes", "dtype", "parameters", "instruction"),
    [
        (matmul, [(300, 128), (128, 200)], "float16", (), "m16n8k16"),
        (conv2d, IMAGES, "float16", ((1, 1, 1),), "m16n8k16"),
        (conv2d, IMAGES, "float32", ((1, 1, 1), None, 1, ts.Precision.TF32), "m16n8k8"),
        (attention, [(2, 200, 64)] * 3 + [None], "float16", (None,), "m16n8k16"),
    ],
)
def test_clang_takes_tiles_on_tensor_cores(op, shapes, dtype, parameters, instruction):
    operands = [s and ts.TensorDescriptor(s, dtype, storage="dense_buffer") for s in shapes]
    (step, *_) = planned(op, AMPERE, operands, *parameters).steps
    source = export.emit(step.kernel, "opencl", step.args, AMPERE, step.grid, step.group).source
    options = "-x cl -cl-no-stdinc -Xclang -finclude-default-header -fasm -O2 -S -o- -".split()
    options += "-target nvptx64-nvidia-nvcl -march=sm_80".split()
    done = subprocess.run(
        [require_tool("clang"), *options], input=source, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for each in f"mma.sync.aligned.{instruction}", "ldmatrix", "cp.async":
        assert each in done.stdout
