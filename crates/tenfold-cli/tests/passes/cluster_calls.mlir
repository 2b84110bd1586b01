// flags: --tf-xla-cluster-formation --tf-device-constant-sinking --tf-device-cluster-outlining

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %c = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.PartitionedCall"(%a, %c) {_xla_compile_device_type = "CPU", config = "", config_proto = "", executor_type = "", f = @outer} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

func.func private @outer(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = "tf.PartitionedCall"(%a, %b) {_xla_compile_device_type = "CPU", config = "", config_proto = "", executor_type = "", f = @inner} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

func.func private @inner(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Mul"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
