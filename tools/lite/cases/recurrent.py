"""Recurrent layers. Each is called twice, since it keeps its state."""

from dataclasses import dataclass
from typing import Any

from tools.lite.draw import F32, Draw, Kind, Shape, generates

BATCH, STEPS, FEATURES, CELLS = 2, 3, 5, 4


def _variants(ops: str, modes: str = "float hybrid") -> str:
    return " ".join(f"{op}/{mode}" for op in ops.split() for mode in modes.split())


def _matrix(d: Draw, shape: Shape) -> Any:
    return d.weights(shape, F32 if "/float" in d.label else Kind("int8", [d.real(0.5, 1) / 128]))


def _start(d: Draw, name: str) -> tuple[list[int], dict[str, Any]]:
    """The input's shape, and the options that all these ops have."""
    d.calls.append({})
    options: dict[str, Any] = {"fusedActivationFunction": d.pick(4, 4, 1)}
    options["asymmetricQuantizeInputs"] = d.flag()
    if "SEQUENCE" not in name:
        return [BATCH, FEATURES], options
    options["timeMajor"] = d.flag()
    if name.startswith("BI"):
        options["mergeOutputs"] = d.flag()
    return [STEPS, BATCH, FEATURES] if options["timeMajor"] else [BATCH, STEPS, FEATURES], options


def _both_results(options: dict[str, Any]) -> list[Kind]:
    return [F32] * (2 - options["mergeOutputs"])


@generates(_variants("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN"))
def _rnn(d: Draw, name: str) -> None:
    shape, options = _start(d, name)

    def cell() -> list[Any]:
        matrices = [_matrix(d, [CELLS, FEATURES]), _matrix(d, [CELLS, CELLS])]
        return [*matrices, d.weights([CELLS]), d.state([BATCH, CELLS])]

    if not name.startswith("BI"):
        d.op(
            name,
            [d.input(shape), *cell()],
            F32,
            "RNN" if name == "RNN" else "SequenceRNN",
            **options,
        )
        return
    # With the batch first, LiteRT overlooks a backward input of its own.
    extra = d.whole(0, 2) if options["timeMajor"] else d.pick(0, 2)
    operands = [d.input(shape), *cell(), *cell(), d.input(shape) if extra else None]
    operands += [_matrix(d, [CELLS, FEATURES]) if extra == 2 else None for _ in range(2)]
    d.op(name, operands, _both_results(options), "BidirectionalSequenceRNN", **options)


@dataclass
class Cell:
    """Which parts an LSTM has."""

    d: Draw

    def __post_init__(self) -> None:
        self.gates = [self.d.whole(0, 2) > 0, True, True, True]
        self.looks, self.projects = self.d.flag(), self.d.flag()
        self.outputs = 3 if self.projects else CELLS

    def each(self, make: Any, gates: Any = None) -> list[Any]:
        return [make() if has else None for has in gates or self.gates]

    def parameters(self, peephole: Any, bias: Any) -> list[Any]:
        d, looking = self.d, [self.looks and has for has in self.gates[:3]]
        return [
            *self.each(lambda: _matrix(d, [CELLS, FEATURES])),
            *self.each(lambda: _matrix(d, [CELLS, self.outputs])),
            *self.each(peephole, looking),
            *self.each(lambda: bias(CELLS)),
            _matrix(d, [self.outputs, CELLS]) if self.projects else None,
            bias(self.outputs) if self.projects and d.flag() else None,
        ]

    def floats(self) -> list[Any]:
        return self.parameters(
            lambda: _matrix(self.d, [CELLS]), lambda size: self.d.weights([size])
        )

    def state(self, output: Kind = F32, cell: Kind = F32) -> list[Any]:
        return [self.d.state([BATCH, self.outputs], output), self.d.state([BATCH, CELLS], cell)]


def _lstm_options(name: str) -> str:
    return name.title().replace("_", "").replace("Lstm", "LSTM")


@generates(_variants("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM"))
def _lstm(d: Draw, name: str) -> None:
    (shape, options), cell = _start(d, name), Cell(d)
    options |= {"cellClip": d.pick(0.0, 0.8), "projClip": d.pick(0.0, 0.3)}
    if not name.startswith("BI"):
        operands = [d.input(shape), *cell.floats(), *cell.state()]
        operands += cell.each(lambda: d.weights([CELLS])) if d.flag() else [None] * d.pick(0, 4)
        d.op(name, operands, F32, _lstm_options(name), **options)
        return
    # With the batch first and merged outputs, LiteRT reads beyond its state.
    extra, options["mergeOutputs"] = d.whole(0, 2), options["mergeOutputs"] and options["timeMajor"]
    operands = [d.input(shape), *cell.floats(), *cell.floats(), *cell.state(), *cell.state()]
    operands.append(d.input(shape) if extra else None)
    operands += cell.each(
        lambda: _matrix(d, [CELLS, FEATURES]) if extra == 2 else None, cell.gates * 2
    )
    d.op(name, operands, _both_results(options), _lstm_options(name), **options)


@generates(_variants("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", "int8 projected"))
def _integer_lstm(d: Draw, name: str) -> None:
    (shape, options), cell, normalises = _start(d, name), Cell(d), d.flag()
    options |= {"fusedActivationFunction": 4, "cellClip": d.pick(0.0, 0.8)}
    output = d.like(d.kind("qint8"), 1)
    if "/projected" in d.label:
        cell.looks = cell.projects = True
    elif cell.looks:
        cell.projects = False
    if cell.looks:
        # LiteRT takes the number of outputs for the number of peepholes.
        cell.outputs = CELLS

    def bias(size: int) -> Any:
        return d.constant(d.random.integers(-3000, 3000, size), Kind("int32", [1e-4]))

    parameters = cell.parameters(lambda: d.weights([CELLS], Kind("int16", [2e-5])), bias)
    operands = [d.input(shape, d.like(output, 2)), *parameters]
    operands += cell.state(output, Kind("int16", [2.0 ** -d.whole(11, 13)]))
    operands += cell.each(lambda: d.weights([CELLS], Kind("int16", [3e-5])) if normalises else None)
    inner = [d.tensor(Kind("int16", [d.real(2e-4, 4e-4)]), [0]) for _ in range(4)]
    inner.append(d.tensor(d.like(output, 1) if cell.projects else output, [0]))
    d.op(name, operands, output, _lstm_options(name), **options)
    d.graph.operators[-1].intermediates = inner


@generates("LSTM/basic")
def _basic_lstm(d: Draw, name: str) -> None:
    d.calls.append({})
    bytes_, weights, bias, cell, gates = F32, F32, F32, F32, F32
    if d.flag():
        d.steps = 1
        bytes_, weights = Kind("uint8", [1 / 128], 128), Kind("uint8", [0.008], 120)
        bias, cell, gates = (
            Kind("int32", [0.008 / 128]),
            Kind("int16", [2**-11]),
            Kind("int16", [2**-12]),
        )
    operands = [d.input([BATCH, FEATURES], bytes_), d.state([BATCH, CELLS], bytes_)]
    operands.append(d.weights([4 * CELLS, FEATURES + CELLS], weights))
    operands.append(d.constant(d.values([4 * CELLS], F32) * (1 if bias == F32 else 4000), bias))
    operands.append(d.state([BATCH, CELLS], cell))
    d.op(
        name,
        operands,
        [bytes_, cell, bytes_, gates],
        "LSTM",
        fusedActivationFunction=4,
        kernelType=1,
    )
    d.graph.outputs = d.graph.outputs[:2]


@generates(_variants("SVDF", "float hybrid int8"))
def _svdf(d: Draw, name: str) -> None:
    (shape, options), rank, memory = _start(d, name), d.whole(1, 2), 3
    filters, kind, state = CELLS * rank, F32, F32
    over_time, bias = _matrix(d, [filters, memory]), d.weights([CELLS])
    if "/int8" in d.label:
        kind, state, options["fusedActivationFunction"] = d.kind("qint8"), Kind("int16", [4e-4]), 1
        over_time = d.constant(
            d.random.integers(-9000, 9000, [filters, memory]), Kind("int16", [1e-4])
        )
        bias = d.constant(d.random.integers(-(10**7), 10**7, CELLS), Kind("int32", [4e-8]))
    operands = [d.input(shape, kind), _matrix(d, [filters, FEATURES]), over_time, bias]
    operands.append(d.state([BATCH, filters * memory], state))
    d.op(name, operands, d.like(kind), "SVDF", rank=rank, **options)
