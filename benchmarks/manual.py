"""Take saved runs into the file of current results, and write the manual's figures from that."""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from benchmarks import results
from benchmarks.harness import BACKENDS, Row
from benchmarks.peers import MODELS
from benchmarks.results import quantity

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
DATA = Path(__file__).with_name("current.json")

_WORKS = {
    "ResNet-18, batch 1": "ResNet-18, batch 1",
    "ResNet-18, batch 32": "ResNet-18, batch 32",
    "3×3 convolution": "conv 3x3",
    "1×1 convolution": "conv 1x1",
    "depthwise 3×3": "depthwise 3x3",
    "matmul 4096³": "matmul 4096³",
    "attention": "attention",
    "six odd layers, geometric mean": "other shapes",
    "ten layers of real networks, likewise": "unseen shapes",
}
_SETTINGS = "strict float32", "defaults", "TF32", "float16"
_APIS = {"cuda": "CUDA", "opencl": "OpenCL", "glsl": "OpenGL", "webgpu": "WebGPU"}

_KERNELS = (
    ("3×3 convolution", "conv", "conv 3x3", "LiteRT"),
    ("3×3 convolution", "conv", "conv 3x3", "tinygrad"),
    ("1×1 convolution", "conv", "conv 1x1", "LiteRT"),
    ("depthwise 3×3", "conv", "depthwise 3x3", "LiteRT"),
    ("preprocess, a user's kernel", "camera", "preprocess, untuned", "`torch.compile`"),
)
_BANDWIDTHS = {
    f"{work}, {dtype}": f"{work} {dtype}, default"
    for work in ("bilinear resize", "max pool", "softmax", "layer norm", "preprocess")
    for dtype in ("float32", "float16")
}
_MODELS = {
    f"{model}, {what}": f"{model}, {what}"
    for what in ("queued", "upload, run, read", "cold start", "warm start")
    for model in MODELS
}
_AGAINST_THE_API = {
    "`a * 2 + 1` over 512 MiB, untuned": ("elementwise", "buffer, untuned"),
    "the same on textures": ("elementwise", "texture_2d, untuned"),
    "bound launch": ("launches", "bound launch"),
    "the same on an adopted context": ("launches", "bound launch, adopted device"),
    "plain call": ("launches", "plain call"),
    "upload of 192 MiB": ("transfers", "upload"),
    "download of 192 MiB": ("transfers", "download"),
}
_COLD = "first result, cold"
_STARTS = {
    "first result, empty caches": _COLD,
    "first result, full caches": "first result, warm",
    "of which opening the device": "opening the device",
    "the same without tensel": "opening it without tensel",
    "peak device memory": "peak device memory",
}
_LISTED = "on_tiles", "in_pytorch", "compute", "onnx_models", "web", "c_runner"
_COLUMNS = "OpenCL", "OpenGL", "WebGPU"


class Figures:
    """The current rows of each suite, as the manual shows them."""

    def __init__(self, suites: Mapping[str, list[Row]]) -> None:
        self._suites = suites

    def _rows(self, suite: str, work: str, backends: Iterable[str] = _APIS) -> list[Row]:
        names = [f"{backend} {work}" for backend in backends]
        return [row for row in self._suites.get(suite, []) if row.name in names]

    def _peer(self, suite: str, work: str, peer: str) -> float:
        rows = self._rows(suite, work)
        return min(row.peer for row in rows if row.peer and row.peer_name.startswith(peer))

    def _each(
        self, suite: str, work: str, cell: Callable[[Row], str], backends: Iterable[str] = BACKENDS
    ) -> list[str]:
        return [cell(self._rows(suite, work, [backend])[-1]) for backend in backends]

    def _by_backend(self, suite: str, works: Mapping[str, str], peer: str) -> str:
        """A table of what was measured, each backend's with its ratio to a peer."""
        found = {
            label: {row.name.split()[0]: row for row in rows}
            for label, work in works.items()
            if (rows := [r for r in self._rows(suite, work) if r.peer_name.startswith(peer)])
        }
        apis = [api for api in _APIS if any(api in each for each in found.values())]
        lines = [
            [label, quantity(self._peer(suite, works[label], peer))]
            + [_with_ratio(each[api]) if api in each else "" for api in apis]
            for label, each in found.items()
        ]
        return _table([peer, *map(_APIS.get, apis)], lines)

    def _against(self, label: str, suite: str, work: str, peer: str) -> list[str]:
        theirs = self._peer(suite, work, peer)
        ratios = self._each(suite, work, lambda row: f"{row.ours / theirs:.2f}")
        return [label, f"{peer}: {quantity(theirs)}", *ratios]

    def tables(self) -> dict[str, str]:
        """Each table, by the name of its markers."""
        precisions = {f"{a}, {s}": f"{b}, {s}" for a, b in _WORKS.items() for s in _SETTINGS}
        host = [[label, *self._each(*at, _with_ratio)] for label, at in _AGAINST_THE_API.items()]
        starts = [
            [label, *self._each("startup", at, _alone, _APIS)] for label, at in _STARTS.items()
        ]
        over_pytorch = self._each("startup", _COLD, _as_ratio, _APIS)
        starts.insert(1, ["the same over PyTorch's", *over_pytorch])
        ops = [self._rows("launches", "op call", [backend])[0] for backend in BACKENDS]
        host.append(["`ops.add`, against a plain call", *map(_with_ratio, ops)])
        return {
            "precisions": self._by_backend("precisions", precisions, "PyTorch"),
            "models": self._by_backend("models", _MODELS, "LiteRT"),
            **{suite: self._listing(suite) for suite in _LISTED},
            "kernels": _table(["peer", *_COLUMNS], [self._against(*each) for each in _KERNELS]),
            "bandwidth": self._by_backend("bandwidth", _BANDWIDTHS, "copy"),
            "api": _table(_COLUMNS, host),
            "startup": _table(_APIS.values(), starts),
            "cpu": self._listing("ops_cpu"),
            "sharing": self._listing("sharing"),
            "waits": self._listing("gl_waits"),
            "stacks": self._listing("stacks"),
        }

    def _listing(self, suite: str) -> str:
        rows = [
            [row.name, _alone(row), f"{row.peer_name}: {quantity(row.peer or 0, row.unit)}"]
            for row in self._suites.get(suite, [])
        ]
        return _table(["tensel", "against"], rows)

    def ratios(self) -> dict[str, dict[str, float]]:
        """What the chart shows."""
        groups = {}
        for setting in "strict float32", "defaults", "float16":
            found = {a: self._rows("precisions", f"{b}, {setting}") for a, b in _WORKS.items()}
            groups[f"PyTorch, {setting}"] = {
                label: min(row.ratio or 1 for row in rows) for label, rows in found.items() if rows
            }
        groups["Other work, float32"] = {
            f"{label}: {peer.strip('`')}": min(row.ours for row in self._rows(suite, work))
            / self._peer(suite, work, peer)
            for label, suite, work, peer in _KERNELS
        }
        return groups


def _alone(row: Row) -> str:
    return quantity(row.ours, row.unit)


def _as_ratio(row: Row) -> str:
    return f"{row.ours / (row.peer or 1):.2f}×"


def _with_ratio(row: Row) -> str:
    return f"{_alone(row)} ({_as_ratio(row)})"


def _table(columns: Iterable[str], rows: list[list[str]]) -> str:
    if not rows:
        return "No full run on a GPU yet.\n"
    head = ["", *columns]
    lines = [head, ["---", *["--:"] * len(head[1:])], *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def filled(page: str, figures: Figures) -> str:
    """The page with each table written between its markers."""
    tables = figures.tables()
    block = r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)"
    return re.sub(block, lambda m: m[1] + tables[m[2]] + m[3], page, flags=re.DOTALL)


def main() -> None:
    """Rehearsals with `--small` are left out."""
    from benchmarks import chart

    parser = argparse.ArgumentParser(prog="python -m benchmarks.manual", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/benchmarks"))
    results.take_in(DATA, parser.parse_args().folder)
    figures = Figures(results.load(DATA))
    PAGE.write_text(filled(PAGE.read_text("utf-8"), figures), "utf-8")
    chart.draw(figures.ratios(), PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    main()
