module {
  func.func private @f(tensor<2x2xf32>) -> tensor<2x2xf32>
  func.func @main(%arg0: tensor<2x2xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>, %arg3: tensor<1x4x2xf32>) {
    %0 = stablehlo.constant {a.b} dense<2> : tensor<2xi64>
    %1 = stablehlo.exponential %arg0 {result_accuracy = #stablehlo.result_accuracy<atol = 1.000000e-05, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2x2xf32>
    %2 = stablehlo.compare LT, %arg0, %1, TOTALORDER : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    %3 = stablehlo.select %2, %arg0, %1 : tensor<2x2xi1>, tensor<2x2xf32>
    %4 = stablehlo.complex %arg0, %1 : tensor<2x2xcomplex<f32>>
    %5 = stablehlo.fft %4, type = IFFT, length = [2] : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
    %6 = stablehlo.cholesky %arg0, lower = true : tensor<2x2xf32>
    %7 = stablehlo.dot %arg0, %1, precision = [HIGH, DEFAULT] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %8 = stablehlo.dot_general %arg0, %1, batching_dims = [0] x [1], contracting_dims = [1] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2xf32>
    %9 = stablehlo.convolution(%arg3, %arg3) dim_numbers = [b, 0, f]x[o, 0, i]->[f, b, 0], window = {stride = [2], pad = [[1, 1]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<1x4x2xf32>) -> tensor<1x1x2xf32>
    %10 = stablehlo.einsum %arg0, %1, config = "ab,bc->ac" : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %11 = stablehlo.rng %arg1, %arg1, %0, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<2x2xf32>
    %12 = stablehlo.slice %arg0 [0:2:2, 1:2] : (tensor<2x2xf32>) -> tensor<1x1xf32>
    %13 = stablehlo.pad %12, %arg1, low = [1, 0], high = [0, 1], interior = [0, 0] : (tensor<1x1xf32>, tensor<f32>) -> tensor<2x2xf32>
    %14 = stablehlo.reduce_precision %arg0, format = e5m2 : tensor<2x2xf32>
    %15 = stablehlo.tuple %arg1, %arg2 : tuple<tensor<f32>, tensor<i32>>
    %16 = stablehlo.get_tuple_element %15[1] : (tuple<tensor<f32>, tensor<i32>>) -> tensor<i32>
    %17 = stablehlo.composite "a.b" %arg0 {decomposition = @f} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %18 = stablehlo.custom_call @"a b"(%arg0) {output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %19 = stablehlo.reduce(%arg0 init: %arg1) applies stablehlo.maximum across dimensions = [0] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    %20:2 = stablehlo.reduce(%arg0 init: %arg1), (%1 init: %arg1) across dimensions = [1] : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> (tensor<2xf32>, tensor<2xf32>)
     reducer(%arg4: tensor<f32>, %arg6: tensor<f32>) (%arg5: tensor<f32>, %arg7: tensor<f32>) {
      stablehlo.return %arg6, %arg5 : tensor<f32>, tensor<f32>
    }
    %21 = stablehlo.while(%arg4 = %arg2) : tensor<i32> attributes {a.b}
    cond {
      %25 = stablehlo.convert %arg4 : (tensor<i32>) -> tensor<i1>
      stablehlo.return %25 : tensor<i1>
    } do {
      stablehlo.return %arg4 : tensor<i32>
    }
    %22 = stablehlo.after_all : !stablehlo.token
    stablehlo.optimization_barrier()
    %23:2 = chlo.top_k(%8, k = 1) : tensor<2xf32> -> (tensor<1xf32>, tensor<1xi32>)
    %24 = chlo.next_after %arg1, %arg1 : tensor<f32>, tensor<f32> -> tensor<f32>
    check.expect_almost_eq_const %arg1, dense<1.000000e+00> : tensor<f32>, tolerance = 5.000000e-01
    check.expect_close %arg1, %24, max_ulp_difference = 3 : tensor<f32>, tensor<f32>
    return
  }
}
