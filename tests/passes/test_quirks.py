"""What is done for one maker's driver must keep a kernel's meaning on the others."""

import numpy as np
import pytest
from tests.conformance.test_differential import run_kernel
from tests.conftest import BACKENDS, described_as, open_device

import tensel as ts
from tensel.model import Quirk
from tensel.testing import Conformance


def as_for_nvidia(spec):
    return described_as(spec, quirks=open_device(spec).info.quirks | {Quirk.MISFOLDS_INTEGERS})


@pytest.mark.parametrize("spec", BACKENDS)
def test_integers_that_are_kept_apart(spec):
    with as_for_nvidia(spec) as dev:
        Conformance().test_integer_operations_that_a_driver_may_fold(dev)
        Conformance().test_reading_backwards_from_a_constant(dev, "texture_array")
        Conformance().test_break_skips_the_steps_and_continue_takes_them(dev)
        run_kernel(dev, 13)


def test_native_source_calls_its_selectors_all_the_same():
    source = "MAIN_FUNCTION($0) { args.dst.Write(args.src.Read(1, 0, 0), X_COORD, 0, 0); }"
    with as_for_nvidia("opencl") as dev:
        src = dev.tensor(np.arange(8.0).reshape(1, 2, 4), storage="texture_2d")
        result = ts.Kernel.native("opencl", source)(src=src).numpy()
    assert result.ravel().tolist() == [4, 5, 6, 7] * 2


def test_fused_sums_stay_in_order_in_a_kernel_whose_own_need_not(dev):
    kernel = ts.Kernel("""__attribute__((unordered_sums))
        MAIN_FUNCTION($0) { args.dst.Write(args.src.Read(S_COORD) * 2, S_COORD); }""")
    rounding = ts.Elementwise("out_value = (in_value + 12582912.0f) - 12582912.0f;")
    x = np.linspace(0, 3, 8, dtype="float32")
    np.testing.assert_array_equal(kernel.then(rounding)(src=dev.tensor(x)), np.rint(2 * x))
