//! A tensor as one `TensorProto`, as ops read and write it.

use bytes::Bytes;
use prost::Message;
use tenfold_ir::{DType, Result, Tensor, Type};
use tenfold_tensor::Buffer;

use super::export::attributes::{element_number, shape_proto};
use super::proto::{self, TensorProto};
use super::tensor;
pub use super::tensor::dtype;
use super::wire::put_varint;

pub fn decode(bytes: &[u8]) -> Result<Tensor> {
    let proto = proto::decode(&Bytes::copy_from_slice(bytes), "a serialized tensor")?;
    tensor::elements(proto, &Buffer::new([]))?.tensor()
}

/// The two ways in which TensorFlow writes strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strings {
    Listed,
    /// All lengths and then all bytes, in the field for raw content.
    Joined,
}

pub fn encode(tensor: &Tensor, strings: Strings) -> Result<Vec<u8>> {
    let ty = Type::of(tensor);
    let (dtype, shape) = (element_number(&ty)?, Some(shape_proto(ty.shape())));
    let mut proto = TensorProto { dtype, shape, ..TensorProto::default() };
    match (tensor.dtype(), strings) {
        (DType::String, Strings::Listed) => proto.strings = tensor.as_strings()?.to_vec(),
        (DType::String, Strings::Joined) => {
            let (strings, mut content) = (tensor.as_strings()?, Vec::new());
            strings.iter().for_each(|text| put_varint(&mut content, text.len() as u64));
            strings.iter().for_each(|text| content.extend(text));
            proto.content = content.into();
        }
        _ => proto.content = tensor.buffer().cloned().map(Bytes::from_owner).unwrap_or_default(),
    }
    Ok(proto.encode_to_vec())
}
