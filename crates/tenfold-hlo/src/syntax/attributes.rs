//! The dialects' attributes, with their fields in the order that MLIR's parser insists on.

use tenfold_ir::text::AttributeForm::{self, BracketedEnum, Custom, Enum, Struct};
use tenfold_ir::text::{Parser, Printer};
use tenfold_ir::{Attribute, AttributeValue, Attributes, DType, Name, OpDef, Result};

use super::convolution;

type Forms = &'static [(&'static str, AttributeForm)];

/// StableHLO's attributes, and these, which MHLO spells differently or has alone.
macro_rules! shared_and {
    ($($extra:expr),*) => {
        &[
            ("comparison_direction", Enum),
            ("comparison_type", Enum),
            ("fft_type", Enum),
            ("precision", Enum),
            ("transpose", Enum),
            ("result_accuracy_mode", BracketedEnum),
            ("result_accuracy", Struct(&["atol", "rtol", "ulps", "mode"])),
            ("channel_handle", Custom(parse_fields, print_channel)),
            ("conv", convolution::DIMENSIONS),
            ("dot", Struct(DOT)),
            ("dot_algorithm", Struct(DOT_ALGORITHM)),
            ("gather", Struct(GATHER)),
            ("scatter", Struct(SCATTER)),
            ("output_operand_alias", Custom(parse_fields, print_alias)),
            $($extra),*
        ]
    };
}

pub(super) const STABLEHLO: Forms =
    shared_and![("rng_algorithm", Enum), ("rng_distribution", Enum)];
pub(super) const MHLO: Forms =
    shared_and![("rng_algorithm", BracketedEnum), ("rng_distribution", BracketedEnum)];
pub(super) const CHLO: Forms = &[
    ("comparison_direction", Enum),
    ("comparison_type", Enum),
    ("precision", Enum),
    ("ragged_dot", Struct(RAGGED_DOT)),
];

pub(super) const DOT: &[&str] = RAGGED_DOT.split_at(4).0;
const RAGGED_DOT: &[&str] = &[
    "lhs_batching_dimensions",
    "rhs_batching_dimensions",
    "lhs_contracting_dimensions",
    "rhs_contracting_dimensions",
    "lhs_ragged_dimensions",
    "rhs_group_dimensions",
];
const DOT_ALGORITHM: &[&str] = &[
    "lhs_precision_type",
    "rhs_precision_type",
    "accumulation_type",
    "lhs_component_count",
    "rhs_component_count",
    "num_primitive_operations",
    "allow_imprecise_accumulation",
];
const GATHER: &[&str] = &[
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
    "index_vector_dim",
];
const SCATTER: &[&str] = &[
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
    "index_vector_dim",
];

fn parse_fields(p: &mut Parser) -> Result<Attributes> {
    p.fields()
}

/// Writes `fields`, with the `defaults` for those that are left out: MLIR needs them all.
fn print_all(
    p: &mut Printer,
    fields: &Attributes,
    defaults: Attributes,
    order: &[&str],
) -> Option<()> {
    let all = fields.iter().chain(defaults.iter());
    p.fields(&all.map(|(name, value)| (name.clone(), value.clone())).collect(), order);
    Some(())
}

fn print_channel(p: &mut Printer, fields: &Attributes) -> Option<()> {
    print_all(p, fields, Attributes::new().with("handle", 0_i64).with("type", 0_i64), &[])
}

fn print_alias(p: &mut Printer, fields: &Attributes) -> Option<()> {
    let order @ [outputs, operand, parts] =
        ["output_tuple_indices", "operand_index", "operand_tuple_indices"];
    let none = Vec::<i64>::new;
    let defaults = Attributes::new().with(outputs, none()).with(operand, 0_i64).with(parts, none());
    print_all(p, fields, defaults, &order)
}

/// Turns the lists that MHLO and StableHLO before 1.0 write as tensors into arrays.
pub(crate) fn modernize(op: &OpDef, attributes: &mut Attributes) {
    let as_array = |(name, value): (&Name, &Attribute)| {
        let Attribute::Elements(elements) = value else { return None };
        let is_list =
            elements.ty().shape().rank()? <= 1 && name != "value" && op.attribute(name).is_some();
        match elements.ty().dtype().filter(|_| is_list)? {
            DType::Bool => Some((name.clone(), value.to::<Vec<bool>>()?.into_attribute())),
            _ => Some((name.clone(), value.to::<Vec<i64>>()?.into_attribute())),
        }
    };
    for (name, array) in attributes.iter().filter_map(as_array).collect::<Vec<_>>() {
        attributes.set(name, array);
    }
}
