// Counts how often the loop tests its condition, which does not need the count.
!r = tensor<!tf_type.resource<tensor<i32>>>
!i = tensor<i32>
func.func @main(%n: !i) -> !i {
  %g = tf_executor.graph {
    %h, %ch = tf_executor.island wraps "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> !r
    %z, %cz = tf_executor.island wraps "tf.Const"() {value = dense<0> : !i} : () -> !i
    %init = tf_executor.island wraps "tf.AssignVariableOp"(%h, %z) : (!r, !i) -> ()
    %e, %ce = tf_executor.Enter %z, %init frame "f" : !i
    %hn, %chn = tf_executor.Enter %h frame "f" constant : !r
    %nn, %cnn = tf_executor.Enter %n frame "f" constant : !i
    %s, %tok, %cs = tf_executor.NextIteration.Source : !i
    %m, %mi, %cm = tf_executor.Merge %e, %s : !i
    %one, %co = tf_executor.island(%cm) wraps "tf.Const"() {value = dense<1> : !i} : () -> !i
    %add = tf_executor.island wraps "tf.AssignAddVariableOp"(%hn, %one) : (!r, !i) -> ()
    %l, %cl = tf_executor.island wraps "tf.Less"(%m, %nn) : (!i, !i) -> tensor<i1>
    %lc, %clc = tf_executor.LoopCond %l : tensor<i1>
    %f, %t, %csw = tf_executor.Switch %m, %lc, %add : !i
    %nx, %cnx = tf_executor.island wraps "tf.AddV2"(%t, %one) : (!i, !i) -> !i
    tf_executor.NextIteration.Sink [%tok] %nx : !i
    %x, %cx = tf_executor.Exit %f : !i
    %v, %cv = tf_executor.island(%cx) wraps "tf.ReadVariableOp"(%h) : (!r) -> !i
    tf_executor.fetch %v : !i
  }
  return %g : !i
}
