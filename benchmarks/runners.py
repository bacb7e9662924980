"""What starts a bundle's runners: a C compiler, and a browser with a server for it."""

import contextlib
import functools
import http.server
import shutil
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).parents[1] / "examples" / "c_runner" / "main.c"

_LIBRARIES = {
    "opencl": "-lOpenCL",
    "glsl-es": "-lEGL -lGLESv2",
    "glsl": "-DTENSEL_DESKTOP_GL -lEGL -lOpenGL",
}
_STRICT = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Werror"
_QUIET = """--disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""
# In some starts, GWP-ASan gives an empty string an odd address. Fontconfig takes that for an
# offset, and the browser crashes. A `--disable-features` would replace Playwright's own list.
_FEATURES = "--enable-features=Vulkan,GwpAsanMalloc:ProcessSamplingProbability/0"

SOFTWARE = [f"--use-{part}=swiftshader" for part in ("webgpu-adapter", "vulkan", "angle")]
"""WebGPU on the CPU. A canvas shows nothing unless the rest of the browser draws that way too."""


def built(bundle: Path, target: str, program: Path, *flags: str, compiler: str = "cc") -> Path:
    """The example, with the runner of a bundle. It runs any bundle of that target."""
    sources = ["-I", bundle, EXAMPLE, bundle / "tensel.c", *_LIBRARIES[target].split()]
    subprocess.run(
        [compiler, *_STRICT.split(), *flags, *map(str, sources), "-o", program], check=True
    )
    return program


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    """The address of a folder, on this machine alone."""
    handler = functools.partial(_Files, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def chromium(*flags: str) -> Iterator[Any]:
    """Playwright's handle on the one that is on the path, with WebGPU."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as tool:
        args = ["--enable-unsafe-webgpu", _FEATURES, *_QUIET.split(), *flags]
        with tool.chromium.launch(executable_path=shutil.which("chromium"), args=args) as browser:
            yield browser
