"""`Relay`: a graph's launches, as they are best queued while its scalars keep changing.

To change a scalar is to change each launch that takes it, at some microseconds apiece. So once a
scalar of many launches has been set twice, they are compiled again to read it from memory. One more
launch, which comes first, writes it there, and from then on only that one changes.
"""

import contextlib
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tensel import ir
from tensel.compile import scalars
from tensel.compile.compiler import writer
from tensel.compile.request import Request
from tensel.errors import CompileError, LimitError
from tensel.model import TensorDescriptor
from tensel.passes.relay import buffer_name
from tensel.runtime.engine import Engine
from tensel.runtime.launch.executable import Executable
from tensel.runtime.launch.replay import Replay
from tensel.runtime.launch.work import Work

_MANY = 8
"""The fewest launches whose scalar is worth compiling them again."""

_WORDS = TensorDescriptor(4, "uint32", storage="buffer")
_UINT4 = {"words": ir.vector(ir.Kind.UINT, 4)}
_AS_FLOATS, _AS_WORDS = struct.Struct("<4f"), struct.Struct("<4I")


@attrs.frozen
class _Form:
    """What is queued.

    Attributes:
        replay: A launch for each of `written`, and then the graph's own.
        written: For each scalar that is in memory, the launch that writes it, and its type.
        takers: For each scalar, the launches that still take it as a uniform.
    """

    replay: Replay
    written: Mapping[str, tuple[int, ir.Type]]
    takers: Mapping[str, Sequence[int]]

    def set(self, values: Mapping[str, Any]) -> None:
        works, changed = self.replay.works, {}
        for name, value in values.items():
            if name in self.written:
                at, type = self.written[name]
                changed[at] = works[at].with_values(_words(name, value, type))
            for at in self.takers[name]:
                changed[at] = works[at].with_values(values)
        self.replay.exchange(changed)


class Relay:
    """Launches in two forms: as they were recorded, and as they are queued."""

    def __init__(self, engine: Engine, works: Sequence[Work]) -> None:
        self._engine, self._recorded = engine, Replay(engine.queue, works)
        self._form: _Form | None = None
        self._unapplied: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._judged: set[str] = set()

    @property
    def recorded(self) -> Replay:
        """The launches alone, with the present values."""
        with self._engine.queue.lock:
            if self._unapplied:
                self._recorded.set(self._unapplied)
                self._unapplied = {}
        return self._recorded

    def run(self) -> None:
        """Queue them."""
        form = self._form
        (form.replay if form else self._recorded).run()

    def set(self, values: Mapping[str, Any]) -> None:
        """Give some scalars the values of a `snapshot`. The lock must be held."""
        if form := self._form:
            self._recorded.check(values)
            form.set(values)
            self._unapplied.update(values)
        else:
            self._recorded.set(values)
        if not values.keys() <= self._judged:
            for name in values.keys() & self._changed - self._judged:
                self._judged.add(name)
                with contextlib.suppress(LimitError):
                    self._form = self._with_in_memory(name) if self._is_common(name) else self._form
            self._changed.update(values)

    def _is_common(self, name: str) -> bool:
        (takers, *others) = self._recorded.uses[name].values()
        return not others and len(takers) >= _MANY and not self._engine.queue.failure

    def _with_in_memory(self, name: str) -> _Form:
        engine, works, uses = self._engine, self.recorded.works, self._recorded.uses
        names = [*(self._form.written if self._form else ()), name]
        written = {each: (at, next(iter(uses[each]))) for at, each in enumerate(names)}
        memories = {buffer_name(each): engine.heap.scratch(_WORDS.allocation) for each in names}
        request = Request(writer("relay", "args.words"), {"dst": _WORDS}, _UINT4, None, None)
        writing, writers = Executable(engine, request, (1, 1, 1)), []
        for each, (_, type) in written.items():
            words = _words(each, works[uses[each][type][0]].values[each], type)
            writers.append(Work(writing, [memories[buffer_name(each)]], words))
        readers = {each: _reading(each, names) for each in {w.executable for w in works}}
        changed = [Work(readers[w.executable], w.memories, w.values, memories) for w in works]
        takers = {
            scalar: [
                len(writers) + at
                for places in by_type.values()
                for at in places
                if scalar not in changed[at].executable.request.relayed
            ]
            for scalar, by_type in uses.items()
        }
        return _Form(Replay(engine.queue, writers + changed), written, takers)


def _words(name: str, value: Any, type: ir.Type) -> dict[str, tuple[int, ...]]:
    lanes = (*scalars.coerce(name, value, type), 0, 0, 0)[:4]
    if type.is_float:
        return {"words": _AS_WORDS.unpack(_AS_FLOATS.pack(*lanes))}
    return {"words": tuple(int(lane) & 0xFFFFFFFF for lane in lanes)}


def _reading(old: Executable, names: Sequence[str]) -> Executable:
    """One that reads these from memory, unless its source is native or it has no binding left."""
    relayed = tuple(name for name in old.request.scalars if name in names)
    if relayed and not old.request.compiler.recipe.target:
        with contextlib.suppress(LimitError, CompileError):
            new = Executable(old.engine, attrs.evolve(old.request, relayed=relayed), old.group)
            old.engine.programs.begin(new.emission)
            return new
    return old
