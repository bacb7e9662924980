"""Launches wait on the host, and nobody can tell."""

import functools
import gc
import itertools
import multiprocessing
import weakref
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from tests.plugins.webgpu.support import AFFINE, HERE, ramp

import tensel as ts
from tensel_webgpu import bindings

X = ramp(3, 5, 4)


def counter(dev):
    """A tensor, and a launch that adds `b` to it."""
    total = dev.tensor(X)
    return total, AFFINE.bind({"src": total, "dst": total, "a": 1, "b": 1})


def test_a_hundred_launches_are_one_submission_and_keep_their_own_scalars(dev, submissions):
    total, launch = counter(dev)
    dev.synchronize()
    submissions.clear()
    for b in range(100):
        launch.set(b=b)
        launch()
    dev.synchronize()
    assert len(submissions) == 1
    np.testing.assert_array_equal(total.numpy(), X + sum(range(100)))


def test_enough_work_starts_without_a_wait(dev, submissions):
    _, launch = counter(dev)
    dev.synchronize()
    submissions.clear()
    for _ in range(1000):
        launch()
    assert 2 <= len(submissions) <= 10


def test_an_upload_does_not_overtake_a_queued_launch(dev):
    src = dev.tensor(X)
    dst = AFFINE(src=src, a=2, b=0)
    src.write(-X)
    np.testing.assert_array_equal(dst.numpy(), 2 * X)


def test_taking_a_native_object_submits(dev):
    dst = AFFINE(src=dev.tensor(X), a=2, b=0)
    seen = np.frombuffer(dst.native._device.queue.read_buffer(dst.native), np.float32)
    np.testing.assert_array_equal(seen, 2 * X.ravel())


def test_memory_that_queued_launches_use_outlives_its_tensor_and_then_goes(dev):
    src = dev.tensor(X, storage="texture_2d")
    texture = weakref.ref(src.native)
    dst = AFFINE(src=src, dst=dev.empty(X.shape), a=2, b=0)
    del src
    dev.trim()
    assert texture() is not None
    np.testing.assert_array_equal(dst.numpy(), 2 * X)
    assert texture() is None


def test_bind_groups_go_with_their_memory(dev):
    # wgpu counts for the whole process, in which a cache may drop an earlier test's launch.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        before, after = fresh.submit(objects_around_a_graph, dev.info.spec).result()
    assert after == before | {"buffers": before["buffers"] - 1}


def objects_around_a_graph(spec):
    from wgpu.backends.wgpu_native._helpers import generate_report

    dev = ts.device(spec)

    def alive():
        gc.collect()
        dev.trim()
        dev.synchronize()
        hub = generate_report()["hub"]
        return {kind: hub[kind]["kept"] for kind in ("bindGroups", "buffers", "commandBuffers")}

    total, launch = counter(dev)
    before = alive()
    with dev.record() as graph:
        launch()
        for _ in range(10):
            AFFINE(src=total, a=1, b=1)
    graph()
    dev.synchronize()
    assert generate_report()["hub"]["bindGroups"]["kept"] > before["bindGroups"]
    del graph, launch
    total.release()
    return before, alive()


def test_thousands_of_pairs_of_tensors_are_each_bound_rightly_twice(dev):
    sources, totals = ([dev.tensor(X + n) for n in range(70)] for _ in range(2))
    add = ts.Elementwise("out_value = in_value + in2_value;")
    for source, total in [*itertools.product(sources, totals)] * 2:
        add(src=total, src2=source, dst=total)
    for n, total in enumerate(totals):
        np.testing.assert_array_equal(total.numpy(), X + n + 2 * (70 * X + sum(range(70))))


def test_a_graph_keeps_its_scalars_when_the_uniform_buffer_is_reused(dev, submissions):
    replayed, step = counter(dev)
    step.set(b=0.25)
    with dev.record() as graph:
        for _ in range(16):
            step()
    dev.synchronize()
    submissions.clear()
    graph()
    graph()
    assert len(submissions) == 2
    total, launch = counter(dev)
    count = bindings.UNIFORM_BYTES // dev.native.limits["min-uniform-buffer-offset-alignment"]
    for b in range(count + 1):
        launch.set(a=0, b=b)
        launch()
    graph()
    graph()
    np.testing.assert_array_equal(total.numpy(), np.full_like(X, count))
    np.testing.assert_array_equal(replayed.numpy(), X + 16)


def test_a_round_trip_starts_the_gpu_early_in_no_more_submissions(dev, monkeypatch):
    total = dev.tensor(X)
    with dev.record() as graph:
        for b in range(23):
            AFFINE(src=total, dst=total, a=-1, b=b)
    expected = functools.reduce(lambda x, b: b - x, range(23), X)
    encoder, counts = dev.engine.queue.driver._queue.encoder, []
    encode = encoder.encode
    dev.synchronize()
    monkeypatch.setattr(encoder, "encode", lambda steps: counts.append(len(steps)) or encode(steps))
    for _ in range(2):
        total.write(X)
        graph()
        np.testing.assert_array_equal(total.numpy(), expected)
    assert counts == [16, 9] * 2
    # With no wait between them, each frame is one submission.
    for _ in range(3):
        total.write(X)
        graph()
    assert counts[4:] == [16, 8, 24, 24]
    np.testing.assert_array_equal(total.numpy(), expected)


def test_a_graph_with_more_uniforms_than_one_submission_holds(dev, monkeypatch, submissions):
    for module in ("bindings", "steps"):
        monkeypatch.setattr(f"tensel_webgpu.{module}.UNIFORM_BYTES", 1024)
    total = dev.tensor(X)
    with dev.record() as graph:
        for b in range(40):
            AFFINE(src=total, dst=total, a=1, b=b)
    submissions.clear()
    graph()
    graph()
    dev.synchronize()
    assert len(submissions) > 2
    np.testing.assert_array_equal(total.numpy(), X + 2 * sum(range(40)))


def test_one_texture_written_under_two_names(dev):
    kernel = ts.Kernel(f"""MAIN_FUNCTION($0) {{
      if (X_COORD % 2) args.odd.Write((float4)(1), {HERE});
      else args.even.Write((float4)(2), {HERE});
    }}""")
    both = dev.empty((2, 4, 4), storage="texture_2d")
    kernel(odd=both, even=both)
    np.testing.assert_array_equal(both.numpy()[..., 0], [[2, 1, 2, 1]] * 2)


def test_a_tensors_own_object_cannot_be_destroyed_under_it(dev):
    total, launch = counter(dev)
    buffer = total.native
    launch()
    with pytest.raises(ts.ArgumentError, match="release"):
        buffer.destroy()
    np.testing.assert_array_equal(total.numpy(), X + 1)
