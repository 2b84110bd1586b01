//! Tests of the public API on the models in `tests/fixtures`, which TensorFlow wrote.

mod archives;
mod bad_files;
mod calls;
mod state;
mod state_passes;
mod varying;

use std::path::{Path, PathBuf};

use crate::Tensor;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The files of a SavedModel, by their paths in its folder.
fn files(name: &str) -> Vec<(String, Vec<u8>)> {
    let variables = std::fs::read_dir(fixture(name).join("variables")).unwrap();
    let variables =
        variables.map(|file| format!("variables/{}", file.unwrap().file_name().display()));
    let paths = variables.chain(["saved_model.pb".into()]);
    paths.map(|path| (path.clone(), std::fs::read(fixture(name).join(path)).unwrap())).collect()
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.into()).unwrap()
}

#[track_caller]
fn assert_says(error: crate::Error, parts: &[&str]) {
    let message = error.to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in:\n{message}"));
}
