"""What a GPU would be given, which the CPU drivers are not."""

import attrs
import pytest
from tests.ops import convolutions
from tests.ops.convolutions import assert_close, by_variant, normal
from tests.ops.plans import emitted, planned

import tensel as ts
from tensel.model.presets import PRESETS
from tensel.ops.plan.conv import layers, variants
from tensel.ops.plan.conv.geometry import Geometry, Problem
from tensel.ops.plan.conv.launches import Direct, Staged
from tensel.ops.plan.conv.winograd import Winograd

GPU = attrs.evolve(PRESETS["gl"], max_binding_bytes=1 << 30, max_allocation_bytes=1 << 30)


def problem_of(shape, channels, size, info):
    src, geometry = ts.TensorDescriptor(shape), Geometry((size, size), padding=(size // 2,) * 2)
    return Problem(src, geometry.result(src, channels, info), geometry, True, info)


@pytest.mark.parametrize(
    ("shape", "channels", "size", "kind"),
    [
        ((1, 7, 7, 512), 512, 3, Direct),
        ((8, 256, 256, 64), 64, 1, Staged),
        ((8, 256, 256, 64), 64, 3, Winograd),
        ((8, 256, 256, 3), 64, 3, Staged),
    ],
)
def test_the_kind_follows_the_sizes(shape, channels, size, kind):
    assert type(variants.for_convolution(problem_of(shape, channels, size, GPU))[0]) is kind


@pytest.mark.parametrize(
    ("pixels", "channels", "local_bytes", "blocks"),
    [
        (4096, 4096, 48 << 10, [32, 16]),
        (4096, 4096, 16 << 10, [16]),
        (4096, 64 * 65, 48 << 10, [32, 16]),
        (1600, 768, 48 << 10, [16, 32]),
        (1 << 16, 144, 48 << 10, [16, 32]),
    ],
)
def test_the_wide_tile_leads_where_it_is_full_and_so_are_its_waves(
    pixels, channels, local_bytes, blocks
):
    info = attrs.evolve(GPU, max_local_bytes=local_bytes)
    found = variants.for_convolution(problem_of((1, 1, pixels, 512), channels, 1, info))
    assert [each.block for each in found if type(each) is Staged] == blocks


def test_winograds_planes_stay_within_a_binding():
    info = attrs.evolve(GPU, max_binding_bytes=128 << 20)
    operands = ts.TensorDescriptor((8, 256, 256, 60)), ts.TensorDescriptor((60, 3, 3, 60)), None
    plan = planned(layers.conv2d, info, operands, (1, 1, 1))
    assert len(plan.steps) == 3 * 3
    assert all(step.args["dst"].descriptor.can_create(info) for step in plan.steps)


@pytest.mark.parametrize(("preset", "target"), [("gles", "glsl-es"), ("metal", "metal")])
@pytest.mark.parametrize("shape", [(1, 3, 3, 3), (1, 14, 14, 256), (1, 200, 200, 27)])
def test_choices_fit_the_smallest_devices(preset, target, shape):
    operands = ts.TensorDescriptor(shape), ts.TensorDescriptor((70, 3, 3, shape[3])), None
    # Emission refuses a group or local memory beyond the limits.
    found = emitted(planned(layers.conv2d, PRESETS[preset], operands, (1, 1, 1)), target, preset)
    assert any("op_weights" in manifest["tensors"] for manifest in found.values())


@pytest.mark.parametrize(
    ("shape", "channels", "size", "units"),
    [((1, 13, 11, 66), 42, 3, 16), ((2, 19, 17, 10), 70, 1, 1)],
)
def test_a_gpus_choice_is_right(one_dev, shape, channels, size, units):
    x, w, b = normal(1, shape, (channels, size, size, shape[3]), channels)
    info = attrs.evolve(GPU, compute_units=units)
    actual = by_variant(
        variants.for_convolution(problem_of(shape, channels, size, info))[0],
        *map(one_dev.tensor, (x, w, b)),
        padding=size // 2,
    )
    assert_close(actual, convolutions.conv2d(x, w, b, padding=size // 2))


def test_a_sum_too_long_for_the_driver_is_refused():
    info = attrs.evolve(GPU, kind="cpu", max_loop_iterations=16)
    with pytest.raises(ts.LimitError, match="ends loops after 16 iterations"):
        variants.for_convolution(problem_of((1, 4, 4, 4096), 4, 1, info))
