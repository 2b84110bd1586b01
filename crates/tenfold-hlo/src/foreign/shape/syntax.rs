//! The custom forms of the `shape` dialect.

use tenfold_ir::text::Piece::{
    self, Conversion, Custom, Dictionary, OperandTypes, Operands, Text, Value,
};
use tenfold_ir::text::{Form, OpParts, Parser, Printer, Syntax};
use tenfold_ir::{Attribute, DType, Elements, Op, Result, Tensor, Type};

use super::demands::AssumingYield;
use super::{SHAPE, SIZE, WITNESS, named};
use crate::foreign::implied::{NOTHING, OPERANDS, RESULT, implied, only};
use crate::foreign::index;

#[rustfmt::skip]
pub(in crate::foreign) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        (
            "shape_of to_extent_tensor num_elements rank",
            &[Operands, Conversion("->"), Dictionary],
        ),
        ("broadcast any concat get_extent dim", &[Operands, Dictionary, Conversion("->")]),
        ("const_shape", &[
            Custom(parse_extents, print_extents),
            implied!(RESULT, |written, _| Some((Vec::new(), only(written)?.clone()))),
        ]),
        ("const_size", &[
            Custom(parse_size, |p, op| p.piece(&Value("value", Form::Int(DType::I64)), op)), Dictionary,
            implied!(NOTHING, |_, _| Some((Vec::new(), named(SIZE)))),
        ]),
        ("const_witness", &[Value("passing", Form::Any), Dictionary, implied!(NOTHING, |_, _| Some((Vec::new(), named(WITNESS))))]),
        ("from_extents", &[Operands, Dictionary, implied!(OPERANDS, |written, _| Some((written.into(), named(SHAPE))))]),
        ("index_to_size", &[Operands, Dictionary, implied!(NOTHING, |_, _| Some((vec![index()], named(SIZE))))]),
        ("size_to_index", &[Operands, Dictionary, implied!(OPERANDS, |written, _| Some((written.into(), index())))]),
        ("shape_eq is_broadcastable", &[
            Operands, Dictionary, implied!(OPERANDS, |written, _| Some((written.into(), DType::Bool.into()))),
        ]),
        ("cstr_broadcastable cstr_eq", &[
            Operands, Dictionary, implied!(OPERANDS, |written, _| Some((written.into(), named(WITNESS)))),
        ]),
        ("cstr_require", &[
            Piece::Operand, Text(","), Value("msg", Form::String), Dictionary,
            implied!(NOTHING, |_, _| Some((vec![DType::Bool.into()], named(WITNESS)))),
        ]),
        ("assuming_all", &[Operands, Dictionary, implied!(NOTHING, |_, count| Some((vec![named(WITNESS); count], named(WITNESS))))]),
        ("assuming", &[Piece::Operand, Custom(parse_assuming, print_assuming), Dictionary]),
        ("assuming_yield", &[Dictionary, Operands, OperandTypes]),
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};

fn parse_extents<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    p.piece(&Dictionary, op)?;
    let sizes = Tensor::vector(p.integers()?);
    op.set("shape", Elements::new(Type::ranked(sizes.shape(), index()), sizes)?);
    Ok(())
}

fn print_extents(p: &mut Printer, op: Op) -> Option<()> {
    let sizes: Vec<i64> = p.take(op, "shape")?.to()?;
    p.piece(&Dictionary, op)?;
    p.space();
    p.integers(&sizes);
    Some(())
}

fn parse_size(p: &mut Parser, op: &mut OpParts) -> Result<()> {
    op.set("value", Attribute::Int(p.integer()?, index()));
    Ok(())
}

/// `-> (A, B) { ... }`. A body that yields nothing need not say so.
fn parse_assuming<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    op.operand_types.push(named(WITNESS));
    if p.eat("->") {
        op.result_types = p.result_types()?;
    }
    let region = p.region(op, &[])?;
    let block = p.module.entry(region).unwrap_or_else(|| {
        let block = p.module.create_block();
        p.module.append_block(region, block);
        block
    });
    if !p.module.last_op(block).is_some_and(|last| p.module.is::<AssumingYield>(last)) {
        p.implied_op(block, "shape.assuming_yield", &[], &[]);
    }
    Ok(())
}

fn print_assuming(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let (&[_], &[region]) = (module.operands(op), module.regions(op)) else { return None };
    module.last_op(module.entry(region)?).filter(|&last| module.is::<AssumingYield>(last))?;
    if !module.results(op).is_empty() {
        p.write(" -> (");
        p.types_of(module.results(op));
        p.write(")");
    }
    p.region(region, true);
    Some(())
}
