use std::fs;

use super::{assert_says, files, fixture};
use crate::{Backend, Model, Options, Result};

/// Does all that needs no input.
fn load(files: Vec<(String, Vec<u8>)>) -> Result<()> {
    let model = Options::new().backend(Backend::Reference).threads(1).load_files(files)?;
    model.default_signature()?.inspect([]).map(drop)
}

/// Calls `check` with the outcome of loading `model`, for each of many offsets in each file.
fn damaged(model: &str, damage: fn(&mut Vec<u8>, usize), check: impl Fn(&str, usize, Result<()>)) {
    const OFFSETS: usize = 150;
    let whole = files(model);
    for (index, (name, bytes)) in whole.iter().enumerate() {
        for offset in (0..bytes.len()).step_by(bytes.len().div_ceil(OFFSETS).max(1)) {
            let mut files = whole.clone();
            damage(&mut files[index].1, offset);
            check(name, offset, load(files));
        }
    }
}

#[test]
fn a_truncated_file_is_named() {
    for model in ["signatures", "sharded"] {
        damaged(model, Vec::truncate, |name, _, outcome| {
            assert_says(outcome.unwrap_err(), &[name])
        });
    }
}

#[test]
fn a_changed_byte_never_panics_and_is_always_found_in_a_variable() {
    for model in ["control_flow", "objects", "sharded", "version_one"] {
        damaged(
            model,
            |bytes, offset| bytes[offset] ^= 1 << (offset % 8),
            |name, offset, outcome| {
                assert!(outcome.is_err() || !name.contains(".data-"), "{model}/{name} at {offset}");
            },
        );
    }
}

#[test]
fn a_missing_file_is_named() {
    let whole = files("sharded");
    for (missing, _) in &whole {
        let rest = whole.iter().filter(|(name, _)| name != missing).cloned().collect();
        assert_says(load(rest).unwrap_err(), &["is missing", missing]);
    }
    assert_says(Model::load("nowhere").unwrap_err(), &["no such file", "--> nowhere"]);
}

#[test]
fn other_kinds_of_file_are_recognised() {
    let cases: [(&[u8], &str); 6] = [
        (b"", "an empty file"),
        (b"\x89HDF\r\n\x1a\n", ".export("),
        (b"PK\x03\x04........metadata.json", ".keras"),
        (b"\x08\x08\x12\x07tf2onnx", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"hello", "begins with \"hello\""),
    ];
    for (bytes, expected) in cases {
        assert_says(Model::from_bytes(bytes).unwrap_err(), &["expected a SavedModel", expected]);
    }
    assert_says(Model::from_bytes(b"\x1c\0\0\0TFL3").unwrap_err(), &["Lite model is damaged"]);
}

#[test]
fn a_folder_of_versions_points_to_the_latest() {
    let folder = tempfile::tempdir().unwrap();
    for version in ["9", "10"] {
        fs::create_dir(folder.path().join(version)).unwrap();
        fs::write(folder.path().join(version).join("saved_model.pb"), "").unwrap();
    }
    let latest = format!("the latest is {}", folder.path().join("10").display());
    assert_says(Model::load(folder.path()).unwrap_err(), &[&latest]);
}

#[test]
fn the_graph_file_stands_for_its_folder() {
    Model::load(fixture("sharded/saved_model.pb"))
        .unwrap()
        .default_signature()
        .unwrap()
        .prepare()
        .unwrap();
}
