"""Checks of arguments, whose errors name them."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

from tenfold._errors import InputError, ModelNotFoundError

StrPath = str | os.PathLike[str]


def wrong(name: str, wanted: str, value: object) -> InputError:
    shown = repr(value) if isinstance(value, str | int | float) else type(value).__name__
    return InputError(f"{name} must be {wanted}, but got {shown}")


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong(name, "a path", value)
    text = os.fsdecode(value)
    if "\0" in text:
        raise wrong(name, "a path", text)
    return text


def model_path(name: str, value: object) -> str:
    text = path(name, value)
    if not os.path.lexists(text):
        raise ModelNotFoundError(f"expected a model, but there is no file or folder {text}")
    return text


def several(value: Any) -> list[Any]:
    """The items of a collection, or else the one value."""
    is_one = isinstance(value, str | bytes) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def names(name: str, value: object) -> list[str]:
    items = several(value)
    for item in items:
        if not isinstance(item, str):
            raise wrong(name, "a name or a list of names", item)
    return items


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong(name, "True or False", value)
    return value


def shapes(name: str, value: object) -> dict[str, list[Any]]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise wrong(name, "a dict of sizes by the inputs' names", value)
    return {key: several(sizes) for key, sizes in value.items()}


def size(name: str, value: object) -> int:
    count = integer(name, value)
    if not 0 <= count < 2**63:
        raise wrong(name, "0 or more, and below 2**63", count)
    return count


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise wrong(name, "an integer", value) from None


def thread_count(name: str, value: object) -> int:
    count = integer(name, value)
    if not 1 <= count <= 1024:
        raise wrong(name, "from 1 to 1024", count)
    return count
