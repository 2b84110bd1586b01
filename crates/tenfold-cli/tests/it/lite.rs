//! TensorFlow Lite models. `tools/lite/converted.py` makes `signatures.tflite`, and `lite/` has
//! models in text.

use std::io::{Read, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::program::{fails, outputs, root, stdout, tenfold};

const SIGNATURES: &str = "crates/tenfold/tests/fixtures/signatures.tflite";
const QUANTIZED: &str = "crates/tenfold-cli/tests/lite/quantized.mlir";

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The outputs for these inputs.
fn run(model: &str, flags: &[&str], inputs: Value) -> Value {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    std::fs::write(file.path(), inputs.to_string()).unwrap();
    outputs(tenfold(&["run", model, "--inputs", text(file.path())]).args(flags))
}

fn convert(model: &str, output: &Path) {
    stdout(&mut tenfold(&["convert", model, "-o", text(output)]));
}

#[test]
fn signatures_run_tensorflows_ops_and_lists() {
    let call = |name| run(SIGNATURES, &["--signature", name], json!({ "x": [2, 0, 3] }));
    let flex = call("flex");
    assert_eq!(flex["rolled"], json!([3.0, 2.0, 0.0]));
    assert!((flex["erf"][0].as_f64().unwrap() - 0.9953223).abs() < 1e-6);
    assert_eq!(
        call("powers")["powers"],
        json!([[2.0, 0.0, 3.0], [4.0, 0.0, 9.0], [8.0, 0.0, 27.0]])
    );
}

#[test]
fn signatures_share_variables() {
    let model = tenfold::Model::load(root().join(SIGNATURES)).unwrap();
    let x = tenfold::Tensor::from_vec(&[2], vec![10_f32, 20.0]).unwrap();
    let call = |name, output| {
        let outputs = model.signature(name).unwrap().run([("x", &x)]).unwrap();
        outputs.get(output).unwrap().as_slice::<f32>().unwrap().to_vec()
    };
    assert_eq!(call("scale", "y"), [10.0, 40.0]);
    assert_eq!(call("add", "total"), [11.0, 22.0]);
    assert_eq!(call("scale", "y"), [110.0, 440.0]);
    model.reset_variables();
    assert_eq!(call("scale", "y"), [10.0, 40.0]);
}

#[test]
fn inputs_are_resized_and_tensors_cut() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.tflite");
    convert(QUANTIZED, &model);
    let found = run(
        text(&model),
        &["--fetch", "sums", "--fetch", "y"],
        json!({ "x": [[1, 2], [-1, 0.5]] }),
    );
    assert_eq!(found, json!({ "sums": [[3, -3], [-3, -3]], "y": [[3.0, 0.0], [0.0, 0.0]] }));
    let sums = folder.path().join("sums.json");
    std::fs::write(&sums, "[[5, -1]]").unwrap();
    let feed = format!("sums={}", text(&sums));
    assert_eq!(
        outputs(&mut tenfold(&["run", text(&model), "--input", &feed])),
        json!({ "y": [[4.0, 1.0]] })
    );
    fails(
        &mut tenfold(&["run", text(&model), "--fetch", "sum"]),
        1,
        &["no tensor named 'sum'", "'sums'"],
    );
    let report = stdout(&mut tenfold(&["inspect", text(&model), "--fetch", "sums"]));
    for part in ["TensorFlow Lite", "tfl.fully_connected", "int8 [1, 2], scale 0.5, zero point -3"]
    {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
}

#[test]
fn a_model_converts_to_other_formats() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["saved", "graph.pb", "program.mlir"] {
        convert(QUANTIZED, &folder.path().join(name));
        let found = run(text(&folder.path().join(name)), &[], json!({ "x": [[1, 2]] }));
        assert_eq!(
            found.as_object().unwrap().values().next(),
            Some(&json!([[3.0, 0.0]])),
            "{name}"
        );
    }
}

#[test]
fn appended_files_move_with_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first.tflite", "second.tflite"].map(|name| folder.path().join(name));
    let mut file = std::fs::File::create(&first).unwrap();
    file.write_all(&[std::fs::read(root().join(SIGNATURES)).unwrap(), vec![0; 999]].concat())
        .unwrap();
    let mut archive = zip::ZipWriter::new(file);
    archive.start_file("labels.txt", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"cat\ndog\n").unwrap();
    archive.finish().unwrap();
    convert(text(&first), &second);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(&second).unwrap()).unwrap();
    let mut labels = String::new();
    archive.by_name("labels.txt").unwrap().read_to_string(&mut labels).unwrap();
    assert_eq!(labels, "cat\ndog\n");
    assert_eq!(stdout(&mut tenfold(&["diff", text(&first), text(&second)])), "");
}

#[test]
fn weights_in_other_files_come_from_the_models_folder() {
    let folder = tempfile::tempdir().unwrap();
    let [source, model] = ["model.mlir", "model.tflite"].map(|name| folder.path().join(name));
    let program =
        std::fs::read_to_string(root().join("crates/tenfold-cli/tests/lite/external.mlir"))
            .unwrap();
    let write = |file: &str| {
        std::fs::write(&source, program.replace("weights.bin", file)).unwrap();
        convert(text(&source), &model);
    };
    write("weights.bin");
    fails(&mut tenfold(&["bench", text(&model)]), 1, &["weights.bin", "missing"]);
    let weights = [0_f32, 2.0, -3.0].map(f32::to_le_bytes).concat();
    std::fs::write(folder.path().join("weights.bin"), weights).unwrap();
    assert_eq!(run(text(&model), &[], json!({ "arg": [1, 2] })), json!({ "y": [2.0, -6.0] }));
    write("../weights.bin");
    fails(&mut tenfold(&["bench", text(&model)]), 1, &["outside the model's folder"]);
}

#[test]
fn diff_names_options_and_weights() {
    let folder = tempfile::tempdir().unwrap();
    let [changed, a, b] =
        ["changed.mlir", "a.tflite", "b.tflite"].map(|name| folder.path().join(name));
    let source = std::fs::read_to_string(root().join(QUANTIZED)).unwrap();
    std::fs::write(&changed, source.replace("\"RELU\"", "\"RELU6\"").replace("[4, 4]", "[4, 6]"))
        .unwrap();
    convert(QUANTIZED, &a);
    convert(text(&changed), &b);
    let found = tenfold(&["diff", text(&a), text(&b)]).assert().code(1).get_output().stdout.clone();
    assert_eq!(
        String::from_utf8(found).unwrap(),
        "subgraph main, node sums: 'fused_activation_function' is \"RELU\" in the first model, but \
         \"RELU6\" in the second\n\
         subgraph main, node weights: 'value' differs in 1 of 4 elements, by up to 2\n"
    );
}

#[test]
fn ops_that_cannot_run_are_listed_together() {
    let model = "crates/tenfold-cli/tests/lite/unsupported.mlir";
    fails(
        &mut tenfold(&["bench", model]),
        1,
        &["2 ops are not supported", "edgetpu-custom-op", "tfl.delegate"],
    );
}

/// LiteRT has no kernels for the ops in these models, so the values are worked out by hand.
#[test]
fn stablehlo_ops_run() {
    let found = run(
        "crates/tenfold-cli/tests/lite/stablehlo.mlir",
        &[],
        json!({ "arg0": [[3, 1, 2], [-1, 5, 0]] }),
    );
    let expected = json!({
        "result0": [[14.0, 2.0], [2.0, 26.0]],
        "result1": [6.0, 4.0],
        "result2": [[3.0, 2.0, 1.0], [5.0, 0.0, -1.0]],
        "result3": [[1.0, 5.0], [2.0, 0.0], [0.0, 1.0]],
        "result4": [[[2.0], [-1.0]], [[-6.0], [5.0]]],
    });
    assert_eq!(found, expected);
}

#[test]
fn mediapipes_crops_map_back_to_their_landmarks() {
    let image: Vec<Vec<[f32; 1]>> =
        (0..4).map(|y| (0..6).map(|x| [(10 * y + x) as f32]).collect()).collect();
    let inputs = json!({
        "arg0": [[[2, 1, 0], [2, 3, 0], [6, 1, 0], [6, 3, 0]]],
        "arg1": [image],
        "arg2": [[[0, 0, 7], [2, 4, 8]]],
    });
    let found = run("crates/tenfold-cli/tests/lite/landmarks.mlir", &[], inputs);
    // The crop's x runs down the image, and its y to the left.
    let expected = [
        ("result0", vec![15.0, 25.0, 14.0, 24.0, 13.0, 23.0, 12.0, 22.0]),
        ("result1", vec![6.0, 1.0, 7.0, 2.0, 3.0, 8.0]),
    ];
    for (name, expected) in expected {
        let text = found[name].to_string().replace(['[', ']'], "");
        let found: Vec<f64> = text.split(',').map(|number| number.parse().unwrap()).collect();
        let agrees = found.len() == expected.len()
            && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4);
        assert!(agrees, "{name}: expected {expected:?}, but got {found:?}");
    }
}
