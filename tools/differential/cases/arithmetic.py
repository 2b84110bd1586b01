"""Elementwise ops, reductions and products."""

import numpy as np
import tensorflow as tf

from tools.differential.draw import FLOATS, INTEGERS, TYPES, Draw, cases
from tools.differential.graph import Edge


@cases("""Abs Neg Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos Tan Asin Acos
    Atan Sinh Cosh Tanh Asinh Acosh Atanh Erfc Erfinv Lgamma Digamma Sigmoid Floor Ceil
    Rint IsNan IsInf IsFinite Invert PopulationCount Conj Relu Relu6 Elu Selu Softplus Softsign
    ZerosLike OnesLike Identity StopGradient PreventGradient Snapshot GuaranteeConst DeepCopy""")
def unary(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), edges=True))


@cases("Erf")
def erf(d: Draw) -> list[Edge]:
    # In float64, TensorFlow's CPU kernel gives NaN at the infinities, where 1 and -1 are right.
    dtype = d.dtype()
    return d.run(d.tensor(d.shape(), dtype, edges=dtype != np.float64))


@cases("Round")
def round_(d: Draw) -> list[Edge]:
    # TensorFlow's CPU kernel turns every integer into 0; `tf.round` never calls it.
    return d.run(d.tensor(d.shape(), d.dtype(among=FLOATS), edges=True))


@cases("""Add AddV2 Sub Mul Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod DivNoNan
    MulNoNan Xdivy Xlogy Xlog1py Maximum Minimum SquaredDifference Atan2 Less LessEqual Greater
    GreaterEqual BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift""")
def binary(d: Draw) -> list[Edge]:
    return d.run(*_pair(d, d.dtype(), edges=True))


def _pair(d: Draw, dtype: object, edges: bool) -> list[Edge]:
    shape = d.shape()
    return [d.tensor(d.broadcastable(shape), dtype, edges) for _ in range(2)]


@cases("Equal NotEqual")
def equality(d: Draw) -> list[Edge]:
    if d.rarely():
        dtype = d.dtype()
        return d.run(d.tensor([2], dtype), d.tensor([3], dtype), incompatible_shape_error=False)
    return d.run(*_pair(d, d.dtype(), edges=True))


@cases("ApproximateEqual")
def approximate_equal(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    return d.run(
        d.tensor(shape, dtype), d.tensor(d.like(shape), dtype), tolerance=d.pick(0.25, 1.1)
    )


@cases("Pow")
def power(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    if d.flag():
        exponent = np.array(d.pick(0, 1, 2, 3, 4, -1, -2, 0.5, -0.5)).astype(dtype)
        return d.run(d.tensor(d.shape(), dtype, edges=True), d.constant(exponent))
    return d.run(*_pair(d, dtype, edges=tf.as_dtype(dtype).is_floating))


@cases("LogicalAnd LogicalOr")
def logical(d: Draw) -> list[Edge]:
    return d.run(*_pair(d, bool, edges=False))


@cases("LogicalNot")
def logical_not(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), bool))


@cases("LeakyRelu")
def leaky_relu(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), edges=True), alpha=d.pick(0.2, 0.0, 1.5, -0.5))


@cases("Real Imag Angle ComplexAbs")
def complex_part(d: Draw) -> list[Edge]:
    dtype = d.dtype()
    return d.run(d.tensor(d.shape(), dtype), Tout=tf.as_dtype(dtype).real_dtype)


@cases("Complex")
def make_complex(d: Draw) -> list[Edge]:
    part, whole = d.pick(("float32", tf.complex64), ("float64", tf.complex128))
    return d.run(*_pair(d, part, edges=False), Tout=whole)


@cases("AddN")
def add_n(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    return d.run([d.tensor(d.like(shape), dtype) for _ in range(d.between(1, 4))])


@cases("Select")
def select(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    condition = d.tensor(d.like(d.pick(shape, shape[:1], [])), bool)
    return d.run(condition, d.tensor(shape, dtype, True), d.tensor(d.like(shape), dtype, True))


@cases("SelectV2")
def select_v2(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(), d.shape()
    return d.run(*(d.tensor(d.broadcastable(shape), kind, True) for kind in (bool, dtype, dtype)))


@cases("ClipByValue")
def clip(d: Draw) -> list[Edge]:
    dtype, shape = d.dtype(among=FLOATS + INTEGERS), d.shape()
    bounds = [d.tensor(d.pick([], d.like(shape)), dtype) for _ in range(2)]
    return d.run(d.tensor(shape, dtype, edges=True), *bounds)


@cases("Cast")
def cast(d: Draw) -> list[Edge]:
    source, target = (tf.as_dtype(d.pick(*TYPES)) for _ in range(2))
    # C++ leaves a float that does not fit its integer undefined.
    undefined = target.is_integer and (source.is_floating or source.is_complex)
    value = d.values(d.shape(), source.as_numpy_dtype, edges=not undefined)
    if undefined and target.is_unsigned:
        value = np.asarray(np.abs(value)).astype(value.dtype)
    return d.run(d.operand(value), DstT=target, Truncate=d.flag())


@cases("Bitcast")
def bitcast(d: Draw) -> list[Edge]:
    source = tf.as_dtype(d.pick(*INTEGERS, "float32", "float64", "complex64"))
    target = tf.as_dtype(d.pick(*INTEGERS))
    parts = [target.size // source.size] if target.size > source.size else []
    value = d.tensor(d.shape(0, 2) + d.like(parts), source.as_numpy_dtype)
    there = d.run(value, type=target)
    return there + d.run(there[0], type=source)


@cases("Sum Prod Mean Max Min All Any EuclideanNorm")
def reduction(d: Draw) -> list[Edge]:
    dtype = bool if d.name in ("All", "Any") else d.dtype()
    shape = d.sizes(d.between(0, 3), most=3)
    axes = [axis - d.pick(0, len(shape)) for axis in range(len(shape)) if d.flag()]
    d.random.shuffle(axes)
    axes += [d.axis(len(shape))] if d.rarely() else []
    value = d.tensor(shape, dtype, edges=d.name in ("Max", "Min"))
    return d.run(
        value, d.ints(axes[0] if len(axes) == 1 and d.flag() else axes), keep_dims=d.flag()
    )


@cases("ArgMax ArgMin")
def arg_extreme(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    value = d.tensor(shape, edges=d.flag())
    return d.run(value, d.ints(d.axis(len(shape)), "int32"), output_type=d.index_type())


@cases("Cumsum Cumprod")
def scan(d: Draw) -> list[Edge]:
    shape = d.shape(1)
    return d.run(d.tensor(shape), d.ints(d.axis(len(shape))), exclusive=d.flag(), reverse=d.flag())


@cases("Softmax LogSoftmax")
def softmax(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(0 if d.rarely() else 1), edges=d.flag()))


@cases("L2Loss")
def l2_loss(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape()))


@cases("TopKV2")
def top_k(d: Draw) -> list[Edge]:
    shape = [*d.shape(0, 2), d.between(1, 7)]
    k = d.nudge([d.between(0, shape[-1])])[0]
    return d.run(d.tensor(shape), d.ints(k, "int32"), index_type=d.index_type())


def _matrices(d: Draw, flip_left: bool, flip_right: bool) -> tuple[list[int], list[int]]:
    m, k, n = d.sizes(3, most=5)
    return [k, m] if flip_left else [m, k], d.like([n, k] if flip_right else [k, n])


@cases("MatMul")
def matmul(d: Draw) -> list[Edge]:
    dtype, a, b = d.dtype(), d.flag(), d.flag()
    left, right = _matrices(d, a, b)
    return d.run(d.tensor(left, dtype), d.tensor(right, dtype), transpose_a=a, transpose_b=b)


@cases("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(d: Draw) -> list[Edge]:
    dtype = d.dtype("Ta" if d.name.endswith("V3") else "T")
    x, y, batch = d.flag(), d.flag(), d.sizes(d.between(0, 2), most=3)
    vary = d.like if d.name == "BatchMatMul" else d.broadcastable
    operands = [d.tensor(vary(batch) + matrix, dtype) for matrix in _matrices(d, x, y)]
    wide = "int32" if np.dtype(dtype).itemsize == 1 else dtype
    extra = {"Tout": tf.as_dtype(wide)} if d.name.endswith("V3") else {}
    return d.run(*operands, adj_x=x, adj_y=y, **extra)


@cases("Einsum")
def einsum(d: Draw) -> list[Edge]:
    dtype, sizes = d.dtype(), dict(zip("abcD", d.sizes(4, most=3), strict=True))
    batch = d.sizes(d.between(0, 2), most=2)
    terms, operands = [], []
    for _ in range(d.pick(1, 2, 2)):
        labels = [d.pick(*sizes) for _ in range(d.between(0, 3))]
        shape = d.like([sizes[label] for label in labels])
        if d.flag():
            at = d.between(0, len(labels))
            labels.insert(at, "...")
            shape[at:at] = d.broadcastable(batch)
        terms.append(labels)
        operands.append(d.tensor(shape, dtype))
    seen = sorted({label for term in terms for label in term})
    output = [label for label in seen if (not d.rarely() if label == "..." else d.flag())]
    output += [label for label in output if label != "..." and d.rarely()]
    d.random.shuffle(output)
    return d.run(operands, equation=f"{','.join(map(''.join, terms))}->{''.join(output)}")
