"""Random numbers. Floats are compared by their bits too."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _seed(d: Draw) -> Edge:
    numbers = [
        d.pick(d.between(-9, 9), d.between(-(2**31), 2**31 - 1)) for _ in range(2 + d.rarely())
    ]
    return d.operand(np.array(numbers, d.index_type()))


def _state(d: Draw) -> list[Edge]:
    """The operands that name the generator. There are none for an op with its own."""
    if not d.name.startswith("Stateless"):
        return []
    if d.name.endswith("GammaV2") or not d.name.endswith(("V2", "V3", "Shuffle")):
        return [_seed(d)]
    words = [d.pick(d.random.getrandbits(64), 2**64 - 2) for _ in range(3)]
    algorithm = d.ints(2 if d.rarely() else d.pick(1, 3), "int32")
    return [*(d.operand(np.array(part, "uint64")) for part in (words[:1], words[1:])), algorithm]


def _run(d: Draw, *inputs: Edge, **attributes: Any) -> list[Edge]:
    if not d.name.startswith("Stateless"):
        # A kernel that has run before would go on from where it stopped.
        context.context().clear_kernel_cache()
        attributes |= {"seed": d.between(-5, 2**40), "seed2": d.between(0, 9)}
    result = d.run_as(d.name + "V2" * (d.name == "RandomPoisson"), *inputs, **attributes)[0]
    if d.name == "RandomPoisson":
        del d.definition.node[-1].attr["R"]
    if result.value.dtype.kind in "biuOc":
        return [result]
    return [result, *d.op("Bitcast", result, type=f"int{result.value.itemsize * 8}")]


def _shape(d: Draw, end: list[int] | None = None) -> Edge:
    sizes = [d.between(1, 5) for _ in range(d.between(0, 2))]
    return d.ints(sizes + d.like(end or []))


def _chosen(d: Draw, shape: list[int], dtype: Any, *choices: float) -> Edge:
    values = [d.pick(*choices) for _ in range(math.prod(shape))]
    return d.operand(np.array(values).astype(dtype).reshape(shape))


def _batch(d: Draw) -> list[int]:
    return [d.between(1, 3) for _ in range(d.between(0, 2))]


@cases(
    "RandomUniform RandomStandardNormal TruncatedNormal StatelessRandomUniform "
    "StatelessRandomNormal StatelessTruncatedNormal StatelessRandomUniformFullInt "
    "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2 "
    "StatelessRandomUniformFullIntV2"
)
def plain(d: Draw) -> list[Edge]:
    shape = d.ints(d.shape()) if d.rarely() else _shape(d)
    return _run(d, shape, *_state(d), dtype=d.dtype("dtype"))


@cases("RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2")
def integers(d: Draw) -> list[Edge]:
    limits = np.iinfo(d.index_type())
    bounds = d.pick(limits.min, -3, 0), -3 if d.rarely() else d.pick(limits.max, 1, 1000)
    return _run(d, _shape(d), *_state(d), *(d.operand(np.array(x, limits.dtype)) for x in bounds))


@cases("NonDeterministicInts")
def any_integers(d: Draw) -> list[Edge]:
    drawn = d.run(d.ints([d.between(2, 9)]), dtype=d.pick("int64", "uint64"))
    return d.op("Shape", d.op("Unique", *drawn, out_idx="int32")[0], out_type="int32")


@cases("RandomGamma StatelessRandomGammaV2 StatelessRandomGammaV3")
def gamma(d: Draw) -> list[Edge]:
    batch, is_stateless = _batch(d), d.name.startswith("Stateless")
    alpha = _chosen(d, batch, d.dtype("dtype" if is_stateless else "T"), 0.25, 1, 1.5, 7, 300)
    results = _run(d, _shape(d, batch if is_stateless else []), *_state(d), alpha)
    # The last bit of a double depends on whether a compiler fuses multiplications and additions.
    return results[:1] if alpha.value.dtype == "float64" else results


@cases("RandomPoisson RandomPoissonV2 StatelessRandomPoisson")
def poisson(d: Draw) -> list[Edge]:
    batch, types = _batch(d), ["float16", "float32", "float64"]
    types += [] if d.name == "RandomPoisson" else ["int32", "int64"]
    rate = _chosen(d, batch, d.pick(*types), 0, 0.5, 3, 9.5, 10, 40, 900)
    dtype = rate.value.dtype if d.name == "RandomPoisson" else d.pick(*types)
    state = _state(d)
    return _run(d, _shape(d, batch if state else []), *state, rate, dtype=dtype)


@cases("StatelessRandomBinomial")
def binomial(d: Draw) -> list[Edge]:
    batch, dtype = _batch(d), d.dtype()
    counts = _chosen(d, batch, dtype, 0, 1, 12, 30, 100, 1000)
    chances = _chosen(d, batch[d.between(0, 1) :], dtype, 0, 0.01, 0.3, 0.5, 0.6, 0.95, 1)
    return _run(d, _shape(d, batch), _seed(d), counts, chances, dtype=d.dtype("dtype"))


@cases("ParameterizedTruncatedNormal StatelessParameterizedTruncatedNormal")
def bounded(d: Draw) -> list[Edge]:
    rows, dtype, state = d.between(1, 3), d.dtype("dtype"), _state(d)
    choices = [(-3, 0, 0.5, 4), (0.5, 1, 2), (-1, -0.25, 0.1), (0.3, 1, 3, math.inf)]
    parameters = [_chosen(d, d.pick([], [rows]), dtype, *each) for each in choices]
    shape = [d.between(1, 4), rows] if state else [rows, d.between(1, 4)]
    return _run(d, d.ints(shape), *state, *parameters)


@cases("Multinomial StatelessMultinomial")
def multinomial(d: Draw) -> list[Edge]:
    logits, count = d.tensor(d.sizes(2, most=6), edges=d.flag()), d.ints(d.between(1, 6), "int32")
    return _run(d, logits, count, *_state(d), output_dtype=d.index_type())


@cases("RandomShuffle StatelessShuffle")
def shuffle(d: Draw) -> list[Edge]:
    shape = [d.between(2, 12), *(max(size, 1) for size in d.shape(0, 2))]
    return _run(d, d.tensor(shape, d.dtype(among=["float32", "int64", "bool"])), *_state(d))


@cases("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def key_and_counter(d: Draw) -> list[Edge]:
    return d.run(_seed(d))


@cases("StatelessRandomGetAlg")
def algorithm(d: Draw) -> list[Edge]:
    return d.run()


@cases("RandomIndexShuffle")
def index_shuffle(d: Draw) -> list[Edge]:
    rows, dtype = d.between(1, 4), d.dtype("dtype")
    index = _chosen(d, d.pick([], [rows]), dtype, 0, 3, 700, 900 + d.rarely())
    limit = _chosen(d, d.pick([], [rows]), dtype, 900, 70000, 2**31 - 1)
    seed = _chosen(d, d.pick([3], [rows, 3]), d.index_type(), 1, -2, 77, 2**30 + 5)
    return d.run(index, seed, limit, rounds=d.pick(4, 4, 8, 40))


@cases("SobolSample")
def sobol(d: Draw) -> list[Edge]:
    dimensions = 1001 if d.rarely() else d.pick(1, 2, 7, 40)
    numbers = d.nudge([dimensions, d.between(1, 3), d.pick(0, 5, 1000, 123_456_789)])
    operands = (d.operand(np.array(number, "int32")) for number in numbers)
    return d.run(*operands, dtype=d.pick(tf.float32, tf.float64))
