//! Elements of any type in a row, which tables copy without knowing what they mean.

use std::ops::Range;

use tenfold_ir::{DType, Result, Tensor};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::check_allocation;

/// Borrowed elements: strings, or numbers of `width` bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Cells<'a> {
    Strings(&'a [Vec<u8>]),
    Numbers { bytes: &'a [u8], width: usize },
}

impl<'a> Cells<'a> {
    pub fn of(tensor: &'a Tensor) -> Cells<'a> {
        match tensor.as_strings() {
            Ok(strings) => Cells::Strings(strings),
            Err(_) => Cells::Numbers { bytes: tensor.bytes(), width: tensor.dtype().width() },
        }
    }

    /// The bytes of one element.
    pub fn get(self, index: usize) -> &'a [u8] {
        match self {
            Cells::Strings(strings) => &strings[index],
            Cells::Numbers { bytes, width } => &bytes[index * width..][..width],
        }
    }

    /// One of the rows of `length` elements.
    pub fn row(self, index: usize, length: usize) -> Cells<'a> {
        let Range { start, end } = index * length..(index + 1) * length;
        match self {
            Cells::Strings(strings) => Cells::Strings(&strings[start..end]),
            Cells::Numbers { bytes, width } => {
                Cells::Numbers { bytes: &bytes[start * width..end * width], width }
            }
        }
    }
}

/// Owned elements. Only the field for its type is in use.
#[derive(Clone)]
pub struct Column {
    dtype: DType,
    bytes: Vec<u8>,
    strings: Vec<Vec<u8>>,
}

impl Column {
    pub fn new(dtype: DType) -> Column {
        Column { dtype, bytes: Vec::new(), strings: Vec::new() }
    }

    /// Zeros, or empty strings.
    pub fn zeros(dtype: DType, count: usize) -> Result<Column> {
        let mut column = Column::new(dtype);
        if dtype == DType::String {
            check_allocation(count, size_of::<Vec<u8>>())?;
            column.strings = vec![Vec::new(); count];
        } else {
            column.bytes = vec![0; check_allocation(count, dtype.width())?];
        }
        Ok(column)
    }

    pub fn cells(&self) -> Cells<'_> {
        match self.dtype {
            DType::String => Cells::Strings(&self.strings),
            dtype => Cells::Numbers { bytes: &self.bytes, width: dtype.width() },
        }
    }

    pub fn push(&mut self, cells: Cells) {
        match cells {
            Cells::Strings(strings) => self.strings.extend_from_slice(strings),
            Cells::Numbers { bytes, .. } => self.bytes.extend_from_slice(bytes),
        }
    }

    /// Overwrites one of the rows that are as long as `row`.
    pub fn set_row(&mut self, index: usize, row: Cells) {
        match row {
            Cells::Strings(row) => {
                self.strings[index * row.len()..][..row.len()].clone_from_slice(row)
            }
            Cells::Numbers { bytes, .. } => {
                self.bytes[index * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }

    pub fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        Ok(match self.dtype {
            DType::String => Tensor::from_strings(shape, self.strings)?,
            dtype => Tensor::from_buffer(dtype, shape, Buffer::new(self.bytes))?,
        })
    }
}
