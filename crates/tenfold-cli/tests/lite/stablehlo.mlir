!matrix = tensor<2x3xf32>
!scalar = tensor<f32>

func.func @main(%x: !matrix) -> (tensor<2x2xf32>, tensor<2xf32>, !matrix, tensor<3x2xf32>, tensor<2x2x1xf32>) {
  %gram = "tfl.stablehlo_dot_general"(%x, %x) {lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]} : (!matrix, !matrix) -> tensor<2x2xf32>
  %zero = "tfl.pseudo_const"() {value = dense<0.0> : !scalar} : () -> !scalar
  %sums = "tfl.stablehlo_reduce"(%x, %zero) {dimensions = [1], body = @add} : (!matrix, !scalar) -> tensor<2xf32>
  %sorted = "tfl.stablehlo_sort"(%x) {dimension = 1, comparator = @greater} : (!matrix) -> !matrix

  %turned = "tfl.stablehlo_transpose"(%x) {permutation = [1, 0]} : (!matrix) -> tensor<3x2xf32>
  %rest = "tfl.stablehlo_slice"(%turned) {start_indices = [1, 0], limit_indices = [3, 2], strides = [1, 1]} : (tensor<3x2xf32>) -> tensor<2x2xf32>
  %count = "tfl.stablehlo_iota"() {iota_dimension = 0} : () -> tensor<2xf32>
  %row = "tfl.stablehlo_broadcast_in_dim"(%count) {broadcast_dimensions = [1]} : (tensor<2xf32>) -> tensor<1x2xf32>
  %joined = "tfl.stablehlo_concatenate"(%rest, %row) {dimension = 0} : (tensor<2x2xf32>, tensor<1x2xf32>) -> tensor<3x2xf32>

  %signals = "tfl.stablehlo_reshape"(%x) : (!matrix) -> tensor<2x3x1xf32>
  %taps = "tfl.pseudo_const"() {value = dense<[[[1.0]], [[-1.0]]]> : tensor<2x1x1xf32>} : () -> tensor<2x1x1xf32>
  %falls = "tfl.stablehlo_convolution"(%signals, %taps) {
    window_strides = [1], padding = [0, 0], lhs_dilation = [], rhs_dilation = [], window_reversal = [false],
    input_batch_dimension = 0, input_feature_dimension = 2, input_spatial_dimensions = [1],
    kernel_input_feature_dimension = 1, kernel_output_feature_dimension = 2, kernel_spatial_dimensions = [0],
    output_batch_dimension = 0, output_feature_dimension = 2, output_spatial_dimensions = [1],
    feature_group_count = 1, batch_group_count = 1
  } : (tensor<2x3x1xf32>, tensor<2x1x1xf32>) -> tensor<2x2x1xf32>
  return %gram, %sums, %sorted, %joined, %falls : tensor<2x2xf32>, tensor<2xf32>, !matrix, tensor<3x2xf32>, tensor<2x2x1xf32>
}

func.func private @add(%a: !scalar, %b: !scalar) -> !scalar {
  %0 = "tfl.stablehlo_add"(%a, %b) : (!scalar, !scalar) -> !scalar
  return %0 : !scalar
}

func.func private @greater(%a: !scalar, %b: !scalar) -> tensor<i1> {
  %0 = "tfl.stablehlo_compare"(%a, %b) {comparison_direction = "GT"} : (!scalar, !scalar) -> tensor<i1>
  return %0 : tensor<i1>
}
