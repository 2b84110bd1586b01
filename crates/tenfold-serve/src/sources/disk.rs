//! Local files.

use std::fs;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use super::{Entry, Source, unreadable};
use crate::error::Result;

pub struct Disk(pub PathBuf);

impl Disk {
    fn at<T>(&self, path: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = if path.is_empty() { self.0.clone() } else { self.0.join(path) };
        work(&path).map_err(|cause| {
            unreadable(&path.to_string_lossy(), cause.kind() == io::ErrorKind::NotFound, cause)
        })
    }
}

impl Source for Disk {
    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        self.at(path, |path| {
            if !fs::metadata(path)?.is_dir() {
                return Ok(None);
            }
            let entry = |found: fs::DirEntry| Entry {
                name: found.file_name().to_string_lossy().into(),
                is_folder: found.path().is_dir(),
            };
            fs::read_dir(path)?.map(|found| found.map(entry)).collect::<io::Result<_>>().map(Some)
        })
    }

    fn stamp(&self, path: &str) -> Result<String> {
        self.at(path, |path| {
            let file = fs::metadata(path)?;
            Ok(format!("{} {:?} {:?}", file.len(), file.modified().ok(), file.created().ok()))
        })
    }

    fn fetch(&self, path: &str, out: &mut dyn Write) -> Result<()> {
        self.at(path, |path| {
            // Opening a pipe can block for ever.
            if !fs::metadata(path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            io::copy(&mut BufReader::with_capacity(1 << 20, fs::File::open(path)?), out).map(drop)
        })
    }
}
