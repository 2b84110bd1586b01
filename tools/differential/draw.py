"""Seeded random choices of types, shapes and values, for the generators in `cases`."""

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tools.differential.graph import Array, Edge, Graph, to_array

T = TypeVar("T")

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = [*FLOATS, *INTEGERS, "bool", "complex64", "complex128"]

_EDGES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-3, 30.0, -30.0, 1e3]

_WORDS = [
    "",
    " ",
    "a",
    "b",
    "ab",
    "The",
    "cat",
    "ÉTÉ",
    "naïve",
    "日本語",
    "😀",
    "7",
    "-1.5",
    ",",
    "\n",
]
_ODD_BYTES = [b"\0", b"\xff", b"\x80", b"\xe2\x82", b"\xed\xa0\x80", b"\xc0\xaf", b"\t"]


class Draw(Graph):
    """One case of one op."""

    def __init__(self, op: str, seed: int, index: int) -> None:
        super().__init__(op, prefix=f"c{index}")
        self.random = random.Random(f"{op} {seed} {index}")

    def run(self, *inputs: Edge | list[Edge], **attributes: Any) -> list[Edge]:
        """Adds the op under test."""
        return self.op(self.name, *inputs, **attributes)

    def run_as(self, successor: str, *inputs: Edge | list[Edge], **attributes: Any) -> list[Edge]:
        """Adds the op under test, which TensorFlow no longer runs, with its successor's results."""
        try:
            return self.op(successor, *inputs, **attributes)
        finally:
            self.definition.node[-1].op = self.name

    def run_in_any_layout(self, *inputs: Edge, at: int = 0, **attributes: Any) -> list[Edge]:
        """Adds the op under test, whose operand `at` and first result have their channels last.

        TensorFlow has few CPU kernels for channels first, so that form of the op is recorded
        between two transposes, and must give the values of the other.
        """
        results = self.run(*inputs, **attributes)
        rank = inputs[at].value.ndim
        if self.flag():
            return results
        order = [0, rank - 1, *range(1, rank - 1)]
        node = self.definition.node.pop()
        node.input[at] = self.op("Transpose", inputs[at], self.ints(order))[0].name
        if at:  # The sizes of the result come first.
            node.input[0] = self.ints(inputs[0].value[order], "int32").name
        for key in {"strides", "dilations", "ksize", "explicit_paddings"} & set(node.attr):
            values = node.attr[key].list.i
            values[:] = np.reshape(values, [rank, -1])[order].ravel().tolist()
        formats = {"Conv": b"CHANNELS_FIRST", "BiasAdd": b"NCHW"}
        node.attr["data_format"].s = formats.get(self.name, b"NCHW" if rank == 4 else b"NCDHW")
        self.definition.node.append(node)
        self.steps.append(f"{node.name} now has its channels first")
        first = Edge(node.name, results[0].value.transpose(order))
        return [first, *results[1:]]

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def between(self, low: int, high: int) -> int:
        """Both ends are included, and `low` wins if they cross."""
        return self.random.randint(low, max(low, high))

    def flag(self) -> bool:
        return self.random.random() < 0.5

    def rarely(self) -> bool:
        """Whether to make a mistake on purpose, or take a corner."""
        return self.random.random() < 0.06

    def nudge(self, values: Sequence[int]) -> list[int]:
        """`values`, on rare occasions with one of them off by one."""
        nudged = list(values)
        if nudged and self.rarely():
            nudged[self.random.randrange(len(nudged))] += self.pick(-1, 1)
        return nudged

    def like(self, shape: Sequence[int]) -> list[int]:
        """`shape`, or on rare occasions a wrong one."""
        return [abs(size) for size in self.nudge(shape)]

    def dtype(self, attribute: str = "T", among: Sequence[str] = TYPES) -> Any:
        """A type for which TensorFlow has a kernel of this op; often float32."""
        names = [name for name in _kernel_types(self.name, attribute) if name in among]
        name = "float32" if "float32" in names and self.random.random() < 0.3 else self.pick(*names)
        return tf.as_dtype(name).as_numpy_dtype

    def sizes(self, rank: int, most: int = 4) -> list[int]:
        return [0 if self.rarely() and self.flag() else self.between(1, most) for _ in range(rank)]

    def shape(self, least_rank: int = 0, most_rank: int = 3) -> list[int]:
        return self.sizes(self.between(least_rank, most_rank))

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`, unless it is a rare mistake."""
        kept = shape[self.pick(0, 0, self.between(0, len(shape))) :]
        return self.like([self.pick(size, size, size, 1) for size in kept])

    def axis(self, rank: int) -> int:
        return self.pick(rank, -rank - 1) if self.rarely() else self.between(-rank, rank - 1)

    def values(self, shape: Sequence[int], dtype: Any, edges: bool = False) -> Array:
        """Small numbers whose sums are exact, mixed with extreme ones if `edges` is set."""
        kind = tf.as_dtype(dtype)
        numbers = [self._number(kind, edges) for _ in range(math.prod(shape))]
        return np.array(numbers, dtype).reshape(shape)

    def string(self, edges: bool = False) -> bytes:
        """A few words, mixed with NULs and broken UTF-8 if `edges` is set."""
        parts = [
            self.pick(*_ODD_BYTES) if edges and self.rarely() else self.pick(*_WORDS).encode()
            for _ in range(self.between(0, 5))
        ]
        return b"".join(parts)

    def strings(self, value: Any) -> Edge:
        """An operand that holds this string, or these nested lists of them."""
        return self.operand(to_array(value, object))

    def operand(self, value: Array) -> Edge:
        """An input whose shape is more or less known, or sometimes a constant."""
        if self.random.random() < 0.15:
            return self.constant(value)
        partial = [self.pick(size, None) for size in value.shape]
        return self.feed(value, self.pick(list(value.shape), partial, None))

    def tensor(self, shape: Sequence[int], dtype: Any = None, edges: bool = False) -> Edge:
        return self.operand(self.values(shape, dtype or self.dtype(), edges))

    def indices(self, shape: Sequence[int], size: int) -> Array:
        """Positions below `size`, with a rare one out of range."""
        positions = [self.between(0, size - 1) for _ in range(math.prod(shape))]
        if positions and self.rarely():
            positions[self.random.randrange(len(positions))] = self.pick(-1, size)
        return np.array(positions, self.index_type()).reshape(shape)

    def index_type(self) -> str:
        return self.pick("int32", "int64")

    def ints(self, values: Any, dtype: str | None = None) -> Edge:
        """A constant of sizes or axes."""
        return self.constant(values, dtype or self.index_type())

    def _number(self, kind: Any, edges: bool) -> Any:
        extreme = edges and self.random.random() < 0.25
        if kind == tf.string:
            return self.string(edges)
        if kind.is_bool:
            return self.flag()
        if kind.is_complex:
            return complex(self.between(-8, 8) / 4, self.between(-8, 8) / 4)
        if kind.is_integer and extreme:
            return self.pick(int(kind.max), int(kind.min) + 1, 1, 100)
        if kind.is_integer:
            return self.between(0 if kind.is_unsigned else -7, 7)
        if extreme:
            return self.pick(*_EDGES)
        return self.between(-40, 40) / 10 if edges else self.between(-8, 8) / 4


Generator = Callable[[Draw], list[Edge]]

#: For each op or compound, the function that draws a case and gives its results.
GENERATORS: dict[str, Generator] = {}


def cases(names: str) -> Callable[[Generator], Generator]:
    def register(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return register


@functools.cache
def _kernel_types(op: str, attribute: str) -> list[str]:
    found: set[int] = set()
    names = [*TYPES, "string"]
    everything = [tf.as_dtype(name).as_datatype_enum for name in names]
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = {limit.name: limit.allowed_values.list.type for limit in kernel.constraint}
            found.update(limits.get(attribute, everything))
    for declared in op_def_registry.get(op).attr:
        if declared.name == attribute and declared.allowed_values.list.type:
            found.intersection_update(declared.allowed_values.list.type)
    return [name for name, code in zip(names, everything, strict=True) if code in found]
