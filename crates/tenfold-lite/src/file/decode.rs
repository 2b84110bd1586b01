//! Decodes a flatbuffer as attributes, checking every offset and length on the way.

use std::sync::Arc;

use tenfold_ir::{
    Attribute, Attributes, DType, FloatBits, Name, Result, Scalar, Tensor, ensure, error,
};
use tenfold_tensor::Buffer;

use super::schema::{CASE, Fields, Kind, element_type};

/// Tables may share their parts, so a small file could stand for a vast tree. Real ones share little.
const MOST_EXPANSION: usize = 8;

/// The root table of `file`. Fields that it leaves out are left out.
pub(super) fn decode(file: &Buffer, fields: Fields) -> Result<Attributes> {
    let allowance = file.len().saturating_mul(MOST_EXPANSION).saturating_add(1 << 20);
    let mut decoder = Decoder { file, allowance, path: Vec::new() };
    decoder.follow(0).and_then(|root| decoder.table(root, fields)).map_err(|error| {
        let step = |(name, index): &(&str, Option<usize>)| match index {
            Some(index) => format!("{name}[{index}]"),
            None => name.to_string(),
        };
        let path: Vec<String> = decoder.path.iter().map(step).collect();
        let error = error.about("the TensorFlow Lite model is damaged:");
        if path.is_empty() { error } else { error.note(format!("in {}", path.join("."))) }
    })
}

struct Decoder<'a> {
    file: &'a Buffer,
    /// How many more bytes may be decoded.
    allowance: usize,
    /// The fields that lead to the one being decoded, for messages.
    path: Vec<(&'static str, Option<usize>)>,
}

impl Decoder<'_> {
    fn bytes(&self, start: usize, length: usize) -> Result<&[u8]> {
        self.file.get(start..).and_then(|rest| rest.get(..length)).ok_or_else(|| {
            error!("expected {length} bytes at {start}, but the file ends at {}", self.file.len())
        })
    }

    fn unsigned(&self, at: usize, width: usize) -> Result<u64> {
        Ok(self.bytes(at, width)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    fn follow(&self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(self.unsigned(at, 4)? as usize))
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        ensure!(bytes <= self.allowance, "its tables refer to the same parts over and over");
        self.allowance -= bytes;
        Ok(())
    }

    /// The start and count of the items in the vector that the offset at `at` points to.
    fn vector(&self, at: usize, width: usize) -> Result<(usize, usize)> {
        let header = self.follow(at)?;
        let count = self.unsigned(header, 4)? as usize;
        self.bytes(header + 4, count.saturating_mul(width))?;
        Ok((header + 4, count))
    }

    fn table(&mut self, start: usize, fields: Fields) -> Result<Attributes> {
        self.spend(4 + fields.len())?;
        let distance = self.unsigned(start, 4)? as u32 as i32;
        let layout = usize::try_from(start as i64 - i64::from(distance))
            .map_err(|_| error!("the table at {start} has its layout before the file begins"))?;
        let layout_size = self.unsigned(layout, 2)? as usize;
        ensure!(layout_size >= 4, "the table at {start} has a layout of {layout_size} bytes");
        let position = |decoder: &Decoder, slot: u16| -> Result<Option<usize>> {
            let entry = 4 + 2 * usize::from(slot);
            let offset =
                if entry < layout_size { decoder.unsigned(layout + entry, 2)? } else { 0 };
            Ok((offset != 0).then_some(start + offset as usize))
        };
        let mut table = Attributes::new();
        for field in fields {
            let Some(at) = position(self, field.slot)? else { continue };
            self.path.push((field.name, None));
            let case = match field.kind {
                Kind::Union(_) => position(self, field.slot - 1)?,
                _ => None,
            };
            let case = case.map_or(Ok(0), |at| self.unsigned(at, 1))? as u8;
            table.set(Name::new_static(field.name), self.field(at, field.kind, case)?);
            self.path.pop();
        }
        Ok(table)
    }

    fn field(&mut self, at: usize, kind: Kind, case: u8) -> Result<Option<Attribute>> {
        Ok(Some(match kind {
            Kind::Scalar(dtype) => self.scalar(at, dtype)?,
            Kind::Subgraph => self.scalar(at, DType::I32)?,
            Kind::Enum(dtype, names) => {
                let number = self.unsigned(at, dtype.width())?;
                Attribute::string(names.get(number as usize).ok_or_else(|| {
                    error!("expected one of {}, but found case {number}", names.join(", "))
                })?)
            }
            Kind::Element => Attribute::Type(element_type(self.unsigned(at, 1)? as u8)?),
            Kind::Subgraphs => return self.field(at, Kind::Vector(DType::I32), 0),
            Kind::Vector(dtype) => {
                self.spend(self.vector(at, dtype.width())?.1 * dtype.width())?;
                self.array(at, dtype)?
            }
            Kind::Data => self.array(at, DType::U8)?,
            Kind::Bytes => {
                let (start, count) = self.vector(at, 1)?;
                self.spend(count)?;
                Attribute::string(self.bytes(start, count)?)
            }
            Kind::Table(fields) => Attribute::Dict(self.table(self.follow(at)?, fields)?.into()),
            Kind::Union(_) if case == 0 => return Ok(None),
            Kind::Union(fields) => {
                let table = self.table(self.follow(at)?, fields(case))?;
                Attribute::Dict(table.with(CASE, i32::from(case)).into())
            }
            Kind::Tables(fields) => {
                let (start, count) = self.vector(at, 4)?;
                let mut tables = Vec::new();
                for index in 0..count {
                    self.path.last_mut().into_iter().for_each(|step| step.1 = Some(index));
                    let table = self.table(self.follow(start + 4 * index)?, fields)?;
                    tables.push(Attribute::Dict(table.into()));
                }
                Attribute::Array(tables.into())
            }
        }))
    }

    fn scalar(&self, at: usize, dtype: DType) -> Result<Attribute> {
        let bits = self.unsigned(at, dtype.width())?;
        let value = Scalar::from_bits(dtype, bits.into());
        Ok(match dtype {
            DType::Bool => Attribute::Bool(bits != 0),
            DType::F32 => Attribute::Float(FloatBits::new(value.to_f64()), dtype),
            DType::I8 | DType::I32 => Attribute::Int(value.to_i128() as i64, DType::I32.into()),
            _ => Attribute::Int(value.to_i128() as i64, DType::I64.into()),
        })
    }

    fn array(&self, at: usize, dtype: DType) -> Result<Attribute> {
        let (start, count) = self.vector(at, dtype.width())?;
        let bytes = self.file.slice(start..start + count * dtype.width());
        let bytes = bytes.ok_or_else(|| error!("the vector at {start} is cut short"))?;
        Ok(Attribute::DenseArray(Arc::new(Tensor::from_buffer(dtype, &[count], bytes)?)))
    }
}
