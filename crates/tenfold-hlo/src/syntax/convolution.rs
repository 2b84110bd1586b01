//! A convolution's layouts, `[b, 0, f]x[0, i, o]->[b, 0, f]`, and its window.

use tenfold_ir::text::{AttributeForm, OpParts, Parser, Piece, Printer};
use tenfold_ir::{Attribute, Attributes, Op, Result, Tensor};

use super::irregular::take_fields;
use crate::attributes::Pairs;

pub(super) const DIMENSIONS: AttributeForm = AttributeForm::Custom(
    |p| if p.eat("raw") { p.fields() } else { parse_layouts(p) },
    |p, fields| {
        print_layouts(p, fields).or_else(|| {
            p.write("raw ");
            p.fields(fields, &[]);
            Some(())
        })
    },
);

pub(super) const LAYOUTS: Piece = Piece::Custom(
    |p, op| {
        let kind = format!("{}.conv", op.dialect());
        op.set("dimension_numbers", Attribute::structure(kind, parse_layouts(p)?));
        Ok(())
    },
    |p, op| {
        let fields = take_fields(p, op, "dimension_numbers", "conv")?;
        p.space();
        print_layouts(p, fields)
    },
);

pub(super) const WINDOW: Piece = Piece::Custom(parse_window, print_window);

/// The axes of one tensor: what comes before them, two with letters, and the numbered ones.
struct Layout {
    before: &'static str,
    lettered: [(&'static str, &'static str); 2],
    spatial: &'static str,
}

const TENSORS: [Layout; 3] = [
    Layout {
        before: "",
        lettered: [("b", "input_batch_dimension"), ("f", "input_feature_dimension")],
        spatial: "input_spatial_dimensions",
    },
    Layout {
        before: "x",
        lettered: [
            ("i", "kernel_input_feature_dimension"),
            ("o", "kernel_output_feature_dimension"),
        ],
        spatial: "kernel_spatial_dimensions",
    },
    Layout {
        before: "->",
        lettered: [("b", "output_batch_dimension"), ("f", "output_feature_dimension")],
        spatial: "output_spatial_dimensions",
    },
];

fn parse_layouts(p: &mut Parser) -> Result<Attributes> {
    let mut fields = Attributes::new();
    for Layout { before, lettered, spatial } in TENSORS {
        p.expect_all(before)?;
        let start = p.mark();
        let labels = p.list("[", "]", |p| match p.optional_identifier() {
            Some(letter) => Ok(letter.to_owned()),
            None => p.integer::<usize>().map(|number| number.to_string()),
        })?;
        tenfold_ir::Shape::of_rank(labels.len())
            .check_limits()
            .map_err(|error| p.error_at(start, &error.message))?;
        let axis = |label: &str| {
            let fault = || p.error_at(start, format!("this layout lacks the axis {label}"));
            labels.iter().position(|other| other == label).ok_or_else(fault)
        };
        for (letter, field) in lettered {
            fields.set(field, axis(letter)?);
        }
        let numbered = (0..labels.len() - 2).map(|number| axis(&number.to_string()));
        fields.set(spatial, numbered.collect::<Result<Vec<_>>>()?);
    }
    Ok(fields)
}

/// Writes nothing unless each layout names each of its axes once.
fn print_layouts(p: &mut Printer, fields: &Attributes) -> Option<()> {
    let mut text = String::new();
    for Layout { before, lettered, spatial } in TENSORS {
        let spatial = fields.get(spatial).map_or(Some(Vec::new()), Attribute::to::<Vec<usize>>)?;
        let mut labels = vec![None; spatial.len() + 2];
        for (letter, field) in lettered {
            *labels.get_mut(fields.get(field).map_or(Some(0), Attribute::to::<usize>)?)? =
                Some(letter.to_owned());
        }
        for (number, axis) in spatial.into_iter().enumerate() {
            *labels.get_mut(axis)? = Some(number.to_string());
        }
        text +=
            &format!("{before}[{}]", labels.into_iter().collect::<Option<Vec<_>>>()?.join(", "));
    }
    p.write(&text);
    Some(())
}

/// Each entry of a window, with the attribute that stores it.
const WINDOW_ENTRIES: [(&str, &str); 5] = [
    ("stride", "window_strides"),
    ("pad", "padding"),
    ("lhs_dilate", "lhs_dilation"),
    ("rhs_dilate", "rhs_dilation"),
    ("reverse", "window_reversal"),
];

fn parse_window<'a>(p: &mut Parser<'a>, op: &mut OpParts<'a>) -> Result<()> {
    while p.peek() != b'}' {
        let Some((key, name)) = WINDOW_ENTRIES.into_iter().find(|(key, _)| p.eat(key)) else {
            return Err(p.expected("stride, pad, lhs_dilate, rhs_dilate or reverse"));
        };
        p.expect("=")?;
        match key {
            "pad" => op.set(name, Pairs(p.list("[", "]", parse_pair)?)),
            "reverse" => {
                op.set(name, list(op.dialect(), Tensor::vector(p.list("[", "]", parse_flag)?)))
            }
            _ => op.set(name, list(op.dialect(), Tensor::vector(p.integers()?))),
        }
        if !p.eat(",") {
            break;
        }
    }
    Ok(())
}

/// A list as `dialect` stores it.
pub(super) fn list(dialect: &str, values: Tensor) -> Attribute {
    match dialect {
        "mhlo" => Attribute::Elements(values.into()),
        _ => Attribute::DenseArray(values.into()),
    }
}

fn parse_pair(p: &mut Parser) -> Result<(i64, i64)> {
    let start = p.mark();
    match p.integers()?[..] {
        [low, high] => Ok((low, high)),
        _ => Err(p.error_at(start, "the padding of an axis must be [low, high]")),
    }
}

fn parse_flag(p: &mut Parser) -> Result<bool> {
    Ok(p.eat("true") || (!p.eat("false") && p.integer::<i64>()? != 0))
}

fn print_window(p: &mut Printer, op: Op) -> Option<()> {
    let mut separator = "";
    for (key, name) in WINDOW_ENTRIES {
        let Some(value) = p.take(op, name) else { continue };
        p.display(format_args!("{separator}{key} = "));
        match key {
            "pad" => {
                p.list("[", value.to::<Pairs>()?.0, "]", |p, (low, high)| p.integers(&[low, high]))
            }
            "reverse" => p.list("[", value.to::<Vec<bool>>()?, "]", Printer::display),
            _ => p.integers(&value.to::<Vec<i64>>()?),
        }
        separator = ", ";
    }
    Some(())
}
