"""`BuildPool`: helper processes, for a driver that builds one program at a time in each."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from tensel.errors import ArgumentError
from tensel.model import DeviceInfo

_SETTING, _MOST = "TENSEL_BUILD_PROCESSES", 5
_MEMORY_EACH = 4 << 30
"""Of the device's, for each helper. Its context takes up to an eighth of that."""

_IDLE_SECONDS, _NAP_SECONDS = 0.5, 0.01


def most_helpers(info: DeviceInfo) -> int:
    """How many the machine has room for, unless the user has said."""
    if given := os.environ.get(_SETTING):
        if not given.isdecimal():
            raise ArgumentError(f"{_SETTING} must be a count, 0 for none; got {given!r}")
        return int(given)
    if getattr(sys, "frozen", False):  # `sys.executable` would be the user's application.
        return 0
    return min(_MOST, (os.cpu_count() or 0) // 2, info.memory_bytes // _MEMORY_EACH)


class BuildPool:
    """Helpers take the newest job, and the caller builds the oldest itself until they meet.

    They start as jobs pile up, and end soon after the last. A failure of theirs costs only time.
    """

    def __init__(self) -> None:
        self._jobs: dict[Future[bytes | None], str] = {}
        self._helpers: list[threading.Thread] = []
        self._failed = False

    def add(self, source: str, command: Sequence[str], most: int) -> Callable[[], bytes | None]:
        """Offer a job. The result gives its binary, or None if the caller must build it."""
        binary = Future[bytes | None]()
        self._jobs[binary] = source
        self._helpers = [each for each in self._helpers if each.is_alive()]
        # Ahead of the need, since one takes as long to start as several programs to build.
        with contextlib.suppress(RuntimeError):
            while len(self._helpers) < min(most, 2 * len(self._jobs)) and not self._failed:
                helper = threading.Thread(target=self._attend, args=[command], daemon=True)
                helper.start()
                self._helpers.append(helper)

        def result() -> bytes | None:
            if self._jobs.pop(binary, None):
                binary.set_result(None)
            return binary.result()

        return result

    def _attend(self, command: Sequence[str]) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        try:
            with subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes) as process:
                try:
                    _answer(process)
                    self._hand_over(process)
                finally:
                    process.kill()
        except Exception:
            self._failed = True

    def _hand_over(self, process: Any) -> None:
        last = time.monotonic()
        while time.monotonic() < last + _IDLE_SECONDS:
            try:
                (binary, source), answer = self._jobs.popitem(), None
            except KeyError:
                time.sleep(_NAP_SECONDS)
                continue
            try:
                answer, last = _ask(process, source), time.monotonic()
            finally:
                binary.set_result(answer)


def _ask(process: Any, source: str) -> bytes | None:
    text = source.encode()
    process.stdin.write(b"%d\n%b" % (len(text), text))
    process.stdin.flush()
    return _answer(process)


def _answer(process: Any) -> bytes | None:
    size = int(process.stdout.readline())
    binary: bytes = process.stdout.read(size)
    return binary if 0 < len(binary) == size else None
