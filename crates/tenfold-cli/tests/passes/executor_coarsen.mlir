// flags: --tf-executor-graph-pruning --tf-executor-island-coarsening

// The first two islands merge, and the unused one goes. Those in the branches must stay apart.
func.func @f(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %result = tf_executor.graph {
    %a:2 = tf_executor.island wraps "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    %b:2 = tf_executor.island(%a#1) wraps "tf.Abs"(%a#0) : (tensor<f32>) -> tensor<f32>
    %unused:2 = tf_executor.island wraps "tf.Cos"(%a#0) : (tensor<f32>) -> tensor<f32>
    %side:3 = tf_executor.Switch %b#0, %p : tensor<f32>
    %c:2 = tf_executor.island wraps "tf.Exp"(%side#0) : (tensor<f32>) -> tensor<f32>
    %d:2 = tf_executor.island wraps "tf.Sin"(%side#1) : (tensor<f32>) -> tensor<f32>
    %y:3 = tf_executor.Merge %c#0, %d#0 : tensor<f32>
    tf_executor.fetch %y#0 : tensor<f32>
  }
  return %result : tensor<f32>
}
