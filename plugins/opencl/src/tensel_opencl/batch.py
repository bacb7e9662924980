"""Launches in a row, queued with no event and with their arguments already set.

pyopencl makes an event for each launch, which takes NVIDIA's driver a third of the launch's time.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Sequence

from tensel_opencl import loader
from tensel_opencl.program import BoundLaunch
from tensel_opencl.stream import Stream

_Sizes = ctypes.c_size_t * 3


class Batch:
    """Each launch has a kernel object of its own. What the driver refuses goes the usual way."""

    def __init__(self, stream: Stream, launches: Sequence[BoundLaunch]) -> None:
        self._stream, self._launches = stream, launches
        self._queue, self._kernels = ctypes.c_void_p(), list[ctypes.c_void_p]()
        weakref.finalize(self, _release, self._kernels, os.getpid()).atexit = False
        made = {each: self._prepared(each) for each in dict.fromkeys(launches)}
        self._steps = [(made[each], each) for each in launches]

    def _prepared(self, launch: BoundLaunch) -> Callable[[], int]:
        """A call that gives OpenCL's status."""
        if not (kernel := launch.program.new_kernel(launch)):
            return lambda: 1
        self._kernels.append(kernel)
        sizes = _Sizes(*launch.threads), _Sizes(*launch.group)
        enqueue = loader.library().clEnqueueNDRangeKernel
        return functools.partial(enqueue, self._queue, kernel, 3, None, *sizes, 0, None, None)

    def __call__(self) -> None:
        stream, launches = self._stream, self._launches
        if not (stream.bare or stream.timed_bare):
            for launch in launches:
                launch()
            return
        # A timer needs the events of the first and the last.
        steps = self._steps[1:-1] if stream.timed_bare else self._steps
        self._queue.value = stream.queue.int_ptr
        if stream.timed_bare:
            launches[0]()
        for enqueue, launch in steps:
            if enqueue():
                launch()
        if stream.timed_bare:
            launches[-1]()


def _release(kernels: Sequence[ctypes.c_void_p], creator: int) -> None:
    # In a forked child, the driver could wait for threads that only the parent has.
    for kernel in kernels if os.getpid() == creator else ():
        loader.library().clReleaseKernel(kernel)
