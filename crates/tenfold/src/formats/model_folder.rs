//! Writes a SavedModel's folder completely or not at all.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use tenfold_ir::{Result, error};
use tenfold_tf::formats::SAVED_MODEL_FILE;

type Files = [(String, Vec<u8>)];

/// Fills a new folder and then puts it in the place of `path`, which may hold an older SavedModel.
pub fn write(path: &Path, files: &Files) -> Result<()> {
    replace(path, files).map_err(|cause| error!("cannot write {}: {cause}", path.display()))
}

/// Fails if [`write`] would refuse.
pub fn expect_writable(path: &Path, files: &Files) -> Result<()> {
    stage(path, files).map(drop).map_err(|cause| error!("cannot write {}: {cause}", path.display()))
}

fn replace(path: &Path, files: &Files) -> io::Result<()> {
    let (path, staging) = stage(path, files)?;
    let (new, old) = (staging.path().join("new"), staging.path().join("old"));
    fs::create_dir_all(new.join("variables"))?;
    for (name, bytes) in files {
        let file = new.join(name);
        fs::create_dir_all(file.parent().unwrap_or(&new))?;
        fs::write(file, bytes)?;
    }
    if is_free(&path)? {
        return fs::rename(&new, &path);
    }
    fs::rename(&path, &old)?;
    fs::rename(&new, &path).inspect_err(|_| drop(fs::rename(&old, &path)))
}

fn is_free(path: &Path) -> io::Result<bool> {
    Ok(!path.exists() || fs::read_dir(path)?.next().is_none())
}

/// The whole path, if it may be replaced, and an empty folder beside it.
fn stage(path: &Path, files: &Files) -> io::Result<(PathBuf, TempDir)> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if !is_free(&path)? {
        if !path.join(SAVED_MODEL_FILE).is_file() {
            return Err(io::Error::other("the folder is not empty, and holds no SavedModel"));
        }
        let mut entries = fs::read_dir(&path)?.flatten();
        if let Some(other) = entries.find(|entry| would_lose(entry, files)) {
            let name = other.file_name();
            let loss = format!("replacing the model there would remove {}", name.display());
            return Err(io::Error::other(loss));
        }
    }
    let staging =
        tempfile::Builder::new().prefix(".tenfold-").tempdir_in(path.parent().unwrap_or(&path))?;
    Ok((path, staging))
}

/// Only a graph, its variables and the files that are written again are ever replaced.
fn would_lose(entry: &fs::DirEntry, files: &Files) -> bool {
    let name = PathBuf::from(entry.file_name());
    let is_written = |name: &Path| files.iter().any(|(own, _)| Path::new(own).starts_with(name));
    match fs::read_dir(entry.path()) {
        _ if name == Path::new("fingerprint.pb") => false,
        Ok(inside) if name == Path::new("variables") => inside
            .flatten()
            .any(|file| !file.file_name().as_encoded_bytes().starts_with(b"variables.")),
        Ok(inside) => inside.flatten().any(|file| !is_written(&name.join(file.file_name()))),
        Err(_) => !is_written(&name),
    }
}
