"""Builds programs side by side, for a driver that would take them one at a time."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tensel import TenselError
from tensel_glsl.device.program import GlProgram
from tensel_glsl.gl.headless import Headless
from tensel_glsl.gl.own_context import OwnContext

_MOST_THREADS = 8


class Builders:
    """Threads with a context each, which hand on what they build as binaries.

    NVIDIA lists `GL_ARB_parallel_shader_compile`, yet does most of a compute shader's build only
    when it is asked for the result, on the thread that asks.
    """

    def __init__(self, make: Callable[[], Headless]) -> None:
        self._make, self._own = make, threading.local()
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "tensel-glsl")

    def begin(self, source: str) -> Callable[[], bytes | None]:
        """What waits for a program's binary. After a failure there is none, and no error."""
        return self._threads.submit(self._binary, source).result

    def _binary(self, source: str) -> bytes | None:
        try:
            if not hasattr(self._own, "context"):
                self._own.context = OwnContext(self._make())
            with self._own.context:
                return GlProgram(self._own.context, source, []).checked().binary()
        except TenselError:
            return None

    def close(self) -> None:
        """End the threads, and with them their contexts."""
        self._threads.shutdown(cancel_futures=True)
