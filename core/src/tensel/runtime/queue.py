"""`Queue`: a driver behind the lock that lets several threads use it."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ParamSpec, Protocol, TypeVar

from tensel.errors import DeviceError
from tensel.plugins import Bytes, Driver, Resource, Signal

P = ParamSpec("P")
T = TypeVar("T")

FORKED = (
    "this process was forked after a GPU driver was started, and drivers do not survive that; "
    "start workers with multiprocessing.get_context('spawn')"
)
_SPIN_SECONDS = {"gpu": 2e-3, "cpu": 1e-4}
"""How long a wait polls before it sleeps. A CPU device needs the core that polling takes."""

_LONGEST_NAP = 2e-3


class Recorder(Protocol):
    """Takes one thread's launches and allocations while it records."""

    @property
    def prerequisites(self) -> dict[Hashable, Callable[[], object]]:
        """What to call before each replay, such as a check that repacked weights are current."""

    @property
    def postponed(self) -> dict[Hashable, Callable[[], object]]:
        """What to call once, at the end of the recording."""

    def writes(self, memory: Any) -> bool:
        """Whether a launch that was recorded so far writes some memory."""

    def add(self, work: Any) -> None:
        """Keep a launch."""

    def keeping(self, tuner: Any) -> AbstractContextManager[None]:
        """Note that the launches made inside are those of an op that has variants."""

    def summarised(self) -> AbstractContextManager[list[object]]:
        """Note that what is put in the list describes the launches made inside, for an export."""

    def name(self, layer: str) -> None:
        """Note that the next launches are those of a model's layer; with "", that they are not."""

    def allocate(self, descriptor: Any, holder: object) -> Any:
        """The memory for a new tensor, which may be reused once `holder` is gone."""


class Ending(Protocol):
    """A hold on something of the driver's."""

    def end(self) -> None:
        """Let go of it, with the lock held. A second call does nothing."""


class Queue:
    """One device's in-order work.

    Attributes:
        lock: Held around every call of the driver.
        epoch: Grows whenever something that a prepared launch relies on may have changed.
        failure: Why the device can no longer be used.
        recorders: The graph that each recording thread is filling.
        checks: What to call after the next wait: each may give the error for a kernel's fault.
        ended: What to let go of before the next call.
    """

    def __init__(self, driver: Driver[Any]) -> None:
        self.driver = driver
        self.info = driver.info
        self.lock = driver.lock
        self.epoch = 0
        self.failure: str | None = None
        self.recorders: dict[int, Recorder] = {}
        self.checks: dict[Callable[[], Exception | None], None] = {}
        self.ended: deque[Ending] = deque()
        _queues.add(self)

    def require_usable(self) -> None:
        """Raise if the device is closed or forked."""
        if self.failure:
            raise DeviceError(f"{self.info.spec} cannot be used: {self.failure}")

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call something that uses the driver."""
        with self.lock:
            if self.failure:
                self.require_usable()
            if self.ended:
                self._finish_ended()
            return function(*args, **kwargs)

    def _finish_ended(self) -> None:
        while self.ended:
            # Taken off afterwards, so that one which Ctrl-C cuts short is ended again.
            self.ended[0].end()
            self.ended.popleft()

    def end_soon(self, lease: Ending) -> None:
        """End a lease, even from a finaliser: now if the driver is idle, else at its next call."""
        if self.failure:
            return
        self.ended.append(lease)
        # The collector may have interrupted this very thread in the middle of a driver call.
        if self.lock._is_owned():  # type: ignore[attr-defined]  # noqa: SLF001
            return
        try:
            if self.lock.acquire(blocking=False):
                self._finish_ended()
        finally:
            # Without asking first whether it is held: Ctrl-C could strike between the two calls.
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:
                pass

    @property
    def recorder(self) -> Recorder | None:
        """The graph that this thread is recording, if any."""
        return self.recorders.get(threading.get_ident()) if self.recorders else None

    @contextmanager
    def recording(self, recorder: Recorder | None) -> Iterator[None]:
        """Send this thread's launches to a graph; with None, run them even while recording."""
        thread = threading.get_ident()
        outer = self.recorders.pop(thread, None)
        try:
            if recorder:
                self.recorders[thread] = recorder
            self.epoch += 1
            yield
            if recorder:
                del self.recorders[thread]
                while recorder.postponed:
                    recorder.postponed.popitem()[1]()
        finally:
            self.recorders.pop(thread, None)
            if outer:
                self.recorders[thread] = outer
            self.epoch += 1

    def require_live(self, what: str) -> None:
        """Raise if this thread is recording, where `what` could not be replayed."""
        if self.recorder:
            raise DeviceError(
                f"{what} cannot be recorded in a graph; do it before or after `record()`"
            )

    def wait(self, signal: Signal, timeout: float | None = None, *, spin: bool = False) -> None:
        """Wait for a signal, holding no lock, so that other threads and Ctrl-C get through."""
        start = time.perf_counter()
        patience = _SPIN_SECONDS.get(self.info.kind, 0)
        while not self.call(signal.poll):
            waited = time.perf_counter() - start
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"{self.info.spec} was still busy after {timeout} s")
            if not spin and waited > patience:
                time.sleep(min(waited / 32, _LONGEST_NAP))
        if self.checks:
            self._report_faults()

    def _report_faults(self) -> None:
        """Raise the earliest fault, and forget the others, so that the next wait is clean."""
        with self.lock:
            checks, self.checks = self.checks, {}
        faults = [fault for check in checks if (fault := check())]
        if faults:
            raise faults[0]

    def synchronize(self) -> None:
        """Wait for all work so far."""
        self.wait(self.call(self.driver.signal))

    def download(self, resource: Resource, out: Bytes) -> None:
        """Wait for all work so far, and read what it left in a resource."""
        if begun := self.call(self.driver.download_soon, resource):
            self.wait(begun)
            self.call(begun.finish, out)
        else:
            self.synchronize()
            self.call(self.driver.download, resource, out)


_queues: weakref.WeakSet[Queue] = weakref.WeakSet()
_inherited: list[Queue] = []


def _after_fork() -> None:
    # The child keeps the drivers for ever: even their destructors could hang.
    _inherited.extend(_queues)
    for queue in _inherited:
        queue.lock, queue.failure = threading.RLock(), FORKED
        queue.epoch += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
