//! Modules with clusters, `inspect --explain`, and op libraries.

use serde_json::{Value, json};

use crate::program::{DIGITS, fails, outputs, root, stdout, tenfold};

const LIBRARY: &str = "examples/op_library/library.mlir";
const CUSTOM: &str = "examples/op_library/model.pbtxt";

fn pass_file(name: &str) -> String {
    std::fs::read_to_string(root().join("crates/tenfold-cli/tests/passes").join(name)).unwrap()
}

/// What `tenfold COMMAND FILE ARGUMENTS` makes of a module.
fn on_module<R>(
    text: &str,
    command: &str,
    arguments: &[&str],
    finish: impl FnOnce(&mut assert_cmd::Command) -> R,
) -> R {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("module.mlir");
    std::fs::write(&path, text).unwrap();
    finish(tenfold(&[command]).arg(&path).args(arguments))
}

fn run(text: &str, inputs: Value) -> Value {
    on_module(text, "run", &["--inputs", "-"], |it| outputs(it.write_stdin(inputs.to_string())))
}

fn opt(text: &str, passes: &[&str]) -> String {
    on_module(text, "opt", passes, stdout)
}

#[test]
fn every_device_op_runs() {
    let found = run(&pass_file("device_forms.mlir"), json!({"arg0": 2.0, "arg1": 5.0}));
    assert_eq!(found, json!({"result0": -3.0, "result1": 2.0, "result2": 0.0}));
}

#[test]
fn passes_over_clusters_keep_the_values() {
    let inputs = json!({"arg0": 0.25, "arg1": -2.0});
    for name in ["device_launches", "device_attributes", "cluster_calls"] {
        let [before, after] = ["mlir", "out"].map(|suffix| pass_file(&format!("{name}.{suffix}")));
        assert_eq!(run(&before, inputs.clone()), run(&after, inputs.clone()), "{name}");
    }
    let replicated = run(&pass_file("cluster_replicated.out"), inputs);
    assert_eq!(replicated, json!({"result0": -0.5625, "result1": 0.0}));
}

#[test]
fn host_ops_in_the_loops_of_a_cluster_run() {
    // 2 becomes 3 and 4 on the host, and then 16 and 256 on the device.
    let extracted = pass_file("cluster_outside.out");
    let outlined = opt(&extracted, &["--tf-device-cluster-outlining"]);
    for text in [pass_file("cluster_outside.mlir"), extracted, outlined] {
        let found = run(&text, json!({"arg0": -0.25, "arg1": 4.0}));
        assert_eq!(found, json!({"result0": 16.0}), "{text}");
    }
}

/// The number of clusters in each function of the test of automatic clustering.
fn cluster_counts(options: &str) -> Vec<usize> {
    let mark = format!("--tf-mark-for-compilation={options}");
    let text = opt(&pass_file("cluster_automatic.mlir"), &[&mark, "--tf-encapsulate-subgraphs"]);
    text.split("func.func").skip(1).map(|it| it.matches("tf_device.cluster").count()).collect()
}

#[test]
fn each_check_on_clusters_has_a_switch() {
    let with = |more: &str| cluster_counts(&format!("tf_xla_min_cluster_size=1 {more}"));
    assert_eq!(with(""), [2, 2, 2]);
    assert_eq!(with("tf_xla_disable_resource_variable_safety_checks_for_debugging"), [2, 1, 2]);
    assert_eq!(with("tf_xla_disable_deadness_safety_checks_for_debugging=true"), [2, 2, 1]);
    assert_eq!(with("tf_xla_max_cluster_size=2"), [3, 3, 2]);
    assert_eq!(cluster_counts("tf_xla_min_cluster_size=3"), [1, 1, 0]);
    assert_eq!(cluster_counts(""), [0, 0, 0]);
}

#[test]
fn a_predicate_keeps_its_identity_in_a_cluster() {
    let text = r#"
      func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
        %r = tf_executor.graph {
          %p, %c0 = tf_executor.island wraps "tf.Less"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<i1>
          %q, %c1 = tf_executor.island wraps "tf.Identity"(%p) : (tensor<i1>) -> tensor<i1>
          %xf, %xt, %c2 = tf_executor.Switch %x, %p : tensor<f32>
          %yf, %yt, %c3 = tf_executor.Switch %y, %q : tensor<f32>
          %t, %c4 = tf_executor.island wraps "tf.Mul"(%xt, %yt) : (tensor<f32>, tensor<f32>) -> tensor<f32>
          %m, %i, %c5 = tf_executor.Merge %xf, %t : tensor<f32>
          tf_executor.fetch %m : tensor<f32>
        }
        return %r : tensor<f32>
      }"#;
    let mark = "--tf-mark-for-compilation=tf_xla_min_cluster_size=1";
    for passes in [&[mark, "--tf-encapsulate-subgraphs"][..], &["--tf-executor-island-coarsening"]]
    {
        let found = run(&opt(text, passes), json!({"arg0": 2.0, "arg1": 3.0}));
        assert_eq!(found, json!({"result0": 6.0}), "{passes:?}");
    }
}

#[test]
fn an_outlined_cluster_is_exported_as_a_function() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.pbtxt");
    let flags = ["--dialect", "tf_executor", "-o", path.to_str().unwrap()];
    on_module(&pass_file("cluster_calls.out"), "convert", &flags, stdout);
    let graph = std::fs::read_to_string(&path).unwrap();
    let function = graph.split("signature {").find(|it| it.trim().starts_with("name: \"f__func\""));
    let function = function.unwrap_or_else(|| panic!("no _func in {graph}"));
    assert_eq!(["input_arg", "output_arg"].map(|port| function.matches(port).count()), [1, 1]);
    let mut run = tenfold(&["run", path.to_str().unwrap(), "--inputs", "-"]);
    assert_eq!(outputs(run.write_stdin(r#"{"arg0": 3.0}"#)), json!({"result0": 6.0}));
}

const WITH_HOST_OP: &str = r#"
func.func @main(%x: tensor<4xf32>) -> tensor<?x1xf32> {
  %wide = "tf.Exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %at = func.call @outer(%x) : (tensor<4xf32>) -> tensor<?x1xi64>
  %y = "tf.Gather"(%wide, %at) : (tensor<4xf32>, tensor<?x1xi64>) -> tensor<?x1xf32>
  return %y : tensor<?x1xf32>
}
func.func private @outer(%x: tensor<4xf32>) -> tensor<?x1xi64> {
  %at = func.call @inner(%x) : (tensor<4xf32>) -> tensor<?x1xi64>
  return %at : tensor<?x1xi64>
}
func.func private @inner(%x: tensor<4xf32>) -> tensor<?x1xi64> {
  %floor = "tf.Floor"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %at = "tf.Where"(%floor) : (tensor<4xf32>) -> tensor<?x1xi64>
  return %at : tensor<?x1xi64>
}
"#;

fn explained(text: &str) -> Value {
    let report = on_module(text, "inspect", &["--explain", "--json"], stdout);
    serde_json::from_str::<Value>(&report).unwrap()["signatures"]["main"].take()
}

#[test]
fn explain_gives_the_reason_and_the_call_stack() {
    let report = explained(WITH_HOST_OP);
    // Only what the host op needs runs before it.
    assert_eq!(report["clusters"], json!([1, 2]));
    let [op] = &report["left_out"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(op["op"], "tf.Where");
    assert!(op["reason"].as_str().unwrap().contains("depend on data"), "{op}");
    let stack = op["call_stack"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let stack = Vec::from_iter(stack.map(|frame| (&frame[..6], frame.rsplit(':').nth(1).unwrap())));
    assert_eq!(stack, [("@inner", "9"), ("@outer", "4")]);

    let report = explained(&WITH_HOST_OP.replace("tf.Floor", "tf.Custom"));
    assert_eq!(report["clusters"], json!([]));
    assert_eq!(report["left_out"][0]["reason"], "it is not supported");
    assert_eq!(report["left_out"][0]["call_stack"].as_array().unwrap().len(), 2);

    let text = stdout(&mut tenfold(&["inspect", DIGITS, "--explain"]));
    assert!(text.contains("clusters    1, of ") && text.contains("left out    0"), "{text}");
}

#[test]
fn a_check_stays_before_the_host_ops_that_follow_it() {
    let check =
        r#"%checked = "tf.CheckNumerics"(%x) {message = "x"} : (tensor<4xf32>) -> tensor<4xf32>"#;
    let with_check_before =
        |line: &str| WITH_HOST_OP.replacen(line, &format!("{check}\n{line}"), 1);
    assert_eq!(explained(&with_check_before("%wide ="))["clusters"], json!([2, 2]));
    assert_eq!(explained(&with_check_before("%y ="))["clusters"], json!([1, 3]));
}

#[test]
fn an_op_library_lets_custom_ops_run() {
    let run = |model: &str, flags: &[&str]| {
        let mut command = tenfold(&["run", model, "--inputs", "-"]);
        command.args(flags).write_stdin(r#"{"x": [[1.0, 2.0, 3.0, 6.0]]}"#);
        command
    };
    let expected = json!({"y": [[-3.5, -5.5]]});
    assert_eq!(outputs(&mut run(CUSTOM, &["--op-library", LIBRARY])), expected);
    fails(&mut run(CUSTOM, &[]), 1, &["tf.MyFold, tf.MyMeanAndParts, tf.MySwish", "--op-library"]);
    fails(&mut run(CUSTOM, &["--op-library", "missing.mlir"]), 1, &["missing.mlir", "op library"]);
    let twice = ["--op-library", LIBRARY, "--op-library", LIBRARY];
    fails(&mut run(CUSTOM, &twice), 1, &["@tf__my_swish has a second definition"]);

    let folder = tempfile::tempdir().unwrap();
    for name in ["plain.pb", "plain.mlir"] {
        let path = folder.path().join(name);
        stdout(tenfold(&["convert", CUSTOM, "--op-library", LIBRARY, "-o"]).arg(&path));
        assert_eq!(outputs(&mut run(path.to_str().unwrap(), &[])), expected, "{name}");
    }
}

#[test]
fn quantization_builtins_compute_on_the_stored_integers() {
    // The products are 0.5, 3, -1 and 40, and the activation keeps them from 0 to 6.
    let inputs = json!({"arg0": [4, 6, 0, 10], "arg1": [2, 3, 2, 10]});
    let found = run(&pass_file("composition_quantized.mlir"), inputs);
    assert_eq!(found, json!({"result0": [-8, 2, -10, 14]}));
}

#[test]
fn a_composition_cannot_branch_on_data() {
    let text = r#"
      tfr.func @tf__pick(%x: !tfr.tensor) -> !tfr.tensor {
        %shape = tfr.get_shape %x -> !shape.shape
        %rank = shape.rank %shape : !shape.shape -> !shape.size
        %index = shape.size_to_index %rank : !shape.size
        %list = "tfr.build_list"(%x, %x) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor_list
        %y = tfr.get_element %list[%index] : (!tfr.tensor_list, index) -> !tfr.tensor
        tfr.return %y : !tfr.tensor
      }
      func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
        %y = "tf.Pick"(%x) : (tensor<*xf32>) -> tensor<*xf32>
        return %y : tensor<*xf32>
      }"#;
    let message = ["tfr.get_element depends on what is not known", "module.mlir:7"];
    on_module(text, "inspect", &[], |command| fails(command, 1, &message));
}
