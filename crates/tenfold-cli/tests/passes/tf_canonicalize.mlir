// flags: --canonicalize
func.func @undone(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %ones = "tf.Const"() {value = dense<1> : tensor<2xi32>} : () -> tensor<2xi32>
  %swap = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %yes = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  "tf.Assert"(%yes, %x) : (tensor<i1>, tensor<2x3xf32>) -> ()
  %a = "tf.Mul"(%one, %x) : (tensor<f32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %b = "tf.Tile"(%a, %ones) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  %c = "tf.Transpose"(%b, %swap) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  %d = "tf.Transpose"(%c, %swap) : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  %e:2 = "tf.Unpack"(%d) : (tensor<2x3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  %f = "tf.Pack"(%e#0, %e#1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %g = "tf.IfRegion"(%yes) ({
    %n = "tf.Neg"(%f) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    "tf.Yield"(%n) : (tensor<2x3xf32>) -> ()
  }, {
    "tf.Yield"(%f) : (tensor<2x3xf32>) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> tensor<2x3xf32>
  %h = "tf.Neg"(%g) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %h : tensor<2x3xf32>
}

func.func @merged(%x: tensor<2x2xf32>, %y: tensor<2x2xf32>) -> tensor<2x2xi1> {
  %a = "tf.Neg"(%y) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %b = "tf.Add"(%x, %a) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %c = "tf.Square"(%b) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %d = "tf.BatchMatMulV2"(%c, %x) {adj_y = true} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %e = "tf.Equal"(%d, %y) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
  %f = "tf.LogicalNot"(%e) : (tensor<2x2xi1>) -> tensor<2x2xi1>
  return %f : tensor<2x2xi1>
}

// Adding 0 changes -0, the ones may broadcast, and NaN is neither less nor not less.
func.func @kept(%x: tensor<?xf32>) -> tensor<?xi1> {
  %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %ones = "tf.Const"() {value = dense<1.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %a = "tf.AddV2"(%x, %zero) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
  %b = "tf.Mul"(%a, %ones) : (tensor<?xf32>, tensor<4xf32>) -> tensor<?xf32>
  %c = "tf.Less"(%b, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
  %d = "tf.LogicalNot"(%c) : (tensor<?xi1>) -> tensor<?xi1>
  return %d : tensor<?xi1>
}
