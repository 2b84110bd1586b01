//! The files that a model may touch: its assets, and others only if the caller allows it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use tenfold_ir::{Module, Name, Op, Result, ensure, error};
use tenfold_tensor::limits::{check_allocation, memory_budget};

use crate::formats::{Folder, SAVED_MODEL_FILE};

/// The folder of a SavedModel that holds its assets.
pub const ASSETS: &str = "assets";

/// What to tell someone whose model is refused for its file ops.
pub const FILES_HELP: &str =
    "it touches files outside the model; if you trust the model, give --allow-files";

#[derive(Default)]
pub struct Files {
    /// A SavedModel's.
    pub folder: Option<Folder>,
    /// Whether any file may be read and written.
    pub allows_all: bool,
}

impl Files {
    /// Whether `op` touches, or may touch, a file that it must not.
    pub fn refuses(&self, module: &Module, op: Op) -> bool {
        let is_asset = |value| {
            let paths = module.constant(value).and_then(|paths| paths.stored().as_strings().ok());
            paths.is_some_and(|paths| {
                paths.iter().all(|path| self.asset(&String::from_utf8_lossy(path)).is_some())
            })
        };
        let reads_others =
            |first| !module.operands(op).iter().skip(first).all(|&path| is_asset(path));
        !self.allows_all
            && match module.name(op) {
                "tf.ImmutableConst" | "tf.MatchingFiles" | "tf.WriteFile" => true,
                "tf.LoadAndRemapMatrix" | "tf.MergeV2Checkpoints" => true,
                name if name.starts_with("tf.Save") || name.starts_with("tf.Restore") => true,
                "tf.GenerateVocabRemapping" | "tf.ReadFile" => reads_others(0),
                "tf.InitializeTableFromTextFile" | "tf.InitializeTableFromTextFileV2" => {
                    reads_others(1)
                }
                "tf.PrintV2" => {
                    let stream = module.attributes(op).value::<Name>("output_stream");
                    stream.is_some_and(|stream| stream.starts_with("file://"))
                }
                _ => false,
            }
    }

    /// The asset that `path` names, with its path in the folder. An old model may name one by the
    /// path that it had before it was saved.
    fn asset(&self, path: &str) -> Option<(&Folder, String)> {
        let (folder, path) = (self.folder.as_ref()?, Path::new(path));
        let in_assets = |rest: &Path| {
            let stays_inside = rest.components().all(|part| matches!(part, Component::Normal(_)));
            stays_inside.then(|| format!("{ASSETS}/{}", rest.display()))
        };
        let name = match path.strip_prefix(&*folder.name_of(ASSETS)) {
            Ok(rest) => in_assets(rest),
            Err(_) if self.allows_all && path.exists() => None,
            Err(_) => in_assets(path.file_name()?.as_ref()).filter(|name| folder.contains(name)),
        };
        Some((folder, name?))
    }

    /// Gives `path` as text, if the caller allows files.
    pub(crate) fn allowed<'a>(&self, path: &'a [u8]) -> Result<&'a str> {
        let shown = String::from_utf8_lossy(path);
        if !self.allows_all {
            return Err(error!("may not touch {shown}").help(FILES_HELP));
        }
        let path =
            str::from_utf8(path).map_err(|_| error!("needs a path in UTF-8, but got {shown}"))?;
        let path = path.strip_prefix("file://").unwrap_or(path);
        ensure!(!path.contains("://"), "can reach only local files, but got {path}");
        Ok(path)
    }

    pub fn read(&self, path: &[u8]) -> Result<Vec<u8>> {
        let shown = String::from_utf8_lossy(path);
        let failed = |cause: io::Error| error!("cannot read {shown}: {cause}");
        let path = match self.asset(&shown) {
            Some((Folder::Disk(root), name)) => {
                let target = root.join(name).canonicalize().map_err(failed)?;
                if !self.allows_all && !is_inside(root, &target).map_err(failed)? {
                    return Err(
                        error!("may not follow the link {shown} out of the model").help(FILES_HELP)
                    );
                }
                target
            }
            Some((folder, name)) => return Ok(folder.read(&name, "an asset")?.to_vec()),
            None => self.allowed(path)?.into(),
        };
        let (file, mut bytes) = (File::open(path).map_err(failed)?, Vec::new());
        check_allocation(
            file.take(memory_budget() as u64 / 4 + 1).read_to_end(&mut bytes).map_err(failed)?,
            4,
        )?;
        Ok(bytes)
    }

    pub fn write(&self, path: &[u8], bytes: &[u8], appends: bool) -> Result<()> {
        let path = Path::new(self.allowed(path)?);
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut options = OpenOptions::new();
            options
                .create(true)
                .write(true)
                .append(appends)
                .truncate(!appends)
                .open(path)?
                .write_all(bytes)
        };
        write().map_err(|cause| error!("cannot write {}: {cause}", path.display()))
    }

    /// Writes a file beside `path` and renames it, since a mapped file must never change.
    pub fn replace(&self, path: &[u8], bytes: &[u8]) -> Result<()> {
        let path = self.allowed(path)?;
        let partial = format!("{path}.{}-{:?}", std::process::id(), std::thread::current().id());
        let moved = self.write(partial.as_bytes(), bytes, false).and_then(|()| {
            fs::rename(&partial, path).map_err(|cause| error!("cannot write {path}: {cause}"))
        });
        moved.inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    pub fn matching(&self, pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut pattern = self.allowed(pattern)?.replace("[^", "[!");
        // To TensorFlow, two stars mean no more than one.
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        let paths = glob::glob(&pattern)
            .map_err(|cause| error!("cannot use the pattern {pattern}: {cause}"))?;
        Ok(paths.flatten().map(|path| path.into_os_string().into_encoded_bytes()).collect())
    }
}

/// Whether `target` is in the model's folder. A download cache makes all of a model's files links
/// into one other folder, so what lies beside the graph's own file counts too.
fn is_inside(root: &Path, target: &Path) -> io::Result<bool> {
    let graph = root.join(SAVED_MODEL_FILE).canonicalize()?;
    Ok(target.starts_with(root.join(".").canonicalize()?) || target.parent() == graph.parent())
}
