//! The files of a SavedModel, on disk or in memory.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use tenfold_ir::{Location, Name, Result, error};
use tenfold_tensor::Buffer;

/// Files named by relative paths such as `variables/variables.index`.
#[derive(Clone)]
pub enum Folder {
    Disk(PathBuf),
    Memory(BTreeMap<String, Buffer>),
    /// A folder in an archive. Its `name` ends in a slash.
    Archive {
        name: Name,
        files: BTreeMap<String, Buffer>,
    },
}

impl Folder {
    pub fn contains(&self, file: &str) -> bool {
        match self {
            Folder::Disk(path) => path.join(file).exists(),
            Folder::Memory(files) | Folder::Archive { files, .. } => files.contains_key(file),
        }
    }

    /// The name of `file` in messages.
    pub fn name_of(&self, file: &str) -> Name {
        match self {
            Folder::Disk(path) => path.join(file).to_string_lossy().into(),
            Folder::Memory(_) => file.into(),
            Folder::Archive { name, .. } => format!("{name}{file}").into(),
        }
    }

    /// The bytes of `file`. `what` says in the error what it should have held.
    pub fn read(&self, file: &str, what: &str) -> Result<Buffer> {
        let bytes = match self {
            Folder::Disk(path) => Buffer::map(&path.join(file)),
            Folder::Memory(files) | Folder::Archive { files, .. } => {
                files.get(file).cloned().ok_or(io::ErrorKind::NotFound.into())
            }
        };
        bytes.map_err(|cause| {
            let error = match cause.kind() {
                io::ErrorKind::NotFound => error!("expected {what}, but the file is missing"),
                _ => error!("cannot read {what}: {cause}"),
            };
            error.at(&Location::file(self.name_of(file)))
        })
    }
}
