"""Compares `tenfold grad` with `tf.GradientTape`, for every input and variable of a model.

Each gradient model runs both in Tenfold and in TensorFlow. Run this in the `tf` environment.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tools import catalog, tenfold, zoo
from tools.errors import ToolError, exit_with
from tools.gradients.programs import PROGRAMS, save
from tools.tenfold import Tenfold

#: The error allowed, relative to a gradient's largest magnitude.
TOLERANCE = 1e-3
#: A gradient that is this much smaller than the largest may be rounding alone, such as that of an
#: attention's key bias. It is measured against that share of the largest.
NEGLIGIBLE = 1e-3

Arrays = dict[str, Any]


def variables_by_node(path: Path, signature: Any) -> Arrays:
    """The signature's float variables, by the names of their nodes in the main graph."""
    meta = saved_model_pb2.SavedModel.FromString(
        (path / "saved_model.pb").read_bytes()
    ).meta_graphs[0]
    output = next(iter(meta.signature_def["serving_default"].outputs.values())).name
    call = next(node for node in meta.graph_def.node if node.name == output.split(":")[0])
    names = call.input[len(call.input) - len(signature.captured_inputs) :]
    known = {id(it.handle): it for it in signature.variables if it.dtype.is_floating}
    captures = zip(names, signature.captured_inputs, strict=True)
    return {name: known[id(handle)] for name, handle in captures if id(handle) in known}


def taped(path: Path, inputs: Arrays) -> tuple[Arrays, Arrays]:
    """Random initial gradients of the outputs, and the gradients that TensorFlow gives for them."""
    model = tf.saved_model.load(str(path))
    signature = model.signatures["serving_default"]
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    sources = {name: x for name, x in tensors.items() if x.dtype.is_floating}
    sources |= variables_by_node(path, signature)
    with tf.GradientTape() as tape:
        tape.watch(list(sources.values()))
        outputs = {name: y for name, y in signature(**tensors).items() if y.dtype.is_floating}
    rng = np.random.default_rng(0)
    initial = {
        name: rng.normal(size=y.shape).astype(y.numpy().dtype) for name, y in outputs.items()
    }
    weights = {name: tf.constant(weight) for name, weight in initial.items()}
    gradients = tape.gradient(outputs, sources, weights)
    return initial, {
        name: tf.convert_to_tensor(it).numpy() for name, it in gradients.items() if it is not None
    }


def worst_error(found: Arrays, expected: Arrays) -> tuple[float, str]:
    floor = NEGLIGIBLE * max(np.abs(it).max(initial=0) for it in expected.values()) or 1.0
    errors = []
    for name, wanted in expected.items():
        gradient = np.zeros_like(wanted)
        if f"grad_{name}_indices" in found:
            np.add.at(gradient, found[f"grad_{name}_indices"], found[f"grad_{name}_values"])
        else:
            gradient = found[f"grad_{name}"]
        if gradient.shape != wanted.shape:
            raise ToolError(f"the gradient of {name} has the shape {gradient.shape}")
        error = np.abs(gradient - wanted).max(initial=0) / np.abs(wanted).max(initial=floor)
        errors.append((float(np.nan_to_num(error, nan=np.inf)), name))
    return max(errors)


def compare(program: Tenfold, path: Path, inputs: Arrays, folder: Path) -> tuple[float, str]:
    initial, expected = taped(path, inputs)
    inputs = inputs | {f"initial_{name}": weight for name, weight in initial.items()}
    gradient, given, results = folder / "gradient", folder / "inputs.npz", folder / "outputs.npz"
    np.savez(given, **inputs)
    flags = ["--initial-gradients", "--allow-unconnected", "-o", str(gradient)]
    program.call("grad", path, "--of", *initial, "--wrt", *expected, *flags)
    program.call("run", gradient, "--inputs", given, "--output", results)
    own = dict(np.load(results))
    loaded = tf.saved_model.load(str(gradient))
    theirs = loaded.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
    errors = [
        worst_error(own, expected),
        worst_error({k: v.numpy() for k, v in theirs.items()}, expected),
    ]
    sparse = sum(name.endswith("_indices") for name in own)
    summary = (
        f"{len(expected):3} gradients, {sparse} sparse; error {errors[0][0]:.1e} in Tenfold, "
        f"{errors[1][0]:.1e} in TensorFlow (at {max(errors)[1]})"
    )
    return max(errors)[0], summary


def smoothed(path: Path, copy: Path) -> bool:
    """Copies a model with an `Elu` for each `Relu` and `Relu6`, and tells whether it had any."""
    model = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    graph = model.meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for it in graph.library.function for node in it.node_def)]
    kinks = [node for node in nodes if node.op in ("Relu", "Relu6")]
    for node in kinks:
        node.op = "Elu"
    shutil.copytree(path, copy, ignore=shutil.ignore_patterns("fingerprint.pb"))
    (copy / "saved_model.pb").write_bytes(model.SerializeToString())
    return bool(kinks)


def unsteadiness(path: Path, inputs: Arrays) -> float:
    """How far TensorFlow's own gradients move when the inputs change in their last bit."""
    rng, (_, expected) = np.random.default_rng(0), taped(path, inputs)

    def nudged(x: Any) -> Any:
        return (x * rng.normal(1, 1e-7, x.shape)).astype(x.dtype) if x.dtype.kind == "f" else x

    moved = (taped(path, {name: nudged(x) for name, x in inputs.items()})[1] for _ in range(3))
    return max(worst_error({f"grad_{k}": v for k, v in it.items()}, expected)[0] for it in moved)


def judge(program: Tenfold, path: Path, inputs: Arrays, folder: Path) -> tuple[str, str]:
    """Among millions of activations, rounding decides the side of a kink for a few, and so their
    gradients. That explains an error if TensorFlow's own is as large, and it goes with the kinks.
    """
    error, summary = compare(program, path, inputs, folder)
    if error <= TOLERANCE or not smoothed(path, folder / "smooth"):
        return "ok" if error <= TOLERANCE else "FAIL", summary
    own = unsteadiness(path, inputs)
    smooth, _ = compare(program, folder / "smooth", inputs, folder)
    summary += f"; TensorFlow against itself {own:.1e}; with Elu for Relu {smooth:.1e}"
    return "kinks" if error <= own and smooth <= TOLERANCE else "FAIL", summary


def check(program: Tenfold, name: str) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if name in PROGRAMS:
            path = folder / "model"
            inputs = save(name, path)
        else:
            [model] = catalog.select([name])
            zoo.export(model)
            path, inputs = model.paths[0], dict(np.load(model.benchmark_case.inputs))
        try:
            verdict, summary = judge(program, path, inputs, folder)
        except (ToolError, tf.errors.OpError, ValueError) as error:
            verdict, summary = "FAIL", str(error)[:1000]
    print(f"{verdict:5} {name:24} {summary}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.gradients", description=__doc__)
    default = ["mobilenet_v2", "minilm", "lstm", *PROGRAMS]
    described = f"a SavedModel of the zoo, or a small program (default: {', '.join(default)})"
    parser.add_argument("models", nargs="*", metavar="MODEL", default=default, help=described)
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program = Tenfold(options.tenfold)
    verdicts = [check(program, name) for name in options.models]
    print(f"{verdicts.count('ok')} of {len(verdicts)} models are within {TOLERANCE:.0e}")
    return int("FAIL" in verdicts)


if __name__ == "__main__":
    exit_with(main)
