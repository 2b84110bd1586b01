"""Distinct elements, partitions, segments, bins and ranks."""

import math

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


@cases("Unique UniqueWithCounts")
def unique(d: Draw) -> list[Edge]:
    shape = d.shape() if d.rarely() else d.sizes(1, most=20)
    return d.run(d.tensor(shape, edges=True), out_idx=d.index_type())


@cases("UniqueV2 UniqueWithCountsV2")
def unique_slices(d: Draw) -> list[Edge]:
    shape = d.sizes(d.between(1, 3))
    values = (d.values(shape, "int32") > 4).astype(d.dtype())
    axis = [] if d.rarely() else [d.axis(len(shape))]
    return d.run(d.operand(values), d.ints(axis), out_idx=d.index_type())


@cases("ListDiff")
def list_diff(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    x, y = (d.tensor(d.sizes(1 + d.rarely(), most=12), dtype, edges=True) for _ in range(2))
    return d.run(x, y, out_idx=d.index_type())


@cases("DynamicPartition")
def dynamic_partition(d: Draw) -> list[Edge]:
    outer, count = d.shape(0, 2), d.between(1, 4)
    partitions = d.operand(d.indices(d.like(outer), count).astype("int32"))
    return d.run(d.tensor(outer + d.shape(0, 2)), partitions, num_partitions=count)


@cases("DynamicStitch ParallelDynamicStitch")
def dynamic_stitch(d: Draw) -> list[Edge]:
    inner, dtype = d.shape(0, 2), d.dtype()
    outers = [d.shape(0, 2) for _ in range(d.between(1, 3))]
    total = sum(map(math.prod, outers))
    # TensorFlow leaves a row that no index names open, and in parallel one that two name.
    period = total if d.name.startswith("Parallel") else d.between(1, total)
    rows = iter(d.random.sample([row % period for row in range(total)], total))
    indices = [np.fromiter(rows, "int32", math.prod(outer)).reshape(outer) for outer in outers]
    data = [d.tensor(d.like(outer) + inner, dtype) for outer in outers]
    return d.run([d.operand(each) for each in indices], data)


def _sorted_ids(d: Draw, count: int) -> Array:
    ids = sorted(d.between(0, 4) for _ in range(count))
    return np.array(d.nudge(ids), d.index_type())


@cases("SegmentSum SegmentProd SegmentMean SegmentMax SegmentMin")
def segments(d: Draw) -> list[Edge]:
    shape = d.sizes(1, most=8) + d.shape(0, 2)
    return d.run(d.tensor(shape), d.operand(_sorted_ids(d, d.like(shape[:1])[0])))


@cases(
    "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
    "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments"
)
def sparse_segments(d: Draw) -> list[Edge]:
    shape, count = [max(size, 1) for size in d.shape(1)], d.sizes(1, most=24)
    indices, ids = d.indices(d.like(count), shape[0]), _sorted_ids(d, count[0])
    operands = [d.tensor(shape), d.operand(indices), d.operand(ids)]
    if d.name.endswith("NumSegments"):
        operands.append(d.operand(np.array(d.between(4, 8), d.index_type())))
    return d.run(*operands)


@cases("Bucketize")
def bucketize(d: Draw) -> list[Edge]:
    boundaries = sorted(d.values([d.pick(1, 3, 16, 17, 32, 45)], "float32").tolist())
    return d.run(d.tensor(d.shape(), edges=True), boundaries=boundaries[:: -1 if d.rarely() else 1])


@cases("LowerBound UpperBound")
def bounds(d: Draw) -> list[Edge]:
    (rows, count), dtype = d.sizes(2), d.dtype()
    ordered = np.sort(d.values([rows, d.pick(0, 1, 5, 17, 32, 45)], dtype).astype("float64"))
    values = d.tensor([*d.like([rows]), count], dtype, edges=True)
    return d.run(d.operand(ordered.astype(dtype)), values, out_type=d.index_type())


@cases("Bincount DenseBincount")
def bincount(d: Draw) -> list[Edge]:
    is_dense = d.name == "DenseBincount"
    shape, index = d.shape(0, 2 + d.rarely()), d.index_type() if is_dense else "int32"
    bins = d.operand(d.indices(shape, 6).astype(index))
    size = d.operand(np.array(-1 if d.rarely() else d.between(1, 7), index))
    weights = d.tensor(d.pick([0], shape))
    return d.run(bins, size, weights, **({"binary_output": d.flag()} if is_dense else {}))


@cases("HistogramFixedWidth")
def histogram(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    ends = np.array([d.between(0, 1), d.between(2 - d.rarely(), 6)], dtype)
    count = d.ints(d.between(1 - d.rarely(), 7), "int32")
    return d.run(d.tensor(d.shape(), dtype), d.operand(ends), count, dtype=d.index_type())


@cases("NthElement")
def nth_element(d: Draw) -> list[Edge]:
    shape = d.shape(0, 2) + d.sizes(1, most=9)
    n = d.ints(d.indices([], shape[-1]), "int32")
    return d.run(d.tensor(shape), n, reverse=d.flag())


@cases("TopK")
def top_k(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    k = d.between(0, shape[-1])
    results = d.run_as("TopKV2", d.tensor(shape), d.ints(k, "int32"), index_type="int32")
    node = d.definition.node[-1]
    del node.input[1], node.attr["Tk"], node.attr["index_type"]
    node.attr["k"].i = k
    return results


@cases("ApproxTopK")
def approximate_top_k(d: Draw) -> list[Edge]:
    d.uses_xla = True
    shape = [d.between(1, 5) for _ in range(d.between(1, 3))]
    axis, count = d.between(0, len(shape) - 1), math.prod(shape)
    values = np.array(d.random.sample(range(count), count), "float32").reshape(shape)
    return d.run(
        d.operand(values),
        k=d.between(1, shape[axis]),
        reduction_dimension=axis,
        is_max_k=d.flag(),
        aggregate_to_topk=d.pick(True, True, False),
    )


@cases("InTopK InTopKV2")
def in_top_k(d: Draw) -> list[Edge]:
    rows, classes = d.sizes(2, most=6)
    scores = d.tensor([rows, classes], "float32", edges=d.flag())
    targets, k = d.indices(d.like([rows]), classes), d.between(0, 4)
    if d.name == "InTopK":
        return d.run(scores, d.operand(targets), k=k)
    return d.run(scores, d.operand(targets), d.operand(np.array(k, targets.dtype)))
