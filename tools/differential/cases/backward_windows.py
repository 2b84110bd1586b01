"""The gradients of convolutions, pools and image ops. Each runs its forward op for the shapes."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import FLOATS, Draw, cases
from tools.differential.graph import Array, Edge

_ORDERED = ["strides", "dilations", "ksize", "explicit_paddings"]


def _each_axis(d: Draw, spatial: int, most: int) -> list[int]:
    return [1, *(d.between(1, most) for _ in range(spatial)), 1]


def _image(d: Draw, spatial: int, channels: int) -> list[int]:
    least = 5 if spatial == 2 else 3
    return [d.between(1, 2), *(d.between(least, least + 2) for _ in range(spatial)), channels]


def _window(d: Draw, spatial: int, is_explicit: bool = False) -> dict[str, Any]:
    # Longer strides can make the 3-D CPU kernels pad by a negative amount.
    window: dict[str, Any] = {"strides": _each_axis(d, spatial, 5 - spatial)}
    window["padding"] = d.pick("SAME", "VALID", *["EXPLICIT"] * is_explicit)
    if window["padding"] == "EXPLICIT":
        window["explicit_paddings"] = [0, 0, *(d.between(0, 1) for _ in range(4)), 0, 0]
    return window


def _stops(image: list[int], taps: list[int], window: dict[str, Any]) -> list[int]:
    dilations = window.get("dilations", window.get("rates", [1] * len(image)))[1:-1]
    reach = np.subtract(taps, 1) * dilations * (window["padding"] != "SAME")
    margins = np.reshape(window.get("explicit_paddings", [0] * 2 * len(image)), [-1, 2]).sum(1)
    return [int(n) for n in -((reach - image[1:-1] - margins[1:-1]) // window["strides"][1:-1])]


def _in_any_layout(d: Draw, operands: list[Edge], images: list[int], **options: Any) -> Edge:
    """Runs the op, and sometimes records it with the channels of its `images` first."""
    result = d.run(*operands, **options)[0]
    if d.flag():
        return result
    rank = result.value.ndim
    order, node = [0, rank - 1, *range(1, rank - 1)], d.definition.node.pop()
    for at in images:
        edge = operands[at]
        is_shape = edge.value.ndim == 1
        moved = (
            d.constant(edge.value[order]) if is_shape else d.op("Transpose", edge, d.ints(order))[0]
        )
        node.input[at] = moved.name
    for key in (key for key in _ORDERED if key in node.attr):
        values = node.attr[key].list.i
        values[:] = np.reshape(values, [rank, -1])[order].ravel().tolist()
    node.attr["data_format"].s = b"NCHW" if rank == 4 else b"NCDHW"
    d.definition.node.append(node)
    d.steps.append(f"{node.name} now has its channels first")
    return result if "Filter" in d.name else Edge(node.name, result.value.transpose(order))


@cases("""Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv3DBackpropFilter Conv3DBackpropFilterV2
    DepthwiseConv2dNativeBackpropFilter""")
def filter_gradient(d: Draw) -> list[Edge]:
    spatial, is_depthwise = 3 if "3D" in d.name else 2, "Depthwise" in d.name
    takes_filter = d.name in ("Conv2DBackpropFilterV2", "Conv3DBackpropFilter")
    dtype = "float32" if takes_filter else d.dtype(among=FLOATS[2:])
    inputs, outputs, groups = d.between(1, 3), d.between(1, 3), 1
    window = _window(d, spatial, is_explicit=spatial == 2)
    if not takes_filter and d.between(0, 2) == 0:
        d.uses_xla, groups = True, 1 if is_depthwise else d.between(1, 2)
        window["dilations"] = _each_axis(d, spatial, 2)
    elif is_depthwise:
        window["strides"][2] = window["strides"][1]
    image, taps = _image(d, spatial, inputs * groups), _each_axis(d, spatial, 5 - spatial)[1:-1]
    sizes = [*taps, inputs, outputs * groups]
    channels = outputs * (inputs if is_depthwise else groups)
    gradient = d.tensor(d.like([image[0], *_stops(image, taps, window), channels]), dtype)
    if not takes_filter:
        operands = [d.tensor(image, dtype), d.ints(sizes, "int32"), gradient]
        return [_in_any_layout(d, operands, [0, 2], **window)]
    kernel = tf.raw_ops.Conv3DBackpropFilterV2 if spatial == 3 else tf.raw_ops.Conv2DBackpropFilter
    d.stand_in = lambda x, _, g: kernel(input=x, filter_sizes=sizes, out_backprop=g, **window)
    return d.run(d.tensor(image, dtype), d.tensor(sizes, dtype), gradient, **window)


@cases("AvgPoolGrad AvgPool3DGrad")
def mean_gradient(d: Draw) -> list[Edge]:
    spatial = 3 if "3D" in d.name else 2
    image, window = _image(d, spatial, d.between(1, 2)), _window(d, spatial)
    sizes = d.pick(window["strides"], _each_axis(d, spatial, 3))
    gradient = d.tensor([image[0], *_stops(image, sizes[1:-1], window), image[-1]])
    return [_in_any_layout(d, [d.ints(image, "int32"), gradient], [0, 1], ksize=sizes, **window)]


@cases("""MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradGrad MaxPoolGradGradV2
    MaxPool3DGradGrad""")
def max_gradient(d: Draw) -> list[Edge]:
    spatial, dtype = 3 if "3D" in d.name else 2, d.dtype(among=FLOATS)
    window = _window(d, spatial, is_explicit=d.name == "MaxPoolGrad")
    window["ksize"] = _each_axis(d, spatial, 3)
    if window["padding"] == "EXPLICIT":
        window["ksize"] = [1, d.between(2, 3), d.between(2, 3), 1]
    x = d.values(_image(d, spatial, d.between(1, 2)), "float32")
    y = (tf.raw_ops.MaxPool3D if spatial == 3 else tf.raw_ops.MaxPool)(input=x, **window).numpy()
    gradient = d.values(x.shape if "GradGrad" in d.name else y.shape, dtype)
    operands = [d.operand(value.astype(dtype)) for value in (x, y, gradient)]
    if d.name.endswith("V2"):
        operands += [d.ints(window.pop(key), "int32") for key in ("ksize", "strides")]
        return d.run(*operands, **window)
    return [_in_any_layout(d, operands, [0, 1, 2], **window)]


@cases("MaxPoolGradWithArgmax")
def argmax_gradient(d: Draw) -> list[Edge]:
    options = {"ksize": _each_axis(d, 2, 3), "include_batch_in_index": d.flag(), **_window(d, 2)}
    x = d.tensor(_image(d, 2, d.between(1, 2)), "float32")
    y, positions = d.op("MaxPoolWithArgmax", x, Targmax=tf.int64, **options)
    return d.run(x, d.tensor(d.like(y.value.shape), "float32"), positions, **options)


@cases("FractionalMaxPoolGrad FractionalAvgPoolGrad")
def fractional_gradient(d: Draw) -> list[Edge]:
    dtype, overlapping = d.dtype(), d.flag()
    x = d.values(_image(d, 2, d.between(1, 2)), dtype)
    forward = getattr(tf.raw_ops, d.name.removesuffix("Grad"))
    ratios = [1.0, d.pick(1.41, 2.0), d.pick(1.2, 1.73, 2.6), 1.0]
    seeds = {"deterministic": True, "seed": d.between(1, 99), "seed2": 1}
    results = forward(value=x, pooling_ratio=ratios, overlapping=overlapping, **seeds)
    y, *edges = (d.operand(result.numpy()) for result in results)
    first = [d.operand(x), y] if "Max" in d.name else [d.ints(x.shape, "int64")]
    return d.run(*first, d.tensor(y.value.shape, dtype), *edges, overlapping=overlapping)


@cases("Dilation2DBackpropInput Dilation2DBackpropFilter")
def dilation_gradient(d: Draw) -> list[Edge]:
    dtype, image, taps = d.dtype(), _image(d, 2, d.between(1, 2)), _each_axis(d, 2, 3)[1:-1]
    window = {**_window(d, 2), "rates": _each_axis(d, 2, 2)}
    gradient = d.tensor(d.like([image[0], *_stops(image, taps, window), image[3]]), dtype)
    return d.run(d.tensor(image, dtype), d.tensor([*taps, image[3]], dtype), gradient, **window)


def _resized(d: Draw) -> tuple[list[int], list[int]]:
    """The shapes of some images, before and after."""
    d.types.add("float32")
    count, channels = d.between(1, 2), d.between(1, 3)
    before, after = ([count, d.between(1, 7), d.between(1, 7), channels] for _ in range(2))
    return before, after


@cases("ResizeBilinearGrad ResizeNearestNeighborGrad ResizeBicubicGrad")
def resize_gradient(d: Draw) -> list[Edge]:
    (before, after), dtype = _resized(d), d.dtype(among=FLOATS[2:])
    corners, centres = d.pick((False, False), (True, False), (False, True))
    operands = d.tensor(after, "float32"), d.tensor(before, dtype)
    if "Nearest" in d.name:
        operands = d.tensor(after, dtype), d.ints(before[1:3], "int32")
    return d.run(*operands, align_corners=corners, half_pixel_centers=centres)


def _floats(d: Draw, shape: list[int], low: float, high: float) -> Array:
    values = [d.random.uniform(low, high) for _ in range(int(np.prod(shape)))]
    return np.array(values, "float32").reshape(shape)


@cases("ScaleAndTranslateGrad")
def scaling_gradient(d: Draw) -> list[Edge]:
    before, after = _resized(d)
    operands = [d.tensor(after, "float32"), d.tensor(before, "float32")]
    operands += [d.operand(_floats(d, [2], -0.1, 3)), d.operand(_floats(d, [2], -2, 2))]
    kernel = d.pick("lanczos3", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
    return d.run(*operands, kernel_type=kernel, antialias=d.flag())


@cases("CropAndResizeGradImage CropAndResizeGradBoxes")
def crop_gradient(d: Draw) -> list[Edge]:
    (image, crop), count = _resized(d), d.between(1, 3)
    gradient = d.tensor([count, *crop[1:]], "float32")
    boxes = d.operand(_floats(d, [count, 4], -0.2, 1.2))
    indices = d.operand(d.indices([count], image[0]).astype("int32"))
    if "Boxes" in d.name:
        return d.run(gradient, d.operand(d.values(image, "float32") / 8), boxes, indices)
    options = {"T": tf.as_dtype(d.dtype()), "method": d.pick("bilinear", "nearest")}
    return d.run(gradient, boxes, indices, d.ints(image, "int32"), **options)
