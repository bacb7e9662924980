"""`Target`: all that a pass may know beside its module."""

from collections.abc import Callable

import attrs

from tensel import ir
from tensel.model import DeviceInfo


@attrs.frozen
class Target:
    """The device and the language that a module is on its way to.

    Attributes:
        hosted: Whether our own runtime launches it, and so can supply buffers for large arrays.
        library: Gives the function that stands in for an operation, by name, if there is one.
        relayed: The scalars that the runtime gives in buffers.
    """

    info: DeviceInfo
    traits: ir.Traits
    hosted: bool
    library: Callable[[str], ir.Function | None]
    relayed: tuple[str, ...] = ()
