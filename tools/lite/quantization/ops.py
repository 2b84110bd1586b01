"""Quantizes random float models of each op, and runs the files with each of LiteRT's kernels.

LiteRT must load every file, and give nearly what the float model does. `strict` is int8 with
integer inputs and outputs, which Tenfold may refuse.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tools import tenfold
from tools.errors import ToolError
from tools.lite import cases, runners
from tools.lite.draw import GENERATORS, Draw, pack
from tools.lite.runners import Array, Arrays

#: For each mode, its flags and the largest error, relative to an output's largest magnitude.
MODES = {
    "int8": (["--quantize=int8"], 0.08),
    "strict": (["--quantize=int8", "--input-type=uint8", "--output-type=int8"], 0.08),
    "int16x8": (["--quantize=int16x8"], 0.03),
    "dynamic": (["--quantize=dynamic"], 0.05),
    "float16": (["--quantize=float16"], 0.01),
}
_KERNELS = ["reference", "optimised", "xnnpack"]
_ATTEMPTS = 60
assert cases, "importing the generators registers them"


def _float_cases(op: str) -> Iterator[tuple[Draw, bytes, dict[str, Arrays]]]:
    """Models, and what each set of kernels gives for them, unless it fails."""
    for number in range(_ATTEMPTS):
        draw = Draw(f"{op} {number}")
        GENERATORS[op](draw, op.partition("/")[0])
        tensors = [tensor for graph in draw.model.subgraphs for tensor in graph.tensors]
        has_floats = any(tensor.type == schema.TensorType.FLOAT32 for tensor in tensors)
        if has_floats and draw.calls[0] and not any(tensor.quantization for tensor in tensors):
            model = pack(draw.model)
            runs = {kernels: runners.litert(model, draw.calls[:1], kernels) for kernels in _KERNELS}
            floats = {name: run[0] for name, run in runs.items() if not isinstance(run, str)}
            if floats and all(_is_finite(x) for run in floats.values() for x in run.values()):
                yield draw, model, floats


def _is_finite(values: Array) -> bool:
    return values.size > 0 and (values.dtype.kind != "f" or bool(np.abs(values).max() < 1e30))


def _affine(graph: Any, name: str) -> tuple[float, int] | None:
    [tensor] = [each for each in graph.tensors if each.name == name.encode()]
    parameters = tensor.quantization
    if parameters is None or parameters.scale is None:
        return None
    return float(parameters.scale[0]), int(parameters.zeroPoint[0])


def run(model: bytes, inputs: Arrays, kernels: str) -> Arrays | str:
    """As `runners.litert`, for one call, with floats in place of quantized inputs and outputs."""
    graph, given = schema.ModelT.InitFromPackedBuf(model, 0).subgraphs[0], dict(inputs)
    for name, value in inputs.items():
        if affine := _affine(graph, name):
            stored = np.round(value / affine[0]) + affine[1]
            given[name] = np.asarray(np.clip(stored, 0, 255), np.uint8)
    found = runners.litert(model, [given], kernels)
    if isinstance(found, str):
        return found
    for name, value in found[0].items():
        if affine := _affine(graph, name):
            found[0][name] = np.asarray((value.astype(np.float32) - affine[1]) * affine[0], "f4")
    return found[0]


def _fault(model: bytes, inputs: Arrays, floats: dict[str, Arrays], tolerance: float) -> str | None:
    for kernels, expected in floats.items():
        found = run(model, inputs, kernels)
        if isinstance(found, str):
            return f"{kernels}: {found[:200]}"
        for name, value in expected.items():
            # Rounding may well change an index or a truth.
            if value.dtype.kind == "f" and (gap := runners.error(found[name], value)) > tolerance:
                return f"{kernels}: {name} is off by {gap:.2g}"
    return None


def _check(program: tenfold.Tenfold, op: str, options: argparse.Namespace, folder: Path) -> int:
    source, data, output = folder / "float.tflite", folder / "data.npz", folder / "out.tflite"
    faults, checked = 0, 0
    for draw, model, floats in islice(_float_cases(op), options.cases):
        source.write_bytes(model)
        calls = {name: value[None] for name, value in draw.calls[0].items()}
        np.savez(
            data, allow_pickle=False, **{name: runners.storable(x) for name, x in calls.items()}
        )
        for mode in options.modes:
            flags, tolerance = MODES[mode]
            try:
                program.call("convert", source, "-o", output, "--calibration", data, *flags)
                fault = _fault(output.read_bytes(), draw.calls[0], floats, tolerance)
            except ToolError as error:
                fault = None if "would stay in floats" in str(error) else str(error)
            checked, faults = checked + 1, faults + bool(fault)
            if fault:
                print(f"{draw.label}, {mode}: {fault}".replace("\n", " "), flush=True)
    if checked:
        print(f"{op}: {checked - faults} of {checked} pass", flush=True)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="these ops (default: all)")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--cases", type=int, default=3, help="how many models for each op")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program = tenfold.Tenfold(options.tenfold)
    ops = [op for op in GENERATORS if not options.ops or op.partition("/")[0] in options.ops]
    with tempfile.TemporaryDirectory() as folder:
        faults = sum(_check(program, op, options, Path(folder)) for op in ops)
    print(f"{faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
