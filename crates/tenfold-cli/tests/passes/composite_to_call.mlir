// flags: --stablehlo-legalize-composite-to-call=except=demo.kept
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %changes = stablehlo.composite "demo.negate" %x {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
  %stays = stablehlo.composite "demo.kept" %changes {decomposition = @negate} : (tensor<f32>) -> tensor<f32>
  return %stays : tensor<f32>
}
func.func private @negate(%x: tensor<f32>) -> tensor<f32> {
  %y = stablehlo.negate %x : tensor<f32>
  return %y : tensor<f32>
}
