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
