//! The file of one entry: named parts, an index of them, and a footer.
//!
//! The footer has a checksum of the entry's key and its index, and the index one of each part. So
//! a file that is cut short, damaged or another entry's gives nothing.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use tenfold_tensor::Buffer;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::{Key, key_of};

/// Parts start at multiples of this.
pub const ALIGNMENT: usize = 64;
/// The index and the footer are made of 128-bit words.
const WORD: usize = 16;

/// A part to write: its name, and the runs of its bytes.
pub type Part<'a> = (u128, Vec<&'a [u8]>);

pub struct Entry {
    /// The bytes of each part, and the checksum that they should have.
    parts: FxHashMap<u128, (Buffer, u128)>,
}

impl Entry {
    pub fn parse(key: Key, file: &Buffer) -> Option<Entry> {
        let (rest, footer) = file.split_last_chunk::<{ 2 * WORD }>()?;
        let [index_start, checksum] = words(footer);
        let index = rest.get(usize::try_from(index_start).ok()?..)?;
        (key_of((key, index)) == checksum).then_some(())?;
        let part = |row: &[u8; 4 * WORD]| {
            let [name, start, end, checksum] = words(row);
            Some((name, (file.slice(start as usize..end as usize)?, checksum)))
        };
        Some(Entry { parts: index.as_chunks().0.iter().map(part).collect::<Option<_>>()? })
    }

    /// The part's bytes, if they are intact. This reads them all.
    pub fn part(&self, name: u128) -> Option<Buffer> {
        let (bytes, checksum) = self.parts.get(&name)?;
        (xxh3_128(bytes) == *checksum).then(|| bytes.clone())
    }
}

fn words<const N: usize>(bytes: &[u8]) -> [u128; N] {
    std::array::from_fn(|index| u128::from_le_bytes(bytes.as_chunks().0[index]))
}

/// The size of the file.
pub fn size(parts: &[Part]) -> u64 {
    let padded = |(_, runs): &Part| {
        runs.iter().map(|run| run.len()).sum::<usize>().next_multiple_of(ALIGNMENT) + 4 * WORD
    };
    (parts.iter().map(padded).sum::<usize>() + 2 * WORD) as u64
}

pub fn write(key: Key, parts: &[Part], out: &mut impl Write) -> io::Result<()> {
    let (mut index, mut position) = (Vec::new(), 0);
    for (name, runs) in parts {
        let (start, mut hasher) = (position, Xxh3Default::new());
        for run in runs {
            hasher.update(run);
            out.write_all(run)?;
            position += run.len();
        }
        let row = [*name, start as u128, position as u128, hasher.digest128()];
        index.extend(row.into_iter().flat_map(u128::to_le_bytes));
        let padding = position.wrapping_neg() % ALIGNMENT;
        out.write_all(&[0; ALIGNMENT][..padding])?;
        position += padding;
    }
    let footer = [position as u128, key_of((key, &index[..]))];
    index.extend(footer.into_iter().flat_map(u128::to_le_bytes));
    out.write_all(&index)
}
