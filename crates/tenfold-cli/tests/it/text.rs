//! Models with tables, assets, tokenizers and file ops. `fixtures/text/make.py` makes them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::{Value, json};
use tenfold::{Model, Options, Tensor};

use crate::program::{FIXTURES, fails, outputs, root, tenfold};

fn fixture(name: &str) -> PathBuf {
    root().join(FIXTURES).join("text").join(name)
}

fn run(model: &Path, signature: &str, inputs: &Value) -> Command {
    let mut command = tenfold(&["run", "--signature", signature, "--inputs", "-"]);
    command.arg(model).write_stdin(inputs.to_string());
    command
}

/// Each file of a fixture, by its path in the folder.
fn files(model: &str) -> Vec<(String, Vec<u8>)> {
    let in_folder = |folder: &'static str| {
        let paths = fs::read_dir(fixture(model).join(folder)).unwrap().map(|entry| entry.unwrap());
        let files = paths.filter(|entry| entry.path().is_file());
        files.map(move |file| {
            (format!("{folder}{}", file.file_name().display()), fs::read(file.path()).unwrap())
        })
    };
    ["", "assets/", "variables/"].into_iter().flat_map(in_folder).collect()
}

fn copy_of(model: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files(model) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

#[test]
fn the_models_give_what_tensorflow_gave() {
    let cases: Vec<Value> =
        serde_json::from_slice(&fs::read(fixture("cases.json")).unwrap()).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let model = fixture(case["model"].as_str().unwrap());
        for backend in ["cpu", "reference"] {
            let mut command = run(&model, case["signature"].as_str().unwrap(), &case["inputs"]);
            assert_eq!(outputs(command.args(["--backend", backend])), case["outputs"], "{model:?}");
        }
    }
}

#[test]
fn tokenizers_give_what_tensorflow_text_gave() {
    let unpack = |name| {
        let (file, mut bytes) = (fs::File::open(fixture(name)).unwrap(), Vec::new());
        flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
        bytes
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved_model.pb"), unpack("tokenizers.pb.gz")).unwrap();
    let cases: Value = serde_json::from_slice(&unpack("tokenizers.json.gz")).unwrap();
    let signatures = cases["outputs"].as_object().unwrap();
    assert!(!signatures.is_empty());
    for (name, expected) in signatures {
        assert_eq!(&outputs(&mut run(folder.path(), name, &cases["inputs"])), expected, "{name}");
    }
}

/// TensorFlow has the op still, but its kernel now asks for an operand that it lacks.
#[test]
fn the_oldest_dense_table_runs() {
    let graph = r#"
        node { name: "key" op: "Placeholder" attr { key: "dtype" value { type: DT_INT64 } } }
        node { name: "none" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
            attr { key: "value" value { tensor { dtype: DT_INT64 int64_val: -1 } } } }
        node { name: "table" op: "MutableDenseHashTable" input: "none"
            attr { key: "key_dtype" value { type: DT_INT64 } }
            attr { key: "value_dtype" value { type: DT_INT64 } } }
        node { name: "seven" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
            attr { key: "value" value { tensor { dtype: DT_INT64 int64_val: 7 } } } }
        node { name: "add" op: "LookupTableInsert" input: ["table", "seven", "seven"] }
        node { name: "found" op: "LookupTableFind" input: ["table", "key", "none", "^add"] }"#;
    let found = Model::from_bytes(graph).unwrap();
    let found = found.run([("key", Tensor::from_vec(&[2], vec![7_i64, 8]).unwrap())]).unwrap();
    assert_eq!(found.get("found").unwrap().as_slice::<i64>().unwrap(), [7, -1]);
}

#[test]
fn signatures_share_tables_that_are_filled_once() {
    let inputs = [("words", Tensor::from_strings(&[2], ["cat", "yak"]).unwrap())];
    let call = |model: &Model, name| model.signature(name).unwrap().run(inputs.clone()).unwrap();
    let counts = |model: &Model| {
        call(model, "look_up").get("counts").unwrap().as_slice::<i64>().unwrap().to_vec()
    };
    let [model, other] = [(); 2].map(|()| Options::new().load_files(files("tables")).unwrap());
    call(&model, "count");
    call(&model, "count");
    assert_eq!((counts(&model), counts(&other)), (vec![6, 2], vec![4, 0]));
}

#[test]
fn a_bad_vocabulary_is_named_with_its_line() {
    let (model, inputs) = (copy_of("tables"), json!(["cat"]));
    let vocabulary = model.path().join("assets/animals.tsv");
    for (text, cause) in [
        ("cat\t1\n\ndog\t2\n", "an entry on line 2 of"),
        ("cat\t1\ndog\n", "2 columns on line 2 of"),
        ("cat\tone\n", "cannot read \"one\" on line 1"),
        ("cat\t1\ncat\t2\n", "two values for the key \"cat\""),
    ] {
        fs::write(&vocabulary, text).unwrap();
        fails(
            &mut run(model.path(), "look_up", &inputs),
            1,
            &[cause, "InitializeTableFromTextFile"],
        );
    }
    fs::remove_file(&vocabulary).unwrap();
    fails(&mut run(model.path(), "look_up", &inputs), 1, &["cannot read", "animals.tsv"]);
}

#[test]
#[cfg(unix)]
fn an_asset_is_no_way_out_of_the_folder() {
    let (model, elsewhere, inputs) =
        (copy_of("tables"), tempfile::tempdir().unwrap(), json!(["cat"]));
    let (link, secret) = (model.path().join("assets/motto.txt"), elsewhere.path().join("secret"));
    fs::write(&secret, "hush").unwrap();
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&secret, &link).unwrap();
    fails(&mut run(model.path(), "look_up", &inputs), 1, &["out of the model", "--allow-files"]);
    assert_eq!(
        outputs(run(model.path(), "look_up", &inputs).arg("--allow-files"))["motto"],
        "hush"
    );

    let graph = model.path().join("saved_model.pb");
    let mut bytes = fs::read(&graph).unwrap();
    while let Some(at) = bytes.windows(9).position(|name| name == b"motto.txt") {
        bytes[at..at + 9].copy_from_slice(b"../../a.b");
    }
    fs::write(&graph, bytes).unwrap();
    fails(&mut run(model.path(), "look_up", &inputs), 1, &["tf.ReadFile", "--allow-files"]);
}

#[test]
fn file_ops_run_only_if_they_are_allowed() {
    let (model, folder) = (fixture("outside"), tempfile::tempdir().unwrap());
    let in_folder = |signature, inputs: Value| {
        let mut command = run(&model, signature, &inputs);
        command.current_dir(folder.path());
        command
    };
    fs::write(folder.path().join("a"), "text").unwrap();
    let (mut copy, mut report) =
        (in_folder("copy", json!({ "path": "a" })), in_folder("report", json!(["x"])));
    fails(&mut copy, 1, &["tf.MatchingFiles, tf.ReadFile, tf.WriteFile", "--allow-files"]);
    fails(&mut report, 1, &["tf.PrintV2", "--allow-files"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(outputs(copy.arg("--allow-files"))["output_0"], json!(["a.d/copy"]));
    report.arg("--allow-files").assert().success();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!([read("a.d/copy"), read("report.txt")], ["text", "got [\"x\"]\n"]);
    fails(
        in_folder("python", json!(["x"])).arg("--allow-files"),
        1,
        &["tf.EagerPyFunc", "Python function"],
    );
}

#[test]
fn an_add_on_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let graph = folder.path().join("graph.pbtxt");
    for (op, package) in
        [("Scann>ScannSearch", "scann"), ("SimpleMLInferenceOp", "decision-forests")]
    {
        fs::write(&graph, format!("node {{ name: 'search' op: '{op}' }}")).unwrap();
        fails(tenfold(&["run"]).arg(&graph), 1, &[op, package]);
    }
}

#[test]
fn a_model_prints_as_in_tensorflow() {
    let mut command = run(&fixture("outside"), "say", &json!(["a"]));
    let ended = command.assert().success().get_output().clone();
    let printed = String::from_utf8(ended.stderr).unwrap();
    assert!(
        printed.contains("got [\"a\"] [[0 1 2 ... 5 6 7]\n [8 9 10 ... 13 14 15]]\n"),
        "{printed}"
    );
    assert!(printed.contains("old [[0 1 2][3...]...][a]\n"), "{printed}");
    assert!(String::from_utf8(ended.stdout).unwrap().contains("true"));
}
