"""Times Tenfold and its peers side by side, and prints Markdown tables."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from tools import catalog, environments, tenfold, zoo
from tools.benchmark import latency, report, startup
from tools.benchmark.latency import TENFOLD, Latency
from tools.benchmark.peers import PEERS, Peer
from tools.benchmark.startup import Startup
from tools.catalog import Model
from tools.errors import ToolError, exit_with
from tools.tenfold import Tenfold

_RUNTIMES = list(dict.fromkeys(peer.runtime for peer in PEERS))


def parse_peers(text: str) -> list[Peer]:
    runtimes = {"all": _RUNTIMES, "none": []}.get(text, text.split(","))
    if not set(runtimes) <= set(_RUNTIMES):
        raise argparse.ArgumentTypeError(f"expected all, none or some of {','.join(_RUNTIMES)}")
    return [peer for peer in PEERS if peer.runtime in runtimes]


def parse_threads(text: str) -> list[int]:
    cores = len(os.sched_getaffinity(0))
    words = text.replace("all", str(cores)).split(",")
    if not all(word.isdecimal() and 1 <= int(word) <= cores for word in words):
        raise argparse.ArgumentTypeError(f"expected all or numbers from 1 to {cores}")
    return sorted(set(map(int, words)))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tools.benchmark", description=__doc__)
    zoo.add_models_argument(parser, default="all but the export variants")
    parser.add_argument(
        "--threads", type=parse_threads, default="1,all", help="thread counts (default: 1,all)"
    )
    parser.add_argument(
        "--peers",
        type=parse_peers,
        default="all",
        help=f"all (the default), none, or some of {','.join(_RUNTIMES)}",
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns for each (default: 3)")
    parser.add_argument("--seconds", type=float, default=0.4, help="of a turn (default: 0.4)")
    parser.add_argument("--no-startup", action="store_true", help="time calls alone")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every measurement")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    return options


def prepare(model: Model, wanted: list[Peer]) -> list[Peer]:
    """Makes the files that timing the model needs, and returns the peers that can run it."""
    zoo.export(model)
    if model.paths[0].suffix == ".pb":  # The peers' loaders start from a signature.
        return []
    peers = [peer for peer in wanted if peer.framework == model.framework]
    for peer in peers:
        environments.python(peer.framework)
        if peer.file_format:
            zoo.convert(model, peer.file_format)
    return peers


def main() -> int:
    if not hasattr(os, "sched_setaffinity"):
        raise ToolError("the benchmark needs Linux, to pin processes to cores")
    options = parse_options()
    program = Tenfold(options.tenfold)
    models = [each for each in catalog.select(options.models) if options.models or each.benchmarked]
    peers = {model: prepare(model, options.peers) for model in models}
    # The first cores serve most interrupts, so take the last.
    cores = sorted(os.sched_getaffinity(0), reverse=True)

    latencies: list[Latency] = []
    startups: list[Startup] = []
    for model in models:
        for threads in options.threads:
            print(f"timing {model.name}, threads = {threads}", file=sys.stderr)
            cpus = cores[:threads]
            result = latency.measure(
                model, program, peers[model], cpus, rounds=options.rounds, seconds=options.seconds
            )
            latencies.append(result)
            best = {title: result.best_ms([title]) for title in result.medians_ms}
            print(f"  ms: {best}", file=sys.stderr)
        # Start-up is timed on the most threads, while the files are still in the page cache.
        if TENFOLD not in result.failures and not options.no_startup:
            working = [peer for peer in peers[model] if peer.title not in result.failures]
            baselines = [peer for peer in working if peer.is_baseline]
            startups.append(startup.measure(model, program, baselines, cpus, rounds=options.rounds))

    print(report.markdown(latencies, startups))
    if options.json:
        results = {"latency": list(map(asdict, latencies)), "startup": list(map(asdict, startups))}
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 1 if any(TENFOLD in each.failures for each in latencies) else 0


if __name__ == "__main__":
    exit_with(main)
