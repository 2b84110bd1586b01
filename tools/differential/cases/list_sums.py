"""Sums and batches of tensor lists, which stay on the host."""

from typing import Any

import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge

raw = tf.raw_ops


def _stacked(items: Any) -> Any:
    return raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)


def _grown(rows: Any) -> Any:
    """A list with no bound, which is therefore not compiled."""
    items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)

    def push(at: Any, items: Any) -> Any:
        return at + 1, raw.TensorListPushBack(input_handle=items, tensor=rows[at])

    return tf.while_loop(lambda at, _: at < tf.shape(rows)[0], push, (0, items))[1]


@cases("AddN.lists")
def list_sums(d: Draw) -> list[Edge]:
    def sums(x: Any, y: Any) -> Any:
        one, other = _grown(x), _grown(y)
        zeros = raw.ZerosLike(x=one)
        return _stacked(raw.AddN(inputs=[one, zeros, other])), _stacked(zeros)

    shape = [d.between(1, 3), d.between(1, 3)]
    return d.call(sums, d.tensor(shape, "float32"), d.tensor(d.like(shape), "float32"))


@cases("TensorListPushBackBatch")
def push_onto_each(d: Draw) -> list[Edge]:
    def pushed(x: Any, y: Any) -> Any:
        lists = raw.TensorListPushBackBatch(
            input_handles=tf.stack([_grown(x), _grown(-x)]), tensor=y
        )
        return [_stacked(items) for items in tf.unstack(lists, 2)]

    width = d.between(1, 3)
    return d.call(pushed, d.tensor([2, width], "float32"), d.tensor(d.like([2, width]), "float32"))
