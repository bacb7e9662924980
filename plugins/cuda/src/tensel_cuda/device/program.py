"""Loading kernels, and launching them."""

import contextlib
import ctypes
import struct
import weakref
from collections.abc import Sequence
from typing import Any

from tensel import ArgumentError, DeviceError
from tensel.emit import Binding, Manifest
from tensel.model import Access, ResourceKind
from tensel.plugins import Program, Triple
from tensel_cuda.arrays.resource import CudaResource
from tensel_cuda.device import nvrtc
from tensel_cuda.device.api import call, cu
from tensel_cuda.device.streams import Streams
from tensel_cuda.source.waiting import WAIT

_launch = cu.cuLaunchKernel
_MOST_THREADS = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
_MOST_SHARED = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


def _handle_of(binding: Binding) -> str:
    """Which of a resource's handles a kernel takes."""
    if binding.kind is not ResourceKind.BUFFER and binding.access is Access.READ:
        return "texture"
    return (
        "address" if binding.kind in (ResourceKind.BUFFER, ResourceKind.IMAGE_BUFFER) else "surface"
    )


class Parameters:
    """The values of a kernel's parameters, and the table of pointers to them that CUDA takes."""

    def __init__(self, manifest: Manifest) -> None:
        self._bindings = [
            (_handle_of(each), Access.WRITE in each.access, each.tensor)
            for each in manifest.bindings
        ]
        count = len(self._bindings)
        layout = struct.Struct(f"{count}Q{manifest.uniform_bytes}s")
        self._pack, self._values = layout.pack_into, ctypes.create_string_buffer(layout.size)
        first = ctypes.addressof(self._values)
        self._table = (ctypes.c_void_p * (count + 1))(*range(first, first + 8 * count + 1, 8))
        self.address, self._bytes = (
            ctypes.addressof(self._table),
            memoryview(self._values).cast("B"),
        )

    def set(self, resources: Sequence[CudaResource], uniforms: bytes) -> None:
        """Write them all."""
        handles = []
        for (handle, written, name), resource in zip(self._bindings, resources, strict=True):
            if written and resource.read_only:
                raise ArgumentError(f"the kernel writes `{name}`, which {resource.read_only}")
            handles.append(getattr(resource, handle))
        self._pack(self._values, 0, *handles, uniforms)

    def set_uniforms(self, uniforms: bytes) -> None:
        """Write the last one."""
        self._bytes[-len(uniforms) :] = uniforms


class CudaProgram(Program[CudaResource]):
    """A module with one kernel."""

    def __init__(
        self, streams: Streams, target: str, source: str, manifest: Manifest, binary: bytes | None
    ) -> None:
        self.streams, self.manifest, module = streams, manifest, None
        self.waits_itself = WAIT in source
        with streams.context.current():
            with contextlib.suppress(DeviceError):
                module = binary and call(cu.cuModuleLoadData, binary)
            if not module:
                binary = nvrtc.build(source, target)
                module = call(cu.cuModuleLoadData, binary)
            streams.context.destructors(self).append((cu.cuModuleUnload, module))
            self.function = call(cu.cuModuleGetFunction, module, manifest.entry_point.encode())
            self.max_group_threads = call(cu.cuFuncGetAttribute, _MOST_THREADS, self.function)
            if manifest.dynamic_local_bytes:
                call(
                    cu.cuFuncSetAttribute, self.function, _MOST_SHARED, manifest.dynamic_local_bytes
                )
        self._binary, self._parameters = binary, Parameters(manifest)

    def run(
        self, resources: Sequence[CudaResource], uniforms: bytes, groups: Triple, group: Triple
    ) -> None:
        self._parameters.set(resources, uniforms)
        streams, table = self.streams, self._parameters.address
        stream = streams.begin(resources, self)
        shared = self.manifest.dynamic_local_bytes
        streams.context.enqueue(_launch, self.function, *groups, *group, shared, stream, table, 0)
        streams.end(resources)

    def bind(
        self, resources: Sequence[CudaResource], uniforms: bytes, groups: Triple, group: Triple
    ) -> "BoundKernel":
        return BoundKernel(
            self, resources, uniforms, (*groups, *group, self.manifest.dynamic_local_bytes)
        )

    def binary(self) -> bytes | None:
        return self._binary


class BoundKernel:
    """A launch with parameters of its own.

    Attributes:
        nodes: Where it stands in graphs, which must follow its changes.
    """

    def __init__(
        self,
        program: CudaProgram,
        resources: Sequence[CudaResource],
        uniforms: bytes,
        shape: tuple[int, ...],
    ) -> None:
        self.program, self.resources, self._shape = program, resources, shape
        self.nodes: list[tuple[weakref.ref[Any], Any]] = []
        self._streams, self._parameters = program.streams, Parameters(program.manifest)
        self._node: Any = None
        self._uniforms = uniforms
        self.refresh()

    def refresh(self) -> None:
        """Take the resources' present handles."""
        self._parameters.set(self.resources, self._uniforms)
        self._moves = self._streams.moves
        self.amend(self._uniforms)

    def amend(self, uniforms: bytes) -> None:
        """Take other uniforms."""
        self._uniforms, enqueue = uniforms, self._streams.context.enqueue
        self._parameters.set_uniforms(uniforms)
        for reference, node in self.nodes:
            if graph := reference():
                enqueue(cu.cuGraphExecKernelNodeSetParams, graph.executable, node, self._node)

    def as_node(self) -> Any:
        """What makes a graph's node of it."""
        if self._moves != self._streams.moves:
            self.refresh()
        self.nodes = [each for each in self.nodes if each[0]()]
        node = self._node = self._node or cu.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = self.program.function, self._parameters.address
        node.gridDimX, node.gridDimY, node.gridDimZ = self._shape[:3]
        node.blockDimX, node.blockDimY, node.blockDimZ, node.sharedMemBytes = self._shape[3:]
        return node

    def __call__(self) -> None:
        streams, program, table = self._streams, self.program, self._parameters.address
        if self._moves != streams.moves:
            self.refresh()
        stream = streams.begin(self.resources, program)
        streams.context.enqueue(_launch, program.function, *self._shape, stream, table, 0)
        streams.end(self.resources)
