"""`Graph`: launches that are recorded once and replayed as one submission."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import attrs

from tensel.compile.scalars import snapshot
from tensel.model import DeviceInfo
from tensel.runtime.engine import Engine
from tensel.runtime.launch import timing, tuning
from tensel.runtime.launch.profile import Profile
from tensel.runtime.launch.relay import Relay
from tensel.runtime.launch.replay import Replay
from tensel.runtime.launch.script import EXPORTERS, Nested, Script
from tensel.runtime.launch.transcript import Passage, Transcript, joined
from tensel.runtime.launch.work import Work


class Graph:
    """What `Device.record` gives. Calling it replays the launches; it keeps their tensors alive."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._changed = engine, dict[str, Any]()
        self._script: Script = ()
        self._take([])

    def _take(self, passages: list[Passage]) -> None:
        whole = joined(passages)
        self._relay = Relay(self._engine, whole.works)
        self._passages, self._prepare = passages, whole.prepare

    @property
    def _replay(self) -> Replay:
        return self._relay.recorded

    @contextmanager
    def recording(self) -> Iterator[Self]:
        """Fill this graph with the launches that this thread makes inside."""
        queue, recorder = self._engine.queue, Transcript(self._engine.heap)
        queue.require_usable()
        queue.require_live("another recording")
        with queue.recording(recorder):
            yield self
        self._script = recorder.script
        self._take(recorder.passages)

    def __call__(self) -> None:
        """Queue the launches, as one submission."""
        self._prepare()
        if (queue := self._engine.queue).recorders and (recorder := queue.recorder):
            with recorder.summarised() as entries:
                self._replay.run()
                entries.append(Nested(self._script, dict(self._changed)))
        else:
            self._relay.run()

    def export(
        self,
        folder: str | os.PathLike[str],
        target: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any],
        info: DeviceInfo | str | None = None,
    ) -> Path:
        """Write a bundle, which runs this graph without Python, and give its folder.

        Args:
            folder: An older bundle there is replaced, once all else has succeeded.
            target: As for `Kernel.emit`.
            inputs: By the names that the runner is to know them by, tensors that it is given.
            outputs: Likewise. Any other tensor is stored with the values that it now has.
            info: The device to plan for, or a preset's name; by default, the target's preset.
        """
        script = Nested(self._script, dict(self._changed))
        return EXPORTERS[0](self._engine, [script], folder, target, inputs, outputs, info)

    def time(self) -> float:
        """The seconds that a replay takes on the device. Tensors are left unchanged."""
        self._prepare()
        return timing.seconds_of(self._replay.works) if len(self) else 0.0

    def profile(self) -> Profile:
        """Time each launch by itself. Tensors are left unchanged."""
        self._prepare()
        layers = [each.layer for each in self._passages for _ in each.works]
        return Profile.of(self._replay.works, layers, self._engine.info)

    def set(self, /, **scalars: Any) -> Self:
        """Change a scalar in every launch that has one of that name."""
        values = snapshot(scalars)
        with self._engine.queue.lock:
            self._relay.set(values)
            self._changed |= values
        return self

    def tune(
        self, *, again: bool = False, progress: Callable[[int, int], None] | None = None
    ) -> Self:
        """Measure each op's variants and each launch's work groups, and take the fastest.

        Later calls and later processes take them too. Tensors are left unchanged.

        Args:
            again: Measure even what the disk cache has a result for.
            progress: Called with the count of parts that are done, and their total.
        """
        engine, tuned = self._engine, list[Passage]()
        engine.queue.require_live("tuning")
        written = frozenset(memory for work in self._replay.works for memory in work.written)

        def record(call: Callable[[], object]) -> Passage:
            with engine.queue.recording(recorder := Transcript(engine.heap, written)):
                call()
            made = joined(recorder.passages)
            return attrs.evolve(made, works=[work.settled() for work in made.works])

        for passage in self._passages:
            best = passage.tuner(record, again) if passage.tuner else passage
            best.prepare()
            works = [
                _in_best_group(w.settled().with_values(self._changed), again) for w in best.works
            ]
            tuned.append(Passage(works, best.prerequisites, passage.tuner, passage.layer))
            if progress:
                progress(len(tuned), len(self._passages))
        self._take(tuned)
        return self

    def __len__(self) -> int:
        return len(self._replay.works)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} launches on {self._engine.info.spec}>"


def _in_best_group(work: Work, again: bool) -> Work:
    if not tuning.has_free_group(work) or work.executable.request.group:
        return work
    return tuning.in_group(work, next(iter(tuning.seconds_by_group(work, again))))
