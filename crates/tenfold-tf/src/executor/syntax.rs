//! The custom forms. Most have a short type, which stands for the data in and out, and otherwise
//! state a function type.

use tenfold_ir::text::Piece::*;
use tenfold_ir::text::{Form, OpParts, Parser, Printer, Syntax};
use tenfold_ir::{Block, DType, Module, Op, OpKind, Region, Result, Type, Value};

use super::nodes::{is_control, wrapped_op};
use super::ops::{control_type, token_type};

const DEFAULT_PARALLEL_ITERATIONS: i64 = 10;
/// Far more than any graph has; a type is stored for each.
const MOST_OUTPUTS: usize = 1 << 16;

/// A node's types, as `short` derives them from one type and the number of operands.
macro_rules! types {
    ($short:ident) => {
        Custom(|p, op| parse_types(p, op, $short), |p, op| print_types(p, op, $short))
    };
}

pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        ("graph", &[Custom(parse_graph, print_body), Dictionary]),
        ("island", &[Custom(parse_island, print_island)]),
        ("fetch yield", &[Operands, OperandTypes, Dictionary]),
        ("Switch", &[Operands, types!(switch), Dictionary]),
        ("_SwitchN", &[Custom(parse_switch_n, print_switch_n), Dictionary]),
        ("Merge", &[Operands, types!(merge), Dictionary]),
        (
            "Enter",
            &[
                Operands,
                Text(" frame"),
                Value("frame_name", Form::String),
                Custom(parse_frame_options, print_frame_options),
                types!(forward),
                Dictionary,
            ],
        ),
        ("Exit", &[Operands, Custom(parse_exit, print_exit), Dictionary]),
        ("LoopCond", &[Operands, types!(forward), Dictionary]),
        ("NextIteration.Source", &[Custom(parse_source, print_source), Dictionary]),
        (
            "NextIteration.Sink",
            &[Text("["), Operand, Text("]"), Operands, Custom(parse_sink, print_sink), Dictionary],
        ),
        ("ControlTrigger", &[Operands, Custom(parse_trigger, print_trigger), Dictionary]),
    ]],
    ..Syntax::GENERIC
};

/// The types of the data operands and of the results.
type Short = fn(Type) -> (Vec<Type>, Vec<Type>);

fn switch(ty: Type) -> (Vec<Type>, Vec<Type>) {
    (vec![ty.clone(), Type::ranked(&[], DType::Bool)], vec![ty.clone(), ty, control_type().clone()])
}

fn merge(ty: Type) -> (Vec<Type>, Vec<Type>) {
    (vec![ty.clone(); 2], vec![ty, Type::ranked(&[], DType::I32), control_type().clone()])
}

fn forward(ty: Type) -> (Vec<Type>, Vec<Type>) {
    (vec![ty.clone()], vec![ty, control_type().clone()])
}

fn source(ty: Type) -> (Vec<Type>, Vec<Type>) {
    (vec![], vec![ty, token_type().clone(), control_type().clone()])
}

fn sink(ty: Type) -> (Vec<Type>, Vec<Type>) {
    (vec![token_type().clone(), ty], vec![])
}

/// Gives `op` these types; any further operands are control tokens.
fn assign(op: &mut OpParts, (mut operands, results): (Vec<Type>, Vec<Type>)) {
    operands.resize(operands.len().max(op.operands.len()), control_type().clone());
    (op.operand_types, op.result_types) = (operands, results);
}

/// Whether [`assign`] would give `op` the types that it has.
fn has_types(module: &Module, op: Op, (operands, results): (Vec<Type>, Vec<Type>)) -> bool {
    module.operands(op).split_at_checked(operands.len()).is_some_and(|(data, controls)| {
        module.types::<Vec<_>>(data) == operands
            && module.types::<Vec<_>>(module.results(op)) == results
            && controls.iter().all(|&control| is_control(module, control))
    })
}

fn parse_short(p: &mut Parser, op: &mut OpParts, short: Short) -> Result<()> {
    p.expect(":")?;
    assign(op, short(p.ty()?));
    Ok(())
}

fn print_short(p: &mut Printer, op: Op, value: Option<&Value>, short: Short) -> Option<()> {
    let ty = p.module().ty(*value?);
    has_types(p.module(), op, short(ty.clone())).then(|| {
        p.write(" : ");
        p.ty(ty);
    })
}

fn parse_types(p: &mut Parser, op: &mut OpParts, short: Short) -> Result<()> {
    p.expect(":")?;
    match p.peek() {
        b'(' => (op.operand_types, op.result_types) = p.function_type()?,
        _ => assign(op, short(p.ty()?)),
    }
    Ok(())
}

fn print_types(p: &mut Printer, op: Op, short: Short) -> Option<()> {
    if print_short(p, op, p.module().results(op).first(), short).is_none() {
        p.write(" : ");
        p.function_type(op);
    }
    Some(())
}

fn parse_exit(p: &mut Parser, op: &mut OpParts) -> Result<()> {
    parse_short(p, op, forward)
}

fn print_exit(p: &mut Printer, op: Op) -> Option<()> {
    print_short(p, op, p.module().results(op).first(), forward)
}

fn parse_source(p: &mut Parser, op: &mut OpParts) -> Result<()> {
    parse_short(p, op, source)
}

fn print_source(p: &mut Printer, op: Op) -> Option<()> {
    print_short(p, op, p.module().results(op).first(), source)
}

fn parse_sink(p: &mut Parser, op: &mut OpParts) -> Result<()> {
    parse_short(p, op, sink)
}

fn print_sink(p: &mut Printer, op: Op) -> Option<()> {
    print_short(p, op, p.module().operands(op).get(1), sink)
}

fn parse_trigger(_: &mut Parser, op: &mut OpParts) -> Result<()> {
    assign(op, (vec![], vec![control_type().clone()]));
    Ok(())
}

fn print_trigger(p: &mut Printer, op: Op) -> Option<()> {
    // With no operands, a reader would take the next op's results for them.
    p.module().operands(op).first()?;
    has_types(p.module(), op, (vec![], vec![control_type().clone()])).then_some(())
}

fn parse_frame_options(p: &mut Parser, op: &mut OpParts) -> Result<()> {
    let stated = if p.eat("parallel_iterations") { Some(p.integer::<i64>()?) } else { None };
    op.set("parallel_iterations", stated.unwrap_or(DEFAULT_PARALLEL_ITERATIONS));
    op.set("is_constant", p.eat("constant"));
    Ok(())
}

fn print_frame_options(p: &mut Printer, op: Op) -> Option<()> {
    let stated = p.take(op, "parallel_iterations");
    let count = stated.map_or(Some(DEFAULT_PARALLEL_ITERATIONS), |count| count.to())?;
    if count != DEFAULT_PARALLEL_ITERATIONS {
        p.display(format_args!(" parallel_iterations {count}"));
    }
    if p.take(op, "is_constant").map_or(Some(false), |flag| flag.to())? {
        p.word("constant");
    }
    Some(())
}

fn switch_n(ty: Type, outputs: usize) -> (Vec<Type>, Vec<Type>) {
    let results = std::iter::repeat_n(ty.clone(), outputs).chain([control_type().clone()]);
    (vec![ty, Type::ranked(&[], DType::I32)], results.collect())
}

/// `%data, %index of 3 (%control) : type`
fn parse_switch_n<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    p.format(&[Operand, Text(","), Operand, Text("of")], op)?;
    let (start, outputs) = (p.mark(), p.integer::<usize>()?);
    if !(1..=MOST_OUTPUTS).contains(&outputs) {
        let message = format!("expected 1 to {MOST_OUTPUTS} outputs, but found {outputs}");
        return Err(p.error_at(start, message));
    }
    op.set("num_outs", outputs);
    parse_controls(p, op)?;
    p.expect(":")?;
    assign(op, switch_n(p.ty()?, outputs));
    Ok(())
}

fn print_switch_n(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let (outputs, ty) = (p.take(op, "num_outs")?.to()?, module.ty(*module.operands(op).first()?));
    let fits = outputs > 0 && outputs < module.results(op).len();
    (fits && has_types(module, op, switch_n(ty.clone(), outputs))).then_some(())?;
    p.format(&[Operand, Text(","), Operand], op)?;
    p.display(format_args!(" of {outputs}"));
    print_controls(p, op, " (");
    p.write(" : ");
    p.ty(ty);
    Some(())
}

fn parse_controls<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    if p.peek() == b'(' {
        op.operands.extend(p.list("(", ")", Parser::value_name)?);
    }
    Ok(())
}

fn print_controls(p: &mut Printer, op: Op, open: &str) {
    let controls = p.take_operands(op);
    if !controls.is_empty() {
        p.list(open, controls, ")", |p, &control| p.value(control));
    }
}

/// Reads a region whose terminator may be left out, and gives the types that it returns.
fn parse_body<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>, terminator: &str) -> Result<Vec<Type>> {
    let region = p.region(op, &[])?;
    let block = p.module.entry(region).unwrap_or_else(|| new_block(&mut p.module, region));
    if p.module.last_op(block).is_none_or(|last| p.module.kind(last) != OpKind::Terminator) {
        p.implied_op(block, terminator, &[], &[]);
    }
    Ok(p.module.types(p.module.returned(block)))
}

fn new_block(module: &mut Module, region: Region) -> Block {
    let block = module.create_block();
    module.append_block(region, block);
    block
}

fn parse_graph<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let fetched = parse_body(p, op, "tf_executor.fetch")?;
    op.result_types = fetched.into_iter().take_while(|ty| ty != control_type()).collect();
    Ok(())
}

/// Writes the region, if its terminator tells the types of the op's data.
fn print_body(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let &[region] = module.regions(op) else { return None };
    let data = |values: &[Value]| {
        let types = values.iter().map(|&value| module.ty(value));
        types.take_while(|&ty| ty != control_type()).collect::<Vec<_>>()
    };
    let agrees = data(module.returned(module.entry(region)?)) == data(module.results(op));
    agrees.then(|| p.region(region, true))
}

fn parse_island<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    parse_controls(p, op)?;
    let mut results = if p.eat("wraps") {
        let (region, block) = p.module.create_body(&[]);
        op.regions.push(region);
        let wrapped = p.generic_op(block)?;
        let outputs = p.module.results(wrapped).to_vec();
        p.implied_op(block, "tf_executor.yield", &outputs, &[]);
        p.module.types(&outputs)
    } else {
        parse_body(p, op, "tf_executor.yield")?
    };
    results.push(control_type().clone());
    assign(op, (vec![], results));
    p.piece(&Dictionary, op)
}

fn print_island(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let ends_in_control = is_control(module, *module.results(op).last()?);
    let takes_controls = module.operands(op).iter().all(|&operand| is_control(module, operand));
    (ends_in_control && takes_controls).then_some(())?;
    print_controls(p, op, "(");
    match wrapped_op(module, op).filter(|_| module.attributes(op).is_empty()) {
        Some(wrapped) => {
            p.write(" wraps ");
            p.skip_region();
            p.inner_generic_op(wrapped);
            Some(())
        }
        None => print_body(p, op).and_then(|()| p.piece(&Dictionary, op)),
    }
}
