//! The well-known types of protocol buffers.

use bytes::Bytes;

super::messages! {
    "google.protobuf";

    Any { type_url = 1: String, value = 2: Bytes }
    BoolValue { value = 1: bool }
    Int64Value { value = 1: i64 }
}
