import json

import pytest
from tests.support import HWC, SCALE, emit, main

import tensel as ts
from tensel.emit.namer import Namer


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("((a) + (b * c))", "a + b * c"),
        ("(a + b) * c", "(a + b) * c"),
        ("a - (b - c)", "a - (b - c)"),
        ("(a - b) - c", "a - b - c"),
        ("- -a", "-(-a)"),
        ("(a < b && b < c) || a > c ? a : b", "(a < b && b < c) || a > c ? a : b"),
    ],
)
def test_parentheses_follow_precedence(written, printed):
    source = emit(main(f"float a = v.x, b = v.y, c = v.z; v.w = {written};"))
    assert f"v.w = {printed};" in source


def test_what_is_unused_is_not_printed():
    body = """float idle = 0; if (args.k > 1) idle += unused(1.0f);
        if (false) v = args.other.Read(0, 0, 0);"""
    source = emit(main(body, "float unused(float x) { return x; }"), args={"k": 1.0, "other": HWC})
    assert source == emit(main(""))


def test_names_are_kept_unless_the_target_forbids_them():
    namer = Namer({"ref"}.__contains__)
    wishes = ["gain", "gain", "ref", "a__b", "_1", "caf\u00e9 */", ""]
    assert list(map(namer.claim, wishes)) == ["gain", "gain_2", "u_ref", "a_b", "u_1", "caf", "u"]


@pytest.mark.parametrize("target", ["opencl", "glsl", "glsl-es", "wgsl", "metal", "cuda"])
def test_a_kernels_name_stays_text(target):
    emitted = ts.Kernel(SCALE, name="x() {} */\n#error").emit(target, {"src": HWC, "gain": 2.0})
    assert "#error" not in emitted.source
    assert json.loads(json.dumps(emitted.manifest)) == emitted.manifest
    assert emitted.manifest["entry_point"].isidentifier()


def test_emitted_source_is_escaped_for_notebooks():
    emitted = ts.Kernel(SCALE).emit("wgsl", {"src": HWC, "gain": 2.0})
    assert "var&lt;uniform&gt;" in emitted._repr_html_()
    assert str(emitted) == emitted.source
