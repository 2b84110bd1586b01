"""Slices, gathers and scatters."""

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


@cases("Slice")
def slice_(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.index_type()
    begin = [d.between(0, size - 1 + d.rarely()) for size in shape]
    sizes = [d.between(size > at, size - at) for size, at in zip(shape, begin, strict=True)]
    if d.flag():
        start = d.operand(np.array(d.nudge(begin), dtype))
        return d.run(d.tensor(shape), start, d.ints(sizes, dtype))
    sizes = d.nudge([d.pick(size, size, -1) for size in sizes])
    return d.run(d.tensor(shape), d.ints(d.nudge(begin), dtype), d.ints(sizes, dtype))


@cases("StridedSlice")
def strided_slice(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(0, 4), d.index_type()
    count = d.between(1, len(shape) + d.rarely())

    def mask(chance: float) -> int:
        return sum(1 << bit for bit in range(count) if d.random.random() < chance)

    shrunk = mask(0.2)
    strides = [1 if shrunk >> i & 1 else d.pick(1, 1, 1, 2, -1, -2) for i in range(count)]
    begin = [d.between(-2, 1) if stride > 0 else d.between(-2, 5) for stride in strides]
    end = [d.between(-1, 5) if stride > 0 else d.between(-6, 1) for stride in strides]
    return d.run(
        d.tensor(shape),
        *(d.ints(values, dtype) for values in (begin, end, d.nudge(strides))),
        begin_mask=mask(0.3),
        end_mask=mask(0.4),
        ellipsis_mask=mask(0.5) if d.rarely() else d.pick(0, 1 << d.between(0, count)),
        new_axis_mask=mask(0.15),
        shrink_axis_mask=shrunk,
    )


@cases("Gather")
def gather(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    return d.run(d.tensor(shape, d.dtype("Tparams")), d.operand(d.indices(d.shape(0, 2), shape[0])))


@cases("GatherV2")
def gather_v2(d: Draw) -> list[Edge]:
    shape = d.sizes(d.between(1, 4), most=3)
    axis = d.between(0, len(shape) - 1)
    batch = d.pick(0, d.between(0, axis + d.rarely()))
    indices = d.indices(d.like(shape[:batch]) + d.shape(0, 2), shape[axis])
    return d.run(
        d.tensor(shape, d.dtype("Tparams")),
        d.operand(indices),
        d.ints(axis - d.pick(0, len(shape))),
        batch_dims=batch - d.pick(0, 0, indices.ndim) if batch < indices.ndim else batch,
    )


def _positions(d: Draw, outer: list[int], shape: list[int], depth: int) -> Array:
    """Indices whose last axis picks a slice of `shape`."""
    columns = [d.indices(outer, size) for size in shape[:depth]]
    positions = np.stack(columns, axis=-1) if columns else np.zeros([*outer, 0])
    return positions.astype(d.index_type())


def _policy(d: Draw) -> str:
    return d.pick("", "", "ERROR", "IGNORE")


@cases("GatherNd")
def gather_nd(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    indices = d.operand(_positions(d, d.shape(0, 2), shape, d.between(0, len(shape))))
    return d.run(d.tensor(shape, d.dtype("Tparams")), indices, bad_indices_policy=_policy(d))


@cases("""TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin
    ScatterNd""")
def scatter(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape(1)
    depth = d.between(1, len(shape))
    positions = _positions(d, d.shape(1, 2), shape, depth)
    updates = d.tensor(d.like([*positions.shape[:-1], *shape[depth:]]), dtype)
    operands = [d.operand(positions.ravel() if d.rarely() else positions), updates]
    if d.name == "ScatterNd":
        return d.run(*operands, d.ints(shape, positions.dtype), bad_indices_policy=_policy(d))
    return d.run(d.tensor(shape, dtype), *operands, bad_indices_policy=_policy(d))


@cases("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def segments(d: Draw) -> list[Edge]:
    shape, count = d.shape(1), d.between(1, 4)
    ids = d.indices(d.like(shape[: d.between(1, len(shape))]), count)
    return d.run(d.tensor(shape), d.operand(ids), d.ints(count))


@cases("OneHot")
def one_hot(d: Draw) -> list[Edge]:
    dtype, shape, depth = d.dtype(), d.shape(0, 2), d.nudge([d.between(0, 5)])[0]
    indices = d.tensor(shape, d.dtype("TI"))
    on, off = d.tensor([], dtype), d.tensor([], dtype)
    axis = d.nudge([d.between(-1, len(shape))])[0]
    return d.run(indices, d.ints(depth, "int32"), on, off, axis=axis)


@cases("MatrixBandPart")
def band_part(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(2), d.index_type()
    bounds = [d.operand(np.array(d.between(-1, size + d.rarely()), dtype)) for size in shape[-2:]]
    return d.run(d.tensor(shape, edges=True), *bounds)


@cases("ReverseSequence")
def reverse_sequence(d: Draw) -> list[Edge]:
    shape = d.shape(2)
    sequence, batch = d.random.sample(range(len(shape)), 2)
    lengths = d.operand(d.indices(d.like([shape[batch]]), shape[sequence] + 1))
    return d.run(d.tensor(shape), lengths, seq_dim=sequence, batch_dim=batch)
