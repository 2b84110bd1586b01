func.func @layouts_merge(%x: tensor<2x3x4xf32>, %v: tensor<3xf32>) -> (tensor<3x4x2xf32>, tensor<2x3x4xf32>, tensor<3x5xf32>) {
  %0 = stablehlo.transpose %x, dims = [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = stablehlo.transpose %0, dims = [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  %2 = stablehlo.reshape %x : (tensor<2x3x4xf32>) -> tensor<24xf32>
  %3 = stablehlo.reshape %2 : (tensor<24xf32>) -> tensor<2x3x4xf32>
  %4 = stablehlo.broadcast_in_dim %v, dims = [1] : (tensor<3xf32>) -> tensor<1x3xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<5x3xf32>
  %6 = stablehlo.transpose %5, dims = [1, 0] : (tensor<5x3xf32>) -> tensor<3x5xf32>
  return %1, %3, %6 : tensor<3x4x2xf32>, tensor<2x3x4xf32>, tensor<3x5xf32>
}

func.func @slices_reach_their_source(%x: tensor<10xf32>, %y: tensor<4xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = stablehlo.slice %x [1:10:2] : (tensor<10xf32>) -> tensor<5xf32>
  %1 = stablehlo.slice %0 [1:4:2] : (tensor<5xf32>) -> tensor<2xf32>
  %2 = stablehlo.concatenate %x, %y, dim = 0 : (tensor<10xf32>, tensor<4xf32>) -> tensor<14xf32>
  %past_the_end = stablehlo.constant dense<99> : tensor<i32>
  %3 = stablehlo.dynamic_slice %2, %past_the_end, sizes = [2] : (tensor<14xf32>, tensor<i32>) -> tensor<2xf32>
  return %1, %3 : tensor<2xf32>, tensor<2xf32>
}

func.func @neutral_elements_go(%x: tensor<f32>, %i: tensor<i32>) -> (tensor<f32>, tensor<i32>) {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %negative_zero = stablehlo.constant dense<-0.0> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.multiply %one, %x : tensor<f32>
  %1 = stablehlo.add %0, %negative_zero : tensor<f32>
  %2 = stablehlo.convert %1 : (tensor<f32>) -> tensor<f64>
  %3 = stablehlo.convert %2 : (tensor<f64>) -> tensor<f32>
  %4 = stablehlo.add %i, %zero : tensor<i32>
  return %3, %4 : tensor<f32>, tensor<i32>
}

// Each of these would change a signed zero, a NaN or a rounding.
func.func @inexact_rewrites_are_not_made(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<i1>, tensor<f32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.add %x, %zero : tensor<f32>
  %1 = stablehlo.multiply %x, %zero : tensor<f32>
  %2 = stablehlo.compare EQ, %x, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %3 = stablehlo.convert %x : (tensor<f32>) -> tensor<f16>
  %4 = stablehlo.convert %3 : (tensor<f16>) -> tensor<f32>
  return %0, %1, %2, %4 : tensor<f32>, tensor<f32>, tensor<i1>, tensor<f32>
}

func.func @constants_fold_before_they_are_repeated() -> tensor<1000x2xf32> {
  %v = stablehlo.constant dense<[4.0, 9.0]> : tensor<2xf32>
  %0 = stablehlo.broadcast_in_dim %v, dims = [1] : (tensor<2xf32>) -> tensor<1000x2xf32>
  %1 = stablehlo.sqrt %0 : tensor<1000x2xf32>
  return %1 : tensor<1000x2xf32>
}

func.func @a_known_branch_is_inlined(%x: tensor<f32>) -> tensor<f32> {
  %index = stablehlo.constant dense<-1> : tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %1 = stablehlo.tanh %x : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}

func.func @invariants_leave_a_loop(%x: tensor<i32>, %step: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %0:2 = stablehlo.while(%a = %step, %b = %x) : tensor<i32>, tensor<i32>
  cond {
    %1 = stablehlo.compare LT, %b, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  } do {
    %1 = stablehlo.add %b, %a : tensor<i32>
    stablehlo.return %a, %1 : tensor<i32>, tensor<i32>
  }
  return %0#0, %0#1 : tensor<i32>, tensor<i32>
}

func.func @known_sizes_make_ops_static(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %0 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>
  %1 = stablehlo.add %0, %0 : tensor<i32>
  %2 = stablehlo.reshape %1 : (tensor<i32>) -> tensor<1xi32>
  %3 = stablehlo.dynamic_reshape %x, %2 : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<6xf32>
  return %3 : tensor<6xf32>
}

func.func @barriers_and_failing_checks_stay() -> tensor<i1> {
  %true = stablehlo.constant dense<true> : tensor<i1>
  %false = stablehlo.not %true : tensor<i1>
  "tenfold.check"(%true) {message = "passes"} : (tensor<i1>) -> ()
  "tenfold.check"(%false) {message = "fails"} : (tensor<i1>) -> ()
  %0 = stablehlo.optimization_barrier %true : tensor<i1>
  return %0 : tensor<i1>
}
