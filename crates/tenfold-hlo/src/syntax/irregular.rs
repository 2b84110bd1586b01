//! The pieces that a single op's form needs.

use tenfold_ir::text::Piece::{self, Custom, Dictionary, FunctionType};
use tenfold_ir::text::{Form, Format, OpParts, Parser, Printer};
use tenfold_ir::{Attribute, Attributes, DType, Op, Result, Type, TypeKind};

use super::attributes::DOT;

/// `dense<1> : tensor<i32>`, which also gives the result's type.
pub(crate) const CONSTANT: Format = &[Custom(parse_constant, print_constant)];

fn parse_constant<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    p.piece(&Dictionary, op)?;
    // A quantized constant has another type than its value.
    if p.eat_all("( )") {
        let has_properties = p.eat("<");
        p.piece(&Dictionary, op)?;
        if has_properties {
            p.expect(">")?;
            p.piece(&Dictionary, op)?;
        }
        return p.piece(&FunctionType, op);
    }
    let (value, ty) = p.typed_attribute()?;
    op.set("value", value);
    op.result_types.push(ty);
    Ok(())
}

fn print_constant(p: &mut Printer, op: Op) -> Option<()> {
    let &[result] = p.module().results(op) else { return None };
    p.take(op, "value")?;
    p.piece(&Dictionary, op)?;
    print_value(p, op, p.module().ty(result))
}

/// Writes the attribute `value`, if the type that it states is `ty`.
fn print_value(p: &mut Printer, op: Op, ty: &Type) -> Option<()> {
    let value = p.take(op, "value")?;
    let states_type = match value {
        Attribute::Elements(elements) => elements.ty() == ty && ty.quantized().is_none(),
        Attribute::Int(_, stated) => stated == ty,
        Attribute::Float(_, dtype) => *ty == Type::from(*dtype),
        Attribute::Bool(_) => *ty == Type::from(DType::Bool),
        Attribute::Opaque(text) => {
            text.starts_with("dense") && text.ends_with(&format!("> : {ty}"))
        }
        _ => false,
    };
    p.space();
    states_type.then(|| p.attribute(value))
}

/// `dense<1> : tensor<i32>`, which also gives the operand's type.
pub(super) const EXPECTED_VALUE: Piece = Custom(
    |p, op| {
        let (value, ty) = p.typed_attribute()?;
        op.set("value", value);
        op.operand_types.push(ty);
        Ok(())
    },
    |p, op| {
        let (&[operand], []) = (p.module().operands(op), p.module().results(op)) else {
            return None;
        };
        print_value(p, op, p.module().ty(operand))
    },
);

/// `: T`, the type of every operand. There are no results.
pub(super) const ONE_OPERAND_TYPE: Piece = Custom(
    |p, op| {
        p.expect(":")?;
        op.operand_types = vec![p.ty()?; op.operands.len()];
        Ok(())
    },
    |p, op| {
        let module = p.module();
        let (&[first, second], []) = (module.operands(op), module.results(op)) else { return None };
        p.write(" : ");
        (module.ty(first) == module.ty(second)).then(|| p.types_of(&[first]))
    },
);

/// `: tensor<complex<f32>>`
pub(super) const COMPLEX_TYPE: Piece = Custom(
    |p, op| parse_short_types(p, op, 1, complex_operands),
    |p, op| print_short_types(p, op, 1, complex_operands),
);

/// `: tensor<i1>, tensor<f32>`
pub(super) const SELECT_TYPES: Piece = Custom(
    |p, op| parse_short_types(p, op, 2, select_operands),
    |p, op| print_short_types(p, op, 2, select_operands),
);

/// `: tuple<A, B>`
pub(super) const TUPLE_TYPE: Piece = Custom(
    |p, op| parse_short_types(p, op, 1, tuple_operands),
    |p, op| print_short_types(p, op, 1, tuple_operands),
);

/// Gives all the operands' types from the few that are written, of which the last is the result's.
type Implied = fn(&[Type]) -> Option<Vec<Type>>;

fn complex_operands(written: &[Type]) -> Option<Vec<Type>> {
    let dtype = written[0].dtype().filter(|dtype| dtype.is_complex() && written[0].is_tensor())?;
    Some(vec![written[0].with_element(dtype.real()); 2])
}

fn select_operands(written: &[Type]) -> Option<Vec<Type>> {
    Some([written, &written[1..]].concat())
}

fn tuple_operands(written: &[Type]) -> Option<Vec<Type>> {
    match written[0].kind() {
        TypeKind::Tuple(parts) => Some(parts.clone()),
        _ => None,
    }
}

/// A function type, or else `count` types that imply the rest.
fn parse_short_types<'a>(
    p: &mut Parser<'a>,
    op: &mut OpParts<'a>,
    count: usize,
    implied: Implied,
) -> Result<()> {
    p.expect(":")?;
    if p.peek() == b'(' {
        (op.operand_types, op.result_types) = p.function_type()?;
        return Ok(());
    }
    let (start, mut written) = (p.mark(), p.types()?);
    op.operand_types =
        (written.len() == count).then(|| implied(&written)).flatten().ok_or_else(|| {
            p.error_at(start, format!("the types {written:?} do not tell those of the operands"))
                .help("write them all, as (operand types) -> result type")
        })?;
    op.result_types.extend(written.pop());
    Ok(())
}

fn print_short_types(p: &mut Printer, op: Op, count: usize, implied: Implied) -> Option<()> {
    let module = p.module();
    let (operands, &[result]) = (module.operands(op), module.results(op)) else { return None };
    let written = [operands.get(..count - 1)?, &[result]].concat();
    let types: Vec<Type> = module.types(&written);
    if !types[0].is_tensor() && count > 1 || implied(&types) != Some(module.types(operands)) {
        return p.piece(&FunctionType, op);
    }
    p.write(" : ");
    p.types_of(&written);
    Some(())
}

/// `@name`, or the older `"name"`.
pub(super) const CALL_TARGET: Piece = Custom(
    |p, op| {
        let form = if p.peek() == b'"' { Form::String } else { Form::SymbolName };
        p.piece(&Piece::Value("call_target_name", form), op)
    },
    |p, op| p.piece(&Piece::Value("call_target_name", Form::SymbolName), op),
);

/// `e5m10`
pub(super) const FLOAT_FORMAT: Piece = Custom(
    |p, op| {
        let start = p.mark();
        let read = |word: &str| {
            let (exponent, mantissa) = word.strip_prefix('e')?.split_once('m')?;
            Some((exponent.parse::<i32>().ok()?, mantissa.parse::<i32>().ok()?))
        };
        let bits = p.optional_identifier().and_then(read);
        let (exponent, mantissa) =
            bits.ok_or_else(|| p.error_at(start, "expected a format, such as e5m10"))?;
        op.set("exponent_bits", exponent);
        op.set("mantissa_bits", mantissa);
        Ok(())
    },
    |p, op| {
        let mut bits = |name| p.take(op, name)?.to::<i32>().filter(|&bits| bits >= 0);
        let (exponent, mantissa) = (bits("exponent_bits")?, bits("mantissa_bits")?);
        p.display(format_args!(" e{exponent}m{mantissa}"));
        Some(())
    },
);

const SLICE_ATTRIBUTES: [&str; 3] = ["start_indices", "limit_indices", "strides"];

/// `[0:4, 1:7:2]`
pub(super) const SLICE_RANGES: Piece = Custom(
    |p, op| {
        let ranges: Vec<[i64; 3]> = p.list("[", "]", |p| {
            let start = p.integer()?;
            p.expect(":")?;
            Ok([start, p.integer()?, if p.eat(":") { p.integer()? } else { 1 }])
        })?;
        for (part, name) in SLICE_ATTRIBUTES.into_iter().enumerate() {
            op.set(name, ranges.iter().map(|range| range[part]).collect::<Vec<_>>());
        }
        Ok(())
    },
    |p, op| {
        let [starts, limits, strides] =
            SLICE_ATTRIBUTES.map(|name| p.take(op, name)?.to::<Vec<i64>>());
        let (starts, limits, strides) = (starts?, limits?, strides?);
        (starts.len() == limits.len() && starts.len() == strides.len()).then(|| {
            p.list(" [", 0..starts.len(), "]", |p, axis| {
                p.display(format_args!("{}:{}", starts[axis], limits[axis]));
                if strides[axis] != 1 {
                    p.display(format_args!(":{}", strides[axis]));
                }
            });
        })
    },
);

/// `batching_dims = [0] x [0], contracting_dims = [2] x [1]`
pub(super) const DOT_DIMENSIONS: Piece = Custom(parse_dot_dimensions, print_dot_dimensions);

fn parse_dot_dimensions<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    let mut fields = Attributes::new();
    let mut read_pair = |p: &mut Parser, names: &[&str]| -> Result<()> {
        for (before, &name) in ["=", "x"].into_iter().zip(names) {
            p.expect(before)?;
            fields.set(name, Some(p.integers()?).filter(|axes| !axes.is_empty()));
        }
        Ok(())
    };
    if p.eat("batching_dims") {
        read_pair(p, &DOT[..2])?;
        p.expect(",")?;
    }
    p.expect("contracting_dims")?;
    read_pair(p, &DOT[2..])?;
    op.set("dot_dimension_numbers", Attribute::structure("stablehlo.dot", fields));
    Ok(())
}

fn print_dot_dimensions(p: &mut Printer, op: Op) -> Option<()> {
    let fields = take_fields(p, op, "dot_dimension_numbers", "dot")?;
    let axes =
        |index: usize| fields.get(DOT[index]).map_or(Some(Vec::new()), Attribute::to::<Vec<i64>>);
    let (lhs_batch, rhs_batch) = (axes(0)?, axes(1)?);
    if !(lhs_batch.is_empty() && rhs_batch.is_empty()) {
        p.display(format_args!(" batching_dims = {lhs_batch:?} x {rhs_batch:?},"));
    }
    p.display(format_args!(" contracting_dims = {:?} x {:?}", axes(2)?, axes(3)?));
    Some(())
}

/// The fields of the attribute `name`, if it is the struct `kind` of the op's dialect.
pub(super) fn take_fields<'a>(
    p: &mut Printer<'a>,
    op: Op,
    name: &'static str,
    kind: &str,
) -> Option<&'a Attributes> {
    let Attribute::Struct(structure) = p.take(op, name)? else { return None };
    let (dialect, _) = p.module().name(op).split_once('.')?;
    (structure.0.split_once('.') == Some((dialect, kind))).then_some(&structure.1)
}
