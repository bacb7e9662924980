"""What generated code depends on. Launches with equal signatures share one program."""

from collections.abc import Container
from typing import Any, Self

import attrs

from tensel.ir import Type
from tensel.model import DType, Layout, Storage, TensorDescriptor

Triple = tuple[int, int, int]


@attrs.frozen
class TensorType:
    """The facts about a tensor that are fixed at compile time; its sizes are not among them.

    Attributes:
        tail: The channel count modulo 4.
        lanes: Channels in a texel, or in the widest aligned load from a dense buffer.
        adjacent: Whether the channels of a dense buffer lie side by side.
        aliased: Whether another argument may be the same memory, one of the two being written.
        fixed: The metrics that are compiled in, with their values.
        upright: Whether the values of a dense buffer's columns lie side by side.
        paired: Whether each even slice of a dense buffer has a next, in one aligned load with it.
    """

    dtype: DType
    layout: Layout
    storage: Storage
    tail: int
    lanes: int
    adjacent: bool
    zero_padded: bool
    write_through_buffer: bool
    aliased: bool
    fixed: tuple[tuple[str, int], ...]
    upright: bool = False
    paired: bool = False

    @classmethod
    def of(
        cls,
        descriptor: TensorDescriptor,
        specialized: Container[str],
        aliased: bool,
        *,
        widest: int = 4,
    ) -> Self:
        """The type of a tensor, with the metrics named in `specialized` compiled in.

        `widest` is the most values that the kernel might load at once, 4 or 8.
        """
        metrics, storage = descriptor.metrics, descriptor.storage
        fixed = {name: value for name, value in metrics.items() if name in specialized}
        lanes, adjacent = 4, metrics.get("channels_stride", 1) == 1
        if storage is Storage.DENSE_BUFFER:
            steps = [metrics[f"{axis}_stride"] for axis in ("batch", "height", "width", "depth")]
            steps += [metrics["offset"], metrics["channels"]]
            aligned = (
                n for n in (widest, 4, 2) if adjacent and not any(step % n for step in steps)
            )
            lanes = next(aligned, 1)
            if descriptor.layout is Layout.SCALAR and not descriptor.strides:
                fixed["width_stride"] = 1
        elif not descriptor.offset and not descriptor.texel_format:
            fixed["offset"] = 0
        if texel := descriptor.texel_format:
            lanes = texel.channels
        if storage is Storage.SINGLE_TEXTURE_2D or (texel and lanes < 4):
            fixed |= {"channels": metrics["channels"], "slices": 1}
        return cls(
            descriptor.dtype,
            descriptor.layout,
            storage,
            metrics["channels"] % 4,
            min(lanes, 4),
            adjacent,
            descriptor.zero_padded,
            descriptor.write_through_buffer,
            aliased,
            tuple(fixed.items()),
            bool(descriptor.strides) and metrics["height_stride"] == 1,
            lanes > 4,
        )

    def assumptions(self) -> dict[str, Any]:
        """What source for this type assumes of a tensor, for a manifest."""
        assumed: dict[str, Any] = {
            "dtype": self.dtype.value,
            "layout": self.layout.value,
            "storage": self.storage.value,
            "channels_mod_4": self.tail,
            "fixed": dict(self.fixed),
        }
        if self.storage is Storage.DENSE_BUFFER:
            alignment = self.lanes * (1 + self.paired)
            return assumed | {"alignment": alignment, "adjacent_channels": self.adjacent}
        return assumed | {"zero_padded": self.zero_padded}


@attrs.frozen
class Signature:
    """The types of a launch's arguments, and the shape of its dispatch.

    Attributes:
        grid_tensor: The tensor that gives the grid; None if the caller gives counts.
        counts: The threads on each axis, if they are compiled in.
        hosted: Whether our own runtime launches it, and so can supply buffers for large arrays.
        spread: Where tensors are aliased, the coordinates along which there are several threads.
        relayed: The scalars that the runtime gives in buffers, and not as uniforms.
    """

    tensors: tuple[tuple[str, TensorType], ...] = ()
    scalars: tuple[tuple[str, Type], ...] = ()
    group: Triple = (1, 1, 1)
    grid_tensor: str | None = None
    counts: Triple | None = None
    hosted: bool = False
    spread: str = ""
    relayed: tuple[str, ...] = ()
