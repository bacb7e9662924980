"""`lazy`: a cached property that may wait for a device's lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):  # noqa: N801
    """`functools.cached_property` without the lock that it has for each class in Python 3.11.

    A thread that waits for a device inside that lock would deadlock with one that has borrowed the
    device's context. Two threads may both make the value; both then get the first.
    """

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        made: T = vars(instance).setdefault(self._make.__name__, self._make(instance))
        return made
