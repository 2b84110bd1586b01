"""Converts models with Tenfold, and checks the files in LiteRT.

Each file must give the right results on the model's cases. A model may be refused only if
TensorFlow's converter refuses it too. With `--peer`, two times are set against those of that
converter: that of the conversion, and that of a call in LiteRT.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tools import cache, environments, tenfold
from tools.errors import ToolError
from tools.lite import sources

#: The largest error allowed, relative to an output's largest magnitude.
_TOLERANCE = 1e-4
_FEWEST_CALLS, _FEWEST_SECONDS = 25, 0.2
#: A call that is slower than this, against the peer's, is shown with the ops that differ.
_SLOW = 1.05


def _load(model: Path) -> Any:
    return Interpreter(model_path=str(model), num_threads=1)


def _ops(interpreter: Any) -> Counter[str]:
    """Those of the first subgraph."""
    return Counter(op["op_name"] for op in interpreter._get_ops_details())


def _cases(model: Path) -> list[Path]:
    return sorted((model / "cases").glob("*.inputs.npz"))


def _expect_results(runner: Any, case: Path) -> float:
    """Gives the largest error."""
    found, worst = runner(**np.load(case)), 0.0
    for name, value in np.load(case.with_name(case.name.replace("inputs", "expected"))).items():
        if found[name].shape != value.shape:
            raise ToolError(f"{name} has the shape {found[name].shape}, and not {value.shape}")
        if value.dtype.kind in "fc":
            error = np.abs(found[name] - value).max(initial=0) / np.abs(value).max(initial=1e-30)
        else:
            error = float(found[name].tolist() != value.tolist())
        if not error <= _TOLERANCE:
            raise ToolError(f"the error in {name} is {error:.1e}")
        worst = max(worst, error)
    return worst


def _best_times(runners: list[Any], inputs: dict[str, Any]) -> list[float]:
    """The runners take turns."""
    best, calls, first = [np.inf] * len(runners), 0, time.process_time()
    while calls < _FEWEST_CALLS or time.process_time() < first + _FEWEST_SECONDS:
        calls += 1
        for index, runner in enumerate(runners):
            start = time.process_time()
            runner(**inputs)
            best[index] = min(best[index], time.process_time() - start)
    return best


@dataclass
class Trial:
    program: tenfold.Tenfold
    is_fixed: bool
    #: The file that each conversion replaces.
    output: Path

    def convert(self, model: Path) -> float:
        """Gives the seconds that it took."""
        forms = [model / name for name in ["saved_model", "model.pb", "model.jax_exported"]]
        source = next((form for form in forms if form.exists()), forms[0])
        inputs = np.load(_cases(model)[0]).items() if self.is_fixed else []
        shapes = [f"--shape={name}={','.join(map(str, x.shape))}," for name, x in inputs]
        self.output.unlink(missing_ok=True)
        flags = ["--no-check", *shapes]
        return self.program.call("convert", source, "-o", self.output, *flags).seconds

    def check(self, model: Path) -> str:
        cases, interpreter = _cases(model)[: 1 if self.is_fixed else None], _load(self.output)
        if "ASSIGN_VARIABLE" not in _ops(interpreter):
            # This shows that a call leaves nothing behind.
            cases += [cases[0], cases[0]]
        runner = interpreter.get_signature_runner()
        return f"error {max(_expect_results(runner, case) for case in cases):.1e}"

    def peers(self, models: list[Path]) -> dict[Path, dict[str, Any]]:
        """TensorFlow's conversion of each model: its `file` and `seconds`, or an `error`."""
        folder = cache.root() / "tflite-converted" / "timed"
        folder.mkdir(parents=True, exist_ok=True)
        suffix = "-fixed" if self.is_fixed else ""
        saved = [model for model in models if (model / "saved_model").exists()]
        records = {model: folder / f"{model.name}{suffix}.json" for model in saved}
        if missing := [str(model) for model, record in records.items() if not record.exists()]:
            module = "tools.lite.timed_conversion"
            environments.run_module("tf", module, str(folder), suffix, *missing)
        return {
            model: {"file": record.with_suffix(".tflite"), **json.loads(record.read_text())}
            for model, record in records.items()
        }

    def race(self, model: Path, seconds: float, peer: dict[str, Any]) -> str:
        if "error" in peer:
            return "TensorFlow's converter fails"
        both, inputs = [_load(self.output), _load(peer["file"])], dict(np.load(_cases(model)[0]))
        own, other = map(_ops, both)
        try:
            both[1].get_signature_runner()(**inputs)
        except (RuntimeError, ValueError):
            return "TensorFlow's conversion does not run"
        ours, theirs = _best_times([it.get_signature_runner() for it in both], inputs)
        ops = f"\n  more {dict(own - other)}\n  fewer {dict(other - own)}"
        return (
            f"a call takes {ours * 1e3:.3f} ms against {theirs * 1e3:.3f} ({ours / theirs:.2f}x); "
            f"converting takes {seconds:.2f} s against {peer['seconds']:.1f} "
            f"({peer['seconds'] / seconds:.0f}x faster){ops if ours > theirs * _SLOW else ''}"
        )


def _try_all(trial: Trial, models: list[Path], is_race: bool) -> int:
    """Gives the number of failures."""
    peers, refused, failures = trial.peers(models) if is_race else {}, {}, 0
    for model in models:
        try:
            seconds = trial.convert(model)
            outcome = trial.check(model)
            if model in peers:
                outcome += f"; {trial.race(model, seconds, peers[model])}"
        except (ToolError, RuntimeError, ValueError) as error:
            if "cannot be converted" in str(error):
                refused[model] = str(error)
                continue
            outcome, failures = f"FAILED: {error}", failures + 1
        print(f"{model.name}: {outcome}", flush=True)
    peers = trial.peers(list(refused))
    for model, refusal in refused.items():
        is_fair = "error" in peers.get(model, {})
        failures += not is_fair
        print(f"{model.name}: {'refused, as by TensorFlow' if is_fair else f'FAILED: {refusal}'}")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    families = ", ".join(sources.FAMILIES)
    about = f"of the zoo, a family ({families}), or FAMILY/PATTERN; by default all families"
    parser.add_argument("models", nargs="*", default=list(sources.FAMILIES), help=about)
    parser.add_argument("--fixed", action="store_true", help="for the first case's shapes only")
    parser.add_argument("--peer", action="store_true", help="time against TensorFlow's converter")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    models = [model for name in options.models for model in sources.select(name)]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.tflite"
        trial = Trial(tenfold.Tenfold(options.tenfold), options.fixed, output)
        failures = _try_all(trial, models, options.peer)
    print(f"{failures} failures in {len(models)} models")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
