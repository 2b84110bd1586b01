//! Ops that take their padding or the extent of a slice as operands. Each becomes its static form
//! once those are constant.

use tenfold_ir::{
    Attribute, Builder, DType, Dim, Dims, List, Module, Operand, Result, Shape, Type, Types, Value,
};
use tenfold_ir::{Values, bail, family};

use super::dynamic::{by_static_form, expect_vector, sized_by, sizes};
use super::gather::gathered_type;
use super::{Add, Convolution, Pad, Slice};
use crate::attributes::{ConvDimensions, GatherDimensions, Pairs, Precision};
use crate::rules::{Rules, Style, one, op, results};
use crate::{Build, Expr, typing};

family![DynamicPad, RealDynamicSlice, DynamicGather, DynamicConv];

op! {
    /// A `pad` whose amounts are operands.
    Pure "stablehlo.dynamic_pad" DynamicPad(
        operand: T, padding_value: T,
        edge_padding_low: (U & Int), edge_padding_high: U, interior_padding: U,
    ) -> result
}

impl DynamicPad {
    fn as_pad(&self) -> Result<Option<Pad>> {
        let interior = sizes("interior_padding", &self.interior_padding)?;
        let amounts = self.edge_padding_low.ints().zip(self.edge_padding_high.ints()).zip(interior);
        Ok(amounts.map(|((edge_padding_low, edge_padding_high), interior_padding)| Pad {
            operand: self.operand.clone(),
            padding_value: self.padding_value.clone(),
            edge_padding_low,
            edge_padding_high,
            interior_padding,
            declared: self.declared.clone(),
        }))
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let pad = self.as_pad().ok()??;
        Some(b.expr(&pad.operand).pad_interior(
            b.expr(&pad.padding_value),
            &pad.edges(),
            pad.interior_padding,
        ))
    }
}

impl Rules for DynamicPad {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let rank = typing::dims(&self.operand)?.len();
        typing::expect_scalar("padding_value", &self.padding_value)?;
        expect_vector("edge_padding_low", &self.edge_padding_low, rank)?;
        expect_vector("edge_padding_high", &self.edge_padding_high, rank)?;
        expect_vector("interior_padding", &self.interior_padding, rank)?;
        self.as_pad()?
            .map_or_else(|| unknown_sizes(&self.operand, self.declared.first()), |pad| pad.infer())
    }

    by_static_form!();
}

fn unknown_sizes(operand: &Operand, declared: Option<&Type>) -> Result<Types> {
    let ty = operand.ty.with_shape(Shape::of_rank(typing::dims(operand)?.len()));
    one(typing::requantized(ty, declared))
}

op! {
    /// A `slice` whose indices and strides are operands.
    Pure "stablehlo.real_dynamic_slice" RealDynamicSlice(
        operand: Tensor, start_indices: (U & Int), limit_indices: U, strides: U,
    ) -> result
}

impl RealDynamicSlice {
    fn as_slice(&self) -> Result<Option<Slice>> {
        let ends = sizes("start_indices", &self.start_indices)?
            .zip(sizes("limit_indices", &self.limit_indices)?);
        Ok(ends.zip(sizes("strides", &self.strides)?).map(
            |((start_indices, limit_indices), strides)| Slice {
                operand: self.operand.clone(),
                start_indices,
                limit_indices,
                strides,
                declared: self.declared.clone(),
            },
        ))
    }

    /// The sizes of a slice without gaps, if they are known although its start is not.
    fn known_sizes(&self, b: &Builder) -> Option<Dims> {
        self.strides.ints()?.iter().all(|&stride| stride == 1).then_some(())?;
        self.declared[0].shape().to_static().or_else(|| {
            let Add { lhs, rhs, .. } = b.producer(self.limit_indices.value)?;
            let (start, length) = if lhs.constant.is_some() { (rhs, lhs) } else { (lhs, rhs) };
            computed_alike(&b.module(), start.value, self.start_indices.value).then_some(())?;
            Some(sizes("", &length).ok()??.into())
        })
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let operand = b.expr(&self.operand);
        if let Some(slice) = self.as_slice().ok()? {
            return Some(operand.strided_slice(
                slice.start_indices,
                slice.limit_indices,
                slice.strides,
            ));
        }
        let sizes = self.known_sizes(b).filter(|_| self.start_indices.shape().is_static())?;
        let start =
            |axis: usize| b.expr(&self.start_indices).slice([axis], [axis + 1]).reshape(0..0);
        Some(operand.dynamic_slice(&(0..sizes.len()).map(start).collect::<Vec<_>>(), sizes))
    }
}

impl Rules for RealDynamicSlice {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let rank = typing::dims(&self.operand)?.len();
        expect_vector("start_indices", &self.start_indices, rank)?;
        expect_vector("limit_indices", &self.limit_indices, rank)?;
        expect_vector("strides", &self.strides, rank)?;
        self.as_slice()?.map_or_else(
            || unknown_sizes(&self.operand, self.declared.first()),
            |slice| slice.infer(),
        )
    }

    by_static_form!();
}

op! {
    /// A `gather` whose slice sizes are an operand.
    Pure "stablehlo.dynamic_gather"
        DynamicGather(operand: Tensor, start_indices: Int, slice_sizes: Int)
        { dimension_numbers: GatherDimensions, indices_are_sorted: bool = false } -> result
}

impl DynamicGather {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let sizes = sizes("slice_sizes", &self.slice_sizes).ok()??;
        Some(b.expr(&self.operand).gather(
            b.expr(&self.start_indices),
            self.dimension_numbers.clone(),
            sizes,
        ))
    }
}

impl Rules for DynamicGather {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let unknown = Type::tensor(Shape::of_rank(typing::dims(&self.operand)?.len()), DType::I64);
        let slice = sized_by("slice_sizes", &self.slice_sizes, &unknown)?;
        let ty = gathered_type(
            &self.operand,
            &self.start_indices,
            &self.dimension_numbers,
            typing::type_dims(&slice)?,
        )?;
        one(typing::requantized(ty, self.declared.first()))
    }

    by_static_form!();
}

op! {
    /// A `convolution` whose padding is an operand.
    Pure "stablehlo.dynamic_conv" DynamicConv(lhs: Tensor, rhs: Tensor, padding: Int) {
        window_strides: Option<Vec<usize>>,
        lhs_dilation: Option<Vec<usize>>,
        rhs_dilation: Option<Vec<usize>>,
        window_reversal: Option<Vec<bool>>,
        dimension_numbers: ConvDimensions,
        feature_group_count: usize,
        batch_group_count: usize,
        precision_config: Option<List<Precision>>,
    } -> result
}

impl DynamicConv {
    /// Older exporters list more strides than there are spatial axes, and the first ones count.
    fn strides(&self) -> Option<Vec<usize>> {
        let rank = self.dimension_numbers.input_spatial_dimensions.len();
        Some(self.window_strides.as_ref()?.iter().copied().take(rank).collect())
    }

    fn known_padding(&self) -> Option<Pairs> {
        Attribute::Elements(self.padding.constant.clone()?).to()
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let padding = self.known_padding()?;
        Some(b.expr(&self.lhs).op::<Convolution>(&[b.expr(&self.rhs)], |op| {
            op.result(self.declared[0].clone())
                .attribute("window_strides", self.strides())
                .attribute("padding", padding)
                .attribute("lhs_dilation", self.lhs_dilation.clone())
                .attribute("rhs_dilation", self.rhs_dilation.clone())
                .attribute("window_reversal", self.window_reversal.clone())
                .attribute("dimension_numbers", self.dimension_numbers.clone())
                .attribute("feature_group_count", self.feature_group_count)
                .attribute("batch_group_count", self.batch_group_count)
                .attribute("precision_config", self.precision_config.clone())
        }))
    }
}

impl Rules for DynamicConv {
    const STYLE: Style = Style::Product;

    fn infer(&self) -> Result<Types> {
        let spatial = &self.dimension_numbers.output_spatial_dimensions;
        if !self.padding.shape().is_compatible(&[spatial.len(), 2][..].into()) {
            bail!("needs 'padding' of shape [{}, 2], but got {}", spatial.len(), self.padding.ty);
        }
        let convolution = Convolution {
            lhs: self.lhs.clone(),
            rhs: self.rhs.clone(),
            window_strides: self.strides(),
            padding: self.known_padding(),
            lhs_dilation: self.lhs_dilation.clone(),
            rhs_dilation: self.rhs_dilation.clone(),
            window_reversal: self.window_reversal.clone(),
            dimension_numbers: self.dimension_numbers.clone(),
            feature_group_count: self.feature_group_count,
            batch_group_count: self.batch_group_count,
            precision_config: self.precision_config.clone(),
            declared: self.declared.clone(),
        };
        let ty = convolution.infer()?.remove(0);
        let is_known = |axis: &usize| convolution.padding.is_some() || !spatial.contains(axis);
        let size = |(axis, &dim): (usize, &Dim)| if is_known(&axis) { dim } else { Dim::UNKNOWN };
        one(ty.with_shape(typing::type_dims(&ty)?.iter().enumerate().map(size).collect()))
    }

    by_static_form!();
}

/// Whether a few steps show that two values are equal. Older exporters compute a slice's start
/// once for itself and once more for its limit.
fn computed_alike(module: &Module, a: Value, b: Value) -> bool {
    const MOST_STEPS: usize = 256;
    let mut pending = vec![(a, b)];
    for _ in 0..MOST_STEPS {
        let Some((a, b)) = pending.pop() else { return true };
        if a == b {
            continue;
        }
        let Some((x, y)) = module.defining_op(a).zip(module.defining_op(b)) else { return false };
        let is_plain = |op| {
            module.results(op).len() == 1
                && module.regions(op).is_empty()
                && !module.has_effects(op)
        };
        let key = |op, value| {
            (module.op_name(op), module.attributes(op), module.operands(op).len(), module.ty(value))
        };
        if !is_plain(x) || !is_plain(y) || key(x, a) != key(y, b) {
            return false;
        }
        pending.extend(module.operands(x).iter().copied().zip(module.operands(y).iter().copied()));
    }
    false
}
