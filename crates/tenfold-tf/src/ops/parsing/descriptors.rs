//! The fields of a message type, from the descriptors that a node carries.

use prost::Message;
use tenfold_ir::Scalar;

use crate::formats::wire::Field;
use crate::ops::prelude::*;

#[derive(Clone, PartialEq, Message)]
struct FileSet {
    #[prost(message, repeated, tag = "1")]
    files: Vec<FileDescriptor>,
}

#[derive(Clone, PartialEq, Message)]
struct FileDescriptor {
    #[prost(string, tag = "2")]
    package: String,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<MessageDescriptor>,
    #[prost(message, repeated, tag = "5")]
    enums: Vec<EnumDescriptor>,
    #[prost(string, tag = "12")]
    syntax: String,
}

#[derive(Clone, PartialEq, Message)]
struct MessageDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<FieldDescriptor>,
    #[prost(message, repeated, tag = "3")]
    messages: Vec<MessageDescriptor>,
    #[prost(message, repeated, tag = "4")]
    enums: Vec<EnumDescriptor>,
}

#[derive(Clone, PartialEq, Message)]
struct FieldDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "3")]
    number: u32,
    #[prost(int32, tag = "4")]
    label: i32,
    #[prost(uint32, tag = "5")]
    kind: u32,
    #[prost(string, tag = "6")]
    type_name: String,
    #[prost(string, optional, tag = "7")]
    default: Option<String>,
    #[prost(message, optional, tag = "8")]
    options: Option<FieldOptions>,
}

#[derive(Clone, PartialEq, Message)]
struct FieldOptions {
    #[prost(bool, optional, tag = "2")]
    packed: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
struct EnumDescriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    cases: Vec<EnumCase>,
}

#[derive(Clone, PartialEq, Message)]
struct EnumCase {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "2")]
    number: i32,
}

/// How a value is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Varint,
    ZigZag,
    Fixed,
    Bytes,
}

const REPEATED: i32 = 3;
const ENUM: u32 = 14;

/// The type and the encoding of a field of this kind.
fn form(kind: u32) -> Option<(DType, Encoding)> {
    use Encoding::{Bytes, Fixed, Varint, ZigZag};
    Some(match kind {
        1 => (DType::F64, Fixed),
        2 => (DType::F32, Fixed),
        3 => (DType::I64, Varint),
        4 => (DType::U64, Varint),
        5 | ENUM => (DType::I32, Varint),
        6 => (DType::U64, Fixed),
        7 => (DType::U32, Fixed),
        8 => (DType::Bool, Varint),
        9 | 11 | 12 => (DType::String, Bytes),
        13 => (DType::U32, Varint),
        15 => (DType::I32, Fixed),
        16 => (DType::I64, Fixed),
        17 => (DType::I32, ZigZag),
        18 => (DType::I64, ZigZag),
        _ => return None,
    })
}

pub struct FieldType {
    pub number: u32,
    pub dtype: DType,
    pub encoding: Encoding,
    pub is_repeated: bool,
    pub is_packed: bool,
    /// A scalar of `dtype`.
    pub default: Tensor,
}

impl FieldType {
    /// The number in `field`, if that is encoded as this type is.
    pub fn decode(&self, field: Field) -> Option<Scalar> {
        let bits = match (field, self.encoding, self.dtype.bits()) {
            (Field::Varint(bits), Encoding::Varint, 1) => (bits != 0).into(),
            (Field::Varint(bits), Encoding::Varint, _)
            | (Field::Fixed64(bits), Encoding::Fixed, 64) => bits,
            (Field::Varint(bits), Encoding::ZigZag, width) => {
                (bits << (64 - width) >> (65 - width)) ^ (bits & 1).wrapping_neg()
            }
            (Field::Fixed32(bits), Encoding::Fixed, 32) => bits.into(),
            _ => return None,
        };
        Some(Scalar::from_bits(self.dtype, bits.into()))
    }

    pub fn encode(&self, value: Scalar) -> Field<'static> {
        let bits = value.to_bits(self.dtype) as u64;
        match (self.encoding, self.dtype.bits()) {
            (Encoding::Fixed, 32) => Field::Fixed32(bits as u32),
            (Encoding::Fixed, _) => Field::Fixed64(bits),
            (Encoding::ZigZag, _) => Field::Varint((bits << 1) ^ (bits >> 63).wrapping_neg()),
            _ => Field::Varint(bits),
        }
    }
}

/// The fields `names` of a message type, each of which a tensor of its `dtypes` must be able to hold.
pub fn fields(
    source: &[u8],
    message: &str,
    names: &[Name],
    dtypes: &[DType],
) -> Result<Vec<FieldType>> {
    let set = source.strip_prefix(b"bytes://").ok_or_else(|| {
        error!("has no descriptors for '{message}' in the model")
            .help("export it with descriptor_source=b'bytes://' + a serialized FileDescriptorSet")
    })?;
    let set = FileSet::decode(set).map_err(|cause| error!("has corrupt descriptors: {cause}"))?;
    let (mut found, mut enums) = (None, Vec::new());
    for file in &set.files {
        let package =
            if file.package.is_empty() { String::new() } else { format!(".{}", file.package) };
        let mut scopes = vec![(package, &file.messages, &file.enums)];
        while let Some((scope, messages, own_enums)) = scopes.pop() {
            enums.extend(own_enums.iter().map(|own| (format!("{scope}.{}", own.name), own)));
            for inner in messages {
                let path = format!("{scope}.{}", inner.name);
                found =
                    found.or((path[1..] == *message).then_some((inner, file.syntax == "proto3")));
                scopes.push((path, &inner.messages, &inner.enums));
            }
        }
    }
    let (descriptor, packs) = found.ok_or_else(|| error!("has no descriptor of '{message}'"))?;
    let field = |(name, &wanted): (&Name, &DType)| {
        let field = descriptor.fields.iter().find(|field| field.name == *name);
        let field = field.ok_or_else(|| error!("finds no field '{name}' in '{message}'"))?;
        let (dtype, encoding) =
            form(field.kind).ok_or_else(|| error!("does not support the group '{name}'"))?;
        let is_wider = (wanted.class(), wanted.bits(), dtype.bits()) == (dtype.class(), 64, 32);
        let fits = wanted == dtype || (is_wider && field.kind != ENUM);
        ensure!(fits, "needs {dtype} for the field '{name}', but got {wanted}");
        let cases =
            enums.iter().find(|(path, _)| *path == field.type_name).map(|(_, own)| &own.cases[..]);
        let default = default(field, dtype, cases.unwrap_or_default());
        let is_repeated = field.label == REPEATED;
        let is_packed = field.options.as_ref().and_then(|options| options.packed).unwrap_or(packs);
        Ok(FieldType {
            number: field.number,
            dtype,
            encoding,
            is_repeated,
            is_packed: is_packed && is_repeated && encoding != Encoding::Bytes,
            default: default.ok_or_else(|| error!("cannot read the default of '{name}'"))?,
        })
    };
    names.iter().zip(dtypes).map(field).collect()
}

fn default(field: &FieldDescriptor, dtype: DType, cases: &[EnumCase]) -> Option<Tensor> {
    const BYTES: u32 = 12;
    let text = field.default.as_deref();
    let value: Scalar = match text {
        _ if dtype == DType::String => {
            let text = text.unwrap_or_default();
            let bytes = if field.kind == BYTES { unescape(text.as_bytes())? } else { text.into() };
            return Tensor::from_strings(&[], vec![bytes]).ok();
        }
        None => {
            cases.first().filter(|_| field.label != REPEATED).map_or(0, |case| case.number).into()
        }
        Some(name) if field.kind == ENUM => {
            cases.iter().find(|case| case.name == name)?.number.into()
        }
        Some(text) if dtype == DType::Bool => (text == "true").into(),
        Some(text) if dtype.is_float() => text.parse::<f64>().ok()?.into(),
        Some(text) => text.parse::<i128>().ok()?.into(),
    };
    Tensor::full(dtype, &[], value).ok()
}

/// Undoes the escapes with which a descriptor writes bytes.
fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *text {
            [] => return Some(bytes),
            [b'\\', b'0'..=b'3', ..] => {
                (u8::from_str_radix(str::from_utf8(text.get(1..4)?).ok()?, 8).ok()?, 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}
