//! Matrix products of `f32` tensors.

use tenfold_kernels::ConvGeometry;
use tenfold_tensor::{DType, Dims};

use super::{Backward, Fused, Graph, NodeOp, Product, ProductKind, Window};
use crate::view::View;

/// A shallower product costs little to transpose.
const DEEP: usize = 256;

impl Graph {
    /// Multiplies `[batch.., rows.., depth..]` by `[batch.., depth.., columns..]`, with `batch` and
    /// `depth` counting those axes. The result is stored with its axes in the order `layout`, if
    /// that costs nothing.
    pub fn dot(
        &mut self,
        left: &View,
        right: &View,
        batch: usize,
        depth: usize,
        layout: Option<&[usize]>,
    ) -> View {
        let (left_dims, right_dims) = (left.dims(), right.dims());
        let (rows, columns) =
            (&left_dims[batch..left.rank() - depth], &right_dims[batch + depth..]);
        let dims: Dims = [&left_dims[..batch], rows, columns].concat().into();
        let [m, k, n] = [rows, &right_dims[batch..batch + depth], columns]
            .map(|part| part.iter().product::<usize>());
        // Batch axes along which the right side repeats are just more rows.
        let shared = right.axes[..batch].iter().all(|axis| axis.stride == 0);
        let (batch_dims, m) = if shared {
            (&[][..], m * dims[..batch].iter().product::<usize>())
        } else {
            (&dims[..batch], m)
        };
        let right =
            right.with_axes(right.axes.iter().copied().skip(if shared { batch } else { 0 }));
        let with_batch =
            |rows, columns| -> Dims { batch_dims.iter().copied().chain([rows, columns]).collect() };
        let (left, right) =
            (self.reshape(left, &with_batch(m, k)), self.reshape(&right, &with_batch(k, n)));

        let is_weight = |view: &View| shared && self.node(view).recipe_size.is_some();
        if is_weight(&left) && !is_weight(&right) {
            let output = View::dense(left.node, &[n, m]);
            let node = self.matmul(right.transpose(&[1, 0]), left.transpose(&[1, 0]), &output).node;
            return self.reshape(&View { node, ..output.transpose(&[1, 0]) }, &dims);
        }
        let stored = |order: &[usize]| {
            let result =
                View::dense(left.node, &order.iter().map(|&axis| dims[axis]).collect::<Dims>())
                    .untranspose(order);
            let output = result.reshape(&with_batch(m, n))?;
            output.axes.last()?.is_dense().then_some((result, output))
        };
        let row_major =
            || (View::dense(left.node, &dims), View::dense(left.node, &with_batch(m, n)));
        let (result, output) =
            layout.filter(|_| !shared).and_then(stored).unwrap_or_else(row_major);
        let product = self
            .match_attention(&left, &right, &output.axes)
            .unwrap_or_else(|| self.matmul(left, right, &output));
        View { node: product.node, ..result }
    }

    /// A product whose elements are stored where `output` has them.
    pub(super) fn matmul(&mut self, left: View, right: View, output: &View) -> View {
        if let Some(gradient) = self.match_weight_gradient(&left, &right, output) {
            return gradient;
        }
        let dims = output.dims();
        let product = Product {
            kind: ProductKind::MatMul { output: output.axes.clone() },
            columns: dims[dims.len() - 1],
            packed: right.rank() == 2 && self.node(&right).recipe_size.is_some(),
            fused: Fused::default(),
        };
        self.add(NodeOp::Product(Box::new(product)), [left, right], DType::F32, &dims)
    }

    /// A deep `Xᵀ × G` is the gradient of a 1 × 1 filter, whose kernel transposes neither side.
    fn match_weight_gradient(&mut self, left: &View, right: &View, output: &View) -> Option<View> {
        let (&[rows, depth], &[_, columns]) = (&left.dims()[..], &right.dims()[..]) else {
            return None;
        };
        let sides = [left.transpose(&[1, 0]), right.clone()];
        let is_plain = |side: &View| side.is_dense() && self.node(side).recipe_size.is_none();
        let is_deep = depth >= DEEP.max(rows).max(columns) && rows.min(columns) > 1;
        (is_deep && output.is_dense() && sides.iter().all(is_plain)).then_some(())?;
        let geometry = ConvGeometry {
            batch: depth,
            height: Window::UNIT.over(1),
            width: Window::UNIT.over(1),
            input_channels: rows,
            output_channels: columns,
            groups: 1,
        };
        let op = NodeOp::Backward(Box::new(Backward::Filter(geometry)));
        Some(self.add(op, sides, DType::F32, &[rows, columns]))
    }

    /// The sum of the `count` matrices in `products` as one deeper product, if they are a batch of
    /// shallow ones. So goes the gradient of a weight that a batch shares.
    pub(super) fn sum_of_products(&mut self, products: &View, count: usize) -> Option<View> {
        let node = self.whole(products)?;
        let NodeOp::Product(product) = &node.op else { return None };
        let (ProductKind::MatMul { output }, [left, right]) = (&product.kind, &node.inputs[..])
        else {
            return None;
        };
        let [ref batch @ .., rows, depth] = left.dims()[..] else { return None };
        let fits = batch.iter().product::<usize>() == count && depth <= rows.min(product.columns);
        (fits && products.with_axes(output.clone()).is_dense()).then_some(())?;
        let rank = batch.len();
        let order: Dims = [rank].into_iter().chain(0..rank).chain([rank + 1]).collect();
        let (left, right) = (left.transpose(&order), right.clone());
        Some(self.dot(&left, &right, 0, rank + 1, None))
    }
}
