//! One row as its file has it, and where that is.

use std::rc::Rc;

use serde_json::Value;
use tenfold_ir::{Error, Location, Name, Result, Tensor};
use tenfold_tf::formats::example::{Part, for_each_entry};

pub enum Record {
    Json(Value),
    /// A row of CSV, with the header if there is one.
    Cells(Option<Rc<[String]>>, Vec<String>),
    /// An entry of a TFRecord file.
    Serialized(Vec<u8>),
    Line(Vec<u8>),
    /// A row of each array. One from a .npy file has no name.
    Arrays(Vec<(Name, Tensor)>),
    File(Vec<u8>),
}

/// The value that a row has for one input.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Json(&'a Value),
    Cells(&'a [String]),
    /// An encoded `Feature`.
    Feature(&'a [u8]),
    Array(&'a Tensor),
    Bytes(&'a [u8]),
}

impl Record {
    /// The fields that have names.
    pub fn fields(&self) -> Result<Vec<(&[u8], Field<'_>)>> {
        let mut fields = Vec::new();
        match self {
            Record::Json(Value::Object(named)) => {
                fields.extend(
                    named.iter().map(|(name, value)| (name.as_bytes(), Field::Json(value))),
                );
            }
            Record::Cells(Some(header), cells) => {
                let named = header.iter().zip(cells.chunks(1));
                fields.extend(named.map(|(name, cell)| (name.as_bytes(), Field::Cells(cell))));
            }
            Record::Serialized(example) => {
                let keep = |name, feature| fields.push((name, Field::Feature(feature)));
                for_each_entry(example, Part::Features, keep)
                    .map_err(|cause| cause.about("expected a tf.Example, but"))?;
            }
            Record::Arrays(arrays) => {
                fields
                    .extend(arrays.iter().map(|(name, row)| (name.as_bytes(), Field::Array(row))));
            }
            _ => {}
        }
        Ok(fields)
    }

    /// The row as one value.
    pub fn whole(&self) -> Option<Field<'_>> {
        match self {
            Record::Json(Value::Object(named)) if !named.keys().eq(["b64"]) => None,
            Record::Json(value) => Some(Field::Json(value)),
            Record::Cells(_, cells) => Some(Field::Cells(cells)),
            Record::Serialized(bytes) | Record::Line(bytes) | Record::File(bytes) => {
                Some(Field::Bytes(bytes))
            }
            Record::Arrays(arrays) => match &arrays[..] {
                [(_, only)] => Some(Field::Array(only)),
                _ => None,
            },
        }
    }
}

#[derive(Clone)]
pub struct Place {
    pub file: Name,
    /// Counted from 1; `None` if the whole file is the row.
    pub row: Option<usize>,
    pub line: Option<u64>,
}

impl Place {
    pub fn describe(&self) -> String {
        match (self.row, self.line) {
            (None, _) => self.file.to_string(),
            (Some(row), Some(line)) if line != row as u64 => {
                format!("row {row} of {}, on line {line}", self.file)
            }
            (Some(row), _) => format!("row {row} of {}", self.file),
        }
    }

    pub fn blame(&self, cause: Error) -> Error {
        cause.at(&Location::file(self.describe()))
    }
}
