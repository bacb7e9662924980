"""`Assembly`: goes through a recording's script, and plans each op and model for the target."""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tensel.model import Access, Allocation, DeviceInfo, ResourceKind, Storage, host
from tensel.model.host import Array
from tensel.network import custom
from tensel.network.bundle.parts import BundleLaunch, BundleMemory, BundleTensor
from tensel.network.bundle.resident import Residents
from tensel.network.folding import identity
from tensel.network.forms import form_of
from tensel.network.plan.calls import for_any_sizes
from tensel.network.plan.places import Location, MemoryBlock
from tensel.network.plan.schedule import CustomTask, Task
from tensel.network.progress import slowly
from tensel.network.recorded import RecordedModel
from tensel.ops.eager.form import CallForm, RecordedOp
from tensel.ops.eager.routine import Routine
from tensel.ops.plan.descriptors import is_contiguous, relabelled
from tensel.ops.plan.planner import Plan, Value
from tensel.runtime import Device, Tensor
from tensel.runtime.launch.script import Fresh, Nested, Script
from tensel.runtime.launch.transcript import Transcript
from tensel.runtime.launch.work import Work


@attrs.frozen
class _Packing:
    """The launches that pack an operand. If that never changes, they are run now instead."""

    operand: BundleTensor
    result: BundleTensor
    plan: Plan
    given: Sequence[Value]
    launches: Sequence[BundleLaunch]


class Assembly:
    """Only packing and downloads use the device.

    Attributes:
        given: The memory that a runner's caller fills.
    """

    def __init__(self, device: Device, info: DeviceInfo) -> None:
        self.info, self.residents, self.given = info, Residents(device, info), set[BundleMemory]()
        self._device, self._steps = device, list[BundleLaunch | _Packing]()
        self._shared: dict[Hashable, Any] = {}

    def add(self, script: Script) -> None:
        """Add the launches of each entry."""
        for entry in script:
            match entry:
                case Fresh():
                    self.residents.renew(entry.memory, temporary=entry.temporary)
                case Nested():
                    self._nested(entry)
                case Work():
                    self._kernel(entry)
                case RecordedOp():
                    self._recorded_op(entry)
                case RecordedModel():
                    self._model(entry)
                case _:
                    raise AssertionError(entry)

    @property
    def launches(self) -> list[BundleLaunch]:
        """All so far, with those that pack."""
        return [x for s in self._steps for x in (s.launches if isinstance(s, _Packing) else [s])]

    def finished(self) -> list[BundleLaunch]:
        """The launches of a run."""
        written = (each.using(Access.WRITE) for each in self.launches)
        changing, launches = self.given.union(*written), list[BundleLaunch]()
        for step in self._steps:
            if isinstance(step, BundleLaunch):
                launches.append(step)
            elif step.operand.memory in changing:
                launches += step.launches
            else:
                step.result.memory.temporary = False
                step.result.memory.contents = functools.partial(self._packed, step)
        return launches

    def _packed(self, packing: _Packing) -> bytes:
        memory, source = packing.operand.memory, packing.operand.descriptor
        operand, result = (Tensor(self._device, v.descriptor) for v in packing.given)
        stored = memory.contents() if memory.contents else bytes(source.nbytes)
        operand.write(source.unpack(stored[: source.nbytes]))
        Routine(self._device, packing.plan, packing.given, {}).fill(operand, result)
        return result.descriptor.pack(result.numpy()).tobytes()

    def _nested(self, graph: Nested) -> None:
        start = len(self._steps)
        self.add(graph.script)
        for at, step in enumerate(self._steps[start:], start):
            if isinstance(step, BundleLaunch):
                values = {name: graph.scalars.get(name, old) for name, old in step.values.items()}
                self._steps[at] = attrs.evolve(step, values=values)

    def _kernel(self, work: Work) -> None:
        request, uses = work.executable.request, work.executable.request.compiler.interface.tensors
        tensors = {
            name: self.residents.use(request.descriptors[name], memory, uses[name].access)
            for name, memory in zip(work.executable.names, work.memories, strict=True)
        }
        descriptors = {name: each.descriptor for name, each in tensors.items()}
        request = attrs.evolve(request, descriptors=descriptors, aliased=frozenset(), overlaps={})
        memories = {name: each.memory for name, each in tensors.items()}
        self._steps.append(
            BundleLaunch(request.compiler.recipe.name, request, memories, work.values)
        )

    def _recorded_op(self, call: RecordedOp) -> None:
        *operands, (result, out) = zip(call.form.given, call.held, strict=True)
        tensors = [self.residents.use(d, m, Access.READ) if d and m else None for d, m in operands]
        assert result and out
        covers = (
            not result.strides and result.nbytes - result.offset == out.resource.allocation.nbytes
        )
        if call.allocates or covers:
            self.residents.renew(out, temporary=call.allocates)
        self._op(call.form, [*tensors, self.residents.use(result, out, Access.WRITE)], call.scalars)

    def _op(
        self,
        form: CallForm,
        tensors: Sequence[BundleTensor | None],
        scalars: Mapping[str, Any],
        layer: str = "",
    ) -> None:
        # An app compiles at each start, and a preset does not say which sizes its GPU would favour.
        op = form.op if self.info.driver else for_any_sizes(form.op)
        form = attrs.evolve(
            form, op=op, given=[each.descriptor if each else None for each in tensors]
        )
        plan, values = form.planned(self.info, {})
        homes = {v: each.memory for v, each in zip(values, tensors, strict=True) if v and each}
        for value, (key, operand, inner) in plan.packed.items():
            source = BundleTensor(operand.descriptor, homes[operand])
            made = self._shared.setdefault((source, key), BundleTensor.new(value.descriptor))
            homes[value] = made.memory
            launches = list(self._launches(inner, homes, {}, layer))
            self._steps.append(_Packing(source, made, inner, [operand, value], launches))
        self._steps += self._launches(plan, homes, scalars, layer)

    def _launches(
        self, plan: Plan, homes: dict[Value, BundleMemory], scalars: Mapping[str, Any], layer: str
    ) -> Iterator[BundleLaunch]:
        for table, values in plan.tables.items():
            homes[table] = self._constant(values, MemoryBlock(values.size, table.dtype))
        for step in plan.steps:
            args = {**step.args, **step.late(scalars)}
            for name, value in [each for each in args.items() if isinstance(each[1], Value)]:
                if value.owner not in homes:
                    homes[value.owner] = BundleTensor.new(value.owner.descriptor).memory
                args[name] = BundleTensor(value.descriptor, homes[value.owner])
            yield BundleLaunch.of(step.kernel, args, self.info, step.grid, step.group, layer)

    def _constant(self, values: Array, block: MemoryBlock) -> BundleMemory:
        made = _buffer(block)
        made.contents = lambda: np.ascontiguousarray(host.convert(values, block.dtype)).tobytes()
        found: BundleMemory = self._shared.setdefault((identity(values), block.dtype), made)
        return found

    def _copy(self, src: BundleTensor, dst: BundleTensor) -> None:
        self._steps.append(BundleLaunch.copy(src, dst, self.info))

    def _model(self, call: RecordedModel) -> None:
        schedule, homes = call.schedule(self.info), dict[MemoryBlock, tuple[BundleMemory, int]]()
        read = {place.block for task in schedule.tasks for place in task.read}
        for at, given in call.inputs.items():
            tensor, block = self.residents.use(*given, Access.READ), schedule.inputs[at].block
            own = tensor.descriptor
            if block in read and not (is_contiguous(own) and own.dtype is block.dtype):
                dense = BundleTensor.new(own.in_storage(Storage.DENSE_BUFFER, block.dtype))
                self._copy(tensor, tensor := dense)
            homes[block] = tensor.memory, tensor.descriptor.offset
        for place, (descriptor, memory) in zip(schedule.outputs, call.outputs, strict=True):
            self.residents.renew(memory, temporary=True)
            homes[place.block] = self.residents.use(descriptor, memory, Access.WRITE).memory, 0
        homes |= {b: (self._constant(values, b), 0) for b, values in schedule.constants.items()}
        for at, block in enumerate(schedule.states):
            homes[block] = self._shared.setdefault((call.execution, at), _buffer(block)), 0

        def at_place(place: Location) -> BundleTensor:
            memory, start = homes.setdefault(place.block, (_buffer(place.block, True), 0))
            return BundleTensor(place.descriptor(start), memory)

        for task in slowly(schedule.tasks, "Planning the model"):
            if isinstance(task, Task):
                tensors = [at_place(each) if each else None for each in task.places]
                self._op(form_of(task), tensors, task.scalars, task.layer)
            else:
                results = {at: at_place(each) for at, each in task.results.items()}
                self._users_function(call, task, list(map(at_place, task.read)), results)

    def _users_function(
        self,
        call: RecordedModel,
        task: CustomTask,
        operands: Sequence[BundleTensor],
        results: Mapping[int, BundleTensor],
    ) -> None:
        """It is recorded on tensors of the device, which then stand for copies of its operands."""
        engine, stand_ins = self._device.engine, []
        for operand in operands:
            shape, dtype = operand.descriptor.shape, operand.descriptor.dtype
            stand_ins.append(own := self._device.empty(shape, dtype, storage=Storage.DENSE_BUFFER))
            self.residents.renew(own.memory, temporary=True)
            there = self.residents.use(own.descriptor, own.memory, Access.WRITE)
            self._copy(_under(operand, there), there)
        with engine.queue.recording(recorder := Transcript(engine.heap)):
            made = custom.call(call.custom[task.operator], stand_ins, task.options)
        self.add(recorder.script)
        self._shared[recorder] = stand_ins, made  # So that no other tensor gets their memory.
        for at, result in results.items():
            there = self.residents.use(made[at].descriptor, made[at].memory, Access.READ)
            self._copy(there, _under(result, there))


def _under(dense: BundleTensor, other: BundleTensor) -> BundleTensor:
    """With another's names for its axes."""
    return BundleTensor(relabelled(dense.descriptor, other.descriptor.axes), dense.memory)


def _buffer(block: MemoryBlock, temporary: bool = False) -> BundleMemory:
    return BundleMemory(Allocation(ResourceKind.BUFFER, block.nbytes), None, temporary)
