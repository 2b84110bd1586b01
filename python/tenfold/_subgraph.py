"""The numbered tensors of one subgraph of a .tflite file, with the values that they now have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold import _arguments, _arrays, _native
from tenfold._errors import InputError, RunError

Array = NDArray[Any]
Table = dict[str, Any]
Shape = tuple[int, ...]


class Subgraph:
    """Any subgraph. Of the body of a loop or branch, only the constants have values."""

    def __init__(self, file: _native.LiteFile, index: int, table: Table) -> None:
        self.file, self.index = file, index
        self.tensors: list[Table] = table.get("tensors", [])
        self.inputs: list[int] = _integers(table.get("inputs", [])).tolist()
        self.outputs: list[int] = _integers(table.get("outputs", [])).tolist()

    def checked(self, name: str, value: object) -> int:
        index = _arguments.integer(name, value)
        if not 0 <= index < len(self.tensors):
            raise _arguments.wrong(name, f"from 0 to {len(self.tensors) - 1}", index)
        return index

    def describe(self, index: int) -> str:
        return f"the tensor {index} ('{self.tensors[index].get('name', '')}')"

    def dtype(self, index: int) -> np.dtype[Any]:
        """Handles and lists, like strings, are objects."""
        dtype: np.dtype[Any] = np.dtype(self.tensors[index].get("type", np.float32) or object)
        return dtype

    def shape(self, index: int) -> Shape:
        return tuple(_integers(self.tensors[index].get("shape", [])).tolist())

    def shape_signature(self, index: int) -> Array:
        signature = _integers(self.tensors[index].get("shape_signature", []))
        return signature if signature.size else _integers(self.shape(index))

    def get(self, index: int, *, shares: bool = False) -> Array:
        """A copy, unless it `shares` an input's memory."""
        constant = self.file.constant(self.index, index)
        return self._unset(index) if constant is None else constant

    def _unset(self, index: int) -> Array:
        raise InputError(f"{self.describe(index)} has no data")

    def details(self, index: int) -> Table:
        tensor, dtype = self.tensors[index], self.dtype(index)
        is_string = dtype.hasobject and tensor.get("type") is not None
        quantization = _quantization(tensor.get("quantization", {}))
        scales, zero_points = quantization["scales"], quantization["zero_points"]
        return {
            "name": tensor.get("name", ""),
            "index": index,
            "shape": _integers(self.shape(index)),
            "shape_signature": self.shape_signature(index),
            "dtype": np.bytes_ if is_string else dtype.type,
            "quantization": (scales.item(), zero_points[0].item())
            if scales.size == 1
            else (0.0, 0),
            "quantization_parameters": quantization,
            "sparsity_parameters": _sparsity(tensor["sparsity"]) if "sparsity" in tensor else {},
        }


class Entry(Subgraph):
    """A subgraph that is called from outside: the first, or a signature's."""

    def __init__(
        self, file: _native.LiteFile, index: int, table: Table, signature: _native.Signature
    ) -> None:
        super().__init__(file, index, table)
        self.slots = _native.Slots(signature)
        self._signature = signature
        self._is_allocated = False
        #: The inputs' arrays, which the slots share.
        self._given: dict[int, Array] = {}
        self._resized: dict[int, Shape] = {}
        #: The shapes that follow from the resized inputs, once they are asked for.
        self._derived: dict[int, Shape] | None = {}

    def shape(self, index: int) -> Shape:
        if index in self.inputs:
            return self._resized.get(index, super().shape(index))
        if (computed := self.slots.result_shape(index)) is not None:
            return tuple(computed)
        if self._derived is None:
            self._derived = self._derive_shapes()
        return self._derived.get(index, super().shape(index))

    def _derive_shapes(self) -> dict[int, Shape]:
        whole = self.file.load([self.index], 1, True).signature()
        shapes = whole._output_shapes([self.shape(index) for index in self.inputs]) or []
        return {int(key): tuple(shape) for key, shape in zip(whole.outputs, shapes, strict=False)}

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        if index not in self.inputs:
            raise InputError(f"only inputs can be resized, and {self.describe(index)} is none")
        if shape == self.shape(index):
            return
        allowed = self.shape_signature(index).tolist()
        if strict and (
            len(shape) != len(allowed)
            or any(own not in (-1, size) for own, size in zip(allowed, shape, strict=True))
        ):
            raise RunError(f"{self.describe(index)} must fit {allowed}, but got {list(shape)}")
        self._resized[index], self._is_allocated = shape, False
        self.slots.release()

    def allocate(self) -> None:
        if self._is_allocated:
            return
        self._signature.prepare()
        for index in self.inputs:
            if index not in self._given or self._given[index].shape != self.shape(index):
                self._given[index] = self._blank(index)
        self.slots.allocate([(index, self._given[index]) for index in self.inputs])
        self._is_allocated, self._derived = True, None if self._resized else {}

    def _blank(self, index: int) -> Array:
        shape, dtype = self.shape(index), self.dtype(index)
        try:
            return np.full(shape, b"", dtype) if dtype.hasobject else np.zeros(shape, dtype)
        except (MemoryError, ValueError) as error:
            raise RunError(f"cannot allocate {self.describe(index)}: {error}") from None

    def set(self, index: int, value: Any) -> None:
        subject = self.describe(index)
        if not self._is_allocated:
            raise InputError(f"cannot set {subject} before allocate_tensors()")
        if index not in self._given:
            raise InputError(f"only inputs can be set, and {subject} is none")
        target = self._given[index]
        if target.dtype.hasobject:
            shape, items = _arrays.strings(value, subject)
            array = np.array(items, object).reshape(shape)
        else:
            array = _arrays.as_array(value, subject)
        if array.dtype != target.dtype:
            raise InputError(f"{subject} is of type {target.dtype}, but got {array.dtype}")
        if array.shape != target.shape:
            raise InputError(
                f"{subject} has the shape {list(target.shape)}, but got {list(array.shape)}"
            )
        target[...] = array

    def get(self, index: int, *, shares: bool = False) -> Array:
        if self._is_allocated and index in self._given:
            return self._given[index].view() if shares else self._given[index].copy()
        result = self.slots.result(index)
        return super().get(index) if result is None else result

    def _unset(self, index: int) -> Array:
        if not self._is_allocated:
            raise InputError(f"{self.describe(index)} has no data before allocate_tensors()")
        if str(index) in self._signature.outputs:
            return self._blank(index)
        raise InputError(
            f"{self.describe(index)} is not kept; "
            "make the interpreter with experimental_preserve_all_tensors=True"
        )


def _integers(values: Any) -> Array:
    return np.array(values, np.int32)


def _quantization(table: Table) -> Table:
    scales = np.array(table.get("scale", []), np.float32)
    return {
        "scales": scales,
        "zero_points": np.resize(_integers(table.get("zero_point", [])), scales.size),
        "quantized_dimension": table.get("quantized_dimension", 0) if scales.size else 0,
        "block_size": table.get("details", {}).get("block_size", 0),
    }


def _sparsity(table: Table) -> Table:
    def axis(facts: Table) -> Table:
        if facts.get("format", "DENSE") == "DENSE":
            return {"format": 0, "dense_size": facts.get("dense_size", 0)}
        parts = {name: facts.get(name, {}).get("values", []) for name in ("segments", "indices")}
        return {"format": 1} | {f"array_{name}": _integers(part) for name, part in parts.items()}

    orders: Table = {
        key: _integers(table[key]) for key in ("traversal_order", "block_map") if key in table
    }
    return {**orders, "dim_metadata": [axis(facts) for facts in table.get("dim_metadata", [])]}
