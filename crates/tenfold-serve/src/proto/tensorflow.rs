//! TensorFlow's own messages: tensors, signatures and examples.

use std::collections::BTreeMap;

use bytes::Bytes;
use tenfold_tf::formats::text_format::data_type_name;

use super::Encoded;

/// By number.
pub const CODE_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

super::enumeration!("tensorflow.error" Code = CODE_NAMES.into_iter().zip(0..));

super::enumeration! {
    "tensorflow" DataType = (0..).map_while(|number| Some((data_type_name(number as u64)?, number)))
}

super::messages! {
    "tensorflow";

    TensorShapeProto { dim = 2: Vec<Dim>, unknown_rank = 3: bool }
    Dim { size = 1: i64, name = 2: String }
    TensorProto {
        dtype = 1: DataType,
        tensor_shape = 2: Option<TensorShapeProto>,
        version_number = 3: i32,
        tensor_content = 4: Bytes,
        float_val = 5: Vec<f32>,
        double_val = 6: Vec<f64>,
        int_val = 7: Vec<i32>,
        string_val = 8: Vec<Bytes>,
        scomplex_val = 9: Vec<f32>,
        int64_val = 10: Vec<i64>,
        bool_val = 11: Vec<bool>,
        dcomplex_val = 12: Vec<f64>,
        half_val = 13: Vec<i32>,
        uint32_val = 16: Vec<u32>,
        uint64_val = 17: Vec<u64>,
        float8_val = 18: Bytes,
    }
    /// The fields of a [`TensorProto`] that tell how large it is.
    TensorHeader {
        dtype = 1: DataType,
        tensor_shape = 2: TensorShapeProto,
        string_val = 8: Vec<Bytes>,
    }

    TensorInfo { name = 1: String, dtype = 2: DataType, tensor_shape = 3: Option<TensorShapeProto> }
    SignatureDef {
        inputs = 1: BTreeMap<String, TensorInfo>,
        outputs = 2: BTreeMap<String, TensorInfo>,
        method_name = 3: String,
        defaults = 4: BTreeMap<String, Encoded<TensorProto>>,
    }

    Example { features = 1: Option<Features> }
    Features { feature = 1: BTreeMap<String, Feature> }
    Feature {
        bytes_list = 1: Option<BytesList>,
        float_list = 2: Option<FloatList>,
        int64_list = 3: Option<Int64List>,
    }
    BytesList { value = 1: Vec<Bytes> }
    FloatList { value = 1: Vec<f32> }
    Int64List { value = 1: Vec<i64> }
}
