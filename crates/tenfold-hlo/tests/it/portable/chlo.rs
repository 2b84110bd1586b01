use std::f64::consts::PI;

use tenfold_hlo::passes::legalize_chlo;
use tenfold_ir::{Tensor, verify};

use super::{assert_near, interpret, matrix, parse, run};

/// Inputs, and what SciPy gives for them.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &[f64], &[f64])] = &[
    ("acos", &[-1.0, -0.3, 0.999, 2.0], &[PI, 1.8754889808102941, 0.044725087168733454, f64::NAN]),
    ("acosh", &[1.0001, 3.0, 1e300, 0.0], &[0.014142017775251547, 1.762747174039086, 691.4686750787736, f64::NAN]),
    ("asin", &[-1.0, 1e-09, 0.7], &[-PI / 2.0, 1e-09, 0.775397496610753]),
    ("asinh", &[-1e300, 1e-09, 2.0], &[-691.4686750787736, 1e-09, 1.4436354751788103]),
    ("atan", &[-3.0, 0.1], &[-1.2490457723982544, 0.09966865249116204]),
    ("atanh", &[-1.0, 1e-09, 0.9, 2.0], &[f64::NEG_INFINITY, 1e-09, 1.4722194895832204, f64::NAN]),
    ("bessel_i1e", &[-3.0, 0.01, 8.0, 50.0], &[-0.19682671329730084, 0.004950311047118278, 0.13414249329269812, 0.055993123892895395]),
    ("cosh", &[0.0, -2.0, 710.0], &[1.0, 3.7621956910836314, 1.1169973830808557e308]),
    ("sinh", &[1e-09, -2.0, 710.0], &[1e-09, -3.626860407847019, 1.1169973830808557e308]),
    ("digamma", &[-2.5, 0.1, 30.0, -1.0], &[1.1031566406452433, -10.423754940411076, 3.384438132685525, f64::NAN]),
    ("lgamma", &[-2.5, 0.1, 300.0, -1.0], &[-0.05624371649767401, 2.252712651734206, 1409.2020674704117, f64::INFINITY]),
    ("erf", &[-0.9, 1e-09, 1.1, 40.0], &[-0.7969082124228322, 1.1283791670955127e-09, 0.8802050695740817, 1.0]),
    ("erfc", &[-2.0, 0.4, 0.6, 20.0], &[1.9953222650189528, 0.5716076449533316, 0.3961439091520742, 5.395865611607901e-176]),
    ("erf_inv", &[-1.0, 1e-09, 0.7, 0.9999999999999991], &[f64::NEG_INFINITY, 8.86226925452758e-10, 0.7328690779592169, 5.686128441310391]),
];

/// The results of `@main`: as it is, specialized, and legalized to StableHLO.
fn each_way(source: &str, inputs: &[Tensor]) -> [Vec<Tensor>; 3] {
    let (module, mut legalized) = (parse(source), parse(source));
    legalize_chlo(&mut legalized).unwrap();
    verify(&legalized).unwrap();
    assert!(!legalized.to_string().contains("chlo."), "{legalized}");
    [interpret(&module, inputs), run(&module, inputs), run(&legalized, inputs)].map(Result::unwrap)
}

/// A function of one op, in the generic form.
fn program(op: &str, attributes: &str, operands: &[&str], result: &str) -> String {
    let names: Vec<String> = (0..operands.len()).map(|index| format!("%x{index}")).collect();
    let typed = names.iter().zip(operands).map(|(name, ty)| format!("{name}: tensor<{ty}>"));
    let types = operands.iter().map(|ty| format!("tensor<{ty}>"));
    format!(
        "func.func @main({}) -> tensor<{result}> {{
          %y = \"chlo.{op}\"({}) {{{attributes}}} : ({}) -> tensor<{result}>
          return %y : tensor<{result}>
        }}",
        Vec::from_iter(typed).join(", "),
        names.join(", "),
        Vec::from_iter(types).join(", "),
    )
}

#[test]
fn functions_are_accurate_whatever_is_known_of_the_size() {
    for &(name, inputs, expected) in FUNCTIONS {
        let source = program(name, "", &["?xf64"], "?xf64");
        for results in each_way(&source, &[Tensor::vector(inputs.to_vec())]) {
            assert_near(&results[0], expected, 1e-12);
        }
    }
}

#[test]
fn zeta_and_polygamma_give_known_sums() {
    let inputs = [Tensor::vector(vec![2.0, 4.0, 1.0]), Tensor::scalar(1.0)];
    for results in each_way(&program("broadcast_zeta", "", &["3xf64", "f64"], "3xf64"), &inputs) {
        assert_near(&results[0], &[PI * PI / 6.0, PI.powi(4) / 90.0, f64::INFINITY], 1e-14);
    }
    let inputs = [Tensor::scalar(1.0), Tensor::scalar(0.5)];
    for results in each_way(&program("polygamma", "", &["f64", "f64"], "f64"), &inputs) {
        assert_near(&results[0], &[PI * PI / 2.0], 1e-13);
    }
}

#[test]
fn operands_broadcast_along_the_given_axes() {
    let axes = "broadcast_dimensions = array<i64: 0>";
    let inputs = [matrix(1, &[1.0, 2.0, 3.0]), Tensor::vector(vec![10.0, 20.0])];
    for types in [["1x3xf64", "2xf64"], ["?x?xf64", "?xf64"]] {
        for results in each_way(&program("broadcast_subtract", axes, &types, "?x?xf64"), &inputs) {
            assert_eq!(results, [matrix(2, &[-9.0, -8.0, -7.0, -19.0, -18.0, -17.0])]);
        }
    }
}

#[test]
fn ragged_contractions_give_a_product_for_each_group() {
    let axes = "ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], \
        rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]>";
    let source = program("ragged_dot", axes, &["1x4xf64", "4x1xf64", "2xi32"], "2x1x1xf64");
    let (row, column) =
        (matrix(1, &[1.0, 2.0, 3.0, 4.0]), matrix(4, &[1.0, 10.0, 100.0, f64::NAN]));
    for results in each_way(&source, &[row, column, Tensor::vector(vec![1_i32, 2])]) {
        assert_near(&results[0], &[1.0, 320.0], 0.0);
    }
}

#[test]
fn top_k_keeps_the_order_of_equal_elements() {
    let source = "func.func @main(%x: tensor<5xf64>) -> tensor<4xi32> {
      %values, %indices = chlo.top_k(%x, k = 4) : tensor<5xf64> -> (tensor<4xf64>, tensor<4xi32>)
      return %indices : tensor<4xi32>
    }";
    for results in each_way(source, &[Tensor::vector(vec![-0.0, 2.0, 0.0, 2.0, f64::NAN])]) {
        assert_eq!(results, [Tensor::vector(vec![4, 1, 3, 2])]);
    }
}

#[test]
fn a_reversed_scan_runs_from_the_end() {
    let source = "func.func @main(%x: tensor<2x2xf64>, %start: tensor<2xf64>) -> tensor<2x2xf64> {
      %r:2 = chlo.scan(%x) inits(%start) dimension=1 attributes {is_reverse = true} {
      ^bb0(%item: tensor<2xf64>, %sum: tensor<2xf64>):
        %next = stablehlo.add %item, %sum : tensor<2xf64>
        stablehlo.return %next, %next : tensor<2xf64>, tensor<2xf64>
      } : (tensor<2x2xf64>, tensor<2xf64>) -> (tensor<2x2xf64>, tensor<2xf64>)
      return %r#0 : tensor<2x2xf64>
    }";
    for results in
        each_way(source, &[matrix(2, &[1.0, 2.0, 3.0, 4.0]), Tensor::vector(vec![10.0, 20.0])])
    {
        assert_eq!(results, [matrix(2, &[13.0, 12.0, 27.0, 24.0])]);
    }
}
