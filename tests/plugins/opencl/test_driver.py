import gc
import time

import attrs
import numpy as np
import pyopencl as cl
import pytest

import tensel as ts
from tensel.model import Allocation, ResourceKind
from tensel.runtime.launch.executable import find
from tensel_opencl import loader
from tensel_opencl.driver import OpenClDriver

DATA = np.arange(64 * 64 * 4, dtype=np.float32).reshape(64, 64, 4)
ADD = ts.Kernel("""
MAIN_FUNCTION($0) {
  args.dst.Write(args.src.Read(X_COORD, Y_COORD, 0) + args.step, X_COORD, Y_COORD, 0);
}""")


def test_launches_of_one_program_keep_their_own_arguments(one_dev):
    a, b, c = one_dev.tensor(DATA), one_dev.zeros(DATA.shape), one_dev.zeros(DATA.shape)
    there = ADD.bind({"src": a, "dst": b, "step": 1.0})
    back = ADD.bind({"src": b, "dst": a, "step": 10.0})
    for _ in range(3):
        there()
        ADD(src=b, dst=c, step=100.0)
        there()
        back()
    np.testing.assert_array_equal(a.numpy(), DATA + 33)
    np.testing.assert_array_equal(c.numpy(), DATA + 123)


def test_a_graph_releases_the_kernel_objects_of_its_launches(one_dev, monkeypatch):
    made, new_kernel = [], loader.new_kernel

    def noting(*arguments):
        made.append(cl.Kernel.from_int_ptr((kernel := new_kernel(*arguments)).value, retain=True))
        return kernel

    monkeypatch.setattr(loader, "new_kernel", noting)
    a, b = one_dev.tensor(DATA), one_dev.zeros(DATA.shape)
    with one_dev.record() as graph:
        ADD(src=a, dst=b, step=1.0)
        ADD(src=b, dst=a, step=10.0)
    graph()
    ADD(src=a, dst=b, step=100.0)
    graph()
    np.testing.assert_array_equal(a.numpy(), DATA + 22)
    del graph
    gc.collect()
    deadline = time.monotonic() + 5  # A driver may let go of its own a little later.
    while any(each.reference_count > 1 for each in made) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert [each.reference_count for each in made] == [1, 1]


def test_a_graph_runs_without_kernel_objects_of_its_own(one_dev, monkeypatch):
    monkeypatch.setattr(loader, "new_kernel", lambda *_: None)
    a, b = one_dev.tensor(DATA), one_dev.zeros(DATA.shape)
    with one_dev.record() as graph:
        ADD(src=a, dst=b, step=1.0)
        ADD(src=b, dst=a, step=10.0)
    graph()
    np.testing.assert_array_equal(a.numpy(), DATA + 11)


def test_a_program_keeps_no_freed_memory_alive(one_dev):
    src, dst = one_dev.tensor(DATA), one_dev.empty(DATA.shape)
    ADD(src=src, dst=dst, step=1.0)
    ADD.bind({"src": src, "dst": dst, "step": 1.0})()
    one_dev.synchronize()
    ours = cl.MemoryObject.from_int_ptr(dst.native.int_ptr, retain=True)
    held = ours.reference_count
    dst.release()
    one_dev.trim()
    assert ours.reference_count == held - 1


def test_an_out_of_order_queue_runs_our_work_in_order(queue):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    theirs = cl.CommandQueue(queue.context, properties=unordered)
    dev = ts.adopt(theirs)
    src, dst, out = dev.tensor(DATA), dev.zeros(DATA.shape), np.empty_like(DATA)
    launch = ADD.bind({"src": src, "dst": dst, "step": 1.0})
    launch().numpy()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_fill_buffer(theirs, src.native, np.float32(5), 0, DATA.nbytes, wait_for=[gate])
    launch()
    read = cl.enqueue_copy(theirs, out, dst.native, is_blocking=False)
    gate.set_status(cl.command_execution_status.COMPLETE)
    read.wait()
    np.testing.assert_array_equal(out, np.full_like(DATA, 6))


def test_a_queue_without_timers_can_be_timed_and_used_again(queue):
    dev = ts.adopt(queue)
    launch = ADD.bind({"src": dev.tensor(DATA), "dst": dev.empty(DATA.shape), "step": 1.0})
    assert launch.time() > 0
    np.testing.assert_array_equal(launch().numpy(), DATA + 1)
    assert dev.fence().native.command_queue == dev.native == queue


def test_memory_that_the_driver_refuses_is_a_limit_error(queue):
    info = attrs.evolve(ts.adopt(queue).info, memory_bytes=1 << 60)
    with pytest.raises(ts.LimitError, match="out of memory"):
        OpenClDriver(queue, info, adopted=True).allocate(Allocation(ResourceKind.BUFFER, 1 << 50))


def test_no_more_is_allocated_than_the_device_has(queue):
    info = attrs.evolve(ts.adopt(queue).info, memory_bytes=1000)
    driver, most = OpenClDriver(queue, info, adopted=True), Allocation(ResourceKind.BUFFER, 600)
    first = driver.allocate(most)
    driver.free(driver.wrap(cl.Buffer(queue.context, 0, 600)).resource)
    with pytest.raises(ts.LimitError, match="400 of its 1000 are left"):
        driver.allocate(most)
    driver.free(first)
    assert driver.allocate(most).native.size == 600


def test_a_binary_serves_in_place_of_source_and_a_foreign_one_is_passed_over(one_dev):
    driver, dst = one_dev.engine.queue.driver, one_dev.empty(4, storage="dense_buffer")
    kernel = ts.Kernel("MAIN_FUNCTION($0) { args.dst.Write(7.0f, 0); }")
    executable = find(one_dev.engine, kernel.compiler, {"dst": dst})
    source, manifest = executable.emission.source, executable.emission.manifest
    [binary] = cl.Program(one_dev.native.context, source).build().binaries
    [(uniforms, groups)] = executable.dispatches
    for text, given in ("#error unused", binary), (source, b"of another driver"):
        dst.fill(0)
        program = driver.compile(text, manifest, given)
        program.run([dst.memory.resource], uniforms, groups, executable.group)
        assert dst.numpy().tolist() == [7] * 4


def test_rejected_source_gives_the_compilers_log(one_dev):
    kernel = ts.Kernel.native(
        "opencl", "MAIN_FUNCTION($0) { args.dst.Write((float4)(nonesuch), 0, 0, 0); }"
    )
    with pytest.raises(ts.CompileError, match=r"(undeclared|undefined).*nonesuch"):
        kernel(dst=one_dev.empty((1, 1, 4)))
