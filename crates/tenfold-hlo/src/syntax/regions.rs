//! The forms of the ops that have regions.

use tenfold_ir::text::Piece::{
    self, Custom, Dictionary, FunctionType, KeywordDictionary, Operands, Text, Value,
};
use tenfold_ir::text::{Argument, Form, Format, OpParts, Parser, Printer};
use tenfold_ir::{Attribute, Block, DType, Module, Op, Result, Tensor, Type};

use super::convolution::list;

/// `(%x init: %zero) across dimensions = [0] : ... reducer(%a: T, %b: T) { ... }`, or
/// `(%x init: %zero) applies stablehlo.add across dimensions = [0] : ...`
pub(super) const REDUCE: Piece = Custom(parse_reduce, print_reduce);

/// `(%i = %start) : T cond { ... } do { ... }`
pub(super) const WHILE: Piece = Custom(parse_while, print_while);

/// `(%x) inits (%start) dimension=0 { ... } : ...`
pub(super) const SCAN: Piece = Custom(parse_scan, print_scan);

/// The ops that MLIR accepts after `applies`.
const COMMUTATIVE: [&str; 7] = ["add", "and", "maximum", "minimum", "multiply", "or", "xor"];

fn parse_reduce<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    match parse_reduce_head(p, op)? {
        Some(applied) => imply_body(p, op, applied),
        None => parse_reducer_arguments(p).and_then(|arguments| p.region(op, &arguments).map(drop)),
    }
}

/// Reads all before the body, and gives the op that is applied instead of one.
fn parse_reduce_head<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<Option<&'a str>> {
    let mut initial_values = Vec::new();
    while p.eat("(") {
        op.operands.push(p.value_name()?);
        p.expect_all("init :")?;
        initial_values.push(p.value_name()?);
        p.expect(")")?;
        p.eat(",");
    }
    op.operands.extend(initial_values);
    let applied = if p.eat("applies") { Some(p.identifier("an op")?) } else { None };
    p.expect_all("across dimensions =")?;
    op.set("dimensions", list(op.dialect(), Tensor::vector(p.integers()?)));
    p.format(&[Dictionary, FunctionType], op).map(|()| applied)
}

fn parse_reducer_arguments<'a>(p: &mut Parser<'a>) -> Result<Vec<Argument<'a>>> {
    p.expect("reducer")?;
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    while p.eat("(") {
        firsts.push(p.argument()?);
        p.expect(",")?;
        seconds.push(p.argument()?);
        p.expect(")")?;
    }
    Ok([firsts, seconds].concat())
}

fn imply_body(p: &mut Parser, op: &mut OpParts, applied: &str) -> Result<()> {
    let [input, _] = &op.operand_types[..] else {
        return Err(
            p.error("a reduction that applies one op takes one input and one initial value")
        );
    };
    let scalar = Type::ranked(&[], input.element().clone());
    let (region, block) = p.module.create_body(&[scalar.clone(), scalar.clone()]);
    let arguments = p.module.arguments(block).to_vec();
    let inner = p.implied_op(block, applied, &arguments, &[scalar]);
    let results = p.module.results(inner).to_vec();
    p.implied_op(block, &format!("{}.return", op.dialect()), &results, &[]);
    op.regions.push(region);
    Ok(())
}

fn print_reduce(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let &[region] = module.regions(op) else { return None };
    if print_reduce_head(p, op, module.entry(region)?)? {
        p.region(region, false);
    } else {
        p.skip_region();
    }
    Some(())
}

/// Writes all before the body, and says whether the body must follow.
fn print_reduce_head(p: &mut Printer, op: Op, body: Block) -> Option<bool> {
    let module = p.module();
    let (operands, arguments) = (p.take_operands(op), module.arguments(body));
    let count = operands.len() / 2;
    if count == 0 || operands.len() != 2 * count || arguments.len() != 2 * count {
        return None;
    }
    p.list("", 0..count, "", |p, index| {
        p.list("(", [operands[index]], " init: ", Printer::value);
        p.list("", [operands[count + index]], ")", Printer::value);
    });
    let applied = applied_op(module, op, body);
    if let Some(name) = applied {
        p.write(" applies ");
        p.write(name);
    }
    p.format(
        &[Text(" across dimensions ="), Value("dimensions", Form::Ints), Dictionary, FunctionType],
        op,
    )?;
    if applied.is_none() {
        p.new_line();
        p.write(" reducer");
        for index in 0..count {
            p.list("(", [arguments[index], arguments[count + index]], ") ", Printer::argument);
        }
    }
    Some(applied.is_none())
}

/// The one op that the body of a reduction applies, if `applies` would give the same body.
fn applied_op(module: &Module, reduce: Op, body: Block) -> Option<&str> {
    let (dialect, _) = module.name(reduce).split_once('.')?;
    let &[input, _] = module.operands(reduce) else { return None };
    let inner = module.ops(body).next()?;
    let last = module.next_op(inner).filter(|&last| module.last_op(body) == Some(last))?;
    let is_bare = |op, names: &[&str]| {
        module
            .name(op)
            .split_once('.')
            .is_some_and(|(prefix, name)| prefix == dialect && names.contains(&name))
            && module.attributes(op).is_empty()
            && module.regions(op).is_empty()
    };
    let scalar = Type::ranked(&[], module.ty(input).element().clone());
    let fits = is_bare(inner, &COMMUTATIVE)
        && is_bare(last, &["return"])
        && module.child_blocks(reduce).count() == 1
        && module.operands(inner) == module.arguments(body)
        && module.operands(last) == module.results(inner)
        && module.results(inner).len() == 1
        && [inner, last]
            .iter()
            .flat_map(|&op| module.operands(op))
            .all(|&value| *module.ty(value) == scalar);
    fits.then(|| module.name(inner))
}

fn parse_while<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let arguments = parse_while_head(p, op)?;
    for keyword in ["cond", "do"] {
        p.expect(keyword)?;
        p.region(op, &arguments)?;
    }
    Ok(())
}

fn parse_while_head<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<Vec<Argument<'a>>> {
    let names = p.list("(", ")", |p| {
        let name = p.value_name()?;
        p.expect("=")?;
        op.operands.push(p.value_name()?);
        Ok(name)
    })?;
    if !names.is_empty() {
        p.expect(":")?;
        let (start, types) = (p.mark(), p.types()?);
        if types.len() != names.len() {
            return Err(p.error_at(
                start,
                format!("a loop over {} values needs as many types", names.len()),
            ));
        }
        (op.operand_types, op.result_types) = (types.clone(), types);
    }
    p.piece(&KeywordDictionary, op)?;
    Ok(names
        .into_iter()
        .zip(op.operand_types.clone())
        .map(|(name, ty)| Argument { name, ty })
        .collect())
}

fn print_while(p: &mut Printer, op: Op) -> Option<()> {
    let &[condition, body] = p.module().regions(op) else { return None };
    print_while_head(p, op, [p.module().entry(condition)?, p.module().entry(body)?])?;
    p.region(condition, false);
    p.write(" do");
    p.region(body, false);
    Some(())
}

/// The arguments of the two regions share their names, as those of any two sibling regions do.
fn print_while_head(p: &mut Printer, op: Op, blocks: [Block; 2]) -> Option<()> {
    let (module, operands) = (p.module(), p.take_operands(op));
    let types: Vec<Type> = module.types(operands);
    let [arguments, body_arguments] = blocks.map(|block| module.arguments(block));
    if [arguments, body_arguments, module.results(op)]
        .iter()
        .any(|values| module.types::<Vec<_>>(values) != types)
    {
        return None;
    }
    p.list("(", arguments.iter().zip(operands), ")", |p, (&argument, &operand)| {
        p.value(argument);
        p.write(" = ");
        p.value(operand);
    });
    if !operands.is_empty() {
        p.write(" : ");
        p.types_of(operands);
    }
    p.piece(&KeywordDictionary, op)?;
    p.new_line();
    p.write("cond");
    Some(())
}

const SCAN_TAIL: Format = &[
    Text(" dimension ="),
    Value("dimension", Form::Int(DType::I64)),
    KeywordDictionary,
    Piece::Region,
    FunctionType,
];

fn parse_scan<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    p.format(&[Text("("), Operands, Text(") inits (")], op)?;
    let inputs = op.operands.len();
    p.format(&[Operands, Text(")")], op)?;
    p.format(SCAN_TAIL, op)?;
    let carries = op.operands.len() - inputs;
    let outputs = op.result_types.len().saturating_sub(carries);
    op.set("operandSegmentSizes", segment_sizes([inputs, carries]));
    op.set("resultSegmentSizes", segment_sizes([outputs, carries]));
    Ok(())
}

fn segment_sizes(sizes: [usize; 2]) -> Attribute {
    Attribute::DenseArray(Tensor::vector(sizes.map(|size| size as i32).into()).into())
}

fn print_scan(p: &mut Printer, op: Op) -> Option<()> {
    let operands = p.take_operands(op);
    let sizes: Vec<usize> = p.take(op, "operandSegmentSizes")?.to()?;
    let (inputs, carries) = operands.split_at_checked(*sizes.first()?)?;
    p.take(op, "resultSegmentSizes");
    (p.module().regions(op).len() == 1).then_some(())?;
    p.list("(", inputs, ")", |p, &value| p.value(value));
    p.list(" inits (", carries, ")", |p, &value| p.value(value));
    p.format(SCAN_TAIL, op)
}
