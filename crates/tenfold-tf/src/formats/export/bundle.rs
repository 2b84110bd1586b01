//! Writes a checkpoint: one shard with the tensors' bytes, and its index, a table of one block.

use std::collections::BTreeMap;

use prost::Message;
use prost::encoding::encode_varint;
use tenfold_ir::{DType, Elements, Result};

use super::attributes::{element_number, shape_proto};
use crate::formats::checkpoint::{MAGIC, mask};
use crate::formats::proto::{BundleEntry, BundleHeader, Versions};

/// The two handles in a table's footer are padded to this.
const HANDLE_BYTES: usize = 40;

/// The index and the shard that hold `variables`.
pub fn write(variables: &BTreeMap<String, Elements>) -> Result<(Vec<u8>, Vec<u8>)> {
    let header =
        BundleHeader { shard_count: 1, endianness: 0, version: Some(Versions { producer: 1 }) };
    let (mut entries, mut shard) = (vec![(&b""[..], header.encode_to_vec())], Vec::new());
    for (key, value) in variables {
        let (offset, tensor) = (shard.len(), value.tensor()?);
        let checksum = if tensor.dtype() == DType::String {
            write_strings(tensor.as_strings()?, &mut shard)
        } else {
            shard.extend_from_slice(tensor.bytes());
            crc32c::crc32c(tensor.bytes())
        };
        let entry = BundleEntry {
            dtype: element_number(value.ty())?,
            shape: shape_proto(value.ty().shape()),
            offset: offset as i64,
            size: (shard.len() - offset) as i64,
            masked_checksum: mask(checksum),
            ..BundleEntry::default()
        };
        entries.push((key.as_bytes(), entry.encode_to_vec()));
    }
    let mut index = Vec::new();
    let last_key = entries[entries.len() - 1].0;
    let data = block(&entries, &mut index);
    let mut footer = block(&[], &mut index);
    footer.extend(block(&[(last_key, data)], &mut index));
    footer.resize(HANDLE_BYTES, 0);
    index.extend(footer.into_iter().chain(MAGIC.to_le_bytes()));
    Ok((index, shard))
}

/// Writes the lengths, their checksum and the bytes, and gives the checksum of all that.
fn write_strings(strings: &[Vec<u8>], shard: &mut Vec<u8>) -> u32 {
    let mut checksum = 0;
    for string in strings {
        encode_varint(string.len() as u64, shard);
        checksum = crc32c::crc32c_append(checksum, &(string.len() as u32).to_le_bytes());
    }
    let start = shard.len();
    shard.extend(mask(checksum).to_le_bytes());
    shard.extend(strings.iter().flatten());
    crc32c::crc32c_append(checksum, &shard[start..])
}

/// Appends a block in which every key is whole, and gives its handle.
fn block(entries: &[(&[u8], Vec<u8>)], file: &mut Vec<u8>) -> Vec<u8> {
    let (start, mut restarts) = (file.len(), Vec::new());
    for (key, value) in entries {
        restarts.push((file.len() - start) as u32);
        [0, key.len(), value.len()]
            .into_iter()
            .for_each(|number| encode_varint(number as u64, file));
        file.extend(key.iter().chain(value));
    }
    restarts.resize(restarts.len().max(1), 0);
    file.extend(
        restarts.iter().chain([&(restarts.len() as u32)]).flat_map(|number| number.to_le_bytes()),
    );
    let mut handle = Vec::new();
    [start, file.len() - start]
        .into_iter()
        .for_each(|number| encode_varint(number as u64, &mut handle));
    let uncompressed = 0;
    file.push(uncompressed);
    file.extend(mask(crc32c::crc32c(&file[start..])).to_le_bytes());
    handle
}
