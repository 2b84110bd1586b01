"""Rounding to a few bits, and back."""

from typing import Any

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


def _floats(d: Draw, shape: list[int], dtype: Any = "float32") -> Edge:
    values = [
        d.pick(d.random.uniform(-4, 4), d.between(-8, 8) / 4)
        for _ in range(np.prod(shape, dtype=int))
    ]
    return d.operand(np.array(values, dtype).reshape(shape))


def _range(d: Draw, shape: list[int], dtype: Any = "float32") -> tuple[Array, Array]:
    low = np.asarray(d.values(shape, dtype) - 1, dtype)
    return low, np.asarray(low + abs(d.values(shape, dtype)) * 2 + 0.25, dtype)


def _levels(d: Draw) -> dict[str, Any]:
    return {
        "num_bits": d.pick(1, 17) if d.rarely() else d.pick(2, 4, 8, 8, 16),
        "narrow_range": d.flag(),
    }


@cases("FakeQuantWithMinMaxArgs")
def fake_quant_args(d: Draw) -> list[Edge]:
    low, high = _range(d, [])[:: -1 if d.rarely() else 1]
    return d.run(_floats(d, d.shape()), min=float(low), max=float(high), **_levels(d))


@cases("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_vars(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    ends = _range(d, d.like(shape[-1:]) if d.name.endswith("Channel") else [])
    kept = np.float32(not d.rarely())
    return d.run(
        _floats(d, shape), *(d.operand(np.asarray(end * kept)) for end in ends), **_levels(d)
    )


@cases("QuantizeAndDequantize")
def quantize_and_dequantize(d: Draw) -> list[Edge]:
    low, high = _range(d, [])
    results = d.run_as(
        "QuantizeAndDequantizeV2",
        _floats(d, d.shape()),
        d.constant(low),
        d.constant(high),
        signed_input=d.flag(),
        num_bits=d.pick(2, 4, 8),
        range_given=d.flag(),
    )
    node = d.definition.node[-1]
    del node.input[1:]
    node.attr["input_min"].f, node.attr["input_max"].f = float(low), float(high)
    return results


@cases("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
def quantize_and_dequantize_v2(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(1), d.dtype()
    axis, bits = d.between(-1, len(shape) - 1), 0 if d.rarely() else d.pick(2, 4, 8, 16)
    ends = _range(d, shape[axis : axis + 1] if axis >= 0 else [], dtype)
    operands = [_floats(d, shape, dtype), *map(d.operand, ends)]
    attributes: dict[str, Any] = {
        key: d.flag() for key in ("signed_input", "range_given", "narrow_range")
    }
    if d.name.endswith("V3"):
        return d.run(*operands, d.ints(bits, "int32"), axis=axis, **attributes)
    # These kernels refuse a given range for each channel, which the ops' definition allows.
    attributes["range_given"] &= axis < 0
    rounding = d.pick("HALF_TO_EVEN", "HALF_UP")
    return d.run(*operands, num_bits=bits, round_mode=rounding, axis=axis, **attributes)
