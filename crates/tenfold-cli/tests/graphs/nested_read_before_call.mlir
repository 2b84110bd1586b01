// The value that is needed later follows from a read, in a branch of a branch.
!r = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%p: tensor<i1>, %q: tensor<i1>) -> tensor<f32> {
  %g = tf_executor.graph {
    %h, %ch = tf_executor.island wraps "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> !r
    %three, %c3 = tf_executor.island wraps "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
    %init = tf_executor.island wraps "tf.StatefulPartitionedCall"(%h, %three) {f = @set, config = "", config_proto = "", executor_type = ""} : (!r, tensor<f32>) -> ()
    %hf, %ht, %c0 = tf_executor.Switch %h, %p : !r
    %k, %ck = tf_executor.island wraps "tf.Const"() {value = dense<7.0> : tensor<f32>} : () -> tensor<f32>
    %kf, %kt, %c1 = tf_executor.Switch %k, %p : tensor<f32>
    %hq, %hr, %c4 = tf_executor.Switch %ht, %q : !r
    %kq, %kr, %c5 = tf_executor.Switch %kt, %q : tensor<f32>
    %read, %cr = tf_executor.island(%init) wraps "tf.ReadVariableOp"(%hr) : (!r) -> tensor<f32>
    %v, %cv = tf_executor.island wraps "tf.Square"(%read) : (tensor<f32>) -> tensor<f32>
    %n, %ni, %cn = tf_executor.Merge %kq, %v : tensor<f32>
    %m, %i, %cm = tf_executor.Merge %kf, %n : tensor<f32>
    %w, %cw = tf_executor.island wraps "tf.StatefulPartitionedCall"(%h, %m) {f = @bump, config = "", config_proto = "", executor_type = ""} : (!r, tensor<f32>) -> tensor<f32>
    %wf, %wt, %c2 = tf_executor.Switch %w, %p : tensor<f32>
    %wq, %wr, %c6 = tf_executor.Switch %wt, %q : tensor<f32>
    %product, %cp = tf_executor.island wraps "tf.Mul"(%wr, %v) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %s, %si, %cs = tf_executor.Merge %wq, %product : tensor<f32>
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
