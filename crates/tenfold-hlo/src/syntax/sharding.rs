//! The forms of the ops of Shardy's `sdy` dialect that JAX emits. Their attributes stay text.

use tenfold_ir::text::Piece::{
    Custom, Dictionary, FunctionType, Operand, OperandTypes, Operands, SameType, Text, Value,
};
use tenfold_ir::text::{Form, OpParts, Parser, Syntax};
use tenfold_ir::{Attribute, Result};

const SHARDING: Form = Form::Stripped("sharding");

#[rustfmt::skip]
pub(crate) const SDY: Syntax = Syntax {
    ops: &[&[
        ("mesh", &[Value("sym_name", Form::SymbolName), Text(" = "), Value("mesh", Form::Stripped("mesh")), Dictionary]),
        ("reshard sharding_constraint", &[Operand, Text(" "), Value("sharding", SHARDING), Dictionary, SameType]),
        ("return", &[Dictionary, Operands, OperandTypes]),
        ("manual_computation", &[Custom(parse_manual_computation, |_, _| None)]),
    ]],
    ..Syntax::GENERIC
};

/// `(%x) in_shardings=[...] out_shardings=[...] manual_axes={"x"} (%part: T) { ... } : ...`
fn parse_manual_computation<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    p.format(&[Text("("), Operands, Text(")")], op)?;
    for name in ["in_shardings", "out_shardings"] {
        p.expect(name).and_then(|()| p.expect("="))?;
        let list = p.list("[", "]", |p| Ok(p.value(SHARDING, "sdy")?.to_string()))?;
        let list = list.join(", ").replace("#sdy.sharding<", "<");
        op.set(name, Attribute::Opaque(format!("#sdy.sharding_per_value<[{list}]>").into()));
    }
    p.expect_all("manual_axes =")?;
    let axes = p.list("{", "}", |p| Ok(Attribute::string(p.string()?).to_string()))?.join(", ");
    op.set("manual_axes", Attribute::Opaque(format!("#sdy<manual_axes{{{axes}}}>").into()));
    let arguments = p.list("(", ")", Parser::argument)?;
    p.region(op, &arguments)?;
    p.format(&[Dictionary, FunctionType], op)
}
