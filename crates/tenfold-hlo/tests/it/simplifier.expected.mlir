module {
  func.func @layouts_merge(%arg0: tensor<2x3x4xf32>, %arg1: tensor<3xf32>) -> (tensor<3x4x2xf32>, tensor<2x3x4xf32>, tensor<3x5xf32>) {
    %0 = stablehlo.transpose %arg0, dims = [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [0] : (tensor<3xf32>) -> tensor<3x5xf32>
    return %0, %arg0, %1 : tensor<3x4x2xf32>, tensor<2x3x4xf32>, tensor<3x5xf32>
  }
  func.func @slices_reach_their_source(%arg0: tensor<10xf32>, %arg1: tensor<4xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
    %0 = stablehlo.slice %arg0 [3:8:4] : (tensor<10xf32>) -> tensor<2xf32>
    %1 = stablehlo.slice %arg1 [2:4] : (tensor<4xf32>) -> tensor<2xf32>
    return %0, %1 : tensor<2xf32>, tensor<2xf32>
  }
  func.func @neutral_elements_go(%arg0: tensor<f32>, %arg1: tensor<i32>) -> (tensor<f32>, tensor<i32>) {
    return %arg0, %arg1 : tensor<f32>, tensor<i32>
  }
  func.func @inexact_rewrites_are_not_made(%arg0: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<i1>, tensor<f32>) {
    %0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.add %arg0, %0 : tensor<f32>
    %2 = stablehlo.multiply %arg0, %0 : tensor<f32>
    %3 = stablehlo.compare EQ, %arg0, %arg0 : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %4 = stablehlo.convert %arg0 : (tensor<f32>) -> tensor<f16>
    %5 = stablehlo.convert %4 : (tensor<f16>) -> tensor<f32>
    return %1, %2, %3, %5 : tensor<f32>, tensor<f32>, tensor<i1>, tensor<f32>
  }
  func.func @constants_fold_before_they_are_repeated() -> tensor<1000x2xf32> {
    %0 = stablehlo.constant dense<[2.000000e+00, 3.000000e+00]> : tensor<2xf32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<2xf32>) -> tensor<1000x2xf32>
    return %1 : tensor<1000x2xf32>
  }
  func.func @a_known_branch_is_inlined(%arg0: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.tanh %arg0 : tensor<f32>
    return %0 : tensor<f32>
  }
  func.func @invariants_leave_a_loop(%arg0: tensor<i32>, %arg1: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
    %0 = stablehlo.while(%arg2 = %arg0) : tensor<i32>
    cond {
      %1 = stablehlo.compare LT, %arg2, %arg1 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %1 : tensor<i1>
    } do {
      %1 = stablehlo.add %arg2, %arg1 : tensor<i32>
      stablehlo.return %1 : tensor<i32>
    }
    return %arg1, %0 : tensor<i32>, tensor<i32>
  }
  func.func @known_sizes_make_ops_static(%arg0: tensor<2x3xf32>) -> tensor<6xf32> {
    %0 = stablehlo.reshape %arg0 : (tensor<2x3xf32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
  func.func @barriers_and_failing_checks_stay() -> tensor<i1> {
    %0 = stablehlo.constant dense<true> : tensor<i1>
    %1 = stablehlo.constant dense<false> : tensor<i1>
    "tenfold.check"(%1) {message = "fails"} : (tensor<i1>) -> ()
    %2 = stablehlo.optimization_barrier %0 : tensor<i1>
    return %2 : tensor<i1>
  }
}
