"""Times quantized models in Tenfold and in LiteRT with XNNPACK, and prints the ratio.

The rounds are interleaved, and each figure is the lowest median. It does not check results:
`python3 -m tools.lite --models FILE` does.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from tools import cache, environments, tenfold
from tools.catalog import MODELS
from tools.errors import exit_with

_USUAL = ["mobilenet_v2_int8", "resnet50_int8", "minilm_int8", "minilm_dynamic"]
#: The most time that an int8 model may take, as a multiple of LiteRT's.
_GOAL = 1.1


def _files(name: str) -> tuple[Path, Path | None]:
    """A model, and its inputs if it is from the zoo."""
    if name.endswith(".tflite"):
        return Path(name), None
    folder = cache.root() / "tflite-zoo"
    if not (folder / f"{name}.tflite").exists():
        folder.mkdir(parents=True, exist_ok=True)
        environments.run_module("tf", "tools.lite.quantized_zoo", str(folder), name)
    return folder / f"{name}.tflite", MODELS[name.rsplit("_", 1)[0]].benchmark_case.inputs


def _compare(program: tenfold.Tenfold, name: str, options: argparse.Namespace) -> bool:
    import numpy as np

    from tools.lite import models, runners

    (path, given), random, passed = _files(name), np.random.default_rng(0), True
    for threads in options.threads:
        runner = runners.interpreter(path.read_bytes(), "xnnpack", num_threads=threads)
        signatures = runner.get_signature_list()
        ports = {port["name"]: port for port in runner.get_input_details()}
        if signatures:
            ports = runner.get_signature_runner(next(iter(signatures))).get_input_details()
        inputs = dict(np.load(given)) if given else {}
        inputs = {key: inputs.get(key, models.sample(random, port)) for key, port in ports.items()}
        runners.invoke(runner, [{ports[key]["name"]: value for key, value in inputs.items()}])
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as folder:
            np.savez(file := Path(folder) / "inputs.npz", **inputs)
            flags = ["--threads", str(threads), "--runs", str(options.runs), "--json"]
            for _ in range(options.rounds):
                theirs.append(
                    1e3
                    * statistics.median(timeit.repeat(runner.invoke, number=1, repeat=options.runs))
                )
                # XNNPACK's threads spin for a while after a call.
                time.sleep(0.1)
                report = program.call("bench", path, "--inputs", file, *flags).stdout
                ours.append(json.loads(report)["median_ms"])
        ratio = min(ours) / min(theirs)
        figures = f"{min(ours):.2f} | {min(theirs):.2f} | {ratio:.2f}"
        print(f"| {path.stem} | {threads} | {figures} |", flush=True)
        passed &= ratio <= _GOAL
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.lite.speed", description=__doc__)
    tenfold.add_argument(parser)
    what = f"a .tflite file, or a model of the zoo and a mode (default: {' '.join(_USUAL)})"
    parser.add_argument("models", nargs="*", metavar="MODEL", default=_USUAL, help=what)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, os.cpu_count()])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=10, help="calls in each round")
    options, python = parser.parse_args(), environments.python("tf")
    if Path(sys.prefix) != python.parent.parent:
        command = [str(python), "-m", "tools.lite.speed", *sys.argv[1:]]
        variables = {**environments.variables(), "PYTHONPATH": str(cache.REPOSITORY)}
        return subprocess.run(command, env=variables, check=False).returncode
    program = tenfold.Tenfold(options.tenfold)
    print("| model | threads | Tenfold, ms | LiteRT, ms | ratio |\n|---|---|---|---|---|")
    passed = [_compare(program, name, options) for name in options.models]
    return int(not all(passed))


if __name__ == "__main__":
    exit_with(main)
