"""Small programs for what finite differences cannot check: TensorFlow's conventions.

Each takes `x`, of shape [?, 4], and a variable `w` of shape [4, 4].
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Program = Callable[[Any, Any], list[Any]]
PROGRAMS: dict[str, Program] = {}


def program(function: Program) -> Program:
    PROGRAMS[function.__name__] = function
    return function


def save(name: str, path: Path) -> dict[str, Any]:
    """Writes a program as a SavedModel, and gives inputs for it."""
    rng = np.random.default_rng(1)
    model = tf.Module()
    model.w = tf.Variable(rng.normal(size=[4, 4]).astype("float32"), name="w")

    def serve(x: Any) -> dict[str, Any]:
        return {f"y{index}": y for index, y in enumerate(PROGRAMS[name](x, model.w))}

    spec = tf.TensorSpec([None, 4], name="x")
    signature = tf.function(serve, input_signature=[spec], autograph=False)
    tf.saved_model.save(model, str(path), signatures=signature)
    return {"x": rng.normal(size=[3, 4]).astype("float32")}


@program
def kinks(x: Any, w: Any) -> list[Any]:
    """Exact zeros and ties."""
    whole = x + tf.stop_gradient(tf.round(x) - x)
    unary = [tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.selu, tf.abs, tf.sign]
    binary = [tf.maximum, tf.minimum, tf.math.divide_no_nan, tf.math.multiply_no_nan]
    images = tf.reshape(whole, [1, -1, 4, 1])
    return [
        *(function(whole) for function in unary),
        *(function(whole, whole[::-1]) for function in binary),
        tf.reduce_max(whole, 1),
        tf.reduce_prod(whole, 0),
        tf.clip_by_value(whole, 0.0, 1.0),
        tf.nn.max_pool2d(images, 2, 1, "SAME"),
        tf.math.unsorted_segment_max(whole, [0, 0, 1], 2),
        tf.math.top_k(whole, 2).values,
        tf.math.xlogy(whole, tf.exp(w[0])),
        tf.cast(tf.cast(x, tf.int32), tf.float32) * x + tf.floor(x),
        tf.nn.softmax_cross_entropy_with_logits(whole, x),
    ]


@program
def straight_through(x: Any, w: Any) -> list[Any]:
    low, high = -tf.abs(w[0]), tf.abs(w[1])
    images = tf.reshape(x, [1, -1, 4, 1])
    shear = [[1.0, 0.2, 0.1, -0.1, 0.9, 0.0, 0.01, 0.0]]
    warp = {
        "images": images,
        "transforms": shear,
        "output_shape": [3, 3],
        "interpolation": "BILINEAR",
    }
    return [
        tf.quantization.fake_quant_with_min_max_args(x, -0.5, 0.5),
        tf.quantization.fake_quant_with_min_max_vars(x, low[0], high[0]),
        tf.quantization.fake_quant_with_min_max_vars_per_channel(x, low, high),
        tf.quantization.quantize_and_dequantize_v2(x, -0.5, 0.5, range_given=True),
        tf.raw_ops.QuantizeAndDequantizeV2(
            input=x, input_min=-0.5, input_max=0.5, range_given=True
        ),
        tf.raw_ops.ImageProjectiveTransformV2(**warp),
        tf.raw_ops.ImageProjectiveTransformV3(**warp, fill_value=0.0),
    ]


@program
def samples(x: Any, w: Any) -> list[Any]:
    """The bounds are near the mean, since TensorFlow's quantiles lose all digits in the tails."""
    low, high = w[1] - 1, w[1] + 1
    return [
        tf.random.stateless_gamma(tf.shape(x), [1, 2], tf.exp(x)),
        tf.random.stateless_parameterized_truncated_normal(
            [3, 4], [1, 2], w[1] + x / 2, tf.exp(w[0] / 2), low, high
        ),
    ]


@program
def custom(x: Any, w: Any) -> list[Any]:
    """Custom gradients that use a value between, a variable, and an argument, also in a loop."""

    def scaled(x: Any) -> Any:
        between = tf.sin(x)

        def gradient(dy: Any, variables: Any) -> Any:
            return dy * between * w[0], [tf.matmul(x, dy, transpose_a=True) * 3]

        return tf.matmul(tf.round(x), w), gradient

    doubled = tf.custom_gradient(lambda h: (tf.tanh(h), lambda dy: dy * 2))
    step = (lambda i, h: i < 3, lambda i, h: (i + 1, doubled(h) + x))
    passed = tf.grad_pass_through(tf.round)(x)
    return [
        tf.custom_gradient(scaled)(x),
        tf.nn.silu(x),
        passed * x,
        tf.while_loop(*step, (0, x))[1],
    ]


@program
def loops(x: Any, w: Any) -> list[Any]:
    def halve(h: Any) -> Any:
        return (tf.cond(h[0, 0] > 0, lambda: h * 0.5, lambda: tf.tanh(h @ w) * 0.3),)

    # TensorFlow cannot differentiate a loaded loop whose branch reads a variable.
    w = tf.identity(w)
    return [
        tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(w, state) + row), x),
        tf.map_fn(lambda row: tf.map_fn(lambda it: it * w[0], row), x),
        tf.while_loop(lambda h: tf.norm(h) > 0.5, halve, (x,))[0],
        tf.switch_case(tf.argmax(x[0], output_type=tf.int32), [lambda: x * x, lambda: x @ w]),
    ]


@program
def embedding(x: Any, w: Any) -> list[Any]:
    ids = tf.argmax(x, 1)
    return [tf.nn.embedding_lookup(w, ids) * x, tf.gather(w, [[0, 3], [3, 3]])]


@program
def second_order(x: Any, w: Any) -> list[Any]:
    """A penalty on a gradient, which the model computes with TensorFlow's gradient ops."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        images = tf.nn.conv2d(tf.reshape(x, [1, -1, 2, 2]), tf.reshape(w, [2, 2, 2, 2]), 1, "SAME")
        # TensorFlow's second gradient of a pool that keeps its size fails finite differences.
        pooled = tf.nn.max_pool2d(tf.nn.bias_add(tf.tanh(images), w[0, :2]), 2, 1, "VALID")
        loss = tf.reduce_sum(tf.sigmoid(tf.nn.elu(pooled[:, 1:])) ** 2)
    return list(tape.gradient(loss, [x, w]))
