"""Models with their preprocessing or their loops inside the graph, with seeded random weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tools.export import graphs, samples
from tools.export.records import Arrays

_WORDS = [f"{start}{end}" for start in ("re", "un", "de", "pre", "") for end in range(400)]
_COUNTRIES = [f"country{number}" for number in range(200)]


def export(
    folder: Path, parts: list[Any], serve: Callable[..., Any], library: Any = keras, **specs: Any
) -> None:
    """Saves `serve`, which uses the layers or models `parts`, as Keras exports."""
    archive = library.export.ExportArchive()
    signature = [tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in specs.items()]
    function = tf.function(serve, input_signature=signature, autograph=False)
    function.get_concrete_function()  # This builds the layers.
    for part in parts:
        archive.track(part)
    archive.add_endpoint("serve", function)
    archive.write_out(str(folder / "saved_model"))


def _sentence(rng: np.random.Generator, length: int) -> str:
    words = [
        str(rng.choice(_WORDS)) + str(rng.choice(["", "", ",", "!", "x"])) for _ in range(length)
    ]
    return " ".join(words).capitalize()


def text_classifier(folder: Path) -> None:
    keras.utils.set_random_seed(0)
    vectorize = keras.layers.TextVectorization(vocabulary=_WORDS)
    embed = keras.layers.Embedding(len(_WORDS) + 2, 64, "random_normal", mask_zero=True)
    layers = [embed, keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(64, "relu")]
    network = keras.Sequential([keras.Input([None], dtype="int64"), *layers, keras.layers.Dense(4)])
    parts = [vectorize, network]
    export(
        folder, parts, lambda text: {"logits": network(vectorize(text))}, text=(tf.string, [None])
    )
    rng = np.random.default_rng(1)
    batches = [[40], [1], [7, 30, 2, 12]]
    texts = [np.array([_sentence(rng, length).encode() for length in it]) for it in batches]
    graphs.record_saved_model(folder, lambda _: [{"text": text} for text in texts])


def _example(rng: np.random.Generator) -> bytes:
    example = tf.train.Example()
    features = example.features.feature
    features["age"].float_list.value.append(rng.uniform(10, 80))
    features["country"].bytes_list.value.append(f"country{rng.integers(220)}".encode())
    features["history"].int64_list.value.extend(rng.integers(10**9, size=rng.integers(20)))
    features["item"].int64_list.value.append(rng.integers(10**9))
    features["tags"].bytes_list.value.extend(map(str.encode, rng.choice(_WORDS, rng.integers(6))))
    # It comes last, so that the record does not end in a zero byte, which NumPy would drop.
    features["user"].bytes_list.value.append(f"user{rng.integers(10**6)}".encode())
    return bytes(example.SerializeToString(deterministic=True))


def _example_cases(names: list[str]) -> list[Arrays]:
    rng = np.random.default_rng(1)
    return [{names[0]: np.array([_example(rng) for _ in range(batch)])} for batch in (1, 3, 64)]


def recommender(folder: Path) -> None:
    """Keras's preprocessing layers behind `tf.io.parse_example`."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    encoders = {
        "age": layers.Discretization([18.0, 25.0, 35.0, 50.0, 65.0]),
        "country": layers.StringLookup(vocabulary=_COUNTRIES, num_oov_indices=3),
        "item": layers.Hashing(10_000),
        "user": layers.Hashing(10_000),
    }
    tags, cross = layers.StringLookup(vocabulary=_WORDS), layers.HashedCrossing(10_000)
    tables = [layers.Embedding(10_000, 32, "random_normal") for _ in range(7)]
    dense = [layers.Dense(256, "relu"), layers.Dense(128, "relu"), layers.Dense(8)]
    network = keras.Sequential([keras.Input([7 * 32]), *dense])
    for table in tables:
        table.build()
    features = {
        "age": tf.io.FixedLenFeature([], tf.float32, 30.0),
        "country": tf.io.FixedLenFeature([], tf.string),
        "history": tf.io.VarLenFeature(tf.int64),
        "item": tf.io.FixedLenFeature([], tf.int64),
        "tags": tf.io.RaggedFeature(tf.string),
        "user": tf.io.FixedLenFeature([], tf.string),
    }

    def serve(examples: Any) -> Any:
        parsed = tf.io.parse_example(examples, features)
        ids = [encode(parsed[name]) for name, encode in encoders.items()]
        ids.append(cross((parsed["country"], parsed["item"])))
        vectors = [table(each) for table, each in zip(tables, ids, strict=False)]
        history = parsed["history"].with_values(parsed["history"].values % 10_000)
        vectors.append(tf.nn.safe_embedding_lookup_sparse(tables[5].embeddings.value, history))
        tagged = tf.ragged.map_flat_values(lambda flat: tables[6](tags(flat)), parsed["tags"])
        vectors.append(tf.reduce_sum(tagged, axis=1))
        return {"scores": network(tf.concat(vectors, 1))}

    parts = [*encoders.values(), tags, cross, *tables, network]
    export(folder, parts, serve, examples=(tf.string, [None]))
    graphs.record_saved_model(folder, _example_cases)


def wide_and_deep(folder: Path) -> None:
    """Feature columns in a TensorFlow 1 SavedModel with a vocabulary file, as Estimators wrote."""
    v1, columns = tf.compat.v1, tf.feature_column
    vocabulary = folder / "countries.txt"
    vocabulary.write_text("\n".join(_COUNTRIES) + "\n")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        ages = columns.bucketized_column(columns.numeric_column("age"), [18, 25, 35, 50, 65])
        country = columns.categorical_column_with_vocabulary_file(
            "country", str(vocabulary), num_oov_buckets=3
        )
        categories = [
            country,
            columns.categorical_column_with_vocabulary_list("tags", _WORDS),
            columns.categorical_column_with_hash_bucket("user", 10_000),
            columns.categorical_column_with_hash_bucket("history", 10_000, tf.int64),
            columns.crossed_column([ages, country], 5000),
        ]
        deep = [columns.embedding_column(each, 16) for each in categories]
        deep += [columns.indicator_column(country), ages]
        examples = v1.placeholder(tf.string, [None])
        parsed = v1.parse_example(examples, v1.feature_column.make_parse_example_spec(deep))
        hidden = v1.feature_column.input_layer(parsed, deep)
        for index, units in enumerate((128, 64, 8)):
            kernel = v1.get_variable(f"kernel{index}", [hidden.shape[1], units])
            hidden = tf.nn.relu(hidden) @ kernel
        scores = hidden + v1.feature_column.linear_model(parsed, categories, units=8)
        session.run(v1.global_variables_initializer())
        for weights in v1.trainable_variables("linear_model"):
            session.run(weights.assign(tf.random.normal(weights.shape, stddev=0.1)))
        ports = {"examples": examples}, {"scores": scores}
        v1.saved_model.simple_save(
            session, str(folder / "saved_model"), *ports, v1.tables_initializer()
        )
    vocabulary.unlink()
    graphs.record_saved_model(folder, _example_cases)


def _recurrent(library: Any, cell: str, folder: Path) -> None:
    """Two masked bidirectional layers, on padded rows of tokens."""
    library.utils.set_random_seed(0)
    layers = library.layers
    recurrent = partial(getattr(layers, cell), 128)
    model = library.Sequential(
        [
            library.Input([None], dtype="int32", name="tokens"),
            layers.Embedding(2000, 128, library.initializers.RandomNormal(0, 1), mask_zero=True),
            layers.Bidirectional(recurrent(return_sequences=True)),
            layers.Bidirectional(recurrent()),
            layers.Dense(8),
        ]
    )
    if library is keras:
        model.export(str(folder / "saved_model"), verbose=False)
    else:
        model.save(str(folder / "saved_model"))
    rng = np.random.default_rng(1)
    rows = [samples.tokens(rng, 2000, it)["input_ids"] for it in ([100], [1], [30, 4, 17])]
    graphs.record_saved_model(folder, lambda names: [{names[0]: each} for each in rows])


lstm = partial(_recurrent, keras, "LSTM")
gru = partial(_recurrent, keras, "GRU")
lstm_keras2 = partial(_recurrent, tf_keras, "LSTM")
gru_keras2 = partial(_recurrent, tf_keras, "GRU")


def detector(folder: Path) -> None:
    """Takes JPEG bytes, and ends in non-max suppression."""
    keras.utils.set_random_seed(0)
    side, anchors, classes = 320, 3, 5
    convolutions = [
        keras.layers.Conv2D(
            filters, 3, 2, "same", activation="relu", kernel_initializer="he_normal"
        )
        for filters in (16, 32, 64, 128)
    ]
    head = keras.layers.Conv2D(anchors * (4 + classes), 3, padding="same")
    network = keras.Sequential([keras.Input([side, side, 3]), *convolutions, head])
    grid = (np.indices((side // 16, side // 16, anchors))[:2].reshape(2, -1).T + 0.5) * 16 / side

    def decode(data: Any) -> Any:
        return tf.image.resize(tf.io.decode_jpeg(data, channels=3), [side, side]) / 127.5 - 1

    def serve(jpeg: Any) -> Any:
        images = tf.map_fn(decode, jpeg, fn_output_signature=tf.float32)
        raw = tf.reshape(network(images), [-1, len(grid), 4 + classes])
        centres, sizes = (
            grid.astype("float32") + raw[..., :2] * 0.02,
            0.1 * tf.exp(raw[..., 2:4] / 4),
        )
        boxes = tf.concat([centres - sizes, centres + sizes], -1)
        scores = tf.sigmoid(raw[..., 4:])
        found = tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 10, 20, 0.4, 0.5)
        best = tf.image.non_max_suppression(boxes[0], tf.reduce_max(scores[0], -1), 30, 0.3, 0.6)
        return {
            "boxes": found.nmsed_boxes,
            "scores": found.nmsed_scores,
            "classes": found.nmsed_classes,
            "first_boxes": tf.gather(boxes[0], best),
        }

    export(folder, [network], serve, jpeg=(tf.string, [None]))
    rng = np.random.default_rng(1)

    def photo(height: int, width: int) -> bytes:
        pixels = (samples.images(rng, 1, 640)[0, :height, :width] + 1) * 127.5
        return bytes(tf.io.encode_jpeg(pixels.astype(np.uint8), quality=85).numpy())

    batches = [[(480, 640)], [(101, 77)], [(320, 320), (600, 333)]]
    cases = [{"jpeg": np.array([photo(*size) for size in sizes])} for sizes in batches]
    graphs.record_saved_model(folder, lambda _: cases)
