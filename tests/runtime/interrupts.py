"""A program that is interrupted at random moments, and checks after each that all is well."""

import faulthandler
import gc
import random
import signal
import sys
import threading
import time

import numpy as np
from tests.support import SCALE

import tensel as ts
from tensel import ops

INTERRUPTS = 600


def main():
    dev, scale, rng = ts.device(sys.argv[1]), ts.Kernel(SCALE), random.Random(0)
    values = np.arange(48, dtype=np.float32).reshape(3, 4, 4)
    src, dst = dev.tensor(values), dev.empty(values.shape)
    launch = scale.bind({"src": src, "dst": dst, "gain": 2.0})
    with dev.record() as graph:
        scale(src=scale(src=src, gain=2.0), dst=dst, gain=1.0)
    works = [
        launch,
        graph,
        lambda: scale(src=src, gain=3.0),
        lambda: ops.add(src, src),
        lambda: dev.tensor(values).numpy(),
        lambda: (launch(), dev.synchronize()),
    ]

    def check():
        results.append(np.array_equal(scale(src=src, gain=5.0).numpy(), 5 * values))

    results = []
    for work in (*works, check):
        work()
    before = _usage(dev)
    strikes = []

    def strike(*_):
        strikes.append(None)
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, strike)
    # Python reports a Ctrl-C that strikes inside a finaliser, and goes on.
    sys.unraisablehook = lambda lost: results.append(lost.exc_type is KeyboardInterrupt)
    for number in range(INTERRUPTS):
        # A hang in either thread ends the process, with both their stacks.
        faulthandler.dump_traceback_later(30, exit=True)
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(2e-5, 1e-3))
            # Until the handler has run, which may be well after the timer's end.
            while len(strikes) <= number:
                works[number % len(works)]()
                if not signal.getitimer(signal.ITIMER_REAL)[0]:
                    # Python sees a signal that another thread took only on retaking the GIL.
                    time.sleep(0)
        except KeyboardInterrupt:
            pass
        other = threading.Thread(target=check, daemon=True)
        count = len(results)
        other.start()
        other.join()
        assert len(results) > count, f"another thread fails after interrupt {number}"
    assert all(results)
    assert np.array_equal(dst.numpy(), 2 * values)
    assert _usage(dev) == before, (before, _usage(dev))
    print("sound")


def _usage(dev):
    gc.collect()
    dev.trim()
    return dev.memory.used, dev.memory.objects
