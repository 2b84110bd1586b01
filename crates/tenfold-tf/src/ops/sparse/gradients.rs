//! The gradients of the ops on sparse tensors, with respect to their values.

use crate::ops::matmul::transposed_products;
use crate::ops::prelude::*;
use crate::ops::reduction::kept_sizes;

gradients! { |op, g|
    SparseToDense | SparseReorder | SparseSlice | SparseSplit | SparseConcat | SparseFillEmptyRows
    | RaggedFillEmptyRows() => op.moved();
    SparseAdd(left, _, _, right) -> sum => {
        let both = op.like_with("SparseAddGrad", &[op.g(1), left, right, sum], |new| new);
        ((), both[0], [(); 2], both[1])
    };
    SparseTensorDenseAdd(indices) => ((), g.gather_nd(indices), (), g);
    SparseReduceSum(indices, _, sizes, axes) => {
        let (sizes, rank) = (sizes.cast(DType::I32), sizes.size());
        let kept = kept_sizes(sizes, (axes + rank).call("FloorMod", &[rank]));
        ((), g.reshape(kept).gather_nd(indices.minimum((kept - 1).cast_like(indices))))
    };
    SparseDenseCwiseAdd | SparseDenseCwiseMul | SparseDenseCwiseDiv() => op.through(|x| {
        let (indices, values, dense) = (x[0], x[1], x[3]);
        let sizes = (x[2].size() - dense.axis_count()).expand_dims(0).fill(op.int(1)).concat(dense.shape());
        let met = dense.reshape(sizes).gather_nd(indices.minimum((sizes - 1).cast_like(indices)));
        Ok(vec![values.call(op.name.trim_start_matches("SparseDenseCwise"), &[met])])
    })?;
    SparseSoftmax(indices, _, sizes) -> y => {
        let sums = indices.call("SparseReduceSum", &[g * y, sizes, op.ints(&[-1])]);
        ((), (g - sums.gather_nd(indices.take_along((sizes.size() - 1).range(), 1))) * y)
    };
    SparseMatMul(a, b) => {
        let [by_a, by_b] = transposed_products(op, a.cast_like(g), b.cast_like(g), g);
        (by_a.cast_like(a), by_b.cast_like(b))
    };
    SparseTensorDenseMatMul() => op.through(|x| {
        let (turns_a, turns_b) = (op.flag("adjoint_a"), op.flag("adjoint_b"));
        let [rows, columns] = [turns_a, !turns_a].map(|is_second| x[0].take_along(op.int(is_second.into()), 1));
        let (values, dense) = (if turns_a { x[1].conj() } else { x[1] }, if turns_b { x[3].adjoint() } else { x[3] });
        Ok(vec![(values.expand_dims(1) * dense.take(columns)).segment_sum(rows, op.y[0].length(0))])
    })?;
}
