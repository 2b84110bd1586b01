"""Lookup tables. A case is a function that makes a table of its own and uses it."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge

_OPS = tf.raw_ops
_KEYS: dict[Any, list[Any]] = {
    object: [b"", b"a", b"b\0", b"cat", "é".encode(), b"a key of more than sixteen bytes"],
    "int64": [0, 1, 4, 8, -3, 2**40],
    "int32": [0, 1, 4, 8, -3, 2**30],
}
_TYPES: list[Any] = [(object, "int64"), ("int64", object), ("int64", "float32"), ("int32", "int32")]


def _keys(d: Draw, shape: list[int], dtype: Any) -> Edge:
    keys = [d.pick(*_KEYS[dtype]) for _ in range(math.prod(shape))]
    return d.feed(np.array(keys, dtype).reshape(shape), shape)


def _attributes(d: Draw, keys: Edge, values: Edge) -> dict[str, Any]:
    types = {"key_dtype": tf.as_dtype(keys.value.dtype), "value_dtype": values.value.dtype}
    name = {} if d.name.startswith("Anonymous") else {"shared_name": str(d.random.random())}
    return types | name


@cases("HashTableV2 AnonymousHashTable")
def fixed(d: Draw) -> list[Edge]:
    key: Any
    key, value = d.pick(*_TYPES, (object, object), (object, "bool"), ("int64", "float64"))
    distinct = np.array(d.random.sample(_KEYS[key], d.between(1, 5)), key)
    keys = _keys(d, [4], key) if d.rarely() else d.operand(distinct)
    values = d.tensor(d.like(keys.value.shape), value)
    attributes, times = _attributes(d, keys, values), 0 if d.rarely() else d.pick(1, 1, 2)
    fill = d.pick(_OPS.InitializeTableV2, _OPS.LookupTableImportV2)

    def look_up(keys: Any, values: Any, wanted: Any, default: Any) -> Any:
        table = getattr(_OPS, d.name)(**attributes)
        for _ in range(times):
            fill(table_handle=table, keys=keys, values=values)
        found = _OPS.LookupTableFindV2(table_handle=table, keys=wanted, default_value=default)
        return found, _OPS.LookupTableSizeV2(table_handle=table)

    return d.call(look_up, keys, values, _keys(d, d.shape(), key), d.tensor([], value))


@cases("MutableHashTableV2 MutableHashTableOfTensorsV2 MutableDenseHashTableV2")
@cases("AnonymousMutableHashTable AnonymousMutableHashTableOfTensors")
@cases("AnonymousMutableDenseHashTable")
def mutable(d: Draw) -> list[Edge]:
    is_dense, has_vectors = "Dense" in d.name, "Tensors" in d.name
    key, value = d.pick(*_TYPES[:1], *_TYPES[2:], *_TYPES[1:2] * (not is_dense))
    key_shape = [2] if is_dense and d.flag() else []
    value_shape = [d.between(1, 3)] if has_vectors or (is_dense and d.flag()) else []
    count, wanted = d.between(0, 6), [d.between(1, 4)] if is_dense else d.shape(0, 2)
    keys, values = _keys(d, [count, *key_shape], key), d.tensor([count, *value_shape], value)
    attributes = _attributes(d, keys, values)
    if is_dense or has_vectors:
        attributes["value_shape"] = value_shape
    if is_dense:
        del attributes["key_dtype"]
        markers = [b"<empty>", b"<gone>"] if key is object else [8 if d.rarely() else -1, -2]
        empty, deleted = (np.full(key_shape, marker, key) for marker in markers)
        attributes |= {"empty_key": empty, "deleted_key": deleted, "initial_num_buckets": 4}
    default = d.tensor(value_shape if is_dense or d.flag() else wanted + value_shape, value)

    def change(keys: Any, values: Any, removed: Any, wanted: Any, default: Any) -> Any:
        table = getattr(_OPS, d.name)(**attributes)
        _OPS.LookupTableInsertV2(table_handle=table, keys=keys, values=values)
        _OPS.LookupTableRemoveV2(table_handle=table, keys=removed)
        _OPS.LookupTableInsertV2(table_handle=table, keys=keys[:1], values=values[-1:])
        saved = _OPS.LookupTableExportV2(table_handle=table, Tkeys=keys.dtype, Tvalues=values.dtype)
        # In TensorFlow, a dense table's export changes with the table.
        _OPS.LookupTableRemoveV2(table_handle=table, keys=keys[:0] if is_dense else keys)
        _OPS.LookupTableImportV2(table_handle=table, keys=saved.keys, values=saved.values)
        found = _OPS.LookupTableFindV2(table_handle=table, keys=wanted, default_value=default)
        # Only a dense table's order is fixed.
        return [found, _OPS.LookupTableSizeV2(table_handle=table), *(saved if is_dense else [])]

    removed = _keys(d, [2, *key_shape], key)
    return d.call(change, keys, values, removed, _keys(d, wanted + key_shape, key), default)
