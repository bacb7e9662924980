"""`BuildPool`: helper processes, for a driver that builds one program at a time in each."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tensel.emit import Manifest
from tensel.errors import ArgumentError
from tensel.model import DeviceInfo

_SETTING, _MOST = "TENSEL_BUILD_PROCESSES", 5
_MEMORY_EACH = 4 << 30
"""Of the device's, for each helper. Its context takes up to an eighth of that."""

_IDLE_SECONDS, _NAP_SECONDS = 0.5, 0.01
_HELPER = "from tensel.runtime.build_helper import serve; serve()"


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

    def __init__(self, info: DeviceInfo) -> None:
        self._device = info.backend, info.name, info.driver
        self._jobs: dict[Future[bytes | None], tuple[str, Manifest]] = {}
        self._helpers: list[threading.Thread] = []
        self._failed = False

    def add(self, source: str, manifest: Manifest, most: int) -> Callable[[], bytes | None]:
        """Offer a job. The result gives its binary, or None if the caller must build it."""
        binary = Future[bytes | None]()
        self._jobs[binary] = source, manifest
        self._helpers = [each for each in self._helpers if each.is_alive()]
        # Ahead of the need, since one takes as long to start as several programs to build.
        with contextlib.suppress(RuntimeError):
            while len(self._helpers) < min(most, 2 * len(self._jobs)) and not self._failed:
                (helper := threading.Thread(target=self._attend, daemon=True)).start()
                self._helpers.append(helper)

        def result() -> bytes | None:
            if self._jobs.pop(binary, None):
                binary.set_result(None)
            return binary.result()

        return result

    def _attend(self) -> None:
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", "-c", _HELPER]
        try:
            with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, **pipes) as process:
                try:
                    _ask(process, self._device)
                    self._hand_over(process)
                finally:
                    process.kill()
        except Exception:
            self._failed = True

    def _hand_over(self, process: Any) -> None:
        last = time.monotonic()
        while time.monotonic() < last + _IDLE_SECONDS:
            try:
                (binary, job), answer = self._jobs.popitem(), None
            except KeyError:
                time.sleep(_NAP_SECONDS)
                continue
            try:
                answer, last = _ask(process, job), time.monotonic()
            finally:
                binary.set_result(answer)


def _ask(process: Any, question: object) -> Any:
    pickle.dump(question, process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)
