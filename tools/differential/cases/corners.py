"""Fixed cases that random ones seldom reach, and that are easy to get wrong."""

import math

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _input(d: Draw, value: object, dtype: str = "float32") -> Edge:
    return d.feed(np.array(value, dtype), None)


@cases("corner.scatter_by_a_vector")
def scatter_by_a_vector(d: Draw) -> list[Edge]:
    return d.op("TensorScatterAdd", _input(d, [1, 2]), d.ints([0, 1]), _input(d, [3, 4]))


@cases("corner.scatter_into_nothing")
def scatter_into_nothing(d: Draw) -> list[Edge]:
    operands = d.ints([[0]], "int32"), _input(d, [1]), d.ints([0], "int32")
    return d.op("ScatterNd", *operands, bad_indices_policy="IGNORE")


@cases("corner.gather_from_nothing")
def gather_from_nothing(d: Draw) -> list[Edge]:
    return d.op("GatherNd", _input(d, [[], []]), d.ints([[1]]), bad_indices_policy="IGNORE")


@cases("corner.split_into_one_open_part")
def split_into_one_open_part(d: Draw) -> list[Edge]:
    return d.op("SplitV", _input(d, [1, 2]), d.ints([-1]), d.ints(0, "int32"), num_split=1)


@cases("corner.normalise_nothing")
def normalise_nothing(d: Draw) -> list[Edge]:
    vectors = [_input(d, [1, 2])] * 4
    x = _input(d, np.zeros([0, 1, 1, 2]))
    return d.op("FusedBatchNormV3", x, *vectors, is_training=False)[:3]


@cases("corner.reshape_an_empty_batch")
def reshape_an_empty_batch(d: Draw) -> list[Edge]:
    return d.op("Reshape", _input(d, np.zeros([0, 2, 3])), d.ints([0, -1]))


@cases("corner.argmax_past_nan")
def argmax_past_nan(d: Draw) -> list[Edge]:
    x = _input(d, [[1, math.nan, 2], [math.nan, -math.inf, math.nan], [math.nan, 0, 0]])
    axis = d.ints(1, "int32")
    return [d.op(name, x, axis, output_type=tf.int64)[0] for name in ("ArgMax", "ArgMin")]


@cases("corner.top_zeros")
def top_zeros(d: Draw) -> list[Edge]:
    return d.op("TopKV2", _input(d, [-0.0, 0.0, -1]), d.ints(2, "int32"), index_type=tf.int32)


@cases("corner.mean_of_large_integers")
def mean_of_large_integers(d: Draw) -> list[Edge]:
    small, large = _input(d, [100, 120, 127], "int8"), _input(d, [2**31 - 1] * 3, "int32")
    return d.op("Mean", small, d.ints(0)) + d.op("Mean", large, d.ints(0))


@cases("corner.smallest_integer_divided")
def smallest_integer_divided(d: Draw) -> list[Edge]:
    x, y = _input(d, [-(2**31), -7, 7], "int32"), _input(d, [-1, 2, -2], "int32")
    return d.op("FloorDiv", x, y) + d.op("FloorMod", x, y)


@cases("corner.truncating_cast")
def truncating_cast(d: Draw) -> list[Edge]:
    # The bits are compared, since the two roundings are closer than any tolerance.
    x = _input(d, [1.0009, -1.0079, 65519.0])
    narrow = [d.op("Cast", x, DstT=kind, Truncate=True)[0] for kind in (tf.float16, tf.bfloat16)]
    return [d.op("Bitcast", edge, type=tf.uint16)[0] for edge in narrow]
