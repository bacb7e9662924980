"""Launches as one CUDA graph."""

import weakref
from collections.abc import Sequence
from typing import Any

from tensel_cuda.arrays.resource import CudaResource
from tensel_cuda.device.api import call, cu
from tensel_cuda.device.program import BoundKernel
from tensel_cuda.device.streams import Streams


def _edge(early: bool) -> Any:
    edge = cu.CUgraphEdgeData()
    if early:
        edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
        edge.type = cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
    return edge


class CudaGraph:
    """A chain of kernel nodes. It is built node by node, since a capture limits other threads."""

    def __init__(self, streams: Streams, dispatches: Sequence[BoundKernel]) -> None:
        self._streams, self._dispatches = streams, dispatches
        self._resources = list({each: None for d in dispatches for each in d.resources})
        self._shared: list[CudaResource] = []
        self._loans = -1
        destructors, nodes = streams.context.destructors(self), list[Any]()
        with streams.context.current():
            destructors.append((cu.cuGraphDestroy, graph := call(cu.cuGraphCreate, 0)))
            for dispatch in dispatches:
                node = call(cu.cuGraphAddKernelNode, graph, [], 0, dispatch.as_node())
                if nodes:
                    edge = _edge(dispatch.program.waits_itself)
                    call(cu.cuGraphAddDependencies, graph, nodes[-1:], [node], [edge], 1)
                nodes.append(node)
            self.executable = call(cu.cuGraphInstantiate, graph, 0)
            destructors.append((cu.cuGraphExecDestroy, self.executable))
        for dispatch, node in zip(dispatches, nodes, strict=True):
            dispatch.nodes.append((weakref.ref(self), node))
        self._moves = streams.moves

    def __call__(self) -> None:
        streams = self._streams
        if self._loans != streams.loans:
            self._shared = [each for each in self._resources if each.libraries]
            self._loans = streams.loans
        if self._moves != streams.moves:
            for dispatch in self._dispatches:
                dispatch.refresh()
            self._moves = streams.moves
        stream = streams.begin(self._shared)
        if streams.is_captured():
            # A graph cannot be launched into a capture.
            for dispatch in self._dispatches:
                dispatch()
            return
        streams.context.enqueue(cu.cuGraphLaunch, self.executable, stream)
        streams.end(self._shared)
