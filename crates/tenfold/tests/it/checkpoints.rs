//! Signatures that write and read checkpoints. `fixtures/make_training.py` asserts that TensorFlow
//! gives the values that these tests expect.

use std::fs;

use tenfold::{ErrorKind, Options, Outputs, Result, Tensor};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/training");

fn call(signature: &str, path: &str, allows_files: bool) -> Result<Outputs> {
    let model = Options::new().allow_files(allows_files).load(format!("{FIXTURES}/checkpoints"))?;
    model.signature(signature)?.run([("path", Tensor::from_strings(&[], vec![path])?)])
}

fn expect_restored(path: &str) {
    let outputs = call("restore", path, true).unwrap();
    let floats = [1.0, 4.0, 1.0, 4.0, 1.5, 0.0, 1.0, 2.0, 11.0, 9.0, -1.0, -2.0];
    assert_eq!(outputs["floats"].as_slice::<f32>().unwrap(), floats);
    let texts = Tensor::from_strings(&[6], ["a", "", "bcd"].repeat(2)).unwrap();
    assert_eq!(outputs["texts"], texts);
}

#[test]
fn checkpoints_of_both_kinds_are_read_in_slices() {
    expect_restored(&format!("{FIXTURES}/saved"));
    let error = call("restore", FIXTURES, true).unwrap_err().to_string();
    assert!(error.contains("finds no checkpoint at"), "{error}");
}

#[test]
fn what_is_saved_and_merged_is_restored() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    call("save", path, true).unwrap();
    expect_restored(path);
    let files = |folder: &str| {
        let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
        names.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(files(path), files(&format!("{FIXTURES}/saved")));
}

#[test]
fn no_checkpoint_is_touched_unless_files_are_allowed() {
    let folder = tempfile::tempdir().unwrap();
    for signature in ["save", "restore", "mapped"] {
        let error = call(signature, folder.path().to_str().unwrap(), false).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("--allow-files"), "{error}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_constant_may_lie_in_a_file_and_files_have_no_options() {
    let outputs = call("mapped", "", true).unwrap();
    assert_eq!(outputs["floats"].as_slice::<f32>().unwrap(), [0.0, 1.0]);
    let error = call("configure", "speed", false).unwrap_err().to_string();
    assert!(error.contains("no option 'speed'"), "{error}");
    call("keep", "kept", false).unwrap();
}
