"""Sparse tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import TYPES, Draw, cases
from tools.differential.graph import Array, Edge

ANY = [*TYPES, "string"]


def positions(d: Draw, shape: Sequence[int], shuffled: bool = False) -> Array:
    """Distinct indices inside `shape`, in order unless they are `shuffled`."""
    chance = d.pick(0.2, 0.5, 0.8)
    found = [at for at in itertools.product(*map(range, shape)) if d.random.random() < chance]
    if shuffled:
        d.random.shuffle(found)
    return np.array(found, "int64").reshape(len(found), len(shape))


def sparse(
    d: Draw, shape: Sequence[int], dtype: Any, shuffled: bool = False, outside: bool = False
) -> list[Edge]:
    """Indices, values and a shape. With `outside`, an index is now and then out of range."""
    indices = positions(d, shape, shuffled)
    if outside and indices.size and d.rarely():
        indices[-1, 0] = shape[0]
    return [d.operand(indices), d.tensor([len(indices)], dtype), longs(d, shape)]


def longs(d: Draw, values: Any) -> Edge:
    return d.operand(np.array(values, "int64"))


def splits(d: Draw, rows: int) -> list[int]:
    return [0, *itertools.accumulate(d.between(0, 3) for _ in range(rows))]


def _filled_shape(d: Draw, least_rank: int = 1, most_rank: int = 3) -> list[int]:
    return [d.between(1, 4) for _ in range(d.between(least_rank, most_rank))]


@cases("SparseToDense")
def to_dense(d: Draw) -> list[Edge]:
    shape, dtype, index = d.shape(1), d.dtype(among=ANY), d.index_type()
    validates = d.flag()
    indices = positions(d, shape, d.rarely() or not validates).astype(index)
    if len(indices) and d.rarely():
        indices = np.concatenate([indices, indices[-1:] + d.pick(0, 4)])
    values = d.tensor(d.pick([], [len(indices)], d.like([len(indices)])), dtype)
    given = d.operand(indices[:, 0] if len(shape) == 1 and d.flag() else indices)
    sizes = d.operand(np.array(shape, index))
    return d.run(given, sizes, values, d.tensor([], dtype), validate_indices=validates)


@cases("SparseFillEmptyRows")
def fill_empty_rows(d: Draw) -> list[Edge]:
    dtype = d.dtype(among=ANY)
    return d.run(*sparse(d, d.shape(1), dtype, d.flag(), outside=True), d.tensor([], dtype))


@cases("SparseReorder")
def reorder(d: Draw) -> list[Edge]:
    return d.run(*sparse(d, d.shape(1), d.dtype(among=ANY), shuffled=True))


@cases("SparseReshape")
def reshape(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    new = d.pick(
        [int(np.prod(shape))], shape[::-1], [1, *shape], [shape[0], int(np.prod(shape[1:]))]
    )
    if d.flag():
        new[d.between(0, len(new) - 1)] = -1
    return d.run(d.operand(positions(d, shape, d.flag())), longs(d, shape), longs(d, d.nudge(new)))


@cases("SparseConcat")
def concat(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(1), d.dtype(among=ANY)
    axis, parts = d.axis(len(shape)), []
    for _ in range(d.between(2, 3)):
        shape[axis % len(shape)] = d.between(0, 3)
        parts.append(sparse(d, d.like(shape), dtype, d.flag()))
    return d.run(*map(list, zip(*parts, strict=True)), concat_dim=axis)


@cases("SparseSlice")
def slice_(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    start, size = [d.between(0, size) for size in shape], [d.between(0, 4) for _ in shape]
    operands = sparse(d, shape, d.dtype(among=ANY), d.flag())
    return d.run(*operands, longs(d, start), longs(d, size))


@cases("SparseSplit")
def split(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    count = d.between(1, shape[axis % len(shape)] + d.rarely())
    return d.run(longs(d, axis), *sparse(d, shape, d.dtype(among=ANY), d.flag()), num_split=count)


@cases("SparseAdd SparseSparseMaximum SparseSparseMinimum")
def merge(d: Draw) -> list[Edge]:
    shape, dtype = _filled_shape(d), d.dtype()
    operands = [*sparse(d, shape, dtype), *sparse(d, d.like(shape), dtype)]
    if d.name == "SparseAdd":
        operands.append(d.operand(np.array(d.pick(0, 0, 1, 2), np.zeros(1, dtype).real.dtype)))
    return d.run(*operands)


@cases("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv")
def with_dense(d: Draw) -> list[Edge]:
    shape, dtype = _filled_shape(d), d.dtype()
    dense = d.values(d.broadcastable(shape), dtype)
    dense[dense == 0] = 2
    return d.run(*sparse(d, shape, dtype, d.flag(), outside=True), d.operand(dense))


@cases("SparseTensorDenseAdd")
def dense_add(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(1), d.dtype()
    return d.run(*sparse(d, shape, dtype, d.flag(), outside=True), d.tensor(d.like(shape), dtype))


@cases("SparseTensorDenseMatMul")
def dense_product(d: Draw) -> list[Edge]:
    (rows, depth, columns), dtype = d.sizes(3), d.dtype()
    adjoint_a, adjoint_b = d.flag(), d.flag()
    a = sparse(d, [rows, depth][:: -1 if adjoint_a else 1], dtype, d.flag(), outside=True)
    b = d.tensor(d.like([depth, columns])[:: -1 if adjoint_b else 1], dtype)
    return d.run(*a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


@cases("SparseMatMul")
def mostly_zero_product(d: Draw) -> list[Edge]:
    (rows, depth, columns), flips = d.sizes(3), [d.flag(), d.flag()]
    a = d.tensor([rows, depth][:: -1 if flips[0] else 1], d.dtype("Ta"))
    b = d.tensor(d.like([depth, columns])[:: -1 if flips[1] else 1], d.dtype("Tb"))
    return d.run(a, b, transpose_a=flips[0], transpose_b=flips[1], a_is_sparse=d.flag())


@cases("SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse")
def reduce(d: Draw) -> list[Edge]:
    shape = _filled_shape(d)
    axes = [d.axis(len(shape)) for _ in range(d.between(0, 2))]
    operands = sparse(d, shape, d.dtype(), d.flag())
    return d.run(*operands, d.operand(np.array(axes, "int32")), keep_dims=d.flag())


@cases("SparseSoftmax")
def softmax(d: Draw) -> list[Edge]:
    return d.run(*sparse(d, _filled_shape(d, 2 - d.rarely()), d.dtype(), d.flag()))


@cases("SparseBincount RaggedBincount")
@cases("DenseCountSparseOutput SparseCountSparseOutput RaggedCountSparseOutput")
def count(d: Draw) -> list[Edge]:
    index, shape = d.index_type(), _filled_shape(d, 1, 2)
    before, after = [], []
    if d.name.startswith("Sparse"):
        indices = positions(d, shape)
        before, after, shape = [d.operand(indices)], [longs(d, shape)], [len(indices)]
    elif d.name.startswith("Ragged"):
        cuts = splits(d, shape[0])
        before, shape = [longs(d, cuts)], [cuts[-1]]
    bins = d.indices(shape, 5).astype(index)
    # TensorFlow counts a negative value of a sparse matrix in some other bin.
    values = d.operand(abs(bins) if d.name == "SparseBincount" else bins)
    is_binary, operands = d.flag(), [*before, values, *after]
    if "Bincount" in d.name:
        weights = d.tensor(d.pick([0], shape), d.dtype(among=["int32", "int64", "float32"]))
        size = d.operand(np.array(d.between(0, 6), index))
        return d.run(*operands, size, weights, binary_output=is_binary)
    weights = d.tensor(d.pick([0], shape), d.pick("int32", "int64", "float32", "float64"))
    limits = {"minlength": d.pick(-1, 2, 8), "maxlength": d.pick(-1, -1, 0, 3, 9)}
    return d.run(*operands, weights, binary_output=is_binary, **limits)


@cases("SparseCross SparseCrossV2 SparseCrossHashed RaggedCross")
def cross(d: Draw) -> list[Edge]:
    rows, is_strong = d.between(1, 3), d.flag()
    kinds = [d.pick(*"RSD"[d.name != "RaggedCross" :]) for _ in range(d.between(1, 3))]
    # TensorFlow reads through a wild pointer when it salts dense integers.
    is_wild = d.name == "SparseCrossHashed" and is_strong
    dense = [
        d.tensor([rows, d.between(0, 2)], object if is_wild else d.pick(object, "int64"))
        for kind in kinds
        if kind == "D"
    ]
    shapes = [[*d.like([rows]), 3] for kind in kinds if kind == "S"]
    parts = [sparse(d, shape, d.pick(object, "int64")) for shape in shapes]
    operands = [*([part[at] for part in parts] for at in range(3)), dense]
    if d.name == "SparseCrossV2":
        return d.run(*operands, d.strings(d.pick("_X_", "", "+")))
    buckets = d.pick(0, 7, 1000)
    if d.name == "SparseCrossHashed":
        salt = longs(d, [d.between(-9, 9), 956888297470])
        return d.run(*operands, longs(d, buckets), d.operand(np.array(is_strong)), salt)
    is_hashed = d.flag()
    hashing = {"hashed_output": is_hashed, "num_buckets": buckets, "hash_key": 0xDECAFCAFFE}
    dtype = tf.int64 if is_hashed else tf.string
    if d.name == "SparseCross":
        return d.run(*operands, out_type=dtype, internal_type=d.pick(dtype, tf.string), **hashing)
    index, cuts = d.index_type(), [splits(d, rows) for kind in kinds if kind == "R"]
    return d.run(
        [d.tensor([each[-1]], d.pick(object, "int64")) for each in cuts],
        [d.operand(np.array(each, index)) for each in cuts],
        *operands,
        input_order="".join(kinds),
        out_values_type=dtype,
        out_row_splits_type=tf.as_dtype(index),
        **hashing,
    )


@cases("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation SetSize")
def sets(d: Draw) -> list[Edge]:
    groups, dtype = _filled_shape(d, 1 - d.rarely(), 2), d.dtype(among=ANY)

    def side(is_dense: bool) -> list[Edge]:
        shape = [*d.like(groups), d.between(1, 4)]
        return [d.tensor(shape, dtype)] if is_dense else sparse(d, shape, dtype, d.rarely())

    if d.name == "SetSize":
        return d.run(*side(is_dense=False))
    operands = [*side(d.name.startswith("Dense")), *side("ToDense" in d.name)]
    return d.run(*operands, set_operation=d.pick("a-b", "b-a", "intersection", "union"))


@cases("EditDistance")
def edit_distance(d: Draw) -> list[Edge]:
    groups, dtype = _filled_shape(d, 1, 2), d.dtype(among=ANY)
    sides = [sparse(d, [*groups, d.between(1, 5)], dtype) for _ in range(2)]
    return d.run(*sides[0], *sides[1], normalize=d.flag())


@cases("SerializeSparse SerializeManySparse")
def serialize(d: Draw) -> list[Edge]:
    return d.run(*sparse(d, _filled_shape(d), d.dtype(among=ANY), d.rarely()), out_type=tf.string)


@cases("DeserializeSparse DeserializeManySparse")
def deserialize(d: Draw) -> list[Edge]:
    dtype, rank = d.pick("float32", "int64", object), d.between(1, 2)
    asked = tf.int16 if d.rarely() else tf.as_dtype(dtype)
    if d.flag():
        held = d.pick(tf.string, tf.variant) if d.name == "DeserializeSparse" else tf.string
        writer = d.pick("SerializeSparse", "SerializeManySparse")
        written = d.op(writer, *sparse(d, _filled_shape(d, 2), dtype), out_type=held)
        return d.run(*written, dtype=asked)
    each = [sparse(d, d.sizes(rank), dtype) for _ in range(4)]
    stacked = d.op("Pack", [d.op("SerializeSparse", *one, out_type=tf.string)[0] for one in each])
    return d.run(*d.op("Reshape", *stacked, d.ints(d.pick([4, 3], [2, 2, 3]))), dtype=asked)


@cases("TakeManySparseFromTensorsMap")
def tensors_map(d: Draw) -> list[Edge]:
    dtype, name = d.pick("float32", "int64", object), d.prefix
    operands = sparse(d, _filled_shape(d, 2), dtype)
    if d.flag():
        handles = d.op("AddManySparseToTensorsMap", *operands, shared_name=name)
    else:
        handles = d.op("Pack", d.op("AddSparseToTensorsMap", *operands, shared_name=name))
    return d.run(*handles, dtype=tf.as_dtype(dtype), shared_name=name)
