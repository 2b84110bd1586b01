"""Quantizes trained models with Tenfold and with TensorFlow, and compares the two in LiteRT.

The errors are against the float model, on data that calibration did not see. Tenfold's must be no
larger. Its file must run at most 5% slower, and be made at least 10 times faster; times only count
with `--times`, on a quiet machine and with a release build. TensorFlow's conversions are kept in
the cache with their times, which leave out its start.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tools import tenfold
from tools.lite.quantization import subjects
from tools.lite.quantization.subjects import Subject
from tools.lite.runners import Array, Arrays

_MOST_SLOWDOWN = 1.05
_LEAST_SPEED_UP = 10
#: How long each pair of files is timed for, in seconds.
_RACE = 2.0


def _runner(model: Path) -> Any:
    return Interpreter(model_path=str(model), num_threads=1).get_signature_runner()


def _results(runner: Any, calls: list[Arrays]) -> Array:
    return np.concatenate([value.ravel() for call in calls for value in runner(**call).values()])


def _unseen(subject: Subject) -> list[Arrays]:
    rows = dict(np.load(subject.unseen))
    count = len(next(iter(rows.values())))
    return [{name: values[at : at + 1] for name, values in rows.items()} for at in range(count)]


def _expected(program: tenfold.Tenfold, subject: Subject, scratch: Path) -> Array:
    kept = subject.folder / "expected.npy"
    if not kept.exists():
        program.call("convert", subject.saved_model, "-o", scratch, "--no-check")
        np.save(kept, _results(_runner(scratch), _unseen(subject)))
    return np.asarray(np.load(kept))


def _errors(found: Array, expected: Array) -> tuple[float, float]:
    """As a root mean square, and the largest; each relative to the same of `expected`."""
    gap = np.abs(found - expected)
    squares = np.linalg.norm(gap) / np.linalg.norm(expected)
    return float(squares), float(gap.max() / np.abs(expected).max())


def _race(runners: list[Any], inputs: Arrays) -> list[float]:
    best, end = [np.inf] * len(runners), time.process_time() + _RACE
    while time.process_time() < end:
        for index, runner in enumerate(runners):
            start = time.perf_counter()
            runner(**inputs)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _compare(subject: Subject, mode: str, options: argparse.Namespace, output: Path) -> bool:
    program = tenfold.Tenfold(options.tenfold)
    expected, calls = _expected(program, subject, output), _unseen(subject)
    flags = ["--quantize", mode, "--no-check"]
    if mode.startswith("int") and not subject.has_ranges:
        flags += ["--calibration", str(subject.calibration), "--ranges", options.ranges]
    before = _children_cpu()
    seconds = program.call("convert", subject.saved_model, "-o", output, *flags).seconds
    cpu_seconds = _children_cpu() - before
    runners = [_runner(output), _runner(subject.theirs(mode))]
    ours = _errors(_results(runners[0], calls), expected)
    try:
        theirs = _errors(_results(runners[1], calls), expected)
    except RuntimeError as error:
        print(f"{subject.name} {mode}: error {ours[0]:.5f}; TensorFlow's file fails: {error}")
        return True
    passes = ours[0] <= theirs[0] * (1 + 1e-3)
    print(f"{subject.name} {mode}, and with TensorFlow:")
    print(f"  error       {ours[0]:.5f}  {theirs[0]:.5f}   largest {ours[1]:.5f}  {theirs[1]:.5f}")
    sizes = [path.stat().st_size / 1e6 for path in (output, subject.theirs(mode))]
    print(f"  megabytes   {sizes[0]:.3f}  {sizes[1]:.3f}")
    if options.times:
        runs = _race(runners, calls[0])
        made = json.loads(subject.theirs(mode).with_suffix(".json").read_text())
        print(f"  run, ms     {runs[0] * 1e3:.3f}  {runs[1] * 1e3:.3f}")
        print(f"  convert, s  {seconds:.2f}  {made['seconds']:.2f}", end="")
        print(f"   of CPU {cpu_seconds:.2f}  {made['cpu_seconds']:.2f}")
        passes &= runs[0] <= runs[1] * _MOST_SLOWDOWN
        passes &= seconds * _LEAST_SPEED_UP <= made["seconds"]
    print("  passes" if passes else "  FAILS", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(subjects.NAMES)}")
    parser.add_argument("--modes", nargs="+", choices=subjects.MODES, default=["int8"])
    parser.add_argument("--ranges", default="least-error", help="Tenfold's method")
    parser.add_argument("--times", action="store_true", help="compare the times too")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(subjects.NAMES):
        parser.error(f"there is no model {unknown.pop()}")
    names = options.models or subjects.NAMES
    pairs = [(Subject(name), mode) for name in names for mode in options.modes]
    pairs = [(subject, mode) for subject, mode in pairs if mode == "int8" or not subject.has_ranges]
    subjects.prepare(pairs)
    with tempfile.TemporaryDirectory() as folder:
        passed = [_compare(*pair, options, Path(folder) / "model.tflite") for pair in pairs]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
