"""What every call of an op does: takes its operands, finds its routine, and gives its result."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import numpy.typing as npt

from tensel.compile.compiler import kept, writer
from tensel.compile.keys import key_of
from tensel.compile.scalars import kind_key
from tensel.errors import ArgumentError
from tensel.model import Storage, host
from tensel.model.host import Array
from tensel.ops.eager.form import CallForm, RecordedOp
from tensel.ops.eager.routine import Routine
from tensel.ops.plan.planner import Value
from tensel.runtime import Device, Elementwise, Tensor, discovery
from tensel.runtime.kernel import require_elementwise
from tensel.runtime.visit import Visit

P = ParamSpec("P")

Operand: TypeAlias = Tensor | npt.ArrayLike
Output: TypeAlias = Tensor | Array | None
Result: TypeAlias = Tensor | Array

_KEPT_ROUTINES = 1024
_OPTIONAL = frozenset("bias weight mask addend min max if_true if_false".split())
_OURS = frozenset({Tensor, type(None)})


class Op(Protocol[P]):
    """An op as a type checker sees it: the result is of the first operand's kind."""

    @overload
    def __call__(self, x: Tensor, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: npt.ArrayLike, *args: P.args, **kwargs: P.kwargs) -> Array: ...


def op(function: Callable[Concatenate[Operand, P], Result]) -> Op[P]:
    """The function itself, with that type."""
    return cast(Op[P], function)


def run(
    plan: Callable[..., Value],
    operands: Mapping[str, Operand | None],
    parameters: tuple[Any, ...],
    out: Output,
    then: Elementwise | None,
    scalars: Mapping[str, Any] | None = None,
) -> Result:
    """Run an op.

    Args:
        plan: Its function in `ops.plan`.
        operands: By the names that errors call them. Only some may be None: `_OPTIONAL`.
        parameters: The rest of that function's arguments.
        out: Where to put the result.
        then: Code to fuse.
        scalars: Those that the plan takes `Late`.
    """
    held: list[Any] = [*operands.values()]
    scalars = scalars or {}
    if out is None and then is None and type(held[0]) is Tensor:
        # The commonest call. A routine is found only if all are usable tensors of one device.
        engine = held[0].engine
        kinds = [
            each.descriptor.fingerprint
            if type(each) is Tensor and each.engine is engine and not each.memory.blocked
            else each is None
            for each in held
        ]
        routine: Routine | None = engine.routines.get(
            (plan, parameters and key_of(parameters), *kinds)
        )
        if routine and not engine.queue.recorders:
            return routine(held, scalars)
    call = _OpCall(operands, out, then)
    scalars = {**call.scalars, **scalars}
    return call.run(call.routine(plan, parameters, scalars), scalars)


class _OpCall:
    """A call whose operands may be arrays, and that may have `out` and `then`.

    Attributes:
        held: The operands, then the fused code's tensors, then `out` if that is a tensor.
        scalars: The fused code's.
    """

    def __init__(self, operands: Mapping[str, Any], out: Output, then: Elementwise | None) -> None:
        self._count, self._then = len(operands), then
        self._attached: dict[str, Any] = {}
        self.scalars: dict[str, Any] = {}
        self._written: list[str] = []
        if then is not None:
            require_elementwise(then)
            if then.attached:
                interface = writer("elementwise").then(then.steps).interface
                self._written = interface.outputs
                for name, value in then.attached.items():
                    (self._attached if name in interface.tensors else self.scalars)[name] = value
        beside, visited = [*operands.values(), *self._attached.values(), out], False
        self._visit = Visit()
        if not _OURS.issuperset(map(type, beside)):
            operands, rest = dict(operands), {"out": out}
            for each in (operands, self._attached, rest):
                visited = self._visit.take(each, each, beside)
            out = rest["out"]
        self._out = out
        given = [*operands.items(), *self._attached.items()]
        given += [("out", out)] * isinstance(out, Tensor)
        self._on_host = not any(isinstance(each, Tensor) for each in operands.values())
        self._allocates_there = visited and out is None and not self._on_host
        self._device = _common_device([each for _, each in given if isinstance(each, Tensor)])
        self.held = [self._tensor(name, each) for name, each in given]

    def _tensor(self, name: str, operand: Any) -> Any:
        """An operand on the device; an array is uploaded as it lies."""
        if isinstance(operand, Tensor) or (operand is None and name in _OPTIONAL):
            return operand
        array = host.as_array(operand, f"`{name}`")
        try:
            return self._device.tensor(array, storage=Storage.DENSE_BUFFER)
        except ArgumentError as error:
            raise ArgumentError(f"`{name}`: {error}") from None

    def routine(
        self, plan: Callable[..., Value], parameters: tuple[Any, ...], scalars: Mapping[str, Any]
    ) -> Routine:
        """The routine for these tensors, made if there is none."""
        then, count, overlap = self._then, self._count, self._overlap()
        has_out = isinstance(self._out, Tensor)
        key = (
            plan,
            parameters and key_of(parameters),
            *[t is None or t.descriptor.fingerprint for t in self.held],
        )
        visited = self._allocates_there
        if then or has_out or visited:
            kinds = map(kind_key, self.scalars.values())
            key += has_out, visited, overlap, then and then.steps
            key += *self._attached, *self.scalars, *kinds

        def make() -> Routine:
            given = [None if each is None else each.descriptor for each in self.held]
            fused = (then.steps, [*self._attached], [*self.scalars]) if then else None
            form = CallForm(plan, parameters, given, count, fused, overlap, has_out, visited)
            return form.routine(self._device, dict(scalars))

        found: Routine = kept(self._device.engine.routines, key, _KEPT_ROUTINES, make)
        return found

    def _overlap(self) -> str:
        if not isinstance(out := self._out, Tensor):
            return ""
        identity, operands = out.memory.resource.identity, self.held[: self._count]
        shared = {
            t.descriptor
            for t in operands
            if t is not None and t.memory.resource.identity == identity
        }
        return "partly" if shared - {out.descriptor} else "same" if shared else ""

    def run(self, routine: Routine, scalars: Mapping[str, Any]) -> Result:
        """Run the routine, and give what the op returns."""
        visit, held = self._visit, self.held[:]
        if self._allocates_there:
            held.append(visit.new(routine.result))
        if recorder := self._device.engine.queue.recorder:
            with recorder.summarised() as entries:
                written = routine(held, scalars)
                entries.append(RecordedOp.of(routine.form, self.held, scalars, written))
        else:
            written = routine(held, scalars)
        for (name, value), tensor in zip(
            self._attached.items(), self.held[self._count :], strict=False
        ):
            if name in self._written and value is not tensor:
                tensor.numpy(value)
        if isinstance(self._out, Tensor) or (self._out is None and not self._on_host):
            return cast(Result, visit.result(written))
        return written.numpy(self._out)


def _common_device(tensors: list[Tensor]) -> Device:
    for tensor in tensors:
        if tensor.device is not tensors[0].device:
            raise ArgumentError(
                f"{tensor} and {tensors[0]} are on different devices; move one with .to()"
            )
        tensor.memory.require_usable("a tensor argument")
    return tensors[0].device if tensors else discovery.device()
