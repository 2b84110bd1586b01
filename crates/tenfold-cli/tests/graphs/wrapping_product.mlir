// The product of the size does not fit 32 bits.
func.func @main(%x0: tensor<?xf32>) -> tensor<i32> {
  %n = "tf.Size"(%x0) {} : (tensor<?xf32>) -> tensor<i32>
  %k = "tf.Const"() {value = dense<1000000007> : tensor<i32>} : () -> tensor<i32>
  %m = "tf.Mul"(%n, %k) {} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %q = "tf.Const"() {value = dense<1000> : tensor<i32>} : () -> tensor<i32>
  %y = "tf.FloorMod"(%m, %q) {} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %y : tensor<i32>
}
