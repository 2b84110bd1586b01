"""Holds the models that `tenfold train` ends at against those of Keras's `fit`.

Run it in the environment that has TensorFlow. Each case exports a model for inference, and both
train it on the same batches. TensorFlow then runs the model that Tenfold has written.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, losses, optimizers

from tools import tenfold
from tools.errors import ToolError, exit_with
from tools.tenfold import Tenfold
from tools.training.models import VOCABULARY, recurrent, transformer

ROWS, BATCH, EPOCHS = 44, 8, 3
#: Relative to the most that training has changed an output.
TOLERANCE = 1e-3
_random = np.random.default_rng(0)


@dataclass
class Case:
    model: Any
    loss: Any
    optimizer: Any
    labels: Any
    flags: str
    #: The size of a batch, if the signature fixes it.
    batch: int | None = None


def dense(outputs: int, activation: str | None = None) -> Any:
    hidden = layers.Dense(6, "tanh")
    return keras.Sequential([keras.Input((5,)), hidden, layers.Dense(outputs, activation)])


def frozen_base() -> Any:
    """A batch norm that is not trainable keeps its statistics in Keras too."""
    base = [layers.Conv2D(4, 3, trainable=False), layers.BatchNormalization(trainable=False)]
    top = [layers.SeparableConv2D(5, 2, activation="elu"), layers.GlobalAveragePooling2D()]
    return keras.Sequential([keras.Input((6, 6, 2)), *base, *top, layers.Dense(4, "softmax")])


def classes() -> Any:
    return _random.integers(0, 4, ROWS)


SPARSE = "--loss sparse_categorical_crossentropy"
CASES: dict[str, Callable[[], Case]] = {
    "lstm-adam": lambda: Case(
        recurrent(keras),
        losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizers.Adam(0.01),
        classes(),
        f"{SPARSE} --learning-rate 0.01",
    ),
    "transformer-clipped": lambda: Case(
        transformer(7, VOCABULARY, 8, 1),
        losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizers.SGD(0.1, global_clipnorm=0.5),
        classes(),
        f"{SPARSE} --optimizer sgd --learning-rate 0.1 --clip-norm 0.5",
    ),
    "frozen-base-adagrad": lambda: Case(
        frozen_base(),
        "categorical_crossentropy",
        optimizers.Adagrad(0.1),
        np.eye(4)[classes()],
        "--loss categorical_crossentropy --optimizer adagrad --learning-rate 0.1",
    ),
    "binary-fixed-batch": lambda: Case(
        dense(1, "sigmoid"),
        "binary_crossentropy",
        optimizers.SGD(0.1, momentum=0.9),
        classes() % 2,
        "--loss binary_crossentropy --optimizer sgd --learning-rate 0.1 --momentum 0.9",
        BATCH,
    ),
    "mse-decay-cosine": lambda: Case(
        dense(3),
        "mse",
        optimizers.Adam(optimizers.schedules.CosineDecay(0.02, 18), weight_decay=0.3),
        _random.normal(size=(ROWS, 3)),
        "--loss mse --learning-rate 0.02 --weight-decay 0.3 --schedule cosine",
    ),
    "huber": lambda: Case(
        dense(2), "huber", optimizers.Adam(), _random.normal(0, 2, (ROWS, 2)), "--loss huber"
    ),
}


def sum_repeated_rows(optimizer: Any) -> None:
    """Keras 3 squares each use of an embedding's row alone, where Keras 2 and Tenfold add first."""
    apply = optimizer.apply
    optimizer.apply = lambda gradients, variables: apply(
        [tf.convert_to_tensor(gradient) for gradient in gradients], variables
    )


def distance(program: Tenfold, case: Case, folder: Path) -> float:
    model, source = case.model, case.model.inputs[0]
    shape = (ROWS, *source.shape[1:])
    is_float = "float" in source.dtype
    x = _random.normal(size=shape) if is_float else _random.integers(0, VOCABULARY, shape)
    x = x.astype(source.dtype)
    before, after, data = folder / "before", folder / "after", folder / "data.npz"
    spec = tf.TensorSpec([case.batch, *shape[1:]], source.dtype, "x")
    model.export(str(before), verbose=False, input_signature=[spec])
    np.savez(data, x=x, label=case.labels)
    flags = [*case.flags.split(), "--no-shuffle", f"--batch-size={BATCH}", f"--epochs={EPOCHS}"]
    program.call("train", before, "--data", data, "-o", after, *flags)

    untrained = model(x[:BATCH]).numpy()
    sum_repeated_rows(case.optimizer)
    model.compile(case.optimizer, case.loss, jit_compile=False)
    model.fit(x, case.labels, BATCH, EPOCHS, verbose=0, shuffle=False)
    expected, loaded = model(x[:BATCH]).numpy(), tf.saved_model.load(str(after))
    found = loaded.serve(x[:BATCH]).numpy()
    return float(np.abs(found - expected).max() / np.abs(untrained - expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.training.fitting", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program, passed = Tenfold(options.tenfold), []
    for name in options.names:
        keras.utils.set_random_seed(1)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                error = distance(program, CASES[name](), Path(scratch))
                passes, summary = error <= TOLERANCE, f"off by {error:.0e}"
            except ToolError as failure:
                passes, summary = False, str(failure)
        print(f"{'ok    ' if passes else 'FAILED'}  {name}: {summary}", flush=True)
        passed.append(passes)
    return int(not all(passed))


if __name__ == "__main__":
    exit_with(main)
