"""Calibration data, as the files that `tenfold convert` reads."""

import itertools
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tenfold import _arguments, _arrays
from tenfold._errors import InputError

#: NumPy's name for an array that has none, which the command gives to an only input.
_UNNAMED = "arr_0"


@contextmanager
def as_files(data: Any) -> Iterator[list[str]]:
    """A path for each part of `data`. Those of arrays last until the context ends."""
    data = data() if callable(data) else data
    is_whole = isinstance(data, str | Mapping) or hasattr(data, "shape")
    parts = [data] if is_whole or not isinstance(data, Iterable) else data
    with tempfile.TemporaryDirectory(prefix="tenfold-") as folder:
        names = (Path(folder) / f"calibration[{index}].npz" for index in itertools.count())
        files = [_file(part, path) for part, path in zip(parts, names, strict=False)]
        if not files:
            raise InputError("calibration has no examples")
        yield files


def _file(part: Any, path: Path) -> str:
    if isinstance(part, str | os.PathLike):
        return _arguments.path("calibration", part)
    # TensorFlow's representative data sets give a list with an array for each input.
    if isinstance(part, list | tuple) and len(part) == 1:
        [part] = part
    if hasattr(part, "shape"):
        part = {_UNNAMED: part}
    if not isinstance(part, Mapping):
        raise _arguments.wrong("calibration", "paths, or arrays by the inputs' names", part)
    # Not `numpy.savez`, whose own keywords could not be inputs' names.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in part.items():
            array = _array(value, f"calibration[{name!r}]")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return str(path)


def _array(value: Any, subject: str) -> Any:
    array = _arrays.as_array(value, subject)
    if not array.dtype.hasobject:
        return array
    shape, strings = _arrays.strings(array, subject)
    return np.array(strings, np.bytes_).reshape(shape)
