//! The custom forms of the `builtin` and `func` dialects.

use super::Piece::*;
use super::{Argument, Form, OpParts, Parser, Printer, Syntax};
use crate::{Attributes, List, Name, Op, Result, Type, TypeKind};

pub(crate) const BUILTIN: Syntax = Syntax {
    ops: &[&[
        (
            "module",
            &[
                Optional(&[Value("sym_name", Form::SymbolName)]),
                KeywordDictionary,
                Custom(parse_module_body, print_module_body),
            ],
        ),
        ("unrealized_conversion_cast", &[Operands, Conversion("to"), Dictionary]),
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};

pub(crate) const FUNC: Syntax = Syntax {
    ops: &[&[
        ("func", &[Custom(parse_function, print_function)]),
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
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};

const VISIBILITIES: [&str; 3] = ["public", "private", "nested"];

fn parse_module_body<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let region = p.region(op, &[])?;
    if p.module.blocks(region).is_empty() {
        let block = p.module.create_block();
        p.module.append_block(region, block);
    }
    Ok(())
}

fn print_module_body(p: &mut Printer, op: Op) -> Option<()> {
    let &[region] = p.module().regions(op) else { return None };
    if p.module().blocks(region).iter().any(|&block| p.module().last_op(block).is_some()) {
        p.region(region, false);
    } else {
        p.write(" {}");
        p.skip_region();
    }
    Some(())
}

fn parse_function<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let arguments = parse_signature(p, op)?;
    if p.is_at_brace() {
        p.region(op, &arguments)?;
    } else {
        op.regions.push(p.module.create_region());
    }
    Ok(())
}

fn parse_signature<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<Vec<Argument<'a>>> {
    if let Some(visibility) = VISIBILITIES.into_iter().find(|word| p.eat(word)) {
        op.set("sym_visibility", Name::new_static(visibility));
    }
    op.set("sym_name", p.symbol_name()?);
    let mut arguments = Vec::new();
    let inputs = p.list("(", ")", |p| {
        let name = if p.peek() == b'%' { Some(p.value_name()?) } else { None };
        if name.is_some() {
            p.expect(":")?;
        }
        let (ty, attributes) = parse_port(p)?;
        arguments.extend(name.map(|name| Argument { name, ty: ty.clone() }));
        p.trailing_location()?;
        Ok((ty, attributes))
    })?;
    if !arguments.is_empty() && arguments.len() != inputs.len() {
        return Err(p.error("a function must name all of its arguments or none"));
    }
    let results = match p.eat("->") {
        true if p.peek() == b'(' => p.list("(", ")", parse_port)?,
        true => vec![(p.ty()?, Attributes::new())],
        false => Vec::new(),
    };
    let [inputs, results] = [("arg_attrs", inputs), ("res_attrs", results)].map(|(name, ports)| {
        let (types, attributes): (Vec<Type>, Vec<Attributes>) = ports.into_iter().unzip();
        if !attributes.iter().all(Attributes::is_empty) {
            op.set(name, List(attributes));
        }
        types
    });
    op.set("function_type", Type::function(inputs, results));
    p.piece(&KeywordDictionary, op)?;
    Ok(arguments)
}

fn parse_port(p: &mut Parser) -> Result<(Type, Attributes)> {
    Ok((p.ty()?, if p.is_at_brace() { p.dictionary()? } else { Attributes::new() }))
}

fn print_function(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let &[region] = module.regions(op) else { return None };
    print_signature(p, op)?;
    if module.entry(region).is_some() {
        p.region(region, false);
    } else {
        p.skip_region();
    }
    Some(())
}

fn print_signature(p: &mut Printer, op: Op) -> Option<()> {
    let module = p.module();
    let ty: Type = p.take(op, "function_type")?.to()?;
    let TypeKind::Function { inputs, results } = ty.kind() else { return None };
    let arguments = module.child_blocks(op).next().map(|block| module.arguments(block));
    if arguments.is_some_and(|values| module.types::<Vec<_>>(values) != *inputs) {
        return None;
    }
    let mut attributes_of = |name, count| match p.take(op, name) {
        Some(list) => list.to::<List<Attributes>>().filter(|list| list.len() == count),
        None => Some(List(vec![Attributes::new(); count])),
    };
    let input_attributes = attributes_of("arg_attrs", inputs.len())?;
    let result_attributes = attributes_of("res_attrs", results.len())?;
    if let Some(visibility) = p.take(op, "sym_visibility") {
        p.word(visibility.as_str().filter(|word| VISIBILITIES.contains(word))?);
    }
    p.piece(&Value("sym_name", Form::SymbolName), op)?;
    p.list("(", 0..inputs.len(), ")", |p, index| {
        if let Some(values) = arguments {
            p.value(values[index]);
            p.write(": ");
        }
        print_port(p, &inputs[index], &input_attributes[index]);
    });
    if let Some(first) = results.first() {
        let is_bare = results.len() == 1
            && result_attributes[0].is_empty()
            && !matches!(first.kind(), TypeKind::Function { .. });
        let (open, close) = if is_bare { (" -> ", "") } else { (" -> (", ")") };
        p.list(open, results.iter().zip(result_attributes.iter()), close, |p, (ty, attributes)| {
            print_port(p, ty, attributes);
        });
    }
    p.piece(&KeywordDictionary, op)
}

fn print_port(p: &mut Printer, ty: &Type, attributes: &Attributes) {
    p.ty(ty);
    if !attributes.is_empty() {
        p.write(" ");
        p.dictionary(attributes.iter());
    }
}
