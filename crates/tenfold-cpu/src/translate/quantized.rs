//! Ops on StableHLO's quantized types, which stand for `f32`. A product of two such tensors sums
//! their integers. Other ops move the integers, or dequantize, compute and quantize.

use tenfold_hlo::attributes::{ConvDimensions, DotDimensions};
use tenfold_ir::{Quantized, Value};
use tenfold_kernels::vector::{BinaryOp, UnaryOp};
use tenfold_tensor::{DType, Element, Tensor};

use super::{Plain, elementwise, integer, movement, product};
use crate::graph::{Graph, Operand, ScalarOp};
use crate::view::View;

/// `op` has the stored integers as its inputs, and their type as that of its result.
pub(super) fn translate(graph: &mut Graph, name: &str, op: &Plain) -> Option<View> {
    let module = op.module;
    let of = |&value: &Value| module.ty(value).quantized();
    let operands: Vec<Option<&Quantized>> = module.operands(op.op).iter().map(of).collect();
    let result = of(&module.results(op.op)[0]);
    let all = || operands.iter().copied().chain([result]).flatten();
    let first = all().next().filter(|_| all().all(is_served))?;
    if first.axis.is_none()
        && all().all(|other| other == first)
        && let Some(moved) = movement::translate(graph, name, op)
    {
        return Some(moved);
    }
    if let (
        "stablehlo.dot_general" | "stablehlo.convolution",
        [Some(left), Some(right)],
        Some(result),
    ) = (name, &operands[..], result)
    {
        return integer_product(graph, name, op, [left, right, result]);
    }
    let real = |(input, ty): (&View, &Option<&Quantized>)| match ty {
        Some(ty) => dequantize(graph, input, ty),
        None => Some(input.clone()),
    };
    let inputs: Vec<View> = op.inputs.iter().zip(&operands).map(real).collect::<Option<_>>()?;
    let dtype = if result.is_some() { DType::F32 } else { op.dtype };
    let on_floats = Plain { inputs: &inputs, dtype, dims: op.dims.clone(), ..*op };
    let real = match name {
        "stablehlo.uniform_quantize" | "stablehlo.uniform_dequantize" => {
            graph.convert(&inputs[0], dtype)
        }
        _ => elementwise::translate(graph, name, &on_floats)
            .or_else(|| product::translate(graph, name, &on_floats)),
    }?;
    result.map_or(Some(real.clone()), |ty| quantize(graph, &real, ty))
}

/// Whether the centred integers fit 32 bits, and stand for `f32`.
fn is_served(ty: &Quantized) -> bool {
    let largest_zero = if ty.storage == DType::I32 { 0 } else { 1 << 16 };
    ty.expressed == DType::F32
        && (ty.storage.bits() <= 16 || ty.storage == DType::I32)
        && ty.zero_points.iter().all(|zero| zero.unsigned_abs() <= largest_zero)
}

fn scales(ty: &Quantized) -> Vec<f32> {
    ty.scales.iter().map(|scale| scale.get() as f32).collect()
}

/// `op` of `x` and one of `values` for each index of `axis`, or the only one.
fn along<T: Element>(
    graph: &mut Graph,
    op: BinaryOp,
    x: &View,
    axis: Option<usize>,
    values: Vec<T>,
) -> Option<View> {
    let dims = x.dims();
    (values.len() == axis.map_or(Some(&1), |axis| dims.get(axis)).copied()?).then_some(())?;
    let values = graph.constant(Tensor::vector(values)).broadcast(&dims, axis);
    graph.map(ScalarOp::Binary(op), &[x.clone(), values], graph.dtype(x))
}

fn has_zeros(ty: &Quantized) -> bool {
    ty.zero_points.iter().any(|&zero| zero != 0)
}

fn dequantize(graph: &mut Graph, stored: &View, ty: &Quantized) -> Option<View> {
    let mut steps = graph.convert(stored, DType::I32)?;
    if has_zeros(ty) {
        let zeros = ty.zero_points.iter().map(|&zero| zero as i32).collect();
        steps = along(graph, BinaryOp::Sub, &steps, ty.axis, zeros)?;
    }
    let steps = graph.convert(&steps, DType::F32)?;
    along(graph, BinaryOp::Mul, &steps, ty.axis, scales(ty))
}

fn quantize(graph: &mut Graph, real: &View, ty: &Quantized) -> Option<View> {
    let mut steps = along(graph, BinaryOp::Div, real, ty.axis, scales(ty))?;
    if has_zeros(ty) {
        let zeros = ty.zero_points.iter().map(|&zero| zero as f32).collect();
        steps = along(graph, BinaryOp::Add, &steps, ty.axis, zeros)?;
    }
    let rounded = graph.map(ScalarOp::Unary(UnaryOp::RoundEven), &[steps], DType::F32)?;
    let integers = graph.convert(&rounded, DType::I32)?;
    saturate(graph, &integers, ty)
}

fn saturate(graph: &mut Graph, integers: &View, ty: &Quantized) -> Option<View> {
    if graph.dtype(integers).integer_range() == Some((ty.range.0.into(), ty.range.1.into())) {
        return Some(integers.clone());
    }
    let raised = graph.with_number(BinaryOp::Max, integers, ty.range.0)?;
    let clamped = graph.with_number(BinaryOp::Min, &raised, ty.range.1)?;
    graph.narrow(&clamped, ty.storage)
}

fn integer_product(
    graph: &mut Graph,
    name: &str,
    op: &Plain,
    [left, right, result]: [&Quantized; 3],
) -> Option<View> {
    let mut operand = |stored: &View, ty: &Quantized| {
        let zero = *ty
            .zero_points
            .first()
            .filter(|&zero| ty.zero_points.iter().all(|other| other == zero))?;
        let stored =
            if ty.storage.bits() < 8 { graph.convert(stored, DType::I8)? } else { stored.clone() };
        Operand::new(graph, &stored, zero)
    };
    let operands = [operand(&op.inputs[0], left)?, operand(&op.inputs[1], right)?];
    let [input_scale] = scales(left)[..] else { return None };
    let axis = match right.axis {
        Some(axis) => Some(axis_in_result(name, op, axis)?),
        None => None,
    };
    let sums = integer::product(graph, name, op, operands, true)?;
    let units: Vec<f32> = scales(right).into_iter().map(|scale| scale * input_scale).collect();
    // A result in the sums' own unit, but for the rounding of its scale, is the sums.
    let is_unit = |(unit, scale): (&f32, f32)| (unit / scale - 1.0).abs() <= 2.0 * f32::EPSILON;
    if result.storage == DType::I32
        && result.axis == axis
        && units.iter().zip(scales(result)).all(is_unit)
    {
        return saturate(graph, &sums, result);
    }
    let sums = graph.convert(&sums, DType::F32)?;
    let real = along(graph, BinaryOp::Mul, &sums, axis, units)?;
    quantize(graph, &real, result)
}

/// Where an axis of the right side is in the result, unless it is summed over.
fn axis_in_result(name: &str, op: &Plain, axis: usize) -> Option<usize> {
    if name == "stablehlo.convolution" {
        let numbers: ConvDimensions = op.attribute("dimension_numbers")?;
        return (axis == numbers.kernel_output_feature_dimension)
            .then_some(numbers.output_feature_dimension);
    }
    let numbers: DotDimensions = op.attribute("dot_dimension_numbers")?;
    let (batch, depth) = (&numbers.rhs_batching_dimensions, &numbers.rhs_contracting_dimensions);
    let free = (0..op.inputs[1].rank())
        .rev()
        .filter(|axis| !batch.contains(axis) && !depth.contains(axis));
    let from_last = { free }.position(|free| free == axis).map(|place| op.dims.len() - 1 - place);
    from_last.or_else(|| batch.iter().position(|&batch| batch == axis))
}
