"""`Design`: a blueprint with the user's choices, which gives a schedule for any inputs."""

import heapq
from collections.abc import Callable, Collection, Sequence

import numpy as np

from tensel.errors import ArgumentError, LimitError, ModelError, UnsupportedError, printable
from tensel.model import DeviceInfo, DType, Storage, TensorDescriptor
from tensel.model.host import Array
from tensel.network.blueprint import Blueprint, Port
from tensel.network.budget import Budget
from tensel.network.builder import Network, Probe, Sizes, held_as
from tensel.network.folding import Derivations
from tensel.network.graph import OpNode, in_order
from tensel.network.plan.schedule import Schedule
from tensel.network.plan.scheduler import schedule


class UnsupportedOperatorsError(ModelError, UnsupportedError):
    """A model has operators that neither its importer nor the user has functions for."""


class TooLargeError(ModelError, LimitError):
    """A tensor of a model is beyond what the device can hold."""


class _NoValuesError(Exception):
    """A network depends on the values of an input, which there are none of at load."""


def _no_values(at: int) -> Array:
    raise _NoValuesError


def require_supported(blueprint: Blueprint, custom: Collection[str]) -> None:
    """Raise, and name them all, if there are operators that nothing can run."""
    if lacking := sorted(set(blueprint.unsupported) - set(custom)):
        raise UnsupportedOperatorsError(
            f"these operators are not supported: {', '.join(map(printable, lacking))}. Give "
            "`load` a function for each, in `custom=`"
        )


class Design:
    """It needs no device, but to `probe` a custom operator.

    Attributes:
        declared: The shapes of the inputs, if none has a dynamic axis.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        file_bytes: int,
        precision: str,
        custom: Collection[str],
        probe: Probe,
    ) -> None:
        self.blueprint, self._precision = blueprint, precision
        self._file_bytes, self._derivations = file_bytes + blueprint.other_bytes, Derivations()
        self._custom, self._probe = custom, probe
        shapes = [port.shape for port in blueprint.inputs.values()]
        known = tuple(tuple(size for size in shape or () if size is not None) for shape in shapes)
        self.declared = known if list(known) == shapes else None

    def usual(self, info: DeviceInfo) -> Schedule | None:
        """The schedule for the `declared` shapes, unless it depends on the values of an input."""
        try:
            return None if self.declared is None else self.schedule(self.declared, _no_values, info)
        except _NoValuesError:
            return None

    def schedule(
        self,
        shapes: Sequence[Sizes],
        fetch: Callable[[int], Array],
        info: DeviceInfo,
        *,
        general: bool = False,
    ) -> Schedule:
        """For inputs that suit the ports, but that a first size of 1 may have become a batch.

        Args:
            shapes: Of the inputs.
            fetch: Gives the values of an input, by its number, if the network depends on them.
            info: The device.
            general: Whether its programs should serve other sizes of the dynamic axes too.
        """
        pairs, fetched = list(zip(shapes, self.blueprint.inputs.values(), strict=True)), []
        batches = {shape[0] for shape, port in pairs if port.may_be_batched}
        if len(batches) > 1:
            raise ArgumentError(f"inputs of shapes {list(shapes)} do not have the same batch")

        def noting(at: int) -> Array:
            fetched.append(at)
            return fetch(at)

        try:
            with np.errstate(all="ignore"):
                made = self._schedule(pairs, max(batches, default=1), noting, info, general)
        except ModelError as error:
            if tuple(shapes) == self.declared and not fetched:
                raise
            listed = ", ".join(map(str, shapes)) + " with these values" * bool(fetched)
            raise ArgumentError(
                f"the model cannot take inputs of shape {listed}: {error}"
            ) from None
        _require_room(made, info)
        return made

    def _schedule(
        self,
        given: Sequence[tuple[Sizes, Port]],
        batch: int,
        fetch: Callable[[int], Array],
        info: DeviceInfo,
        general: bool,
    ) -> Schedule:
        net, inputs, outputs = self._build([shape for shape, _ in given], fetch, batch)
        if batch > 1:
            ones = [(1, *shape[1:]) if port.may_be_batched else shape for shape, port in given]
            _require_samples_apart(self._build(ones, fetch, 1)[2], outputs, batch)
        varying = [
            size
            for shape, port in given
            for size, declared in zip(shape, port.shape or [None] * len(shape), strict=True)
            if general and size != declared
        ]
        ins, outs = (
            list(zip(nodes, map(_stored_as, nodes, ports.values()), strict=True))
            for nodes, ports in [(inputs, self.blueprint.inputs), (outputs, self.blueprint.outputs)]
        )
        return schedule(net, dict(ins), outs, self._precision, info, varying)

    def _build(
        self, shapes: Sequence[Sizes], fetch: Callable[[int], Array], batch: int
    ) -> tuple[Network, list[OpNode], list[OpNode]]:
        inputs, budget = list[OpNode](), Budget(self._file_bytes)

        def values(x: OpNode) -> Array:
            return np.reshape(fetch(inputs.index(x)), x.shape).astype(
                x.in_file if x.is_wide else x.dtype.numpy
            )

        net = Network(budget, self._derivations.sibling(), self._probe, values, batch)
        for (name, port), shape in zip(self.blueprint.inputs.items(), shapes, strict=True):
            with net.layer(name, "the input"):
                inputs.append(net.input(shape, port.dtype))
        outputs = list(self.blueprint.build(net, inputs, self._custom))
        for name, node in zip(self.blueprint.outputs, outputs, strict=True):
            with net.layer(name, "the output"):
                net.on_device(node)
        return net, inputs, outputs


def _stored_as(node: OpNode, port: Port) -> DType:
    return DType.parse(port.dtype) if held_as(port.dtype) is node.dtype else node.dtype


def _require_room(made: Schedule, info: DeviceInfo) -> None:
    blocks = {each.block: task for task in made.tasks for each in (*task.read, *task.written)}
    for block in heapq.nlargest(1, blocks, lambda each: each.nbytes):
        try:
            TensorDescriptor(block.count, block.dtype, storage=Storage.DENSE_BUFFER).check(info)
        except LimitError as error:
            raise TooLargeError(f"`{printable(blocks[block].layer)}`: {error}") from None


def _require_samples_apart(single: Sequence[OpNode], many: Sequence[OpNode], batch: int) -> None:
    """Raise unless a network does to each of several samples what it does to one."""
    ours, theirs = (
        [node for node in in_order(results) if node.op not in ("constant", "reshape", "custom")]
        + [*results]
        for results in (many, single)
    )
    for node, alone in zip(ours, theirs, strict=False):
        axes = node.options.get("axes", ()) if node.op != "transpose" else ()
        across = 0 in (*axes, node.options.get("axis"))
        grown = (batch * alone.shape[0], *alone.shape[1:]) if alone.ndim else None
        if across or node.shape != grown or len(ours) != len(theirs):
            raise ModelError(f"`{printable(node.layer)}` does not allow a batch")
