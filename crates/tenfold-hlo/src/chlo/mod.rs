//! The `chlo` dialect: ops that frameworks emit and that decompose into StableHLO.

mod bits;
mod broadcasting;
mod complex;
mod functions;
mod gamma;
mod ragged_dot;
mod scan;
mod series;
mod top_k;
mod trigonometry;
mod unknown_sizes;

pub use broadcasting::*;
pub use functions::*;
pub use ragged_dot::{RaggedDot, RaggedDotDimensions};
pub use scan::Scan;
use tenfold_ir::{Builder, Declared, Dialect, NewOp, Op, Result, Values};
pub use top_k::TopK;

use crate::ops::{self, Erf, Erfc};
use crate::{Expr, passes, syntax};

/// The `chlo` dialect.
pub static DIALECT: Dialect = Dialect {
    families: &[
        broadcasting::OPS,
        functions::OPS,
        ops::special::OPS,
        ragged_dot::OPS,
        scan::OPS,
        top_k::OPS,
    ],
    passes: passes::CHLO,
    syntax: syntax::CHLO,
    ..Dialect::named("chlo")
};

pub(crate) const GRADIENTS: &[crate::gradient::rule::Table] =
    &[functions::GRADIENTS, top_k::GRADIENTS];

/// Builds any op, but decomposes a CHLO op that back ends do not compute themselves.
pub(crate) fn build(b: &Builder, op: NewOp) -> Result<Values> {
    if op.def.dialect() != "chlo" || [Erf::def(), Erfc::def(), TopK::def()].contains(&op.def) {
        return b.build(op);
    }
    let NewOp { def, operands, attributes, regions, declared } = &op;
    let types = b.module().view_of(def, operands, attributes, regions, declared).result_types();
    let op = b.insert(NewOp { declared: types?, ..op })?;
    let Some(results) = crate::decompose(b, op)? else { return Ok(b.module().results(op).into()) };
    b.module_mut().erase(op);
    Ok(results)
}

/// The pattern that replaces a CHLO op with more basic ones.
pub(crate) fn legalize(b: &Builder, op: Op) -> Result<Option<Values>> {
    let Some(def) = b.module().def(op).filter(|def| def.dialect() == "chlo") else {
        return Ok(None);
    };
    // Back ends compute these two themselves, so their rules have no decomposition.
    let formula: fn(Expr) -> Expr = match () {
        _ if def == Erf::def() => series::erf,
        _ if def == Erfc::def() => series::erfc,
        _ => return crate::decompose(b, op),
    };
    let operand = b.operand(b.module().operands(op)[0]);
    functions::apply(b, [&operand], |x| functions::widened(x, |[x]| formula(x)))
}
