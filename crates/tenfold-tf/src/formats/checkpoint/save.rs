//! The checkpoints that a running model writes, joins and reads, as far as [`Files`] lets it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tenfold_ir::{Dims, Result, Tensor, ensure, error};

use super::slices::{self, Region};
use super::version_one::{self, Tables};
use super::{Checkpoint, shard_name};
use crate::formats::Folder;
use crate::formats::export::attributes::shape_proto;
use crate::formats::export::bundle;
use crate::formats::proto::{BundleEntry, Extent, TensorSlice};
use crate::host::Files;

/// A tensor to be saved, which may be a slice of a larger one.
pub struct Part<'a> {
    pub(super) name: &'a [u8],
    pub(super) tensor: &'a Tensor,
    /// The shape of the tensor that it is a slice of.
    pub(super) whole: Dims,
    pub(super) slice: TensorSlice,
}

impl<'a> Part<'a> {
    /// `place` is as for [`Region::parse`].
    pub fn new(name: &'a [u8], place: &str, tensor: &'a Tensor) -> Result<Part<'a>> {
        let shown = name.escape_ascii();
        ensure!(!name.is_empty(), "cannot save a tensor that has no name");
        if place.is_empty() {
            let slice = TensorSlice { extents: vec![Extent::default(); tensor.rank()] };
            return Ok(Part { name, tensor, whole: tensor.shape().into(), slice });
        }
        let fits = |(whole, slice): &(Dims, TensorSlice)| {
            Region::of(slice, whole).is_ok_and(|region| region.dims()[..] == *tensor.shape())
        };
        let (whole, slice) = slices::parse(place).filter(fits).ok_or_else(|| {
            error!("cannot save '{shown}' of shape {:?} as the slice '{place}'", tensor.shape())
        })?;
        Ok(Part { name, tensor, whole, slice })
    }

    pub(super) fn expect_like(&self, agrees: bool) -> Result<()> {
        ensure!(agrees, "saves '{}' twice, or in parts that disagree", self.name.escape_ascii());
        Ok(())
    }
}

/// Writes `{prefix}.index` and its one shard.
pub fn save(files: &Files, prefix: &[u8], parts: &[Part]) -> Result<()> {
    let (prefix, mut entries, mut shard) = (files.allowed(prefix)?, BTreeMap::new(), Vec::new());
    for part in parts {
        let (entry, mut key) = (bundle::entry(part.tensor, &mut shard)?, part.name.to_vec());
        if part.slice.extents.iter().any(|extent| extent.length.is_some()) {
            let (dtype, shape) = (entry.dtype, shape_proto(&part.whole[..].into()));
            let whole = BundleEntry {
                dtype,
                shape,
                slices: vec![part.slice.clone()],
                ..BundleEntry::default()
            };
            part.expect_like(add_entry(&mut entries, key, whole))?;
            key = slices::key(part.name, &part.slice);
        }
        part.expect_like(add_entry(&mut entries, key, entry))?;
    }
    files.replace(shard_name(prefix, 0, 1).as_bytes(), &shard)?;
    files.replace(format!("{prefix}.index").as_bytes(), &bundle::index(entries, 1))
}

/// Writes the one file of a checkpoint of the first kind.
pub fn save_version_one(files: &Files, path: &[u8], parts: &[Part]) -> Result<()> {
    files.replace(path, &version_one::write(parts)?)
}

/// Tells whether the entry is new, or lists further slices of a tensor.
fn add_entry(
    entries: &mut BTreeMap<Vec<u8>, BundleEntry>,
    key: Vec<u8>,
    entry: BundleEntry,
) -> bool {
    let Some(known) = entries.get_mut(&key) else { return entries.insert(key, entry).is_none() };
    let agrees = (known.dtype, &known.shape) == (entry.dtype, &entry.shape);
    let are_sliced = !known.slices.is_empty() && !entry.slices.is_empty();
    known.slices.extend(entry.slices);
    agrees && are_sliced
}

impl Checkpoint {
    /// The index and the one shard of this checkpoint, with new tensors for some keys and slices.
    pub fn changed(&self, changes: &[(&[u8], &str, &Tensor)]) -> Result<(Vec<u8>, Vec<u8>)> {
        let (mut entries, mut shard) = (BTreeMap::new(), Vec::new());
        for &(name, place, tensor) in changes {
            let key =
                slices::parse(place).map_or(name.into(), |(_, slice)| slices::key(name, &slice));
            let old = self.entries.get(&key).ok_or_else(|| {
                error!("the checkpoint does not hold '{}' as '{place}'", name.escape_ascii())
            })?;
            entries.insert(
                key,
                BundleEntry { dtype: old.dtype, ..bundle::entry(tensor, &mut shard)? },
            );
        }
        for (key, old) in &self.entries {
            if !entries.contains_key(key) {
                entries.insert(
                    key.clone(),
                    BundleEntry { shard: 0, offset: shard.len() as i64, ..old.clone() },
                );
                shard.extend_from_slice(&self.bytes(old)?);
            }
        }
        Ok((bundle::index(entries, 1), shard))
    }
}

/// What to do about the checkpoints that are merged.
pub struct Merging {
    pub removes_folders: bool,
    pub skips_missing: bool,
}

/// Makes one checkpoint of several, whose shards it takes over.
pub fn merge(files: &Files, sources: &[Vec<u8>], target: &[u8], merging: Merging) -> Result<()> {
    let (target, mut merged) = (files.allowed(target)?, Vec::new());
    let (mut entries, mut shards) = (BTreeMap::new(), Vec::new());
    for source in sources {
        let source = files.allowed(source)?;
        if merging.skips_missing && !has_index(source) {
            continue;
        }
        let checkpoint = open(source)?;
        for (key, mut entry) in checkpoint.entries {
            let shown = key.escape_ascii().to_string();
            entry.shard = entry.shard.saturating_add(shards.len() as i32);
            ensure!(add_entry(&mut entries, key, entry), "finds '{shown}' in two checkpoints");
        }
        let count = checkpoint.shards.len() as i32;
        shards.extend((0..count).map(|shard| shard_name(source, shard, count)));
        merged.push(source);
    }
    ensure!(!merged.is_empty(), "finds none of the checkpoints to merge");
    let count = shards.len() as i32;
    for (shard, old) in (0..count).zip(shards) {
        let new = shard_name(target, shard, count);
        let made = Path::new(&new).parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::rename(&old, &new))
            .map_err(|cause| error!("cannot move {old} to {new}: {cause}"))?;
    }
    files.replace(format!("{target}.index").as_bytes(), &bundle::index(entries, count))?;
    // The checkpoint is whole, so what cannot be removed only takes up room.
    for source in merged.into_iter().filter(|&source| source != target) {
        drop(fs::remove_file(format!("{source}.index")));
        drop(Path::new(source).parent().filter(|_| merging.removes_folders).map(fs::remove_dir));
    }
    Ok(())
}

fn has_index(prefix: &str) -> bool {
    Path::new(&format!("{prefix}.index")).exists()
}

fn open(prefix: &str) -> Result<Checkpoint> {
    Checkpoint::open(&Folder::Disk(Default::default()), prefix)
}

/// A checkpoint of either kind.
pub enum Saved {
    Bundle(Checkpoint),
    Tables(Tables),
}

impl Saved {
    /// Opens the checkpoint with this prefix, or else the files of the first kind that match it.
    pub fn open(files: &Files, prefix: &[u8]) -> Result<Saved> {
        let text = files.allowed(prefix)?;
        if has_index(text) {
            let checkpoint = open(text)?;
            return checkpoint.verify(1).map(|()| Saved::Bundle(checkpoint));
        }
        let (paths, mut tables) = (files.matching(prefix)?, Tables::default());
        ensure!(!paths.is_empty(), "finds no checkpoint at {text}");
        for path in paths {
            let shown = String::from_utf8_lossy(&path);
            tables
                .add(&files.read(&path)?)
                .map_err(|error| error.about(format_args!("cannot read {shown}:")))?;
        }
        Ok(Saved::Tables(tables))
    }

    /// The tensor `name`, or the part of it that `request` describes; see [`Region::parse`].
    pub fn tensor(&self, name: &[u8], request: &str) -> Result<Tensor> {
        match self {
            Saved::Bundle(checkpoint) => checkpoint.tensor(name, request),
            Saved::Tables(tables) => tables.tensor(name, request),
        }
    }
}
