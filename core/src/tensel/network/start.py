"""A driver is slow to start and mostly waits, so a model is read and planned meanwhile."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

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
    is_open, ahead = threading.Event(), dict[DeviceInfo, Future[Schedule | None]]()
    with ThreadPoolExecutor(1) as beside:
        design = beside.submit(read)
        try:
            # Only the device can tell what a custom operator gives.
            for info in () if custom else discovery.candidates(device)[:1]:
                ahead[info] = beside.submit(_plan, design, info, is_open)
            opened = discovery.device(device)
        except TenselError:
            design.result()
            raise
        finally:
            is_open.set()
    made, planned = design.result(), ahead.get(opened.info)
    return opened, made, planned.result() if planned else made.usual(opened.info)


def _plan(design: Future[Design], info: DeviceInfo, is_open: threading.Event) -> Schedule | None:
    """With any time that is left, it has the launches' sources made, or fetched from the disk."""
    if schedule := design.result().usual(info):
        printers = registry().backends[info.backend].printers
        with contextlib.suppress(TenselError):  # The first call tells of it, with the layer.
            for request in _requests(schedule, info) if printers else ():
                if is_open.is_set():
                    break
                request.emit(printers[0], info, request.usual_group(info), hosted=True)
    return schedule


def _requests(schedule: Schedule, info: DeviceInfo) -> Iterator[Request]:
    starts = {block: start for block, (_, start) in plan_memory(schedule).homes.items()}
    for task in (each for each in schedule.tasks if isinstance(each, Task)):
        given = [each and each.descriptor(starts.get(each.block, 0)) for each in task.places]
        plan, _ = form_of(task, given).planned(info, {})
        for part in (*(inner for *_, inner in plan.packed.values()), plan):
            for step in part.steps:
                args = {**step.args, **step.late(task.scalars)}
                yield Request.of(step.kernel, args, step.grid, step.group, info)
