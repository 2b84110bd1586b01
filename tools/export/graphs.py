"""Records what TensorFlow makes of an exported model, after loading it as a user would."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tools.export.records import Arrays, write_cases, write_summary

SIGNATURE = "serving_default"


def record_saved_model(folder: Path, all_inputs: Callable[[list[str]], Iterable[Arrays]]) -> None:
    """Writes the cases and summary. `all_inputs` is given the signature's input names."""
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    signature = loaded.signatures[SIGNATURE]
    names = sorted(signature.structured_input_signature[1])
    write_cases(folder, lambda inputs: signature(**inputs), all_inputs(names))
    write_summary(folder, _weight_bytes(signature), _signature_ops(folder / "saved_model"))


def record_frozen_graph(folder: Path, function: Any, all_inputs: Iterable[Arrays]) -> None:
    """Freezes a concrete function into `model.pb`. The cases are keyed by node name."""
    frozen = convert_variables_to_constants_v2(function)
    graph = frozen.graph.as_graph_def()
    (folder / "model.pb").write_bytes(graph.SerializeToString())

    def run(inputs: Arrays) -> Arrays:
        results = frozen(*(tf.constant(inputs[tensor.op.name]) for tensor in frozen.inputs))
        return {
            tensor.op.name: result.numpy()
            for tensor, result in zip(frozen.outputs, results, strict=True)
        }

    write_cases(folder, run, all_inputs)
    write_summary(folder, _weight_bytes(function), Counter(node.op for node in graph.node))


def _weight_bytes(function: Any) -> int:
    """Counts the variables that the function reads: a checkpoint may hold more."""
    return sum(int(variable.numpy().nbytes) for variable in function.variables)


def _signature_ops(saved_model: Path) -> Counter[str]:
    """Counts the ops that the signature reaches, each function's body once."""
    meta_graph = SavedModel.FromString((saved_model / "saved_model.pb").read_bytes()).meta_graphs[0]
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    functions = {each.signature.name: each for each in meta_graph.graph_def.library.function}

    def producers(tensors: Iterable[str]) -> list[str]:
        return [tensor.lstrip("^").split(":")[0] for tensor in tensors]

    reached = []
    pending = producers(out.name for out in meta_graph.signature_def[SIGNATURE].outputs.values())
    while pending:
        if node := nodes.pop(pending.pop(), None):
            reached.append(node)
            pending += producers(node.input)

    ops: Counter[str] = Counter()
    while reached:
        node = reached.pop()
        ops[node.op] += 1
        for attribute in node.attr.values():
            for callee in [attribute.func, *attribute.list.func]:
                if function := functions.pop(callee.name, None):
                    reached += function.node_def
    return ops
