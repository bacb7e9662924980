"""What a plugin implements to share memory between two devices: a `Bridge` and its `Route`.

A fabric's first device is the home, which holds the memory between blocks. The second is the
guest, which holds it inside one.
"""

import abc
from collections.abc import Sequence
from typing import Any

import attrs

from tensel.errors import UnsupportedError
from tensel.model import Access, Allocation
from tensel.plugins.driver import Driver, Resource


@attrs.frozen(eq=False)
class Link:
    """One piece of memory, as a resource of each driver. Core gives both to `Driver.free`.

    Attributes:
        access: What the guest does to it.
        offset: Added to a place in `home`, it gives the same byte in `guest`.
        distant: Whether the memory is too slow to compute in. Core then gives each device a
            tensor of its own, and copies through this.
        native: The guest's own object. A tensor may be released inside a block, and this keeps
            its memory until the guest has finished and given it back.
    """

    home: Resource
    guest: Resource
    access: Access
    offset: int = 0
    distant: bool = False
    native: Any = attrs.field(
        init=False, default=attrs.Factory(lambda link: link.guest.native, takes_self=True)
    )


class Route(abc.ABC):
    """A bridge between two open devices.

    A route implements `allocate`, `attach` or both. For what it cannot carry they raise
    `UnsupportedError`, and core tries a plain buffer or the next route. Core holds both drivers'
    locks around those two, `acquire` and `release`, and none around `wait`.
    """

    orders_home = False
    """Whether `release` also makes the home's later work wait for the guest's."""

    def allocate(self, allocation: Allocation, access: Access) -> Link:
        """New memory with any contents, which each driver can treat as one of its own."""
        raise UnsupportedError("it cannot allocate")

    def attach(self, resource: Resource, access: Access) -> Link:
        """Show the guest a resource that the home already has."""
        raise UnsupportedError("it shares only memory that it allocated")

    @abc.abstractmethod
    def wait(self, links: Sequence[Link]) -> None:
        """See that the home's work so far ends before `acquire` takes effect."""

    def acquire(self, links: Sequence[Link]) -> None:  # noqa: B027
        """Queue whatever gives the memory to the guest: all of it or, if this raises, none."""

    def release(self, links: Sequence[Link]) -> None:  # noqa: B027
        """Queue whatever gives the memory back. Core then waits, unless `orders_home`."""


class Bridge(abc.ABC):
    """One way to share memory. Making one imports no driver library; that waits for `connect`."""

    name: str
    """The route's name. One called "copy" is a quicker way to copy, with core's behind it."""

    priority: int = 0
    """A fabric tries the bridge with the highest first, and its own copying last."""

    @abc.abstractmethod
    def connect(self, home: Driver[Any], guest: Driver[Any]) -> Route:
        """The route between two drivers, which may be of any backends.

        Raises:
            UnsupportedError: If there is none, with what is lacking.
        """
