// flags: --tf-fold-batch-norms
func.func @normalised(%x: tensor<?x4x4x1xf32>) -> tensor<?x4x4x2xf32> {
  %w = "tf.Const"() {value = dense<[[[[1.0, 2.0]]]]> : tensor<1x1x1x2xf32>} : () -> tensor<1x1x1x2xf32>
  %v = "tf.Const"() {value = dense<[4.0, 16.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y = "tf.Conv2D"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : (tensor<?x4x4x1xf32>, tensor<1x1x1x2xf32>) -> tensor<?x4x4x2xf32>
  %z:5 = "tf.FusedBatchNorm"(%y, %v, %v, %v, %v) {epsilon = 0.0 : f32, is_training = false} : (tensor<?x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<?x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
  %a = "tf.Relu"(%z#0) : (tensor<?x4x4x2xf32>) -> tensor<?x4x4x2xf32>
  %r:5 = "tf.FusedBatchNorm"(%a, %v, %v, %v, %v) {epsilon = 0.0 : f32, is_training = false} : (tensor<?x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<?x4x4x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
  return %r#0 : tensor<?x4x4x2xf32>
}

func.func @channels_first(%x: tensor<1x1x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %w = "tf.Const"() {value = dense<[[[[1.0, 2.0]]]]> : tensor<1x1x1x2xf32>} : () -> tensor<1x1x1x2xf32>
  %channels = "tf.Const"() {value = dense<[[[3.0]], [[5.0]]]> : tensor<2x1x1xf32>} : () -> tensor<2x1x1xf32>
  %columns = "tf.Const"() {value = dense<[7.0, 9.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y = "tf.DepthwiseConv2dNative"(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME", data_format = "NCHW"} : (tensor<1x1x2x2xf32>, tensor<1x1x1x2xf32>) -> tensor<1x2x2x2xf32>
  %z = "tf.Mul"(%channels, %y) : (tensor<2x1x1xf32>, tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %r = "tf.Mul"(%z, %columns) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return %r : tensor<1x2x2x2xf32>
}

func.func @transposed(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = "tf.Const"() {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %c = "tf.Const"() {value = dense<[10.0, 100.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y = "tf.MatMul"(%x, %w) {transpose_b = true} : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
  %z = "tf.Mul"(%y, %c) : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %r = "tf.Sub"(%c, %z) : (tensor<2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
  return %r : tensor<?x2xf32>
}

// The product itself is needed too, so nothing changes.
func.func @shared(%x: tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<?x2xf32>) {
  %w = "tf.Const"() {value = dense<2.0> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %c = "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %y = "tf.MatMul"(%x, %w) : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
  %z = "tf.Mul"(%y, %c) : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
  return %y, %z : tensor<?x2xf32>, tensor<?x2xf32>
}
