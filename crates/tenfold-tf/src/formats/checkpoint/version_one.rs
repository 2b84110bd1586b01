//! The checkpoints of `tf.Save`: one table, whose first entry lists the tensors and whose others
//! hold their slices.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use tenfold_ir::{DType, Result, Tensor, Type, bail, ensure, error};
use tenfold_tensor::Buffer;

use super::save::Part;
use super::slices::{self, Region};
use super::table;
use crate::formats::export::attributes::{element_number, shape_proto};
use crate::formats::export::bundle;
use crate::formats::proto::{
    self, SavedSlice, SavedSlices, SlicedTensor, SlicedTensors, TensorProto, Versions,
};
use crate::formats::tensor;

/// The tensors of one or more files.
#[derive(Default)]
pub struct Tables {
    tensors: BTreeMap<Vec<u8>, SlicedTensor>,
    /// The encoded slices, by their keys.
    slices: BTreeMap<Vec<u8>, Bytes>,
}

impl Tables {
    pub fn add(&mut self, file: &[u8]) -> Result<()> {
        table::for_each(file, |key, value| {
            let value = Bytes::copy_from_slice(value);
            if !key.is_empty() {
                self.slices.insert(key.into(), value);
                return Ok(());
            }
            let first: SavedSlices = proto::decode(&value, "a checkpoint's list of tensors")?;
            for listed in first.contents.unwrap_or_default().tensors {
                let known = self.tensors.entry(listed.name.clone());
                known
                    .and_modify(|known| known.slices.extend(listed.slices.clone()))
                    .or_insert(listed);
            }
            Ok(())
        })
    }

    /// The tensor `name`, or the part of it that `request` describes; see [`Region::parse`].
    pub fn tensor(&self, name: &[u8], request: &str) -> Result<Tensor> {
        let shown = name.escape_ascii();
        let listed =
            self.tensors.get(name).ok_or_else(|| error!("finds no '{shown}' in the checkpoint"))?;
        let read = || {
            let (dtype, dims) = (tensor::dtype(listed.dtype)?, tensor::dims(&listed.shape)?);
            let mut parts = Vec::new();
            for slice in &listed.slices {
                let encoded = self.slices.get(&slices::key(name, slice));
                let saved: SavedSlices =
                    proto::decode(encoded.ok_or_else(|| error!("lacks a slice"))?, "a slice")?;
                let values = tensor::listed_values(dtype, saved.slice.unwrap_or_default().values)?;
                let region = Region::of(slice, &dims)?;
                ensure!(values.len() == region.len(), "has a slice of the wrong size");
                parts.push((region.clone(), values.reshape(&region.dims())?));
            }
            slices::assemble(dtype, &Region::parse(request, &dims)?, &parts)
        };
        read().map_err(|error| error.about(format_args!("finds that '{shown}'")))
    }
}

/// The file that holds `parts`.
pub fn write(parts: &[Part]) -> Result<Vec<u8>> {
    let (mut tensors, mut entries) = (BTreeMap::new(), BTreeMap::new());
    for part in parts {
        let (name, slice) = (part.name.to_vec(), part.slice.clone());
        let dtype = element_number(&Type::of(part.tensor))?;
        let shape = shape_proto(&part.whole[..].into());
        let new = SlicedTensor { name: name.clone(), shape, dtype, slices: Vec::new() };
        let listed = tensors.entry(part.name).or_insert_with(|| new.clone());
        part.expect_like(listed.dtype == dtype && listed.shape == new.shape)?;
        listed.slices.push(slice.clone());
        let key = slices::key(part.name, &slice);
        let saved = SavedSlice { name, slice, values: listed_values(part.tensor)? };
        let entry = SavedSlices { contents: None, slice: Some(saved) }.encode_to_vec();
        part.expect_like(entries.insert(key, entry).is_none())?;
    }
    let tensors = tensors.into_values().collect();
    let contents = Some(SlicedTensors { tensors, version: Some(Versions { producer: 1 }) });
    entries.insert(Vec::new(), SavedSlices { contents, slice: None }.encode_to_vec());
    Ok(bundle::table(entries))
}

/// The elements in the list for their type, which is where TensorFlow looks for them here.
fn listed_values(tensor: &Tensor) -> Result<TensorProto> {
    let mut proto = TensorProto::default();
    let bits = |dtype| Tensor::from_buffer(dtype, tensor.shape(), Buffer::copy_of(tensor.bytes()));
    match tensor.dtype() {
        DType::F32 => proto.floats = tensor.words().into(),
        DType::F64 => proto.doubles = tensor.words().into(),
        DType::C64 => proto.complex64_parts = tensor.words().into(),
        DType::C128 => proto.complex128_parts = tensor.words().into(),
        DType::I64 => proto.int64s = tensor.words().into(),
        DType::Bool => proto.bools = tensor.as_slice()?.into(),
        DType::String => proto.strings = tensor.as_strings()?.into(),
        DType::F16 | DType::BF16 => {
            proto.halves = bits(DType::U16)?.cast(DType::I32)?.words().into()
        }
        DType::I8 | DType::U8 | DType::I16 | DType::U16 | DType::I32 => {
            proto.ints = tensor.cast(DType::I32)?.words().into();
        }
        other => bail!("cannot save tensors of {other}"),
    }
    Ok(proto)
}
