"""Programs that leave compiled code: shapes from data, strings, and lists that grow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge

Program = Callable[[Any, Any], Any]
_lists = tf.raw_ops


def _call(d: Draw, program: Program, x: Edge) -> list[Edge]:
    """Calls `program` on `x` and a count that is known only when it runs."""
    return d.call(program, x, d.feed(np.array(d.between(0, 4), "int32"), []))


def _register(kind: str, programs: Sequence[Program], first: Callable[[Draw], Edge]) -> None:
    for program in programs:
        name = f"StatefulPartitionedCall.{kind}_{program.__name__}"

        def generate(d: Draw, program: Program = program) -> list[Edge]:
            return _call(d, program, first(d))

        cases(name)(generate)


def _loop(n: Any, step: Callable[[Any, Any], Any], first: Any, shape: Any = None) -> Any:
    shapes = None if shape is None else [tf.TensorShape([]), tf.TensorShape(shape)]
    state = [tf.constant(0), first]
    return tf.while_loop(lambda i, _: i < n, lambda i, s: [i + 1, step(i, s)], state, shapes)[1]


def masked(x: Any, n: Any) -> Any:
    kept = tf.boolean_mask(x, x[:, 0] > tf.cast(n - 2, x.dtype))
    return tf.reduce_sum(kept, 0), tf.reshape(kept, [tf.shape(kept)[0] * 3])


def sized_by_input(x: Any, n: Any) -> Any:
    return tf.tile(x, [n, 1]) * 2, tf.range(n) + 1, x[:n], tf.pad(x, [[n, 0], [0, 1]])


def sized_by_elements(x: Any, n: Any) -> Any:
    count = tf.reduce_sum(tf.cast(x > 0, tf.int32))
    ones = tf.ones([count, n]) + tf.reduce_sum(x)
    return tf.reshape(ones, [-1, 1]) * tf.cast(tf.shape(x)[0], x.dtype), tf.sequence_mask([count])


def often_sized_by_elements(x: Any, n: Any) -> Any:
    flat = tf.reshape(x, [-1])
    for _ in range(14):
        flat = tf.concat([flat[: tf.argmax(tf.pad(flat, [[0, 1]])) + 2], -flat[:n]], 0)
    return flat


def uneven_branches(x: Any, n: Any) -> Any:
    one = tf.cond(n > 1, lambda: x[:1], lambda: tf.concat([x, x], 0))
    return one + 1, tf.switch_case(n, [lambda: x, lambda: x[:, :1], lambda: tf.transpose(x)])


def fault_in_one_branch(x: Any, n: Any) -> Any:
    return tf.cond(n > 2, lambda: tf.reshape(x, [2, 3]), lambda: x)


def growing(x: Any, n: Any) -> Any:
    def step(i: Any, rows: Any) -> Any:
        return tf.concat([rows, tf.reduce_sum(rows[i:], 0, keepdims=True)], 0)

    return _loop(n, step, x, [None, None])


def growing_beside_a_list(x: Any, n: Any) -> Any:
    def step(i: Any, rows: Any, sums: Any) -> Any:
        return i + 1, tf.concat([rows, x], 0), sums.write(i, tf.reduce_sum(rows, 0))

    state = (tf.constant(0), x, tf.TensorArray(x.dtype, size=4))
    shapes = (tf.TensorShape([]), tf.TensorShape([None, None]), None)
    _, rows, sums = tf.while_loop(lambda i, *_: i <= tf.minimum(n, 3), step, state, shapes)
    return rows, sums.stack()


def searching_in_a_loop(x: Any, n: Any) -> Any:
    def count(row: Any) -> Any:
        return tf.size(tf.where(row > tf.cast(n, row.dtype)))

    return tf.map_fn(count, x, fn_output_signature=tf.TensorSpec([], tf.int32))


def appended(x: Any, n: Any) -> Any:
    first = tf.TensorArray(x.dtype, size=0, dynamic_size=True, element_shape=[None, 3])
    array = _loop(n, lambda i, array: array.write(2 * i, x * tf.cast(i, x.dtype)), first)
    return array.size(), array.stack(), array.gather([0]), array.read(1)


def joined(x: Any, n: Any) -> Any:
    first = tf.TensorArray(x.dtype, size=n, infer_shape=False, element_shape=[None, 3])
    return _loop(n, lambda i, array: array.write(i, x[:i]), first).concat()


def cut(x: Any, n: Any) -> Any:
    lengths = tf.cast([n, tf.shape(x)[0] - n], tf.int64)
    pieces = _lists.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=lengths)
    last = _lists.TensorListGetItem(
        input_handle=pieces, index=1, element_shape=-1, element_dtype=x.dtype
    )
    return last, *_lists.TensorListConcat(input_handle=pieces, element_dtype=x.dtype)


def pushed_and_popped(x: Any, n: Any) -> Any:
    rows = _lists.TensorListFromTensor(tensor=x, element_shape=[3])
    rows = _loop(n, lambda i, rows: _lists.TensorListPushBack(input_handle=rows, tensor=x[0]), rows)
    rest, last = _lists.TensorListPopBack(
        input_handle=rows, element_shape=-1, element_dtype=x.dtype
    )
    rest = _lists.TensorListResize(input_handle=rest, size=n + 1)
    rest = _lists.TensorListScatterIntoExistingList(input_handle=rest, tensor=[last], indices=[n])
    return (
        _lists.TensorListStack(input_handle=rest, element_shape=-1, element_dtype=x.dtype),
        _lists.TensorListLength(input_handle=rows),
        _lists.TensorListElementShape(input_handle=rest, shape_type=tf.int64),
    )


def scattered(x: Any, n: Any) -> Any:
    indices = tf.range(tf.shape(x)[0]) * 2
    rows = _lists.TensorListScatterV2(
        tensor=x, indices=indices, element_shape=[3], num_elements=3 * n - 1
    )
    empty = _lists.EmptyTensorList(element_shape=[3], max_num_elements=n, element_dtype=x.dtype)
    one = _lists.TensorListPushBack(input_handle=empty, tensor=x[0])
    return [
        _lists.TensorListConcatV2(
            input_handle=each, element_shape=[3], leading_dims=[], element_dtype=x.dtype
        )[0]
        for each in (rows, one)
    ]


def moved(x: Any, n: Any) -> Any:
    wide = tf.concat([x, tf.fill([tf.shape(x)[0], 1], "end")], 1)
    padded = tf.pad(tf.transpose(wide), [[0, 1], [1, 0]])
    return tf.reverse(padded, [0]), tf.gather(wide, n, axis=1), tf.tile(x[:, :1], [1, n])


def gathered(x: Any, n: Any) -> Any:
    picks = tf.stack([tf.fill(tf.shape(x)[:1], n), tf.range(tf.shape(x)[0])], 1)
    cube = tf.stack([x, x + "!"], 1)
    return tf.gather(x, picks, batch_dims=1), tf.gather(cube, picks, axis=-1, batch_dims=1)


def compared(x: Any, n: Any) -> Any:
    same = tf.equal(x[:, :1], x)
    return same, tf.not_equal(x, ""), tf.where(same, "same", x), tf.equal(x, tf.zeros_like(x))


def added(x: Any, n: Any) -> Any:
    return x + "!", x[:, :1] + x[:1], _loop(n, lambda i, text: text + x[0, i], tf.constant(""))


def chosen(x: Any, n: Any) -> Any:
    turned = _loop(n, lambda i, rows: tf.concat([rows[:, 1:], rows[:, :1]], 1), x, [None, None])
    return turned, tf.cond(n > 1, lambda: tf.constant("many"), lambda: x[0, 0])


def mapped(x: Any, n: Any) -> Any:
    return tf.map_fn(lambda row: row[n], x), tf.map_fn(lambda row: row[0] + row[1], x)


def asserted(x: Any, n: Any) -> Any:
    with tf.control_dependencies([tf.Assert(n < 3, ["too many:", x, n])]):
        return tf.identity(x)


_NUMERIC = [masked, sized_by_input, sized_by_elements, often_sized_by_elements, uneven_branches]
_NUMERIC += [fault_in_one_branch, growing, growing_beside_a_list, searching_in_a_loop]
_LISTS = [appended, joined, cut, pushed_and_popped, scattered]
_TEXT = [moved, gathered, compared, added, chosen, mapped, asserted]


def _rows(d: Draw, dtype: Any) -> Edge:
    return d.feed(d.values([d.between(1, 3), 3], dtype), [None, 3])


_register("shapes", _NUMERIC, lambda d: _rows(d, "float32"))
_register("lists", _LISTS, lambda d: _rows(d, "float32"))
_register("strings", _TEXT, lambda d: _rows(d, object))


@cases("Where")
def where(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), edges=d.flag()))
