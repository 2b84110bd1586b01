"""Saves small models of the usual layers, with every size unknown that they allow."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tools.export.records import write_cases

Network = Callable[[Any], Any]
IMAGES = [(2, 16, 12, 3), (1, 13, 21, 3)]
TOKENS = [(2, 5), (1, 1), (3, 7)]


def recurrent(layers: Any) -> list[Any]:
    return [
        layers.Embedding(20, 4, embeddings_initializer="he_normal", mask_zero=True),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
        layers.GRU(4, return_sequences=True),
        layers.SimpleRNN(3),
    ]


def sequences(layers: Any) -> list[Any]:
    return [
        layers.Embedding(20, 4, embeddings_initializer="he_normal"),
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2),
        layers.SeparableConv1D(4, 3, padding="same"),
        layers.TimeDistributed(layers.Dense(4)),
        layers.LayerNormalization(),
        layers.MaxPooling1D(2, padding="same"),
        layers.UpSampling1D(2),
        layers.GlobalAveragePooling1D(),
        layers.RepeatVector(2),
        layers.Flatten(),
    ]


def images(layers: Any) -> list[Any]:
    return [
        layers.Conv2D(4, 3, strides=2, padding="same", activation="gelu"),
        layers.BatchNormalization(),
        layers.DepthwiseConv2D(3, padding="same", dilation_rate=2),
        layers.ZeroPadding2D(2),
        layers.Conv2D(4, 2, groups=2),
        layers.MaxPooling2D(3, strides=2, padding="same"),
        layers.Conv2DTranspose(4, 3, strides=2, padding="same"),
        layers.GroupNormalization(2),
        layers.AveragePooling2D(3, strides=2, padding="same"),
        layers.UpSampling2D(2, interpolation="bilinear"),
        layers.Cropping2D(1),
        layers.UpSampling2D(2),
        layers.Conv2DTranspose(2, 2, strides=3),
        layers.Resizing(5, 6),
    ]


def attention(layers: Any) -> list[Any]:
    embedding, heads = (
        layers.Embedding(20, 4, embeddings_initializer="he_normal", mask_zero=True),
        layers.MultiHeadAttention(2, 3),
    )
    return [embedding, lambda x: x + heads(x, x, use_causal_mask=True)]


def decoding(ids: Any) -> Any:
    """The arithmetic on shapes that transformers have."""
    batch, length = tf.unstack(tf.shape(ids))
    positions = tf.cumsum(tf.cast(ids > 0, tf.int32), axis=1) + tf.range(length)
    angles = tf.range(tf.cast(length, tf.float32))[:, None] * [1.0, 0.1]
    x = tf.gather(tf.reshape(tf.range(128.0), [64, 2]), positions) * tf.sin(angles + 1)
    x += tf.reshape(tf.range(32.0), [1, 16, 2])[:, :length]
    mask = tf.tile(tf.linalg.band_part(tf.ones([length, length]), -1, 0)[None], [batch, 1, 1])
    x = tf.pad(mask @ x, [[0, 0], [0, (4 - length % 4) % 4], [0, 0]])
    blocks = tf.reshape(x, [batch, -1, 4, 2])[:, ::-1]
    last = tf.gather(x, tf.argmax(ids, axis=1), batch_dims=1) + x[:, -1]
    shifted = tf.concat([tf.fill([batch, 1], 1), ids[:, :-1]], 1)
    best = tf.math.top_k(tf.reduce_sum(tf.one_hot(shifted, 20), 1), 2).values
    return tf.reduce_mean(blocks, [1, 2]) + tf.map_fn(tf.square, last) / 100 + best


def spectrogram(ids: Any) -> Any:
    sound = tf.sin(tf.cast(tf.repeat(ids, 8, axis=1), tf.float32))
    return tf.abs(tf.signal.stft(sound, 8, 3, pad_end=True))


def save(folder: Path, network: Network, shapes: list[Any]) -> None:
    is_image = len(shapes[0]) == 4
    spec = (
        tf.TensorSpec([None, None, None, 3]) if is_image else tf.TensorSpec([None, None], "int32")
    )
    function = tf.function(lambda x: {"y": network(x)}, autograph=False).get_concrete_function(spec)
    root = tf.Module()
    root.captured = list(function.variables)
    tf.saved_model.save(root, folder / "saved_model", signatures=function)
    rng = np.random.default_rng(0)
    draws = [
        rng.random(s, "float32") if is_image else rng.integers(0, 20, s, "int32") for s in shapes
    ]
    write_cases(
        folder, lambda inputs: function(tf.constant(inputs["x"])), [{"x": x} for x in draws]
    )


def main(root: Path) -> None:
    save(root / "decoding", decoding, [(2, 5), (1, 1), (3, 8)])
    save(root / "spectrogram", spectrogram, TOKENS)
    for version, library in [(2, tf_keras), (3, keras)]:
        library.utils.set_random_seed(0)
        for stack in (recurrent, sequences, images, attention):
            shape, dtype = ((None, None, 3), "float32") if stack is images else ((None,), "int32")
            x = inputs = library.Input(shape, dtype=dtype)
            for layer in stack(library.layers):
                x = layer(x)
            folder = root / f"{stack.__name__}_keras{version}"
            save(folder, library.Model(inputs, x), IMAGES if stack is images else TOKENS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
