//! Where a model's bytes come from.

use std::io;
use std::path::Path;

use tenfold_ir::{Context, Location, Name, Result, error};
use tenfold_tensor::Buffer;
use tenfold_tf::formats::{Folder, SAVED_MODEL_FILE};

use super::foreign;

#[derive(Clone)]
pub(crate) enum Source {
    File {
        name: Name,
        bytes: Buffer,
    },
    /// A SavedModel.
    Folder(Folder),
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let name = Name::from(path.to_string_lossy());
        let location = Location::file(name.clone());
        if path.is_dir() {
            return match path.join(SAVED_MODEL_FILE).exists() {
                true => Ok(Source::Folder(Folder::Disk(path.into()))),
                false => Err(foreign::explain_folder(path).at(&location)),
            };
        }
        let bytes = Buffer::map(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                error!("expected a model, but there is no such file or folder")
            }
            _ => error!("cannot read the model: {cause}"),
        });
        let bytes = bytes.at(&location)?;
        match path.parent() {
            Some(folder)
                if path.ends_with(SAVED_MODEL_FILE)
                    && !tenfold_tf::formats::is_graph_def(&bytes) =>
            {
                Ok(Source::Folder(Folder::Disk(folder.into())))
            }
            _ => Source::of_bytes(name, bytes),
        }
    }

    /// The contents of a file, which may be an archive.
    pub fn of_bytes(name: Name, bytes: Buffer) -> Result<Source> {
        super::archive::open(name.clone(), bytes).at(&Location::file(name))
    }

    pub fn location(&self) -> Location {
        Location::file(match self {
            Source::File { name, .. } => name.clone(),
            Source::Folder(folder) => folder.name_of(SAVED_MODEL_FILE),
        })
    }
}
