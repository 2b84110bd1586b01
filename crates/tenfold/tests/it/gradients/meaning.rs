//! What is not a plain derivative: stops, custom gradients, sparse gradients, state and errors.

use tenfold::{ErrorKind, Gradient, Model, Outputs, Tensor};

use super::differences::load;

fn fixture(name: &str) -> Model {
    Model::load(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn vector(values: &[f32]) -> Tensor {
    Tensor::from_vec(&[values.len()], values.to_vec()).unwrap()
}

fn floats<'a>(outputs: &'a Outputs, name: &str) -> &'a [f32] {
    outputs[name].as_slice().unwrap()
}

/// A function of `%x` that returns `%y`. In `body`, `T` is their type.
fn function(body: &str) -> Model {
    let text = format!("func.func @main(%x: T) -> T {{\n{body}\nreturn %y : T }}");
    let typed = text.replace("(T", "(tensor<2xf32>").replace(" T", " tensor<2xf32>");
    load(typed).unwrap()
}

fn by_argument() -> Gradient {
    Gradient::of(["result0"]).with_respect_to(["arg0"])
}

fn slopes(model: &Model, wanted: &Gradient) -> Vec<f32> {
    let outputs = model.gradient(wanted).unwrap().run([("arg0", vector(&[1.5, -2.0]))]).unwrap();
    floats(&outputs, "grad_arg0").to_vec()
}

#[test]
fn stops_and_integers_count_as_constants() {
    let model = function(
        r#"%stopped = "tf.StopGradient"(%x) : (T) -> T
           %whole = "tf.Cast"(%x) : (T) -> tensor<2xi32>
           %back = "tf.Cast"(%whole) : (tensor<2xi32>) -> T
           %factor = "tf.AddV2"(%stopped, %back) : (T, T) -> T
           %y = "tf.Mul"(%x, %factor) : (T, T) -> T"#,
    );
    assert_eq!(slopes(&model, &by_argument()), [2.5, -4.0]);
}

#[test]
fn a_stopped_list_is_unconnected_and_that_is_an_error() {
    let model = function(
        r#"%any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
           %list = "tf.TensorListFromTensor"(%x, %any) : (T, tensor<i32>) -> tensor<!tf_type.variant>
           %same = "tf.StopGradient"(%list) : (tensor<!tf_type.variant>) -> tensor<!tf_type.variant>
           %y = "tf.TensorListStack"(%same, %any) : (tensor<!tf_type.variant>, tensor<i32>) -> T"#,
    );
    let error = model.gradient(&by_argument()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("no gradient reaches 'arg0'"), "{error}");
    assert_eq!(slopes(&model, &by_argument().allow_unconnected(true)), [0.0, 0.0]);
}

#[test]
fn a_path_with_no_gradient_names_its_op() {
    let prevented =
        function(r#"%y = "tf.PreventGradient"(%x) {message = "too costly"} : (T) -> T"#);
    let unique = function(r#"%y, %at = "tf.Unique"(%x) : (T) -> (T, tensor<2xi32>)"#);
    let overridden = function(r#"%y = "tf.Exp"(%x) {_gradient_op_type = "Lost"} : (T) -> T"#);
    let random = function(
        r#"%sizes = stablehlo.constant dense<2> : tensor<1xi64>
           %first = stablehlo.slice %x [0:1] : (T) -> tensor<1xf32>
           %mean = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>
           %y = stablehlo.rng %mean, %mean, %sizes, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> T"#,
    );
    for (model, message) in [
        (prevented, "tf.PreventGradient is an error, which the model explains as 'too costly'"),
        (unique, "tf.Unique has no gradient\n  --> <bytes>:2"),
        (overridden, "tf.Exp has the custom gradient 'Lost'"),
        (random, "stablehlo.rng has no gradient"),
    ] {
        let error = model.gradient(&by_argument()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn an_op_can_have_the_gradient_of_another() {
    let model = function(r#"%y = "tf.Round"(%x) {_gradient_op_type = "Identity"} : (T) -> T"#);
    assert_eq!(slopes(&model, &by_argument()), [1.0, 1.0]);
}

#[test]
fn a_branch_and_its_gradient_see_the_same_random_numbers() {
    let text = r#"
        func.func @main(%x: tensor<?xf32>, %p: tensor<i1>) -> tensor<?xf32> {
          %y = "tf.If"(%p, %x) {then_branch = @noisy, else_branch = @plain, is_stateless = false}
            : (tensor<i1>, tensor<?xf32>) -> tensor<?xf32>
          return %y : tensor<?xf32>
        }
        func.func private @noisy(%x: tensor<?xf32>) -> tensor<?xf32> {
          %sizes = "tf.Shape"(%x) : (tensor<?xf32>) -> tensor<1xi32>
          %noise = "tf.RandomUniform"(%sizes) : (tensor<1xi32>) -> tensor<?xf32>
          %y = "tf.Mul"(%x, %noise) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
          return %y : tensor<?xf32>
        }
        func.func private @plain(%x: tensor<?xf32>) -> tensor<?xf32> {
          return %x : tensor<?xf32>
        }"#;
    let model = load(text.into()).unwrap().gradient(&by_argument().keep_outputs(true)).unwrap();
    for is_noisy in [true, false] {
        let condition = Tensor::from_vec(&[], vec![is_noisy]).unwrap();
        let outputs = model.run([("arg0", vector(&[1.0; 3])), ("arg1", condition)]).unwrap();
        assert_eq!(floats(&outputs, "grad_arg0"), floats(&outputs, "result0"));
        assert_eq!(floats(&outputs, "result0") != [1.0; 3], is_noisy);
    }
}

#[test]
fn custom_gradients_replace_derivatives_and_have_their_own() {
    let (model, x) = (fixture("custom_gradients"), vector(&[1.0, 2.0]));
    let first = model.gradient(&Gradient::of(["y"]).with_respect_to(["x", "table"])).unwrap();
    let second = first.gradient(&Gradient::of(["grad_x"]).with_respect_to(["x"])).unwrap();
    let (slopes, curvatures) = (first.run([("x", &x)]).unwrap(), second.run([("x", &x)]).unwrap());
    assert_eq!(floats(&slopes, "grad_table"), [3.0; 3]);
    for (at, x) in [1.0_f32, 2.0].into_iter().enumerate() {
        assert!((floats(&slopes, "grad_x")[at] - 7.0 * x.sin()).abs() < 1e-5);
        assert!((floats(&curvatures, "grad_x")[at] - 7.0 * x.cos()).abs() < 1e-5);
    }
}

#[test]
fn the_gradient_of_an_embedding_stays_sparse() {
    let (model, ids) = (fixture("custom_gradients"), vector(&[2.0, 0.0, 2.0]));
    let wanted = Gradient::of(["embedded"]).all_variables(true);
    let sparse = model.gradient(&wanted).unwrap().run([("x", &ids)]).unwrap();
    assert_eq!(sparse["grad_table_indices"].as_slice::<i32>().unwrap(), [2, 0, 2]);
    assert_eq!(floats(&sparse, "grad_table_values"), [6.0, 2.0, 6.0]);
    let dense = model.gradient(&wanted.dense(true)).unwrap().run([("x", &ids)]).unwrap();
    assert_eq!(floats(&dense, "grad_table"), [2.0, 0.0, 12.0]);
}

#[test]
fn a_gradient_starts_from_the_present_variables_and_writes_them_too() {
    let model = function(
        r#"%v = "tf.VarHandleOp"() {shared_name = "v", _value = dense<1.0> : T} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
           %old = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> T
           %y = "tf.Mul"(%x, %old) : (T, T) -> T
           "tf.AssignVariableOp"(%v, %y) : (tensor<!tf_type.resource<tensor<2xf32>>>, T) -> ()"#,
    );
    let x = vector(&[2.0, 3.0]);
    model.run([("arg0", &x)]).unwrap();
    let gradient = model.gradient(&by_argument()).unwrap();
    for expected in [[2.0, 3.0], [4.0, 9.0]] {
        assert_eq!(floats(&gradient.run([("arg0", &x)]).unwrap(), "grad_arg0"), expected);
    }
}
