// flags: --hlo-legalize-to-stablehlo --canonicalize --split-input-file

func.func @known_sizes_fold(%x: tensor<2x3xf32>, %y: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = shape.shape_of %x : tensor<2x3xf32> -> tensor<2xindex>
  %1 = shape.shape_of %y : tensor<3xf32> -> tensor<1xindex>
  %2 = shape.cstr_broadcastable %0, %1 : tensor<2xindex>, tensor<1xindex>
  %3 = shape.assuming %2 -> (tensor<2x3xf32>) {
    %4 = "mhlo.dynamic_broadcast_in_dim"(%y, %0) {broadcast_dimensions = dense<1> : tensor<1xi64>} : (tensor<3xf32>, tensor<2xindex>) -> tensor<2x3xf32>
    %5 = mhlo.add %x, %4 : tensor<2x3xf32>
    shape.assuming_yield %5 : tensor<2x3xf32>
  }
  return %3 : tensor<2x3xf32>
}

// -----

func.func @an_open_demand_stays(%x: tensor<?xf32>) {
  %0 = shape.shape_of %x : tensor<?xf32> -> tensor<1xindex>
  %1 = shape.const_shape [3] : tensor<1xindex>
  %2 = shape.cstr_broadcastable %0, %1 : tensor<1xindex>, tensor<1xindex>
  return
}
