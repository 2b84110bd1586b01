"""Quantizes the small models that try the converter, or those of the zoo, in every mode.

LiteRT must load each file, and give nearly the source's results for the case that calibrated it.
`strict` is int8 with integer inputs and outputs, which Tenfold may refuse.
StableHLO runs in Tenfold.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from tools import tenfold
from tools.errors import ToolError
from tools.lite import runners, sources
from tools.lite.quantization import ops


def _outcome(program: tenfold.Tenfold, model: Path, mode: str, output: Path) -> str:
    forms = [model / name for name in ["saved_model", "model.pb", "model.jax_exported"]]
    source = next((form for form in forms if form.exists()), forms[0])
    case = min((model / "cases").glob("*.inputs.npz"))
    inputs = dict(np.load(case))
    expected = dict(np.load(case.with_name(case.name.replace("inputs", "expected"))))
    data, (flags, tolerance) = output.with_name("data.npz"), ops.MODES[mode]
    np.savez(data, allow_pickle=False, **{name: x[None] for name, x in inputs.items()})
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}," for name, x in inputs.items()]
    try:
        program.call("convert", source, "-o", output, "--calibration", data, *flags, *shapes)
        if output.suffix == ".tflite":
            found = ops.run(output.read_bytes(), inputs, "xnnpack")
        else:
            found = runners.tenfold(program, output, inputs)
    except ToolError as error:
        is_refused = "would stay in floats" in str(error) or "cannot be converted" in str(error)
        return "refused" if is_refused else f"FAILS: {error}"
    if isinstance(found, str):
        return f"FAILS: {found[:200]}"
    floats = [name for name, value in expected.items() if value.dtype.kind == "f"]
    worst = max((runners.error(found[name], expected[name]) for name in floats), default=0)
    return f"{'' if worst <= tolerance else 'FAILS: '}{worst:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["networks"], help="as for tools.lite.conversions"
    )
    parser.add_argument("--modes", nargs="+", choices=ops.MODES, default=list(ops.MODES))
    parser.add_argument("--stablehlo", action="store_true", help="write that, and not a .tflite")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program, failures = tenfold.Tenfold(options.tenfold), 0
    modes = [mode for mode in options.modes if mode != "strict" or not options.stablehlo]
    for model in [model for name in options.models for model in sources.select(name)]:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / ("model.mlirbc" if options.stablehlo else "model.tflite")
            outcomes = [f"{mode} {_outcome(program, model, mode, output)}" for mode in modes]
        failures += sum("FAILS" in outcome for outcome in outcomes)
        print(f"{model.name}: {', '.join(outcomes)}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
