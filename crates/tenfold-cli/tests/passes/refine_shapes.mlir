// flags: --stablehlo-refine-arguments=types=tensor<2x3xf32> --stablehlo-refine-shapes --stablehlo-check-shape-assertions
func.func @main(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %fits = stablehlo.compare GE, %rows, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%fits, %rows) {error_message = "{0} rows", has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
  %flat = call @flatten(%rows, %x) : (tensor<i32>, tensor<?x3xf32>) -> tensor<?xf32>
  return %flat : tensor<?xf32>
}
func.func private @flatten(%rows: tensor<i32>, %x: tensor<?x3xf32>) -> tensor<?xf32> {
  %three = stablehlo.constant dense<3> : tensor<i32>
  %size = stablehlo.multiply %rows, %three : tensor<i32>
  %shape = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>
  %flat = stablehlo.dynamic_reshape %x, %shape : (tensor<?x3xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %flat : tensor<?xf32>
}
