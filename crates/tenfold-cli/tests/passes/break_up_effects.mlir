// flags: --tf-functional-to-executor-conversion --tf-executor-break-up-islands
// Two variables need no order, unless a caller gives the same one for both.
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%u: !handle, %v: !handle, %x: tensor<f32>) {
  "tf.AssignVariableOp"(%u, %x) : (!handle, tensor<f32>) -> ()
  "tf.AssignVariableOp"(%v, %x) : (!handle, tensor<f32>) -> ()
  "tf.StatefulPartitionedCall"(%u, %u, %x) {f = @both} : (!handle, !handle, tensor<f32>) -> ()
  return
}
func.func private @both(%u: !handle, %v: !handle, %x: tensor<f32>) {
  "tf.AssignVariableOp"(%u, %x) : (!handle, tensor<f32>) -> ()
  "tf.AssignAddVariableOp"(%v, %x) : (!handle, tensor<f32>) -> ()
  return
}
