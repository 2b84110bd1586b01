//! Reads checkpoints: an index, and shards that hold the tensors' bytes, which stay mapped.

mod checksum;
pub mod save;
mod slices;
mod table;
mod version_one;

use std::collections::BTreeMap;

use bytes::Bytes;
use tenfold_ir::{Context, DType, Error, Location, Result, Tensor, ensure, error};
use tenfold_tensor::{Buffer, element_count};

use super::folder::Folder;
use super::proto::{self, BundleEntry, BundleHeader};
use super::tensor;
use slices::Region;

pub use checksum::mask;
pub use table::MAGIC;

struct Shard {
    location: Location,
    bytes: Buffer,
}

pub struct Checkpoint {
    index: Location,
    entries: BTreeMap<Vec<u8>, BundleEntry>,
    shards: Vec<Shard>,
}

impl Checkpoint {
    /// Opens `{prefix}.index` and its shards.
    pub fn open(folder: &Folder, prefix: &str) -> Result<Checkpoint> {
        let file = format!("{prefix}.index");
        let index = Location::file(folder.name_of(&file));
        let (mut header, mut entries) = (BundleHeader::default(), BTreeMap::new());
        table::for_each(&folder.read(&file, "the index of the variables")?, |key, value| {
            let value = Bytes::copy_from_slice(value);
            match key {
                [] => header = proto::decode(&value, "the index's header")?,
                _ => drop(entries.insert(key.into(), proto::decode(&value, "an index entry")?)),
            }
            Ok(())
        })
        .at(&index)?;
        if header.endianness != 0 {
            return Err(error!("expected little-endian variables, but found big-endian").at(&index));
        }
        let count = header.shard_count;
        let shards = (0..count).map(|shard| {
            let file = shard_name(prefix, shard, count);
            let bytes = folder.read(&file, "the values of the variables")?;
            Ok(Shard { location: Location::file(folder.name_of(&file)), bytes })
        });
        Ok(Checkpoint { index, entries, shards: shards.collect::<Result<_>>()? })
    }

    /// Checks that every tensor's bytes are there and have their checksum.
    pub fn verify(&self, threads: usize) -> Result<()> {
        let mut numeric = Vec::new();
        for (key, entry) in self.entries.iter().filter(|(_, entry)| entry.slices.is_empty()) {
            let bytes = self.bytes(entry).map_err(|error| self.blame(error, key, entry))?;
            match tensor::dtype(entry.dtype) {
                Ok(DType::String) => {
                    self.stored(entry).map_err(|error| self.blame(error, key, entry))?;
                }
                Ok(_) => numeric.push((key, entry, bytes)),
                // Tensors of other types cannot be read at all.
                Err(_) => {}
            }
        }
        // In the files' order, so that the system reads ahead.
        numeric.sort_by_key(|(_, entry, _)| (entry.shard, entry.offset));
        let buffers: Vec<&Buffer> = numeric.iter().map(|(.., bytes)| bytes).collect();
        let (claimed, present) = (
            buffers.iter().map(|bytes| bytes.len()).sum::<usize>(),
            self.shards.iter().map(|shard| shard.bytes.len()).sum(),
        );
        if claimed > present {
            let overlap = error!("the index lists {claimed} bytes, but the shards have {present}");
            return Err(overlap.at(&self.index));
        }
        let checksums = checksum::compute(&buffers, threads);
        // The system maps pages around those that are read, too.
        self.shards.iter().for_each(|shard| shard.bytes.release(0..shard.bytes.len()));
        numeric.iter().zip(checksums).try_for_each(|((key, entry, _), computed)| {
            checksum::expect(computed, entry.masked_checksum)
                .map_err(|error| self.blame(error, key, entry))
        })
    }

    /// The tensor `key`, or the part of it that `request` describes; see [`Region::parse`].
    pub fn tensor(&self, key: &[u8], request: &str) -> Result<Tensor> {
        let entry = self.entries.get(key).ok_or_else(|| {
            error!("the checkpoint has no variable '{}'", key.escape_ascii()).at(&self.index)
        })?;
        self.read(key, entry, request).map_err(|error| self.blame(error, key, entry))
    }

    fn read(&self, key: &[u8], entry: &BundleEntry, request: &str) -> Result<Tensor> {
        let (dtype, dims) = description(entry)?;
        let wanted = Region::parse(request, &dims)?;
        let mut parts = Vec::new();
        if entry.slices.is_empty() {
            parts.push((Region::whole(&dims), self.stored(entry)?));
        }
        for slice in &entry.slices {
            let region = Region::of(slice, &dims)?;
            if region.intersect(&wanted).len() > 0 {
                let part = self.entries.get(&slices::key(key, slice));
                let part = self.stored(part.ok_or_else(|| error!("lacks a slice"))?)?;
                let fits = part.dtype() == dtype && part.shape() == &region.dims()[..];
                ensure!(fits, "has a slice of the wrong type or shape");
                parts.push((region, part));
            }
        }
        slices::assemble(dtype, &wanted, &parts)
    }

    fn shard(&self, entry: &BundleEntry) -> Option<&Shard> {
        self.shards.get(usize::try_from(entry.shard).ok()?)
    }

    fn bytes(&self, entry: &BundleEntry) -> Result<Buffer> {
        let shard = self.shard(entry).ok_or_else(|| {
            error!("is in shard {}, but there are only {}", entry.shard, self.shards.len())
        })?;
        let (start, end) = (entry.offset, entry.offset.saturating_add(entry.size));
        let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
        range.and_then(|(start, end)| shard.bytes.slice(start..end)).ok_or_else(|| {
            error!(
                "should be at bytes {start} to {end}, but the file has only {}; it is truncated",
                shard.bytes.len()
            )
        })
    }

    /// The tensor whose bytes `entry` points to.
    fn stored(&self, entry: &BundleEntry) -> Result<Tensor> {
        let ((dtype, dims), bytes) = (description(entry)?, self.bytes(entry)?);
        if dtype != DType::String {
            return Tensor::from_buffer(dtype, &dims, bytes).map_err(|cause| corrupt(cause.into()));
        }
        // The lengths, a checksum of those, and the strings. The checksum of the whole counts
        // each length as 4 bytes if they can hold it, and as 8 otherwise.
        let mut rest = &bytes[..];
        let lengths = tensor::string_lengths(&mut rest, element_count(&dims)?).map_err(corrupt)?;
        let of_lengths = lengths.iter().fold(0, |before, &length| {
            let width = if u32::try_from(length).is_ok() { 4 } else { 8 };
            crc32c::crc32c_append(before, &length.to_le_bytes()[..width])
        });
        checksum::expect(crc32c::crc32c_append(of_lengths, rest), entry.masked_checksum)?;
        let strings = tensor::split_strings(rest.get(4..).unwrap_or_default(), &lengths);
        Ok(Tensor::from_strings(&dims, strings.map_err(corrupt)?)?)
    }

    fn blame(&self, error: Error, key: &[u8], entry: &BundleEntry) -> Error {
        let shard = self.shard(entry).filter(|_| entry.slices.is_empty());
        // A slice's key has the name between two zeros.
        let name = key.split(|&byte| byte == 0).find(|part| !part.is_empty()).unwrap_or(key);
        let error = error.about(format_args!("the variable '{}'", name.escape_ascii()));
        error.at(shard.map_or(&self.index, |shard| &shard.location))
    }
}

fn shard_name(prefix: &str, shard: i32, count: i32) -> String {
    format!("{prefix}.data-{shard:05}-of-{count:05}")
}

fn description(entry: &BundleEntry) -> Result<(DType, tenfold_ir::Dims)> {
    let unreadable = |error: Error| error.about("cannot be read:");
    Ok((
        tensor::dtype(entry.dtype).map_err(unreadable)?,
        tensor::dims(&entry.shape).map_err(unreadable)?,
    ))
}

fn corrupt(error: Error) -> Error {
    error.about("is corrupt:")
}
