"""Stands in for LiteRT's interpreter.

from tenfold.lite import Interpreter  # in place of: from ai_edge_litert.interpreter import ...
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tenfold import _arguments, _arrays, _native
from tenfold._arguments import StrPath
from tenfold._errors import InputError, RunError
from tenfold._subgraph import Array, Entry, Subgraph, Table

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

#: Options that tune LiteRT's delegates and memory, and change no result.
_WITHOUT_EFFECT = {
    "experimental_compress_quantization_zero_points",
    "experimental_default_delegate_latest_features",
    "experimental_disable_delegate_clustering",
    "experimental_disable_delegate_node_fusion",
    "experimental_force_delegate_node_profiling",
}


class OpResolverType(enum.Enum):
    """LiteRT's sets of kernels. Tenfold has one, which serves for all."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: dict[str, Any] | None = None) -> NoReturn:
    """Raises a `ValueError`, as LiteRT does when a delegate is not to be had."""
    raise InputError(f"cannot load the library {library}: Tenfold has no delegates")


class Interpreter:
    """Runs a .tflite model. It is for one thread at a time."""

    def __init__(
        self,
        model_path: StrPath | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **options: bool,
    ) -> None:
        if unknown := sorted(options.keys() - _WITHOUT_EFFECT):
            raise InputError(f"Interpreter takes no argument {unknown[0]!r}")
        if experimental_delegates:
            raise InputError("experimental_delegates must be empty: Tenfold has no delegates")
        # LiteRT's own constants will do.
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            name, value = "experimental_op_resolver_type", experimental_op_resolver_type
            raise _arguments.wrong(name, "an OpResolverType", value)
        threads = 1 if num_threads is None else _arguments.thread_count("num_threads", num_threads)
        self.experimental_compress_quantization_zero_points = options.get(
            "experimental_compress_quantization_zero_points", False
        )

        file = _native.LiteFile(_source(model_path, model_content))
        tables = file.tables()
        self._signatures: dict[str, Table] = {
            each.get("signature_key", ""): each for each in tables.get("signature_defs", [])
        }
        called = {0, *(each.get("subgraph_index", 0) for each in self._signatures.values())}
        self._model = file.load(sorted(called), threads, bool(experimental_preserve_all_tensors))
        self._entries = {
            index: Entry(file, index, tables["subgraphs"][index], self._model.signature(str(index)))
            for index in called
        }
        self._subgraphs = [
            self._entries.get(index) or Subgraph(file, index, table)
            for index, table in enumerate(tables["subgraphs"])
        ]
        self._main, self._slots = self._entries[0], self._entries[0].slots

    def allocate_tensors(self) -> None:
        """Makes room for the inputs, and raises if the model has ops that cannot run."""
        self._main.allocate()

    def get_input_details(self) -> list[Table]:
        """The name, index, shape, type and quantization of each input."""
        return [self._main.details(index) for index in self._main.inputs]

    def get_output_details(self) -> list[Table]:
        """The name, index, shape, type and quantization of each output."""
        return [self._main.details(index) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Table]:
        """The name, index, shape, type and quantization of every tensor."""
        subgraph = self._subgraph(subgraph_index)
        return [subgraph.details(index) for index in range(len(subgraph.tensors))]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        """Gives an input another shape. With `strict`, only unknown sizes may change."""
        sizes = [_arguments.integer("tensor_size", it) for it in _arguments.several(tensor_size)]
        if any(not 0 <= size < 2**31 for size in sizes):
            raise RunError(f"tensor_size must have sizes from 0 to 2**31 - 1, but got {sizes}")
        self._main.resize(self._main.checked("input_index", input_index), tuple(sizes), strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies `value`, which must have just its type and shape, into an input."""
        if not self._slots.fill(tensor_index, value):
            self._main.set(self._main.checked("tensor_index", tensor_index), value)

    def invoke(self) -> None:
        """Computes the outputs from the inputs that were set."""
        self._slots.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of an input, an output or a constant; or of any tensor, if all are preserved."""
        array = self._slots.result(tensor_index) if subgraph_index == 0 else None
        if array is None:
            subgraph = self._subgraph(subgraph_index)
            array = subgraph.get(subgraph.checked("tensor_index", tensor_index))
        return array if array.ndim else _unwrapped(array)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a tensor's present value. Writing to an input's array sets it."""
        index = self._main.checked("tensor_index", tensor_index)
        return lambda: self._main.get(index, shares=True)

    def reset_all_variables(self) -> None:
        """Clears variables and the state of recurrent layers."""
        self._model.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        return {
            key: {side: list(_ports(table, side)) for side in ("inputs", "outputs")}
            for key, table in sorted(self._signatures.items())
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The signature `signature_key`, which may be left out if there is only one."""
        if signature_key is None and len(self._signatures) == 1:
            [signature_key] = self._signatures
        return SignatureRunner(self, signature_key)

    def _subgraph(self, subgraph_index: object) -> Subgraph:
        index, count = _arguments.integer("subgraph_index", subgraph_index), len(self._subgraphs)
        if not 0 <= index < count:
            raise _arguments.wrong("subgraph_index", f"from 0 to {count - 1}", index)
        return self._subgraphs[index]


class SignatureRunner:
    """Calls one signature by its inputs' names, resizing them as needed."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        known = interpreter._signatures
        if not isinstance(signature_key, str) or signature_key not in known:
            raise InputError(
                f"signature_key must be one of {sorted(known)}, but got {signature_key!r}"
            )
        table = known[signature_key]
        self._subgraph = interpreter._entries[table.get("subgraph_index", 0)]
        self._inputs, self._outputs = _ports(table, "inputs"), _ports(table, "outputs")

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise InputError(f"expected the inputs {list(self._inputs)}, but got {list(inputs)}")
        subgraph = self._subgraph
        for name, index in self._inputs.items():
            if not subgraph.slots.fill(index, inputs[name]):
                self._resize_and_set(inputs)
                break
        subgraph.allocate()
        subgraph.slots.invoke()
        return {name: _unwrapped(subgraph.get(index)) for name, index in self._outputs.items()}

    def _resize_and_set(self, inputs: dict[str, Any]) -> None:
        subgraph = self._subgraph
        for name, index in self._inputs.items():
            shape = _arrays.as_array(inputs[name], f"the input '{name}'").shape
            subgraph.resize(index, shape, strict=False)
        subgraph.allocate()
        for name, index in self._inputs.items():
            subgraph.set(index, inputs[name])

    def get_input_details(self) -> dict[str, Table]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Table]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


def _unwrapped(array: Array) -> Array:
    """LiteRT gives a number of rank 0 as a NumPy scalar."""
    return array if array.ndim or array.dtype.hasobject else array[()]


def _source(path: object, content: object) -> str | bytes:
    if (path is None) == (content is None):
        raise InputError("give either model_path or model_content")
    if path is not None:
        return _arguments.model_path("model_path", path)
    if not isinstance(content, bytes | bytearray | memoryview):
        raise _arguments.wrong("model_content", "bytes", content)
    return bytes(content)


def _ports(signature: Table, side: str) -> dict[str, int]:
    ports = signature.get(side, [])
    return dict(sorted((port.get("name", ""), port.get("tensor_index", 0)) for port in ports))
