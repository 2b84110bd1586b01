//! Random well-typed programs, for holding passes and back ends against the interpreter.
//!
//! The programs are well conditioned, so that any right implementation agrees closely: values
//! stay near 1, and ops that jump, such as comparisons, see only values that every
//! implementation computes alike.
//!
//! ```
//! use tenfold_hlo::{interpreter, random};
//!
//! random::hold_against_interpreter(0..3, |program| {
//!     let mut module = program.module.clone();
//!     tenfold_ir::passes::canonicalize(&mut module)?;
//!     interpreter::run(&module, program.function, &program.inputs)
//! })?;
//! # Ok::<(), tenfold_ir::Error>(())
//! ```

mod arithmetic;
mod control;
mod generator;
mod layers;
mod movement;

use std::panic::{AssertUnwindSafe, catch_unwind};

use generator::Generator;
use tenfold_ir::func::{self, Function};
use tenfold_ir::text::{PrintOptions, print};
use tenfold_ir::{Builder, Module, Registry, Result, Tensor, error};

use crate::interpreter;
use crate::ops::expect::Nearness;

/// How far a float may be off, as a share of its tensor's largest magnitude, or of 1.
const TOLERANCE: f64 = 1e-4;
const MOST_STEPS: usize = 12;

/// A function of static StableHLO with inputs for it.
pub struct Program {
    pub module: Module,
    pub function: Function,
    pub inputs: Vec<Tensor>,
}

impl Program {
    /// The program for `seed`, which is the same on every machine.
    pub fn from_seed(seed: u64) -> Result<Program> {
        Program::from_steps(seed, &steps_of(seed))
    }

    /// Each step adds a few ops, and has a seed of its own so that it can be left out.
    fn from_steps(seed: u64, steps: &[u64]) -> Result<Program> {
        let b = Builder::new(Module::new());
        // Exporters leave much to simplify, and lowerings leave nothing.
        b.set_simplifies(seed.is_multiple_of(2));
        let mut inputs = Vec::new();
        let function = func::build(&b, "main", &[], |_| {
            let mut generator = Generator::new(&b);
            steps.iter().try_for_each(|&step| generator.step(step))?;
            inputs = generator.inputs();
            generator.results()
        })?;
        Ok(Program { module: b.finish()?, function, inputs })
    }

    /// Fails unless `found` agrees with the interpreter's results.
    pub fn expect_results(&self, found: &[Tensor]) -> Result<()> {
        let expected = interpreter::run(&self.module, self.function, &self.inputs)?;
        let counts = (expected.len(), found.len());
        tenfold_ir::ensure!(
            counts.0 == counts.1,
            "expected {} results, but found {}",
            counts.0,
            counts.1
        );
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let nearness = Nearness::Within(TOLERANCE * largest_magnitude(expected).max(1.0));
            nearness.expect(&format!("the check of result {index}"), found, expected)?;
        }
        Ok(())
    }
}

/// Checks that `run` gives the interpreter's results on the program of each seed. The error for
/// a difference, failure or panic has the seed and the smallest failing program that was found.
pub fn hold_against_interpreter(
    seeds: impl IntoIterator<Item = u64>,
    mut run: impl FnMut(&Program) -> Result<Vec<Tensor>>,
) -> Result<()> {
    for seed in seeds {
        let mut fault = |steps: &[u64]| -> Result<_> {
            let program = Program::from_steps(seed, steps)
                .map_err(|error| error.note(format!("while making the program of seed {seed}")))?;
            let found = catch_unwind(AssertUnwindSafe(|| run(&program)));
            let found = found.unwrap_or_else(|_| Err(error!("running the program panicked")));
            let outcome = found.and_then(|found| program.expect_results(&found));
            Ok(outcome.err().map(|error| (program, error)))
        };
        let mut steps = steps_of(seed);
        let Some(mut smallest) = fault(&steps)? else { continue };
        for index in (0..steps.len()).rev() {
            let fewer = [&steps[..index], &steps[index + 1..]].concat();
            if let Some(smaller) = fault(&fewer)? {
                (smallest, steps) = (smaller, fewer);
            }
        }
        let (program, error) = smallest;
        let options = PrintOptions { elide_above: Some(16), ..PrintOptions::default() };
        let text = print(&program.module, &Registry::new(crate::DIALECTS.iter().copied()), options);
        return Err(error.note(format!("seed {seed} shrinks to:\n{text}")));
    }
    Ok(())
}

fn steps_of(seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..rng.u32(1..=MOST_STEPS as u32)).map(|_| rng.u64(..)).collect()
}

fn largest_magnitude(tensor: &Tensor) -> f64 {
    tensor
        .scalars()
        .map(|value| value.to_f64().abs())
        .filter(|value| value.is_finite())
        .fold(0.0, f64::max)
}
