// Two convolutions and a pool with their channels first, then a softmax, as JAX spells them.
!image = tensor<1x2x4x4xf32>
!scalar = tensor<f32>

func.func @main(%x: !image) -> tensor<1x2xf32> {
  %w = stablehlo.constant dense<[[[[1.0, -2.0], [0.5, 0.3]], [[0.2, 0.1], [-1.0, 0.7]]], [[[0.4, 0.9], [-0.6, 0.8]], [[0.3, -0.2], [1.1, 0.5]]]]> : tensor<2x2x2x2xf32>
  %bias = stablehlo.constant dense<[0.5, -0.25]> : tensor<2xf32>
  %zeros = stablehlo.constant dense<0.0> : !image
  %zero = stablehlo.constant dense<0.0> : !scalar
  %lowest = stablehlo.constant dense<0xFF800000> : !scalar
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {pad = [[0, 1], [0, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!image, tensor<2x2x2x2xf32>) -> !image
  %1 = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<2xf32>) -> !image
  %2 = stablehlo.add %0, %1 : !image
  %3 = stablehlo.maximum %2, %zeros : !image
  %4 = stablehlo.convolution(%3, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!image, tensor<2x2x2x2xf32>) -> tensor<1x2x3x3xf32>
  %5 = "stablehlo.reduce_window"(%4, %lowest) <{window_dimensions = array<i64: 1, 1, 3, 3>}> ({
  ^bb0(%a: !scalar, %b: !scalar):
    %larger = stablehlo.maximum %a, %b : !scalar
    stablehlo.return %larger : !scalar
  }) : (tensor<1x2x3x3xf32>, !scalar) -> tensor<1x2x1x1xf32>
  %6 = stablehlo.reshape %5 : (tensor<1x2x1x1xf32>) -> tensor<1x2xf32>
  %7 = stablehlo.reduce(%6 init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<1x2xf32>, !scalar) -> tensor<1xf32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0] : (tensor<1xf32>) -> tensor<1x2xf32>
  %9 = stablehlo.subtract %6, %8 : tensor<1x2xf32>
  %10 = stablehlo.exponential %9 : tensor<1x2xf32>
  %11 = stablehlo.reduce(%10 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<1x2xf32>, !scalar) -> tensor<1xf32>
  %12 = stablehlo.broadcast_in_dim %11, dims = [0] : (tensor<1xf32>) -> tensor<1x2xf32>
  %13 = stablehlo.divide %10, %12 : tensor<1x2xf32>
  return %13 : tensor<1x2xf32>
}
