"""`Programs`: what a device's driver has compiled, by source."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tensel.compile import cache
from tensel.compile.pipeline import Emission
from tensel.errors import CompileError
from tensel.plugins import Program
from tensel.runtime.build_pool import BuildPool, most_helpers
from tensel.runtime.queue import Queue

_KEPT_PROGRAMS = 512

_OWN_BUILDS = 4
"""The new programs in a row that are not worth starting other processes for."""


class Programs:
    """Finds each program in memory, else makes it from the disk cache's binary, or from source."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._made: OrderedDict[str, Callable[[], Program[Any]]] = OrderedDict()
        self._pool, self._begun = BuildPool(), 0

    def __len__(self) -> int:
        return len(self._made)

    def begin(self, emission: Emission) -> None:
        """Let the driver start on a program that will be wanted later."""
        self._queue.call(self._find, emission, soon=True)

    def get(self, emission: Emission, *, native: bool) -> Program[Any]:
        """The program for some source."""
        self._begun = 0
        try:
            return self._queue.call(lambda: self._find(emission, soon=False)())
        except BaseException as error:
            self._made.pop(emission.source, None)
            if not isinstance(error, CompileError):
                raise
            lines = enumerate(emission.source.splitlines(), 1)
            listing = "\n".join(f"{number:4} {line}" for number, line in lines)
            ours = "code that tensel generated, which is a bug in tensel"
            blame = f"{self._queue.info.name} rejected {'this native kernel' if native else ours}"
            raise CompileError(f"{blame}:\n{error}\n\n{listing}") from None

    def _find(self, emission: Emission, *, soon: bool) -> Callable[[], Program[Any]]:
        source = emission.source
        if source not in self._made:
            key = cache.device_key(self._queue.info, source)
            build = self._build(emission, stored := cache.load("programs", key), soon)

            def finish() -> Program[Any]:
                program = build()
                if stored is None and (binary := program.binary()):
                    cache.store("programs", key, binary)
                return program

            self._made[source] = functools.cache(finish)
            if len(self._made) > _KEPT_PROGRAMS:
                self._made.popitem(last=False)
        self._made.move_to_end(source)
        return self._made[source]

    def _build(
        self, emission: Emission, stored: bytes | None, soon: bool
    ) -> Callable[[], Program[Any]]:
        driver, given = self._queue.driver, (emission.source, emission.manifest)
        if not soon:
            return lambda: driver.compile(*given, stored)
        if driver.builder and stored is None:
            self._begun += 1
            if self._begun > _OWN_BUILDS and (most := most_helpers(driver.info)):
                binary = self._pool.add(emission.source, driver.builder, most)
                return lambda: driver.compile(*given, binary())
        return driver.compile_soon(*given, stored)

    def close(self) -> None:
        """Drop them all."""
        self._made.clear()
