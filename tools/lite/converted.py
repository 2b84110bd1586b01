"""Converts small networks with TensorFlow, in each of its modes, into the folder given.

With `--fixtures`, it writes the models that `cargo test` loads instead.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from tools import cache

_FIXTURES = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures"


def _vision() -> Any:
    image = layers.Input([16, 16, 3], 1)
    x = layers.Conv2D(8, 3, 2, "same")(image)
    x = x * tf.nn.relu6(x + 3) * (1 / 6)
    y = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
    gate = layers.Conv2D(8, 1, activation="sigmoid")(layers.GlobalAvgPool2D(keepdims=True)(y))
    x = layers.MaxPool2D()(layers.ZeroPadding2D()(x + y * gate))
    wide = [layers.Conv2DTranspose(4, 2, 2)(x), layers.UpSampling2D(interpolation="bilinear")(x)]
    x = layers.AvgPool2D()(layers.LeakyReLU()(layers.Concatenate()(wide)))
    x = layers.Conv2D(12, 3, dilation_rate=2, padding="same", activation="swish")(x)
    return tf_keras.Model(image, layers.Dense(10, "softmax")(layers.Flatten()(x)))


def _transformer() -> Any:
    ids = layers.Input([6], 1, dtype="int32")
    x = layers.Embedding(100, 32)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "gelu")(x)))
    return tf_keras.Model(ids, layers.Dense(32, "tanh")(x[:, 0]))


def _recurrent() -> Any:
    sequence = layers.Input([5, 32], 1)
    x = layers.Bidirectional(layers.LSTM(32, return_sequences=True))(sequence)
    return tf_keras.Model(sequence, layers.Dense(4)(x))


def _looping() -> Any:
    sequence = layers.Input([5, 8], 1)
    return tf_keras.Model(sequence, layers.GRU(8, return_sequences=True)(sequence))


def configure(converter: Any, mode: str, samples: Any) -> None:
    """Sets TensorFlow's converter to the mode that Tenfold has under this name."""
    if mode != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if mode.startswith("int"):
        converter.representative_dataset = samples
    if mode == "int16x8":
        sets = tf.lite.OpsSet
        wide = sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide, sets.TFLITE_BUILTINS]


def _convert(folder: str, model: Any, mode: str) -> bytes:
    def samples() -> Iterator[list[Any]]:
        random, port = np.random.default_rng(1), model.input
        reach = 1 if port.dtype == tf.float32 else 100
        for _ in range(8):
            yield [(random.random(port.shape) * reach).astype(port.dtype.name)]

    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    configure(converter, mode, samples)
    return bytes(converter.convert())


def _networks(target: Path) -> None:
    every_mode = ["float", "float16", "dynamic", "int8", "int16x8"]
    networks = {_vision: every_mode, _looping: ["float"]}
    # LiteRT's reference kernels abort on this one in int16x8.
    networks[_transformer] = every_mode[:-1]
    networks[_recurrent] = ["float", "dynamic", "int8"]
    for make, modes in networks.items():
        tf_keras.utils.set_random_seed(0)
        model = make()
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder)
            for mode in modes:
                name = f"{make.__name__[1:]}_{mode}.tflite"
                (target / name).write_bytes(_convert(folder, model, mode))


def _fixture() -> bytes:
    """Signatures that share a variable, and two that need ops of TensorFlow's own."""
    module, vector = tf.Module(), tf.TensorSpec([None], tf.float32, "x")
    module.total = tf.Variable([1.0, 2.0])

    def add(x: Any) -> Any:
        return {"total": module.total.assign_add(tf.reshape(x, [2]))}

    def flex(x: Any) -> Any:
        return {"rolled": tf.roll(x, 1, 0), "erf": tf.math.erf(x)}

    def powers(x: Any) -> Any:
        return {"powers": tf.scan(lambda last, _: last * x, tf.range(tf.size(x)), tf.ones_like(x))}

    bodies = {
        "add": add,
        "scale": lambda x: {"y": x * module.total},
        "flex": flex,
        "powers": powers,
    }
    signatures = {name: tf.function(f).get_concrete_function(vector) for name, f in bodies.items()}
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.TFLITE_BUILTINS,
            tf.lite.OpsSet.SELECT_TF_OPS,
        ]
        converter._experimental_lower_tensor_list_ops = False
        return bytes(converter.convert())


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        if argument == "--fixtures":
            (_FIXTURES / "signatures.tflite").write_bytes(_fixture())
        else:
            _networks(Path(argument))
