//! Forms that write a few types, from which the others follow.

use tenfold_ir::text::{OpParts, Parser, Printer};
use tenfold_ir::{Op, Result, Type};

/// The types of the operands and of the one result, given the written types and the number of
/// operands.
pub(super) type Expand = fn(&[Type], usize) -> Option<(Vec<Type>, Type)>;

/// The types to write, given those of the operands and the result.
pub(super) type Choose = fn(&[Type], &Type) -> Option<Vec<Type>>;

/// The piece `: A, B` for a [`Choose`] and the [`Expand`] that undoes it.
macro_rules! implied {
    ($choose:expr, $expand:expr) => {
        tenfold_ir::text::Piece::Custom(
            |p, op| $crate::foreign::implied::parse(p, op, $expand),
            |p, op| $crate::foreign::implied::print(p, op, $choose, $expand),
        )
    };
}
pub(super) use implied;

pub(super) fn parse(p: &mut Parser, op: &mut OpParts, expand: Expand) -> Result<()> {
    let start = p.mark();
    let written = if p.eat(":") { p.types()? } else { Vec::new() };
    let (operands, result) = expand(&written, op.operands.len())
        .ok_or_else(|| p.error_at(start, format!("the types {written:?} do not fit this op")))?;
    (op.operand_types, op.result_types) = (operands, vec![result]);
    Ok(())
}

pub(super) fn print(p: &mut Printer, op: Op, choose: Choose, expand: Expand) -> Option<()> {
    let module = p.module();
    let &[result] = module.results(op) else { return None };
    let (operands, result): (Vec<Type>, _) = (module.types(module.operands(op)), module.ty(result));
    let written = choose(&operands, result)?;
    (expand(&written, operands.len())? == (operands, result.clone())).then(|| {
        p.list(if written.is_empty() { "" } else { " : " }, &written, "", Printer::ty);
    })
}

pub(super) const NOTHING: Choose = |_, _| Some(Vec::new());
pub(super) const FIRST_OPERAND: Choose = |operands, _| Some(operands.get(..1)?.into());
pub(super) const OPERANDS: Choose = |operands, _| Some(operands.into());
pub(super) const RESULT: Choose = |_, result| Some(vec![result.clone()]);

/// The only type that is written.
pub(super) fn only(written: &[Type]) -> Option<&Type> {
    written.first().filter(|_| written.len() == 1)
}
