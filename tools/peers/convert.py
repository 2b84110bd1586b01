"""`python -m tools.peers.convert WORKLOAD FORMAT BATCH...`: converts a SavedModel for the peers.

The shapes are fixed to the benchmark's, since every peer is fastest that way.
"""

import functools
import resource
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tools import cache
from tools.peers import arrays
from tools.peers.workloads import WORKLOADS

# tf2onnx can exhaust a machine's memory. Under a cap, it fails instead.
_MEMORY_CAP = 10 << 30


def to_tflite(function: Any, specs: list[Any], owner: Any, path: Path) -> None:
    concrete = function.get_concrete_function(*specs)
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner).convert())


def to_onnx(function: Any, specs: list[Any], path: Path) -> None:
    concrete = function.get_concrete_function(*specs)
    # Left to freeze the graph itself, tf2onnx would take captured constants for inputs.
    # It finds recurrent layers only in loops that are still functions.
    frozen = convert_variables_to_constants_v2(
        concrete, lower_control_flow=False, aggressive_inlining=True
    )
    inputs = {port.name: spec.name for port, spec in zip(frozen.inputs, specs, strict=True)}
    keys = sorted(concrete.structured_outputs)
    outputs = {port.name: key for port, key in zip(frozen.outputs, keys, strict=True)}
    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(),
        input_names=list(inputs),
        output_names=list(outputs),
        tensors_to_rename=inputs | outputs,
        opset=17,  # From 18 on, tf2onnx leaves a transpose before every mean.
    )
    respell_gelu(model.graph)
    onnx.save(model, path)


def respell_gelu(graph: Any) -> None:
    """Turns `erfc(-x * c)` into `erf(x / (1 / c)) + 1`.

    ONNX has no `Erfc`, and the second form is the one that the runtimes fuse into a GELU.
    """
    producers = {output: node for node in graph.node for output in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def constant(name: str, value: float) -> str:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
        return name

    for erfc in [node for node in graph.node if node.op_type == "Erfc"]:
        product = producers[erfc.input[0]]
        negated, factor = sorted(product.input, key=lambda name: name in constants)
        negation = producers[negated]
        if (negation.op_type, product.op_type) != ("Neg", "Mul"):
            raise ValueError(f"{erfc.name} is not part of a GELU")
        divisor = 1 / onnx.numpy_helper.to_array(constants[factor]).item()
        negation.op_type, product.op_type, erfc.op_type = "Div", "Erf", "Add"
        negation.input.append(constant(f"{erfc.name}/divisor", divisor))
        product.input.remove(factor)
        erfc.input.append(constant(f"{erfc.name}/one", 1.0))


def convert(loaded: Any, inputs: dict[str, Any], path: Path) -> None:
    signature = loaded.signatures["serving_default"]
    specs = [tf.TensorSpec(value.shape, value.dtype, key) for key, value in inputs.items()]
    function = tf.function(lambda *values: signature(**dict(zip(inputs, values, strict=True))))
    if path.suffix == ".tflite":
        to_tflite(function, specs, loaded, path)
    else:
        to_onnx(function, specs, path)


def main(name: str, file_format: str, *batches: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
    workload = WORKLOADS[name]
    load = functools.cache(tf.saved_model.load)
    for batch in map(int, batches):
        traced_for_batch = workload.path.with_name(f"saved_model-{batch}")
        loaded = load(str(traced_for_batch if traced_for_batch.exists() else workload.path))
        target = workload.converted(file_format, batch)
        with cache.staged(target.parent) as folder:
            convert(loaded, arrays.inputs(workload, batch), folder / target.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
