"""Small networks with seeded random weights, in the forms that every peer's converter knows."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from tools.export import graphs

layers = tf_keras.layers


def _export(folder: Path, shape: tuple[int, ...], stack: list[Any]) -> Any:
    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input(shape, name="x"), *stack])
    model.export(str(folder / "saved_model"))
    rng = np.random.default_rng(1)
    values = [rng.standard_normal((batch, *shape), np.float32) for batch in (1, 3)]
    graphs.record_saved_model(folder, lambda names: [{names[0]: value} for value in values])
    return model


def lstm_256(folder: Path) -> None:
    stack = [layers.LSTM(256, return_sequences=True), layers.LSTM(256)]
    model = _export(folder, (100, 128), stack)
    # The converters make one op of a recurrent layer only if it was traced with known sizes.
    for batch in (1, 16):
        archive = tf_keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", model.call, [tf.TensorSpec((batch, 100, 128), name="x")])
        archive.write_out(str(folder / f"saved_model-{batch}"))


def mlp(folder: Path) -> None:
    _export(folder, (32,), [layers.Dense(64, "relu"), layers.Dense(64, "relu"), layers.Dense(1)])
