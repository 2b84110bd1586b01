//! Finds a model's versions and their files in a source, and takes private copies of them.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use tenfold_tensor::Buffer;
use tenfold_tensor::limits::memory_budget;
use tenfold_tf::formats::SAVED_MODEL_FILE;

use crate::error::{Result, ensure, error};
use crate::sources::{Bounded, Entry, Source, join};

pub const BATCHING_FILE: &str = "batching_params.pbtxt";
pub const EXTRAS: &str = "assets.extra";
const LITE_FILE: &str = "model.tflite";
const SAVED_MODEL_FOLDERS: [&str; 3] = ["variables", "assets", EXTRAS];
const MODEL_SUFFIXES: [&str; 9] =
    [".tflite", ".mlir", ".mlirbc", ".jax", ".pb", ".pbtxt", ".zip", ".tar.gz", ".tgz"];

/// Links can make a tree endless.
const MAX_ENTRIES: usize = 10_000;

/// Where a version is, in its model's source.
pub enum Place {
    Folder(String),
    /// The source is one file.
    File,
}

/// The files that make up a version, as they were at one time.
#[derive(Clone, PartialEq)]
pub struct Listing {
    pub folder: String,
    /// The model, unless it is a SavedModel.
    pub main: Option<String>,
    /// By the path in `folder`.
    stamps: BTreeMap<String, String>,
}

/// The folders that are named by a number. A source that is itself a model has the version 1.
pub fn versions(source: &dyn Source) -> Result<BTreeMap<i64, Place>> {
    let Some(entries) = source.list("")? else { return Ok([(1, Place::File)].into()) };
    let numbered = |entry: &Entry| {
        let is_number = entry.is_folder && entry.name.bytes().all(|byte| byte.is_ascii_digit());
        Some((entry.name.parse().ok().filter(|_| is_number)?, Place::Folder(entry.name.clone())))
    };
    let mut versions: BTreeMap<i64, Place> = entries.iter().filter_map(numbered).collect();
    if versions.is_empty() && entries.iter().any(|entry| entry.name == SAVED_MODEL_FILE) {
        versions.insert(1, Place::Folder(String::new()));
    }
    Ok(versions)
}

impl Listing {
    pub fn of(source: &dyn Source, place: &Place, prefers_lite: bool) -> Result<Listing> {
        let Place::Folder(folder) = place else {
            let stamps = [(String::new(), source.stamp("")?)].into();
            return Ok(Listing { folder: String::new(), main: Some(String::new()), stamps });
        };
        // Tools that copy keep their unfinished files under hidden names.
        let list = |path: &str| -> Result<Vec<Entry>> {
            let entries = source.list(&join(folder, path))?.into_iter().flatten();
            Ok(entries.filter(|entry| !entry.name.starts_with('.')).collect())
        };
        let mut pending = list("")?;
        let main = main_file(&pending, prefers_lite)?;
        pending.retain(|Entry { name, .. }| match &main {
            _ if name == BATCHING_FILE => true,
            Some(main) => name == main || name == EXTRAS,
            None => name == SAVED_MODEL_FILE || SAVED_MODEL_FOLDERS.contains(&name.as_str()),
        });
        let (mut stamps, mut count) = (BTreeMap::new(), 0);
        while let Some(Entry { name: path, is_folder }) = pending.pop() {
            count += 1;
            ensure!(count <= MAX_ENTRIES, "the version has more than {MAX_ENTRIES} files");
            if is_folder {
                let inside = |entry: Entry| Entry { name: join(&path, &entry.name), ..entry };
                pending.extend(list(&path)?.into_iter().map(inside));
            } else {
                stamps.insert(path.clone(), source.stamp(&join(folder, &path))?);
            }
        }
        Ok(Listing { folder: folder.clone(), main, stamps })
    }

    /// A model maps its weights, so one whose files were cut or overwritten would end the process
    /// or give wrong answers. The copies have no name, and are gone when they are dropped.
    pub fn copy(&self, source: &dyn Source) -> Result<BTreeMap<String, Buffer>> {
        let failed = |cause: io::Error| {
            let folder = std::env::temp_dir();
            error!(Unavailable, "cannot keep a copy in {}: {cause}", folder.display())
        };
        let copy = |path: &String| {
            let file = tempfile::NamedTempFile::with_prefix("tenfold-").map_err(failed)?;
            let out = BufWriter::with_capacity(1 << 16, file.as_file());
            let mut out = Bounded { out, room: memory_budget() };
            source.fetch(&join(&self.folder, path), &mut out)?;
            let mapped = out.flush().and_then(|()| Buffer::map(file.path()));
            Ok((path.clone(), mapped.map_err(failed)?))
        };
        self.stamps.keys().map(copy).collect()
    }
}

/// The one file that is the model, or `None` for a SavedModel.
fn main_file(entries: &[Entry], prefers_lite: bool) -> Result<Option<String>> {
    let is_file = |entry: &&Entry| !entry.is_folder && entry.name != BATCHING_FILE;
    let mut files: Vec<&str> = entries.iter().filter(is_file).map(|file| &*file.name).collect();
    if files.contains(&SAVED_MODEL_FILE) {
        return Ok((prefers_lite && files.contains(&LITE_FILE)).then(|| LITE_FILE.into()));
    }
    files.retain(|&name| name != "fingerprint.pb" && name != "keras_metadata.pb");
    if files.len() > 1 {
        files.retain(|name| MODEL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)));
    }
    match files[..] {
        [only] => Ok(Some(only.into())),
        _ => Err(error!(
            NotFound,
            "expected {SAVED_MODEL_FILE} or one model file in the version's folder, but found {}",
            if files.is_empty() { "none".into() } else { files.join(", ") }
        )),
    }
}
