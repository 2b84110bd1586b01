// flags: --tfr-decompose --op-library examples/op_library/library.mlir

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<2xi32>, tensor<2xf32>) {
  %0 = "tf.MyFold"(%a, %b, %a) {mode = "product", device = "/CPU:0"} : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.Narrow"(%0) {to = i32} : (tensor<2xf32>) -> tensor<2xi32>
  %2 = "tf.Outer"(%b) : (tensor<2xf32>) -> tensor<2xf32>
  return %1, %2 : tensor<2xi32>, tensor<2xf32>
}

tfr.func @tf__narrow(%x: !tfr.tensor, %to: !tfr.attr {tfr.name = "to"}) -> !tfr.tensor {
  %y = tfr.call @tf__cast(%x, %to) : (!tfr.tensor, !tfr.attr) -> !tfr.tensor
  tfr.return %y : !tfr.tensor
}

tfr.func @tf__outer(%x: !tfr.tensor) -> !tfr.tensor {
  %shape = tfr.get_shape %x -> !shape.shape
  %zero = arith.constant 0 : index
  %extent = shape.get_extent %shape, %zero : !shape.shape, index -> !shape.size
  %index = shape.size_to_index %extent : !shape.size
  %size = arith.index_cast %index : index to i64
  %sizes = "tfr.build_list"(%size, %size) : (i64, i64) -> !tfr.attr
  %y = tfr.call @tf__my_swish(%x) : (!tfr.tensor) -> !tfr.tensor
  %z = tfr.call @tf__vendor_op(%y, %sizes) : (!tfr.tensor, !tfr.attr) -> !tfr.tensor
  tfr.return %z : !tfr.tensor
}

tfr.func @tf__vendor_op_(!tfr.tensor<T>, !tfr.attr {tfr.name = "sizes"}, i1 {tfr.name = "exact", tfr.default = true}) -> !tfr.tensor<T> attributes {T}
