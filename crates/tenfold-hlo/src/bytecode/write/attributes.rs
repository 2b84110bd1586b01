//! Encodes attributes and locations.

use tenfold_ir::{
    Attribute, Attributes, DType, Elements, Location, LocationKind, Name, Result, Scalar, Symbol,
    bail, error,
};
use tenfold_tensor::Buffer;

use super::output::Output;
use super::tables::{Entry, Spelling, Tables};
use crate::bytecode::codes::{
    DIALECT_ATTRIBUTES, Field, Layout, builtin_attribute as builtin, vhlo_attribute as code,
};
use crate::bytecode::vhlo;

impl Tables {
    pub fn add_attribute(&mut self, entry: Entry) -> usize {
        self.attributes.push(entry);
        self.attributes.len() - 1
    }

    pub fn attribute(&mut self, attribute: &Attribute, spelling: Spelling) -> Result<usize> {
        let key = (attribute.clone(), spelling);
        if let Some(&number) = self.known_attributes.get(&key) {
            return Ok(number);
        }
        let entry = match (attribute, spelling) {
            (Attribute::String(bytes), Spelling::Builtin) => {
                let mut output = Output::with_code(builtin::STRING);
                output.count(self.strings.number(bytes.to_vec()));
                self.binary("builtin", output)
            }
            (_, Spelling::Builtin) => self.textual(attribute.to_string()),
            (_, Spelling::Vhlo) => self.vhlo_attribute(attribute)?,
        };
        let number = self.add_attribute(entry);
        self.known_attributes.insert(key, number);
        Ok(number)
    }

    fn name(&mut self, name: &str, spelling: Spelling) -> Result<usize> {
        self.attribute(&Attribute::string(name), spelling)
    }

    /// An op's attributes are in a builtin dictionary, however their values are spelled.
    pub fn op_attributes(&mut self, attributes: &Attributes, values: Spelling) -> Result<usize> {
        let output = self.dict(builtin::DICT, attributes, Spelling::Builtin, values)?;
        let entry = self.binary("builtin", output);
        Ok(self.add_attribute(entry))
    }

    fn dict(
        &mut self,
        code: u64,
        entries: &Attributes,
        names: Spelling,
        values: Spelling,
    ) -> Result<Output> {
        let mut output = Output::with_code(code);
        output.count(entries.iter().len());
        for (name, value) in entries.iter() {
            output.count(self.name(name, names)?);
            output.count(self.attribute(value, values)?);
        }
        Ok(output)
    }

    fn vhlo_attribute(&mut self, attribute: &Attribute) -> Result<Entry> {
        let mut output;
        match attribute {
            Attribute::Bool(value) => {
                output = Output::with_code(code::BOOL);
                output.unsigned((*value).into());
            }
            Attribute::Int(value, ty) => {
                output = Output::with_code(code::INTEGER);
                self.put_type(&mut output, ty)?;
                put_bits(&mut output, *value as u64, ty.storage().map_or(64, DType::bits));
            }
            Attribute::Float(value, dtype) => {
                output = Output::with_code(code::FLOAT);
                self.put_type(&mut output, &(*dtype).into())?;
                let bits = Scalar::Float(value.get()).to_bits(*dtype) as u64;
                put_bits(&mut output, bits, dtype.bits());
            }
            Attribute::String(bytes) => {
                output = Output::with_code(code::STRING);
                output.count(self.strings.number(bytes.to_vec()));
            }
            Attribute::Symbol(Symbol(name)) => {
                return self.vhlo_attribute(&Attribute::string(name.as_str()));
            }
            Attribute::Type(ty) => {
                output = Output::with_code(code::TYPE);
                self.put_type(&mut output, ty)?;
            }
            Attribute::Array(items) => {
                output = Output::with_code(code::ARRAY);
                output.count(items.len());
                for item in items.iter() {
                    output.count(self.attribute(item, Spelling::Vhlo)?);
                }
            }
            Attribute::Dict(entries) => {
                output = self.dict(code::DICT, entries, Spelling::Vhlo, Spelling::Vhlo)?;
            }
            Attribute::Elements(elements) => return self.elements(elements),
            Attribute::DenseArray(tensor) => return self.elements(&(**tensor).clone().into()),
            Attribute::Enum(case) => {
                output = self.by_layout(&case.0, &case.1, &Attributes::new())?
            }
            Attribute::Struct(record) if record.0.starts_with("stablehlo.") => {
                output = self.by_layout(&record.0, "", &record.1)?;
            }
            // Other dialects answer for their own compatibility.
            Attribute::Unit | Attribute::Struct(_) | Attribute::Shape(_) | Attribute::Opaque(_) => {
                return Ok(self.textual(attribute.to_string()));
            }
        }
        Ok(self.binary("vhlo", output))
    }

    /// Encodes the enum `kind` with this `case`, or the record `kind` with these `values`.
    fn by_layout(&mut self, kind: &str, case: &str, values: &Attributes) -> Result<Output> {
        let row = DIALECT_ATTRIBUTES.iter().find(|row| row.kind == kind);
        let Some((row, code)) = row.and_then(|row| Some((row, row.vhlo?))) else {
            bail!("has a #{kind} where a portable artifact cannot hold one")
        };
        vhlo::require(row.since, self.target, || format!("with a #{kind} "))?;
        let mut output = Output::with_code(code);
        let fields = match row.layout {
            Layout::Record(fields) => fields,
            Layout::Enum(cases) => {
                let number = cases.iter().position(|&known| known == case);
                output.count(number.ok_or_else(|| error!("has the unknown {kind} {case}"))?);
                return Ok(output);
            }
        };
        for &(name, field) in fields {
            match field {
                Field::Int => output.signed(values.require::<Option<_>>(name)?.unwrap_or(0)),
                Field::Float => output.double(values.require::<Option<_>>(name)?.unwrap_or(0.0)),
                Field::Ints => {
                    let numbers: Option<Vec<i64>> = values.require(name)?;
                    output.signed_list(numbers.unwrap_or_default().into_iter());
                }
                Field::Bool => output.unsigned(values.require::<bool>(name)?.into()),
                Field::Type => self.put_type(&mut output, &values.require(name)?)?,
                Field::Attribute | Field::Attributes => {
                    output.count(self.attribute(&values.require(name)?, Spelling::Vhlo)?);
                }
                Field::Optional => {
                    output.unsigned(values.get(name).is_some().into());
                    if let Some(value) = values.get(name) {
                        output.count(self.attribute(value, Spelling::Vhlo)?);
                    }
                }
            }
        }
        Ok(output)
    }

    fn elements(&mut self, elements: &Elements) -> Result<Entry> {
        let mut output = Output::with_code(code::ELEMENTS);
        self.put_type(&mut output, elements.ty())?;
        let tensor = elements.stored();
        let stored = tensor.buffer().ok_or_else(|| error!("cannot hold a constant of strings"))?;
        let bytes = match tensor.dtype() {
            _ if elements.ty().shape().element_count() == 0 => Buffer::new([]),
            DType::Bool if elements.is_splat() => Buffer::new([stored[0].wrapping_neg()]),
            DType::Bool => {
                let pack = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
                Buffer::new(stored.chunks(8).map(pack).collect::<Vec<u8>>())
            }
            dtype if dtype.bits() < 8 => {
                let mask = (1 << dtype.bits()) - 1;
                Buffer::new(stored.iter().map(|byte| byte & mask).collect::<Vec<u8>>())
            }
            _ => stored.clone(),
        };
        output.count(bytes.len());
        Ok(Entry { elements: Some(bytes), ..self.binary("vhlo", output) })
    }

    pub fn location(&mut self, location: &Location) -> Result<usize> {
        if let Some(&number) = self.known_locations.get(location) {
            return Ok(number);
        }
        let name = |tables: &mut Tables, name: &Name| tables.name(name, Spelling::Builtin);
        let (code, numbers) = match location.kind() {
            None => (builtin::UNKNOWN_LOCATION, vec![]),
            // Ranges keep only their start, since older readers know none.
            Some(LocationKind::File { file, line, column, .. }) => {
                (builtin::FILE_POSITION, vec![name(self, file)?, *line as usize, *column as usize])
            }
            Some(LocationKind::Node { file, node, .. }) => {
                let file = Location::file(file.clone());
                (builtin::NAMED_LOCATION, vec![name(self, node)?, self.location(&file)?])
            }
            Some(LocationKind::Named { name: label, inner }) => {
                (builtin::NAMED_LOCATION, vec![name(self, label)?, self.location(inner)?])
            }
            Some(LocationKind::CallSite { callee, caller }) => {
                (builtin::CALL_SITE, vec![self.location(callee)?, self.location(caller)?])
            }
            Some(LocationKind::Fused { locations, metadata }) => {
                let mut numbers = vec![locations.len()];
                for inner in locations {
                    numbers.push(self.location(inner)?);
                }
                if let Some(metadata) = metadata {
                    numbers.push(self.attribute(metadata, Spelling::Builtin)?);
                }
                (
                    if metadata.is_some() { builtin::FUSED_WITH_METADATA } else { builtin::FUSED },
                    numbers,
                )
            }
        };
        let mut output = Output::with_code(code);
        numbers.into_iter().for_each(|number| output.count(number));
        let entry = self.binary("builtin", output);
        let number = self.add_attribute(entry);
        self.known_locations.insert(location.clone(), number);
        Ok(number)
    }
}

/// Writes the low `width` bits of a number.
fn put_bits(output: &mut Output, bits: u64, width: u32) {
    let bits = bits & u64::MAX >> (64 - width.clamp(1, 64));
    if width <= 8 { output.byte(bits as u8) } else { output.signed(bits as i64) }
}
