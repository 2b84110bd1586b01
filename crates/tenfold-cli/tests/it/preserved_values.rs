//! The modules in `tests/graphs` give the same values before and after passes.

use std::fs;

use serde_json::{Value, json};

use crate::program::{fails, outputs, root, stdout, tenfold};

fn module(name: &str) -> String {
    fs::read_to_string(root().join(format!("crates/tenfold-cli/tests/graphs/{name}.mlir"))).unwrap()
}

fn opt(text: &str, flags: &str) -> String {
    stdout(tenfold(&["opt"]).args(flags.split_whitespace()).write_stdin(text.to_owned()))
}

/// The one output of a module.
#[track_caller]
fn run(text: &str, inputs: Value) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let (model, file) = (folder.path().join("model.mlir"), folder.path().join("inputs.json"));
    fs::write(&model, text).unwrap();
    fs::write(&file, inputs.to_string()).unwrap();
    let found = outputs(tenfold(&["run"]).arg(model).arg("--inputs").arg(file));
    found.as_object().unwrap().values().next().unwrap().clone()
}

fn exported(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (model, output) = (folder.path().join("model.mlir"), folder.path().join("out.mlir"));
    fs::write(&model, text).unwrap();
    stdout(tenfold(&["convert"]).arg(model).arg("-o").arg(&output));
    fs::read_to_string(output).unwrap()
}

#[test]
fn a_later_branch_gets_the_value_that_was_read() {
    for (taken, expected) in [(true, 9.0), (false, 7.0)] {
        assert_eq!(run(&module("read_before_call"), json!({ "arg0": taken })), expected);
    }
    for (outer, inner, expected) in [(true, true, 81.0), (true, false, 7.0), (false, true, 7.0)] {
        let inputs = json!({ "arg0": outer, "arg1": inner });
        assert_eq!(run(&module("nested_read_before_call"), inputs), expected);
    }
}

#[test]
fn an_effect_in_a_frame_runs_with_each_test() {
    for steps in [0, 3] {
        assert_eq!(run(&module("effect_in_condition"), json!({ "arg0": steps })), steps + 1);
    }
}

#[test]
fn an_exported_loop_may_shrink() {
    let text = exported(&module("shrinking_loop"));
    assert_eq!(run(&text, json!({ "arg0": [1, 2, 3, 4, 5] })), json!([3.0, 4.0, 5.0]));
}

#[test]
fn an_exported_product_wraps_around() {
    let text = exported(&module("wrapping_product"));
    assert_eq!(run(&text, json!({ "arg0": vec![0; 70] })), 754);
}

#[test]
fn islands_stay_in_their_branches() {
    let nines = [json!([1.0, 2.0, 3.0]), json!([9.0, 9.0, 9.0])];
    for (name, flags, expected) in [
        ("constant_behind_pivot", "--tf-executor-island-coarsening --canonicalize", &nines),
        ("constant_behind_pivot", "--tf-executor-island-coarsening --dce", &nines),
        ("constant_behind_pivot", "--tf-standard-pipeline --tf-executor-break-up-islands", &nines),
        ("call_in_branch", "--inline", &nines),
        ("call_in_branch", "--tf-standard-pipeline=enable-inliner", &nines),
        ("sizes_in_branches", "--sccp --canonicalize", &[json!(1), json!(3)]),
    ] {
        let text = opt(&module(name), flags);
        for (taken, expected) in [false, true].into_iter().zip(expected) {
            let found = run(&text, json!({ "arg0": taken, "arg1": [1, 2, 3] }));
            assert_eq!(&found, expected, "{name} after {flags}");
        }
    }
    let text = module("effect_in_condition");
    assert_eq!(opt(&text, "--dce"), opt(&text, ""), "no edge is added without need");
}

#[test]
fn lists_can_be_added() {
    let (text, inputs) = (module("list_sums"), json!({ "arg0": [[1, 2], [3, 4], [5, 6]] }));
    for text in [opt(&text, "--tf-tensor-list-ops-decomposition"), exported(&text), text] {
        assert_eq!(run(&text, inputs.clone()), json!([[2.0, 4.0], [6.0, 8.0], [10.0, 12.0]]));
    }
}

#[test]
fn a_wrong_shape_for_a_variable_is_left_to_run_time() {
    let text = opt(&module("scalar_added_to_matrix"), "--tf-device-decompose-resource-ops");
    assert!(["tf.Assert", "tf.AddV2", "tf.AssignVariableOp"].iter().all(|op| text.contains(op)));
}

#[test]
fn a_graph_of_one_island_is_unwrapped() {
    let plain = opt(&module("wrapping_product"), "");
    let wrapped = opt(&plain, "--tf-functional-to-executor-conversion");
    assert_eq!(opt(&wrapped, "--canonicalize"), plain);
    let split = opt(&wrapped, "--tf-executor-break-up-islands");
    assert!(opt(&split, "--canonicalize").contains("tf_executor"));
    let flags = "--tf-standard-pipeline=form-clusters --tf-shape-inference=max-iterations=3";
    assert!(!opt(&split, flags).contains("tf_executor"));
}

#[test]
fn only_global_tensors_that_never_change_are_frozen() {
    let optimized = opt(&module("global_tensors"), "--tf-saved-model-optimize-global-tensors");
    let freeze = "--tf-saved-model-freeze-global-tensors";
    fails(tenfold(&["opt", freeze]).write_stdin(optimized.clone()), 1, &["@e is mutable"]);
    let frozen = opt(&optimized, &format!("{freeze}=allow-mutable-tensors"));
    let is_bound = |name| frozen.contains(&format!("bound_input = @{name}"));
    assert_eq!(["v", "e", "u", "w"].map(is_bound), [false, true, false, true]);
    assert_eq!(frozen.matches("global_tensor").count(), 2);
    assert_eq!(run(&frozen, json!({ "x": 1 })), 143.0);
}
