"""`View`: values in a device's memory, and how they get there and back."""

from typing import Any

import numpy as np

from tensel.compile.compiler import Compiler, writer
from tensel.compile.recipe import READ_SOURCE
from tensel.errors import ArgumentError
from tensel.model import DType, Storage, TensorDescriptor, host
from tensel.model.host import Array
from tensel.plugins import Bytes
from tensel.runtime.engine import Engine
from tensel.runtime.launch.executable import find
from tensel.runtime.launch.work import launch
from tensel.runtime.memory.heap import Memory

_REPACK_ON_DEVICE = 1 << 20
"""Bytes above which a kernel reorders a tensor, and below which NumPy is quicker than a compile."""

_BYTE_KEEPING = {
    (DType.UINT8, DType.UNORM8): f"{READ_SOURCE} / 255.0f",
    (DType.UNORM8, DType.UINT8): f"rint({READ_SOURCE} * 255.0f)",
}


class View:
    """Memory, and the descriptor that it is read by: all of a `Tensor` that needs no `Device`."""

    __slots__ = ("__weakref__", "descriptor", "engine", "memory")
    memory: Memory

    def __init__(
        self, engine: Engine, descriptor: TensorDescriptor, memory: Memory | None = None
    ) -> None:
        self.engine, self.descriptor = engine, descriptor
        if memory is None and engine.queue.recorders and (recorder := engine.queue.recorder):
            memory = recorder.allocate(descriptor, self)
        self.memory = memory or engine.heap.allocate(descriptor)

    @property
    def native(self) -> Any:
        """The API's own buffer or texture, which is valid for as long as this tensor is."""
        self.require_usable()
        self.engine.queue.call(self.engine.queue.driver.share)
        self.memory.pool_key = None
        return self.memory.resource.native

    def require_usable(self) -> None:
        """Raise if the device is closed, or the memory released or handed to another device."""
        self.engine.queue.require_usable()
        self.memory.require_usable("the tensor")

    def numpy(self, out: Array | None = None) -> Array:
        """A copy of the values on the host, once earlier work is done; in `out`, if given."""
        queue, descriptor = self.engine.queue, self.descriptor
        if out is not None:
            require_output(out, descriptor, "`out`")
        self.require_usable()
        queue.require_live("a download")
        if staging := self._staging(upward=False):
            copy(self, staging)
            return staging.numpy(out)
        dtype, ordered = descriptor.dtype.numpy, descriptor.is_in_host_order
        if ordered and out is not None and out.dtype == dtype and out.flags.c_contiguous:
            data = out
        else:
            data = np.empty(descriptor.nbytes // dtype.itemsize, dtype)
        queue.download(self.memory.resource, _bytes(data))
        if data is out:
            return out
        array = data.reshape(descriptor.shape) if ordered else descriptor.unpack(data)
        if out is None:
            return array
        np.copyto(out, array, casting="unsafe")
        return out

    def write(self, array: Any) -> None:
        """Replace the values with those of an array of the same shape."""
        array, queue, descriptor = host.as_array(array), self.engine.queue, self.descriptor
        self._require_writable_from(array.shape)
        array = host.convert(array, descriptor.dtype)
        queue.require_live("an upload")
        if staging := self._staging(upward=True):
            staging.write(array)
            copy(staging, self)
            return
        data = (
            np.ascontiguousarray(array) if descriptor.is_in_host_order else descriptor.pack(array)
        )
        queue.call(queue.driver.upload, self.memory.resource, _bytes(data))
        self.memory.version += 1

    def _require_writable_from(self, shape: tuple[int, ...]) -> None:
        if shape != self.descriptor.shape:
            raise ArgumentError(
                f"cannot write an array of shape {shape} to a tensor of {self.descriptor.shape}"
            )
        self.require_usable()

    def _staging(self, *, upward: bool) -> "View | None":
        """Memory to pass through, if a kernel should do the reordering."""
        descriptor, info, owned = self.descriptor, self.engine.info, self.memory.owned
        if owned and (descriptor.is_in_host_order or descriptor.nbytes <= _REPACK_ON_DEVICE):
            return None
        dense = descriptor.in_storage(Storage.DENSE_BUFFER)
        if not owned:
            dense.check(info)
        elif not dense.can_create(info) or (upward and not descriptor.can_write(info)):
            return None
        return View(self.engine, dense)

    def fill(self, value: Any) -> None:
        """Set every value to one number."""
        number, queue, descriptor = (
            host.as_array(value, "the value"),
            self.engine.queue,
            self.descriptor,
        )
        if number.ndim:
            raise ArgumentError(f"`fill` takes one number, got an array of shape {number.shape}")
        self.require_usable()
        number = host.convert(number, descriptor.dtype)
        clears = self.memory.owned and not any(number.tobytes())
        if clears and not (queue.recorder or queue.driver.is_captured()):
            queue.call(queue.driver.clear, self.memory.resource)
            self.memory.version += 1
        elif descriptor.can_write(self.engine.info):
            scalar = float(number) / 255 if descriptor.dtype is DType.UNORM8 else number[()]
            _run(writer("fill", "args.op_fill"), op_fill=scalar, dst=self)
        else:
            self.write(np.broadcast_to(number, descriptor.shape))

    def release(self) -> None:
        """Give the memory back now. Any later use of the tensor is an error."""
        self.memory.release()


def copied_value(source: DType, destination: DType) -> str:
    """What a copy writes, in the dialect."""
    return _BYTE_KEEPING.get((source, destination), READ_SOURCE)


def copy(source: View, destination: View) -> None:
    """Copy between views of one shape, converting as a kernel's write does."""
    value = copied_value(source.descriptor.dtype, destination.descriptor.dtype)
    _run(writer("copy", value), src=source, dst=destination)


def _run(compiler: Compiler, **args: Any) -> None:
    executable = find(args["dst"].engine, compiler, args)
    launch(executable, [args[name].memory for name in executable.names], args)


def _bytes(array: Array) -> Bytes:
    return array.reshape(-1).view(np.uint8)


def require_output(out: object, descriptor: TensorDescriptor, name: str) -> None:
    """Raise unless a host array can take such a tensor's values."""
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ArgumentError(f"{name} is written to, so it must be a writable NumPy array")
    fits = np.can_cast(descriptor.dtype.numpy, out.dtype, "same_kind") or (
        descriptor.dtype is DType.FLOAT16 and out.dtype.name == DType.BFLOAT16
    )
    if out.shape != descriptor.shape or not fits:
        raise ArgumentError(
            f"{name} must have shape {descriptor.shape} and hold {descriptor.dtype.numpy}; "
            f"it has shape {out.shape} and dtype {out.dtype}"
        )
