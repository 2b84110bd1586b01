//! Says what a file or folder is that Tenfold cannot read as a model, and what to do about it.

use std::path::Path;

use tenfold_ir::{Error, error};
use tenfold_tf::formats::SAVED_MODEL_FILE;

const FROM_KERAS: &str = "load it in Keras, and write a SavedModel with model.export(\"folder\")";
const FROM_TEXT: &str = "write it in binary form, with as_text=False";
const GIVE_FOLDER: &str = "give the folder that holds saved_model.pb";

pub(super) fn explain_file(name: &str, bytes: &[u8]) -> Error {
    match identify(bytes) {
        Some((what, FROM_KERAS)) => found(what).help(super::keras::advice(name, bytes)),
        Some((what, help)) => found(what).help(help),
        None if bytes.is_empty() => found("an empty file"),
        None => found(&format!(
            "a file that begins with \"{}\"",
            bytes[..bytes.len().min(16)].escape_ascii()
        )),
    }
}

/// Whether a zip file is one of those that hold no model that can be read.
pub(super) fn is_other_zip(bytes: &[u8]) -> bool {
    let has = |name: &str| memchr::memmem::find(bytes, name.as_bytes()).is_some();
    identify(bytes).is_some() && !has(SAVED_MODEL_FILE)
}

fn found(what: &str) -> Error {
    error!("expected a SavedModel, a GraphDef, MLIR or a JAX export, but found {what}")
}

fn identify(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let head = &bytes[..bytes.len().min(256)];
    let has = |part: &[u8]| head.windows(part.len()).any(|window| window == part);
    let begins = |start: &[u8]| head.trim_ascii_start().starts_with(start);
    Some(match head {
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, as Keras writes", FROM_KERAS),
        [b'P', b'K', 3, 4, ..] if has(b"metadata.json") || has(b"config.json") => {
            ("a .keras archive", FROM_KERAS)
        }
        [b'P', b'K', 3, 4, ..] if has(b".npy") => {
            ("NumPy arrays", "give the model first, and these as its inputs")
        }
        [0x93, b'N', b'U', b'M', ..] => {
            ("a NumPy array", "give the model first, and this as its input")
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            ("an archive that is neither zip nor gzip", "unpack it first")
        }
        // ONNX begins with its version, where a SavedModel has 1.
        [0x08, 3..=20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => {
            ("an ONNX model", "export the original model as a SavedModel or as StableHLO")
        }
        _ if bytes.ends_with(&[0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb]) => {
            ("a checkpoint, which has no graph", GIVE_FOLDER)
        }
        _ if begins(b"version https://git-lfs") => {
            ("a Git LFS pointer", "fetch the file itself with `git lfs pull`")
        }
        _ if begins(b"saved_model_schema_version") => ("a SavedModel in text form", FROM_TEXT),
        _ => return None,
    })
}

pub(super) fn explain_folder(folder: &Path) -> Error {
    let error = error!("expected a SavedModel, but the folder has no {SAVED_MODEL_FILE}");
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let inner =
        entries.map(|entry| entry.path()).filter(|path| path.join(SAVED_MODEL_FILE).is_file());
    let version = |path: &Path| path.file_name()?.to_str()?.parse::<u64>().ok();
    match inner.max_by_key(|path| (version(path), path.clone())) {
        Some(path) if version(&path).is_some() => {
            error.help(format!("it holds versions of a model; the latest is {}", path.display()))
        }
        Some(path) => error.help(format!("there is one in {}", path.display())),
        None if folder.join("saved_model.pbtxt").exists() => {
            error.note("it has saved_model.pbtxt").help(FROM_TEXT)
        }
        None if folder.join("checkpoint").exists() => error
            .note("it holds a checkpoint, which has no signatures")
            .help("restore it in TensorFlow, and call tf.saved_model.save"),
        None if folder.join("config.json").exists() => error.help(FROM_KERAS),
        None => error,
    }
}
