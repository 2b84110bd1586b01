"""Examples, CSV, raw bytes and serialized tensors."""

import gzip
import math
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import TYPES, Draw, cases
from tools.differential.graph import Edge, to_array

_FEATURE_TYPES = [tf.float32, tf.int64, tf.string]


class Wanted:
    """The sparse, dense and ragged features that an op asks for."""

    def __init__(self, d: Draw, prefix: str, ragged: bool, padded: bool = False) -> None:
        def types(most: int) -> list[Any]:
            return [d.pick(*_FEATURE_TYPES) for _ in range(d.between(0, most))]

        self.d = d
        self.types = [types(2), [d.pick(*_FEATURE_TYPES), *types(2)], types(2 * ragged)]
        self.keys = [
            [f"{prefix}{kind}{at}" for at in range(len(group))]
            for kind, group in zip("sdr", self.types, strict=True)
        ]
        self.splits = [d.pick(tf.int32, tf.int64) for _ in self.types[2]]
        self.steps = [[d.between(1, 2) for _ in range(d.between(0, 2))] for _ in self.types[1]]
        self.is_list = [padded and d.between(0, 2) == 0 for _ in self.steps]

    def shapes(self) -> list[Any]:
        pairs = zip(self.is_list, self.steps, strict=True)
        return [tf.TensorShape([None] * is_list + step) for is_list, step in pairs]

    def defaults(self) -> list[Edge]:
        d, found = self.d, []
        for dtype, step, is_list in zip(self.types[1], self.steps, self.is_list, strict=True):
            shape = [] if is_list else [0] if d.rarely() else step
            found.append(d.constant(d.values(shape, dtype.as_numpy_dtype)))
        return found

    def key_vectors(self) -> list[Edge]:
        return [self.d.constant(keys, object) for keys in self.keys]

    def key_lists(self) -> list[list[Edge]]:
        return [[self.d.constant(key) for key in keys] for keys in self.keys[:2]]

    def each(self) -> list[tuple[str, Any, int | None, bool]]:
        """The key, type and step size of each feature, and whether it can have many steps."""
        sizes = [math.prod(step) for step in self.steps]
        dense = zip(self.keys[1], self.types[1], sizes, self.is_list, strict=True)
        others = zip(self.keys[0] + self.keys[2], self.types[0] + self.types[2], strict=True)
        unwanted = ("other", tf.int64, None, True)
        return [*dense, *((key, dtype, None, True) for key, dtype in others), unwanted]

    def features(self) -> Any:
        d, found = self.d, {}
        for key, dtype, size, is_list in self.each():
            if d.between(0, 4):
                found[key] = _feature(d, dtype, (size or 1) * (d.between(0, 3) if is_list else 1))
        return tf.train.Features(feature=found)

    def lists(self) -> Any:
        d, found = self.d, {}
        for key, dtype, size, _ in self.each():
            steps = [_feature(d, dtype, size or d.between(0, 3)) for _ in range(d.between(0, 3))]
            if not d.rarely():
                found[key] = tf.train.FeatureList(feature=steps)
        return tf.train.FeatureLists(feature_list=found)


def _feature(d: Draw, dtype: Any, count: int) -> Any:
    if d.rarely() and d.between(0, 3) == 0:
        dtype, count = d.pick((None, 0), (d.pick(*_FEATURE_TYPES), count), (dtype, count + 1))
    if dtype is None:
        return tf.train.Feature()
    field = {tf.float32: "float_list", tf.int64: "int64_list", tf.string: "bytes_list"}[dtype]
    values = d.values([count], dtype.as_numpy_dtype, edges=True).tolist()
    return tf.train.Feature(**{field: {"value": values}})


def _batch(d: Draw, shape: list[int], make: Any) -> Edge:
    def record() -> bytes:
        data: bytes = make().SerializeToString(deterministic=True)
        if d.rarely():  # Joined messages are one message, in which the last feature counts.
            data += make().SerializeToString(deterministic=True)
        return data[:-1] if d.rarely() and d.flag() else data

    return d.operand(to_array([record() for _ in range(math.prod(shape))], object).reshape(shape))


@cases("ParseExample ParseExampleV2 ParseSingleExample")
def parse_example(d: Draw) -> list[Edge]:
    wanted = Wanted(d, "", ragged=d.name == "ParseExampleV2", padded=True)
    shape = {"ParseExample": d.sizes(1), "ParseSingleExample": []}.get(d.name, d.shape(0, 1))
    batch = _batch(d, shape, lambda: tf.train.Example(features=wanted.features()))
    names, count = d.constant([], object), len(wanted.keys[0])
    shared = {"sparse_types": wanted.types[0], "dense_shapes": wanted.shapes()}
    if d.name == "ParseExample":
        return d.run(batch, names, *wanted.key_lists(), wanted.defaults(), **shared)
    if d.name == "ParseSingleExample":
        keys = {"sparse_keys": wanted.keys[0], "dense_keys": wanted.keys[1]}
        return d.run(batch, wanted.defaults(), num_sparse=count, **keys, **shared)
    ragged = {"ragged_value_types": wanted.types[2], "ragged_split_types": wanted.splits}
    operands = [batch, names, *wanted.key_vectors()]
    return d.run(*operands, wanted.defaults(), num_sparse=count, **ragged, **shared)


@cases("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample")
def parse_sequence_example(d: Draw) -> list[Edge]:
    is_new = d.name.endswith("V2")
    context, lists = Wanted(d, "c", is_new), Wanted(d, "l", is_new)
    shape = d.shape(0, 1) if is_new else [] if "Single" in d.name else d.sizes(1)
    batch = _batch(
        d,
        shape,
        lambda: tf.train.SequenceExample(context=context.features(), feature_lists=lists.lists()),
    )
    optional = [key for key in lists.keys[1] if d.flag()]
    names = d.constant([], object)
    attributes: dict[str, Any] = {
        "context_sparse_types": context.types[0],
        "context_dense_shapes": context.shapes(),
        "feature_list_sparse_types": lists.types[0],
        "feature_list_dense_types": lists.types[1],
        "feature_list_dense_shapes": lists.shapes(),
    }
    if "Single" in d.name:
        keys = [*context.key_lists(), *lists.key_lists()]
        missing = d.constant(optional, object)
        return d.run(batch, missing, *keys, context.defaults(), d.constant(""), **attributes)
    attributes["Ncontext_sparse"] = len(context.keys[0])
    attributes["Nfeature_list_sparse"] = len(lists.keys[0])
    attributes["Nfeature_list_dense"] = len(lists.keys[1])
    for part, wanted in (("context", context), ("feature_list", lists)):
        if is_new:
            attributes[f"{part}_ragged_value_types"] = wanted.types[2]
            attributes[f"{part}_ragged_split_types"] = wanted.splits
        else:
            attributes[f"{part}_sparse_keys"], attributes[f"{part}_dense_keys"], _ = wanted.keys
    if is_new:
        flags = d.constant([key in optional for key in lists.keys[1]], bool)
        vectors = [*context.key_vectors(), *lists.key_vectors()]
        results = d.run(batch, names, *vectors, flags, context.defaults(), **attributes)
        if shape:
            return results
        # For one example, TensorFlow leaves the splits of the batch uninitialised.
        start = 3 * len(context.keys[0]) + len(context.keys[1]) + len(context.splits)
        ragged = len(lists.splits)
        del results[len(results) - 2 * ragged : len(results) - ragged]
        del results[start : start + len(context.splits)]
        return results
    attributes["Ncontext_dense"] = len(context.keys[1])
    attributes["feature_list_dense_missing_assumed_empty"] = optional
    return d.run(batch, names, context.defaults(), **attributes)


@cases("DecodeCSV")
def decode_csv(d: Draw) -> list[Edge]:
    types = [d.pick("float32", "float64", "int32", "int64", "O") for _ in range(d.between(1, 4))]
    separator, shape = d.pick(",", ",", ";", "\t"), d.shape(0, 2)
    usual = {
        "f": ["1.5", "-2e3", " 7 ", "inf", "nan", ".5", "+1", "0x1p3", '"3"'],
        "i": ["1", "-20", " 7 ", "+1", '"3"', "007"],
        "O": ["a", "b c", f'"x{separator}y"', '"say ""hi"""', '""', "é", '"a\nb"'],
    }

    def field(dtype: str) -> str:
        if d.rarely() and d.between(0, 3) == 0:
            return d.pick('a"b', '"a', '"a"b', "1.5", "1e", "\n", "3000000000", "-", separator, '"')
        return d.pick("", "NA", *usual[dtype[0]])

    lines = [separator.join(map(field, types)) for _ in range(math.prod(shape))]
    columns = [at for at in range(len(types)) if d.flag()] if d.flag() else []
    chosen = [types[at] for at in columns] or types
    defaults = [d.tensor([0] if d.rarely() else d.pick([], [1]), np.dtype(t)) for t in chosen]
    return d.run(
        d.operand(to_array(lines, object).reshape(shape)),
        defaults,
        field_delim=separator,
        use_quote_delim=not d.rarely(),
        na_value="" if d.rarely() else "NA",
        select_cols=columns,
    )


@cases("DecodeRaw DecodePaddedRaw")
def decode_raw(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype("out_type", [name for name in TYPES if name != "bool"]), d.shape(0, 2)
    count, is_little, is_padded = d.between(0, 3), d.flag(), d.name == "DecodePaddedRaw"

    def text() -> bytes:
        values = d.values([d.between(0, 4) if is_padded else count], dtype)
        data = (values if is_little else values.byteswap()).tobytes()
        return data[:-1] if d.rarely() and d.flag() else data

    strings = d.operand(to_array([text() for _ in range(math.prod(shape))], object).reshape(shape))
    length = d.nudge([(count + 1) * np.dtype(dtype).itemsize])[0]
    operands = [strings, d.operand(np.array(length, "int32"))] if is_padded else [strings]
    return d.run(*operands, out_type=dtype, little_endian=is_little)


@cases("DecodeCompressed")
def decode_compressed(d: Draw) -> list[Edge]:
    kind, shape = d.pick("", "ZLIB", "GZIP"), d.shape(0, 2)

    def text() -> bytes:
        data = d.string(edges=True) * d.between(0, 20)
        if kind and d.rarely() and d.flag():
            return d.pick(b"", b"not compressed")
        return {"ZLIB": zlib.compress(data), "GZIP": gzip.compress(data, mtime=0)}.get(kind, data)

    strings = to_array([text() for _ in range(math.prod(shape))], object).reshape(shape)
    return d.run(d.operand(strings), compression_type=kind)


@cases("SerializeTensor")
def serialize_tensor(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), d.dtype(among=[*TYPES, "string"])))


@cases("ParseTensor")
def parse_tensor(d: Draw) -> list[Edge]:
    dtype = tf.as_dtype(d.pick(*TYPES, "string"))
    value = tf.constant(d.values(d.shape(), dtype.as_numpy_dtype), dtype)
    written = tf.make_tensor_proto(value.numpy(), dtype).SerializeToString()
    data = d.pick(written, tf.io.serialize_tensor(value).numpy())
    data = data[:-1] if d.rarely() else data
    return d.run(d.strings(data), out_type=tf.int16 if d.rarely() else dtype)
