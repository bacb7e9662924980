"""`Work`: one launch, with its memory and its scalar values."""

import copy
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tensel.lower.reports import FAULT_WORDS, FAULTS, LOG
from tensel.model import Access, Allocation, ResourceKind
from tensel.passes.locks import LOCK
from tensel.passes.spill import TABLES
from tensel.plugins import Command
from tensel.runtime.launch.executable import Executable
from tensel.runtime.memory.heap import Memory
from tensel.runtime.reports import fault_error


class Work:
    """A launch that can be queued any number of times.

    Attributes:
        memories: Of the tensors in `executable.names`.
        reports: Whether it can report a fault, or print.
    """

    def __init__(
        self,
        executable: Executable,
        memories: Sequence[Memory],
        values: Mapping[str, Any],
        relays: Mapping[Any, Memory] | None = None,
    ) -> None:
        self.executable, self.memories, self._relays = executable, memories, relays or {}
        self.values = {name: copy.copy(values[name]) for name in executable.request.scalars}
        self._scalars = executable.pack_scalars(values)
        self.written = [memories[at] for at in executable.written]
        heap = executable.engine.heap
        self.require_unreleased()
        self._faults: Memory | None = None
        own = executable.emission.own_memory
        self.reports = FAULTS in own or LOG in own
        self._bound = [
            self._own_memory(own[place]) if at is None else memories[at]
            for place, at in enumerate(executable.bound)
        ]
        self._copies: list[tuple[Memory, Memory]] = []
        for at in executable.copied:
            original = self._bound[at]
            self._bound[at] = snapshot = heap.scratch(original.resource.allocation)
            self._copies.append((original, snapshot))

    def _own_memory(self, name: str | None) -> Memory:
        executable, engine = self.executable, self.executable.engine
        if name in self._relays:
            return self._relays[name]
        if name == TABLES:
            return executable.tables
        if name == LOG:
            return engine.log.memory
        if name not in (FAULTS, LOCK):
            return engine.heap.scratch(Allocation(ResourceKind.BUFFER, executable.spill_bytes))
        zeros = engine.heap.zeros(Allocation(ResourceKind.BUFFER, 4 * FAULT_WORDS))
        self._faults = zeros if name == FAULTS else self._faults
        return zeros

    @property
    def read(self) -> list[Memory]:
        """The memory of the tensors that the kernel reads."""
        uses = self.executable.request.compiler.interface.tensors
        pairs = zip(self.executable.names, self.memories, strict=True)
        return [memory for name, memory in pairs if Access.READ in uses[name].access]

    def require_unreleased(self) -> None:
        """Raise if a tensor is released. One that another device holds may be back in time."""
        if any(memory.released for memory in self.memories):
            self.require_usable()

    def require_usable(self) -> None:
        """Raise if a tensor is released, or handed to another device."""
        for name, memory in zip(self.executable.names, self.memories, strict=True):
            memory.require_usable(f"`{name}`")

    def commands(self) -> list[Command]:
        """What the driver must do, in order. The queue's lock must be held."""
        self.require_usable()
        executable, driver = self.executable, self.executable.engine.queue.driver
        resources = [memory.resource for memory in self._bound]
        return [
            *(functools.partial(driver.copy, a.resource, b.resource) for a, b in self._copies),
            *(
                executable.program.bind(resources, self._scalars + rest, n, executable.group)
                for rest, n in executable.dispatches
            ),
        ]

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """The same launch on the same memory, with those of the values that it has scalars for."""
        new, merged = object.__new__(type(self)), self.values.copy()
        for name in values:
            if name in merged:
                merged[name] = values[name]
        new.__dict__ = self.__dict__.copy()
        new.values, new._scalars = merged, self.executable.pack_scalars(merged)
        return new

    def amend(self, commands: Sequence[Command]) -> bool:
        """Give this launch's values to what `commands` gave before. Whether the driver could."""
        amend, at = self.executable.engine.queue.driver.amend, len(self._copies)
        for rest, _ in self.executable.dispatches:
            if not amend(commands[at], self._scalars + rest):
                return False
            at += 1
        return True

    def run(self) -> None:
        """Queue it once. The queue's lock must be held."""
        commands = self.commands()
        # First, so that Ctrl-C cannot leave a write unnoted.
        for memory in self.written:
            memory.version += 1
        if self.reports:
            self.expect_reports()
        for command in commands:
            command()

    def expect_reports(self) -> None:
        """Have the next wait look at what a run reports. The queue's lock must be held."""
        executable = self.executable
        if self._faults:
            executable.engine.queue.checks[self._first_fault] = None
        if LOG in executable.emission.own_memory:
            executable.engine.log.expect(executable.tag, executable.emission)

    def _first_fault(self) -> Exception | None:
        """The first that was recorded since the last call."""
        assert self._faults
        executable, record = self.executable, np.zeros(FAULT_WORDS, np.int32)
        queue = executable.engine.queue
        queue.call(queue.driver.download, self._faults.resource, record.view(np.uint8))
        faulted, number, *values = record.tolist()
        if not faulted:
            return None
        queue.call(queue.driver.clear, self._faults.resource)
        site = executable.emission.sites[number]
        return fault_error(site, values, executable.request, queue.info)

    def on(self, executable: Executable, stand_ins: Mapping[Hashable, Memory]) -> Self:
        """The same launch by another executable, with other memory in place of some."""
        memories = [stand_ins.get(place_of(memory), memory) for memory in self.memories]
        return type(self)(executable, memories, self.values, self._relays)

    def settled(self) -> Self:
        """This launch, once its program is built."""
        executable = self.executable.settled()
        return self if executable is self.executable else self.on(executable, {})


def place_of(memory: Memory) -> Hashable:
    """Equal for memories that are the very same bytes."""
    return memory.resource.identity, memory.resource.first_byte, memory.resource.allocation


def launch(executable: Executable, memories: Sequence[Memory], values: Mapping[str, Any]) -> None:
    """Queue a launch once, or record it."""
    if not executable.run_directly(memories, values):
        queue, work = executable.engine.queue, Work(executable.sharing(memories), memories, values)
        if recorder := queue.recorder:
            recorder.add(work)
        else:
            queue.call(work.settled().run)
