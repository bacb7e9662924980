"""The kit bites: each backend here is the OpenGL one with one fault, and must fail it."""

import contextlib
import functools
import types

import attrs
import pytest
from tests.conftest import open_device

import tensel as ts
from tensel import ir, plugins
from tensel.testing import Conformance
from tensel_glsl.backend import GlBackend
from tensel_glsl.source.printer import GlslPrinter


def printing(**overrides):
    """A fault of the printer."""
    return lambda driver: setattr(driver, "printer", type("Faulty", (GlslPrinter,), overrides))


def spelling(**names):
    return printing(INTRINSICS={**GlslPrinter.INTRINSICS, **names})


def stating(**changes):
    """A fault of the `DeviceInfo`."""
    return lambda driver: setattr(driver, "info", attrs.evolve(driver.info, **changes))


def claims_half_arithmetic(driver):
    traits = attrs.evolve(GlslPrinter.TRAITS, half_arithmetic=True, rounds_half_conversions=True)
    printing(TRAITS=traits)(driver)
    stating(half_arithmetic=True)(driver)


def local_memory_is_private(printer):
    return [line.removeprefix("shared ") for line in GlslPrinter.header(printer)]


def local_id_is_global(printer, node):
    which = "global" if node.which == "local" else node.which
    return GlslPrinter.spell_thread_id(printer, attrs.evolve(node, which=which))


def atomics_all_add(printer, node):
    return GlslPrinter.spell_atomic(printer, node).replace("atomicMax", "atomicAdd")


def six_digits(printer, kind, value):
    rounded = float(f"{value:.6g}") if kind is ir.Kind.FLOAT else value
    return GlslPrinter.literal(printer, kind, rounded)


def drops_uploads_of_bytes(driver):
    upload = driver.upload

    def faulty(resource, data):
        texel = resource.allocation.format
        if not (texel and texel.dtype == "int8"):
            upload(resource, data)

    driver.upload = faulty


def never_clears(driver):
    driver.clear = lambda resource: None


def never_copies(driver):
    driver.copy = lambda source, destination: None


def keeps_what_it_frees(driver):
    driver.free = [].append


def uploads_jump_the_queue(driver):
    """Launches wait for a download or a fence, while uploads happen at once."""
    queue, build = [], driver.compile

    def compile_lazily(*arguments):
        program = build(*arguments)
        bind = program.bind
        program.bind = lambda *binding: functools.partial(queue.append, bind(*binding))
        return program

    def after_the_queue(method):
        def call(*arguments):
            while queue:
                queue.pop(0)()
            return method(*arguments)

        return call

    driver.compile = compile_lazily
    for name in "download", "download_soon", "signal":
        setattr(driver, name, after_the_queue(getattr(driver, name)))


def replays_backwards(driver):
    batch = driver.batch
    driver.batch = lambda commands: batch(commands[::-1])


FAULTS = {
    "rounds_ties_to_even": (spelling(round="roundEven"), "test_functions", 1),
    "prints_six_digits": (printing(literal=six_digits), "test_operators"),
    "wrong_thread_id": (
        printing(spell_thread_id=local_id_is_global),
        "test_a_cooperative_kernel_runs_whole_groups",
    ),
    "wrong_atomic": (
        printing(spell_atomic=atomics_all_add),
        "test_contended_atomics",
        "int32",
        "buffer",
    ),
    "private_local_memory": (
        printing(header=local_memory_is_private),
        "test_a_transpose_through_local_memory",
    ),
    "no_reserved_words": (
        printing(RESERVED=frozenset()),
        "test_names_that_targets_reserve",
        "variable",
    ),
    "claims_to_saturate": (spelling(saturate="int"), "test_conversions", 1),
    "false_traits": (claims_half_arithmetic, "test_conversions", 1),
    "overstates_a_limit": (
        stating(max_texture_2d=(1 << 17, 1 << 17)),
        "test_stated_texture_limits_are_real",
        "texture_2d",
    ),
    "drops_uploads": (drops_uploads_of_bytes, "test_round_trip", "texture_2d"),
    "never_clears": (never_clears, "test_reused_memory_is_zeroed_and_rewritten", "buffer"),
    "never_copies": (never_copies, "test_one_tensor_under_two_names", "texture_2d"),
    "leaks": (keeps_what_it_frees, "test_create_launch_and_drop_leaks_nothing"),
    "no_ordering": (uploads_jump_the_queue, "test_an_upload_waits_for_earlier_readers", "buffer"),
    "replays_backwards": (
        replays_backwards,
        "test_a_graph_replays_its_launches_in_order",
        "buffer",
    ),
}


@contextlib.contextmanager
def faulty_device(label, fault):
    class Faulty(GlBackend):
        name, printers = label, ()

        def devices(self):
            return [attrs.evolve(info, backend=label) for info in super().devices()]

        def open(self, info):
            driver = super().open(info)
            fault(driver)
            return driver

    open_device("glsl")
    backends = ts.hookimpl(lambda: [Faulty()])
    plugins.register(types.SimpleNamespace(tensel_backends=backends), label)
    try:
        with contextlib.closing(ts.device(label)) as dev:
            yield dev
    finally:
        plugins.unregister(label)


class Quick(Conformance):
    leak_rounds = 200


@pytest.mark.parametrize("name", FAULTS)
def test_the_kit_finds_the_fault(name):
    fault, test, *parameters = FAULTS[name]
    with faulty_device(name, fault) as dev, pytest.raises((AssertionError, ts.TenselError)):
        getattr(Quick(), test)(dev, *parameters)


def test_the_same_backend_without_a_fault_passes():
    with faulty_device("sound", lambda driver: None) as dev:
        Quick().test_a_transpose_through_local_memory(dev)
        Quick().test_an_upload_waits_for_earlier_readers(dev, "buffer")


def test_only_what_the_device_says_it_lacks_is_skipped():
    storages = frozenset(ts.Storage) - {ts.Storage.TEXTURE_3D}
    with faulty_device("flat", stating(storages=storages)) as dev:
        with pytest.raises(pytest.skip.Exception, match="flat lacks texture_3d"):
            Quick().test_round_trip(dev, "texture_3d")
        Quick().test_what_the_device_lacks_is_refused(dev)
