"""Ops on `qint8` and its relatives, which enter and leave a graph as plain integers."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.util.quantization import uniform_quant_ops_attr_pb2

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge

_MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]


def _as_quantized(edge: Edge, name: str) -> Edge:
    return Edge(edge.name, edge.value.view(tf.as_dtype(name).as_numpy_dtype))


def _integers(d: Draw, shape: list[int], name: str) -> Edge:
    limits = np.iinfo(name[1:])
    numbers = [
        d.between(max(limits.min, -900), min(limits.max, 900)) for _ in range(math.prod(shape))
    ]
    values = np.array(numbers, name[1:]).reshape(shape)
    if d.flag():
        constant = d.constant(values)
        node = d.definition.node[-1]
        node.attr["dtype"].type = node.attr["value"].tensor.dtype = tf.as_dtype(
            name
        ).as_datatype_enum
        return _as_quantized(constant, name)
    return _as_quantized(d.op("Bitcast", d.operand(values), type=name)[0], name)


def _plain(d: Draw, edge: Edge, name: str) -> list[Edge]:
    return d.op("Bitcast", _as_quantized(edge, name), type=name[1:])


def _floats(d: Draw, shape: list[int], low: float = -4, high: float = 4) -> Edge:
    numbers = [d.random.uniform(low, high) for _ in range(math.prod(shape))]
    return d.operand(np.array(numbers, "float32").reshape(shape))


def _shape(d: Draw) -> list[int]:
    return [d.between(1, 4) for _ in range(d.between(1, 3))]


def _range(d: Draw, shape: list[int], mode: str) -> tuple[list[Edge], dict[str, Any]]:
    axis = -1 if mode == "MIN_FIRST" else d.between(-1, len(shape) - 1)
    each = d.like([shape[axis]]) if axis >= 0 else []
    ends = [_floats(d, each, -3, 0.5), _floats(d, each, 0.5, 3)]
    return ends, {"mode": mode, "axis": axis, "narrow_range": d.flag()}


@cases("QuantizeV2")
def quantize(d: Draw) -> list[Edge]:
    shape, name, mode = _shape(d), d.pick("qint8", "quint8", "qint16", "quint16"), d.pick(*_MODES)
    ends, attributes = _range(d, shape, mode)
    if mode == "SCALED" and d.flag():
        attributes["round_mode"] = "HALF_TO_EVEN"
    levels, *used = d.op(d.name, _floats(d, shape), *ends, T=name, **attributes)
    return _plain(d, levels, name) + used


@cases("Dequantize")
def dequantize(d: Draw) -> list[Edge]:
    shape, name = _shape(d), d.pick("qint8", "quint8", "qint16", "quint16", "qint32")
    ends, attributes = _range(d, shape, d.pick(*_MODES))
    return d.run(_integers(d, shape, name), *ends, dtype="float32", **attributes)


def _affine(
    d: Draw, shape: list[int], axis: int, prefix: str = "", most: int = 127
) -> tuple[list[Edge], dict[str, Any]]:
    each = [shape[axis]] if axis >= 0 else []
    operands = [_floats(d, each, 0.01, 0.2), d.tensor(each, "int32")]
    attributes = {"axis": axis, "min_val": -most - 1, "max_val": most}
    return operands, {f"{prefix}quantization_{key}": value for key, value in attributes.items()}


@cases("UniformQuantize")
def uniform_quantize(d: Draw) -> list[Edge]:
    shape, name = _shape(d), d.pick("qint8", "qint32")
    operands, attributes = _affine(d, shape, d.between(-1, len(shape) - 1))
    return _plain(d, d.run(_floats(d, shape), *operands, Tout=name, **attributes)[0], name)


@cases("UniformDequantize")
def uniform_dequantize(d: Draw) -> list[Edge]:
    shape = _shape(d)
    operands, attributes = _affine(d, shape, d.between(-1, len(shape) - 1))
    levels = _integers(d, d.like(shape), d.pick("qint8", "qint32"))
    return d.run(levels, *operands, Tout="float32", **attributes)


@cases("UniformRequantize")
def uniform_requantize(d: Draw) -> list[Edge]:
    shape = _shape(d)
    axis, levels = d.between(-1, len(shape) - 1), _integers(d, shape, d.pick("qint8", "qint32"))
    (old, before), (new, after) = (
        _affine(d, shape, d.pick(-1, axis), side) for side in ("input_", "output_")
    )
    return _plain(d, d.run(levels, *old, *new, Tout="qint8", **before, **after)[0], "qint8")


@cases("UniformQuantizedClipByValue")
def uniform_clip(d: Draw) -> list[Edge]:
    shape = _shape(d)
    operands, attributes = _affine(d, shape, d.between(-1, len(shape) - 1))
    bounds = list(operands[0].value.shape)
    levels = [_integers(d, each, "qint32") for each in (shape, bounds, bounds)]
    return _plain(d, d.run(*levels, *operands, **attributes)[0], "qint32")


def _binary(d: Draw, shapes: list[list[int]], axes: list[int], **attributes: Any) -> list[Edge]:
    """`shapes` and `axes` are for the two operands and the result."""
    is_hybrid, name = d.name.endswith("Hybrid"), "qint32" if d.name.endswith("Add") else "qint8"
    operands = [
        _floats(d, shapes[0]) if is_hybrid else _integers(d, shapes[0], name),
        _integers(d, shapes[1], name),
    ]
    for shape, axis, side in zip(shapes, axes, ["lhs_", "rhs_", "output_"], strict=True):
        if side == "rhs_" or not is_hybrid:
            more, settings = _affine(d, shape, axis, side, 127 if side != "output_" else 20000)
            operands, attributes = operands + more, attributes | settings
    if is_hybrid:
        return d.run(*operands, Tout="float32", **attributes)
    attributes |= {"Tout": "qint32"} if name == "qint8" else {}
    return _plain(d, d.run(*operands, **attributes)[0], "qint32")


@cases("UniformQuantizedAdd")
def uniform_add(d: Draw) -> list[Edge]:
    shape = _shape(d)
    if d.flag():
        return _binary(d, [shape, d.broadcastable(shape), shape], [-1] * 3)
    return _binary(d, [shape] * 3, [d.between(0, len(shape) - 1)] * 3)


@cases("UniformQuantizedDot UniformQuantizedDotHybrid")
def uniform_dot(d: Draw) -> list[Edge]:
    rows, inner, columns = (d.between(1, 5) for _ in range(3))
    axis = d.pick(-1, 1)
    return _binary(
        d, [[rows, inner], [inner, columns], [rows, columns]], [-1, axis, d.pick(-1, axis)]
    )


@cases("UniformQuantizedConvolution UniformQuantizedConvolutionHybrid")
def uniform_convolution(d: Draw) -> list[Edge]:
    batches, groups = d.pick((1, 1), (1, 2), (2, 1))
    features, inner = 2 * d.between(1, 2), d.between(1, 2)
    shapes = [[2, inner * groups, 5, 6], [features, inner, 2, d.between(1, 3)], [1, features, 1, 1]]
    padding, axes = d.pick("SAME", "VALID", "EXPLICIT"), [-1, 0, 1]
    attributes: dict[str, Any] = {
        "padding": padding,
        "batch_group_count": batches,
        "feature_group_count": groups,
    }
    for key in ("window_strides", "lhs_dilation", "rhs_dilation"):
        attributes[key] = [d.between(1, 2), d.between(1, 2)]
    if padding == "EXPLICIT":
        attributes["explicit_padding"] = [d.between(0, 2) for _ in range(4)]
    if d.flag():
        orders = [[0, 2, 3, 1], [2, 3, 1, 0], [0, 2, 3, 1]]
        shapes = [[shape[at] for at in order] for shape, order in zip(shapes, orders, strict=True)]
        axes = [-1, 3, 3]
        attributes["dimension_numbers"] = (
            uniform_quant_ops_attr_pb2.UniformQuantizedConvolutionDimensionNumbersAttr(
                input_feature_dimension=3,
                input_spatial_dimensions=[1, 2],
                kernel_input_feature_dimension=2,
                kernel_output_feature_dimension=3,
                kernel_spatial_dimensions=[0, 1],
                output_feature_dimension=3,
                output_spatial_dimensions=[1, 2],
            ).SerializeToString()
        )
    return _binary(d, shapes, d.pick(axes, [-1] * 3), **attributes)
