"""Our own context, beside the user's and across threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from tests.conftest import described_as, open_device, require_tool
from tests.plugins.glsl.conftest import AFFINE, current_context

import tensel as ts
from tensel_glsl.gl.context import GlContext

DATA = np.arange(60, dtype=np.float32).reshape(3, 5, 4)


def run_script(script, *before, **environment):
    command = [*before, sys.executable, "-c", script]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_importing_and_emitting_load_no_driver():
    script = """
import sys, tensel as ts, tensel_glsl
tensor = ts.TensorDescriptor((4, 4, 4))
ts.Kernel("MAIN_FUNCTION() { args.t.Write(1, X_COORD, Y_COORD, 0); }").emit("glsl", {"t": tensor})
print({"moderngl", "glcontext"} & set(sys.modules), "libEGL" in open("/proc/self/maps").read())
"""
    assert run_script(script) == "set() False"


def test_without_a_driver_the_error_says_what_to_install(gl_dev):
    script = """
import tensel as ts
try: ts.device("glsl")
except ts.DeviceError as error: print(error)
"""
    assert "apt-get install" in run_script(script, __EGL_VENDOR_LIBRARY_FILENAMES=os.devnull)


BESIDE = """
import moderngl, numpy as np, tensel as ts
ctx = moderngl.create_context(430, standalone=True, **{options})
theirs = ctx.buffer(np.float32([1, 2, 3, 4]))
dev = ts.device("glsl")
ours = dev.tensor(np.float32([5, 6, 7, 8]))
assert moderngl.get_context() is ctx
ts.adopt(ctx).wrap(theirs, (4,), "float32").write(ours.numpy() * 2)
dev.close()
print(np.frombuffer(theirs.read(), np.float32).tolist())
"""


def test_discovery_opening_and_closing_leave_the_users_context_current(gl_dev):
    assert run_script(BESIDE.format(options={"backend": "egl"})) == "[10.0, 12.0, 14.0, 16.0]"


def test_the_users_context_may_be_of_glx(gl_dev):
    output = run_script(BESIDE.format(options={}), require_tool("xvfb-run"), "-a")
    assert output == "[10.0, 12.0, 14.0, 16.0]"


def test_textures_are_wrapped_in_a_compatibility_profile(gl_dev):
    script = """
import moderngl, tensel as ts
ctx = moderngl.create_context(430, standalone=True, backend="egl")
wrap = ts.adopt(ctx).wrap
try: wrap(ctx.texture((1, 1), 4, samples=4))
except ts.UnsupportedError: print(wrap(ctx.texture((1, 1), 4, b"abcd")).numpy(), ctx.error)
"""
    output = run_script(script, MESA_GL_VERSION_OVERRIDE="4.5COMPAT")
    assert output == "[[[ 97  98  99 100]]] GL_NO_ERROR"


def test_a_persistent_array_outlives_its_device(gl_dev):
    script = """
import gc, tensel as ts, tensel_glsl
dev = ts.device("glsl")
buffer = tensel_glsl.GlBuffer(dev, b"x" * (1 << 22), persistent=True)
array = buffer.array
dev.close()
try: buffer.read()
except ts.DeviceError as error: print(error)
del dev, buffer
gc.collect()
print(array.min())
"""
    assert run_script(script) == "the GL device is closed\n120"


@pytest.mark.parametrize("users_context", [False, True])
def test_every_call_leaves_current_what_it_found(gl_dev, new_context, users_context):
    if users_context:
        new_context()
    found = current_context()
    assert bool(found) == users_context
    src = gl_dev.tensor(DATA, storage="texture_2d")
    launch = AFFINE.bind({"src": src, "dst": gl_dev.empty(DATA.shape)})
    for step in (launch, launch.time, gl_dev.synchronize, src.numpy, src.release, gl_dev.trim):
        step()
        assert current_context() == found


def test_the_native_objects_work_inside_the_contexts_block(gl_dev, ctx):
    found = current_context()
    src = gl_dev.tensor(DATA, storage="texture_2d")
    dst = gl_dev.empty(DATA.shape, storage="buffer")
    buffer, texture = dst.native, src.native
    with gl_dev.native:
        AFFINE(src=src, dst=dst)
        assert buffer.read() == (DATA * 2 + 1).tobytes()
        texture.write(-DATA)
    assert current_context() == found
    AFFINE(src=src, dst=dst)
    with gl_dev.native:
        assert buffer.read() == (1 - DATA * 2).tobytes()


def test_threads_may_launch_and_borrow_the_context_at_once(gl_dev):
    def work(number):
        tensor = gl_dev.tensor(DATA + number, storage="buffer")
        for _ in range(5):
            AFFINE(src=tensor, dst=tensor)
            with gl_dev.native:
                AFFINE(src=tensor, dst=tensor)
                result = np.frombuffer(tensor.native.read(), np.float32)
        return result, current_context()

    with ThreadPoolExecutor(4) as pool:
        for number, (result, left_current) in enumerate(pool.map(work, range(8))):
            np.testing.assert_array_equal(result, (DATA.ravel() + number + 1) * 2**10 - 1)
            assert left_current is None


def test_a_borrower_may_compile_while_another_thread_waits_to():
    with described_as("glsl") as dev, ThreadPoolExecutor(1) as pool:
        first, second = (dev.tensor(DATA) for _ in range(2))
        doubling, halving = (ts.Elementwise(f"out_value = in_value {op} 2.0f;") for op in "*/")
        with dev.native:
            waiting = pool.submit(doubling, src=first, dst=first)
            assert not wait([waiting], 0.5).done
            halving(src=second, dst=second)
        np.testing.assert_array_equal(waiting.result(), DATA * 2)
        np.testing.assert_array_equal(second, DATA / 2)


def test_a_tensor_may_be_freed_while_its_launch_waits(gl_dev):
    src = gl_dev.tensor(DATA)
    dst = AFFINE(src=src)
    src.release()
    gl_dev.trim()
    np.testing.assert_array_equal(dst.numpy(), DATA * 2 + 1)


def test_a_program_comes_back_from_its_binary_or_else_from_source(gl_dev):
    from tensel_glsl import GlBuffer, GlContext
    from tensel_glsl.device.program import GlProgram
    from tensel_glsl.gl.dispatch import GlNames, Slot

    def result(number, binary):
        source = f"""#version 430
            layout(local_size_x = 1) in;
            layout(std430, binding = 0) buffer B {{ int v; }};
            void main() {{ v = {number}; }}"""
        context, buffer = GlContext.of(gl_dev), GlBuffer(gl_dev, 4)
        program = GlProgram(context, source, [Slot("v", "buffer", 0, writes=True)], binary)
        memory = GlNames(buffer=buffer.id, size=4, check=buffer.require_alive)
        context.submit([program.dispatch([memory], b"", (1, 1, 1))])
        return buffer.read("int32").item(), program.binary()

    _, binary = result(1, None)
    if binary is None:
        pytest.skip("the driver has no binary format")
    assert result(2, binary)[0] == 1
    assert result(3, binary[: len(binary) // 2])[0] == 3
    assert result(4, b"\0" * 64)[0] == 4


def test_a_large_buffer_round_trips(gl_dev):
    """On NVIDIA it has sparse storage."""
    values = np.arange((128 << 20) // 4, dtype=np.int32)
    np.testing.assert_array_equal(gl_dev.tensor(values, storage="dense_buffer").numpy(), values)
    gl_dev.trim()


def test_running_out_of_memory_leaves_the_device_usable(gl_dev):
    if gl_dev.info.kind != "cpu":
        pytest.skip("only a CPU driver's memory can be capped")
    script = """
import resource, tensel as ts
dev = ts.device("glsl")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), resource.RLIM_INFINITY))
for storage in ("buffer", "image_buffer", "texture_2d", "texture_array", "texture_3d"):
    try: dev.empty((2048, 2048, 8), storage=storage)
    except ts.LimitError as error: print("out of memory" in str(error))
print(dev.tensor([1, 2, 3, 4]).numpy())
"""
    assert run_script(script).splitlines() == ["True"] * 5 + ["[1 2 3 4]"]


def test_a_context_that_an_interrupt_left_current_is_let_go():
    device = open_device("glsl")
    GlContext.of(device).handle.enter()
    assert current_context()
    assert device.tensor([1.0, 2.0]).numpy().sum() == 3
    assert not current_context()
