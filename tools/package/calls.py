"""Times calls to tiny models from Python, in Tenfold and in LiteRT, taking turns in one process.

It runs in the `python` environment:

    "$(python3 -m tools.environments python)" -m tools.package.calls dist/tenfold-*.whl
"""

import argparse
import importlib
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tools.errors import ToolError, exit_with
from tools.package.unpack import unpack

Call = Callable[[], Any]
_ROUNDS, _CALLS = 31, 500


def _perceptron(sizes: list[int]) -> str:
    """Dense layers in the `tf` dialect."""
    random = np.random.default_rng(0)
    lines, value, given = [], "%x", f"tensor<1x{sizes[0]}xf32>"
    for layer, size in enumerate(sizes[1:]):
        matrix, row = f"tensor<{sizes[layer]}x{size}xf32>", f"tensor<1x{size}xf32>"
        weights = random.normal(size=(sizes[layer], size)).round(3).tolist()
        lines += [
            f'%w{layer} = "tf.Const"() {{value = dense<{weights}> : {matrix}}} : () -> {matrix}',
            f'%p{layer} = "tf.MatMul"({value}, %w{layer}) : ({given}, {matrix}) -> {row}',
            f'%y{layer} = "tf.Relu"(%p{layer}) : ({row}) -> {row}',
        ]
        value, given = f"%y{layer}", row
    head = f"func.func @main(%x: tensor<1x{sizes[0]}xf32>) -> {given} {{"
    return "\n".join([head, *lines, f"return {value} : {given}", "}"])


def _by_index(runner: Any, x: Any) -> Call:
    runner.allocate_tensors()
    first, last = runner.get_input_details()[0]["index"], runner.get_output_details()[0]["index"]

    def call() -> Any:
        runner.set_tensor(first, x)
        runner.invoke()
        return runner.get_tensor(last)

    return call


def _by_name(function: Callable[..., Any], name: str, x: Any) -> Call:
    inputs = {name: x}
    return lambda: function(**inputs)


def _contenders(tenfold: Any, path: Path, x: Any) -> dict[str, Call]:
    model = tenfold.load(path)
    [name] = model.signature().inputs
    return {
        "LiteRT: set, invoke, get": _by_index(Interpreter(str(path)), x),
        "LiteRT: signature runner": _by_name(
            Interpreter(str(path)).get_signature_runner(), name, x
        ),
        "tenfold.load": _by_name(model, name, x),
        "tenfold.lite: set, invoke, get": _by_index(tenfold.lite.Interpreter(path), x),
        "tenfold.lite: signature runner": _by_name(
            tenfold.lite.Interpreter(path).get_signature_runner(), name, x
        ),
    }


def _measure(contenders: dict[str, Call]) -> dict[str, float]:
    """The median time of a call, in microseconds."""
    results = {label: call() for label, call in contenders.items()}
    arrays = [next(iter(it.values())) if isinstance(it, dict) else it for it in results.values()]
    if not all(np.allclose(array, arrays[0], rtol=1e-4, atol=1e-4) for array in arrays):
        raise ToolError(f"the results differ: {results}")
    times: dict[str, list[float]] = {label: [] for label in contenders}
    for _ in range(_ROUNDS):
        for label, call in contenders.items():
            times[label].append(timeit.timeit(call, number=_CALLS) / _CALLS * 1e6)
    return {label: statistics.median(rounds) for label, rounds in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.package.calls", description=__doc__)
    parser.add_argument("built", type=Path, help="a .whl file, or libtenfold_python.so")
    with tempfile.TemporaryDirectory() as folder:
        unpack(parser.parse_args().built, Path(folder))
        sys.path.insert(0, folder)
        tenfold = importlib.import_module("tenfold")
        source, path = Path(folder) / "model.mlir", Path(folder) / "model.tflite"
        for sizes in ([4, 2], [16, 32, 4], [64, 64, 64, 10]):
            source.write_text(_perceptron(sizes))
            tenfold.convert(source, path)
            x = np.linspace(0, 1, sizes[0], dtype=np.float32)[None]
            print(f"dense layers of {sizes}")
            for label, time in _measure(_contenders(tenfold, path, x)).items():
                print(f"  {label:<32}{time:8.2f} µs", flush=True)
    return 0


if __name__ == "__main__":
    exit_with(main)
