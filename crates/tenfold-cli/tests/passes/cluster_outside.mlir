// flags: --tf-mark-ops-for-outside-compilation --tf-extract-head-tail-outside-compilation --tf-extract-outside-compilation

func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %r = "tf_device.cluster"() ({
    %head = "tf.Neg"(%a) {_xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<f32>
    %0 = "tf.Mul"(%head, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %1 = "tf.Abs"(%0) {_xla_outside_compilation = "0"} : (tensor<f32>) -> tensor<f32>
    %2 = "tf.AddV2"(%1, %0) {_xla_outside_compilation = "0"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %limit = "tf.Const"() {value = dense<100.0> : tensor<f32>} : () -> tensor<f32>
    %3 = "tf.WhileRegion"(%2) ({
    ^bb0(%x: tensor<f32>):
      %goes_on = "tf.Less"(%x, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
      "tf.Yield"(%goes_on) : (tensor<i1>) -> ()
    }, {
    ^bb0(%x: tensor<f32>):
      %is_small = "tf.Less"(%x, %b) : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %y = "tf.IfRegion"(%is_small) ({
        %z = "tf.AddV2"(%x, %1) {_xla_outside_compilation = "1"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
        "tf.Yield"(%z) : (tensor<f32>) -> ()
      }, {
        %z = "tf.Square"(%x) : (tensor<f32>) -> tensor<f32>
        "tf.Yield"(%z) : (tensor<f32>) -> ()
      }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
      "tf.Yield"(%y) : (tensor<f32>) -> ()
    }) {is_stateless = true} : (tensor<f32>) -> tensor<f32>
    %tail = "tf.Sqrt"(%3) {_xla_outside_compilation = "2"} : (tensor<f32>) -> tensor<f32>
    tf_device.return %tail : tensor<f32>
  }) {allow_soft_placement = true} : () -> tensor<f32>
  return %r : tensor<f32>
}
