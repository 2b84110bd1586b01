// flags:

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %0:4 = tf_device.replicate(%a as %y: tensor<f32>, [%a, %b] as %x: tensor<f32>) {n = 2 : i32, devices = {CORE = ["/CPU:0", "/CPU:1"]}} {
    %d = "tf.Sub"(%x, %y) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_device.return %d, %y : tensor<f32>, tensor<f32>
  }
  tf_device.replicate {n = 3 : i32} {}
  %1 = tf_device.remote_run "/job:a" @negate(%0#1) : (tensor<f32>) -> tensor<f32>
  tf_device.send %1 "key" "/job:b" : tensor<f32>
  %2 = tf_device.receive "key" "/job:a" : tensor<f32>
  %3 = "tf_device.launch_func"(%2) {device = "/CPU:0", func = @negate} : (tensor<f32>) -> tensor<f32>
  %4 = "tf_device.cluster_func"(%3) {func = @negate} : (tensor<f32>) -> tensor<f32>
  %5:2 = "tf_device.parallel_execute"() ({
    %c = "tf_device.cluster"() ({
      %e = "tf.XlaSharding"(%4) {sharding = ""} : (tensor<f32>) -> tensor<f32>
      tf_device.return %e : tensor<f32>
    }) {policy = "any"} : () -> tensor<f32>
    tf_device.return %c : tensor<f32>
  }, {
    %l = "tf_device.launch"() ({
      tf_device.return %0#3 : tensor<f32>
    }) {device = "/CPU:0"} : () -> tensor<f32>
    tf_device.return %l : tensor<f32>
  }) : () -> (tensor<f32>, tensor<f32>)
  return %5#0, %5#1, %0#0 : tensor<f32>, tensor<f32>, tensor<f32>
}

func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
