//! The bytes that a model is read from.

use std::collections::BTreeMap;
use std::path::Path;

use tenfold_ir::Name;
use tenfold_tensor::Buffer;
use tenfold_tf::formats::{Folder as ModelFolder, SAVED_MODEL_FILE};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Folder, Key, Stamps, key_of};
use crate::formats::Source;

/// This many bytes are resident while a file is hashed.
const WINDOW: usize = 2 << 20;

/// A model's files, mapped once and for all. Whatever happens to their paths, all that is read of
/// the model later is what was hashed.
pub(super) struct Contents {
    /// Of the only file, or of the folder with a slash.
    name: Name,
    is_folder: bool,
    files: Vec<(String, Buffer)>,
}

/// The files that a SavedModel's programs are made from, in order. Assets are read when they run.
pub(super) fn saved_model_files(folder: &Path) -> Vec<String> {
    let variables = std::fs::read_dir(folder.join("variables")).into_iter().flatten().flatten();
    let names = variables.filter_map(|file| file.file_name().into_string().ok());
    let checkpoint = names.filter(|name| name.starts_with("variables."));
    let mut files = Vec::from_iter(checkpoint.map(|name| format!("variables/{name}")));
    files.push(SAVED_MODEL_FILE.into());
    files.sort_unstable();
    files
}

impl Contents {
    pub fn of(source: &Source) -> Option<Contents> {
        let folder = match source {
            Source::Folder(folder) => folder,
            Source::File { name, bytes } => {
                let files = vec![(String::new(), bytes.clone())];
                return Some(Contents { name: name.clone(), is_folder: false, files });
            }
        };
        let files = match folder {
            ModelFolder::Disk(path) => {
                let map = |name: String| Buffer::map(&path.join(&name)).ok().map(|it| (name, it));
                saved_model_files(path).into_iter().map(map).collect::<Option<_>>()?
            }
            ModelFolder::Memory(files) | ModelFolder::Archive { files, .. } => {
                Vec::from_iter(files.clone())
            }
        };
        Some(Contents { name: folder.name_of(""), is_folder: true, files })
    }

    /// What messages and the paths of assets start with.
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn source(&self) -> Source {
        let name = self.name.clone();
        match self.is_folder {
            true => {
                let files = BTreeMap::from_iter(self.files.iter().cloned());
                Source::Folder(ModelFolder::Archive { name, files })
            }
            false => Source::File { name, bytes: self.files[0].1.clone() },
        }
    }

    /// A hash of all bytes. The cache remembers it for as long as the files keep their stamps.
    pub fn digest(&self, folder: &Folder, stamps: Option<Stamps>) -> Key {
        let memo = stamps.and_then(Stamps::still);
        let known = memo.and_then(|memo| (*folder.get_bytes(memo)?).try_into().ok());
        known.map(Key::from_le_bytes).unwrap_or_else(|| {
            let each = self.files.iter().map(|(name, bytes)| (name, digest(bytes)));
            let digest = key_of(Vec::from_iter(each));
            memo.inspect(|&memo| folder.put_bytes(memo, &digest.to_le_bytes()));
            digest
        })
    }

    /// The number of the file that has these very bytes, and their offset.
    pub fn locate(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        self.files.iter().enumerate().find_map(|(number, (_, file))| {
            let offset = bytes.as_ptr().addr().checked_sub(file.as_ptr().addr())?;
            (!bytes.is_empty() && offset + bytes.len() <= file.len()).then_some((number, offset))
        })
    }

    pub fn slice(&self, number: usize, offset: usize, len: usize) -> Option<Buffer> {
        self.files.get(number)?.1.slice(offset..offset.checked_add(len)?)
    }
}

fn digest(bytes: &Buffer) -> Key {
    let mut hasher = Xxh3Default::new();
    for (index, window) in bytes.chunks(WINDOW).enumerate() {
        hasher.update(window);
        bytes.release(index * WINDOW..index * WINDOW + window.len());
    }
    hasher.digest128()
}
