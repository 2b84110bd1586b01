// y = relu([x0 + x1, x0 - x1]), in int8.
!input = tensor<1x2x!quant.uniform<i8:f32, 0.5:1>>
!weights = tensor<2x2x!quant.uniform<i8:f32:0, {0.25, 0.125}>>
!sums = tensor<1x2x!quant.uniform<i8:f32, 0.5:-3>>

func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> attributes {tfl.tensors = [{name = "x"}]} {
  %input = "tfl.quantize"(%x) : (tensor<1x2xf32>) -> !input
  %weights = "tfl.pseudo_qconst"() {value = dense<[[4, 4], [8, -8]]> : tensor<2x2xi8>, tfl.tensors = [{name = "weights"}]} : () -> !weights
  %bias = "tfl.no_value"() : () -> none
  %sums = "tfl.fully_connected"(%input, %weights, %bias) {fused_activation_function = "RELU", tfl.tensors = [{name = "sums"}]} : (!input, !weights, none) -> !sums
  %y = "tfl.dequantize"(%sums) {tfl.tensors = [{name = "y"}]} : (!sums) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
