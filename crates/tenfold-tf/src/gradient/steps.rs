//! Finds out how many steps a loop will take, so that its tapes can be compiled as buffers. Those
//! of any other loop grow on the host.

use rustc_hash::FxHashSet;
use tenfold_ir::reverse::Taping;
use tenfold_ir::{Block, Builder, DType, Module, Op, OpKind, Result, Shape, Value, ValueMap};

use crate::ops;
use crate::specialize::reads_shapes_only;
use crate::state::is_defined_in;
use crate::term::{Term, Terms};

/// The builder is before the loop.
pub(super) fn taping(b: &Builder, op: Op) -> Result<Taping> {
    let Some(counters) = counters(&b.module(), op) else { return Ok(Taping::Growing) };
    let outside = |value: Value| {
        let mut map = ValueMap::default();
        let inner = b.module().defining_op(value).filter(|_| is_defined_in(&b.module(), value, op));
        inner.map(|constant| b.module_mut().clone_op(constant, b.position(), &mut map));
        b.term(map.get(value))
    };
    let steps = counters.into_iter().map(|Counter { start, limit, stride, is_inclusive }| {
        let (start, limit) = (b.term(start), outside(limit));
        let distance = if stride > 0 { limit - start } else { start - limit };
        let distance = if is_inclusive { distance + 1 } else { distance };
        let steps = match stride.abs() {
            1 => distance,
            stride => (distance + (stride - 1)) / stride,
        };
        steps.maximum(steps.scalar_like(0)).cast(DType::I32)
    });
    steps.reduce(Term::minimum).map_or(Ok(Taping::Growing), |it| it.finish().map(Taping::Counted))
}

/// A part of the state that moves by `stride` in each step, and ends the loop at `limit`.
struct Counter {
    start: Value,
    /// From outside the loop, or constant.
    limit: Value,
    stride: i32,
    is_inclusive: bool,
}

/// The counters, if nothing else ends the loop and its values keep their shapes.
fn counters(module: &Module, op: Op) -> Option<Vec<Counter>> {
    let [condition, body] = Vec::from_iter(module.child_blocks(op))[..] else { return None };
    let (mut pending, mut counters) = (vec![*module.returned(condition).first()?], Vec::new());
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let test = module.defining_op(value)?;
        let (argument, limit, is_rising, is_inclusive) =
            match (module.name(test), module.operands(test)) {
                ("tf.LogicalAnd" | "tf.ToBool" | "tf.Identity", operands) => {
                    pending.extend(operands.iter().filter(|&&operand| seen.insert(operand)));
                    continue;
                }
                ("tf.Const", _) if !module.constant(value)?.splat()?.is_zero() => continue,
                ("tf.Less", &[counter, limit]) => (counter, limit, true, false),
                ("tf.LessEqual", &[counter, limit]) => (counter, limit, true, true),
                ("tf.Greater", &[counter, limit]) => (counter, limit, false, false),
                ("tf.GreaterEqual", &[counter, limit]) => (counter, limit, false, true),
                _ => return None,
            };
        let place = module.arguments(condition).iter().position(|&own| own == argument)?;
        let (start, stride) = (module.operands(op)[place], stride(module, body, place)?);
        let is_scalar = |value| *module.ty(value).shape() == Shape::SCALAR;
        let is_fixed = module.constant(limit).is_some() || !is_defined_in(module, limit, op);
        let is_signed = matches!(module.ty(start).dtype(), Some(DType::I32 | DType::I64));
        if !(is_fixed && is_signed && is_scalar(start) && is_scalar(limit))
            || (stride > 0) != is_rising
        {
            return None;
        }
        counters.push(Counter { start, limit, stride, is_inclusive });
    }
    keeps_shapes(module, body).then_some(counters)
}

/// The constant that each step adds to this part of the state.
fn stride(module: &Module, body: Block, place: usize) -> Option<i32> {
    let (argument, next) = (module.arguments(body)[place], module.returned(body)[place]);
    let op = module.defining_op(next)?;
    let scalar =
        |value| module.operand(value).int().filter(|_| module.operand(value).rank() == Some(0));
    let stride = match (module.name(op), module.operands(op)) {
        ("tf.AddV2" | "tf.Add", &[x, y]) if x == argument => scalar(y)?,
        ("tf.AddV2" | "tf.Add", &[x, y]) if y == argument => scalar(x)?,
        ("tf.Sub", &[x, y]) if x == argument => scalar(y)?.checked_neg()?,
        _ => return None,
    };
    i16::try_from(stride).ok().filter(|&stride| stride != 0).map(i32::from)
}

/// Whether every value has one shape in all steps, as far as the kinds of the ops tell.
fn keeps_shapes(module: &Module, body: Block) -> bool {
    const SIZED_BY_OPERANDS: &str = "BroadcastTo Fill LinSpace MirrorPad OneHot Pad PadV2 Range \
        Reshape ResizeBilinear ResizeNearestNeighbor ScatterNd Slice SplitV StridedSlice Tile \
        TopKV2 UnsortedSegmentSum";
    let mut varying = FxHashSet::from_iter(module.arguments(body).iter().copied());
    module.ops(body).flat_map(|op| module.walk(op)).all(|op| {
        let (operands, results) = (module.operands(op), module.results(op));
        let name = module.name(op).trim_start_matches("tf.");
        if operands.iter().any(|x| varying.contains(x)) && !reads_shapes_only(module, op)
            || module.kind(op) == OpKind::Effectful
            || !module.regions(op).is_empty()
        {
            varying.extend(results);
            varying.extend(module.child_blocks(op).flat_map(|block| module.arguments(block)));
        }
        let is_size =
            |x: &Value| varying.contains(x) && module.ty(*x).dtype().is_some_and(DType::is_integer);
        let takes_one = module.attributes(op).value::<i64>("shrink_axis_mask") > Some(0);
        let grows = || {
            let concat = module.view::<ops::ConcatV2>(op)?;
            let (shape, axis) = (module.ty(results[0]).shape(), concat.axis.int());
            let axis =
                axis.zip(shape.rank()).map(|(axis, rank)| axis.rem_euclid(rank.max(1) as i64));
            Some(axis.is_none_or(|axis| !shape.dim(axis as usize).is_known()))
        };
        results.iter().all(|&y| module.ty(y).shape().is_static())
            || !(crate::host::kernel_of(module, op).is_some()
                || grows() == Some(true)
                || (["TensorListGetItem", "TensorListPopBack"].contains(&name)
                    && super::tapes::may_be_ragged(module, operands[0]))
                || (SIZED_BY_OPERANDS.split(' ').any(|it| it == name)
                    && !takes_one
                    && operands.iter().any(is_size)))
    })
}
