"""Prints `crates/tenfold-c/src/ops.txt` from TensorFlow's op registry."""

import string
from collections import defaultdict
from typing import Any

import numpy as np

from tools.graphs.signatures import registered_ops, typing

_PLAIN = string.ascii_letters + string.digits + "_."
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def _port(port: Any) -> str:
    return f"{port.name}:{'&' * port.is_ref}{typing(port)}"


def _item(kind: str, value: Any) -> str:
    match kind:
        case "string":
            return "".join(chr(byte) if chr(byte) in _PLAIN else f"%{byte:02x}" for byte in value)
        case "float":
            return str(np.float32(value))
        case "shape":
            return "?" if value.unknown_rank else "x".join(str(dim.size) for dim in value.dim)
        case "tensor":
            return _item("string", value.SerializeToString())
        case "func":
            return str(value.name)
        case _:
            return str(int(value))


def _attribute(attribute: Any) -> str:
    text = f"{attribute.name}:{attribute.type}"
    if not attribute.HasField("default_value"):
        return text
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    field, default = _FIELDS.get(kind, kind), attribute.default_value
    values = [getattr(default, field)] if kind == attribute.type else getattr(default.list, field)
    return f"{text}={','.join(_item(kind, value) for value in values)}"


def main() -> None:
    names = defaultdict(list)
    for op in registered_ops():
        fields = (map(_port, op.input_arg), map(_port, op.output_arg), map(_attribute, op.attr))
        state = "stateful" * op.is_stateful
        names["|".join([*(" ".join(field) for field in fields), state])].append(op.name)
    for signature, ops in names.items():
        print(f"{' '.join(ops)}|{signature}")


if __name__ == "__main__":
    main()
