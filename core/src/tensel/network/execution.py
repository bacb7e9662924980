"""`Execution`: a schedule with its memory on one device."""

import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tensel.errors import ArgumentError, LimitError, ModelError, printable
from tensel.model import Allocation, DType, ResourceKind, Storage, TensorDescriptor
from tensel.model.host import Array
from tensel.network.custom import Custom, call
from tensel.network.folding import identity
from tensel.network.graph import MOST_AXES
from tensel.network.outputs import Outputs
from tensel.network.plan.memory import plan_memory
from tensel.network.plan.places import Location, MemoryBlock
from tensel.network.plan.schedule import CustomTask, Schedule, Task
from tensel.network.progress import slowly
from tensel.ops.eager.call import run
from tensel.ops.plan.descriptors import is_contiguous, restrided
from tensel.runtime import Device, Elementwise, Graph, Tensor
from tensel.runtime.lazy import lazy
from tensel.runtime.memory.heap import Memory
from tensel.runtime.view import copy

Homes = Mapping[MemoryBlock, tuple[Memory, int]]
"""The memory of each block, and its first byte there."""

_OPERANDS = "x", "weights", "bias", "mask", "addend"


def whole(place: Location) -> TensorDescriptor:
    """An input or an output as the user sees it, with the default axes; flat, beyond five."""
    shape = place.shape if len(place.shape) <= MOST_AXES else place.size
    return TensorDescriptor(shape, place.block.dtype, storage=Storage.DENSE_BUFFER)


@attrs.frozen
class _Constant:
    values: Array
    memory: Memory


class Weights:
    """A model's constants on its device, which its executions share for as long as one needs it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held = weakref.WeakValueDictionary[Hashable, _Constant]()

    def hold(self, values: Array, dtype: DType) -> _Constant:
        """An object that keeps them there."""
        key = identity(values), dtype
        if (found := self._held.get(key)) is None:
            tensor = self._device.tensor(values.ravel(), dtype=dtype, storage=Storage.DENSE_BUFFER)
            tensor.memory.constant = True
            found = self._held[key] = _Constant(values, tensor.memory)
        return found


class Execution:
    """Outside a recording it replays a graph of its own, and copies into and out of that.

    Attributes:
        fed: The numbers of the inputs that a launch reads. Its methods take only those.
        filled: Likewise, those of the outputs that are not empty.
    """

    def __init__(
        self, device: Device, schedule: Schedule, weights: Weights, custom: Custom
    ) -> None:
        self.schedule, self._device, self._custom = schedule, device, custom
        self._lock, engine, plan = threading.RLock(), device.engine, plan_memory(schedule)
        read = {place.block for task in schedule.tasks for place in task.read}
        self.fed = [at for at, place in enumerate(schedule.inputs) if place.block in read]
        self.filled = [at for at, place in enumerate(schedule.outputs) if place.size]
        self._inputs = [schedule.inputs[at] for at in self.fed]
        self._outputs = [schedule.outputs[at] for at in self.filled]
        ends = [place.block.nbytes for place in (*self._inputs, *self._outputs)]
        if (needed := sum(plan.buffers + ends)) > (device.info.memory_bytes or needed):
            raise LimitError(
                f"the model needs {needed} bytes; {device} has {device.info.memory_bytes}"
            )
        with engine.queue.recording(None):
            buffers = [
                engine.heap.scratch(Allocation(ResourceKind.BUFFER, n)) for n in plan.buffers
            ]
            held = {b: weights.hold(values, b.dtype) for b, values in schedule.constants.items()}
            states = {b: device.zeros(b.count, storage="dense_buffer") for b in schedule.states}
        self._held, self.states = list(held.values()), list(states.values())
        self._homes = {block: (buffers[at], start) for block, (at, start) in plan.homes.items()}
        self._homes |= {block: (each.memory, 0) for block, each in held.items()}
        self._homes |= {block: (each.memory, 0) for block, each in states.items()}

    def record(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Add the launches to the graph that this thread is recording."""
        recorder, schedule = self._device.engine.queue.recorder, self.schedule
        assert recorder
        inputs = list(map(self._as_expected, inputs, self._inputs))
        ports = zip([*self._inputs, *self._outputs], [*inputs, *outputs], strict=True)
        homes = self._homes | {p.block: (t.memory, t.descriptor.offset) for p, t in ports}
        try:
            for task in slowly(schedule.tasks, "Compiling the model"):
                recorder.name(task.layer)
                if isinstance(task, Task):
                    self._op(task, homes)
                else:
                    self._users_function(task, homes)
        finally:
            recorder.name("")

    def _as_expected(self, given: Tensor, place: Location) -> Tensor:
        if is_contiguous(given.descriptor) and given.dtype is place.block.dtype:
            return given
        dense = given.descriptor.in_storage(Storage.DENSE_BUFFER, place.block.dtype)
        copy(given, converted := Tensor(self._device, dense))
        return converted

    def _tensor(self, place: Location, homes: Homes) -> Tensor:
        memory, first_byte = homes[place.block]
        return Tensor(self._device, place.descriptor(first_byte), memory)

    def _op(self, task: Task, homes: Homes) -> None:
        operands = [self._tensor(each, homes) if each else None for each in task.operands]
        tensors = {name: self._tensor(each, homes) for name, each in task.tensors.items()}
        then = Elementwise(task.code).with_args(**tensors, **task.scalars) if task.code else None
        named, out = dict(zip(_OPERANDS, operands, strict=False)), self._tensor(task.out, homes)
        try:
            run(task.op, named, task.parameters, out, then)
        except (ArgumentError, LimitError) as error:
            kind = LimitError if isinstance(error, LimitError) else ModelError
            raise kind(f"`{printable(task.layer)}`: {error}") from error

    def _users_function(self, task: CustomTask, homes: Homes) -> None:
        operands = [_in_default_axes(self._tensor(each, homes)) for each in task.read]
        results = call(self._custom[task.operator], operands, task.options)
        for at, place in task.results.items():
            result, out = results[at], self._tensor(place, homes)
            if result.shape != out.shape:
                raise ArgumentError(
                    f"the custom operator {printable(task.operator)} gave shape {result.shape}, "
                    f"and {out.shape} before"
                )
            copy(result, _like(out, result.descriptor))

    @lazy
    def _own(self) -> tuple[Graph, list[Tensor], Outputs]:
        device = self._device
        inputs = [Tensor(device, whole(each)) for each in self._inputs]
        read = {place.block for task in self.schedule.tasks for place in task.read}
        outputs = Outputs(device, [(whole(each), each.block in read) for each in self._outputs])
        with device.record() as graph:
            self.record(inputs, outputs.tensors)
        return graph, inputs, outputs

    def __call__(
        self, inputs: Sequence[Tensor | Array], use: Callable[[Graph, Outputs], Any]
    ) -> Any:
        """Fill its own graph's inputs, and give what `use` makes of that graph and its outputs."""
        with self._lock:
            graph, ours, outputs = self._own
            for given, own in zip(inputs, ours, strict=True):
                if isinstance(given, Tensor):
                    copy(given, _like(own, given.descriptor))
                else:
                    own.write(np.reshape(given, own.shape))
            return use(graph, outputs)


def _like(dense: Tensor, model: TensorDescriptor) -> Tensor:
    """A dense tensor under another's axes, which may lack a first one of size 1."""
    own = dense.descriptor
    if (own.shape, own.axes) == (model.shape, model.axes):
        return dense
    strides = own.byte_strides[len(own.shape) - len(model.shape) :]
    seen = restrided(own, model.axes, list(zip(model.shape, strides, strict=True)))
    return Tensor(dense.device, seen, dense.memory)


def _in_default_axes(dense: Tensor) -> Tensor:
    return _like(dense, TensorDescriptor(dense.shape))
