//! The numbers that stand for sections, types and attributes in a file.

use tenfold_ir::DType;

use super::Version;

pub const MAGIC: &[u8] = b"ML\xefR";
pub const PRODUCER_PREFIX: &str = "StableHLO_v";
/// How an unknown size is stored.
pub const UNKNOWN_SIZE: i64 = i64::MIN;

/// The container version that brought each feature.
pub mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const REGION_SECTIONS: u64 = 2;
    pub const USE_LIST_ORDERS: u64 = 3;
    pub const OPTIONAL_ARGUMENT_LOCATIONS: u64 = 4;
    pub const OP_NAME_COUNT: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const SEGMENT_ARRAYS: u64 = 6;
    pub const NEWEST: u64 = 6;
}

pub mod section {
    pub const STRINGS: u8 = 0;
    pub const DIALECTS: u8 = 1;
    pub const ENTRIES: u8 = 2;
    pub const ENTRY_SIZES: u8 = 3;
    pub const OPS: u8 = 4;
    pub const RESOURCES: u8 = 5;
    pub const RESOURCE_SIZES: u8 = 6;
    pub const PROPERTIES: u8 = 8;
    pub const COUNT: usize = 9;
}

/// The bits that say which parts an op has.
pub mod has {
    pub const ATTRIBUTES: u8 = 1;
    pub const RESULTS: u8 = 2;
    pub const OPERANDS: u8 = 4;
    pub const SUCCESSORS: u8 = 8;
    pub const REGIONS: u8 = 16;
    pub const USE_LIST_ORDERS: u8 = 32;
    pub const PROPERTIES: u8 = 64;
}

pub mod builtin_attribute {
    pub const ARRAY: u64 = 0;
    pub const DICT: u64 = 1;
    pub const STRING: u64 = 2;
    pub const TYPED_STRING: u64 = 3;
    pub const SYMBOL: u64 = 4;
    pub const NESTED_SYMBOL: u64 = 5;
    pub const TYPE: u64 = 6;
    pub const UNIT: u64 = 7;
    pub const INTEGER: u64 = 8;
    pub const FLOAT: u64 = 9;
    pub const CALL_SITE: u64 = 10;
    pub const FILE_POSITION: u64 = 11;
    pub const FUSED: u64 = 12;
    pub const FUSED_WITH_METADATA: u64 = 13;
    pub const NAMED_LOCATION: u64 = 14;
    pub const UNKNOWN_LOCATION: u64 = 15;
    pub const RESOURCE: u64 = 16;
    pub const DENSE_ARRAY: u64 = 17;
    pub const ELEMENTS: u64 = 18;
    pub const FILE_RANGE: u64 = 22;
}

pub mod builtin_type {
    use super::DType::{self, *};

    pub const INTEGER: u64 = 0;
    pub const INDEX: u64 = 1;
    pub const FUNCTION: u64 = 2;
    pub const COMPLEX: u64 = 9;
    pub const MEMREF: u64 = 10;
    pub const NONE: u64 = 12;
    pub const TENSOR: u64 = 13;
    pub const BOUNDED_TENSOR: u64 = 14;
    pub const TUPLE: u64 = 15;
    pub const UNRANKED_TENSOR: u64 = 18;
    pub const TF32: u64 = 21;
    pub const FLOATS: &[(u64, DType)] = &[
        (3, BF16),
        (4, F16),
        (5, F32),
        (6, F64),
        (22, F8E5M2),
        (23, F8E4M3),
        (24, F8E4M3FN),
        (25, F8E5M2FNUZ),
        (26, F8E4M3FNUZ),
        (27, F8E4M3B11FNUZ),
        (28, F8E3M4),
        (29, F4E2M1FN),
        (30, F6E2M3FN),
        (31, F6E3M2FN),
        (32, F8E8M0FNU),
    ];
}

pub mod vhlo_attribute {
    pub const ARRAY: u64 = 1;
    pub const BOOL: u64 = 2;
    pub const DICT: u64 = 6;
    pub const FLOAT: u64 = 8;
    pub const INTEGER: u64 = 9;
    pub const STRING: u64 = 14;
    pub const ELEMENTS: u64 = 15;
    pub const TYPE: u64 = 17;
    pub const BOUNDS: u64 = 18;
}

pub mod vhlo_type {
    pub const COMPLEX: u64 = 1;
    pub const FUNCTION: u64 = 8;
    pub const INDEX: u64 = 9;
    pub const TENSOR: u64 = 20;
    pub const BOUNDED_TENSOR: u64 = 21;
    pub const TOKEN: u64 = 22;
    pub const TUPLE: u64 = 23;
    pub const QUANTIZED: u64 = 24;
    pub const UNRANKED_TENSOR: u64 = 25;
    pub const WITNESS: u64 = 26;
    pub const QUANTIZED_PER_AXIS: u64 = 30;
    pub const NONE: u64 = 33;
    pub const TF32: u64 = 34;
    pub const BUFFER: u64 = 41;
    pub const FUTURE: u64 = 42;
}

/// Each element type's code in VHLO, and the version that brought it.
pub const VHLO_SCALARS: &[(u64, DType, Version)] = &[
    (0, DType::Bool, Version::OLDEST),
    (2, DType::BF16, Version::OLDEST),
    (3, DType::F16, Version::OLDEST),
    (4, DType::F32, Version::OLDEST),
    (5, DType::F64, Version::OLDEST),
    (6, DType::F8E4M3FN, Version::OLDEST),
    (7, DType::F8E5M2, Version::OLDEST),
    (10, DType::I4, Version::OLDEST),
    (11, DType::I8, Version::OLDEST),
    (12, DType::I16, Version::OLDEST),
    (13, DType::I32, Version::OLDEST),
    (14, DType::I64, Version::OLDEST),
    (15, DType::U4, Version::OLDEST),
    (16, DType::U8, Version::OLDEST),
    (17, DType::U16, Version::OLDEST),
    (18, DType::U32, Version::OLDEST),
    (19, DType::U64, Version::OLDEST),
    (27, DType::F8E4M3FNUZ, Version::new(0, 10)),
    (28, DType::F8E5M2FNUZ, Version::new(0, 10)),
    (29, DType::F8E4M3B11FNUZ, Version::new(0, 11)),
    (31, DType::I2, Version::new(1, 2)),
    (32, DType::U2, Version::new(1, 2)),
    (35, DType::F8E4M3, Version::new(1, 7)),
    (36, DType::F8E3M4, Version::new(1, 7)),
    (37, DType::F4E2M1FN, Version::new(1, 8)),
    (38, DType::F6E2M3FN, Version::new(1, 8)),
    (39, DType::F6E3M2FN, Version::new(1, 8)),
    (40, DType::F8E8M0FNU, Version::new(1, 8)),
];

/// How one field of a record is stored.
#[derive(Clone, Copy)]
pub enum Field {
    Int,
    Ints,
    Float,
    Bool,
    Type,
    Attribute,
    /// A list, which VHLO stores as an attribute of its own.
    Attributes,
    Optional,
}

#[derive(Clone, Copy)]
pub enum Layout {
    /// The cases, in the order of their numbers.
    Enum(&'static [&'static str]),
    Record(&'static [(&'static str, Field)]),
}

/// An attribute of the StableHLO or CHLO dialect.
pub struct DialectAttribute {
    pub kind: &'static str,
    /// Its code in its own dialect.
    pub plain: Option<u64>,
    /// Its code in VHLO, unless ops store it as several attributes there.
    pub vhlo: Option<u64>,
    pub since: Version,
    pub layout: Layout,
}

impl DialectAttribute {
    const fn new(kind: &'static str, plain: u64, layout: Layout) -> DialectAttribute {
        DialectAttribute { kind, plain: Some(plain), vhlo: None, since: Version::OLDEST, layout }
    }

    const fn vhlo(self, code: u64) -> DialectAttribute {
        DialectAttribute { vhlo: Some(code), ..self }
    }

    const fn since(self, major: u32, minor: u32) -> DialectAttribute {
        DialectAttribute { since: Version::new(major, minor), ..self }
    }
}

const fn cases(kind: &'static str, plain: u64, names: &'static [&str]) -> DialectAttribute {
    DialectAttribute::new(kind, plain, Layout::Enum(names))
}

const fn record(
    kind: &'static str,
    plain: u64,
    fields: &'static [(&str, Field)],
) -> DialectAttribute {
    DialectAttribute::new(kind, plain, Layout::Record(fields))
}

const DIRECTIONS: &[&str] = &["EQ", "NE", "GE", "GT", "LE", "LT"];
const COMPARISONS: &[&str] = &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"];
/// VHLO has an enum where StableHLO has an integer.
pub const API_VERSION: &str = "vhlo.api_version";
pub const API_VERSIONS: &[&str] = &["0", "1", "2", "3", "4"];
pub const BOUNDS: &str = "stablehlo.bounds";

#[rustfmt::skip]
pub static DIALECT_ATTRIBUTES: &[DialectAttribute] = {
    use Field::*;
    &[
        cases("chlo.comparison_direction", 0, DIRECTIONS),
        cases("chlo.comparison_type", 1, COMPARISONS),
        cases("stablehlo.comparison_direction", 2, DIRECTIONS).vhlo(3),
        cases("stablehlo.comparison_type", 3, COMPARISONS).vhlo(4),
        cases("stablehlo.fft_type", 6, &["FFT", "IFFT", "RFFT", "IRFFT"]).vhlo(7),
        cases("stablehlo.precision", 8, &["DEFAULT", "HIGH", "HIGHEST"]).vhlo(11),
        cases("stablehlo.rng_algorithm", 9, &["DEFAULT", "THREE_FRY", "PHILOX"]).vhlo(12),
        cases("stablehlo.rng_distribution", 10, &["", "UNIFORM", "NORMAL"]).vhlo(13),
        cases("stablehlo.transpose", 12, &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]).vhlo(16),
        cases("stablehlo.result_accuracy_mode", 16, &["DEFAULT", "HIGHEST", "TOLERANCE"]).vhlo(19).since(1, 9),
        DialectAttribute { plain: None, ..cases(API_VERSION, 0, API_VERSIONS).vhlo(5) },
        record("stablehlo.channel_handle", 1, &[("handle", Int), ("type", Int)]),
        record("stablehlo.conv", 4, &[
            ("input_batch_dimension", Int), ("input_feature_dimension", Int), ("input_spatial_dimensions", Ints),
            ("kernel_input_feature_dimension", Int), ("kernel_output_feature_dimension", Int),
            ("kernel_spatial_dimensions", Ints),
            ("output_batch_dimension", Int), ("output_feature_dimension", Int), ("output_spatial_dimensions", Ints),
        ]),
        record("stablehlo.dot", 5, &[
            ("lhs_batching_dimensions", Ints), ("rhs_batching_dimensions", Ints),
            ("lhs_contracting_dimensions", Ints), ("rhs_contracting_dimensions", Ints),
        ]),
        record("stablehlo.gather", 7, &[
            ("offset_dims", Ints), ("collapsed_slice_dims", Ints), ("operand_batching_dims", Ints),
            ("start_indices_batching_dims", Ints), ("start_index_map", Ints), ("index_vector_dim", Int),
        ]),
        record("stablehlo.scatter", 11, &[
            ("update_window_dims", Ints), ("inserted_window_dims", Ints), ("input_batching_dims", Ints),
            ("scatter_indices_batching_dims", Ints), ("scatter_dims_to_operand_dims", Ints), ("index_vector_dim", Int),
        ]),
        record(BOUNDS, 13, &[("bounds", Ints)]).vhlo(vhlo_attribute::BOUNDS),
        record("stablehlo.output_operand_alias", 14, &[
            ("output_tuple_indices", Ints), ("operand_index", Int), ("operand_tuple_indices", Ints),
        ]).vhlo(10),
        record("stablehlo.dot_algorithm", 15, &[
            ("lhs_precision_type", Type), ("rhs_precision_type", Type), ("accumulation_type", Type),
            ("lhs_component_count", Int), ("rhs_component_count", Int), ("num_primitive_operations", Int),
            ("allow_imprecise_accumulation", Bool),
        ]),
        record("stablehlo.result_accuracy", 17, &[
            ("atol", Float), ("rtol", Float), ("ulps", Int), ("mode", Attribute),
        ]).vhlo(20).since(1, 9),
        record("stablehlo.replica_group_mesh_axes", 18, &[("mesh", Attribute), ("axes", Attributes)]).vhlo(23).since(1, 16),
        record("stablehlo.sub_axis_info", 19, &[("pre_size", Int), ("size", Int)]).vhlo(21).since(1, 16),
        record("stablehlo.axis_ref", 20, &[("name", Attribute), ("sub_axis_info", Optional)]).vhlo(22).since(1, 16),
        record("stablehlo.mesh_axis", 21, &[("name", Attribute), ("size", Int)]).vhlo(24).since(1, 16),
        record("stablehlo.mesh", 22, &[("axes", Attribute), ("device_ids", Optional)]).vhlo(25).since(1, 16),
    ]
};
