//! Encodes attributes as a flatbuffer. Offsets point forwards, so each table comes before its
//! parts, and the tensors' data comes last, where it need not be copied.

use rustc_hash::FxHashMap;
use tenfold_ir::{Attribute, Attributes, DType, List, Result, Scalar, Tensor, bail, ensure, error};
use tenfold_tensor::Buffer;

use super::IDENTIFIER;
use super::schema::{CASE, Field, Fields, Kind, element_code};

/// What runtimes expect of a tensor's data.
pub(super) const DATA_ALIGNMENT: usize = 16;
/// The most bytes in a flatbuffer.
pub(super) const LARGEST: usize = i32::MAX as usize;

/// The pieces of the flatbuffer with this root table, in order.
pub(super) fn encode(root: &Attributes, fields: Fields) -> Result<Vec<Buffer>> {
    let mut encoder = Encoder { bytes: [&[0; 4][..], IDENTIFIER].concat(), ..Encoder::default() };
    let start = encoder.table(root, fields)?;
    encoder.point(0, start);
    let (mut pieces, mut end) = (Vec::new(), encoder.bytes.len());
    for (at, data) in std::mem::take(&mut encoder.data) {
        let start = (end + 4).next_multiple_of(DATA_ALIGNMENT);
        let mut header = vec![0; start - 4 - end];
        header.extend((data.len() as u32).to_le_bytes());
        encoder.point(at, start - 4);
        end = start + data.len();
        pieces.extend([Buffer::new(header), data]);
    }
    pieces.insert(0, Buffer::new(encoder.bytes));
    Ok(pieces)
}

#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    /// Where each layout is, so that tables can share it.
    layouts: FxHashMap<Vec<u16>, usize>,
    /// Data to go at the end, with the position of the offset to it.
    data: Vec<(usize, Buffer)>,
}

/// What a table holds in a slot: a number, or an offset to be filled in.
struct Cell<'a> {
    slot: u16,
    width: usize,
    bits: u64,
    part: Option<(&'a Field, &'a Attribute)>,
}

impl Encoder {
    /// Pads until a header of four bytes is followed by a multiple of `alignment`.
    fn start_header(&mut self, alignment: usize) -> usize {
        let start = (self.bytes.len() + 4).next_multiple_of(alignment.max(4)) - 4;
        self.bytes.resize(start, 0);
        start
    }

    fn point(&mut self, at: usize, target: usize) {
        self.bytes[at..at + 4].copy_from_slice(&((target - at) as u32).to_le_bytes());
    }

    fn table(&mut self, table: &Attributes, fields: Fields) -> Result<usize> {
        let mut cells = Vec::new();
        for field in fields {
            let Some(value) = table.get(field.name) else { continue };
            let named = |error: tenfold_ir::Error| error.about(format_args!("'{}'", field.name));
            cells.push(match number(field.kind, value).map_err(named)? {
                Some((width, bits)) => Cell { slot: field.slot, width, bits, part: None },
                None => Cell { slot: field.slot, width: 4, bits: 0, part: Some((field, value)) },
            });
            if let Kind::Union(_) = field.kind {
                let bits = dictionary(value)?.require::<usize>(CASE)? as u64;
                cells.push(Cell { slot: field.slot - 1, width: 1, bits, part: None });
            }
        }
        cells.sort_by_key(|cell| std::cmp::Reverse(cell.width));
        let layout = self.layout(&cells);
        let start = self.start_header(cells.first().map_or(4, |cell| cell.width));
        self.bytes.extend(((start - layout) as u32).to_le_bytes());
        let mut parts = Vec::new();
        for cell in &cells {
            parts.extend(cell.part.map(|part| (self.bytes.len(), part)));
            self.bytes.extend(&cell.bits.to_le_bytes()[..cell.width]);
        }
        for (at, (field, value)) in parts {
            self.part(at, field.kind, value)?;
        }
        Ok(start)
    }

    /// The position of the layout of a table with these cells.
    fn layout(&mut self, cells: &[Cell]) -> usize {
        let slots = cells.iter().map(|cell| cell.slot + 1).max().unwrap_or(0);
        let mut layout = vec![0; 2 + usize::from(slots)];
        (layout[0], layout[1]) = (4 + 2 * slots, 4);
        for cell in cells {
            layout[2 + usize::from(cell.slot)] = layout[1];
            layout[1] += cell.width as u16;
        }
        *self.layouts.entry(layout).or_insert_with_key(|layout| {
            let start = self.bytes.len().next_multiple_of(2);
            self.bytes.resize(start, 0);
            self.bytes.extend(layout.iter().flat_map(|entry| entry.to_le_bytes()));
            start
        })
    }

    fn vector(&mut self, count: usize, width: usize, items: &[u8]) -> usize {
        let start = self.start_header(width);
        self.bytes.extend((count as u32).to_le_bytes());
        self.bytes.extend(items);
        start
    }

    /// Writes what the offset at `at` points to.
    fn part(&mut self, at: usize, kind: Kind, value: &Attribute) -> Result<()> {
        let start = match (kind, value) {
            (Kind::Data, Attribute::DenseArray(data)) => {
                self.data.extend(data.buffer().map(|data| (at, data.clone())));
                return Ok(());
            }
            (Kind::Subgraphs, _) => return self.part(at, Kind::Vector(DType::I32), value),
            (Kind::Vector(dtype), _) => {
                let items = numbers(value)?;
                let stored = items.cast(dtype)?;
                let fits =
                    dtype.is_float() || stored.to_i64s()? == items.cast(DType::I64)?.to_i64s()?;
                ensure!(fits, "cannot store {} as {dtype}", value.describe());
                self.vector(stored.len(), dtype.width(), stored.bytes())
            }
            (Kind::Bytes, Attribute::String(bytes)) => {
                let start = self.vector(bytes.len(), 1, bytes);
                self.bytes.push(0);
                start
            }
            (Kind::Table(fields), _) => self.table(dictionary(value)?, fields)?,
            (Kind::Union(fields), _) => {
                let table = dictionary(value)?;
                self.table(table, fields(table.require::<usize>(CASE)? as u8))?
            }
            (Kind::Tables(fields), Attribute::Array(tables)) => {
                let start = self.vector(tables.len(), 4, &vec![0; 4 * tables.len()]);
                for (index, table) in tables.iter().enumerate() {
                    let table = self.table(dictionary(table)?, fields)?;
                    self.point(start + 4 + 4 * index, table);
                }
                start
            }
            _ => bail!("cannot store {} in a field of another kind", value.describe()),
        };
        self.point(at, start);
        Ok(())
    }
}

fn dictionary(value: &Attribute) -> Result<&Attributes> {
    match value {
        Attribute::Dict(table) => Ok(table),
        _ => bail!("expected a dictionary, but got {}", value.describe()),
    }
}

/// A list of numbers in any spelling, as a vector.
pub(crate) fn numbers(value: &Attribute) -> Result<Tensor> {
    let integers = || value.to::<Vec<i64>>().map(Tensor::vector);
    let floats = || value.to::<List<f64>>().map(|list| Tensor::vector(list.0));
    match value {
        Attribute::DenseArray(items) => Ok(Tensor::clone(items)),
        _ => (integers().or_else(floats))
            .ok_or_else(|| error!("expected a list of numbers, but got {}", value.describe())),
    }
}

/// The width and bits of a field that is stored inside its table.
fn number(kind: Kind, value: &Attribute) -> Result<Option<(usize, u64)>> {
    let (dtype, number): (DType, Scalar) = match (kind, value) {
        (Kind::Subgraph, _) => return number(Kind::Scalar(DType::I32), value),
        (Kind::Scalar(dtype @ DType::Bool), Attribute::Bool(flag)) => (dtype, (*flag).into()),
        (Kind::Scalar(dtype @ DType::F32), Attribute::Float(real, _)) => (dtype, real.get().into()),
        (Kind::Scalar(dtype), Attribute::Int(whole, _)) if dtype.is_integer() => {
            let fits = dtype.bits() == 64
                || Scalar::from(*whole).convert(dtype).to_i128() == i128::from(*whole);
            ensure!(fits, "is {whole}, which does not fit {dtype}");
            (dtype, (*whole).into())
        }
        (Kind::Element, Attribute::Type(ty)) => return Ok(Some((1, element_code(ty)?.into()))),
        (Kind::Enum(dtype, names), _) => {
            let case = names.iter().position(|&name| Some(name) == value.as_str());
            (dtype, case.ok_or_else(|| error!("has no case {}", value.describe()))?.into())
        }
        (Kind::Scalar(_) | Kind::Element, _) => bail!("cannot be {}", value.describe()),
        _ => return Ok(None),
    };
    Ok(Some((dtype.width(), number.to_bits(dtype) as u64)))
}
