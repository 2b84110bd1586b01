"""Compares Tenfold's handling of graphs with TensorFlow's, and counts the checks that agree."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tools import cache
from tools.errors import exit_with
from tools.graphs import dialect, exports, programs, values, verifiers
from tools.tenfold import Tenfold, add_argument

_OWN_MODULES = cache.REPOSITORY / "crates" / "tenfold-cli" / "tests" / "passes"
_ROUND_TRIP = ["--tf-executor-island-coarsening", "--tf-executor-break-up-islands"]

Checks = Iterator[tuple[str, str | None]]


def _check_seed(tenfold: Tenfold, seed: int, mutations: int, folder: Path) -> Checks:
    program = programs.random_program(seed)
    expected = values.save(program, folder)
    yield from values.check(tenfold, program, folder, expected)
    source, module = folder / "frozen.pbtxt", folder / "graph.mlir"
    tenfold.call("convert", source, "--fetch", "y", "--dialect", "tf_executor", "-o", module)
    yield from dialect.check(tenfold, module.read_text(), seed, mutations)
    tenfold.call("opt", module, *_ROUND_TRIP, "-o", module)
    found = values.run(tenfold, module, program.x)
    agrees = np.allclose(found, expected, rtol=1e-4, atol=1e-5)
    yield "run after coarsening and breaking up", None if agrees else f"got {found}"
    tenfold.call("convert", source, "--fetch", "y", "--dialect", "tf", "-o", module)
    yield from dialect.check(tenfold, module.read_text(), seed, 0)
    tenfold.call("opt", module, "--tf-functional-to-executor-conversion", "-o", module)
    yield from dialect.check(tenfold, module.read_text(), seed, 0)


def _check_all(
    tenfold: Tenfold, seeds: range, mutations: int, every: int
) -> Iterator[tuple[str, Checks]]:
    for file in sorted(_OWN_MODULES.glob("executor_*.mlir")):
        for index, text in enumerate(file.read_text().split("// -----")):
            yield f"{file.name}, part {index}", dialect.check(tenfold, text, index, mutations)
    if every > 0:
        with tempfile.TemporaryDirectory() as folder:
            yield "ops", exports.check(tenfold, Path(folder), every)
            yield "ops", verifiers.check(tenfold, Path(folder), every)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            yield f"seed {seed}", _check_seed(tenfold, seed, mutations, Path(folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument(parser)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=50, help="how many random graphs to try")
    parser.add_argument("--mutations", type=int, default=10, help="how many of each module")
    parser.add_argument("--every", type=int, default=0, help="also try one op case in this many")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    tenfold, total, agreed = Tenfold(options.tenfold), Counter[str](), Counter[str]()
    for subject, checks in _check_all(tenfold, seeds, options.mutations, options.every):
        for name, fault in checks:
            total[name] += 1
            agreed[name] += fault is None
            if fault is not None:
                print(f"{subject}, {name}: {fault}\n", flush=True)
    for name, count in total.items():
        print(f"{agreed[name]:5} of {count:5}  {name}")
    return int(agreed != total)


if __name__ == "__main__":
    exit_with(main)
