// flags: --split-input-file --verify-diagnostics --op-library examples/op_library/library.mlir

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs the attribute 'mode'}}
  %y = "tf.MyFold"(%a) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{has the attribute 'gamma'}}
  %y = "tf.MySwish"(%a) {gamma = 1.0} : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{in 'beta' needs a f32}}
  %y = "tf.MySwish"(%a) {beta = "one"} : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{has 2 tensors, which do not fit}}
  %y = "tf.MySwish"(%a, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs an index below 0}}
  %y = "tf.MyFold"() {mode = "sum"} : () -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{tf.AddV2 needs one element type}}
  %y = "tf.MyFold"(%a, %i) {mode = "sum"} : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs a tensor<2xf32>, but got a tensor<f32>}}
  %y = "tf.MySwish"(%a) : (tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{has 2 results, but its composition 1}}
  %y:2 = "tf.MySwish"(%a) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

tfr.func @tf__endless(%x: !tfr.tensor) -> !tfr.tensor {
  %y = tfr.call @tf__endless(%x) : (!tfr.tensor) -> !tfr.tensor
  tfr.return %y : !tfr.tensor
}

func.func @main(%a: tensor<f32>) {
  // expected-error @+1 {{nested more than 64 deep}}
  %y = "tf.Endless"(%a) : (tensor<f32>) -> tensor<f32>
  return
}
