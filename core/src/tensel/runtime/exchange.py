"""Memory that other libraries share with us in place: their arrays, and our DLPack capsules."""

import functools
from typing import Any

from tensel.model import DeviceInfo, Storage, TensorDescriptor, dlpack
from tensel.model.dlpack import DlpackArray
from tensel.plugins import ArrayLibrary
from tensel.plugins.registry import array_libraries
from tensel.runtime.engine import Engine
from tensel.runtime.memory import wrapping
from tensel.runtime.memory.heap import Guest
from tensel.runtime.view import View, copy


def borrow(engine: Engine, library: ArrayLibrary, array: Any) -> tuple[TensorDescriptor, Guest]:
    """An array of this device, as the parts of a tensor."""
    wrapped = library.borrow(engine.queue.driver, array)
    descriptor = wrapping.descriptor_of(wrapped, engine.info, engine.wrapped)
    return descriptor, Guest(engine.heap, wrapped.resource)


def local_view(engine: Engine, value: Any) -> View | None:
    """A view of another library's array, if that lies on this device."""
    kind: type = type(value)
    for library in array_libraries(kind):
        if library.locate(value) == engine.info.spec:
            return View(engine, *borrow(engine, library, value))
    return None


def capsule(view: View, stream: Any, max_version: Any, device: Any, copies: bool | None) -> Any:
    """What `__dlpack__` gives: the memory itself if it can, else a copy there or on the host."""
    engine, descriptor = view.engine, view.descriptor
    home = engine.queue.driver.dlpack_device or dlpack.HOST
    device = home if device is None else tuple(device)
    if device not in (home, dlpack.HOST):
        raise BufferError(f"the tensor is on DLPack's device {home}, and cannot go to {device}")
    view.require_usable()
    # PyTorch ends the process on a negative stride.
    plain = descriptor.storage is Storage.DENSE_BUFFER and min(descriptor.strides or [0]) >= 0
    if plain and not copies and device != dlpack.HOST and (lent := _lent(view, stream, home)):
        return lent.capsule(max_version)
    if copies is False:
        raise BufferError(
            f"DLPack cannot have this {descriptor.storage} on {engine.info.spec} without a copy"
        )
    if device == dlpack.HOST:
        values = view.numpy()
        address, dtype = values.ctypes.data, values.dtype.name
        lent = DlpackArray(address, values.shape, dtype, values.strides, device, values)
    else:
        copy(view, twin := View(engine, _as_dense(descriptor, engine.info)))
        lent = _lent(twin, stream, home)
    assert lent
    return lent.capsule(max_version, copied=True)


@functools.lru_cache(64)
def _as_dense(descriptor: TensorDescriptor, info: DeviceInfo) -> TensorDescriptor:
    (dense := descriptor.in_storage(Storage.DENSE_BUFFER)).check(info)
    return dense


def _lent(view: View, stream: Any, device: tuple[int, int]) -> DlpackArray | None:
    queue, dense = view.engine.queue, view.descriptor
    with queue.lock:
        if not (exported := queue.call(queue.driver.export, view.memory.resource, stream)):
            return None
        address, holders = exported[0] + dense.offset, (exported[1], view.memory.lend())
    name = dense.dtype.numpy.name
    return DlpackArray(address, dense.shape, name, dense.byte_strides, device, holders)
