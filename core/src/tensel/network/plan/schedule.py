"""`Schedule`: a network as calls of ops, each between places in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tensel.model.host import Array
from tensel.network.folding import Derivations
from tensel.network.plan.calls import PlanFunction
from tensel.network.plan.places import Location, MemoryBlock


@attrs.frozen
class Task:
    """A call of an op.

    Attributes:
        operands: None stands for a bias that there is not.
        code: To fuse, if any, with the `tensors` and `scalars` that it takes.
    """

    layer: str
    op: PlanFunction
    operands: Sequence[Location | None]
    parameters: tuple[Any, ...]
    out: Location
    code: str = ""
    tensors: Mapping[str, Location] = attrs.Factory(dict)
    scalars: Mapping[str, Any] = attrs.Factory(dict)

    @property
    def places(self) -> list[Location | None]:
        """All of them, in the order of a call's tensors."""
        return [*self.operands, *self.tensors.values(), self.out]

    @property
    def read(self) -> list[Location]:
        """All that it reads."""
        return [*filter(None, self.operands), *self.tensors.values()]

    @property
    def written(self) -> list[Location]:
        """All that it writes."""
        return [self.out]


@attrs.frozen
class CustomTask:
    """A call of a user's function, and the places for those of its results that are needed."""

    layer: str
    operator: str
    read: Sequence[Location]
    options: Mapping[str, Any]
    results: dict[int, Location] = attrs.Factory(dict)

    @property
    def written(self) -> list[Location]:
        """All that it writes."""
        return list(self.results.values())


@attrs.frozen
class Schedule:
    """Any block that is not listed here holds intermediate tensors.

    Attributes:
        inputs: Like `outputs`, each is all of its block, in C order.
        states: Those that start as zeros, and last from one run to the next.
        derivations: Keeps the constants for the schedules of other shapes to find.
        general: Whether its programs serve other sizes too.
    """

    tasks: Sequence[Task | CustomTask]
    inputs: Sequence[Location]
    outputs: Sequence[Location]
    constants: Mapping[MemoryBlock, Array]
    states: Sequence[MemoryBlock]
    derivations: Derivations
    general: bool
