"""The less common windows, fused ops and losses."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _each_axis(d: Draw, spatial: int, most: int) -> list[int]:
    return [1, *(d.between(1, most) for _ in range(spatial)), 1]


def _window(d: Draw, spatial: int = 2) -> dict[str, Any]:
    return {"strides": _each_axis(d, spatial, 2), "padding": d.pick("SAME", "VALID")}


def _image(d: Draw, spatial: int = 2, least: int = 3) -> list[int]:
    return [
        d.between(1, 2),
        *(d.between(least, least + 2) for _ in range(spatial)),
        d.between(1, 2),
    ]


@cases("MaxPoolWithArgmax")
def argmax_pool(d: Draw) -> list[Edge]:
    options = {"Targmax": d.pick(tf.int32, tf.int64), "include_batch_in_index": d.flag()}
    return d.run(d.tensor(_image(d)), ksize=_each_axis(d, 2, 3), **_window(d), **options)


@cases("Dilation2D")
def dilation(d: Draw) -> list[Edge]:
    dtype, image, window = d.dtype(), _image(d, least=5), _window(d)
    is_large = window["padding"] == "SAME" and d.rarely()
    taps = [12, 12] if is_large else [d.between(1, 3), d.between(1, 3)]
    operands = d.tensor(image, dtype), d.tensor([*taps, image[3] + d.rarely()], dtype)
    return d.run(*operands, rates=_each_axis(d, 2, 2), **window)


@cases("ExtractVolumePatches")
def volume_patches(d: Draw) -> list[Edge]:
    return d.run(d.tensor(_image(d, 3, least=2)), ksizes=_each_axis(d, 3, 2), **_window(d, 3))


@cases("Conv2DBackpropInputV2 Conv3DBackpropInput DepthwiseConv2dNativeBackpropInput")
def transposed(d: Draw) -> list[Edge]:
    spatial, dtype = 3 if "3D" in d.name else 2, d.pick("float32", "float64")
    image, window, outputs = _image(d, spatial), _window(d, spatial), d.between(1, 2)
    taps = _each_axis(d, spatial, 3)[1:-1]
    weights = d.tensor([*taps, image[-1] + d.rarely(), outputs], dtype)
    if "Depthwise" in d.name:
        window["strides"][2], outputs = window["strides"][1], outputs * image[-1]
    reach = np.subtract(taps, 1) * (window["padding"] == "VALID")
    sizes = -((reach - image[1:-1]) // window["strides"][1:-1])
    gradient = d.tensor(d.like([image[0], *sizes, outputs]), dtype)
    if "Depthwise" in d.name:
        return d.run_in_any_layout(d.ints(image, "int32"), weights, gradient, at=2, **window)
    kernel = tf.raw_ops.Conv3DBackpropInputV2 if spatial == 3 else tf.raw_ops.Conv2DBackpropInput
    d.stand_in = lambda _, w, g: kernel(input_sizes=image, filter=w, out_backprop=g, **window)
    return d.run(d.tensor(image, dtype), weights, gradient, **window)


@cases("FusedPadConv2D FusedResizeAndPadConv2D")
def pad_and_convolve(d: Draw) -> list[Edge]:
    dtype, image, options = d.pick("float32", "float64"), _image(d), _window(d)
    # TensorFlow's kernels give the first image's result for all of a batch.
    operands = [d.tensor([1, *image[1:]], dtype)]
    if "Resize" in d.name:
        # Positions are computed in float32.
        d.types.add("float32")
        operands.append(d.ints([d.between(3, 7), d.between(3, 7)], "int32"))
        options["resize_align_corners"] = d.flag()
    margins = [
        [0, 0],
        *([d.between(0, 2), d.between(0, 2) + 9 * d.rarely()] for _ in range(2)),
        [0, 0],
    ]
    weights = d.tensor([d.between(1, 3), d.between(1, 3), image[3] + d.rarely(), 2], dtype)
    mode = d.pick("REFLECT", "SYMMETRIC")
    return d.run(*operands, d.ints(margins, "int32"), weights, mode=mode, **options)


@cases("BatchNormWithGlobalNormalization")
def global_normalization(d: Draw) -> list[Edge]:
    image, dtype, scales = _image(d, least=1), d.pick("float32", "float64"), d.flag()
    vectors = [d.operand(np.abs(d.values(image[3:], dtype))) for _ in range(4)]

    def successor(x: Any, mean: Any, variance: Any, offset: Any, scale: Any) -> Any:
        return tf.nn.batch_normalization(x, mean, variance, offset, scale if scales else None, 0.25)

    d.stand_in = successor
    return d.run(
        d.tensor(image, dtype), *vectors, variance_epsilon=0.25, scale_after_normalization=scales
    )


_ACTIVATIONS = {
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "LeakyRelu": lambda x: tf.nn.leaky_relu(x, 0.25),
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "GeluExact": tf.nn.gelu,
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    "_MklSwish": tf.nn.silu,
    "_FusedHardSwish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "Mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
}


@cases("_FusedConv2D _FusedConv3D _FusedDepthwiseConv2dNative _FusedMatMul")
def fused_product(d: Draw) -> list[Edge]:
    """Which steps have kernels depends on how TensorFlow was built, so the parts run alone."""
    plain, spatial = d.name.removeprefix("_Fused"), 3 if "3D" in d.name else 2
    image, options = _image(d, spatial), _window(d, spatial)
    options["strides"][2] = options["strides"][1]
    shapes = {"input": image, "filter": [*_each_axis(d, spatial, 2)[1:-1], image[-1], 2]}
    if plain == "MatMul":
        shapes, options = (
            {"a": [3, 3], "b": [3, 3]},
            {"transpose_a": d.flag(), "transpose_b": d.flag()},
        )
    operands = {name: d.tensor(shape, "float32") for name, shape in shapes.items()}
    x = getattr(tf.raw_ops, plain)(
        **{name: edge.value for name, edge in operands.items()}, **options
    )
    steps = [d.pick("BiasAdd", "FusedBatchNorm")]
    args = [
        np.abs(d.values(x.shape[-1:], "float32")) for _ in range(1 if steps == ["BiasAdd"] else 4)
    ]
    x = (
        x + args[0]
        if len(args) == 1
        else tf.nn.batch_normalization(x, *args[2:], args[1], args[0], 0.5)
    )
    if d.flag():
        steps.append("Add")
        args.append(d.values(x.shape, "float32"))
        x += args[-1]
    if not d.rarely():
        steps.append(d.pick(*_ACTIVATIONS))
        x = _ACTIVATIONS[steps[-1]](x)
    d.stand_in = lambda *_: x
    groups: list[list[Edge]] = [[d.operand(arg) for arg in args], []]
    options.update(fused_ops=steps, epsilon=0.5, leakyrelu_alpha=0.25, num_args=len(args))
    return d.run(*operands.values(), *groups[: 1 + (plain == "Conv2D")], **options)


@cases("_FusedBatchNormEx")
def fused_batch_norm(d: Draw) -> list[Edge]:
    image, mode, sides = _image(d, least=1), d.pick("Identity", "Relu"), d.between(0, 1)
    vectors = [d.operand(np.abs(d.values(image[3:], "float32"))) for _ in range(4)]

    def parts(x: Any, scale: Any, offset: Any, mean: Any, variance: Any, *side: Any) -> Any:
        y = sum(side, tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.5))
        return _ACTIVATIONS.get(mode, tf.identity)(y)

    d.stand_in = parts
    x, *side = (d.tensor(image, "float32") for _ in range(1 + sides))
    return d.run(x, *vectors, side, epsilon=0.5, activation_mode=mode, is_training=False)


def _formats(d: Draw) -> dict[str, str]:
    axes = d.pick("NHWC", "NHWC", "NDHWC")
    orders = ["".join(d.random.sample(axes, len(axes))) for _ in range(2)]
    return {"src_format": orders[0], "dst_format": "NHWW" if d.rarely() else orders[1]}


@cases("DataFormatDimMap")
def dim_map(d: Draw) -> list[Edge]:
    formats, shape = _formats(d), d.pick([], [3])
    axes = [d.axis(len(formats["src_format"])) for _ in range(3)]
    return d.run(d.operand(np.resize(np.array(axes, d.index_type()), shape)), **formats)


@cases("DataFormatVecPermute")
def vec_permute(d: Draw) -> list[Edge]:
    formats = _formats(d)
    shape = [len(formats["src_format"]) - d.pick(0, 2), *d.pick([], [2])]
    return d.run(d.tensor(d.like(shape)), **formats)


@cases("SoftmaxCrossEntropyWithLogits")
def cross_entropy(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), [*d.sizes(1), d.between(1, 5)]
    labels = np.abs(d.values(d.broadcastable(shape), dtype))
    return d.run(d.tensor(shape, dtype), d.operand(labels))


@cases("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(d: Draw) -> list[Edge]:
    rows, classes = d.sizes(2)
    return d.run(d.tensor([rows, classes]), d.operand(d.indices(d.like([rows]), classes)))
