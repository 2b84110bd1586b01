//! Bad programs are refused, or fail as they run, at the right line and with the right words.

use tenfold_ir::LocationKind;
use tenfold_ir::text::Source;

use crate::programs::{read, registry, run};

fn expect_errors(name: &str, text: &str, runs: bool) {
    let (registry, mut wrong) = (registry(), Vec::new());
    for part in Source::new(name, text).split() {
        let expectation = |(line, text): (u32, &str)| {
            let words = text.split_once("expected-error @+1 {{")?.1.strip_suffix("}}")?;
            Some((line + 1, words.to_owned()))
        };
        let (expected_line, words) = part.lines().find_map(expectation).unwrap();
        let outcome = match read(&part, &registry) {
            module if runs => run(&module.unwrap()),
            module => module.map(drop),
        };
        let is_expected = outcome.as_ref().is_err_and(|error| {
            let Some(LocationKind::File { line, .. }) = error.location.kind() else { return false };
            *line == expected_line && error.message.contains(&words)
        });
        if !is_expected {
            wrong.push(format!("{name}:{expected_line}: expected {words:?}, but got {outcome:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn broken_constraints_are_refused() {
    expect_errors("verifier.mlir", include_str!("verifier.mlir"), false);
}

#[test]
fn faults_at_run_time_are_errors() {
    expect_errors("faults.mlir", include_str!("faults.mlir"), true);
}
