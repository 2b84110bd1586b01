"""Ops that need a session: old arrays and stacks, references, batches, mutexes and `For`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge, RejectedError, to_array

v1, ops = tf.compat.v1, tf.raw_ops

#: The last version of the graph format in which TensorFlow runs all the old array ops.
_OLDEST_ARRAYS = 15


def _in_session(
    d: Draw, build: Callable[..., Any], *inputs: Edge, edit: Callable[[Any], None] | None = None
) -> list[Edge]:
    """Adds the nodes that `build` makes, and runs them once `edit` has changed the GraphDef."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(d.definition, name="")
            with tf.name_scope(f"{d.prefix}s"):
                built = build(*(graph.as_graph_element(f"{edge.name}:0") for edge in inputs))
                names = [tf.identity(result).op.name for result in tf.nest.flatten(built)]
    finally:
        v1.enable_control_flow_v2()
    d.definition.CopyFrom(graph.as_graph_def())
    if edit:
        edit(d.definition)
    d.steps.append(f"{', '.join(names)} = {build.__name__}({', '.join(it.name for it in inputs)})")
    d.types.add("float32")
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(d.definition, name="")
        feeds = {f"{name}:0": value for name, value in d.feeds.items()}
        try:
            values = session.run([f"{name}:0" for name in names], feeds)
        except tf.errors.OpError as error:
            # All results are fetched, so that no part of the graph is pruned.
            d.definition.node.add(name=f"{d.prefix}all", op="IdentityN", input=names)
            raise RejectedError(str(error), f"{d.prefix}all", len(names)) from error
    return [Edge(name, to_array(value)) for name, value in zip(names, values, strict=True)]


def _downgrade(suffix: str) -> Callable[[Any], None]:
    """Gives arrays and stacks their old ops. A node named `whole` takes all of its array."""

    def edit(graph: Any) -> None:
        graph.versions.producer = _OLDEST_ARRAYS
        flows = {f"{n.name}:1": f"{n.name}/flow" for n in graph.node if n.op == "TensorArrayV3"}
        for name in flows.values():
            flow = graph.node.add(name=name, op="Const")
            flow.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(0.0))
            flow.attr["dtype"].type = tf.float32.as_datatype_enum
        for node in graph.node:
            node.input[:] = [flows.get(name, name) for name in node.input]
            node.attr.pop("identical_element_shapes", None)
            if node.op == "StackV2":
                del node.input[0]
            if node.op.startswith(("TensorArray", "Stack")):
                node.op = node.op[:-2] + suffix
            if "whole" in node.name and node.op in ("TensorArrayGather", "TensorArrayScatter"):
                node.op = "TensorArrayPack" if "Gather" in node.op else "TensorArrayUnpack"
                del node.input[1]
            if node.op == "Enter" and node.attr["T"].type == tf.resource.as_datatype_enum:
                node.op = "Enter" if suffix else "RefEnter"
                node.attr["T"].type = tf.string.as_datatype_enum

    return edit


def _rows(d: Draw, count: int) -> Edge:
    return d.tensor([count, d.between(1, 3)], "float32")


def _int(d: Draw, low: int, high: int) -> Edge:
    return d.operand(np.array(d.between(low, high), "int32"))


@cases("TensorArray TensorArrayV2")
def old_array(d: Draw) -> list[Edge]:
    count = d.between(1, 4)
    size, whole = max(1, count + d.pick(0, 0, 0, 1, -1)), d.pick("whole", "part")

    def running_sums(x: Any) -> Any:
        source, flow = ops.TensorArrayV3(size=size, dtype=tf.float32)
        filled = ops.TensorArrayScatterV3(
            handle=source, indices=tf.range(count), value=x, flow_in=flow, name=whole
        )
        sums, flow = ops.TensorArrayV3(size=count, dtype=tf.float32)

        def step(at: Any, total: Any, flow: Any) -> Any:
            total += ops.TensorArrayReadV3(
                handle=source, index=at, flow_in=filled, dtype=tf.float32
            )
            flow = ops.TensorArrayWriteV3(handle=sums, index=at, value=total, flow_in=flow)
            return at + 1, total, flow

        shapes = [tf.TensorShape(None)] * 3
        flow = v1.while_loop(lambda at, *_: at < count, step, [0, x[0], flow], shapes)[2]
        length = ops.TensorArraySizeV3(handle=sums, flow_in=flow)
        stacked = ops.TensorArrayGatherV3(
            handle=sums, indices=tf.range(count), flow_in=flow, dtype=tf.float32, name=whole
        )
        with tf.control_dependencies([stacked, length]):
            closed = ops.TensorArrayCloseV3(handle=sums)
        with tf.control_dependencies([closed]):
            return tf.identity(stacked), length

    suffix = d.name.removeprefix("TensorArray")
    return _in_session(d, running_sums, _rows(d, count), edit=_downgrade(suffix))


@cases("TensorArraySplit TensorArraySplitV2")
def old_split(d: Draw) -> list[Edge]:
    lengths = [d.between(1, 2)] * d.between(1, 3)

    def rejoin(x: Any) -> Any:
        array, flow = ops.TensorArrayV3(size=len(lengths), dtype=tf.float32)
        flow = ops.TensorArraySplitV3(handle=array, value=x, lengths=lengths, flow_in=flow)
        return list(ops.TensorArrayConcatV3(handle=array, flow_in=flow, dtype=tf.float32))

    suffix = d.name.removeprefix("TensorArraySplit")
    x = _rows(d, sum(lengths) + d.pick(0, 0, 0, 1))
    return _in_session(d, rejoin, x, edit=_downgrade(suffix))


@cases("Stack")
def old_stack(d: Draw) -> list[Edge]:
    def push_and_pop(x: Any, count: Any) -> Any:
        stack = ops.StackV2(max_size=-1, elem_type=tf.float32)

        def push(at: Any, y: Any) -> Any:
            return at + 1, ops.StackPushV2(handle=stack, elem=y) * 2

        shapes = [tf.TensorShape(None)] * 2
        results = [v1.while_loop(lambda at, _: at < count, push, [0, x], shapes, 1)[1]]
        for _ in range(2):
            with tf.control_dependencies(results):
                results.append(ops.StackPopV2(handle=stack, elem_type=tf.float32))
        with tf.control_dependencies(results):
            closed = ops.StackCloseV2(handle=stack)
        with tf.control_dependencies([closed]):
            return [tf.identity(result) for result in results]

    return _in_session(d, push_and_pop, _rows(d, 2), _int(d, 1, 4), edit=_downgrade(""))


@cases("BatchFunction")
def batch(d: Draw) -> list[Edge]:
    def serve(x: Any, scale: Any) -> Any:
        padded = tf.nondifferentiable_batch_function(1, 8, 100, [4, 8], autograph=False)
        return padded(lambda rows: (rows * scale, tf.reduce_sum(rows, 1)))(x)

    return _in_session(d, serve, _rows(d, d.between(1, 5)), d.tensor([], "float32"))


@cases("For")
def counted_loop(d: Draw) -> list[Edge]:
    def step(at: Any, x: Any, total: Any) -> Any:
        return x / 2 + tf.cast(at, tf.float32), total + at

    def count(start: Any, limit: Any, delta: Any, x: Any) -> Any:
        specs = tf.TensorSpec([], tf.int32), tf.TensorSpec(None), tf.TensorSpec([], tf.int32)
        body = tf.function(step, autograph=False).get_concrete_function(*specs)
        return ops.For(start=start, limit=limit, delta=delta, input=[x, tf.constant(0)], body=body)

    return _in_session(d, count, _int(d, -2, 2), _int(d, -5, 5), _int(d, -2, 3), _rows(d, 2))


def _temporary(value: Any) -> tuple[Any, str]:
    """A reference that holds `value`, and its variable's name."""
    variable = ops.TemporaryVariable(shape=[0], dtype=value.dtype)
    return ops.Assign(ref=variable, value=value, validate_shape=False), variable.op.name


@cases("TemporaryVariable")
def temporary(d: Draw) -> list[Edge]:
    def accumulate(first: Any, *others: Any) -> Any:
        total, name = _temporary(first * 2)
        with tf.control_dependencies([v1.assign_add(total, x, use_locking=True) for x in others]):
            return ops.DestroyTemporaryVariable(ref=total, var_name=name)

    shape = d.shape()
    return _in_session(d, accumulate, *(d.tensor(shape, "float32") for _ in range(d.between(1, 3))))


@cases("RefSelect")
def select(d: Draw) -> list[Edge]:
    def choose(index: Any, *values: Any) -> Any:
        return ops.RefSelect(index=index, inputs=[_temporary(x)[0] for x in values]) + 1

    return _in_session(d, choose, _int(d, 0, 3), *(d.tensor(d.shape(), "float32") for _ in "abc"))


@cases("MutexV2")
def mutex(d: Draw) -> list[Edge]:
    def locked(x: Any) -> Any:
        section = tf.CriticalSection()
        return section.execute(lambda: x * x) + section.execute(lambda: -x)

    return _in_session(d, locked, _rows(d, 2))


@cases("DestroyResourceOp")
def destroy(d: Draw) -> list[Edge]:
    ending = d.pick("nothing", "again", "again strictly", "size")

    def fill_and_destroy(keys: Any) -> Any:
        table = ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
        with tf.control_dependencies(
            [ops.LookupTableInsertV2(table_handle=table, keys=keys, values=keys)]
        ):
            size = last = ops.LookupTableSizeV2(table_handle=table)
        for is_second in [False, True] if ending.startswith("again") else [False]:
            with tf.control_dependencies([last]):
                is_lenient = is_second and ending == "again"
                last = ops.DestroyResourceOp(resource=table, ignore_lookup_error=is_lenient)
        with tf.control_dependencies([last]):
            return ops.LookupTableSizeV2(table_handle=table) if ending == "size" else size + 0

    return _in_session(d, fill_and_destroy, d.tensor([4], "int64"))


@cases("TensorListConcatLists")
def join_lists(d: Draw) -> list[Edge]:
    shapes = [-1], d.pick([-1], [-1], [-1], [2])

    def join(*parts: Any) -> Any:
        a, b = (
            ops.TensorListFromTensor(tensor=part, element_shape=shape)
            for part, shape in zip(parts, shapes, strict=True)
        )
        both = ops.TensorListConcatLists(input_a=a, input_b=b, element_dtype=tf.float32)
        return [
            ops.TensorListStack(input_handle=each, element_shape=[2], element_dtype=tf.float32)
            for each in (both, a)
        ]

    return _in_session(d, join, *(d.tensor([d.between(0, 3), 2], "float32") for _ in "ab"))
