//! The gradient of a list is a list of the same length, in which an unset element is zeros.

use crate::gradient::Part;
use crate::ops::prelude::*;

gradients! { |op, g|
    TensorListFromTensor(x) => stacked(g, x);
    TensorListStack() => listed(g);
    TensorListGetItem(_, index) => Part::Item { index: index.finish()?, value: g.finish()? };
    TensorListSetItem(list, index, item) => {
        let rest = g.call("TensorListSetItem", &[index, item.zeros()]);
        let may_grow = op.flag("resize_if_index_out_of_bounds");
        (if may_grow { resized(rest, list) } else { rest }, (), g.item_like(index, item))
    };
    TensorListGather(list, indices) => listed(g.segment_sum(indices, list.list_length()));
    TensorListScatter | TensorListScatterV2(x, indices) => stacked(g, x).take(indices);
    TensorListScatterIntoExistingList(list, x, indices) => {
        let all = stacked(g, x);
        let rest = all.call("TensorScatterUpdate", &[indices.expand_dims(1), x.zeros()]);
        (listed(rest.take(list.list_length().range())), all.take(indices))
    };
    TensorListPushBack(_, item) => {
        let element = item.ty().element().clone();
        op.like_with("TensorListPopBack", &[g, item.shape()], |new| new.attribute("element_dtype", element))
    };
    TensorListPopBack() => g.call("TensorListPushBack", &[op.g(1)]);
    TensorListResize(list) => resized(g, list);
    TensorListConcat | TensorListConcatV2() => g.call("TensorListSplit", &[op.int(-1), op.y[1]]);
    TensorListSplit(x, _, lengths) => {
        g.list_op("TensorListConcatV2", &[x.dims_from(1).after(op.int(-1)), lengths], &x.ty())
    };
}

/// The elements of `list`, which are like the rows of `model`, as one tensor.
fn stacked<'b>(list: Term<'b>, model: Term<'b>) -> Term<'b> {
    list.list_op("TensorListStack", &[model.dims_from(1)], &model.ty())
}

fn listed(rows: Term) -> Term {
    rows.call("TensorListFromTensor", &[rows.dims_from(1)])
}

fn resized<'b>(list: Term<'b>, model: Term<'b>) -> Term<'b> {
    list.call("TensorListResize", &[model.list_length()])
}
