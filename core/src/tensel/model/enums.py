"""Dtypes, layouts and storages."""

import enum
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from tensel.errors import ArgumentError, one_of


class Choice(enum.StrEnum):
    """An enum that is also taken by name, in any letter case."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """The member that `value` is or names."""
        if isinstance(value, str) and (member := cls.__members__.get(value.upper())):
            return member
        raise ArgumentError(f"unknown {cls.__name__.lower()} {value!r}: {one_of(str(value), cls)}")


class DType(Choice):
    """What one value of a tensor is stored as. It equals its name, and NumPy's dtype and type."""

    FLOAT32 = enum.auto()
    FLOAT16 = enum.auto()
    INT32 = enum.auto()
    INT16 = enum.auto()
    INT8 = enum.auto()
    UINT32 = enum.auto()
    UINT16 = enum.auto()
    UINT8 = enum.auto()
    BOOL = enum.auto()
    UNORM8 = enum.auto()
    BFLOAT16 = enum.auto()

    @classmethod
    def parse(cls, value: Any) -> Self:
        """The member for a name or a NumPy dtype; 64-bit types give their 32-bit relatives."""
        if isinstance(value, np.dtype) and value in _OF_NUMPY:
            return cls(_OF_NUMPY[value])
        if isinstance(value, str) and value.upper() in cls.__members__:
            return cls[value.upper()]
        try:
            dtype = np.dtype(value.lower() if isinstance(value, str) else value)
        except (TypeError, ValueError, SyntaxError):
            return super().parse(value)
        return super().parse(dtype.name.replace("64", "32") if dtype.kind in "iuf" else dtype.name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type) and issubclass(other, np.generic):
            other = other.__name__
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of the values on the host."""
        if self is DType.BFLOAT16:
            import ml_dtypes  # Slow to import, and seldom needed.

            found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return found
        return _BITS[self]

    @property
    def itemsize(self) -> int:
        """Bytes in one value."""
        return _BITS[self].itemsize

    @property
    def is_float(self) -> bool:
        """Whether kernels see the values as floating-point numbers."""
        return self in _FLOATS


_FLOATS = frozenset({DType.FLOAT32, DType.FLOAT16, DType.UNORM8, DType.BFLOAT16})

STORED_AS = {DType.BOOL: DType.UINT8, DType.UNORM8: DType.UINT8, DType.BFLOAT16: DType.UINT16}
"""The dtypes that no backend sees in a buffer, and the integers that hold their bits."""

_BITS = {dtype: np.dtype(STORED_AS.get(dtype, dtype).value) for dtype in DType}
_BITS[DType.BOOL] = np.dtype(bool)

_OF_NUMPY = {bits: dtype for dtype, bits in _BITS.items() if bits.name == dtype.value}
"""NumPy is slow to tell a dtype's name."""

DTypeLike = DType | str | npt.DTypeLike


class Layout(Choice):
    """Which axes a tensor has. An absent axis has size 1 and coordinate 0."""

    LINEAR = enum.auto()
    HW = enum.auto()
    HWC = enum.auto()
    BHWC = enum.auto()
    HWDC = enum.auto()
    BHWDC = enum.auto()
    SCALAR = enum.auto()
    """Single values in a row, which kernels reach by one index."""

    @property
    def axes(self) -> str:
        """The axes of an array in this layout, outermost first."""
        return {Layout.LINEAR: "c", Layout.HW: "hwc", Layout.SCALAR: "w"}.get(self, self.value)

    @property
    def coordinates(self) -> str:
        """The coordinates that address a slice, in the order that selectors take them."""
        return _COORDINATES[self]


_COORDINATES = {
    Layout.LINEAR: "s",
    Layout.HW: "xy",
    Layout.HWC: "xys",
    Layout.BHWC: "xysb",
    Layout.HWDC: "xyzs",
    Layout.BHWDC: "xyzsb",
    Layout.SCALAR: "xys",
}


class ResourceKind(Choice):
    """The kinds of object that a driver allocates and binds."""

    BUFFER = enum.auto()
    IMAGE_BUFFER = enum.auto()
    TEXTURE_2D = enum.auto()
    TEXTURE_3D = enum.auto()
    TEXTURE_ARRAY = enum.auto()


class Storage(Choice):
    """Where a tensor's values live, and in which order."""

    BUFFER = enum.auto()
    IMAGE_BUFFER = enum.auto()
    TEXTURE_2D = enum.auto()
    TEXTURE_3D = enum.auto()
    TEXTURE_ARRAY = enum.auto()
    SINGLE_TEXTURE_2D = enum.auto()
    DENSE_BUFFER = enum.auto()

    @property
    def resource_kind(self) -> ResourceKind:
        """The kind of object that holds a tensor in this storage."""
        return _RESOURCE_KINDS[self]

    @property
    def is_linear(self) -> bool:
        """Whether one integer addresses a slice."""
        return self in (Storage.BUFFER, Storage.IMAGE_BUFFER)


_RESOURCE_KINDS = {Storage[kind.name]: kind for kind in ResourceKind} | {
    Storage.SINGLE_TEXTURE_2D: ResourceKind.TEXTURE_2D,
    Storage.DENSE_BUFFER: ResourceKind.BUFFER,
}


class Access(enum.Flag):
    """What a kernel or a selector does to a tensor."""

    NONE = 0
    READ = 1
    WRITE = 2
    READ_WRITE = READ | WRITE
