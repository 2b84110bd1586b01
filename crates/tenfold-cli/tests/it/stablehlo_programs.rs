use serde_json::json;

use crate::program::{outputs, stdout, tenfold};

fn run(text: &str) -> serde_json::Value {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.mlir");
    std::fs::write(&path, text).unwrap();
    outputs(tenfold(&["run"]).arg(path))
}

#[test]
fn tuples_are_returned_as_their_tensors() {
    let results =
        run("func.func @main() -> (tuple<tensor<i32>, tuple<tensor<i32>>>, !stablehlo.token) {
      %a = stablehlo.constant dense<1> : tensor<i32>
      %b = stablehlo.constant dense<2> : tensor<i32>
      %inner = stablehlo.tuple %b : tuple<tensor<i32>>
      %outer = stablehlo.tuple %a, %inner : tuple<tensor<i32>, tuple<tensor<i32>>>
      %token = stablehlo.after_all : !stablehlo.token
      return %outer, %token : tuple<tensor<i32>, tuple<tensor<i32>>>, !stablehlo.token
    }");
    assert_eq!(results, json!({"result0": 1, "result1": 2}));
}

#[test]
fn a_scatter_drops_elements_or_as_xla_does_whole_windows() {
    for (rule, expected) in [("", [1, 1, 0, 1]), (", tenfold.whole_windows = true", [1, 1, 0, 0])] {
        let results = run(&format!(
            r#"func.func @main() -> tensor<4xi32> {{
              %x = stablehlo.constant dense<0> : tensor<4xi32>
              %at = stablehlo.constant dense<[[0], [3]]> : tensor<2x1xi32>
              %ones = stablehlo.constant dense<1> : tensor<2x2xi32>
              %0 = "stablehlo.scatter"(%x, %at, %ones) ({{
              ^bb0(%a: tensor<i32>, %b: tensor<i32>):
                stablehlo.return %b : tensor<i32>
              }}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
                  scatter_dims_to_operand_dims = [0], index_vector_dim = 1>{rule}}}
                : (tensor<4xi32>, tensor<2x1xi32>, tensor<2x2xi32>) -> tensor<4xi32>
              return %0 : tensor<4xi32>
            }}"#
        ));
        assert_eq!(results["result0"], json!(expected));
    }
}

#[test]
fn a_type_quantized_by_blocks_survives_a_round_trip() {
    let ty = "!quant.uniform<i8:f32:{0:1, 1:2}, {{1.0},{2.0}}>";
    let text = format!("func.func private @f(tensor<2x2x{ty}>)");
    assert!(stdout(tenfold(&["opt", "--verify-each=1"]).write_stdin(text)).contains(ty));
}
