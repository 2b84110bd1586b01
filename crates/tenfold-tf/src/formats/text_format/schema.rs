//! The names, numbers and types of the fields of a GraphDef.

use Kind::{Bool, Bytes, DataType, Double, Float, Ignored, Int, Message};

pub type Fields = &'static [(&'static str, u32, Kind)];

#[derive(Clone, Copy)]
pub enum Kind {
    Int,
    Bool,
    Float,
    Double,
    Bytes,
    DataType,
    /// A function, because messages hold each other.
    Message(fn() -> Fields),
    /// Read, but left out: nothing that a graph computes depends on it.
    Ignored,
}

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal: $kind:expr),* $(,)? })*) => {
        $(pub fn $message() -> Fields {
            &[$((stringify!($field), $number, $kind)),*]
        })*
    };
}

messages! {
    graph {
        node = 1: Message(node), library = 2: Message(library), version = 3: Int,
        versions = 4: Message(versions), debug_info = 5: Ignored,
    }
    versions { producer = 1: Int, min_consumer = 2: Int, bad_consumers = 3: Int }
    node {
        name = 1: Bytes, op = 2: Bytes, input = 3: Bytes, device = 4: Bytes,
        attr = 5: Message(attribute), experimental_debug_info = 6: Ignored,
        experimental_type = 7: Ignored,
    }
    attribute { key = 1: Bytes, value = 2: Message(value) }
    value {
        list = 1: Message(list), s = 2: Bytes, i = 3: Int, f = 4: Float, b = 5: Bool,
        type = 6: DataType, shape = 7: Message(shape), tensor = 8: Message(tensor),
        placeholder = 9: Bytes, func = 10: Message(function_reference),
    }
    list {
        s = 2: Bytes, i = 3: Int, f = 4: Float, b = 5: Bool, type = 6: DataType,
        shape = 7: Message(shape), tensor = 8: Message(tensor),
        func = 9: Message(function_reference),
    }
    function_reference { name = 1: Bytes, attr = 2: Message(attribute) }
    shape { dim = 2: Message(dim), unknown_rank = 3: Bool }
    dim { size = 1: Int, name = 2: Bytes }
    tensor {
        dtype = 1: DataType, tensor_shape = 2: Message(shape), version_number = 3: Int,
        tensor_content = 4: Bytes, float_val = 5: Float, double_val = 6: Double, int_val = 7: Int,
        string_val = 8: Bytes, scomplex_val = 9: Float, int64_val = 10: Int, bool_val = 11: Bool,
        dcomplex_val = 12: Double, half_val = 13: Int, resource_handle_val = 14: Ignored,
        variant_val = 15: Ignored, uint32_val = 16: Int, uint64_val = 17: Int,
        float8_val = 18: Bytes,
    }
    library {
        function = 1: Message(function), gradient = 2: Ignored, registered_gradients = 3: Ignored,
    }
    function {
        signature = 1: Message(signature), node_def = 3: Message(node), ret = 4: Message(entry),
        attr = 5: Message(attribute), control_ret = 6: Message(entry), arg_attr = 7: Ignored,
        resource_arg_unique_id = 8: Ignored,
    }
    entry { key = 1: Bytes, value = 2: Bytes }
    signature {
        name = 1: Bytes, input_arg = 2: Message(argument), output_arg = 3: Message(argument),
        attr = 4: Ignored, summary = 5: Ignored, description = 6: Ignored,
        deprecation = 8: Ignored, is_aggregate = 16: Bool, is_stateful = 17: Bool,
        is_commutative = 18: Bool, allows_uninitialized_input = 19: Bool,
        control_output = 20: Bytes, is_distributed_communication = 21: Bool,
    }
    argument {
        name = 1: Bytes, description = 2: Ignored, type = 3: DataType, type_attr = 4: Bytes,
        number_attr = 5: Bytes, type_list_attr = 6: Bytes, handle_data = 7: Ignored,
        is_ref = 16: Bool, experimental_full_type = 17: Ignored,
    }
}

/// By number. `DT_` goes before each, and `_REF` after it adds 100.
const DATA_TYPES: &str = "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL \
    QINT8 QUINT8 QINT32 BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 \
    UINT64 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 \
    UINT4 INT2 UINT2 FLOAT4_E2M1FN";

pub fn data_type_number(name: &str) -> Option<u64> {
    let name = name.strip_prefix("DT_")?;
    let (name, offset) = name.strip_suffix("_REF").map_or((name, 0), |name| (name, 100));
    Some(DATA_TYPES.split(' ').position(|known| known == name)? as u64 + offset)
}

pub fn data_type_name(number: u64) -> Option<String> {
    let (number, suffix) = if number > 100 { (number - 100, "_REF") } else { (number, "") };
    Some(format!("DT_{}{suffix}", DATA_TYPES.split(' ').nth(number.try_into().ok()?)?))
}
