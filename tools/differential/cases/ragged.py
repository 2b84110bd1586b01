"""Ragged tensors, optional values and tensor maps."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.cases.sparse import ANY, longs, splits
from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _levels(d: Draw, depth: int) -> tuple[list[list[int]], int]:
    """The splits of each ragged axis, and the number of values."""
    levels, rows = [], d.sizes(1)[0]
    for _ in range(depth):
        levels.append(splits(d, rows))
        rows = levels[-1][-1]
    return levels, rows


def _ragged(d: Draw, depth: int, dtype: Any, index: str) -> tuple[list[Edge], Edge]:
    levels, count = _levels(d, depth)
    inner = [d.between(1, 2) for _ in range(d.pick(0, 0, 1, 2))]
    return [d.operand(np.array(cuts, index)) for cuts in levels], d.tensor([count, *inner], dtype)


@cases("RaggedTensorToTensor")
def to_tensor(d: Draw) -> list[Edge]:
    (levels, count), index = _levels(d, d.between(1, 3)), d.index_type()
    inner, dtype = [d.between(1, 2) for _ in range(d.pick(0, 0, 1, 2))], d.dtype(among=ANY)
    kinds, partitions = [], []
    for cuts in levels:
        if d.flag():
            kinds.append("ROW_SPLITS")
            partitions.append(np.array(cuts, index))
            continue
        if not kinds:
            kinds.append("FIRST_DIM_SIZE")
            partitions.append(np.array(len(cuts) - 1, index))
        kinds.append("VALUE_ROWIDS")
        partitions.append(np.repeat(np.arange(len(cuts) - 1, dtype=index), np.diff(cuts)))
    outer = [d.pick(-1, d.between(0, 4)) for _ in range(len(levels) + 1)]
    shape = d.pick(-1, [*outer, *(d.pick(-1, size) for size in d.like(inner))])
    return d.run(
        d.operand(np.array(shape, d.index_type())),
        d.tensor([count, *inner], dtype),
        d.tensor(d.pick([], d.like([d.pick(1, size) for size in inner])), dtype),
        [d.operand(partition) for partition in partitions],
        row_partition_types=kinds,
    )


@cases("RaggedTensorToSparse")
def to_sparse(d: Draw) -> list[Edge]:
    return d.run(*_ragged(d, d.between(1, 3), d.dtype(among=ANY), d.index_type()))


@cases("RaggedGather")
def gather(d: Draw) -> list[Edge]:
    levels, values = _ragged(d, d.between(1, 3), d.dtype("Tvalues", ANY), d.index_type())
    indices = d.indices(d.shape(1, 3), len(levels[0].value) - 1)
    rank = indices.ndim + len(levels) - 1
    return d.run(levels, values, d.operand(indices), OUTPUT_RAGGED_RANK=rank)


@cases("RaggedRange")
def range_(d: Draw) -> list[Edge]:
    rows, dtype = d.sizes(1), d.dtype()
    values = [d.values(d.pick([], d.like(rows)), dtype) for _ in range(3)]
    values[2][values[2] == 0] = not d.rarely()
    return d.run(*map(d.operand, values), Tsplits=tf.as_dtype(d.index_type()))


@cases("RaggedFillEmptyRows")
def fill_empty_rows(d: Draw) -> list[Edge]:
    rows, count, dtype = d.between(1, 5), d.between(0, 6), d.dtype(among=ANY)
    ids = longs(d, d.indices([count], rows))
    return d.run(ids, d.tensor([count], dtype), longs(d, rows), d.tensor([], dtype))


@cases("RaggedTensorFromVariant")
def through_variant(d: Draw) -> list[Edge]:
    depth, is_batched, index = d.between(0, 2), d.flag(), tf.as_dtype(d.index_type())
    levels, values = _ragged(d, depth, d.dtype("Tvalues", ANY), index.name)
    held = d.op("RaggedTensorToVariant", levels, values, batched_input=is_batched, Tsplits=index)
    rank = depth
    if is_batched and depth and d.flag():
        held, rank = d.op("Reshape", *held, d.ints([1, len(held[0].value)])), rank + 1
    return d.run(
        *held,
        input_ragged_rank=d.pick(-1, max(depth - is_batched, 0)),
        output_ragged_rank=rank,
        Tvalues=tf.int16 if d.rarely() else values.tensor().dtype,
        Tsplits=index,
    )


@cases("OptionalGetValue")
def optional(d: Draw) -> list[Edge]:
    if d.between(0, 2) == 0:
        held = d.op("OptionalNone")
        if d.between(0, 3) == 0:
            return d.run(*held, output_types=[tf.int32], output_shapes=[tf.TensorShape([])])
        return d.op("OptionalHasValue", *held)
    parts = [
        d.tensor(d.shape(), d.pick("float32", "int64", object)) for _ in range(d.between(1, 3))
    ]
    held = d.op("OptionalFromValue", parts)
    types = [part.tensor().dtype for part in parts]
    shapes = [tf.TensorShape(d.pick(None, d.like(part.value.shape))) for part in parts]
    return [
        *d.run(*held, output_types=types, output_shapes=shapes),
        *d.op("OptionalHasValue", *held),
    ]


@cases("TensorMapLookup")
def tensor_map(d: Draw) -> list[Edge]:
    dtype, held = d.pick("int64", object), d.op("EmptyTensorMap")
    keys = [d.tensor([], dtype) for _ in range(4)]
    for key in [*keys[:3], keys[0]]:
        held = d.op("TensorMapInsert", *held, key, d.tensor(d.shape(), "float32"))
    results = d.run(*held, keys[3 * d.rarely()], value_dtype=tf.float32)
    held = d.op("TensorMapErase", *held, keys[1], value_dtype=tf.float32)
    results += [*d.op("TensorMapSize", *held), *d.op("TensorMapHasKey", *held, keys[3])]
    # TensorFlow stacks keys in no fixed order, so this map has one.
    single = d.op("TensorMapInsert", *d.op("EmptyTensorMap"), keys[0], keys[1])
    return [*results, *d.op("TensorMapStackKeys", *single, key_dtype=tf.as_dtype(dtype))]


@cases("CompositeTensorVariantToComponents")
def composite(d: Draw) -> list[Edge]:
    parts = [
        d.tensor(d.shape(), d.pick("float32", "int64", object)) for _ in range(d.between(1, 3))
    ]
    held = d.op("CompositeTensorVariantFromComponents", parts, metadata=b"")
    types = [tf.int16 if d.rarely() else part.tensor().dtype for part in parts]
    return d.run(*held, metadata=b"", Tcomponents=types)
