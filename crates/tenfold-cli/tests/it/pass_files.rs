//! Runs each `tests/passes/NAME.mlir` through `tenfold opt`, with the flags in its first line,
//! `// flags: ...`, and compares the output with `NAME.out`. `TENFOLD_REFRESH=1` rewrites those.

use std::fs;

use crate::program::{root, stdout, tenfold};

#[test]
fn passes_give_the_expected_output() {
    let mut stale = Vec::new();
    for entry in fs::read_dir(root().join("crates/tenfold-cli/tests/passes")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|suffix| suffix != "mlir") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let flags = text.lines().next().and_then(|line| line.strip_prefix("// flags:"));
        let flags = flags.unwrap_or_else(|| panic!("{} must start with // flags:", path.display()));
        let output =
            stdout(tenfold(&["opt"]).args(flags.split_whitespace()).write_stdin(text.clone()));
        // The comments of such a file say all that is expected.
        if flags.contains("--verify-diagnostics") {
            continue;
        }
        let expected = path.with_extension("out");
        if std::env::var_os("TENFOLD_REFRESH").is_some() {
            fs::write(&expected, &output).unwrap();
        } else if fs::read_to_string(&expected).unwrap_or_default().replace('\r', "") != output {
            stale.push(format!("{} should be:\n{output}", expected.display()));
        }
    }
    assert!(stale.is_empty(), "{}\nTENFOLD_REFRESH=1 accepts these", stale.join("\n"));
}
