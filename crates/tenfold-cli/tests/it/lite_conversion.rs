//! `tenfold convert` to TensorFlow Lite.

use std::path::Path;

use tenfold::internal::read_mlir;

use crate::program::{DIGITS, fails, tenfold};

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Converts `model`, checks that the results agree, and gives the builtin ops and the file's model.
fn convert(model: &str, flags: &[&str]) -> (String, tenfold::Model) {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("model.tflite");
    let run = tenfold(&["convert", model, "-o", text(&output)]).args(flags).assert().success();
    let note = String::from_utf8(run.get_output().stderr.clone()).unwrap();
    let (_, figure) = note.split_once("the largest difference is ").expect(&note);
    assert!(figure.split(',').next().unwrap().parse::<f64>().unwrap() < 1e-5, "{note}");
    let module = read_mlir(&output).unwrap();
    let names = module.walk(module.root()).into_iter().map(|op| module.name(op));
    let names = names.filter_map(|name| name.strip_prefix("tfl."));
    let names: Vec<&str> = names.filter(|&it| it != "pseudo_const" && it != "no_value").collect();
    (names.join(" "), tenfold::Model::from_bytes(std::fs::read(&output).unwrap()).unwrap())
}

fn convert_text(program: &str) -> (String, tenfold::Model) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    std::fs::write(&path, program).unwrap();
    convert(text(&path), &[])
}

#[test]
fn a_saved_model_keeps_its_names_and_its_batch() {
    let source = tenfold::Model::load(crate::program::root().join(DIGITS)).unwrap();
    let source = source.default_signature().unwrap();
    let (ops, model) = convert(DIGITS, &[]);
    let signature = model.signature(source.name()).unwrap();
    assert_eq!(signature.inputs()[0].name(), source.inputs()[0].name());
    assert_eq!(signature.inputs()[0].shape(), source.inputs()[0].shape());
    assert_eq!(signature.outputs()[0].name(), source.outputs()[0].name());
    assert!(ops.contains("conv_2d max_pool_2d") && !ops.contains("relu"), "{ops}");

    let sizes = source.inputs()[0].shape().unwrap().into_iter().map(|size| size.unwrap_or(3));
    let sizes: Vec<String> = sizes.map(|size| size.to_string()).collect();
    let (_, model) = convert(DIGITS, &["--shape", &sizes.join("x")]);
    assert_eq!(model.signatures()[0].outputs()[0].shape().unwrap()[0], Some(3));
}

#[test]
fn twelve_outputs_keep_their_order() {
    let ty = "tensor<?xf32>";
    let sum = |at: usize| format!("%v{} = \"tf.Sin\"(%v{at}) : ({ty}) -> {ty}\n", at + 1);
    let values: Vec<String> = (1..=12).map(|at| format!("%v{at}")).collect();
    let (types, body) = ([ty; 12].join(", "), (0..12).map(sum).collect::<String>());
    let (_, model) = convert_text(&format!(
        "func.func @main(%v0: {ty}) -> ({types}) {{\n{body} return {} : {types}\n}}",
        values.join(", ")
    ));
    let names = model.signatures()[0].outputs().iter().map(|spec| spec.name().to_string());
    assert!(names.eq((0..12).map(|at| format!("result{at}"))));
}

#[test]
fn a_dense_layer_with_gelu_is_two_ops() {
    let (ops, _) = convert_text(
        r#"func.func @main(%x: tensor<?x?x2xf32>) -> tensor<*xf32> {
  %w = "tf.Const"() {value = dense<[[1.0, -2.0, 3.0], [0.5, 0.25, -4.0]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %b = "tf.Const"() {value = dense<[0.1, 0.2, 0.3]> : tensor<3xf32>} : () -> tensor<3xf32>
  %half = "tf.Const"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %root = "tf.Const"() {value = dense<-0.70710678> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.Einsum"(%x, %w) {equation = "abc,cd->abd"} : (tensor<?x?x2xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  %1 = "tf.AddV2"(%0, %b) : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xf32>
  %2 = "tf.Mul"(%1, %root) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  %3 = "tf.Erfc"(%2) : (tensor<*xf32>) -> tensor<*xf32>
  %4 = "tf.Mul"(%half, %1) : (tensor<f32>, tensor<*xf32>) -> tensor<*xf32>
  %5 = "tf.Mul"(%4, %3) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %5 : tensor<*xf32>
}"#,
    );
    assert_eq!(ops, "fully_connected gelu");
}

#[test]
fn a_convolution_between_batch_moves_is_dilated() {
    let (ops, _) = convert_text(
        r#"func.func @main(%x: tensor<?x5x5x1xf32>) -> tensor<*xf32> {
  %w = "tf.Const"() {value = dense<[[[[1.0]], [[-2.0]]], [[[3.0]], [[0.5]]]]> : tensor<2x2x1x1xf32>} : () -> tensor<2x2x1x1xf32>
  %block = "tf.Const"() {value = dense<2> : tensor<2xi32>} : () -> tensor<2xi32>
  %pads = "tf.Const"() {value = dense<[[1, 2], [1, 2]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %crops = "tf.Const"() {value = dense<[[0, 1], [0, 1]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %three = "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %six = "tf.Const"() {value = dense<6.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.SpaceToBatchND"(%x, %block, %pads) : (tensor<?x5x5x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<*xf32>
  %1 = "tf.Conv2D"(%0, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : (tensor<*xf32>, tensor<2x2x1x1xf32>) -> tensor<*xf32>
  %2 = "tf.BatchToSpaceND"(%1, %block, %crops) : (tensor<*xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<*xf32>
  %3 = "tf.AddV2"(%2, %three) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  %4 = "tf.Relu6"(%3) : (tensor<*xf32>) -> tensor<*xf32>
  %5 = "tf.RealDiv"(%4, %six) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  %6 = "tf.Mul"(%2, %5) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %6 : tensor<*xf32>
}"#,
    );
    assert_eq!(ops, "conv_2d hard_swish");
}

#[test]
fn a_loop_fills_a_list_of_unknown_sizes() {
    let list = "tensor<!tf_type.variant>";
    let state = format!("%i: tensor<i32>, %l: {list}, %x: tensor<?x?xf32>");
    let types = format!("tensor<i32>, {list}, tensor<?x?xf32>");
    let int =
        |n: i32| format!("\"tf.Const\"() {{value = dense<{n}> : tensor<i32>}} : () -> tensor<i32>");
    let (zero, one, three, any) = (int(0), int(1), int(3), int(-1));
    let (ops, _) = convert_text(&format!(
        r#"func.func @main(%x: tensor<?x?xf32>) -> tensor<*xf32> {{
  %zero = {zero}
  %three = {three}
  %any = {any}
  %l = "tf.TensorListReserve"(%any, %three) {{element_dtype = f32}} : (tensor<i32>, tensor<i32>) -> {list}
  %r:3 = "tf.While"(%zero, %l, %x) {{cond = @test, body = @step, is_stateless = true}} : ({types}) -> ({types})
  %y = "tf.TensorListStack"(%r#1, %any) : ({list}, tensor<i32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}}
func.func private @test({state}) -> tensor<i1> {{
  %three = {three}
  %more = "tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %more : tensor<i1>
}}
func.func private @step({state}) -> ({types}) {{
  %one = {one}
  %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %y = "tf.Tanh"(%x) : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %m = "tf.TensorListSetItem"(%l, %i, %y) : ({list}, tensor<i32>, tensor<?x?xf32>) -> {list}
  return %next, %m, %y : {types}
}}"#
    ));
    assert!(ops.contains("while") && ops.contains("dynamic_update_slice"), "{ops}");
}

#[test]
fn every_op_that_is_left_is_listed_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let (path, output) = (folder.path().join("model.mlir"), folder.path().join("model.tflite"));
    let command = || tenfold(&["convert", text(&path), "-o", text(&output)]);
    let program = r#"func.func @main(%x: tensor<2xf32>, %y: tensor<2xf64>) -> (tensor<2xf32>, tensor<2xf64>) {
  %0 = "tf.Lgamma"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.Exp"(%y) : (tensor<2xf64>) -> tensor<2xf64>
  return %0, %1 : tensor<2xf32>, tensor<2xf64>
}"#;
    std::fs::write(&path, program).unwrap();
    let parts = ["2 ops", "tf.Lgamma has no", "model.mlir:2", "tf.Exp has no builtin op for f64"];
    fails(&mut command(), 1, &parts);

    let program = "func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  return %0 : tensor<f32>
}";
    std::fs::write(&path, program).unwrap();
    fails(&mut command(), 1, &["StableHLO cannot be converted"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
