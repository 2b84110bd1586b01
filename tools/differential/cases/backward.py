"""The ops that gradients are written in, but for those that slide windows."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import FLOATS, Draw, cases
from tools.differential.graph import Array, Edge


@cases("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad")
def activation_gradient(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    options = {"alpha": d.pick(0.2, -1.5)} if "Leaky" in d.name else {}
    features = np.asarray(d.values(shape, dtype) * dtype(d.pick(1, 4)), dtype)
    return d.run(d.tensor(d.like(shape), dtype, edges=True), d.operand(features), **options)


@cases("SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad")
def gradient_from_result(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    results = d.values(shape, dtype)
    return d.run(d.operand(np.where(results == 0, dtype(1), results)), d.tensor(shape, dtype))


@cases("IgammaGradA RandomGammaGrad")
def gamma_gradient(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    sizes = shape, d.broadcastable(shape)
    values = ([d.between(-1, 60) / 4 for _ in range(math.prod(each))] for each in sizes)
    return d.run(
        *(d.operand(np.array(v, dtype).reshape(s)) for v, s in zip(values, sizes, strict=True))
    )


@cases("BroadcastGradientArgs")
def broadcast_axes(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(0, 4), d.index_type()
    return d.run(*(d.operand(np.array(d.broadcastable(shape), dtype)) for _ in range(2)))


@cases("ConcatOffset")
def concat_offset(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(1), d.index_type()
    axis = d.axis(len(shape))
    shapes = [np.array(d.like(shape), dtype) for _ in range(d.between(2, 4))]
    for each in shapes:
        each[axis % len(shape)] = d.between(0, 5)
    return d.run(d.ints(axis, "int32"), [d.operand(each) for each in shapes])


@cases("TileGrad")
def tile_gradient(d: Draw) -> list[Edge]:
    tile = [d.between(1, 3) for _ in range(d.between(1, 3))]
    multiples = [d.between(1, 3) for _ in tile]
    split = np.ravel([multiples, tile], "F")
    d.stand_in = lambda x, _: tf.reduce_sum(tf.reshape(x, split), list(range(0, len(split), 2)))
    return d.run(
        d.tensor(np.multiply(tile, multiples).tolist(), "float32"), d.ints(multiples, "int32")
    )


@cases("MirrorPadGrad")
def mirror_gradient(d: Draw) -> list[Edge]:
    shape, mode = [d.between(1, 4) for _ in range(d.between(1, 3))], d.pick("REFLECT", "SYMMETRIC")
    most = [size - (mode == "REFLECT") for size in shape]
    margins = np.reshape(d.like([d.between(0, n) for n in most for _ in range(2)]), [-1, 2])
    return d.run(d.tensor((shape + margins.sum(1)).tolist()), d.ints(margins), mode=mode)


@cases("StridedSliceGrad")
def slice_gradient(d: Draw) -> list[Edge]:
    shape, dtype = [d.between(2, 5) for _ in range(d.between(1, 3))], d.index_type()
    count = d.between(1, len(shape))

    def mask(chance: float) -> int:
        return sum(1 << bit for bit in range(count) if d.random.random() < chance)

    masks = {"shrink_axis_mask": mask(0.2), "begin_mask": mask(0.3), "end_mask": mask(0.4)}
    masks |= {"new_axis_mask": mask(0.15), "ellipsis_mask": d.pick(0, 1 << d.between(0, count - 1))}
    steps = [
        1 if masks["shrink_axis_mask"] >> i & 1 else d.pick(1, 1, 2, -1, -2) for i in range(count)
    ]
    begin = [d.between(-2, 1) if step > 0 else d.between(-2, 5) for step in steps]
    end = [d.between(-1, 5) if step > 0 else d.between(-6, 1) for step in steps]
    part = tf.raw_ops.StridedSlice(
        input=np.zeros(shape), begin=begin, end=end, strides=steps, **masks
    )
    bounds = (d.ints(values, dtype) for values in (shape, begin, end, steps))
    return d.run(*bounds, d.tensor(part.shape), **masks)


@cases("BiasAddGrad")
def bias_gradient(d: Draw) -> list[Edge]:
    shape = d.sizes(d.between(2 - d.rarely(), 5), most=3)
    return d.run(d.tensor(shape), data_format=d.pick("NHWC", "NCHW"))


@cases("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_gradient(d: Draw) -> list[Edge]:
    rank, dtype, training = d.pick(4, 5) if d.name.endswith("V3") else 4, d.dtype(), d.flag()
    shape = [d.between(1, 3) for _ in range(rank)]
    is_first = training and d.flag()
    channels = [shape[1 if is_first else -1]]
    layout = ("NCHW" if is_first else "NHWC").replace("H", "DH" if rank == 5 else "H")
    operands = [d.tensor(d.like(shape), dtype), d.tensor(shape, dtype)]
    operands += [d.tensor(channels, "float32") for _ in range(2)]
    operands.append(d.operand(np.abs(d.values(channels, "float32")) + 1))
    operands += [d.tensor([], "float32")] * d.name.endswith("V3")
    return d.run(*operands, epsilon=d.pick(0.001, 0.5), is_training=training, data_format=layout)


@cases("BatchNormWithGlobalNormalizationGrad")
def global_normalization_gradient(d: Draw) -> list[Edge]:
    shape, scales = [d.between(1, 3) for _ in range(4)], d.flag()

    def successor(x: Any, mean: Any, variance: Any, scale: Any, gradient: Any) -> Any:
        sources = [x, mean, variance, tf.zeros_like(mean), scale]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            y = tf.nn.batch_normalization(*sources[:4], scale if scales else None, 0.25)
        return tape.gradient(y, sources, gradient, unconnected_gradients="zero")

    d.stand_in = successor
    vectors = [d.operand(np.abs(d.values(shape[3:], "float32"))) for _ in range(3)]
    x, gradient = (d.tensor(shape, "float32") for _ in range(2))
    return d.run(x, *vectors, gradient, variance_epsilon=0.25, scale_after_normalization=scales)


@cases("LRNGrad")
def response_norm_gradient(d: Draw) -> list[Edge]:
    shape, dtype = [*d.sizes(3, most=2), d.between(1, 6)], d.dtype()
    options = {
        "depth_radius": d.between(0, 3),
        "bias": 2.0,
        "alpha": 0.3,
        "beta": d.pick(0.5, 0.75),
    }
    x = d.tensor(shape, dtype)
    return d.run(d.tensor(d.like(shape), dtype), x, *d.op("LRN", x, **options), **options)


@cases("""FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient
    FakeQuantWithMinMaxVarsPerChannelGradient""")
def fake_quant_gradient(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    ends = d.like(shape[-1:]) if "Channel" in d.name else []
    low = d.values(ends, "float32") - np.float32(1.1)
    high = low + abs(d.values(ends, "float32")) * 2 + np.float32(0.25)
    operands = [d.tensor(d.like(shape), "float32"), d.tensor(shape, "float32")]
    levels = {"num_bits": d.pick(2, 4, 8, 8, 16, 17), "narrow_range": d.flag()}
    if "Args" in d.name:
        return d.run(*operands, min=float(low), max=float(high), **levels)
    kept = np.float32(not d.rarely())
    return d.run(*operands, *(d.operand(np.asarray(end * kept)) for end in (low, high)), **levels)


@cases("QuantizeAndDequantizeV4Grad")
def rounding_gradient(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), [d.between(1, 4) for _ in range(d.between(1, 3))]
    axis = d.between(-1, len(shape) - 1)
    ends = (d.tensor(shape[axis : axis + 1] if axis >= 0 else [], dtype) for _ in range(2))
    return d.run(d.tensor(d.like(shape), dtype), d.tensor(shape, dtype), *ends, axis=axis)


@cases("CholeskyGrad BatchCholeskyGrad")
def cholesky_gradient(d: Draw) -> list[Edge]:
    dtype, size = d.pick("float32", "float64"), d.between(1, 4)
    shape = [*d.sizes(d.between(0, 1)), size, size]
    factor = np.tril(d.values(shape, dtype) / 4, -1) + np.eye(size, dtype=dtype) * d.pick(1, 2)
    return d.run_as("CholeskyGrad", d.operand(factor), d.tensor(d.like(shape), dtype))


@cases("LSTMBlockCellGrad BlockLSTMGrad BlockLSTMGradV2")
def lstm_gradient(d: Draw) -> list[Edge]:
    batch, inputs, units = (d.between(1, 3) for _ in range(3))
    dtype, steps = d.dtype(), [] if "Cell" in d.name else [d.between(1, 4)]
    shapes = [[*steps, batch, inputs], [batch, units], [batch, units]]
    shapes += [[inputs + units, 4 * units], [units], [units], [units], [4 * units]]
    shapes += [[*steps, batch, units]] * (8 + len(steps))
    operands = [d.operand(d.values(shape, dtype) / dtype(4)) for shape in shapes]
    if not steps:
        return d.run(*operands, use_peephole=d.flag())
    length = d.operand(np.array(d.pick(steps[0], d.between(1, steps[0])), "int64"))
    return d.run(length, *operands, use_peephole=d.flag())


@cases("GRUBlockCellGrad")
def gru_gradient(d: Draw) -> list[Edge]:
    batch, inputs, units = (d.between(1, 3) for _ in range(3))
    shapes = [[batch, inputs], d.like([batch, units]), [inputs + units, 2 * units]]
    shapes += [[inputs + units, units], [2 * units], [units], *[[batch, units]] * 4]
    return d.run(*(d.tensor(shape, "float32") for shape in shapes))


@cases(" ".join(f"SparseSegment{r}Grad{v}" for r in ("Sum", "Mean", "SqrtN") for v in ("", "V2")))
def segment_gradient(d: Draw) -> list[Edge]:
    shape, size, count = [d.between(1, 4), *d.shape(0, 2)], d.between(1, 5), d.between(1, 6)
    ids = np.array(sorted(d.between(0, shape[0] - 1) for _ in range(count)), d.index_type())
    gradient = d.tensor([max(each, 1) for each in shape], d.dtype(among=FLOATS))
    rows = d.operand(np.array(size, "int32"))
    return d.run(gradient, d.operand(d.indices([count], size)), d.operand(ids), rows)


def _coordinates(d: Draw, shape: list[int]) -> Array:
    """Some positions of `shape`, in order."""
    chosen = [index for index in np.ndindex(*shape) if d.flag()]
    return np.array(chosen, "int64").reshape([-1, len(shape)])


@cases("SparseAddGrad")
def sparse_add_gradient(d: Draw) -> list[Edge]:
    shape = [d.between(1, 4) for _ in range(d.between(1, 2))]
    one, other = _coordinates(d, shape), _coordinates(d, shape)
    # A threshold can drop entries of the sum.
    both = np.unique(np.concatenate([one, other]), axis=0)
    both = both[np.array([not d.rarely() for _ in both], bool)]
    return d.run(d.tensor(d.like([len(both)])), *map(d.operand, (one, other, both)))


@cases("SparseSliceGrad")
def sparse_slice_gradient(d: Draw) -> list[Edge]:
    shape = [d.between(2, 4) for _ in range(d.between(1, 2))]
    given, start = _coordinates(d, shape), np.array([d.between(0, 1) for _ in shape], "int64")
    kept = given[((given >= start) & (given < start + 2)).all(1)] - start
    return d.run(d.tensor(d.like([len(kept)])), *map(d.operand, (given, start, kept)))


@cases("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad")
def filling_gradient(d: Draw) -> list[Edge]:
    count = d.between(1, 6)
    places = d.random.sample(range(count + d.rarely()), d.between(0, count))
    dtype = d.dtype(among=[*FLOATS, "int32", "int64", "complex64"])
    return d.run(d.operand(np.array(places, "int64")), d.tensor([count], dtype))


@cases("RaggedTensorToVariantGradient")
def ragged_gradient(d: Draw) -> list[Edge]:
    splits = np.cumsum([0, *d.sizes(d.between(1, 3))]).astype(d.index_type())
    shape, index = [int(splits[-1]), *d.pick([], [2])], tf.as_dtype(splits.dtype)
    levels, values = d.operand(splits), d.tensor(shape, "float32")
    held = d.op("RaggedTensorToVariant", [levels], values, batched_input=True, Tsplits=index)
    return d.run(*held, levels, d.ints(shape, "int32"), Tvalues=tf.float32)
