"""`Emitted`: a kernel as text for a target, made without a driver."""

import html
from collections.abc import Mapping
from typing import Any

import attrs

from tensel.compile import scalars
from tensel.compile.compiler import Compiler
from tensel.compile.request import Grid, Request
from tensel.emit import Printer
from tensel.errors import ArgumentError
from tensel.lower.definition import TensorUse
from tensel.model import DeviceInfo, Family, Quirk, Storage, TensorDescriptor, host, limits
from tensel.plugins import Triple
from tensel.plugins.registry import registry


@attrs.frozen(repr=False)
class Emitted:
    """Source in a target's language, and the JSON-able manifest that says how to run it."""

    source: str
    manifest: dict[str, Any]

    def __str__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        lines = self.source.count("\n")
        return f"<Emitted {self.manifest['target']} {self.manifest['entry_point']}, {lines} lines>"

    def _repr_html_(self) -> str:
        return f"<pre><code>{html.escape(self.source)}</code></pre>"


def destination(printer: type[Printer], info: DeviceInfo | str | None) -> DeviceInfo:
    """The device to export for. One that names no driver has the faults of all that it may meet."""
    plugins = registry()
    if not isinstance(info, DeviceInfo):
        info = plugins.preset(printer.PRESET if info is None else info)
    if info.driver or not (runner := plugins.runner(printer.TARGET)):
        return info
    quirks = set(runner.quirks)
    if info.family is not Family.OTHER:
        # It meets no other maker's faults, only what the language allows.
        quirks &= {Quirk.REORDERS_SUMS}
    return attrs.evolve(info, quirks=info.quirks | quirks)


def _descriptor(name: str, value: Any, use: TensorUse) -> TensorDescriptor:
    if isinstance(descriptor := getattr(value, "descriptor", value), TensorDescriptor):
        return descriptor
    if not hasattr(value, "shape"):
        raise ArgumentError(
            f"`{name}` is a tensor: expected a descriptor or a Tensor, got {value!r}"
        )
    array = host.as_array(value, f"`{name}`")
    return TensorDescriptor(array.shape, array.dtype, storage=use.suited(Storage.DENSE_BUFFER))


def emit(
    compiler: Compiler,
    target: str,
    args: Mapping[str, Any],
    info: DeviceInfo | str | None,
    grid: Grid,
    group: Triple | None,
) -> Emitted:
    """Emit a kernel for a device that need not be here."""
    printer, interface = registry().printer(target), compiler.interface
    info = destination(printer, info)
    compiler.check_names(args)
    given = {
        name: _descriptor(name, args[name], use)
        for name, use in interface.tensors.items()
        if name in args
    }
    for descriptor in given.values():
        # Sizes are not checked: the source serves tensors of any size.
        limits.require_single_texel(descriptor.storage, descriptor.sizes["channels"])
        limits.require_storage(descriptor.storage, info)
        if descriptor.texel_format:
            limits.require_format(descriptor.texel_format, info.readable_formats, "read", info)
    if grid is None and not interface.default_grid:
        grid = (1 << 16, 1, 1)
    request = Request.of(compiler, {**args, **given}, grid, group, info)
    for name, type in request.scalars.items():
        scalars.coerce(name, args[name], type)
    group = request.fixed_group or request.default_group(info)
    emission = request.emit(printer, info, group, hosted=False)
    return Emitted(emission.source, emission.manifest.to_json())
