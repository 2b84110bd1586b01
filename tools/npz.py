"""Compares `.npz` files without NumPy, so that the launchers need no environment."""

import ast
import math
import operator
import zipfile
from array import array
from dataclasses import dataclass
from pathlib import Path

from tools.errors import ToolError

#: The largest error allowed, relative to an output's largest magnitude.
TOLERANCE = 1e-4

_TYPE_CODES = {"<f4": "f", "<f8": "d", "<i4": "i", "<i8": "q", "|i1": "b", "|u1": "B", "|b1": "B"}


@dataclass(frozen=True)
class Array:
    dtype: str
    shape: tuple[int, ...]
    values: "array[float]"

    def describe(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


def read(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): _parse(archive.read(name)) for name in archive.namelist()
            }
    except (OSError, zipfile.BadZipFile, ValueError, SyntaxError, KeyError) as error:
        raise ToolError(f"cannot read {path}: {error}") from error


def relative_error(actual_file: Path, expected_file: Path) -> float:
    """The worst error of any output, relative to that output's largest magnitude."""
    actual, expected = read(actual_file), read(expected_file)
    if actual.keys() != expected.keys():
        raise ToolError(f"the outputs are {sorted(actual)}, but should be {sorted(expected)}")
    return max(_array_error(name, actual[name], expected[name]) for name in expected)


def _array_error(name: str, actual: Array, expected: Array) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise ToolError(f"{name} is {actual.describe()}, but should be {expected.describe()}")
    # `max` would pass over a NaN, whereas a sum keeps it.
    if not math.isfinite(sum(actual.values)):
        return math.inf
    error: float = max(map(abs, map(operator.sub, actual.values, expected.values)), default=0.0)
    return error / (max(map(abs, expected.values), default=0.0) or 1.0)


def _parse(data: bytes) -> Array:
    if not data.startswith(b"\x93NUMPY"):
        raise ValueError("a member is not a .npy file")
    header_start = 10 if data[6:7] == b"\x01" else 12
    header_end = header_start + int.from_bytes(data[8:header_start], "little")
    header = ast.literal_eval(data[header_start:header_end].decode())
    if header["descr"].startswith("|S"):
        return Array("|S", header["shape"], array("d", list(data[header_end:])))
    if header["fortran_order"] or header["descr"] not in _TYPE_CODES:
        raise ValueError(f"unsupported array {header}")
    values: array[float] = array(_TYPE_CODES[header["descr"]], data[header_end:])
    if len(values) != math.prod(header["shape"]):
        raise ValueError(f"{len(values)} values do not fill the shape {header['shape']}")
    return Array(header["descr"], header["shape"], values)
