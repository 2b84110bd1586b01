// flags: --tf-launch-to-device-attribute --tf-device-attribute-to-launch

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = "tf_device.launch"() ({
    %1 = "tf.Neg"(%a) : (tensor<f32>) -> tensor<f32>
    %2 = "tf.AddV2"(%1, %b) {device = "/CPU:1"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_device.return %2 : tensor<f32>
  }) {device = "/CPU:1"} : () -> tensor<f32>
  return %0 : tensor<f32>
}
