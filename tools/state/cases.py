"""A case for each op on variables, lists, arrays and stacks, and for the models that use them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework import op_def_registry

from tools.state.case import Case

raw = tf.raw_ops
Signature = Callable[[Any, Any], Any]

OPTIMIZERS = """GradientDescent ProximalGradientDescent Momentum KerasMomentum Adagrad AdagradV2
    ProximalAdagrad Adadelta Adam AdamWithAmsgrad AdaMax RMSProp CenteredRMSProp Ftrl FtrlV2 AddSign
    PowerSign AdagradDA""".split()  # noqa: SIM905
SPARSE_OPTIMIZERS = """ProximalGradientDescent Momentum KerasMomentum Adagrad AdagradV2 AdagradDA
    ProximalAdagrad Adadelta RMSProp CenteredRMSProp Ftrl FtrlV2""".split()  # noqa: SIM905


def optimizers() -> Case:
    """Each with its flag on and off, on variables of its own."""
    random, steps = np.random.default_rng(0), []
    variables: list[Any] = []
    dense = [f"Apply{name}" for name in OPTIMIZERS]
    for name in [*dense, *(f"SparseApply{name}" for name in SPARSE_OPTIMIZERS)]:
        definition = op_def_registry.get(f"Resource{name}")
        flags = [a.name for a in definition.attr if a.type == "bool" and a.name != "use_locking"]
        for options in [{flag: on} for flag in flags for on in [False, True]] or [{}]:
            given: dict[str, Any] = dict(options)
            for port in definition.input_arg:
                if port.type == tf.resource.as_datatype_enum:
                    low, high = (1, 2) if port.name == "ms" else (0.1, 0.9)
                    start = random.uniform(low, high, 3 if name in dense else (4, 3)).astype(
                        np.float32
                    )
                    variables.append(tf.Variable(start, name=f"{name}{len(variables)}"))
                    given[port.name] = variables[-1]
                elif port.name == "global_step":
                    given[port.name] = np.int64(2)
                elif port.name not in ("grad", "delta", "indices"):
                    sign = -1 if port.name == "lr_power" else 1
                    given[port.name] = sign * random.uniform(0.1, 0.9)
            steps.append((definition, given))

    def step(x: Any, n: Any) -> Any:
        # Some counts name a row two or three times.
        sparse = {"grad": x[:3] / 2, "indices": tf.stack([n, 2, tf.where(n == 3, 1, n)])}
        for definition, given in steps:
            ports = {port.name for port in definition.input_arg}
            gradient = sparse if "indices" in ports else dict.fromkeys(ports - set(given), x[0])
            handles = {key: getattr(value, "handle", value) for key, value in given.items()}
            getattr(raw, definition.name)(**handles, **gradient)
        return x

    return Case("optimizers", {"step": step}, variables, (0, 3, 2, 5))


def variable_ops() -> Case:
    kinds = ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]
    nd_kinds = ["NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax"]
    start = np.linspace(1, 2, 12, dtype=np.float32).reshape(4, 3)
    named = {name: tf.Variable(start, name=name) for name in [*kinds, *nd_kinds, "sliced", "fixed"]}
    count = tf.Variable(0, name="count")
    growing = tf.Variable(start[:1], shape=[None, 3], name="growing")

    def scatter(x: Any, n: Any) -> Any:
        for kind in kinds:
            op, handle = getattr(raw, f"ResourceScatter{kind}"), named[kind].handle
            op(resource=handle, indices=[[n], [1]], updates=x[:2, None] + 2)
            op(resource=handle, indices=n, updates=1.5)
        for kind in nd_kinds:
            op = getattr(raw, f"ResourceScatter{kind}")
            op(ref=named[kind].handle, indices=[[n, 0], [1, 2]], updates=x[0, :2])
        named["sliced"][1:, ::-2].assign(x[:3, :2])
        return x

    def ask(x: Any, n: Any) -> Any:
        return [
            (
                v.gather_nd([[n, 1]]),
                tf.gather(v, [[0], [2], [1], [1]], batch_dims=1),
                raw.VariableShape(input=v.handle),
                v.is_initialized(),
            )
            for v in [named["Add"], named["fixed"]]
        ]

    def grow(x: Any, _: Any) -> Any:
        growing.assign(tf.concat([growing, x], 0))
        return raw.ResourceCountUpTo(resource=count.handle, limit=3, T=tf.int32)

    signatures = {"scatter": scatter, "ask": ask, "grow": grow}
    return Case("variables", signatures, [*named.values(), count, growing], (2, 4, -1, 0, 3))


def recurrent() -> Case:
    """The batch size and the number of steps both follow from the input."""
    layers = tf_keras.layers
    model = tf_keras.Sequential(
        [
            layers.Masking(input_shape=(None, 2)),
            layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
            layers.GRU(3, return_sequences=True, go_backwards=True),
            layers.SimpleRNN(2),
        ]
    )

    def run(x: Any, _: Any) -> Any:
        return model(tf.nn.relu(tf.stack([x @ tf.transpose(x), -x @ tf.transpose(x)], -1)))

    return Case("recurrent", {"run": run}, counts=(0, 0), constants=model.variables)


def loops() -> Case:
    def mapped(x: Any, n: Any) -> Any:
        inner = partial(tf.map_fn, lambda e: e * tf.cast(n, tf.float32))
        return tf.map_fn(inner, x), tf.map_fn(lambda row: row @ x, (x @ tf.transpose(x))[:, None])

    def scanned(x: Any, _: Any) -> Any:
        return tf.scan(lambda a, e: a * e + 1, x, reverse=True), tf.foldl(tf.add, x)

    def growing(x: Any, _: Any) -> Any:
        items = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        step = lambda i, items: (i + 1, items.write(i, x[i] * 2))  # noqa: E731
        _, items = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, items))
        return items.stack(), items.concat(), items.size()

    def sparse(x: Any, n: Any) -> Any:
        def step(i: Any, items: Any) -> Any:
            return i + 1, tf.cond(i < n, lambda: items.write(i, x[:, 0]), lambda: items)

        items = tf.TensorArray(tf.float32, 3, infer_shape=False).write(2, x[:, 1])
        blank = tf.TensorArray(tf.float32, 3, infer_shape=False)
        return [
            tf.while_loop(lambda i, _: i < 2, step, (0, start))[1].write(2, x[:, 2]).stack()
            for start in [items, blank]
        ]

    def gradient(x: Any, n: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            step = lambda i, y: (i + 1, tf.sin(y))  # noqa: E731
            _, y = tf.while_loop(lambda i, _: i < n, step, (0, x), maximum_iterations=5)
        return tape.gradient(y, x)

    signatures = [mapped, scanned, growing, sparse, gradient]
    return Case("loops", {function.__name__: function for function in signatures})


def list_ops() -> Case:
    floats = {"element_dtype": tf.float32}
    stack = partial(raw.TensorListStack, element_shape=-1, **floats)

    def rows(x: Any) -> Any:
        return raw.TensorListFromTensor(tensor=x, element_shape=[3])

    def indexed(x: Any, n: Any) -> Any:
        items = raw.TensorListSetItem(input_handle=rows(x), index=n, item=x[0] * 2)
        return stack(input_handle=items), raw.TensorListLength(input_handle=items)

    def read(x: Any, n: Any) -> Any:
        given = {"input_handle": rows(x), "element_shape": -1, **floats}
        return raw.TensorListGetItem(index=n, **given), raw.TensorListGather(indices=[1], **given)

    def reshaped(x: Any, _: Any) -> Any:
        items = raw.TensorListScatterV2(
            tensor=x[:2], indices=[3, 1], element_shape=-1, num_elements=-1
        )
        items = raw.TensorListScatterIntoExistingList(input_handle=items, tensor=x[:1], indices=[4])
        items = raw.TensorListPushBack(input_handle=items, tensor=x[2])
        items, last = raw.TensorListPopBack(input_handle=items, element_shape=-1, **floats)
        pieces = raw.TensorListSplit(tensor=x[:2], element_shape=-1, lengths=[1, 1])
        joined = raw.TensorListConcat(input_handle=pieces, **floats)
        return stack(input_handle=raw.TensorListResize(input_handle=items, size=7)), last, joined

    def bounded(x: Any, n: Any) -> Any:
        items = raw.EmptyTensorList(element_shape=-1, max_num_elements=3, **floats)
        push = lambda i, items: (i + 1, raw.TensorListPushBack(input_handle=items, tensor=x * i))  # noqa: E731
        _, items = tf.while_loop(lambda i, _: i < tf.cast(n, tf.float32), push, (0.0, items))
        items, last = raw.TensorListPopBack(input_handle=items, element_shape=-1, **floats)
        return last, raw.TensorListLength(input_handle=items)

    signatures = [indexed, read, reshaped, bounded]
    return Case("lists", {f.__name__: f for f in signatures}, counts=(2, 0, 4, -1))


def arrays_and_stacks() -> Case:
    def write(handle: Any, index: Any, value: Any, flow: Any) -> Any:
        return raw.TensorArrayWriteV3(handle=handle, index=index, value=value, flow_in=flow)

    def read(handle: Any, index: Any, flow: Any) -> Any:
        return raw.TensorArrayReadV3(handle=handle, index=index, flow_in=flow, dtype=tf.float32)

    def looped(x: Any, _: Any) -> Any:
        size = tf.shape(x)[0]
        (source, flow), (target, start) = (
            raw.TensorArrayV3(size=size, dtype=x.dtype) for _ in "ab"
        )
        flow = raw.TensorArrayScatterV3(
            handle=source, indices=tf.range(size), value=x, flow_in=flow
        )
        step = lambda i, last: (i + 1, write(target, i, read(source, i, flow) + 1, last))  # noqa: E731
        _, end = tf.while_loop(lambda i, _: i < size, step, (0, start))
        count = raw.TensorArraySizeV3(handle=target, flow_in=end)
        return raw.TensorArrayGatherV3(
            handle=target, indices=tf.range(count), flow_in=end, dtype=x.dtype
        )

    def twice(x: Any, n: Any) -> Any:
        handle, flow = raw.TensorArrayV3(size=4, dtype=x.dtype)
        flow = write(handle, n, x * 2, write(handle, 0, x, flow))
        first = read(handle, n, flow)
        with tf.control_dependencies([first]):
            return first, read(handle, tf.where(n == 3, n, 0), flow)

    def summed(x: Any, _: Any) -> Any:
        handle, flow = raw.TensorArrayV3(size=0, dtype=x.dtype, dynamic_size=True)
        flow = raw.TensorArraySplitV3(handle=handle, value=x[:2], lengths=[1, 1], flow_in=flow)
        for factor in [1.0, 2.0]:
            gradient, flow = raw.TensorArrayGradV3(handle=handle, flow_in=flow, source="a")
            flow = write(gradient, 1, x[2:3] * factor, flow)
        joined = raw.TensorArrayConcatV3(handle=handle, flow_in=flow, dtype=x.dtype)
        return read(gradient, 1, flow), joined

    def stacked(x: Any, n: Any) -> Any:
        handle = raw.StackV2(max_size=3, elem_type=x.dtype)
        push = lambda i, y: (i + 1, tf.sin(raw.StackPushV2(handle=handle, elem=y)))  # noqa: E731
        count, y = tf.while_loop(lambda i, _: i < n, push, (0, x), parallel_iterations=1)

        def pop(i: Any, y: Any) -> Any:
            top = raw.StackPopV2(handle=handle, elem_type=x.dtype)
            return i + 1, y * 2 + tf.ensure_shape(top, x.shape)

        return tf.while_loop(lambda i, _: i < 2, pop, (count - n, y), parallel_iterations=1)[1]

    signatures = [looped, twice, summed, stacked]
    return Case("arrays", {f.__name__: f for f in signatures}, counts=(2, 0, 3, 4))


def generators() -> Case:
    """The counter starts just below a carry."""
    state = tf.Variable([-700, 5, 77], dtype=tf.int64, name="state")
    generator = tf.random.Generator(state=state, alg="philox")

    def methods(x: Any, n: Any) -> Any:
        drawn = [generator.normal(tf.shape(x)), generator.uniform([n], maxval=9, dtype=tf.int32)]
        generator.skip(n)
        return *drawn, generator.binomial([2, 3], counts=40.0, probs=abs(x[0]))

    def raw_ops(x: Any, n: Any) -> Any:
        given = {"resource": state.handle, "algorithm": 1}
        raw.RngSkip(**given, delta=tf.cast(n, tf.int64))
        given["shape"] = tf.shape(x)
        ops = [raw.StatefulUniform, raw.StatefulStandardNormalV2, raw.StatefulTruncatedNormal]
        between = raw.StatefulUniformInt(**given, minval=-n - 1, maxval=n)
        return between, raw.StatefulUniformFullInt(**given), [op(**given) for op in ops]

    return Case("generators", {"methods": methods, "raw_ops": raw_ops}, [state])


def all_cases() -> Iterator[Callable[[], Case]]:
    yield from [optimizers, variable_ops, recurrent, loops, list_ops, arrays_and_stacks]
    yield generators
