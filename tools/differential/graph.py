"""Records a small graph while TensorFlow's kernels compute each node."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library, op_def_registry

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Edge:
    """A tensor of the graph, with the value that TensorFlow gave it."""

    name: str
    value: Array
    #: A variant, which NumPy cannot hold. `value` then has only its shape.
    variant: Any = None

    def tensor(self) -> Any:
        return _tensor(self.value) if self.variant is None else self.variant


class RejectedError(Exception):
    """TensorFlow refused a node."""

    def __init__(self, message: str, node: str, results: int = 1) -> None:
        super().__init__(message)
        self.node = node
        #: How many results to fetch, so that no part of a call is pruned.
        self.results = results


class Graph:
    def __init__(self, name: str, prefix: str) -> None:
        #: The op under test.
        self.name = name
        self.prefix = prefix
        self.definition = tf.compat.v1.GraphDef()
        self.definition.versions.producer = tf.version.GRAPH_DEF_VERSION
        self.feeds: dict[str, Array] = {}
        self.steps: list[str] = []
        self.types: set[str] = set()
        #: Whether XLA computes the ops, for attributes that TensorFlow's CPU kernels lack.
        self.uses_xla = False
        #: Computes the op under test, or a call, where TensorFlow has no CPU kernel.
        self.stand_in: Callable[..., Any] | None = None
        self._numbers = itertools.count()

    def feed(self, value: Array, shape: Sequence[int | None] | None) -> Edge:
        """An input that is known only when the graph runs; `shape` is what the graph declares."""
        # An .npz file cannot hold bfloat16.
        if value.dtype == tf.bfloat16.as_numpy_dtype:
            return self.op("Cast", self.feed(value.astype("float32"), shape), DstT=tf.bfloat16)[0]
        value = to_array(value)
        node = self._node("Placeholder")
        node.attr["dtype"].type = tf.as_dtype(value.dtype).as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
        self.feeds[node.name] = value
        self.steps.append(f"{node.name} = input {describe(value)}")
        return Edge(node.name, value)

    def constant(self, value: Any, dtype: Any = None) -> Edge:
        array = to_array(value, dtype)
        node = self._node("Const")
        fill_constant(node, array)
        self.steps.append(f"{node.name} = constant {describe(array)}")
        return Edge(node.name, array)

    def op(self, name: str, *inputs: Edge | list[Edge], **attributes: Any) -> list[Edge]:
        signature = op_def_registry.get(name)
        node = self._node(name)
        operands: list[Any] = []
        for port, given in zip(signature.input_arg, inputs, strict=True):
            edges = given if isinstance(given, list) else [given]
            operands.extend(edge.tensor() for edge in edges)
            _connect(node, port, edges)
        self.types.update(operand.dtype.name for operand in operands)
        kinds = {attribute.name: attribute.type for attribute in signature.attr}
        for key, value in attributes.items():
            node.attr[key].CopyFrom(op_def_library.value_to_attr_value(value, kinds[key], key))
        self.steps.append(f"{node.name} = {name}({', '.join(node.input)}) {attributes or ''}")
        if self.stand_in and name == self.name:
            return self._run(node, functools.partial(self.stand_in, *operands))
        if self.uses_xla and name == self.name:
            named = dict(zip((port.name for port in signature.input_arg), operands, strict=True))
            kernel = functools.partial(getattr(tf.raw_ops, name), **named, **attributes)
            return self._run(node, tf.function(lambda: kernel(), jit_compile=True, autograph=False))
        return self._run(node, lambda: _execute(node, signature, operands))

    def call(self, body: Callable[..., Any], *inputs: Edge) -> list[Edge]:
        """Calls a traced Python function, which sees its operands' ranks but not their sizes."""
        specs = [tf.TensorSpec([None] * edge.value.ndim, edge.value.dtype) for edge in inputs]
        function = tf.function(body, autograph=False).get_concrete_function(*specs)
        self.definition.library.function.append(function.function_def)
        self.definition.library.function.extend(function.graph.as_graph_def().library.function)
        node = self._node("StatefulPartitionedCall")
        _connect(node, op_def_registry.get(node.op).input_arg[0], inputs)
        node.attr["f"].func.name = function.function_def.signature.name
        node.attr["Tout"].list.type.extend(out.dtype.as_datatype_enum for out in function.outputs)
        self.steps.append(f"{node.name} = {body.__name__}({', '.join(node.input)})")
        compute = self.stand_in or function
        return self._run(node, lambda: compute(*(_tensor(edge.value) for edge in inputs)))

    def fetch(self, edge: Edge) -> Edge:
        """Ends the graph with a node of its own, in a type that an .npz file can hold."""
        if edge.value.dtype == tf.bfloat16.as_numpy_dtype:
            return self.op("Cast", edge, DstT=tf.float32)[0]
        return self.op("Identity", edge)[0]

    def _node(self, op: str) -> Any:
        return self.definition.node.add(name=f"{self.prefix}n{next(self._numbers)}", op=op)

    def _run(self, node: Any, compute: Callable[[], Any]) -> list[Edge]:
        try:
            results = tf.nest.flatten(compute())
        except (tf.errors.OpError, ValueError) as error:
            count = len(node.attr["Tout"].list.type) if "Call" in node.op else 1
            raise RejectedError(str(error), node.name, count) from error
        self.types.update(result.dtype.name for result in results)
        names = [node.name, *(f"{node.name}:{index}" for index in range(1, len(results)))]
        return [_edge(n, r) for n, r in zip(names, results, strict=True)]


def _edge(name: str, result: Any) -> Edge:
    if result.dtype == tf.variant:
        return Edge(name, np.zeros(result.shape), result)
    return Edge(name, to_array(result.numpy()))


def to_array(value: Any, dtype: Any = None) -> Array:
    """Strings become objects of type `bytes`, since an `S` array loses trailing NULs."""
    array = np.asarray(value, dtype)
    if array.dtype.kind not in "OSU":
        return array
    items = np.asarray(value, object).ravel()
    encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    return np.array(encoded, object).reshape(array.shape)


def _tensor(value: Array) -> Any:
    return tf.constant(value, tf.string if value.dtype == object else None)


def fill_constant(node: Any, value: Array) -> None:
    dtype = tf.string if value.dtype == object else None
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
    node.attr["dtype"].type = node.attr["value"].tensor.dtype


def describe(value: Array) -> str:
    return f"{value.dtype}{list(value.shape)} {value.ravel()[:24].tolist()}"


def _execute(node: Any, signature: Any, operands: list[Any]) -> Any:
    """Runs a node's kernel, without the Python wrapper that renames and converts its arguments."""
    flat: list[Any] = []
    for key, value in node.attr.items():
        holder = value.list if value.HasField("list") else value
        if not holder.ListFields():
            flat += [key, []]
        for field, content in holder.ListFields():
            convert = tf.TensorShape if field.name == "shape" else lambda item: item
            flat += [key, convert(content) if holder is value else list(map(convert, content))]
    count = 0
    for port in signature.output_arg:
        if port.type_list_attr:
            count += len(node.attr[port.type_list_attr].list.type)
        else:
            count += node.attr[port.number_attr].i if port.number_attr else 1
    context.ensure_initialized()
    return execute.quick_execute(node.op, count, operands, tuple(flat), context.context())


def _connect(node: Any, port: Any, edges: Sequence[Edge]) -> None:
    """Adds the inputs of one port, and the attributes that they imply."""
    node.input.extend(edge.name for edge in edges)
    types = [edge.tensor().dtype.as_datatype_enum for edge in edges]
    if port.number_attr:
        node.attr[port.number_attr].i = len(edges)
    if port.type_attr and types:
        node.attr[port.type_attr].type = types[0]
    if port.type_list_attr:
        node.attr[port.type_list_attr].list.SetInParent()
        node.attr[port.type_list_attr].list.type.extend(types)
