module attributes {tfl.model = {
  external_buffer_groups = [{name = "weights.bin"}],
  external_buffers = [{id = 5, group = 0, offset = 4, length = 8}]
}} {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %w = "tfl.unset"() {tfl.tensors = [{name = "w", external_buffer = 5}]} : () -> tensor<2xf32>
    %y = "tfl.mul"(%x, %w) {tfl.tensors = [{name = "y"}]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    return %y : tensor<2xf32>
  }
}
