//! Contractions.

use tenfold_ir::{
    Attribute, DeclaredTypes, List, Operand, Result, Shape, Type, Types, ensure, family,
};

use crate::Expr;
use crate::attributes::{DotDimensions, Precision};
use crate::gradient::rule::gradients;
use crate::interpreter::product::RowProduct;
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{NEVER_FOLD, Rules, Style, one, op};
use crate::{quantization, typing};

family![DotGeneral];

op! {
    /// Sums products over the contracting axes, for each index of the batch axes and the rest.
    Pure "stablehlo.dot_general" DotGeneral(lhs: Tensor, rhs: Tensor) {
        dot_dimension_numbers: DotDimensions,
        precision_config: Option<List<Precision>>,
        algorithm: Option<Attribute>,
    } -> result
}

impl DotGeneral {
    /// The axes of each operand that are neither batch nor contracting axes.
    pub fn free_axes(&self) -> [Vec<usize>; 2] {
        let numbers = &self.dot_dimension_numbers;
        [
            (&self.lhs, &numbers.lhs_batching_dimensions, &numbers.lhs_contracting_dimensions),
            (&self.rhs, &numbers.rhs_batching_dimensions, &numbers.rhs_contracting_dimensions),
        ]
        .map(|(operand, batch, contracting)| {
            typing::other_axes(operand.rank().unwrap_or(0), &[&batch[..], contracting].concat())
        })
    }
}

impl Rules for DotGeneral {
    const STYLE: Style = Style::Product;

    fn infer(&self) -> Result<Types> {
        let (lhs, rhs) = (typing::dims(&self.lhs)?, typing::dims(&self.rhs)?);
        let DotDimensions {
            lhs_batching_dimensions: lhs_batch,
            rhs_batching_dimensions: rhs_batch,
            lhs_contracting_dimensions: lhs_contracting,
            rhs_contracting_dimensions: rhs_contracting,
        } = &self.dot_dimension_numbers;
        typing::expect_axes(
            "the left dimensions",
            &[&lhs_batch[..], lhs_contracting].concat(),
            lhs.len(),
        )?;
        typing::expect_axes(
            "the right dimensions",
            &[&rhs_batch[..], rhs_contracting].concat(),
            rhs.len(),
        )?;
        let paired = |kind: &str, left: &[usize], right: &[usize]| {
            let (left, right) = (
                Shape::from(&typing::pick(lhs, left)[..]),
                Shape::from(&typing::pick(rhs, right)[..]),
            );
            left.merge(&right).ok_or_else(|| {
                tenfold_ir::error!(
                    "needs {kind} axes of the same sizes, but got {left} and {right}"
                )
            })
        };
        paired("contracting", lhs_contracting, rhs_contracting)?;
        let batch = paired("batch", lhs_batch, rhs_batch)?;
        let [lhs_free, rhs_free] = self.free_axes();
        let dims = [
            batch.dims().unwrap_or_default(),
            &typing::pick(lhs, &lhs_free),
            &typing::pick(rhs, &rhs_free),
        ]
        .concat();
        one(product_type(
            [&self.lhs, &self.rhs],
            dims[..].into(),
            &self.precision_config,
            &self.declared,
        )?)
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (lhs, rhs, (dtype, dims)) = (self.lhs.data()?, self.rhs.data()?, self.declared.data()?);
        let (numbers, [lhs_free, rhs_free]) = (&self.dot_dimension_numbers, self.free_axes());
        let size =
            |dims: &[usize], axes: &[usize]| typing::pick(dims, axes).iter().product::<usize>();
        let batches = size(lhs.shape(), &numbers.lhs_batching_dimensions);
        let depth = size(lhs.shape(), &numbers.lhs_contracting_dimensions);
        let (rows, width) = (size(lhs.shape(), &lhs_free), size(rhs.shape(), &rhs_free));
        let lhs_order =
            [&numbers.lhs_batching_dimensions[..], &lhs_free, &numbers.lhs_contracting_dimensions];
        let rhs_order =
            [&numbers.rhs_batching_dimensions[..], &numbers.rhs_contracting_dimensions, &rhs_free];
        let lhs = movement::transpose(&lhs, &lhs_order.concat())?;
        let rhs = movement::transpose(&rhs, &rhs_order.concat())?;
        let mut places =
            (0..batches * rows).map(|row| (row * depth, row / rows * depth * width, row * width));
        let product = RowProduct { depth, width, row_stride: width };
        single(product.sum([&lhs, &rhs], dtype, &dims, &mut places)?)
    }

    fn cost(&self) -> usize {
        let contracting = self.dot_dimension_numbers.lhs_contracting_dimensions.iter();
        let depth: tenfold_ir::Dim = contracting.map(|&axis| self.lhs.dim(axis)).product();
        (depth * self.declared[0].shape().element_count()).get().unwrap_or(NEVER_FOLD)
    }
}

/// The type of a sum of products: of the declared elements, or else of the left operand's.
pub(super) fn product_type(
    [lhs, rhs]: [&Operand; 2],
    shape: Shape,
    precision: &Option<List<Precision>>,
    declared: &DeclaredTypes,
) -> Result<Type> {
    let precisions = precision.as_ref().map_or(0, |list| list.len());
    ensure!(precisions <= 2, "needs at most 2 entries in 'precision_config', but got {precisions}");
    let (left, right) = (typing::numbers(&lhs.ty)?, typing::numbers(&rhs.ty)?);
    let is_quantized = [lhs, rhs].map(|operand| operand.ty.quantized().is_some());
    // Exporters multiply different 8-bit floats, and integers of different signs, directly.
    let fits = match is_quantized {
        [false, false] => true,
        [true, false] => false,
        [_, true] => left == right,
    };
    ensure!(fits, "cannot multiply {} by {}", lhs.ty.element(), rhs.ty.element());
    let element = declared.first().map_or_else(|| quantization::expressed(&lhs.ty), Type::clone);
    typing::numbers(&element)?;
    Ok(Type::tensor(shape, element.element().clone()))
}

gradients! { |op, g|
    DotGeneral(lhs, rhs) => {
        let numbers = op.view::<DotGeneral>()?.dot_dimension_numbers;
        let left = (lhs, &numbers.lhs_batching_dimensions[..], &numbers.lhs_contracting_dimensions[..]);
        let right = (rhs, &numbers.rhs_batching_dimensions[..], &numbers.rhs_contracting_dimensions[..]);
        let (batch_rank, summed) = (left.1.len(), left.2.len());
        (factor_gradient(g, left, right, lhs.rank() - summed), factor_gradient(g, right, left, batch_rank))
    };
}

/// A factor with its batch axes and those that are summed over.
type Factor<'a, 'b> = (Expr<'b>, &'a [usize], &'a [usize]);

/// The gradient of `own`. The remaining axes of `other` are those of `g` from `start` on.
fn factor_gradient<'b>(
    g: Expr<'b>,
    own: Factor<'_, 'b>,
    other: Factor<'_, 'b>,
    start: usize,
) -> Expr<'b> {
    let remaining = |(x, batch, summed): Factor| {
        Vec::from_iter((0..x.rank()).filter(|axis| !batch.contains(axis) && !summed.contains(axis)))
    };
    let dimensions = DotDimensions {
        lhs_batching_dimensions: (0..own.1.len()).collect(),
        rhs_batching_dimensions: other.1.into(),
        lhs_contracting_dimensions: (start..start + remaining(other).len()).collect(),
        rhs_contracting_dimensions: remaining(other),
    };
    let mut summed = Vec::from_iter(other.2.iter().zip(own.2));
    summed.sort_unstable();
    let order =
        [own.1, &remaining(own), &Vec::from_iter(summed.into_iter().map(|pair| *pair.1))].concat();
    let product = g.dot_general(other.0.convert_like(g).conj(), dimensions);
    product.transpose(crate::interpreter::movement::inverse(&order)).convert_like(own.0)
}
