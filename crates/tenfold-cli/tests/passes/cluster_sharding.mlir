// flags: --tf-tpu-sharding-identification

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %p = "tf.TPUPartitionedInputV2"(%a) {_XlaSharding = "outer", partition_dims = []} : (tensor<2xf32>) -> tensor<2xf32>
  %0:2 = "tf_device.cluster_func"(%p, %b, %b) {func = @traced, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true} : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  %1 = "tf_device.cluster_func"(%a) {func = @too_many_axes, num_cores_per_replica = 2, use_spmd_for_xla_partitioning = true} : (tensor<2xf32>) -> tensor<2xf32>
  return %0#0, %0#1, %1 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

func.func private @traced(%a: tensor<2xf32>, %b: tensor<2xf32> {tf.aliasing_output = 1}, %c: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = "tf.Identity"(%b) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = func.call @tiled(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1, %c : tensor<2xf32>, tensor<2xf32>
}

func.func private @tiled(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.XlaSharding"(%x) {_XlaSharding = "\08\03\1A\01\02\22\02\00\01"} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func private @too_many_axes(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.XlaSharding"(%x) {_XlaSharding = "\08\03\1A\02\01\02\22\02\00\01"} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
