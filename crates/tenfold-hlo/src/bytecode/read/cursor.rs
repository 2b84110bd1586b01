//! Reads the numbers and byte strings that a file is made of.

use tenfold_ir::{Error, Result, ensure, error};

/// A position in one part of a file. No read goes past the end of that part.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    /// Counted from the start of the file.
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Cursor<'a> {
        Cursor { rest: file, offset: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The error for a file that has `problem` at this position.
    pub fn corrupt(&self, problem: impl std::fmt::Display) -> Error {
        error!("the bytecode is corrupt or cut short: {problem}, at byte {}", self.offset)
    }

    /// The next `length` bytes, as a part of their own.
    pub fn take(&mut self, length: u64) -> Result<Cursor<'a>> {
        let left = self.rest.len();
        let split = usize::try_from(length).ok().and_then(|at| self.rest.split_at_checked(at));
        let (part, rest) = split.ok_or_else(|| {
            self.corrupt(format_args!("expected {length} more bytes, but found {left}"))
        })?;
        let part = Cursor { rest: part, offset: self.offset };
        *self = Cursor { rest, offset: self.offset + part.rest.len() };
        Ok(part)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.rest[0])
    }

    /// The trailing zeros of a number's first byte count the bytes that follow it.
    pub fn unsigned(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let following = first.trailing_zeros();
        if following == 0 {
            return Ok((first >> 1).into());
        }
        let mut bytes = [0; 8];
        bytes[..following as usize].copy_from_slice(self.take(following.into())?.rest);
        let high = u64::from_le_bytes(bytes);
        Ok(if following == 8 { high } else { (high << 8 | u64::from(first)) >> (following + 1) })
    }

    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.unsigned()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A number whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Result<(u64, bool)> {
        let number = self.unsigned()?;
        Ok((number >> 1, number & 1 == 1))
    }

    pub fn double(&mut self) -> Result<f64> {
        Ok(f64::from_bits(self.signed()? as u64))
    }

    /// Checks a number of items, each of which takes at least one of the bytes that are left.
    pub fn fitting(&self, count: u64) -> Result<usize> {
        let left = self.rest.len();
        if count > left as u64 {
            return Err(self.corrupt(format_args!("{count} items cannot fit in {left} bytes")));
        }
        Ok(count as usize)
    }

    pub fn count(&mut self) -> Result<usize> {
        let count = self.unsigned()?;
        self.fitting(count)
    }

    /// A count, and then that many items.
    pub fn list<T, C: FromIterator<T>>(
        &mut self,
        mut item: impl FnMut(&mut Cursor<'a>) -> Result<T>,
    ) -> Result<C> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// A length, and then that many bytes.
    pub fn blob(&mut self) -> Result<Cursor<'a>> {
        let length = self.unsigned()?;
        self.take(length)
    }

    /// The item of `table` that `index` refers to.
    pub fn lookup<'t, T>(&self, table: &'t [T], index: u64, what: &str) -> Result<&'t T> {
        let item = usize::try_from(index).ok().and_then(|index| table.get(index));
        item.ok_or_else(|| {
            self.corrupt(format_args!("it refers to {what} {index}, but has {}", table.len()))
        })
    }

    /// The item of `table` that the next number refers to.
    pub fn reference<'t, T>(&mut self, table: &'t [T], what: &str) -> Result<&'t T> {
        let index = self.unsigned()?;
        self.lookup(table, index, what)
    }

    /// Skips the padding up to a multiple of `alignment`.
    pub fn align(&mut self, alignment: u64) -> Result<()> {
        ensure!(
            alignment.is_power_of_two(),
            "{}",
            self.corrupt(format_args!("the alignment {alignment} is not a power of two"))
        );
        self.take((self.offset as u64).wrapping_neg() % alignment).map(drop)
    }

    /// The number and the contents of a section.
    pub fn section(&mut self) -> Result<(u8, Cursor<'a>)> {
        const IS_ALIGNED: u8 = 0x80;
        let (id, length) = (self.byte()?, self.unsigned()?);
        if id & IS_ALIGNED != 0 {
            let alignment = self.unsigned()?;
            self.align(alignment)?;
        }
        Ok((id & !IS_ALIGNED, self.take(length)?))
    }
}
