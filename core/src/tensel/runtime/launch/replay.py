"""`Replay`: launches that were prepared once, behind one cheap call."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensel import ir
from tensel.compile import scalars
from tensel.errors import ArgumentError, one_of
from tensel.plugins import Command
from tensel.runtime.launch.work import Work
from tensel.runtime.queue import Queue


class Replay:
    """What a `Launch` and a `Graph` each hold."""

    def __init__(self, queue: Queue, works: Sequence[Work]) -> None:
        self.queue, self.works = queue, [work.settled() for work in works]
        self._written = list(dict.fromkeys(m for work in works for m in work.written))
        self._parts: dict[int, list[Command]] = {}
        self._command: Command | None = None
        self._epoch = -1

    def run(self) -> None:
        """Queue the launches, or record them."""
        queue = self.queue
        with queue.lock:
            if self._epoch == queue.epoch and self._command:
                for memory in self._written:
                    memory.version += 1
                self._command()
                return
        if recorder := queue.recorder:
            for work in self.works:
                recorder.add(work)
        else:
            queue.call(self._check_and_run)

    def _check_and_run(self) -> None:
        queue, epoch = self.queue, self.queue.epoch
        for work in self.works:
            work.require_usable()
        if self._command is None:
            kept = self._parts
            self._parts = {at: kept.get(at) or w.commands() for at, w in enumerate(self.works)}
            commands = [command for part in self._parts.values() for command in part]
            self._command = commands[0] if len(commands) == 1 else queue.driver.batch(commands)
        for memory in self._written:
            memory.version += 1
        reporting = [work for work in self.works if work.reports]
        for work in reporting:
            work.expect_reports()
        self._command()
        if not reporting and not queue.recorders:
            self._epoch = epoch

    @functools.cached_property
    def uses(self) -> dict[str, dict[ir.Type, list[int]]]:
        """For each scalar and each type that it has, the launches that take it so."""
        uses: dict[str, dict[ir.Type, list[int]]] = {}
        for at, work in enumerate(self.works):
            for name, type in work.executable.request.scalars.items():
                uses.setdefault(name, {}).setdefault(type, []).append(at)
        return uses

    def check(self, values: Mapping[str, Any]) -> None:
        """Raise unless each value is for a scalar of these launches, and suits its type."""
        for name, value in values.items():
            if name not in self.uses:
                hint = one_of(name, sorted(self.uses))
                raise ArgumentError(f"there is no scalar `{name}` to set: {hint}")
            for wanted in self.uses[name]:
                if wanted is not ir.FLOAT or type(value) is not float:
                    scalars.coerce(name, value, wanted)

    def set(self, values: Mapping[str, Any]) -> None:
        """Give some scalars the values of a `snapshot`. The lock must be held."""
        self.check(values)
        changed = {}
        for name in values:
            for takers in self.uses[name].values():
                for at in takers:
                    if at not in changed:
                        changed[at] = self.works[at].with_values(values)
        self.exchange(changed)

    def exchange(self, changed: Mapping[int, Work]) -> None:
        """Put what `with_values` made of some launches in their place, in the driver too."""
        works, parts, command = self.works[:], self._parts, self._command
        # Without its commands for now, so that Ctrl-C cannot leave some of them out of date.
        self._parts, self._command = {}, None
        for at, work in changed.items():
            works[at] = work
            if at in parts and (self.queue.failure or not work.amend(parts[at])):
                del parts[at]
                command = None
        self.works, self._parts, self._command = works, parts, command
