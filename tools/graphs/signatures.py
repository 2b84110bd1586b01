"""Prints `crates/tenfold-tf/src/formats/signatures.txt` from TensorFlow's op registry."""

import re
from collections import defaultdict
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_registry

_LEFT_OUT = re.compile("Dataset|TPU|Experimental|Quantized|BoostedTrees|Collective|XlaSparse")
_FUSED = "BatchNormEx Conv2D Conv3D DepthwiseConv2dNative MatMul"
_INTERNAL = ["_SwitchN", *(f"_Fused{name}" for name in _FUSED.split())]


def typing(argument: Any) -> str:
    if argument.type_list_attr:
        return f"*{argument.type_list_attr}"
    count = f"{argument.number_attr}*" if argument.number_attr else ""
    return f"{count}{argument.type_attr or argument.type}"


def _attribute(attribute: Any) -> str:
    has_default = attribute.type == "type" and attribute.HasField("default_value")
    return f"{attribute.name}={attribute.default_value.type}" if has_default else attribute.name


def registered_ops() -> list[Any]:
    """The definitions of the ops that a graph can hold, sorted by name."""
    names = sorted({*dir(tf.raw_ops), *dir(gen_xla_ops), *_INTERNAL})
    return [op for op in map(op_def_registry.get, names) if op is not None]


def main() -> None:
    names = defaultdict(list)
    for op in registered_ops():
        if not _LEFT_OUT.search(op.name):
            inputs = " ".join(map(typing, op.input_arg))
            outputs = " ".join(f"{output.name}:{typing(output)}" for output in op.output_arg)
            names[f"{inputs}|{outputs}|{' '.join(map(_attribute, op.attr))}"].append(op.name)
    for signature, ops in names.items():
        print(f"{' '.join(ops)}|{signature}")


if __name__ == "__main__":
    main()
