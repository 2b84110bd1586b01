//! The gradients of reductions, maps and sorts.

use tenfold_ir::{DType, Result, Type, ValueMap, error};

use super::{Map, Reduce, Sort};
use crate::gradient::bodies::{Combiner, apply};
use crate::gradient::rule::{Backward, gradients};
use crate::{Build, Expr};

gradients! { |op, g|
    Reduce(x, init) -> y => {
        let reduce: Reduce = op.view()?;
        let axes = &reduce.dimensions;
        let spread = |reduced| Expr::reshape(reduced, x.kept_dims(axes)).broadcast_to(x.dims());
        match Combiner::of(op.b, &reduce.body).filter(|_| x.dtype() == y.dtype()) {
            Some(Combiner::Sum) => (spread(g), g.sum_all()),
            Some(Combiner::Maximum | Combiner::Minimum) => {
                let (wins, keeps) = (x.eq(spread(y)), init.eq(y));
                let ties = wins.convert(g.dtype()).sum(axes);
                let share = spread(g / ties.maximum(1));
                (wins.select(share, 0), (keeps & ties.eq(0)).select(g, 0).sum_all())
            }
            _ => return op.through(|x| by_halves(&reduce, x)),
        }
    };
    Map() => {
        let body = op.view::<Map>()?.computation;
        op.through(|x| apply(&body, x))?
    };
    Sort(x) => {
        let axis = x.axis(op.view::<Sort>()?.dimension);
        let origins = origins(op, axis)?;
        Vec::from_iter((0..op.x.len()).map(|at| Some(op.given(at)?.put_along(op.x[at], origins, axis))))
    };
}

/// Any reduction, as steps that each combine two halves of what is left.
fn by_halves<'b>(reduce: &Reduce, operands: &[Expr<'b>]) -> Result<Vec<Expr<'b>>> {
    let ((inputs, inits), axes) = (operands.split_at(operands.len() / 2), &reduce.dimensions);
    let kept = Vec::from_iter((0..inputs[0].rank()).filter(|axis| !axes.contains(axis)));
    let dims = Vec::from_iter(kept.iter().map(|&axis| inputs[0].dim(axis)));
    let count: usize = axes.iter().map(|&axis| inputs[0].dim(axis)).product();
    let rows = |(x, init): (&Expr<'b>, &Expr<'b>)| {
        let rows = x.transpose([&axes[..], &kept].concat()).reshape([&[count], &dims[..]].concat());
        x.builder().concatenate(&[init.broadcast_to([&[1], &dims[..]].concat()), rows], 0)
    };
    let (mut state, mut left) = (Vec::from_iter(inputs.iter().zip(inits).map(rows)), count + 1);
    while left > 1 {
        let half = left / 2;
        let part = |start: usize| state.iter().map(move |x| x.slice_axis(0, start..start + half));
        let combined = apply(&reduce.body, &Vec::from_iter(part(0).chain(part(half))))?;
        let with_odd = |(new, old): (Expr<'b>, &Expr<'b>)| {
            new.builder()
                .concatenate(&[new, old.slice_axis(0, 2 * half..left).convert(new.dtype())], 0)
        };
        (state, left) = (combined.into_iter().zip(&state).map(with_odd).collect(), left - half);
    }
    Ok(state.into_iter().map(|x| x.reshape(&dims)).collect())
}

/// The index that each element of a sort's results came from.
fn origins<'b>(op: &Backward<'b>, axis: usize) -> Result<Expr<'b>> {
    let (b, indices) = (op.b, op.b.iota(DType::I32, op.x[0].dims(), axis).finish()?);
    let mut module = b.module_mut();
    let copy = module.clone_op(op.step.op, b.position(), &mut ValueMap::default());
    let comparator =
        module.child_blocks(copy).next().ok_or_else(|| error!("needs a comparator"))?;
    let (operands, ty) = ([module.operands(copy), &[indices]].concat(), module.ty(indices).clone());
    module.set_operands(copy, &operands);
    for _ in 0..2 {
        module.add_argument(comparator, Type::ranked(&[], DType::I32));
    }
    Ok(b.expr(module.add_result(copy, ty)))
}
