//! The wire format of protocol buffers, for messages that are read in place or have no fixed schema.

/// The value of one field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    StartGroup,
    EndGroup,
    Fixed32(u32),
}

/// The bytes that are still to be read. Each method gives `None` if they are corrupt.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Some(value);
            }
        }
        None
    }

    pub fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    /// Bytes that follow their length.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.varint()?).ok()?;
        self.0.split_off(..length)
    }

    /// The next field, with its number.
    #[inline]
    pub fn field(&mut self) -> Option<(u32, Field<'a>)> {
        let tag = self.varint()? as u32;
        let field = match tag & 7 {
            0 => Field::Varint(self.varint()?),
            1 => Field::Fixed64(u64::from_le_bytes(self.fixed()?)),
            2 => Field::Bytes(self.bytes()?),
            3 => Field::StartGroup,
            4 => Field::EndGroup,
            5 => Field::Fixed32(u32::from_le_bytes(self.fixed()?)),
            _ => return None,
        };
        Some((tag >> 3, field))
    }
}

pub fn put_varint(out: &mut Vec<u8>, value: u64) {
    prost::encoding::encode_varint(value, out);
}

/// Writes a value without a tag, as it stands in a packed list.
pub fn put_value(out: &mut Vec<u8>, field: Field) {
    match field {
        Field::Varint(value) => put_varint(out, value),
        Field::Fixed64(value) => out.extend(value.to_le_bytes()),
        Field::Fixed32(value) => out.extend(value.to_le_bytes()),
        Field::StartGroup | Field::EndGroup => {}
        Field::Bytes(bytes) => {
            put_varint(out, bytes.len() as u64);
            out.extend(bytes);
        }
    }
}

pub fn put_field(out: &mut Vec<u8>, number: u32, field: Field) {
    let wire_type = match field {
        Field::Varint(_) => 0,
        Field::Fixed64(_) => 1,
        Field::Bytes(_) => 2,
        Field::StartGroup => 3,
        Field::EndGroup => 4,
        Field::Fixed32(_) => 5,
    };
    put_varint(out, u64::from(number) << 3 | wire_type);
    put_value(out, field);
}
