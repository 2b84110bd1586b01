//! `convert` from TensorFlow's formats to StableHLO.

use serde_json::{Value, json};

use crate::program::{DIGITS, Folder, fails, outputs, stdout, tenfold};

impl Folder {
    /// Writes `out.mlir`, and gives its text.
    fn export(&self, model: &str, flags: &[&str]) -> String {
        stdout(tenfold(&["convert", model, "-o", &self.path("out.mlir")]).args(flags));
        std::fs::read_to_string(self.path("out.mlir")).unwrap()
    }

    fn run_on(&self, model: &str, inputs: Value) -> Value {
        outputs(&mut tenfold(&[
            "run",
            model,
            "--inputs",
            &self.file("inputs.json", inputs.to_string()),
        ]))
    }

    /// Checks that the export of a module of `tf` ops gives what the module gives.
    fn assert_agrees(&self, module: &str, all_inputs: &[Value]) -> String {
        let model = self.file("model.mlir", module);
        let text = self.export(&model, &[]);
        for inputs in all_inputs {
            let expected = self.run_on(&model, inputs.clone());
            assert_eq!(
                self.run_on(&self.path("out.mlir"), inputs.clone()),
                expected,
                "for {inputs}"
            );
        }
        text
    }
}

#[test]
fn a_saved_model_keeps_its_batch_and_its_names() {
    let folder = Folder::new();
    let image = json!(vec![vec![vec![[0.5]; 28]; 28]; 2]);
    let expected = folder.run_on(DIGITS, json!({ "image": image }));
    assert!(folder.export(DIGITS, &[]).contains("@main(%arg0: tensor<?x28x28x1xf32>"));
    let bytecode = folder.path("out.mlirbc");
    stdout(&mut tenfold(&["convert", DIGITS, "-o", &bytecode, "--target-version", "1.0.0"]));
    for model in [folder.path("out.mlir"), bytecode] {
        let found = folder.run_on(&model, json!({ "image": image }));
        let by_position = folder.run_on(&model, json!({ "arg0": image }));
        for (name, values) in expected.as_object().unwrap() {
            let first = |all: &Value| all[1].as_f64().or(all[1][0].as_f64()).unwrap();
            assert!((first(&found[name]) - first(values)).abs() < 1e-5);
            assert!([&by_position["result0"], &by_position["result1"]].contains(&&found[name]));
        }
    }
}

#[test]
fn shapes_fix_sizes() {
    let folder = Folder::new();
    let text = folder.export(DIGITS, &["--shape", "image=3x?x?x1"]);
    assert!(
        text.contains("tensor<3x28x28x1xf32>") && !text.contains('?') && !text.contains("dynamic")
    );
    let convert = |flags: &[&str], output: &str| {
        let mut command = tenfold(&["convert", DIGITS, "-o", &folder.path(output)]);
        command.args(flags);
        command
    };
    fails(
        &mut convert(&["--shape", "1x5"], "no.mlir"),
        1,
        &["'image'", "cannot have the shape [1, 5]"],
    );
    fails(&mut convert(&["--shape", "imag=1"], "no.mlir"), 1, &["no input named 'imag'"]);
    fails(&mut convert(&["--shape", "1x2.5"], "no.mlir"), 2, &["expected sizes"]);
    fails(&mut convert(&["--shape", "1"], "no.pb"), 2, &["StableHLO only"]);
    assert!(!std::path::Path::new(&folder.path("no.mlir")).exists());
}

#[test]
fn every_signature_can_be_written() {
    let folder = Folder::new();
    let other = ADD.replace("@main", "@less").replace("AddV2", "Sub");
    let model = folder.file("two.mlir", format!("{ADD}{other}"));
    let text = folder.export(&model, &["--all-signatures"]);
    assert!(text.contains("@main(") && text.contains("@less("));
    let text = folder.export(&model, &["--signature", "less"]);
    assert!(text.contains("@main(") && text.contains("subtract") && !text.contains("@less("));
}

const ADD: &str = r#"
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %z = "tf.AddV2"(%x, %y) : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %z : tensor<?x?xf32>
}"#;

#[test]
fn unknown_sizes_broadcast_if_they_are_one() {
    let (row, column, square) = (json!([[1, 2]]), json!([[10], [20]]), json!([[1, 2], [3, 4]]));
    let pairs =
        [(&row, &column), (&column, &row), (&square, &row), (&square, &square), (&row, &row)];
    Folder::new().assert_agrees(ADD, &pairs.map(|(x, y)| json!({ "arg0": x, "arg1": y })));
}

#[test]
fn sizes_of_one_name_are_equal() {
    let folder = Folder::new();
    let text = folder.export(&folder.file("add.mlir", ADD), &["--shape", "rows,columns"]);
    assert!(!text.contains("broadcast"), "{text}");
    let inputs = folder.file("inputs.json", r#"{"arg0": [[1, 2]], "arg1": [[1, 2], [3, 4]]}"#);
    let mut run = tenfold(&["run", &folder.path("out.mlir"), "--inputs", &inputs]);
    fails(&mut run, 1, &["the sizes named 'rows' must be equal, but are 1 and 2"]);
}

/// The running sums of the rows of `%x`, through a list whose elements' shape is not declared.
const RUNNING_SUMS: &str = r#"
func.func @main(%x: $M) -> $M {
  %zero = "tf.Const"() {value = dense<0> : $I} : () -> $I
  %any = "tf.Const"() {value = dense<-1> : $I} : () -> $I
  %shape = "tf.Shape"(%x) : ($M) -> tensor<2xi32>
  %n = "tf.GatherV2"(%shape, %zero, %zero) : (tensor<2xi32>, $I, $I) -> $I
  %first = "tf.GatherV2"(%x, %zero, %zero) : ($M, $I, $I) -> $V
  %none = "tf.ZerosLike"(%first) : ($V) -> $V
  %list = "tf.TensorListReserve"(%any, %n) : ($I, $I) -> $L
  %r:5 = "tf.While"(%zero, %n, %x, %none, %list) {cond = @more, body = @next, is_stateless = true}
      : ($I, $I, $M, $V, $L) -> ($I, $I, $M, $V, $L)
  %sums = "tf.TensorListStack"(%r#4, %any) : ($L, $I) -> $M
  return %sums : $M
}
func.func private @more(%i: $I, %n: $I, %x: $M, %sum: $V, %list: $L) -> tensor<i1> {
  %more = "tf.Less"(%i, %n) : ($I, $I) -> tensor<i1>
  return %more : tensor<i1>
}
func.func private @next(%i: $I, %n: $I, %x: $M, %sum: $V, %list: $L) -> ($I, $I, $M, $V, $L) {
  %zero = "tf.Const"() {value = dense<0> : $I} : () -> $I
  %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
  %row = "tf.GatherV2"(%x, %i, %zero) : ($M, $I, $I) -> $V
  %total = "tf.AddV2"(%sum, %row) : ($V, $V) -> $V
  %longer = "tf.TensorListSetItem"(%list, %i, %total) : ($L, $I, $V) -> $L
  %j = "tf.AddV2"(%i, %one) : ($I, $I) -> $I
  return %j, %n, %x, %total, %longer : $I, $I, $M, $V, $L
}"#;

#[test]
fn a_loop_runs_over_an_unknown_length() {
    let types = [
        ("$M", "tensor<?x?xf32>"),
        ("$V", "tensor<?xf32>"),
        ("$I", "tensor<i32>"),
        ("$L", "tensor<!tf_type.variant<tensor<*xf32>>>"),
    ];
    let module = types
        .iter()
        .fold(RUNNING_SUMS.to_string(), |text, (short, long)| text.replace(short, long));
    let inputs = [json!({ "arg0": [[1, 2, 3]] }), json!({ "arg0": [[1, 2], [3, 4], [5, 6]] })];
    assert!(Folder::new().assert_agrees(&module, &inputs).contains("stablehlo.while"));
}

#[test]
fn a_written_variable_is_an_argument_and_a_result() {
    let module = r#"
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %h = "tf.VarHandleOp"() {shared_name = "total", _value = dense<1.0> : tensor<2xf32>} : () -> $H
  "tf.AssignAddVariableOp"(%h, %x) : ($H, tensor<2xf32>) -> ()
  return %x : tensor<2xf32>
}"#;
    let folder = Folder::new();
    let model =
        folder.file("model.mlir", module.replace("$H", "tensor<!tf_type.resource<tensor<2xf32>>>"));
    assert!(folder.export(&model, &[]).contains("tf.aliasing_output = 1"));
    let exported = folder.path("out.mlir");
    let saved = outputs(&mut tenfold(&["run", &exported, "--signature", "saved_variables"]));
    let results = folder.run_on(&exported, json!({ "arg0": [2, 3], "total": saved["total"] }));
    assert_eq!(results["total"], json!([3.0, 4.0]));
}

#[test]
fn what_cannot_be_written_is_named() {
    let folder = Folder::new();
    let refused = |body: &str, parts: &[&str]| {
        let module = format!(
            "func.func @main(%x: tensor<?x?xf32>) -> tensor<*xf32> {{\n{body}\nreturn %y : tensor<*xf32>\n}}"
        );
        let model = folder.file("model.mlir", &module);
        fails(&mut tenfold(&["convert", &model, "-o", &folder.path("out.mlir")]), 1, parts);
    };
    refused(
        r#"%y = "tf.Squeeze"(%x) : (tensor<?x?xf32>) -> tensor<*xf32> loc("thin")"#,
        &["tf.Squeeze", "thin", "--shape"],
    );
    let twice = r#"%a = "tf.Where"(%x) : (tensor<?x?xf32>) -> tensor<?x2xi64> loc("first")
        %b = "tf.Where"(%a) : (tensor<?x2xi64>) -> tensor<?x2xi64> loc("second")
        %y = "tf.Cast"(%b) : (tensor<?x2xi64>) -> tensor<*xf32>"#;
    refused(twice, &["on the host", "first", "second"]);
}
