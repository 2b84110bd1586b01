//! Decides which field of a record goes to which input, and converts it.

use serde_json::Value;
use tenfold::TensorSpec;
use tenfold::internal::{Layout, type_of};
use tenfold_ir::{DType, Dim, Error, Result, Shape, Tensor, bail, ensure, error};
use tenfold_tf::formats::example::{FeatureValues, feature_type};
use tenfold_tf::host::rows::zeros;

use super::Reading;
use super::record::{Field, Record};
use crate::inputs::cell::Cells;
use crate::inputs::nested::{Composite, Nest};
use crate::inputs::{Target, convert, image, json, sound};

pub(super) enum Slot<'a> {
    Dense(&'a TensorSpec),
    Nested(Composite<'a>),
}

impl<'a> Slot<'a> {
    fn name(&self) -> &'a str {
        match self {
            Slot::Dense(spec) => spec.name(),
            Slot::Nested(composite) => composite.name,
        }
    }

    fn is_required(&self) -> bool {
        !matches!(self, Slot::Dense(spec) if spec.is_optional())
    }
}

/// What one row gives one input.
#[derive(Clone)]
pub(super) enum Item {
    /// The input keeps its default.
    Absent,
    /// A slice along the input's first axis, without that axis.
    Example(Tensor),
    /// The whole of an input that has no batch axis.
    Alone(Tensor),
    Nested(Nest),
}

pub(super) struct Binding<'a> {
    reading: Reading<'a>,
    pub slots: Vec<Slot<'a>>,
    /// The one size that the signature allows a batch, if it fixes that.
    pub batch_size: Option<usize>,
    /// Whether inputs are fields of a record, and not all of one. The first record settles it.
    is_by_name: Option<bool>,
    /// Whether an input that no column of CSV names takes all that no other input does.
    pub takes_rest: bool,
}

impl<'a> Binding<'a> {
    pub fn new(reading: Reading<'a>) -> Result<Binding<'a>> {
        let mut binding = Binding {
            reading,
            slots: Vec::new(),
            batch_size: None,
            is_by_name: None,
            takes_rest: false,
        };
        binding.slots = binding.deal(&|_| false);
        ensure!(!binding.slots.is_empty(), "the signature has no input left for the data");
        for (input, _) in binding.reading.columns {
            if !binding.slots.iter().any(|slot| slot.name() == input) {
                binding.reading.signature.input(input).map_err(|cause| error!("{cause}"))?;
            }
        }
        Ok(binding)
    }

    /// The open inputs. Components make up one, unless the data `has` a later one by name.
    fn deal(&self, has: &dyn Fn(&str) -> bool) -> Vec<Slot<'a>> {
        let (inputs, is_open) = (self.reading.signature.inputs(), self.reading.is_open);
        let (mut taken, mut slots) = (vec![false; inputs.len()], Vec::new());
        for (index, spec) in inputs.iter().enumerate().filter(|(_, spec)| is_open(spec)) {
            let name = spec.name().rsplit_once('/').map_or(spec.name(), |(name, _)| name);
            let is_free = |&at: &usize| !taken[at] && is_open(&inputs[at]);
            let layout = Layout::find(inputs, name).filter(|layout| {
                layout.positions.contains(&index)
                    && layout.positions.iter().all(is_free)
                    && !layout.positions[1..].iter().any(|&at| has(inputs[at].name()))
            });
            if let Some(layout) = layout {
                layout.positions.iter().for_each(|&at| taken[at] = true);
                slots.push(Slot::Nested(Composite::new(name, &layout, inputs)));
            } else if !taken[index] {
                slots.push(Slot::Dense(spec));
            }
        }
        slots
    }

    /// The name that the data has for an input.
    fn column<'n>(&'n self, input: &'n str) -> &'n str {
        let renamed = self.reading.columns.iter().find(|(own, _)| own == input);
        renamed.map_or(input.strip_suffix(":0").unwrap_or(input), |(_, column)| column)
    }

    /// The names in the data that inputs can take.
    pub fn columns(&self) -> Vec<&str> {
        let specs = self.reading.signature.inputs().iter().map(TensorSpec::name);
        let slots = self.slots.iter().map(|slot| slot.name());
        specs.chain(slots).map(|input| self.column(input)).collect()
    }

    /// The position of the slot that takes a record with no names.
    fn only(&self) -> Option<usize> {
        let mut required = (0..self.slots.len()).filter(|&at| self.slots[at].is_required());
        match (required.next(), required.next(), self.slots.len()) {
            _ if !self.reading.columns.is_empty() => None,
            (Some(only), None, _) => Some(only),
            (_, _, count) => (count == 1).then_some(0),
        }
    }

    pub fn only_target(&self) -> Option<Target<'a>> {
        match &self.slots[self.only()?] {
            Slot::Dense(spec) => Target::of(spec).ok(),
            Slot::Nested(composite) => composite.target().ok(),
        }
    }

    /// The error for data that has no value for an input.
    pub fn unmatched(&self, found: &str) -> Error {
        let names: Vec<&str> = self.slots.iter().map(|slot| self.column(slot.name())).collect();
        error!("expected values named {}, but {found}", names.join(", "))
            .help("--column INPUT=NAME takes an input from a column or feature of another name")
    }

    /// Settles how records are read, from the first.
    fn start(&mut self, record: &Record) -> bool {
        let fields = record.fields().unwrap_or_default();
        let has =
            |input: &str| fields.iter().any(|(name, _)| *name == self.column(input).as_bytes());
        let slots = self.deal(&has);
        let has_any = slots.iter().any(|slot| has(slot.name()));
        self.slots = slots;
        let takes_whole = match record {
            Record::Serialized(_) => {
                self.only_target().is_some_and(|only| only.dtype == DType::String)
            }
            _ => self.only().is_some() && record.whole().is_some(),
        };
        *self.is_by_name.insert(has_any || !takes_whole)
    }

    /// The cells that no input names, if just one input is left to take them.
    fn rest(&self, record: &Record) -> Option<Vec<String>> {
        let (true, Record::Cells(Some(header), cells)) = (self.takes_rest, record) else {
            return None;
        };
        let required = self.slots.iter().filter(|slot| slot.is_required());
        let unnamed =
            required.filter(|slot| !header.iter().any(|it| it == self.column(slot.name())));
        let (taken, named) = (self.columns(), header.iter().zip(cells));
        let rest = named.filter(|(name, _)| !taken.contains(&name.as_str()));
        let rest =
            (unnamed.count() == 1).then(|| Vec::from_iter(rest.map(|(_, cell)| cell.clone())));
        rest.filter(|rest| !rest.is_empty())
    }

    /// An item for each slot.
    pub fn items(&mut self, record: &Record) -> Result<Vec<Item>> {
        let is_by_name = self.is_by_name.unwrap_or_else(|| self.start(record));
        let (fields, only) = (if is_by_name { record.fields()? } else { Vec::new() }, self.only());
        let rest = self.rest(record);
        let mut items = Vec::with_capacity(self.slots.len());
        for (index, slot) in self.slots.iter().enumerate() {
            let column = self.column(slot.name());
            let named = fields.iter().rfind(|(name, _)| *name == column.as_bytes());
            let whole = || record.whole().filter(|_| !is_by_name && only == Some(index));
            let others = || rest.as_deref().filter(|_| slot.is_required()).map(Field::Cells);
            items.push(
                match (named.map(|&(_, field)| field).or_else(whole).or_else(others), slot) {
                    (Some(field), Slot::Dense(spec)) => self.dense(field, spec)?,
                    (Some(field), Slot::Nested(composite)) => {
                        Item::Nested(nested(field, composite)?)
                    }
                    // An example leaves out a feature that has no values.
                    (None, Slot::Nested(composite)) if matches!(record, Record::Serialized(_)) => {
                        Item::Nested(composite.row(&Value::Null)?)
                    }
                    (None, _) if !slot.is_required() => Item::Absent,
                    (None, _) => {
                        let names =
                            fields.iter().take(40).map(|(name, _)| String::from_utf8_lossy(name));
                        let names: Vec<_> = names.collect();
                        return Err(self.unmatched(&format!("'{column}' is not among {names:?}")));
                    }
                },
            );
            if let (Slot::Dense(spec), Some(Item::Example(_))) = (slot, items.last()) {
                let fixed = type_of(spec).shape().dim(0).get().filter(|&size| size > 0);
                self.batch_size = self.batch_size.or(fixed);
            }
        }
        Ok(items)
    }

    fn dense(&self, field: Field, spec: &TensorSpec) -> Result<Item> {
        let whole = Target::of(spec)?;
        // Files are fitted to a batch of one, whatever size the signature gives a batch.
        let inner = whole.shape.dims().and_then(|dims| dims.get(1..));
        let one: Option<Shape> = inner.filter(|inner| !inner.is_empty()).map(|inner| {
            let first = if whole.shape.dim(0).is_known() && inner.len() != 2 {
                1.into()
            } else {
                whole.shape.dim(0)
            };
            [&[first], inner].concat()[..].into()
        });
        let media = Target { shape: one.as_ref().unwrap_or(whole.shape), ..whole };
        let values = match field {
            Field::Bytes(bytes) if whole.dtype != DType::String => {
                return self.media(bytes, &media);
            }
            Field::Feature(feature)
                if whole.dtype != DType::String
                    && feature_type(feature)? == Some(DType::String) =>
            {
                let files = feature_values(feature, DType::String)?;
                match files.as_strings()? {
                    [file] if image::is_image(file) || sound::is_wav(file) => {
                        return self.media(file, &media);
                    }
                    _ => convert::to_dtype(&files, &whole)?,
                }
            }
            Field::Cells([cell]) if holds_list(cell, &whole) => {
                values(Field::Json(&json::parse(cell)?), &whole)?
            }
            _ => values(field, &whole)?,
        };
        let is_own_shape = matches!(field, Field::Json(_) | Field::Array(_));
        match (inner.map(|inner| example_shape(values.shape(), inner)), whole.shape.rank()) {
            (_, None) => Ok(Item::Example(values)),
            (Some(Some(shape)), _) => Ok(Item::Example(values.reshape(&shape)?)),
            (_, Some(0)) if values.len() == 1 => Ok(Item::Alone(values.reshape(&[])?)),
            _ if is_own_shape && whole.accepts(values.shape()) => Ok(Item::Alone(values)),
            _ => bail!(
                "the input '{}' is {spec}, but the row has values of shape {:?} for it",
                spec.name(),
                values.shape()
            ),
        }
    }

    fn media(&self, file: &[u8], target: &Target) -> Result<Item> {
        let tensor = match sound::is_wav(file) {
            true => sound::read(file, target)?,
            false => image::read(file, target, self.reading.image)?,
        };
        Ok(match tensor.shape() {
            [1, example @ ..] if !example.is_empty() => Item::Example(tensor.reshape(example)?),
            _ => Item::Alone(tensor),
        })
    }
}

/// Whether a cell of CSV is a list in JSON, and not one string that begins like one.
fn holds_list(cell: &str, target: &Target) -> bool {
    let is_one_string = target.dtype == DType::String
        && target.shape.dims().is_none_or(|dims| dims.iter().skip(1).all(|&dim| dim == 1));
    cell.trim_start().starts_with('[') && !is_one_string
}

/// The shape `found` if it fits, or else the one that a flat list of as many values fills.
fn example_shape(found: &[usize], wanted: &[Dim]) -> Option<Vec<usize>> {
    if Shape::from(wanted).is_compatible(&found.into()) {
        return Some(found.into());
    }
    let count: usize = found.iter().product();
    let known = wanted.iter().filter_map(|dim| dim.get()).fold(1, usize::saturating_mul);
    let fits = match wanted.iter().filter(|dim| !dim.is_known()).count() {
        0 => count == known,
        1 => known > 0 && count.is_multiple_of(known),
        _ => false,
    };
    let sizes = wanted.iter().map(|dim| dim.get().unwrap_or_else(|| count / known));
    (fits && found.len() <= 1).then(|| sizes.collect())
}

fn feature_values(feature: &[u8], dtype: DType) -> Result<Tensor> {
    let Some(stored) = feature_type(feature)? else { return zeros(dtype, &[0]) };
    let mut values = FeatureValues::new(stored)?;
    let count = values.append(feature)?;
    values.into_tensor(&[count])
}

/// The values of a field in the input's type, and in the shape that the field gives them.
fn values(field: Field, target: &Target) -> Result<Tensor> {
    static ANY: Shape = Shape::UNRANKED;
    match field {
        Field::Json(value) => json::read(value, &Target { shape: &ANY, ..*target }),
        Field::Array(array) => convert::to_dtype(array, target),
        Field::Feature(feature) => {
            convert::to_dtype(&feature_values(feature, target.dtype)?, target)
        }
        Field::Bytes(bytes) => {
            convert::to_dtype(&Tensor::from_strings(&[], vec![bytes.into()])?, target)
        }
        Field::Cells(texts) => {
            let mut cells = Cells::new(target);
            for (at, text) in texts.iter().enumerate() {
                let place = || match texts.len() {
                    1 => "its cell".into(),
                    _ => format!("column {}", at + 1),
                };
                cells.push(text, place)?;
            }
            cells.finish(&[texts.len()][..usize::from(texts.len() != 1)])
        }
    }
}

fn nested(field: Field, composite: &Composite) -> Result<Nest> {
    match field {
        Field::Json(row) => composite.row(row),
        Field::Cells([cell]) if cell.is_empty() => composite.row(&Value::Null),
        Field::Cells([cell]) if cell.trim_start().starts_with('[') => {
            composite.row(&json::parse(cell)?)
        }
        _ => composite.list(values(field, &composite.target()?)?),
    }
}
