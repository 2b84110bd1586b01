// flags: --tf-device-cluster-formation --tf-device-launch-outlining --tf-device-convert-launch-func-to-tf-call

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %0 = "tf.Neg"(%a) {device = "/CPU:0"} : (tensor<f32>) -> tensor<f32>
  %1 = "tf.Abs"(%b) : (tensor<f32>) -> tensor<f32>
  %2 = "tf.AddV2"(%0, %1) {device = "/CPU:0"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %3 = "tf.Sin"(%2) : (tensor<f32>) -> tensor<f32>
  %4 = "tf.Mul"(%3, %2) {device = "/CPU:0"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %5 = "tf.CheckNumerics"(%4) {device = "/CPU:1", message = "finite"} : (tensor<f32>) -> tensor<f32>
  %6 = "tf.Cos"(%5) {device = ""} : (tensor<f32>) -> tensor<f32>
  return %6, %0 : tensor<f32>, tensor<f32>
}
