use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::program::{DIGITS, FIXTURES, fails, outputs, root, stdout, tenfold};

#[test]
fn the_fixtures_give_what_tensorflow_gave() {
    let cases: Vec<Value> =
        serde_json::from_slice(&fs::read(root().join(FIXTURES).join("cases.json")).unwrap())
            .unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let model = format!("{FIXTURES}/{}", case["model"].as_str().unwrap());
        let signature = case["signature"].as_str().unwrap();
        for backend in ["cpu", "reference"] {
            let mut command = tenfold(&[
                "run",
                &model,
                "--signature",
                signature,
                "--backend",
                backend,
                "--inputs",
                "-",
            ]);
            assert_eq!(
                outputs(command.write_stdin(case["inputs"].to_string())),
                case["outputs"],
                "{model} on {backend}"
            );
        }
    }
}

#[test]
fn the_digits_match_tensorflow() {
    let found = outputs(&mut tenfold(&["run", DIGITS, "--inputs", "examples/digits/inputs.npz"]));
    let read_expected = |array: &str| {
        let (graph, archive) =
            (format!("{FIXTURES}/placeholders.pb"), root().join("examples/digits/expected.npz"));
        let mut archive = zip::ZipArchive::new(fs::File::open(archive).unwrap()).unwrap();
        let mut bytes = Vec::new();
        std::io::copy(&mut archive.by_name(&format!("{array}.npy")).unwrap(), &mut bytes).unwrap();
        let input = if array == "digit" { "ints" } else { "floats" };
        outputs(tenfold(&["run", &graph, "--fetch", input, "--input", "-"]).write_stdin(bytes))
            [input]
            .take()
    };
    assert_eq!(found["digit"], read_expected("digit"));
    let flat = |rows: Value| serde_json::from_value::<Vec<Vec<f64>>>(rows).unwrap().concat();
    let (found, expected) =
        (flat(found["probabilities"].clone()), flat(read_expected("probabilities")));
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5));
}

#[test]
fn outputs_are_printed_with_their_names_and_types() {
    let printed =
        stdout(&mut tenfold(&["run", DIGITS, "--input", "image=examples/digits/seven.png"]));
    assert!(
        printed.starts_with("digit: int64 [1]\n  [7]\nprobabilities: float32 [1, 10]\n"),
        "{printed}"
    );
    let graph = format!("{FIXTURES}/placeholders.pb");
    let printed = stdout(
        tenfold(&["run", &graph, "--fetch", "ints", "--input", "-"]).write_stdin("1,2\n3,4"),
    );
    assert_eq!(printed, "ints: int32 [2, 2]\n  [[1, 2],\n   [3, 4]]\n");
}

#[test]
fn a_saved_archive_can_be_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("saved.npz").display().to_string();
    let graph = format!("{FIXTURES}/placeholders.pb");
    let echo = |file: &str| {
        tenfold(&["run", &graph, "--fetch", "floats", "--fetch", "strings", "--inputs", file])
    };
    let values = json!({ "floats": 1.5, "strings": [["é", ""]] });
    echo("-").args(["--output", &archive]).write_stdin(values.to_string()).assert().success();
    assert_eq!(outputs(&mut echo(&archive)), values);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_failed_run_leaves_the_output_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept.npz");
    fs::write(&path, "earlier").unwrap();
    fails(tenfold(&["run", DIGITS, "--output"]).arg(&path), 1, &["the input 'image' is missing"]);
    assert_eq!(fs::read_to_string(path).unwrap(), "earlier");
}

#[test]
fn bad_usage_and_bad_input_have_their_own_statuses() {
    fails(&mut tenfold(&["run"]), 2, &["<MODEL>"]);
    fails(&mut tenfold(&["run", DIGITS, "--threads", "0"]), 2, &["--threads"]);
    fails(&mut tenfold(&["run", DIGITS, "--input", "image="]), 2, &["NAME=FILE"]);
    fails(&mut tenfold(&["run", DIGITS, "--input", "image=absent.png"]), 1, &["absent.png"]);
    fails(
        &mut tenfold(&["run", DIGITS, "--input", "imag=examples/digits/seven.png"]),
        1,
        &["mean 'image'"],
    );
    fails(&mut tenfold(&["run", DIGITS, "--fetch", "digits"]), 1, &["mean 'digit'"]);
    let unwritable =
        ["run", DIGITS, "--input", "examples/digits/seven.png", "--output", "absent/out.npz"];
    fails(&mut tenfold(&unwritable), 1, &["cannot write absent/out.npz"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command.current_dir(root()).args(["inspect", DIGITS]).stdout(writer).stderr(Stdio::piped());
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}
