"""Transfers in several pieces, and running out of memory."""

import numpy as np
import pytest
from tests.conftest import open_device
from tests.plugins.webgpu.support import run_python

import tensel as ts


@pytest.mark.parametrize(
    ("storage", "shape"),
    [
        ("dense_buffer", (2501, 2503, 3)),
        ("texture_2d", (1100, 2070, 8)),
        ("texture_array", (1100, 2070, 8)),
        ("texture_array", (70, 700, 400)),
        ("texture_3d", (300, 170, 360)),
        ("single_texture_2d", (3700, 2570, 1)),
    ],
)
def test_a_resource_of_many_megabytes_is_moved_and_cleared_whole(dev, storage, shape):
    allocation = ts.TensorDescriptor(shape, "uint8", storage=storage).allocation
    data = np.random.default_rng(0).integers(1, 256, allocation.nbytes, np.uint8)
    driver, out = dev.engine.queue.driver, np.zeros_like(data)
    driver.upload(resource := driver.allocate(allocation), data)
    driver.download(resource, out)
    assert np.array_equal(out, data)
    driver.clear(resource)
    driver.download(resource, out)
    driver.free(resource)
    assert not out.any()


def test_running_out_of_memory_is_a_limit_error_and_the_device_goes_on(dev):
    if dev.info.kind != "cpu":
        pytest.skip("only a CPU device's memory can be capped")
    run_python("""
        import resource, numpy as np, pytest, tensel as ts
        dev = ts.device("webgpu")
        small = dev.tensor(np.arange(8, dtype="float32"))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (512 << 20), resource.RLIM_INFINITY))
        with pytest.raises(ts.LimitError, match="out of memory"):
            dev.empty((8192, 8192, 4), storage="texture_2d")
        with pytest.raises(ts.LimitError, match="out of memory"):
            held = [dev.empty((2048, 2048, 4)) for _ in range(32)]
        assert small.numpy().tolist() == list(range(8))
    """)


def test_a_small_upload_waits_for_no_launch_and_outlives_its_tensor():
    dev, values = open_device("webgpu"), np.arange(8, dtype=np.float32)
    dev.tensor(values, storage="dense_buffer").release()
    dev.trim()
    buffer = (kept := dev.tensor(values, storage="dense_buffer")).native
    np.testing.assert_array_equal(
        np.frombuffer(dev.native.queue.read_buffer(buffer), "f")[:8], values
    )
    np.testing.assert_array_equal(kept, values)


def test_downloads_that_have_begun_keep_their_own_values():
    dev = open_device("webgpu")
    tensor, queue = dev.zeros(4, "int32", storage="dense_buffer"), dev.engine.queue
    begun = []
    for number in range(3):
        tensor.write(np.full(4, number))
        begun.append(queue.call(queue.driver.download_soon, tensor.memory.resource))
    for number, each in reversed(list(enumerate(begun))):
        queue.wait(each)
        queue.call(each.finish, (out := np.empty(4, np.int32)).view(np.uint8))
        np.testing.assert_array_equal(out, number)
