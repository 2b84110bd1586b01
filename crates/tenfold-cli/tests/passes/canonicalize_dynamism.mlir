// flags: --stablehlo-canonicalize-dynamism
func.func @main(%x: tensor<2x3xf32>, %unknown: tensor<1xi32>) -> (tensor<6xf32>, tensor<?xf32>) {
  %shape = stablehlo.constant dense<6> : tensor<1xi32>
  %changes = stablehlo.dynamic_reshape %x, %shape : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<6xf32>
  %stays = stablehlo.dynamic_reshape %x, %unknown : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %changes, %stays : tensor<6xf32>, tensor<?xf32>
}
