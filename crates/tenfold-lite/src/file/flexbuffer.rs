//! FlexBuffers, the format without a schema in which custom ops keep their options.

use tenfold_ir::{Attribute, AttributeValue, Attributes, List, Name, Result, bail, error};

const NULL: u8 = 0;
const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const KEY: u8 = 4;
const STRING: u8 = 5;
const INDIRECT_INT: u8 = 6;
const INDIRECT_FLOAT: u8 = 8;
const MAP: u8 = 9;
const VECTOR: u8 = 10;
/// Vectors of one type follow, in the order of [`INT`] to [`STRING`].
const VECTOR_OF_INTS: u8 = 11;
/// Pairs, triples and quadruples follow, each of [`INT`], [`UINT`] and [`FLOAT`].
const PAIR_OF_INTS: u8 = 16;
const BLOB: u8 = 25;
const BOOL: u8 = 26;
const VECTOR_OF_BOOLS: u8 = 36;

/// The value in `bytes`: maps become dictionaries, and all vectors become lists.
pub fn read(bytes: &[u8]) -> Result<Attribute> {
    let root = || {
        let &[.., packed, width] = bytes else { return None };
        let at = bytes.len().checked_sub(2 + usize::from(width))?;
        Reader { bytes, allowance: 16 * bytes.len() }.value(at, width.into(), packed, 0)
    };
    root().ok_or_else(|| error!("has options that are not a valid FlexBuffer"))
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// Values may share their parts, so this bounds the size of the result.
    allowance: usize,
}

impl Reader<'_> {
    fn unsigned(&self, at: usize, width: usize) -> Option<u64> {
        let bytes =
            self.bytes.get(at..)?.get(..width).filter(|_| matches!(width, 1 | 2 | 4 | 8))?;
        Some(bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    fn follow(&self, at: usize, width: usize) -> Option<usize> {
        at.checked_sub(self.unsigned(at, width)? as usize)
    }

    fn string(&mut self, start: usize, length: usize) -> Option<Attribute> {
        self.allowance = self.allowance.checked_sub(length)?;
        self.bytes.get(start..)?.get(..length).map(Attribute::string)
    }

    /// The value in a cell of `width` bytes. `packed` has its type, and the width of what it
    /// points to.
    fn value(&mut self, at: usize, width: usize, packed: u8, depth: usize) -> Option<Attribute> {
        self.allowance = self.allowance.checked_sub(1).filter(|_| depth < 64)?;
        let (kind, inner, bits) = (packed >> 2, 1 << (packed & 3), self.unsigned(at, width)?);
        let spare = 64 - 8 * width;
        match (kind, width) {
            (NULL, _) => return Some(Attribute::Unit),
            (INT, _) => return ((bits << spare).cast_signed() >> spare).into_attribute(),
            (UINT, _) => return bits.cast_signed().into_attribute(),
            (FLOAT, 4) => return f32::from_bits(bits as u32).into_attribute(),
            (FLOAT, 8) => return f64::from_bits(bits).into_attribute(),
            (BOOL, _) => return (bits != 0).into_attribute(),
            _ => {}
        }
        let start = self.follow(at, width)?;
        let length =
            start.checked_sub(inner).and_then(|at| self.unsigned(at, inner)).map(|n| n as usize);
        let (count, item) = match kind {
            KEY => {
                return self.string(start, self.bytes[start..].iter().position(|&byte| byte == 0)?);
            }
            STRING | BLOB => return self.string(start, length?),
            INDIRECT_INT..=INDIRECT_FLOAT => {
                return self.value(start, inner, (kind - INDIRECT_INT + INT) << 2, depth + 1);
            }
            MAP | VECTOR => (length?, None),
            VECTOR_OF_INTS..PAIR_OF_INTS => (length?, Some((kind - VECTOR_OF_INTS + INT).min(KEY))),
            PAIR_OF_INTS..BLOB => {
                (usize::from(kind - PAIR_OF_INTS) / 3 + 2, Some((kind - PAIR_OF_INTS) % 3 + INT))
            }
            VECTOR_OF_BOOLS => (length?, Some(BOOL)),
            _ => return None,
        };
        let types = self.bytes.get(start.checked_add(count.checked_mul(inner)?)?..)?;
        let mut items = Vec::new();
        for index in 0..count {
            let packed = item.map(|kind| kind << 2).or_else(|| types.get(index).copied())?;
            items.push(self.value(start + index * inner, inner, packed, depth + 1)?);
        }
        if kind != MAP {
            return List(items).into_attribute();
        }
        let header = start.checked_sub(3 * inner)?;
        let (keys, width) =
            (self.follow(header, inner)?, self.unsigned(header + inner, inner)? as u8);
        let mut entries = Vec::new();
        for (index, item) in items.into_iter().enumerate() {
            let key =
                self.value(keys + index * usize::from(width), width.into(), KEY << 2, depth + 1)?;
            entries.push((key.to::<Name>()?, item));
        }
        Attributes::from_iter(entries).into_attribute()
    }
}

/// The FlexBuffer of a boolean, number or string, or of lists and dictionaries of them.
pub fn write(value: &Attribute) -> Result<Vec<u8>> {
    let mut writer = Writer(Vec::new());
    let root = writer.value(value)?;
    writer.cells(&[root]);
    writer.0.extend([root.packed(), WIDTH as u8]);
    Ok(writer.0)
}

/// The width of every cell that is written.
const WIDTH: usize = 8;

/// A type, with the bits of a number or the position of anything else.
#[derive(Clone, Copy)]
struct Cell(u8, u64);

impl Cell {
    fn packed(self) -> u8 {
        self.0 << 2 | WIDTH.ilog2() as u8
    }
}

struct Writer(Vec<u8>);

impl Writer {
    /// Writes `cells`, and gives the position after the last.
    fn cells(&mut self, cells: &[Cell]) -> u64 {
        self.0.resize(self.0.len().next_multiple_of(WIDTH), 0);
        for &Cell(kind, bits) in cells {
            let is_inline = matches!(kind, NULL | INT | UINT | FLOAT | BOOL);
            self.0.extend(if is_inline { bits } else { self.0.len() as u64 - bits }.to_le_bytes());
        }
        self.0.len() as u64
    }

    fn vector(&mut self, kind: u8, header: &[Cell], items: &[Cell]) -> Cell {
        let start = self.cells(&[header, &[Cell(UINT, items.len() as u64)]].concat());
        self.cells(items);
        if matches!(kind, MAP | VECTOR) {
            self.0.extend(items.iter().map(|item| item.packed()));
        }
        Cell(kind, start)
    }

    fn text(&mut self, kind: u8, bytes: &[u8]) -> Cell {
        let start = self.cells(&[Cell(UINT, bytes.len() as u64)]);
        self.0.extend(bytes.iter().chain(&[0]));
        Cell(kind, start)
    }

    fn value(&mut self, value: &Attribute) -> Result<Cell> {
        Ok(match value {
            Attribute::Unit => Cell(NULL, 0),
            Attribute::Bool(flag) => Cell(BOOL, (*flag).into()),
            Attribute::Int(number, _) => Cell(INT, number.cast_unsigned()),
            Attribute::Float(number, _) => Cell(FLOAT, number.get().to_bits()),
            Attribute::String(bytes) => self.text(STRING, bytes),
            Attribute::Array(items) => {
                let items: Vec<Cell> =
                    items.iter().map(|item| self.value(item)).collect::<Result<_>>()?;
                self.vector(VECTOR, &[], &items)
            }
            Attribute::Dict(entries) => {
                let keys: Vec<Cell> =
                    entries.iter().map(|(key, _)| self.text(KEY, key.as_bytes())).collect();
                let keys = self.vector(VECTOR_OF_INTS + KEY - INT, &[], &keys);
                let items: Vec<Cell> =
                    entries.iter().map(|(_, item)| self.value(item)).collect::<Result<_>>()?;
                self.vector(MAP, &[keys, Cell(UINT, WIDTH as u64)], &items)
            }
            _ => bail!("a FlexBuffer cannot hold {}", value.describe()),
        })
    }
}
