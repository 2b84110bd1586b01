//! StableHLO's quantized types. The scales are powers of two, so results are exact, halves too.

use tenfold_ir::text::{self, Source};
use tenfold_ir::{Registry, func};

use crate::harness::{check_function, random};

const TYPES: &str = "
!image = tensor<2x5x5x3x!quant.uniform<i8:f32, 0.0078125:-3>>
!filter = tensor<2x2x3x2x!quant.uniform<i8:f32:3, {0.25, 0.125}>>
!sums = tensor<2x4x4x2x!quant.uniform<i32:f32:3, {0.001953125, 0.0009765625}>>
!short = tensor<2x5x5x3x!quant.uniform<i16:f32, 0.0009765625>>
!nibbles = tensor<3x2x!quant.uniform<i4:f32:1, {0.5, 0.25}>>
!coarse = tensor<2x5x5x2x!quant.uniform<i16<-900:900>:f32, 0.001953125:7>>
!bytes = tensor<2x5x5x3x!quant.uniform<u8:f32, 0.015625:120>>
!turned = tensor<3x5x5x2x!quant.uniform<u8:f32, 0.015625:120>>
";

/// The kernels of a function of `%x` whose `body` gives the floats `%y`.
#[track_caller]
fn kernels(result: &str, body: &str) -> Vec<String> {
    let source = format!(
        "{TYPES} func.func @main(%x: tensor<2x5x5x3xf32>) -> {result} {{ {body} return %y : {result} }}"
    );
    let registry = Registry::new(tenfold_hlo::DIALECTS.iter().copied());
    let module = text::parse(&Source::new("in.mlir", &source), &registry).unwrap();
    let main = func::find(&module, "main").unwrap();
    let kernels = check_function(module, main, &[random(&[2, 5, 5, 3], 0)]);
    assert!(!kernels.iter().any(|kernel| kernel.starts_with("reference")), "{kernels:?}");
    kernels
}

#[test]
fn a_convolution_sums_integers() {
    let found = kernels(
        "tensor<2x4x4x2xf32>",
        "%q = stablehlo.uniform_quantize %x : (tensor<2x5x5x3xf32>) -> !image
         %w = stablehlo.constant() {value = dense<\"0x017F80FE10203040506070F0E0D0C0B0A09008070605FDFC\"> : tensor<2x2x3x2xi8>} : () -> !filter
         %s = stablehlo.convolution(%q, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {}
             {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!image, !filter) -> !sums
         %y = stablehlo.uniform_dequantize %s : (!sums) -> tensor<2x4x4x2xf32>",
    );
    assert!(found[1].starts_with("integer conv") && found.len() == 3, "{found:?}");
}

#[test]
fn a_product_changes_its_scale_with_halves_to_even() {
    let found = kernels(
        "tensor<2x5x5x2xf32>",
        "%q = stablehlo.uniform_quantize %x : (tensor<2x5x5x3xf32>) -> !short
         %w = stablehlo.constant() {value = dense<[[1, -8], [7, 2], [-3, 5]]> : tensor<3x2xi4>} : () -> !nibbles
         %s = stablehlo.dot_general %q, %w, contracting_dims = [3] x [0] : (!short, !nibbles) -> !coarse
         %y = stablehlo.uniform_dequantize %s : (!coarse) -> tensor<2x5x5x2xf32>",
    );
    assert!(found[1].starts_with("integer matmul"), "{found:?}");
}

#[test]
fn floats_multiply_dequantized_weights() {
    let found = kernels(
        "tensor<2x5x5x2xf32>",
        "%w = stablehlo.constant() {value = dense<[[1, -8], [7, 2], [-3, 5]]> : tensor<3x2xi4>} : () -> !nibbles
         %y = stablehlo.dot_general %x, %w, contracting_dims = [3] x [0]
             : (tensor<2x5x5x3xf32>, !nibbles) -> tensor<2x5x5x2xf32>",
    );
    assert!(found.len() == 1 && found[0].starts_with("matmul"), "{found:?}");
}

#[test]
fn other_ops_move_integers_or_compute_on_floats() {
    kernels(
        "tensor<3x5x5x2xf32>",
        "%a = stablehlo.uniform_quantize %x : (tensor<2x5x5x3xf32>) -> !bytes
         %b = stablehlo.multiply %a, %a : !bytes
         %c = stablehlo.transpose %b, dims = [3, 1, 2, 0] : (!bytes) -> !turned
         %y = stablehlo.uniform_dequantize %c : (!turned) -> tensor<3x5x5x2xf32>",
    );
}
