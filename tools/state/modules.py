"""Random modules for the passes to work on, as TensorFlow imports them."""

import random
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tools.state import random_programs
from tools.state.case import values_of

Function = Callable[[Any, Any], Any]


def imported(function: Function, variables: list[Any], pipeline: str) -> str:
    """A module whose `main` takes 4 rows and a count, and makes handles that carry their values."""
    specs = [tf.TensorSpec([4, 3]), tf.TensorSpec([], tf.int32)]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    text = str(tf.mlir.experimental.convert_function(concrete, pipeline))
    header = re.search(r"func\.func @\w+\((.*)\) -> (\(.*?\)|\S+) attributes .*\n", text)
    assert header is not None
    types = re.findall(r"%arg\d+: (\S+?),?(?: |$)", header[1])
    lines = [f"func.func @main(%arg0: {types[0]}, %arg1: {types[1]}) -> {header[2]} {{"]
    handle_type = "tensor<!tf_type.resource<tensor<3xf32>>>"
    for index, captured in enumerate(concrete.captured_inputs, 2):
        name = next(v.name[:-2] for v in variables if v.handle is captured)
        value = ", ".join(f"{element:.8e}" for element in values_of(variables)[name])
        attributes = f'container = "", shared_name = "{name}", _value = dense<[{value}]>'
        handle = f'"tf.VarHandleOp"() {{{attributes} : tensor<3xf32>}}'
        lines.append(f"%arg{index} = {handle} : () -> {handle_type}")
    text = text[: header.start()] + "\n".join([*lines, text[header.end() :]])
    if variables:
        text = re.sub(r"tensor<(\*x)?!tf_type\.resource>", handle_type, text)
    return str(tf.mlir.experimental.run_pass_pipeline(text, ""))


# Leaves the types, the calls and the identities as they are.
RAW = "func.func(tf-executor-island-coarsening,tf-executor-to-functional-conversion)"


def stateful(seed: int) -> str:
    writer = random_programs.Writer(seed)
    return imported(writer.signature(), writer.variables, RAW)


def algebra(seed: int) -> Function:
    """Layers with constant scales and shifts, between ops that undo or repeat each other."""
    chance, numbers = random.Random(seed), np.random.default_rng(seed)

    def constant(*shape: int) -> Any:
        return tf.constant(numbers.uniform(0.5, 1.5, shape) * chance.choice([1, -1]), tf.float32)

    def normalise(y: Any) -> Any:
        vectors = [constant(3), constant(3), constant(3), tf.constant([0.5, 1.0, 2.0])]
        image = y if y.shape.rank == 4 else tf.reshape(y, [1, 2, 2, 3])
        return tf.compat.v1.nn.fused_batch_norm(image, *vectors, is_training=False)[0]

    products: list[Callable[[Any], Any]] = [
        lambda y: tf.matmul(tf.reshape(y, [4, 3]), constant(3, 3), transpose_b=seed % 2 == 0),
        lambda y: tf.nn.conv2d(y, constant(2, 2, 3, 3), 1, "SAME"),
        lambda y: tf.nn.depthwise_conv2d(y, constant(2, 2, 3, 1), [1] * 4, "SAME"),
        lambda y: tf.nn.conv2d_transpose(y, constant(2, 2, 3, 3), [1, 2, 2, 3], 1, "SAME"),
    ]
    steps: list[Callable[[Any], Any]] = [
        lambda y: y * constant(*chance.choice([(), (3,), (1, 3)])) / 4,
        lambda y: constant(3) - y,
        lambda y: y - constant(3),
        lambda y: y + constant(*y.shape[-2:]),
        lambda y: tf.nn.bias_add(y, constant(3)),
        normalise,
    ]
    detours: list[Callable[[Any], Any]] = [
        lambda y: tf.negative(tf.negative(y * 1.0)) + 0.0,
        lambda y: tf.transpose(tf.transpose(y, [1, 3, 0, 2]), [2, 0, 3, 1]),
        lambda y: tf.stack(tf.unstack(tf.tile(y, [1] * 4), axis=2), axis=2),
        lambda y: tf.nn.relu(tf.nn.relu(y)) + tf.negative(tf.square(y - 0.5)),
        lambda y: tf.where(tf.logical_not(tf.equal(y, 0.0)), y, tf.cos(y) * tf.cos(y)),
        lambda y: tf.cond(tf.constant(seed) % 2 > 0, lambda: tf.sin(y), lambda: tf.cos(y)),
    ]

    def run(x: Any, _: Any) -> Any:
        y = tf.reshape(x, [1, 2, 2, 3])
        for _ in range(3):
            y = chance.choice(products)(y)
            for step in chance.choices(steps, k=chance.randint(1, 3)):
                y = step(y)
            y = chance.choice(detours)(tf.reshape(tf.tanh(y / 4), [1, 2, 2, 3]))
        return y

    return run


def stack(seed: int) -> Function:
    """Pushes in a loop, and pops in another or in a branch."""
    chance = random.Random(seed)

    def run(x: Any, n: Any) -> Any:
        handle = tf.raw_ops.StackV2(max_size=8, elem_type=tf.float32)

        def push(i: Any, y: Any) -> Any:
            return i + 1, tf.sin(tf.raw_ops.StackPushV2(handle=handle, elem=y))

        def pop(i: Any, y: Any) -> Any:
            popped = tf.raw_ops.StackPopV2(handle=handle, elem_type=tf.float32)
            return i + 1, y / 2 + tf.reshape(popped, [4, 3])

        for _ in range(chance.randint(1, 3)):
            x = push(0, x)[1]
        for step in [push, *chance.sample([pop, push], chance.randint(1, 2))]:
            x = tf.while_loop(lambda i, _: i < n, step, (0, x), parallel_iterations=1)[1]
        return tf.cond(x[0, 0] > x[1, 1], lambda: pop(0, x)[1], lambda: x)

    return run


def array(seed: int) -> Function:
    """Fills a tensor array in a loop or by scattering, and reads or gathers it."""
    chance = random.Random(seed)

    def run(x: Any, n: Any) -> Any:
        shape = {"dtype": tf.float32, "element_shape": [3]}
        handle, flow = tf.raw_ops.TensorArrayV3(size=4, clear_after_read=False, **shape)
        order = chance.sample(range(4), 4)

        def write(i: Any, flow: Any) -> Any:
            index, value = tf.gather(order, i), tf.sin(x[i])
            return i + 1, tf.raw_ops.TensorArrayWriteV3(
                handle=handle, index=index, value=value, flow_in=flow
            )

        if chance.random() < 0.6:
            flow = tf.while_loop(lambda i, _: i < 4, write, (0, flow), parallel_iterations=1)[1]
        else:
            flow = tf.raw_ops.TensorArrayScatterV3(
                handle=handle, indices=order, value=x, flow_in=flow
            )
        row = tf.raw_ops.TensorArrayReadV3(handle=handle, index=n, flow_in=flow, dtype=tf.float32)
        rows = chance.sample(range(4), 2)
        return row + tf.raw_ops.TensorArrayGatherV3(
            handle=handle, indices=rows, flow_in=flow, **shape
        )

    return run
