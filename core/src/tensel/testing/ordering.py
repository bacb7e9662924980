"""Work is asynchronous and in order: fences, hazards, and recorded graphs."""

import itertools

import numpy as np
import pytest

import tensel as ts
from tensel.testing.aliasing import ACCUMULATE
from tensel.testing.common import AFFINE, KINDS, assert_holds, has, need_storage, ramp
from tensel.testing.reference import Array


def _two_slices() -> Array:
    return np.tile(ramp(), 2)


class Ordering:
    """The order of work, and fences."""

    def test_a_launch_sees_what_the_one_before_wrote(self, dev: ts.Device) -> None:
        """Round a ring of storages, with no wait between the launches."""
        ring = [dev.tensor(_two_slices(), storage=s) for s in KINDS if has(dev, s)]
        ring.append(dev.empty_like(ring[0]))
        hops = itertools.pairwise(itertools.cycle(ring))
        for step, (src, dst) in enumerate(itertools.islice(hops, 300)):
            AFFINE(src=src, dst=dst, gain=-1, bias=step)
        assert_holds(dst, _two_slices() + 150)

    @pytest.mark.parametrize("storage", ["buffer", "texture_2d"])
    def test_an_upload_waits_for_earlier_readers(self, dev: ts.Device, storage: str) -> None:
        """And the host's array is free to change as soon as the upload returns."""
        need_storage(dev, storage)
        host = ramp()
        src = dev.tensor(host, storage=storage)
        results = []
        for _ in range(40):
            results.append(AFFINE(src=src, gain=1, bias=0))
            host += 1
            src.write(host)
        host[...] = -1
        for i, result in enumerate([*results, src]):
            assert_holds(result, ramp() + i)

    def test_an_upload_lands_after_earlier_writers(self, dev: ts.Device) -> None:
        src = dev.tensor(ramp(), storage="buffer")
        dst = AFFINE(src=src, gain=2, bias=0)
        dst.write(-ramp())
        assert_holds(dst, -ramp())

    def test_each_launch_keeps_the_scalars_that_it_had(self, dev: ts.Device) -> None:
        total = dev.tensor(ramp(), storage="buffer")
        launch = AFFINE.bind({"src": total, "dst": total, "gain": 1, "bias": 0})
        for bias in range(1500):
            launch.set(bias=bias)
            launch()
        assert_holds(total, ramp() + sum(range(1500)))

    def test_work_outlives_the_tensors_and_launches_that_queued_it(self, dev: ts.Device) -> None:
        result = dev.tensor(ramp(), storage="buffer")
        for _ in range(50):
            result = AFFINE.bind({"src": result, "gain": 1, "bias": 1})()
            dev.zeros(result.shape, storage="buffer")
            dev.trim()
        assert_holds(result, ramp() + 50)

    @pytest.mark.parametrize("spin", [False, True])
    def test_fences_finish_in_order(self, dev: ts.Device, spin: bool) -> None:
        src = dev.tensor(ramp(), storage="buffer")
        fences = [dev.fence()]
        for _ in range(5):
            result = AFFINE(src=src, gain=3, bias=0)
            fences.append(dev.fence())
        fences[-1].wait(timeout=30, spin=spin)
        assert all(fence.done for fence in fences)
        fences[0].wait(timeout=0)
        assert_holds(result, ramp() * 3)


class Graphs:
    """Recorded graphs."""

    @pytest.mark.parametrize("storage", ["buffer", "texture_2d"])
    def test_a_graph_replays_its_launches_in_order(self, dev: ts.Device, storage: str) -> None:
        need_storage(dev, storage)
        state = dev.tensor(ramp(), storage=storage)
        with dev.record() as graph:
            doubled = AFFINE(src=state, gain=2, bias=0)
            AFFINE(src=doubled, dst=doubled, gain=1, bias=1)
            AFFINE(src=doubled, dst=state, gain=-1, bias=0)
        del doubled
        dev.trim()
        assert_holds(state, ramp())
        graph()
        graph()
        assert_holds(state, ramp() * 4 + 1)
        state.write(ramp())
        graph.set(bias=0)
        graph()
        graph.set(gain=1, bias=10)
        graph()
        assert_holds(state, ramp() * -2 + 30)
        assert 0 < graph.time() < 10

    def test_a_scalar_changes_only_the_launches_that_have_it(self, dev: ts.Device) -> None:
        """Nor does it change a replay that is queued, or the launch that was recorded."""
        total = dev.tensor(ramp(), storage="buffer")
        step = ACCUMULATE.bind({"total": total, "step": 1})
        with dev.record() as graph:
            AFFINE(src=total, dst=total, gain=1, bias=1000)
            step()
            step()
        for value in range(20):
            graph.set(step=value)()
        step()
        assert_holds(total, ramp() + 20_000 + 2 * sum(range(20)) + 1)

    def test_a_scalar_of_many_launches_keeps_changing(self, dev: ts.Device) -> None:
        """From its second change on, they read it from memory."""
        total, expected = dev.tensor(ramp(), storage="buffer"), ramp()
        with dev.record() as graph:
            for _ in range(10):
                AFFINE(src=total, dst=total, gain=1.0, bias=0)
        for bias, gain in (1, 1.0), (-2, 1.0), (3, -1.0), (40, 1.0), (5, 1.0):
            graph.set(bias=bias, gain=gain)()
            expected += 10 * bias * (gain > 0)
        assert_holds(total, expected)

    def test_a_profile_has_a_row_for_each_launch(self, dev: ts.Device) -> None:
        total = dev.tensor(ramp(), storage="buffer")
        with dev.record() as graph:
            ACCUMULATE(total=AFFINE(src=total, gain=2, bias=0), step=1)
            AFFINE(src=total, dst=total, gain=2, bias=0)
        rows = graph.profile().rows
        assert [row.name for row in rows] == ["affine", ACCUMULATE.name, "affine"]
        assert all(0 < row.seconds < 10 for row in rows)
        assert_holds(total, ramp())

    def test_a_host_transfer_while_recording_is_an_error(self, dev: ts.Device) -> None:
        tensor = dev.tensor(ramp(), storage="buffer")
        for transfer in (tensor.numpy, lambda: tensor.write(-ramp())):
            with pytest.raises(ts.TenselError, match="record"), dev.record():
                transfer()
        assert_holds(AFFINE(src=tensor, gain=1, bias=1), ramp() + 1)
