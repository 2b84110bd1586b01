"""Special functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _drawn(d: Draw, shape: list[int], dtype: Any, number: Callable[[], float]) -> Edge:
    return d.operand(np.array([number() for _ in range(math.prod(shape))], dtype).reshape(shape))


@cases("NextAfter")
def next_after(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.dtype()
    x = d.tensor(shape, dtype, edges=True)
    stepped = d.run(x, d.tensor(d.broadcastable(shape), dtype, edges=True))[0]
    # One step is within any tolerance, so its size is what is compared.
    scale = d.constant(2 / np.finfo(dtype).eps, dtype)
    return [stepped, *d.op("Mul", *d.op("Sub", stepped, x), scale)]


@cases("Zeta Polygamma")
def zeta(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.dtype()
    order = _drawn(d, shape, dtype, lambda: d.between(0, 5) + d.pick(0, 0, 0.5))
    return d.run(order, _drawn(d, d.broadcastable(shape), dtype, lambda: d.between(1, 80) / 8))


def _argument(d: Draw) -> float:
    if d.rarely():
        # TensorFlow's BesselY1 of 0 is NaN.
        return d.pick(float(d.name == "BesselY1"), math.nan, -1.5)
    return d.random.uniform(0, d.pick(1e-3, 1, 2, 8, 30, 60))


@cases(
    "BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 "
    "BesselK1e BesselY0 BesselY1 Dawsn Expint FresnelCos FresnelSin Spence"
)
def of_one_number(d: Draw) -> list[Edge]:
    return d.run(_drawn(d, d.shape(), d.dtype(), lambda: _argument(d)))


@cases("Ndtri")
def normal_quantile(d: Draw) -> list[Edge]:
    def chance() -> float:
        return (
            d.pick(0, 1, 0.5, 2, -1, math.nan) if d.rarely() else d.random.random() ** d.pick(1, 9)
        )

    return d.run(_drawn(d, d.shape(), d.dtype(), chance))


@cases("Igamma Igammac")
def incomplete_gamma(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.dtype()
    shapes = shape, d.broadcastable(shape)
    return d.run(*(_drawn(d, each, dtype, lambda: _argument(d) / 3) for each in shapes))


@cases("Betainc")
def incomplete_beta(d: Draw) -> list[Edge]:
    shape, dtype = d.shape(), d.dtype()
    a, b = (_drawn(d, d.pick(shape, []), dtype, lambda: d.between(-1, 40) / 4) for _ in range(2))
    return d.run(a, b, _drawn(d, d.like(shape), dtype, lambda: d.between(-1, 33) / 32))
