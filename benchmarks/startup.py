"""ResNet-18's first result in a fresh process, with empty caches and then with full ones."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row, check, cold_and_warm, in_new_process

_BUDGETS = {"cold": 2.0, "warm": 0.5}


def rows(bench: Bench) -> Iterator[Row]:
    """The processes run one after another. PyTorch compiles nothing, so it runs once."""
    size = bench.size(224, 32)
    runs = {
        backend: cold_and_warm("first_result", backend, size)
        for backend in ("cuda",) * (not bench.small) + bench.backends
    }
    bare = {backend: in_new_process("peers.bare_start", backend) for backend in runs}
    peer = in_new_process("first_result", "torch", size)
    bench.devices(with_cuda=True)
    for backend, pair in runs.items():
        for (cache, budget), run in zip(_BUDGETS.items(), pair, strict=True):
            check(f"{backend}, {cache}", run["logits"], peer["logits"], atol=1e-4)
            name, seconds = f"{backend} first result, {cache}", sum(run["seconds"].values())
            note = ", ".join(f"{stage} {taken:.2f} s" for stage, taken in run["seconds"].items())
            yield Row(name, seconds, "the budget", budget, at_most=1, note=note)
            yield Row(name, seconds, "PyTorch", sum(peer["seconds"].values()))
        yield Row(f"{backend} opening the device", pair[1]["seconds"]["open"])
        yield Row(f"{backend} opening it without tensel", bare[backend])
        yield Row(f"{backend} peak device memory", pair[1]["peak"], unit="bytes")
