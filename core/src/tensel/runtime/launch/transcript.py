"""`Transcript`: the launches that a thread makes while it records."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import attrs

from tensel.model import TensorDescriptor
from tensel.runtime.launch.script import Fresh
from tensel.runtime.launch.work import Work
from tensel.runtime.memory.heap import Heap, Memory, claim_of


@attrs.define
class Passage:
    """Launches that follow each other.

    Attributes:
        prerequisites: What to call before they run, such as a check of repacked weights.
        tuner: If they are one op's, what finds the fastest variant of that.
        layer: If they are a model's, the name that a profile gives them.
    """

    works: list[Work] = attrs.Factory(list)
    prerequisites: dict[Hashable, Callable[[], object]] = attrs.Factory(dict)
    tuner: "Tuner | None" = None
    layer: str = ""

    def prepare(self) -> None:
        """Call the prerequisites."""
        for prerequisite in self.prerequisites.values():
            prerequisite()


Tuner: TypeAlias = Callable[[Callable[[Callable[[], object]], Passage], bool], Passage]
"""From a function that records a call, and whether to measure again, to the fastest launches."""


class Transcript:
    """Collects launches, and hands the memory of dropped intermediates to later ones.

    Args:
        written: The memory that the launches around these write.

    Attributes:
        script: See `Script`.
        postponed: What to call once, at the end of the recording.
    """

    def __init__(self, heap: Heap, written: frozenset[Memory] = frozenset()) -> None:
        self.passages, self.script = [Passage()], list[object]()
        self.postponed: dict[Hashable, Callable[[], object]] = {}
        self._heap, self._written = heap, set(written)
        self._holders: weakref.WeakValueDictionary[Memory, object] = weakref.WeakValueDictionary()
        self._made: dict[Hashable, list[Memory]] = defaultdict(list)

    @property
    def prerequisites(self) -> dict[Hashable, Callable[[], object]]:
        """Those of the latest launches."""
        return self.passages[-1].prerequisites

    @contextmanager
    def keeping(self, tuner: Tuner) -> Iterator[None]:
        """Make a passage of what is launched inside."""
        layer = self.passages[-1].layer
        self.passages.append(passage := Passage(layer=layer))
        yield
        passage.tuner = tuner
        self.name(layer)

    def name(self, layer: str) -> None:
        """Begin a passage, and have a profile give it and those after it this name, if any."""
        self.passages.append(Passage(layer=layer))

    def add(self, work: Work) -> None:
        """Keep a launch."""
        work.require_unreleased()
        self.passages[-1].works.append(work)
        self.script += [Fresh(each, False) for each in work.written if self._is_blank(each)]
        self.script.append(work)
        self._written.update(work.written)

    def _is_blank(self, memory: Memory) -> bool:
        """Whether it was allocated before the recording, and never written."""
        known = memory in self._written or memory in self._holders
        return not (known or memory.version or memory.exposed)

    @contextmanager
    def summarised(self) -> Iterator[list[object]]:
        """Have the script hold what is put in a list, in place of all that happens inside."""
        start, entries = len(self.script), list[object]()
        try:
            yield entries
        finally:
            self.script[start:] = entries

    def writes(self, memory: Memory) -> bool:
        """Whether a launch so far writes some memory."""
        return memory in self._written

    def allocate(self, descriptor: TensorDescriptor, holder: object) -> Memory:
        """The memory for a new tensor, which may be reused once `holder` is gone."""
        made = self._made[claim_of(descriptor)[1]]
        spare = (m for m in made if m not in self._holders and not (m.exposed or m.blocked))
        memory = next(spare, None)
        if memory is None:
            made.append(memory := self._heap.allocate(descriptor))
        memory.derived, self._holders[memory] = {}, holder
        self.script.append(Fresh(memory))
        return memory


def joined(passages: list[Passage]) -> Passage:
    """All their launches and prerequisites."""
    return Passage(
        [work for each in passages for work in each.works],
        {key: call for each in passages for key, call in each.prerequisites.items()},
    )
