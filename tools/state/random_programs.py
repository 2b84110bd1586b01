"""Random programs of nested loops, branches and calls over variables and tensor lists.

No step magnifies an error much. Otherwise a loop would be chaotic, and the last bit of a sine would
decide the result.
"""

import random
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tools.state.case import Case

# A statement turns a vector of three floats and a list of four such vectors into new ones. It also
# sees a small integer that is not negative.
State = tuple[Any, Any]
Statement = Callable[[Any, Any, Any], State]
LENGTH = 4


class Writer:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        # A vector that is the same in every step of every loop.
        self.fixed: Any = None
        self.variables = [
            tf.Variable([self.random.uniform(-1, 1) for _ in range(3)], name=f"v{index}")
            for index in range(4)
        ]

    def block(self, depth: int) -> Statement:
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 3))]

        def run(y: Any, items: Any, k: Any) -> State:
            for statement in statements:
                y, items = statement(y, items, k)
            return y, items

        return run

    def statement(self, depth: int) -> Statement:
        if depth > 0 and self.random.random() < 0.6:
            kinds = [self.branch, self.switch, self.loop, self.loop, self.call]
            return self.random.choice(kinds)(depth - 1)
        return self.simple()

    def simple(self) -> Statement:
        # The last variable is only read, so it stays a constant.
        v, u = self.random.choice(self.variables[:-1]), self.random.choice(self.variables)
        shift = self.random.randrange(LENGTH)
        writes: list[Callable[[Any, Any], Any]] = [
            lambda y, k: v.assign(y),
            lambda y, k: v.assign_add((y * tf.tanh(u) - v) / 4),
            lambda y, k: v.assign_sub((v + tf.sin(u)) / 4),
            lambda y, k: v.scatter_add(tf.IndexedSlices(y[:1] / 8, [(k + shift) % 3])),
        ]
        write = self.random.choice(writes)

        def store(y: Any, items: Any, k: Any) -> State:
            write(y, k)
            return y, items

        choices: list[Statement] = [
            store,
            store,
            lambda y, items, k: (tf.sin((y + u) / 2), items),
            lambda y, items, k: (tf.cos(y) * tf.tanh(u.sparse_read(k % 3)), items),
            lambda y, items, k: (y / 2 + tf.tanh(self.fixed * shift) / 2, items),
            lambda y, items, k: (y, items.write((k + shift) % LENGTH, y)),
            lambda y, items, k: ((y + items.read((k + shift) % LENGTH)) / 2, items),
        ]
        return self.random.choice(choices)

    def branch(self, depth: int) -> Statement:
        one, other = self.block(depth), self.block(depth)
        limit = self.random.choice([None, None, None, 0, 1])

        def run(y: Any, items: Any, k: Any) -> Any:
            test = y[0] > y[1] if limit is None else tf.constant(limit) > 0
            return tf.cond(test, lambda: one(y, items, k), lambda: other(y, items, k))

        return run

    def switch(self, depth: int) -> Statement:
        blocks = [self.block(depth) for _ in range(3)]
        return lambda y, items, k: tf.switch_case(
            k, [lambda block=block: block(y, items, k) for block in blocks]
        )

    def loop(self, depth: int) -> Statement:
        body, extra = self.block(depth), self.random.randint(0, 2)
        counter = self.random.choice([None, None, self.variables[0]])

        def run(y: Any, items: Any, k: Any) -> State:
            def goes_on(i: Any, *_: Any) -> Any:
                if counter is not None:
                    counter.assign_add([0.25] * 3)
                return i < k + extra

            def step(i: Any, y: Any, items: Any) -> tuple[Any, ...]:
                return (i + 1, *body(y, items, i))

            return tuple(tf.while_loop(goes_on, step, (0, y, items), parallel_iterations=1)[1:])

        return run

    def call(self, depth: int) -> Statement:
        body = self.block(depth)

        def run(y: Any, items: Any, k: Any) -> State:
            inner = tf.function(lambda y, k: body(y, new_list(), k)[0], autograph=False)
            return inner(y, k), items

        return run

    def signature(self) -> Callable[[Any, Any], Any]:
        body = self.block(3)

        def run(x: Any, n: Any) -> Any:
            self.fixed = x[2]
            y, items = body(x[0], new_list().write(0, x[1]), n)
            return y, items.stack()

        return run


def new_list() -> Any:
    return tf.TensorArray(tf.float32, LENGTH, element_shape=[3], clear_after_read=False)


def case(seed: int) -> Case:
    writer = Writer(seed)
    signatures = {name: writer.signature() for name in ["first", "second"]}
    return Case(f"random-{seed}", signatures, writer.variables)
