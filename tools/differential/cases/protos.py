"""Protocol buffers of any type, and examples in JSON."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2, json_format

from tools.differential.cases.parsing import Wanted
from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge, to_array

#: The tensor types that can hold each kind of field, and a default for it.
_KINDS = {
    "DOUBLE": (["float64"], "-1.5"),
    "FLOAT": (["float32", "float64"], "inf"),
    "INT64": (["int64"], "-7"),
    "UINT64": (["uint64"], "7"),
    "INT32": (["int32", "int64"], "-7"),
    "FIXED64": (["uint64"], "7"),
    "FIXED32": (["uint32", "uint64"], "7"),
    "BOOL": (["bool"], "true"),
    "STRING": (["string"], "a b"),
    "BYTES": (["string"], "\\001\\n\\\\"),
    "UINT32": (["uint32", "uint64"], "7"),
    "ENUM": (["int32"], "BLUE"),
    "SFIXED32": (["int32", "int64"], "-7"),
    "SFIXED64": (["int64"], "-7"),
    "SINT32": (["int32", "int64"], "-7"),
    "SINT64": (["int64"], "-7"),
}


def _schema(d: Draw) -> tuple[bytes, list[tuple[Any, list[str]]]]:
    """The source of a message type, and each of its fields with the types that can hold it."""
    files, is_new = descriptor_pb2.FileDescriptorSet(), d.flag()
    file = files.file.add(name="test.proto", package="test", syntax=f"proto{2 + is_new}")
    message = file.message_type.add(name="Outer").nested_type.add(name="Row")
    colour = file.enum_type.add(name="Colour")
    colour.value.add(name="RED", number=0 if is_new else 3)
    colour.value.add(name="BLUE", number=5)
    fields = []
    for number in d.random.sample(range(1, 40), d.between(1, 4)):
        kind, is_repeated = d.pick(*_KINDS), d.flag()
        field = message.field.add(name=f"f{number}", number=number, type=f"TYPE_{kind}")
        field.label = field.LABEL_REPEATED if is_repeated else field.LABEL_OPTIONAL
        if kind == "ENUM":
            field.type_name = ".test.Colour"
        if not is_repeated and not is_new and d.flag():
            field.default_value = _KINDS[kind][1]
        if is_repeated and _KINDS[kind][0] != ["string"] and d.flag():
            field.options.packed = d.flag()
        fields.append((field, _KINDS[kind][0]))
    return b"bytes://" + files.SerializeToString(), fields


@cases("EncodeProto DecodeProtoV2")
def messages(d: Draw) -> list[Edge]:
    (source, fields), batch = (
        _schema(d),
        [d.between(1, 3) for _ in range(d.between(1 - d.rarely(), 2))],
    )
    most = [3 if field.label == field.LABEL_REPEATED else 1 for field, _ in fields]
    sizes = [[d.between(0, count) for count in most] for _ in range(math.prod(batch))]
    values = []
    for (_, types), count in zip(fields, most, strict=True):
        narrow = d.values([*batch, count], tf.as_dtype(types[0]).as_numpy_dtype, edges=True)
        values.append(d.operand(narrow.astype(tf.as_dtype(d.pick(*types)).as_numpy_dtype)))
    names = [field.name for field, _ in fields]
    shared = {"message_type": "test.Outer.Row", "descriptor_source": source}
    counts = d.operand(np.array(sizes, "int32").reshape([*batch, len(fields)]))
    encoded = d.op("EncodeProto", counts, values, field_names=names, **shared)
    if d.name == "EncodeProto":
        return encoded
    if d.flag():  # Joined messages are one message.
        encoded = d.op("Add", *encoded, *encoded)
    # TensorFlow drops the sign of these when it widens them.
    wanted = [
        (field, own[:1] if field.type in (field.TYPE_INT32, field.TYPE_SFIXED32) else own)
        for field, own in d.random.sample(fields, d.between(1, len(fields)))
    ]
    return d.run(
        *encoded,
        field_names=[field.name for field, _ in wanted],
        output_types=[tf.int16 if d.rarely() else tf.as_dtype(d.pick(*own)) for _, own in wanted],
        **shared,
    )


@cases("DecodeJSONExample")
def json_example(d: Draw) -> list[Edge]:
    wanted, shape = Wanted(d, "", ragged=False), d.shape(0, 2)

    def text() -> str:
        example = tf.train.Example(features=wanted.features())
        written: str = json_format.MessageToJson(
            example, preserving_proto_field_name=d.flag(), indent=None, sort_keys=True
        )
        if d.rarely() and d.flag():
            return d.pick("{}", "[]", written[:-1], written.replace("value", "values"))
        return written

    texts = to_array([text() for _ in range(math.prod(shape))], object)
    return d.run(d.operand(texts.reshape(shape)))
