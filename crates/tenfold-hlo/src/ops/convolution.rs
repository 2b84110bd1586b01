//! Convolution.

mod gradient;

pub(crate) use gradient::GRADIENTS;
use tenfold_ir::{Dim, List, Operand, Result, Shape, Tensor, Types, ensure, family};

use super::dot::product_type;
use super::window::complete;
use crate::attributes::{ConvDimensions, Pairs, Precision, Window};
use crate::interpreter::movement::{self, Positions};
use crate::interpreter::product::RowProduct;
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{NEVER_FOLD, Rules, Style, one, op};
use crate::typing;

family![Convolution];

op! {
    /// Sums the products of the kernel `rhs` with each window of `lhs`. With groups, the input's
    /// features or batches are split, and each part makes its share of the output's features.
    Pure "stablehlo.convolution" Convolution(lhs: Tensor, rhs: Tensor) {
        window_strides: Option<Vec<usize>>,
        padding: Option<Pairs>,
        lhs_dilation: Option<Vec<usize>>,
        rhs_dilation: Option<Vec<usize>>,
        window_reversal: Option<Vec<bool>>,
        dimension_numbers: ConvDimensions,
        feature_group_count: usize,
        batch_group_count: usize,
        precision_config: Option<List<Precision>>,
    } -> result
}

impl Convolution {
    /// How the kernel slides, with an entry for each spatial axis.
    pub fn window(&self) -> Window {
        let rank = self.dimension_numbers.input_spatial_dimensions.len();
        complete(
            rank,
            [&self.window_strides, &self.lhs_dilation, &self.rhs_dilation],
            &self.padding,
        )
    }

    /// The sizes of `operand` in the order of `axes`, which must name each once.
    fn ordered(name: &str, operand: &Operand, axes: &[usize]) -> Result<Vec<Dim>> {
        let dims = typing::dims(operand)?;
        typing::expect_length(name, axes, dims.len())?;
        typing::expect_axes(name, axes, dims.len())?;
        Ok(typing::pick(dims, axes))
    }

    fn verify_groups(&self, [batches, features, kernel_inputs, outputs]: [Dim; 4]) -> Result<()> {
        let (by_feature, by_batch) = (self.feature_group_count, self.batch_group_count);
        ensure!(
            by_feature.min(by_batch) == 1,
            "needs the smaller group count to be 1, but got {by_feature} and {by_batch}"
        );
        ensure!(
            features.is_compatible(kernel_inputs * by_feature),
            "has {features} input features, but needs {by_feature} groups of {kernel_inputs}"
        );
        for (what, size, groups) in
            [("batches", batches, by_batch), ("output features", outputs, by_feature * by_batch)]
        {
            ensure!(
                size.get().is_none_or(|size| size % groups == 0),
                "cannot split {size} {what} into {groups} groups"
            );
        }
        Ok(())
    }
}

impl Rules for Convolution {
    const STYLE: Style = Style::Product;

    fn infer(&self) -> Result<Types> {
        let numbers = &self.dimension_numbers;
        let input =
            Convolution::ordered("the input dimensions", &self.lhs, &numbers.input_order())?;
        let kernel =
            Convolution::ordered("the kernel dimensions", &self.rhs, &numbers.kernel_order())?;
        let (rank, spatial) = (input.len(), input.len() - 2);
        ensure!(
            kernel.len() == rank,
            "needs operands of one rank, but got {rank} and {}",
            kernel.len()
        );
        typing::expect_length("the output dimensions", &numbers.output_order(), rank)?;
        typing::expect_axes("the output dimensions", &numbers.output_order(), rank)?;
        if let Some(reversal) = self.window_reversal.as_ref().filter(|list| !list.is_empty()) {
            typing::expect_length("window_reversal", reversal, spatial)?;
        }
        self.verify_groups([input[0], input[rank - 1], kernel[spatial], kernel[rank - 1]])?;
        let mut dims = self.window().places(&input[1..rank - 1], &kernel[..spatial])?;
        dims.insert(0, input[0].map(|batches| batches / self.batch_group_count));
        dims.push(kernel[rank - 1]);
        let shape =
            Shape::from(&typing::pick(&dims, &movement::inverse(&numbers.output_order()))[..]);
        one(product_type([&self.lhs, &self.rhs], shape, &self.precision_config, &self.declared)?)
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (numbers, (dtype, dims)) = (&self.dimension_numbers, self.declared.data()?);
        let input = movement::transpose(&self.lhs.data()?, &numbers.input_order())?;
        let mut kernel = movement::transpose(&self.rhs.data()?, &numbers.kernel_order())?;
        let reversal = self.window_reversal.iter().flatten().enumerate();
        let reversed: Vec<usize> =
            reversal.filter(|(_, is_reversed)| **is_reversed).map(|(axis, _)| axis).collect();
        if !reversed.is_empty() {
            kernel = movement::reverse(&kernel, &reversed)?;
        }
        let dims = typing::pick(&dims, &numbers.output_order());
        let result = self.channels_last(&input, &kernel, dtype, &dims)?;
        single(movement::transpose(&result, &movement::inverse(&numbers.output_order()))?)
    }

    fn cost(&self) -> usize {
        // The padded input has no bound in the operands' sizes.
        NEVER_FOLD
    }
}

impl Convolution {
    fn channels_last(
        &self,
        input: &Tensor,
        kernel: &Tensor,
        dtype: tenfold_ir::DType,
        dims: &[usize],
    ) -> Result<Tensor> {
        if dims.contains(&0) || kernel.is_empty() {
            return Ok(Tensor::full(dtype, dims, 0)?);
        }
        let (window, spatial) = (self.window(), dims.len() - 2);
        let edges = [&[(0, 0)], &window.padding[..], &[(0, 0)]].concat();
        let steps = [&[1], &window.base_dilations[..], &[1]].concat();
        let input = movement::pad(input, &Tensor::full(input.dtype(), &[], 0)?, &edges, &steps)?;
        let strides = tenfold_tensor::row_major_strides(input.shape());
        let (depth, outputs) = (kernel.shape()[spatial], kernel.shape()[spatial + 1]);
        let groups = self.feature_group_count * self.batch_group_count;
        let group_stride = if self.batch_group_count > 1 { dims[0] * strides[0] } else { depth };
        let width = outputs / groups;

        // One row product for each batch, place of the window, element of it, and group.
        let loops = [&dims[..=spatial], &kernel.shape()[..spatial], &[groups]].concat();
        let walk = |pixel: &[usize], tap: &[usize], group| {
            Positions::new(&loops, &[pixel, tap, &[group]].concat(), 0)
        };
        let pixel_strides = movement::scaled(&[&[1], &window.strides[..]].concat(), &strides);
        let left = walk(
            &pixel_strides,
            &movement::scaled(&window.window_dilations, &strides[1..]),
            group_stride,
        );
        let zeros = vec![0; spatial + 1];
        let right =
            walk(&zeros, &tenfold_tensor::row_major_strides(kernel.shape())[..spatial], width);
        let target = walk(&tenfold_tensor::row_major_strides(dims)[..=spatial], &zeros[1..], width);
        let mut places =
            left.zip(right).zip(target).map(|((left, right), target)| (left, right, target));
        RowProduct { depth, width, row_stride: outputs }.sum(
            [&input, kernel],
            dtype,
            dims,
            &mut places,
        )
    }
}
