"""Steady-state time for one call: all contenders take turns, round after round."""

import json
import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from tools import npz
from tools.benchmark.peers import Peer, Worker
from tools.catalog import Model
from tools.errors import ToolError
from tools.tenfold import Tenfold

TENFOLD = "Tenfold"

#: A contender this many times slower than the best takes no part in later rounds.
_HOPELESS = 3.0

#: Times calls for the given seconds, and returns the median in milliseconds.
Timer = Callable[[float], float]


@dataclass
class Latency:
    """The results of one model at one thread count, by contender."""

    model: str
    threads: int
    medians_ms: dict[str, list[float]] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def best_ms(self, titles: Sequence[str]) -> float | None:
        """The lowest median of these contenders, if any of them ran."""
        usable = [title for title in titles if title not in self.failures]
        return min((ms for title in usable for ms in self.medians_ms.get(title, [])), default=None)

    def check(self, title: str, relative_error: Callable[[], float]) -> bool:
        """Records a contender's error, and returns whether its outputs are right."""
        try:
            error = relative_error()
        except ToolError as failure:
            self.failures[title] = str(failure)
            return False
        if math.isfinite(error):
            self.errors[title] = error
        if not error <= npz.TOLERANCE:
            self.failures[title] = f"its outputs are off by {error:.1e}"
        return title not in self.failures


def measure(
    model: Model,
    tenfold: Tenfold,
    peers: list[Peer],
    cpus: Sequence[int],
    *,
    rounds: int,
    seconds: float,
) -> Latency:
    result = Latency(model.name, len(cpus))
    timers: dict[str, Timer] = {}
    threads = ("--threads", str(len(cpus)))
    run = partial(tenfold.error_on, model.paths[0], model.benchmark_case, *threads, cpus=cpus)
    if result.check(TENFOLD, run):
        timers[TENFOLD] = partial(_tenfold_median_ms, tenfold, model, cpus)

    with ExitStack() as cleanup:
        # Loading is not timed, so all workers do it at once, spread over the machine.
        workers = {}
        for index, peer in enumerate(peers):
            workers[peer.title] = Worker(peer, model, _loading_cpus(index, len(cpus)))
            cleanup.callback(workers[peer.title].close)
        for title, worker in workers.items():
            if result.check(title, worker.first_error):
                worker.move_to(cpus)
                timers[title] = worker.median_ms

        for _ in range(rounds):
            _run_round(result, timers, seconds)
    return result


def _run_round(result: Latency, timers: dict[str, Timer], seconds: float) -> None:
    cutoff = _HOPELESS * (result.best_ms(list(timers)) or math.inf)
    for title, timer in timers.items():
        hopeless = title != TENFOLD and (result.best_ms([title]) or 0.0) > cutoff
        if hopeless or title in result.failures:
            continue
        try:
            median = timer(seconds)
        except ToolError as failure:
            result.failures[title] = str(failure)
        else:
            result.medians_ms.setdefault(title, []).append(median)


def _loading_cpus(index: int, count: int) -> list[int]:
    available = sorted(os.sched_getaffinity(0))
    return [available[(index * count + offset) % len(available)] for offset in range(count)]


def _tenfold_median_ms(
    tenfold: Tenfold, model: Model, cpus: Sequence[int], seconds: float
) -> float:
    options = ["--threads", str(len(cpus)), "--seconds", str(seconds), "--json"]
    inputs = model.benchmark_case.inputs
    finished = tenfold.call("bench", model.paths[0], "--inputs", inputs, *options, cpus=cpus)
    return float(json.loads(finished.stdout)["median_ms"])
