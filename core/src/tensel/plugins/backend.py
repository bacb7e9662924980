"""`Backend`, which finds an API's devices, and the other libraries whose arrays lie on them."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from tensel.emit import Printer
from tensel.errors import UnsupportedError
from tensel.model import DeviceInfo, DType
from tensel.plugins.driver import Driver, Wrapped
from tensel.plugins.runner import Runner

Sizes = tuple[int, ...]


class ArrayLibrary(abc.ABC):
    """Another library's arrays on a backend's devices, which kernels and ops use in place."""

    @abc.abstractmethod
    def locate(self, array: Any) -> str | None:
        """The spec of the device that holds an array; None if it is none of this backend's."""

    @abc.abstractmethod
    def borrow(self, driver: Driver[Any], array: Any) -> Wrapped[Any]:
        """What `Driver.wrap` gives, with a shape and a dtype, and the array as `native`.

        It is called without the lock, and the resource is dropped without `Driver.free`.
        """

    def fingerprint(self, array: Any) -> Hashable:
        """Something quick to find, and equal only for arrays that `borrow` would take alike.

        With it, calls reuse an earlier resource, which no longer has its `native`. So give None
        unless the array may go as soon as the work on it is queued.
        """
        return None

    def empty(self, like: Any, shape: Sizes, dtype: DType, strides: Sizes) -> object | None:
        """A new array beside another, for a result; strides count bytes.

        With None, core allocates the result, and passes it to `from_dlpack` once it is written.
        """
        return None

    def from_dlpack(self, like: Any, tensor: object) -> object:
        """An array of the library over a tensor's memory."""
        raise NotImplementedError


class Backend:
    """One API: the languages that it emits and, unless it only emits, the devices that it runs.

    Making one imports no driver library; that waits for `devices`, `open` or `adopt`.
    """

    name: str
    printers: Sequence[type[Printer]] = ()
    runners: Sequence[Runner] = ()

    priority: int = 0
    """Among devices of one kind, the default is that of the backend with the highest."""

    last_resort: bool = False
    """Whether its devices are the default only where no other backend has any."""

    late_imports: Sequence[str] = ()
    """Modules that `devices` and `open` import. Core may do so first, before it starts threads."""

    def devices(self) -> Sequence[DeviceInfo]:
        """The devices found, GPUs first, each with its place as `index`.

        Raises:
            DeviceError: If there are none, with the cause and the command that mends it.
        """
        raise UnsupportedError(f"the {self.name} backend only emits source; it runs nothing")

    def unusable_devices(self) -> Mapping[str, str]:
        """The devices and drivers that `devices` found and left out, by name, with why."""
        return {}

    def open(self, info: DeviceInfo) -> Driver[Any]:
        """A driver for one of `devices`."""
        raise NotImplementedError

    def adopt(self, native: object) -> Driver[Any] | None:
        """A driver on the user's queue, context or device; None if it is of another API.

        Such a driver submits its work before each call returns.
        """
        return None

    def array_library(self, kind: type) -> ArrayLibrary | None:
        """The library of a type of array that may lie on its devices. It starts no driver."""
        return None
