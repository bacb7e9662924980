"""Builds programs in the background, for a driver that would not."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tensel import TenselError
from tensel_glsl.device.program import GlProgram
from tensel_glsl.gl.headless import Headless
from tensel_glsl.gl.own_context import OwnContext


class ProgramBuilder:
    """A thread with a context of its own, which hands on what it builds as binaries.

    NVIDIA lists `GL_ARB_parallel_shader_compile`, yet does most of a compute shader's build only
    when it is asked for the result. More threads only wait for one another there.
    """

    def __init__(self, make: Callable[[], Headless]) -> None:
        self._context = functools.cache(lambda: OwnContext(make()))
        self._thread = ThreadPoolExecutor(1, "tensel-glsl")

    def begin(self, source: str) -> Callable[[], bytes | None]:
        """What waits for a program's binary. After a failure there is none, and no error."""
        return self._thread.submit(self._binary, source).result

    def _binary(self, source: str) -> bytes | None:
        try:
            with self._context():
                return GlProgram(self._context(), source, []).checked().binary()
        except TenselError:
            return None

    def close(self) -> None:
        """End the thread, and let go of its context."""
        self._thread.shutdown(cancel_futures=True)
        self._context.cache_clear()
