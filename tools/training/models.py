"""Small models with their losses, optimisers and data."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Arrays = dict[str, Any]
VOCABULARY, CLASSES = 40, 4


@dataclass
class Learner:
    """A classifier, and the optimiser that trains it."""

    model: Any
    optimizer: Any
    #: One example: its shape, and for tokens the size of their vocabulary.
    shape: tuple[int, ...]
    vocabulary: int = 0
    classes: int = CLASSES

    def specs(self, batch: int | None = None) -> list[Any]:
        x = tf.TensorSpec([batch, *self.shape], tf.int32 if self.vocabulary else tf.float32, "x")
        return [x, tf.TensorSpec([batch], tf.int64, "label")]

    def batches(self, count: int, size: int) -> Arrays:
        """Random examples whose labels can be learnt."""
        random, shape = np.random.default_rng(0), (count, size, *self.shape)
        label = random.integers(0, self.classes, (count, size))
        if self.vocabulary:
            tokens = random.integers(0, self.vocabulary, shape, np.int32)
            tokens[:, :, ::2] += label[..., None] - tokens[:, :, ::2] % self.classes
            return {"x": tokens, "label": label}
        hints = random.normal(size=(self.classes, *self.shape))
        return {"x": (random.normal(size=shape) + hints[label] / 4).astype("f4"), "label": label}

    def step(self, x: Any, label: Any) -> Arrays:
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            logits = self.model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits))
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return {"loss": loss}

    def weights(self) -> Arrays:
        return {f"w{at}": tf.identity(w) for at, w in enumerate(self.model.weights)}

    def module(self) -> Any:
        """Holds every variable, the optimiser's included."""
        # Keras 2's first optimisers have no public way to make their variables.
        build = getattr(self.optimizer, "build", None) or self.optimizer._create_all_weights
        build(self.model.trainable_variables)
        is_keras_3 = isinstance(self.optimizer, keras.Optimizer)
        slots = self.optimizer.variables if is_keras_3 else [self.optimizer]
        module = tf.Module()
        variables = [*self.model.variables, *slots]
        module.state = [v.value if isinstance(v, keras.Variable) else v for v in variables]
        return module


def convolutional(k: Any, shape: tuple[int, ...] = (12, 12, 2)) -> Any:
    return k.Sequential(
        [
            k.Input(shape),
            k.layers.Conv2D(6, 3, padding="same", use_bias=False),
            k.layers.BatchNormalization(momentum=0.8),
            k.layers.Activation("tanh"),
            k.layers.MaxPooling2D(),
            k.layers.SeparableConv2D(8, 3, strides=2, padding="same", activation="elu"),
            k.layers.AveragePooling2D(2, 1),
            k.layers.Flatten(),
            k.layers.Dropout(0.25, seed=3),
            k.layers.Dense(CLASSES),
        ]
    )


def recurrent(k: Any) -> Any:
    layers = [k.layers.Embedding(VOCABULARY, 6), k.layers.LSTM(8), k.layers.Dense(CLASSES)]
    return k.Sequential([k.Input((7,), dtype="int32"), *layers])


def transformer(length: int, vocabulary: int, width: int, depth: int, dropout: float = 0) -> Any:
    layers = keras.layers
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(vocabulary, width)(tokens)
    for _ in range(depth):
        attended = layers.MultiHeadAttention(4, width // 4, dropout=dropout)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(dropout)(attended))
        mixed = layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(dropout)(mixed))
    return keras.Model(tokens, layers.Dense(CLASSES)(layers.GlobalAveragePooling1D()(x)))


class Plain(tf.Module):  # type: ignore[misc]
    """No Keras: a table of embeddings, and a loop whose gradient keeps lists of unknown length."""

    def __init__(self) -> None:
        random = np.random.default_rng(1)
        shapes = [(VOCABULARY, 5), (5, 5), (5, CLASSES)]
        self.weights = [tf.Variable(random.normal(0, 0.4, s).astype("f4")) for s in shapes]

    def __call__(self, x: Any, training: bool) -> Any:
        table, square, last = self.weights
        start = tf.reduce_mean(tf.gather(table, x), 1)
        turns = 1 + x[0, 0] % 3
        _, y = tf.while_loop(
            lambda i, _: i < turns, lambda i, y: (i + 1, tf.tanh(y @ square + start)), (0, start)
        )
        return y @ last
