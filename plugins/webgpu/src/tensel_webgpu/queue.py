"""An in-order queue that gathers work into few submissions, which are costly."""

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import attrs

from tensel import TenselError
from tensel.plugins import Command, Signal
from tensel_webgpu import native
from tensel_webgpu.native import Handle, ffi, lib
from tensel_webgpu.resources import GpuResource
from tensel_webgpu.steps import Encoder, Step, split
from tensel_webgpu.timeline import Timeline

STEP_LOAD = 1 << 17
"""The least that a step counts towards a submission; a dispatch counts its threads, if more."""

_FULL_LOAD = 128 * STEP_LOAD

_LONG_BATCH = 16
"""Steps from which a batch is worth a submission of its own."""

_HEAD_START = 2 / 3
"""The share of a round trip's batch that the GPU works on while the rest is encoded."""


def carry_writes(encoder: Handle) -> None:
    """A step that does nothing, but needs a submission."""


@attrs.define(eq=False)
class Recording:
    """Steps to submit together, their load, and those of their resources that are the user's."""

    steps: list[Step] = attrs.Factory(list)
    load: int = 0
    borrowed: set[GpuResource] = attrs.Factory(set)

    def extend(self, steps: Iterable[Step], load: int, borrowed: Iterable[GpuResource]) -> None:
        """Add steps."""
        self.steps += steps
        self.load += load
        self.borrowed.update(borrowed)


class Submitter:
    """Holds steps back until there are enough or their results are wanted; if `eager`, never."""

    def __init__(self, device: Any, *, eager: bool) -> None:
        self.device = device
        self.encoder = Encoder(device)
        self._queue = native.handle(device.queue)
        self._capacity = 0 if eager else _FULL_LOAD
        self._steps: list[Step] = []
        self._load = 0
        self._awaited = False
        self._recording: Recording | None = None
        self._retired: list[GpuResource] = []
        self._timeline = Timeline(device)

    def add(self, step: Step, load: int = STEP_LOAD, borrowed: Sequence[GpuResource] = ()) -> None:
        """Queue a step. One that uses `borrowed` objects goes at once, while they are intact."""
        if self._recording:
            self._recording.extend([step], load, borrowed)
        else:
            self._take((step,), load, borrowed)

    def _take(self, steps: Sequence[Step], load: int, borrowed: Collection[GpuResource]) -> None:
        if not borrowed:
            self._steps += steps
            self._load += load
            if self._load >= self._capacity:
                self.flush()
            return
        with native.destruction:
            for resource in borrowed:
                resource.require_usable()
            try:
                self._steps += steps
                self.flush()
            finally:
                # Not even Ctrl-C may leave them waiting, with their objects unguarded.
                if self._steps:
                    self.flush()

    def flush(self) -> None:
        """Submit the steps that are held back."""
        if self._steps:
            self._submit_steps(len(self._steps))
            self._load = 0
        self._drop_retired()

    def flush_to_wait(self) -> None:
        """The same, for one who waits for them, and so leaves the GPU idle."""
        self._awaited = True
        self.flush()

    def _submit_steps(self, count: int) -> None:
        try:
            with native.translated_errors():
                native.require_alive(self.device)
                for part in split(self._steps[:count]):
                    self.submit(self.encoder.encode(part), len(part))
        except TenselError:
            self._steps.clear()
            raise

    def submit(self, commands: Handle | None = None, steps: int = 0) -> None:
        """Submit what was written to wgpu's queue, and then the commands of so many steps."""
        buffers = () if commands is None else (commands,)
        count = len(buffers)
        with native.destruction:
            native.require_alive(self.device)
            # No call comes between these two, so Ctrl-C neither loses a step nor repeats one.
            del self._steps[:steps]
            lib.wgpuQueueSubmit(self._queue, count, buffers)

    def record(self, commands: Iterable[Command]) -> Recording:
        """What these commands would queue."""
        recording = Recording()
        try:
            self._recording = recording
            for command in commands:
                command()
        finally:
            self._recording = None
        return recording

    def batch(self, commands: Iterable[Command]) -> Command:
        """One command for these.

        It encodes them anew each time. A command buffer serves once, and none can be made ahead:
        wgpu-native leaks one that is never submitted, with all the memory that it names.
        """
        recording = self.record(commands)
        if len(recording.steps) < _LONG_BATCH:
            return functools.partial(self.extend, recording)
        light, recording.load = recording.load < self._capacity, _FULL_LOAD
        run = self._extend_light if light and not recording.borrowed else self.extend
        return functools.partial(run, recording)

    def _extend_light(self, recording: Recording) -> None:
        """A wait, an upload and then a batch are a round trip, whose download can take its end."""
        in_round_trip = self._awaited and self._steps == [carry_writes] and not self._recording
        self._awaited = False
        if in_round_trip:
            self._steps += recording.steps
            self._submit_steps(round(len(self._steps) * _HEAD_START))
        else:
            self.extend(recording)

    def extend(self, recording: Recording) -> None:
        """Queue recorded steps, as `add` does one."""
        if self._recording:
            self._recording.extend(recording.steps, recording.load, recording.borrowed)
        else:
            self._take(recording.steps, recording.load, recording.borrowed)

    def retire(self, resource: GpuResource) -> None:
        """Drop a resource as soon as no step that is held back can need it."""
        self._retired.append(resource)
        if not self._steps:
            self._drop_retired()

    def reclaim(self) -> None:
        """Drop the retired resources now."""
        if self._retired:
            self.flush()

    def _drop_retired(self) -> None:
        while self._retired:
            resource = self._retired.pop()
            self.encoder.bind_groups.forget(resource)
            resource.drop()

    def signal(self) -> Signal:
        """Submit all steps, and mark their end."""
        self.flush_to_wait()
        return self._timeline.mark()

    def wait(self) -> None:
        """Block until all that was submitted is done, and its callbacks have run."""
        lib.wgpuDevicePoll(native.handle(self.device), True, ffi.NULL)
