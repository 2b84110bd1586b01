//! The custom forms of this crate's dialects. An op that is not listed has the generic form only.

mod attributes;
mod convolution;
mod irregular;
mod regions;
mod sharding;

use tenfold_ir::DType;
use tenfold_ir::text::Piece::*;
use tenfold_ir::text::{Form, OpForms, Piece, Syntax};

pub(crate) use attributes::modernize;
pub(crate) use sharding::SDY;

pub(crate) use irregular::CONSTANT;
use irregular::*;

const INT: Form = Form::Int(DType::I64);
const PRECISION: Piece =
    Optional(&[Text(", precision ="), Value("precision_config", Form::Cases("precision"))]);

pub(crate) const STABLEHLO: Syntax = Syntax {
    ops: &[SHARED_WITH_MHLO, STABLEHLO_ONLY],
    attributes: attributes::STABLEHLO,
    has_properties: true,
    modernize,
};

pub(crate) const MHLO: Syntax =
    Syntax { ops: &[SHARED_WITH_MHLO, MHLO_ONLY], attributes: attributes::MHLO, ..Syntax::GENERIC };

#[rustfmt::skip]
const SHARED_WITH_MHLO: OpForms = &[
    (
        "abs cbrt ceil convert cosine count_leading_zeros exponential exponential_minus_one floor
         imag log log_plus_one logistic negate not popcnt real round_nearest_afz round_nearest_even
         rsqrt sign sine sqrt tan tanh uniform_dequantize uniform_quantize
         add and atan2 divide maximum minimum multiply or power remainder shift_left
         shift_right_arithmetic shift_right_logical subtract xor
         after_all clamp create_token partition_id replica_id",
        &[Operands, Dictionary, SameType],
    ),
    (
        "bitcast_convert dynamic_pad dynamic_reshape dynamic_update_slice is_finite
         real_dynamic_slice reshape",
        &[Operands, Dictionary, FunctionType],
    ),
    ("compare", &[
        Value("comparison_direction", Form::Case("comparison_direction")), Text(","), Operands,
        Optional(&[Text(","), Value("compare_type", Form::Case("comparison_type"))]),
        Dictionary, FunctionType,
    ]),
    ("complex", &[Operands, Dictionary, COMPLEX_TYPE]),
    ("composite", &[Value("name", Form::String), Operands, Dictionary, FunctionType]),
    ("constant", CONSTANT),
    ("convolution", &[
        Text("("), Operands, Text(") dim_numbers ="), convolution::LAYOUTS,
        Text(", window = {"), convolution::WINDOW, Text("}"), Dictionary, FunctionType,
    ]),
    ("custom_call", &[CALL_TARGET, Text("("), Operands, Text(")"), Dictionary, FunctionType]),
    ("get_tuple_element", &[
        Operand, Text("["), Value("index", Form::Int(DType::I32)), Text("]"), Dictionary, FunctionType,
    ]),
    ("optimization_barrier", &[Dictionary, Operands, PairedTypes]),
    ("reduce", &[regions::REDUCE]),
    ("reduce_precision", &[Operand, Text(", format ="), FLOAT_FORMAT, Dictionary, SameType]),
    ("return", &[Operands, Dictionary, OperandTypes]),
    ("select", &[Operands, Dictionary, SELECT_TYPES]),
    ("trace", &[Operand, Text(","), Value("tag", Form::String), Dictionary, OperandTypes]),
    ("tuple", &[Operands, Dictionary, TUPLE_TYPE]),
    ("while", &[regions::WHILE]),
];

#[rustfmt::skip]
const STABLEHLO_ONLY: OpForms = &[
    ("broadcast", &[Operand, Text(", sizes ="), Value("broadcast_sizes", Form::Ints), Dictionary, FunctionType]),
    ("broadcast_in_dim dynamic_broadcast_in_dim", &[
        Operands, Text(", dims ="), Value("broadcast_dimensions", Form::Ints), Dictionary, FunctionType,
    ]),
    ("cholesky", &[Operand, Optional(&[Text(", lower ="), Value("lower", Form::Any)]), Dictionary, SameType]),
    ("concatenate get_dimension_size set_dimension_size", &[
        Operands, Text(", dim ="), Value("dimension", INT), Dictionary, FunctionType,
    ]),
    ("dot", &[Operands, PRECISION, Dictionary, FunctionType]),
    ("dot_general", &[
        Operands, Text(","), DOT_DIMENSIONS, PRECISION,
        Optional(&[Text(", algorithm = "), Value("algorithm", Form::Stripped("dot_algorithm"))]),
        Dictionary, FunctionType,
    ]),
    ("dynamic_iota", &[Operand, Text(", dim ="), Value("iota_dimension", INT), Dictionary, FunctionType]),
    ("dynamic_slice", &[Operands, Text(", sizes ="), Value("slice_sizes", Form::Ints), Dictionary, FunctionType]),
    ("einsum unary_einsum", &[
        Operands, Text(", config ="), Value("einsum_config", Form::String), Dictionary, FunctionType,
    ]),
    ("fft", &[
        Operand, Text(", type ="), Value("fft_type", Form::Case("fft_type")),
        Text(", length ="), Value("fft_length", Form::Ints), Dictionary, FunctionType,
    ]),
    ("iota", &[Text(" dim ="), Value("iota_dimension", INT), Dictionary, SameType]),
    ("pad", &[
        Operands, Text(", low ="), Value("edge_padding_low", Form::Ints),
        Text(", high ="), Value("edge_padding_high", Form::Ints),
        Text(", interior ="), Value("interior_padding", Form::Ints), Dictionary, FunctionType,
    ]),
    ("reverse", &[Operand, Text(", dims ="), Value("dimensions", Form::Ints), Dictionary, SameType]),
    ("rng", &[
        Operands, Text(", distribution ="), Value("rng_distribution", Form::Case("rng_distribution")),
        Dictionary, FunctionType,
    ]),
    ("rng_bit_generator", &[
        Operand, Text(", algorithm ="), Value("rng_algorithm", Form::Case("rng_algorithm")),
        Dictionary, FunctionType,
    ]),
    ("slice", &[Operand, SLICE_RANGES, Dictionary, FunctionType]),
    ("transpose", &[Operand, Text(", dims ="), Value("permutation", Form::Ints), Dictionary, FunctionType]),
];

#[rustfmt::skip]
const MHLO_ONLY: OpForms = &[
    ("acos acosh asin asinh atanh copy cosh erf mulhi sinh", &[Operands, Dictionary, SameType]),
    ("add_dependency bitcast", &[Operands, Dictionary, FunctionType]),
    ("minimum_broadcast_shapes", &[Operands, Dictionary, Conversion("->")]),
    ("topk", &[
        Text("("), Operand, Text(", k ="), Value("k", INT),
        Optional(&[Text(", largest ="), Value("largest", Form::Any)]), Text(")"),
        Dictionary, Conversion("->"),
    ]),
];

#[rustfmt::skip]
pub(crate) const CHLO: Syntax = Syntax {
    ops: &[&[
        (
            "_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf
             erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma mulhi next_after polygamma sinh square
             tan zeta",
            &[Operands, Dictionary, Conversion("->")],
        ),
        (
            "broadcast_add broadcast_and broadcast_atan2 broadcast_compare broadcast_complex
             broadcast_divide broadcast_maximum broadcast_minimum broadcast_multiply
             broadcast_next_after broadcast_or broadcast_polygamma broadcast_power
             broadcast_remainder broadcast_select broadcast_shift_left
             broadcast_shift_right_arithmetic broadcast_shift_right_logical broadcast_subtract
             broadcast_xor broadcast_zeta",
            &[Operands, Dictionary, FunctionType],
        ),
        ("constant", CONSTANT),
        ("scan", &[regions::SCAN]),
        ("top_k", &[Text("("), Operand, Text(", k ="), Value("k", INT), Text(")"), Dictionary, Conversion("->")]),
    ]],
    attributes: attributes::CHLO,
    has_properties: true,
    modernize,
};

const TOLERANCE: Piece = Optional(&[Text(", tolerance ="), Value("tolerance", Form::Float)]);

#[rustfmt::skip]
pub(crate) const CHECK: Syntax = Syntax {
    ops: &[&[
        ("expect_eq expect_almost_eq", &[Operands, TOLERANCE, Dictionary, ONE_OPERAND_TYPE]),
        ("expect_eq_const expect_almost_eq_const", &[Operand, Text(","), EXPECTED_VALUE, TOLERANCE, Dictionary]),
        ("expect_close", &[
            Operands,
            Optional(&[Text(", max_ulp_difference ="), Value("max_ulp_difference", Form::Int(DType::U64))]),
            Optional(&[Text(", min_ulp_difference ="), Value("min_ulp_difference", Form::Int(DType::U64))]),
            Dictionary, OperandTypes,
        ]),
        ("expect_serialized_eq", &[
            Operand, Text(", filepath ="), Value("filepath", Form::String),
            Text(", probe_id ="), Value("probe_id", Form::String),
            Optional(&[Text(", iter ="), Value("iteration", Form::Int(DType::U32))]),
            Dictionary, OperandTypes,
        ]),
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};

#[rustfmt::skip]
pub(crate) const INTERPRETER: Syntax = Syntax {
    ops: &[&[
        ("print", &[Operand, Dictionary, OperandTypes]),
        ("probe", &[Operand, Text(", probe_id ="), Value("probe_id", Form::String), Dictionary, SameType]),
    ]],
    has_properties: true,
    ..Syntax::GENERIC
};
