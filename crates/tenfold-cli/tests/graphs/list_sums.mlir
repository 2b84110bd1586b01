// Adds a list twice to one that has no element shape yet, and to its own zeros.
!list = tensor<!tf_type.variant>
func.func @main(%x: tensor<3x2xf32>) -> tensor<?x?xf32> {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %three = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %unset = "tf.TensorListReserve"(%any, %three) {element_dtype = f32} : (tensor<i32>, tensor<i32>) -> !list
  %list = "tf.TensorListFromTensor"(%x, %any) : (tensor<3x2xf32>, tensor<i32>) -> !list
  %zeros = "tf.ZerosLike"(%list) : (!list) -> !list
  %sum = "tf.AddN"(%unset, %list, %zeros, %list) : (!list, !list, !list, !list) -> !list
  %y = "tf.TensorListStack"(%sum, %any) : (!list, tensor<i32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
