"""Scalar arguments: the type that a value has, and its lanes in that type."""

import copy
from typing import Any

import numpy as np

from tensel import ir
from tensel.errors import ArgumentError
from tensel.ir import Kind, fold
from tensel.ir.types import LIMITS
from tensel.model import DType


def _lanes(name: str, value: Any) -> list[Any]:
    if isinstance(value, np.ndarray) and value.ndim <= 1 and value.size <= 4:
        value = value[()] if value.ndim == 0 else list(value)
    lanes = list(value) if isinstance(value, tuple | list) else [value]
    lanes = [float(v) if type(v).__name__ == DType.BFLOAT16 else v for v in lanes]
    real = all(isinstance(v, int | float | np.integer | np.floating | np.bool_) for v in lanes)
    if not real or not 1 <= len(lanes) <= 4:
        raise ArgumentError(
            f"`{name}` is a scalar: expected a number, or 2 to 4 for a vector; got "
            f"{type(value).__name__}"
        )
    return lanes


def type_of(name: str, value: Any) -> ir.Type:
    """The type of the value passed: bool, int, uint or float, or a vector of one."""
    lanes = _lanes(name, value)
    for kind, classes in (
        (Kind.BOOL, bool | np.bool_),
        (Kind.UINT, np.uint32 | np.uint64),
        (Kind.INT, int | np.integer | np.bool_),
    ):
        if all(isinstance(lane, classes) for lane in lanes):
            return ir.vector(kind, len(lanes))
    return ir.vector(Kind.FLOAT, len(lanes))


def coerce(name: str, value: Any, type: ir.Type) -> tuple[ir.Number, ...]:
    """A value's lanes in a type. Nothing is rounded to an integer or wrapped."""
    if type is ir.FLOAT and value.__class__ is float:
        return (fold.as_kind(Kind.FLOAT, value),)
    lanes = _lanes(name, value)
    if len(lanes) not in (1, type.lanes):
        raise ArgumentError(f"`{name}` is a {type}; got {len(lanes)} numbers")
    lanes *= type.lanes // len(lanes)
    if type.is_float:
        return tuple(fold.as_kind(Kind.FLOAT, np.asarray(lane).item()) for lane in lanes)
    low, high = LIMITS[type.kind]
    if not all(low <= lane <= high and lane == int(lane) for lane in lanes):
        raise ArgumentError(
            f"`{name}` is of type {type}, which holds whole numbers from {low} to {high}; got "
            f"{value!r}. {_advice(name, lanes)}"
        )
    return tuple(map(int, lanes))


def _advice(name: str, lanes: list[Any]) -> str:
    """How to pass numbers so that they arrive as they are."""
    suffix = len(lanes) if len(lanes) > 1 else ""
    if not all(isinstance(lane, int | np.integer) or float(lane).is_integer() for lane in lanes):
        return f"Pass a float from the start, or pin it with scalars={{{name!r}: 'float{suffix}'}}"
    for kind in (Kind.INT, Kind.UINT):
        if all(LIMITS[kind][0] <= lane <= LIMITS[kind][1] for lane in lanes):
            return f"Pin its type with scalars={{{name!r}: '{kind}{suffix}'}}"
    return "No integer type holds that, and a float would round it; pass it in 32-bit parts"


def snapshot(values: dict[str, Any]) -> dict[str, Any]:
    """Values that stay as they are, even if the caller changes a list or an array."""
    for value in values.values():
        if type(value) is not float and type(value) is not int:
            return {name: copy.copy(each) for name, each in values.items()}
    return values


def kind_key(value: Any) -> object:
    """What `type_of` depends on, found quickly."""
    if type(value) is float or type(value) is int:
        return type(value)
    if isinstance(value, tuple | list):
        return tuple(map(type, value[:5]))
    return type(value), getattr(value, "dtype", None), getattr(value, "shape", None)
