//! Loops, branches, and the ops that compute nothing.

use tenfold_ir::{Declared, Name, NewOp, Type};
use tenfold_tf::ops::{CaseRegion, IfRegion, WhileRegion, Yield};

use super::prelude::*;
use super::terms;

pub(super) const RULES: Rules = &[
    ("while", Many(with_regions::<WhileRegion>)),
    ("if", Many(with_regions::<IfRegion>)),
    ("case", Many(with_regions::<CaseRegion>)),
    ("optimization_barrier", Many(|n| Ok(n.rest(0)))),
    ("tenfold.check", Many(|_| Ok(vec![]))),
    (
        "custom_call",
        Many(|n| match n.attr::<Name>("call_target_name").as_str() {
            "shape_assertion" => Ok(vec![]),
            _ => Err(crate::convert::builtins::no_builtin()),
        }),
    ),
];

fn with_regions<'b, T: Declared>(n: &Step<'_, 'b>) -> Result<Vec<Term<'b>>> {
    let (b, source, location) = (n.b, n.source, n.b.location());
    let mut op = NewOp::new::<T>(&finish_all(n.rest(0))?).attribute("is_stateless", true);
    op.declared = source.types(n.results);
    for block in n.blocks() {
        let types: Vec<Type> = source.types(source.arguments(block));
        op = op.region(b.region::<Yield>(&types, |arguments| {
            finish_all(n.translation.block(block, &terms(b, arguments))?)
        })?);
    }
    b.set_location(location);
    Ok(terms(b, &b.build(op)?))
}
