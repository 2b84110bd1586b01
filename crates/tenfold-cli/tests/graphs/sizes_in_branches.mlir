// Both branches are constant.
func.func @main(%p: tensor<i1>, %x: tensor<3xf32>) -> tensor<i32> {
  %g = tf_executor.graph {
    %f, %t, %c0 = tf_executor.Switch %x, %p : tensor<3xf32>
    %a, %ca = tf_executor.island wraps "tf.Size"(%t) : (tensor<3xf32>) -> tensor<i32>
    %b, %cb = tf_executor.island wraps "tf.Rank"(%f) : (tensor<3xf32>) -> tensor<i32>
    %m, %i, %cm = tf_executor.Merge %a, %b : tensor<i32>
    tf_executor.fetch %m : tensor<i32>
  }
  return %g : tensor<i32>
}
