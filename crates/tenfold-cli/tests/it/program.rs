//! Starts the program in the repository's root, and checks how it ends.

use std::path::Path;

use assert_cmd::Command;
use serde_json::Value;

pub const DIGITS: &str = "examples/digits/saved_model";
pub const FIXTURES: &str = "crates/tenfold/tests/fixtures";

pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

pub fn tenfold(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command.current_dir(root()).args(arguments).timeout(std::time::Duration::from_secs(120));
    command
}

/// What a command that succeeds prints.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

/// The outputs of a `run` command.
#[track_caller]
pub fn outputs(command: &mut Command) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("outputs.json");
    command.arg("--output").arg(&path).assert().success();
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Checks that the command ends with `status`, and that its message has all of `parts`.
#[track_caller]
pub fn fails(command: &mut Command, status: i32, parts: &[&str]) {
    let message =
        String::from_utf8(command.assert().code(status).get_output().stderr.clone()).unwrap();
    parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in:\n{message}"));
}
