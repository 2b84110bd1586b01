//! `tenfold train`.

use std::fs;
use std::path::Path;

use assert_cmd::Command;

use crate::program::{DIGITS, FIXTURES, Folder, fails, outputs, root, stdout, tenfold};

const SPARSE: &str = "--loss=sparse_categorical_crossentropy";

/// Forty rows for the model `plain`, whose tokens have columns of their own.
fn table(folder: &Folder) -> String {
    let row = |at: usize| format!("{},{},{},{},{}\n", at % 12, at % 3, at % 5, at % 7, at % 11);
    folder.file(
        "rows.csv",
        String::from_iter(["a,label,b,c,d\n".into()].into_iter().chain((0..40).map(row))),
    )
}

fn train(data: &str, output: &str, flags: &str) -> Command {
    let model = format!("{FIXTURES}/training/plain");
    let mut command = tenfold(&["train", &model, "--data", data, "-o", output, SPARSE]);
    command.args(flags.split_whitespace());
    command
}

fn weights(model: &str) -> Vec<u8> {
    fs::read(format!("{model}/variables/variables.data-00000-of-00001")).unwrap()
}

#[test]
fn folders_name_the_classes() {
    let (folder, examples) = (Folder::new(), root().join("examples/digits"));
    let (data, trained) = (folder.path("data"), folder.path("trained"));
    for name in ["three", "seven"] {
        fs::create_dir_all(format!("{data}/{name}")).unwrap();
        fs::copy(examples.join(format!("{name}.png")), format!("{data}/{name}/0.png")).unwrap();
    }
    let flags = [
        "--data",
        &data,
        "--validation",
        &data,
        "--epochs=12",
        "--learning-rate=0.005",
        "-o",
        &trained,
    ];
    let report = stdout(tenfold(&["train", DIGITS, SPARSE, "--from-scratch"]).args(flags));
    assert!(report.starts_with("training 6 variables on 2 examples"), "{report}");
    assert!(report.ends_with("accuracy 100.00%\n"), "{report}");
    for (name, class) in [("seven", 0), ("three", 1)] {
        let input = format!("image=examples/digits/{name}.png");
        assert_eq!(outputs(&mut tenfold(&["run", &trained, "--input", &input]))["digit"][0], class);
    }
}

#[test]
fn a_run_that_is_killed_resumes_to_the_same_weights() {
    let folder = Folder::new();
    let [whole, resumed, state] = ["whole", "resumed", "state.npz"].map(|name| folder.path(name));
    let (data, flags) =
        (table(&folder), "--epochs 12 --batch-size 6 --schedule cosine --threads 1");
    stdout(&mut train(&data, &whole, flags));

    let flags = format!("{flags} --checkpoint {state} --checkpoint-every 1");
    let (planned, mut command) =
        (train(&data, &resumed, &flags), std::process::Command::new(env!("CARGO_BIN_EXE_tenfold")));
    command.args(planned.get_args()).current_dir(root()).env("TENFOLD_CACHE_DIR", "off");
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert_eq!(lines.take(3).count(), 3);
    child.kill().unwrap();
    child.wait().unwrap();

    fails(&mut train(&data, &resumed, &flags), 1, &["exists already", "--resume"]);
    let report = stdout(train(&data, &resumed, &flags).arg("--resume"));
    assert!(!report.contains("epoch 2/"), "{report}");
    assert_eq!(weights(&resumed), weights(&whole));
}

#[test]
fn data_that_exceeds_the_memory_is_read_in_every_epoch() {
    let folder = Folder::new();
    let rows = (0..3000)
        .map(|at| format!("{{\"tokens\": [{}, 1, 2, 3], \"label\": {}}}\n", at % 12, at % 3));
    let data = folder.file("rows.jsonl", String::from_iter(rows));
    let mut command = train(&data, &folder.path("out"), "--epochs 2 --batch-size 3000");
    let report = stdout(command.env("TENFOLD_MEMORY_MB", "4"));
    assert!(
        report.contains("3000 examples; steps in an epoch: 3") && report.contains("epoch 2/2"),
        "{report}"
    );
}

#[test]
fn mistakes_are_explained_and_write_nothing() {
    let folder = Folder::new();
    let (data, out) = (table(&folder), folder.path("out"));
    let unlabelled = folder.file("x.jsonl", "{\"tokens\": [1, 2, 3, 4]}");
    let beyond = folder.file("y.jsonl", "{\"tokens\": [1, 2, 3, 4], \"label\": 3}");
    let empty = folder.file("z.jsonl", "");
    for (data, flags, status, parts) in [
        (&unlabelled, "", 1, &["'label' is not among"][..]),
        (&beyond, "", 1, &["labels in [0, 3)", "in step 1", "row 1 of"]),
        (&empty, "", 1, &["no rows"]),
        (&data, "--freeze *", 1, &["no variable is left"]),
        (&data, "--momentum 0.9", 2, &["--optimizer sgd"]),
        (&data, "--optimizer sgd --learning-rate 1e38 --epochs 9", 1, &["the loss is", "in step"]),
    ] {
        fails(&mut train(data, &out, flags), status, parts);
    }
    fails(&mut train(&data, &folder.path(""), ""), 1, &["holds no SavedModel"]);
    assert!(!Path::new(&out).exists());
}
