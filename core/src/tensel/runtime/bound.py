"""`Launch`: a kernel with its arguments resolved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import attrs

from tensel.compile.groups import triple
from tensel.compile.scalars import snapshot
from tensel.errors import ArgumentError, LimitError
from tensel.plugins import Triple
from tensel.runtime.arguments import Arguments
from tensel.runtime.device import Tensor
from tensel.runtime.launch import timing, tuning
from tensel.runtime.launch.executable import Executable
from tensel.runtime.launch.replay import Replay
from tensel.runtime.launch.work import Work


@attrs.frozen
class _Bound:
    """What a launch is at present.

    Attributes:
        unshared: The executable for tensors that share no memory.
        results: What a call gives, unless each must fetch it.
    """

    unshared: Executable
    arguments: Arguments
    replay: Replay
    results: Tensor | None

    @classmethod
    def of(cls, unshared: Executable, arguments: Arguments, scalars: Mapping[str, Any]) -> Self:
        memories = [arguments.values[name].memory for name in unshared.names]
        work = Work(unshared.sharing(memories), memories, scalars)
        results = arguments.results() if arguments.results_are_fixed else None
        return cls(unshared, arguments, Replay(unshared.engine.queue, [work]), results)

    @property
    def work(self) -> Work:
        return self.replay.works[0]

    def by(self, unshared: Executable) -> Self:
        """A copy that runs another executable."""
        return self.of(unshared, self.arguments, self.work.values)


class Launch:
    """What `Kernel.bind` gives. Calling it is the cheapest way to run, and returns as a call does.

    NumPy inputs were uploaded when it was bound; NumPy results are read back by each call.
    """

    def __init__(self, executable: Executable, arguments: Arguments) -> None:
        self._bound = _Bound.of(executable, arguments, arguments.values)
        self._timings: dict[Triple, float] = {}

    def __call__(self) -> Tensor:
        """Queue the work. The results are typed as for one output on the device."""
        bound = self._bound
        bound.replay.run()
        results: Tensor = bound.arguments.results() if bound.results is None else bound.results
        return results

    def set(self, /, **scalars: Any) -> Self:
        """Change scalar values, whose types stay; or swap in tensors with equal descriptors."""
        names = self._bound.unshared.names
        tensors = {name: scalars.pop(name) for name in names if name in scalars}
        with self._bound.replay.queue.lock:
            bound = self._bound
            if tensors:
                bound.replay.check(scalars)
                arguments = bound.arguments.swapped(tensors)
                self._bound = _Bound.of(bound.unshared, arguments, bound.work.values | scalars)
            else:
                bound.replay.set(snapshot(scalars))
        return self

    def time(self) -> float:
        """The seconds that the work takes on the device. Tensors are left unchanged."""
        return timing.seconds_of([self._bound.work])

    @property
    def _executable(self) -> Executable:
        return self._bound.work.executable

    @property
    def source(self) -> str:
        """The source that the device runs."""
        return self._executable.emission.source

    @property
    def group(self) -> Triple:
        """The work group."""
        return self._executable.group

    @property
    def timings(self) -> dict[Triple, float]:
        """The seconds that tuning measured for each work group, fastest first."""
        return self._timings or self._executable.request.load_timings(self._executable.engine.info)

    def tune(
        self,
        *,
        among: Iterable["Launch | Sequence[int]"] | None = None,
        again: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Self:
        """Measure work groups and keep the best, for later calls and later processes too.

        Without `among`, a kernel that depends on its group, or fixes it, is left as it is.

        Args:
            among: What would serve as well: work groups, or launches with other constants, grids
                or kernels. Only this launch then changes: it becomes the fastest.
            again: Measure even if the disk cache has a result.
            progress: Called with the count of those measured, and their total.
        """
        bound = self._bound
        if among is not None:
            rivals = [bound, *(each for given in among for each in self._rival(given))]
            best = rivals[tuning.fastest([each.work for each in rivals], again, progress)]
            self._bound, self._timings = best.by(best.unshared), {}
        elif tuning.has_free_group(bound.work):
            self._timings = tuning.seconds_by_group(bound.work, again, progress)
            work = tuning.in_group(bound.work, next(iter(self._timings)))
            unshared = bound.unshared if work.executable.request.aliased else work.executable
            replay = Replay(bound.replay.queue, [work])
            self._bound = attrs.evolve(bound, unshared=unshared, replay=replay)
        return self

    def _rival(self, given: "Launch | Sequence[int]") -> list[_Bound]:
        """Nothing for a group that the device cannot run."""
        ours = self._bound.unshared
        if isinstance(given, Launch):
            theirs = given._bound  # noqa: SLF001
            if theirs.unshared.engine is not ours.engine:
                raise ArgumentError(f"{given} is not on the device of {self}")
            return [theirs]
        request = attrs.evolve(ours.request, group=(group := triple(given, "a group")))
        try:
            return [self._bound.by(Executable(ours.engine, request, group).settled())]
        except LimitError:
            return []

    def __repr__(self) -> str:
        request, spec = self._executable.request, self._executable.engine.info.spec
        name = request.compiler.recipe.name
        return f"<Launch {name} on {spec}, grid {request.counts}, group {self.group}>"
