// What the public suite does not cover.

func.func @cholesky() {
  %a = stablehlo.constant dense<[[1.0, 2.0, 3.0], [2.0, 20.0, 26.0], [3.0, 26.0, 70.0]]> : tensor<3x3xf32>
  %0 = stablehlo.cholesky %a, lower = true : tensor<3x3xf32>
  check.expect_eq_const %0, dense<[[1.0, 0.0, 0.0], [2.0, 4.0, 0.0], [3.0, 5.0, 6.0]]> : tensor<3x3xf32>
  %z = stablehlo.constant dense<[[(4.0, 0.0), (2.0, 2.0)], [(9.0, 9.0), (3.0, 0.0)]]> : tensor<2x2xcomplex<f64>>
  %1 = stablehlo.cholesky %z : tensor<2x2xcomplex<f64>>
  check.expect_eq_const %1, dense<[[(2.0, 0.0), (1.0, 1.0)], [(0.0, 0.0), (1.0, 0.0)]]> : tensor<2x2xcomplex<f64>>
  %indefinite = stablehlo.constant dense<[[1.0, 2.0], [2.0, 1.0]]> : tensor<2x2xf32>
  %2 = stablehlo.cholesky %indefinite, lower = true : tensor<2x2xf32>
  check.expect_eq_const %2, dense<[[0x7FC00000, 0.0], [0x7FC00000, 0x7FC00000]]> : tensor<2x2xf32>
  return
}

func.func @triangular_solve_on_the_right_with_the_adjoint() {
  %a = stablehlo.constant dense<[[(1.0, 0.0), (9.0, 9.0)], [(0.0, 1.0), (2.0, 0.0)]]> : tensor<2x2xcomplex<f32>>
  %b = stablehlo.constant dense<[[(1.0, 0.0), (6.0, -1.0)]]> : tensor<1x2xcomplex<f32>>
  %0 = "stablehlo.triangular_solve"(%a, %b) {left_side = false, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>} : (tensor<2x2xcomplex<f32>>, tensor<1x2xcomplex<f32>>) -> tensor<1x2xcomplex<f32>>
  check.expect_eq_const %0, dense<[[(1.0, 0.0), (3.0, 0.0)]]> : tensor<1x2xcomplex<f32>>
  return
}

// The first blocks are the algorithms' published answers for a key and counter of zero.
func.func @random_bits() {
  %state = stablehlo.constant dense<0> : tensor<2xui64>
  %0, %1 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui32>)
  check.expect_eq_const %0, dense<[0, 1]> : tensor<2xui64>
  check.expect_eq_const %1, dense<[0x6B200159, 0x99BA4EFE]> : tensor<2xui32>
  %2, %3 = stablehlo.rng_bit_generator %state, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)
  check.expect_eq_const %2, dense<[0, 1]> : tensor<2xui64>
  check.expect_eq_const %3, dense<[0x6627E8D5, 0xE169C58D, 0xBC57AC4C]> : tensor<3xui32>
  return
}

func.func @uniform_numbers_stay_below_the_limit() {
  %low = stablehlo.constant dense<3> : tensor<i32>
  %high = stablehlo.constant dense<6> : tensor<i32>
  %shape = stablehlo.constant dense<200> : tensor<1xi64>
  %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<200xi32>
  %1 = stablehlo.reduce(%0 init: %low) applies stablehlo.maximum across dimensions = [0] : (tensor<200xi32>, tensor<i32>) -> tensor<i32>
  %2 = stablehlo.reduce(%0 init: %high) applies stablehlo.minimum across dimensions = [0] : (tensor<200xi32>, tensor<i32>) -> tensor<i32>
  check.expect_eq_const %1, dense<5> : tensor<i32>
  check.expect_eq_const %2, dense<3> : tensor<i32>
  return
}

func.func @batch_norm() {
  %x = stablehlo.constant dense<[[1.0, 2.0], [3.0, 6.0]]> : tensor<2x2xf32>
  %scale = stablehlo.constant dense<[2.0, 1.0]> : tensor<2xf32>
  %y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %scale, %scale) {epsilon = 0.0 : f32, feature_index = 1 : i64} : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)
  check.expect_eq_const %y, dense<[[0.0, 0.0], [4.0, 2.0]]> : tensor<2x2xf32>
  check.expect_eq_const %variance, dense<[1.0, 4.0]> : tensor<2xf32>
  %0 = "stablehlo.batch_norm_inference"(%x, %scale, %scale, %mean, %variance) {epsilon = 0.0 : f32, feature_index = 1 : i64} : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  check.expect_eq %0, %y : tensor<2x2xf32>
  %1:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %x) {epsilon = 12.0 : f32, feature_index = 1 : i64} : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)
  check.expect_almost_eq_const %1#0, dense<[[-0.51203, -0.375], [0.51203, 0.375]]> : tensor<2x2xf32>
  check.expect_almost_eq_const %1#1, dense<[0.5547, 2.0]> : tensor<2xf32>
  check.expect_eq_const %1#2, dense<[4.0, 8.0]> : tensor<2xf32>
  return
}

func.func @dropped_ops() {
  %x = stablehlo.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %v = stablehlo.constant dense<[1, 0]> : tensor<2xi32>
  %0 = stablehlo.dot %x, %v : (tensor<2x2xi32>, tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %0, dense<[1, 3]> : tensor<2xi32>
  %1 = stablehlo.broadcast %v, sizes = [2] : (tensor<2xi32>) -> tensor<2x2xi32>
  check.expect_eq_const %1, dense<[[1, 0], [1, 0]]> : tensor<2x2xi32>
  %2 = "stablehlo.torch_index_select"(%x, %v) {dim = 1 : i64, batch_dims = 1 : i64} : (tensor<2x2xi32>, tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %2, dense<[2, 3]> : tensor<2xi32>
  %3 = "stablehlo.einsum"(%x, %x) {einsum_config = "ab,bc->ca"} : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  check.expect_eq_const %3, dense<[[7, 15], [10, 22]]> : tensor<2x2xi32>
  %4 = "stablehlo.unary_einsum"(%x) {einsum_config = "ab->b"} : (tensor<2x2xi32>) -> tensor<2xi32>
  check.expect_eq_const %4, dense<[4, 6]> : tensor<2xi32>
  return
}

func.func @sizes_known_only_at_run_time() {
  %x = stablehlo.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %n = stablehlo.optimization_barrier %three : tensor<i32>
  %0 = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<4xi32>, tensor<i32>) -> tensor<?xi32, #stablehlo.bounds<4>>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<?xi32, #stablehlo.bounds<4>>, tensor<i32>) -> tensor<i32>
  check.expect_eq_const %1, dense<6> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %limit = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %2 = stablehlo.real_dynamic_slice %x, %one, %limit, %one : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  %3 = stablehlo.concatenate %2, %2, dim = 0 : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  %4 = stablehlo.convert %3 : (tensor<?xi32>) -> tensor<4xi32>
  check.expect_eq_const %4, dense<[2, 3, 2, 3]> : tensor<4xi32>
  return
}

func.func @integer_edges() {
  %x = stablehlo.constant dense<[-128, 5, -1]> : tensor<3xi8>
  %y = stablehlo.constant dense<[-1, 0, 8]> : tensor<3xi8>
  %0 = stablehlo.divide %x, %y : tensor<3xi8>
  check.expect_eq_const %0, dense<[-128, -1, 0]> : tensor<3xi8>
  %1 = stablehlo.remainder %x, %y : tensor<3xi8>
  check.expect_eq_const %1, dense<[0, 5, -1]> : tensor<3xi8>
  %2 = stablehlo.shift_right_arithmetic %x, %y : tensor<3xi8>
  check.expect_eq_const %2, dense<[-1, 5, -1]> : tensor<3xi8>
  return
}

func.func @hybrid_product_with_a_scale_for_each_column() {
  %x = stablehlo.constant dense<[[1.0, 0.5]]> : tensor<1x2xf32>
  %stored = stablehlo.constant dense<[[2, -2], [4, 6]]> : tensor<2x2xi8>
  %w = stablehlo.bitcast_convert %stored : (tensor<2x2xi8>) -> tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 2.0}>>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 2.0}>>) -> tensor<1x2xf32>
  check.expect_eq_const %0, dense<[[2.0, 2.0]]> : tensor<1x2xf32>
  %1 = stablehlo.transpose %w, dims = [1, 0] : (tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 2.0}>>) -> tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 2.0}>>
  %2 = stablehlo.uniform_dequantize %1 : (tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) -> tensor<2x2xf32>
  check.expect_eq_const %2, dense<[[1.0, 2.0], [-4.0, 12.0]]> : tensor<2x2xf32>
  return
}

func.func @scan_of_constants() {
  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %start = stablehlo.constant dense<10> : tensor<i32>
  %0:2 = chlo.scan(%x) inits(%start) dimension=0 {
  ^bb0(%next: tensor<i32>, %sum: tensor<i32>):
    %1 = stablehlo.add %next, %sum : tensor<i32>
    stablehlo.return %1, %1 : tensor<i32>, tensor<i32>
  } : (tensor<3xi32>, tensor<i32>) -> (tensor<3xi32>, tensor<i32>)
  check.expect_eq_const %0#0, dense<[11, 13, 16]> : tensor<3xi32>
  return
}
