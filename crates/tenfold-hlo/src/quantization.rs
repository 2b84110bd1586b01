//! What quantized tensors mean: an op on them dequantizes, computes and quantizes.

use tenfold_ir::{DType, Elements, OpView, Quantized, Result, Scalar, Tensor, Type, Types};
use tenfold_ir::{TypeKind, ensure};
use tenfold_tensor::row_major_strides;

use crate::interpreter::{Data, Datum, Known, elements};
use crate::rules::Style;

/// Whether an operand or result of the op is quantized.
pub(crate) fn is_involved(op: &OpView) -> bool {
    all_types(op).any(|ty| ty.quantized().is_some())
}

/// Whether a stored number means the same in all the op's quantized operands and results.
pub(crate) fn is_uniform(op: &OpView) -> bool {
    let mut all = all_types(op).filter_map(Type::quantized);
    let first = all.next();
    first.is_none_or(|first| first.axis.is_none() && all.all(|other| other == first))
}

fn all_types<'a>(op: &'a OpView) -> impl Iterator<Item = &'a Type> {
    op.operands.iter().map(|operand| &operand.ty).chain(op.declared)
}

/// Calls `evaluate` on the op with the numbers that its operands stand for, and quantizes what
/// it gives.
pub(crate) fn around(
    op: &OpView,
    style: Style,
    evaluate: impl FnOnce(&OpView) -> Result<Data>,
) -> Result<Data> {
    let is_exact = style == Style::Product && all_types(op).all(|ty| ty.quantized().is_some());
    let working = |ty: &Type| match ty.quantized().filter(|_| is_exact) {
        Some(quantized) => {
            let wide = Quantized { expressed: DType::F64, ..quantized.clone() };
            ty.with_element(Type::new(TypeKind::Quantized(wide)))
        }
        None => ty.clone(),
    };
    let declared: Types = op.declared.iter().map(|ty| expressed(&working(ty))).collect();
    let mut view = OpView { declared: &declared, ..op.clone() };
    for operand in view.operands.iter_mut().filter(|operand| operand.ty.quantized().is_some()) {
        let real = Elements::from(dequantize(&operand.data()?, &working(&operand.ty))?);
        operand.ty = real.ty().clone();
        operand.constant = Some(real);
    }
    let stored =
        |(result, ty): (Datum, &Type)| Ok(quantize(&result.into_tensor()?, &working(ty))?.into());
    evaluate(&view)?.into_iter().zip(op.declared).map(stored).collect()
}

/// The type of the numbers that `ty` stands for.
pub(crate) fn expressed(ty: &Type) -> Type {
    ty.quantized().map_or_else(|| ty.clone(), |quantized| ty.with_element(quantized.expressed))
}

/// The numbers that `stored`, with the elements of `ty`, stands for.
pub(crate) fn dequantize(stored: &Tensor, ty: &Type) -> Result<Tensor> {
    let Some(quantized) = ty.quantized() else { return Ok(stored.clone()) };
    let parameters = parameters(quantized, stored.shape())?;
    Ok(Tensor::from_fn(quantized.expressed, stored.shape(), |position| {
        let (scale, zero_point) = parameters(position);
        let steps = Scalar::Int(stored.at(position).to_i128() - i128::from(zero_point));
        Scalar::Float(steps.convert(quantized.expressed).to_f64() * scale)
    })?)
}

/// The numbers in `real`, stored as the elements of `ty`.
pub(crate) fn quantize(real: &Tensor, ty: &Type) -> Result<Tensor> {
    let Some(quantized) = ty.quantized() else {
        return elements::convert(real, ty.storage().unwrap_or(DType::String));
    };
    let parameters = parameters(quantized, real.shape())?;
    let round = |value: f64| Scalar::Float(value).convert(quantized.expressed).to_f64();
    let (min, max) = quantized.range;
    Ok(Tensor::from_fn(quantized.storage, real.shape(), |position| {
        let (scale, zero_point) = parameters(position);
        let steps = round(round(real.at(position).to_f64()) / scale);
        let shifted = round(steps + round(zero_point as f64)).round_ties_even();
        Scalar::Int((shifted as i64).max(min).min(max).into())
    })?)
}

/// The elements of `tensor`, which are of type `from`, as elements of type `to`.
pub(crate) fn convert(tensor: &Tensor, from: &Type, to: &Type) -> Result<Tensor> {
    if from.element() == to.element() {
        return Ok(tensor.clone());
    }
    quantize(&dequantize(tensor, from)?, to)
}

/// The scale and zero point at each position.
fn parameters(quantized: &Quantized, dims: &[usize]) -> Result<impl Fn(usize) -> (f64, i64)> {
    let (size, stride) = match quantized.axis {
        Some(axis) if axis < dims.len() => (dims[axis], row_major_strides(dims)[axis]),
        _ => (1, 1),
    };
    ensure!(
        quantized.scales.len() == size && quantized.zero_points.len() == size,
        "cannot apply {quantized} to the shape {dims:?}"
    );
    Ok(move |position: usize| {
        let index = position / stride % size;
        let scale = Scalar::Float(quantized.scales[index].get()).convert(quantized.expressed);
        (scale.to_f64(), quantized.zero_points[index])
    })
}
