"""Ops that ask for, change, join or fill shapes."""

import math

import numpy as np

from tools.differential.draw import TYPES, Draw, cases
from tools.differential.graph import Edge


@cases("Shape Size")
def shape_of(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape()), out_type=d.index_type())


@cases("Rank")
def rank_of(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape()))


@cases("ShapeN")
def shapes_of(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    return d.run([d.tensor(d.shape(), dtype) for _ in range(2)], out_type=d.index_type())


@cases("BroadcastArgs")
def broadcast_args(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.index_type()
    return d.run(d.ints(d.broadcastable(shape), dtype), d.ints(d.broadcastable(shape), dtype))


@cases("EnsureShape")
def ensure_shape(d: Draw) -> list[Edge]:
    shape = d.shape()
    return d.run(d.tensor(shape), shape=[d.pick(size, None) for size in d.like(shape)])


@cases("Reshape")
def reshape(d: Draw) -> list[Edge]:
    shape = d.shape()
    cut = d.between(0, len(shape))
    new = d.pick(shape[::-1], [math.prod(shape[:cut]), 1, math.prod(shape[cut:])])
    for _ in range(d.pick(0, 1) + d.rarely()):
        if new:
            new[d.between(0, len(new) - 1)] = -1
    return d.run(d.tensor(shape), d.ints(d.nudge(new)))


@cases("Squeeze")
def squeeze(d: Draw) -> list[Edge]:
    shape = [d.pick(1, size) for size in d.shape(0, 4)]
    axes = [i - d.pick(0, len(shape)) for i, size in enumerate(shape) if size == 1 and d.flag()]
    return d.run(d.tensor(shape), squeeze_dims=d.nudge(axes))


@cases("ExpandDims")
def expand_dims(d: Draw) -> list[Edge]:
    shape = d.shape()
    axis = d.axis(len(shape) + 1)
    return d.run(d.tensor(shape), d.ints(d.pick(axis, [axis])))


@cases("Transpose ConjugateTranspose")
def transpose(d: Draw) -> list[Edge]:
    shape = d.sizes(d.between(0, 4), most=3)
    order = d.random.sample(range(len(shape)), len(shape))
    return d.run(d.tensor(shape), d.ints(d.nudge([i - d.rarely() * len(shape) for i in order])))


@cases("InvertPermutation")
def invert_permutation(d: Draw) -> list[Edge]:
    size = d.between(0, 5)
    return d.run(d.operand(np.array(d.nudge(d.random.sample(range(size), size)), d.index_type())))


@cases("BroadcastTo")
def broadcast_to(d: Draw) -> list[Edge]:
    shape = d.shape()
    return d.run(d.tensor(d.broadcastable(shape)), d.ints(shape))


@cases("Tile")
def tile(d: Draw) -> list[Edge]:
    shape = d.sizes(d.between(0, 3), most=3)
    # The kernel is registered for every type, but refuses uint16.
    value = d.tensor(shape, d.dtype(among=[name for name in TYPES if name != "uint16"]))
    return d.run(value, d.ints(d.nudge(d.sizes(len(shape) + d.rarely(), most=2))))


@cases("Fill")
def fill(d: Draw) -> list[Edge]:
    return d.run(d.ints(d.nudge(d.shape())), d.tensor([2] if d.rarely() else [], edges=True))


@cases("Range")
def arange(d: Draw) -> list[Edge]:
    dtype = d.pick("int32", "int64", "float32", "float64")
    start, limit, delta = (d.values([], dtype, edges=False) for _ in range(3))
    if (limit - start) * delta < 0 and not d.rarely():
        start, limit = limit, start
    scale = d.pick(1, 0.1) if "float" in dtype else 1
    return d.run(*(d.constant(value * scale, dtype) for value in (start, limit, delta)))


@cases("LinSpace")
def linspace(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    return d.run(d.tensor([], dtype), d.tensor([], dtype), d.ints(d.between(0, 7)))


@cases("Pack")
def pack(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape(0, 2)
    values = [d.tensor(d.like(shape), dtype) for _ in range(d.between(1, 3))]
    return d.run(values, axis=d.axis(len(shape) + 1))


@cases("Unpack")
def unpack(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shape[axis % len(shape)] = count = d.between(1, 3)
    return d.run(d.tensor(shape), num=count + d.rarely(), axis=axis)


@cases("Concat ConcatV2")
def concat(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape(1)
    axis = d.axis(len(shape))
    values = []
    for size in d.sizes(d.between(2, 3)):
        shape[axis % len(shape)] = size
        values.append(d.tensor(d.like(shape), dtype))
    if d.name == "Concat":
        return d.run(d.ints(axis, "int32"), values)
    return d.run(values, d.ints(axis))


@cases("Split")
def split(d: Draw) -> list[Edge]:
    shape, count = d.shape(1), d.between(1, 3)
    axis = d.axis(len(shape))
    shape[axis % len(shape)] *= count
    return d.run(d.ints(axis, "int32"), d.tensor(d.like(shape)), num_split=count)


@cases("SplitV")
def split_v(d: Draw) -> list[Edge]:
    shape, sizes = d.shape(1), d.sizes(d.between(1, 3), most=3)
    axis = d.axis(len(shape))
    shape[axis % len(shape)] = sum(sizes)
    if d.flag():
        sizes[d.between(0, len(sizes) - 1)] = -1
    return d.run(
        d.tensor(shape), d.ints(d.nudge(sizes)), d.ints(axis, "int32"), num_split=len(sizes)
    )


@cases("Pad PadV2 MirrorPad")
def pad(d: Draw) -> list[Edge]:
    dtype, shape, mode = d.dtype(), d.sizes(d.between(0, 3), most=3), d.pick("REFLECT", "SYMMETRIC")
    most = [size - (mode == "REFLECT") if d.name == "MirrorPad" else 2 for size in shape]
    amounts = d.nudge([d.between(0, limit) for limit in most for _ in range(2)])
    operands = [d.tensor(shape, dtype), d.ints(np.reshape(amounts, [-1, 2]))]
    if d.name == "MirrorPad":
        return d.run(*operands, mode=mode)
    return d.run(*operands, *([d.tensor([], dtype)] if d.name == "PadV2" else []))


@cases("Reverse")
def reverse(d: Draw) -> list[Edge]:
    shape = d.shape()
    return d.run(d.tensor(shape), d.constant(d.values([len(shape) + d.rarely()], bool)))


@cases("ReverseV2")
def reverse_v2(d: Draw) -> list[Edge]:
    shape = d.shape()
    axes = [axis - d.pick(0, len(shape)) for axis in range(len(shape)) if d.flag()]
    return d.run(d.tensor(shape), d.ints(d.nudge(axes)))


@cases("Roll")
def roll(d: Draw) -> list[Edge]:
    shape, count = d.shape(1), d.pick([], [1], [3])
    axes = np.reshape([d.axis(len(shape)) for _ in range(math.prod(count))], count)
    return d.run(d.tensor(shape), d.operand(d.values(count, d.index_type())), d.ints(axes))


@cases("SpaceToDepth DepthToSpace")
def depth_blocks(d: Draw) -> list[Edge]:
    block, (n, h, w, c) = d.between(2, 3), d.sizes(4, most=2)
    spread = d.name == "SpaceToDepth"
    shape = [n, h * block, w * block, c] if spread else [n, h, w, c * block * block]
    return d.run_in_any_layout(d.tensor(d.like(shape)), block_size=block)


@cases("SpaceToBatchND BatchToSpaceND SpaceToBatch BatchToSpace")
def batch_blocks(d: Draw) -> list[Edge]:
    general = d.name.endswith("ND")
    blocks = [d.between(1, 3) for _ in range(d.between(1, 2))] if general else [2, 2]
    counts, rest = [d.between(1, 2) for _ in blocks], d.sizes(d.between(0, 1) if general else 1, 2)
    margins = [[d.between(0, block // 2) for _ in range(2)] for block in blocks]
    if d.name.startswith("Space"):
        inner = [n * b - sum(m) for n, b, m in zip(counts, blocks, margins, strict=True)]
        shape = [d.between(1, 2), *inner, *rest]
    else:
        shape = [d.between(1, 2) * math.prod(blocks), *counts, *rest]
    value = d.tensor(d.like(shape))
    if general:
        return d.run(value, d.ints(blocks), d.ints(margins))
    return d.run(value, d.ints(margins), block_size=2)
