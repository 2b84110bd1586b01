//! The bodies of reductions and scatters, which compute on single elements.

use tenfold_ir::{Body, Builder, NewOp, OpKind, Result, Type, Value, ValueMap, ensure, error};

use crate::{Build, Expr, is_elementwise, ops};

/// What a body of two arguments gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Combiner {
    Sum,
    Difference,
    Product,
    Maximum,
    Minimum,
    Second,
}

impl Combiner {
    pub fn of(b: &Builder, body: &Body) -> Option<Combiner> {
        let module = b.module();
        let block = module.entry(body.region)?;
        let (&[first, second], &[result]) = (module.arguments(block), module.returned(block))
        else {
            return None;
        };
        if result == second {
            return Some(Combiner::Second);
        }
        let op = module.defining_op(result)?;
        if module.is::<ops::Subtract>(op) && module.operands(op) == [first, second] {
            return Some(Combiner::Difference);
        }
        let takes_both =
            module.operands(op) == [first, second] || module.operands(op) == [second, first];
        let kinds = [
            (module.is::<ops::Add>(op), Combiner::Sum),
            (module.is::<ops::Multiply>(op), Combiner::Product),
            (module.is::<ops::Maximum>(op), Combiner::Maximum),
            (module.is::<ops::Minimum>(op), Combiner::Minimum),
        ];
        kinds.into_iter().find(|&(is_it, _)| is_it && takes_both).map(|(_, kind)| kind)
    }
}

/// Builds what `body` gives for each element of `arguments`, which have one shape.
pub(crate) fn apply<'b>(body: &Body, arguments: &[Expr<'b>]) -> Result<Vec<Expr<'b>>> {
    let (b, dims) = (arguments[0].builder(), arguments[0].dims());
    let block = b.module().entry(body.region).ok_or_else(|| error!("needs a body"))?;
    let converted = arguments.iter().zip(&body.arguments);
    let converted = converted.map(|(x, ty)| ty.dtype().map_or(*x, |dtype| x.convert(dtype)));
    let (converted, mut map) = (Expr::finish_all(converted)?, ValueMap::default());
    map.insert_all(b.module().arguments(block), &converted);
    let spread = |map: &ValueMap, value: Value| match (map.find(value), b.constant(value)) {
        (Some(found), _) => Ok(b.expr(found)),
        (_, Some(constant)) => Ok(b.tensor(constant).broadcast_to(&dims)),
        _ => Err(error!("is not known for a body that uses values from outside it")),
    };
    let inside = Vec::from_iter(b.module().ops(block));
    for op in inside {
        let parts = NewOp::like(&b.module(), op).ok_or_else(|| error!("needs known ops"))?;
        if !matches!(parts.def.kind, OpKind::Constant | OpKind::Terminator) {
            ensure!(is_elementwise(parts.def), "is not known for a body with {}", parts.def.name);
            let operands: Result<Vec<_>> =
                parts.operands.iter().map(|&x| spread(&map, x)).collect();
            let shaped = |ty: &Type| ty.with_shape(dims[..].into());
            let (operands, declared) =
                (Expr::finish_all(operands?)?, parts.declared.iter().map(shaped).collect());
            let results = b.build(NewOp { operands, declared, ..parts })?;
            map.insert_all(b.module().results(op), &results);
        }
    }
    let returned = b.module().returned(block).to_vec();
    returned.into_iter().map(|value| spread(&map, value)).collect()
}
