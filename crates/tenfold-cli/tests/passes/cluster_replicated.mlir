// flags: --tf-tpu-cluster-formation

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2, num_cores_per_replica = 1, name = "m"} : () -> ()
  %p = "tf.TPUReplicatedInput"(%b) {is_packed = true} : (tensor<f32>) -> tensor<f32>
  %x = "tf.TPUReplicatedInput"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %0 = "tf.Sub"(%p, %x) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %shared = "tf.Abs"(%a) : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Mul"(%0, %shared) {_replication_info = "step", _xla_compile_device_type = "TPU", device = "/TPU:0"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %r:2 = "tf.TPUReplicatedOutput"(%1) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %r#0, %r#1 : tensor<f32>, tensor<f32>
}

func.func @unreplicated(%a: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Neg"(%a) {_xla_compile_device_type = "CPU"} : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Abs"(%0) {_xla_compile_device_type = "CPU"} : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
