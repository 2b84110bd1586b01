"""Every built-in Keras layer in inference mode, as the outputs of one model."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tools.export import graphs, pipelines, samples
from tools.export.records import Arrays

#: A layer, and the names of the inputs that it is called on.
Use = tuple[Any, str]

_INPUTS: dict[str, Any] = {
    "rows": (tf.float32, [None, 12, 6]),
    "image": (tf.float32, [None, 16, 16, 3]),
    "volume": (tf.float32, [None, 4, 6, 6, 3]),
    "film": (tf.float32, [None, 2, 4, 4, 4, 3]),
    "sound": (tf.float32, [None, 1024]),
    "ids": (tf.int64, [None, 3]),
    "words": (tf.string, [None, 1]),
}
_BY_RANK = {"1D": "rows", "2D": "image", "3D": "volume"}
_VOCABULARY = ["the", "cat", "sat", "the cat"]

# Base classes, and layers that wrap another framework's or another file's computation.
_NOT_BUILT_IN = {
    *("AbstractRNNCell", "FlaxLayer", "InputLayer", "JaxLayer", "Layer", "TFSMLayer"),
    *("TorchModuleWrapper", "Wrapper"),
}

# The arguments that layers demand, by name.
_ARGUMENTS = {
    **dict.fromkeys(["filters", "units", "key_dim", "head_dim", "num_query_heads"], 4),
    **dict.fromkeys(["num_heads", "num_key_value_heads", "pool_size", "n", "max_number"], 2),
    **dict.fromkeys(["factor", "height_factor", "width_factor", "rate", "stddev", "scale"], 0.3),
    **dict.fromkeys(["height", "width", "input_dim", "output_dim", "num_bins"], 10),
    **{"kernel_size": 3, "output_size": 3, "activation": "gelu", "axes": -1, "dims": (2, 1)},
    "target_shape": (-1, 4),
}


def _special_uses(library: Any) -> dict[str, Callable[[Any], list[Use]]]:
    """For the layers whose usual arguments or input do not do, or that have several modes."""
    layers = library.layers
    modes = ["int", "multi_hot", "count"]
    resizes = ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
    names = {name for name in dir(library.activations) if not name.startswith("_")}
    activations = sorted(names - {"deserialize", "get", "serialize", "threshold"})

    def boxes(layer: Any) -> Any:
        return lambda image, rows, training: layer(
            {"images": image, "bounding_boxes": {"boxes": rows[..., :4], "labels": rows[..., 0]}}
        )["bounding_boxes"]["boxes"]

    def in_rnn(cell: Any) -> list[Use]:
        return [(layers.RNN(cell, return_sequences=True), "rows")]

    def on_list(layer: Any) -> list[Use]:
        return [(layer, "[rows, rows]")]

    def features(kind: Any) -> list[Use]:
        column = tf.feature_column.categorical_column_with_identity("ids", 10)
        return [(kind([tf.feature_column.embedding_column(column, 3)]), "{ids}")]

    merging = ["Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"]
    return {
        **dict.fromkeys([*merging, "Attention", "AdditiveAttention"], lambda kind: on_list(kind())),
        **dict.fromkeys(["GRUCell", "LSTMCell", "SimpleRNNCell"], lambda kind: in_rnn(kind(4))),
        "Activation": lambda kind: [(kind(name), "rows") for name in activations],
        "Bidirectional": lambda kind: [(kind(layers.GRU(3, return_sequences=True)), "rows")],
        "CategoryEncoding": lambda kind: [(kind(10, mode), "ids") for mode in modes[1:]],
        "ConvLSTM1D": lambda kind: [(kind(2, 3), "image")],
        "ConvLSTM2D": lambda kind: [(kind(2, 3, padding="same"), "volume")],
        "ConvLSTM3D": lambda kind: [(kind(2, 2), "film")],
        "DenseFeatures": features,
        "Discretization": lambda kind: [(kind([-0.5, 0.0, 0.4]), "rows")],
        "Dot": lambda kind: on_list(kind(-1, normalize=True)),
        "EinsumDense": lambda kind: [(kind("abc,cde->abde", (None, 2, 3), bias_axes="e"), "rows")],
        "Embedding": lambda kind: [(kind(10, 4), "ids")],
        "GroupNormalization": lambda kind: [(kind(2), "rows")],
        "GroupedQueryAttention": lambda kind: [(kind(4, 4, 2), "rows rows")],
        "HashedCrossing": lambda kind: [(kind(100), "[words, words]")],
        "Hashing": lambda kind: [(kind(100), "ids"), (kind(100, salt=7), "words")],
        "IntegerLookup": lambda kind: [
            (kind(vocabulary=[2, 3, 5, 7], output_mode=mode), "ids") for mode in modes
        ],
        "Lambda": lambda kind: [(kind(lambda x: x * x + 1), "rows")],
        "MaxNumBoundingBoxes": lambda kind: [
            (boxes(kind(20, bounding_box_format="xyxy")), "image rows")
        ],
        "MelSpectrogram": lambda kind: [(kind(256, 64, num_mel_bins=16), "sound")],
        "MultiHeadAttention": lambda kind: [(kind(2, 4), "rows rows")],
        "Normalization": lambda kind: [(kind(mean=0.5, variance=2.0), "rows")],
        "Pipeline": lambda kind: [
            (kind([layers.Rescaling(2.0), layers.CenterCrop(8, 8)]), "image")
        ],
        "RNN": lambda kind: [(kind(layers.LSTMCell(3), go_backwards=True), "rows")],
        "RandomPosterization": lambda kind: [(kind(4), "image")],
        "RepeatVector": lambda kind: [(kind(2), "sound")],
        "Resizing": lambda kind: [(kind(23, 10, interpolation=way), "image") for way in resizes],
        "ReversibleEmbedding": lambda kind: [(kind(10, 4), "ids")],
        "STFTSpectrogram": lambda kind: [(kind("magnitude", 4, 2, 8, None), "rows")],
        "SpectralNormalization": lambda kind: [(kind(layers.Dense(3)), "rows")],
        "StackedRNNCells": lambda kind: in_rnn(kind([layers.GRUCell(3), layers.LSTMCell(2)])),
        "StringLookup": lambda kind: [
            (kind(vocabulary=_VOCABULARY, output_mode=mode), "words") for mode in modes
        ],
        "TextVectorization": lambda kind: [
            (kind(vocabulary=_VOCABULARY, output_mode=mode, ngrams=2), "words") for mode in modes
        ],
        "ThresholdedReLU": lambda kind: [(kind(0.3), "rows")],
        "TimeDistributed": lambda kind: [(kind(layers.Conv2D(2, 3)), "volume")],
        "UpSampling2D": lambda kind: [(kind(interpolation=way), "image") for way in resizes],
    }


def _usual_use(name: str, kind: Any) -> Use:
    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
    demanded = [it.name for it in parameters if it.default is it.empty and it.name in _ARGUMENTS]
    ranked = [source for rank, source in _BY_RANK.items() if rank in name]
    is_for_images = "image_preprocessing" in kind.__module__
    source = ranked[0] if ranked else "image" if is_for_images else "rows"
    return kind(**{argument: _ARGUMENTS[argument] for argument in demanded}), source


def all_uses(library: Any) -> Iterator[tuple[str, Use]]:
    layers, special = library.layers, _special_uses(library)
    for name, kind in vars(layers).items():
        is_layer = inspect.isclass(kind) and issubclass(kind, layers.Layer)
        if is_layer and kind.__name__ == name and name not in _NOT_BUILT_IN:
            uses = special[name](kind) if name in special else [_usual_use(name, kind)]
            yield from ((f"{name}_{index}", use) for index, use in enumerate(uses))


def input_names(use: Use) -> list[str]:
    return use[1].strip("[]{}").replace(",", "").split()


def call(use: Use, inputs: dict[str, Any]) -> Any:
    (layer, sources), names = use, input_names(use)
    operands = [inputs[name] for name in names]
    if len(operands) == 2 and names == ["rows", "rows"]:
        operands[1] = tf.reverse(operands[1], [1])
    if sources.startswith("{"):
        operands = [dict(zip(names, operands, strict=True))]
    return layer(*([operands] if sources.startswith("[") else operands), training=False)


def cases() -> list[Arrays]:
    rng = np.random.default_rng(1)

    def case(batch: int) -> Arrays:
        floats = {name: shape for name, (dtype, shape) in _INPUTS.items() if dtype == tf.float32}
        inputs = {name: rng.uniform(-1, 1, [batch, *it[1:]]) for name, it in floats.items()}
        inputs["image"] = (inputs["image"] + 1) * 127.5
        texts = [b"the", b"The cat, sat!", b"sat", b"a dog", b"cat"]
        return {
            **{name: values.astype(np.float32) for name, values in inputs.items()},
            "sound": samples.sound(rng, batch, 1024),
            "ids": np.arange(1, 1 + 3 * batch).reshape(batch, 3) % 10,
            "words": np.array(texts[:batch])[:, None],
        }

    return [case(batch) for batch in (2, 3, 5)]


def _prepare(library: Any) -> tuple[list[Any], Callable[..., Any]]:
    """Builds every layer, and gives them with the function that calls them all."""
    library.utils.set_random_seed(0)
    uses = dict(all_uses(library))

    def serve(*tensors: Any) -> Any:
        inputs = dict(zip(_INPUTS, tensors, strict=True))
        return {name: call(use, inputs) for name, use in uses.items()}

    first = cases()[0]
    serve(*(tf.constant(first[name]) for name in _INPUTS))
    parts = [layer for layer, _ in uses.values() if isinstance(layer, library.layers.Layer)]
    rng = np.random.default_rng(0)
    for weight in (weight for part in parts for weight in part.trainable_weights):
        # Left at 0 and 1, a bias or a scale that is dropped would not show.
        weight.assign_add(rng.normal(0, 0.05, weight.shape).astype(np.float32))
    return parts, serve


def _export(library: Any, folder: Path) -> None:
    # Some layers of Keras 2 reach for `tf.keras`.
    os.environ["TF_USE_LEGACY_KERAS"] = str(int(library is tf_keras))
    pipelines.export(folder, *_prepare(library), library, **_INPUTS)
    graphs.record_saved_model(folder, lambda _: cases())


keras3_layers = partial(_export, keras)
keras2_layers = partial(_export, tf_keras)
