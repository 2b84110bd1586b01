module {
  func.func @add(%arg0: tensor<?x1xf32>, %arg1: tensor<?xf32>) -> tensor<?x?xf32> {
    %0 = shape.shape_of %arg0 : tensor<?x1xf32> -> tensor<2xindex>
    %1 = shape.shape_of %arg1 : tensor<?xf32> -> tensor<1xindex>
    %2 = shape.cstr_broadcastable %0, %1 : tensor<2xindex>, tensor<1xindex>
    %3 = shape.assuming %2 -> (tensor<?x?xf32>) {
      %4 = shape.broadcast %0, %1 : tensor<2xindex>, tensor<1xindex> -> tensor<?xindex>
      %5 = tensor.cast %4 : tensor<?xindex> to tensor<2xindex>
      %6 = stablehlo.dynamic_broadcast_in_dim %arg0, %5, dims = [0, 1] : (tensor<?x1xf32>, tensor<2xindex>) -> tensor<?x?xf32>
      %7 = stablehlo.dynamic_broadcast_in_dim %arg1, %5, dims = [1] : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
      %8 = stablehlo.add %6, %7 : tensor<?x?xf32>
      shape.assuming_yield %8 : tensor<?x?xf32>
    }
    return %3 : tensor<?x?xf32>
  }
  func.func @pairs(%arg0: tensor<?x?xf32>) -> tensor<?x2xf32> {
    %0 = arith.constant 0 : index
    %1 = arith.constant 2 : i32
    %2 = shape.shape_of %arg0 : tensor<?x?xf32> -> !shape.shape
    %3 = shape.num_elements %2 : !shape.shape -> !shape.size
    %4 = shape.size_to_index %3 : !shape.size
    %5 = arith.index_cast %4 : index to i32
    %6 = arith.remsi %5, %1 : i32
    %7 = arith.cmpi ult, %6, %1 : i32
    %8 = arith.subi %6, %6 overflow<nsw> : i32
    %9 = arith.cmpi eq, %6, %8 : i32
    %10 = arith.andi %7, %9 : i1
    %11 = shape.cstr_require %10, "the count is odd"
    %12 = arith.divsi %5, %1 : i32
    %13 = tensor.from_elements %12, %12 : tensor<2xi32>
    %14 = tensor.extract %13[%0] : tensor<2xi32>
    %15 = arith.select %9, %1, %14 : i32
    %16 = arith.constant 1 : index
    %17 = tensor.insert %15 into %13[%16] : tensor<2xi32>
    %18 = stablehlo.dynamic_reshape %arg0, %17 : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<?x2xf32>
    return %18 : tensor<?x2xf32>
  }
}
