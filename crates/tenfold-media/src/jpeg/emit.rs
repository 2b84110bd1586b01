//! Turning blocks into symbols and bits, and those into Huffman codes.

use bytemuck::cast;
use wide::{CmpGt, i8x16, i16x8, i16x16};

use super::Block;
use super::huffman::Lengths;
use super::markers::Scan;

/// The class of a table, 0 for DC or 1 for AC, and its number.
type TableName = [usize; 2];

pub trait Sink {
    /// Takes a symbol and the `count` low bits of `bits` that follow it.
    fn symbol(&mut self, table: TableName, symbol: u8, bits: u32, count: u32);

    fn bit(&mut self, bit: bool);
}

/// Counts symbols.
pub struct Counter([[[u64; 256]; 2]; 2]);

impl Default for Counter {
    fn default() -> Counter {
        Counter([[[0; 256]; 2]; 2])
    }
}

impl Sink for Counter {
    fn symbol(&mut self, [class, number]: TableName, symbol: u8, _: u32, _: u32) {
        self.0[class][number][usize::from(symbol)] += 1;
    }

    fn bit(&mut self, _: bool) {}
}

impl Counter {
    /// The procedure of annex K.2. An extra symbol keeps the code of all ones out of use.
    pub fn best_codes(&self, [class, number]: TableName) -> Lengths {
        let counts = self.0[class][number].iter().copied().chain([1]).enumerate();
        let mut trees: Vec<_> =
            counts.filter(|&(_, n)| n > 0).map(|(at, n)| (n, vec![at])).collect();
        let mut depths = [0_usize; 257];
        while trees.len() > 1 {
            trees.sort_by_key(|(count, symbols)| (std::cmp::Reverse(*count), symbols[0]));
            let [(count, symbols), (other_count, others)] =
                [(); 2].map(|()| trees.pop().unwrap_or_default());
            let symbols = [symbols, others].concat();
            symbols.iter().for_each(|&symbol| depths[symbol] += 1);
            trees.push((count + other_count, symbols));
        }
        let mut at_depth = [0_usize; 258];
        depths.iter().for_each(|&depth| at_depth[depth] += 1);
        for depth in (17..at_depth.len()).rev() {
            while at_depth[depth] > 0 {
                let shorter = (1..depth - 1).rfind(|&other| at_depth[other] > 0).unwrap_or(1);
                at_depth[depth] -= 2;
                at_depth[depth - 1] += 1;
                at_depth[shorter + 1] += 2;
                at_depth[shorter] -= 1;
            }
        }
        if let Some(deepest) = at_depth[1..].iter_mut().rfind(|count| **count > 0) {
            *deepest -= 1;
        }
        let mut symbols: Vec<u8> =
            (0..=u8::MAX).filter(|&at| depths[usize::from(at)] > 0).collect();
        symbols.sort_by_key(|&symbol| depths[usize::from(symbol)]);
        Lengths { counts: std::array::from_fn(|at| at_depth[at + 1] as u8), symbols }
    }
}

/// Writes codes.
pub struct Writer {
    /// Each symbol's code, and the number of bits in it.
    codes: [[[(u16, u16); 256]; 2]; 2],
    bytes: Vec<u8>,
    /// Its `count` low bits are not yet written.
    buffer: u64,
    count: u32,
}

impl Default for Writer {
    fn default() -> Writer {
        Writer { codes: [[[(0, 0); 256]; 2]; 2], bytes: Vec::new(), buffer: 0, count: 0 }
    }
}

impl Sink for Writer {
    #[inline(always)]
    fn symbol(&mut self, [class, number]: TableName, symbol: u8, bits: u32, count: u32) {
        let (code, length) = self.codes[class % 2][number % 2][usize::from(symbol)];
        self.put(u32::from(code) << count | bits & ((1 << count) - 1), u32::from(length) + count);
    }

    fn bit(&mut self, bit: bool) {
        self.put(bit.into(), 1);
    }
}

impl Writer {
    pub fn learn(&mut self, [class, number]: TableName, lengths: &Lengths) {
        for (symbol, code, length) in lengths.codes() {
            self.codes[class][number][usize::from(symbol)] = (code as u16, length as u16);
        }
    }

    #[inline(always)]
    fn put(&mut self, bits: u32, count: u32) {
        self.buffer = self.buffer << count | u64::from(bits);
        self.count += count;
        if self.count >= 32 {
            self.count -= 32;
            self.bytes.extend_from_slice(&((self.buffer >> self.count) as u32).to_be_bytes());
        }
    }

    /// Appends the bytes to `file`, with a zero after each that would start a marker.
    pub fn finish(mut self, file: &mut Vec<u8>) {
        let length = self.bytes.len() + self.count.div_ceil(8) as usize;
        self.put(u32::MAX, 32);
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, &self.bytes[..length]) {
            file.extend_from_slice(&self.bytes[start..=at]);
            file.push(0);
            start = at + 1;
        }
        file.extend_from_slice(&self.bytes[start..length]);
    }
}

/// Codes the blocks of one scan.
pub struct Coder<'a, S> {
    sink: S,
    scan: &'a Scan,
    /// The last DC coefficient of each member.
    dc: [i16; 4],
    /// The blocks whose ends are not yet written, and the bits that refine them.
    ended: u32,
    corrections: Vec<bool>,
}

impl<'a, S: Sink> Coder<'a, S> {
    pub fn new(sink: S, scan: &'a Scan) -> Self {
        Coder { sink, scan, dc: [0; 4], ended: 0, corrections: Vec::new() }
    }

    pub fn block(&mut self, member: usize, block: &Block) {
        let (scan, codes) = (self.scan, self.scan.members[member].codes);
        if scan.band[0] == 0 {
            let dc = block[0] >> scan.shift;
            let difference = dc - std::mem::replace(&mut self.dc[member], dc);
            match scan.refines {
                true => self.sink.bit(dc & 1 == 1),
                false => self.value([0, codes[0]], 0, difference),
            }
        }
        if scan.band[1] == 0 {
            return;
        }
        let (first, table) = (scan.band[0].max(1), [1, codes[1]]);
        let in_band = (u64::MAX << first) & (u64::MAX >> (63 - scan.band[1]));
        let places = at_least(block, 1 << scan.shift) & in_band;
        let is_open = match scan.refines {
            true => self.refinements(table, block, places),
            false => self.values(table, block, places),
        };
        self.ended += u32::from(is_open);
        // A sequential scan has no runs of ends. The other two limits are libjpeg's.
        if scan.band[0] == 0 || self.ended == 0x7fff || self.corrections.len() > 937 {
            self.write_ends(table);
        }
    }

    pub fn finish(mut self) -> S {
        self.write_ends([1, self.scan.members[0].codes[1]]);
        self.sink
    }

    #[inline(always)]
    fn value(&mut self, table: TableName, zeros: u32, value: i16) {
        let size = 16 - value.unsigned_abs().leading_zeros();
        self.sink.symbol(table, (zeros << 4 | size) as u8, (value + (value >> 15)) as u32, size);
    }

    /// Writes the coefficients at `places`. Tells whether zeros follow them.
    fn values(&mut self, table: TableName, block: &Block, mut places: u64) -> bool {
        let mut next = self.scan.band[0].max(1) as u32;
        if places != 0 {
            self.write_ends(table);
        }
        while places != 0 {
            let place = places.trailing_zeros();
            let (zeros, value) = (place - next, block[place as usize % 64]);
            (0..zeros / 16).for_each(|_| self.value(table, 15, 0));
            self.value(table, zeros % 16, (value.abs() >> self.scan.shift) * value.signum());
            (next, places) = (place + 1, places & (places - 1));
        }
        next as usize <= self.scan.band[1]
    }

    /// Writes one more bit of the coefficients at `places`. Tells whether the block's end is due.
    fn refinements(&mut self, table: TableName, block: &Block, mut places: u64) -> bool {
        let new = places & !at_least(block, 2 << self.scan.shift);
        let (mut next, mut zeros, mut waiting) = (self.scan.band[0] as u32, 0, Vec::new());
        while places != 0 {
            let place = places.trailing_zeros();
            let value = block[place as usize];
            zeros += place - next;
            let mut write = |coder: &mut Self, zeros: u32, value: i16| {
                coder.write_ends(table);
                coder.value(table, zeros, value);
                waiting.drain(..).for_each(|bit| coder.sink.bit(bit));
            };
            while zeros > 15 && new >> place != 0 {
                write(self, 15, 0);
                zeros -= 16;
            }
            if new >> place & 1 == 1 {
                write(self, std::mem::take(&mut zeros), value.signum());
            } else {
                waiting.push(value.abs() >> self.scan.shift & 1 == 1);
            }
            (next, places) = (place + 1, places & (places - 1));
        }
        let is_open = zeros > 0 || next as usize <= self.scan.band[1] || !waiting.is_empty();
        self.corrections.append(&mut waiting);
        is_open
    }

    fn write_ends(&mut self, table: TableName) {
        if let Some(size) = self.ended.checked_ilog2() {
            self.sink.symbol(table, (size << 4) as u8, std::mem::take(&mut self.ended), size);
            self.corrections.drain(..).for_each(|bit| self.sink.bit(bit));
        }
    }
}

/// A bit for each coefficient whose magnitude is `least` or more.
fn at_least(block: &Block, least: i16) -> u64 {
    let pairs: [[i16x8; 2]; 4] = cast(*block);
    pairs.iter().rev().fold(0, |mask, pair| {
        let flags: i16x16 = cast(pair.map(|row| row.abs().cmp_gt(i16x8::splat(least - 1))));
        mask << 16 | i8x16::from_i16x16_saturate(flags).move_mask() as u64
    })
}
