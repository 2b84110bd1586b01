"""Random TensorFlow 1 graphs of nested loops and branches."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
_MOST_DEPTH = 3


@dataclass(frozen=True)
class Program:
    """A graph from the input `x` to the output `y`, which may read the variable `w`."""

    seed: int
    graph: Any
    x: np.ndarray[Any, Any]


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.predicates: list[Any] = []

    def value(self, known: list[Any], depth: int) -> Any:
        """A vector of three floats, computed from some of `known`."""
        kinds: list[Callable[[list[Any], int], Any]] = [self.arithmetic]
        if depth < _MOST_DEPTH:
            kinds += [self.branch, self.branch, self.loop, self.case]
        return self.random.choice(kinds)(known, depth)

    def block(self, known: list[Any], depth: int, count: int) -> list[Any]:
        known, predicates = list(known), list(self.predicates)
        for _ in range(self.random.randint(0, 2)):
            known.append(self.value(known, depth))
        self.predicates = predicates
        return [known[-1], *self.random.choices(known, k=count - 1)]

    def arithmetic(self, known: list[Any], _: int) -> Any:
        a, b = known[-1], self.random.choice(known)
        constant = [self.random.uniform(-1, 1) for _ in range(3)]
        formulas = [lambda: tf.tanh(a + b), lambda: a * constant - b, lambda: tf.constant(constant)]
        return self.random.choices(formulas, weights=[3, 3, 1])[0]()

    def branch(self, known: list[Any], depth: int) -> Any:
        if not self.predicates or self.random.random() < 0.6:
            total = tf.reduce_sum(self.random.choice(known))
            self.predicates.append(total > self.random.uniform(-0.5, 0.5))

        def side() -> list[Any]:
            return self.block(known, depth + 1, 2)

        first, second = v1.cond(self.random.choice(self.predicates), side, side)
        return first - 0.5 * second

    def case(self, known: list[Any], depth: int) -> Any:
        total = tf.reduce_sum(self.random.choice(known))

        def side() -> Any:
            return self.block(known, _MOST_DEPTH, 1)[0]

        return v1.case([(total < -0.3, side), (total > 0.3, side)], default=side)

    def loop(self, known: list[Any], depth: int) -> Any:
        steps, limit = self.random.randint(0, 3), self.random.choice(known)

        def goes_on(step: Any, a: Any, _: Any) -> Any:
            return tf.logical_and(step < steps, tf.reduce_sum(a - limit) < 4.3)

        def body(step: Any, a: Any, b: Any) -> list[Any]:
            return [step + 1, *self.block([*known, b, a], depth + 1, 2)]

        _, a, b = v1.while_loop(goes_on, body, [0, *self.random.choices(known, k=2)])
        return a if self.random.random() < 0.3 else a + b


def random_program(seed: int) -> Program:
    v1.disable_control_flow_v2()
    graph, writer = tf.Graph(), _Writer(seed)
    with graph.as_default():
        x = v1.placeholder(tf.float32, [3], name="x")
        w = v1.Variable([0.5, -0.25, 0.125], use_resource=seed % 2 == 0, name="w")
        known = [tf.convert_to_tensor(w), x]
        for _ in range(2):
            known.append(writer.value(known, 0))
        tf.add(known[-1] + known[-2], x, name="y")
    return Program(seed, graph, np.random.default_rng(seed).normal(size=3).astype(np.float32))
