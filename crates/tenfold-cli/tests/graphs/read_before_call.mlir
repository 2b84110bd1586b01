// A call changes the variable between the branch that reads it and the one that uses the value.
!r = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%p: tensor<i1>) -> tensor<f32> {
  %g = tf_executor.graph {
    %h, %ch = tf_executor.island wraps "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> !r
    %three, %c3 = tf_executor.island wraps "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
    %init = tf_executor.island wraps "tf.StatefulPartitionedCall"(%h, %three) {f = @set, config = "", config_proto = "", executor_type = ""} : (!r, tensor<f32>) -> ()
    %hf, %ht, %c0 = tf_executor.Switch %h, %p : !r
    %k, %ck = tf_executor.island wraps "tf.Const"() {value = dense<7.0> : tensor<f32>} : () -> tensor<f32>
    %kf, %kt, %c1 = tf_executor.Switch %k, %p : tensor<f32>
    %v, %cv = tf_executor.island(%init) wraps "tf.ReadVariableOp"(%ht) : (!r) -> tensor<f32>
    %m, %i, %cm = tf_executor.Merge %kf, %v : tensor<f32>
    %w, %cw = tf_executor.island wraps "tf.StatefulPartitionedCall"(%h, %m) {f = @bump, config = "", config_proto = "", executor_type = ""} : (!r, tensor<f32>) -> tensor<f32>
    %wf, %wt, %c2 = tf_executor.Switch %w, %p : tensor<f32>
    %s, %cs = tf_executor.island wraps "tf.Mul"(%wt, %v) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %o, %j, %co = tf_executor.Merge %wf, %s : tensor<f32>
    tf_executor.fetch %o : tensor<f32>
  }
  return %g : tensor<f32>
}
func.func private @bump(%h: !r, %x: tensor<f32>) -> tensor<f32> {
  "tf.AssignAddVariableOp"(%h, %x) : (!r, tensor<f32>) -> ()
  return %x : tensor<f32>
}
func.func private @set(%h: !r, %x: tensor<f32>) {
  "tf.AssignVariableOp"(%h, %x) : (!r, tensor<f32>) -> ()
  return
}
