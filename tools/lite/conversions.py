"""Converts models of the zoo with Tenfold, and checks the files in LiteRT.

Each file must give TensorFlow's results on the model's cases. With `--fixed`, the shapes are those
of the first case; with `--peer`, they are those of TensorFlow's own conversion, and both are timed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tools import cache, tenfold
from tools.errors import ToolError

#: The largest error allowed, relative to an output's largest magnitude.
_TOLERANCE = 1e-4
_TIMED_CALLS = 7


def _runner(model: Path) -> Any:
    return Interpreter(model_path=str(model), num_threads=1).get_signature_runner()


def _convert(program: tenfold.Tenfold, model: Path, output: Path, inputs: dict[str, Any]) -> None:
    """Converts for the shapes of `inputs`, and keeps the sizes of the others unknown."""
    source = model / "saved_model" if (model / "saved_model").exists() else model / "model.pb"
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}," for name, x in inputs.items()]
    program.call("convert", source, "-o", output, "--no-check", *shapes)


def _error(runner: Any, case: Path) -> float:
    found = runner(**np.load(case))
    expected = np.load(case.with_name(case.name.replace("inputs", "expected")))
    errors = []
    for name, value in expected.items():
        if found[name].shape != value.shape:
            raise ToolError(f"{name} has the shape {found[name].shape}, and not {value.shape}")
        errors.append(np.abs(found[name] - value).max() / max(np.abs(value).max(), 1e-30))
    return float(np.max(errors))


def _check(program: tenfold.Tenfold, model: Path, output: Path, is_fixed: bool) -> str:
    cases = sorted((model / "cases").glob("*.inputs.npz"))[: 1 if is_fixed else None]
    _convert(program, model, output, dict(np.load(cases[0])) if is_fixed else {})
    runner = _runner(output)
    # The first case runs again, to show that a call leaves nothing behind.
    error = float(np.max([_error(runner, case) for case in [*cases, cases[0]]]))
    if not error <= _TOLERANCE:
        raise ToolError(f"the error is {error:.1e}")
    return f"error {error:.1e}"


def _race(program: tenfold.Tenfold, model: Path, output: Path) -> str:
    theirs = _runner(model / "tflite" / "model.tflite")
    details = theirs.get_input_details().items()
    inputs = {name: np.ones(each["shape"], each["dtype"]) for name, each in details}
    _convert(program, model, output, inputs)
    runners, best = [_runner(output), theirs], [np.inf, np.inf]
    for _ in range(_TIMED_CALLS):
        for index, runner in enumerate(runners):
            start = time.process_time()
            runner(**inputs)
            best[index] = min(best[index], time.process_time() - start)
    return f"{best[0] * 1e3:.1f} ms, and {best[1] * 1e3:.1f} ms as TensorFlow converts it"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names of models in the zoo")
    parser.add_argument("--fixed", action="store_true", help="convert for fixed shapes")
    parser.add_argument("--peer", action="store_true", help="time against TensorFlow's conversion")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program, failures = tenfold.Tenfold(options.tenfold), 0
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            model, output = cache.root() / "zoo" / name, Path(folder) / "model.tflite"
            try:
                if options.peer:
                    outcome = _race(program, model, output)
                else:
                    outcome = _check(program, model, output, options.fixed)
            except (ToolError, RuntimeError, ValueError) as error:
                outcome, failures = f"FAILED: {error}", failures + 1
        print(f"{name}: {outcome}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
