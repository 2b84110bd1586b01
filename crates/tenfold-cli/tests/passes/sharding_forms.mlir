// flags:
sdy.mesh @mesh = <["x"=1]>
func.func @main(%x: tensor<2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<2xf32> {
  %y = sdy.sharding_constraint %x <@mesh, [{"x", ?}p1]> : tensor<2xf32>
  %z = sdy.manual_computation(%y) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>] manual_axes={"x"} (%part: tensor<2xf32>) {
    sdy.return %part : tensor<2xf32>
  } : (tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}
