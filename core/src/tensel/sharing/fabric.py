"""`Fabric`: tensors that two devices hold in turn."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Self, Unpack

from tensel.compile.recipe import parse_access
from tensel.errors import ArgumentError, DeviceError, TenselError, UnsupportedError, one_of
from tensel.model import Access, Storage
from tensel.model.enums import DTypeLike
from tensel.plugins.bridge import Link, Route
from tensel.plugins.registry import registry
from tensel.runtime.device import Device, Tensor
from tensel.runtime.memory.placement import Placement, Shape, place
from tensel.sharing.pairs import COPY, Pair, Pairing, in_lock_order


class Fabric:
    """Shares tensors between two devices, by the best route that their drivers have.

    The home holds them, except inside `with fabric:`, where the guest does. Using one on the side
    that does not hold it is an `ArgumentError`.

    Args:
        home: For the routes that need no copy, an OpenGL device.
        guest: For those, an OpenCL device.
        route: The name of the only route to use.

    Attributes:
        routes: The routes that tensors may take, best first.
        obstacles: For each route that these devices cannot use, why.
    """

    def __init__(self, home: Device, guest: Device, route: str | None = None) -> None:
        for device in (home, guest):
            if not isinstance(device, Device):
                raise ArgumentError(
                    f"a fabric joins two Devices, from tensel.device or adopt; got {device!r}"
                )
            device.engine.queue.require_usable()
        if home is guest:
            raise ArgumentError(f"a fabric joins two devices, and both of these are {home!r}")
        self._home, self._guest, self._forced = home, guest, route is not None
        self._home_queue, self._guest_queue = home.engine.queue, guest.engine.queue
        self._at_home = f"is held by {home.info.spec}; use it inside `with fabric:`"
        self._away = f"is held by {guest.info.spec} until the fabric's block ends"
        self._lock = threading.RLock()
        self._pairs: list[Pair] = []
        self._versions: dict[Pair, int] | None = None
        self._routes: dict[str, Route] = {}
        self.obstacles: dict[str, str] = {}
        self._connect(route)

    def _connect(self, route: str | None) -> None:
        bridges = sorted(registry().bridges, key=lambda bridge: -bridge.priority)
        names = list(dict.fromkeys([*(bridge.name for bridge in bridges), COPY]))
        wanted = names if route is None else [_choice("route", route, names)]
        for bridge in bridges:
            if bridge.name not in wanted or bridge.name in self._routes:
                continue
            try:
                found = bridge.connect(self._home_queue.driver, self._guest_queue.driver)
                self._routes[bridge.name] = found
            except TenselError as error:
                self.obstacles[bridge.name] = str(error)
            except Exception as error:
                self.obstacles[bridge.name] = f"it failed ({type(error).__name__}: {error})"
        for name in (*self._routes, COPY):
            self.obstacles.pop(name, None)
        self.routes = tuple(name for name in wanted if name not in self.obstacles)
        if not self.routes:
            raise UnsupportedError(
                f"there is no {wanted[0]} route from {self._home.info.spec} to "
                f"{self._guest.info.spec}: {self.obstacles[wanted[0]]}; {COPY} always works"
            )

    def share(
        self,
        shape: Shape,
        dtype: DTypeLike = "float32",
        *,
        access: str = "read_write",
        **placement: Unpack[Placement],
    ) -> tuple[Tensor, Tensor]:
        """A new tensor of zeros, as the home sees it and as the guest does.

        `access` is what the guest does: "read", "write" (all of it) or "read_write".
        """
        with self._between_blocks("share a tensor"):
            on_home = place(self._home.info, shape, dtype, **placement)
            on_guest = place(self._guest.info, shape, dtype, **placement)
            if placement.get("storage") is None and on_home.can_create(self._guest.info):
                on_guest = on_home
            pair = self._add(
                Pairing(self._home, self._guest, parse_access(access), on_home, on_guest)
            )
            return pair.home.tensor, pair.guest.tensor

    def register(
        self, tensor: Tensor, *, access: str = "read_write", storage: Storage | str | None = None
    ) -> Tensor:
        """A tensor of the home's, as the guest sees it: in the same storage if it has that."""
        with self._between_blocks("register a tensor"):
            self._require_new(tensor)
            on_home, info = tensor.descriptor, self._guest.info
            if storage is None:
                on_guest = on_home.in_storage(on_home.storage).as_output(info)
            else:
                on_guest = on_home.in_storage(storage)
                on_guest.check(info)
            # APIs do not keep two of their objects over one memory coherent.
            taken = [pair.link.home.identity for pair in self._pairs if pair.link]
            attachable = (
                on_guest.storage is on_home.storage
                and on_home.can_create(info)
                and tensor.memory.resource.identity not in taken
            )
            request = Pairing(
                self._home, self._guest, parse_access(access), on_home, on_guest, tensor, attachable
            )
            return self._add(request).guest.tensor

    def _require_new(self, tensor: object) -> None:
        if not isinstance(tensor, Tensor):
            raise ArgumentError(
                f"expected a Tensor, got {type(tensor).__name__}; make one over a buffer or a "
                "texture with the first device's `wrap`"
            )
        if tensor.device is not self._home:
            raise ArgumentError(
                f"a fabric registers tensors of its first device, {self._home!r}; got {tensor!r}"
            )
        tensor.memory.require_usable("the tensor")
        if any(pair.home.tensor is tensor for pair in self._pairs):
            raise ArgumentError(f"{tensor!r} is already in this fabric")

    def _add(self, request: Pairing) -> Pair:
        pair = request.join(self._routes, forced=self._forced)
        if request.existing is not None:
            pair.rehearse()
        pair.guest.tensor.memory.block(self._at_home)
        self._pairs.append(pair)
        return pair

    def unregister(self, tensor: Tensor) -> None:
        """Stop sharing, given either tensor. The home's stays, and the guest's is released."""
        with self._lock:
            pair = self._find(tensor)
            with self._between_blocks("unregister a tensor"):
                if pair in self._pairs:
                    self._remove(pair)

    def _remove(self, pair: Pair) -> None:
        self._pairs.remove(pair)
        # `finish` need not have waited, so kernels may still be on this memory.
        self._guest_queue.synchronize()
        pair.guest.tensor.release()

    def route(self, tensor: Tensor) -> str:
        """The name of the route that a tensor, of either side, takes."""
        return self._find(tensor).route

    def in_place(self, tensor: Tensor) -> bool:
        """Whether both sides use the same memory, so that handing it over copies nothing."""
        return self._find(tensor).in_place

    def _find(self, tensor: object) -> Pair:
        for pair in self._pairs:
            if tensor is pair.home.tensor or tensor is pair.guest.tensor:
                return pair
        what = repr(tensor) if isinstance(tensor, Tensor) else f"a {type(tensor).__name__}"
        raise ArgumentError(f"{what} is not in this fabric")

    @contextlib.contextmanager
    def _between_blocks(self, doing: str) -> Iterator[None]:
        with self._lock:
            if self._versions is not None:
                raise DeviceError(f"cannot {doing} until the fabric's open block has finished")
            for queue in (self._home_queue, self._guest_queue):
                queue.require_usable()
                queue.require_live("a fabric's work")
            for pair in [p for p in self._pairs if _is_released(p)]:
                self._remove(pair)
            yield

    def _links(self) -> list[tuple[Route, list[Link]]]:
        used: dict[str, list[Link]] = {}
        for pair in self._pairs:
            if pair.link:
                used.setdefault(pair.route, []).append(pair.link)
        return [(self._routes[name], links) for name, links in used.items()]

    def _hand_over(self, step: Callable[[list[Link]], None], links: list[Link]) -> None:
        first, second = in_lock_order(self._home, self._guest)
        with first.lock, second.lock:
            self._guest_queue.call(step, links)

    def start(self) -> None:
        """Hand every tensor to the guest, after the home's work. If that fails, hand over none."""
        with self._between_blocks("start"), contextlib.ExitStack() as undo:
            with self._home_queue.lock:
                for pair in self._pairs:
                    memory = pair.home.tensor.memory
                    memory.require_usable("a tensor of the fabric")
                    if Access.READ in pair.access:
                        pair.home.send()
                    memory.block(self._away)
                    undo.callback(memory.block, None)
            for route, links in self._links():
                route.wait(links)
                self._hand_over(route.acquire, links)
                undo.callback(self._guest_queue.synchronize)
                undo.callback(self._hand_over, route.release, links)
            with self._guest_queue.lock:
                for pair in self._pairs:
                    memory = pair.guest.tensor.memory
                    memory.block(None)
                    undo.callback(memory.block, self._at_home)
                    if Access.READ in pair.access:
                        pair.guest.receive()
            undo.pop_all()
            self._versions = {pair: pair.guest.tensor.memory.version for pair in self._pairs}

    def finish(self) -> None:
        """Hand every tensor back, after the guest's work. An error is raised only after that."""
        with self._lock:
            if self._versions is None:
                raise DeviceError("cannot finish a fabric that has not been started")
            for queue in (self._home_queue, self._guest_queue):
                queue.require_live("a fabric's work")
            versions, self._versions = self._versions, None
            if self._pairs:
                self._hand_back()
        for pair, version in versions.items():
            if pair.access is Access.READ and pair.guest.tensor.memory.version != version:
                warnings.warn(
                    f'a tensor of shape {pair.home.tensor.shape} with access="read" was written '
                    "in the block; whether the other side sees that depends on the route",
                    RuntimeWarning,
                    stacklevel=2,
                )

    def _hand_back(self) -> None:
        errors: list[BaseException] = []
        sent = []
        with self._guest_queue.lock:
            # A kernel's BoundsError comes with the next wait, which must not be that of a copy.
            if self._guest_queue.checks:
                with _collecting(errors):
                    self._guest_queue.synchronize()
            for pair in self._pairs:
                if Access.WRITE in pair.access and not _is_released(pair):
                    with _collecting(errors):
                        pair.guest.send()
                        sent.append(pair)
                pair.guest.tensor.memory.block(self._at_home)
        for route, links in (used := self._links()):
            with _collecting(errors):
                self._hand_over(route.release, links)
        if errors or not (used and all(route.orders_home for route, _ in used)):
            with _collecting(errors):
                self._guest_queue.synchronize()
        with self._home_queue.lock:
            for pair in self._pairs:
                pair.home.tensor.memory.block(None)
            for pair in sent:
                with _collecting(errors):
                    pair.home.receive()
        if errors:
            raise errors[0]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def __repr__(self) -> str:
        return (
            f"<Fabric {self._home.info.spec} to {self._guest.info.spec} by "
            f"{', '.join(self.routes)}: {len(self._pairs)} shared>"
        )


@contextlib.contextmanager
def _collecting(errors: list[BaseException]) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        errors.append(error)


def _is_released(pair: Pair) -> bool:
    return pair.home.tensor.memory.released or pair.guest.tensor.memory.released


def _choice(what: str, value: object, known: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in known:
        raise ArgumentError(f"unknown {what} {value!r}: {one_of(str(value), known)}")
    return value.lower()
