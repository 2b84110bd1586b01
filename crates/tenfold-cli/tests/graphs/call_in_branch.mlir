// The function ignores the argument that puts the call in its branch.
func.func @main(%p: tensor<i1>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %g = tf_executor.graph {
    %f, %t, %c0 = tf_executor.Switch %x, %p : tensor<3xf32>
    %a, %ca = tf_executor.island wraps "tf.PartitionedCall"(%t) {f = @k, config = "", config_proto = "", executor_type = ""} : (tensor<3xf32>) -> tensor<3xf32>
    %m, %i, %cm = tf_executor.Merge %a, %f : tensor<3xf32>
    tf_executor.fetch %m : tensor<3xf32>
  }
  return %g : tensor<3xf32>
}
func.func private @k(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = "tf.Const"() {value = dense<9.0> : tensor<3xf32>} : () -> tensor<3xf32>
  return %c : tensor<3xf32>
}
