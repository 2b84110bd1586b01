//! What happens to a product before it is stored.

use std::ptr::null;

use crate::Activation;
use crate::bounds::check_view;
use crate::simd::{Simd, Vector};

/// Makes each result `activation(product + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column, or output channel.
    pub bias: Option<&'a [f32]>,
    pub residual: Option<Residual<'a>>,
    pub activation: Activation,
}

/// A matrix with the result's shape. For a convolution, each pixel is a row.
#[derive(Clone, Copy, Debug)]
pub struct Residual<'a> {
    pub data: &'a [f32],
    pub row_stride: usize,
}

/// Where a block of results goes, with its [`Epilogue`]. Absent operands are null.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub data: *mut f32,
    pub stride: usize,
    pub bias: *const f32,
    pub residual: *const f32,
    pub residual_stride: usize,
    /// Applied in registers.
    pub clamp: Option<[f32; 2]>,
    /// Applied in a pass of its own, while the block is in cache.
    pub activation: Activation,
}

impl Target {
    /// A target with no epilogue.
    #[inline]
    pub fn plain(data: *mut f32, stride: usize) -> Self {
        let activation = Activation::None;
        Self {
            data,
            stride,
            bias: null(),
            residual: null(),
            residual_stride: 0,
            clamp: None,
            activation,
        }
    }

    /// Panics unless the output and the epilogue's operands cover `rows` × `columns` results.
    #[inline]
    #[track_caller]
    pub fn checked(
        output: &mut [f32],
        stride: usize,
        [rows, columns]: [usize; 2],
        epilogue: &Epilogue,
    ) -> Self {
        check_view("output", output.len(), [(rows, stride), (columns, 1)]);
        assert!(
            rows <= 1 || stride >= columns,
            "output rows of {columns} overlap at a stride of {stride}"
        );
        let mut target = Self::plain(output.as_mut_ptr(), stride);
        if let Some(bias) = epilogue.bias {
            assert_eq!(bias.len(), columns, "the bias needs one value for each column");
            target.bias = bias.as_ptr();
        }
        if let Some(Residual { data, row_stride }) = epilogue.residual {
            check_view("residual", data.len(), [(rows, row_stride), (columns, 1)]);
            (target.residual, target.residual_stride) = (data.as_ptr(), row_stride);
        }
        (target.clamp, target.activation) = epilogue.activation.split();
        target
    }

    /// The target for sums that lack terms, which get only the bias.
    #[inline]
    pub fn unfinished(self) -> Self {
        Self { residual: null(), clamp: None, activation: Activation::None, ..self }
    }

    /// The block that starts at `row` and `column`.
    #[inline(always)]
    pub fn at(mut self, row: usize, column: usize) -> Self {
        self.data = self.data.wrapping_add(row * self.stride + column);
        if !self.bias.is_null() {
            self.bias = self.bias.wrapping_add(column);
        }
        if !self.residual.is_null() {
            self.residual = self.residual.wrapping_add(row * self.residual_stride + column);
        }
        self
    }

    /// Up to `count` biases from `column` on, which must exist.
    #[inline(always)]
    pub unsafe fn load_bias<S: Simd>(&self, s: S, column: usize, count: usize) -> S::V {
        if self.bias.is_null() {
            return s.zero();
        }
        // SAFETY: the caller vouches for the columns.
        unsafe { s.load_up_to(self.bias.add(column), count) }
    }

    /// Adds the residual to the first `rows` of `values`, clamps them, and stores up to `count`
    /// results of each from `column` on. Those results must exist.
    #[inline(always)]
    pub unsafe fn store_column<S: Simd, const N: usize>(
        &self,
        s: S,
        column: usize,
        count: usize,
        rows: usize,
        mut values: [S::V; N],
    ) {
        // SAFETY: the caller vouches for the rows and the columns.
        unsafe {
            if !self.residual.is_null() {
                for (row, value) in values.iter_mut().enumerate() {
                    if row < rows {
                        *value = *value
                            + s.load_up_to(
                                self.residual.add(row * self.residual_stride + column),
                                count,
                            );
                    }
                }
            }
            if let Some([min, max]) = self.clamp {
                for value in &mut values {
                    *value = s.splat(max).min(s.splat(min).max(*value));
                }
            }
            for (row, &value) in values.iter().enumerate() {
                if row < rows {
                    s.store_up_to(self.data.add(row * self.stride + column), count, value);
                }
            }
        }
    }

    /// Applies the activation to a stored block, which must exist.
    #[inline]
    pub unsafe fn activate(
        &self,
        kernel: crate::vector::ActivationFn,
        rows: usize,
        columns: usize,
    ) {
        if !matches!(self.activation, Activation::None) {
            // SAFETY: the caller vouches for the block.
            unsafe {
                kernel(
                    self.activation,
                    rows,
                    columns,
                    self.data,
                    self.stride,
                    self.data,
                    self.stride,
                )
            };
        }
    }
}
