"""A driver is slow to start and mostly waits, so a model is read and planned meanwhile."""

import contextlib
import importlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tensel.compile import cache
from tensel.compile.request import Request
from tensel.errors import TenselError
from tensel.model import DeviceInfo
from tensel.network import reading
from tensel.network.custom import Custom, probe
from tensel.network.design import Design, require_supported
from tensel.network.forms import form_of
from tensel.network.plan.memory import plan_memory
from tensel.network.plan.schedule import Schedule, Task
from tensel.plugins.registry import registry
from tensel.runtime import Device, discovery

_KIND = "devices"


def start(
    source: reading.Source, device: Device | str | None, precision: str, custom: Custom
) -> tuple[Device, Design, Schedule | None]:
    """The device, the model, and its `usual` schedule. A fault of the file is told first."""

    def probing(*arguments: Any) -> Any:
        return probe(opened, precision, custom, *arguments)

    def read() -> Design:
        blueprint, size = reading.read(source)
        require_supported(blueprint, custom)
        return Design(blueprint, size, precision, custom, probing)

    if isinstance(device, Device):
        opened = device
        return device, (made := read()), made.usual(device.info)
    # Some drivers tell nothing until they have started, so last time's answer is the guess.
    key = cache.key(cache.code_key("tensel"), repr(device))
    likely: DeviceInfo | None = cache.recalled(_KIND, key, DeviceInfo)
    if likely:
        _import_driver(likely)
    is_open, ahead = threading.Event(), dict[DeviceInfo, Future[Schedule | None]]()
    with ThreadPoolExecutor(1) as beside:
        design = beside.submit(read)
        try:
            guess = likely or discovery.candidates(device)[0]
            if not custom:  # Only the device can tell what such an operator gives.
                ahead[guess] = beside.submit(_plan, design, guess, is_open)
            opened = discovery.device(device)
        except TenselError:
            design.result()
            raise
        finally:
            is_open.set()
    if opened.info != likely:
        cache.remember(_KIND, key, opened.info)
    made, planned = design.result(), ahead.get(opened.info)
    return opened, made, planned.result() if planned else made.usual(opened.info)


def _import_driver(info: DeviceInfo) -> None:
    """This part of a driver's start is Python's, and a thread beside it would only slow it."""
    backend = registry().backends.get(info.backend)
    with contextlib.suppress(Exception):  # The backend tells of it, with the cure.
        for name in backend.late_imports if backend else ():
            importlib.import_module(name)


def _plan(design: Future[Design], info: DeviceInfo, is_open: threading.Event) -> Schedule | None:
    """With any time that is left, it has the launches' sources made, or fetched from the disk."""
    if schedule := design.result().usual(info):
        backend = registry().backends.get(info.backend)
        printers = backend.printers if backend else ()
        with contextlib.suppress(TenselError):  # The first call tells of it, with the layer.
            for request in _requests(schedule, info) if printers else ():
                if is_open.is_set():
                    break
                request.emit(printers[0], info, request.usual_group(info), hosted=True)
    return schedule


def _requests(schedule: Schedule, info: DeviceInfo) -> Iterator[Request]:
    starts = {block: start for block, (_, start) in plan_memory(schedule).homes.items()}
    for task in (each for each in schedule.tasks if isinstance(each, Task)):
        given = [p.descriptor(starts.get(p.block, 0)) if p else None for p in task.places]
        plan, _ = form_of(task, given).planned(info, {})
        for part in (*(inner for *_, inner in plan.packed.values()), plan):
            for step in part.steps:
                args = {**step.args, **step.late(task.scalars)}
                yield Request.of(step.kernel, args, step.grid, step.group, info)
