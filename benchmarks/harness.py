"""What every suite shares: devices, fair timing, output checks, and the row of a result.

A suite that uses it:

    def rows(bench):
        dev = bench.device("opencl")
        launch = kernel.bind(...)
        check("ours", launch().numpy(), expected)
        seconds = race({"ours": on_device(dev, launch), "torch": on_torch(step)})
        yield Row("blur", seconds["ours"], "PyTorch", seconds["torch"], at_most=0.7)
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar
from unittest import mock

import attrs
import numpy as np
import numpy.typing as npt

import tensel as ts

BACKENDS = ("opencl", "glsl", "webgpu")

_CACHES = "TENSEL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "__GL_SHADER_DISK_CACHE_PATH"
"""Where tensel and the drivers keep compiled programs."""

_LONG_SECONDS = 0.02
"""A call that takes so long hides what the contender before it leaves behind."""

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class BenchmarkError(Exception):
    """A measurement would mislead: it is not on a GPU, or a contender's output is wrong."""


@attrs.frozen
class Row:
    """One of our figures, beside a peer's from the same run.

    Attributes:
        ours: Seconds, or whatever else `unit` names; less is better.
        at_most: The target for ours divided by the peer's.
        at_least: The target for the peer's divided by ours, which is a share of its speed.
        nbytes: The bytes that the work must move, from which its bandwidth is shown.
        unit: "s" or "bytes".
    """

    name: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    at_most: float | None = attrs.field(default=None, kw_only=True)
    at_least: float | None = attrs.field(default=None, kw_only=True)
    nbytes: int | None = attrs.field(default=None, kw_only=True)
    unit: str = attrs.field(default="s", kw_only=True)
    note: str = attrs.field(default="", kw_only=True)

    @property
    def ratio(self) -> float | None:
        """The quotient that the target speaks of; without a target, ours over the peer's."""
        if self.peer is None:
            return None
        return self.ours / self.peer if self.at_least is None else self.peer / self.ours

    @property
    def met(self) -> bool | None:
        """Whether the target holds; None if there is none."""
        if self.ratio is not None and self.at_least is not None:
            return self.ratio >= self.at_least
        if self.ratio is not None and self.at_most is not None:
            return self.ratio <= self.at_most
        return None


@attrs.define
class Bench:
    """The settings of a run.

    Attributes:
        small: Whether this is a rehearsal, at sizes that suit CPU drivers.
        backends: The backends to measure.
        used: The name of each device that was handed out, for the record.
    """

    small: bool = False
    backends: tuple[str, ...] = BACKENDS
    used: dict[str, str] = attrs.field(factory=dict)

    def size(self, full: T, small: T) -> T:
        """The size for this run."""
        return small if self.small else full

    def device(self, spec: str) -> ts.Device:
        """The device, which must be a GPU unless the run is small."""
        dev = ts.device(spec)
        if dev.info.kind != "gpu" and not self.small:
            raise BenchmarkError(f"{dev.info.name} is not a GPU; pass --small to run on it")
        self.used[dev.info.spec] = f"{dev.info.name} ({dev.info.driver})"
        return dev

    def devices(self, *, with_cuda: bool = False) -> list[ts.Device]:
        """The first device of each backend; if asked, after CUDA's, which no CPU stands in for."""
        cuda = ["cuda"] * (with_cuda and not self.small)
        return [self.device(backend) for backend in (*cuda, *self.backends)]

    def torch_device(self) -> str:
        """Where PyTorch runs, which is set to compute in true float32."""
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        if not (torch.cuda.is_available() or self.small):
            raise BenchmarkError("PyTorch finds no GPU; pass --small to run on the CPU")
        return "cuda" if torch.cuda.is_available() else "cpu"


@attrs.frozen
class Contender:
    """One way to do the work.

    Attributes:
        run: Queues it once.
        wait: Returns when all that was queued is done.
        scope: Entered around each sample, untimed; a GL context, for one.
    """

    run: Callable[[], object]
    wait: Callable[[], object] = lambda: None
    scope: AbstractContextManager[object] = attrs.field(factory=nullcontext)

    def sample(self, calls: int) -> float:
        """Seconds a call, over this many calls and one wait."""
        run = self.run
        with self.scope:
            start = time.perf_counter()
            for _ in range(calls):
                run()
            self.wait()
            return (time.perf_counter() - start) / calls


def on_device(dev: ts.Device, run: Callable[[], object]) -> Contender:
    """Work on the queue of one of our devices, whether ours or through its native API."""
    return Contender(run, lambda: dev.fence().wait(spin=True))


def on_torch(run: Callable[[], object]) -> Contender:
    """Work in PyTorch."""
    import torch

    return Contender(run, torch.cuda.synchronize) if torch.cuda.is_available() else Contender(run)


def race(
    contenders: Mapping[K, Contender],
    *,
    rounds: int = 7,
    sample_seconds: float = 0.01,
    calls: int | None = None,
) -> dict[K, float]:
    """Each contender's median seconds a call.

    They take turns, so that a change of clock speed or of load touches all alike. The first
    round only warms up.

    Args:
        contenders: By any key.
        rounds: The samples taken of each.
        sample_seconds: About how long a sample lasts, unless `calls` fixes its calls.
        calls: The calls in a sample, after which the contender is waited for.
    """
    counts = {key: calls or _calls_for(each, sample_seconds) for key, each in contenders.items()}
    samples: dict[K, list[float]] = {key: [] for key in contenders}
    for _ in range(1 + rounds):
        for key, contender in contenders.items():
            if counts[key] > 1 or (not calls and min(samples[key], default=1) < _LONG_SECONDS):
                # A GPU takes some 300 µs to switch from the last contender's API to this one's.
                contender.sample(1)
            samples[key].append(contender.sample(counts[key]))
    return {key: statistics.median(taken[1:]) for key, taken in samples.items()}


def _calls_for(contender: Contender, seconds: float) -> int:
    contender.sample(1)
    calls = 1
    while (each := contender.sample(calls)) * calls < seconds / 4:
        calls *= 4
    return max(1, round(seconds / each))


@contextmanager
def empty_cache() -> Iterator[None]:
    """Hide tensel's disk cache, so that a launch is untuned until it is tuned."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TENSEL_CACHE_DIR=folder),
    ):
        yield


def in_new_process(module: str, *arguments: object, **env: str) -> Any:
    """The JSON that a module of this package prints."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | env))


def cold_and_warm(module: str, *arguments: object) -> list[Any]:
    """The same twice: with empty caches, and then with what that left in them."""
    with tempfile.TemporaryDirectory() as folder:
        return [
            in_new_process(module, *arguments, **dict.fromkeys(_CACHES, folder)) for _ in range(2)
        ]


def untuned_and_tuned(kernel: ts.Kernel, args: Mapping[str, Any]) -> dict[str, ts.Launch]:
    """A launch as a user first gets it, and one after `tune()`."""
    with empty_cache():
        return {"untuned": kernel.bind(args), "tuned": kernel.bind(args).tune()}


def random(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> npt.NDArray[Any]:
    """Floats in [0, 1), or any integers. GPUs compress zeros, and then seem too fast."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape, np.float32).astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, np.dtype(dtype), endpoint=True)


def check(name: str, actual: Any, expected: Any, *, rtol: float = 1e-5, atol: float = 1e-5) -> None:
    """Raise unless a contender's output, an array or a tensor, is the expected one."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        raise BenchmarkError(f"{name} gave the shape {actual.shape}, not {expected.shape}")
    if np.array_equal(actual, expected):
        return
    close = np.isclose(actual, expected, rtol, atol)
    if not close.all():
        at = tuple(map(int, np.unravel_index(close.argmin(), close.shape)))
        raise BenchmarkError(f"{name} gave {actual[at]} at {at}, not {expected[at]}")
