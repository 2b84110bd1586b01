//! The StableHLO project's self-checking programs, on the CPU back end.

use crate::program::{root, tenfold};

/// Where the programs that `docs/stablehlo.md` lists as failing are. Any other failure is a fault.
const DOCUMENTED_FAILURES: &[&str] =
    &["testdata/conv_general_dilated_float32_2_3_9_float32_12_1_3.mlir:11:"];

#[test]
fn only_the_documented_programs_fail_on_the_cpu() {
    let suite = root().join("../shared/stablehlo");
    if !suite.is_dir() {
        return println!("skipped the public StableHLO programs: {} is absent", suite.display());
    }
    for folder in ["interpret", "interpret/chlo", "testdata", "testdata/quantized"] {
        let entries =
            std::fs::read_dir(suite.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let files = entries.filter(|path| path.extension().is_some_and(|suffix| suffix == "mlir"));
        let output = tenfold(&["check", "--backend", "cpu"]).args(files).output().unwrap();
        let (summary, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(
            summary.contains(" passed, ") && !summary.starts_with("0 "),
            "{folder}: {summary}{errors}"
        );
        for error in errors.split("error: ").skip(1) {
            let has_collectives = error.starts_with("programs of several processes");
            assert!(
                has_collectives || DOCUMENTED_FAILURES.iter().any(|place| error.contains(place)),
                "{error}"
            );
        }
    }
}
