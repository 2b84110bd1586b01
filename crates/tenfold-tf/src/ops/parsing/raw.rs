//! Strings that hold raw numbers, compressed bytes or whole tensors.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use tenfold_ir::attribute_enum;
use tenfold_tensor::limits::memory_budget;

use crate::formats::serialized::{self, Strings};
use crate::ops::collector::{integer, sized, surrounded};
use crate::ops::prelude::*;

/// The first `length` bytes of each string as numbers, with zeros for bytes that it lacks.
fn numbers(input: &Tensor, length: usize, dtype: DType, little_endian: bool) -> Result<Tensor> {
    let width = dtype.width();
    ensure!(width > 0, "needs a numeric 'out_type', but got {dtype}");
    ensure!(
        length.is_multiple_of(width),
        "needs a multiple of {width} bytes for {dtype}, but got {length}"
    );
    let (strings, shape) = (input.as_strings()?, [input.shape(), &[length / width]].concat());
    Ok(Tensor::filled(dtype, &shape, |bytes| {
        for (row, text) in bytes.chunks_exact_mut(length.max(1)).zip(strings) {
            let given = text.len().min(length);
            row[..given].copy_from_slice(&text[..given]);
        }
        if !little_endian {
            bytes.chunks_exact_mut(dtype.real().width()).for_each(<[u8]>::reverse);
        }
    })?)
}

host_op! {
    /// The numbers whose bytes are in each string, along a new last axis.
    Pure "tf.DecodeRaw" DecodeRaw(bytes: Text)
        { out_type: DType => derived::element, little_endian: bool = true } -> output
}

impl HostRules for DecodeRaw {
    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(surrounded(&[], self.bytes.shape(), &[Dim::UNKNOWN]), self.out_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let strings = self.bytes.strings()?;
        let length = strings.first().map_or(0, Vec::len);
        if let Some(at) = strings.iter().position(|text| text.len() != length) {
            let found = strings[at].len();
            bail!("needs strings of one length, but string {at} has {found} bytes, not {length}");
        }
        numbers(self.bytes.data()?, length, self.out_type, self.little_endian)
    }
}

host_op! {
    /// Like `DecodeRaw`, for strings that are cut or padded to `fixed_length` bytes.
    Pure "tf.DecodePaddedRaw" DecodePaddedRaw(input_bytes: Text, fixed_length: Index)
        { out_type: DType => derived::element, little_endian: bool = true } -> output
}

impl HostRules for DecodePaddedRaw {
    fn verify(&self) -> Result<()> {
        let length = self.fixed_length.int().unwrap_or(1);
        ensure!(length > 0, "needs a positive 'fixed_length', but got {length}");
        self.fixed_length.expect_rank("fixed_length", 0)
    }

    fn infer(&self) -> Result<Type> {
        let width = self.out_type.width();
        let count = self.fixed_length.int().and_then(|length| (length as usize).checked_div(width));
        Ok(Type::tensor(surrounded(&[], self.input_bytes.shape(), &[count.into()]), self.out_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let length = to_size("fixed_length", integer("fixed_length", &self.fixed_length)?)?;
        numbers(self.input_bytes.data()?, length, self.out_type, self.little_endian)
    }
}

attribute_enum! {
    /// How a string is compressed.
    pub Compression { None = "", Zlib = "ZLIB", Gzip = "GZIP" }
}

host_op! {
    /// Each string, decompressed.
    Pure "tf.DecodeCompressed" DecodeCompressed(bytes: Text)
        { compression_type: Compression = Compression::None } -> output
}

impl HostRules for DecodeCompressed {
    fn infer(&self) -> Result<Type> {
        Ok(self.bytes.ty.clone())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        // A growing vector can take twice its length.
        let mut room = memory_budget() / 2;
        let expand = |(index, text): (usize, &Vec<u8>)| {
            let reader: Box<dyn Read> = match self.compression_type {
                Compression::Zlib if !text.is_empty() => Box::new(ZlibDecoder::new(&text[..])),
                Compression::Gzip if !text.is_empty() => Box::new(MultiGzDecoder::new(&text[..])),
                _ => return Ok(text.clone()),
            };
            let mut expanded = Vec::new();
            (reader.take(room as u64 + 1).read_to_end(&mut expanded))
                .map_err(|cause| error!("cannot decompress string {index}: {cause}"))?;
            room = (room.checked_sub(expanded.len()))
                .ok_or_else(|| error!("has no memory left to decompress string {index}"))?;
            Ok(expanded)
        };
        let strings =
            self.bytes.strings()?.iter().enumerate().map(expand).collect::<Result<_>>()?;
        Ok(Tensor::from_strings(self.bytes.data()?.shape(), strings)?)
    }
}

host_op! {
    /// The tensor in a serialized `TensorProto`.
    Pure "tf.ParseTensor" ParseTensor(serialized: Text)
        { out_type: DType => derived::element } -> output
}

impl HostRules for ParseTensor {
    fn verify(&self) -> Result<()> {
        self.serialized.expect_rank("serialized", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.out_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let tensor = serialized::decode(&self.serialized.strings()?[0])?;
        let (dtype, found) = (self.out_type, tensor.dtype());
        ensure!(found == dtype, "needs a tensor of {dtype}, but the string holds {found}");
        Ok(tensor)
    }
}

host_op! {
    /// `tensor` as a serialized `TensorProto`.
    Pure "tf.SerializeTensor" SerializeTensor(tensor: Tensor) -> serialized
}

impl HostRules for SerializeTensor {
    fn infer(&self) -> Result<Type> {
        Ok(sized([], DType::String))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        self.tensor.dtype()?;
        let bytes = serialized::encode(self.tensor.data()?, Strings::Listed)?;
        Ok(Tensor::from_strings(&[], vec![bytes])?)
    }
}
