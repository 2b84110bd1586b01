//! The custom forms. The ops that are not named here have only the generic one.

use tenfold_ir::text::Piece::*;
use tenfold_ir::text::{Argument, Form, OpParts, Parser, Printer, Syntax, ValueName};
use tenfold_ir::{Attribute, Op, OpKind, Result, Tensor};

use super::ops::{Replicate, SEGMENT_SIZES};

/// Far more than any program has; a type is stored for each.
const MOST_RESULTS: usize = 1 << 20;

pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        ("return", &[Dictionary, Operands, OperandTypes]),
        ("replicate", &[Custom(parse_replicate, print_replicate)]),
        (
            "remote_run",
            &[
                Value("host", Form::String),
                Value("callee", Form::Symbol),
                Text("("),
                Operands,
                Text(")"),
                Dictionary,
                FunctionType,
            ],
        ),
        (
            "send",
            &[
                Operand,
                Value("key", Form::String),
                Value("dst_host", Form::String),
                Dictionary,
                OperandTypes,
            ],
        ),
        (
            "receive",
            &[Value("key", Form::String), Value("src_host", Form::String), Dictionary, SameType],
        ),
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};

/// `[%a, %b] as %x: type`, or `%a as %x: type` if it is packed.
struct Input<'a> {
    is_packed: bool,
    operands: Vec<ValueName<'a>>,
    argument: Argument<'a>,
}

fn parse_input<'a>(p: &mut Parser<'a>) -> Result<Input<'a>> {
    let is_packed = p.peek() == b'%';
    let operands =
        if is_packed { vec![p.value_name()?] } else { p.list("[", "]", Parser::value_name)? };
    p.expect("as")?;
    Ok(Input { is_packed, operands, argument: p.argument()? })
}

fn parse_replicate<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let start = p.mark();
    let mut inputs = if p.peek() == b'(' { p.list("(", ")", parse_input)? } else { Vec::new() };
    inputs.sort_by_key(|input| input.is_packed);
    p.piece(&Dictionary, op)?;
    let Some(n) = op.get("n").and_then(Attribute::to::<usize>).filter(|&n| n >= 2) else {
        return Err(p.error_at(start, "tf_device.replicate needs 'n' to be at least 2"));
    };
    let mut sizes = [0_i32; 2];
    for Input { is_packed, operands, argument } in &inputs {
        if !is_packed && operands.len() != n {
            let message = format!("expected {n} operands to replicate, found {}", operands.len());
            return Err(p.error_at(start, message));
        }
        sizes[usize::from(*is_packed)] += operands.len() as i32;
        op.operands.extend_from_slice(operands);
        op.operand_types.extend(vec![argument.ty.clone(); operands.len()]);
    }
    if op.get(SEGMENT_SIZES).is_none() {
        op.set(SEGMENT_SIZES, Attribute::DenseArray(Tensor::vector(sizes.to_vec()).into()));
    }

    let arguments: Vec<Argument> = inputs.into_iter().map(|input| input.argument).collect();
    let region = p.region(op, &arguments)?;
    let block = p.module.entry(region).unwrap_or_else(|| {
        let block = p.module.create_block();
        p.module.append_block(region, block);
        block
    });
    if p.module.last_op(block).is_none_or(|last| p.module.kind(last) != OpKind::Terminator) {
        p.implied_op(block, "tf_device.return", &[], &[]);
    }
    let returned = p.module.returned(block);
    if returned.len().saturating_mul(n) > MOST_RESULTS {
        return Err(p.error_at(start, format!("expected at most {MOST_RESULTS} results")));
    }
    op.result_types = returned.iter().flat_map(|&it| vec![p.module.ty(it).clone(); n]).collect();
    Ok(())
}

fn print_replicate(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let Replicate { n, segment_sizes, body, declared, .. } = module.view(op)?;
    let n = usize::try_from(n).ok().filter(|&n| n >= 2)?;
    let (replicated, packed) = p.take_operands(op).split_at_checked(*segment_sizes.first()?)?;
    let groups: Vec<_> = replicated.chunks(n).chain(packed.chunks(1)).collect();
    let arguments = module.arguments(module.entry(body.region)?);
    let inputs = groups.iter().zip(arguments);
    let has_one_type = inputs.clone().all(|(group, &argument)| {
        group.iter().all(|&operand| module.ty(operand) == module.ty(argument))
    });
    let repeated = body.results.iter().flat_map(|ty| std::iter::repeat_n(ty, n));
    (has_one_type && groups.len() == arguments.len() && repeated.eq(declared.iter()))
        .then_some(())?;
    if !groups.is_empty() {
        p.list("(", inputs, ")", |p, (&group, &argument)| {
            let (open, close) = if group.len() > 1 { ("[", "]") } else { ("", "") };
            p.list(open, group, close, |p, &operand| p.value(operand));
            p.write(" as ");
            p.argument(argument);
        });
    }
    p.take(op, SEGMENT_SIZES);
    p.piece(&Dictionary, op)?;
    p.region(body.region, false);
    Some(())
}
