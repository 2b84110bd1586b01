"""Puts `tenfold serve` under load, and ends with status 1 if it misses a run's target.

swaps       20 new versions of a model, every fourth corrupt, under steady load
overload    ten times as many requests as it can answer
throughput  served requests a second, against calls in one process
tiny        a tiny model, against TensorFlow behind a Python server
"""

import argparse
import json
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from tools import cache, catalog, environments, npz, tenfold, zoo
from tools.errors import exit_with
from tools.serving.load import Tally, drive, predict_request
from tools.serving.server import free_port, is_listening, process, serve

CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Setup:
    program: str
    seconds: float
    rounds: int
    model_name: str

    def model(self) -> tuple[Path, Path, bytes]:
        """The SavedModel, its benchmark inputs, and a request with those."""
        [model] = catalog.select([self.model_name])
        zoo.export(model)
        inputs = model.benchmark_case.inputs
        lists = {
            name: nested(own.shape, list(own.values)) for name, own in npz.read(inputs).items()
        }
        return model.paths[0], inputs, predict_request("default", {"inputs": lists})

    def command(self, base: Path, *flags: str) -> list[str]:
        return [self.program, "serve", f"--model_base_path={base}", *flags]


def nested(shape: tuple[int, ...], values: list[Any]) -> Any:
    for size in reversed(shape):
        values = [values[start : start + size] for start in range(0, len(values), size)]
    return values[0]


def add_version(model: Path, folder: Path, is_corrupt: bool) -> None:
    """Links to the model's files, or has half of its weights."""
    with cache.staged(folder) as staging:
        shutil.copytree(model, staging, copy_function=os.symlink, dirs_exist_ok=True)
        if is_corrupt:
            weights = next(staging.glob("variables/variables.data-*"))
            data = weights.read_bytes()
            weights.unlink()
            weights.write_bytes(data[: len(data) // 2])


def swaps(setup: Setup) -> bool:
    model, _, request = setup.model()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as pool:
        base = Path(name)
        add_version(model, base / "0", is_corrupt=False)
        with serve(setup.command(base, "--file_system_poll_wait_seconds=0.1")) as server:
            server.wait_until_ready()

            def swap() -> list[float]:
                sizes, serving = [], 0
                for number in range(1, 21):
                    is_corrupt = number % 4 == 2
                    add_version(model, base / str(number), is_corrupt)
                    server.wait_for_state("default", number, "END" if is_corrupt else "AVAILABLE")
                    if not is_corrupt:
                        server.wait_for_state("default", serving, "END")
                        serving = number
                    sizes.append(server.megabytes())
                    kind = "corrupt" if is_corrupt else "good"
                    print(f"version {number:2}, {kind:7}: {sizes[-1]:.0f} MB resident", flush=True)
                return sizes

            swapping = pool.submit(swap)
            tally = drive(server.rest_port, request, 2 * CORES, 1800, stop=swapping.done)
            sizes = swapping.result()
    first, last, lost = median(sizes[:5]), median(sizes[-5:]), sum(tally.others(200).values())
    print(f"{tally.count()} requests answered, {lost} lost; from {first:.0f} MB to {last:.0f} MB")
    return lost == 0 and last <= 1.1 * first


def overload(setup: Setup) -> bool:
    model, _, request = setup.model()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with serve(setup.command(model)) as server:
        server.wait_until_ready()

        def phase(name: str, connections: int, seconds: float, rate: float | None = None) -> Tally:
            tally = drive(server.rest_port, request, connections, seconds, rate)
            print(
                f"{name}: {tally.rate():.1f} answers/s, median {tally.millis(0.5):.0f} ms; "
                f"{tally.count(429)} refused, median {tally.millis(0.5, 429):.1f} ms; "
                f"other statuses {tally.others(200, 429)}; {server.megabytes():.0f} MB resident",
                flush=True,
            )
            return tally

        before = phase("at capacity", 2 * CORES, setup.seconds)
        usual = server.megabytes("VmHWM")
        flood = phase("ten times that", 1500, 4 * setup.seconds, 10 * before.rate())
        after = phase("at capacity again", 2 * CORES, setup.seconds)
        peak = server.megabytes("VmHWM")
    print(f"the most resident memory: {usual:.0f} MB before the flood, {peak:.0f} MB in all")
    is_clean = flood.count(429) > 0 and not flood.others(200, 429) and not after.others(200)
    return is_clean and peak < usual + 100 and after.rate() > 0.8 * before.rate()


def throughput(setup: Setup) -> bool:
    """It is held against the better of two ways: all threads, or a process on each core."""
    model, inputs, request = setup.model()
    program = tenfold.Tenfold(setup.program)

    def calls_a_second(threads: int) -> float:
        flags = [f"--threads={threads}", f"--seconds={setup.seconds}", "--json"]
        figures = json.loads(program.call("bench", model, "--inputs", inputs, *flags).stdout)
        return 1000 / float(figures["median_ms"])

    def by_grpc(address: str) -> float:
        given = address, str(inputs), str(2 * CORES), str(setup.seconds)
        return float(environments.run_module("serving", "tools.serving.grpc_load", *given))

    with serve(setup.command(model)) as server, ThreadPoolExecutor(CORES) as pool:
        server.wait_until_ready()
        drive(server.rest_port, request, 2 * CORES, 0.5)
        ways: dict[str, Callable[[], float]] = {
            "threads": lambda: calls_a_second(CORES),
            "processes": lambda: sum(pool.map(calls_a_second, [1] * CORES)),
            "gRPC": lambda: by_grpc(server.grpc),
            "JSON": lambda: drive(server.rest_port, request, 2 * CORES, setup.seconds).rate(),
        }
        rounds = []
        for _ in range(setup.rounds):
            rounds.append({name: rate() for name, rate in ways.items()})
            rates = ", ".join(f"{name} {rate:.1f}" for name, rate in rounds[-1].items())
            print(f"calls/s on {CORES} cores: {rates}", flush=True)
    usual = {name: median(own[name] for own in rounds) for name in ways}
    for name in ("gRPC", "JSON"):
        shares = (f"{usual[name] / usual[way]:.0%} of {way}" for way in ("threads", "processes"))
        print(f"served by {name}: {', '.join(shares)}")
    return min(usual["gRPC"], usual["JSON"]) >= 0.9 * max(usual["threads"], usual["processes"])


def tiny(setup: Setup) -> bool:
    request = predict_request("default", {"instances": [[at / 32 for at in range(32)]]})
    port, rates = free_port(), {"TensorFlow": 0.0, "Tenfold": 0.0}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("peer.py")
        command: list[str | Path] = [environments.python("tf"), script, folder, str(port)]
        with process(command, environments.variables()) as peer:
            peer.wait_for("TensorFlow listens", lambda: is_listening(port))
            with serve(setup.command(Path(folder))) as server:
                server.wait_until_ready()
                for connections in (1, 8, 32):
                    for name, own in (("TensorFlow", port), ("Tenfold", server.rest_port)):
                        drive(own, request, connections, 0.2)
                        tally = drive(own, request, connections, setup.seconds)
                        rates[name] = max(rates[name], tally.rate())
                        print(
                            f"{name:10} {connections:2} connections: {tally.rate():6.0f} a second, "
                            f"median {tally.millis(0.5):.3f} ms, 99% {tally.millis(0.99):.3f} ms",
                            flush=True,
                        )
    ratio = rates["Tenfold"] / rates["TensorFlow"]
    print(f"each at its best: {ratio:.1f} times the requests")
    return ratio >= 10


RUNS: dict[str, Callable[[Setup], bool]] = {
    run.__name__: run for run in (swaps, overload, throughput, tiny)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m tools.serving",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("runs", nargs="+", choices=list(RUNS))
    parser.add_argument("--model", default="minilm", help="a SavedModel of the zoo")
    parser.add_argument("--seconds", type=float, default=3, help="the length of one measurement")
    parser.add_argument("--rounds", type=int, default=3, help="how often to measure throughput")
    tenfold.add_argument(parser)
    given = parser.parse_args()
    setup = Setup(tenfold.Tenfold(given.tenfold).program, given.seconds, given.rounds, given.model)
    missed = [name for name in given.runs if not RUNS[name](setup)]
    if missed:
        print(f"missed: {', '.join(missed)}", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    exit_with(main)
