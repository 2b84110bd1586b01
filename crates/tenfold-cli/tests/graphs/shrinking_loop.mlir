// Drops the first element, twice.
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %z = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %r:2 = "tf.While"(%z, %x) {cond = @c, body = @b, is_stateless = true, shape_invariant} : (tensor<i32>, tensor<?xf32>) -> (tensor<i32>, tensor<?xf32>)
  return %r#1 : tensor<?xf32>
}
func.func private @c(%i: tensor<i32>, %x: tensor<?xf32>) -> tensor<i1> {
  %n = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %p = "tf.Less"(%i, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %p : tensor<i1>
}
func.func private @b(%i: tensor<i32>, %x: tensor<?xf32>) -> (tensor<i32>, tensor<?xf32>) {
  %o = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %v = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %j = "tf.AddV2"(%i, %o) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %y = "tf.StridedSlice"(%x, %v, %v, %v) {end_mask = 1 : i64} : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
  return %j, %y : tensor<i32>, tensor<?xf32>
}
