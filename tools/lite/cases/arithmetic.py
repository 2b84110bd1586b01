"""Elementwise ops and reductions."""

import numpy as np

from tools.lite.draw import BOOL, F32, I32, I64, Draw, Kind, generates

QUANTIZED = "qint8 quint8 qint16"


def camel(name: str) -> str:
    return name.title().replace("_", "")


@generates("CEIL FLOOR ROUND SIN COS SQUARE NEG SIGN ZEROS_LIKE")
def _plain(d: Draw, name: str) -> None:
    kind = d.kind("float32 int32" if name in ("NEG", "SIGN", "ZEROS_LIKE") else "float32")
    shape = d.shape()
    halves = np.round(d.values(shape, kind) * 2) / 2
    d.op(name, [d.input(shape, kind, halves if d.flag() else None)], kind)


@generates("ABS EXP ELU GELU HARD_SWISH LEAKY_RELU RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1")
def _activation(d: Draw, name: str) -> None:
    kind = d.kind(f"float32 {QUANTIZED}")
    x, result = d.input([3, 20], kind), d.like(kind)
    if name == "GELU":
        d.op(name, [x], result, "Gelu", approximate=d.flag())
    elif name == "LEAKY_RELU":
        d.op(name, [x], result, "LeakyRelu", alpha=d.pick(0.2, 0.01, 1.5))
    else:
        d.op(name, [x], result)


@generates("LOG SQRT RSQRT")
def _of_positive(d: Draw, name: str) -> None:
    kind = d.kind("float32 qint8 qint16")
    kind = kind.scaled(kind.scale, 0 if kind.dtype == "int16" else -128) if kind.scales else kind
    values = d.values([60], kind)
    d.op(name, [d.input([60], kind, values if kind.dtype == "int8" else abs(values))], d.like(kind))


@generates("LOGISTIC TANH")
def _sigmoid(d: Draw, name: str) -> None:
    kind = d.like(d.kind(f"float32 {QUANTIZED}"), d.pick(2, 8))
    if kind.dtype == "int16":
        kind = kind.scaled(d.pick(kind.scale, 2**-12, 2**-11))
        result = kind.scaled(2**-15)
    else:
        lowest = 0 if kind.dtype == "uint8" else -128
        result = (
            kind.scaled(1 / 128, lowest + 128) if name == "TANH" else kind.scaled(1 / 256, lowest)
        )
    d.op(name, [d.input([200], kind)], result)


@generates("QUANTIZE")
def _quantize(d: Draw, name: str) -> None:
    kind, result = d.kind(f"float32 float32 {QUANTIZED}"), d.kind(QUANTIZED)
    if kind == F32 and d.flag():
        result = Kind("int8", [d.real(0.01, 0.1) for _ in range(3)], 0, 1)
    d.op(name, [d.input([2, 3, 10], kind)], (result, [2, 3, 10]))


@generates("DEQUANTIZE")
def _dequantize(d: Draw, name: str) -> None:
    channels = Kind(d.pick("int8", "int4"), [d.real(0.01, 0.1) for _ in range(3)], 0, 1)
    kind = d.pick(d.kind(f"float16 {QUANTIZED}"), channels)
    d.op(name, [d.weights([2, 3, 5], kind) if kind == channels else d.input([2, 3, 5], kind)], F32)


@generates("CAST")
def _cast(d: Draw, name: str) -> None:
    types, shape = "float32 float16 int32 int64 int16 uint8 bool", d.shape()
    kind = d.kind(types)
    d.op(name, [d.input(shape, kind, abs(d.values(shape, kind)))], d.kind(types))


@generates("BITCAST")
def _bitcast(d: Draw, name: str) -> None:
    d.op(name, [d.input([3, 2], d.kind("int32 int16"))], d.kind("uint32 uint8"))


@generates("REAL IMAG COMPLEX_ABS")
def _complex(d: Draw, name: str) -> None:
    d.op(name, [d.input(d.shape(), Kind("complex64"))], F32)


@generates("FAKE_QUANT")
def _fake_quant(d: Draw, name: str) -> None:
    ends = {"min": -d.real(0.5, 3), "max": d.real(0.5, 3)}
    d.op(name, [d.input([30])], F32, "FakeQuant", numBits=d.pick(4, 8), **ends)


@generates("BUCKETIZE")
def _bucketize(d: Draw, name: str) -> None:
    x = d.input(d.shape(), d.kind("float32 int32"))
    d.op(name, [x], I32, "Bucketize", boundaries=[-2.0, 0.0, 1.5, 4.0])


def _shapes(d: Draw) -> tuple[list[int], list[int]]:
    shape = d.shape(1, 4)
    other = [d.pick(size, size, 1) for size in shape[d.whole(0, len(shape)) :]]
    return (shape, other) if d.flag() else (other, shape)


@generates("ADD SUB MUL DIV")
def _arithmetic(d: Draw, name: str) -> None:
    kind, (left, right) = d.kind(f"float32 int32 {QUANTIZED} qint8"), _shapes(d)
    other, options = d.like(kind), {"fusedActivationFunction": d.pick(0, 0, 1, 2, 3)}
    divisors = d.values(right, other)
    if name == "DIV":
        divisors, d.steps = (
            np.where(divisors == other.zero, other.zero + 1, divisors),
            int(bool(kind.scales)),
        )
    if name in ("ADD", "SUB"):
        options["potScaleInt16"] = False
    operands = [d.input(left, kind), d.input(right, other, divisors)]
    d.op(name, operands, d.like(kind, 8), camel(name), **options)


@generates("SQUARED_DIFFERENCE PRELU EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def _rescaling(d: Draw, name: str) -> None:
    kind, (left, right) = d.kind(f"float32 int32 qint8 {QUANTIZED}"), _shapes(d)
    result = d.like(kind, 16) if name in ("SQUARED_DIFFERENCE", "PRELU") else BOOL
    if name == "PRELU":
        left, right = [2, 3, 4, 5], d.pick([5], [1, 1, 5], [3, 4, 5])
        if kind.dtype == "int16":
            d.op(name, [d.input(left, kind), d.input(right, d.kind("qint8"))], result)
            return
    d.op(name, [d.input(left, kind), d.input(right, d.pick(kind, d.like(kind)))], result)


_OPERANDS = {
    "MAXIMUM": f"float32 int32 {QUANTIZED}",
    "MINIMUM": f"float32 int64 {QUANTIZED}",
    "FLOOR_DIV": "float32 int32 int8",
    "FLOOR_MOD": "float32 int32 int16",
    "LOGICAL_AND": "bool",
    "LOGICAL_OR": "bool",
    "BITWISE_XOR": "int32 uint8",
    "RIGHT_SHIFT": "int32 int8 uint8",
    "POW": "float32",
}


@generates(" ".join(_OPERANDS))
def _broadcasting(d: Draw, name: str) -> None:
    kind, (left, right) = d.kind(_OPERANDS[name]), _shapes(d)
    second = d.values(right, kind)
    if name.startswith("FLOOR"):
        second = np.where(second == 0, 3, second)
    if name == "RIGHT_SHIFT":
        second = second % 8
    d.op(name, [d.input(left, kind), d.input(right, kind, second)], kind)


@generates("ATAN2 ADD_N LOGICAL_NOT")
def _same_shapes(d: Draw, name: str) -> None:
    shape, kind = d.shape(), BOOL if name == "LOGICAL_NOT" else F32
    d.op(name, [d.input(shape, kind) for _ in range({"ATAN2": 2, "ADD_N": 3}.get(name, 1))], kind)


@generates("SELECT SELECT_V2")
def _select(d: Draw, name: str) -> None:
    kind, shape = d.kind("float32 int32 qint8"), d.shape(1)
    condition = d.pick(shape, [], shape[:1] if name == "SELECT" else shape[-1:])
    d.op(name, [d.input(condition, BOOL), d.input(shape, kind), d.input(shape, kind)], kind)


@generates("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY")
def _reduce(d: Draw, name: str) -> None:
    kind = BOOL if name[-3:] in ("ALL", "ANY") else d.kind(f"float32 int32 qint8 {QUANTIZED}")
    shape = d.shape(1)
    axes = [
        d.whole(-len(shape), len(shape) - 1) for _ in range(d.whole(1, 1 if "PROD" in name else 3))
    ]
    result = kind if name[-3:] in ("MAX", "MIN") else d.like(kind, 4 if name == "MEAN" else 20)
    d.op(name, [d.input(shape, kind), d.constant(axes)], result, "Reducer", keepDims=d.flag())


@generates("ARG_MAX ARG_MIN")
def _position(d: Draw, name: str) -> None:
    shape, (result, code) = d.shape(1), d.pick((I32, 2), (I64, 4))
    axis = d.whole(-len(shape), len(shape) - 1)
    operands = [
        d.input(shape, d.kind("float32 int32 qint8 bool")),
        d.constant(d.pick(axis, [axis])),
    ]
    d.op(name, operands, result, camel(name), outputType=code)


@generates("CUMSUM")
def _cumsum(d: Draw, name: str) -> None:
    kind, shape = d.kind("float32 int32"), d.shape(1)
    operands = [d.input(shape, kind), d.constant(d.whole(-1, len(shape) - 1))]
    d.op(name, operands, kind, "Cumsum", exclusive=d.flag(), reverse=d.flag())


@generates("TOPK_V2")
def _top(d: Draw, name: str) -> None:
    kind, shape = d.kind("float32 int32 qint8"), d.shape(1)
    d.op(name, [d.input(shape, kind), d.constant(d.whole(1, shape[-1]))], [kind, I32])


@generates(
    "SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD "
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN"
)
def _segments(d: Draw, name: str) -> None:
    kind, ids = d.kind("float32 int32"), [d.whole(-1, 3) for _ in range(4)]
    data = d.input([4, *d.shape(0, 2)], kind)
    if name == "SEGMENT_SUM":
        d.op(name, [data, d.input([4], I32, [0, 0, 1, d.whole(1, 2)])], kind)
    else:
        d.op(name, [data, d.input([4], I32, ids), d.constant([5])], kind)
