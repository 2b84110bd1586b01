"""The functions that are commands too. They run the same code, in this process."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

from tenfold import _arguments, _native
from tenfold._arguments import StrPath
from tenfold._errors import InputError, ModelWarning

Shapes = Mapping[str, Sequence[int | str | None]]

#: Flags that are repeated take a list, under the keyword that `load` has for it.
_FLAGS = {"shapes": "shape", "feeds": "feed", "fetches": "fetch", "op_libraries": "op-library"}


def convert(
    model: StrPath,
    output: StrPath,
    *,
    signature: str | None = None,
    shapes: Shapes | None = None,
    quantize: Literal["dynamic", "float16", "int8", "int16x8"] | None = None,
    calibration: StrPath | Iterable[Any] | Callable[[], Iterable[Any]] | None = None,
    **options: object,
) -> None:
    """Writes a model in the format that the suffix of `output` names, as `tenfold convert` does.

    Args:
        output: A .tflite, .mlir, .mlirbc, .pb or .pbtxt file, or a folder for a SavedModel.
        shapes: Sizes to fix, by input. `None` keeps a size unknown, and a word names it.
        quantize: How to quantize a .tflite file or StableHLO.
        calibration: Typical inputs: a file, arrays of examples by the inputs' names, or one array
            for an only input. Several of those may come from a list or a generator function.
        options: Any other flag of the command, such as `all_signatures=True`.
    """
    options["output"] = _arguments.path("output", output)
    with ExitStack() as stack:
        if calibration is not None:
            from tenfold._calibration import as_files  # Here, since it imports NumPy.

            options["calibration"] = stack.enter_context(as_files(calibration))
        _run("convert", model, signature=signature, shapes=shapes, quantize=quantize, **options)


def grad(
    model: StrPath,
    output: StrPath,
    *,
    of: str | Iterable[str] = (),
    wrt: str | Iterable[str] = (),
    signature: str | None = None,
    **options: object,
) -> None:
    """Writes a model that computes gradients, as `tenfold grad` does.

    `Model.gradient` gives one without writing it.

    Args:
        output: The folder for the new SavedModel, whose outputs are named `grad_NAME`.
        of: The outputs whose sum is differentiated. By default, the only one.
        wrt: The inputs or variables to differentiate by.
        options: Any other flag of the command, such as `all_variables=True`.
    """
    options |= {"of": _arguments.names("of", of), "wrt": _arguments.names("wrt", wrt)}
    _run("grad", model, output=_arguments.path("output", output), signature=signature, **options)


def inspect(
    model: StrPath,
    *,
    signature: str | None = None,
    shapes: Shapes | None = None,
    explain: bool = False,
    **options: object,
) -> dict[str, Any]:
    """The signatures, ops, parameters and FLOPs of a model, as `tenfold inspect --json` has them.

    Args:
        shapes: The shapes to count FLOPs for, by input. Unknown sizes otherwise count as 1.
        explain: Whether to add the clusters, and why each other op is left out.
        options: Any other flag of the command, such as `tags=["serve"]`.
    """
    options |= {"json": True, "explain": explain}
    report: dict[str, Any] = json.loads(
        _run("inspect", model, signature=signature, shapes=shapes, **options)
    )
    return report


def view(
    model: StrPath,
    output: StrPath,
    *,
    signature: str | None = None,
    shapes: Shapes | None = None,
    profile: bool = False,
    **options: object,
) -> None:
    """Writes a web page that shows the model's graph, as `tenfold view` does."""
    options |= {"output": _arguments.path("output", output), "profile": profile}
    _run("view", model, signature=signature, shapes=shapes, **options)


def _run(command: str, model: object, /, **options: object) -> str:
    flags = [flag for name, value in options.items() for flag in _flags(name, value)]
    line = [command, *flags, "--", _arguments.model_path("model", model)]
    messages: list[tuple[str, str]] = []
    try:
        return _native.command(line, lambda kind, message: messages.append((kind, message)))
    except InputError as error:
        message = str(error)
        for name in options:
            message = message.replace(f"'{_flag(name)}", f"'{name}")
        raise InputError(message) from None
    finally:
        _pass_on(messages)


def _pass_on(messages: list[tuple[str, str]]) -> None:
    import logging  # Here, since the command would wait for it.

    for kind, message in messages:
        if kind == "note":
            logging.getLogger("tenfold").info(message)
        else:
            warnings.warn(message, ModelWarning, stacklevel=4)


def _flag(name: str) -> str:
    return "--" + _FLAGS.get(name, name.replace("_", "-"))


def _flags(name: str, value: object) -> list[str]:
    if value is None or value is False:
        return []
    if value is True:
        return [_flag(name)]
    if name == "shapes":
        value = _shapes(value)
    items = _arguments.several(value)
    texts = [str(it) if isinstance(it, int | float) else _text(name, it) for it in items]
    return [f"{_flag(name)}={text}" for text in texts]


def _text(name: str, value: object) -> str:
    try:
        return _arguments.path(name, value)
    except InputError:
        raise _arguments.wrong(name, "text, a number or a path", value) from None


def _shapes(shapes: object) -> list[str]:
    return [
        f"{name}=" + "".join(f"{size}," for size in sizes)
        for name, sizes in _arguments.shapes("shapes", shapes).items()
    ]
