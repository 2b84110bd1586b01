//! Tells that files are unchanged without reading them.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use tenfold_tf::formats::SAVED_MODEL_FILE;

use super::contents::saved_model_files;
use super::{Key, key_of};

/// The coarsest clock of a file system. A file that is younger could change and keep its stamp.
const SETTLED: Duration = Duration::from_secs(2);

/// The state of a model's files at one moment.
pub(crate) struct Stamps {
    path: PathBuf,
    key: Key,
}

impl Stamps {
    /// `None` unless any later change to the model at `path` will show.
    pub fn of(path: &Path) -> Option<Stamps> {
        let folder = if path.ends_with(SAVED_MODEL_FILE) { path.parent()? } else { path };
        let files = match folder.join(SAVED_MODEL_FILE).exists() {
            true => Vec::from_iter(saved_model_files(folder).iter().map(|it| folder.join(it))),
            false => vec![path.into()],
        };
        let mut stamps = Vec::new();
        for file in files {
            let metadata = fs::metadata(&file).ok()?;
            let (identity, changed) = identity(&metadata)?;
            changed.elapsed().ok().filter(|&age| age >= SETTLED)?;
            stamps.push((file, identity, changed, metadata.len(), metadata.modified().ok()?));
        }
        Some(Stamps { path: path.into(), key: key_of(("stamps", path, stamps)) })
    }

    /// A key for the files' state, if they are still in it.
    pub(super) fn still(self) -> Option<Key> {
        Stamps::of(&self.path).map(|now| now.key).filter(|&key| key == self.key)
    }
}

/// Which file this is, and when it last changed by a clock that no program can set.
#[cfg(unix)]
fn identity(file: &Metadata) -> Option<([u64; 2], SystemTime)> {
    use std::os::unix::fs::MetadataExt;

    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    Some(([file.dev(), file.ino()], SystemTime::UNIX_EPOCH.checked_add(since)?))
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<([u64; 2], SystemTime)> {
    None
}

/// Tells this build from every other, also from those with the same version number.
pub(super) fn of_this_build() -> Option<Key> {
    static BUILD: LazyLock<Option<Key>> = LazyLock::new(|| {
        let file = fs::metadata(file_with_this_code()?).ok()?;
        Some(key_of((env!("CARGO_PKG_VERSION"), file.len(), file.modified().ok()?)))
    });
    *BUILD
}

/// The program, or the shared library if this is in one.
fn file_with_this_code() -> Option<PathBuf> {
    let Ok(maps) = fs::read("/proc/self/maps") else { return std::env::current_exe().ok() };
    let address = (of_this_build as *const ()).addr();
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        // The path of a file that was replaced ends in "(deleted)", and so is not found.
        range.contains(&address).then_some(line[line.find('/')?..].into())
    })
}
