//! Decodes the attributes of the builtin, VHLO, StableHLO and CHLO dialects, and locations.

use std::sync::Arc;

use tenfold_ir::{
    Attribute, AttributeValue, Attributes, DType, Elements, FloatBits, List, Location,
    LocationKind, MAX_DEPTH, Name, Result, Scalar, Symbol, Tensor, Type, TypeKind, bail, error,
    text,
};
use tenfold_tensor::{Buffer, element_count};

use super::cursor::Cursor;
use super::entries::{Entries, Item};
use crate::bytecode::codes::{
    DIALECT_ATTRIBUTES, DialectAttribute, Field, Layout, builtin_attribute as builtin,
    vhlo_attribute as vhlo,
};
use crate::bytecode::vhlo::field_list;

/// The outer frames of a longer call stack are left out.
const DEEPEST_CALL_STACK: usize = MAX_DEPTH / 4;

impl Entries<'_> {
    /// `None` if no attribute has this code.
    pub fn builtin_item(&mut self, code: u64, data: &mut Cursor) -> Result<Option<Item>> {
        Ok(Some(Item::Attribute(match code {
            builtin::ARRAY => self.array(data)?,
            builtin::DICT => self.dict(data)?,
            builtin::STRING => Attribute::String(self.string(data)?),
            builtin::TYPED_STRING => (Attribute::String(self.string(data)?), self.ty(data)?).0,
            builtin::SYMBOL => Attribute::Symbol(Symbol(self.name(data)?)),
            builtin::NESTED_SYMBOL => {
                let root = Symbol(self.name(data)?);
                let path = data.list(|data| match self.attribute(data)? {
                    Attribute::Symbol(Symbol(name)) => Ok(name),
                    _ => Err(data.corrupt("expected a symbol")),
                })?;
                let fields = Attributes::new().with("root", root).with("path", List(path));
                Attribute::structure(text::NESTED_SYMBOL, fields)
            }
            builtin::TYPE => Attribute::Type(self.ty(data)?),
            builtin::UNIT => Attribute::Unit,
            builtin::INTEGER | builtin::FLOAT => self.number(data)?,
            builtin::ELEMENTS => self.elements(data)?,
            builtin::RESOURCE => {
                let ty = self.ty(data)?;
                let bytes = *data.reference(&self.container.resources, "resource")?;
                let bytes = bytes.ok_or_else(|| error!("the contents of a {ty} were left out"))?;
                let tensor =
                    Tensor::from_buffer(storage(&ty)?, &ty.static_dims()?, self.share(bytes));
                Attribute::Elements(Elements::new(ty, tensor?)?)
            }
            builtin::DENSE_ARRAY => {
                let (dtype, length) = (storage(&self.ty(data)?)?, data.count()?);
                let bytes = Buffer::copy_of(data.blob()?.rest());
                Attribute::DenseArray(Tensor::from_buffer(dtype, &[length], bytes)?.into())
            }
            _ => return Ok(self.location_with_code(code, data)?.map(Item::Location)),
        })))
    }

    /// `None` if the dialect has no attribute with this code.
    pub fn hlo_attribute(
        &mut self,
        dialect: &str,
        code: u64,
        data: &mut Cursor,
    ) -> Result<Option<Attribute>> {
        let is_vhlo = dialect == "vhlo";
        let matches = |row: &&DialectAttribute| match is_vhlo {
            true => row.vhlo == Some(code),
            false => row.plain == Some(code) && row.kind.split('.').next() == Some(dialect),
        };
        if let Some(row) = DIALECT_ATTRIBUTES.iter().find(matches) {
            return self.by_layout(row, is_vhlo, data).map(Some);
        }
        Ok(Some(match code {
            _ if !is_vhlo => return Ok(None),
            vhlo::ARRAY => self.array(data)?,
            vhlo::BOOL => Attribute::Bool(data.unsigned()? != 0),
            vhlo::DICT => self.dict(data)?,
            vhlo::FLOAT | vhlo::INTEGER => self.number(data)?,
            vhlo::STRING => Attribute::String(self.string(data)?),
            vhlo::ELEMENTS => self.elements(data)?,
            vhlo::TYPE => Attribute::Type(self.ty(data)?),
            _ => return Ok(None),
        }))
    }

    fn by_layout(
        &mut self,
        row: &DialectAttribute,
        is_vhlo: bool,
        data: &mut Cursor,
    ) -> Result<Attribute> {
        let fields = match row.layout {
            Layout::Enum(cases) => {
                return Ok(Attribute::enum_case(row.kind, *data.reference(cases, "enum case")?));
            }
            Layout::Record(fields) => fields,
        };
        let boolean = |data: &mut Cursor| -> Result<bool> {
            Ok(if is_vhlo { data.unsigned()? != 0 } else { data.byte()? != 0 })
        };
        let mut values = Attributes::new();
        for &(name, field) in fields {
            let value = match field {
                Field::Int => data.signed()?.into_attribute(),
                Field::Ints => field_list(data.list(Cursor::signed)?),
                Field::Float => data.double()?.into_attribute(),
                Field::Bool => boolean(data)?.into_attribute(),
                Field::Type => self.ty(data)?.into_attribute(),
                Field::Attributes if !is_vhlo => Some(self.array(data)?),
                Field::Attribute | Field::Attributes => Some(self.attribute(data)?),
                Field::Optional => boolean(data)?.then(|| self.attribute(data)).transpose()?,
            };
            // A mesh is named by a symbol, which VHLO stores as a string.
            match value.as_ref().and_then(Attribute::to::<Name>) {
                Some(mesh) if name == "mesh" => values.set(name, Symbol(mesh)),
                _ => values.set(name, value),
            }
        }
        Ok(Attribute::structure(row.kind, values))
    }

    fn array(&mut self, data: &mut Cursor) -> Result<Attribute> {
        data.list(|data| self.attribute(data)).map(Attribute::Array)
    }

    fn dict(&mut self, data: &mut Cursor) -> Result<Attribute> {
        let entries = data.list(|data| Ok((self.name(data)?, self.attribute(data)?)))?;
        Ok(Attribute::Dict(Arc::new(entries)))
    }

    fn number(&mut self, data: &mut Cursor) -> Result<Attribute> {
        let ty = self.ty(data)?;
        let dtype = storage(&ty)?;
        let width = match ty.kind() {
            TypeKind::Integer { bits: bits @ 1.., .. } => *bits,
            TypeKind::Scalar(_) | TypeKind::Index if (1..=64).contains(&dtype.bits()) => {
                dtype.bits()
            }
            _ => return Err(data.corrupt(format_args!("a number cannot have the type {ty}"))),
        };
        let bits = if width <= 8 { data.byte()?.into() } else { data.signed()? };
        Ok(match Scalar::from_bits(dtype, bits as u128) {
            Scalar::Bool(value) => Attribute::Bool(value),
            Scalar::Int(_) if dtype.is_signed() => {
                Attribute::Int(bits << (64 - width) >> (64 - width), ty)
            }
            Scalar::Int(value) => Attribute::Int(value as i64, ty),
            Scalar::Float(value) => Attribute::Float(FloatBits::new(value), dtype),
            Scalar::Complex(_) => return Err(data.corrupt("a number cannot be complex")),
        })
    }

    fn share(&self, bytes: &[u8]) -> Buffer {
        self.file.slice_ref(bytes).unwrap_or_else(|| Buffer::copy_of(bytes))
    }

    /// The bytes hold every element or a single one. Booleans take a bit each.
    fn elements(&mut self, data: &mut Cursor) -> Result<Attribute> {
        let (ty, bytes) = (self.ty(data)?, data.blob()?.rest());
        let (dtype, dims) = (storage(&ty)?, ty.static_dims().map_err(|e| e.about("a constant"))?);
        let count = element_count(&dims)?;
        let tensor = match (dtype, bytes) {
            _ if count == 0 => Tensor::from_buffer(dtype, &dims, Buffer::copy_of(&[])),
            (DType::Bool, [0 | 0xff]) => Ok(Tensor::scalar(bytes[0] != 0)),
            (DType::Bool, _) if bytes.len() == count.div_ceil(8) => {
                Tensor::from_fn(dtype, &dims, |at| (bytes[at / 8] >> (at % 8) & 1 == 1).into())
            }
            _ if bytes.len() == dtype.width() => {
                Tensor::from_buffer(dtype, &[], Buffer::copy_of(bytes))
            }
            _ => Tensor::from_buffer(dtype, &dims, self.share(bytes)),
        };
        let tensor = tensor.map_err(|error| data.corrupt(format_args!("in a {ty}, {error}")))?;
        Ok(Attribute::Elements(Elements::new(ty, tensor)?))
    }

    fn location_with_code(&mut self, code: u64, data: &mut Cursor) -> Result<Option<Location>> {
        let number = |data: &mut Cursor| data.unsigned().map(|number| number as u32);
        let kind = match code {
            builtin::UNKNOWN_LOCATION => return Ok(Some(Location::UNKNOWN)),
            builtin::FILE_POSITION => {
                let (file, line, column) = (self.name(data)?, number(data)?, number(data)?);
                LocationKind::File { file, line, column, end: None }
            }
            builtin::FILE_RANGE => {
                let file = self.name(data)?;
                let (line, column, end) = match data.list::<_, Vec<u32>>(number)?[..] {
                    [line] => (line, 0, None),
                    [line, column] => (line, column, None),
                    [line, column, end] => (line, column, Some((line, end))),
                    [line, column, end_line, end] => (line, column, Some((end_line, end))),
                    _ => (0, 0, None),
                };
                LocationKind::File { file, line, column, end }
            }
            builtin::NAMED_LOCATION => {
                LocationKind::Named { name: self.name(data)?, inner: self.location(data)? }
            }
            builtin::CALL_SITE => {
                let callee = self.location(data)?;
                if self.nesting > DEEPEST_CALL_STACK {
                    return data.unsigned().map(|_| Some(callee));
                }
                let extent = self.extent;
                let caller = self.location(data)?;
                if self.extent.depth > 2 * DEEPEST_CALL_STACK {
                    self.extent = extent;
                    return Ok(Some(callee));
                }
                LocationKind::CallSite { callee, caller }
            }
            builtin::FUSED | builtin::FUSED_WITH_METADATA => {
                let locations = data.list(|data| self.location(data))?;
                let metadata =
                    (code != builtin::FUSED).then(|| self.attribute(data)).transpose()?;
                LocationKind::Fused { locations, metadata }
            }
            _ => return Ok(None),
        };
        Ok(Some(Location::new(kind)))
    }
}

fn storage(ty: &Type) -> Result<DType> {
    match ty.storage() {
        Some(dtype) => Ok(dtype),
        None => bail!("constants of type {ty} are not supported"),
    }
}
