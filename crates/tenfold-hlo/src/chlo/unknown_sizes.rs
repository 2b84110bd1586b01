//! Decomposing ops whose operands have sizes that are known only at run time.

use tenfold_ir::{Builder, DType, NewOp, Op, OpKind, Operand, Result, Shape, Type, Value};
use tenfold_ir::{ValueMap, ensure, error};

use crate::{Build, Expr, ops};

/// The size of each axis, as a scalar.
pub fn sizes(x: Expr) -> Vec<Expr> {
    let size =
        |axis: usize| x.op::<ops::GetDimensionSize>(&[], |op| op.attribute("dimension", axis));
    (0..x.rank()).map(size).collect()
}

/// Repeats `x` to fill `sizes`, of which `shape` is known; its axis `i` becomes axis `axes[i]`.
pub fn broadcast<'b>(x: Expr<'b>, sizes: &[Expr<'b>], shape: &Shape, axes: Vec<usize>) -> Expr<'b> {
    let b = x.builder();
    let sizes = if sizes.is_empty() { b.full(DType::I32, [0], 0) } else { b.stack(sizes, 0) };
    x.op::<ops::DynamicBroadcastInDim>(&[sizes], |op| {
        op.attribute("broadcast_dimensions", axes).result(x.ty().with_shape(shape.clone()))
    })
}

/// Builds an elementwise `formula` on scalars, and then each of its ops on the whole operands.
pub fn map<'b>(
    b: &'b Builder,
    operands: &[&Operand],
    formula: impl FnOnce(&[Expr<'b>]) -> Expr<'b>,
) -> Result<Value> {
    let shape = operands[0].shape();
    ensure!(shape.rank().is_some(), "needs operands of known rank");
    let scalars: Vec<Type> = operands.iter().map(|x| x.ty.with_shape(Shape::SCALAR)).collect();
    let region = b.body(&scalars, |scalars| Ok(vec![formula(scalars)]))?;
    b.check()?;
    let block = b.module().blocks(region)[0];
    let mut whole = ValueMap::default();
    for (&scalar, operand) in b.module().arguments(block).iter().zip(operands) {
        whole.insert(scalar, operand.value);
    }
    let sizes = sizes(b.expr(operands[0]));
    let ops: Vec<Op> = b.module().ops(block).collect();
    for &op in &ops[..ops.len() - 1] {
        let mut parts = NewOp::like(&b.module(), op).ok_or_else(|| error!("has an unknown op"))?;
        let scalar = b.module().results(op)[0];
        let value = if parts.def.kind == OpKind::Constant {
            broadcast(b.expr(b.build_one(parts)?), &sizes, shape, Vec::new()).finish()?
        } else {
            parts.operands = whole.get_all(&parts.operands);
            parts.declared[0] = parts.declared[0].with_shape(shape.clone());
            b.build_one(parts)?
        };
        whole.insert(scalar, value);
    }
    let result = whole.get(b.module().returned(block)[0]);
    ops.into_iter().rev().for_each(|op| b.module_mut().erase(op));
    Ok(result)
}
