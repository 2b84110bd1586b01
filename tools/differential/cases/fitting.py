"""Nearest centres, k-means and isotonic regression, and a few ops that hold a graph together."""

import numpy as np

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _points(d: Draw, shape: list[int]) -> Edge:
    return d.operand(np.random.default_rng(d.between(0, 2**31)).random(shape, "float32"))


@cases("NearestNeighbors")
def nearest_neighbors(d: Draw) -> list[Edge]:
    length = d.between(1, 4)
    points, centers = (_points(d, [d.between(1, 6), *d.like([length])]) for _ in range(2))
    return d.run(points, centers, d.ints(d.between(0, 4), "int64"))


@cases("KmeansPlusPlusInitialization")
def kmeans(d: Draw) -> list[Edge]:
    numbers = d.between(1 - d.rarely(), 4), d.between(0, 2**40), d.between(-1, 2)
    return d.run(_points(d, [d.between(20, 40), 3]), *(d.ints(x, "int64") for x in numbers))


@cases("KMC2ChainInitialization")
def chain(d: Draw) -> list[Edge]:
    return d.run(_points(d, d.sizes(1, most=20)), d.ints(d.between(0, 2**40), "int64"))


@cases("IsotonicRegression")
def isotonic(d: Draw) -> list[Edge]:
    given, result = d.pick(
        ("float32",) * 2, ("float64",) * 2, ("int8", "float32"), ("int64", "float64")
    )
    return d.run(d.tensor(d.shape(0, 1) + d.sizes(1, most=9), given), output_dtype=result)


@cases("CheckNumericsV2")
def check_numerics(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), edges=d.flag()), message="here")


@cases("DeviceIndex")
def device_index(d: Draw) -> list[Edge]:
    return d.run(device_names=d.random.sample(["CPU", "GPU", "TPU"], d.between(1, 3)))


@cases("FakeParam")
def fake_param(d: Draw) -> list[Edge]:
    # TensorFlow leaves the elements open.
    fake = d.run(dtype=d.pick("float32", "int64"), shape=d.shape(1))
    return d.op("ZerosLike", *fake)
