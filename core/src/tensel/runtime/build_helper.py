"""What a process of a `BuildPool` runs. Any error ends it."""

import os
import pickle
import sys

from tensel.plugins.registry import registry


def serve() -> None:
    """Open the device that is named, say so, and then answer each source with its binary."""
    questions, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print.
    name, *identity = pickle.load(questions)
    backend, answer = registry().backends[name], None
    driver = backend.open(next(d for d in backend.devices() if [d.name, d.driver] == identity))
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        source, manifest = pickle.load(questions)
        answer = driver.compile(source, manifest, None).binary()
