//! `tenfold run --data`, and the formats of rows. `make_records.py` makes the fixtures.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::program::{DIGITS, Folder, fails, outputs, root, stdout, tenfold};

macro_rules! fixture {
    ($name:literal) => {
        concat!("crates/tenfold/tests/fixtures/records/", $name)
    };
}

const RECOMMENDER: &str = fixture!("recommender");
const USERS: &str = fixture!("users.tfrecord");
const COMPOSITES: &str = fixture!("composites");
const NAMED: [&str; 4] = ["run", COMPOSITES, "--signature", "named"];

impl Folder {
    /// A program that gives back its inputs, of these types.
    fn echo(&self, types: &[&str]) -> String {
        let list =
            |each: &dyn Fn(usize) -> String| Vec::from_iter((0..types.len()).map(each)).join(", ");
        let results = list(&|at| format!("tensor<{}>", types[at]));
        let arguments = list(&|at| format!("%a{at}: tensor<{}>", types[at]));
        let values = list(&|at| format!("%a{at}"));
        let text = format!(
            "func.func @main({arguments}) -> ({results}) {{ return {values} : {results} }}"
        );
        self.file("echo.mlir", text)
    }
}

#[track_caller]
fn rows(command: &mut assert_cmd::Command) -> Vec<Value> {
    stdout(command).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn assert_scores(found: &Value) {
    let read = |text: &[u8]| serde_json::from_slice::<Vec<[f64; 2]>>(text).unwrap().concat();
    let expected = read(&fs::read(root().join(fixture!("scores.json"))).unwrap());
    let found = read(found.to_string().as_bytes());
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
}

#[test]
fn a_recommender_scores_records_as_tensorflow_does() {
    for (suffix, size) in [("", "1"), (".gz", "4"), (".z", "32")] {
        let data = format!("{USERS}{suffix}");
        let found =
            rows(&mut tenfold(&["run", RECOMMENDER, "--data", &data, "--batch-size", size]));
        assert_scores(&column(&found, "scores"));
        assert_eq!(found[10]["user"], "u10");
        assert_scores(&outputs(&mut tenfold(&["run", RECOMMENDER, "--input", &data]))["scores"]);
    }
}

#[test]
fn a_failing_row_is_named_with_its_node_and_leaves_the_output_alone() {
    let folder = Folder::new();
    let output = folder.file("scores.jsonl", "before");
    let arguments = ["run", RECOMMENDER, "--data", fixture!("bad_users.tfrecord"), "-o", &output];
    fails(&mut tenfold(&arguments), 1, &["row 7 of", "bad_users.tfrecord", "node "]);
    assert_eq!(fs::read_to_string(&output).unwrap(), "before");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn damaged_records_are_errors() {
    let (folder, mut bytes) = (Folder::new(), fs::read(root().join(USERS)).unwrap());
    let run = |data: &str| tenfold(&["run", RECOMMENDER, "--data", data]);
    fails(
        &mut run(&folder.file("cut", &bytes[..bytes.len() - 3])),
        1,
        &["row 11 of", "ends after"],
    );
    bytes[20] ^= 1;
    fails(&mut run(&folder.file("flipped", &bytes)), 1, &["row 1 of", "checksum"]);
    let text = folder.file("text.jsonl", "\"\"\n\"no example\"\n");
    fails(run(&text).args(["--batch-size", "1"]), 1, &["ParseExample", "'user'", "row 1 of"]);
}

#[test]
fn features_go_to_inputs_by_name() {
    let found = rows(tenfold(&NAMED).args(["--data", USERS]));
    assert_eq!(column(&found, "count"), json!([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1]));
    assert_eq!(found[3]["user"], "u3");
    assert_eq!(
        outputs(tenfold(&NAMED).args(["--inputs", USERS]))["count"],
        column(&found, "count")
    );
}

#[test]
fn text_is_read_however_it_was_saved() {
    let folder = Folder::new();
    let plain = "id,user,history\n1,\"a, \"\"b\"\"\",\"[1, 2]\"\n2,é,\n3,\"two\nlines\",7\n";
    let utf16 = "\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let semicolons =
        "Users\n\nuser;history;\n\"a, \"\"b\"\"\";[1, 2];\n;;\né;[];\n\"two\nlines\";7;";
    let lines = r#"{"user": "a, \"b\"", "history": [1, 2], "id": 1}

        {"history": [], "user": {"b64": "w6k="}}
        {"user": "two\nlines", "history": 7}"#;
    for data in [
        folder.file("plain.csv", plain),
        folder.file("windows.csv", format!("\u{feff}{}", plain.replace('\n', "\r\n"))),
        folder.file("wide.csv", Vec::from_iter(utf16)),
        folder.file("small.csv.gz", gzip.finish().unwrap()),
        folder.file("semicolons", semicolons),
        folder.file("lines.jsonl", lines),
        folder.file("lines", lines.replace('\n', "\r\n")),
    ] {
        let found = rows(tenfold(&NAMED).args(["--data", &data]));
        assert_eq!(column(&found, "user"), json!(["a, \"b\"", "é", "two\nlines"]), "{data}");
        assert_eq!(column(&found, "count"), json!([2, 0, 1]), "{data}");
    }
}

#[test]
fn a_malformed_row_is_named_with_its_line() {
    let folder = Folder::new();
    let run = |name: &str, text: &str| {
        tenfold(&[&NAMED[..], &["--data", &folder.file(name, text)]].concat())
    };
    let start = "user,history\r\n\"a\r\nb\",1\r\n\r\n";
    fails(
        &mut run("a.csv", &format!("{start}c,x")),
        1,
        &["row 2 of", "line 5", "'x'", "'history'"],
    );
    fails(&mut run("b.csv", &format!("{start}c,1,2")), 1, &["line 5", "expected 2 values"]);
    fails(&mut run("c.csv", "name,history\na,1"), 1, &["'user' is not among", "--column"]);
    fails(
        &mut run("d.jsonl", "{\"user\": \"a\", \"history\": []}\n{\"user\""),
        1,
        &["row 2 of", "malformed"],
    );
    assert_eq!(rows(&mut run("f.csv", "History, USER\n1, a")), [json!({"count": 1, "user": "a"})]);
    let renamed = rows(run("e.csv", "name,history\na,1").args(["--column", "user=name"]));
    assert_eq!(renamed, [json!({"count": 1, "user": "a"})]);
}

#[test]
fn a_batch_of_a_fixed_size_is_filled_and_other_inputs_are_shared() {
    let folder = Folder::new();
    let data = folder.file("numbers.csv", "first second\n1 2\n3 4\n5 6\n7 8\n");
    let (model, shared) =
        (folder.echo(&["3x2xi32", "3xi32"]), folder.file("shared.json", "[9, 8, 7]"));
    let found =
        rows(&mut tenfold(&["run", &model, "--data", &data, "--input", &format!("arg1={shared}")]));
    assert_eq!(column(&found, "result0"), json!([[1, 2], [3, 4], [5, 6], [7, 8]]));
    assert_eq!(column(&found, "result1"), json!([9, 8, 7, 9]));
}

#[test]
fn rows_of_other_lengths_are_never_padded() {
    let folder = Folder::new();
    let data = folder.file("lists.jsonl", "[1, 2]\n[3, 4]\n[5]\n[6, 7]\n");
    let run = || tenfold(&["run", &folder.echo(&["?x?xi32"]), "--data", &data]);
    assert_eq!(column(&rows(&mut run()), "result0"), json!([[1, 2], [3, 4], [5], [6, 7]]));
    fails(run().args(["-o", &folder.path("out.npz")]), 1, &["varies", "row 3 of"]);
    fails(run().args(["-o", &folder.path("out.parquet")]), 2, &["format"]);
}

#[test]
fn every_output_format_reads_back() {
    let folder = Folder::new();
    let model = folder.echo(&["?x2xf32", "?xi64"]);
    let data = folder.file("in.csv", "arg1,arg0\n7,\"[1.5, 2]\"\n8,\"[3, -4]\"\n9,\"[5, 6]\"\n");
    let expected = rows(&mut tenfold(&["run", &model, "--data", &data]));
    assert_eq!(expected[1], json!({"result0": [3.0, -4.0], "result1": 8}));
    let write = |name: &str| {
        let path = folder.path(name);
        tenfold(&["run", &model, "--data", &data, "--batch-size", "2", "-o", &path])
            .assert()
            .success();
        path
    };
    for name in ["out.jsonl", "out.jsonl.gz", "out.tfrecord", "out.tfrecord.gz", "out.npz"] {
        let renames = ["--column", "arg0=result0", "--column", "arg1=result1"];
        assert_eq!(rows(tenfold(&["run", &model, "--data", &write(name)]).args(renames)), expected);
    }
    let table = fs::read_to_string(write("out.csv")).unwrap();
    assert_eq!(table, "result0_0,result0_1,result1\n1.5,2.0,7\n3.0,-4.0,8\n5.0,6.0,9\n");
    let list: Value = serde_json::from_slice(&fs::read(write("out.json")).unwrap()).unwrap();
    assert_eq!(list, Value::from(expected));
}

#[test]
fn a_folder_gives_a_row_for_each_image() {
    let folder = Folder::new();
    let seven = fs::read(root().join("examples/digits/seven.png")).unwrap();
    fs::create_dir(folder.path("more")).unwrap();
    let files = [folder.file("a.png", &seven), folder.file("more/b.PNG", &seven)];
    folder.file("labels.txt", "7");
    let found =
        rows(&mut tenfold(&["run", DIGITS, "--data", &folder.path(""), "--fetch", "digit"]));
    assert_eq!(found, files.map(|file| json!({"file": file, "digit": 7})));
    assert_eq!(
        outputs(&mut tenfold(&["run", DIGITS, "--input", &folder.path("")]))["digit"],
        json!([7, 7])
    );
    folder.file("c.png", &seven[..60]);
    fails(&mut tenfold(&["run", DIGITS, "--data", &folder.path("")]), 1, &["c.png", "decode"]);
}

#[test]
fn a_sound_takes_the_layout_of_its_input() {
    let folder = Folder::new();
    let (sound, sample_format) = (folder.path("stereo.wav"), hound::SampleFormat::Int);
    let format =
        hound::WavSpec { channels: 2, sample_rate: 8000, bits_per_sample: 24, sample_format };
    let mut writer = hound::WavWriter::create(&sound, format).unwrap();
    [4, 0, -8, -4].iter().for_each(|eighths| writer.write_sample(eighths << 20).unwrap());
    writer.finalize().unwrap();
    for (ty, expected) in [
        ("?xf32", json!([0.25, -0.75])),
        ("?x3xf32", json!([[0.25, -0.75, 0.0]])),
        ("?x2xf32", json!([[0.5, 0.0], [-1.0, -0.5]])),
        ("1x?x1xi16", json!([[[8192], [-24576]]])),
    ] {
        let found = outputs(&mut tenfold(&["run", &folder.echo(&[ty]), "--input", &sound]));
        assert_eq!(found["result0"], expected, "{ty}");
    }
    let found = rows(&mut tenfold(&["run", &folder.echo(&["?xf32"]), "--data", &sound, &sound]));
    assert_eq!(column(&found, "result0"), json!([[0.25, -0.75], [0.25, -0.75]]));
}

#[test]
fn sparse_and_ragged_tensors_are_lists_or_components() {
    let folder = Folder::new();
    let sparse = json!({
        "doubled/dense_shape": [3, 3], "doubled/indices": [[0, 0], [0, 2], [2, 0]],
        "doubled/values": [2.0, 4.0, 6.0], "sums": [3.0, 0.0, 3.0],
    });
    let parts =
        r#"{"indices": [[0, 0], [0, 2], [2, 0]], "values": [1, 2, 3], "dense_shape": [3, 3]}"#;
    for model in [COMPOSITES, fixture!("functions")] {
        for text in ["[[1, null, 2], [], [3]]", parts] {
            let input = format!("x={}", folder.file("x.json", text));
            let found =
                outputs(&mut tenfold(&["run", model, "--signature", "sparse", "--input", &input]));
            assert_eq!(found, sparse);
        }
        let data = folder.file("x.jsonl", "[[1, 2], [3]]\n[]\n[[], [4]]\n");
        let run = || {
            tenfold(&["run", model, "--signature", "ragged", "--data", &data, "--batch-size", "2"])
        };
        let found = rows(&mut run());
        assert_eq!(column(&found, "next"), json!([[[2, 3], [4]], [], [[], [5]]]));
        assert_eq!(column(&found, "totals"), json!([[3, 3], [], [0, 4]]));
    }
    let inputs =
        folder.file("inputs.json", r#"{"x": [[1], [null, 2]], "words": [["a", "b"], []]}"#);
    let found = outputs(&mut tenfold(&["run", fixture!("version_one"), "--inputs", &inputs]));
    assert_eq!(
        found,
        json!({"dense": [[1.0, 0.0], [0.0, 2.0]], "padded": [["a", "b"], ["-", "-"]]})
    );
}

#[test]
fn sparse_and_ragged_rows_are_joined_in_an_archive() {
    let folder = Folder::new();
    for (signature, text, key, ty, expected) in [
        (
            "ragged",
            "[[1, 2], [3]]\n[]\n[[], [4]]",
            "next/row_splits_0",
            "?xi64",
            json!([0, 2, 2, 4]),
        ),
        (
            "ragged",
            "[[1, 2], [3]]\n[]\n[[], [4]]",
            "next/row_splits_1",
            "?xi64",
            json!([0, 2, 3, 3, 4]),
        ),
        ("sparse", "[1]\n[]\n[null, 2]", "doubled/indices", "?x2xi64", json!([[0, 0], [2, 1]])),
        ("sparse", "[1]\n[]\n[null, 2]", "doubled/dense_shape", "?xi64", json!([3, 2])),
    ] {
        let (data, archive) = (folder.file("x.jsonl", text), folder.path("out.npz"));
        let mut run = tenfold(&["run", COMPOSITES, "--signature", signature, "--data", &data]);
        run.args(["--batch-size", "2", "-o", &archive]).assert().success();
        let mut archive = zip::ZipArchive::new(fs::File::open(archive).unwrap()).unwrap();
        let array = folder.path("array.npy");
        let mut member = archive.by_name(&format!("{key}.npy")).unwrap();
        std::io::copy(&mut member, &mut fs::File::create(&array).unwrap()).unwrap();
        let found = outputs(&mut tenfold(&["run", &folder.echo(&[ty]), "--input", &array]));
        assert_eq!(found["result0"], expected, "{key}");
    }
}

#[test]
fn groups_of_operands_and_results_survive_conversion() {
    let folder = Folder::new();
    let (text, graph) = ("crates/tenfold-cli/tests/it/groups.mlir", folder.path("model.pb"));
    tenfold(&["convert", text, "-o", &graph]).assert().success();
    for model in [text, &graph] {
        let found = outputs(&mut tenfold(&["run", model, "--input", USERS]));
        let crosses = found.as_object().unwrap().values().next().unwrap();
        assert_eq!(crosses.as_array().unwrap()[..3], ["2_X_u1_X_u1", "0_X_u2_X_u2", "4_X_u2_X_u2"]);
    }
}
