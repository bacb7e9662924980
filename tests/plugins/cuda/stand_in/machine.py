"""The state of the stand-in's GPUs: memory, streams that run as late as they may, and graphs."""

import bisect
import ctypes
import itertools
import struct

import attrs
import numpy as np

LEGACY = 1
JUNK = 0xCD
LINEAR, FLAT, SOLID, LAYERED = range(4)
FORMATS = {1: "B", 2: "H", 3: "I", 8: "b", 9: "h", 10: "i", 16: "e", 32: "f"}
"""NumPy's letter for each `CUarray_format`."""


class RefusalError(Exception):
    """Ends a call with the error code of that name."""


def require(condition, code="INVALID_VALUE"):
    if not condition:
        raise RefusalError(code)


def give(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


def int32(value):
    """Arguments arrive as whole registers, whose upper half is arbitrary for an `int`."""
    return value & 0xFFFFFFFF


def junk(nbytes):
    """Bytes at an address that is a multiple of 256."""
    raw = np.full(nbytes + 256, JUNK, np.uint8)
    return raw[-raw.ctypes.data % 256 :][:nbytes]


@attrs.define(eq=False)
class Step:
    """Work that is queued, and what it comes after."""

    work: object
    after: list

    def finish(self):
        waiting = [self]
        while waiting:
            step = waiting[-1]
            if step.after:
                waiting.append(step.after.pop())
                continue
            work, step.work = waiting.pop().work, None
            if work:
                work()


@attrs.define(eq=False)
class Graph:
    """Work by node, the destructors of its user objects, and its (earlier, later) nodes."""

    nodes: dict = attrs.Factory(dict)
    tokens: list = attrs.Factory(list)
    edges: list = attrs.Factory(list)

    def work(self):
        works = list(self.nodes.values())
        return lambda: [work() for work in works]


@attrs.define(eq=False)
class Stream:
    last: Step = attrs.Factory(lambda: Step(None, []))
    capture: Graph | None = None

    def add(self, work, *after):
        if self.capture is None:
            self.last = Step(work, [self.last, *after])
        else:
            require(not after, "STREAM_CAPTURE_ISOLATION")
            self.capture.nodes[object()] = work

    def finish(self):
        require(self.capture is None, "STREAM_CAPTURE_UNSUPPORTED")
        self.last.finish()


@attrs.define(eq=False)
class Array:
    """Texels in rows, of a CUDA array or of linear memory."""

    kind: int
    letter: str
    channels: int
    extent: tuple
    data: np.ndarray = None
    surfaces: bool = True
    alive: bool = True

    @property
    def texel_bytes(self):
        return np.dtype(self.letter).itemsize * self.channels

    def as_struct(self, letter, has_border):
        """What `cuda.h` takes a texture or a surface object to point to."""
        fields = ord(letter), self.channels, self.extent[0], *self.extent, self.kind, has_border
        return np.frombuffer(
            struct.pack("P9l", self.data.ctypes.data, *fields, self.texel_bytes), "B"
        )


class Machine:
    def __init__(self):
        self.objects, self.memory, self._starts = {}, {}, []
        self.default_streams = {}
        self._handles = itertools.count(1 << 12)

    def new(self, thing):
        self.objects[handle := next(self._handles)] = thing
        return handle

    def get(self, handle, kind):
        require(isinstance(self.objects.get(handle), kind), "INVALID_HANDLE")
        return self.objects[handle]

    def drop(self, handle, kind):
        self.get(handle, kind)
        return self.objects.pop(handle)

    def stream(self, handle, context):
        if handle in (0, None, LEGACY):
            require(context, "INVALID_CONTEXT")
            return self.default_streams.setdefault(context, Stream())
        return self.get(handle, Stream)

    @property
    def streams(self):
        made = [each for each in self.objects.values() if isinstance(each, Stream)]
        return [*self.default_streams.values(), *made]

    def finish(self):
        for stream in self.streams:
            stream.finish()

    def add_memory(self, address, nbytes, holder):
        if address not in self.memory:
            bisect.insort(self._starts, address)
        self.memory[address] = nbytes, holder
        return address

    def remove_memory(self, address):
        require(address in self.memory)
        del self._starts[bisect.bisect_left(self._starts, address)]
        return self.memory.pop(address)[1]

    def holds(self, address, nbytes=1):
        at = bisect.bisect_right(self._starts, address)
        start = self._starts[at - 1] if at else None
        return bool(at) and address + nbytes <= start + self.memory[start][0]
