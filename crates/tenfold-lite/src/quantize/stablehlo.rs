//! Gives quantized types to the products of a model that is lowered to StableHLO.
//!
//! The `tfl` ops get floats that lie on their integers' grid, and a location that names them.
//! Lowering keeps both, whatever it does to the layout of the weights, so they are found again:
//!
//! ```text
//! uniform_dequantize(convolution(uniform_quantize(%x), %weights))   with ranges
//! convolution(%x, %weights)                                         without
//! ```

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tenfold_hlo::attributes::{ConvDimensions, DotDimensions};
use tenfold_hlo::ops as hlo;
use tenfold_ir::{
    Builder, Context, DType, Elements, Location, LocationKind, Module, NewOp, Op, Position, Result,
    Tensor, Type, Value,
};
use tenfold_quant::{Affine, Width, transposed};
use tenfold_tensor::row_major_strides;

use super::Mode;
use super::edit::{convert, element, element_of, move_before, tidy};
use super::integers::Calibrated;
use super::kernels::{floats, name};
use super::product::Product;
use super::weights::{halved, is_worth_halving, round_rows};

/// What is left to do once a model is lowered.
#[derive(Default)]
pub struct Marks {
    is_float16: bool,
    /// For the location of each chosen op, its own one and the integers of its two operands.
    layers: FxHashMap<String, (Location, [Option<Affine>; 2])>,
}

pub(super) fn is_product(module: &Module, op: Op) -> bool {
    name(module, op) == "batch_matmul" || Product::of(module, op).is_some()
}

pub(super) fn mark(model: &Calibrated, mode: Mode, chosen: &[Op]) -> Result<(Module, Marks)> {
    let (source, mut module) = (&model.module, model.module.clone());
    let mut marks = Marks { is_float16: mode == Mode::Float16, layers: FxHashMap::default() };
    module.edit(|b| {
        for &op in chosen {
            move_before(b, op);
            let mut types = [None; 2];
            if let Some(product) = Product::of(source, op).filter(|_| !marks.is_float16) {
                let seen = model.observed.tensors.get(&product.input);
                product.round_in_floats(b, seen).at(source.location(op))?;
                types[0] = model.type_of(product.input);
            } else if name(source, op) == "batch_matmul" {
                types = [0, 1].map(|place| model.type_of(source.operands(op)[place]));
            }
            let (name, inner) = (format!("quantized {}", marks.layers.len()), b.location());
            marks.layers.insert(name.clone(), (inner.clone(), types));
            let location = Location::new(LocationKind::Named { name: name.into(), inner });
            b.module_mut().set_location(op, location);
        }
        Ok(())
    })?;
    tidy(&mut module);
    Ok((module, marks))
}

impl Marks {
    /// Quantizes the StableHLO that the marked module has become.
    pub fn apply(&self, module: &mut Module) -> Result<()> {
        let marked = |op: Op| match module.location(op).kind()? {
            LocationKind::Named { name, .. } => Some((op, self.layers.get(name.as_str())?)),
            _ => None,
        };
        let marked: Vec<_> = module.walk(module.root()).into_iter().filter_map(marked).collect();
        marked.iter().for_each(|(op, (location, _))| module.set_location(*op, location.clone()));
        module.edit(|b| {
            let mut halves = FxHashMap::default();
            for (op, (location, types)) in marked {
                move_before(b, op);
                let name = b.module().name(op).to_string();
                match name.trim_start_matches("stablehlo.") {
                    _ if self.is_float16 => halve(b, op, &mut halves),
                    "convolution" | "dynamic_conv" | "dot_general" => product(b, op, *types),
                    "gather" | "dynamic_gather" => look_up(b, op),
                    _ => Ok(()),
                }
                .at(location)?;
            }
            Ok(())
        })?;
        tidy(module);
        tenfold_ir::verify(module)
    }
}

fn constant(b: &Builder, data: Tensor, element: Type) -> Result<Value> {
    let op = NewOp::new::<hlo::Constant>(&[]).result(Type::ranked(data.shape(), element));
    b.build_one(op.attribute("value", Elements::from(data)))
}

/// The floats of a constant, also after ops that only lay it out.
fn weights(module: &Module, value: Value) -> Option<Tensor> {
    let (mut start, mut steps) = (value, Vec::new());
    while module.constant(start).is_none() {
        let op = module.defining_op(start)?;
        let name = module.name(op).trim_start_matches("stablehlo.");
        matches!(name, "transpose" | "reshape" | "reverse").then(|| steps.push(op))?;
        start = module.operands(op)[0];
    }
    let mut tensor = module.constant(start)?.tensor().ok()?;
    for op in steps.into_iter().rev() {
        let dims = module.ty(module.results(op)[0]).shape().to_static()?;
        tensor = match (module.view::<hlo::Transpose>(op), module.view::<hlo::Reverse>(op)) {
            (Some(transpose), _) => permuted(&tensor, &transpose.permutation, &[]),
            (_, Some(reverse)) => {
                permuted(&tensor, &Vec::from_iter(0..dims.len()), &reverse.dimensions)
            }
            _ => tensor.reshape(&dims).map_err(Into::into),
        }
        .ok()?;
    }
    Some(tensor).filter(|tensor| tensor.dtype() == DType::F32 && !tensor.is_empty())
}

/// `tensor` with its axes in `order`, and those of them that are `reversed` running backwards.
fn permuted(tensor: &Tensor, order: &[usize], reversed: &[usize]) -> Result<Tensor> {
    let dims: Vec<usize> = order.iter().map(|&axis| tensor.shape()[axis]).collect();
    let rotation = order.first().filter(|&&first| {
        reversed.is_empty() && order.iter().copied().eq((first..dims.len()).chain(0..first))
    });
    if let Some(&first) = rotation.filter(|_| !tensor.is_empty()) {
        let columns = tensor.shape()[first..].iter().product();
        return Ok(match tensor.as_slice::<i8>() {
            Ok(bytes) => Tensor::from_vec(&dims, transposed(bytes, columns))?,
            Err(_) => Tensor::from_vec(&dims, transposed(&tensor.words::<f32>(), columns))?,
        });
    }
    let strides = row_major_strides(tensor.shape());
    Ok(tensor.take(&dims, |mut position| {
        let mut source = 0;
        for (&size, axis) in dims.iter().zip(order).rev() {
            let index = position % size;
            source +=
                if reversed.contains(axis) { size - 1 - index } else { index } * strides[*axis];
            position /= size;
        }
        source
    })?)
}

/// The integers for `weights`, with a scale for each index of `axis`, or one for all.
fn round(weights: &Tensor, axis: Option<usize>) -> Result<(Tensor, Vec<f32>)> {
    let Some(axis) = axis else { return round_rows(weights, weights.len()) };
    let rank = weights.rank();
    let rotated = |by: usize| Vec::from_iter((0..rank).map(|at| (at + by) % rank));
    let rows = permuted(weights, &rotated(axis), &[])?;
    let (stored, scales) = round_rows(&rows, rows.len() / rows.shape()[0])?;
    Ok((permuted(&stored, &rotated(rank - axis), &[])?, scales))
}

/// The axis of the weights, and that of the result, which run along the outputs.
fn output_axes(module: &Module, op: Op) -> Option<(usize, usize)> {
    let attributes = module.attributes(op);
    if let Some(axes) = attributes.value::<ConvDimensions>("dimension_numbers") {
        return Some((axes.kernel_output_feature_dimension, axes.output_feature_dimension));
    }
    attributes.value::<DotDimensions>("dot_dimension_numbers")?;
    let [_, free] = module.view::<hlo::DotGeneral>(op)?.free_axes();
    Some((*free.last()?, module.ty(module.results(op)[0]).shape().rank()? - 1))
}

fn product(b: &Builder, op: Op, [left, right]: [Option<Affine>; 2]) -> Result<()> {
    let (operands, result) = (b.module().operands(op).to_vec(), b.module().results(op)[0]);
    let (weights, axes) = (weights(&b.module(), operands[1]), output_axes(&b.module(), op));
    let (rhs, scales) = match (weights, left, right) {
        (Some(weights), ..) => {
            let (stored, scales) = round(&weights, axes.map(|axes| axes.0))?;
            let element = element(DType::I8, &scales, 0, axes.unwrap_or_default().0);
            (constant(b, stored, element)?, scales)
        }
        (None, Some(_), Some(right)) => {
            // StableHLO allows the right operand no zero point.
            let scale = right.range().magnitude() / right.width.limits().1 as f32;
            let element = element_of(Affine { scale, zero: 0, ..right });
            (convert::<hlo::UniformQuantize>(b, operands[1], element)?, vec![scale])
        }
        _ => return Ok(()),
    };
    let Some(left) = left else {
        b.module_mut().set_operand(op, 1, rhs);
        return Ok(());
    };
    let lhs = convert::<hlo::UniformQuantize>(b, operands[0], element_of(left))?;
    // Sums of 16-bit inputs can outgrow 32 bits, so they lose as many as the other operand has.
    let lost = b.ty(rhs).storage().filter(|_| left.width == Width::Bits16).map_or(0, DType::bits);
    let steps = Vec::from_iter(scales.iter().map(|scale| scale * left.scale * (1 << lost) as f32));
    let sums =
        b.ty(result).with_element(element(DType::I32, &steps, 0, axes.unwrap_or_default().1));
    retype(b, op, &[lhs, rhs], sums)
}

/// Gives `op` new first operands and a quantized result, which its users get as floats.
fn retype(b: &Builder, op: Op, operands: &[Value], ty: Type) -> Result<()> {
    let (result, next) = (b.module().results(op)[0], b.module().next_op(op));
    let users = b.module().uses(result).to_vec();
    operands.iter().enumerate().for_each(|(at, &value)| b.module_mut().set_operand(op, at, value));
    b.module_mut().set_type(result, ty);
    next.into_iter().for_each(|next| _ = b.move_to(Position::Before(next)));
    let real = convert::<hlo::UniformDequantize>(b, result, DType::F32)?;
    users.iter().for_each(|it| b.module_mut().set_operand(it.op, it.operand as usize, real));
    Ok(())
}

fn look_up(b: &Builder, op: Op) -> Result<()> {
    let (table, result) = (b.module().operands(op)[0], b.module().results(op)[0]);
    let Some(table) = weights(&b.module(), table) else { return Ok(()) };
    let (stored, scales) = round(&table, None)?;
    let element = element(DType::I8, &scales, 0, 0);
    retype(b, op, &[constant(b, stored, element.clone())?], b.ty(result).with_element(element))
}

fn halve(b: &Builder, op: Op, done: &mut FxHashMap<Value, Option<Value>>) -> Result<()> {
    let operands = b.module().operands(op).to_vec();
    let constants: Vec<Value> = floats(&b.module(), &operands).collect();
    for (place, old) in operands.into_iter().enumerate().filter(|it| constants.contains(&it.1)) {
        let floats = b.constant(old).filter(is_worth_halving);
        let Some(floats) = floats else { continue };
        if let Entry::Vacant(entry) = done.entry(old) {
            let halves = halved(floats.stored()).map(|it| constant(b, it, DType::F16.into()));
            entry.insert(halves.transpose()?);
        }
        if let Some(halves) = done[&old] {
            // The builder would fold a small one back into 32 bits.
            let op_to_floats = NewOp::new::<hlo::Convert>(&[halves]).result(b.ty(old));
            let converted = b.insert(op_to_floats)?;
            let new = b.module().results(converted)[0];
            b.module_mut().set_operand(op, place, new);
        }
    }
    Ok(())
}
