//! The largest elements along the last axis.

use std::cmp::Reverse;

use tenfold_ir::{Builder, DType, Result, Shape, Tensor, Types, Values, ensure, error};
use tenfold_ir::{family, smallvec};

use crate::attributes::ComparisonDirection;
use crate::gradient::rule::gradients;
use crate::interpreter::{Data, Run};
use crate::rules::{Rules, op};
use crate::{Build, Expr};

family![TopK];

op! {
    /// The `k` largest elements along the last axis, largest first, with their indices. Of equal
    /// elements the earlier comes first; floats are in their total order.
    Pure "chlo.top_k" TopK(operand: Tensor) { k: usize } -> values, indices
}

impl Rules for TopK {
    fn infer(&self) -> Result<Types> {
        ensure!(
            !self.operand.ty.dtype().is_some_and(DType::is_complex),
            "cannot order complex numbers"
        );
        let shape = match self.operand.shape().dims() {
            None => Shape::UNRANKED,
            Some([]) => return Err(error!("needs an operand of rank 1 or more")),
            Some([rows @ .., last]) => {
                let k = self.k;
                ensure!(
                    last.get().is_none_or(|size| k <= size),
                    "cannot take {k} of {last} elements"
                );
                rows.iter().copied().chain([k.into()]).collect()
            }
        };
        let values = self.operand.ty.with_shape(shape);
        Ok(smallvec![values.clone(), values.with_element(DType::I32)])
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let x = self.operand.tensor().ok_or_else(|| error!("needs a tensor"))?;
        let (dims, k) = (self.declared[0].static_dims()?, self.k);
        let length = x.shape()[x.rank() - 1];
        let mut indices: Vec<i32> = Vec::new();
        for start in (0..x.len()).step_by(length.max(1)).filter(|_| k > 0) {
            let entry = |index: usize| (Reverse(order_key(&x, start + index)), index as i32);
            let mut row: Vec<_> = (0..length).map(entry).collect();
            row.select_nth_unstable(k - 1);
            row[..k].sort_unstable();
            indices.extend(row[..k].iter().map(|&(_, index)| index));
        }
        let values = x.take(&dims, |at| at / k * length + indices[at] as usize)?;
        Ok(smallvec![values.into(), Tensor::from_vec(&dims, indices)?.into()])
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let x = b.expr(&self.operand);
        let sorted =
            Expr::sort_together([x, b.iota(DType::I32, x.dims(), -1)], -1, |[a, _], [b, _]| {
                a.compare_total(ComparisonDirection::Gt, b)
            });
        Expr::finish_all(sorted.map(|all| all.slice_axis(-1, 0..self.k))).map(Some)
    }
}

/// An integer that is ordered as the element is.
fn order_key(x: &Tensor, position: usize) -> i128 {
    let value = x.at(position);
    if !x.dtype().is_float() {
        return value.to_i128();
    }
    let bits = value.to_f64().to_bits() as i64;
    (if bits < 0 { bits ^ i64::MAX } else { bits }).into()
}

gradients! { |op, g|
    TopK(x) => g.put_along(x, op.y[1], x.rank() - 1);
}
