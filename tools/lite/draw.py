"""Draws small models at random, with LiteRT's own schema."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tools.lite.runners import Array, Arrays

T = TypeVar("T")
Shape = Sequence[int]

_NAMES = {"object": "STRING", "bool": "BOOL"}


@dataclass(frozen=True)
class Kind:
    """An element type. With scales it is quantized, along `axis` if there are several."""

    dtype: str
    scales: Sequence[float] = ()
    zero: int = 0
    axis: int = 0

    @property
    def scale(self) -> float:
        return self.scales[0]

    def scaled(self, scale: float, zero: int | None = None) -> "Kind":
        """The same type with other parameters, if it has any."""
        zero = self.zero if zero is None else zero
        return replace(self, scales=[scale], zero=zero) if self.scales else self


F32, I32, I64, BOOL, STRING = map(Kind, ["float32", "int32", "int64", "bool", "object"])


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def table(name: str, /, **fields: Any) -> Any:
    made = getattr(schema, f"{name}T")()
    unknown = fields.keys() - vars(made).keys()
    assert not unknown, f"{name} has no {unknown}"
    vars(made).update(fields)
    return made


def _stored(value: Array, dtype: str) -> bytes:
    if dtype == "int4":
        halves = np.append(value.ravel(), [0] * (value.size % 2)).astype(np.uint8) & 15
        return bytes(halves[::2] | halves[1::2] << 4)
    if dtype != "object":
        return value.astype(dtype).tobytes()
    ends = np.cumsum([4 * (value.size + 2), *map(len, value.flat)])
    return np.array([value.size, *ends], np.int32).tobytes() + b"".join(value.flat)


@dataclass
class Draw:
    """A model being drawn, and the inputs of each of its calls."""

    label: str
    #: How many steps an integer result may differ by.
    steps: int = 0
    #: Which of LiteRT's kernels judge it.
    kernels: str = "reference"
    calls: list[Arrays] = field(default_factory=lambda: [{}])

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(zlib.crc32(self.label.encode()))
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = [table("Buffer")]
        self.subgraph()

    def subgraph(self) -> int:
        """Starts another subgraph, which gets all that follows."""
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def whole(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def flag(self) -> bool:
        return self.whole(0, 1) == 1

    def pick(self, *choices: T) -> T:
        return choices[self.whole(0, len(choices) - 1)]

    def real(self, low: float, high: float) -> float:
        return float(np.float32(np.exp(self.random.uniform(np.log(low), np.log(high)))))

    def shape(self, low: int = 0, high: int = 4) -> list[int]:
        return [self.whole(1, 5) for _ in range(self.whole(low, high))]

    def kind(self, among: str) -> Kind:
        """One of the types named. A `q` before one quantizes it, with a range of about ±4."""
        name = self.pick(*among.split())
        return self.like(Kind(name[1:], [1])) if name[0] == "q" else Kind(name)

    def like(self, kind: Kind, reach: float = 4) -> Kind:
        """The same type with parameters of its own."""
        if kind.dtype == "int16":
            return kind.scaled(self.real(0.5, 2) * reach / 32768, 0)
        middle = 128 if kind.dtype == "uint8" else 0
        return kind.scaled(self.real(0.5, 2) * reach / 128, middle + self.whole(-40, 40))

    def values(self, shape: Shape, kind: Kind) -> Array:
        if kind.dtype == "object":
            words = [b"w%d" % self.whole(0, 5) for _ in range(int(np.prod(shape)))]
            return np.array(words, object).reshape(shape)
        if kind.dtype == "int4":
            return self.random.integers(-7, 8, shape).astype(np.int8)
        if kind.scales:
            limits = np.iinfo(kind.dtype)
            least = limits.min + (len(kind.scales) > 1 or kind.zero == 0)
            return np.asarray(self.random.integers(least, limits.max + 1, shape), kind.dtype)
        if kind.dtype == "bool":
            return np.asarray(self.random.random(shape) < 0.5)
        normal = self.random.normal(size=shape)
        if kind.dtype.startswith("complex"):
            normal = normal + 1j * self.random.normal(size=shape)
        wide = np.abs(normal * 8) if kind.dtype[0] == "u" else normal * 8
        return np.asarray(wide if "int" in kind.dtype else normal * 2).astype(kind.dtype)

    def tensor(self, kind: Kind, shape: Shape | None = None, **fields: Any) -> Any:
        code = getattr(schema.TensorType, _NAMES.get(kind.dtype, kind.dtype.upper()))
        fields = {"name": f"t{len(self.graph.tensors)}", **fields}
        made = table(
            "Tensor", type=code, shape=list(shape or []), hasRank=shape is not None, **fields
        )
        if kind.scales:
            made.quantization = table(
                "QuantizationParameters",
                scale=list(kind.scales),
                zeroPoint=[kind.zero] * len(kind.scales),
                quantizedDimension=kind.axis,
            )
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def input(self, shape: Shape, kind: Kind = F32, value: Any = None) -> Any:
        index = self.tensor(kind, shape)
        self.graph.inputs.append(index)
        for call in self.calls if self.graph is self.model.subgraphs[0] else []:
            given = self.values(shape, kind) if value is None else value
            call[f"t{index}"] = np.asarray(given, kind.dtype).reshape(shape)
        return index

    def constant(self, value: Any, kind: Kind = I32, **fields: Any) -> Any:
        value = np.asarray(value, object if kind.dtype == "object" else None)
        data = np.frombuffer(_stored(value, kind.dtype), np.uint8)
        self.model.buffers.append(table("Buffer", data=data))
        return self.tensor(kind, value.shape, buffer=len(self.model.buffers) - 1, **fields)

    def weights(self, shape: Shape, kind: Kind = F32) -> Any:
        values = self.values(shape, kind)
        return self.constant(values / 4 if kind == F32 else values, kind)

    def state(self, shape: Shape, kind: Kind = F32) -> Any:
        return self.tensor(kind, shape, isVariable=True)

    def op(self, name: str, inputs: Any, outputs: Any, options: str = "", /, **fields: Any) -> Any:
        """Adds an operator. Each of `outputs` is a kind, or a kind and a shape."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.customCode = name if number == schema.BuiltinOperator.CUSTOM else None
        code.version = 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(code)
        described = outputs if isinstance(outputs, list) else [outputs]
        results = [
            self.tensor(*each) if isinstance(each, tuple) else self.tensor(each)
            for each in described
        ]
        operator = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, outputs=results)
        operator.inputs = [-1 if index is None else index for index in inputs]
        if options:
            options += "Options"
            union = "" if hasattr(schema.BuiltinOptions, options) else "2"
            case = getattr(getattr(schema, f"BuiltinOptions{union}"), options)
            setattr(operator, f"builtinOptions{union}Type", case)
            setattr(operator, f"builtinOptions{union}", table(options, **fields))
        else:
            vars(operator).update(fields)
        self.graph.operators.append(operator)
        self.graph.outputs = results
        return results[0] if len(results) == 1 else results


Generator = Callable[[Draw, str], object]
GENERATORS: dict[str, Generator] = {}


def generates(names: str) -> Callable[[Generator], Generator]:
    """Registers a function that draws a model for each of these ops, given the op's name."""

    def register(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return register
