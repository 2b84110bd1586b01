"""`python -m tools.peers.worker RUNTIME MODEL THREADS`: times one peer on request.

The worker answers with one number to a line. The first answer is the relative error of its
first result. Then each request is a time in seconds, and its answer the median call in
milliseconds. Between requests the worker is blocked on its standard input.
"""

import os
import statistics
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tools.catalog import MODELS
from tools.peers.runtimes import LOADERS, Call

_FEWEST_CALLS = 3


def relative_error(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> float:
    errors = []
    for name, value in expected.items():
        np.testing.assert_equal(tuple(actual[name].shape), value.shape)
        errors.append(np.abs(np.asarray(actual[name]) - value).max() / np.abs(value).max())
    return float(np.max(errors))


def median_ms(call: Call, seconds: float) -> float:
    call()  # Wakes the threads, and refills the caches after another peer's turn.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def wait_until_idle() -> None:
    """Thread pools spin for a while after a call, which would slow whoever is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return
    raise RuntimeError("the runtime's threads keep spinning")


def main(runtime: str, name: str, threads: str) -> None:
    # Runtimes print to the standard output too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    model = MODELS[name]
    case = model.benchmark_case
    call = LOADERS[runtime](model, dict(np.load(case.inputs)), int(threads))
    print(relative_error(call(), np.load(case.expected)), file=answers)
    for request in sys.stdin:
        median = median_ms(call, float(request))
        wait_until_idle()
        print(median, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
