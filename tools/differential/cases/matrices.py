"""Sparse matrices in variants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.cases.sparse import longs, positions, sparse
from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _dtype(d: Draw) -> Any:
    return tf.as_dtype(d.pick("float32", "float64", "complex64", "complex128"))


def _batch(d: Draw) -> list[int]:
    return d.pick([], [d.between(1, 3)])


def _matrix(d: Draw, shape: Sequence[int], dtype: Any) -> Edge:
    if d.flag():
        return d.op("SparseTensorToCSRSparseMatrix", *sparse(d, shape, dtype.as_numpy_dtype))[0]
    dense = d.tensor(shape, dtype.as_numpy_dtype)
    return d.op("DenseToCSRSparseMatrix", dense, d.operand(positions(d, shape)))[0]


@cases("CSRSparseMatrixToDense CSRSparseMatrixToSparseTensor CSRSparseMatrixComponents")
@cases("SparseMatrixNNZ SparseMatrixTranspose")
def take_apart(d: Draw) -> list[Edge]:
    dtype, batch = _dtype(d), _batch(d)
    matrix = _matrix(d, [*batch, d.between(1, 4), d.between(1, 4)], dtype)
    if d.name == "SparseMatrixNNZ":
        return d.run(matrix)
    if d.name == "SparseMatrixTranspose":
        turned = d.run(matrix, conjugate=d.flag(), type=dtype)
        return d.op("CSRSparseMatrixToSparseTensor", *turned, type=dtype)
    if d.name == "CSRSparseMatrixComponents":
        index = d.indices([], batch[0] if batch else 1).astype("int32")
        return d.run(matrix, d.operand(index), type=dtype)
    return d.run(matrix, type=_dtype(d) if d.rarely() else dtype)


@cases("SparseMatrixMatMul SparseMatrixSparseMatMul")
def product(d: Draw) -> list[Edge]:
    dtype, batch, (rows, depth, columns) = _dtype(d), _batch(d), [d.between(1, 4) for _ in "abc"]
    turns = {side: d.pick("", "transpose", "adjoint") for side in "ab"}
    flags = {f"{turn}_{side}": True for side, turn in turns.items() if turn}
    a = _matrix(d, [*batch, *[rows, depth][:: -1 if turns["a"] else 1]], dtype)
    shape = [*batch, *[depth + d.rarely(), columns][:: -1 if turns["b"] else 1]]
    if d.name == "SparseMatrixMatMul":
        b = d.tensor(shape, dtype.as_numpy_dtype)
        return d.run(a, b, transpose_output=d.flag(), conjugate_output=d.flag(), **flags)
    result = d.run(a, _matrix(d, shape, dtype), type=dtype, **flags)
    return d.op("CSRSparseMatrixToSparseTensor", *result, type=dtype)


@cases("SparseMatrixSparseCholesky SparseMatrixOrderingAMD")
def cholesky(d: Draw) -> list[Edge]:
    dtype, batch, size = _dtype(d), _batch(d), d.between(1, 5)
    shape = [*batch, size, size]
    lower = d.values(shape, dtype.as_numpy_dtype) * d.values(shape, "bool")
    lower = np.tril(lower, -1)
    diagonal = np.eye(size, dtype=lower.dtype) * (-1 if d.rarely() else 16)
    dense = lower + lower.conj().swapaxes(-1, -2) + diagonal
    matrix = d.op("DenseToCSRSparseMatrix", d.operand(dense), longs(d, np.argwhere(dense)))
    if d.name == "SparseMatrixOrderingAMD":
        # The order is not TensorFlow's, but it must be one of all the rows.
        return d.op("TopKV2", *d.run(*matrix), d.ints(size, "int32"), index_type=tf.int32)[:1]
    orders = [d.random.sample(range(size), size) for _ in range(batch[0] if batch else 1)]
    order = d.operand(np.array(orders, "int32").reshape([*batch, size]))
    return d.op("CSRSparseMatrixToSparseTensor", *d.run(*matrix, order, type=dtype), type=dtype)
