"""The time from process start to first result, and the peak memory until then."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tools.benchmark.peers import Peer, Worker
from tools.catalog import Model
from tools.tenfold import Tenfold


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_rss_bytes: int


@dataclass(frozen=True)
class Startup:
    model: str
    weight_bytes: int
    tenfold: Cost
    #: The framework that exported the model, in its quickest configuration.
    baseline: Cost | None

    @property
    def memory_budget_bytes(self) -> float:
        return 1.2 * self.weight_bytes + 60e6


def measure(
    model: Model, tenfold: Tenfold, baselines: list[Peer], cpus: Sequence[int], *, rounds: int
) -> Startup:
    own = [_tenfold_cost(tenfold, model, cpus) for _ in range(rounds)]
    theirs = [_peer_cost(peer, model, cpus) for peer in baselines]
    return Startup(
        model.name,
        model.weight_bytes(),
        Cost(min(cost.seconds for cost in own), max(cost.peak_rss_bytes for cost in own)),
        min(theirs, key=lambda cost: cost.seconds, default=None),
    )


def _tenfold_cost(tenfold: Tenfold, model: Model, cpus: Sequence[int]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        inputs, output = model.benchmark_case.inputs, Path(folder) / "outputs.npz"
        run = tenfold.call("run", model.paths[0], "--inputs", inputs, "--output", output, cpus=cpus)
    return Cost(run.seconds, run.peak_rss_bytes)


def _peer_cost(peer: Peer, model: Model, cpus: Sequence[int]) -> Cost:
    start = time.perf_counter()
    with closing(Worker(peer, model, cpus)) as worker:
        worker.first_error()
        return Cost(time.perf_counter() - start, worker.peak_rss_bytes())
