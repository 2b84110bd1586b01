// The addition fails, but only if it runs.
func.func @f() {
 %0 = "tf.VarHandleOp"() {container = "c", shared_name = "v"} : () -> tensor<*x!tf_type.resource<tensor<2x8xi32>>>
 %1 = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
 "tf.AssignAddVariableOp"(%0, %1) {dtype = "tfdtype$DT_INT32"} : (tensor<*x!tf_type.resource<tensor<2x8xi32>>>, tensor<i32>) -> ()
 return
}
