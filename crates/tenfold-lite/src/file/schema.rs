//! The tables of a `.tflite` file, but for the ops' options.

use tenfold_ir::{Attribute, AttributeValue, DType, List, Result, Type, TypeKind, error};

use crate::dialect::builtin::Builtin;

pub(crate) struct Field {
    pub slot: u16,
    pub name: &'static str,
    pub kind: Kind,
}

pub(crate) type Fields = &'static [Field];

/// How a field is stored, and which attribute it becomes.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Scalar(DType),
    /// A number that becomes the name at that place.
    Enum(DType, &'static [&'static str]),
    /// An element type.
    Element,
    /// The index of a subgraph, which an op holds as a symbol.
    Subgraph,
    Subgraphs,
    /// A dense array.
    Vector(DType),
    /// A string, or a vector of bytes.
    Bytes,
    /// The bytes of a tensor, as a dense array that is never copied.
    Data,
    Table(Fields),
    Tables(Fields),
    /// A table whose number is in the slot before, and becomes its entry [`CASE`].
    Union(fn(u8) -> Fields),
}

pub(super) const CASE: &str = "case";

impl Kind {
    /// What an option reads as if the file leaves it out and it has no default of its own.
    pub(super) fn zero(self) -> Option<Attribute> {
        match self {
            Kind::Scalar(DType::Bool) => false.into_attribute(),
            Kind::Scalar(DType::F32) => 0_f32.into_attribute(),
            Kind::Scalar(DType::I64) => 0_i64.into_attribute(),
            Kind::Scalar(_) | Kind::Subgraph => 0_i32.into_attribute(),
            Kind::Enum(_, names) => names.first().map(Attribute::string),
            Kind::Vector(_) | Kind::Subgraphs => List::<i32>::default().into_attribute(),
            Kind::Bytes => Some(Attribute::string("")),
            _ => None,
        }
    }
}

macro_rules! tables {
    ($($table:ident { $($slot:literal $name:literal: $kind:expr),* $(,)? })*) => {$(
        pub(super) const $table: Fields = &[$(Field { slot: $slot, name: $name, kind: $kind }),*];
    )*};
}

const FLAG: Kind = Kind::Scalar(DType::Bool);
const BYTE: Kind = Kind::Scalar(DType::I8);
const INT: Kind = Kind::Scalar(DType::I32);
const INDEX: Kind = Kind::Scalar(DType::U32);
const OFFSET: Kind = Kind::Scalar(DType::U64);
const INTS: Kind = Kind::Vector(DType::I32);
const FLOATS: Kind = Kind::Vector(DType::F32);

tables! {
    MODEL {
        0 "version": INDEX, 1 "operator_codes": Kind::Tables(OPERATOR_CODE),
        2 "subgraphs": Kind::Tables(SUBGRAPH), 3 "description": Kind::Bytes,
        4 "buffers": Kind::Tables(BUFFER), 5 "metadata_buffer": INTS,
        6 "metadata": Kind::Tables(METADATA), 7 "signature_defs": Kind::Tables(SIGNATURE),
        8 "external_buffer_groups": Kind::Tables(EXTERNAL_GROUP),
        9 "external_buffers": Kind::Tables(EXTERNAL_BUFFER),
    }
    OPERATOR_CODE {
        0 "deprecated_builtin_code": BYTE, 1 "custom_code": Kind::Bytes, 2 "version": INT,
        3 "builtin_code": INT,
    }
    SUBGRAPH {
        0 "tensors": Kind::Tables(TENSOR), 1 "inputs": INTS, 2 "outputs": INTS,
        3 "operators": Kind::Tables(OPERATOR), 4 "name": Kind::Bytes, 5 "debug_metadata_index": INT,
    }
    OPERATOR {
        0 "opcode_index": INDEX, 1 "inputs": INTS, 2 "outputs": INTS,
        4 "builtin_options": Kind::Union(|case| Builtin::fields_of(false, case)),
        5 "custom_options": Kind::Bytes, 6 "custom_options_format": BYTE,
        7 "mutating_variable_inputs": Kind::Vector(DType::Bool), 8 "intermediates": INTS,
        9 "large_custom_options_offset": OFFSET, 10 "large_custom_options_size": OFFSET,
        12 "builtin_options_2": Kind::Union(|case| Builtin::fields_of(true, case)),
        13 "debug_metadata_index": INT,
    }
    TENSOR {
        0 "shape": INTS, 1 "type": Kind::Element, 2 "buffer": INDEX, 3 "name": Kind::Bytes,
        4 "quantization": Kind::Table(QUANTIZATION), 5 "is_variable": FLAG,
        6 "sparsity": Kind::Table(SPARSITY), 7 "shape_signature": INTS, 8 "has_rank": FLAG,
        9 "variant_tensors": Kind::Tables(VARIANT), 10 "external_buffer": INDEX,
    }
    VARIANT { 0 "shape": INTS, 1 "type": Kind::Element, 2 "has_rank": FLAG }
    QUANTIZATION {
        0 "min": FLOATS, 1 "max": FLOATS, 2 "scale": FLOATS,
        3 "zero_point": Kind::Vector(DType::I64),
        5 "details": Kind::Union(|case| nth(&[CUSTOM_SCALES, BLOCK_SCALES, AXES_SCALES], case)),
        6 "quantized_dimension": INT,
    }
    CUSTOM_SCALES { 0 "custom": Kind::Bytes }
    BLOCK_SCALES { 0 "scales": INT, 1 "zero_points": INT, 2 "block_size": INT, 3 "block_shape": INTS }
    AXES_SCALES {
        0 "scales": INT, 1 "zero_points": INT, 2 "block_size": INT, 3 "quantized_dimensions": INTS,
    }
    SPARSITY {
        0 "traversal_order": INTS, 1 "block_map": INTS, 2 "dim_metadata": Kind::Tables(DIMENSION),
    }
    DIMENSION {
        0 "format": Kind::Enum(DType::I8, &["DENSE", "SPARSE_CSR"]), 1 "dense_size": INT,
        3 "segments": POSITIONS, 5 "indices": POSITIONS,
    }
    WIDE_POSITIONS { 0 "values": INTS }
    SHORT_POSITIONS { 0 "values": Kind::Vector(DType::U16) }
    BYTE_POSITIONS { 0 "values": Kind::Vector(DType::U8) }
    BUFFER { 0 "data": Kind::Data, 1 "offset": OFFSET, 2 "size": OFFSET }
    EXTERNAL_GROUP { 0 "name": Kind::Bytes }
    EXTERNAL_BUFFER {
        0 "id": INDEX, 1 "group": INDEX, 2 "offset": OFFSET, 3 "length": OFFSET,
        4 "packing": Kind::Bytes,
    }
    METADATA { 0 "name": Kind::Bytes, 1 "buffer": INDEX }
    SIGNATURE {
        0 "inputs": Kind::Tables(PORT), 1 "outputs": Kind::Tables(PORT),
        2 "signature_key": Kind::Bytes, 4 "subgraph_index": INDEX,
    }
    PORT { 0 "name": Kind::Bytes, 1 "tensor_index": INDEX }
}

const POSITIONS: Kind =
    Kind::Union(|case| nth(&[WIDE_POSITIONS, SHORT_POSITIONS, BYTE_POSITIONS], case));

fn nth(tables: &[Fields], case: u8) -> Fields {
    tables.get(usize::from(case).wrapping_sub(1)).copied().unwrap_or_default()
}

const RESOURCE: u8 = 13;
const VARIANT_HANDLE: u8 = 14;

#[rustfmt::skip]
const ELEMENTS: &[(u8, DType)] = &[
    (0, DType::F32), (1, DType::F16), (2, DType::I32), (3, DType::U8), (4, DType::I64),
    (5, DType::String), (6, DType::Bool), (7, DType::I16), (8, DType::C64), (9, DType::I8),
    (10, DType::F64), (11, DType::C128), (12, DType::U64), (15, DType::U32), (16, DType::U16),
    (17, DType::I4), (18, DType::BF16), (19, DType::I2), (20, DType::U4), (21, DType::F8E4M3FN),
    (22, DType::F8E5M2),
];

pub(super) fn element_type(code: u8) -> Result<Type> {
    let found = ELEMENTS.iter().find(|entry| entry.0 == code).map(|entry| entry.1.into());
    match code {
        RESOURCE => Ok(Type::new(TypeKind::Resource(vec![]))),
        VARIANT_HANDLE => Ok(Type::new(TypeKind::Variant(vec![]))),
        _ => found.ok_or_else(|| error!("the element type {code} is unknown")),
    }
}

pub(super) fn element_code(ty: &Type) -> Result<u8> {
    let found = ELEMENTS.iter().find(|entry| Some(entry.1) == ty.storage()).map(|entry| entry.0);
    match ty.element().kind() {
        TypeKind::Resource(_) => Ok(RESOURCE),
        TypeKind::Variant(_) => Ok(VARIANT_HANDLE),
        _ => {
            found.ok_or_else(|| error!("TensorFlow Lite has no elements of type {}", ty.element()))
        }
    }
}
