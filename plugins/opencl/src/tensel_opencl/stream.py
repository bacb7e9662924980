"""A command queue that runs in order, whoever made it and however."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from tensel import DeviceError
from tensel.plugins import Signal
from tensel_opencl.errors import translate
from tensel_opencl.memory import ClResource

_PROPERTIES = cl.command_queue_properties


def _queue_of(event: cl.Event) -> cl.CommandQueue | None:
    """None for a user event, and where the driver withholds a queue that its owner released."""
    try:
        return None if event.command_type == cl.command_type.USER else event.command_queue
    except cl.LogicError:
        return None


def flush_up_to(event: cl.Event) -> None:
    """Submit an event's command: whatever waits for one that was not flushed may wait for ever."""
    if queue := _queue_of(event):
        queue.flush()


class EventSignal(Signal):
    """An event, as a point in the queue."""

    def __init__(self, event: cl.Event) -> None:
        self.native = event

    def poll(self) -> bool:
        try:
            status: int = self.native.command_execution_status
        except cl.Error as error:
            raise translate(error) from error
        if status < 0:
            raise DeviceError(f"work on the OpenCL device failed with the error code {status}")
        return status == cl.command_execution_status.COMPLETE


class Stream:
    """Orders our commands with one another, and with the user's.

    Attributes:
        bare: Whether a command may go straight to `queue`, because `submit` would add nothing.
        timed_bare: Whether it would add nothing but the event for a timer.
    """

    def __init__(self, queue: cl.CommandQueue, adopted: bool) -> None:
        self.queue = queue
        self.bare, self.timed_bare = not adopted, False
        self._adopted = adopted
        self._out_of_order = bool(queue.properties & _PROPERTIES.OUT_OF_ORDER_EXEC_MODE_ENABLE)
        self._timed: list[cl.Event] | None = None

    def submit(
        self, memories: Sequence[ClResource], enqueue: Callable[..., cl.Event], *args: Any
    ) -> None:
        """Call `enqueue(queue, *args)`, as a command that uses these memories."""
        queue = self.queue
        arrays = [memory.array for memory in memories if memory.array is not None]
        try:
            if self._out_of_order:
                cl.enqueue_barrier(queue)
            for array in arrays:
                self._follow(array.events)
            event = enqueue(queue, *args)
            if self._out_of_order:
                cl.enqueue_barrier(queue)
            if self._adopted or arrays:
                queue.flush()
        except cl.Error as error:
            raise translate(error) from error
        for array in arrays:
            # This event comes after all that the array had, and so stands for them.
            array.events[:] = [event]
        if self._timed is not None:
            self._timed.append(event)

    def _follow(self, events: Sequence[cl.Event]) -> None:
        """Hold later commands back until these events, which may be of other queues."""
        foreign = [event for event in events if _queue_of(event) != self.queue]
        for event in foreign:
            flush_up_to(event)
        if foreign:
            cl.enqueue_barrier(self.queue, wait_for=foreign)

    def signal(self) -> EventSignal:
        """Submit all work so far, and mark its end."""
        try:
            marker = cl.enqueue_marker(self.queue)
            self.queue.flush()
        except cl.Error as error:
            raise translate(error) from error
        return EventSignal(marker)

    @contextmanager
    def profiling(self) -> Iterator[list[cl.Event]]:
        """Send commands to a queue that has timers, and collect their events.

        The usual queue has none: they slow every launch, and the user's may lack them.
        """
        usual, bare = self.queue, self.bare
        earlier = self.signal().native
        self.queue, self.bare, self._timed = self._timing_queue, False, []
        self.timed_bare = bare
        try:
            self._follow([earlier])
            yield self._timed
        finally:
            timed = self._timed[-1:]
            self.queue, self.bare, self._timed, self.timed_bare = usual, bare, None, False
            self._follow(timed)

    @functools.cached_property
    def _timing_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.queue.context, self.queue.device, _PROPERTIES.PROFILING_ENABLE)
