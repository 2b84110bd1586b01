"""Diagonals, updates of rows and slices, and small formulas on vectors."""

from typing import Any

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _run(d: Draw, *inputs: Edge) -> list[Edge]:
    return d.run_as(d.name.removeprefix("Batch"), *inputs)


@cases("Diag MatrixDiag BatchMatrixDiag")
def diag(d: Draw) -> list[Edge]:
    return _run(d, d.tensor(d.shape(1 - d.rarely(), 2), edges=True))


@cases("DiagPart")
def diag_part(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.like(d.shape(1, 2) * 2)))


@cases("MatrixDiagPart BatchMatrixDiagPart")
def matrix_diag_part(d: Draw) -> list[Edge]:
    return _run(d, d.tensor(d.shape(2 - d.rarely(), 4)))


@cases("MatrixSetDiag BatchMatrixSetDiag")
def matrix_set_diag(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(2, 4), d.dtype()
    return _run(d, d.tensor(shape, dtype), d.tensor(d.like([*shape[:-2], min(shape[-2:])]), dtype))


def _band(d: Draw, shape: list[int]) -> tuple[Edge, list[int], dict[str, Any]]:
    """`k`, the shape in which those diagonals are stored, and the attributes."""
    *outer, rows, columns = shape
    low = d.between(1 - rows - d.rarely(), columns - 1)
    high = d.pick(low, d.between(low, columns - 1 + d.rarely()), columns - 1)
    longest = max(0, min(rows + min(high, 0), columns - max(low, 0)))
    stored = [*outer, *([high - low + 1] if high > low else []), longest]
    k = d.ints(d.pick(low, [low], [low, high]) if low == high else [low, high], "int32")
    align = d.pick("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")
    return k, stored, {"align": align} if d.name.endswith("V3") else {}


@cases("MatrixDiagV2 MatrixDiagV3")
def matrix_diag_band(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(2, 4), d.dtype()
    k, stored, attributes = _band(d, shape)
    sizes = [d.ints(d.pick(size, size, -1), "int32") for size in d.like(shape[-2:])]
    return d.run(d.tensor(stored, dtype), k, *sizes, d.tensor([], dtype), **attributes)


@cases("MatrixDiagPartV2 MatrixDiagPartV3")
def matrix_diag_part_band(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(2, 4), d.dtype()
    k, _, attributes = _band(d, shape)
    return d.run(d.tensor(shape, dtype), k, d.tensor([], dtype), **attributes)


@cases("MatrixSetDiagV2 MatrixSetDiagV3")
def matrix_set_diag_band(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(2, 4), d.dtype()
    k, stored, attributes = _band(d, shape)
    return d.run(d.tensor(shape, dtype), d.tensor(d.like(stored), dtype), k, **attributes)


@cases("Empty")
def empty(d: Draw) -> list[Edge]:
    return d.run(d.ints(d.nudge(d.shape()), "int32"), dtype=d.dtype("dtype"), init=True)


@cases("InplaceUpdate InplaceAdd InplaceSub")
def in_place(d: Draw) -> list[Edge]:
    shape, count, dtype = d.shape(1), d.between(0, 4), d.pick("float32", "int32", "float64")
    rows = d.operand(np.array([d.between(-6, 6) for _ in range(count)], "int32"))
    # TensorFlow writes into its operand, which must not be the array that is fed.
    x = d.tensor(shape, dtype)
    return d.run(Edge(x.name, x.value.copy()), rows, d.tensor(d.like([count, *shape[1:]]), dtype))


@cases("ScatterNdNonAliasingAdd")
def scatter_add(d: Draw) -> list[Edge]:
    shape, count, dtype = d.shape(1), d.between(1, 4), d.pick("float32", "int32", "complex64")
    rows = d.operand(d.indices([count, 1], shape[0]))
    return d.run(d.tensor(shape, dtype), rows, d.tensor([count, *shape[1:]], dtype))


@cases("TensorStridedSliceUpdate")
def strided_update(d: Draw) -> list[Edge]:
    shape, dtype, index = [d.between(1, 6) for _ in range(d.between(1, 3))], d.dtype(), "int32"
    count = d.between(1, len(shape))
    shrunk = [d.random.random() < 0.25 for _ in range(count)]
    strides = [1 if single else d.pick(1, 1, 2, 3, -1, -2) for single in shrunk]
    begin = [d.between(-1, 0) if stride > 0 else d.between(-2, 5) for stride in strides]
    end = [d.between(2, 6) if stride > 0 else d.between(-7, -3) for stride in strides]
    parts = zip(shrunk, begin, end, strides, strict=True)
    subscripts = tuple(at if single else slice(at, to, step) for single, at, to, step in parts)
    value = d.tensor(d.broadcastable(np.empty(shape)[subscripts].shape), dtype)
    start = d.operand(np.array(begin, index)) if all(shrunk) else d.ints(begin, index)
    return d.run(
        d.tensor(shape, dtype),
        start,
        d.ints(end, index),
        d.ints(strides, index),
        value,
        shrink_axis_mask=sum(single << bit for bit, single in enumerate(shrunk)),
    )


@cases("ParallelConcat")
def parallel_concat(d: Draw) -> list[Edge]:
    inner, count, dtype = d.shape(0, 2), d.between(1, 3), d.pick("float32", "int32")
    rows = [d.tensor([1, *inner], dtype) for _ in range(count)]
    # It has no kernel of its own: TensorFlow rewrites it to a concatenation.
    joined = d.op("ConcatV2", [*rows, d.constant(np.zeros([0, *inner], dtype))], d.ints(0))
    node = d.definition.node[-1]
    node.op = d.name
    del node.input[count:], node.attr["Tidx"]
    node.attr["N"].i = count
    for size in [count, *inner]:
        node.attr["shape"].shape.dim.add(size=size)
    return joined


@cases("Cross")
def cross(d: Draw) -> list[Edge]:
    shape, dtype = d.like([*d.shape(0, 2), 3]), d.dtype()
    return d.run(d.tensor(shape, dtype), d.tensor(d.like(shape), dtype))


@cases("UnravelIndex")
def unravel_index(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    indices = abs(d.indices(d.shape(0, 1), int(np.prod(shape))))
    return d.run(d.operand(np.asarray(indices)), d.operand(np.array(shape, indices.dtype)))


@cases("CumulativeLogsumexp")
def cumulative_logsumexp(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    x = d.values(shape, d.dtype())
    x[x == 1] = -np.inf
    return d.run(d.operand(x), d.ints(d.axis(len(shape))), exclusive=d.flag(), reverse=d.flag())


@cases("BatchMatrixBandPart")
def band_part(d: Draw) -> list[Edge]:
    counts = (d.ints(d.between(-1, 1), "int64") for _ in range(2))
    return _run(d, d.tensor(d.shape(0, 1) + [d.between(1, 4)] * 2), *counts)


@cases("complex.ClipByValue")
def clip_complex(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.pick("complex64", "complex128")
    bounds = (d.tensor(d.pick(shape, []), dtype) for _ in range(2))
    return d.op("ClipByValue", d.tensor(shape, dtype), *bounds)
