"""Runs a model in LiteRT and in Tenfold, and compares the results."""

import os
import pickle
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from tools.tenfold import Tenfold

Array = NDArray[Any]
Arrays = dict[str, Array]

#: The largest error allowed in floats, relative to an output's largest magnitude or else to 1.
TOLERANCE = 1e-4

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimised": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}


def interpreter(model: bytes, kernels: str, **options: Any) -> Any:
    return Interpreter(
        model_content=model, experimental_op_resolver_type=KERNELS[kernels], **options
    )


def invoke(runner: Any, calls: Sequence[Arrays]) -> list[Arrays]:
    """The outputs of each call, by their tensors' names."""
    places = {each["name"]: each for each in runner.get_input_details()}
    outputs = runner.get_output_details()
    for name, value in calls[0].items():
        if tuple(places[name]["shape"]) != value.shape:
            runner.resize_tensor_input(places[name]["index"], value.shape)
    runner.allocate_tensors()
    results = []
    for inputs in calls:
        for name, value in inputs.items():
            runner.set_tensor(places[name]["index"], value)
        runner.invoke()
        results.append({each["name"]: runner.get_tensor(each["index"]) for each in outputs})
    return results


def _attempt(model: bytes, calls: Sequence[Arrays], kernels: str) -> list[Arrays] | str:
    try:
        return invoke(interpreter(model, kernels), calls)
    except (ValueError, RuntimeError) as error:
        # A few ops are registered only among the optimised kernels.
        is_missing = "Didn't find op" in str(error) or "unresolved custom op" in str(error)
        return (
            _attempt(model, calls, "optimised")
            if kernels == "reference" and is_missing
            else str(error)
        )


def litert(model: bytes, calls: Sequence[Arrays], kernels: str) -> list[Arrays] | str:
    """The results, or why there are none. Some kernels abort, so they get their own process."""
    with tempfile.TemporaryFile() as answer:
        if (child := os.fork()) == 0:
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                pickle.dump(_attempt(model, calls, kernels), answer)
                answer.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        answer.seek(0)
        data = answer.read()
    results: list[Arrays] | str = pickle.loads(data) if data else "it aborts"
    return results


def tenfold(program: Tenfold, model: bytes | Path, inputs: Arrays, *flags: str) -> Arrays:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(model, bytes):
            (folder / "model.tflite").write_bytes(model)
            model = folder / "model.tflite"
        given = []
        for index, (tensor, value) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", storable(value))
            given.append(f"--input={tensor}={folder / f'{index}.npy'}")
        program.call("run", model, *given, "--output", folder / "out.npz", "--threads", "1", *flags)
        return dict(np.load(folder / "out.npz"))


def storable(value: Array) -> Array:
    return value.astype("S") if value.dtype == object else value


def error(found: Array, expected: Array) -> float:
    """Steps for integers, and a part of the largest magnitude for floats."""
    found, expected = storable(found), storable(expected)
    if expected.dtype.kind == "S":
        return 0 if found.tolist() == expected.tolist() else np.inf
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return np.inf
    if expected.dtype.kind in "biu":
        return float(
            np.abs(found.ravel().astype(object) - expected.ravel().astype(object)).max(initial=0)
        )
    finite = np.isfinite(expected)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    gap = np.nan_to_num(np.abs(found[finite] - expected[finite]), nan=np.inf).max(initial=0)
    return float(gap / np.abs(expected[finite]).max(initial=1))
