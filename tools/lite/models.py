"""Compares whole models: their results, and what is left of them after a round trip."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tools import cache, environments, wheels
from tools.lite import runners
from tools.lite.contents import contents, first_difference
from tools.lite.draw import pack
from tools.tenfold import Tenfold

_PACKAGES = {"mediapipe": "0.10.14", "basic-pitch": "0.4.0"}


def known_models() -> list[Path]:
    """The models in two public packages, and small ones from TensorFlow's converter."""
    converted = cache.root() / "tflite-converted" / "small"
    if not converted.exists():
        with cache.staged(converted) as staging:
            environments.run_module("tf", "tools.lite.converted", str(staging))
    folders = [wheels.unpacked(*package) for package in _PACKAGES.items()]
    return [path for folder in [*folders, converted] for path in sorted(folder.rglob("*.tflite"))]


def round_trip(program: Tenfold, data: bytes) -> str | None:
    """What writing the model again loses."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder) / "first.tflite", Path(folder) / "second.tflite"
        first.write_bytes(data)
        program.call("convert", first, "-o", second)
        return first_difference(contents(data), contents(second.read_bytes()))


def check(program: Tenfold, path: Path) -> bool:
    data, random = path.read_bytes(), np.random.default_rng(0)
    lost = round_trip(program, data)
    graph = schema.ModelT.InitFromPackedBuf(data, 0).subgraphs[0]
    is_integer = any(
        tensor.type in (schema.TensorType.INT8, schema.TensorType.UINT8) for tensor in graph.tensors
    )
    kernels = "reference" if is_integer else "xnnpack"
    runner = runners.interpreter(data, kernels, experimental_preserve_all_tensors=is_integer)
    inputs = {each["name"]: sample(random, each) for each in runner.get_input_details()}
    try:
        [expected] = runners.invoke(runner, [inputs])
    except RuntimeError as error:
        runners.tenfold(program, path, inputs)
        print(f"{path.name}: runs; round trip: {lost or 'whole'}; LiteRT: {str(error)[:60]}")
        return lost is None
    found = runners.tenfold(program, path, inputs, *_flags("--fetch", expected))
    worst = max(runners.error(found[name], value) for name, value in expected.items())
    print(f"{path.name}: error {worst:.1e}; round trip: {lost or 'whole'}")
    if is_integer:
        return _check_each_op(program, data, runner) and lost is None
    if worst > runners.TOLERANCE:
        # An ill-conditioned model shows in how far LiteRT's own kernels are apart.
        runner = runners.interpreter(data, "optimised", experimental_preserve_all_tensors=True)
        [others] = runners.invoke(runner, [inputs])
        spread = max(runners.error(others[name], value) for name, value in expected.items())
        print(f"  LiteRT's kernels are {spread:.1e} apart")
        return worst <= spread and _check_each_op(program, data, runner) and lost is None
    return lost is None


def sample(random: np.random.Generator, port: Any) -> runners.Array:
    """Floats lie around zero: the logarithm of a spectrum is ill conditioned for other noise."""
    shape, dtype = port["shape"], port["dtype"]
    values = random.uniform(-1, 1, shape) if dtype == np.float32 else random.integers(0, 100, shape)
    return np.asarray(values, dtype)


def _flags(flag: str, arrays: runners.Arrays) -> list[str]:
    return [f"{flag}={name}" for name in arrays]


def _check_each_op(program: Tenfold, data: bytes, runner: Any) -> bool:
    """A rounding that differs spreads, so each op is given the inputs that LiteRT gave it."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph, model.signatureDefs = model.subgraphs[0], None
    computed = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    inputs, expected, graph.inputs, graph.outputs = {}, {}, [], []
    copies: dict[int, int] = {}
    for op in graph.operators:
        op.inputs = list(op.inputs)
        for place, index in enumerate(op.inputs):
            if index in computed and index not in copies:
                copies[index] = len(graph.tensors)
                graph.tensors.append(copy.copy(graph.tensors[index]))
                graph.tensors[-1].name = f"in{index}"
                graph.inputs.append(copies[index])
                inputs[f"in{index}"] = runner.get_tensor(index)
            op.inputs[place] = copies.get(index, index)
        for index in op.outputs:
            graph.tensors[index].name = name = f"out{index}"
            graph.outputs.append(index)
            expected[name] = runner.get_tensor(index)
    found = runners.tenfold(program, pack(model), inputs)
    errors = {name: runners.error(found[name], value) for name, value in expected.items()}
    steps = [error for name, error in errors.items() if expected[name].dtype.kind in "biu"]
    floats = [error for name, error in errors.items() if expected[name].dtype.kind not in "biu"]
    print(
        f"  {steps.count(0)} of {len(steps)} integer results exact, the worst by "
        f"{max(steps, default=0):.0f}; floats within {max(floats, default=0):.1e}"
    )
    return max(steps, default=0) <= 1 and max(floats, default=0) <= runners.TOLERANCE
