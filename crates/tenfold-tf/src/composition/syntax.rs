//! The custom forms. `tfr.cast`, `constant_tensor` and `build_list` have only the generic one.

use tenfold_ir::text::Piece::*;
use tenfold_ir::text::{Form, Format, OpParts, Parser, Piece, Printer, Syntax};
use tenfold_ir::{Op, Result, func};

/// `-> type`. The operands' types are those of their definitions.
const RESULT_TYPE: Piece = Custom(parse_result_type, print_result_type);

pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        (
            "func",
            &[Custom(|p, op| p.format(function_form(), op), |p, op| p.format(function_form(), op))],
        ),
        ("return", &[Dictionary, Operands, OperandTypes]),
        (
            "call",
            &[
                Value("callee", Form::Symbol),
                Text("("),
                Operands,
                Text(")"),
                Dictionary,
                FunctionType,
            ],
        ),
        ("constant", &[Value("value", Form::Any), Dictionary, RESULT_TYPE]),
        ("equal get_length get_element_type get_shape", &[Operands, Dictionary, RESULT_TYPE]),
        ("get_element", &[Operand, Text("["), Operand, Text("]"), Dictionary, FunctionType]),
        (
            "quant_act_range quant_qparam quant_raw_data quant_rescale quant_scale_factor",
            &[Text("("), Operands, Text(")"), Dictionary, FunctionType],
        ),
    ]],
    ..Syntax::GENERIC
};

/// The form of `func.func`.
fn function_form() -> Format {
    let mut forms = func::DIALECT.syntax.ops.iter().copied().flatten();
    forms.find(|(names, _)| *names == "func").map_or(&[], |&(_, format)| format)
}

fn parse_result_type<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    op.operand_types = op.operands.iter().map(|&used| p.type_of(used)).collect::<Result<_>>()?;
    p.expect("->")?;
    op.result_types = vec![p.ty()?];
    Ok(())
}

fn print_result_type(p: &mut Printer, op: Op) -> Option<()> {
    let &[result] = p.module().results(op) else { return None };
    p.write(" -> ");
    p.ty(p.module().ty(result));
    Some(())
}
