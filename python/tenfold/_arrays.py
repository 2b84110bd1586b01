"""Converts what is not yet an array of an input's type, by the rules of the command line."""

import importlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold._errors import InputError

_NARROW_INTEGERS = {"int2": (-2, 1), "int4": (-8, 7), "uint2": (0, 3), "uint4": (0, 15)}
#: The kinds of element that each kind can be made from.
_SOURCES = {"b": "biu", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


@cache
def carrier(name: str) -> np.dtype[Any]:
    """The type of the arrays that hold Tenfold's type `name`, which is wider if NumPy lacks it."""
    if name == "string":
        return np.dtype(object)
    if name in _NARROW_INTEGERS:
        return np.dtype(name[:-1] + "8")
    if name == "bfloat16" or "_" in name:
        try:
            element: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
            return np.dtype(element)
        except (ImportError, AttributeError):
            return np.dtype(np.float32)
    return np.dtype(name)


def _kind(dtype: np.dtype[Any]) -> str:
    """NumPy's letter, also for the types of `ml_dtypes`."""
    if dtype.type.__module__ == "ml_dtypes":
        return "i" if "int" in dtype.name else "f"
    return dtype.kind


def as_array(value: Any, subject: str) -> NDArray[Any]:
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            try:
                return np.from_dlpack(value)
            except (BufferError, RuntimeError, TypeError):
                # NumPy takes no bfloat16 in that way, and nothing from another device.
                if not hasattr(value, "__array__"):
                    raise
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{subject} cannot be read as an array: {error}") from error


def numbers(value: Any, name: str, subject: str) -> NDArray[Any]:
    """A contiguous array. Floats are rounded; all other values must be kept exactly."""
    array, target = as_array(value, subject), carrier(name)
    if isinstance(value, list | tuple) and array.dtype.kind in "fO" and target.kind in "uf":
        array = _large_integers(value, np.dtype(f"{target.kind}8"), array)
    if array.dtype == target and name not in _NARROW_INTEGERS:
        return np.asarray(array, order="C")
    refusal = f"{subject} has the wrong element type: expected {name}, but found"
    # An empty list has floats only for want of anything else.
    if _kind(array.dtype) not in _SOURCES[_kind(target)] and not (
        isinstance(value, list | tuple) and array.size == 0
    ):
        found = type(value).__name__ if array.dtype == object and not array.ndim else array.dtype
        raise InputError(f"{refusal} {found}")
    with np.errstate(all="ignore"):
        result = array.astype(target, order="C")
        if _kind(target) in "fc":
            lost = np.isfinite(array) & ~np.isfinite(result)
        else:
            lost = (result != array) | ((result < 0) != (array < 0))
        if name in _NARROW_INTEGERS:
            low, high = _NARROW_INTEGERS[name]
            lost |= (result < low) | (result > high)
    if lost.any():
        raise InputError(f"{refusal} {array.dtype} with {array[lost][0]}, which {name} cannot hold")
    return result


def _large_integers(value: Any, widest: np.dtype[Any], guess: NDArray[Any]) -> NDArray[Any]:
    """NumPy takes integers beyond `int64` for floats or objects."""
    if guess.dtype == widest or any(type(it) is not int for it in np.asarray(value, object).flat):
        return guess
    try:
        return np.array(value, widest)
    except OverflowError:
        return guess


def strings(value: Any, subject: str) -> tuple[tuple[int, ...], list[bytes]]:
    """The shape and the elements. Text is encoded as UTF-8."""
    try:
        # As objects, since NumPy's own strings lose the zeros that they end with.
        array = np.asarray(value, dtype=object)
        items = [item.encode() if isinstance(item, str) else item for item in array.flat]
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} cannot be read as strings: {error}") from error
    for item in items:
        if not isinstance(item, bytes):
            raise InputError(
                f"{subject} has the wrong element type: "
                f"expected str or bytes, but found {type(item).__name__}"
            )
    return array.shape, items
