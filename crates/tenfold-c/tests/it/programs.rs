//! Installs the library, and runs C programs on it. What a program must print is in the `.txt` file
//! beside it, which `tools/c_api` has recorded from TensorFlow's own library.

use std::fs;
use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}\n{stdout}{stderr}");
    stdout
}

/// What the program at `source`, a path in the repository, prints. `None` if there is no compiler.
fn run(source: &str) -> Option<String> {
    if !cfg!(target_os = "linux") || Command::new("cc").arg("--version").output().is_err() {
        eprintln!("skipped {source}: it needs Linux and a C compiler");
        return None;
    }
    let (folder, repository) = (tempfile::tempdir().unwrap(), Path::new(CRATE).join("../.."));
    let (prefix, program) = (folder.path(), folder.path().join("program"));
    let library = std::env::current_exe().unwrap().with_file_name("libtensorflow.so");
    output_of(Command::new("sh").arg(format!("{CRATE}/install.sh")).arg(prefix).arg(library));
    let mut compile = Command::new("cc");
    compile
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-Llib", "-o"])
        .arg(&program);
    output_of(
        compile.arg(repository.join(source)).args(["-ltensorflow", "-pthread"]).current_dir(prefix),
    );
    let mut run = Command::new(program);
    run.env("LD_LIBRARY_PATH", prefix.join("lib"))
        .env("SCRATCH", prefix)
        .env_remove("TENFOLD_ALLOW_FILES");
    Some(output_of(run.current_dir(repository)))
}

fn prints_what_tensorflow_does(name: &str) {
    if let Some(printed) = run(&format!("crates/tenfold-c/tests/programs/{name}.c")) {
        let expected = fs::read_to_string(format!("{CRATE}/tests/programs/{name}.txt")).unwrap();
        for (printed, expected) in printed.lines().zip(expected.lines()) {
            assert_eq!(printed, expected);
        }
        assert_eq!(printed.lines().count(), expected.lines().count());
    }
}

#[test]
fn training() {
    prints_what_tensorflow_does("training");
}

#[test]
fn graphs() {
    prints_what_tensorflow_does("graphs");
}

#[test]
fn what_only_tenfold_does() {
    run("crates/tenfold-c/tests/programs/own/beyond.c");
}

#[test]
fn bad_arguments_set_a_status() {
    run("crates/tenfold-c/tests/programs/own/bad_arguments.c");
}

#[test]
fn the_example_reads_a_digit() {
    assert!(run("examples/c/digit.c").is_none_or(|printed| printed == "1\n"));
}
