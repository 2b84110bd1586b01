//! Functions of one element, by lookup.

use std::array::from_fn;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tenfold_kernels::Context;
use tenfold_kernels::parts::check_dense;

use crate::pooling::in_parts;
use crate::simd::Simd;
use crate::{Centred, Kernels, Kind};

/// The entries for a range of indices. An index beyond it counts as the nearest one.
#[derive(Clone, Debug)]
pub struct Table {
    /// In whole words, which aligns them.
    words: Vec<u32>,
    count: usize,
    /// Of an entry, in bytes.
    width: usize,
    index: Centred,
    bytes: Option<Box<ByteTable>>,
}

/// A byte for each byte.
#[derive(Clone, Debug)]
pub(crate) struct ByteTable {
    pub entries: [u8; 256],
    /// For shuffles of 16 bytes, and for each half of the entries: the last 16, and then what
    /// changes from each 16 to those before.
    #[allow(dead_code, reason = "only x86 needs them")]
    pub steps: [[[u8; 16]; 2]; 8],
}

impl ByteTable {
    fn new(entries: [u8; 256]) -> ByteTable {
        let change = |step: usize, half: usize, byte: usize| {
            let at = 128 * half + 16 * (7 - step) + byte;
            entries[at] ^ if step == 0 { 0 } else { entries[at + 16] }
        };
        let steps = from_fn(|step| from_fn(|half| from_fn(|byte| change(step, half, byte))));
        ByteTable { entries, steps }
    }
}

/// The CPU must have the instruction set.
pub(crate) unsafe fn look_up_bytes<S: Simd>(table: &ByteTable, indices: &[u8], output: &mut [u8]) {
    let (whole, rest) = output.split_at_mut(output.len() / S::BYTES * S::BYTES);
    map(&indices[whole.len()..], rest, |byte| table.entries[usize::from(byte)]);
    // SAFETY: the caller vouches for the instruction set, and each chunk is a vector.
    unsafe {
        S::run(
            #[inline(always)]
            move |s| {
                for (to, from) in
                    whole.chunks_exact_mut(S::BYTES).zip(indices.chunks_exact(S::BYTES))
                {
                    s.store(to.as_mut_ptr(), s.look_up(table, s.load(from.as_ptr())));
                }
            },
        )
    }
}

impl Table {
    /// Panics unless there are entries, of 1, 2 or 4 bytes each, and indices have at most 32 bits.
    pub fn new(entries: &[u8], width: usize, index: Centred) -> Table {
        assert!(matches!(width, 1 | 2 | 4) && entries.len() >= width && index.kind != Kind::I64);
        let count = entries.len() / width;
        if index.kind.width() > 1 {
            return Table {
                words: bytemuck::pod_collect_to_vec(entries),
                count,
                width,
                index,
                bytes: None,
            };
        }
        // Each byte gets an entry of its own, in the order of its bits.
        let entry = |byte: u8| {
            let stored = if index.kind == Kind::I8 { (byte as i8).into() } else { i64::from(byte) };
            &entries[place(stored, index.zero, count) * width..][..width]
        };
        let entries: Vec<u8> = (0..=u8::MAX).flat_map(entry).copied().collect();
        let bytes = entries[..].try_into().ok().map(|entries| Box::new(ByteTable::new(entries)));
        Table { words: bytemuck::pod_collect_to_vec(&entries), count: 256, width, index, bytes }
    }

    /// The entry for one stored index.
    pub fn entry(&self, stored: i64) -> &[u8] {
        let is_byte = self.index.kind.width() == 1;
        let place = if is_byte {
            (stored as u8).into()
        } else {
            place(stored, self.index.zero, self.count)
        };
        &cast_slice(&self.words)[place * self.width..][..self.width]
    }

    /// Writes the entry for each index. Panics unless the lengths agree and both are aligned.
    pub fn look_up(&self, context: &Context, kernels: &Kernels, indices: &[u8], output: &mut [u8]) {
        let (count, index_width) = (output.len() / self.width, self.index.kind.width());
        check_dense("indices", indices.len(), [count, index_width]);
        in_parts(
            context,
            output,
            self.width,
            count / if self.bytes.is_some() { 12 } else { 3 },
            &|first, output| {
                let indices = &indices[first * index_width..];
                match (&self.bytes, self.width) {
                    // SAFETY: the kernels are this CPU's.
                    (Some(table), _) => unsafe { (kernels.look_up)(table, indices, output) },
                    (_, 1) => self.each::<u8>(indices, output),
                    (_, 2) => self.each::<u16>(indices, cast_slice_mut(output)),
                    _ => self.each::<u32>(indices, cast_slice_mut(output)),
                }
            },
        );
    }

    fn each<T: Pod>(&self, indices: &[u8], output: &mut [T]) {
        let (entries, zero): (&[T], _) = (&cast_slice(&self.words)[..self.count], self.index.zero);
        let entry = |stored: i64| entries[place(stored, zero, entries.len())];
        match self.index.kind {
            Kind::I16 => map(cast_slice(indices), output, |index: i16| entry(index.into())),
            Kind::I32 => map(cast_slice(indices), output, |index: i32| entry(index.into())),
            _ => {
                let entries = &entries[..256];
                map(indices, output, |byte| entries[usize::from(byte)]);
            }
        }
    }
}

#[inline(always)]
fn place(stored: i64, zero: i32, count: usize) -> usize {
    ((stored - i64::from(zero)).max(0) as usize).min(count - 1)
}

#[inline(always)]
fn map<I: Copy, T>(indices: &[I], output: &mut [T], entry: impl Fn(I) -> T) {
    output.iter_mut().zip(indices).for_each(|(result, &index)| *result = entry(index));
}
