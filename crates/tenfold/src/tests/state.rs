//! Models that write variables or use lists, arrays and stacks.

use super::{assert_says, fixture, floats};
use crate::{Backend, Model, Options, Result, Tensor};

/// Spells out the short names for types that these tests use.
pub(super) fn expand(text: &str) -> String {
    let types = [
        ("$V", "tensor<2xf32>"),
        ("$R", "tensor<?x?xf32>"),
        ("$U", "tensor<*xf32>"),
        ("$F", "tensor<f32>"),
        ("$I", "tensor<i32>"),
        ("$B", "tensor<i1>"),
        ("$H", "tensor<!tf_type.resource<tensor<2xf32>>>"),
        ("$A", "tensor<*x!tf_type.resource>"),
        ("$L", "tensor<!tf_type.variant<tensor<*xf32>>>"),
    ];
    types.iter().fold(text.into(), |text: String, (short, long)| text.replace(short, long))
}

fn load(text: &str, backend: Backend) -> Model {
    Options::new().backend(backend).load_bytes(expand(text)).unwrap()
}

fn call(model: &Model, signature: &str, x: Tensor, n: i32) -> Result<Vec<f32>> {
    let inputs = [("arg0", x), ("arg1", Tensor::from_vec(&[], vec![n])?)];
    let outputs = model.signature(signature)?.run(inputs)?;
    let (_, first) = outputs.iter().next().unwrap();
    Ok(first.as_slice::<f32>()?.to_vec())
}

fn state(model: &Model) -> Vec<(String, Vec<f32>)> {
    let values = model.variables().unwrap().into_iter();
    values.map(|(name, value)| (name, value.as_slice::<f32>().unwrap().to_vec())).collect()
}

/// `main` adds `step` and then doubles, `n` times; its condition counts its own runs in `seen`.
pub(super) const COUNTING: &str = r#"
func.func @main(%x: $V, %n: $I) -> $V {
  %total = "tf.VarHandleOp"() {shared_name = "total", _value = dense<0.0> : $V} : () -> $H
  %seen = "tf.VarHandleOp"() {shared_name = "seen", _value = dense<0.0> : $V} : () -> $H
  %step = "tf.VarHandleOp"() {shared_name = "step", _value = dense<[1.0, 2.0]> : $V} : () -> $H
  %r:4 = "tf.While"(%n, %total, %seen, %step) {cond = @more, body = @next, is_stateless = false}
      : ($I, $H, $H, $H) -> ($I, $H, $H, $H)
  %v = "tf.ReadVariableOp"(%r#1) : ($H) -> $V
  %y = "tf.CheckNumerics"(%x) {message = "x"} : ($V) -> $V
  return %v : $V
}
func.func @peek(%x: $V, %n: $I) -> $V {
  %total = "tf.VarHandleOp"() {shared_name = "total", _value = dense<0.0> : $V} : () -> $H
  %v = "tf.ReadVariableOp"(%total) : ($H) -> $V
  return %v : $V
}
func.func private @more(%n: $I, %total: $H, %seen: $H, %step: $H) -> $I {
  %one = "tf.Const"() {value = dense<1.0> : $V} : () -> $V
  "tf.AssignAddVariableOp"(%seen, %one) : ($H, $V) -> ()
  return %n : $I
}
func.func private @next(%n: $I, %total: $H, %seen: $H, %step: $H) -> ($I, $H, $H, $H) {
  %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
  %m = "tf.Sub"(%n, %one) : ($I, $I) -> $I
  %s = "tf.ReadVariableOp"(%step) : ($H) -> $V
  "tf.AssignAddVariableOp"(%total, %s) : ($H, $V) -> ()
  "tf.If"(%m, %total) {then_branch = @double, else_branch = @leave, is_stateless = false} : ($I, $H) -> ()
  return %m, %total, %seen, %step : $I, $H, $H, $H
}
func.func private @double(%h: $H) {
  %v = "tf.ReadVariableOp"(%h) : ($H) -> $V
  "tf.AssignAddVariableOp"(%h, %v) : ($H, $V) -> ()
  return
}
func.func private @leave(%h: $H) {
  return
}"#;

#[test]
fn variables_are_kept_shared_and_untouched_by_a_failed_call() {
    for backend in [Backend::Cpu, Backend::Reference] {
        let model = load(COUNTING, backend);
        let run = |name, x, n| call(&model, name, floats(&[2], &[x; 2]), n);
        assert_eq!(run("main", 0.0, 2).unwrap(), [3.0, 6.0]);
        assert_eq!(run("main", 0.0, 0).unwrap(), [3.0, 6.0]);
        assert_says(run("main", f32::NAN, 5).unwrap_err(), &["must be finite"]);
        assert_eq!(run("peek", 0.0, 0).unwrap(), [3.0, 6.0]);
        assert_eq!(
            state(&model),
            [("seen".into(), vec![4.0; 2]), ("total".into(), vec![3.0, 6.0])]
        );
        model.reset_variables();
        assert_eq!(run("main", 0.0, 1).unwrap(), [1.0, 2.0]);
    }
}

#[test]
fn variables_are_set_all_or_none() {
    let model = load(COUNTING, Backend::Cpu);
    let (good, bad) = (floats(&[2], &[5.0, 6.0]), floats(&[1], &[5.0]));
    let error = model.set_variables([("total", &good), ("seen", &bad)]).unwrap_err();
    assert_says(error, &["'seen' is a tensor<2xf32>"]);
    assert_says(model.set_variables([("step", &good)]).unwrap_err(), &["no signature writes"]);
    assert_eq!(call(&model, "peek", good.clone(), 0).unwrap(), [0.0, 0.0]);
    model.set_variables([("total", &good)]).unwrap();
    assert_eq!(call(&model, "peek", good, 0).unwrap(), [5.0, 6.0]);
}

#[test]
fn concurrent_calls_lose_no_update() {
    let model = Model::load(fixture("signatures")).unwrap();
    let count = || {
        let outputs = model.signature("count").unwrap().run([("x", floats(&[1], &[0.0]))]).unwrap();
        outputs.iter().next().unwrap().1.as_slice::<f32>().unwrap()[0] as usize
    };
    let mut counts: Vec<usize> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| [(); 25].map(|()| count())));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=100));
    assert_eq!(model.variables().unwrap().len(), 1, "the other variables are constants");
}

/// Squares the first `n` rows into a list whose element shape only its first write tells.
pub(super) const MAPPING: &str = r#"
func.func @main(%x: $R, %n: $I) -> $U {
  %zero = "tf.Const"() {value = dense<0> : $I} : () -> $I
  %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
  %any = "tf.Const"() {value = dense<-1> : $I} : () -> $I
  %rows = "tf.TensorListFromTensor"(%x, %any) : ($R, $I) -> $L
  %length = "tf.TensorListLength"(%rows) : ($L) -> $I
  %blank = "tf.TensorListReserve"(%any, %length) : ($I, $I) -> $L
  %r:2 = "tf.WhileRegion"(%zero, %blank) ({
  ^bb0(%i: $I, %list: $L):
    %more = "tf.Less"(%i, %n) : ($I, $I) -> $B
    "tf.Yield"(%more) : ($B) -> ()
  }, {
  ^bb0(%i: $I, %list: $L):
    %is_later = "tf.Greater"(%i, %zero) : ($I, $I) -> $B
    %next = "tf.IfRegion"(%is_later) ({
      %row = "tf.TensorListGetItem"(%rows, %i, %any) : ($L, $I, $I) -> $U
      %square = "tf.Square"(%row) : ($U) -> $U
      %set = "tf.TensorListSetItem"(%list, %i, %square) : ($L, $I, $U) -> $L
      "tf.Yield"(%set) : ($L) -> ()
    }, {
      "tf.Yield"(%list) : ($L) -> ()
    }) {is_stateless = true} : ($B) -> $L
    %j = "tf.AddV2"(%i, %one) : ($I, $I) -> $I
    "tf.Yield"(%j, %next) : ($I, $L) -> ()
  }) {is_stateless = true} : ($I, $L) -> ($I, $L)
  %y = "tf.TensorListStack"(%r#1, %any) : ($L, $I) -> $U
  return %y : $U
}"#;

#[test]
fn a_list_takes_its_sizes_from_the_input() {
    for backend in [Backend::Cpu, Backend::Reference] {
        let model = load(MAPPING, backend);
        let run =
            |shape: &[usize], n| call(&model, "main", floats(shape, &[1., 2., 3., 4., 5., 6.]), n);
        assert_eq!(run(&[3, 2], 3).unwrap(), [0., 0., 9., 16., 25., 36.]);
        assert_eq!(run(&[6, 1], 3).unwrap(), [0., 4., 9., 0., 0., 0.]);
        assert_says(run(&[2, 3], 3).unwrap_err(), &["tf.TensorListGetItem", "[0, 2), but got 2"]);
    }
}

#[test]
fn a_list_can_grow_for_any_number_of_steps() {
    let growing = MAPPING
        .replace("(%any, %length)", "(%any, %zero)")
        .replace("%square) :", "%square) {resize_if_index_out_of_bounds = true} :");
    let run =
        |text: &str| call(&load(text, Backend::Cpu), "main", floats(&[3, 1], &[1., 2., 3.]), 3);
    assert_eq!(run(&growing.replace("(%i, %n)", "(%i, %length)")).unwrap(), [0., 4., 9.]);
    assert_eq!(run(&growing).unwrap(), [0., 4., 9.]);
}

#[test]
fn a_list_that_a_loop_fills_can_be_stacked_and_become_a_list_again() {
    let text = r#"
    func.func @main(%x: $V, %n: $I) -> $U {
      %any = "tf.Const"() {value = dense<-1> : $I} : () -> $I
      %l = "tf.TensorListFromTensor"(%x, %any) : ($V, $I) -> tensor<!tf_type.variant>
      %r:2 = "tf.While"(%n, %l) {cond = @more, body = @clear, is_stateless = true}
          : ($I, tensor<!tf_type.variant>) -> ($I, tensor<!tf_type.variant>)
      %s = "tf.TensorListStack"(%r#1, %any) : (tensor<!tf_type.variant>, $I) -> $U
      %m = "tf.TensorListFromTensor"(%s, %any) : ($U, $I) -> tensor<!tf_type.variant>
      %y = "tf.TensorListStack"(%m, %any) : (tensor<!tf_type.variant>, $I) -> $U
      return %y : $U
    }
    func.func private @more(%n: $I, %l: tensor<!tf_type.variant>) -> $I {
      return %n : $I
    }
    func.func private @clear(%n: $I, %l: tensor<!tf_type.variant>) -> ($I, tensor<!tf_type.variant>) {
      %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
      %zero = "tf.Const"() {value = dense<0.0> : $F} : () -> $F
      %i = "tf.Sub"(%n, %one) : ($I, $I) -> $I
      %m = "tf.TensorListSetItem"(%l, %i, %zero) : (tensor<!tf_type.variant>, $I, $F) -> tensor<!tf_type.variant>
      return %i, %m : $I, tensor<!tf_type.variant>
    }"#;
    let model = load(text, Backend::Cpu);
    assert_eq!(call(&model, "main", floats(&[2], &[2., 3.]), 1).unwrap(), [0., 3.]);
}

#[test]
fn an_array_is_written_once_and_a_stack_has_a_bound() {
    let text = r#"
    func.func @array(%x: $V, %n: $I) -> $U {
      %two = "tf.Const"() {value = dense<2> : $I} : () -> $I
      %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
      %a:2 = "tf.TensorArrayV3"(%two) {dtype = f32} : ($I) -> ($A, $F)
      %f = "tf.TensorArrayWriteV3"(%a#0, %one, %x, %a#1) : ($A, $I, $V, $F) -> $F
      %m = "tf.Neg"(%x) : ($V) -> $V
      %g = "tf.TensorArrayWriteV3"(%a#0, %n, %m, %f) : ($A, $I, $V, $F) -> $F
      %y:2 = "tf.TensorArrayConcatV3"(%a#0, %g) : ($A, $F) -> ($U, tensor<?xi64>)
      return %y#0 : $U
    }
    func.func @stack(%x: $V, %n: $I) -> $U {
      %two = "tf.Const"() {value = dense<2> : $I} : () -> $I
      %s = "tf.StackV2"(%two) {elem_type = f32} : ($I) -> $A
      %r:3 = "tf.While"(%n, %x, %s) {cond = @more, body = @push, is_stateless = false}
          : ($I, $V, $A) -> ($I, $V, $A)
      %y = "tf.StackPopV2"(%s) : ($A) -> $U
      return %y : $U
    }
    func.func private @more(%n: $I, %x: $V, %s: $A) -> $I {
      return %n : $I
    }
    func.func private @push(%n: $I, %x: $V, %s: $A) -> ($I, $V, $A) {
      %one = "tf.Const"() {value = dense<1> : $I} : () -> $I
      %m = "tf.Sub"(%n, %one) : ($I, $I) -> $I
      %p = "tf.StackPushV2"(%s, %x) : ($A, $V) -> $V
      %y = "tf.Square"(%p) : ($V) -> $V
      return %m, %y, %s : $I, $V, $A
    }"#;
    let model = load(text, Backend::Cpu);
    let run = |name, n| call(&model, name, floats(&[2], &[2., 3.]), n);
    assert_eq!(run("array", 0).unwrap(), [-2., -3., 2., 3.]);
    assert_says(run("array", 1).unwrap_err(), &["tf.TensorArrayWriteV3", "only once"]);
    assert_says(run("array", 2).unwrap_err(), &["tf.TensorArrayWriteV3", "but got 2"]);
    assert_eq!(run("stack", 2).unwrap(), [4., 9.]);
    assert_says(run("stack", 0).unwrap_err(), &["tf.StackPopV2", "empty"]);
    assert_says(run("stack", 3).unwrap_err(), &["tf.StackPushV2", "full"]);
}

#[test]
fn an_optimizer_steps_its_variables() {
    let text = r#"
    func.func @main(%grad: $V, %n: $I) -> $V {
      %var = "tf.VarHandleOp"() {shared_name = "var", _value = dense<1.0> : $V} : () -> $H
      %accum = "tf.VarHandleOp"() {shared_name = "accum", _value = dense<2.0> : $V} : () -> $H
      %half = "tf.Const"() {value = dense<0.5> : $F} : () -> $F
      "tf.ResourceApplyMomentum"(%var, %accum, %half, %grad, %half) : ($H, $H, $F, $V, $F) -> ()
      "tf.ResourceScatterMul"(%accum, %n, %half) : ($H, $I, $F) -> ()
      return %grad : $V
    }"#;
    let model = load(text, Backend::Cpu);
    let run = |n| call(&model, "main", floats(&[2], &[1., 3.]), n);
    assert_says(
        run(-1).unwrap_err(),
        &["tf.ResourceScatterMul needs indices in [0, 2), but got -1"],
    );
    run(0).unwrap();
    assert_eq!(state(&model), [("accum".into(), vec![1., 4.]), ("var".into(), vec![0., -1.])]);
}

#[test]
fn part_of_a_large_variable_is_updated_in_place_or_not_at_all() {
    let text = r#"
func.func @main(%x: $V, %n: $I) -> $V {
  %table = "tf.VarHandleOp"() {shared_name = "table", _value = dense<1.0> : $T} : () -> $G
  "tf.ResourceScatterAdd"(%table, %n, %x) : ($G, $I, $V) -> ()
  %row = "tf.ResourceGather"(%table, %n) : ($G, $I) -> $V
  %y = "tf.CheckNumerics"(%row) {message = "row"} : ($V) -> $V
  return %y : $V
}"#;
    let text = text.replace("$G", "tensor<!tf_type.resource<$T>>");
    let model = load(&text.replace("$T", "tensor<4096x2xf32>"), Backend::Cpu);
    let add = |x: f32| call(&model, "main", floats(&[2], &[x, 1.]), 7);
    let address = || model.variables().unwrap()[0].1.as_slice::<f32>().unwrap().as_ptr();
    assert_eq!(add(2.).unwrap(), [3., 2.]);
    let first = address();
    assert_says(add(f32::NAN).unwrap_err(), &["tf.CheckNumerics"]);
    assert_eq!(add(2.).unwrap(), [5., 3.]);
    assert_eq!(address(), first);

    let (_, seen) = model.variables().unwrap().remove(0);
    assert_eq!(add(2.).unwrap(), [7., 4.]);
    assert_eq!(seen.as_slice::<f32>().unwrap()[14..16], [5., 3.]);
}
