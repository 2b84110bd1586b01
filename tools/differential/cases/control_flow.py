"""Functions, branches, loops and checks, and slices whose start is known only at run time."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _count(d: Draw, low: int, high: int) -> Edge:
    return d.operand(np.array(d.between(low, high), "int32"))


@cases("IdentityN")
def identity_n(d: Draw) -> list[Edge]:
    return d.run([d.tensor(d.shape(), dtype) for dtype in ("float32", "int64")])


@cases("CheckNumerics")
def check_numerics(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), edges=d.flag()), message="the logits")


@cases("Assert")
def assertion(d: Draw) -> list[Edge]:
    def checked(x: Any) -> Any:
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x < 6), ["too large:", x])]):
            return x + 1

    return d.call(checked, d.tensor(d.shape(), "int32"))


def _stateful(d: Draw, x: Any) -> Any:
    """`x`, behind an effect unless the op under test is the stateless form."""
    return x if d.name.startswith("Stateless") else tf.debugging.check_numerics(x, "x")


@cases("If StatelessIf")
def branch(d: Draw) -> list[Edge]:
    def choose(condition: Any, x: Any, index: Any) -> Any:
        # The gather must be checked only when its branch is taken.
        return tf.cond(
            condition, lambda: (x * tf.gather(x, index), x), lambda: (_stateful(d, x), -x)
        )

    return d.call(choose, d.tensor([], bool), d.tensor([3], "float32"), _count(d, 0, 3))


@cases("Case StatelessCase")
def switch(d: Draw) -> list[Edge]:
    def choose(index: Any, x: Any) -> Any:
        return tf.switch_case(index, [lambda: _stateful(d, x) + 1, lambda: x * x, lambda: -x])

    return d.call(choose, _count(d, -1, 3), d.tensor(d.shape(), "float32"))


@cases("While StatelessWhile")
def loop(d: Draw) -> list[Edge]:
    def recur(steps: Any, rows: Any, weights: Any) -> Any:
        def step(index: Any, state: Any) -> Any:
            flat = tf.reshape(_stateful(d, state), [1, tf.shape(weights)[0]])
            return index + 1, tf.tanh(tf.matmul(flat, weights)[0] + rows[index])

        start = (0, tf.zeros(tf.shape(rows)[1:]))
        free = (tf.TensorShape([]), tf.TensorShape([None]))
        return tf.while_loop(lambda index, _: index < steps, step, start, shape_invariants=free)

    size = d.between(1, 3)
    rows, weights = d.tensor([4, size], "float32"), d.tensor([size, size], "float32")
    return d.call(recur, _count(d, 0, 5), rows, weights)


@cases("While.until")
def loop_on_data(d: Draw) -> list[Edge]:
    def halve(x: Any) -> Any:
        return tf.while_loop(lambda x: tf.reduce_any(abs(x) > 0.3), lambda x: [x / 2], [x])

    return d.call(halve, d.tensor(d.shape(), "float32"))


@cases("ToBool")
def to_bool(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.pick([], d.shape()), d.pick("bool", "int32", "float32")))


@cases("StridedSlice.moving")
def moving_slice(d: Draw) -> list[Edge]:
    def column(x: Any, at: Any) -> Any:
        return x[::-1, at, tf.newaxis]

    def window(x: Any, at: Any) -> Any:
        return x[..., at : at + 2], x[:, at + 1 : at + 4 : 2]

    body, at = d.pick((column, _count(d, -7, 6)), (window, _count(d, 0, 2)))
    return d.call(body, d.tensor([2, 6], "float32"), at)


@cases("Range.moving")
def moving_range(d: Draw) -> list[Edge]:
    def positions(x: Any, past: Any) -> Any:
        return tf.range(past, tf.shape(x)[0] + past)

    return d.call(positions, d.tensor(d.sizes(1), "float32"), _count(d, -3, 9))


@cases("XlaDynamicUpdateSlice XlaDynamicSlice")
def xla_slice(d: Draw) -> list[Edge]:
    shape = [d.between(1, 4) for _ in range(2)]
    sizes = [d.between(1, size) for size in shape]

    def update(x: Any, part: Any, at: Any) -> Any:
        return tf.function(xla.dynamic_update_slice, jit_compile=True)(x, part, at)

    def read(x: Any, part: Any, at: Any) -> Any:
        return tf.function(lambda x, at: xla.dynamic_slice(x, at, sizes), jit_compile=True)(x, at)

    operands = d.tensor(shape, "float32"), d.tensor(sizes, "float32"), d.tensor([2], "int32")
    return d.call(update if "Update" in d.name else read, *operands)
