"""Runs the comparisons, in the environment that has TensorFlow."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tensorflow as tf

from tools import tenfold
from tools.errors import exit_with
from tools.state import cases, checkpoints, passes, random_programs, tables, version_one
from tools.state.case import Case, MismatchError, check
from tools.state.passes import Bench


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.state", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose names start so")
    parser.add_argument("--seeds", type=int, default=20, help="how many random programs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each case's files")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    program = tenfold.Tenfold(options.tenfold).program

    def run_model(make: Callable[[], Case], folder: Path) -> None:
        check(program, make(), folder)

    def run_passes(method: Callable[[Bench, int], None], seed: int, folder: Path) -> None:
        method(Bench(program, folder), seed)

    checks = {make.__name__: partial(run_model, make) for make in cases.all_cases()}
    checks["tables"] = partial(tables.check, program)
    for build in [version_one.scan, version_one.references]:
        checks[f"version_one-{build.__name__}"] = partial(version_one.check, program, build)
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        checks[f"random-{seed}"] = partial(run_model, partial(random_programs.case, seed))
        checks[f"frames-{seed}"] = partial(
            version_one.check, program, version_one.Writer(seed).build
        )
        checks[f"checkpoints-{seed}"] = partial(checkpoints.check, program, seed)
        checks[f"passes-{seed}"] = partial(run_passes, Bench.check, seed)
        checks[f"algebra-{seed}"] = partial(run_passes, Bench.check_algebra, seed)
        checks[f"containers-{seed}"] = partial(run_passes, Bench.check_containers, seed)
        checks[f"edges-{seed}"] = partial(run_passes, Bench.check_edges, seed)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in checks.items():
            if name.startswith(tuple(options.names or [""])):
                folder = (options.keep or Path(scratch)) / name
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    run(folder)
                    print(f"ok      {name}", flush=True)
                except MismatchError as error:
                    print(f"FAILED  {name}: {error}", flush=True)
                    failures += 1
    for (name, outcome), count in sorted(passes.tally.items()):
        print(f"{name}: {outcome} {count}")
    return 1 if failures else 0


exit_with(main)
