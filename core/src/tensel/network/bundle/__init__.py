"""Bundles: a recording or a model, planned again for another device, as files that run alone."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from tensel.compile.export import destination
from tensel.compile.recipe import as_dict
from tensel.errors import ArgumentError
from tensel.model import DeviceInfo
from tensel.network.bundle import files, ports
from tensel.network.bundle.assembly import Assembly
from tensel.network.bundle.description import Description
from tensel.plugins.registry import registry
from tensel.runtime import Tensor
from tensel.runtime.engine import Engine
from tensel.runtime.launch.script import EXPORTERS, Script

_USUAL_UNITS = 16
"""The multiprocessors of a phone's or a laptop's GPU, for a preset that does not say."""


def export(
    engine: Engine,
    script: Script,
    folder: str | os.PathLike[str],
    target: str,
    inputs: Mapping[str, Any] | None,
    outputs: Mapping[str, Any],
    info: DeviceInfo | str | None,
) -> Path:
    """See `Graph.export`."""
    plugins = registry()
    printer = plugins.printer(target)
    runner, adapts = plugins.runner(printer.TARGET), info is None
    info = destination(printer, info)
    if not (info.driver or info.compute_units):
        info = attrs.evolve(info, compute_units=_USUAL_UNITS)
    given, wanted = _tensors(engine, inputs, "inputs"), _tensors(engine, outputs, "outputs")
    if not wanted:
        raise ArgumentError("`outputs` must name a tensor, or the bundle would give nothing")
    engine.queue.require_live("an export")
    older = files.older_bundle(path := Path(folder))
    assembly = Assembly(next(iter(wanted.values())).device, info)
    assembly.add(script)
    ends = ports.of(assembly, given, wanted)
    description = Description(printer, info, runner, adapts=adapts)
    document, contents = description.of(assembly.finished(), *ends)
    files.write(path, document, contents, older)
    return path


def _tensors(engine: Engine, given: Any, what: str) -> dict[str, Tensor]:
    for name, tensor in (named := as_dict(given, what)).items():
        if not (isinstance(name, str) and name and "\0" not in name):
            raise ArgumentError(f"`{what}` must have names as its keys, got {name!r}")
        if not isinstance(tensor, Tensor) or tensor.engine is not engine:
            raise ArgumentError(
                f"`{what}` must give for {name!r} a tensor that the graph uses, not {tensor!r:.200}"
            )
        tensor.require_usable()
    return named


EXPORTERS.append(export)
