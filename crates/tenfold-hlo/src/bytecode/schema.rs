//! How each op's attributes are stored, in every version of VHLO and in plain bytecode.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Version;

/// How VHLO spells an attribute's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Same,
    /// A dense array, stored as a tensor.
    Array,
    /// A symbol or a list of them, stored as strings.
    Symbols,
    /// A unit attribute, stored as a boolean.
    Flag,
    /// An integer of any width that StableHLO keeps in 32 bits.
    Narrow,
    /// An integer, stored as an enum.
    Api,
}

/// What VHLO stores when a StableHLO op leaves an attribute out.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    Required,
    Int(i64),
    False,
    EmptyText,
    EmptyList,
    EmptyDict,
    EmptyArray,
    /// One entry for each axis of the window.
    Ones,
    NoPadding,
    NoReversal,
    DefaultPrecisions,
    DefaultComparison,
    DefaultAccuracy,
    NoneType,
}

/// A structured attribute of a StableHLO op, which VHLO stores field by field.
#[derive(Clone, Copy, PartialEq)]
pub struct Group {
    pub name: &'static str,
    pub kind: &'static str,
    pub optional: bool,
}

/// One attribute of a VHLO op.
#[derive(Clone, Copy)]
pub struct Slot {
    pub name: &'static str,
    pub form: Form,
    pub absent: Absent,
    /// The structured attribute that it is part of, and the field's name there.
    pub part_of: Option<(Group, &'static str)>,
    /// The first and last revision of the op that have it.
    pub revisions: (usize, usize),
}

impl Slot {
    const fn or(self, absent: Absent) -> Slot {
        Slot { absent, ..self }
    }

    const fn of(self, group: Group) -> Slot {
        self.field_of(group, self.name)
    }

    const fn field_of(self, group: Group, field: &'static str) -> Slot {
        Slot { part_of: Some((group, field)), ..self }
    }

    const fn v1(self) -> Slot {
        Slot { revisions: (1, 1), ..self }
    }

    const fn v2(self) -> Slot {
        Slot { revisions: (2, usize::MAX), ..self }
    }

    pub fn is_in(&self, revision: usize) -> bool {
        (self.revisions.0..=self.revisions.1).contains(&revision)
    }
}

const fn slot(name: &'static str, form: Form) -> Slot {
    Slot { name, form, absent: Absent::Required, part_of: None, revisions: (1, usize::MAX) }
}

const fn plain(name: &'static str) -> Slot {
    slot(name, Form::Same)
}

const fn array(name: &'static str) -> Slot {
    slot(name, Form::Array)
}

const fn axes(name: &'static str, group: Group) -> Slot {
    array(name).or(Absent::EmptyArray).of(group)
}

const fn axis(name: &'static str, group: Group) -> Slot {
    plain(name).or(Absent::Int(0)).of(group)
}

const fn group(name: &'static str, kind: &'static str) -> Group {
    Group { name, kind, optional: false }
}

/// An op of VHLO, in all its revisions.
pub struct OpSchema {
    /// The name without its dialect and its `_v1`.
    pub name: &'static str,
    /// The version of StableHLO that brought each revision.
    pub revisions: &'static [Version],
    /// Sorted by name, which is the order in which they are stored.
    pub slots: Vec<Slot>,
}

pub fn find(name: &str) -> Option<&'static OpSchema> {
    static OPS: LazyLock<FxHashMap<&str, OpSchema>> = LazyLock::new(|| {
        let rows = TABLE.iter().flat_map(|&(names, revisions, parts)| {
            names.split_whitespace().map(move |name| {
                let mut slots = parts.concat();
                slots.sort_by_key(|slot| slot.name);
                (name, OpSchema { name, revisions, slots })
            })
        });
        rows.collect()
    });
    OPS.get(name)
}

/// The properties of an op in plain bytecode, in their stored order, and whether each is optional.
/// `count` tells apart the layouts that the `func` dialect has had.
pub fn plain_properties(name: &str, count: usize) -> Option<Vec<(&'static str, bool)>> {
    let listed = match name {
        "builtin.module" => "sym_name? sym_visibility?",
        "func.func" if count == 5 => "arg_attrs? function_type res_attrs? sym_name sym_visibility?",
        "func.func" => "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility?",
        "func.call" if count == 1 => "callee",
        "func.call" if count == 2 => "callee no_inline?",
        "func.call" => "arg_attrs? callee no_inline? res_attrs?",
        "arith.constant" | "chlo.constant" | "chlo.constant_like" | "sdy.constant" => "value",
        "chlo.broadcast_compare" => "broadcast_dimensions? compare_type? comparison_direction",
        _ if name.starts_with("chlo.broadcast_") => "broadcast_dimensions?",
        "chlo.ragged_dot" => "precision_config? ragged_dot_dimension_numbers",
        "chlo.scan" => "dimension is_associative? is_reverse? scan_dim_size?",
        "chlo.top_k" => "k",
        "sdy.all_gather" => "gathering_axes out_sharding",
        "sdy.all_reduce" => "out_sharding reduction_axes",
        "sdy.all_slice" => "out_sharding slicing_axes",
        "sdy.all_to_all" => "out_sharding params",
        "sdy.collective_permute" => "out_sharding",
        "sdy.data_flow_edge" => "sharding?",
        "sdy.manual_computation" => "in_shardings manual_axes out_shardings",
        "sdy.mesh" => "mesh sym_name",
        "sdy.named_computation" => "in_shardings? name out_shardings?",
        "sdy.propagation_barrier" => "allowed_direction",
        "sdy.reduce_scatter" => "out_sharding reduce_scatter_axes",
        "sdy.replicated_to_unreduced" | "sdy.sharded_to_unreduced" => "axes out_sharding",
        "sdy.reshard" | "sdy.sharding_constraint" => "sharding",
        "sdy.sharding_group" => "group_id",
        _ => return Some(find(name.strip_prefix("stablehlo.")?)?.plain_properties()),
    };
    let property = |word: &'static str| (word.trim_end_matches('?'), word.ends_with('?'));
    Some(listed.split(' ').map(property).collect())
}

impl OpSchema {
    fn plain_properties(&self) -> Vec<(&'static str, bool)> {
        let newest = self.slots.iter().filter(|slot| slot.is_in(self.revisions.len()));
        let property = |slot: &Slot| match slot.part_of {
            Some((group, _)) => (group.name, group.optional),
            None => (slot.name, slot.absent != Absent::Required),
        };
        let mut properties: Vec<_> = newest.map(property).collect();
        properties.sort();
        properties.dedup();
        properties
    }
}

const ORIGINAL: Version = Version::OLDEST;
const ALWAYS: &[Version] = &[ORIGINAL];

const CHANNEL: Group = group("channel_handle", "stablehlo.channel_handle");
const CONV: Group = group("dimension_numbers", "stablehlo.conv");
const DOT: Group = group("dot_dimension_numbers", "stablehlo.dot");
const GATHER: Group = group("dimension_numbers", "stablehlo.gather");
const SCATTER: Group = group("scatter_dimension_numbers", "stablehlo.scatter");
const ALGORITHM: Group = Group { optional: true, ..group("algorithm", "stablehlo.dot_algorithm") };

const CHANNEL_ID: Slot =
    plain("channel_id").or(Absent::Int(0)).field_of(Group { optional: true, ..CHANNEL }, "handle");
const COLLECTIVE: &[Slot] = &[CHANNEL_ID, plain("replica_groups")];
const GLOBAL_IDS: Slot = slot("use_global_device_ids", Form::Flag).or(Absent::False);
const ACCURACY: &[Slot] = &[plain("result_accuracy").or(Absent::DefaultAccuracy).v2()];
const PRECISIONS: Slot = plain("precision_config").or(Absent::DefaultPrecisions);
const PADDING: Slot = plain("padding").or(Absent::NoPadding);
const STRIDES: Slot = array("window_strides").or(Absent::Ones);
const SORTED: Slot = plain("indices_are_sorted").or(Absent::False);

const fn algorithm(name: &'static str) -> Slot {
    plain(name).or(Absent::NoneType).of(ALGORITHM).v2()
}

#[rustfmt::skip]
const CONVOLUTION: &[Slot] = &[
    axis("input_batch_dimension", CONV), axis("input_feature_dimension", CONV),
    axis("kernel_input_feature_dimension", CONV), axis("kernel_output_feature_dimension", CONV),
    axis("output_batch_dimension", CONV), axis("output_feature_dimension", CONV),
    axes("input_spatial_dimensions", CONV), axes("kernel_spatial_dimensions", CONV),
    axes("output_spatial_dimensions", CONV),
    plain("batch_group_count"), plain("feature_group_count"), PRECISIONS, STRIDES,
    array("lhs_dilation").or(Absent::Ones), array("rhs_dilation").or(Absent::Ones),
    array("window_reversal").or(Absent::NoReversal),
];

#[rustfmt::skip]
const GATHERING: &[Slot] = &[
    axes("offset_dims", GATHER), axes("collapsed_slice_dims", GATHER), axes("start_index_map", GATHER),
    axes("operand_batching_dims", GATHER).v2(), axes("start_indices_batching_dims", GATHER).v2(),
    axis("index_vector_dim", GATHER), SORTED,
];

type Row = (&'static str, &'static [Version], &'static [&'static [Slot]]);

#[rustfmt::skip]
static TABLE: &[Row] = {
    use Absent::*;
    const fn v(major: u32, minor: u32) -> Version { Version::new(major, minor) }
    &[
        ("abs add after_all and atan2 bitcast_convert case ceil clamp complex convert
          count_leading_zeros create_token divide dynamic_pad dynamic_reshape dynamic_update_slice
          floor if imag is_finite maximum minimum multiply negate not optimization_barrier or
          partition_id popcnt power real real_dynamic_slice remainder replica_id reshape return
          round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic
          shift_right_logical sign subtract tuple uniform_dequantize uniform_quantize while xor", ALWAYS, &[]),
        ("async_done async_start", &[v(1, 15)], &[]),
        ("cbrt cosine exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tanh",
            &[ORIGINAL, v(1, 10)], &[ACCURACY]),
        ("exponential", &[ORIGINAL, v(1, 9)], &[ACCURACY]),
        ("tan", &[v(1, 4), v(1, 10)], &[ACCURACY]),
        ("all_gather", &[ORIGINAL, v(1, 5)], &[COLLECTIVE, &[plain("all_gather_dim"), GLOBAL_IDS]]),
        ("all_reduce", &[ORIGINAL, v(1, 5)], &[COLLECTIVE, &[GLOBAL_IDS]]),
        ("all_to_all", &[ORIGINAL, v(1, 5)],
            &[COLLECTIVE, &[plain("concat_dimension"), plain("split_count"), plain("split_dimension")]]),
        ("batch_norm_grad batch_norm_inference batch_norm_training", ALWAYS,
            &[&[plain("epsilon"), plain("feature_index")]]),
        ("broadcast", ALWAYS, &[&[array("broadcast_sizes")]]),
        ("broadcast_in_dim", ALWAYS, &[&[array("broadcast_dimensions")]]),
        ("call", ALWAYS, &[&[slot("callee", Form::Symbols)]]),
        ("cholesky", ALWAYS, &[&[plain("lower").or(False)]]),
        ("collective_broadcast", &[v(0, 16)], &[COLLECTIVE]),
        ("collective_permute", ALWAYS, &[&[CHANNEL_ID, plain("source_target_pairs")]]),
        ("compare", ALWAYS, &[&[plain("compare_type").or(DefaultComparison), plain("comparison_direction")]]),
        ("composite", &[v(0, 19), v(1, 14)], &[&[
            plain("composite_attributes").or(EmptyDict), slot("decomposition", Form::Symbols), plain("name"),
            slot("version", Form::Narrow).or(Int(0)),
        ]]),
        ("concatenate get_dimension_size set_dimension_size", ALWAYS, &[&[plain("dimension")]]),
        ("constant", ALWAYS, &[&[plain("value")]]),
        ("convolution", ALWAYS, &[CONVOLUTION, &[PADDING]]),
        ("cross-replica-sum", ALWAYS, &[&[plain("replica_groups")]]),
        ("custom_call", ALWAYS, &[&[
            slot("api_version", Form::Api).or(Int(1)), plain("backend_config").or(EmptyText),
            plain("call_target_name"), slot("called_computations", Form::Symbols).or(EmptyList),
            plain("has_side_effect").or(False), plain("operand_layouts").or(EmptyList),
            plain("output_operand_aliases").or(EmptyList), plain("result_layouts").or(EmptyList),
        ]]),
        ("dot", ALWAYS, &[&[PRECISIONS]]),
        ("dot_general", &[ORIGINAL, v(1, 6)], &[&[
            axes("lhs_batching_dimensions", DOT), axes("lhs_contracting_dimensions", DOT),
            axes("rhs_batching_dimensions", DOT), axes("rhs_contracting_dimensions", DOT), PRECISIONS,
            algorithm("lhs_precision_type"), algorithm("rhs_precision_type"), algorithm("accumulation_type"),
            algorithm("lhs_component_count"), algorithm("rhs_component_count"),
            algorithm("num_primitive_operations"), algorithm("allow_imprecise_accumulation"),
        ]]),
        ("dynamic_broadcast_in_dim", ALWAYS, &[&[
            array("broadcast_dimensions"), array("known_expanding_dimensions").or(EmptyArray),
            array("known_nonexpanding_dimensions").or(EmptyArray),
        ]]),
        ("dynamic_conv", &[ORIGINAL, v(0, 20)], &[CONVOLUTION, &[PADDING.v1()]]),
        ("dynamic_gather", &[ORIGINAL, v(1, 1)], &[GATHERING]),
        ("dynamic_iota iota", ALWAYS, &[&[plain("iota_dimension")]]),
        ("dynamic_slice", ALWAYS, &[&[array("slice_sizes")]]),
        ("einsum unary_einsum", ALWAYS, &[&[plain("einsum_config")]]),
        ("fft", ALWAYS, &[&[array("fft_length"), plain("fft_type")]]),
        ("func", ALWAYS, &[&[
            plain("arg_attrs").or(EmptyList), plain("function_type"), plain("res_attrs").or(EmptyList),
            plain("sym_name"), plain("sym_visibility").or(EmptyText),
        ]]),
        ("gather", &[ORIGINAL, v(1, 1)], &[GATHERING, &[array("slice_sizes")]]),
        ("get_tuple_element", ALWAYS, &[&[slot("index", Form::Narrow)]]),
        ("infeed", ALWAYS, &[&[plain("infeed_config").or(EmptyText), plain("layout").or(EmptyList)]]),
        ("map reduce reverse", ALWAYS, &[&[array("dimensions")]]),
        ("outfeed", ALWAYS, &[&[plain("outfeed_config").or(EmptyText)]]),
        ("pad", ALWAYS, &[&[array("edge_padding_high"), array("edge_padding_low"), array("interior_padding")]]),
        ("recv send", &[ORIGINAL, v(1, 12)], &[&[
            plain("channel_id").field_of(CHANNEL, "handle"), plain("channel_type").field_of(CHANNEL, "type"),
            plain("is_host_transfer").or(False), plain("source_target_pairs").or(EmptyArray).v2(),
        ]]),
        ("reduce_precision", ALWAYS, &[&[slot("exponent_bits", Form::Narrow), slot("mantissa_bits", Form::Narrow)]]),
        ("reduce_scatter", ALWAYS, &[COLLECTIVE, &[plain("scatter_dimension"), GLOBAL_IDS]]),
        ("reduce_window", ALWAYS, &[&[
            array("window_dimensions"), STRIDES, PADDING,
            array("base_dilations").or(Ones), array("window_dilations").or(Ones),
        ]]),
        ("rng", ALWAYS, &[&[plain("rng_distribution")]]),
        ("rng_bit_generator", ALWAYS, &[&[plain("rng_algorithm")]]),
        ("scatter", &[ORIGINAL, v(1, 1)], &[&[
            axes("update_window_dims", SCATTER), axes("inserted_window_dims", SCATTER),
            axes("input_batching_dims", SCATTER).v2(), axes("scatter_indices_batching_dims", SCATTER).v2(),
            axes("scatter_dims_to_operand_dims", SCATTER), axis("index_vector_dim", SCATTER),
            SORTED, plain("unique_indices").or(False),
        ]]),
        ("select_and_scatter", ALWAYS, &[&[array("window_dimensions").or(Ones), STRIDES, PADDING]]),
        ("slice", ALWAYS, &[&[array("limit_indices"), array("start_indices"), array("strides")]]),
        ("sort", ALWAYS, &[&[plain("dimension").or(Int(-1)), plain("is_stable").or(False)]]),
        ("torch_index_select", ALWAYS, &[&[plain("batch_dims"), plain("dim")]]),
        ("transpose", ALWAYS, &[&[array("permutation")]]),
        ("triangular_solve", ALWAYS,
            &[&[plain("left_side"), plain("lower"), plain("transpose_a"), plain("unit_diagonal")]]),
    ]
};
