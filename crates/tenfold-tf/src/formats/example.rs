//! Reads and writes `tf.Example` and `tf.SequenceExample`. Features stay encoded until they are needed.

use tenfold_ir::{DType, Error, Result, Tensor, bail, ensure, error};

use super::wire::{Field, Reader, put_field, put_value};

/// The field of an `Example` or `SequenceExample` that holds a map from names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Features = 1,
    FeatureLists = 2,
}

fn corrupt() -> Error {
    error!("the data is truncated or corrupt")
}

/// Calls `found` with the name and the encoded value of each entry. The last of a name counts.
pub fn for_each_entry<'a>(
    example: &'a [u8],
    part: Part,
    mut found: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<()> {
    let mut example = Reader(example);
    while !example.is_empty() {
        match example.field().ok_or_else(corrupt)? {
            (number, Field::Bytes(map)) if number == part as u32 => {
                for_each_item(map, |entry| {
                    let (name, value) = map_entry(entry).ok_or_else(corrupt)?;
                    found(name, value);
                    Ok(())
                })?;
            }
            (_, Field::StartGroup | Field::EndGroup) => return Err(corrupt()),
            _ => {}
        }
    }
    Ok(())
}

/// Calls `found` with each item of a message that is one list, such as a `FeatureList`.
pub fn for_each_item<'a>(
    list: &'a [u8],
    mut found: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    let mut list = Reader(list);
    while !list.is_empty() {
        let Some((1, Field::Bytes(item))) = list.field() else { return Err(corrupt()) };
        found(item)?;
    }
    Ok(())
}

fn map_entry(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut entry = Reader(entry);
    match [entry.field()?, entry.field()?] {
        [(1, Field::Bytes(name)), (2, Field::Bytes(value))]
        | [(2, Field::Bytes(value)), (1, Field::Bytes(name))] => {
            entry.is_empty().then_some((name, value))
        }
        _ => None,
    }
}

/// The type of an encoded `Feature`; `None` if it holds no list.
pub fn feature_type(feature: &[u8]) -> Result<Option<DType>> {
    match feature.first() {
        None => Ok(None),
        Some(0x0a) => Ok(Some(DType::String)),
        Some(0x12) => Ok(Some(DType::F32)),
        Some(0x1a) => Ok(Some(DType::I64)),
        Some(_) => Err(corrupt()),
    }
}

/// The values of any number of features of one type.
#[derive(Debug, Clone, PartialEq)]
pub enum FeatureValues {
    Strings(Vec<Vec<u8>>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

impl FeatureValues {
    pub fn new(dtype: DType) -> Result<FeatureValues> {
        Ok(match dtype {
            DType::String => FeatureValues::Strings(Vec::new()),
            DType::F32 => FeatureValues::Floats(Vec::new()),
            DType::I64 => FeatureValues::Ints(Vec::new()),
            _ => bail!("needs features of string, float32 or int64, but got {dtype}"),
        })
    }

    pub fn dtype(&self) -> DType {
        match self {
            FeatureValues::Strings(_) => DType::String,
            FeatureValues::Floats(_) => DType::F32,
            FeatureValues::Ints(_) => DType::I64,
        }
    }

    pub fn count(&self) -> usize {
        match self {
            FeatureValues::Strings(values) => values.len(),
            FeatureValues::Floats(values) => values.len(),
            FeatureValues::Ints(values) => values.len(),
        }
    }

    /// Adds the values of an encoded `Feature`, and gives their number.
    pub fn append(&mut self, feature: &[u8]) -> Result<usize> {
        let Some(found) = feature_type(feature)? else { return Ok(0) };
        ensure!(found == self.dtype(), "expected {}, but found {found}", self.dtype());
        let before = self.count();
        Reader(&feature[1..])
            .bytes()
            .and_then(|list| self.append_list(list))
            .ok_or_else(corrupt)?;
        Ok(self.count() - before)
    }

    fn append_list(&mut self, list: &[u8]) -> Option<()> {
        let mut list = Reader(list);
        while !list.is_empty() {
            match (&mut *self, list.field()?) {
                (Self::Strings(values), (1, Field::Bytes(text))) => values.push(text.into()),
                (Self::Floats(values), (1, Field::Fixed32(bits))) => {
                    values.push(f32::from_bits(bits));
                }
                (Self::Floats(values), (1, Field::Bytes(packed))) => {
                    let (words, []) = packed.as_chunks() else { return None };
                    values.extend(words.iter().map(|&word| f32::from_le_bytes(word)));
                }
                (Self::Ints(values), (1, Field::Varint(value))) => values.push(value as i64),
                (Self::Ints(values), (1, Field::Bytes(packed))) => {
                    let mut packed = Reader(packed);
                    while !packed.is_empty() {
                        values.push(packed.varint()? as i64);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// Adds the elements of a tensor of the same type.
    pub fn extend(&mut self, tensor: &Tensor) -> Result<()> {
        match self {
            FeatureValues::Strings(values) => values.extend_from_slice(tensor.as_strings()?),
            FeatureValues::Floats(values) => values.extend_from_slice(tensor.as_slice()?),
            FeatureValues::Ints(values) => values.extend_from_slice(tensor.as_slice()?),
        }
        Ok(())
    }

    pub fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        Ok(match self {
            FeatureValues::Strings(values) => Tensor::from_strings(shape, values)?,
            FeatureValues::Floats(values) => Tensor::from_vec(shape, values)?,
            FeatureValues::Ints(values) => Tensor::from_vec(shape, values)?,
        })
    }

    /// These values as one `Feature`. Unless it `packs` them, each number has a tag of its own.
    pub fn encode(&self, packs: bool) -> Vec<u8> {
        let (mut list, mut packed, mut feature) = (Vec::new(), Vec::new(), Vec::new());
        let (number, fields): (u32, Vec<Field>) = match self {
            Self::Strings(all) => (1, all.iter().map(|text| Field::Bytes(text)).collect()),
            Self::Floats(all) => (2, all.iter().map(|x| Field::Fixed32(x.to_bits())).collect()),
            Self::Ints(all) => (3, all.iter().map(|&x| Field::Varint(x as u64)).collect()),
        };
        for field in fields {
            match packs && self.dtype() != DType::String {
                true => put_value(&mut packed, field),
                false => put_field(&mut list, 1, field),
            }
        }
        if !packed.is_empty() {
            put_field(&mut list, 1, Field::Bytes(&packed));
        }
        put_field(&mut feature, number, Field::Bytes(&list));
        feature
    }
}

/// An `Example` with these names and encoded features.
pub fn encode<'a>(features: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let (mut map, mut example) = (Vec::new(), Vec::new());
    for (name, feature) in features {
        let mut entry = Vec::new();
        put_field(&mut entry, 1, Field::Bytes(name.as_bytes()));
        put_field(&mut entry, 2, Field::Bytes(feature));
        put_field(&mut map, 1, Field::Bytes(&entry));
    }
    put_field(&mut example, Part::Features as u32, Field::Bytes(&map));
    example
}
