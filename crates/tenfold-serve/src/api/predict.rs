//! Predict, with tensors as `TensorProto`s.

use std::collections::BTreeMap;

use bytes::Bytes;
use tenfold::Signature;
use tenfold_tensor::{DType, Element, Tensor};
use tenfold_tf::formats::{element_number, serialized};

use super::Allowance;
use crate::error::{Result, ensure, error};
use crate::models::{Task, Version};
use crate::proto::{
    self, DataType, Dim, PredictRequest, TensorHeader, TensorProto, TensorShapeProto,
};

/// The position of the input `name`, which may be any name that the signature knows it by.
pub fn input_position(signature: &Signature, name: &str) -> Result<usize> {
    let spec = signature.input(name)?;
    Ok(signature.inputs().iter().take_while(|other| !std::ptr::eq(*other, spec)).count())
}

pub fn task(version: &Version, request: &PredictRequest, memory: &mut Allowance) -> Result<Task> {
    let name = request.model_spec.as_ref().map_or("", |spec| &spec.signature_name);
    let signature = version.find(name).map_err(|error| error!(FailedPrecondition, "{error}"))?;
    let mut inputs = Vec::new();
    for (name, encoded) in &request.inputs {
        let position = input_position(version.signature(signature), name)?;
        let tensor = decode(&encoded.0, memory);
        inputs
            .push((position, tensor.map_err(|error| error.during(format!("the input '{name}'")))?));
    }
    inputs.sort_by_key(|input| input.0);
    Ok(Task { signature, inputs })
}

/// The positions of the outputs that `filter` names, or of all.
pub fn wanted_outputs(signature: &Signature, filter: &[String]) -> Result<Vec<usize>> {
    let names: Vec<&str> = signature.outputs().iter().map(|spec| spec.name()).collect();
    let mut positions = Vec::new();
    for name in filter {
        let position = names.iter().position(|known| known == name).ok_or_else(|| {
            error!(InvalidArgument, "there is no output '{name}'; there are {}", names.join(", "))
        })?;
        ensure!(!positions.contains(&position), "output_filter has '{name}' twice");
        positions.push(position);
    }
    Ok(if filter.is_empty() { (0..names.len()).collect() } else { positions })
}

pub fn outputs(
    signature: &Signature,
    wanted: &[usize],
    tensors: &[Tensor],
    as_content: bool,
) -> Result<BTreeMap<String, TensorProto>> {
    let named = |&at: &usize| {
        Ok((signature.outputs()[at].name().to_string(), encode(&tensors[at], as_content)?))
    };
    wanted.iter().map(named).collect()
}

/// A list of values may be shorter than its tensor, which then repeats the last. What that adds
/// counts towards the request's size.
fn decode(bytes: &Bytes, memory: &mut Allowance) -> Result<Tensor> {
    let header: TensorHeader = proto::decode(bytes.clone())?;
    let sizes = header.tensor_shape.dim.iter().map(|dim| usize::try_from(dim.size).unwrap_or(0));
    let count = sizes.fold(1, usize::saturating_mul);
    let size = match serialized::dtype(header.dtype.0)? {
        DType::String => {
            let each = size_of::<Vec<u8>>() + header.string_val.last().map_or(0, Bytes::len);
            count.saturating_sub(header.string_val.len()).saturating_mul(each)
        }
        dtype => count.saturating_mul(dtype.width()).saturating_sub(bytes.len()),
    };
    memory.take(size)?;
    Ok(serialized::decode(bytes)?)
}

fn encode(tensor: &Tensor, as_content: bool) -> Result<TensorProto> {
    fn all<T: Element>(tensor: &Tensor) -> Result<Vec<T>> {
        Ok(tensor.as_slice()?.to_vec())
    }
    let dtype = tensor.dtype();
    let dims = tensor.shape().iter().map(|&size| Dim { size: size as i64, ..Dim::default() });
    let mut proto = TensorProto {
        dtype: DataType(element_number(&dtype.into())?),
        tensor_shape: Some(TensorShapeProto { dim: dims.collect(), unknown_rank: false }),
        ..TensorProto::default()
    };
    let content = || tensor.buffer().cloned().map(Bytes::from_owner).unwrap_or_default();
    match dtype {
        DType::String => {
            proto.string_val = tensor.as_strings()?.iter().cloned().map(Bytes::from).collect();
        }
        _ if as_content => proto.tensor_content = content(),
        DType::F32 => proto.float_val = all(tensor)?,
        DType::F64 => proto.double_val = all(tensor)?,
        DType::I64 => proto.int64_val = all(tensor)?,
        DType::U32 => proto.uint32_val = all(tensor)?,
        DType::U64 => proto.uint64_val = all(tensor)?,
        DType::Bool => proto.bool_val = all(tensor)?,
        DType::C64 => proto.scomplex_val = tensor.words().into(),
        DType::C128 => proto.dcomplex_val = tensor.words().into(),
        DType::F16 | DType::BF16 => {
            proto.half_val = tensor.words::<u16>().iter().map(|&bits| bits.into()).collect();
        }
        _ if dtype.is_float() => proto.float8_val = content(),
        _ => proto.int_val = tensor.to_i64s()?.into_iter().map(|value| value as i32).collect(),
    }
    Ok(proto)
}
