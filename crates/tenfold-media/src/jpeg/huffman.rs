//! Reading Huffman codes.

use crate::Result;

/// A code as a file states it.
#[derive(Clone)]
pub struct Lengths {
    /// How many codes have 1 to 16 bits.
    pub counts: [u8; 16],
    pub symbols: Vec<u8>,
}

impl Lengths {
    /// Each symbol with its code and the number of bits in that.
    pub fn codes(&self) -> impl Iterator<Item = (u8, u32, u32)> {
        let lengths = (1..).zip(self.counts).flat_map(|(n, count)| (0..count).map(move |_| n));
        self.symbols.iter().zip(lengths).scan((0, 0), |(next, bits), (&symbol, length)| {
            let code = *next << (length - *bits);
            (*next, *bits) = (code + 1, length);
            Some((symbol, code, length))
        })
    }
}

const LOOKAHEAD: u32 = 10;

/// What the next [`LOOKAHEAD`] bits hold.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub struct Entry {
    /// The bits to drop; 0 if the code is too long for the table.
    bits: u8,
    /// For AC, the run of zeros times 16, plus the number of bits in the value.
    pub symbol: u8,
    /// The value after the code, if it also fits and so is counted in `bits`; else 0.
    value: i16,
}

pub struct Table {
    short: [Entry; 1 << LOOKAHEAD],
    /// The longer codes, each with the first 16-bit word beyond it.
    long: Vec<(u32, Entry)>,
}

impl Table {
    pub fn new(lengths: &Lengths) -> Result<Box<Table>> {
        let mut table = Box::new(Table { short: [Entry::default(); _], long: Vec::new() });
        for (symbol, code, length) in lengths.codes() {
            ensure!(code < 1 << length, "got a JPEG file with a bad Huffman table");
            let entry = Entry { bits: length as u8, symbol, value: 0 };
            let Some(spare) = LOOKAHEAD.checked_sub(length) else {
                table.long.push(((code + 1) << (16 - length), entry));
                continue;
            };
            let size = u32::from(symbol & 15);
            for rest in 0..1 << spare {
                table.short[(code << spare | rest) as usize] = match size > 0 && size <= spare {
                    true => {
                        let value = signed(rest >> (spare - size), size);
                        Entry { bits: (length + size) as u8, symbol, value }
                    }
                    false => entry,
                };
            }
        }
        Ok(table)
    }

    /// As in libjpeg, bits that are no code stand for the symbol 0.
    #[cold]
    fn find_long(&self, word: u32) -> Entry {
        let found = self.long.get(self.long.partition_point(|&(end, _)| end <= word));
        found.map_or(Entry { bits: 17, symbol: 0, value: 0 }, |&(_, entry)| entry)
    }
}

/// The value that `size` bits stand for: those that start with 0 are negative.
fn signed(bits: u32, size: u32) -> i16 {
    let half = (1 << size) >> 1;
    (if bits < half { bits.wrapping_sub((1 << size) - 1) } else { bits }) as i16
}

/// The zeros that must follow the data of [`Bits`].
pub const PADDING: usize = 8;

/// Reads bytes that have lost their stuffing. Beyond their end there are zeros.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    data: &'a [u8],
    position: usize,
    /// The next `count` bits are at the top.
    buffer: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    pub fn new(data: &'a [u8]) -> Bits<'a> {
        Bits { data, position: 0, buffer: 0, count: 0 }
    }

    pub fn is_overdrawn(&self) -> bool {
        self.position * 8 - self.count as usize > (self.data.len() - PADDING) * 8
    }

    #[inline(always)]
    fn refill(&mut self) {
        let word = self.data.get(self.position..).and_then(<[u8]>::first_chunk);
        self.buffer |= word.map_or(0, |&word| u64::from_be_bytes(word)) >> self.count;
        self.position += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    fn drop(&mut self, count: u32) -> u32 {
        let bits = (self.buffer >> 1) >> (63 - count);
        self.buffer <<= count;
        self.count -= count;
        bits as u32
    }

    /// Up to 16 plain bits.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u32 {
        if self.count < count {
            self.refill();
        }
        self.drop(count)
    }

    /// A symbol, and the value whose number of bits is the symbol's low half.
    #[inline(always)]
    pub fn symbol_and_value(&mut self, table: &Table) -> (u8, i16) {
        self.refill();
        let mut entry = table.short[(self.buffer >> (64 - LOOKAHEAD)) as usize];
        if entry.value != 0 {
            self.drop(entry.bits.into());
            return (entry.symbol, entry.value);
        }
        if entry.bits == 0 {
            entry = table.find_long((self.buffer >> 48) as u32);
        }
        self.drop(entry.bits.into());
        let size = u32::from(entry.symbol & 15);
        (entry.symbol, signed(self.drop(size), size))
    }
}
