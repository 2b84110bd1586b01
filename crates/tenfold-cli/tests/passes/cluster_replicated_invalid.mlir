// flags: --split-input-file --verify-diagnostics --tf-tpu-cluster-formation

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{but no '_xla_compile_device_type'}}
  %0 = "tf.Neg"(%a) {_replication_info = "step"} : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %0 = "tf.Neg"(%a) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{a second time}}
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %0 = "tf.Neg"(%a) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{uses a replicated value}}
  %1 = "tf.Abs"(%0) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %0 = "tf.Neg"(%a) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{needs one operand and 2 results}}
  %1 = "tf.TPUReplicatedOutput"(%0) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<f32>, %i: tensor<i32>) {
  "tf.TPUReplicateMetadata"() {_replication_info = "step", _xla_compile_device_type = "TPU", num_replicas = 2} : () -> ()
  %0 = "tf.Neg"(%a) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{both follows a cluster and comes before it}}
  %1 = "tf.Abs"(%0) : (tensor<f32>) -> tensor<f32>
  %2 = "tf.Neg"(%1) {_replication_info = "step", _xla_compile_device_type = "TPU"} : (tensor<f32>) -> tensor<f32>
  return
}
