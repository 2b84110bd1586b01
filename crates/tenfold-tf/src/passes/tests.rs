use tenfold_ir::text::{Source, parse};
use tenfold_ir::{Module, Registry, Result, func, verify};

use super::{freeze_variables, infer_shapes};

/// What `!R` stands for in the programs below.
const HANDLE: &str = "tensor<!tf_type.resource<tensor<2xf32>>>";

fn after(pass: fn(&mut Module) -> Result<()>, text: &str) -> Result<Module> {
    let text = format!("!R = {HANDLE}\n{text}");
    let mut module =
        parse(&Source::new("test.mlir", &text), &Registry::new([&crate::DIALECT])).unwrap();
    pass(&mut module)?;
    verify(&module).unwrap();
    Ok(module)
}

fn count(module: &Module, name: &str) -> usize {
    module.walk(module.root()).into_iter().filter(|&op| module.name(op) == name).count()
}

#[test]
fn a_function_is_copied_once_for_each_variable_that_it_is_given() {
    let module = after(
        freeze_variables,
        r#"
        func.func @main() -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
          %a = "tf.VarHandleOp"() {_value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> !R
          %b = "tf.VarHandleOp"() {_value = dense<[3.0, 4.0]> : tensor<2xf32>} : () -> !R
          %0 = "tf.StatefulPartitionedCall"(%a) {f = @read} : (!R) -> tensor<2xf32>
          %1 = "tf.StatefulPartitionedCall"(%b) {f = @read} : (!R) -> tensor<2xf32>
          %2 = "tf.StatefulPartitionedCall"(%a) {f = @read} : (!R) -> tensor<2xf32>
          return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
        }
        func.func private @read(%handle: !R) -> tensor<2xf32> {
          %0 = "tf.ReadVariableOp"(%handle) : (!R) -> tensor<2xf32>
          return %0 : tensor<2xf32>
        }"#,
    )
    .unwrap();
    let counts = ["func.func", "tf.Const", "tf.VarHandleOp", "tf.ReadVariableOp"];
    assert_eq!(counts.map(|name| count(&module, name)), [3, 2, 0, 0]);
}

#[test]
fn a_variable_without_a_value_is_left_alone() {
    let module = after(
        freeze_variables,
        r#"
        func.func @main() -> tensor<2xf32> {
          %a = "tf.VarHandleOp"() : () -> !R
          %0 = "tf.ReadVariableOp"(%a) : (!R) -> tensor<2xf32>
          return %0 : tensor<2xf32>
        }"#,
    )
    .unwrap();
    assert_eq!(count(&module, "tf.ReadVariableOp"), 1);
}

#[test]
fn folded_shapes_refine_results_and_large_constants_stay() {
    let module = after(
        infer_shapes,
        r#"
        func.func @main(%x: tensor<2x3xf32>, %y: tensor<?xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
          %shape = "tf.Shape"(%x) : (tensor<2x3xf32>) -> tensor<?xi32>
          %0 = "tf.Reshape"(%y, %shape) : (tensor<?xf32>, tensor<?xi32>) -> tensor<*xf32>
          %weights = "tf.Const"() {value = dense<1.0> : tensor<5000xf32>} : () -> tensor<5000xf32>
          %1 = "tf.Neg"(%weights) : (tensor<5000xf32>) -> tensor<*xf32>
          return %0, %1 : tensor<*xf32>, tensor<*xf32>
        }"#,
    )
    .unwrap();
    let results = func::find(&module, "main").unwrap().result_types(&module);
    assert_eq!(format!("{results:?}"), "[tensor<2x3xf32>, tensor<5000xf32>]");
    assert_eq!([count(&module, "tf.Shape"), count(&module, "tf.Neg")], [0, 1]);
}

#[test]
fn a_contradiction_is_an_error_unless_it_may_never_run() {
    let program = |visibility| {
        format!(
            r#"
        func.func {visibility} @f(%x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<*xf32> {{
          %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<*xf32>
          %1 = "tf.AddV2"(%0, %y) : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xf32>
          return %1 : tensor<*xf32>
        }}"#
        )
    };
    assert!(after(infer_shapes, &program("")).err().unwrap().message.contains("[2] and [3]"));
    assert!(after(infer_shapes, &program("private")).is_ok());
}

#[test]
fn division_by_a_constant_becomes_a_product_unless_that_would_overflow() {
    let module = after(
        tenfold_ir::passes::canonicalize,
        r#"
        func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
          %tenth = "tf.Const"() {value = dense<0.1> : tensor<f32>} : () -> tensor<f32>
          %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
          %0 = "tf.RealDiv"(%x, %tenth) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
          %1 = "tf.RealDiv"(%x, %zero) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
          return %0, %1 : tensor<?xf32>, tensor<?xf32>
        }"#,
    )
    .unwrap();
    assert_eq!((count(&module, "tf.Mul"), count(&module, "tf.RealDiv")), (1, 1));
}
