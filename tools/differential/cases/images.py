"""Resizing, warping, colour and boxes."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import TYPES, Draw, cases
from tools.differential.graph import Array, Edge

#: Those that the ops' signatures allow.
_PIXELS = [name for name in TYPES if name not in ("uint32", "uint64")]
_KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"


def _floats(d: Draw, shape: list[int], low: float, high: float, dtype: Any = "float32") -> Array:
    values = [d.random.uniform(low, high) for _ in range(int(np.prod(shape)))]
    return np.array(values, dtype).reshape(shape)


def _scalar(d: Draw, value: float, dtype: Any = "float32") -> Edge:
    return d.operand(np.array([value] if d.rarely() and d.rarely() else value, dtype))


def _image(d: Draw, dtype: Any = None) -> Edge:
    shape = [*d.sizes(1, most=2), d.between(1, 9), d.between(1, 9), d.between(1, 5)]
    return d.tensor(shape, dtype or d.dtype(among=_PIXELS))


def _size(d: Draw, most: int = 8) -> Edge:
    return d.operand(np.array(d.sizes(2, most), "int32"))


@cases("ResizeBicubic")
def bicubic(d: Draw) -> list[Edge]:
    corners, centres = (True, True) if d.rarely() else d.pick((0, 0), (1, 0), (0, 1))
    alignment = {"align_corners": bool(corners), "half_pixel_centers": bool(centres)}
    return d.run(_image(d), _size(d, 13), **alignment)


@cases("ResizeArea")
def area(d: Draw) -> list[Edge]:
    return d.run(_image(d), _size(d, 13), align_corners=d.flag())


@cases("ScaleAndTranslate")
def scale_and_translate(d: Draw) -> list[Edge]:
    image, size = _image(d), _size(d)
    scale = (size.value / image.value.shape[1:3]).astype("float32")
    shift = np.zeros(2, "float32")
    if d.flag():
        scale, shift = _floats(d, [2], -0.1, 3), _floats(d, [2], -2, 2)
    kernel = "sinc" if d.rarely() else d.pick(*_KERNELS.split())
    operands = image, size, d.operand(scale), d.operand(shift)
    return d.run(*operands, kernel_type=kernel, antialias=d.flag())


@cases("CropAndResize")
def crop_and_resize(d: Draw) -> list[Edge]:
    image, count = _image(d), d.between(0, 3)
    boxes = d.pick(_floats(d, [count, 4], -0.2, 1.2), np.abs(d.values([count, 4], "float32")) / 2)
    if count and d.rarely():
        boxes[0, 0] = np.nan
    indices = d.indices(d.like([count]), len(image.value)).astype("int32")
    operands = image, d.operand(boxes), d.operand(indices), _size(d, 5)
    return d.run(*operands, method=d.pick("bilinear", "nearest"), extrapolation_value=-3.0)


@cases("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projective_transform(d: Draw) -> list[Edge]:
    image = _image(d, d.dtype("dtype"))
    count = d.pick(1, *d.like(image.value.shape[:1]))
    matrices = d.values([count, 8], "float32") * np.array([1, 1, 4, 1, 1, 4, 0.25, 0.25], "f4")
    matrices[:, 6:] *= d.flag()
    fill = [_scalar(d, d.pick(0.0, 2.5))] if d.name.endswith("3") else []
    modes = {
        "interpolation": d.pick("NEAREST", "BILINEAR"),
        "fill_mode": d.pick("CONSTANT", "NEAREST", "REFLECT", "WRAP"),
    }
    return d.run(image, d.operand(matrices), _size(d, 6), *fill, **modes)


def _colours(d: Draw, least_rank: int, dtype: Any) -> Edge:
    shape = d.like([*d.sizes(d.between(least_rank - 1 - d.rarely(), 3), most=3), 3])
    quarters = d.values(shape, dtype)
    return d.operand(d.pick(quarters, np.abs(quarters) / dtype(2), _floats(d, shape, 0, 1, dtype)))


@cases("RGBToHSV HSVToRGB")
def colour_space(d: Draw) -> list[Edge]:
    return d.run(_colours(d, 1, d.dtype()))


@cases("AdjustHue AdjustSaturation AdjustContrastv2")
def adjust(d: Draw) -> list[Edge]:
    return d.run(_colours(d, 3, np.float32), _scalar(d, d.pick(0.0, 0.3, -0.45, 0.9, 1.0, 2.2)))


@cases("AdjustContrast")
def clipped_contrast(d: Draw) -> list[Edge]:
    def successor(images: Any, factor: Any, low: Any, high: Any) -> Any:
        floats = tf.cast(images, tf.float32)
        adjusted = tf.raw_ops.AdjustContrastv2(images=floats, contrast_factor=factor)
        return tf.clip_by_value(adjusted, low, high)

    d.stand_in = successor
    limits = [d.operand(np.array(limit, "float32")) for limit in (-1, 3)]
    return d.run(d.tensor(d.shape(2, 4)), _scalar(d, d.pick(0.5, 2.0)), *limits)


@cases("DrawBoundingBoxes DrawBoundingBoxesV2")
def draw_boxes(d: Draw) -> list[Edge]:
    count, channels = d.between(1, 2), 2 if d.rarely() else d.pick(1, 3, 4)
    image = d.tensor([count, d.between(1, 7), d.between(1, 7), channels])
    boxes = _floats(d, [*d.like([count]), d.pick(0, 2, 12), 4], -0.4, 0.9) + np.array(
        [0, 0, 0.5, 0.5], "f4"
    )
    colours = [d.tensor([d.between(0, 3), d.pick(channels, 4, 3)], "float32")]
    return d.run(image, d.operand(boxes), *colours[: d.name.endswith("2")])


def _boxes(d: Draw, shape: list[int], dtype: Any = "float32") -> Edge:
    """Corners in eighths, in any order, so that the overlaps are the same in every float type."""
    corners = [d.between(-1, 9) / 8 for _ in range(4 * int(np.prod(shape)))]
    return d.operand(np.array(corners, dtype).reshape([*shape, 4]))


def _threshold(d: Draw) -> float:
    return 1.5 if d.rarely() else d.pick(0.0, 0.125, 0.25, 0.5, 1.0)


@cases("NonMaxSuppression " + " ".join(f"NonMaxSuppressionV{n}" for n in range(2, 6)))
def suppression(d: Draw) -> list[Edge]:
    version, count = int(d.name[-1]) if d.name[-1].isdigit() else 1, d.between(0, 14)
    sigma = -1.0 if d.rarely() else d.pick(0.0, 0.5, 0.1)
    dtype = "float32" if version == 1 or (version == 5 and sigma) else d.dtype()
    limit = _scalar(d, -1 if d.rarely() else d.between(0, 10), "int32")
    operands = [_boxes(d, d.like([count]), dtype), d.tensor([count], dtype), limit]
    if version == 1:
        return d.run(*operands, iou_threshold=_threshold(d))
    scalars = [_threshold(d), d.pick(-np.inf, 0.0, 0.25) if not sigma else 0.125, sigma]
    operands += [_scalar(d, value, dtype) for value in scalars[: {2: 1, 5: 3}.get(version, 2)]]
    return d.run(*operands, **({"pad_to_max_output_size": d.flag()} if version > 3 else {}))


@cases("NonMaxSuppressionWithOverlaps")
def suppression_with_overlaps(d: Draw) -> list[Edge]:
    count = d.between(0, 8)
    operands = d.tensor(d.like([count, count]), "float32"), d.tensor([count], "float32")
    limit = _scalar(d, d.between(0, 6), "int32")
    return d.run(*operands, limit, _scalar(d, d.pick(0.0, 1.0)), _scalar(d, d.pick(-9.0, 0.0)))


@cases("CombinedNonMaxSuppression")
def combined_suppression(d: Draw) -> list[Edge]:
    batch, count, classes = d.between(1, 2), d.pick(d.between(1, 8), 150), d.between(1, 4)
    boxes = _boxes(d, [batch, *d.like([count, d.pick(1, classes)])])
    # The order of equal scores is left open.
    scores = d.operand(_floats(d, [batch, count, classes], -0.5, 1))
    limits = [_scalar(d, 0 if d.rarely() else d.between(1, 12), "int32") for _ in range(2)]
    thresholds = _scalar(d, _threshold(d)), _scalar(d, d.pick(-np.inf, 0.3))
    return d.run(boxes, scores, *limits, *thresholds, pad_per_class=d.flag(), clip_boxes=d.flag())
