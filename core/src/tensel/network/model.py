"""`Model`, and `load`, which gives one."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import numpy.typing as npt

from tensel.compile.recipe import as_dict
from tensel.errors import ArgumentError, printable
from tensel.model import DeviceInfo, DType
from tensel.model.host import Array
from tensel.network import bundle, reading
from tensel.network.blueprint import Port
from tensel.network.custom import Custom
from tensel.network.execution import Execution, Weights, whole
from tensel.network.graph import MOST_AXES
from tensel.network.inputs import Inputs
from tensel.network.outputs import Outputs
from tensel.network.plan.schedule import Schedule
from tensel.network.recorded import RecordedModel
from tensel.network.start import start
from tensel.ops.plan.arguments import choice
from tensel.runtime import Device, Graph, Tensor
from tensel.runtime.launch.profile import Profile
from tensel.runtime.view import copy
from tensel.runtime.visit import Visit

PRECISIONS = "f32", "tf32", "f16"

_KEPT_SHAPES = 16

_OWN_PROGRAMS = 2
"""The shapes that may have their sizes compiled in. Later ones share programs, unless tuned."""


def load(
    path_or_bytes: reading.Source,
    *,
    device: Device | str | None = None,
    precision: str = "f32",
    custom: Custom | None = None,
) -> "Model":
    """The model in a file, whose format is told from its content.

    Args:
        path_or_bytes: The file, or its content.
        device: A `Device` or a spec; by default, the default device.
        precision: "f32"; "tf32", to let matrix units round factors; or "f16", to store halves.
        custom: For an operator's name, `function(*tensors, **options)`, made of kernels and ops.

    Raises:
        ModelError: The file is damaged, is beyond a limit, or has operators that we lack.
    """
    precision, functions = choice(precision, "precision", PRECISIONS), as_dict(custom, "custom")
    for name in (name for name, function in functions.items() if not callable(function)):
        raise ArgumentError(f"`custom` must give a function for {name!r}")
    return Model(path_or_bytes, device, precision, functions)


class Model:
    """What `load` gives. Calling it runs the network.

    Attributes:
        inputs: By name, in the file's order, each one's shape and dtype; so for `outputs`.
    """

    def __init__(
        self, source: reading.Source, device: Device | str | None, precision: str, custom: Custom
    ) -> None:
        self.device, self._design, self._usual = start(source, device, precision, custom)
        blueprint = self._design.blueprint
        self.precision, self._custom, self._weights = precision, custom, Weights(self.device)
        self._executions = OrderedDict[Hashable, Execution]()
        self._lock, self._steering, self._planned = threading.RLock(), set[int](), 0
        self.inputs, self.outputs = dict(blueprint.inputs), dict(blueprint.outputs)
        # What a file says of its outputs is only a hint, which other runtimes ignore too.
        ends = self._usual.outputs if self._usual else ()
        for (name, port), end in zip(blueprint.outputs.items(), ends, strict=False):
            kept = DType.parse(port.dtype) is end.block.dtype
            self.outputs[name] = Port(end.shape, port.dtype if kept else end.block.dtype.numpy)

    def _schedule(self, given: Inputs, *, general: bool = False) -> Schedule:
        """It notes the inputs whose values the network depends on."""

        def fetch(at: int) -> Array:
            self._steering.add(at)
            return given.on_host(at)

        if self._usual and given.shapes == self._design.declared:
            return self._usual
        return self._design.schedule(given.shapes, fetch, self.device.info, general=general)

    def _key(self, given: Inputs) -> Hashable:
        steering = {at: given.on_host(at) for at in sorted(self._steering)}
        return given.shapes, *((at, a.dtype, a.tobytes()) for at, a in steering.items())

    def _execution(self, given: Inputs, *, own_programs: bool = False) -> Execution:
        """That for some shapes, and for the values of any inputs that the network depends on."""
        with self._lock:
            found = self._executions.pop(key := self._key(given), None)
            if not found or (own_programs and found.schedule.general):
                general = self._planned >= _OWN_PROGRAMS and not own_programs
                schedule = self._schedule(given, general=general)
                found = Execution(self.device, schedule, self._weights, self._custom)
                self._planned += 1
                key = self._key(given)  # Planning may have found more inputs that belong in it.
            self._executions[key] = found
            if len(self._executions) > _KEPT_SHAPES:
                self._executions.popitem(last=False)
            return found

    @overload
    def __call__(self, first: Tensor | Mapping[str, Tensor], /, *rest: Any) -> Tensor: ...
    @overload
    def __call__(self, /, *inputs: npt.ArrayLike | Mapping[str, npt.ArrayLike]) -> Array: ...
    def __call__(self, /, *inputs: Any) -> Any:
        """Run on inputs in the file's order, or on one mapping from their names.

        It gives tensors if any input is one, else arrays. It is typed for one output; several come
        as a tuple, for which a checker needs a cast.
        """
        given = Inputs(self._design.blueprint.inputs, self.device, inputs)
        execution = self._execution(given)
        results = (
            self._on_device(execution, given) if given.tensors else self._on_host(execution, given)
        )
        return results[0] if len(results) == 1 else tuple(results)

    def _results(self, schedule: Schedule, visit: Visit | None) -> list[Tensor]:
        for name, end in zip(self.outputs, schedule.outputs, strict=True):
            if not end.size or len(end.shape) > MOST_AXES:
                raise ArgumentError(
                    f"no tensor can have shape {end.shape}, as the output `{printable(name)}` "
                    "has; only a call on arrays can give it"
                )
        descriptors = map(whole, schedule.outputs)
        return [visit.new(each) if visit else Tensor(self.device, each) for each in descriptors]

    def _on_device(self, execution: Execution, given: Inputs) -> list[Any]:
        device, visit, fed = self.device, given.visit, [given.values[at] for at in execution.fed]
        results = self._results(execution.schedule, visit)
        tensors = [each for each in fed if isinstance(each, Tensor)]
        if (recorder := device.engine.queue.recorder) and len(tensors) == len(fed):
            with recorder.summarised() as entries:
                execution.record(tensors, results)
                entries.append(self._recorded(given, execution, results))
        else:
            execution(fed, lambda graph, own: _into(graph, own, results))
        return list(map(visit.result, results)) if visit else results

    def _recorded(self, given: Inputs, owner: object, results: Sequence[Tensor]) -> RecordedModel:
        known = {at: given.on_host(at).copy() for at in self._steering}
        plan = functools.partial(self._design.schedule, given.shapes, known.__getitem__)
        tensors = {at: each for at, each in enumerate(given.values) if isinstance(each, Tensor)}
        inputs = {at: (each.descriptor, each.memory) for at, each in tensors.items()}
        outputs = [(each.descriptor, each.memory) for each in results]
        return RecordedModel(plan, self._custom, owner, inputs, outputs)

    def export(
        self,
        folder: str | os.PathLike[str],
        target: str,
        /,
        *inputs: Any,
        info: DeviceInfo | str | None = None,
    ) -> Path:
        """Write a bundle, as a graph does, for inputs like these. It has the file's names for them.

        Inputs may be left out if the file gives their shapes. One that gives sizes is fixed.
        """
        if not inputs and self._design.declared is None:
            raise ArgumentError(f"{self} has dynamic axes, so `export` needs inputs of some shapes")
        given, device = self._given(inputs), self.device
        with self._lock:
            ends = self._schedule(given)
        ports, results = dict[str, Tensor](), self._results(ends, None)
        for at, (name, place) in enumerate(zip(self.inputs, ends.inputs, strict=True)):
            if at not in self._steering and place.size:
                value = given.values[at]
                given.values[at] = ports[name] = (
                    value if isinstance(value, Tensor) else Tensor(device, whole(place))
                )
        names = [f"{name}_out" if name in ports else name for name in self.outputs]
        script, named = (
            [self._recorded(given, self, results)],
            dict(zip(names, results, strict=True)),
        )
        return bundle.export(device.engine, script, folder, target, ports, named, info)

    def _on_host(self, execution: Execution, given: Inputs) -> list[Array]:
        def download(graph: Graph, own: Outputs) -> dict[int, Array]:
            graph()
            return dict(zip(execution.filled, own.numpy(), strict=True))

        arrays, results = execution([given.values[at] for at in execution.fed], download), []
        pairs = zip(execution.schedule.outputs, self.outputs.values(), strict=True)
        for at, (end, port) in enumerate(pairs):
            array = arrays[at].reshape(end.shape) if end.size else np.empty(end.shape, port.dtype)
            alike = array.dtype.kind == port.dtype.kind
            results.append(array.astype(port.dtype, copy=False) if alike else array)
        return results

    def _given(self, inputs: Sequence[Any]) -> Inputs:
        """Without inputs, zeros of the file's shapes, with 1 for a dynamic size."""
        zeros = (np.zeros([n or 1 for n in shape or ()], to) for shape, to in self.inputs.values())
        return Inputs(self._design.blueprint.inputs, self.device, inputs or list(zeros))

    def _with_graph(
        self, inputs: Sequence[Any], use: Callable[[Graph], Any], *, own_programs: bool = False
    ) -> Any:
        self.device.engine.queue.require_live("timing")
        execution = self._execution(given := self._given(inputs), own_programs=own_programs)
        return execution([given.values[at] for at in execution.fed], lambda graph, _: use(graph))

    def profile(self, /, *inputs: Any) -> Profile:
        """Time each launch by itself, under the name of its layer."""
        profile: Profile = self._with_graph(inputs, Graph.profile)
        return profile

    def tune(
        self,
        /,
        *inputs: Any,
        again: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Self:
        """Measure each layer's variants for such inputs, and keep the best, as a graph does."""
        tune = functools.partial(Graph.tune, again=again, progress=progress)
        self._with_graph(inputs, tune, own_programs=True)
        return self

    def reset(self) -> None:
        """Set to zeros the state that recurrent layers keep from one call to the next."""
        with self._lock:
            for execution in self._executions.values():
                for state in execution.states:
                    state.fill(0)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{printable(name)}: {port}" for name, port in ports.items())
            for ports in (self.inputs, self.outputs)
        )
        return f"<Model ({inputs}) -> ({outputs}) in {self.precision} on {self.device.info.spec}>"


def _into(graph: Graph, own: Outputs, results: list[Tensor]) -> None:
    graph()
    for source, result in zip(own.tensors, results, strict=True):
        copy(source, result)
