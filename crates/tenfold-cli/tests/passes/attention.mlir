// flags: --stablehlo-outline-attention
func.func @main(%q: tensor<2x4xf32>, %k: tensor<3x4xf32>, %v: tensor<3x5xf32>, %mask: tensor<3xf32>) -> tensor<2x5xf32> {
  %scale = stablehlo.constant dense<2.0> : tensor<2x3xf32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<2x4xf32>, tensor<3x4xf32>) -> tensor<2x3xf32>
  %1 = stablehlo.divide %0, %scale : tensor<2x3xf32>
  %2 = stablehlo.broadcast_in_dim %mask, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
  %3 = stablehlo.add %2, %1 : tensor<2x3xf32>
  %4 = stablehlo.reduce(%3 init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<2xf32>) -> tensor<2x3xf32>
  %6 = stablehlo.subtract %3, %5 : tensor<2x3xf32>
  %7 = stablehlo.exponential %6 : tensor<2x3xf32>
  %8 = stablehlo.reduce(%7 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %9 = stablehlo.broadcast_in_dim %8, dims = [0] : (tensor<2xf32>) -> tensor<2x3xf32>
  %10 = stablehlo.divide %7, %9 : tensor<2x3xf32>
  %11 = stablehlo.dot_general %10, %v, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %11 : tensor<2x5xf32>
}
