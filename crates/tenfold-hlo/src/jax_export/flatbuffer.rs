//! Reads the tables of a flatbuffer. Whatever lies outside the file reads as `None`.

#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a [u8],
    position: usize,
}

fn bytes_at<const N: usize>(file: &[u8], position: usize) -> Option<[u8; N]> {
    file.get(position..)?.first_chunk().copied()
}

/// Where the offset at `position` points.
fn follow(file: &[u8], position: usize) -> Option<usize> {
    position.checked_add(u32::from_le_bytes(bytes_at(file, position)?) as usize)
}

/// The items of `width` bytes in the vector at `position`.
fn vector(file: &[u8], position: usize, width: usize) -> Option<&[u8]> {
    let count = u32::from_le_bytes(bytes_at(file, position)?) as usize;
    file[position + 4..].get(..count.checked_mul(width)?)
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Option<Table<'a>> {
        Some(Table { file, position: follow(file, 0)? })
    }

    /// The position of a field, unless it is left out.
    fn field(&self, number: usize) -> Option<usize> {
        let distance = i32::from_le_bytes(bytes_at(self.file, self.position)?);
        let layout = self.position.checked_add_signed((distance as isize).checked_neg()?)?;
        let entry =
            |at: usize| Some(usize::from(u16::from_le_bytes(bytes_at(self.file, layout + at)?)));
        let at = 4 + 2 * number;
        let offset = (at < entry(0)?).then(|| entry(at))??;
        (offset != 0).then_some(self.position + offset)
    }

    /// A field of one byte; zero if it is left out.
    pub fn byte(&self, number: usize) -> u8 {
        self.field(number).and_then(|at| self.file.get(at).copied()).unwrap_or(0)
    }

    /// The file from the start of a vector's items, whatever length it claims.
    pub fn rest_from(&self, number: usize) -> Option<&'a [u8]> {
        self.file.get(follow(self.file, self.field(number)?)?.checked_add(4)?..)
    }

    /// The bytes of a vector with items of `width` bytes; none if it is left out.
    pub fn vector(&self, number: usize, width: usize) -> Option<&'a [u8]> {
        let Some(field) = self.field(number) else { return Some(&[]) };
        vector(self.file, follow(self.file, field)?, width)
    }

    /// Where each offset in a vector points.
    fn targets(&self, number: usize) -> Option<Vec<usize>> {
        let Some(field) = self.field(number) else { return Some(Vec::new()) };
        let start = follow(self.file, field)?;
        let count = vector(self.file, start, 4)?.len() / 4;
        (0..count).map(|index| follow(self.file, start + 4 + 4 * index)).collect()
    }

    pub fn tables(&self, number: usize) -> Option<Vec<Table<'a>>> {
        let table = |position| Table { file: self.file, position };
        Some(self.targets(number)?.into_iter().map(table).collect())
    }

    pub fn strings(&self, number: usize) -> Option<Vec<&'a [u8]>> {
        self.targets(number)?.into_iter().map(|at| vector(self.file, at, 1)).collect()
    }
}
