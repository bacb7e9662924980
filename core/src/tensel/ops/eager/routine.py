"""`Routine`: a plan that is ready to run on one device."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensel.compile.compiler import kept
from tensel.model.host import Array
from tensel.ops.plan.planner import Late, Plan, Value
from tensel.runtime import Device, Tensor
from tensel.runtime.derived import derived
from tensel.runtime.launch.executable import find
from tensel.runtime.launch.work import launch

_KEPT_TABLES = 32


class Routine:
    """Holds each launch's executable, and allocates each temporary for as long as it is used.

    Args:
        device: Where it runs.
        plan: What it runs.
        given: The values that each call supplies tensors for.
        scalars: Late scalars, of the types that each call has.
    """

    form: Any
    """The `CallForm` that it was made from, if it is a whole op."""

    def __init__(
        self, device: Device, plan: Plan, given: Sequence[Value | None], scalars: Mapping[str, Any]
    ) -> None:
        self.device, self.choices = device, plan.choices
        self._tables = list(plan.tables.values())
        self._packed = [
            (
                given.index(operand),
                key,
                value.descriptor,
                Routine(device, inner, [operand, value], {}),
            )
            for value, (key, operand, inner) in plan.packed.items()
        ]
        slots = [*given, *plan.tables, *plan.packed]
        known, last_use = len(slots), dict[int, list[int]]()
        numbers = {value: number for number, value in enumerate(slots)}
        self._launches = []
        for step in plan.steps:
            args = {**step.args, **step.late(scalars)}
            executable = find(device.engine, step.kernel, args, step.grid, step.group, soon=True)
            descriptors = executable.request.descriptors
            owners = [(step.args.get(n) or Value(descriptors[n])).owner for n in executable.names]
            fresh = [each for each in dict.fromkeys(owners) if each not in numbers]
            numbers |= {each: known + at for at, each in enumerate(fresh)}
            known += len(fresh)
            places, done = [numbers[each] for each in owners], list[int]()
            last_use |= dict.fromkeys(places, done)
            fixed = {name: arg for name, arg in step.args.items() if type(arg) is not Value}
            late = step if any(type(arg) is Late for arg in step.args.values()) else None
            self._launches.append(
                (executable, [v.descriptor for v in fresh], places, fixed, late, done)
            )
        self.result, self._result = plan.result.descriptor, numbers[plan.result]
        for number, done in last_use.items():
            if number >= len(slots) and number != self._result:
                done.append(number)

    def __call__(
        self, held: list[Any], scalars: Mapping[str, Any], result: Tensor | None = None
    ) -> Tensor:
        """Queue or record the launches, on a tensor for each given value. The list is used up.

        A `result` is used where one would be allocated.
        """
        device = self.device
        for constants in self._tables:
            held.append(_table(device, constants))
        for operand, key, packed, pack in self._packed:
            held.append(derived(held[operand], key, packed, pack.fill))
        for executable, fresh, places, fixed, late, done in self._launches:
            for descriptor in fresh:
                given = result is not None and len(held) == self._result
                held.append(result if given else Tensor(device, descriptor))
            values = fixed | late.late(scalars) if late else fixed
            launch(executable, [held[at].memory for at in places], values)
            for at in done:
                held[at] = None
        written: Tensor = held[self._result]
        return written

    def fill(self, operand: Tensor, packed: Tensor) -> None:
        """Run a plan that packs an operand."""
        self([operand, packed], {})


def _table(device: Device, values: Array) -> Tensor:
    """Constants, uploaded at once even while a graph is being recorded."""

    def upload() -> Tensor:
        with device.engine.queue.recording(None):
            return device.tensor(values, storage="dense_buffer")

    table: Tensor = kept(
        device.engine.tables, (values.shape, values.tobytes()), _KEPT_TABLES, upload
    )
    return table
