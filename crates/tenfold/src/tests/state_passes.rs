//! The passes and analyses over state, one at a time.

use tenfold_ir::passes::{PassOptions, Pipeline};
use tenfold_ir::text::{self, Source};
use tenfold_ir::{Module, Op, Result, func};
use tenfold_tf::state::Effects;

use super::state::{COUNTING, MAPPING, expand};
use crate::internal::registry;

fn parse(text: &str) -> Result<Module> {
    text::parse(&Source::new("test.mlir", &expand(text)), registry())
}

/// Runs passes, and verifies the module after each.
fn optimize(text: &str, passes: &[&str]) -> Result<String> {
    let (mut module, mut pipeline) = (parse(text)?, Pipeline::default());
    pipeline.verify_each = true;
    for name in passes {
        pipeline.push(registry().pass(name).unwrap(), PassOptions::default())?;
    }
    pipeline.run(&mut module, |_| ())?;
    Ok(module.to_string())
}

const TO_REGIONS: &str = "tf-functional-control-flow-to-regions";
const TO_FUNCTIONAL: &str = "tf-region-control-flow-to-functional";
const DECOMPOSE: &str = "tf-device-decompose-resource-ops";
const LIFT: &str = "tf-resource-op-lifting-for-main-function";
const PROMOTE: &str = "tf-promote-resources-to-args";

#[test]
fn control_flow_changes_its_form_both_ways() {
    let regions = optimize(COUNTING, &[TO_REGIONS, "inline"]).unwrap();
    assert!(regions.contains("tf.WhileRegion") && regions.contains("tf.IfRegion"), "{regions}");
    let functional = optimize(&regions, &[TO_FUNCTIONAL]).unwrap();
    assert!(!functional.contains("Region") && functional.contains("@main_body"), "{functional}");
}

#[test]
fn lifting_and_promotion_leave_no_resource() {
    let lifted = optimize(COUNTING, &[DECOMPOSE, LIFT]).unwrap();
    assert_eq!(lifted.matches("tf.AssignVariableOp").count(), 2, "{lifted}");
    let pure = optimize(&lifted, &[PROMOTE]).unwrap();
    assert!(!pure.contains("tf_type.resource"), "{pure}");
    assert!(
        pure.contains(r#"{tf.aliasing_output = 1 : i64, tf.resource_name = "total"}"#),
        "{pure}"
    );
    let error = optimize(COUNTING, &[PROMOTE]).unwrap_err().to_string();
    assert!(error.contains("tf.While uses a variable inside control flow"), "{error}");
}

#[test]
fn every_order_of_two_passes_gives_a_valid_module_or_an_error_with_a_place() {
    let names =
        [TO_REGIONS, TO_FUNCTIONAL, DECOMPOSE, LIFT, PROMOTE, "tf-promote-var-handles-to-args"];
    let more = ["tf-tensor-list-ops-decomposition", "tf-remove-unused-while-results", "inline"];
    let names = [&names[..], &more].concat();
    for (text, first) in
        [COUNTING, MAPPING].iter().flat_map(|text| names.iter().map(move |name| (text, name)))
    {
        for second in &names {
            if let Err(error) = optimize(text, &[first, second]) {
                let is_refusal =
                    !error.location.is_unknown() && !error.to_string().contains("after the pass");
                assert!(is_refusal, "{first}, {second}: {error}");
            }
        }
    }
}

#[test]
fn a_variable_chosen_at_run_time_is_refused() {
    let text = r#"
    func.func @main(%p: $B, %a: $H, %b: $H) -> $V {
      %h = "tf.IfRegion"(%p) ({ "tf.Yield"(%a) : ($H) -> () }, { "tf.Yield"(%b) : ($H) -> () })
          {is_stateless = true} : ($B) -> $H
      %v = "tf.ReadVariableOp"(%h) : ($H) -> $V
      return %v : $V
    }"#;
    let error = optimize(text, &[LIFT]).unwrap_err().to_string();
    assert!(error.contains("chosen at run time") && error.contains("test.mlir:5"), "{error}");
    assert!(optimize(&text.replace("(%b)", "(%a)"), &[LIFT]).is_ok());
}

#[test]
fn regions_must_agree_with_their_op() {
    for (from, to, cause) in [
        ("\"tf.Yield\"(%list) : ($L)", "\"tf.Yield\"(%i) : ($I)", "what branch 1 yields"),
        ("\"tf.Yield\"(%more) : ($B)", "\"tf.Yield\"(%i) : ($I)", "yield a boolean"),
        ("(%j, %next) : ($I, $L)", "(%j) : ($I)", "what 'body' yields"),
    ] {
        let error = parse(&MAPPING.replace(from, to)).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_resource_has_one_device() {
    let text = r#"
    func.func @main(%a: $H {tf.device = "/GPU:0"}, %b: $H {tf.device = "/GPU:0"}) {
      func.call @use(%a) : ($H) -> ()
      func.call @use(%b) : ($H) -> ()
      return
    }
    func.func private @use(%h: $H) {
      %same = "tf.Identity"(%h) : ($H) -> $H
      return
    }"#;
    let placed = optimize(text, &["tf-resource-device-inference"]).unwrap();
    assert_eq!(placed.matches("device = \"/GPU:0\"").count(), 4, "{placed}");
    let error =
        optimize(&text.replace("/GPU:0\"})", "/GPU:1\"})"), &["tf-resource-device-inference"]);
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains("on '/GPU:1', but it is on '/GPU:0'") && error.contains("test.mlir:4"),
        "{error}"
    );
}

#[test]
fn clusters_lose_their_accesses_and_mark_their_aliases() {
    let text = r#"
    func.func @main(%h: $H, %x: $V) {
      "tf_device.cluster"() ({
        "tf.AssignAddVariableOp"(%h, %x) : ($H, $V) -> ()
        "tf.AssignAddVariableOp"(%h, %x) : ($H, $V) -> ()
        "tf_device.return"() : () -> ()
      }) : () -> ()
      %old = "tf.ReadVariableOp"(%h) : ($H) -> $V
      %new = "tf_device.cluster_func"(%x, %old) {func = @f} : ($V, $V) -> $V
      "tf.AssignVariableOp"(%h, %new) : ($H, $V) -> ()
      return
    }
    func.func private @f(%x: $V, %old: $V) -> $V {
      return %x : $V
    }"#;
    let passes = ["tf-device-decompose-resource-ops-in-cluster", "tf-resource-op-lifting"];
    let lifted = optimize(text, &passes).unwrap();
    let inside = &lifted
        [lifted.find("tf_device.cluster").unwrap()..lifted.find("tf_device.return").unwrap()];
    assert!(inside.matches("tf.AddV2").count() == 2 && !inside.contains("Variable"), "{lifted}");
    let marked = optimize(text, &["tf-device-mark-input-output-aliases"]).unwrap();
    assert!(marked.contains("%arg1: tensor<2xf32> {tf.aliasing_output = 0 : i64}"), "{marked}");
}

#[test]
fn only_conflicting_effects_are_ordered() {
    let text = r#"
    func.func @main(%a: $H, %b: $H, %x: $V, %p: $B) {
      %0 = "tf.ReadVariableOp"(%a) : ($H) -> $V
      %1 = "tf.ReadVariableOp"(%a) : ($H) -> $V
      "tf.AssignVariableOp"(%b, %x) : ($H, $V) -> ()
      %same = func.call @write(%a, %x) : ($H, $V) -> $H
      %4 = "tf.ReadVariableOp"(%same) : ($H) -> $V
      "tf.Assert"(%p, %x) : ($B, $V) -> ()
      %6 = "tf.ReadVariableOp"(%b) : ($H) -> $V
      return
    }
    func.func private @write(%h: $H, %x: $V) -> $H {
      "tf.AssignVariableOp"(%h, %x) : ($H, $V) -> ()
      return %h : $H
    }"#;
    let module = parse(text).unwrap();
    let ops: Vec<Op> =
        module.ops(func::find(&module, "main").unwrap().body(&module).unwrap()).collect();
    let expected: [&[usize]; 8] = [&[], &[], &[], &[0, 1], &[3], &[2, 4], &[5], &[]];
    assert_eq!(Effects::new(&module).predecessors(&module, &ops), expected);
}

#[test]
fn a_graph_gets_just_the_control_edges_that_it_needs() {
    let write = |name: &str, after: &str, handle: &str| {
        let token = if after.is_empty() { "" } else { "!tf_executor.control" };
        format!(
            r#"{name} = "tf_executor.island"({after}) ({{
              "tf.AssignVariableOp"({handle}, %x) : ($H, $V) -> ()
              "tf_executor.yield"() : () -> ()
            }}) : ({token}) -> !tf_executor.control
            "#
        )
    };
    let writes = [write("%0", "", "%a"), write("%1", "%0", "%b"), write("%2", "", "%a")].concat();
    let text = format!(
        r#"func.func @main(%a: $H, %b: $H, %x: $V) {{
          "tf_executor.graph"() ({{ {writes} "tf_executor.fetch"() : () -> () }}) : () -> ()
          return
        }}"#
    );
    let module =
        parse(&optimize(&text, &["tf-executor-update-control-dependencies"]).unwrap()).unwrap();
    let is_node =
        |&op: &Op| module.parent_op(op).is_some_and(|op| module.name(op) == "tf_executor.graph");
    let nodes: Vec<Op> = module.walk(module.root()).into_iter().filter(is_node).collect();
    let position =
        |&token| nodes.iter().position(|&node| module.defining_op(token) == Some(node)).unwrap();
    let edges =
        nodes.iter().map(|&node| Vec::from_iter(module.operands(node).iter().map(position)));
    let expected: [&[usize]; 5] = [&[], &[], &[0], &[1, 2], &[3]];
    assert_eq!(Vec::from_iter(edges), expected);
}
