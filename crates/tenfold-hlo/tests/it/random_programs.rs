//! Holds every pass against the interpreter. `TENFOLD_SEEDS` sets how many programs are tried.

use tenfold_hlo::random::{Program, hold_against_interpreter};
use tenfold_hlo::{DIALECTS, interpreter};
use tenfold_ir::passes::PassOptions;
use tenfold_ir::{Registry, func, verify};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TENFOLD_SEEDS").map_or(60, |count| count.parse().unwrap())
}

#[test]
fn every_pass_keeps_the_results() {
    let registry = Registry::new(DIALECTS.iter().copied());
    let passes: Vec<_> = registry.passes().filter(|pass| pass.options.is_empty()).collect();
    hold_against_interpreter(seeds(), |program| {
        let mut module = program.module.clone();
        verify(&module)?;
        for pass in &passes {
            let outcome =
                (pass.run)(&mut module, &PassOptions::default()).and_then(|()| verify(&module));
            outcome.map_err(|error| error.note(format!("in the pass {}", pass.name)))?;
        }
        interpreter::run(&module, func::find(&module, "main").unwrap(), &program.inputs)
    })
    .unwrap();
}

#[test]
fn programs_are_well_conditioned() {
    for seed in seeds() {
        let program = Program::from_seed(seed).unwrap();
        let results = interpreter::run(&program.module, program.function, &program.inputs).unwrap();
        for result in results.iter().filter(|result| result.dtype().is_float()) {
            assert!(result.scalars().all(|x| x.to_f64().abs() <= 4.0), "seed {seed}: {result:?}");
        }
    }
}

#[test]
fn a_wrong_result_is_reported_with_its_seed_and_a_small_program() {
    let error = hold_against_interpreter(seeds(), |program| {
        let ops = program.module.walk(program.function.0);
        let mut results = interpreter::run(&program.module, program.function, &program.inputs)?;
        if ops.iter().any(|&op| program.module.name(op) == "stablehlo.reverse") {
            results.pop();
        }
        Ok(results)
    })
    .unwrap_err()
    .to_string();
    assert!(error.contains("shrinks to") && error.contains("stablehlo.reverse"), "{error}");
    assert!(error.lines().count() < 30, "{error}");
}
