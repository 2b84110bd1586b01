"""The benchmark's work on arrays, for the launcher, which has no NumPy.

`python -m tools.peers.arrays inputs WORKLOAD BATCH` writes the inputs for a batch,
`reference WORKLOAD` the expected outputs in int8, and `error WORKLOAD BATCH FILE` prints how far
the outputs in a file are off.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tools import cache
from tools.peers import runtimes
from tools.peers.workloads import WORKLOADS, Workload


def inputs(workload: Workload, batch: int) -> dict[str, Any]:
    case = np.load(workload.inputs(1))
    return {name: value if batch == 1 else value.repeat(batch, 0) for name, value in case.items()}


def relative_error(actual: Mapping[str, Any], workload: Workload, batch: int) -> float:
    """The worst error of any output, relative to that output's largest magnitude."""
    errors = []
    for name, expected in np.load(workload.expected).items():
        found = np.asarray(next(iter(actual.values())) if workload.is_int8 else actual[name])
        shape = expected.shape if batch == 1 else (batch, *expected.shape[1:])
        np.testing.assert_equal(found.shape, shape)
        if expected.dtype.kind in "SU":
            errors.append(float(np.any(found.astype(expected.dtype.kind) != expected)))
        else:
            errors.append(np.abs(found - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def main(command: str, name: str, batch: str = "1", file: str = "") -> None:
    workload = WORKLOADS[name]
    if command == "inputs":
        target = workload.inputs(int(batch))
        with cache.staged(target.parent) as folder:
            np.savez(folder / target.name, **inputs(workload, int(batch)))
    elif command == "reference":
        call = runtimes.litert(workload.path, inputs(workload, 1), 1, kernels="BUILTIN_REF")
        np.savez(workload.expected, **call())
    else:
        print(relative_error(np.load(file), workload, int(batch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
