// flags: --split-input-file --verify-diagnostics

func.func @bare_op(%x: tensor<f32>) {
  tf_executor.graph {
    // expected-error @+1 {{cannot hold tf.Neg outside an island}}
    %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  }
  return
}

// -----

func.func @control_as_data() {
  tf_executor.graph {
    %c = tf_executor.island {}
    // expected-error @+1 {{needs at least one input that is data}}
    %y:3 = tf_executor.Merge %c : (!tf_executor.control) -> (tensor<f32>, tensor<i32>, !tf_executor.control)
  }
  return
}

// -----

func.func @no_sink() {
  tf_executor.graph {
    // expected-error @+1 {{needs one use of its token, but has 0}}
    %back:3 = tf_executor.NextIteration.Source : tensor<f32>
  }
  return
}

// -----

func.func @value_as_reference(%x: tensor<f32>) {
  tf_executor.graph {
    // expected-error @+1 {{cannot pass tensor<f32> on as tensor<!tf_type.f32ref>}}
    %y:3 = tf_executor.Merge %x, %x : (tensor<f32>, tensor<f32>) -> (tensor<!tf_type.f32ref>, tensor<i32>, !tf_executor.control)
  }
  return
}

// -----

module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "w", type = tensor<2xf32>, value = dense<1.0> : tensor<2xf32>} : () -> ()
  // expected-error @+1 {{the argument bound to @w must be}}
  func.func @f(%w: tensor<2xf32> {tf_saved_model.bound_input = @w}) attributes {tf_saved_model.exported_names = ["f"]} {
    return
  }
}

// -----

module attributes {tf_saved_model.semantics} {
  // expected-error @+1 {{must be public if it is exported}}
  func.func @f() {
    return
  }
}

// -----

// This one is valid.
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.session_initializer"() {initializers = [@init]} : () -> ()
  "tf_saved_model.asset"() {sym_name = "words", filename = "assets/words.txt"} : () -> ()
  func.func @init(%path: tensor<!tf_type.string> {tf_saved_model.bound_input = @words}) attributes {tf_saved_model.exported_names = ["init"], tf_saved_model.initializer_type = "init_op"} {
    return
  }
}
