//! The dialects that exporters mix with StableHLO.

use tenfold_hlo::{interpreter, make_runnable, specialize};
use tenfold_ir::text::{self, PrintOptions, Source};
use tenfold_ir::{Module, Registry, Result, Tensor, Type, func};

const SIZES: &str = include_str!("sizes.mlir");

fn registry() -> Registry {
    Registry::new(tenfold_hlo::DIALECTS.iter().copied())
}

fn parse(text: &str) -> Result<Module> {
    text::parse(&Source::new("in.mlir", text), &registry())
}

fn print(module: &Module) -> String {
    text::print(module, &registry(), PrintOptions::default())
}

/// The result of the function, which must be the same once it is specialised, and that module.
fn run(text: &str, name: &str, arguments: &[Tensor]) -> Result<(Tensor, String)> {
    let mut module = parse(text)?;
    make_runnable(&mut module)?;
    let function = func::find(&module, name).unwrap();
    let results = interpreter::run(&module, function, arguments)?;
    let special =
        specialize(&module, function, &arguments.iter().map(Type::of).collect::<Vec<_>>()).unwrap();
    assert_eq!(
        interpreter::run(&special, func::find(&special, "main").unwrap(), arguments).unwrap(),
        results
    );
    Ok((results[0].clone(), print(&special)))
}

fn floats(dims: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(dims, values.to_vec()).unwrap()
}

#[test]
fn their_forms_survive_a_round_trip() {
    let module = parse(SIZES).unwrap();
    assert_eq!(print(&module), SIZES);
    assert_eq!(print(&parse(&module.to_string()).unwrap()), SIZES);
}

#[test]
fn arithmetic_on_sizes_runs_and_folds_away() {
    let (sum, sum_text) =
        run(SIZES, "add", &[floats(&[2, 1], &[1.0, 2.0]), floats(&[2], &[10.0, 20.0])]).unwrap();
    assert_eq!(sum, floats(&[2, 2], &[11.0, 21.0, 12.0, 22.0]));
    let (pairs, pairs_text) =
        run(SIZES, "pairs", &[floats(&[1, 4], &[1.0, 2.0, 3.0, 4.0])]).unwrap();
    assert_eq!(pairs.shape(), [2, 2]);
    for text in [sum_text, pairs_text] {
        assert!(
            [" shape.", "arith.", "tensor.", "?"].iter().all(|word| !text.contains(word)),
            "{text}"
        );
    }
}

#[test]
fn a_demand_that_does_not_hold_says_why() {
    let error = run(SIZES, "pairs", &[floats(&[1, 3], &[0.0; 3])]).unwrap_err();
    assert!(error.message.contains("the count is odd"), "{error}");
}

#[test]
fn each_op_reads_its_integers_in_its_own_way() {
    for (op, expected) in [
        ("divsi", -3),
        ("divui", 124),
        ("floordivsi", -4),
        ("ceildivsi", -3),
        ("remsi", -1),
        ("remui", 1),
        ("maxsi", 2),
        ("maxui", -7),
    ] {
        let text = format!(
            "func.func @main(%a: tensor<i8>, %b: tensor<i8>) -> tensor<i8> {{
               %0 = arith.{op} %a, %b : tensor<i8> return %0 : tensor<i8> }}"
        );
        let (result, _) =
            run(&text, "main", &[Tensor::scalar(-7_i8), Tensor::scalar(2_i8)]).unwrap();
        assert_eq!(result, Tensor::scalar::<i8>(expected), "{op}");
        let by_zero = run(&text, "main", &[Tensor::scalar(1_i8), Tensor::scalar(0_i8)]);
        assert_eq!(by_zero.is_err(), !op.starts_with("max"), "{op}");
    }
}

#[test]
fn quantized_casts_round_and_keep_their_bits() {
    let text = "!q = tensor<3x!quant.uniform<u8:f32, 0.5:128>>
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %0 = quant.qcast %x : tensor<3xf32> to !q
      %1 = quant.scast %0 : !q to tensor<3xi8>
      check.expect_eq_const %1, dense<[126, 131, 255]> : tensor<3xi8>
      %2 = quant.scast %1 : tensor<3xi8> to !q
      %3 = quant.dcast %2 : !q to tensor<3xf32>
      return %3 : tensor<3xf32>
    }";
    let (result, _) = run(text, "main", &[floats(&[3], &[-1.1, 1.4, 1e3])]).unwrap();
    assert_eq!(result, floats(&[3], &[-1.0, 1.5, 63.5]));
}

#[test]
fn mhlo_is_kept_until_it_must_run() {
    let text = r#"module {
  func.func @main(%arg0: tensor<2xf32>) -> tensor<f32> {
    %0 = mhlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = "mhlo.reverse"(%arg0) <{dimensions = dense<0> : tensor<1xi64>}> : (tensor<2xf32>) -> tensor<2xf32>
    %2 = mhlo.compare GT, %1, %arg0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %3 = mhlo.select %2, %1, %arg0 : tensor<2xi1>, tensor<2xf32>
    %4 = mhlo.copy %3 : tensor<2xf32>
    %5 = mhlo.create_token : !mhlo.token
    %6 = mhlo.erf %0 : tensor<f32>
    %7 = mhlo.reduce(%4 init: %6) applies mhlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
    return %7 : tensor<f32>
  }
}
"#;
    assert_eq!(print(&parse(text).unwrap()), text);
    assert_eq!(run(text, "main", &[floats(&[2], &[1.0, 3.0])]).unwrap().0, Tensor::scalar(6.0_f32));
    let error = run(&text.replace("dense<0> :", "dense<5> :"), "main", &[]).unwrap_err();
    assert_eq!(error.location.to_string(), "in.mlir:4:10");
}
