//! What a variant holds while a model runs: a string that encodes a kind and some tensors.

use tenfold_ir::TypeKind;
use tenfold_tensor::Buffer;

use super::prelude::*;
use crate::formats::wire::{Field, Reader, put_value, put_varint};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tensor = 1,
    Optional,
    Map,
    Ragged,
    Matrix,
    Composite,
}

impl Kind {
    fn describe(self) -> &'static str {
        match self {
            Kind::Tensor => "a tensor",
            Kind::Optional => "an optional value",
            Kind::Map => "a tensor map",
            Kind::Ragged => "a ragged tensor",
            Kind::Matrix => "a sparse matrix",
            Kind::Composite => "a composite tensor",
        }
    }
}

/// The element type.
pub fn element() -> Type {
    Type::new(TypeKind::Variant(Vec::new()))
}

/// The type of one variant.
pub fn scalar_type() -> Type {
    Type::ranked(&[], element())
}

/// How a running op holds elements of this type: variants and handles are strings.
pub fn storage(ty: &Type) -> DType {
    ty.dtype().unwrap_or(DType::String)
}

pub fn encode<'a>(kind: Kind, tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<u8> {
    let mut out = vec![kind as u8];
    for tensor in tensors {
        out.extend([tensor.dtype() as u8, tensor.rank() as u8]);
        tensor.shape().iter().for_each(|&size| put_varint(&mut out, size as u64));
        match tensor.as_strings() {
            Ok(strings) => strings.iter().for_each(|text| put_value(&mut out, Field::Bytes(text))),
            Err(_) => put_value(&mut out, Field::Bytes(tensor.bytes())),
        }
    }
    out
}

/// A scalar variant.
pub fn scalar<'a>(kind: Kind, tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    Ok(Tensor::from_strings(&[], vec![encode(kind, tensors)])?)
}

pub fn decode(kind: Kind, variant: &[u8]) -> Result<Vec<Tensor>> {
    let wrong = || error!("needs a variant that holds {}", kind.describe());
    let mut rest = Reader(variant.strip_prefix(&[kind as u8]).ok_or_else(wrong)?);
    let mut tensors = Vec::new();
    while !rest.is_empty() {
        tensors.push(tensor(&mut rest).ok_or_else(wrong)?);
    }
    Ok(tensors)
}

/// What a scalar variant holds.
pub fn contents(kind: Kind, operand: &Operand) -> Result<Vec<Tensor>> {
    match operand.strings()? {
        [variant] => decode(kind, variant),
        variants => Err(error!("needs one variant, but got {}", variants.len())),
    }
}

fn tensor(rest: &mut Reader) -> Option<Tensor> {
    let [dtype, rank] = rest.fixed()?;
    let dtype = *DType::ALL.get(usize::from(dtype))?;
    let shape: Dims = (0..rank).map(|_| rest.varint()?.try_into().ok()).collect::<Option<_>>()?;
    if dtype != DType::String {
        return Tensor::from_buffer(dtype, &shape, Buffer::copy_of(rest.bytes()?)).ok();
    }
    let count = tenfold_tensor::element_count(&shape).ok()?;
    let strings = (0..count).map(|_| rest.bytes().map(<[u8]>::to_vec)).collect::<Option<_>>()?;
    Tensor::from_strings(&shape, strings).ok()
}
