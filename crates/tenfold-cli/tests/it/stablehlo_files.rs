//! Converts and runs StableHLO in each kind of file that holds it.

use std::fs;

use serde_json::json;

use crate::program::{fails, outputs, root, tenfold};

const PAIRS: &str = "crates/tenfold-hlo/tests/it/portable/fixtures/pairs.jax_exported";

#[test]
fn every_form_of_an_export_gives_its_results() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (text, bytecode, wrapped) = (path("a.mlir"), path("a.mlirbc"), path("tf.mlir"));
    tenfold(&["convert", PAIRS, "-o", &text]).assert().success();
    tenfold(&["convert", &text, "-o", &bytecode, "--target-version", "1.0.0"]).assert().success();
    let escaped: String =
        fs::read(&bytecode).unwrap().iter().map(|byte| format!("\\{byte:02X}")).collect();
    let call = format!(
        r#"func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
          %y = "tf.XlaCallModule"(%x) {{module = "{escaped}", version = 9, Sout = [#tf_type.shape<?>]}}
            : (tensor<?xf32>) -> tensor<?xf32>
          return %y : tensor<?xf32>
        }}"#
    );
    fs::write(&wrapped, call).unwrap();
    let (even, odd) = (path("even.json"), path("odd.json"));
    fs::write(&even, r#"{"arg0": [1, 2, 3, 4]}"#).unwrap();
    fs::write(&odd, r#"{"arg0": [1, 2, 3]}"#).unwrap();
    for model in [PAIRS, &text, &bytecode, &wrapped] {
        let run = |inputs: &str| tenfold(&["run", model, "--inputs", inputs, "--fetch", "result0"]);
        assert_eq!(outputs(&mut run(&even)), json!({"result0": [3.0, 7.0]}), "{model}");
        fails(&mut run(&odd), 1, &["Division had remainder 1"]);
    }
}

#[test]
fn a_failed_conversion_leaves_the_output_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let (cut, output) = (folder.path().join("cut"), folder.path().join("out.mlirbc"));
    fs::write(&cut, &fs::read(root().join(PAIRS)).unwrap()[..1000]).unwrap();
    fs::write(&output, "before").unwrap();
    fails(tenfold(&["convert", "-o"]).args([&output, &cut]), 1, &["cut short"]);
    let too_new = ["convert", PAIRS, "--target-version", "9.0.0", "-o"];
    fails(tenfold(&too_new).arg(&output), 1, &["from 0.9.0 to 1.17.0"]);
    assert_eq!(fs::read_to_string(&output).unwrap(), "before");
}
