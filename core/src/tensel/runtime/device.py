"""`Device` and `Tensor`, each of which gives the other. The work is done by `Engine` and `View`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Unpack

import attrs
import numpy as np

from tensel.errors import ArgumentError, BoundsError, DeviceError
from tensel.model import DeviceInfo, DType, Layout, Storage, TensorDescriptor, dlpack, host
from tensel.model.enums import DTypeLike
from tensel.model.host import Array
from tensel.model.order import is_channels_last, ordered_like
from tensel.plugins import Driver
from tensel.runtime import exchange
from tensel.runtime.engine import Engine
from tensel.runtime.fence import Fence
from tensel.runtime.launch.graph import Graph
from tensel.runtime.memory import wrapping
from tensel.runtime.memory.heap import Memory, MemoryUsage
from tensel.runtime.memory.placement import Placement, Shape, place
from tensel.runtime.operators import ArrayView
from tensel.runtime.view import View, copy


class Tensor(ArrayView):
    """An array on a device, in one storage. A `Device` makes it.

    Its memory goes back when the last reference to it goes.
    """

    __slots__ = ("device",)

    def __init__(
        self, device: "Device", descriptor: TensorDescriptor, memory: Memory | None = None
    ) -> None:
        View.__init__(self, device.engine, descriptor, memory)
        self.device = device

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape, as the user gave it."""
        return self.descriptor.shape

    @property
    def dtype(self) -> DType:
        """What each value is stored as."""
        return self.descriptor.dtype

    @property
    def layout(self) -> Layout:
        """Which axes kernels see."""
        return self.descriptor.layout

    @property
    def storage(self) -> Storage:
        """Where the values live."""
        return self.descriptor.storage

    def to(
        self,
        device: "Device | str | None" = None,
        *,
        storage: Storage | str | None = None,
        dtype: DTypeLike | None = None,
    ) -> "Tensor":
        """A copy on another device, in another storage or of another dtype.

        The storage stays, where none is named and the result fits it. Values convert as in a
        kernel, except that uint8 and unorm8 keep their bytes.
        """
        target = self.device if device is None else device
        target = target if isinstance(target, Device) else self.device.find(target)
        wanted = self.descriptor.in_storage(self.storage if storage is None else storage, dtype)
        if storage is None and not wanted.can_create(target.info):
            wanted = wanted.with_fastest_storage(target.info)
        wanted.check(target.info)
        if target is self.device and wanted.can_write(target.info):
            self.require_usable()
            copy(self, result := Tensor(target, wanted))
            return result
        converted = (
            self if wanted.dtype is self.dtype else self.to(storage="dense_buffer", dtype=dtype)
        )
        result = Tensor(target, wanted)
        result.write(converted.numpy())
        return result

    def write(self, array: Any) -> None:
        """Replace the values with those of an array of the same shape.

        One that lies on this device already is copied there, and converts as in a kernel.
        """
        if (local := exchange.local_view(self.engine, array)) is None:
            return super().write(array)
        return self._copy_from(local)

    def _copy_from(self, local: View) -> None:
        self._require_writable_from(local.descriptor.shape)
        layout, axes = self.layout, self.descriptor.axes
        if (local.descriptor.layout, local.descriptor.axes) != (layout, axes):
            local.descriptor = attrs.evolve(local.descriptor, layout=layout, axes=axes)
        copy(local, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(
                "a tensor lives on its device, so it cannot be an array without a copy"
            )
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return exchange.capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.engine.queue.driver.dlpack_device or dlpack.HOST

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a tensor cannot be pickled or copied; use .numpy() or .to()")

    def __repr__(self) -> str:
        axes = self.descriptor.axes
        order = self.layout.name if axes == self.layout.axes else f"{self.layout.name} as {axes!r}"
        state = f"; it {self.memory.blocked}" if self.memory.blocked else ""
        place = f"{self.storage} on {self.device.info.spec}"
        return f"<Tensor {self.shape} {self.dtype} {order} in {place}{state}>"


class Device:
    """A GPU or a CPU, through one API. `tensel.device` and `tensel.adopt` give one.

    Work on it is asynchronous and in order, and any thread may call it. `engine` and `find`,
    which opens another device by its spec, are for tensel's own use.
    """

    def __init__(self, driver: Driver[Any], find: Callable[[str], "Device"]) -> None:
        self.engine, self.find = Engine(driver), find

    @property
    def info(self) -> DeviceInfo:
        """What the device is, and what it can do."""
        return self.engine.info

    @property
    def native(self) -> Any:
        """The queue, context or device underneath."""
        queue = self.engine.queue
        queue.call(queue.driver.share)
        return queue.driver.native

    @property
    def memory(self) -> MemoryUsage:
        """The bytes that are `used` and `pooled`, their `peak`, and the count of live `objects`."""
        return self.engine.queue.call(lambda: self.engine.heap.usage)

    def empty(
        self, shape: Shape, dtype: DTypeLike = "float32", **placement: Unpack[Placement]
    ) -> Tensor:
        """A tensor whose values are not set."""
        descriptor = place(self.info, shape, dtype, **placement)
        # Never a graph's spare memory: this may be an input, which replays must not overwrite.
        return Tensor(self, descriptor, self.engine.heap.allocate(descriptor))

    def zeros(
        self, shape: Shape, dtype: DTypeLike = "float32", **placement: Unpack[Placement]
    ) -> Tensor:
        """A tensor of zeros."""
        tensor = self.empty(shape, dtype, **placement)
        tensor.fill(0)
        return tensor

    def empty_like(
        self, other: Any, dtype: DTypeLike | None = None, **placement: Unpack[Placement]
    ) -> Tensor:
        """A tensor like another, or like an array, except where the options say otherwise."""
        if not isinstance(other, Tensor):
            local = exchange.local_view(self.engine, other)
            array = host.as_array(other) if local is None else local.descriptor
            return self.empty(array.shape, array.dtype if dtype is None else dtype, **placement)
        inherited: Placement = {"storage": other.storage}
        if "layout" not in placement and "axes" not in placement:
            inherited |= {"layout": other.layout, "axes": other.descriptor.axes}
        if "storage" not in placement and not self.supports(
            other.descriptor.in_storage(other.storage, dtype)
        ):
            inherited["storage"] = None
        if "strides" in placement:
            inherited["storage"] = None
        elif is_channels_last(other.descriptor) and not placement:
            dense = other.descriptor.in_storage(other.storage, dtype)
            inherited["strides"] = ordered_like(dense, other.descriptor).strides
        return self.empty(
            other.shape, other.dtype if dtype is None else dtype, **(inherited | placement)
        )

    def tensor(
        self, array: Any, *, dtype: DTypeLike | None = None, **placement: Unpack[Placement]
    ) -> Tensor:
        """Upload anything that NumPy or DLPack can read, in any strides."""
        self.engine.queue.require_live("an upload")
        if local := exchange.local_view(self.engine, array):
            like = local.descriptor
            tensor = self.empty(like.shape, like.dtype if dtype is None else dtype, **placement)
            tensor._copy_from(local)  # noqa: SLF001
            return tensor
        values = host.as_array(array)
        tensor = self.empty_like(array if isinstance(array, Tensor) else values, dtype, **placement)
        tensor.write(values)
        return tensor

    def wrap(
        self,
        native: object,
        shape: Shape | None = None,
        dtype: DTypeLike | None = None,
        *,
        layout: Layout | str | None = None,
        axes: str | None = None,
        storage: Storage | str | None = None,
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> Tensor:
        """A tensor over the user's buffer, texture or array: no copy, and never freed by us.

        What the object itself tells need not be given. `offset` and `strides` count bytes.
        """
        queue = self.engine.queue
        wrapped = queue.call(queue.driver.wrap, native)
        memory = self.engine.heap.borrow(wrapped.resource)
        options = shape, dtype, layout, axes, storage, offset, strides
        descriptor = wrapping.descriptor_of(wrapped, self.info, self.engine.wrapped, *options)
        return Tensor(self, descriptor, memory)

    def supports(self, descriptor: TensorDescriptor) -> bool:
        """Whether such a tensor can be created here."""
        if not isinstance(descriptor, TensorDescriptor):
            raise ArgumentError(f"expected a TensorDescriptor, got {type(descriptor).__name__}")
        return descriptor.can_create(self.info)

    def record(self) -> contextlib.AbstractContextManager[Graph]:
        """Collect this thread's launches in a graph instead of running them."""
        return Graph(self.engine).recording()

    def fence(self) -> Fence:
        """A fence behind all work so far."""
        return Fence(self.engine.queue)

    def synchronize(self) -> None:
        """Wait for all work so far."""
        self.fence().wait()

    def trim(self) -> None:
        """Give the memory that is kept for reuse back to the driver."""
        self.engine.queue.call(self.engine.heap.trim)

    def close(self) -> None:
        """Wait for all work, and release everything. An adopted object stays the user's."""
        queue = self.engine.queue
        if not queue.failure:
            with contextlib.suppress(BoundsError, DeviceError):
                queue.synchronize()
            queue.call(self.engine.close)

    def __repr__(self) -> str:
        state = ", unusable" if self.engine.queue.failure else ""
        return f"<Device {self.info.spec} {self.info.name!r} ({self.info.kind}{state})>"
