// flags: --tf-mark-for-compilation=tf_xla_min_cluster_size=1 --tf-encapsulate-subgraphs

// An op that cannot be compiled lies on one path from the first op to the last.
func.func @cycle(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Custom"(%0) : (tensor<f32>) -> tensor<f32>
  %2 = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>
  %3 = "tf.AddV2"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %4 = "tf.AddV2"(%2, %3) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %4 : tensor<f32>
}

// A read follows a write.
func.func @variables(%h: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.ReadVariableOp"(%h) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %1 = "tf.AddV2"(%0, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  "tf.AssignVariableOp"(%h, %1) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %2 = "tf.ReadVariableOp"(%h) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  return %2 : tensor<f32>
}

// The two branches are never live together.
func.func @deadness(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %r = tf_executor.graph {
    %f, %t, %c0 = tf_executor.Switch %x, %p : tensor<f32>
    %a, %c1 = tf_executor.island wraps "tf.Neg"(%f) : (tensor<f32>) -> tensor<f32>
    %b, %c2 = tf_executor.island wraps "tf.Abs"(%t) : (tensor<f32>) -> tensor<f32>
    %d, %c3 = tf_executor.island wraps "tf.Sin"(%a) : (tensor<f32>) -> tensor<f32>
    %m, %i, %c4 = tf_executor.Merge %d, %b : tensor<f32>
    tf_executor.fetch %m : tensor<f32>
  }
  return %r : tensor<f32>
}
