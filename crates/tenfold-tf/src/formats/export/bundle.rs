//! Writes a checkpoint: one shard with the tensors' bytes, and its index, a table of one block.

use std::collections::BTreeMap;

use prost::Message;
use prost::encoding::encode_varint;
use tenfold_ir::{DType, Elements, Result, Tensor, Type};

use super::attributes::{element_number, shape_proto};
use crate::formats::checkpoint::{MAGIC, mask};
use crate::formats::proto::{BundleEntry, BundleHeader, Versions};

/// The two handles in a table's footer are padded to this.
const HANDLE_BYTES: usize = 40;

/// The index and the shard that hold `variables`.
pub fn write(variables: &BTreeMap<String, Elements>) -> Result<(Vec<u8>, Vec<u8>)> {
    let (mut entries, mut shard) = (BTreeMap::new(), Vec::new());
    for (key, value) in variables {
        let dtype = element_number(value.ty())?;
        entries.insert(
            key.clone().into(),
            BundleEntry { dtype, ..entry(&value.tensor()?, &mut shard)? },
        );
    }
    Ok((index(entries, 1), shard))
}

/// Appends `tensor` to the first shard, and describes it.
pub fn entry(tensor: &Tensor, shard: &mut Vec<u8>) -> Result<BundleEntry> {
    let (offset, ty) = (shard.len(), Type::of(tensor));
    let checksum = if tensor.dtype() == DType::String {
        write_strings(tensor.as_strings()?, shard)
    } else {
        shard.extend_from_slice(tensor.bytes());
        crc32c::crc32c(tensor.bytes())
    };
    Ok(BundleEntry {
        dtype: element_number(&ty)?,
        shape: shape_proto(ty.shape()),
        offset: offset as i64,
        size: (shard.len() - offset) as i64,
        masked_checksum: mask(checksum),
        ..BundleEntry::default()
    })
}

pub fn index(entries: BTreeMap<Vec<u8>, BundleEntry>, shard_count: i32) -> Vec<u8> {
    let header =
        BundleHeader { shard_count, endianness: 0, version: Some(Versions { producer: 1 }) };
    let encoded = entries.into_iter().map(|(key, entry)| (key, entry.encode_to_vec()));
    table(encoded.chain([(Vec::new(), header.encode_to_vec())]).collect())
}

/// A table of one block.
pub fn table(entries: BTreeMap<Vec<u8>, Vec<u8>>) -> Vec<u8> {
    let (entries, mut index) = (Vec::from_iter(entries), Vec::new());
    let last_key = entries.last().map(|(key, _)| key.clone()).unwrap_or_default();
    let data = block(&entries, &mut index);
    let mut footer = block(&[], &mut index);
    footer.extend(block(&[(last_key, data)], &mut index));
    footer.resize(HANDLE_BYTES, 0);
    index.extend(footer.into_iter().chain(MAGIC.to_le_bytes()));
    index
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
fn block(entries: &[(Vec<u8>, Vec<u8>)], file: &mut Vec<u8>) -> Vec<u8> {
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
