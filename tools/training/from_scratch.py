"""Trains the README's digit classifier from scratch, with `tenfold train` and with Keras.

Run it in the environment that has TensorFlow, which also measures both results. The saved model
has no dropout, so Keras trains the layers without it too.
"""

import argparse
import importlib
import statistics
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tools import tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold

#: The examples are scripts, and no package that the type checker could follow.
digits = importlib.import_module("examples.digits.train")
#: As `examples/digits/train.py` trains.
FLAGS = ["--epochs=20", "--batch-size=50", "--learning-rate=5e-3", "--schedule=cosine"]
#: How far the mean accuracy may be below Keras's: the standard error on 500 images.
MARGIN = 0.007


def accuracy(path: Path, images: Any, labels: Any) -> float:
    loaded = tf.saved_model.load(str(path))
    found = loaded.signatures["serving_default"](image=images)["digit"].numpy()
    return float(np.mean(found == labels))


def in_keras(seed: int, images: Any, labels: Any, path: Path) -> None:
    keras.utils.set_random_seed(seed)
    layers = [it for it in digits.build().layers if not isinstance(it, keras.layers.Dropout)]
    model = keras.Sequential([keras.Input(images.shape[1:]), *layers])
    digits.train(model, images, labels, verbose=0)
    digits.export(model, path)


def in_tenfold(program: Tenfold, seed: int, data: Path, path: Path) -> None:
    flags = ["--loss=sparse_categorical_crossentropy", "--from-scratch", f"--seed={seed}", *FLAGS]
    program.call("train", digits.HERE / "saved_model", "--data", data, "-o", path, *flags)


def main() -> int:
    prog = "python -m tools.training.from_scratch"
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program, results = Tenfold(options.tenfold), []
    images, labels = digits.shuffled_digits()
    held_out = images[: digits.HELD_OUT], labels[: digits.HELD_OUT]
    images, labels = images[digits.HELD_OUT :], labels[digits.HELD_OUT :]
    with tempfile.TemporaryDirectory() as scratch:
        data, ours, theirs = (Path(scratch) / name for name in ("data.npz", "ours", "theirs"))
        np.savez(data, image=images, label=labels)
        for seed in range(options.seeds):
            in_tenfold(program, seed, data, ours)
            in_keras(seed, images, labels, theirs)
            results.append([accuracy(path, *held_out) for path in (ours, theirs)])
            print("seed {}: Tenfold {:.1%}, Keras {:.1%}".format(seed, *results[-1]), flush=True)
    own, peer = (statistics.mean(column) for column in zip(*results, strict=True))
    print(f"mean: Tenfold {own:.1%}, Keras {peer:.1%}")
    return int(own < peer - MARGIN)


if __name__ == "__main__":
    exit_with(main)
