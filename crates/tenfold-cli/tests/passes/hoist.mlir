// flags: --tf-shape-inference --loop-invariant-code-motion --split-input-file
// The integer division and the gather can fail, so they stay.
func.func @main(%x: tensor<3xf32>, %a: tensor<3xf32>, %n: tensor<i32>) -> tensor<*xf32> {
  %r:3 = "tf.While"(%x, %a, %n) {cond = @test, body = @step, is_stateless = true} : (tensor<3xf32>, tensor<3xf32>, tensor<i32>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xi32>)
  return %r#0 : tensor<*xf32>
}
func.func private @test(%x: tensor<*xf32>, %a: tensor<*xf32>, %n: tensor<*xi32>) -> tensor<*xi1> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %sum = "tf.Sum"(%x, %axis) : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
  %limit = "tf.Sum"(%a, %axis) : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
  %less = "tf.Less"(%sum, %limit) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xi1>
  return %less : tensor<*xi1>
}
func.func private @step(%x: tensor<*xf32>, %a: tensor<*xf32>, %n: tensor<*xi32>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xi32>) {
  %power = "tf.Exp"(%a) : (tensor<*xf32>) -> tensor<*xf32>
  %index = "tf.FloorDiv"(%n, %n) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
  %picked = "tf.Gather"(%power, %index) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
  %y = "tf.AddV2"(%x, %picked) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %y, %a, %n : tensor<*xf32>, tensor<*xf32>, tensor<*xi32>
}

// -----

// Unknown sizes could clash in the product, and the read has an effect.
func.func @regions(%x: tensor<?xf32>, %a: tensor<?xf32>, %p: tensor<i1>, %v: tensor<!tf_type.resource<tensor<?xf32>>>) -> tensor<?xf32> {
  %r = "tf.WhileRegion"(%x) ({
  ^bb0(%y: tensor<?xf32>):
    "tf.Yield"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%y: tensor<?xf32>):
    %sine = "tf.Sin"(%a) : (tensor<?xf32>) -> tensor<?xf32>
    %product = "tf.Mul"(%sine, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    %read = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<?xf32>>>) -> tensor<?xf32>
    %z = "tf.AddN"(%y, %product, %read) : (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    "tf.AssignVariableOp"(%v, %z) : (tensor<!tf_type.resource<tensor<?xf32>>>, tensor<?xf32>) -> ()
    "tf.Yield"(%z) : (tensor<?xf32>) -> ()
  }) {is_stateless = false} : (tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

func.func @portable(%x: tensor<f32>, %a: tensor<f32>) -> tensor<f32> {
  %r = stablehlo.while(%y = %x) : tensor<f32> cond {
    %less = stablehlo.compare LT, %y, %a : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  } do {
    %power = stablehlo.exponential %a : tensor<f32>
    %z = stablehlo.add %y, %power : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }
  return %r : tensor<f32>
}
