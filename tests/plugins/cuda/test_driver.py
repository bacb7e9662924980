"""What is CUDA's own, beyond the conformance kit."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.conformance.test_barrier_paths import test_random_paths_around_barriers  # noqa: F401
from tests.conformance.test_differential import test_random_kernels  # noqa: F401
from tests.conformance.test_random_effects import test_random_effects  # noqa: F401

import tensel as ts
from tensel.runtime import discovery
from tensel.testing.common import AFFINE, HERE, ramp
from tensel_cuda.device.nvrtc import build
from tensel_cuda.source.preset import EARLY_LAUNCH

_MANY = [(at, f"args.src.Read({at}, 0, 0)") for at in range(9)]


def test_a_kernel_that_starts_early_has_no_load_that_can_pass_its_wait(dev):
    x, busy = dev.tensor(ramp()), "".join(f"args.dst.Write({v}, {i}, 0, 0);" for i, v in _MANY)
    kernels = {AFFINE: {"gain": 1, "bias": 1}, ts.Kernel(f"MAIN_FUNCTION($0) {{ {busy} }}"): {}}
    info, found = attrs.evolve(dev.info, features=frozenset([EARLY_LAUNCH])), []
    for kernel, scalars in kernels.items():
        source = kernel.emit("cuda", {"src": x, "dst": x.descriptor} | scalars, info=info).source
        ptx = build(source, "compute_90")
        found.append((b"griddepcontrol.wait" in ptx, b"ld.global.nc" in ptx))
    assert found == [(True, False), (False, True)]


def test_each_launch_of_a_graph_sees_all_that_the_last_wrote(dev):
    turn = ts.Kernel("""MAIN_FUNCTION($0) {
        args.dst.Write(args.src.Read(args.src.Width() - 1 - X_COORD, 0, 0) + 1, X_COORD, 0, 0);
    }""")
    values = np.arange(4 << 12, dtype="float32").reshape(1, -1, 4)
    a, b = (dev.tensor(values, storage="buffer") for _ in range(2))
    with dev.record() as graph:
        for _ in range(20):
            turn(src=a, dst=b)
            turn(src=b, dst=a)
    for _ in range(5):
        graph()
    assert_array_equal(a, values + 200)


@pytest.mark.parametrize(("asked", "threads"), [(1, 64), (128, 256), (999, 1000)])
def test_registers_are_granted_as_far_as_the_group_leaves_room(dev, asked, threads):
    kernel = ts.Kernel(f"""__attribute__((registers({asked})))
        MAIN_FUNCTION($0) {{ args.dst.Write(LOCAL_ID_0, X_COORD); }}""")
    dst = dev.zeros(threads, "int32", layout="scalar")
    assert_array_equal(kernel.bind({"dst": dst}, group=threads)(), np.arange(threads))


def test_a_graph_is_one_launch_and_changes_in_place(stand_in, dev):
    x, step = dev.tensor(ramp()), ts.Elementwise("out_value = in_value + args.step;")
    with dev.record() as graph:
        for _ in range(9):
            AFFINE(src=x, dst=x, gain=1, bias=1)
        step(src=x, dst=x, step=1.0)
    graph()
    stand_in.calls.clear()
    graph.set(step=10.0)()
    del stand_in.calls["CtxGetCurrent"]
    assert stand_in.calls == {"GraphExecKernelNodeSetParams": 1, "GraphLaunch": 1}
    assert_array_equal(x, ramp() + 29)


def test_a_scalar_of_every_launch_soon_changes_one_node(stand_in, dev):
    x = dev.tensor(ramp())
    with dev.record() as graph:
        for _ in range(20):
            AFFINE(src=x, dst=x, gain=1, bias=0.0)
    graph.set(bias=1.0).set(bias=2.0)()
    stand_in.calls.clear()
    graph.set(bias=0.5)()
    del stand_in.calls["CtxGetCurrent"]
    assert stand_in.calls == {"GraphExecKernelNodeSetParams": 1, "GraphLaunch": 1}
    assert_array_equal(x, ramp() + 50)


def test_each_gpu_has_its_context_and_the_threads_own_is_left(stand_in, dev):
    def work():
        results = [
            AFFINE(src=ts.device(f"cuda:{n}").tensor(ramp()), gain=n, bias=0) for n in (1, 0, 1)
        ]
        return stand_in.thread.contexts, [each.numpy().max() for each in results]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == ([int(dev.native)], [467, 0, 467])


def test_running_out_of_memory_is_a_limit_and_loses_nothing(stand_in, dev):
    kept, half = dev.tensor(ramp()), dev.info.memory_bytes // 2
    first = dev.empty(half, "uint8", storage="dense_buffer")
    with pytest.raises(ts.LimitError, match="out of memory"):
        dev.empty_like(first)
    first.release()
    dev.empty(half + 4, "uint8", storage="dense_buffer").release()
    assert_array_equal(kept, ramp())


def test_a_binary_serves_in_place_of_source_and_a_foreign_one_is_passed_over(dev):
    emission = AFFINE.bind({"src": dev.tensor(ramp()), "gain": 1, "bias": 0})._executable.emission
    build = dev.engine.queue.driver.compile
    binary = build(emission.source, emission.manifest, b"no module\0").binary()
    assert build("no source", emission.manifest, binary).binary() == binary
    with pytest.raises(ts.CompileError, match="error"):
        build("no source", emission.manifest, None)


@pytest.mark.parametrize(("capability", "target"), [(90, "sm_90"), (999, "compute_"), (61, "None")])
def test_the_target_follows_the_gpu(dev, capability, target):
    from tensel_cuda.device import nvrtc

    found = nvrtc.architecture(capability)
    assert str(found).startswith(target)
    if found:
        assert nvrtc.build(
            AFFINE.emit("cuda", {"src": ts.TensorDescriptor(4), "gain": 1, "bias": 0}).source, found
        )


def test_it_is_the_default_only_where_there_is_no_other(dev, monkeypatch):
    monkeypatch.delenv("TENSEL_DEVICE", raising=False)
    assert ts.device().info.backend != "cuda"
    for backend in discovery._backends():
        if backend.name != "cuda":
            monkeypatch.setitem(discovery._found, backend, "none")
    assert ts.device() is dev


def test_without_its_libraries_it_says_what_to_install():
    script = "import sys; sys.modules['cuda'] = None; import tensel.__main__"
    script += "; from tensel.cli.commands import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "devices"], capture_output=True, text=True)
    assert "pip install cuda-bindings nvidia-cuda-nvrtc" in done.stdout


@pytest.mark.parametrize(
    "name",
    [
        "y0",
        "norm",
        "clock",
        "threadIdx",
        "tex2D",
        "floorf",
        "to_float4",
        "min4",
        "a",
        "dim3",
        "alloca",
    ],
)
def test_helpers_and_variables_may_be_named_like_cudas(dev, name):
    kernel = ts.Kernel(f"""
      float4 {name}(float4 b) {{ return min(floor(b), 9.0f); }}
      float4 twice(float4 {name}) {{ return convert_float4(convert_int4({name})) + floor({name}); }}
      MAIN_FUNCTION($0) {{ args.dst.Write(twice({name}(args.src.Read({HERE}))), {HERE}); }}""")
    src = dev.tensor(ramp() + 0.5, storage="texture_2d")
    assert_array_equal(kernel(src=src), 2 * np.minimum(ramp(), 9))


def test_native_source_has_cudas_own_functions(dev):
    source = f"""MAIN_FUNCTION($0) {{
      float4 v = args.src.Read({HERE});
      v.x = __popc(int(v.x));
      args.dst.Write(v, {HERE});
    }}"""
    result = ts.Kernel.native("cuda", source)(src=dev.tensor([[[7.0, 1, 2, 3]]]))
    assert result.numpy().tolist() == [[[3, 1, 2, 3]]]
