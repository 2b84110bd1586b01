//! The few kinds of field that these models have. Whatever lies outside the model reads as `None`.

/// The little-endian word at `index`.
pub fn word(words: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*words.as_chunks().0.get(index)?))
}

/// What the offset at the start of `bytes` points to. Offsets only lead forwards.
fn follow(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(word(bytes, 0)? as usize..)
}

fn items(vector: &[u8], width: usize) -> Option<&[u8]> {
    vector.get(4..)?.get(..(word(vector, 0)? as usize).checked_mul(width)?)
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    model: &'a [u8],
    /// The model from this table on.
    rest: &'a [u8],
}

impl<'a> Table<'a> {
    pub fn root(model: &'a [u8]) -> Option<Table<'a>> {
        Some(Table { model, rest: follow(model)? })
    }

    fn field(self, number: usize) -> Option<&'a [u8]> {
        let position = (self.model.len() - self.rest.len()) as i64;
        let layout = usize::try_from(position - i64::from(word(self.rest, 0)? as i32)).ok()?;
        let layout = self.model.get(layout..)?.as_chunks().0;
        let entry = |index: usize| Some(usize::from(u16::from_le_bytes(*layout.get(index)?)));
        let offset = (2 + number < entry(0)? / 2).then(|| entry(2 + number))??;
        self.rest.get(offset..).filter(|_| offset != 0)
    }

    pub fn flag(self, number: usize) -> bool {
        self.field(number).and_then(<[u8]>::first).is_some_and(|&byte| byte != 0)
    }

    pub fn word(self, number: usize) -> Option<u32> {
        word(self.field(number)?, 0)
    }

    /// The bytes of a string, or of a vector whose items have `width` bytes.
    pub fn vector(self, number: usize, width: usize) -> Option<&'a [u8]> {
        items(follow(self.field(number)?)?, width)
    }

    pub fn table(self, number: usize) -> Option<Table<'a>> {
        Some(Table { model: self.model, rest: follow(self.field(number)?)? })
    }

    /// One of a vector of strings.
    pub fn string_at(self, number: usize, index: i32) -> Option<&'a [u8]> {
        let (vector, index) = (follow(self.field(number)?)?, u32::try_from(index).ok()?);
        let offset = vector.get(4 + 4 * index as usize..).filter(|_| Some(index) < word(vector, 0));
        items(follow(offset?)?, 1)
    }
}
