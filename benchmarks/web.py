"""Bundles in Chromium, against onnxruntime-web.

Sizes are uncompressed. Both sides run ResNet-18 from one ONNX file, in float32, from an array to an
array. The peer has the best of its two layouts and its graph capture. The adapter is the one that
Chromium offers, which without a GPU is its own software.
"""

import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from examples.background_blur.mediapipe import model_file
from examples.resnet18 import first_result

import tensel as ts
from benchmarks import runners
from benchmarks.harness import Bench, Row, check, random
from benchmarks.onnx_models import resnet_in_torch
from benchmarks.peers.transformers import exported

_PEER = "onnxruntime-web"
_MOST_RUNNER, _MOST_SELFIE = 15_000, 1_000_000


def _rows(bench: Bench, root: Path) -> Iterator[Row]:
    vendors = Path(os.environ.get("TENSEL_VENDORS", ".venv/vendors")).resolve()
    (root / "ort").symlink_to(vendors / "peers" / "node_modules" / _PEER / "dist")
    module, x = (
        resnet_in_torch(first_result.random_layers()),
        random((1, 3, *[bench.size(224, 32)] * 2)),
    )
    (root / "resnet.onnx").write_bytes(exported(module, torch.tensor(x)))
    x.tofile(root / "x.bin")
    ts.load(root / "resnet.onnx").export(root / "resnet", "wgsl")
    with runners.served(root) as address, runners.chromium() as browser:
        (page := browser.new_page()).goto(address)
        script = (Path(__file__).parent / "peers" / "in_browser.js").read_text("utf-8")
        found = page.evaluate(script, [x.shape, 3])
        bench.used["chromium"] = f"{found['adapter']} (Chromium {browser.version})"
    expected, seconds = module(torch.tensor(x)).numpy().ravel(), {}
    for name, result in found["results"].items():
        check(name, result["values"], expected, atol=1e-4 * abs(expected).max())
        seconds[name] = statistics.median(result["seconds"])
    ours, note = (
        seconds.pop("tensel"),
        ", ".join(f"{name} {t:.3g} s" for name, t in seconds.items()),
    )
    yield Row(
        f"ResNet-18 on {found['adapter']}", ours, _PEER, min(seconds.values()), at_most=1, note=note
    )

    selfie = ts.load(model_file("selfie_segmentation"), precision="f16").export(
        root / "selfie", "wgsl"
    )
    download = sum((root / "ort" / name).stat().st_size for name in set(found["files"]))
    for name, files, most in [
        ("tensel.js", [selfie / "tensel.js"], _MOST_RUNNER),
        ("selfie segmentation in float16, the whole bundle", selfie.iterdir(), _MOST_SELFIE),
    ]:
        size, peer = sum(path.stat().st_size for path in files), f"{_PEER}, without a model"
        yield Row(name, size, peer, download, at_most=most / download, unit="bytes")


def rows(bench: Bench) -> Iterator[Row]:
    """It needs no GPU."""
    with tempfile.TemporaryDirectory() as scratch:
        yield from _rows(bench, Path(scratch))
