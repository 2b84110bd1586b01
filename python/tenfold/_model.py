"""Loading and pickling models."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tenfold import _arguments, _native
from tenfold._arguments import StrPath

if TYPE_CHECKING:
    import numpy as np

_GRAPH = "saved_model.pb"
_Source = str | bytes | dict[str, bytes]
_Kept = str | bytes | _native.MappedFile | Mapping[str, bytes | _native.MappedFile]
#: The variables of a model, and the choices with which it was then differentiated.
_Derivation = tuple[dict[str, Any], dict[str, Any]]


class TensorSpec(NamedTuple):
    """What a signature says of an input or output."""

    dtype: "np.dtype[Any] | None"
    """Strings are objects. `None` if no array can hold the elements."""
    shape: tuple[int | None, ...] | None
    """`None` for a size that varies, or for the whole if even the rank does."""
    quantization: tuple[float, int] | None
    """The scale and zero point: an element stands for `(stored - zero_point) * scale`."""
    optional: bool


class Model(_native.Model):
    """What `load` gives. Calling it calls its default signature, from any number of threads."""

    _kept: _Kept
    _choices: dict[str, Any]
    _derivations: tuple[_Derivation, ...] = ()

    def gradient(
        self,
        *,
        of: str | Iterable[str] = (),
        wrt: str | Iterable[str] = (),
        signature: str | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        all_variables: bool = False,
        initial_gradients: bool = False,
        keep_outputs: bool = False,
        dense: bool = False,
        allow_unconnected: bool = False,
    ) -> "Model":
        """A model that takes the same inputs and gives gradients, at the variables' present values.

        Args:
            of: The outputs, or tensors of a graph, whose sum is differentiated. By default, the
                only output.
            wrt: The inputs and variables to differentiate by. Each gives the output `grad_NAME`.
            signature: The signature to differentiate, in place of the default one.
            shapes: Sizes to fix, by input. StableHLO is differentiated only for known sizes.
            all_variables: Also differentiate by every variable that the outputs depend on.
            initial_gradients: Add inputs `initial_OUTPUT`, which weight each element in the sum.
            keep_outputs: Give the differentiated outputs too.
            dense: Give an embedding's gradient as one tensor, and not as indices and values.
            allow_unconnected: Give zeros, and no error, for what the outputs do not depend on.
        """
        if not isinstance(signature, str | None):
            raise _arguments.wrong("signature", "a name", signature)
        fixed = _arguments.shapes("shapes", {} if shapes is None else shapes)
        choices = {
            "of": _arguments.names("of", of),
            "wrt": _arguments.names("wrt", wrt),
            "signature": signature,
            "shapes": {
                name: [_arguments.size(f"shapes[{name!r}]", size) for size in sizes]
                for name, sizes in fixed.items()
            },
            "all_variables": _arguments.flag("all_variables", all_variables),
            "initial_gradients": _arguments.flag("initial_gradients", initial_gradients),
            "keep_outputs": _arguments.flag("keep_outputs", keep_outputs),
            "dense": _arguments.flag("dense", dense),
            "allow_unconnected": _arguments.flag("allow_unconnected", allow_unconnected),
        }
        derived = Model(self, choices)
        derived._kept, derived._choices = self._kept, self._choices
        derived._derivations = (*self._derivations, (self.variables(), choices))
        return derived

    def __repr__(self) -> str:
        return f"<tenfold.Model: {self.format} with the signatures {list(self.signatures)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._files(), self._choices, self._derivations), self.variables() or None

    def _files(self) -> _Source:
        """What `load` takes to load the same model in another process."""
        if isinstance(self._kept, Mapping):
            return {name: bytes(file) for name, file in self._kept.items()}
        return self._kept if isinstance(self._kept, str) else bytes(self._kept)

    def __setstate__(self, variables: dict[str, Any]) -> None:
        self.set_variables(variables)


def load(
    path: StrPath | bytes | Mapping[str, bytes],
    *,
    threads: int | None = None,
    backend: Literal["cpu", "reference", "pjrt"] = "cpu",
    plugin: StrPath | None = None,
    devices: int | None = None,
    tags: str | Iterable[str] | None = None,
    feeds: str | Iterable[str] = (),
    fetches: str | Iterable[str] = (),
    allow_files: bool = False,
    op_libraries: StrPath | Iterable[StrPath] = (),
    cache: StrPath | bool = False,
) -> Model:
    """Loads a model of any format.

    Args:
        path: A file or folder; or a file's bytes; or a SavedModel's files by their relative paths.
        threads: The most that work on one call. By default, all that the process may use.
        backend: `"reference"` is a plain and slow interpreter, to check results against.
            `"pjrt"` runs on the devices of a PJRT plugin, such as GPUs.
        plugin: That plugin's library. By default, one that is installed beside this package.
        devices: How many of its devices share each batch.
        tags: The graph to take from a SavedModel that has several.
        feeds: Tensors of a GraphDef that become inputs.
        fetches: Outputs, or tensors of the graph, to compute in place of all outputs.
        allow_files: Whether the model may read and write other files than its assets.
        op_libraries: Files that define missing or custom ops in terms of others.
        cache: A folder that keeps prepared graphs and packed weights for later processes, and
            the results of `tenfold tune`. `True` is the one that the command uses.
    """
    if backend not in ("cpu", "reference", "pjrt"):
        raise _arguments.wrong("backend", "'cpu', 'reference' or 'pjrt'", backend)
    if backend == "pjrt" and plugin is None:
        plugin = os.environ.get("TENFOLD_PJRT_PLUGIN") or _folder_of_plugins()
    choices = {
        "threads": None if threads is None else _arguments.thread_count("threads", threads),
        "backend": backend,
        "plugin": None if plugin is None else _absolute("plugin", plugin),
        "devices": None if devices is None else _arguments.thread_count("devices", devices),
        "tags": None if tags is None else _arguments.names("tags", tags),
        "feeds": _arguments.names("feeds", feeds),
        "fetches": _arguments.names("fetches", fetches),
        "allow_files": _arguments.flag("allow_files", allow_files),
        "op_libraries": [_absolute("op_libraries", it) for it in _arguments.several(op_libraries)],
        "cache": cache if isinstance(cache, bool) else _absolute("cache", cache),
    }
    return _open(_source(path), choices)


def _folder_of_plugins() -> Path | None:
    """This interpreter may not be the `python3` on the path, which is searched by default."""
    folders = [Path(folder) for folder in sys.path if Path(folder).is_absolute()]
    names = ("jax_plugins", "xla_plugins")
    return next((it for name in names for it in folders if (it / name).is_dir()), None)


def _absolute(name: str, path: object) -> str:
    """Files are read when they are first needed, perhaps after a change of folder."""
    return str(Path(_arguments.path(name, path)).absolute())


def _source(path: object) -> _Source:
    if isinstance(path, bytes | bytearray | memoryview):
        return bytes(path)
    if not isinstance(path, Mapping):
        return _absolute("path", _arguments.model_path("path", path))
    for name, contents in path.items():
        if not isinstance(name, str) or not isinstance(contents, bytes):
            raise _arguments.wrong(f"path[{name!r}]", "bytes, under a str", contents)
    return dict(path)


def _open(source: _Source, choices: dict[str, Any]) -> Model:
    model = Model(source, choices)
    model._choices, model._kept = choices, source
    # A MetaGraph finds its checkpoint by its own path.
    if isinstance(source, str) and model.format != "MetaGraph":
        model._kept = _mapped(Path(source), model.format == "SavedModel")
    return model


def _reopen(source: _Source, choices: dict[str, Any], derivations: Iterable[_Derivation]) -> Model:
    model = _open(source, choices)
    for variables, wanted in derivations:
        model.set_variables(variables)
        model = model.gradient(**wanted)
    return model


def _mapped(path: Path, is_saved_model: bool) -> _Kept:
    """Holds on to the files, so that a pickle is of this model whatever becomes of them."""
    folder = path.parent if is_saved_model and path.name == _GRAPH else path
    try:
        if not folder.is_dir():
            return _native.MappedFile(path)
        files = [folder / _GRAPH, *folder.glob("variables/*"), *(folder / "assets").rglob("*")]
        names = {file.relative_to(folder).as_posix(): file for file in files if file.is_file()}
        return {name: _native.MappedFile(file) for name, file in names.items()}
    except OSError:
        # The model has not needed that file yet, and may never.
        return str(path)
