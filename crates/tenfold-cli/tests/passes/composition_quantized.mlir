// flags: --tfr-decompose --tfr-raise-to-tf --tf-shape-inference

!input = tensor<4x!quant.uniform<i8:f32, 0.5:2>>
!weights = tensor<4x!quant.uniform<i8:f32:0, {0.25, 0.5, 0.5, 1.0}>>
!output = tensor<4x!quant.uniform<i8:f32, 0.25:-10>>

func.func @main(%x: !input, %w: !weights) -> !output {
  %y = "tf.QuantizedProduct"(%x, %w) {act = "RELU6", scale = 0.25 : f32, zero = -10} : (!input, !weights) -> !output
  return %y : !output
}

tfr.func @tf__quantized_product(%x: !tfr.tensor, %w: !tfr.tensor, %act: !tfr.attr {tfr.name = "act"}, %scale: f32 {tfr.name = "scale"}, %zero: i64 {tfr.name = "zero"}) -> !tfr.tensor {
  %i32 = tfr.constant i32 -> !tfr.attr
  %x_scale, %x_zero = tfr.quant_qparam(%x) : (!tfr.tensor) -> (!tfr.tensor, !tfr.tensor)
  %w_scale, %w_zero = tfr.quant_qparam(%w) : (!tfr.tensor) -> (!tfr.tensor, !tfr.tensor)
  %x_raw = tfr.quant_raw_data(%x) : (!tfr.tensor) -> !tfr.tensor
  %w_raw = tfr.quant_raw_data(%w) : (!tfr.tensor) -> !tfr.tensor
  %x_wide = tfr.call @tf__cast(%x_raw, %i32) : (!tfr.tensor, !tfr.attr) -> !tfr.tensor
  %w_wide = tfr.call @tf__cast(%w_raw, %i32) : (!tfr.tensor, !tfr.attr) -> !tfr.tensor
  %centred = tfr.call @tf__sub(%x_wide, %x_zero) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  %product = tfr.call @tf__mul(%centred, %w_wide) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  %scales = "tfr.build_list"(%x_scale, %w_scale) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor_list
  %factor = tfr.quant_scale_factor(%scale, %scales) : (f32, !tfr.tensor_list) -> !tfr.tensor
  %rescaled = tfr.quant_rescale(%product, %factor, %zero) : (!tfr.tensor, !tfr.tensor, i64) -> !tfr.tensor
  %min, %max = tfr.quant_act_range(%act, %scale, %zero) : (!tfr.attr, f32, i64) -> (!tfr.tensor, !tfr.tensor)
  %low = tfr.call @tf__maximum(%rescaled, %min) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  %y = tfr.call @tf__minimum(%low, %max) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  tfr.return %y : !tfr.tensor
}
