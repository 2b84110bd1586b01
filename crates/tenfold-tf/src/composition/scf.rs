//! The branch and the loop of the `scf` dialect, with which a composition decides on its
//! attributes and walks its lists.

use tenfold_ir::text::Piece::*;
use tenfold_ir::text::{Argument, OpParts, Parser, Printer, Syntax};
use tenfold_ir::{
    DType, Dialect, Module, Op, OpDef, OpKind, Region, Result, SymbolTable, Type, TypeKind,
    declare_op, ensure, family,
};

use super::kinds::Kind;
use super::verify::same_kinds;

pub static DIALECT: Dialect = Dialect {
    families: &[OPS],
    syntax: Syntax {
        ops: &[&[
            ("if", &[Operand, Custom(parse_if, print_if), Dictionary]),
            ("for", &[Custom(parse_for, print_for), Dictionary]),
            ("yield", &[Dictionary, Operands, OperandTypes]),
        ]],
        ..Syntax::GENERIC
    },
    ..Dialect::named("scf")
};

family![For, If, Yield];

declare_op! {
    [OpDef { verify_in_module: verify_if, ..OpDef::of::<If>() }]
    /// Runs one of its regions.
    Pure "scf.if" If(condition: Any) regions(then_region, else_region) -> [results]
}

declare_op! {
    [OpDef { verify_in_module: verify_for, ..OpDef::of::<For>() }]
    /// Runs `body` for each index from `lower` to before `upper`, on what it yielded last.
    Pure "scf.for" For(lower: Any, upper: Any, step: Any, initial: [Any]) regions(body) -> [results]
}

declare_op! {
    [OpDef::of::<Yield>()]
    /// Ends a region with its results.
    Terminator "scf.yield" Yield(results: [Any])
}

/// Each region must take `arguments`, and yield the op's results.
fn verify_regions(module: &Module, op: Op, arguments: &[Type]) -> Result<()> {
    let results: Vec<Type> = module.types(module.results(op));
    for block in module.child_blocks(op) {
        let ends = module.last_op(block).is_some_and(|last| module.is::<Yield>(last));
        ensure!(ends, "needs its regions to end in scf.yield");
        let taken: Vec<Type> = module.types(module.arguments(block));
        ensure!(same_kinds(&taken, arguments), "gives {arguments:?} to a region of {taken:?}");
        let yielded: Vec<Type> = module.types(module.returned(block));
        ensure!(
            same_kinds(&yielded, &results),
            "has the results {results:?}, but yields {yielded:?}"
        );
    }
    Ok(())
}

fn verify_if(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let condition = module.ty(module.operands(op)[0]);
    ensure!(*condition == DType::Bool.into(), "needs a condition of type i1, but got {condition}");
    verify_regions(module, op, &[])
}

fn verify_for(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let types: Vec<Type> = module.types(module.operands(op));
    let (bounds, initial) = types.split_at(3);
    let is_integer =
        Kind::of(&bounds[0]) == Kind::Number && bounds[0].storage().is_some_and(DType::is_integer);
    let agree = bounds.iter().all(|ty| *ty == bounds[0]);
    ensure!(is_integer && agree, "needs bounds of one integer type, but got {bounds:?}");
    let results: Vec<Type> = module.types(module.results(op));
    ensure!(same_kinds(initial, &results), "starts from {initial:?}, but gives {results:?}");
    verify_regions(module, op, &types[2..])
}

/// Reads a region whose `scf.yield` may be left out.
fn parse_body<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>, names: &[Argument<'a>]) -> Result<()> {
    let region = p.region(op, names)?;
    terminate(p, region);
    Ok(())
}

fn terminate(p: &mut Parser, region: Region) {
    let block = p.module.entry(region).unwrap_or_else(|| {
        let block = p.module.create_block();
        p.module.append_block(region, block);
        block
    });
    if p.module.last_op(block).is_none_or(|last| p.module.kind(last) != OpKind::Terminator) {
        p.implied_op(block, "scf.yield", &[], &[]);
    }
}

/// `-> (types) { ... } else { ... }`
fn parse_if<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    op.operand_types = vec![DType::Bool.into()];
    if p.eat("->") {
        op.result_types = p.result_types()?;
    }
    parse_body(p, op, &[])?;
    if p.eat("else") {
        return parse_body(p, op, &[]);
    }
    let region = p.module.create_region();
    op.regions.push(region);
    terminate(p, region);
    Ok(())
}

fn print_results(p: &mut Printer, op: Op) {
    let results = p.module().results(op);
    if !results.is_empty() {
        p.write(" -> (");
        p.types_of(results);
        p.write(")");
    }
}

fn print_if(p: &mut Printer, op: Op) -> Option<()> {
    let &[then_region, else_region] = p.module().regions(op) else { return None };
    print_results(p, op);
    p.region(then_region, true);
    p.word("else");
    p.region(else_region, true);
    Some(())
}

/// `%i = %lower to %upper step %step iter_args(%a = %initial) -> (types) : type { ... }`
fn parse_for<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let mut names = vec![p.value_name()?];
    p.format(&[Text("="), Operand, Text("to"), Operand, Text("step"), Operand], op)?;
    if p.eat("iter_args") {
        let pairs = p.list("(", ")", |p| {
            let name = p.value_name()?;
            p.expect("=")?;
            Ok((name, p.value_name()?))
        })?;
        names.extend(pairs.iter().map(|pair| pair.0));
        op.operands.extend(pairs.iter().map(|pair| pair.1));
        p.expect("->")?;
        op.result_types = p.result_types()?;
    }
    let index = if p.eat(":") { p.ty()? } else { Type::new(TypeKind::Index) };
    op.operand_types = [&vec![index; 3][..], &op.result_types].concat();
    let arguments = names.into_iter().zip(&op.operand_types[2..]);
    let arguments = Vec::from_iter(arguments.map(|(name, ty)| Argument { name, ty: ty.clone() }));
    parse_body(p, op, &arguments)
}

fn print_for(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let &[region] = module.regions(op) else { return None };
    let (&index, carried) = module.arguments(module.entry(region)?).split_first()?;
    let types = |values| module.types::<Vec<_>>(values);
    let results = types(module.results(op));
    (types(carried) == results && types(module.operands(op).get(3..)?) == results).then_some(())?;
    p.space();
    p.value(index);
    p.format(&[Text(" ="), Operand, Text(" to"), Operand, Text(" step"), Operand], op)?;
    let initial = p.take_operands(op);
    if !initial.is_empty() {
        p.list(" iter_args(", carried.iter().zip(initial), ")", |p, (&argument, &value)| {
            p.value(argument);
            p.write(" = ");
            p.value(value);
        });
    }
    print_results(p, op);
    if *module.ty(index).kind() != TypeKind::Index {
        p.write(" : ");
        p.ty(module.ty(index));
    }
    p.region(region, false);
    Some(())
}
