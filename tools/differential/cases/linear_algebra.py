"""Linear algebra. Vectors that are unique only up to a phase are compared through products."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


def _run(d: Draw, *inputs: Edge, **attributes: Any) -> list[Edge]:
    return d.run_as(d.name.removeprefix("Batch"), *inputs, **attributes)


def _dtype(d: Draw) -> str:
    return d.pick("float32", "float64", "complex64", "complex128")


def _noise(d: Draw, shape: list[int], dtype: str) -> Array:
    """Numbers with no ties, which would leave pivots and vectors open."""
    real, imaginary = np.random.default_rng(d.between(0, 2**31)).uniform(-1, 1, [2, *shape])
    return np.asarray(real + 1j * imaginary if "complex" in dtype else real, dtype)


def _spread(d: Draw, shape: list[int], dtype: str) -> Array:
    """Matrices that are well conditioned, with eigenvalues and singular values far apart."""
    rows, columns = shape[-2:]
    steps = np.eye(rows, columns) * (1 + np.arange(columns) * 0.6)
    return np.asarray(steps + _noise(d, shape, dtype) / 5, dtype)


def _square(d: Draw) -> list[int]:
    return d.like(d.shape(0, 2) + d.sizes(1, most=5) * 2)


def _product(d: Draw, vectors: Edge, values: Edge, others: Edge) -> list[Edge]:
    scaled = d.op("Mul", vectors, *d.op("ExpandDims", values, d.ints(-2)))[0]
    return d.op("BatchMatMulV2", scaled, others, adj_y=True)


@cases("Cholesky BatchCholesky")
def cholesky(d: Draw) -> list[Edge]:
    matrices = _spread(d, _square(d), _dtype(d))
    # TensorFlow marks a complex failure with zeros.
    fails = d.rarely() and matrices.dtype.kind == "f"
    return _run(d, d.operand(-matrices if fails else matrices))


@cases("MatrixDeterminant BatchMatrixDeterminant LogMatrixDeterminant")
def determinant(d: Draw) -> list[Edge]:
    matrices = _spread(d, _square(d), _dtype(d))[..., ::-1, :]
    return _run(d, d.operand(matrices * (not d.rarely())))


@cases("MatrixInverse BatchMatrixInverse")
def inverse(d: Draw) -> list[Edge]:
    matrices = _spread(d, _square(d), _dtype(d))[..., ::-1, :]
    return _run(d, d.operand(matrices * (not d.rarely())), adjoint=d.flag())


@cases("MatrixSolve BatchMatrixSolve")
def solve(d: Draw) -> list[Edge]:
    shape, dtype = _square(d), _dtype(d)
    rhs = d.tensor(d.like(shape[:-1]) + d.sizes(1), dtype)
    return _run(d, d.operand(_spread(d, shape, dtype)[..., ::-1, :]), rhs, adjoint=d.flag())


@cases("MatrixTriangularSolve BatchMatrixTriangularSolve BandedTriangularSolve")
def triangular_solve(d: Draw) -> list[Edge]:
    outer, order, dtype, lower = d.shape(0, 2), d.between(1, 5), _dtype(d), d.flag()
    rhs = d.tensor([*d.broadcastable(outer), *d.like([order]), d.between(1, 3)], dtype)
    if d.name.startswith("Banded"):
        matrices = _noise(d, [*d.broadcastable(outer), d.between(1, order), order], dtype)
        matrices[..., 0 if lower else -1, :] += 3
    else:
        matrices = _spread(d, [*d.broadcastable(outer), order, order], dtype)
    return _run(d, d.operand(matrices), rhs, lower=lower, adjoint=d.flag())


@cases("TridiagonalSolve")
def tridiagonal_solve(d: Draw) -> list[Edge]:
    shape, dtype, pivots = [*d.shape(0, 2), 3, d.between(1, 6)], _dtype(d), d.flag()
    diagonals = _noise(d, shape, dtype)
    diagonals[..., 1, :] += 3
    rhs = d.tensor(d.like([*shape[:-2], shape[-1], 2]), dtype)
    perturbs = pivots and d.flag()
    diagonals *= perturbs or not d.rarely()
    return d.run(d.operand(diagonals), rhs, partial_pivoting=pivots, perturb_singular=perturbs)


@cases("TridiagonalMatMul")
def tridiagonal_product(d: Draw) -> list[Edge]:
    outer, order, dtype = d.shape(0, 2), d.between(1, 5), _dtype(d)
    diagonals = [d.tensor([*outer, 1, order], dtype) for _ in range(3)]
    return d.run(*diagonals, d.tensor([*outer, *d.like([order]), d.between(1, 3)], dtype))


@cases("MatrixSolveLs BatchMatrixSolveLs")
def least_squares(d: Draw) -> list[Edge]:
    shape, dtype, fast = [*d.shape(0, 2), d.between(1, 5), d.between(1, 5)], _dtype(d), d.flag()
    matrices = _spread(d, shape, dtype)
    matrices[..., -1] *= fast or d.flag()
    weight = d.operand(np.array(-1.0 if d.rarely() else d.pick(0.0, 0.5)))
    return _run(d, d.operand(matrices), d.tensor([*shape[:-1], 2], dtype), weight, fast=fast)


@cases("Lu")
def lu(d: Draw) -> list[Edge]:
    matrices = _spread(d, _square(d), _dtype(d))[..., ::-1, :]
    return d.run(d.operand(matrices * (not d.rarely())), output_idx_type=d.index_type())


@cases("Qr")
def qr(d: Draw) -> list[Edge]:
    shape = [*d.shape(0, 2), d.between(1, 5), d.between(1, 5)]
    return d.run(d.operand(_spread(d, shape, _dtype(d))), full_matrices=d.flag())


@cases("Svd BatchSvd")
def svd(d: Draw) -> list[Edge]:
    shape, vectors, full = [*d.shape(0, 2), d.between(1, 5), d.between(1, 5)], d.flag(), d.flag()
    matrices = d.operand(_spread(d, shape, _dtype(d)))
    s, u, v = _run(d, matrices, compute_uv=vectors, full_matrices=full)
    if not vectors:
        return [s]
    if full:
        return [s, *(d.op("BatchMatMulV2", x, x, adj_x=True)[0] for x in (u, v))]
    return [s, *_product(d, u, s, v)]


@cases("SelfAdjointEigV2 BatchSelfAdjointEigV2")
def hermitian_eigen(d: Draw) -> list[Edge]:
    vectors = d.flag()
    e, v = _run(d, d.operand(_spread(d, _square(d), _dtype(d))), compute_v=vectors)
    return [e, *_product(d, v, e, v)] if vectors else [e]


@cases("SelfAdjointEig BatchSelfAdjointEig")
def packed_eigen(d: Draw) -> list[Edge]:
    matrices = d.operand(_spread(d, d.shape(0, 1) + [d.between(1, 5)] * 2, "float64"))
    e, v = d.run_as("SelfAdjointEigV2", matrices, compute_v=True)
    del d.definition.node[-1].attr["compute_v"]
    return d.op("Abs", Edge(e.name, np.concatenate([e.value[..., None, :], v.value], -2)))


@cases("Eig")
def eigen(d: Draw) -> list[Edge]:
    dtype, vectors = _dtype(d), d.flag()
    result = np.result_type(dtype, "complex64")
    e, v = d.run(d.operand(_spread(d, _square(d), dtype)), compute_v=vectors, Tout=result)
    # The eigenvalues of a real matrix come in no stated order.
    values = (
        [e]
        if "complex" in dtype
        else [d.op(name, e, d.ints(-1), keep_dims=False)[0] for name in ("Sum", "Prod")]
    )
    return [*values, *_product(d, v, e, v)] if vectors else values


@cases("MatrixSquareRoot MatrixLogarithm")
def matrix_function(d: Draw) -> list[Edge]:
    shape, dtype = _square(d), d.pick("complex64", "complex128") if "Log" in d.name else _dtype(d)
    # The second kind has complex eigenvalues.
    turning = 3 * np.eye(shape[-2], shape[-1]) + _noise(d, shape, dtype)
    return d.run(d.operand(d.pick(_spread(d, shape, dtype), turning.astype(dtype))))


@cases("MatrixExponential")
def exponential(d: Draw) -> list[Edge]:
    matrices = d.operand(_noise(d, d.shape(0, 1) + [d.between(1, 5)] * 2, _dtype(d)))
    name = d.run_as("Identity", matrices)[0].name
    return [Edge(name, tf.linalg.expm(matrices.value).numpy())]
