//! Simplifies an op as it is built: by its own rule, or else by evaluating it, if its operands
//! are constant and the work is small. Large constants are never copied.

use tenfold_ir::passes::{Pass, canonicalize};
use tenfold_ir::{Builder, Elements, Module, NewOp, OpKind, OpView, Operand, Result, Type, Value};
use tenfold_ir::{Shape, Tensor, Types, Values};

use crate::interpreter::{Datum, Interpreter, movement};
use crate::ops::{BroadcastInDim, Constant};
use crate::quantization;
use crate::rules::{Semantics, Style, is_elementwise};

/// The most elements in an operand or result of a folded op.
const MAX_ELEMENTS: usize = 1 << 14;
/// The highest cost of a folded op.
const MAX_COST: usize = 1 << 20;
/// An op that only repeats elements is folded up to this size.
pub(crate) const MAX_REPEATED: usize = 64;

/// The simplifier, under the names that users of `stablehlo-opt` know.
pub(crate) const PASSES: &[Pass] = &[
    Pass::new("stablehlo-aggressive-simplification", SUMMARY, |module, _| canonicalize(module)),
    Pass::new("stablehlo-aggressive-folder", SUMMARY, |module, _| canonicalize(module)),
];
const SUMMARY: &str = "Folds small constants and applies the exact simplifications of each op";

pub(crate) fn simplify(op: &OpView, b: &Builder) -> Option<Values> {
    let semantics = op.def.rules::<Semantics>()?;
    let is_quantized = semantics.style != Style::Raw && quantization::is_involved(op);
    if op.def.kind == OpKind::Constant || is_quantized {
        return None;
    }
    let keeps_types = |values: &Values| {
        let module = b.module();
        let refines = |(&value, declared): (&Value, &Type)| {
            declared.merge(module.ty(value)).as_ref() == Some(module.ty(value))
        };
        values.len() == op.declared.len() && values.iter().zip(op.declared).all(refines)
    };
    // A rule that fails leaves the op as it is, and must not disturb an error that is waiting.
    let waiting = b.check();
    let simpler = (semantics.simplify)(op, b);
    let simpler = b.check().ok().and(simpler);
    waiting.unwrap_or_else(|error| b.fail(error));
    simpler.filter(keeps_types).or_else(|| fold_before_repeating(op, semantics, b)).or_else(|| {
        let folded = nothing(op, &b.module()).or_else(|| fold(op, semantics, &b.module()))?;
        folded.into_iter().map(|elements| constant(b, elements).ok()).collect()
    })
}

/// The results of an op that has no effects and gives only empty tensors.
fn nothing(op: &OpView, module: &Module) -> Option<Vec<Elements>> {
    let empty = |ty: &Type| {
        let is_empty = ty.shape().element_count() == 0 && ty.quantized().is_none();
        let dims = is_empty.then(|| ty.shape().to_static())??;
        Elements::new(ty.clone(), Tensor::full(ty.storage()?, &dims, 0).ok()?).ok()
    };
    let results = op.declared.iter().map(empty).collect::<Option<Vec<_>>>()?;
    (!results.is_empty() && is_plain_computation(op, module)).then_some(results)
}

/// Folds an elementwise op on constants that are broadcast alike, and broadcasts the result.
fn fold_before_repeating(op: &OpView, semantics: &Semantics, b: &Builder) -> Option<Values> {
    let module = b.module();
    let is_splat = |operand: &Operand| operand.constant.as_ref().is_some_and(Elements::is_splat);
    let suits =
        |operand: &Operand| is_splat(operand) || is_repeated_constant(&module, operand.value);
    (semantics.style == Style::Elementwise && op.operands.iter().all(suits)).then_some(())?;
    let source = |operand: &Operand| module.producer::<BroadcastInDim>(operand.value);
    let BroadcastInDim { operand: model, broadcast_dimensions: axes, .. } =
        op.operands.iter().find_map(source)?;
    let small = [op.declared[0].with_shape(model.shape().clone())];
    let mut view = OpView { declared: &small, ..op.clone() };
    for operand in &mut view.operands {
        match source(operand) {
            Some(x) if x.broadcast_dimensions == axes && x.operand.shape() == model.shape() => {
                *operand = x.operand
            }
            Some(_) => return None,
            None => reshape_splat(operand, model.shape())?,
        }
    }
    let folded = fold(&view, semantics, &module)?.pop()?;
    drop(module);
    let broadcast = NewOp::new::<BroadcastInDim>(&[constant(b, folded).ok()?]);
    b.build(broadcast.attribute("broadcast_dimensions", axes).result(op.declared[0].clone())).ok()
}

fn reshape_splat(operand: &mut Operand, shape: &Shape) -> Option<()> {
    let value = operand.constant.as_ref()?.stored().reshape(&[]).ok()?;
    operand.ty = operand.ty.with_shape(shape.clone());
    operand.constant = Some(Elements::new(operand.ty.clone(), value).ok()?);
    Some(())
}

fn is_plain_computation(op: &OpView, module: &Module) -> bool {
    op.def.kind == OpKind::Pure
        && op.regions.iter().all(|body| is_straight_arithmetic(module, body.region))
}

/// Builds a constant.
pub(crate) fn constant(b: &Builder, elements: Elements) -> Result<Value> {
    let ty = elements.ty().clone();
    let op = b.insert(NewOp::new::<Constant>(&[]).attribute("value", elements).result(ty))?;
    Ok(b.module().results(op)[0])
}

fn fold(op: &OpView, semantics: &Semantics, module: &Module) -> Option<Vec<Elements>> {
    let is_elementwise = semantics.style == Style::Elementwise;
    let is_known = |operand: &Operand| {
        operand.constant.is_some()
            || (is_elementwise && is_repeated_constant(module, operand.value))
    };
    let is_plain = |ty: &Type| ty.is_tensor() && ty.shape().is_static() && ty.storage().is_some();
    let foldable = op.operands.iter().all(is_known)
        && op.declared.iter().all(|ty| is_plain(ty) && ty.quantized().is_none())
        && is_plain_computation(op, module)
        && (semantics.cost)(op) <= MAX_COST;
    if !foldable {
        return None;
    }
    let mut view = op.clone();
    let all_splats =
        op.operands.iter().all(|x| x.constant.as_ref().is_some_and(Elements::is_splat));
    let scalar_results: Types;
    if is_elementwise && all_splats {
        view.operands.iter_mut().try_for_each(|operand| reshape_splat(operand, &Shape::SCALAR))?;
        scalar_results = op.declared.iter().map(|ty| ty.with_shape(Shape::SCALAR)).collect();
        view.declared = &scalar_results;
    } else {
        let is_small = |ty: &Type| ty.shape().element_count().get() <= Some(MAX_ELEMENTS);
        // Taking a little out of a large constant reads only that little.
        let is_cheap = |operand: &Operand| {
            let is_stored = operand.constant.as_ref().is_some_and(|constant| !constant.is_splat());
            is_small(&operand.ty) || (semantics.style == Style::Movement && is_stored)
        };
        if !op.operands.iter().all(is_cheap) || !op.declared.iter().all(is_small) {
            return None;
        }
        for operand in view.operands.iter_mut().filter(|operand| operand.constant.is_none()) {
            operand.constant = expand(module, operand.value);
        }
    }
    let results = Interpreter::new(module).evaluate_constants(&view).ok()?;
    let elements =
        |(result, ty): (Datum, &Type)| Elements::new(ty.clone(), result.into_tensor().ok()?).ok();
    results.into_iter().zip(op.declared).map(elements).collect()
}

fn is_repeated_constant(module: &Module, value: Value) -> bool {
    module.defining_op(value).is_some_and(|op| {
        module.is::<BroadcastInDim>(op)
            && module.operands(op).iter().all(|&operand| module.constant(operand).is_some())
    })
}

fn expand(module: &Module, value: Value) -> Option<Elements> {
    let op: BroadcastInDim = module.producer(value)?;
    let dims = module.ty(value).shape().to_static()?;
    let tensor = movement::broadcast(&op.operand.tensor()?, &dims, &op.broadcast_dimensions);
    Elements::new(module.ty(value).clone(), tensor.ok()?).ok()
}

/// Whether the region is sure to end soon, and has no effects.
fn is_straight_arithmetic(module: &Module, region: tenfold_ir::Region) -> bool {
    module.blocks(region).iter().flat_map(|&block| module.ops(block)).all(|op| {
        let on_scalars =
            || module.results(op).iter().all(|&x| *module.ty(x).shape() == Shape::SCALAR);
        module.kind(op) == OpKind::Terminator
            || (on_scalars()
                && (module.kind(op) == OpKind::Constant
                    || module.def(op).is_some_and(is_elementwise)))
    })
}
