//! Sums of products, which dot products and convolutions share. Terms are added in order.

use std::ops::{Add, Mul};

use bytemuck::Pod;
use tenfold_ir::{DType, Result, Tensor};
use tenfold_tensor::{Complex32, Complex64};

use super::elements::convert;
use super::movement::Canvas;

/// Adds `lhs[left + i] * rhs[right + i * row_stride + j]` to `result[target + j]`, for each `i`
/// below `depth` and `j` below `width`.
#[derive(Clone, Copy)]
pub(crate) struct RowProduct {
    pub depth: usize,
    pub width: usize,
    pub row_stride: usize,
}

/// The `left`, `right` and `target` of a [`RowProduct`].
pub(crate) type Places = (usize, usize, usize);

impl RowProduct {
    /// A tensor of `dtype` and `dims` that starts as zeros and gains a product at each of
    /// `places`. Narrow floats are summed as `f32`.
    pub fn sum(
        self,
        operands: [&Tensor; 2],
        dtype: DType,
        dims: &[usize],
        places: &mut dyn Iterator<Item = Places>,
    ) -> Result<Tensor> {
        let sum_type = sum_type([operands[0].dtype(), operands[1].dtype(), dtype]);
        let mut result = Canvas::zeros(sum_type, dims)?;
        if !operands.iter().any(|operand| operand.is_empty()) && !dims.contains(&0) {
            let operands = [convert(operands[0], sum_type)?, convert(operands[1], sum_type)?];
            let add_all = match sum_type {
                DType::F32 => RowProduct::add_all::<f32>,
                DType::F64 => RowProduct::add_all::<f64>,
                DType::C64 => RowProduct::add_all::<Complex32>,
                DType::C128 => RowProduct::add_all::<Complex64>,
                DType::I32 => RowProduct::add_all::<std::num::Wrapping<i32>>,
                _ => RowProduct::add_all::<std::num::Wrapping<i64>>,
            };
            add_all(self, &operands, &mut result, places);
        }
        convert(&result.finish()?, dtype)
    }

    fn add_all<T: Pod + Add<Output = T> + Mul<Output = T>>(
        self,
        [lhs, rhs]: &[Tensor; 2],
        result: &mut Canvas,
        places: &mut dyn Iterator<Item = Places>,
    ) {
        let (lhs, rhs, result) = (lhs.words::<T>(), rhs.words::<T>(), result.elements::<T>());
        for (left, right, target) in places {
            let sums = &mut result[target..][..self.width];
            for (i, &factor) in lhs[left..][..self.depth].iter().enumerate() {
                let row = &rhs[right + i * self.row_stride..][..self.width];
                for (sum, &other) in sums.iter_mut().zip(row) {
                    *sum = *sum + factor * other;
                }
            }
        }
    }
}

fn sum_type(dtypes: [DType; 3]) -> DType {
    let is_double = dtypes.iter().any(|dtype| dtype.real() == DType::F64);
    if dtypes.iter().any(|dtype| dtype.is_complex()) {
        if is_double { DType::C128 } else { DType::C64 }
    } else if dtypes.iter().any(|dtype| dtype.is_float()) {
        if is_double { DType::F64 } else { DType::F32 }
    } else if dtypes[2].bits() <= 32 {
        DType::I32
    } else {
        DType::I64
    }
}
