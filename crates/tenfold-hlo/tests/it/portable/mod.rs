//! What JAX users rely on: bytecode, exports, shape refinement, CHLO and custom calls.

mod bytecode;
mod chlo;
mod custom_calls;
mod exports;
mod refinement;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tenfold_hlo::{interpreter, specialize};
use tenfold_ir::text::{self, Source};
use tenfold_ir::{Module, Registry, Result, Tensor, Type, func, verify};
use tenfold_tensor::Buffer;

static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::new(tenfold_hlo::DIALECTS.iter().copied()));

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn fixture(name: &str) -> Buffer {
    Buffer::map(&in_crate("tests/it/portable/fixtures").join(name)).unwrap()
}

fn parse(source: &str) -> Module {
    text::parse(&Source::new("test.mlir", source), &REGISTRY).unwrap()
}

fn specialized(module: &Module, inputs: &[Tensor]) -> Result<Module> {
    let types: Vec<Type> = inputs.iter().map(Type::of).collect();
    let specialized = specialize(module, func::find(module, "main").unwrap(), &types)?;
    verify(&specialized).unwrap();
    Ok(specialized)
}

/// Runs `@main` as it is.
fn interpret(module: &Module, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    interpreter::run(module, func::find(module, "main").unwrap(), inputs)
}

/// Runs `@main` as a model is run.
fn run(module: &Module, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    interpret(&specialized(module, inputs)?, inputs)
}

fn is_static(module: &Module) -> bool {
    let mut values = module.walk(module.root()).into_iter().flat_map(|op| module.results(op));
    values.all(|&value| module.ty(value).shape().is_static())
}

fn matrix(rows: usize, elements: &[f64]) -> Tensor {
    Tensor::from_vec(&[rows, elements.len() / rows], elements.to_vec()).unwrap()
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &[f64], tolerance: f64) {
    let found = found.to_f64s().unwrap();
    let is_near = |(a, b): (&f64, &f64)| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && (a - b).abs() <= tolerance * b.abs())
    };
    let agrees = found.len() == expected.len() && found.iter().zip(expected).all(is_near);
    assert!(agrees, "expected {expected:?}, but found {found:?}");
}
