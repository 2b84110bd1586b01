"""Convolutions, pools, normalisations and resizing."""

from typing import Any

import numpy as np

from tools.differential.draw import FLOATS, Draw, cases
from tools.differential.graph import Edge


def _window(d: Draw, spatial: int, paddings: list[str], dilate: bool) -> dict[str, Any]:
    """The attributes that place a window, for channels last."""

    def each_axis(most: int) -> list[int]:
        return [1, *(d.between(1, most) for _ in range(spatial)), 1]

    attributes: dict[str, Any] = {"strides": each_axis(3), "padding": d.pick(*paddings)}
    if dilate:
        attributes["dilations"] = each_axis(d.pick(1, 2))
    if attributes["padding"] == "EXPLICIT":
        margins = [d.between(0, 2) for _ in range(2 * spatial)]
        attributes["explicit_paddings"] = [0, 0, *margins, 0, 0]
    return attributes


def _image(d: Draw, spatial: int, channels: int) -> list[int]:
    most = {1: 9, 2: 6, 3: 4}[spatial]
    return [*d.sizes(1, most=2), *(d.between(most // 2, most) for _ in range(spatial)), channels]


def _use_xla(d: Draw, wanted: bool, image: list[int]) -> list[int]:
    """XLA refuses a window that is larger than its image, where the CPU kernels give nothing."""
    d.uses_xla = wanted
    least = 3 if len(image) == 5 else 5
    return [image[0], *(max(size, least * wanted) for size in image[1:-1]), image[-1]]


def _cpu_crops(window: dict[str, Any]) -> bool:
    """Long strides can make the 3-D CPU kernels pad by a negative amount. XLA never does."""
    strides = window["strides"]
    return len(strides) == 5 and window["padding"] == "SAME" and max(strides) > 2


def _kernel(d: Draw, spatial: int) -> list[int]:
    return [d.between(1, 2 if spatial == 3 else 3) for _ in range(spatial)]


def _paddings(spatial: int) -> list[str]:
    return ["SAME", "VALID", "EXPLICIT"] if spatial == 2 else ["SAME", "VALID"]


@cases("Conv2D Conv3D Conv")
def convolution(d: Draw) -> list[Edge]:
    spatial = {"Conv2D": 2, "Conv3D": 3}.get(d.name) or d.between(2, 3)
    dtype, groups, inputs = d.dtype(), d.pick(1, 1, 2), d.between(1, 2)
    window = _window(d, spatial, _paddings(spatial), dilate=True)
    is_beyond_cpu = d.name != "Conv2D" and (groups > 1 or max(window["dilations"]) > 1)
    is_beyond_cpu = is_beyond_cpu or _cpu_crops(window)
    image = d.tensor(_use_xla(d, is_beyond_cpu, _image(d, spatial, inputs * groups)), dtype)
    weights = d.tensor([*_kernel(d, spatial), inputs + d.rarely(), d.between(1, 2) * groups], dtype)
    if d.name == "Conv":
        window["groups"] = groups
        if d.flag() and not is_beyond_cpu:
            batches = d.tensor([2, *image.value.shape], dtype)
            return d.run(batches, weights, batch_dims=2, **window)
    return d.run_in_any_layout(image, weights, **window)


@cases("DepthwiseConv2dNative")
def depthwise(d: Draw) -> list[Edge]:
    dtype, channels = d.dtype(), d.between(1, 3)
    window = _window(d, 2, _paddings(2), dilate=True)
    is_beyond_cpu = max(window["dilations"]) > 1 or window["strides"][1] != window["strides"][2]
    image = d.tensor(_use_xla(d, is_beyond_cpu, _image(d, 2, channels)), dtype)
    weights = d.tensor([*_kernel(d, 2), channels + d.rarely(), d.between(1, 2)], dtype)
    return d.run_in_any_layout(image, weights, **window)


@cases("Conv2DBackpropInput Conv3DBackpropInputV2")
def transposed_convolution(d: Draw) -> list[Edge]:
    spatial = int(d.name[4])
    dtype, inputs, outputs = d.dtype(among=FLOATS), d.between(1, 2), d.between(1, 2)
    window, groups = _window(d, spatial, _paddings(spatial), dilate=True), d.pick(1, 1, 1, 2)
    is_beyond_cpu = groups > 1 or max(window["dilations"]) > 1 or _cpu_crops(window)
    image = _use_xla(d, is_beyond_cpu, _image(d, spatial, inputs * groups))
    kernel, outputs = _kernel(d, spatial), outputs * groups
    reach = np.subtract(kernel, 1) * window["dilations"][1:-1] * (window["padding"] != "SAME")
    margins = np.reshape(window.get("explicit_paddings", [0] * 2 * len(image)), [-1, 2]).sum(1)
    sizes = np.ceil((image[1:-1] + margins[1:-1] - reach) / window["strides"][1:-1]).astype(int)
    weights = d.tensor([*kernel, inputs, outputs], dtype)
    gradient = d.tensor(d.like([image[0], *sizes, outputs]), dtype)
    return d.run_in_any_layout(d.ints(image, "int32"), weights, gradient, at=2, **window)


@cases("MaxPool AvgPool MaxPool3D AvgPool3D")
def pool(d: Draw) -> list[Edge]:
    spatial = 3 if d.name.endswith("3D") else 2
    window = _window(d, spatial, _paddings(2 if d.name == "MaxPool" else 3), dilate=False)
    sizes = [1, *_kernel(d, spatial), 1]
    image = d.tensor(_use_xla(d, _cpu_crops(window), _image(d, spatial, d.between(1, 2))))
    return d.run_in_any_layout(image, ksize=sizes, **window)


@cases("MaxPoolV2")
def max_pool_v2(d: Draw) -> list[Edge]:
    window = _window(d, 2, _paddings(3), dilate=False)
    size, strides = d.ints([1, *_kernel(d, 2), 1], "int32"), d.ints(window["strides"], "int32")
    return d.run(d.tensor(_image(d, 2, 2)), size, strides, padding=window["padding"])


@cases("BiasAdd BiasAddV1")
def bias_add(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.sizes(d.between(2 - d.rarely(), 5), most=3)
    run = d.run_in_any_layout if d.name == "BiasAdd" else d.run
    return run(d.tensor(shape, dtype), d.tensor(d.like(shape[-1:]), dtype))


@cases("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(d: Draw) -> list[Edge]:
    rank = d.pick(4, 5) if d.name.endswith("V3") else 4
    shape, training, factor = d.sizes(rank, most=3), d.flag(), d.pick(1.0, 0.25)
    running = [0] if training and factor == 1 and d.flag() else shape[-1:]
    results = d.run_in_any_layout(
        d.tensor(shape),
        d.tensor(d.like(shape[-1:]), "float32"),
        d.tensor(shape[-1:], "float32"),
        d.tensor(running, "float32"),
        d.operand(np.abs(d.values(running, "float32"))),
        epsilon=d.pick(0.001, 0.5),
        exponential_avg_factor=factor,
        is_training=training,
        data_format="NHWC" if rank == 4 else "NDHWC",
    )
    # The other results are scratch space for the gradient.
    return results[:3]


@cases("LRN")
def response_norm(d: Draw) -> list[Edge]:
    image = d.tensor([*d.sizes(3, most=2), d.between(1, 6)])
    beta = d.pick(0.5, 0.75, 1.0)
    return d.run(image, depth_radius=d.between(0, 3), bias=d.pick(1.0, 2.0), alpha=0.3, beta=beta)


@cases("ResizeBilinear ResizeNearestNeighbor")
def resize(d: Draw) -> list[Edge]:
    image = d.tensor([d.between(1, 2), *d.sizes(2, most=5), d.between(1, 2)])
    corners, centres = (True, True) if d.rarely() else d.pick((0, 0), (1, 0), (0, 1))
    size = d.ints(d.sizes(2, most=7), "int32")
    return d.run(image, size, align_corners=bool(corners), half_pixel_centers=bool(centres))


@cases("ExtractImagePatches")
def patches(d: Draw) -> list[Edge]:
    window = _window(d, 2, _paddings(3), dilate=True)
    window["rates"] = window.pop("dilations")
    return d.run(d.tensor(_image(d, 2, d.between(1, 2))), ksizes=[1, *_kernel(d, 2), 1], **window)
