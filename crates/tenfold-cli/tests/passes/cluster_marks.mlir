// flags: --tf-mark-ops-for-outside-compilation

func.func @main(%x: tensor<f32>, %s: tensor<!tf_type.string>, %p: tensor<i1>) -> tensor<f32> {
  %r = "tf_device.cluster"() ({
    %0 = "tf.Custom"(%x) : (tensor<f32>) -> tensor<f32>
    %1 = "tf.IfRegion"(%p) ({
      %same = "tf.Equal"(%s, %s) : (tensor<!tf_type.string>, tensor<!tf_type.string>) -> tensor<i1>
      %y = "tf.Cast"(%same) {_xla_outside_compilation = "0"} : (tensor<i1>) -> tensor<f32>
      "tf.Yield"(%y) : (tensor<f32>) -> ()
    }, {
      "tf.Yield"(%0) : (tensor<f32>) -> ()
    }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
    %2 = "tf.Neg"(%1) : (tensor<f32>) -> tensor<f32>
    %3 = func.call @custom(%2) : (tensor<f32>) -> tensor<f32>
    tf_device.return %3 : tensor<f32>
  }) {allow_soft_placement = true} : () -> tensor<f32>
  %strict = "tf_device.cluster"() ({
    %0 = "tf.Custom"(%r) : (tensor<f32>) -> tensor<f32>
    tf_device.return %0 : tensor<f32>
  }) : () -> tensor<f32>
  return %strict : tensor<f32>
}

func.func private @custom(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Custom"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
