"""`Geometry` and `Problem`: a convolution, short of its values."""

import functools
import math
from typing import Any, Self

import attrs

from tensel.errors import ArgumentError, LimitError
from tensel.lower.options import Precision
from tensel.model import DeviceInfo, TensorDescriptor
from tensel.model.limits import MAX_SIZE
from tensel.ops.plan.arguments import counts, resized
from tensel.ops.plan.descriptors import float_dtype, result_like
from tensel.ops.plan.margins import paddings, sides
from tensel.ops.plan.planner import Value

Pair = tuple[int, int]


def pair(value: Any, name: str, least: int) -> Pair:
    """One integer or (height, width), as the (x, y) that kernels take."""
    values = counts(value, name, least)
    if len(values) > 2:
        raise ArgumentError(f"`{name}` is one integer or (height, width), got {value!r}")
    return values[-1], values[0]


def check_bias(bias: Value | None, channels: int) -> bool:
    """Whether there is a bias, which must have a value for each output channel."""
    if bias and (bias.shape, bias.axes) != ((channels,), "c"):
        raise ArgumentError(
            f"`bias` must have shape ({channels},) with axes 'c', "
            f"got shape {bias.shape} with axes {bias.axes!r}"
        )
    return bias is not None


@attrs.frozen
class Geometry:
    """Where the taps of a convolution lie; each is (x, y).

    Attributes:
        padding: Before the first place, and `overhang` after the last.
    """

    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    overhang: Pair = (0, 0)

    @classmethod
    def of(
        cls,
        src: TensorDescriptor,
        weights: TensorDescriptor,
        stride: Any,
        padding: Any,
        dilation: Any,
    ) -> Self:
        """The geometry that a user's arguments give."""
        size = weights.sizes["width"], weights.sizes["height"]
        strides, dilations = pair(stride, "stride", 1), pair(dilation, "dilation", 1)
        if len(given := paddings(padding)) > 2:
            raise ArgumentError(f"`padding` is for both axes or (height, width), got {padding!r}")
        (left, right), (top, bottom) = (
            sides(each, src.sizes[name], (size[axis] - 1) * dilations[axis] + 1, strides[axis])
            for axis, (name, each) in enumerate([("width", given[-1]), ("height", given[0])])
        )
        return cls(size, strides, (left, top), dilations, (right, bottom))

    @property
    def is_padded(self) -> bool:
        """Whether a tap can lie outside."""
        return any(self.padding + self.overhang)

    @property
    def taps(self) -> int:
        """The weights for each pair of channels."""
        return math.prod(self.size)

    def outputs(self, src: TensorDescriptor, axis: int) -> int:
        """The count of outputs along x (0) or y (1)."""
        name = ("width", "height")[axis]
        padded = src.sizes[name] + self.padding[axis] + self.overhang[axis]
        reach = (self.size[axis] - 1) * self.dilation[axis] + 1
        if reach > padded:
            raise ArgumentError(
                f"the weights span {reach} along the {name}, but `x` of shape {src.shape} has "
                f"only {padded} there, padding included"
            )
        if padded > MAX_SIZE:
            raise LimitError(f"the padded {name} is {padded}; the limit is {MAX_SIZE}")
        return (padded - reach) // self.stride[axis] + 1

    def result(self, src: TensorDescriptor, channels: int, info: DeviceInfo) -> TensorDescriptor:
        """A descriptor for the output. One that has no channel axis gains it, if it must."""
        sizes = {"w": self.outputs(src, 0), "h": self.outputs(src, 1), "c": channels}
        shape, axes = resized(src, sizes), src.axes
        if "c" not in axes and channels > 1:
            shape, axes = (*shape, channels), axes + "c"
        return result_like(src, info, shape, float_dtype(src.dtype), axes)


@attrs.frozen
class Problem:
    """All that the choice of a variant, and its launches, depend on.

    Attributes:
        planar: Whether each plane along the depth has weights of its own.
        precision: What a kernel on tiles may do with the operands.
    """

    src: TensorDescriptor
    result: TensorDescriptor
    geometry: Geometry
    biased: bool
    info: DeviceInfo
    planar: bool = False
    precision: Precision = Precision.F32

    @property
    def key(self) -> str:
        """Equal for problems on one device that have the same fastest variant."""
        return f"{self.src.fingerprint} {self.result.fingerprint} {self.geometry} {self.precision}"

    @functools.cached_property
    def pixels(self) -> int:
        """The places of the output in one plane, over the whole batch."""
        return math.prod(self.result.sizes[name] for name in ("batch", "height", "width"))

    @functools.cached_property
    def slices(self) -> int:
        """The slices of the output."""
        return self.result.sizes["slices"]

    @functools.cached_property
    def steps(self) -> int:
        """The slices of the input that each output is a sum over."""
        return self.src.sizes["slices"] * self.geometry.taps
