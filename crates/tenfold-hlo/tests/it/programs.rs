//! Runs self-checking programs on the interpreter: ours, and the public suite if it is there.

use std::path::{Path, PathBuf};

use tenfold_hlo::{DIALECTS, interpreter};
use tenfold_ir::passes::{canonicalize, inline_calls};
use tenfold_ir::text::{Source, parse};
use tenfold_ir::{Module, Registry, Result, ensure, func, verify};

pub fn registry() -> Registry {
    Registry::new(DIALECTS.iter().copied())
}

pub fn read(source: &Source, registry: &Registry) -> Result<Module> {
    let module = parse(source, registry)?;
    verify(&module)?;
    Ok(module)
}

/// Runs `main`, or else every public function that takes nothing.
pub fn run(module: &Module) -> Result<()> {
    let is_test = |f: &func::Function| module.is_public(f.0) && f.argument_types(module).is_empty();
    let tests: Vec<_> = match func::find(module, "main") {
        Some(main) => vec![main],
        None => func::all(module).filter(is_test).collect(),
    };
    ensure!(!tests.is_empty(), "there is no function to run");
    let interpreter = interpreter::Interpreter::new(module);
    tests.into_iter().try_for_each(|test| interpreter.call(test, Default::default()).map(drop))
}

/// Each program must pass as it is written, and again once it is simplified and folded.
fn expect_all_pass(files: &[PathBuf]) {
    let (registry, mut failures, mut count) = (registry(), Vec::new(), 0);
    for file in files {
        let text = std::fs::read_to_string(file).unwrap();
        for part in Source::new(file.display().to_string(), &text).split() {
            let outcome = read(&part, &registry).and_then(|mut module| {
                run(&module)?;
                inline_calls(&mut module)?;
                canonicalize(&mut module)?;
                verify(&module)
                    .and_then(|()| run(&module))
                    .map_err(|error| error.note("once simplified"))
            });
            failures.extend(outcome.err().map(|error| error.to_string()));
            count += 1;
        }
    }
    assert!(
        failures.is_empty(),
        "{}\n{} of {count} programs failed",
        failures.join("\n"),
        failures.len()
    );
    println!("{count} programs in {} files passed", files.len());
}

fn expect_suite_passes(folder: &str) {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/stablehlo").join(folder);
    let Ok(entries) = std::fs::read_dir(&folder) else {
        return println!("skipped: {} is absent", folder.display());
    };
    let files = entries.map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|x| x == "mlir")).collect();
    files.sort();
    expect_all_pass(&files);
}

#[test]
fn our_programs_pass() {
    expect_all_pass(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/programs.mlir")]);
}

#[test]
fn public_op_tests_pass() {
    expect_suite_passes("interpret");
    expect_suite_passes("interpret/chlo");
}

#[test]
fn public_programs_from_jax_pass() {
    expect_suite_passes("testdata");
}

#[test]
fn public_quantized_programs_pass() {
    expect_suite_passes("testdata/quantized");
}
