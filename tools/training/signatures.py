"""Runs 100 steps of exported training signatures, in TensorFlow and in Tenfold.

Run it in the environment that has TensorFlow. Each model is checked as a SavedModel, and those
that TensorFlow can convert also as a .tflite file.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tools import tenfold
from tools.errors import ToolError, exit_with
from tools.tenfold import Tenfold
from tools.training.models import (
    VOCABULARY,
    Arrays,
    Learner,
    Plain,
    convolutional,
    recurrent,
    transformer,
)

STEPS, BATCH = 100, 8
#: Relative to the largest loss, or to each variable's largest magnitude.
TOLERANCE = 1e-3
_ALSO_LITE = ["keras2-cnn-adam", "keras3-cnn-adagrad"]


def _keras2(name: str, rate: float) -> Any:
    return getattr(tf_keras.optimizers.legacy, name)(rate)


LEARNERS: dict[str, Callable[[], Learner]] = {
    "module-adagrad": lambda: Learner(Plain(), _keras2("Adagrad", 0.2), (7,), VOCABULARY),
    "keras2-cnn-adam": lambda: Learner(convolutional(tf_keras), _keras2("Adam", 3e-3), (12, 12, 2)),
    "keras3-cnn-adagrad": lambda: Learner(
        convolutional(keras), keras.optimizers.Adagrad(0.05), (12, 12, 2)
    ),
    "keras2-lstm-adagrad": lambda: Learner(
        recurrent(tf_keras), tf_keras.optimizers.Adagrad(0.3), (7,), VOCABULARY
    ),
    "keras3-lstm-adam": lambda: Learner(
        recurrent(keras), keras.optimizers.Adam(1e-2), (7,), VOCABULARY
    ),
    "keras3-transformer-adagrad": lambda: Learner(
        transformer(7, VOCABULARY, 8, 1, 0.1), keras.optimizers.Adagrad(0.05), (7,), VOCABULARY
    ),
}


def export(learner: Learner, path: Path) -> None:
    module = learner.module()
    train = tf.function(learner.step, autograph=False).get_concrete_function(*learner.specs())
    weights = tf.function(lambda _: learner.weights(), autograph=False)
    signatures = {
        "train": train,
        "weights": weights.get_concrete_function(tf.TensorSpec([], name="x")),
    }
    tf.saved_model.save(module, str(path), signatures)


def to_lite(saved_model: Path, path: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    path.write_bytes(converter.convert())


def in_tensorflow(path: Path, data: Arrays) -> Arrays:
    loaded = tf.saved_model.load(str(path))
    train, weights = (loaded.signatures[name] for name in ("train", "weights"))
    losses = [train(x=x, label=y)["loss"] for x, y in zip(data["x"], data["label"], strict=True)]
    return {"loss": np.array(losses), **{k: v.numpy() for k, v in weights(x=0.0).items()}}


def in_tenfold(program: Tenfold, model: Path, data: Path) -> Arrays:
    losses, state, weights, zero = (data.with_name(f"{n}.npz") for n in ("l", "s", "w", "zero"))
    np.savez(zero, x=np.float32(0))
    flags: list[str | Path] = ["--data", data, "--output", losses, "--save-variables", state]
    program.call("run", model, "--threads=1", "--signature=train", *flags)
    flags = ["--inputs", zero, "--output", weights, "--load-variables", state]
    program.call("run", model, "--threads=1", "--signature=weights", *flags)
    return {**np.load(losses), **np.load(weights)}


def distance(found: Any, expected: Any) -> float:
    """A variable that stays near zero has only rounding errors for gradients."""
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-2))


def report(name: str, program: Tenfold, model: Path, data: Path, expected: Arrays) -> bool:
    try:
        found = in_tenfold(program, model, data)
    except ToolError as error:
        print(f"FAILED  {name}: {error}", flush=True)
        return False
    errors = {key: distance(found[key], value) for key, value in expected.items()}
    loss, weights, ends = errors.pop("loss"), max(errors.values()), found["loss"][[0, -1]]
    passes = loss <= TOLERANCE and weights <= TOLERANCE
    summary = f"loss {ends[0]:.3f} to {ends[1]:.3f}, off by {loss:.0e}; weights by {weights:.0e}"
    print(f"{'ok    ' if passes else 'FAILED'}  {name}: {summary}", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.training.signatures", description=__doc__
    )
    parser.add_argument("names", nargs="*", help="only the models whose names start so")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each model's files")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    program, passed = Tenfold(options.tenfold), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in LEARNERS if name.startswith(tuple(options.names or [""]))):
            keras.utils.set_random_seed(1)
            tf_keras.utils.set_random_seed(1)
            learner, folder = LEARNERS[name](), (options.keep or Path(scratch)) / name
            model, data, batches = (
                folder / "model",
                folder / "data.npz",
                learner.batches(STEPS, BATCH),
            )
            export(learner, model)
            np.savez(data, **batches)
            expected = in_tensorflow(model, batches)
            passed.append(report(name, program, model, data, expected))
            if name in _ALSO_LITE:
                to_lite(model, folder / "model.tflite")
                passed.append(
                    report(f"{name}.tflite", program, folder / "model.tflite", data, expected)
                )
    return int(not all(passed))


if __name__ == "__main__":
    exit_with(main)
