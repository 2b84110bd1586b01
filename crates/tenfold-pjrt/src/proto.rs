//! The fields of XLA's messages that pass through the C API.

use prost::Message;

#[derive(Message)]
struct CompileOptions {
    #[prost(message, optional, tag = "3")]
    build: Option<BuildOptions>,
    #[prost(message, repeated, tag = "7")]
    flags: Vec<Flag>,
}

#[derive(Message)]
struct Flag {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    value: Option<FlagValue>,
}

#[derive(Message)]
struct FlagValue {
    #[prost(bool, optional, tag = "2")]
    is_on: Option<bool>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "1")]
    device: i64,
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(bool, tag = "6")]
    is_partitioned: bool,
    #[prost(bool, repeated, tag = "12")]
    may_shard_results: Vec<bool>,
    #[prost(bool, repeated, tag = "18")]
    may_shard_arguments: Vec<bool>,
    #[prost(bool, tag = "19")]
    uses_shardy: bool,
}

pub fn compile_options(partitions: usize, uses_shardy: bool) -> Vec<u8> {
    let is_partitioned = partitions > 1;
    let build = BuildOptions {
        device: -1,
        replicas: 1,
        partitions: partitions as i64,
        is_partitioned,
        may_shard_results: vec![is_partitioned],
        may_shard_arguments: vec![is_partitioned],
        uses_shardy,
    };
    // With it, the maximum of NaN and a number may be the number.
    let name = "xla_cpu_enable_fast_min_max".into();
    let flags = vec![Flag { name, value: Some(FlagValue { is_on: Some(false) }) }];
    CompileOptions { build: Some(build), flags }.encode_to_vec()
}

#[derive(Message)]
pub struct Optimized {
    #[prost(message, optional, tag = "1")]
    pub module: Option<Shardings>,
}

#[derive(Message)]
pub struct Shardings {
    #[prost(message, optional, tag = "12")]
    pub results: Option<Sharding>,
    #[prost(message, repeated, tag = "14")]
    pub arguments: Vec<Sharding>,
}

#[derive(Clone, Message)]
pub struct Sharding {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    /// The count of tiles along each axis, and then of each tile's copies.
    #[prost(uint64, repeated, tag = "3")]
    pub tiles: Vec<u64>,
    /// The device of each tile and copy, unless they are a transposed `counted`.
    #[prost(uint64, repeated, tag = "4")]
    pub devices: Vec<u64>,
    #[prost(message, repeated, tag = "5")]
    pub members: Vec<Sharding>,
    #[prost(uint64, repeated, tag = "9")]
    pub counted: Vec<u64>,
    #[prost(uint32, repeated, tag = "10")]
    pub permutation: Vec<u32>,
}

impl Sharding {
    pub const REPLICATED: i32 = 0;
    pub const TUPLE: i32 = 2;
    pub const TILED: i32 = 3;
}
