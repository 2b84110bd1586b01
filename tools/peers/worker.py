"""`python -m tools.peers.worker RUNTIME THREADS`: times one peer on request.

Each request is a line with a JSON list, and is answered by a line with a number. Between requests
the worker is blocked on its standard input.

| request | answer |
|---|---|
| `["load", WORKLOAD, BATCH, PATH]` | 0 |
| `["time", SECONDS]` | the median call in milliseconds; it makes one at least |
| `["error"]` | the relative error of the last call's outputs |
| `["rest"]` | 0, once its threads are idle |
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tools.peers import arrays
from tools.peers.runtimes import LOADERS
from tools.peers.workloads import WORKLOADS


class Loaded:
    def __init__(self, runtime: str, threads: int, name: str, batch: int, path: str) -> None:
        self.workload, self.batch = WORKLOADS[name], batch
        self.call = LOADERS[runtime](Path(path), arrays.inputs(self.workload, batch), threads)
        self.outputs: Mapping[str, Any] = {}

    def median_ms(self, seconds: float) -> float:
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            # LiteRT refuses to run while its outputs are held.
            self.outputs = {}
            start = time.perf_counter()
            self.outputs = self.call()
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


def main(runtime: str, threads: str) -> None:
    # Runtimes print to the standard output too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    for line in sys.stdin:
        answer = 0.0
        match json.loads(line):
            case ["load", name, batch, path]:
                loaded = Loaded(runtime, int(threads), name, batch, path)
            case ["time", seconds]:
                answer = loaded.median_ms(seconds)
            case ["error"]:
                answer = arrays.relative_error(loaded.outputs, loaded.workload, loaded.batch)
            case _:
                wait_until_idle()
        print(answer, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
