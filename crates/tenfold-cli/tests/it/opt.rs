use std::fs;

use crate::program::{fails, stdout, tenfold};

const TWICE: &str = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.sine %x : tensor<2xf32>
  %1 = stablehlo.sine %x : tensor<2xf32>
  %2 = stablehlo.add %0, %1 : tensor<2xf32>
  return %2 : tensor<2xf32>
}
";

#[test]
fn passes_run_by_flag_or_by_pipeline() {
    for flag in ["--cse", "-cse", "-pass-pipeline=builtin.module(func.func(cse))"] {
        assert!(
            stdout(tenfold(&["opt", flag]).write_stdin(TWICE)).contains("stablehlo.add %0, %0")
        );
    }
    assert!(stdout(&mut tenfold(&["opt", "--list-passes"])).contains("--canonicalize"));
    assert!(stdout(&mut tenfold(&["opt", "--help"])).contains("--split-input-file"));
    fails(&mut tenfold(&["opt", "-no-such-pass"]), 2, &["no-such-pass"]);
    fails(&mut tenfold(&["opt", "--pass-pipeline=cs"]), 2, &["no pass named 'cs'"]);
    fails(&mut tenfold(&["opt", "--cse=fast"]), 2, &["has no option 'fast'"]);
}

#[test]
fn flags_choose_what_is_shown() {
    let flags = [
        "opt",
        "-",
        "--dce",
        "-mlir-print-op-generic",
        "--mlir-print-debuginfo",
        "--mlir-timing",
        "--mlir-print-ir-after-all",
    ];
    let text = stdout(tenfold(&flags).write_stdin(TWICE));
    assert!(
        text.contains("\"stablehlo.sine\"(%arg0)") && text.contains("loc(\"<stdin>\":2:8)"),
        "{text}"
    );
    fails(tenfold(&flags).write_stdin(TWICE), 0, &["IR Dump After dce", "%)  dce", "Total"]);
}

#[test]
fn a_bad_part_fails_with_its_line_and_leaves_the_output_alone() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.mlir");
    fs::write(&output, "before").unwrap();
    let text = format!("{TWICE}// -----\n{}", TWICE.replace("%0, %1", "%0, %9"));
    let mut command = tenfold(&["opt", "--split-input-file", "-o"]);
    command.arg(&output);
    fails(
        command.write_stdin(text),
        1,
        &["%9 is not defined", "<stdin>:11:26", "11 |   %2 = stablehlo.add"],
    );
    assert_eq!(fs::read_to_string(&output).unwrap(), "before");
    command.write_stdin(TWICE).assert().success();
    assert!(fs::read_to_string(&output).unwrap().starts_with("module {"));
}

#[test]
fn an_expected_error_that_does_not_come_is_a_failure() {
    let text = format!("// expected-error @+1 {{{{oops}}}}\n{TWICE}");
    fails(
        tenfold(&["opt", "--verify-diagnostics"]).write_stdin(text),
        1,
        &["\"oops\" was not produced"],
    );
}

#[test]
fn bytecode_is_written_on_request_and_recognised_by_content() {
    let mut command = tenfold(&["opt", "--emit-bytecode", "--target-version=1.0.0"]);
    let bytes = command.write_stdin(TWICE).assert().success().get_output().stdout.clone();
    assert!(bytes.starts_with(b"ML\xefR"));
    assert_eq!(
        stdout(tenfold(&["opt"]).write_stdin(bytes)),
        stdout(tenfold(&["opt"]).write_stdin(TWICE))
    );
}
