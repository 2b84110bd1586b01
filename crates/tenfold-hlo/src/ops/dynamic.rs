//! Ops that take sizes as operands. Each becomes its static form once those are constant.

use tenfold_ir::{Builder, DType, Dim, Dims, Elements, List, NewOp, Operand, Result, Shape, Tensor};
use tenfold_ir::{Type, TypeKind, Types, Values, bail, ensure, error, family, smallvec};

use super::gather::gathered_type;
use super::layout::{declared_shape, expect_broadcast};
use super::{Add, Convolution, Iota, Pad, Slice};
use crate::attributes::{ConvDimensions, GatherDimensions, Pairs, Precision};
use crate::interpreter::{Data, Known, Run, movement, single};
use crate::rules::{Rules, Style, just, one, op, results};
use crate::{Build, Expr, typing};

family![
    GetDimensionSize, SetDimensionSize, DynamicReshape, DynamicBroadcastInDim, DynamicIota,
    DynamicPad, RealDynamicSlice, DynamicGather, DynamicConv,
];

/// Checks that `operand` is a vector with `length` entries.
fn expect_vector(name: &str, operand: &Operand, length: usize) -> Result<()> {
    let fits = operand.shape().is_compatible(&[length][..].into());
    ensure!(fits, "needs '{name}' to have {length} entries, but got {}", operand.ty);
    Ok(())
}

/// The contents of `operand`, if they are constant; they must not be negative.
fn sizes(name: &str, operand: &Operand) -> Result<Option<Vec<usize>>> {
    let Some(values) = operand.ints() else { return Ok(None) };
    let sizes: Option<Vec<usize>> = values.iter().map(|&size| size.try_into().ok()).collect();
    sizes.map(Some).ok_or_else(|| error!("needs '{name}' not to be negative, but got {values:?}"))
}

/// `result`, with the sizes in `operand` if they are constant.
pub(super) fn sized_by(name: &str, operand: &Operand, result: &Type) -> Result<Type> {
    expect_vector(name, operand, typing::type_dims(result)?.len())?;
    let Some(sizes) = sizes(name, operand)? else { return Ok(result.clone()) };
    let ty = result.merge(&result.with_shape(sizes[..].into()));
    ty.ok_or_else(|| error!("has {sizes:?} in '{name}', but its result is declared as {result}"))
}

op! {
    /// The size of one axis.
    Pure "stablehlo.get_dimension_size" GetDimensionSize(operand: Tensor) { dimension: usize } -> result
}

impl GetDimensionSize {
    fn size(&self) -> Option<Tensor> {
        Some(Tensor::scalar(i32::try_from(self.operand.dim(self.dimension).get()?).ok()?))
    }
}

impl Rules for GetDimensionSize {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        typing::expect_axes("dimension", &[self.dimension], typing::dims(&self.operand)?.len())?;
        one(Type::ranked(&[], DType::I32))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.size().ok_or_else(|| error!("a size of {} does not fit in i32", self.operand.ty))?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        just(b.tensor(self.size()?).finish().ok()?)
    }
}

op! {
    /// Gives one axis a size that is at most its bound. Elements that are added are zero.
    Pure "stablehlo.set_dimension_size" SetDimensionSize(operand: Tensor, size: Index)
        { dimension: usize } -> result
}

impl Rules for SetDimensionSize {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let (mut dims, axis) = (typing::dims(&self.operand)?.to_vec(), self.dimension);
        typing::expect_axes("dimension", &[axis], dims.len())?;
        typing::expect_scalar("size", &self.size)?;
        let mut bounds = match self.declared.first().unwrap_or(&self.operand.ty).kind() {
            TypeKind::Tensor { bounds, .. } if bounds.len() == dims.len() => bounds.clone(),
            _ => vec![Dim::UNKNOWN; dims.len()],
        };
        let bound = bounds[axis].get().or(dims[axis].get());
        let size = sizes("size", &self.size)?.map(|size| size[0]);
        if let Some((size, bound)) = size.zip(bound) {
            ensure!(size <= bound, "cannot give axis {axis} the size {size}, above its bound {bound}");
        }
        (dims[axis], bounds[axis]) = (size.into(), bound.into());
        let element = self.operand.ty.element().clone();
        let plain = Type::tensor(dims[..].into(), element.clone());
        one(Type::new(TypeKind::Tensor { shape: plain.shape().clone(), element, bounds }).merge(&plain).unwrap_or(plain))
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        let (operand, (dtype, dims)) = (self.operand.data()?, self.declared.data()?);
        let added = |(&to, &from): (&usize, &usize)| (0, to as i64 - from as i64);
        let edges: Vec<(i64, i64)> = dims.iter().zip(operand.shape()).map(added).collect();
        single(movement::pad(&operand, &Tensor::full(dtype, &[], 0)?, &edges, &movement::ones(dims.len()))?)
    }

    fn simplify(&self, b: &Builder) -> Option<Values> {
        let size = usize::try_from(self.size.int()?).ok()?;
        (size <= self.operand.shape().to_static()?[self.dimension]).then_some(())?;
        just(b.expr(&self.operand).slice_axis(self.dimension, 0..size).finish().ok()?)
    }
}

/// The rules of an op that is another one once `static_form` can build it.
macro_rules! by_static_form {
    () => {
        fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
            self.static_form(b).map_or(Ok(None), results)
        }

        fn simplify(&self, b: &Builder) -> Option<Values> {
            self.decompose(b).ok()?
        }
    };
}
pub(super) use by_static_form;

op! {
    /// A reshape to `output_shape`.
    Pure "stablehlo.dynamic_reshape" DynamicReshape(operand: Tensor, output_shape: Int) -> result
}

impl DynamicReshape {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        Some(b.expr(&self.operand).reshape(self.declared[0].shape().to_static()?))
    }
}

impl Rules for DynamicReshape {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_shape", &self.output_shape, self.declared.one()?)?;
        let (from, to) = (self.operand.shape(), result.shape());
        ensure!(from.element_count().is_compatible(to.element_count()), "cannot reshape {from} to {to}");
        one(declared_shape(&self.operand, &result))
    }

    by_static_form!();
}

op! {
    /// A `broadcast_in_dim` to `output_dimensions`.
    Pure "stablehlo.dynamic_broadcast_in_dim" DynamicBroadcastInDim(operand: Tensor, output_dimensions: Int) {
        broadcast_dimensions: Vec<usize>,
        known_expanding_dimensions: Option<Vec<usize>>,
        known_nonexpanding_dimensions: Option<Vec<usize>>,
    } -> result
}

impl DynamicBroadcastInDim {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let dims = self.declared[0].shape().to_static().filter(|_| self.operand.shape().is_static())?;
        Some(b.expr(&self.operand).broadcast_in_dim(dims, &self.broadcast_dimensions))
    }
}

impl Rules for DynamicBroadcastInDim {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_dimensions", &self.output_dimensions, self.declared.one()?)?;
        expect_broadcast(&self.operand, &self.broadcast_dimensions, &result)?;
        let known = [&self.known_expanding_dimensions, &self.known_nonexpanding_dimensions];
        let known: Vec<usize> = known.into_iter().flatten().flatten().copied().collect();
        typing::expect_axes("the known dimensions", &known, self.broadcast_dimensions.len())?;
        one(declared_shape(&self.operand, &result))
    }

    by_static_form!();
}

op! {
    /// An `iota` of `output_shape`.
    Pure "stablehlo.dynamic_iota" DynamicIota(output_shape: Int) { iota_dimension: usize } -> result
}

impl DynamicIota {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let result = &self.declared[0];
        Some(b.iota(result.storage()?, result.shape().to_static()?, self.iota_dimension))
    }
}

impl Rules for DynamicIota {
    fn infer(&self) -> Result<Types> {
        let result = sized_by("output_shape", &self.output_shape, self.declared.one()?)?;
        Iota::verify(&result, self.iota_dimension)?;
        one(result)
    }

    by_static_form!();
}

op! {
    /// A `pad` whose amounts are operands.
    Pure "stablehlo.dynamic_pad" DynamicPad(
        operand: T, padding_value: T, edge_padding_low: (U & Int), edge_padding_high: U, interior_padding: U,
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
        Some(b.expr(&pad.operand).pad_interior(b.expr(&pad.padding_value), &pad.edges(), pad.interior_padding))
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
        self.as_pad()?.map_or_else(|| unknown_sizes(&self.operand, self.declared.first()), |pad| pad.infer())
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
        let ends = sizes("start_indices", &self.start_indices)?.zip(sizes("limit_indices", &self.limit_indices)?);
        Ok(ends.zip(sizes("strides", &self.strides)?).map(|((start_indices, limit_indices), strides)| Slice {
            operand: self.operand.clone(),
            start_indices,
            limit_indices,
            strides,
            declared: self.declared.clone(),
        }))
    }

    /// The sizes of a slice without gaps, if they are known although its start is not.
    fn known_sizes(&self, b: &Builder) -> Option<Dims> {
        self.strides.ints()?.iter().all(|&stride| stride == 1).then_some(())?;
        self.declared[0].shape().to_static().or_else(|| {
            let Add { lhs, rhs, .. } = b.producer(self.limit_indices.value)?;
            let (start, length) = if lhs.constant.is_some() { (rhs, lhs) } else { (lhs, rhs) };
            (start.value == self.start_indices.value).then_some(())?;
            Some(sizes("", &length).ok()??.into())
        })
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let operand = b.expr(&self.operand);
        if let Some(slice) = self.as_slice().ok()? {
            return Some(operand.strided_slice(slice.start_indices, slice.limit_indices, slice.strides));
        }
        let sizes = self.known_sizes(b).filter(|_| self.start_indices.shape().is_static())?;
        let start = |axis: usize| b.expr(&self.start_indices).slice([axis], [axis + 1]).reshape(0..0);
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
        self.as_slice()?.map_or_else(|| unknown_sizes(&self.operand, self.declared.first()), |slice| slice.infer())
    }

    by_static_form!();
}

op! {
    /// A `gather` whose slice sizes are an operand.
    Pure "stablehlo.dynamic_gather" DynamicGather(operand: Tensor, start_indices: Int, slice_sizes: Int)
        { dimension_numbers: GatherDimensions, indices_are_sorted: bool = false } -> result
}

impl DynamicGather {
    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let sizes = sizes("slice_sizes", &self.slice_sizes).ok()??;
        Some(b.expr(&self.operand).gather(b.expr(&self.start_indices), self.dimension_numbers.clone(), sizes))
    }
}

impl Rules for DynamicGather {
    const STYLE: Style = Style::Movement;

    fn infer(&self) -> Result<Types> {
        let unknown = Type::tensor(Shape::of_rank(typing::dims(&self.operand)?.len()), DType::I64);
        let slice = sized_by("slice_sizes", &self.slice_sizes, &unknown)?;
        let ty = gathered_type(&self.operand, &self.start_indices, &self.dimension_numbers, typing::type_dims(&slice)?)?;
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
    fn known_padding(&self) -> Option<Pairs> {
        tenfold_ir::Attribute::Elements(Elements::clone(self.padding.constant.as_ref()?)).to()
    }

    fn static_form<'b>(&self, b: &'b Builder) -> Option<Expr<'b>> {
        let padding = self.known_padding()?;
        Some(b.expr(&self.lhs).op::<Convolution>(&[b.expr(&self.rhs)], |op| {
            NewOp { declared: smallvec![self.declared[0].clone()], ..op }
                .attribute("window_strides", self.window_strides.clone())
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
    fn infer(&self) -> Result<Types> {
        let spatial = &self.dimension_numbers.output_spatial_dimensions;
        if !self.padding.shape().is_compatible(&[spatial.len(), 2][..].into()) {
            bail!("needs 'padding' of shape [{}, 2], but got {}", spatial.len(), self.padding.ty);
        }
        let convolution = Convolution {
            lhs: self.lhs.clone(),
            rhs: self.rhs.clone(),
            window_strides: self.window_strides.clone(),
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
