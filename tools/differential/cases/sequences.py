"""Recurrent blocks, cuDNN's networks and connectionist temporal classification."""

import importlib
import math
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


@cases("LSTMBlockCell BlockLSTM BlockLSTMV2")
def lstm(d: Draw) -> list[Edge]:
    batch, inputs, units = (d.between(1, 3) for _ in range(3))
    dtype, steps = d.dtype(), [] if "Cell" in d.name else [d.between(1, 4)]
    shapes = [[*steps, batch, inputs], [batch, units], d.like([batch, units])]
    shapes += [d.like([inputs + units, 4 * units]), [units], [units], [units], [4 * units]]
    operands = [d.operand(d.values(shape, dtype) / dtype(2)) for shape in shapes]
    options = {"cell_clip": d.pick(-1.0, 0.0, 0.5, 3.0), "use_peephole": d.flag()}
    if not d.name.endswith("V2"):
        options["forget_bias"] = d.pick(0.0, 1.0)
    if not steps:
        return d.run(*operands, **options)
    length = d.pick(steps[0], d.between(0, steps[0]))
    results = d.run(d.operand(np.array(length, "int64")), *operands, **options)
    # TensorFlow does not write the gates of the steps that it leaves out.
    return results if length == steps[0] else [results[1], results[6]]


@cases("GRUBlockCell")
def gru(d: Draw) -> list[Edge]:
    batch, inputs, units = (d.between(1, 3) for _ in range(3))
    shapes = [[batch, inputs], d.like([batch, units]), [inputs + units, 2 * units]]
    shapes += [d.like([inputs + units, units]), [2 * units], [units]]
    return d.run(*(d.tensor(shape, "float32") for shape in shapes))


@dataclass
class _Network:
    """The weights of a network, as a list for each layer and direction."""

    attributes: dict[str, Any]
    sizes: list[int]
    directions: int
    matrices: list[list[Array]]
    biases: list[list[Array]]

    def parts(self) -> tuple[list[Array], list[Array]]:
        return [m for cell in self.matrices for m in cell], [
            b for cell in self.biases for b in cell
        ]

    def packed(self) -> Array:
        return np.concatenate([part.ravel() for parts in self.parts() for part in parts])


def _network(d: Draw, can_project: bool) -> _Network:
    mode, gates = d.pick(
        ("lstm", 4), ("lstm", 4), ("gru", 3), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)
    )
    layers, units, inputs, directions = (
        d.between(1, 2),
        d.between(1, 3),
        d.between(1, 3),
        d.between(1, 2),
    )
    attributes: dict[str, Any] = {
        "rnn_mode": mode,
        "direction": ["uni", "bi"][directions - 1] + "directional",
    }
    attributes["input_mode"] = d.pick("linear_input", "linear_input", "auto_select")
    projection = d.between(0, units - 1) if can_project and mode == "lstm" else 0
    if can_project:
        attributes["num_proj"] = projection
    skips = attributes["input_mode"] == "auto_select" and inputs == units
    matrices, outputs = [], projection or units
    for cell in range(layers * directions):
        width = outputs * directions if cell >= directions else inputs * (not skips)
        shapes = (
            [[units, width]] * gates
            + [[units, outputs]] * gates
            + [[outputs, units]] * bool(projection)
        )
        matrices.append([d.values(shape, "float32") / 4 for shape in shapes])
    biases = [[d.values([units], "float32") / 4 for _ in range(2 * gates)] for _ in matrices]
    return _Network(attributes, [layers, units, inputs], directions, matrices, biases)


def _keras_step(mode: str, matrices: list[Array], biases: list[Array]) -> Any:
    """A step of Keras's own cell, whose weights Keras would pack into these."""
    gates, units = len(biases) // 2, len(biases[0])
    order = [1, 0, 2] if mode == "gru" else range(gates)
    if matrices[0].shape[1] == 0:
        matrices = [np.eye(units, dtype="float32")] * gates + matrices[gates:]
    kernel, recurrent = (np.concatenate([matrices[at + g] for g in order]).T for at in (0, gates))
    bias = np.stack([np.concatenate([biases[at + g] for g in order]) for at in (0, gates)])
    layers = tf.keras.layers
    cells = {"lstm": layers.LSTMCell, "gru": layers.GRUCell}
    cell = cells[mode](units) if mode in cells else layers.SimpleRNNCell(units, mode[4:])
    cell.build((None, len(kernel)))
    # A projected state is padded to the size that Keras expects.
    spare = units - len(recurrent)
    cell.set_weights(
        [kernel, np.pad(recurrent, [(0, spare), (0, 0)]), bias if mode == "gru" else bias.sum(0)]
    )

    def step(x: Array, state: list[Array]) -> list[Array]:
        padded = [np.pad(state[0], [(0, 0), (0, spare)]), *state[1:]]
        new = [part.numpy() for part in cell(tf.constant(x), list(map(tf.constant, padded)))[1]]
        return [new[0] @ matrices[-1].T if spare else new[0], *new[1:]]

    return step


def _run(network: _Network, x: Array, states: list[Array], lengths: list[int]) -> list[Array]:
    """The outputs and the last states, one sequence and one step at a time. Time is first."""
    states, outputs = [state.copy() for state in states], []
    for cell, weights in enumerate(zip(network.matrices, network.biases, strict=True)):
        step = _keras_step(network.attributes["rnn_mode"], *weights)
        outputs.append(np.zeros([*x.shape[:2], states[0].shape[2]], "float32"))
        for row, length in enumerate(lengths):
            for time in range(length)[:: -1 if cell % network.directions else 1]:
                new = step(x[time, [row]], [state[cell, [row]] for state in states])
                outputs[-1][time, row] = new[0][0]
                for state, value in zip(states, new, strict=True):
                    state[cell, row] = value[0]
        if len(outputs) == network.directions:
            x, outputs = np.concatenate(outputs, 2), []
    return [x, *states]


@cases("CudnnRNN CudnnRNNV2 CudnnRNNV3")
def cudnn_network(d: Draw) -> list[Edge]:
    is_latest = d.name.endswith("3")
    network, steps, batch = _network(d, is_latest), d.between(1, 4), d.between(1, 2)
    (_, units, inputs), cells = network.sizes, len(network.matrices)
    is_lstm, time_major = network.attributes["rnn_mode"] == "lstm", not is_latest or d.flag()
    x, widths = (
        d.values([steps, batch, inputs], "float32"),
        [network.attributes.get("num_proj") or units],
    )
    states = [d.values([cells, batch, width], "float32") for width in widths + [units] * is_lstm]
    lengths = [d.between(0, steps) if is_latest else steps for _ in range(batch)]

    def laid_out(sequence: Array, *rest: Array) -> list[Array]:
        if time_major:
            return [sequence, *rest]
        return [sequence.transpose(1, 0, 2), *(state.reshape(batch, cells, -1) for state in rest)]

    operands = [d.operand(value) for value in laid_out(x, *states)]
    operands += [d.constant(0, "float32")] * (not is_lstm) + [d.operand(network.packed())]
    if is_latest:
        operands.append(d.operand(np.array(lengths, "int32")))
        network.attributes["time_major"] = time_major
    d.stand_in = lambda *_: list(map(tf.constant, laid_out(*_run(network, x, states, lengths))))
    return d.run(*operands, is_training=d.flag(), **network.attributes)


@cases("keras.cudnn")
def keras_on_a_gpu(d: Draw) -> list[Edge]:
    """The graph that Keras 2 or 3 builds for cuDNN, against the layer that it stands for."""
    is_lstm, is_old, backwards = d.flag(), d.flag(), d.flag()
    batch, steps, units = d.between(1, 3), d.between(1, 4), d.between(1, 3)
    options = {"go_backwards": backwards, "return_sequences": True}
    kind = tf.keras.layers.LSTM if is_lstm else tf.keras.layers.GRU
    layer = kind(units, return_state=True, zero_output_for_mask=True, **options)
    layer.build((batch, steps, 2))
    weights = [d.values(weight.shape, "float32") / 4 for weight in layer.get_weights()]
    layer.set_weights(weights)
    operands = [d.tensor([batch, steps, 2], "float32")]
    operands += [d.tensor([batch, units], "float32") for _ in range(1 + is_lstm)]
    # Keras moves the padding of a reversed sequence, so only forward ones are masked.
    lengths = np.array([[d.between(1, steps)] for _ in range(batch)])
    mask = np.arange(steps) < lengths if not backwards and d.flag() else None

    def with_cudnn(x: Any, *states: Any) -> Any:
        name = "lstm" if is_lstm else "gru"
        arguments = (
            x,
            *states,
            *map(tf.constant, weights),
            None if mask is None else tf.constant(mask),
        )
        if is_old:
            module = importlib.import_module(f"tf_keras.src.layers.rnn.{name}")
            run = getattr(module, f"gpu_{name}")
            return run(*arguments, time_major=False, sequence_lengths=None, **options)[1:-1]
        module = importlib.import_module("keras.src.backend.tensorflow.rnn")
        return getattr(module, f"_cudnn_{name}")(*arguments, time_major=False, **options)[1:]

    masks = {} if mask is None else {"mask": tf.constant(mask)}
    d.stand_in = lambda x, *states: layer.call(x, initial_state=list(states), **masks)
    # Keras puts a GRU's gates in cuDNN's order only if TensorFlow was built for CUDA.
    with mock.patch.dict(tf.sysconfig.get_build_info(), is_cuda_build=True):
        return d.call(with_cudnn, *operands)


@cases("CudnnRNNParamsSize")
def cudnn_size(d: Draw) -> list[Edge]:
    network, dtype = _network(d, can_project=True), d.pick(tf.int32, tf.int64)
    d.stand_in = lambda *_: tf.constant([network.packed().size], dtype)
    sizes = [d.ints(size, "int32") for size in network.sizes]
    return d.run(*sizes, T=tf.float32, S=dtype, **network.attributes)


@cases("CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2")
def cudnn_packing(d: Draw) -> list[Edge]:
    network = _network(d, can_project=d.name.endswith("2"))
    d.stand_in = lambda *_: tf.constant(network.packed())
    groups = [[d.operand(part) for part in parts] for parts in network.parts()]
    return d.run(*(d.ints(size, "int32") for size in network.sizes), *groups, **network.attributes)


@cases("CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2")
def cudnn_unpacking(d: Draw) -> list[Edge]:
    network = _network(d, can_project=d.name.endswith("2"))
    matrices, biases = network.parts()
    counts = {"num_params_weights": len(matrices), "num_params_biases": len(biases)}
    if not d.name.endswith("2"):
        counts = {"num_params": len(biases)}
    d.stand_in = lambda *_: [tf.constant(part) for part in matrices + biases]
    sizes = [d.ints(size, "int32") for size in network.sizes]
    return d.run(*sizes, d.operand(network.packed()), **counts, **network.attributes)


def _scores(d: Draw, dtype: Any, least_length: int = 0) -> tuple[Edge, Edge]:
    """Scores without ties, and the lengths of their sequences."""
    shape = [d.between(1, 7), d.between(1, 3), d.between(2, 5)]
    scores = np.array([d.random.gauss(0, 2) for _ in range(math.prod(shape))], dtype).reshape(shape)
    lengths = [d.between(least_length, shape[0]) for _ in range(shape[1] + d.rarely())]
    lengths[0] = shape[0] + 1 if d.rarely() else lengths[0]
    return d.operand(scores), d.operand(np.array(lengths, "int32"))


@cases("CTCGreedyDecoder")
def greedy_decoder(d: Draw) -> list[Edge]:
    blank = 7 if d.rarely() else d.pick(-1, -1, 0, -2)
    return d.run(*_scores(d, d.dtype()), merge_repeated=d.flag(), blank_index=blank)


@cases("CTCBeamSearchDecoder")
def beam_decoder(d: Draw) -> list[Edge]:
    # TensorFlow adds log probabilities in float32, whatever their type.
    d.types.add("float32")
    search = {"beam_width": d.pick(1, 2, 4, 100), "top_paths": d.pick(1, 1, 2)}
    return d.run(*_scores(d, d.dtype(), d.pick(0, 1, 1)), merge_repeated=d.flag(), **search)


@cases("CTCLoss CTCLossV2")
def ctc_loss(d: Draw) -> list[Edge]:
    d.types.add("float32")
    is_blank_first = d.name.endswith("2")
    scores, lengths = _scores(d, "float32" if is_blank_first else d.dtype(), least_length=1)
    _, batch, classes = scores.value.shape
    indices = [[row, at] for row in range(batch) for at in range(d.between(1, 3) - d.rarely())]
    labels = np.array([d.between(0, classes - 2) for _ in indices], "int32")
    names = (
        "preprocess_collapse_repeated",
        "ctc_merge_repeated",
        "ignore_longer_outputs_than_inputs",
    )
    flags = {name: d.flag() for name in names}

    def with_blank_last(inputs: Any, places: Any, values: Any, steps: Any) -> Any:
        operands = {"labels_indices": places, "labels_values": values - 1, "sequence_length": steps}
        loss, gradient = tf.raw_ops.CTCLoss(inputs=tf.roll(inputs, -1, 2), **operands, **flags)
        return loss, tf.roll(gradient, 1, 2)

    d.stand_in = with_blank_last if is_blank_first else None
    places = d.operand(np.array(indices, "int64").reshape(-1, 2))
    return d.run(scores, places, d.operand(labels + is_blank_first), lengths, **flags)
