"""TensorFlow 1's graphs: frames, tensor arrays and reference variables, run by a session."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tools.state.case import Call, Replay, replay_exported

v1 = tf.compat.v1

# From the inputs `x` and `n`, the output of each signature.
Build = Callable[[Any, Any], dict[str, Any]]
Statement = Callable[[Any, Any], Any]

_OPTIMIZERS = """AdaMax Adadelta Adagrad AdagradV2 Adam AddSign CenteredRMSProp Ftrl FtrlV2
GradientDescent Momentum PowerSign ProximalAdagrad ProximalGradientDescent RMSProp AdagradDA"""
_SPARSE_OPTIMIZERS = """Adadelta Adagrad AdagradDA AdagradV2 CenteredRMSProp Ftrl FtrlV2 Momentum
ProximalAdagrad ProximalGradientDescent RMSProp"""


def check(program: str, build: Build, folder: Path) -> None:
    """Calls each signature a few times: in a session, in Tenfold, and after an export."""
    # Grappler's arithmetic rewrites can lose the control edges that order these programs.
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session(config=config) as session:
            x, n = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int32, [], "n")
            outputs = build(x, n)
            session.run(v1.global_variables_initializer())
            builder = v1.saved_model.Builder(str(folder / "model"))
            signatures = {
                name: v1.saved_model.predict_signature_def({"x": x, "n": n}, {"y": y})
                for name, y in outputs.items()
            }
            builder.add_meta_graph_and_variables(session, ["serve"], signatures)
            builder.save()
            variables = {variable.op.name: variable for variable in v1.global_variables()}
            replay, calls = Replay(program, folder, session.run(variables)), []
            for step, count in enumerate([2, 0, 3]):
                given = np.random.default_rng(step).uniform(-1, 1, (4 - step % 2, 3))
                for name, y in outputs.items():
                    inputs = {"x": given.astype(np.float32), "n": np.int32(count)}
                    found = session.run(y, {x: inputs["x"], n: count})
                    calls.append(Call(name, inputs, {"y": found}, session.run(variables)))
                    replay.expect(calls[-1], replay.run(name, inputs))
        replay_exported(program, folder, calls)
    finally:
        v1.enable_control_flow_v2()


def scan(x: Any, _: Any) -> dict[str, Any]:
    """One signature adds a scan's result to a variable, which another only reads."""
    total = v1.Variable([1.0, 2.0, 3.0], name="total", use_resource=False)
    scanned = tf.scan(lambda a, e: tf.sin(a) + e, tf.map_fn(tf.square, x))
    return {"add": v1.assign_add(total, scanned[-1]) + 0.0, "peek": total * x}


def references(x: Any, n: Any) -> dict[str, Any]:
    """Every op that writes through a reference, each to variables of its own."""

    def variable(name: str, value: Any = (0.5, 1.0, 1.5)) -> Any:
        return v1.Variable(np.array(value, np.float32), name=name, use_resource=False)

    written = []
    names = [f"Apply{name}" for name in _OPTIMIZERS.split()]
    for name in [*names, *(f"SparseApply{name}" for name in _SPARSE_OPTIMIZERS.split())]:
        given = {"grad": x[0] / 4, "delta": x[0], "lr_power": -0.5, "mg": variable("mg", [0] * 3)}
        given |= {"indices": [0, n % 2, 2], "global_step": np.int64(2)}
        for index, port in enumerate(op_def_registry.get(name).input_arg):
            if port.name not in given:
                given[port.name] = variable(f"{name}_{port.name}") if port.is_ref else 1 / index
        ports = {port.name: given[port.name] for port in op_def_registry.get(name).input_arg}
        written.append(getattr(tf.raw_ops, name)(**{k: _below_one(v) for k, v in ports.items()}))
    for kind in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]:
        for name, indices in [(f"Scatter{kind}", [n % 3]), (f"ScatterNd{kind}", [[n % 3]])]:
            if op := getattr(tf.raw_ops, name, None):
                written.append(op(ref=variable(name), indices=indices, updates=x[0, :1] + 2))
    written.append(variable("sliced")[1:].assign(x[1, :2]))
    counter = v1.Variable(0, name="counter", use_resource=False)
    count = tf.cast(tf.raw_ops.CountUpTo(ref=counter, limit=9), tf.float32)
    is_ready = tf.cast(v1.is_variable_initialized(counter), tf.float32)
    return {"step": tf.stack([tf.add(each, count + is_ready) for each in written])}


def _below_one(operand: Any) -> Any:
    return 0.9 * operand if isinstance(operand, float) and operand > 0 else operand


class Writer:
    """Random programs in which a vector `y` orders all reads and writes. By the seed, they have
    reference variables, or resource variables and also TensorFlow 2's loops and branches."""

    def __init__(self, seed: int) -> None:
        self.random, self.is_resource = random.Random(seed), seed % 2 == 1
        self.variables: list[Any] = []

    def build(self, x: Any, n: Any) -> dict[str, Any]:
        for index in range(3):
            value = [self.random.uniform(-1, 1) for _ in range(3)]
            self.variables.append(
                v1.Variable(value, name=f"v{index}", use_resource=self.is_resource)
            )
        return {name: self.block(3)(x[0], n) + x[1] for name in ["first", "second"]}

    def block(self, depth: int) -> Statement:
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 3))]

        def run(y: Any, k: Any) -> Any:
            for statement in statements:
                y = statement(y, k)
            return y

        return run

    def statement(self, depth: int) -> Statement:
        if depth == 0 or self.random.random() < 0.4:
            return self.simple()
        one, other, extra = self.block(depth - 1), self.block(depth - 1), self.random.randint(0, 2)

        def branch(y: Any, k: Any) -> Any:
            return tf.cond(y[0] > y[1], lambda: one(y, k), lambda: other(y, k))

        def loop(y: Any, k: Any) -> Any:
            def step(i: Any, y: Any) -> Any:
                return i + 1, one(y, i)

            return v1.while_loop(lambda i, _: i < k + extra, step, (0, y), parallel_iterations=1)[1]

        chosen = self.random.choice([branch, loop])
        if self.is_resource and self.random.random() < 0.3:
            return lambda y, k: tf.function(chosen, autograph=False)(y, k)
        return chosen

    def simple(self) -> Statement:
        v, kind = self.random.choice(self.variables), self.random.randrange(6)

        def read(y: Any) -> Any:
            # A reference is read by the op that uses it, which must itself wait for `y`.
            with tf.control_dependencies([y]):
                return tf.sin((v.read_value() + y) / 2)

        def run(y: Any, k: Any) -> Any:
            if kind < 2:
                return read(y)
            if kind == 2:
                return tf.scan(lambda a, e: (tf.sin(a) + e) / 2, y)
            write = [
                lambda: v.assign(tf.cos(y)),
                lambda: v.assign_sub(y / 8),
                lambda: v.scatter_add(tf.IndexedSlices(y[:1] / 8, [k % 3])),
            ][kind - 3]()
            with tf.control_dependencies([write]):
                return tf.negative(y)

        return run
