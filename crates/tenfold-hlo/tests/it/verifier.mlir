func.func @f(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{needs operands of one shape, but got tensor<2xf32> and tensor<3xf32>}}
  %0 = stablehlo.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<i32>) {
  // expected-error @+1 {{takes floats or complex numbers, but got i32}}
  %0 = stablehlo.sqrt %x : tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<?xf32, #stablehlo.bounds<2>>, %y: tensor<3xf32>) {
  // expected-error @+1 {{needs operands of one shape}}
  %0 = stablehlo.add %x, %y : (tensor<?xf32, #stablehlo.bounds<2>>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{cannot compare f32 as SIGNED}}
  %0 = stablehlo.compare LT, %x, %x, SIGNED : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return
}

// -----

func.func @f(%x: tensor<3xi8>) {
  // expected-error @+1 {{needs a last axis of size 4 to make f32}}
  %0 = stablehlo.bitcast_convert %x : (tensor<3xi8>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot turn the 6 elements of [2, 3] into the 5 of [5]}}
  %0 = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{has axis 0 twice in 'permutation': [0, 0]}}
  %0 = stablehlo.transpose %x, dims = [0, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot broadcast axis 0 of size 2 to axis 1 of size 3}}
  %0 = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 1:5 from axis 0 of size 4}}
  %0 = stablehlo.slice %x [1:5] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{cannot fit a slice of [5] in the shape [4]}}
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [5] : (tensor<4xf32>, tensor<i32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot join the shapes [2, 3] and [2, 4] along axis 0}}
  %0 = stablehlo.concatenate %x, %y, dim = 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{cannot pad axis 0 of size 2 by (-2, -1)}}
  %0 = stablehlo.pad %x, %v, low = [-2], high = [-1], interior = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<0xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{is too large}}
  %0 = stablehlo.pad %x, %v, low = [0], high = [0], interior = [9223372036854775807] : (tensor<4xf32>, tensor<f32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<4x2xf32>) {
  // expected-error @+1 {{needs contracting axes of the same sizes, but got [3] and [4]}}
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5x4xf32>, %k: tensor<2x3x2xf32>) {
  // expected-error @+1 {{has 4 input features, but needs 2 groups of 3}}
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x5x4xf32>, tensor<2x3x2xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5x3xf32>, %k: tensor<2x3x2xf32>) {
  // expected-error @+1 {{gives tensor<1x2x2xf32>, but its result is declared as tensor<1x4x2xf32>}}
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x3xf32>, tensor<2x3x2xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<5x3xf32>, %i: tensor<2x1xi32>) {
  // expected-error @+1 {{drops axis 0, so it needs a slice size of 1 there, but got 2}}
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 2, 3>} : (tensor<5x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x3xf32>, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{has index vectors of size 2, but 'start_index_map' is [0]}}
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>} : (tensor<5x3xf32>, tensor<2x2xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5xf32>, %i: tensor<2x1xi32>, %u: tensor<3xf32>) {
  // expected-error @+1 {{needs updates of shape [2], but got [3]}}
  %0 = "stablehlo.scatter"(%x, %i, %u) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<5xf32>, tensor<2x1xi32>, tensor<3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<5xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{needs 'body' to work on f32 or a wider type of its kind, but it works on f16}}
  %0 = "stablehlo.reduce"(%x, %v) ({
  ^bb0(%a: tensor<f16>, %b: tensor<f16>):
    %c = stablehlo.add %a, %b : tensor<f16>
    stablehlo.return %c : tensor<f16>
  }) {dimensions = array<i64: 0>} : (tensor<5xf32>, tensor<f32>) -> tensor<f16>
  return
}

// -----

func.func @f(%x: tensor<5xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{needs 'window_strides' to be positive, but got [0]}}
  %0 = "stablehlo.reduce_window"(%x, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 0>} : (tensor<5xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<5xf32>) {
  // expected-error @+1 {{needs 'comparator' to return [tensor<i1>]}}
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%p: tensor<i1>, %x: tensor<f32>) {
  // expected-error @+1 {{needs 'branch 1' to return [tensor<f32>], but it returns [tensor<i1>]}}
  %0 = "stablehlo.if"(%p) ({ stablehlo.return %x : tensor<f32> }, { stablehlo.return %p : tensor<i1> }) : (tensor<i1>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4xcomplex<f32>>) {
  // expected-error @+1 {{needs last axes of sizes [5], but got [4]}}
  %0 = stablehlo.fft %x, type = IRFFT, length = [8] : (tensor<4xcomplex<f32>>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs square matrices, but got tensor<2x3xf32>}}
  %0 = stablehlo.cholesky %x : tensor<2x3xf32>
  return
}

// -----

func.func @f() {
  %0 = stablehlo.constant dense<3> : tensor<1xi64>
  // expected-error @+1 {{has [3] in 'output_shape', but its result is declared as tensor<2xi32>}}
  %1 = stablehlo.dynamic_iota %0, dim = 0 : (tensor<1xi64>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{has the id 0 twice in 'replica_groups'}}
  %0 = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = dense<0> : tensor<1x2xi64>} : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{needs a result that quantizes f32}}
  %0 = stablehlo.uniform_quantize %x : (tensor<f32>) -> tensor<i8>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{refers to @absent}}
  stablehlo.composite "demo.op" {decomposition = @absent} : () -> ()
  return
}
