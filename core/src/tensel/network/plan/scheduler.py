"""Makes a `Schedule`: gives each node a place, and each that is no view a task."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import attrs
import numpy as np

from tensel.errors import ModelError, printable
from tensel.lower.options import Precision
from tensel.model import DeviceInfo, DType
from tensel.model.host import Array
from tensel.network.builder import Network
from tensel.network.graph import MOST_AXES, OpNode
from tensel.network.layouts import inverse
from tensel.network.plan import rules
from tensel.network.plan.calls import OPERANDS, WEIGHTED, call_of, for_any_sizes, passing
from tensel.network.plan.fusion import Fused, fuse
from tensel.network.plan.places import Location, MemoryBlock, merged
from tensel.network.plan.rewriting import rewritten
from tensel.network.plan.schedule import CustomTask, Schedule, Task
from tensel.network.plan.slicing import in_slices

_LARGEST_HALF = float(np.finfo(np.float16).max)
_MOST_PIECES = 1024
"""The launches for work on more axes than one takes."""

_MULTIPLYING = WEIGHTED | {"matmul", "mix", "resized_mix", "separable", "squeeze"}

_HOLDING = "concat", "widened"
"""The ops whose operands lie within them. What follows the operand of the second is undefined."""


def schedule(
    net: Network,
    inputs: Mapping[OpNode, DType],
    outputs: Sequence[tuple[OpNode, DType]],
    precision: str,
    info: DeviceInfo,
    varying: Collection[int] = (),
) -> Schedule:
    """For a network's ends, with the dtypes that they are stored as, and `load`'s `precision`.

    If there are `varying` sizes, its programs serve others in their place too.
    """
    results = [*(node for node, _ in outputs), *net.updates.values()]
    results = rewritten(results, rules.SIMPLIFYING, net, info)
    fitted = info.kind == "gpu" and not varying
    plainly = fitted and (precision == "f32" or not info.matrix_threads)
    if fitted:
        results = rewritten(results, rules.JOINING, net, info)
    if plainly:
        results = rewritten(results, rules.MIXING, net, info)
    ends = [Location.new(node.shape, dtype) for node, dtype in outputs]
    given = {node: Location.new(node.shape, dtype) for node, dtype in inputs.items()}
    states = {node: Location.new(node.shape, node.dtype) for node in net.updates}
    targets = list(zip(results, [*ends, *states.values()], strict=True))
    scheduler = _Scheduler(
        net, results, fuse(results, info.max_buffers), precision, given | states, varying
    )
    scheduler.run(dict(targets[: len(ends)][::-1]))
    for node, place in targets:
        if node.size:
            scheduler.move(node, place)
    tasks, ports = scheduler.tasks, [*given.values(), *states.values(), *ends]
    if plainly:
        tasks = in_slices(tasks, [*(place.block for place in ports), *scheduler.constants])
    kept = scheduler.constants, [place.block for place in states.values()], net.derivations
    return Schedule(tasks, [*given.values()], ends, *kept, bool(varying))


class _Scheduler:
    def __init__(
        self,
        net: Network,
        results: Sequence[OpNode],
        nodes: dict[OpNode, Fused | None],
        precision: str,
        given: dict[OpNode, Location],
        varying: Collection[int],
    ) -> None:
        self.tasks: list[Task | CustomTask] = []
        self.constants: dict[MemoryBlock, Array] = {}
        self._nodes, self._places, self._halves = nodes, given, precision == "f16"
        self._net, self._varying = net, varying
        self._given = {place.block for place in given.values()}
        self._products = Precision.TF32 if precision == "tf32" else Precision.F32
        operands = ((fused or node).operands for node, fused in self._nodes.items())
        self._uses = Counter(itertools.chain(results, *operands))
        self._calls: dict[OpNode, CustomTask] = {}
        self._exact = set(_beyond_halves(self._nodes) if self._halves else ())

    def run(self, wanted: dict[OpNode, Location]) -> None:
        """Add the tasks. A node is written where its user wants it, if it has no other."""
        for node in reversed(self._nodes):
            reorders = node.op == "reshape" and node.operands[0].op == "transpose"
            if node.op in _HOLDING or reorders:
                wanted.setdefault(node, self._new(node))
            if node in wanted:
                for operand, place in _places_within(node, wanted[node]):
                    if place and self._uses[operand] == 1:
                        wanted[operand] = place
        for node, fused in self._nodes.items():
            if node.op not in ("input", "state", "constant"):
                self._places[node] = self._make(node, fused, wanted.get(node))

    def _new(self, node: OpNode) -> Location:
        halves = self._halves and node.dtype.is_float and node not in self._exact
        return Location.new(node.shape, DType.FLOAT16 if halves else node.dtype)

    def _place(self, node: OpNode, *, factor: bool = False) -> Location:
        """Where a node lies. Of constants, only a product's factors are worth rounding."""
        if node not in self._places:
            assert node.value is not None
            rounds = factor and node.dtype.is_float and self._halves
            rounds = rounds and bool(self._net.derivations.of("halves", _fit_halves, node.value))
            self._places[node] = self._new(node) if rounds else Location.new(node.shape, node.dtype)
            self.constants[self._places[node].block] = node.value
        return self._places[node]

    def move(self, node: OpNode, place: Location) -> Location:
        """Copy a node to a place, unless it lies there."""
        if (source := self._place(node)) != place:
            self._add(Task(node.layer, passing, [source], (), place))
        return place

    def _make(self, node: OpNode, fused: Fused | None, wanted: Location | None) -> Location:
        match node.op:
            case "transpose":
                return self._place(node.operands[0]).transposed(node.options["axes"])
            case "slice":
                return self._place(node.operands[0]).sliced(node.options["ranges"])
            case "broadcast":
                return self._place(node.operands[0]).broadcast(node.shape)
            case "reshape":
                return self._reshape(node, wanted)
        out = wanted or self._new(node)
        match node.op:
            case "concat" | "widened":
                for part, place in _parts(node, out):
                    self.move(part, place)
            case "custom":
                read = list(map(self._in_c_order, node.operands))
                call = CustomTask(node.layer, node.options["name"], read, node.options["given"])
                self._add(self._calls.setdefault(node, call))
            case "result":
                self._calls[node.operands[0]].results[node.options["at"]] = out
            case _:
                self._add(self._fused(node, fused, out) if fused else self._plain(node, out))
        return out

    def _in_c_order(self, node: OpNode) -> Location:
        """A user's kernel may go through a tensor with a pointer."""
        place = self._place(node)
        return (
            place if merged([place])[0].strides in ((), (1,)) else self.move(node, self._new(node))
        )

    def _reshape(self, node: OpNode, wanted: Location | None) -> Location:
        (source,) = node.operands
        if seen := self._place(source).reshaped(node.shape):
            return seen
        target = (wanted and wanted.reshaped(source.shape)) or self._new(source)
        copied = self.move(source, target).reshaped(node.shape)
        assert copied
        return copied

    def _plain(self, node: OpNode, out: Location) -> Task:
        factors = 3 if node.op == "attention" else 2 * (node.op in _MULTIPLYING)
        operands: list[Location | None] = [
            self._place(each, factor=at < factors) for at, each in enumerate(node.operands)
        ]
        operands += [None] * (OPERANDS.get(node.op, 0) - len(operands))
        precision = Precision.F32_F16 if self._rounds_input(operands) else self._products
        op, parameters = call_of(node, precision)
        return Task(
            node.layer, for_any_sizes(op) if self._varying else op, operands, parameters, out
        )

    def _rounds_input(self, operands: Sequence[Location | None]) -> bool:
        """Whether they are an input of the model, which may be float32, and weights in halves."""
        x, weights, *_ = *operands, None
        halves = weights is not None and weights.block.dtype is DType.FLOAT16
        return self._halves and halves and x is not None and x.block in self._given

    def _fused(self, node: OpNode, fused: Fused, out: Location) -> Task:
        repeated = {
            name: self._place(x).broadcast(node.shape) for name, x in fused.repeated.items()
        }
        whole = {name: self._place(x) for name, x in fused.whole.items()}
        if fused.computes:
            task = self._plain(fused.first, out)
        else:
            task = Task(
                node.layer, passing, [self._place(fused.first).broadcast(node.shape)], (), out
            )
        layers = " + ".join(dict.fromkeys([task.layer, node.layer]))
        return attrs.evolve(
            task, layer=layers, code=fused.code, tensors=repeated | whole, scalars=fused.scalars
        )

    def _add(self, task: Task | CustomTask) -> None:
        places = [*task.written, *task.read]
        shapes = {each.shape for each in places}
        if isinstance(task, Task) and task.op is passing and len(shapes) == 1:
            # A program depends on the count of channels, modulo 4.
            singly = any(size in self._varying for size in task.out.shape[-1:])
            if singly or len(task.out.shape) > MOST_AXES:
                for out, source, *rest in _in_few_axes(places, task.layer, singly=singly):
                    tensors = dict(zip(task.tensors, rest, strict=True))
                    self.tasks.append(
                        attrs.evolve(task, operands=[source], out=out, tensors=tensors)
                    )
                return
        for shape in (each for each in shapes if len(each) > MOST_AXES):
            raise _too_many_axes(task.layer, shape)
        self.tasks.append(task)


def _too_many_axes(layer: str, shape: tuple[int, ...]) -> ModelError:
    return ModelError(f"`{printable(layer)}` works on shape {shape}; the limit is {MOST_AXES} axes")


def _in_few_axes(places: list[Location], layer: str, *, singly: bool) -> Iterator[list[Location]]:
    """Places of one shape, merged, and in pieces if need be. `singly` gives them one channel."""
    places = merged(places)
    shape = places[0].shape
    cut = sorted(range(len(shape)), key=shape.__getitem__)[:-MOST_AXES]
    if math.prod(shape[axis] for axis in cut) > _MOST_PIECES:
        raise _too_many_axes(layer, shape)
    channel = [(1, 0)] * (singly and len(shape) < MOST_AXES)
    for index in itertools.product(*(range(shape[axis]) for axis in cut)):
        yield [
            place.with_axes(
                [each for axis, each in enumerate(place.axes) if axis not in cut] + channel,
                sum(at * place.strides[axis] for at, axis in zip(index, cut, strict=True)),
            )
            for place in places
        ]


def _fit_halves(values: Array) -> bool:
    return bool(np.abs(values).max() <= _LARGEST_HALF)


def _beyond_halves(nodes: Mapping[OpNode, Fused | None]) -> Iterator[OpNode]:
    """What halves would spoil: masks, places to sample at, and squares with their sums."""
    for node, fused in nodes.items():
        made = fused.first if fused and fused.computes else node
        if made.op == "widened":
            yield made
        elif made.op == "grid_sample":
            yield (grid := made.operands[1])
            while grid.op in ("transpose", "reshape", "slice"):
                yield (grid := grid.operands[0])
        elif made.op == "reduce":
            (terms,) = made.operands
            if terms.kind == "pow" or (terms.kind == "mul" and len(set(terms.operands)) == 1):
                yield from (terms, node)


def _parts(concat: OpNode, whole: Location) -> Iterator[tuple[OpNode, Location]]:
    ranges, axis, start = list(map(range, concat.shape)), concat.options["axis"], 0
    for part in concat.operands:
        ranges[axis] = range(start, start := start + part.shape[axis])
        yield part, whole.sliced(ranges)


def _places_within(node: OpNode, place: Location) -> Sequence[tuple[OpNode, Location | None]]:
    """Where a node's operands should be written, for it to lie in a place at no cost."""
    if node.op in _HOLDING:
        return list(_parts(node, place))
    if node.op == "reshape":
        return [(node.operands[0], place.reshaped(node.operands[0].shape))]
    if node.op == "transpose":
        order, (source,) = node.options["axes"], node.operands
        long = [axis for axis in order if source.shape[axis] > 1]
        if order[-1] == node.ndim - 1 or long == sorted(long):
            return [(source, place.transposed(inverse(order)))]
    return []
