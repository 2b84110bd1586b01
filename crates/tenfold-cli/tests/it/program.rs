//! Starts the program in the repository's root, and checks how it ends.

use std::path::Path;

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

pub const DIGITS: &str = "examples/digits/saved_model";
pub const FIXTURES: &str = "crates/tenfold/tests/fixtures";

/// A temporary folder for one test's files.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Writes a file, and gives its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

pub fn tenfold(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command.current_dir(root()).args(arguments).timeout(std::time::Duration::from_secs(120));
    command.env("TENFOLD_CACHE_DIR", "off");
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
