use tenfold_hlo::{describe_op, unsupported_ops};
use tenfold_ir::{Module, Result, Tensor, Type, func};

use super::{assert_near, interpret, matrix, parse, run};

const GREATER: &str = "
func.func private @greater(%a: tensor<f64>, %b: tensor<f64>) -> tensor<i1> {
  %c = stablehlo.compare GT, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>
  return %c : tensor<i1>
}";

fn program(target: &str, attributes: &str, inputs: &[Tensor], results: &[&str]) -> Module {
    let list = |items: &mut dyn Iterator<Item = String>| Vec::from_iter(items).join(", ");
    let names = list(&mut (0..inputs.len()).map(|index| format!("%x{index}")));
    let types = list(&mut inputs.iter().map(|x| Type::of(x).to_string()));
    let typed =
        list(&mut inputs.iter().enumerate().map(|(i, x)| format!("%x{i}: {}", Type::of(x))));
    let outputs = list(&mut (0..results.len()).map(|index| format!("%y{index}")));
    let results = list(&mut results.iter().map(|ty| format!("tensor<{ty}>")));
    parse(&format!(
        "func.func @main({typed}) -> ({results}) {{
          {outputs} = stablehlo.custom_call @{target}({names}) {{{attributes}}} : ({types}) -> ({results})
          return {outputs} : {results}
        }}{GREATER}"
    ))
}

/// Runs a custom call, which must give the same as it is and when it is specialized.
fn call(
    target: &str,
    attributes: &str,
    inputs: &[Tensor],
    results: &[&str],
) -> Result<Vec<Tensor>> {
    let module = program(target, attributes, inputs, results);
    let results = run(&module, inputs);
    assert_eq!(results.as_ref().ok(), interpret(&module, inputs).as_ref().ok());
    results
}

#[test]
fn an_unknown_target_is_named() {
    let inputs = [Tensor::scalar(1.0)];
    let module = program("my_kernel", "", &inputs, &["f64"]);
    let found = unsupported_ops(&module, func::find(&module, "main").unwrap());
    assert_eq!(describe_op(&module, found[0]), "stablehlo.custom_call @my_kernel");
    assert!(run(&module, &inputs).unwrap_err().message.contains("@my_kernel"));
}

#[test]
fn approximate_top_k_is_exact() {
    let attributes =
        "called_computations = [@greater], mhlo.backend_config = {reduction_dim = 0, top_k = 2}";
    let inputs = [Tensor::vector(vec![3.0, 9.0, 1.0, 4.0]), Tensor::scalar(0.0)];
    assert_near(&call("ApproxTopK", attributes, &inputs, &["2xf64"]).unwrap()[0], &[9.0, 4.0], 0.0);
}

#[test]
fn threefry_gives_its_published_value() {
    let results = call("cu_threefry2x32_ffi", "", &vec![Tensor::scalar(0_u32); 4], &["ui32"; 2]);
    assert_eq!(results.unwrap(), [0x6b20_0159_u32, 0x99ba_4efe].map(Tensor::scalar));
}

#[test]
fn lu_pivots_and_reports_a_singular_matrix() {
    let types = ["2x2xf64", "2xi32", "i32"];
    let results =
        call("lapack_dgetrf_ffi", "", &[matrix(2, &[1.0, 2.0, 2.0, 4.0])], &types).unwrap();
    assert_eq!(
        results,
        [matrix(2, &[2.0, 4.0, 0.5, 0.0]), Tensor::vector(vec![2, 2]), Tensor::scalar(2)]
    );
}

#[test]
fn reflectors_are_stored_as_lapack_stores_them() {
    let results =
        call("lapack_dgeqrf_ffi", "", &[matrix(2, &[3.0, 4.0])], &["2x1xf64", "1xf64"]).unwrap();
    assert_near(&results[0], &[-5.0, 0.5], 1e-15);
    assert_near(&results[1], &[1.6], 1e-15);
    assert_near(
        &call("lapack_dorgqr_ffi", "", &results, &["2x1xf64"]).unwrap()[0],
        &[-0.6, -0.8],
        1e-15,
    );
}

#[test]
fn spectra_are_ordered_and_nan_is_a_failure() {
    let options = "mhlo.backend_config = {mode = 78 : ui8, uplo = 76 : ui8}";
    let eigen = |a| call("lapack_dsyevd_ffi", options, &[a], &["2x2xf64", "2xf64", "i32"]).unwrap();
    assert_near(&eigen(matrix(2, &[2.0, f64::NAN, 1.0, 2.0]))[1], &[1.0, 3.0], 1e-14);
    assert_eq!(eigen(matrix(2, &[f64::NAN; 4]))[2], Tensor::scalar(1));
    let types = ["2x2xf64", "2xf64", "2x2xf64", "2x2xf64", "i32"];
    let results = call("lapack_dgesdd_ffi", options, &[matrix(2, &[0.0, -2.0, 5.0, 0.0])], &types);
    assert_near(&results.unwrap()[1], &[5.0, 2.0], 1e-14);
}

#[test]
fn wrong_shapes_are_errors() {
    let options = "mhlo.backend_config = {uplo = 76 : ui8}";
    let message = |input: Tensor, results: &[&str]| {
        call("lapack_dpotrf_ffi", options, &[input], results).unwrap_err().message.clone()
    };
    assert!(message(matrix(1, &[1.0, 2.0]), &["1x2xf64", "i32"]).contains("needs square matrices"));
    assert!(message(matrix(1, &[1.0]), &["2x2xf64", "i32"]).contains("result of shape [2, 2]"));
    assert!(message(Tensor::scalar(1.0), &["f64", "i32"]).contains("needs matrices"));
}
