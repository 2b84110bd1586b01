// flags: --split-input-file --verify-diagnostics

func.func @shapes(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error-re @below {{stablehlo.add {{.*}}3}}
  %0 = stablehlo.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @layout(%x: tensor<1x1xf32>) {
  // expected-error @+1 {{this layout lacks the axis o}}
  %0 = stablehlo.convolution(%x, %x) dim_numbers = [b, f]x[i, f]->[b, f], window = {} : (tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
  return
}
