use crate::program::{fails, stdout, tenfold};

fn program(name: &str, expected: i32) -> String {
    format!(
        "func.func @{name}() {{
  %0 = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %1 = stablehlo.add %0, %0 : tensor<2xi32>
  check.expect_eq_const %1, dense<[2, {expected}]> : tensor<2xi32>
  return
}}\n"
    )
}

#[test]
fn main_runs_or_else_every_public_function() {
    let text = [
        program("a", 4),
        program("b", 4),
        "// -----\n".into(),
        program("main", 4),
        program("unused", 5),
    ]
    .concat();
    for backend in ["cpu", "reference"] {
        let mut command = tenfold(&["check", "-", "--backend", backend]);
        assert_eq!(stdout(command.write_stdin(text.clone())), "3 passed, 0 failed\n");
    }
}

#[test]
fn a_failed_check_names_its_line_and_the_rest_still_run() {
    for backend in ["cpu", "reference"] {
        let mut command = tenfold(&["check", "missing.mlir", "-", "--backend", backend]);
        command.write_stdin(program("wrong", 5) + &program("right", 4));
        fails(
            &mut command,
            1,
            &["cannot read missing.mlir", "expected 5 at [1], but found 4", "<stdin>:4:3"],
        );
        command.assert().stdout("1 passed, 2 failed\n");
    }
}

#[test]
fn nothing_to_run_is_a_failure() {
    fails(tenfold(&["check", "-"]).write_stdin("// empty"), 1, &["has no program"]);
    fails(
        tenfold(&["check", "-"]).write_stdin("func.func @main(%x: tensor<f32>) { return }"),
        1,
        &["no arguments"],
    );
}

#[test]
fn several_processes_need_the_interpreter() {
    let text = program("part", 4)
        + r#"func.func @main() { "interpreter.run_parallel"() {programs = [[@part], [@part]]} : () -> () return }"#;
    fails(tenfold(&["check", "-"]).write_stdin(text.clone()), 1, &["--backend reference"]);
    tenfold(&["check", "-", "--backend", "reference"]).write_stdin(text).assert().success();
}
